"""Loader: the order of a run's data, and its augmentation, are the same on any split."""

import ctypes
import functools
import operator
import os
import platform
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy
import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, default_collate, get_worker_info

from .._keys import Key, unsigned
from .._operations import bits, permutation
from ._model import scope, unscoped
from ._model.formula import first_seed

_ORDER = "Loader chooses the order. Use shuffle=, or list the items in a torch.utils.data.Subset"
_REFUSED = {  # an option of DataLoader: the values that do no harm, and what is wrong with others
    "sampler": ((None,), _ORDER),
    "batch_sampler": ((None,), _ORDER),
    "generator": ((None,), "Loader reads no generator. Use seed="),
    "drop_last": ((True,), "every step is full, so the rest of an epoch is dropped. Leave it out"),
    "in_order": ((True,), "the steps must arrive in their order. Leave it out"),
}

_STATE = 624  # 32-bit words in the state of a Mersenne Twister
_POSITION = 1  # the word that is drawn first: the earliest that PyTorch allows. It saves a twist
# An item's words: the states of PyTorch, NumPy and random, and torch.initial_seed().
_NUMPY, _PYTHON, _INITIAL_SEED, _WORDS = _STATE, 2 * _STATE, 3 * _STATE, 3 * _STATE + 4
_ITEMS_IN_CACHE = 128  # how many items' words are drawn at once: about 1 MB

# How the bytes of torch.get_rng_state() begin. Zeros in the rest say that no normal is cached.
_TORCH_STATE = numpy.dtype(
    [("seed", "u8"), ("left", "i4"), ("seeded", "i4"), ("next", "u8"), ("words", "u8", _STATE)]
)


