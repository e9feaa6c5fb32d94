"""PyTorch as an array library."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._compat import arrays
from .base import Library


def stream_of(tensor: Tensor) -> int | None:
    return arrays.raw_stream(tensor.get_device()) if tensor.is_cuda else None


def stream_of_device(device: torch.device) -> int | None:
    return None if (gpu := _gpu(device)) is None else arrays.raw_stream(gpu)


@functools.cache  # device.type is slow
def _gpu(device: torch.device) -> int | None:
    """The GPU's index, which is -1 for the current one, or None if the device is no GPU."""
    return None if device.type != "cuda" else -1 if device.index is None else device.index


def is_capturing() -> bool:
    """Whether a CUDA graph is recording this thread's work."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()  # type: ignore[no-untyped-call]


def require_memory(tensor: Tensor) -> None:
    if tensor.is_nested or tensor.layout != torch.strided:
        kind = "nested" if tensor.is_nested else str(tensor.layout)
        raise TypeError(f"a {kind} tensor has no strides: pass its values(), or to_dense()")
    # A subclass may wrap other tensors, and have no memory of its own.
    if not arrays.has_storage(tensor) or arrays.is_functionalized(tensor) or not _is_real(tensor):
        raise TypeError(
            f"this {type(tensor).__name__} has no memory of its own: it is fake, on the meta "
            "device, or wraps other tensors. Pass a real one, or use the layers of isodrop.torch"
        )
    # A tensor whose storage was freed reports its offset as its address, and the C library would
    # take that for a real one.
    if tensor.numel() and not tensor.untyped_storage().data_ptr():
        raise TypeError("the tensor's memory has been freed")


def require_values(device: torch.device, *inputs: Tensor | None) -> None:
    """Refuses an input on the meta device in a call on a real device.

    PyTorch would skip the operator because of that one input, and return uninitialized memory.
    """
    if device.type != "meta" and any(t is not None and t.device.type == "meta" for t in inputs):
        raise ValueError(f"a bias, residual, key or ids is on the meta device, and not on {device}")


def _is_real(tensor: Tensor) -> bool:
    if type(tensor) is Tensor:
        return not tensor.is_meta
    storage = tensor.untyped_storage()
    try:
        return storage.device.type != "meta" and (bool(storage.data_ptr()) or not tensor.numel())
    except RuntimeError:
        return False


def is_recorded() -> bool:
    """Whether make_fx or torch.jit.trace is making a graph of the operators that run."""
    if not arrays.operators_are_watched():
        return arrays.in_jit_trace()
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    return get_proxy_mode() is not None


class PyTorch(Library):
    name = "torch"
    must_wait = False

    def stream(self, array: Any) -> int | None:
        return stream_of(array)

    def is_capturing(self, array: Any) -> bool:
        with torch.cuda.device(array.device):
            return torch.cuda.is_current_stream_capturing()

    def export(self, array: Any) -> object:
        if array.requires_grad and torch.is_grad_enabled():
            raise TypeError("the tensor requires grad: use isodrop.torch, or detach it")
        array = arrays.awaited(array)
        if arrays.is_lazy_zero(array):
            array = torch.zeros(array.shape, dtype=array.dtype, device=array.device)
        require_memory(array)
        if arrays.in_dual_level() and forward_ad.unpack_dual(array).tangent is not None:
            raise TypeError("the tensor has a tangent: use isodrop.torch, or detach it")
        if is_recorded():
            raise RuntimeError("a traced graph would leave this call out: use isodrop.torch")
        return array.resolve_neg() if array.is_neg() else array

    def export_output(self, name: str, array: Any) -> object:
        if array.is_neg() or arrays.is_lazy_zero(array):
            raise ValueError(f"{name}: a lazily negated or zeroed tensor is read-only")
        exported = self.export(array)
        torch.autograd.graph.increment_version(array)  # in case autograd has saved it
        return exported

    def empty_like(self, array: Any, dtype: Any = None) -> Any:
        return torch.empty_like(array, dtype=self.dtype(torch, dtype))

    def empty(self, like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        return like.new_empty(shape, dtype=self.dtype(torch, dtype))

    def as_floats(self, array: Any) -> Any:
        is_other = array.is_floating_point() or array.is_complex() or array.dtype == torch.bool
        return array if is_other else array.double()
