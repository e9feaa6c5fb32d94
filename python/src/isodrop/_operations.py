"""The public array functions: one for each operation of the C library.

They raise TypeError for an argument of the wrong kind, such as an array in place of a number or a
tensor that requires grad. They raise ValueError for a value, a shape or a dtype that the operation
refuses, and RuntimeError for a missing backend or a device error.
"""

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
    """The keywords of a function that makes an array of random values, such as uniform.

    The function returns out if that is given, and otherwise a new array. It raises TypeError unless
    it gets a shape, like or out (an array as a parameter also gives a shape), and if it gets out
    together with a shape, dtype or like. It also takes the keywords of Placement.
    """

    dtype: Any
    """The result's type: a name such as "float32", or a dtype of the array library."""
    like: Any
    """An array whose library and device the result gets, and by default its shape. Without it, the
    result is a NumPy array."""
    out: Any
    """An array to write the result to."""


def _generating(
    default: str, shape: Shape, dtype: Any, like: Any, out: Any, reads: Sequence[Any] = ()
) -> Call:
    """Begins a Call that writes to out, or else to a new array. call.x is that result."""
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
    """Random 32-bit words, as uint32 (the default) or int32: the standard Philox4x32-10 stream.

    The keywords are those of isodrop.uniform: dtype, like, out and the placement.
    """
    return _drawn("bits", "uint32", key, shape, how)


def uniform(
    key: Source, shape: Shape = None, *, lo: float = 0.0, hi: float = 1.0, **how: Unpack[Result]
) -> Any:
    """Uniform floats in [lo, hi), never hi; float32 by default. If lo == hi, all are lo.

    The key is a Key or a Generator. The keywords are:

    - dtype: the result's type, as a name or as a dtype of the array library.
    - like: an array whose library and device the result gets, and by default its shape. Without it,
      the result is a NumPy array.
    - out: an array to write to and return, in place of shape, dtype and like.
    - those of isodrop.Placement, for a result that is a shard of a larger array.

    Raises ValueError for a range that is reversed, is not finite in the result's type, or holds no
    value of that type. Raises TypeError if none of shape, like and out is given.
    """
    return _drawn("uniform", "float32", key, shape, how, lo=lo, hi=hi)


def uniform_int(
    key: Source, shape: Shape = None, *, lo: int = 0, hi: int, **how: Unpack[Result]
) -> Any:
    """Uniform integers in [lo, hi), as int64 (the default), int32, uint32 or uint8.

    hi may be one more than the type's largest value, such as 2**63 for int64. Raises ValueError if
    lo >= hi, or if the type cannot hold lo or hi - 1. The keywords are those of isodrop.uniform.
    """
    lo, hi = integer_range(lo, hi)
    if hi < 2**63:
        return _drawn("uniform_int", "int64", key, shape, how, lo=lo, hi=hi)
    try:
        return _drawn("uniform_int_inclusive", "int64", key, shape, how, first=lo, last=hi - 1)
    # The user called uniform_int, so the message must speak of its name, lo and hi.
    except (TypeError, ValueError) as error:
        text = str(error).replace("_inclusive", "").replace("first, last", "lo, hi")
        error.args = (text.replace(f"{hi - 1}]", f"{hi})"),)
        raise


def normal(
    key: Source, shape: Shape = None, mean: float = 0.0, std: float = 1.0, **how: Unpack[Result]
) -> Any:
    """Normal values; float32 by default. The keywords are those of isodrop.uniform.

    Raises ValueError for a negative std, and for a mean or std that is NaN or too large.
    """
    return _drawn("normal", "float32", key, shape, how, mean=mean, std=std)


def log_normal(
    key: Source, shape: Shape = None, mean: float = 0.0, std: float = 1.0, **how: Unpack[Result]
) -> Any:
    """exp of normal values; float32 by default. The keywords are those of isodrop.uniform.

    mean and std are those of the logarithm, and are refused as in isodrop.normal.
    """
    return _drawn("log_normal", "float32", key, shape, how, mean=mean, std=std)


