"""The public functions: one for each operation of the C library."""

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar, Unpack, cast

import numpy

from ._call import Call
from ._keys import Generator, Key, Place, Placement, is_sequence, unsigned
from ._libraries import library_of
from ._numbers import integer_range
from ._parameters import Parameters

Array = TypeVar("Array")
Shape: TypeAlias = int | Sequence[int] | None
Source: TypeAlias = Key | Generator
Parameter: TypeAlias = Any  # a number, or an array or a list that broadcasts to the result

_HOST = numpy.empty(0)


def _flags(classic: bool, multiply: bool = False) -> int:
    if type(classic) is not bool or type(multiply) is not bool:
        for name, flag in (("classic", classic), ("multiply", multiply)):
            if is_sequence(flag):
                raise TypeError(f"{name}: must be True or False for the whole call, not an array")
    return (1 if classic else 0) | (2 if multiply else 0)


class Result(Placement, total=False):
    """The keywords of a function that makes values. Its result is out, or else a new array."""

    dtype: Any
    """A name, or one of the library's own types."""
    like: Any
    """An array of the library and device to use, and of the default shape. Without it, NumPy."""
    out: Any


def _generating(
    default: str, shape: Shape, dtype: Any, like: Any, out: Any, reads: Sequence[Any] = ()
) -> Call:
    """A call whose last operand, x, is out or a new array."""
    fresh = out is None
    if fresh:
        if shape is None and like is None:
            raise TypeError("give one of shape, like and out")
        like = _HOST if like is None else like
        lengths = Place.integers("shape", like.shape if shape is None else shape)
        out = library_of(like).empty(like, lengths, default if dtype is None else dtype)
    elif shape is not None or dtype is not None or like is not None:
        raise TypeError("out: it leaves no choice of shape, dtype or like")
    call = Call(out, reads)
    call.result(out, fresh)
    return call


def _drawn(name: str, default: str, key: Source, shape: Shape, how: Result, **given: Any) -> Any:
    dtype, like, out = how.pop("dtype", None), how.pop("like", None), how.pop("out", None)
    parameters = Parameters(name, given)
    if parameters.arrays and like is None and out is None:
        like, shape = parameters.like(), parameters.shape() if shape is None else shape
    call = _generating(default, shape, dtype, like, out, parameters.operands)
    call.run_with_key(name, key, how, parameters.numbers)
    return call.x


def bits(key: Source, shape: Shape = None, **how: Unpack[Result]) -> Any:
    """The standard Philox4x32-10 stream, as uint32 (the default) or int32."""
    return _drawn("bits", "uint32", key, shape, how)


def uniform(
    key: Source, shape: Shape = None, *, lo: float = 0.0, hi: float = 1.0, **how: Unpack[Result]
) -> Any:
    """Floats in [lo, hi), never hi; float32 by default."""
    return _drawn("uniform", "float32", key, shape, how, lo=lo, hi=hi)


def uniform_int(
    key: Source, shape: Shape = None, *, lo: int = 0, hi: int, **how: Unpack[Result]
) -> Any:
    """Integers in [lo, hi), as int64 (the default), int32, uint32 or uint8.

    hi may be one more than the type's largest value, such as 2**63 for int64.
    """
    lo, hi = integer_range(lo, hi)
    if hi < 2**63:
        return _drawn("uniform_int", "int64", key, shape, how, lo=lo, hi=hi)
    try:
        return _drawn("uniform_int_inclusive", "int64", key, shape, how, first=lo, last=hi - 1)
    except (TypeError, ValueError) as error:  # in the terms of the function that was called
        text = str(error).replace("_inclusive", "").replace("first, last", "lo, hi")
        error.args = (text.replace(f"{hi - 1}]", f"{hi})"),)
        raise


def normal(
    key: Source, shape: Shape = None, mean: float = 0.0, std: float = 1.0, **how: Unpack[Result]
) -> Any:
    """Normal values; float32 by default."""
    return _drawn("normal", "float32", key, shape, how, mean=mean, std=std)


