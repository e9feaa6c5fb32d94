"""What DLPack leaves to each array library: its current stream, and making a new array."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from .. import _native
from .._keys import Placement

_DLPACK_CUDA, _DLPACK_ROCM, _DLPACK_MANAGED = 2, 10, 13
_LEGACY_STREAM = {_DLPACK_CUDA: 1, _DLPACK_MANAGED: 1, _DLPACK_ROCM: 0}


class Library:
    """Any library that supports DLPack, and the base class for those that isodrop knows.

    The current stream of an unknown library cannot be asked for, so calls use the GPU's legacy
    default stream and wait for it.
    """

    name = "dlpack"
    must_wait = True
    distributed = False

    def stream(self, array: Any) -> int | None:
        """The handle of the GPU stream for a call on this array, or None on the CPU."""
        return 0 if array.__dlpack_device__()[0] in _LEGACY_STREAM else None

    def is_capturing(self, array: Any) -> bool:
        """Whether a graph is recording the array's stream. None can record the legacy stream."""
        return False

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

    def local(self, x: Any, operand: Any, is_output: bool, shape: Sequence[int] | None) -> Any:
        """This process's part of an operand in a call on x. Only DTensors have parts.

        The operand must have the given shape, or else that of x.
        """
        return operand

    def locate(self, x: Any, placement: Placement) -> tuple[Any, Placement]:
        """This process's part of x, and that part's placement. The given placement describes x."""
        return x, placement

    def run(self, x: Any, has_input: bool, launch: Callable[[], None]) -> None:
        launch()

    def empty_like(self, array: Any, dtype: Any = None) -> Any:
        xp = _namespace(array)
        return xp.empty_like(array, dtype=self.dtype(xp, dtype), device=array.device)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        xp = _namespace(like)
        return xp.empty(shape, dtype=self.dtype(xp, dtype), device=like.device)

    def shape_of_rows(self, x: Any) -> tuple[int, ...]:
        """The result's shape in a call that reduces the last axis of x, as categorical does."""
        return tuple(x.shape[:-1])

    def empty_for_rows(self, x: Any, dtype: Any) -> Any:
        return self.empty(x, self.shape_of_rows(x), dtype)

    def as_floats(self, array: Any) -> Any:
        """Converts an array of integers to float64, in the subclasses that can.

        An unknown library may lack that type, as JAX does, so its arrays stay as they are.
        """
        return array

    def dtype(self, xp: Any, dtype: Any) -> Any:
        return getattr(xp, dtype, dtype) if isinstance(dtype, str) else dtype


class NumPy(Library):
    name = "numpy"

    def stream(self, array: Any) -> None:
        return None

    def export(self, array: Any) -> object:
        if type(array) is not numpy.ndarray and numpy.ma.is_masked(array):
            raise TypeError("isodrop would ignore a masked array's mask: pass its data or filled()")
        if array.dtype.kind == "V" and array.dtype.name == "bfloat16":  # that of ml_dtypes
            return _native.mark_bfloat16(self.export(array.view("uint16")))
        return array.__dlpack__(max_version=(1, 0))

    def as_floats(self, array: Any) -> Any:
        return array.astype("float64") if array.dtype.kind in "iu" else array

    def dtype(self, xp: Any, dtype: Any) -> Any:
        if isinstance(dtype, str) and dtype == "bfloat16" and "ml_dtypes" not in sys.modules:
            raise TypeError("dtype: NumPy has bfloat16 only once ml_dtypes has been imported")
        return super().dtype(xp, dtype)


class CuPy(Library):
    name = "cupy"
    must_wait = False

    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]

    def stream(self, array: Any) -> int:
        return int(self.cupy.cuda.get_current_stream(array.device.id).ptr)

    def is_capturing(self, array: Any) -> bool:
        return bool(self.cupy.cuda.get_current_stream(array.device.id).is_capturing())

    def export(self, array: Any) -> object:
        return array.__dlpack__(stream=-1, max_version=(1, 0))

    def empty_like(self, array: Any, dtype: Any = None) -> Any:
        with array.device:
            return self.cupy.empty_like(array, dtype)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        with like.device:
            return self.cupy.empty(shape, dtype)

    def as_floats(self, array: Any) -> Any:
        with array.device:
            return array.astype("float64") if array.dtype.kind in "iu" else array


def _namespace(array: Any) -> Any:
    if not hasattr(array, "__array_namespace__"):
        raise TypeError(f"out: needed, as a {type(array).__name__} has no __array_namespace__")
    return array.__array_namespace__()


def derives_from(kind: type, package: str, name: str) -> bool:
    """issubclass, for a class whose package need not be loaded.

    It does not look in sys.modules: torch.compile would walk that whole dictionary, and fail if a
    module came or went meanwhile.
    """
    return any(
        base.__name__ == name and base.__module__.split(".")[0] == package for base in kind.__mro__
    )