def exponential(key: Source, shape: Shape = None, mean: float = 1.0, **how: Unpack[Result]) -> Any:
    """Exponential values, never 0; float32 by default. The keywords are those of isodrop.uniform.

    Raises ValueError for a mean that is not positive.
    """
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
    """Normal values, conditioned on lying in [lo, hi); float32 by default.

    Either end may be infinite. mean and std are those before truncation. Raises ValueError for what
    isodrop.normal refuses, a std of 0, lo >= hi, and a range that holds no finite value of the type
    or less than 2**-32 of the probability. The keywords are those of isodrop.uniform.
    """
    return _drawn("truncated_normal", "float32", key, shape, how, mean=mean, std=std, lo=lo, hi=hi)


def gamma(
    key: Source, shape: Shape = None, *, alpha: Parameter, scale: float = 1.0, **how: Unpack[Result]
) -> Any:
    """Gamma values with the mean alpha * scale, never 0; float32 by default.

    alpha and scale must be positive and finite. alpha may be an array that broadcasts to the
    result. A bad number raises ValueError, and a bad element of an array gives NaN there. The
    keywords are those of isodrop.uniform; an array as a parameter gives the default shape, library
    and device.
    """
    return _drawn("gamma", "float32", key, shape, how, alpha=alpha, scale=scale)


def beta(
    key: Source, shape: Shape = None, *, a: Parameter, b: Parameter, **how: Unpack[Result]
) -> Any:
    """Beta values with the mean a / (a + b), never 0 or 1; float32 by default.

    a and b must be positive and finite. Each may be an array that broadcasts to the result. A bad
    number raises ValueError, and a bad element of an array gives NaN there. The keywords are those
    of isodrop.gamma.
    """
    return _drawn("beta", "float32", key, shape, how, a=a, b=b)


def poisson(key: Source, shape: Shape = None, *, rate: Parameter, **how: Unpack[Result]) -> Any:
    """Poisson counts, as int64 (the default), int32, float32 or float64.

    The rate must lie in [0, 2**51], and may be an array that broadcasts to the result. A bad number
    raises ValueError. A bad element of an array gives -1 there, or NaN in a float type. The
    keywords are those of isodrop.gamma.
    """
    return _drawn("poisson", "int64", key, shape, how, rate=rate)


def binomial(
    key: Source, shape: Shape = None, *, count: Parameter, p: Parameter, **how: Unpack[Result]
) -> Any:
    """The number of successes in count trials, each of which succeeds with the chance p.

    count must be a whole number in [0, 2**51], and p must lie in [0, 1]. Each may be an array that
    broadcasts to the result. The result's types, the keywords and the treatment of bad parameters
    are those of isodrop.poisson.
    """
    return _drawn("binomial", "int64", key, shape, how, count=count, p=p)


