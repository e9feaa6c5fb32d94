"""The distributions, ids, mixed types and stochastic rounding."""

import math

import numpy as np
import pytest
import torch

import isodrop
import isodrop.torch as iso
import reference
from isodrop import Generator, Key
from support import KEY, assert_bits, host, leaf, sample

CALLS = {
    "normal": {"mean": -3.0, "std": 0.02},
    "log_normal": {"mean": 0.1, "std": 0.5},
    "exponential": {"mean": 0.3},
    "truncated_normal": {"mean": 0.0, "std": 0.02, "lo": -0.04, "hi": 0.04},
}
# The first three values of those calls at this key, from the definition in exact arithmetic.
HIGH = Key(2**64 - 1, 2**63 + 7, 2**64 - 3)
KNOWN = {
    ("normal", "float16"): "c208 c1eb c1f7",
    ("normal", "bfloat16"): "c041 c03d c03f",
    ("normal", "float32"): "c040f79d c03d5a75 c03ed240",
    ("normal", "float64"): "c0081ef393978def c007ab4eaccab768 c007da48070f2c1f",
    ("log_normal", "float16"): "3a0f 4237 3f01",
    ("log_normal", "bfloat16"): "3f42 4047 3fe0",
    ("log_normal", "float32"): "3f41e6dd 4046e2af 3fe02edb",
    ("log_normal", "float64"): "3fe83cdb96df5d3e 4008dc55ec20d5c8 3ffc05db8d3fb257",
    ("exponential", "float16"): "348e 3574 324b",
    ("exponential", "bfloat16"): "3e92 3eaf 3e49",
    ("exponential", "float32"): "3e91b868 3eae8368 3e495209",
    ("exponential", "float64"): "3fd2370d1a85b9e9 3fd5d06cfd72f096 3fc92a414a621588",
    ("truncated_normal", "float16"): "9d98 a087 138e",
    ("truncated_normal", "bfloat16"): "bbb3 bc11 3a72",
    ("truncated_normal", "float32"): "bbb3008f bc10e17d 3a71c04b",
    ("truncated_normal", "float64"): "bf766011f26ffa2f bf821c2fb3b4f055 3f4e380997262480",
}


def bit_patterns(tensor):
    return [f"{n:x}" for n in host(tensor.view(torch.uint8)).view(f"u{tensor.itemsize}")]


@pytest.mark.parametrize(("name", "dtype"), KNOWN)
def test_known_answers(device, name, dtype):
    like = torch.empty(0, device=device)
    values = getattr(isodrop, name)(HIGH, 3, dtype=dtype, like=like, **CALLS[name])
    assert bit_patterns(values) == KNOWN[name, dtype].split()


@pytest.mark.parametrize(
    ("dtype", "error"), [("float16", 1e-3), ("float32", 1e-5), ("float64", 1e-11)]
)
@pytest.mark.parametrize("name", CALLS)
def test_values_follow_the_formulas(make, name, dtype, error):
    place = {"global_shape": (9, 2**40), "origin": (1, 7)}
    ids = [5, 0, 5]
    values = getattr(isodrop, name)(
        KEY, like=make(sample(3, 101)), dtype=dtype, ids={0: make(ids)}, **place, **CALLS[name]
    )
    expected = getattr(reference, name)(KEY, (3, 101), ids={0: ids}, **place, **CALLS[name])
    assert host(values).dtype == dtype
    np.testing.assert_allclose(host(values), expected, rtol=error, atol=error / 100)


