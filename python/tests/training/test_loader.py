"""Loader: its formula, that it ignores the split, and what it refuses."""

import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

import isodrop.torch as iso
import reference
from model_reference import key

ROOT = Path(__file__).parents[3]


class Drawing:
    """An item is its index and draws from all three generators. Normals come in cached pairs."""

    def __init__(self, length=27):
        self.length = length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        draws = [torch.rand(()).item(), np.random.rand(), random.random()]
        draws += [torch.randn(()).item(), np.random.randn(), random.gauss()]
        return torch.tensor([index, *draws], dtype=torch.float64)


def noisy(items):
    return torch.cat([torch.stack(items), torch.rand(len(items), 2, dtype=torch.float64)], 1)


def rows(*loaders):
    """By step and sample."""
    return {
        (step, sample): row
        for loader in loaders
        for step, samples, batch in loader
        for sample, row in zip(samples.tolist(), batch.tolist(), strict=True)
    }


def states():
    numpy_state = np.random.get_state()
    return (
        torch.get_rng_state().tolist(),
        numpy_state[1].tolist(),
        numpy_state[2:],
        random.getstate(),
    )


def twister(words):
    """Python's Mersenne Twister stands for those of PyTorch and NumPy."""
    generator = random.Random()
    generator.setstate((3, (*words, 1), None))
    return generator


@pytest.mark.parametrize(("length", "step"), [(27, 0), (27, 7), (10**9, 3 * 10**8)])
def test_formula(length, step):
    class Raw(Drawing):
        def __getitem__(self, index):
            drawn = (
                torch.rand(700).tolist(),
                np.random.rand(400).tolist(),
                random.getrandbits(29999),
            )
            return index, *drawn, torch.initial_seed()

    loader = iso.Loader(
        Raw(length), 8, 2, seed=5, start=step, rank=1, world_size=2, collate_fn=list
    )
    epoch, place = divmod(step, length // 8)
    for first, (got_step, samples, items) in zip([2, 6], loader, strict=False):
        assert (got_step, samples.tolist(), samples.dtype) == (
            step,
            [first, first + 1],
            torch.int64,
        )
        part = {"global_shape": (length,), "origin": (place * 8 + first,)}
        order = reference.permutation(key("order", 5, "", step=epoch), (2,), **part).tolist()
        for index, item in zip(order, items, strict=True):
            row = {"global_shape": (length, 1876), "origin": (index, 0)}
            words = reference.words(key("item", 5, "", step=epoch), (1, 1876), **row)[0].tolist()
            of_torch, of_numpy = twister(words[:624]), twister(words[624:1248])
            assert item == (
                index,
                [of_torch.getrandbits(32) % 2**24 / 2**24 for _ in range(700)],
                [of_numpy.random() for _ in range(400)],
                twister(words[1248:1872]).getrandbits(29999),
                words[1872] + (words[1873] << 32),
            )


def test_the_collators_scope():
    for step, samples, batch in iso.Loader(Drawing(), 8, 4, seed=3, collate_fn=noisy):
        with iso.scope("collate", step, samples, seed=3):
            assert torch.equal(batch[:, -2:], torch.rand(4, 2, dtype=torch.float64))


def test_any_split_and_any_start():
    def run(micro, ranks, **options):
        options |= {"steps": 7, "world_size": ranks, "collate_fn": noisy}
        return rows(*(iso.Loader(Drawing(), 8, micro, rank=n, **options) for n in range(ranks)))

    whole = run(None, 1)
    assert [*whole] == [(step, sample) for step in range(7) for sample in range(8)]
    assert run(1, 1) == run(2, 2) == run(None, 4) == whole
    assert run(2, 2, start=4) == {place: row for place, row in whole.items() if place[0] >= 4}
    assert len({number for row in whole.values() for number in row[1:]}) == 7 * 8 * 8
    assert not {row[1] for row in whole.values()} & {row[1] for row in run(8, 1, seed=1).values()}


def test_a_large_micro_batch():
    assert rows(iso.Loader(Drawing(150), 150)) == rows(iso.Loader(Drawing(150), 150, 10))


def test_orders():
    first, second = torch.cat([x for *_, x in iso.Loader(range(27), 8, epochs=2)]).view(2, 24)
    assert len(first.unique()) == len(second.unique()) == 24
    assert not torch.equal(first, second)
    plain = rows(iso.Loader(range(27), 8, 4, epochs=2, shuffle=False))
    assert [*plain.values()] == [*range(24)] * 2


@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": 2, "multiprocessing_context": "fork"},
        {"num_workers": 1, "multiprocessing_context": "spawn", "persistent_workers": True},
    ],
    ids=["fork", "spawn"],
)
def test_workers(options):
    loader = iso.Loader(Drawing(), 8, 4, collate_fn=noisy, **options)
    assert rows(loader, loader) == rows(iso.Loader(Drawing(), 8, epochs=2, collate_fn=noisy))


