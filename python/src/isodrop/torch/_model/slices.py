"""Makes a write to a slice of a DTensor reach the DTensor.

PyTorch slices a sharded axis by gathering a copy. So weight[padding_idx].zero_() would do nothing
to a sharded weight, and give no sign of it.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ... import _torch_private as private


def memory_of(tensor: Tensor) -> torch.UntypedStorage:
    return private.local_tensor(tensor).untyped_storage()


class Slices:
    def __init__(self) -> None:
        # For the memory of each gathered copy, the DTensor that it was gathered from.
        self._sources: WeakKeyDictionary[torch.UntypedStorage, Any] = WeakKeyDictionary()

    def view(self, operator: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
        """Runs an operator that should return views of a DTensor."""
        result = operator(source, *args, **kwargs)
        views = result if isinstance(result, list | tuple) else [result]
        if all(memory_of(view) is memory_of(source) for view in views):
            return result
        source = source.detach()
        copy = source.full_tensor().clone(memory_format=torch.contiguous_format)
        self._sources[memory_of(copy)] = source
        return operator(type(source).from_local(copy, source.device_mesh), *args, **kwargs)

    def source_of(self, tensor: Tensor) -> Tensor:
        """The DTensor that a slice was gathered from, or else the tensor itself."""
        return self._sources.get(memory_of(tensor), tensor)  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def writing(self, tensors: Sequence[Tensor]) -> Iterator[None]:
        """Brings the copies behind these tensors up to date, and afterwards their sources."""
        dense = [tensor for tensor in tensors if tensor.layout == torch.strided]
        copies = [
            (source, source.to_local().new_empty(0).set_(memory, 0, source.shape))
            for memory in map(memory_of, dense)
            if (source := self._sources.get(memory)) is not None
        ]
        for source, copy in copies:
            copy.copy_(source.full_tensor())
        yield
        for source, copy in copies:
            whole = type(source).from_local(copy, source.device_mesh)
            source.copy_(whole.redistribute(placements=source.placements))