def log_normal(
    key: Source, shape: Shape = None, mean: float = 0.0, std: float = 1.0, **how: Unpack[Result]
) -> Any:
    """exp of normal values: mean and std are those of the logarithm."""
    return _drawn("log_normal", "float32", key, shape, how, mean=mean, std=std)


def exponential(key: Source, shape: Shape = None, mean: float = 1.0, **how: Unpack[Result]) -> Any:
    """Exponential values, never 0."""
    return _drawn("exponential", "float32", key, shape, how, mean=mean)


def truncated_normal(
    key: Source,
    shape: Shape = None,
    mean: float = 0.0,
    std: float = 1.0,
    *,
    lo: float,
    hi: float,
    **how: Unpack[Result],
) -> Any:
    """Normal values given that they lie in [lo, hi), whose ends may be infinite.

    Mean and std are those before truncation.
    """
    return _drawn("truncated_normal", "float32", key, shape, how, mean=mean, std=std, lo=lo, hi=hi)


def gamma(
    key: Source, shape: Shape = None, *, alpha: Parameter, scale: float = 1.0, **how: Unpack[Result]
) -> Any:
    """Gamma values with the mean alpha * scale, never 0; float32 by default."""
    return _drawn("gamma", "float32", key, shape, how, alpha=alpha, scale=scale)


def beta(
    key: Source, shape: Shape = None, *, a: Parameter, b: Parameter, **how: Unpack[Result]
) -> Any:
    """Beta values with the mean a / (a + b), never 0 or 1; float32 by default."""
    return _drawn("beta", "float32", key, shape, how, a=a, b=b)


def poisson(key: Source, shape: Shape = None, *, rate: Parameter, **how: Unpack[Result]) -> Any:
    """Poisson counts for a rate up to 2**51, as int64 (the default), int32, float32 or float64."""
    return _drawn("poisson", "int64", key, shape, how, rate=rate)


def binomial(
    key: Source, shape: Shape = None, *, count: Parameter, p: Parameter, **how: Unpack[Result]
) -> Any:
    """The successes in up to 2**51 trials, each with the chance p, in the types of poisson."""
    return _drawn("binomial", "int64", key, shape, how, count=count, p=p)


def permutation(key: Source, shape: Shape = None, **how: Unpack[Result]) -> Any:
    """Each row of the global array is an order of range(n), as int64 (the default) or int32."""
    return _drawn("permutation", "int64", key, shape, how)


def categorical(
    logits: Any,
    key: Source,
    temperature: Parameter = 1.0,
    *,
    row_keys: Any = None,
    scores: Any = None,
    dtype: Any = None,
    out: Any = None,
    **placement: Unpack[Placement],
) -> Any:
    """Chooses along the last axis, with the chances softmax(logits / temperature).

    The result has the shape of the rows, logits.shape[:-1], and holds global coordinates as int64
    (the default) or int32. A row with a NaN, plus infinity or nothing to choose gives -1.

    The placement is that of the logits. row_keys is int64, of the shape rows + (3,): each is added
    to the key, and its row then counts as row 0. Any scores, float64, get the score of each choice.
    """
    call = Call(logits)
    rows = call.library.shape_of_rows(logits)
    parameters = Parameters("categorical", {"temperature": temperature})
    call.add(row_keys, shape=(*rows, 3))
    call.add(parameters.operands[0], shape=rows)
    call.add(logits)
    fresh = out is None
    if fresh:
        out, dtype = call.library.empty_for_rows(logits, "int64" if dtype is None else dtype), None
    call.result(out, fresh, dtype, rows)
    call.add(scores, "scores", rows)
    if row_keys is not None:  # so that a Generator advances by the positions of one row
        shared: Any = placement.get("shared_axes", ())
        placement["shared_axes"] = [
            *(shared if is_sequence(shared) else [shared]),
            *range(len(rows)),
        ]
    call.run_with_key("categorical", key, placement, parameters.numbers)
    return out


def mask(key: Source, shape: Shape = None, *, p: float, **how: Unpack[Result]) -> Any:
    """The mask that dropout uses, 1 where kept: bool (the default), uint8, float or a BitMask."""
    return _drawn("mask", "bool", key, shape, how, p=p)


