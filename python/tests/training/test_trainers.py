"""The recipes of docs/training.md give equal losses on any split, and refuse what would not."""

import functools
import importlib.util
import json
import os
import subprocess
import sys

import pytest
import torch
import transformers
from torch.utils.data import DataLoader, IterableDataset, RandomSampler, WeightedRandomSampler

import isodrop.torch as iso
import trainer_cases as cases
from isodrop.integrations.transformers import prepare

pytest.importorskip("accelerate")
lightning = pytest.importorskip("lightning")
Reproducible = pytest.importorskip("isodrop.integrations.lightning").Reproducible

NEEDS = {"sft": "trl", "padding_free": "trl", "diffusers": "diffusers"}
PRESENT = [name for name in cases.CASES if importlib.util.find_spec(NEEDS.get(name, "torch"))]
NO_PREPARE = [("prepare(trainer, seed=0)", "")]
WITHOUT_ISODROP = {
    "lightning": [("Reproducible(seed=0), ", "")],
    "diffusers": [(', iso.scope("noise", step, samples, seed=0)', "")],
}


@pytest.fixture(params=cases.CASES)
def name(request):
    if request.param not in PRESENT:
        pytest.skip(f"needs {NEEDS[request.param]}")
    return request.param


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="module")
def one(folder):
    """A case's run on one process, which all others are compared with."""
    return functools.cache(lambda name: cases.CASES[name](folder / name / "one", 8))


@pytest.fixture(scope="module")
def two(folder, one):
    """A case's runs on two processes: a whole one, and one that resumes after the first step."""
    for name in PRESENT:
        one(name)
    settings = {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, cases.__file__, folder, *PRESENT]
    subprocess.run(command, env=os.environ | settings, check=True, timeout=600)
    return lambda name: json.loads((folder / name / "two.json").read_text())


def assert_same(run, expected, start=0, tolerance=2e-5):
    """A run is its losses by step, and what its evaluation drew."""
    assert [*map(int, run[0])] == [*range(start, cases.STEPS)]
    assert [*run[0].values()] == pytest.approx([*expected[0].values()][start:], rel=tolerance)
    assert run[1] == expected[1]


def assert_other(run, other):
    assert [*run[0].values()] != pytest.approx([*other[0].values()], rel=4e-4)


def test_another_micro_batch(name, one, tmp_path):
    torch.manual_seed(1)
    assert_same(cases.CASES[name](tmp_path, 2), one(name))


def test_two_processes(name, one, two):
    assert_same(two(name)[0], one(name))


def test_resume_on_more_processes(name, one, two):
    assert_same(two(name)[1], one(name), start=1)


def test_resume_on_fewer_processes(name, one, two, folder, tmp_path):
    assert_same(cases.CASES[name](tmp_path, 2, (folder / name / "two", 1)), one(name), start=1)


@pytest.mark.parametrize("name", ["mlm", "lightning"])
@pytest.mark.parametrize("step", [3, 4], ids=["after an epoch", "in the second epoch"])
def test_resume_later(name, step, one, folder, tmp_path):
    expected = one(name)
    run = cases.CASES[name](tmp_path, 1, (folder / name / "one", step))
    assert_same((run[0], None), (expected[0], None), start=step)


def test_the_split_matters_without_isodrop(name, tmp_path):
    def run(micro):
        torch.manual_seed(0)
        return cases.CASES[name](tmp_path / str(micro), micro, edits=edits)

    edits = WITHOUT_ISODROP.get(name, NO_PREPARE)
    assert_other(run(8), run(4))


@pytest.mark.parametrize("name", ["mlm", "lightning"])
def test_another_seed(name, one, tmp_path):
    call = "prepare(trainer, " if name == "mlm" else "Reproducible("
    run = cases.CASES[name](tmp_path, 8, edits=[(f"{call}seed=0", f"{call}seed=1")])
    assert_other(run, one(name))
    assert run[1] != one(name)[1]


