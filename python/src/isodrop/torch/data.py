"""Loader: the order of a run's data, and its augmentation, are the same on any split."""

import operator
import os
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, default_collate, get_worker_info

from .._keys import Key, unsigned
from ._model import scope, unscoped
from ._model.formula import first_seed
from ._seeding import fetch, shuffled

_ORDER = "Loader chooses the order. Use shuffle=, or list the items in a torch.utils.data.Subset"
_REFUSED = {  # an option of DataLoader: the values that do no harm, and what is wrong with others
    "sampler": ((None,), _ORDER),
    "batch_sampler": ((None,), _ORDER),
    "generator": ((None,), "Loader reads no generator. Use seed="),
    "drop_last": ((True,), "every step is full, so the rest of an epoch is dropped. Leave it out"),
    "in_order": ((True,), "the steps must arrive in their order. Leave it out"),
}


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
            worker_init_fn=WorkerStart(options.pop("worker_init_fn", None)),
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
        places, order = range(first, first + split.micro_batch), Key(self.order_seed, epoch)
        indices = shuffled(places, split.items, order) if self.shuffle else [*places]

        def get(count: int) -> list[Any]:
            return fetch(self.dataset, indices[:count], self.item_seed, epoch)

        with unscoped():
            return number, self.collator(get, step, split.samples(number))


class WorkerStart:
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
