"""Layouts, outputs, other array libraries, and what is refused."""

import importlib.metadata
import platform
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.jit._trace import trace as jit_trace
from torch.testing._internal.two_tensor import TwoTensor

import isodrop
import isodrop.torch
import reference
from support import KEY, assert_bits, host, sample


class Foreign:
    """An array that offers nothing but DLPack."""

    def __init__(self, array):
        self.array, self.shape = array, array.shape
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class Unversioned(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


def test_imports_without_the_gpu_libraries():
    script = (
        "import sys; sys.modules.update(torch=None, cupy=None); import isodrop;"
        "print(isodrop.bits(isodrop.Key(0), 1)[0], isodrop.device_count('cpu'));"
        "print(isodrop.__version__)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == [str(0x6627E8D5), "1", importlib.metadata.version("isodrop")]


def test_result_keeps_the_strides(make):
    x = make(sample(4, 5, 6)).swapaxes(0, 2).swapaxes(0, 1)
    y = isodrop.dropout(x, 0.3, KEY)
    assert y.stride() == x.stride() if isinstance(x, torch.Tensor) else y.strides == x.strides
    assert_bits(y, reference.dropout(host(x), 0.3, KEY))


@pytest.mark.parametrize("library", ["numpy", "cupy"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_reversed_and_broadcast_inputs(request, library, dtype):
    xp = np if library == "numpy" else request.getfixturevalue("cupy")
    base = xp.array(sample(6, 20, dtype=dtype))
    for x in (base[::-1, ::-3], xp.broadcast_to(base[0], (7, 20))):
        assert_bits(isodrop.dropout(x, 0.3, KEY), reference.dropout(host(x), 0.3, KEY))


def test_out_is_written_between_its_padding(make):
    x, expected = sample(5, 7), np.ones((5, 16), "float32")
    whole = make(expected)
    out = whole[:, 1:15:2]
    assert isodrop.dropout(make(x), 0.3, KEY, out=out) is out
    expected[:, 1:15:2] = reference.dropout(x, 0.3, KEY)
    assert_bits(whole, expected)


def test_bfloat16(device):
    x = torch.tensor(sample(333), device=device).bfloat16()
    expected = torch.tensor(reference.dropout(host(x.float()), 0.3, KEY)).bfloat16()
    assert_bits(isodrop.dropout(x, 0.3, KEY).view(torch.int16), expected.view(torch.int16))


def test_read_only_arrays():
    x = sample(9)
    x.flags.writeable = False
    assert_bits(isodrop.dropout(x, 0.3, KEY), reference.dropout(x, 0.3, KEY))
    for out in (x, Foreign(x), Unversioned(sample(9))):
        with pytest.raises(ValueError, match="out: the array is read-only"):
            isodrop.uniform(KEY, out=out)
    with pytest.raises(ValueError, match="mask: the array is read-only"):
        isodrop.dropout(sample(9), 0.3, KEY, mask=x)
    assert_bits(x, sample(9))


@pytest.mark.parametrize("kind", [Foreign, Unversioned])
def test_any_producer_of_dlpack(make, kind):
    x, y = make(sample(50)), make(sample(50))
    isodrop.dropout(kind(x), 0.3, KEY, out=Foreign(y))
    assert_bits(y, reference.dropout(sample(50), 0.3, KEY))
    with pytest.raises(TypeError, match="out: needed"):
        isodrop.dropout(kind(x), 0.3, KEY)


def test_jax(device):
    jax = pytest.importorskip("jax")
    x = jax.device_put(sample(4, 9), jax.devices(device)[0])
    y, u = isodrop.dropout(x, 0.3, KEY), isodrop.uniform(KEY, like=x)
    assert (type(y), y.device, u.device) == (type(x), x.device, x.device)
    assert_bits(y, reference.dropout(sample(4, 9), 0.3, KEY))
    assert_bits(u, reference.unit(KEY, (4, 9)))
    with pytest.raises(ValueError, match="read-only"):
        isodrop.dropout(x, 0.3, KEY, out=x)


def test_no_reference_is_kept():
    x = sample(9)
    before = sys.getrefcount(x)
    isodrop.dropout(x, 0.3, KEY, out=x)
    assert sys.getrefcount(x) == before


def test_autograd_is_not_bypassed():
    x = torch.ones(9, requires_grad=True)
    with pytest.raises(TypeError, match="requires grad"):
        isodrop.dropout(x, 0.3, KEY)
    weight = torch.ones(9)
    loss = (x * weight).sum()
    isodrop.uniform(KEY, out=weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_lazily_negated_tensor():
    x = torch.tensor(sample(9) * 1j).conj().imag
    assert_bits(isodrop.dropout(x, 0.3, KEY), reference.dropout(-sample(9), 0.3, KEY))
    with pytest.raises(ValueError, match="read-only"):
        isodrop.uniform(KEY, out=x)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"p": 1.5}, ValueError, r"isodrop_dropout_train: p: 1.5 is outside \[0, 1\]"),
        ({"p": float("nan")}, ValueError, "isodrop_dropout_train: p: "),
        ({"p": "0.1"}, TypeError, "str"),
        ({"key": 7}, TypeError, "key: "),
        ({"x": [1.0]}, TypeError, "DLPack"),
        ({"x": None}, TypeError, "DLPack"),
        ({"x": np.ones((2, 3), "complex64")}, TypeError, "isodrop_dropout_train: x: "),
        ({"x": np.ones((2, 3), "int32")}, ValueError, "isodrop_dropout_train: x: "),
        ({"x": np.ones((2, 3), ">f4")}, TypeError, "byte order"),
        ({"x": np.ones((1,) * 9, "float32")}, ValueError, "isodrop_dropout_train: x: "),
        ({"x": sample(3, 2)}, ValueError, "isodrop_dropout_train: x: the shape"),
        ({"mask": isodrop.BitMask(np.zeros(0, "uint8"), (2, 3))}, ValueError, "mask: "),
        ({"mask": isodrop.BitMask(np.zeros(1, "uint8"), (3, 2))}, ValueError, "mask: "),
        ({"shared_axes": 2}, ValueError, "shared_axes: "),
        ({"origin": (0, 1)}, ValueError, "isodrop_dropout_train: draw"),
        ({"origin": (1,), "global_shape": (4, 3)}, ValueError, "origin: "),
        ({"origin": (3, 0), "global_shape": (4, 3)}, ValueError, "isodrop_dropout_train: draw"),
        ({"global_shape": (2**64, 3)}, ValueError, "64 bits"),
        ({"device_key": np.zeros(2, "int64")}, ValueError, "3 adjacent int64"),
        ({"shared_axis": 0}, TypeError, "shared_axis"),
    ],
)
def test_refusals_write_nothing(change, error, message):
    out = np.ones((2, 3), "float32")
    with pytest.raises(error, match=message):
        isodrop.dropout(**{"x": sample(2, 3), "p": 0.3, "key": KEY, "out": out, **change})
    assert (out == 1).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: isodrop.uniform(KEY), TypeError, "shape"),
        (lambda: isodrop.uniform(KEY, 3, out=sample(3)), TypeError, "out: "),
        (lambda: isodrop.uniform(KEY, 3, lo=2, hi=1), ValueError, "isodrop_uniform: lo, hi: "),
        (lambda: isodrop.uniform_int(KEY, 3, hi=2.5), TypeError, "hi: must be an integer, .*float"),
        (lambda: isodrop.normal(KEY, 3, std="1"), TypeError, "std: must be a real number, .*str"),
        (lambda: isodrop.normal(KEY, 3, mean=None), TypeError, "mean: must be a real number"),
        (lambda: isodrop.Key(1, 0.5), TypeError, "subsequence: 0.5 is not an integer"),
        (
            lambda: isodrop.uniform_int(KEY, 3, hi=2**63, origin=[1]),
            ValueError,
            "^isodrop_uniform_int: draw: ",
        ),
        (lambda: isodrop.uniform_int(KEY, 3, hi=9, dtype="bool"), TypeError, "booleans"),
        (lambda: isodrop.advance(np.zeros(6, "int64")[::2], 1), ValueError, "3 adjacent int64"),
        (lambda: isodrop.dropout_backward_masked(sample(3), 0.3, None), TypeError, "missing"),
        (lambda: isodrop.device_count("tpu"), ValueError, "backend: "),
    ],
)
def test_other_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("dtype", "lo", "hi", "cause"),
    [
        ("int64", 0, 2**63 + 1, "64 bits"),
        ("int64", -(2**63) - 1, 0, "64 bits"),
        ("int64", 2**63, 2**63, "empty"),
        ("int64", 0, -(2**64), "empty"),
        ("int64", 5, 5, "empty"),
        ("int32", 0, 2**63, "cannot hold"),
        ("uint8", 0, 257, "cannot hold"),
    ],
)
def test_integer_refusals_quote_the_range(dtype, lo, hi, cause):
    out = np.ones(3, dtype)
    with pytest.raises(ValueError, match=cause) as refusal:
        isodrop.uniform_int(KEY, lo=lo, hi=hi, out=out)
    assert str(refusal.value).startswith("isodrop_uniform_int: lo, hi: ")
    assert f"[{lo}, {hi})" in str(refusal.value)
    assert (out == 1).all()