def test_defaults_and_a_generator():
    generator = Generator(5)
    for i, name in enumerate(["normal", "log_normal", "exponential"]):
        values = getattr(isodrop, name)(generator, 33)
        parameters = {"mean": 1} if name == "exponential" else {"mean": 0, "std": 1}
        expected = getattr(reference, name)(Key(5, 0, 33 * i), (33,), **parameters)
        np.testing.assert_allclose(values, expected.astype("float32"), atol=1e-5, strict=True)
    tail = isodrop.truncated_normal(generator, 33, lo=2, hi=math.inf)
    expected = reference.truncated_normal(Key(5, 0, 99), (33,), 0, 1, 2, math.inf)
    np.testing.assert_allclose(tail, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "parameters", "cause"),
    [
        ("normal", {"std": -1}, "std"),
        ("normal", {"mean": math.nan}, "mean"),
        ("normal", {"std": 1e39}, "std"),
        ("log_normal", {"mean": math.inf}, "mean"),
        ("exponential", {"mean": 0}, "mean"),
        ("truncated_normal", {"std": 0, "lo": -1, "hi": 1}, "std"),
        ("truncated_normal", {"lo": 1, "hi": 1}, "lo"),
        ("truncated_normal", {"lo": math.nan, "hi": 1}, "lo"),
        ("truncated_normal", {"lo": 8, "hi": 9}, "probability"),
        ("normal", {"ids": {0: np.arange(3)}}, "global"),
        ("normal", {"ids": {0: np.arange(2)}, "global_shape": [9]}, "ids"),
        ("normal", {"ids": {0: np.arange(3.0)}, "global_shape": [9]}, "ids"),
        ("normal", {"ids": {0: np.arange(3, dtype="int32")}, "global_shape": [9]}, "ids"),
        ("normal", {"ids": {0: np.arange(3), -1: np.arange(3)}, "global_shape": [9]}, "one axis"),
    ],
)
def test_refusals_write_nothing_and_take_nothing(name, parameters, cause):
    out, generator = np.ones(3, "float32"), Generator(1)
    with pytest.raises(ValueError, match=cause):
        getattr(isodrop, name)(generator, out=out, **parameters)
    assert (out == 1).all()
    assert generator.key == Key(1)


DRAWS = {
    "bits": lambda x, **place: isodrop.bits(KEY, like=x, dtype="int32", **place),
    "uniform": lambda x, **place: isodrop.uniform(KEY, like=x, **place),
    "uniform_int": lambda x, **place: isodrop.uniform_int(KEY, hi=99, like=x, **place),
    "normal": lambda x, **place: isodrop.normal(KEY, like=x, **place),
    "mask": lambda x, **place: isodrop.mask(KEY, p=0.3, like=x, **place),
    "dropout": lambda x, **place: isodrop.dropout(x, 0.3, KEY, **place),
    "backward": lambda x, **place: isodrop.dropout_backward(x, 0.3, KEY, **place),
    "bias": lambda x, **place: isodrop.bias_dropout_add(x, x, x, 0.3, KEY, **place),
    "round": lambda x, **place: isodrop.stochastic_round(x, KEY, dtype="float16", **place),
}


@pytest.mark.parametrize("draw", DRAWS)
def test_ids_pick_from_the_whole(make, draw):
    x, picks = sample(4, 5, 6), [[3, 0], [4, 4, 1], [5, 2, 0, 3]]
    whole = host(DRAWS[draw](make(x)))
    for axes in [(0,), (1,), (2,), (0, 1, 2)]:
        where = np.ix_(*(picks[a] if a in axes else range(x.shape[a]) for a in range(3)))
        ids = {axis: make(picks[axis]) for axis in axes}
        assert_bits(DRAWS[draw](make(x[where]), global_shape=x.shape, ids=ids), whole[where])


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("held", [[], [4], [2, 1]])
def test_a_rank_may_hold_no_ids(make, draw, held):
    """Ids from 1. An array made from the empty list holds floats, and PyTorch's has no address."""
    x, rows = sample(4, 3), [i - 1 for i in held]
    place = {"global_shape": x.shape, "origin": (-1, 0)}
    expected = host(DRAWS[draw](make(x)))[rows]
    for ids in (make(held), make(np.array(held, "int64"))):
        assert_bits(DRAWS[draw](make(x[rows]), ids={0: ids}, **place), expected)


def test_an_empty_piece_still_needs_as_many_ids_as_entries(make):
    for shape, ids in [((0, 3), [1]), ((2, 0), [])]:
        with pytest.raises(ValueError, match="ids: "):
            isodrop.normal(KEY, like=make(sample(*shape)), global_shape=(4, 3), ids={0: make(ids)})