def fill(
    value: float, shape: Shape = None, *, dtype: Any = None, like: Any = None, out: Any = None
) -> Any:
    """The value in every element, for floats; float32 by default."""
    call = _generating("float32", shape, dtype, like, out)
    call.run("fill", {"value": value})
    return call.x


def threshold(
    x: Array, threshold: float, low: float, high: float, *, out: Array | None = None
) -> Array:
    """low where x < threshold, compared as exact reals; else high, also for a NaN."""
    call = Call(x, reads=[x])
    y = call.result(out)
    call.run("threshold", {"threshold": threshold, "low": low, "high": high})
    return cast(Array, y)


class Dropping(Placement, total=False):
    """The keywords of training and of its backward."""

    dtype: Any
    """The result's. It may differ from the input's if one is float32 and the other has 16 bits."""
    out: Any
    """It may be an input."""
    classic: bool
    """The kept elements are not scaled."""
    multiply: bool
    """A dropped element is x * 0, so that NaN and infinity give NaN."""


def _dropped(name: str, inputs: list[Any], p: float, key: Source, how: Dropping, mask: Any) -> Any:
    flags = _flags(how.pop("classic", False), how.pop("multiply", False))
    call = Call(inputs[0], reads=inputs)
    y = call.result(how.pop("out", None), dtype=how.pop("dtype", None))
    call.add(mask, "mask")
    call.run_with_key(name, key, how, {"p": p}, flags)
    return y


def dropout(x: Array, p: float, key: Source, *, mask: Any = None, **how: Unpack[Dropping]) -> Array:
    """Drops a share p of x to +0, and scales the rest by 1 / (1 - p). It writes any mask."""
    return cast(Array, _dropped("dropout_train", [x], p, key, how, mask))


def dropout_test(x: Array, p: float, *, out: Array | None = None, classic: bool = False) -> Array:
    """A copy of x; with classic, x * (1 - p)."""
    call = Call(x, reads=[x])
    y = call.result(out)
    call.run("dropout_test", {"p": p}, _flags(classic))
    return cast(Array, y)


def dropout_backward(dy: Array, p: float, key: Key, **how: Unpack[Dropping]) -> Array:
    """The gradient of dropout, from the forward call's key and placement."""
    if isinstance(key, Generator):
        raise TypeError("key: a Generator has moved on; keep the Key that its take() returns")
    return cast(Array, _dropped("dropout_backward", [dy], p, key, how, None))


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
    call = Call(dy, reads=[mask, dy])
    dx = call.result(out, dtype=dtype)
    call.run("dropout_backward_masked", {"p": p}, _flags(classic, multiply))
    return cast(Array, dx)


def bias_dropout_add(
    x: Array,
    bias: Array | None,
    residual: Array | None,
    p: float,
    key: Source,
    *,
    mask: Any = None,
    **how: Unpack[Dropping],
) -> Array:
    """dropout(x + bias) + residual in one pass. Both broadcast to x, and have the result's type."""
    return cast(Array, _dropped("bias_dropout_add", [x, bias, residual], p, key, how, mask))


def stochastic_round(
    x: Array,
    key: Source,
    *,
    addend: Array | None = None,
    dtype: Any = None,
    out: Array | None = None,
    **placement: Unpack[Placement],
) -> Array:
    """Rounds the float32 x + addend up or down to 16 bits, so that the mean error is 0.

    The result has the type of the addend, which may be out; with no addend, bfloat16 by default.
    """
    call = Call(x, reads=[x, addend])
    if out is None and dtype is None:
        dtype = getattr(addend, "dtype", "bfloat16")
    y = call.result(out, dtype=dtype)
    call.run_with_key("stochastic_round", key, placement, {})
    return cast(Array, y)


def advance(generator: Any, count: int, *, saved: Any = None) -> None:
    """Generator.take in stream order, for captured graphs: copies to saved, then adds count.

    Both arrays hold seed, subsequence and offset as int64. Pass saved as a device_key.
    """
    call = Call(generator)
    call.add(generator, "generator")
    call.add(saved, "saved")
    call.run("advance", {}, draw=(0, 0, 0, unsigned("count", count)))
