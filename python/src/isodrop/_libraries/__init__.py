"""Finds the library of an array. The modules for PyTorch are imported with its first tensor."""

import functools

import numpy

from .base import CuPy, Library, NumPy, derives_from


def library_of(array: object) -> Library:
    return _library_for(type(array))  # type: ignore[arg-type]


@functools.cache
def _library_for(kind: type) -> Library:
    """Imports no array library that is not loaded yet: an array's own is loaded already."""
    if issubclass(kind, numpy.ndarray):
        return NumPy()
    if derives_from(kind, "torch", "Tensor"):
        from .dtensor import DTensors
        from .pytorch import PyTorch

        return DTensors() if hasattr(kind, "device_mesh") else PyTorch()
    if derives_from(kind, "jax", "Tracer"):
        raise TypeError(
            "a JAX tracer has no memory: call isodrop outside jit, grad and vmap, "
            "and pass in the array that it returns, such as a mask"
        )
    if derives_from(kind, "cupy", "ndarray"):
        return CuPy()
    if hasattr(kind, "__dlpack__"):
        return Library()
    raise TypeError(f"a {kind.__name__} is not an array that supports DLPack")