class Loader:
    """Yields (step, samples, batch) for each micro-batch of this rank.

    batch_size counts the items of a step, over all ranks. micro_batch_size is this rank's share by
    default. samples holds the places of the batch's rows within the step, for set_batch and scope.
    An epoch has len(dataset) // batch_size steps, and steps count on across epochs.

    An iteration begins at step `start`, which may also be assigned later. It ends where the run has
    made `steps` steps or `epochs` epochs, both counted from 0. With neither, it ends with its
    epoch, and moves `start` to the next.

    Each item is fetched with the global generators of PyTorch's CPU, NumPy and random seeded for it
    alone. The collator runs in a scope, which gets `leave`. rank and world_size are by default
    those of torch.distributed. The other options go to DataLoader.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        micro_batch_size: int | None = None,
        *,
        seed: int = 0,
        steps: int | None = None,
        epochs: int | None = None,
        start: int = 0,
        shuffle: bool = True,
        rank: int | None = None,
        world_size: int | None = None,
        leave: bool = False,
        **options: Any,
    ) -> None:
        for name, (harmless, reason) in _REFUSED.items():
            if name in options and options.pop(name) not in harmless:
                raise ValueError(f"{name}: {reason}")
        self.dataset = dataset
        self._split = _Split(_length(dataset), batch_size, micro_batch_size, rank, world_size)
        self.batch_size, self.micro_batch_size = self._split.batch, self._split.micro_batch
        self.steps_per_epoch, self.micro_batches_per_step = self._split.steps, self._split.turns
        if steps is not None and epochs is not None:
            raise ValueError("steps, epochs: each says where the run ends. Give only one")
        self._end = None if steps is None else _integer("steps", steps, 0)
        if epochs is not None:
            self._end = _integer("epochs", epochs, 0) * self.steps_per_epoch
        self.start = start
        self._steps()

        collator = _Collator(options.pop("collate_fn", None), unsigned("seed", seed), leave)
        self._numbers = _Numbers()
        self._loader: DataLoader[Any] = DataLoader(
            _MicroBatches(dataset, self._split, shuffle, collator),  # type: ignore[arg-type]
            batch_size=None,
            sampler=self._numbers,
            collate_fn=_unchanged,
            worker_init_fn=_WorkerStart(options.pop("worker_init_fn", None)),
            generator=torch.Generator(),  # or each iteration would draw from the global one
            **options,
        )

    def _steps(self) -> range:
        """Those of the next iteration."""
        start = _integer("start", self.start, 0)
        if self._end is None:
            return range(start, (start // self.steps_per_epoch + 1) * self.steps_per_epoch)
        if start > self._end:
            raise ValueError(
                f"start: {start} is past the run's end at step {self._end}. steps and epochs count "
                "from the beginning of the run, not from start"
            )
        return range(start, self._end)

    def __len__(self) -> int:
        """How many micro-batches the next iteration yields."""
        return len(self._steps()) * self._split.turns

    def __iter__(self) -> Iterator[tuple[int, Tensor, Any]]:
        steps, turns = self._steps(), self._split.turns
        self._numbers.range = numbers = range(steps.start * turns, steps.stop * turns)
        with unscoped():
            batches = iter(self._loader)
        for expected, (number, batch) in zip(numbers, batches, strict=False):
            if number != expected:
                raise RuntimeError(
                    "two iterations of one Loader share its persistent workers. Finish one before "
                    "you start the next, or make a second Loader"
                )
            yield number // turns, self._split.samples(number), batch
            # Only now, so that a look at the first batch does not cost the run an epoch.
            if number == numbers.start and self._end is None:
                self.start = steps.stop


def _integer(name: str, value: Any, least: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name}: {value!r} is not an integer") from None
    if number < least:
        raise ValueError(f"{name}: {number} is less than {least}")
    return number


def _length(dataset: Any) -> int:
    if isinstance(dataset, DataLoader):
        raise TypeError("dataset: Loader takes the place of a DataLoader. Pass its dataset")
    is_indexed = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
    if isinstance(dataset, IterableDataset) or not is_indexed:
        raise TypeError(
            f"dataset: {type(dataset).__name__} is iterable at best, and Loader fetches items by "
            "their numbers. Use a map-style dataset, which has __len__ and __getitem__"
        )
    return len(dataset)


def _ranks(rank: int | None, world_size: int | None) -> tuple[int, int]:
    if rank is None and world_size is None:
        if dist.is_available() and dist.is_initialized():
            return dist.get_rank(), dist.get_world_size()
        if os.environ.get("WORLD_SIZE", "1") != "1":
            raise RuntimeError(
                "WORLD_SIZE is set, but there is no process group, so every rank would load the "
                "same items. Call init_process_group first, or give rank and world_size"
            )
        return 0, 1
    if world_size is None or (rank is None and world_size != 1):
        raise ValueError("rank, world_size: give both, or neither for torch.distributed's")
    rank, world_size = _integer("rank", rank or 0, 0), _integer("world_size", world_size, 1)
    if rank >= world_size:
        raise ValueError(f"rank: {rank} is not below the world_size of {world_size}")
    return rank, world_size


class _Split:
    """How the steps are cut up. A rank numbers its micro-batches from the beginning of the run."""

    def __init__(
        self, items: int, batch: int, micro_batch: int | None, rank: int | None, ranks: int | None
    ) -> None:
        self.items, self.batch = items, _integer("batch_size", batch, 1)
        self.rank, self.ranks = _ranks(rank, ranks)
        share, rest = divmod(self.batch, self.ranks)
        if rest:
            raise ValueError(
                f"batch_size: {batch} counts the items of all {self.ranks} ranks, so it must be a "
                f"multiple of {self.ranks}"
            )
        micro_batch = share if micro_batch is None else micro_batch
        self.micro_batch = _integer("micro_batch_size", micro_batch, 1)
        self.turns, rest = divmod(share, self.micro_batch)
        if rest:
            raise ValueError(
                f"micro_batch_size: each of {self.ranks} ranks gets {share} items of a step. "
                f"Choose a size that divides {share}, not {micro_batch}"
            )
        self.steps = items // self.batch
        if not self.steps:
            raise ValueError(
                f"batch_size: a step needs {batch} items, and the dataset has {items}. Choose a "
                "smaller one, or repeat the dataset with ConcatDataset"
            )

    def first_sample(self, number: int) -> int:
        return (number % self.turns * self.ranks + self.rank) * self.micro_batch

    def samples(self, number: int) -> Tensor:
        first = self.first_sample(number)
        return torch.arange(first, first + self.micro_batch, device="cpu")


class _Numbers:
    """DataLoader's sampler. Persistent workers learn of a new epoch only through it."""

    range = range(0)

    def __iter__(self) -> Iterator[int]:
        return iter(self.range)