@pytest.mark.parametrize(("source", "result"), [("float16", "float32"), ("float32", "float16")])
def test_mixed_types(make, source, result):
    x, term = sample(4, 33, dtype=source), sample(33, dtype=result)
    wide = x.astype("float32")
    expected = reference.dropout(wide, 0.3, KEY).astype(result)
    mask = make(reference.keep(KEY, x.shape, 0.3))
    assert_bits(isodrop.dropout(make(x), 0.3, KEY, dtype=result), expected)
    assert_bits(isodrop.dropout_backward(make(x), 0.3, KEY, out=make(0 * expected)), expected)
    assert_bits(isodrop.dropout_backward_masked(make(x), 0.3, mask, dtype=result), expected)
    y = isodrop.bias_dropout_add(make(x), make(term), make(term), 0.5, KEY, dtype=result)
    assert_bits(y, (reference.dropout(wide + term, 0.5, KEY) + term).astype(result))


@pytest.mark.parametrize("narrow", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("wide", ["bias", "residual", "both"])
def test_mixed_layer_equals_casts_to_float32(device, narrow, wide):
    x, bias, residual = leaf(device, 40, 33), leaf(device, 33), leaf(device, 1, 40, 33)[0]
    inputs = [x.to(narrow), bias.to(narrow) if wide == "residual" else bias]
    inputs.append(residual.to(narrow) if wide == "bias" else residual)
    results = []
    for terms in (inputs, [term.float() for term in inputs]):
        y = iso.bias_dropout_add(*terms, 0.3, key=KEY)
        results.append([y, *torch.autograd.grad(y, inputs, x.detach())])
    for ours, expected in zip(*results, strict=True):
        assert (ours.dtype, bit_patterns(ours.flatten())) == (
            expected.dtype,
            bit_patterns(expected.flatten()),
        )


def test_mixed_layer_makes_no_cast():
    x, residual = leaf("cpu", 4, 9).bfloat16(), leaf("cpu", 4, 9)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        torch.autograd.grad(iso.bias_dropout_add(x, None, residual), x, residual.detach())
    names = {event.name for event in profile.events()}
    assert "aten::empty_like" in names
    assert "aten::_to_copy" not in names


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [("float16", "3c02 b4cc 0 8000 7bff 7c00 fc00"), (None, "3f80 be99 322c 8001 477f 7f80 ff80")],
)
def test_stochastic_round_known_answers(device, dtype, expected):
    x = torch.tensor([1 + 2**-9, -0.3, 1e-8, -1e-40, 65519, 3.4e38, -math.inf], device=device)
    assert bit_patterns(isodrop.stochastic_round(x, Key(0), dtype=dtype)) == expected.split()


def test_stochastic_round_of_an_update_in_place(make):
    update, weight = sample(999) / 1000, sample(1, 999, dtype="float16")[0]
    out = make(weight)
    assert isodrop.stochastic_round(make(update), KEY, addend=out, out=out) is out
    assert_bits(out, reference.round_to_half(update + weight, KEY))
    assert_bits(isodrop.stochastic_round(make(update), KEY, addend=make(weight)), out)


def test_a_quarter_round_up(device):
    y = isodrop.stochastic_round(torch.full((2**16,), 1 + 2**-9, device=device), KEY)
    assert_bits(y.float(), 1 + (reference.words(KEY, y.shape) < 2**30) * np.float32(2**-7))


@pytest.mark.parametrize(
    ("source", "addend", "result"),
    [("f8", None, "f2"), ("f4", None, "f4"), ("f2", None, "f2"), ("f4", "f4", "f2")],
)
def test_stochastic_round_refuses_other_types(source, addend, result):
    out = np.ones(3, result)
    with pytest.raises(ValueError, match="isodrop_stochastic_round"):
        isodrop.stochastic_round(
            np.zeros(3, source), KEY, addend=addend and np.zeros(3, addend), out=out
        )
    assert (out == 1).all()