# Each function's other arguments, and then its numbers.
X = sample(3)
SCALARS = {
    "uniform": ({"key": KEY}, {"lo": -1.0, "hi": 2.0}),
    "uniform_int": ({"key": KEY}, {"lo": -1, "hi": 9}),
    "normal": ({"key": KEY}, {"mean": -1.0, "std": 2.0}),
    "log_normal": ({"key": KEY}, {"mean": -1.0, "std": 2.0}),
    "exponential": ({"key": KEY}, {"mean": 2.0}),
    "truncated_normal": ({"key": KEY}, {"mean": 0.5, "std": 2.0, "lo": -1.0, "hi": 3.0}),
    "mask": ({"key": KEY}, {"p": 0.25}),
    "fill": ({}, {"value": 2.0}),
    "threshold": ({"x": X}, {"threshold": 0.5, "low": -1.0, "high": 2.0}),
    "dropout": ({"x": X, "key": KEY}, {"p": 0.25, "classic": True, "multiply": True}),
    "dropout_test": ({"x": X}, {"p": 0.25, "classic": True}),
    "dropout_backward": ({"dy": X, "key": KEY}, {"p": 0.25, "classic": True}),
    "dropout_backward_masked": ({"dy": X, "mask": X > 0}, {"p": 0.25, "multiply": True}),
    "bias_dropout_add": ({"x": X, "bias": X, "residual": X, "key": KEY}, {"p": 0.25}),
}
each_scalar = pytest.mark.parametrize(
    ("function", "name"),
    [(function, name) for function in SCALARS for name in SCALARS[function][1]],
)


