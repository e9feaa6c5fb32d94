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
    """Returns an isodrop.torch.Loader to use in place of a training DataLoader.

    The accelerator may have prepared the DataLoader already. The Loader yields (step, samples,
    batch), with the batch on the accelerator's device. Its global batch size is the DataLoader's
    batch size times the gradient accumulation steps times the number of processes. The options,
    such as steps and start, go to the Loader.

    Raises ValueError for split_batches, for any parallelism but data parallelism, and for a custom
    sampler. Raises TypeError for an iterable dataset.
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
        # Accelerate counts micro-batches to know when to synchronize gradients. load_state may have
        # restored the count of a run with another accumulation.
        self.accelerator.step = 0
        for step, samples, batch in super().__iter__():
            yield step, samples, send_to_device(batch, self.accelerator.device)
