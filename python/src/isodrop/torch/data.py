"""Loader: the order of the data and its augmentation are the same on any split of the batch."""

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
    """A replacement for DataLoader whose batches do not depend on how a step is split.

    A step gets the same items, with the same augmentation, for any micro-batch size and any number
    of ranks or workers. Iterating yields (step, samples, batch) for each micro-batch of this rank.
    samples is an int64 tensor that numbers the batch's rows within the step: pass both to set_batch
    and scope.

    - batch_size: the items of one step, over all ranks. An epoch has len(dataset) // batch_size
      steps and leaves out the remaining items. Steps count on across epochs.
    - micro_batch_size: the rows of one batch. By default it is a rank's whole share of the step.
    - start: the step at which an iteration begins. It may also be assigned later.
    - steps or epochs: where training ends, counted from step 0 and not from start. With neither, an
      iteration ends with its epoch, and moves start to the next epoch.
    - rank, world_size: by default those of torch.distributed.
    - leave: accepts random numbers in collate_fn that depend on the split, as in scope.
    - Other keywords, such as collate_fn and num_workers, go to DataLoader.

    Before each item is fetched, the global generators of PyTorch's CPU, NumPy and random are seeded
    for that item and epoch. collate_fn runs in a scope.

    Raises TypeError for a dataset without __len__ and __getitem__. Raises ValueError if the ranks
    and micro-batches do not divide batch_size, if the dataset is shorter than one step, and for
    sampler, batch_sampler, generator, drop_last=False or in_order=False.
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
        """The steps of the next iteration. Raises if start is invalid."""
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
            # start moves only when the second batch is asked for, so that next(iter(loader)) does
            # not skip an epoch.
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
    """How each step is divided among the ranks and their micro-batches.

    turns is the number of micro-batches that a rank has in a step, and steps the number of steps in
    an epoch. A `number` counts a rank's micro-batches from step 0 on.
    """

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
    """DataLoader's sampler, which yields the numbers of the micro-batches.

    Persistent workers keep their copy of the dataset, so these numbers are all that tells them of a
    new epoch.
    """

    range = range(0)

    def __iter__(self) -> Iterator[int]:
        return iter(self.range)


class _Collator:
    """Runs the user's collate_fn in a scope.

    On its first batch of two or more items, it checks that collate_fn makes as many draws for one
    item as for all. A loop over the items would give each the numbers of its row in the batch.
    """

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
        """Collates the items, and also returns the next random number of the scope.

        Two calls return the same number if they have made equally many draws.
        """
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
    """DataLoader's worker_init_fn. It makes get_worker_info().dataset the user's dataset.

    It would otherwise be isodrop's wrapper, and the user's worker_init_fn often sets the dataset
    up.
    """

    def __init__(self, worker_init_fn: Callable[[int], None] | None) -> None:
        self.worker_init_fn = worker_init_fn

    def __call__(self, worker: int) -> None:
        info: Any = get_worker_info()
        object.__setattr__(info, "dataset", info.dataset.dataset)
        if self.worker_init_fn is not None:
            self.worker_init_fn(worker)


def _unchanged(value: Any) -> Any:
    return value
