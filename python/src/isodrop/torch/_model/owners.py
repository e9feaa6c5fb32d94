"""For initializing: finds the parameter or buffer that a tensor is, or is a view of."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..._compat import converting, distributed
from . import formula
from .slices import memory_of
from .state import Run, join, named_modules, site_of


class Owner(NamedTuple):
    tensor: Tensor
    name: str
    first_seed: int
    run: Run | None
    """The conversion that the seed comes from, if any."""


class _Storage:
    """The parameters and buffers in one storage. There may be thousands, so lookups bisect."""

    def __init__(self, owners: list[Owner]) -> None:
        self.owners = owners
        self.spans = sorted((*_span(owner.tensor), number) for number, owner in enumerate(owners))
        # For each span in that order, the furthest end of it and of all spans before it.
        self.reaches = list(itertools.accumulate((end for _, end, _ in self.spans), max))

    def around(self, part: Tensor) -> Owner | None:
        """The owner whose bytes include those of the part. Of tied parameters, it is the first."""
        if not distributed.local_tensor(part).numel():
            return self.owners[0]
        start, end = _span(part)
        first = bisect.bisect_left(self.reaches, end)
        last = bisect.bisect_right(self.spans, start, key=lambda span: span[0])
        numbers = [number for _, own_end, number in self.spans[first:last] if own_end >= end]
        return self.owners[min(numbers)] if numbers else None


class Owners:
    def __init__(self, model: nn.Module, seed: int | None) -> None:
        self._model, self._seed = model, seed
        self._storages: dict[torch.UntypedStorage, _Storage] = {}

    def of(self, tensor: Tensor, operation: str) -> Owner:
        owner = self._find(tensor)
        if owner is None:  # to_empty and sharding replace the parameters
            self._survey()
            owner = self._find(tensor)
        if owner is None:
            raise RuntimeError(
                f"initializing cannot take over this {operation}: its tensor, of shape "
                f"{tuple(tensor.shape)}, is not a parameter or buffer of the model, nor a view of "
                "one. Build the model first, then fill its parameters in place. For a weight under "
                "weight_norm or another parametrization, those are in module.parametrizations"
            )
        if converting.is_flat_shard(owner.tensor, self._model):
            raise RuntimeError(
                f"initializing cannot place this {operation} of {owner.name}: FSDP1 has made a "
                "flat shard of it, which all ranks would fill alike. Fill the model before it is "
                "wrapped, or within summon_full_params, or shard it with fully_shard"
            )
        return owner

    def memories(self) -> list[torch.UntypedStorage]:
        self._survey()
        return list(self._storages)

    def _find(self, tensor: Tensor) -> Owner | None:
        storage = self._storages.get(memory := memory_of(tensor))
        owner = storage and storage.around(tensor)
        return owner if owner and memory_of(owner.tensor) is memory else None

    def _survey(self) -> None:
        by_memory: defaultdict[torch.UntypedStorage, list[Owner]] = defaultdict(list)
        for owner in self._all():
            by_memory[memory_of(owner.tensor)].append(owner)
        self._storages = {memory: _Storage(owners) for memory, owners in by_memory.items()}

    def _all(self) -> Iterator[Owner]:
        places: dict[str, tuple[Run | None, str]] = {}
        for path, module in named_modules(self._model):
            if (site := site_of(module)) is not None:
                places[path] = site.run, site.name
            else:  # not converted, or added since
                parent, _, label = path.rpartition(".")
                run, name = places.get(parent, (None, ""))
                places[path] = run, join(name, label)
            run, name = places[path]
            run, seed = (run, run.seed) if run and self._seed is None else (None, self._seed)
            tensors = *module.named_parameters(recurse=False), *module.named_buffers(recurse=False)
            for label, tensor in tensors:
                is_dense = not nn.parameter.is_lazy(tensor) and tensor.layout == torch.strided
                if seed is not None and is_dense:
                    own = join(name, label)
                    yield Owner(tensor, own, formula.first_seed("fill", seed, own), run)


def _span(tensor: Tensor) -> tuple[int, int]:
    """The offset of the tensor's first byte in its storage, and that of the byte after its last."""
    tensor = distributed.local_tensor(tensor)
    first = int(tensor.storage_offset())
    last = first + sum((n - 1) * tensor.stride(axis) for axis, n in enumerate(tensor.shape))
    return first * tensor.element_size(), (last + 1) * tensor.element_size()
