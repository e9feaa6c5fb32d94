"""For initializing: makes a write to a DTensor, or to a slice of one, work as on a plain tensor.

PyTorch slices a sharded axis by gathering a copy. So weight[padding_idx].zero_() would change only
the copy, and give no error. PyTorch refuses some other writes to a DTensor, such as those of eye_
and sparse_. Here all of these go to a gathered copy, which is then scattered back.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ..._compat import distributed
from ..._libraries.dtensor import is_dtensor
from .inputs import tensors_in


def memory_of(tensor: Tensor) -> torch.UntypedStorage:
    return distributed.local_tensor(tensor).untyped_storage()


class Slices:
    def __init__(self) -> None:
        # For the memory of each gathered copy, the DTensor that it was gathered from.
        self._sources: WeakKeyDictionary[torch.UntypedStorage, Any] = WeakKeyDictionary()

    def view(self, operator: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
        """Calls a view operator on a DTensor.

        If PyTorch cannot return true views, it returns views of a gathered copy, and remembers the
        source of that.
        """
        # PyTorch raises for a view that merges the axes of uneven shards.
        with contextlib.suppress(RuntimeError):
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
        """A context for a write to these tensors, some of which may be slices of gathered copies.

        It refreshes each such copy from its DTensor before the write, and scatters it back after.
        """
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
            _scatter(copy, source)


def _scatter(whole: Tensor, to: Any) -> None:
    to.copy_(type(to).from_local(whole, to.device_mesh).redistribute(placements=to.placements))


def write(operator: Any, args: Any, kwargs: dict[str, Any], written: Sequence[Tensor]) -> Any:
    """Calls an operator. One that PyTorch cannot run on a DTensor gets a gathered copy of it."""
    target: Any = written[0] if len(written) == 1 else None
    if is_dtensor(target):
        others = [tensor for tensor in tensors_in((args, kwargs)) if tensor is not target]
        has_plain_inputs = others and not any(map(is_dtensor, others))
        if has_plain_inputs or (not others and kwargs.get("out") is target):
            whole = target.detach().full_tensor()
            args = [whole if value is target else value for value in args]
            kwargs = {name: whole if value is target else value for name, value in kwargs.items()}
            operator(*args, **kwargs)
            _scatter(whole, target.detach())
            return target
    return operator(*args, **kwargs)