class _Collator:
    """Runs the user's collator in a scope."""

    def __init__(self, collate: Callable[[Any], Any] | None, seed: int, leave: bool) -> None:
        self.collate, self.seed, self.leave = collate or default_collate, seed, leave
        self.is_checked = leave

    def __call__(self, get: Callable[[int], list[Any]], step: int, samples: Tensor) -> Any:
        """get(n) fetches the first n items."""
        items = get(len(samples))
        if self.collate is default_collate:  # it draws nothing
            return default_collate(items)
        if self.is_checked or len(samples) == 1:
            with scope("collate", step, samples, seed=self.seed, leave=self.leave):
                return self.collate(items)
        batch, after_all = self._traced(self.collate, items, step, samples)
        has_drawn = after_all != self._traced(_unchanged, items, step, samples)[1]
        if has_drawn and after_all != self._traced(self.collate, get(1), step, samples[:1])[1]:
            raise RuntimeError(
                "collate_fn: it makes more draws for more items, so an item's numbers would depend "
                "on its row. Draw once for all rows, as in torch.rand(len(items)), or draw in the "
                "dataset's __getitem__"
            )
        self.is_checked = True
        return batch

    def _traced(
        self, collate: Callable[[Any], Any], items: list[Any], step: int, samples: Tensor
    ) -> tuple[Any, float]:
        """Also returns the scope's next number, which shows how many draws it has made."""
        with scope("collate", step, samples, seed=self.seed):
            batch = collate(items)
            return batch, torch.rand((), dtype=torch.float64, device="cpu").item()


class _MicroBatches:
    """DataLoader's dataset, which runs in the workers. Its items are whole micro-batches."""

    def __init__(self, dataset: Any, split: _Split, shuffle: bool, collator: _Collator) -> None:
        self.dataset, self.split, self.shuffle, self.collator = dataset, split, shuffle, collator
        self.order_seed = first_seed("order", collator.seed, "")
        self.item_seed = first_seed("item", collator.seed, "")

    def __getitem__(self, number: int) -> tuple[int, Any]:
        split = self.split
        step = number // split.turns
        epoch, place = divmod(step, split.steps)
        first = place * split.batch + split.first_sample(number)
        indices = [*range(first, first + split.micro_batch)]
        if self.shuffle:
            order = Key(self.order_seed, epoch)
            part = permutation(order, len(indices), global_shape=[split.items], origin=[first])
            indices = part.tolist()

        def get(count: int) -> list[Any]:
            return _fetch(self.dataset, indices[:count], Key(self.item_seed, epoch))

        with unscoped():
            return number, self.collator(get, step, split.samples(number))