def call_with(function, name, convert, out):
    others, numbers = SCALARS[function]
    return getattr(isodrop, function)(**others, **numbers | {name: convert(numbers[name])}, out=out)


def ones_for(function):
    return np.ones(3, "int64" if function == "uniform_int" else "float32")


@each_scalar
@pytest.mark.parametrize("kind", [np.array, torch.tensor, list, tuple])
def test_an_array_for_a_number_is_named(function, name, kind):
    out = ones_for(function)
    with pytest.raises(TypeError, match=rf"\b{name}: must be .*, not an array"):
        call_with(function, name, lambda value: kind([value] * 3), out)
    assert (out == 1).all()


@each_scalar
@pytest.mark.parametrize("kind", [np.array, torch.tensor, lambda value: np.array(value)[()]])
def test_a_number_of_any_library_is_taken(function, name, kind):
    expected = call_with(function, name, lambda value: value, ones_for(function))
    assert_bits(call_with(function, name, kind, ones_for(function)), expected)


@pytest.mark.parametrize("kind", [np.array, torch.tensor, list])
def test_an_array_for_a_part_of_a_key_is_named(kind):
    for name in ("seed", "subsequence", "offset"):
        with pytest.raises(TypeError, match=f"{name}: must be one integer, not an array"):
            isodrop.Key(**{"seed": 0, name: kind([1, 2])})
    with pytest.raises(TypeError, match="count: must be one integer, not an array"):
        isodrop.advance(np.zeros(3, "int64"), kind([1, 2]))


