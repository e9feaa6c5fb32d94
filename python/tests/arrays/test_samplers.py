"""Gamma, beta, Poisson and binomial, whose parameters are numbers or arrays; and permutations."""

import numpy as np
import pytest
import torch

import isodrop
import reference
from isodrop import Generator, Key
from support import KEY, assert_bits, host, sample

SHAPE = (3, 8)
COLUMN, ROW = np.array([[0.25], [1.0], [7.5]]), np.arange(1, 9) / 9
NUMBERS = {
    "gamma": {"alpha": 2.5, "scale": 3.0},
    "beta": {"a": 0.5, "b": 4.0},
    "poisson": {"rate": 6.5},
    "binomial": {"count": 20, "p": 0.75},
}
ARRAYS = {
    "gamma": {"alpha": COLUMN * ROW + 0.25},
    "beta": {"a": COLUMN, "b": ROW * 4},
    "poisson": {"rate": COLUMN * ROW},
    "binomial": {"count": np.array([[0], [7], [30]]), "p": ROW},
}
each_sampler = pytest.mark.parametrize("name", NUMBERS)
each_parameter = pytest.mark.parametrize(
    ("name", "parameter"), [(name, parameter) for name in ARRAYS for parameter in ARRAYS[name]]
)


def assert_drawn(actual, name, shape, key=KEY, **arguments):
    """In the default type. Counts are exact."""
    expected = getattr(reference, name)(key, shape, **arguments)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(host(actual), expected.astype("float32"), 1e-3, strict=True)
    else:
        assert_bits(actual, expected)


@each_sampler
def test_numbers(make, name):
    place = {"global_shape": (9, 20), "origin": (4, 7)}
    actual = getattr(isodrop, name)(KEY, like=make(sample(*SHAPE)), **NUMBERS[name], **place)
    assert_drawn(actual, name, SHAPE, **NUMBERS[name], **place)


@each_sampler
def test_arrays_give_the_shape_library_and_device(make, name):
    arrays = {parameter: make(array) for parameter, array in ARRAYS[name].items()}
    actual, model = getattr(isodrop, name)(KEY, **NUMBERS[name] | arrays), make(ROW)
    assert (type(actual), actual.device) == (type(model), model.device)
    assert_drawn(actual, name, SHAPE, **NUMBERS[name] | ARRAYS[name])


@each_parameter
@pytest.mark.parametrize("shape", [(), (8,), (3, 1), SHAPE])
def test_an_array_of_equal_values_is_its_number(make, name, parameter, shape):
    draw, numbers = getattr(isodrop, name), NUMBERS[name]
    given = numbers | {parameter: make(np.full(shape, numbers[parameter]))}
    expected = draw(KEY, SHAPE, **numbers)
    assert_bits(draw(KEY, SHAPE, **given), expected)
    assert_bits(draw(KEY, out=make(expected * 0), **given), expected)
    assert tuple(draw(KEY, **given).shape) == shape


@pytest.mark.parametrize("name", ["gamma", "beta"])
def test_float64(name):
    expected = getattr(reference, name)(KEY, SHAPE, dtype="float64", **ARRAYS[name])
    actual = getattr(isodrop, name)(KEY, dtype="float64", **ARRAYS[name])
    np.testing.assert_allclose(actual, expected, 1e-10, strict=True)


@pytest.mark.parametrize("dtype", ["int32", "float32", "float64"])
def test_a_count_is_the_same_in_every_type(dtype):
    expected = reference.poisson(KEY, SHAPE, 6.5).astype(dtype)
    assert_bits(isodrop.poisson(KEY, SHAPE, rate=6.5, dtype=dtype), expected)


@pytest.mark.parametrize("size", [900, 2**24 + 1, 2**51])
def test_large_counts_have_their_mean_and_variance(size):
    n = 20_000
    for counts, mean, variance in [
        (isodrop.poisson(KEY, n, rate=size), size, size),
        (isodrop.binomial(KEY, n, count=size, p=0.25), size / 4, size * 3 / 16),
    ]:
        z = (counts - mean) / variance**0.5
        assert abs(z.mean()) < 4 / n**0.5
        assert abs(z.var() - 1) < 4 * (2 / n) ** 0.5


@pytest.mark.parametrize("dtype", ["int64", "int16", "uint8", "float16"])
def test_rates_of_other_types(make, dtype):
    rates = np.arange(8)
    assert_drawn(isodrop.poisson(KEY, rate=make(rates.astype(dtype))), "poisson", (8,), rate=rates)


def test_integer_rates_are_not_rounded(make):
    rate = 2**40 + 12345
    assert_bits(isodrop.poisson(KEY, rate=make([rate] * 9)), isodrop.poisson(KEY, 9, rate=rate))


@pytest.mark.parametrize("kind", [list, tuple, lambda values: values])
def test_lists_are_arrays(kind):
    actual = isodrop.binomial(KEY, count=kind(range(8)), p=torch.tensor(ROW))
    assert isinstance(actual, torch.Tensor)
    assert_drawn(actual, "binomial", (8,), count=range(8), p=ROW)
    assert_drawn(isodrop.poisson(KEY, rate=kind(range(8))), "poisson", (8,), rate=range(8))


@pytest.mark.parametrize("kind", [np.float32, np.array, torch.tensor])
def test_a_number_on_the_host_suits_any_device(make, kind):
    actual = isodrop.beta(KEY, a=kind(0.5), b=make(ROW))
    assert type(actual) is type(make(ROW))
    assert_drawn(actual, "beta", (8,), a=0.5, b=ROW)


