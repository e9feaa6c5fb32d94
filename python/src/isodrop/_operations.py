"""The public functions: one for each operation of the C library."""

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar, Unpack, cast

import numpy

from ._call import Call, call_on
from ._keys import Generator, Key, Place, Placement, is_sequence, unsigned
from ._libraries import library_of

Array = TypeVar("Array")
Shape: TypeAlias = int | Sequence[int] | None

_HOST = numpy.empty(0)


def _flags(classic: bool, multiply: bool = False) -> int:
    if type(classic) is not bool or type(multiply) is not bool:
        for name, flag in (("classic", classic), ("multiply", multiply)):
            if is_sequence(flag):
                raise TypeError(f"{name}: must be True or False for the whole call, not an array")
    return (1 if classic else 0) | (2 if multiply else 0)


def _generating(shape: Shape, dtype: Any, default: str, like: Any, out: Any) -> Call:
    """A call whose only operand, x, is out or a new array."""
    fresh = out is None
    if fresh:
        if shape is None and like is None:
            raise TypeError("give one of shape, like and out")
        like = _HOST if like is None else like
        library = library_of(like)
        lengths = Place.integers("shape", like.shape if shape is None else shape)
        out = library.empty(like, lengths, default if dtype is None else dtype)
    elif shape is not None or dtype is not None or like is not None:
        raise TypeError("out: it leaves no choice of shape, dtype or like")
    call = call_on(out)
    call.result(out, fresh)
    return call


def bits(
    key: Key | Generator,
    shape: Shape = None,
    *,
    dtype: Any = None,
    like: Any = None,
    out: Any = None,
    **placement: Unpack[Placement],
) -> Any:
    """The standard Philox4x32-10 stream, as uint32 (the default) or int32.

    The result is out, or a new array of the kind and device of like (default: NumPy) and of this
    shape (default: that of like). The dtype is a name or one of that library's own.
    """
    call = _generating(shape, dtype, "uint32", like, out)
    call.run_with_key("bits", key, placement)
    return call.x


def uniform(
    key: Key | Generator,
    shape: Shape = None,
    *,
    lo: float = 0.0,
    hi: float = 1.0,
    dtype: Any = None,
    like: Any = None,
    out: Any = None,
    **placement: Unpack[Placement],
) -> Any:
    """Floats in [lo, hi), never hi; float32 by default. The result is chosen as in bits."""
    call = _generating(shape, dtype, "float32", like, out)
    call.run_with_key("uniform", key, placement, (lo, hi))
    return call.x


def uniform_int(
    key: Key | Generator,
    shape: Shape = None,
    *,
    lo: int = 0,
    hi: int,
    dtype: Any = None,
    like: Any = None,
    out: Any = None,
    **placement: Unpack[Placement],
) -> Any:
    """Integers in [lo, hi), as int64 (the default), int32, uint32 or uint8.

    hi may be one more than the type's largest value, such as 2**63 for int64.
    """
    call = _generating(shape, dtype, "int64", like, out)
    call.run_with_key("uniform_int", key, placement, (lo, hi))
    return call.x


def normal(
    key: Key | Generator,
    shape: Shape = None,
    mean: float = 0.0,
    std: float = 1.0,
    *,
    dtype: Any = None,
    like: Any = None,
    out: Any = None,
    **placement: Unpack[Placement],
) -> Any:
    """Normal values; float32 by default. The result is chosen as in bits."""
    call = _generating(shape, dtype, "float32", like, out)
    call.run_with_key("normal", key, placement, (mean, std))
    return call.x


def log_normal(
    key: Key | Generator,
    shape: Shape = None,
    mean: float = 0.0,
    std: float = 1.0,
    *,
    dtype: Any = None,
    like: Any = None,
    out: Any = None,
    **placement: Unpack[Placement],
) -> Any:
    """exp of normal values: mean and std are those of the logarithm."""
    call = _generating(shape, dtype, "float32", like, out)
    call.run_with_key("log_normal", key, placement, (mean, std))
    return call.x


def exponential(
    key: Key | Generator,
    shape: Shape = None,
    mean: float = 1.0,
    *,
    dtype: Any = None,
    like: Any = None,
    out: Any = None,
    **placement: Unpack[Placement],
) -> Any:
    """Exponential values, never 0."""
    call = _generating(shape, dtype, "float32", like, out)
    call.run_with_key("exponential", key, placement, (mean,))
    return call.x


def truncated_normal(
    key: Key | Generator,
    shape: Shape = None,
    mean: float = 0.0,
    std: float = 1.0,
    *,
    lo: float,
    hi: float,
    dtype: Any = None,
    like: Any = None,
    out: Any = None,
    **placement: Unpack[Placement],
) -> Any:
    """Normal values given that they lie in [lo, hi), whose ends may be infinite.

    Mean and std are those before truncation.
    """
    call = _generating(shape, dtype, "float32", like, out)
    call.run_with_key("truncated_normal", key, placement, (mean, std, lo, hi))
    return call.x