def test_pinned_memory(gpu):
    _, _, batch = next(iter(iso.Loader(Drawing(), 8, pin_memory=True)))
    assert batch.is_pinned()


def test_a_collator_in_a_worker_of_a_process_that_uses_the_gpu(gpu):
    torch.rand(1, device=gpu)
    options = {"collate_fn": noisy, "num_workers": 1, "multiprocessing_context": "fork"}
    expected = rows(iso.Loader(Drawing(), 8, collate_fn=noisy))
    assert rows(iso.Loader(Drawing(), 8, **options)) == expected


def test_the_gpus_generator_is_left_alone(gpu):
    before = torch.cuda.get_rng_state()
    rows(iso.Loader(Drawing(), 8))
    assert torch.equal(torch.cuda.get_rng_state(), before)


def test_worker_init_fn_sees_the_dataset():
    class Opened(Drawing):
        def __getitem__(self, index):
            return self.worker

    def start(worker):
        get_worker_info().dataset.worker = worker + 5

    assert {*rows(iso.Loader(Opened(), 8, num_workers=1, worker_init_fn=start)).values()} == {5}


def test_iterations_cannot_share_persistent_workers():
    loader = iso.Loader(range(32), 4, steps=8, num_workers=1, persistent_workers=True)
    first = iter(loader)
    next(first), next(first), next(iter(loader))
    with pytest.raises(RuntimeError, match="two iterations"):
        next(first)


def test_without_an_end_each_iteration_is_an_epoch():
    loader = iso.Loader(range(27), 8, 4, start=1)
    next(iter(loader))
    for steps in ([1, 1, 2, 2], [3, 3, 4, 4, 5, 5]):
        assert len(loader) == len(steps)
        assert [step for step, *_ in loader] == steps
    for step, *_ in loader:
        if step == 7:
            break
    assert next(iter(loader))[0] == 9


def test_with_an_end_each_iteration_is_the_run():
    loader = iso.Loader(range(27), 8, steps=5, start=2)
    assert [step for step, *_ in [*loader, *loader]] == [2, 3, 4] * 2
    assert len(loader) == 3
    assert [*iso.Loader(range(27), 8, epochs=1, start=3)] == []


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("normals", [1, 2])
def test_the_programs_generators_stay_as_they_were(workers, normals):
    np.random.seed(0), np.random.randn(normals), random.gauss(), torch.randn(())
    before, generator = states(), np.random.get_bit_generator()
    rows(iso.Loader(Drawing(), 8, 2, collate_fn=noisy, num_workers=workers))
    assert states() == before
    assert np.random.get_bit_generator() is generator


def test_so_do_those_of_an_item_that_reads_another_loader():
    class Nesting(Drawing):
        def __getitem__(self, index):
            rows(iso.Loader(Drawing(4), 2))
            return super().__getitem__(index)

    assert rows(iso.Loader(Nesting(), 8)) == rows(iso.Loader(Drawing(), 8))


def test_also_where_the_dataset_holds_the_programs_bit_generator():
    class Holding(Drawing):
        def __getitem__(self, index):
            return super().__getitem__(index) + held.random()

    np.random.seed(0)
    before, held = states(), np.random.default_rng(np.random.get_bit_generator())
    rows(iso.Loader(Holding(), 8))
    assert states() == before