class _Generators:
    """Seeds the three global generators, all of which are Mersenne Twisters.

    An integer seed would give PyTorch's and NumPy's only 32 bits, so that a million items would
    hold about a hundred pairs with equal numbers. They get whole states instead. Those are written
    in place, since the libraries' own setters would add a third to the time of a small image.
    """

    def __init__(self) -> None:
        self.torch_state = torch.zeros_like(torch.get_rng_state())
        fields = _fields(self.torch_state)
        fields["left"], fields["seeded"], fields["next"] = _STATE + 1 - _POSITION, 1, _POSITION
        self.torch_seed, self.torch_words = fields["seed"].data, fields["words"][0]

        self.of_numpy = numpy.random.MT19937(0)
        self.numpy_state = _words_at(self.of_numpy.ctypes.state_address)  # the position is last
        self.of_python = random.getstate.__self__  # type: ignore[attr-defined]
        self.python_state = _words_at(id(self.of_python) + object.__basicsize__)  # here it is first
        self._check_layouts()

    def _check_layouts(self) -> None:
        """None of them is documented, so nothing is written before this has passed."""
        seed, left, seeded, _, words = _fields(torch.Generator().manual_seed(7).get_state())[0]
        of_numpy, (*of_python, position) = self.of_numpy.state["state"], random.getstate()[1]
        if (
            (seed, left, seeded, words[0], words[1]) != (7, 1, 1, 7, 4097098180)
            or self.numpy_state.tolist() != [*of_numpy["key"], of_numpy["pos"]]
            or self.python_state.tolist() != [position, *of_python]
        ):
            raise RuntimeError(
                "Loader does not know how one of these lays out its generator's state: Python "
                f"{platform.python_version()}, PyTorch {torch.__version__}, NumPy "
                f"{numpy.__version__}. Upgrade isodrop"
            )

    def seeding(self, words: Any) -> Iterator[None]:
        """Each turn seeds the generators from the next row of words."""
        flat, set_torch = words.ravel().data, torch.default_generator.set_state
        initial_seeds = words.view("u8")[:, _INITIAL_SEED // 2].tolist()
        numpy_words, python_words = self.numpy_state[:_STATE], self.python_state[1:]
        rows = zip(range(0, len(flat), _WORDS), words[:, :_NUMPY], initial_seeds, strict=True)
        for row, torch_words, initial_seed in rows:
            self.torch_words[...], self.torch_seed[0] = torch_words, initial_seed
            set_torch(self.torch_state)
            numpy_words[:] = flat[row + _NUMPY : row + _PYTHON]
            python_words[:] = flat[row + _PYTHON : row + _INITIAL_SEED]
            self.numpy_state[_STATE] = self.python_state[0] = _POSITION
            numpy.random.set_bit_generator(self.of_numpy)  # it also forgets a cached normal
            self.of_python.gauss_next = None
            yield


def _fields(torch_state: Tensor) -> Any:
    return torch_state.numpy()[: _TORCH_STATE.itemsize].view(_TORCH_STATE)


def _words_at(address: int) -> memoryview:
    """A state and its position."""
    return memoryview((ctypes.c_uint32 * (_STATE + 1)).from_address(address)).cast("B").cast("I")


_generators = functools.cache(_Generators)


def _fetch(dataset: Any, indices: list[int], key: Key) -> list[Any]:
    """Seeds the generators for each item, and leaves them as it found them."""
    seeding, items, whole = _generators().seeding, [], (max(indices) + 1, _WORDS)
    torch_state, python_state = torch.get_rng_state(), random.getstate()
    twister, numpy_state = numpy.random.get_bit_generator(), numpy.random.get_state(legacy=False)
    try:
        for first in range(0, len(indices), _ITEMS_IN_CACHE):
            part = indices[first : first + _ITEMS_IN_CACHE]
            ids = {0: numpy.array(part, "int64")}
            words = bits(key, (len(part), _WORDS), global_shape=whole, ids=ids)
            items += [dataset[index] for _, index in zip(seeding(words), part, strict=True)]
    finally:
        torch.set_rng_state(torch_state)
        random.setstate(python_state)
        numpy.random.set_bit_generator(twister)
        numpy.random.set_state(numpy_state)
    return items


class _WorkerStart:
    """Lets get_worker_info() show the user's dataset, which worker_init_fn often sets up."""

    def __init__(self, worker_init_fn: Callable[[int], None] | None) -> None:
        self.worker_init_fn = worker_init_fn

    def __call__(self, worker: int) -> None:
        info: Any = get_worker_info()
        object.__setattr__(info, "dataset", info.dataset.dataset)
        if self.worker_init_fn is not None:
            self.worker_init_fn(worker)


def _unchanged(value: Any) -> Any:
    return value