def test_a_list_does_not_suit_a_gpu(gpu):
    with pytest.raises(ValueError, match="different devices"):
        isodrop.poisson(KEY, rate=[1, 2], like=torch.ones(2, device=gpu))


def test_jax(device):
    jax = pytest.importorskip("jax")
    rates = jax.device_put(np.arange(8, dtype="float32"), jax.devices(device)[0])
    counts = isodrop.poisson(KEY, rate=rates, dtype="int32")
    assert (type(counts), counts.device) == (type(rates), rates.device)
    assert_bits(counts, reference.poisson(KEY, (8,), range(8)).astype("int32"))
    assert_drawn(isodrop.gamma(KEY, like=rates, alpha=2), "gamma", (8,), alpha=2)
    with pytest.raises(ValueError, match="rates: dtype I32 does not fit"):
        isodrop.poisson(KEY, rate=rates.astype("int32"), dtype="int32")
    with pytest.raises(TypeError, match="tracer"):
        jax.jit(lambda rate: isodrop.poisson(KEY, rate=rate))(rates)


def test_ids_belong_to_the_result_and_not_to_a_parameter(make):
    generator, place = Generator(1), {"global_shape": (50, 8), "ids": {0: [40, 2, 7]}}
    on_device = place | {"ids": {0: make([40, 2, 7])}}
    actual = isodrop.poisson(generator, SHAPE, rate=make(ROW), **on_device)
    assert_drawn(actual, "poisson", SHAPE, Key(1), rate=ROW, **place)
    assert generator.key == Key(1, 0, 400)


def test_a_bad_element_marks_only_its_place(make):
    bad = make([-1, np.nan, np.inf, 2.0])
    assert host(isodrop.poisson(KEY, rate=bad)).tolist() == [
        *[-1] * 3,
        reference.poisson(KEY, (4,), 2)[3],
    ]
    assert np.isnan(host(isodrop.gamma(KEY, alpha=bad))).tolist() == [True, True, True, False]


@pytest.mark.parametrize(
    ("name", "change", "error", "message"),
    [
        ("gamma", {"alpha": 0}, ValueError, "isodrop_gamma: alpha: "),
        ("gamma", {"alpha": np.array(-1.0)}, ValueError, "isodrop_gamma: alpha: "),
        ("gamma", {"scale": -1}, ValueError, "isodrop_gamma: scale: "),
        ("gamma", {"scale": ROW}, TypeError, "scale: must be one number.*with scale 1"),
        ("gamma", {"alpha": COLUMN}, ValueError, "alphas: .*broadcast"),
        ("beta", {"b": np.nan}, ValueError, "isodrop_beta: b: "),
        ("poisson", {"rate": 3e38}, ValueError, "isodrop_poisson: rate: "),
        ("poisson", {"rate": None}, TypeError, "rate: must be a real number"),
        ("poisson", {"rate": "1"}, TypeError, "rate: must be a real number"),
        ("poisson", {"rate": ["1"]}, TypeError, "rate: must hold real numbers"),
        ("poisson", {"rate": ROW > 0}, ValueError, "rates: dtype"),
        ("poisson", {"rate": ROW * 1j}, TypeError, "rates: dtype"),
        ("poisson", {"rate": torch.ones(8, requires_grad=True)}, TypeError, "requires grad"),
        ("poisson", {"rate": torch.ones((), requires_grad=True)}, TypeError, "requires grad"),
        ("binomial", {"count": 2.5}, TypeError, "count: must be an integer"),
        ("binomial", {"count": -1}, ValueError, "isodrop_binomial: count: "),
        ("binomial", {"count": 2**63}, ValueError, "count: it does not fit in 64 bits"),
        ("binomial", {"p": 1.5}, ValueError, "isodrop_binomial: p: "),
    ],
)
def test_refusals_write_nothing_and_take_nothing(name, change, error, message):
    out, generator = np.ones(8, "float32"), Generator(1)
    with pytest.raises(error, match=message):
        getattr(isodrop, name)(generator, out=out, **NUMBERS[name] | change)
    assert (out == 1).all()
    assert generator.key == Key(1)


def test_a_result_needs_a_shape():
    with pytest.raises(TypeError, match="give one of shape"):
        isodrop.poisson(KEY, rate=1)
    with pytest.raises(ValueError, match=r"do not broadcast: .*'a': \(8,\), 'b': \(3,\)"):
        isodrop.beta(KEY, a=ROW, b=ROW[:3])


@pytest.mark.parametrize("shape", [(0,), (1,), (70,), (2, 3, 5)])
def test_permutation(make, shape):
    generator = Generator(1)
    actual = isodrop.permutation(generator, shape, like=make(sample(1)))
    assert_drawn(actual, "permutation", shape, Key(1))
    assert (np.sort(host(actual)) == np.arange(shape[-1])).all()
    assert generator.key.offset == np.prod(shape)
    assert_bits(isodrop.permutation(Key(1), shape, dtype="int32"), host(actual).astype("int32"))


def test_entries_of_a_vast_permutation(make):
    picks, whole = [2**63 - 2, 0, 2**40], (2**63 - 1,)
    ids = make(picks)
    actual = isodrop.permutation(KEY, like=ids, global_shape=whole, ids={0: ids})
    assert_drawn(actual, "permutation", (3,), global_shape=whole, ids={0: picks})
    with pytest.raises(ValueError, match="I32 cannot hold"):
        isodrop.permutation(KEY, 3, dtype="int32", global_shape=whole)