def test_loaders_in_two_threads():
    class Slow(Drawing):
        def __getitem__(self, index):
            time.sleep(0.001)
            return super().__getitem__(index)

    with ThreadPoolExecutor(2) as pool:
        found = [*pool.map(rows, [iso.Loader(Slow(), 8, seed=seed) for seed in (0, 1)])]
    assert found == [rows(iso.Loader(Drawing(), 8, seed=seed)) for seed in (0, 1)]


def test_they_also_stay_after_an_error():
    class Broken(Drawing):
        def __getitem__(self, index):
            raise KeyError(super().__getitem__(index))

    before = states()
    with pytest.raises(KeyError):
        rows(iso.Loader(Broken(), 8))
    assert states() == before


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("samples", [None, range(3)])
def test_an_enclosing_scope_neither_reaches_the_items_nor_moves(samples, workers):
    expected = rows(iso.Loader(Drawing(), 8, collate_fn=noisy))
    for _ in range(2):  # a name's first scope intercepts in another way
        with iso.scope(name := f"around {samples} {workers}", 0, samples):
            assert rows(iso.Loader(Drawing(), 8, collate_fn=noisy, num_workers=workers)) == expected
            after = torch.rand(3)
    with iso.scope(name, 0, samples):
        assert torch.equal(torch.rand(3), after)


@pytest.mark.parametrize(
    ("collate", "message"),
    [
        (lambda items: [np.random.rand() for _ in items], "(?i)numpy"),
        (
            lambda items: [torch.rand(()) for _ in items],
            "more draws for more items|one sample after the other",
        ),
        (
            lambda items: [torch.randint(5, ()) for _ in items],
            "more draws for more items|one sample after the other",
        ),
    ],
)
def test_collators_that_depend_on_the_split(collate, message):
    with pytest.raises(RuntimeError, match=message):
        list(iso.Loader(range(8), 4, collate_fn=collate))
    next(iter(iso.Loader(range(8), 4, collate_fn=collate, leave=True)))


class Stream(IterableDataset):
    def __iter__(self):
        return iter(range(27))

    def __len__(self):
        return 27


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dataset": Stream()}, "map-style"),
        ({"dataset": iter(range(27))}, "map-style"),
        ({"dataset": DataLoader(range(27))}, "Pass its dataset"),
        ({"dataset": range(7)}, "a step needs 8 items"),
        ({"batch_size": 0}, "batch_size: 0"),
        ({"batch_size": 8.0}, "not an integer"),
        ({"micro_batch_size": 3}, "divides 8"),
        ({"micro_batch_size": 8, "rank": 0, "world_size": 2}, "divides 4"),
        ({"rank": 0, "world_size": 3}, "multiple of 3"),
        ({"rank": 2, "world_size": 2}, "rank: 2"),
        ({"rank": 0}, "give both"),
        ({"world_size": 2}, "give both"),
        ({"seed": None}, "seed: None"),
        ({"start": -1}, "start: -1"),
        ({"start": 5, "steps": 4}, "not from start"),
        ({"steps": 4, "epochs": 1}, "only one"),
        ({"sampler": range(27)}, "Subset"),
        ({"batch_sampler": [[0]]}, "Subset"),
        ({"generator": torch.Generator()}, "seed="),
        ({"drop_last": False}, "every step is full"),
        ({"in_order": False}, "in their order"),
        ({"workers": 2}, "workers"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        iso.Loader(**({"dataset": range(27), "batch_size": 8} | options))


def test_a_launcher_without_a_process_group(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(RuntimeError, match="init_process_group"):
        iso.Loader(range(27), 8)
    iso.Loader(range(27), 8, world_size=1)


def test_loop_of_the_manual():
    (sample,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/training.md").read_text(), re.DOTALL
    )
    whole, other = {}, {}
    exec(sample, whole)
    exec(sample.replace("micro_batch_size=4", "micro_batch_size=16"), other)
    assert (whole["turns"], other["turns"]) == (4, 1)
    torch.testing.assert_close(whole["model"].state_dict(), other["model"].state_dict())
