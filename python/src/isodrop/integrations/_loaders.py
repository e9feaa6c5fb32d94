"""What the integrations share: reading a user's DataLoader, and building a reproducible one."""

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
)

import isodrop.torch as iso
from isodrop.torch.data import WorkerStart

_OPTIONS = (
    "collate_fn",
    "in_order",
    "multiprocessing_context",
    "num_workers",
    "persistent_workers",
    "pin_memory",
    "prefetch_factor",
    "timeout",
    "worker_init_fn",
)


def options_of(loader: Any) -> dict[str, Any]:
    """The options of a DataLoader that say how it fetches items, and not which items it fetches."""
    return {name: getattr(loader, name) for name in _OPTIONS if hasattr(loader, name)}


def is_indexed(loader: Any) -> bool:
    """Whether it is a DataLoader that asks for batches of items by their numbers."""
    if not isinstance(loader, DataLoader) or isinstance(loader.dataset, IterableDataset):
        return False
    # A subclass with an __iter__ of its own does something that ours would leave out.
    own = type(getattr(loader, "base_dataloader", loader))  # Accelerate wraps it
    return loader.batch_sampler is not None and own.__iter__ is DataLoader.__iter__


def unsharded(loader: Any) -> Any:
    """The batch sampler that a DataLoader had before Accelerate prepared it."""
    sampler: Any = getattr(loader, "batch_sampler", None)
    return sampler.batch_sampler if type(sampler).__name__ == "BatchSamplerShard" else sampler


def size_and_shuffle(loader: Any, batch_sampler: Any) -> tuple[int, bool]:
    """The batch size of a training DataLoader, and whether it shuffles.

    Raises if a Loader cannot replace it, as with an iterable dataset or a custom sampler.
    """
    if not is_indexed(loader):
        raise TypeError(
            "isodrop needs one plain DataLoader for training, with a batch_size and a map-style "
            "dataset. An iterable one cannot give a step the same items on another split"
        )
    sampler: Any = batch_sampler
    if type(batch_sampler) is BatchSampler:
        sampler, size = batch_sampler.sampler, batch_sampler.batch_size
        # Accelerate puts its SeedableRandomSampler in the place of a RandomSampler.
        is_random = type(sampler) is RandomSampler or _name(sampler) == "SeedableRandomSampler"
        if type(sampler) is DistributedSampler:
            return size, sampler.shuffle
        is_plain = type(sampler) is SequentialSampler or (is_random and not sampler.replacement)
        if is_plain and len(sampler) == len(loader.dataset):
            return size, is_random
    raise ValueError(
        f"isodrop chooses the order of the training data, and cannot follow this {_name(sampler)}. "
        "Use plain shuffling or none. To select or repeat items, list them in a Subset"
    )


def _name(value: object) -> str:
    return type(value).__name__


def from_step(loader: iso.Loader, step: int) -> Iterator[Any]:
    """Yields the loader's micro-batches from this step on, through epoch after epoch.

    It never ends. If a trainer has cut an epoch short, its next epoch begins within one of the
    loader's and must go on past the end of that.
    """
    loader.start = step
    while True:
        yield from loader


def shape_of_run(loader: iso.Loader) -> dict[str, int]:
    """The sizes that decide which items each step gets. A saved checkpoint records them."""
    return {"global batch size": loader.batch_size, "dataset length": len(loader.dataset)}


def check_resume(saved: dict[str, int] | None, loader: iso.Loader) -> None:
    remedy = "or load only the weights and start a new run"
    if saved is None:
        raise ValueError(f"the checkpoint is of a run without isodrop. Resume it without, {remedy}")
    for name, value in shape_of_run(loader).items():
        if saved[name] != value:
            raise ValueError(
                f"the checkpoint's {name} is {saved[name]}, and this run's is {value}, so its "
                f"steps would get other items. Make them equal, {remedy}. The global batch size is "
                "the product of the micro-batch size, the accumulation and the number of processes"
            )


def for_evaluation(loader: Any, batch_sampler: Any, seed: int, leave: bool) -> DataLoader[Any]:
    """A DataLoader with the same batches, whose random numbers depend only on each item's index.

    It yields (batch, _Samples). Wrap it in an Evaluation to get the batches alone.
    """
    options = options_of(loader)
    options["collate_fn"] = _Collator(loader.collate_fn, len(loader.dataset), seed, leave)
    options["worker_init_fn"] = WorkerStart(loader.worker_init_fn)
    items: Any = _Items(loader.dataset, seed)
    return DataLoader(items, batch_sampler=batch_sampler, **options)


def warn_of_evaluation() -> None:
    warnings.warn(
        "isodrop leaves the random numbers of this evaluation to PyTorch, since its items have no "
        "indices. For the same numbers on any split, use a DataLoader with a map-style dataset",
        stacklevel=2,
    )


@dataclasses.dataclass
class _Samples:
    """A batch's sample numbers, in a class that libraries skip when they move or pin a batch."""

    numbers: tuple[int, ...]


class Evaluation:
    """Wraps a loader from for_evaluation, and yields tell(batch, samples) for each of its batches.

    tell notes the samples for the evaluation step, and returns the batch that the trainer gets.
    """

    def __init__(self, loader: Any, dataset: Any, tell: Callable[[Any, Any], Any]) -> None:
        self._loader, self.dataset, self._tell = loader, dataset, tell

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._loader, name)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        for batch, samples in self._loader:
            yield self._tell(batch, samples.numbers)


@dataclasses.dataclass
class _Items:
    dataset: Any
    seed: int

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> tuple[int, Any]:
        with iso.scope("evaluation item", index, seed=self.seed, leave=True):
            return int(index), self.dataset[index]


@dataclasses.dataclass
class _Collator:
    collate: Callable[[Any], Any]
    length: int
    seed: int
    leave: bool

    def __call__(self, pairs: list[tuple[int, Any]]) -> tuple[Any, _Samples]:
        # Trainers fill up a last batch by repeating items, but a scope needs distinct samples. So
        # each repeat gets a number beyond the end of the dataset.
        samples: dict[int, None] = {}
        unused = itertools.count(self.length)
        for index, _ in pairs:
            samples[next(unused) if index in samples else index] = None
        with iso.scope("evaluation collate", 0, [*samples], seed=self.seed, leave=self.leave):
            return self.collate([item for _, item in pairs]), _Samples(tuple(samples))
