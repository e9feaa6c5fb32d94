"""prepare: a loop with Accelerate gets the same batches on any split."""

from collections.abc import Iterator
from typing import Any

from accelerate import Accelerator
from accelerate.utils import send_to_device
from torch import Tensor
from torch.utils.data import DataLoader

import isodrop.torch as iso

from . import _loaders

__all__ = ["prepare"]


def prepare(
    accelerator: Accelerator, loader: DataLoader[Any], seed: int = 0, **options: Any
) -> iso.Loader:
    """A Loader in the place of a DataLoader, whether or not the accelerator has prepared that.

    A step has a batch for each turn of the accumulation on each process. The batches are on the
    accelerator's device. The options, such as steps and start, go to the Loader.
    """
    if accelerator.split_batches:
        raise ValueError(
            "split_batches hides the global batch size. Turn it off, and divide the batch size by "
            "the number of processes"
        )
    if (sizes := accelerator.parallelism_config) and sizes.non_data_parallel_size > 1:
        raise ValueError(
            "prepare supports only data parallelism. Make a Loader with the rank and the "
            "world_size of the data-parallel group"
        )
    size, shuffle = _loaders.size_and_shuffle(loader, _loaders.unsharded(loader))
    ours = _Loader(
        loader.dataset,
        size * accelerator.gradient_accumulation_steps * accelerator.num_processes,
        size,
        seed=seed,
        shuffle=shuffle,
        rank=accelerator.process_index,
        world_size=accelerator.num_processes,
        **_loaders.options_of(loader) | options,
    )
    ours.accelerator = accelerator
    return ours


class _Loader(iso.Loader):
    accelerator: Accelerator

    def __iter__(self) -> Iterator[tuple[int, Tensor, Any]]:
        self.accelerator.step = 0  # load_state has restored a count of another split's turns
        for step, samples, batch in super().__iter__():
            yield step, samples, send_to_device(batch, self.accelerator.device)