def permutation(key: Source, shape: Shape = None, **how: Unpack[Result]) -> Any:
    """Random permutations, as int64 (the default) or int32.

    Each row of the global array, along its last axis of length n, is a permutation of range(n). A
    shard computes only its own entries. Raises ValueError for a result with no axes, and if the
    last axis is shared. The keywords are those of isodrop.uniform.
    """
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
    """Chooses one entry from each row of logits, with the chances softmax(logits / temperature).

    Rows lie along the last axis. The result has the shape logits.shape[:-1], and holds the global
    coordinate of each choice, as int64 (the default) or int32. A logit of minus infinity is never
    chosen. A row with a NaN, plus infinity or nothing to choose gives -1.

    - temperature: a number, or an array that broadcasts to the result. At 0, the first largest
      logit is chosen. A negative or NaN number raises ValueError, and such an element gives -1.
    - row_keys: contiguous int64 of the shape logits.shape[:-1] + (3,): a seed, subsequence and
      offset for each row, which are added to the key. Each row then gets the numbers of row 0, so
      its choice does not depend on its place in the batch.
    - scores: a float64 array of the result's shape, which receives the score of each choice. If
      ranks hold parts of a row, the choice with the highest score is that of the whole row.
    - The keywords of isodrop.Placement describe the logits, not the result.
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
    """The mask that dropout uses with the same key and placement: 1 where it keeps an element.

    The result is bool (the default), uint8 or a float type; for bits, pass a BitMask as out. Raises
    ValueError for a p outside [0, 1]. The keywords are those of isodrop.uniform.
    """
    return _drawn("mask", "bool", key, shape, how, p=p)


def fill(
    value: float, shape: Shape = None, *, dtype: Any = None, like: Any = None, out: Any = None
) -> Any:
    """An array of floats with the value in every element; float32 by default.

    dtype, like and out are as in isodrop.uniform. Raises ValueError for an integer type.
    """
    call = _generating("float32", shape, dtype, like, out)
    call.run("fill", {"value": value})
    return call.x


def threshold(
    x: Array, threshold: float, low: float, high: float, *, out: Array | None = None
) -> Array:
    """low where x < threshold, and high elsewhere, also where x is NaN.

    The threshold is not rounded to the type of x before the comparison. out may be x. Raises
    ValueError unless x holds floats.
    """
    call = Call(x, reads=[x])
    y = call.result(out)
    call.run("threshold", {"threshold": threshold, "low": low, "high": high})
    return cast(Array, y)


class Dropping(Placement, total=False):
    """The keywords of dropout, dropout_backward and bias_dropout_add."""

    dtype: Any
    """The result's type. It may differ from the input's only if one of the two is float32 and the
    other has 16 bits."""
    out: Any
    """An array to write the result to. It may be one of the inputs."""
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
    """Sets each element of x to +0 with the chance p, and scales the others by 1 / (1 - p).

    The key is a Key or a Generator. The keywords are:

    - mask: an array or a BitMask of the shape of x, which receives 1 where an element is kept.
    - out: an array to write to and return. It may be x.
    - dtype: the result's type, to get float32 from a 16-bit x or the reverse.
    - classic: if true, the kept elements are not scaled, and dropout_test scales instead.
    - multiply: if true, a dropped element is x * 0, so that NaN and infinity give NaN.
    - those of isodrop.Placement, for an x that is a shard of a larger array.

    Raises ValueError for a p outside [0, 1], and unless x holds floats. It has no autograd: for a
    tensor that requires grad, use isodrop.torch.dropout.
    """
    return cast(Array, _dropped("dropout_train", [x], p, key, how, mask))


def dropout_test(x: Array, p: float, *, out: Array | None = None, classic: bool = False) -> Array:
    """Dropout at inference time: a copy of x, or x * (1 - p) if classic is true.

    Raises ValueError for a p outside [0, 1], and unless x holds floats.
    """
    call = Call(x, reads=[x])
    y = call.result(out)
    call.run("dropout_test", {"p": p}, _flags(classic))
    return cast(Array, y)


def dropout_backward(dy: Array, p: float, key: Key, **how: Unpack[Dropping]) -> Array:
    """The gradient of dropout's input, from the gradient dy of its result. It needs no mask.

    Pass the p, key, placement, classic and multiply of the forward call, from which it computes the
    mask again. It refuses what dropout does. A Generator raises TypeError, since it has advanced
    since the forward call: give both calls the Key that its take returns.
    """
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
    """As dropout_backward, but it reads the mask that the forward call wrote, and needs no key.

    Any value of the mask other than 0 counts as kept. A p of 1 drops all, whatever the mask says.
    """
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
    """dropout(x + bias) + residual, in one pass over memory.

    bias and residual may each be None. Otherwise they must broadcast to the shape of x and have the
    result's type, or it raises ValueError. The keywords and the other refusals are those of
    isodrop.dropout.
    """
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
    """Rounds x + addend up or down to a 16-bit float at random, so that the mean error is 0.

    x is float32. The result is float16 or bfloat16: by default the addend's type, and bfloat16 if
    there is no addend. The addend has the result's type and shape, and may be out, which updates
    16-bit weights in place. Raises ValueError for other types.
    """
    call = Call(x, reads=[x, addend])
    if out is None and dtype is None:
        dtype = getattr(addend, "dtype", "bfloat16")
    y = call.result(out, dtype=dtype)
    call.run_with_key("stochastic_round", key, placement, {})
    return cast(Array, y)


def advance(generator: Any, count: int, *, saved: Any = None) -> None:
    """Generator.take for a key that lies in device memory, so that a CUDA graph can capture it.

    generator and saved each hold a seed, a subsequence and an offset, as 3 adjacent int64 values;
    another array raises ValueError. In the order of the GPU's stream, it copies generator to saved,
    if that is given, and then adds count to generator's offset. Pass saved as the device_key of the
    calls that use the reserved positions.
    """
    call = Call(generator)
    call.add(generator, "generator")
    call.add(saved, "saved")
    call.run("advance", {}, draw=(0, 0, 0, unsigned("count", count)))