def test_a_gpu_gives_the_losses_of_the_cpu(name, one, gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    expected = one(name)
    assert_same(cases.CASES[name](tmp_path, 2, device=gpu), expected, tolerance=2e-4)


@pytest.mark.parametrize("name", ["mlm", "lightning"])
def test_a_resume_must_get_the_same_batches(name, one, folder, tmp_path, monkeypatch):
    one(name)
    for setting, message in [
        ("ITEMS", "length is 27, and this run's is 16"),
        ("BATCH", "size is 8"),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(cases, setting, 16)
            with pytest.raises(ValueError, match=message):
                cases.CASES[name](tmp_path, 2, (folder / name / "one", 1))
    cases.CASES[name](tmp_path / "plain", 8, edits=WITHOUT_ISODROP.get(name, NO_PREPARE))
    with pytest.raises(ValueError, match="a run without isodrop"):
        cases.CASES[name](tmp_path, 8, (tmp_path / "plain", 1))


class Stream(IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


# ---- Transformers and TRL


def test_neftune_adds_noise(one):
    assert_other(one("neftune"), one("mlm"))


def test_padding_free_gets_the_masks_of_padded_batches(one, tmp_path):
    pytest.importorskip("trl")
    assert_same(one("padding_free"), one("sft"))
    assert_other(cases.sft(tmp_path, 8, edits=[("dropout=0.1", "dropout=0")]), one("sft"))


def test_packing(tmp_path):
    pytest.importorskip("trl")
    run = functools.partial(cases.sft, tmp_path, packing=True, max_length=32)
    assert_same(run(2), run(8))


def test_trainers_workers_and_checkpointing(one, tmp_path):
    options = {"dataloader_num_workers": 1, "eval_strategy": "steps", "eval_steps": 2}
    edits = [("trainer.train(", "model.gradient_checkpointing_enable()\ntrainer.train(")]
    run = cases.mlm(tmp_path, 4, edits=edits, **options)
    assert_same(run, one("mlm"))


def causal_trainer(folder, collator, micro=4, trainer=transformers.Trainer, **options):
    def build():
        model = cases.llama()
        model.model.layers[0].self_attn.attention_dropout = 0.3
        return model

    args = transformers.TrainingArguments(**cases.arguments(folder, micro, save_strategy="no"))
    options = {"train_dataset": cases.texts(cases.ITEMS)} | options
    return trainer(None, args, collator, model_init=build, **options)


def test_every_layout_gets_the_same_masks(tmp_path):
    def run(side, micro):
        def collate(items):
            batch = cases.tokenizer(padding_side=side).pad(items, return_tensors="pt")
            is_later = batch.attention_mask.cumsum(1) * batch.attention_mask > 1
            return {**batch, "labels": batch.input_ids.where(is_later, -100)}

        def join(items):
            return transformers.DataCollatorWithFlattening()(items) | {"use_cache": False}

        trainer = prepare(causal_trainer(tmp_path, collate if side else join, micro))
        trainer.train()
        return cases.trainer_losses(trainer, 0), None

    expected = run("right", 8)
    assert_same(run("left", 4), expected)
    assert_same(run(None, 4), expected)


def test_trainer_fetches_nothing_twice_on_a_resume(one, folder, tmp_path):
    class Counted(list):
        def __getitem__(self, index):
            fetched.append(index)
            return super().__getitem__(index)

    one("mlm")
    fetched = []
    cases.mlm(tmp_path, 1, (folder / "mlm" / "one", 4), dataset=Counted(cases.texts(cases.ITEMS)))
    assert len(fetched) == cases.BATCH


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_sampling_strategy": "group_by_length"}, "group_by_length"),
        ({"auto_find_batch_size": True}, "auto_find_batch_size"),
        ({"ignore_data_skip": True}, "ignore_data_skip"),
        ({"accelerator_config": {"split_batches": True}}, "split_batches"),
        ({"dataloader_in_order": False}, "in_order"),
        ({"dataset": Stream(cases.texts(32))}, "map-style"),
        ({"dataset": cases.texts(7)}, "a step needs 8 items"),
        ({"edits": [("(tokenizer)", "(tokenizer, seed=1)")]}, "generator"),
        ({"edits": [("with iso", "tokenizer.padding_side = 'left'\nwith iso")]}, "on the left"),
        ({"edits": [("prepare(trainer,", "prepare(prepare(trainer),")]}, "prepared already"),
        ({"edits": [("prepare(trainer,", "prepare(model,")]}, "not a transformers.Trainer"),
        ({"edits": [("prepare(t", "args._n_gpu = 2\nprepare(t")]}, "several GPUs"),
    ],
)
def test_trainer_refuses(options, message, tmp_path):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        cases.mlm(tmp_path, 4, **options)


def test_trainer_refuses_batches_that_it_cannot_place(tmp_path):
    class Weighted(transformers.Trainer):
        def _get_train_sampler(self, dataset=None):
            return WeightedRandomSampler([1] * cases.ITEMS, cases.ITEMS)

    class Copying(transformers.Trainer):
        def get_batch_samples(self, *args):
            batches, count = super().get_batch_samples(*args)
            return [dict(batch) for batch in batches], count

    collate = transformers.DataCollatorForLanguageModeling(cases.tokenizer(), mlm=False)
    with pytest.raises(ValueError, match="cannot follow this WeightedRandomSampler"):
        prepare(causal_trainer(tmp_path, collate, trainer=Weighted)).train()
    with pytest.raises(RuntimeError, match="cannot tell its samples"):
        prepare(causal_trainer(tmp_path, collate, trainer=Copying)).train()
    with pytest.raises(ValueError, match="8 rows of input_ids from 4 items"):
        prepare(causal_trainer(tmp_path, lambda items: collate(items * 2))).train()


def test_trainer_keeps_the_persistent_workers_of_evaluation(tmp_path):
    trainer = prepare(causal_trainer(tmp_path, list, eval_dataset=cases.texts(5)))
    trainer.args.dataloader_num_workers, trainer.args.dataloader_persistent_workers = 1, True
    assert trainer.get_eval_dataloader() is trainer.get_eval_dataloader()


def test_trainer_evaluates_an_iterable_dataset_with_a_warning(tmp_path):
    collate = transformers.DataCollatorForLanguageModeling(cases.tokenizer(), mlm=False)
    trainer = prepare(causal_trainer(tmp_path, collate))
    with pytest.warns(UserWarning, match="no indices"):
        assert trainer.evaluate(Stream(cases.texts(5)))["eval_loss"] > 0


# ---- Lightning


def fit(micro, package=lightning, loader=None, module=None, checkpoint=None, **options):
    """The recipe, without workers."""
    with iso.scope("init", seed=0):
        module = (module or cases.classifier(package))()
    callbacks = [Reproducible(), *options.pop("callbacks", [])]
    options = cases.lightning_options(micro, enable_checkpointing=False, **options)
    trainer = package.Trainer(callbacks=callbacks, **options)
    if loader is None:
        loader = DataLoader(cases.Augmented(cases.ITEMS), micro, shuffle=True)
    trainer.fit(module, loader, DataLoader(cases.Augmented(5), micro), ckpt_path=checkpoint)
    return trainer, (cases.mean_over_ranks(module.losses), None)


def test_lightning_under_its_other_name(one):
    _, run = fit(4, pytest.importorskip("pytorch_lightning"))
    assert_same(run, (one("lightning")[0], None))


@pytest.mark.parametrize("limit", [{}, {"max_steps": -1, "max_epochs": 2}], ids=["steps", "epochs"])
def test_lightning_resumes_from_any_hook(limit, tmp_path):
    class Saving(lightning.Callback):
        def save(self, trainer, *args):
            if 0 < trainer.global_step < cases.STEPS:
                saved.append((tmp_path / f"{len(saved)}.ckpt", trainer.global_step))
                trainer.save_checkpoint(saved[-1][0])

        on_train_batch_end = on_validation_end = on_train_epoch_end = save

    saved = []
    _, (expected, _) = fit(4, callbacks=[Saving()], **limit)
    if not limit:  # Lightning counts the epoch in which it stops as a whole one
        Saving().save(fit(4, max_steps=2)[0])
    for path, step in saved:
        _, (losses, _) = fit(2, checkpoint=path, **limit)
        assert losses == pytest.approx({n: expected[n] for n in range(step, len(expected))}, 2e-5)


def test_lightning_keeps_a_loaders_order():
    class Noting(cases.classifier(lightning)):
        def training_step(self, batch):
            indices.extend(batch[1].tolist())
            return super().training_step(batch)

    indices = []
    fit(4, loader=DataLoader(cases.Augmented(cases.ITEMS), 4), module=Noting)
    assert indices == [*range(24), *range(16)]


def test_lightning_predicts_the_same_in_any_batches():
    def predict(size):
        trainer = lightning.Trainer(callbacks=[Reproducible()], **cases.lightning_options(4))
        batches = trainer.predict(cases.classifier(lightning)(), DataLoader(images, size))
        assert "predict_step" not in vars(trainer.strategy)
        return torch.cat(batches)

    images = cases.Augmented(5)
    assert torch.equal(predict(2), predict(5))


def test_lightning_refuses():
    class Iterating(cases.classifier(lightning)):
        def training_step(self, dataloader_iter):
            pass

    class Reversing(DataLoader):
        def __iter__(self):
            return reversed([*super().__iter__()])

    images = cases.Augmented(cases.ITEMS)
    schedule = lightning.pytorch.callbacks.GradientAccumulationScheduler({0: 2})
    for options, message in [
        ({"loader": DataLoader(Stream([images[0]] * 8), 4)}, "map-style"),
        ({"loader": [DataLoader(images, 4)] * 2}, "one plain DataLoader"),
        ({"loader": Reversing(images, 4)}, "one plain DataLoader"),
        ({"loader": DataLoader(images, 4, sampler=RandomSampler(images, True))}, "cannot follow"),
        ({"loader": DataLoader(images, batch_sampler=[[0, 1]])}, "cannot follow"),
        ({"loader": iso.Loader(images, 8)}, "plain DataLoader"),
        ({"limit_train_batches": 3}, "whole step"),
        ({"overfit_batches": 2}, "overfit_batches"),
        ({"callbacks": [Reproducible(1)]}, "only one"),
        ({"callbacks": [schedule], "accumulate_grad_batches": 1}, "has changed"),
        ({"module": Iterating}, "not an iterator"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            fit(4, **options)
    fit(4, fast_dev_run=True)