def test_an_array_for_std_gets_a_remedy_and_takes_nothing():
    generator = isodrop.Generator(1)
    with pytest.raises(TypeError, match="std 1, then scale"):
        isodrop.normal(generator, 3, std=np.ones(3))
    assert generator.key == isodrop.Key(1)


def test_library_failure_is_a_runtime_error(monkeypatch):
    monkeypatch.setenv("ISODROP_CPU_ISA", "avx2" if "aarch64" in platform.machine() else "neon")
    with pytest.raises(RuntimeError, match="isodrop_open"):
        isodrop.bits(KEY, 1)


def test_devices_and_gpu_libraries_do_not_mix(gpu, cupy):
    x = torch.ones(3, device=gpu)
    for out in (torch.ones(3), sample(3)):
        with pytest.raises(ValueError, match="different devices"):
            isodrop.dropout(x, 0.3, KEY, out=out)
    with pytest.raises(TypeError, match="two libraries"):
        isodrop.dropout(x, 0.3, KEY, out=cupy.ones(3, "float32"))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint64"])
def test_sizes_of_any_integer_type(dtype):
    shape, generator = np.array([100, 101], dtype), isodrop.Generator(1)
    kept = reference.keep(isodrop.Key(1), (100, 101), 0.5)
    mask = isodrop.mask(generator, p=0.5, out=isodrop.BitMask(np.zeros(1263, "uint8"), shape))
    assert_bits(mask.array, np.packbits(kept, bitorder="little"))
    assert generator.key.offset == 10100
    assert_bits(isodrop.mask(isodrop.Key(1), shape, p=0.5), kept)
    origin = np.array([99, 90], dtype)
    part = isodrop.mask(isodrop.Key(1), (1, 11), p=0.5, global_shape=shape, origin=origin)
    assert_bits(part, kept[99:, 90:])
    generator.take(shape[0])
    assert generator.key.offset == 10200


@pytest.mark.parametrize(
    "shape",
    [np.array([65536, 65537], "int32"), (2**32, 2**32 + 1), (2**63, 2), (-256, -256), (2**64,)],
)
def test_bit_mask_whose_size_would_wrap(shape):
    array = np.zeros(8192, "uint8")
    with pytest.raises(ValueError, match="isodrop_mask"):
        isodrop.mask(KEY, p=0.5, out=isodrop.BitMask(array, shape))
    assert not array.any()


def test_axes_of_any_kind():
    x = sample(4, 5, 6)
    for axes in (np.array([0, 1]), torch.tensor([0, 1]), range(2), {0, -2}, [np.uint8(0), 1]):
        y = isodrop.dropout(x, 0.3, KEY, shared_axes=axes)
        assert_bits(y, reference.dropout(x, 0.3, KEY, (1, 1, 6)))
    for axes in ((True, False), np.array([True, False]), True, (0.0,), "0"):
        with pytest.raises(TypeError, match="shared_axes: "):
            isodrop.dropout(x, 0.3, KEY, shared_axes=axes)


def test_masked_array_is_refused():
    with pytest.raises(TypeError, match="masked"):
        isodrop.dropout(np.ma.masked_less(sample(9), 0), 0.3, KEY)


def test_bfloat16_of_ml_dtypes():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    x = sample(9, 20).astype(bfloat16)[:, ::2]
    assert_bits(isodrop.dropout(x, 0.3, KEY), reference.dropout(x, 0.3, KEY))
    assert_bits(isodrop.stochastic_round(x.astype("float32"), KEY), x)


