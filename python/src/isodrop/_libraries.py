"""What DLPack leaves to each array library: its current stream, and making a new array."""

import functools
import sys
from typing import Any

import numpy

from . import _native

_DLPACK_CUDA, _DLPACK_ROCM, _DLPACK_MANAGED = 2, 10, 13
_LEGACY_STREAM = {_DLPACK_CUDA: 1, _DLPACK_MANAGED: 1, _DLPACK_ROCM: 0}


class Library:
    """Any producer of DLPack. Its stream is unknown, so calls use the legacy one and wait."""

    must_wait = True

    def stream(self, array: Any) -> int | None:
        """None on the CPU."""
        return 0 if array.__dlpack_device__()[0] in _LEGACY_STREAM else None

    def export(self, array: Any) -> object:
        stream = _LEGACY_STREAM.get(array.__dlpack_device__()[0])
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # the protocol's way to recognise a producer from before version 1
            return array.__dlpack__(stream=stream)

    def export_output(self, name: str, array: Any) -> object:
        capsule = self.export(array)
        if not _native.writable(capsule):
            raise ValueError(f"{name}: the array is read-only")
        return capsule

    def empty_like(self, array: Any) -> Any:
        return _namespace(array).empty_like(array, device=array.device)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        xp = _namespace(like)
        return xp.empty(shape, dtype=_dtype(xp, dtype), device=like.device)


class NumPy(Library):
    def stream(self, array: Any) -> None:
        return None

    def export(self, array: Any) -> object:
        return array.__dlpack__(max_version=(1, 0))


class CuPy(Library):
    must_wait = False

    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]

    def stream(self, array: Any) -> int:
        return int(self.cupy.cuda.get_current_stream(array.device.id).ptr)

    def export(self, array: Any) -> object:
        return array.__dlpack__(stream=-1, max_version=(1, 0))

    def empty_like(self, array: Any) -> Any:
        with array.device:
            return self.cupy.empty_like(array)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        with like.device:
            return self.cupy.empty(shape, dtype)


class PyTorch(Library):
    must_wait = False

    def __init__(self) -> None:
        self.torch = sys.modules["torch"]

    def stream(self, array: Any) -> int | None:
        # torch.cuda.current_stream takes about as long as a launch.
        return (
            self.torch._C._cuda_getCurrentRawStream(array.get_device()) if array.is_cuda else None
        )

    def export(self, array: Any) -> object:
        if array.requires_grad and self.torch.is_grad_enabled():
            raise TypeError("the tensor requires grad: use isodrop.torch, or detach it")
        # Tensor.__dlpack__ is ten times slower, and refuses all devices but the current one.
        return self.torch.utils.dlpack.to_dlpack(array.resolve_neg() if array.is_neg() else array)

    def export_output(self, name: str, array: Any) -> object:
        if array.is_neg():
            raise ValueError(f"{name}: a lazily negated view is read-only")
        capsule = self.export(array)
        self.torch.autograd.graph.increment_version(array)  # in case autograd has saved it
        return capsule

    def empty_like(self, array: Any) -> Any:
        return self.torch.empty_like(array)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        return like.new_empty(shape, dtype=_dtype(self.torch, dtype))


def _namespace(array: Any) -> Any:
    if not hasattr(array, "__array_namespace__"):
        raise TypeError(f"out: needed, as a {type(array).__name__} has no __array_namespace__")
    return array.__array_namespace__()


def _dtype(xp: Any, dtype: Any) -> Any:
    return getattr(xp, dtype, dtype) if isinstance(dtype, str) else dtype


def library_of(array: object) -> Library:
    kind: type = type(array)
    return _library_for(kind)


@functools.cache
def _library_for(kind: type) -> Library:
    """Imports nothing: an array's library is already loaded."""
    if issubclass(kind, numpy.ndarray):
        return NumPy()
    if issubclass(kind, getattr(sys.modules.get("torch"), "Tensor", ())):
        return PyTorch()
    if issubclass(kind, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return CuPy()
    if hasattr(kind, "__dlpack__"):
        return Library()
    raise TypeError(f"a {kind.__name__} is not an array that supports DLPack")