def mask(
    key: Key | Generator,
    shape: Shape = None,
    *,
    p: float,
    dtype: Any = None,
    like: Any = None,
    out: Any = None,
    **placement: Unpack[Placement],
) -> Any:
    """The mask that dropout uses, 1 where kept: bool (the default), uint8, float or a BitMask."""
    call = _generating(shape, dtype, "bool", like, out)
    call.run_with_key("mask", key, placement, (p,))
    return call.x


def fill(
    value: float, shape: Shape = None, *, dtype: Any = None, like: Any = None, out: Any = None
) -> Any:
    """The value in every element, for floats; float32 by default."""
    call = _generating(shape, dtype, "float32", like, out)
    call.run("fill", (value,))
    return call.x


def threshold(
    x: Array, threshold: float, low: float, high: float, *, out: Array | None = None
) -> Array:
    """low where x < threshold, compared as exact reals; else high, also for a NaN."""
    call = call_on(x)
    call.reads(x)
    y = call.result(out)
    call.run("threshold", (threshold, low, high))
    return cast(Array, y)


def dropout(
    x: Array,
    p: float,
    key: Key | Generator,
    *,
    dtype: Any = None,
    out: Array | None = None,
    mask: Any = None,
    classic: bool = False,
    multiply: bool = False,
    **placement: Unpack[Placement],
) -> Array:
    """Drops a share p of x to +0, and scales the rest by 1 / (1 - p).

    out may be x. A mask, if given, is written. With classic, the rest is not scaled. With
    multiply, a dropped element is x * 0, so that NaN and infinity give NaN. The result's type may
    differ from that of x, where one is float32 and the other has 16 bits.
    """
    call = call_on(x)
    call.reads(x)
    y = call.result(out, dtype=dtype)
    call.writes("mask", mask)
    call.run_with_key("dropout_train", key, placement, (p,), _flags(classic, multiply))
    return cast(Array, y)


def dropout_test(x: Array, p: float, *, out: Array | None = None, classic: bool = False) -> Array:
    """A copy of x; with classic, x * (1 - p)."""
    call = call_on(x)
    call.reads(x)
    y = call.result(out)
    call.run("dropout_test", (p,), _flags(classic))
    return cast(Array, y)


def dropout_backward(
    dy: Array,
    p: float,
    key: Key,
    *,
    dtype: Any = None,
    out: Array | None = None,
    classic: bool = False,
    multiply: bool = False,
    **placement: Unpack[Placement],
) -> Array:
    """The gradient of dropout, from the forward call's key and placement."""
    if isinstance(key, Generator):
        raise TypeError("key: a Generator has moved on; keep the Key that its take() returns")
    call = call_on(dy)
    call.reads(dy)
    dx = call.result(out, dtype=dtype)
    call.run_with_key("dropout_backward", key, placement, (p,), _flags(classic, multiply))
    return cast(Array, dx)


def dropout_backward_masked(
    dy: Array,
    p: float,
    mask: Any,
    *,
    dtype: Any = None,
    out: Array | None = None,
    classic: bool = False,
    multiply: bool = False,
) -> Array:
    """The gradient of dropout, from a stored mask."""
    call = call_on(dy)
    call.reads(mask, dy)
    dx = call.result(out, dtype=dtype)
    call.run("dropout_backward_masked", (p,), _flags(classic, multiply))
    return cast(Array, dx)


def bias_dropout_add(
    x: Array,
    bias: Array | None,
    residual: Array | None,
    p: float,
    key: Key | Generator,
    *,
    dtype: Any = None,
    out: Array | None = None,
    mask: Any = None,
    classic: bool = False,
    multiply: bool = False,
    **placement: Unpack[Placement],
) -> Array:
    """dropout(x + bias) + residual in one pass.

    Bias and residual broadcast to the shape of x, and have the result's type.
    """
    call = call_on(x)
    call.reads(x, bias, residual)
    y = call.result(out, dtype=dtype)
    call.writes("mask", mask)
    call.run_with_key("bias_dropout_add", key, placement, (p,), _flags(classic, multiply))
    return cast(Array, y)


def stochastic_round(
    x: Array,
    key: Key | Generator,
    *,
    addend: Array | None = None,
    dtype: Any = None,
    out: Array | None = None,
    **placement: Unpack[Placement],
) -> Array:
    """Rounds the float32 x + addend up or down to 16 bits, so that the mean error is 0.

    The result has the type of the addend, which may be out; with no addend, bfloat16 by default.
    """
    call = call_on(x)
    call.reads(x, addend)
    if out is None and dtype is None:
        dtype = getattr(addend, "dtype", "bfloat16")
    y = call.result(out, dtype=dtype)
    call.run_with_key("stochastic_round", key, placement)
    return cast(Array, y)


def advance(generator: Any, count: int, *, saved: Any = None) -> None:
    """Generator.take in stream order, for captured graphs: copies to saved, then adds count.

    Both arrays hold seed, subsequence and offset as int64. Pass saved as a device_key.
    """
    call = call_on(generator)
    call.writes("generator", generator)
    call.writes("saved", saved)
    call.run("advance", draw=(0, 0, 0, unsigned("count", count)))