def test_overlap_of_views_with_gaps():
    whole = sample(64, 2000)
    rows = whole[::2]
    for x, out in [(whole[:-1, :1000], whole[1:, :1000]), (rows[::-1], rows)]:
        with pytest.raises(ValueError, match="overlap"):
            isodrop.dropout(x, 0.5, KEY, out=out)
    assert_bits(whole, sample(64, 2000))
    for x, out in [(whole[:, :1000], whole[:, 1000:]), (whole[:, ::2], whole[:, 1::2])]:
        assert_bits(isodrop.dropout(x, 0.5, KEY, out=out), reference.dropout(x, 0.5, KEY))


def freed():
    tensor = torch.ones(9)
    view = tensor[1:]
    tensor.untyped_storage().resize_(0)
    return view


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize(
    "tensor",
    [
        lambda: FakeTensorMode().from_tensor(torch.ones(9))[1:],
        lambda: torch.ones(9, device="meta")[1:],
        lambda: TwoTensor(torch.ones(9), torch.ones(9))[1:],
        lambda: torch.ones(8).to_sparse(),
        lambda: torch.nested.nested_tensor([torch.ones(8)]),
        lambda: torch.nested.nested_tensor([torch.ones(8)], layout=torch.jagged),
        freed,
    ],
)
def test_tensors_with_no_memory_of_their_own(tensor):
    with pytest.raises(TypeError, match=r"memory|strides"):
        isodrop.uniform(KEY, out=tensor())
    with pytest.raises(TypeError, match=r"memory|strides"):
        isodrop.dropout(tensor(), 0.3, KEY)


def test_layer_on_freed_memory():
    with pytest.raises(TypeError, match="freed"):
        isodrop.torch.dropout(freed())


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
@pytest.mark.parametrize(
    "transform",
    [
        torch.vmap,
        torch.func.functionalize,
        lambda f: lambda x: torch.func.jvp(f, (x,), (x,)),
        make_fx,
        lambda f: make_fx(f, pre_dispatch=True),
        lambda f: lambda x: jit_trace(f, x),
    ],
)
def test_array_functions_are_not_left_out_of_a_transform(transform):
    with pytest.raises((TypeError, RuntimeError), match=r"isodrop\.torch"):
        transform(lambda x: isodrop.dropout(x[1:], 0.3, KEY))(torch.ones(2, 9))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_compiled_code_steps_out_for_an_array_function():
    generator, x = isodrop.Generator(1), torch.tensor(sample(50))
    function = torch.compile(
        lambda t: isodrop.dropout(t + 0, 0.3, generator) + 0, backend="aot_eager"
    )
    for offset in (0, 50, 100):
        assert_bits(function(x), reference.dropout(sample(50), 0.3, isodrop.Key(1, 0, offset)))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.int16, torch.complex64, torch.bits8])
def test_pytorch_types_that_isodrop_lacks(dtype):
    with pytest.raises(TypeError):
        isodrop.uniform(KEY, out=torch.empty(3, dtype=dtype))


def test_jax_transforms():
    jax = pytest.importorskip("jax")
    x, generator = jax.numpy.ones(50), isodrop.Generator(1)
    for transform in (jax.jit, jax.vmap, jax.grad):
        with pytest.raises(TypeError, match="tracer"):
            transform(lambda t: isodrop.dropout(t, 0.3, KEY).sum())(x)

    def masked(key):
        return lambda t: (t * isodrop.mask(key, 50, p=0.3)).sum()

    for staged in (jax.jit, jax.checkpoint, lambda f: jax.jit(jax.grad(f))):
        with pytest.raises(TypeError, match="jit"):
            staged(masked(generator))(x)
    kept = reference.keep(isodrop.Key(1), (50,), 0.3).astype("float32")
    assert_bits(jax.grad(masked(generator))(x), kept)
    assert_bits(jax.jit(jax.grad(masked(isodrop.Key(1))))(x), kept)
