"""Every function, on every array library, against the reference."""

import numpy as np
import pytest

import isodrop
import reference
from support import KEY, assert_bits, host, sample

FLOATS = ["float16", "float32", "float64"]


def test_known_answer():
    expected = [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]  # Random123's, for all zeros
    assert_bits(isodrop.bits(isodrop.Key(0), 4), np.array(expected, "uint32"))
    assert reference.words(isodrop.Key(0), (4,)).tolist() == expected


@pytest.mark.parametrize("dtype", ["uint32", "int32"])
def test_bits(make, dtype):
    like = make(sample(1))
    words = isodrop.bits(KEY, (3, 67), dtype=dtype, like=like)
    assert (type(words), words.device) == (type(like), like.device)
    assert_bits(words, reference.words(KEY, (3, 67)).astype(dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_uniform(make, dtype):
    like, unit = make(sample(5, 41, dtype=dtype)), reference.unit(KEY, (5, 41), dtype)
    assert_bits(isodrop.uniform(KEY, like=like, dtype=dtype), unit)
    assert_bits(isodrop.uniform(KEY, like=like, dtype=like.dtype, lo=-2, hi=2), unit * 4 - 2)


@pytest.mark.parametrize(
    ("dtype", "lo", "hi"),
    [
        ("uint8", 0, 256),
        ("int32", -3, 100),
        ("int32", -(2**31), 2**31),
        ("uint32", 5, 2**32),
        ("int64", -(2**63), 2**63 - 1),
        ("int64", -(2**63), 2**63),
        ("int64", 0, 2**63),
        ("int64", 2**63 - 2**32, 2**63),
        ("int64", 2**63 - 1, 2**63),
    ],
)
def test_uniform_int(make, dtype, lo, hi):
    count, digits = 2 if hi - lo <= 2**32 else 4, 0
    for k in range(count):
        digits = digits << 32 | reference.words(KEY, (99,), k).astype(object)
    expected = (lo + (digits * (hi - lo) >> 32 * count)).astype(dtype)
    actual = isodrop.uniform_int(KEY, 99, lo=lo, hi=hi, dtype=dtype, like=make(sample(1)))
    assert_bits(actual, expected)


@pytest.mark.parametrize("dtype", ["bool", "uint8", *FLOATS])
def test_mask(make, dtype):
    mask = isodrop.mask(KEY, p=0.3, like=make(sample(7, 19)), dtype=dtype)
    assert_bits(mask, reference.keep(KEY, (7, 19), 0.3).astype(dtype))


def test_fill_and_threshold(make):
    x = sample(6, 9)
    assert_bits(isodrop.fill(0.1, like=make(x)), np.full_like(x, 0.1))
    assert_bits(isodrop.threshold(make(x), 0.25, -1, 3), np.where(x < 0.25, -1, 3).astype(x.dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(), (0, 3), (1003,), (2, 3, 5, 7)])
def test_dropout_and_backward(make, dtype, shape):
    x = sample(*shape, dtype=dtype)
    array = make(x)
    for function in (isodrop.dropout, isodrop.dropout_backward):
        y = function(array, 0.3, KEY)
        assert (type(y), y.device) == (type(array), array.device)
        assert_bits(y, reference.dropout(x, 0.3, KEY))
    assert_bits(array, x)


def test_classic_scaling(make):
    x = sample(200)
    expected = np.where(reference.keep(KEY, x.shape, 0.3), x, 0)
    assert_bits(isodrop.dropout(make(x), 0.3, KEY, classic=True), expected)
    assert_bits(isodrop.dropout_backward(make(x), 0.3, KEY, classic=True), expected)
    assert_bits(isodrop.dropout_test(make(x), 0.3, classic=True), x * np.float32(0.7))
    assert_bits(isodrop.dropout_test(make(x), 0.3), x)


@pytest.mark.parametrize(("multiply", "dropped"), [(False, 0), (True, np.nan)])
def test_dropped_infinities(make, multiply, dropped):
    y = isodrop.dropout(make(np.full(50, np.inf)), 0.3, KEY, multiply=multiply)
    expected = np.where(reference.keep(KEY, (50,), 0.3), np.inf, dropped)
    np.testing.assert_array_equal(host(y), expected)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float32"])
def test_stored_mask(make, dtype):
    x, mask = sample(3, 13), make(np.zeros((3, 13), dtype))
    y = isodrop.dropout(make(x), 0.3, KEY, mask=mask)
    assert_bits(mask, reference.keep(KEY, x.shape, 0.3).astype(dtype))
    assert_bits(isodrop.dropout_backward_masked(make(x), 0.3, mask), y)


def test_bit_mask(make):
    x = sample(3, 13)
    written, alone = (isodrop.BitMask(make(np.zeros(5, "uint8")), x.shape) for _ in range(2))
    y = isodrop.dropout(make(x), 0.3, KEY, mask=written)
    assert isodrop.mask(KEY, p=0.3, out=alone) is alone
    for mask in (written, alone):
        assert_bits(mask.array, np.packbits(reference.keep(KEY, x.shape, 0.3), bitorder="little"))
    assert_bits(isodrop.dropout_backward_masked(make(x), 0.3, written), y)


def test_bias_dropout_add(make):
    x, bias, residual = sample(4, 5, 33), sample(33), sample(4, 1, 33)
    p = 0.5  # a scale of 2 is exact, so NumPy rounds as fma does
    y = isodrop.bias_dropout_add(make(x), make(bias), make(residual), p, KEY)
    assert_bits(y, reference.dropout(x + bias, p, KEY) + residual)
    y = isodrop.bias_dropout_add(make(x), None, make(residual), p, KEY)
    assert_bits(y, reference.dropout(x, p, KEY) + residual)
    y = isodrop.bias_dropout_add(make(x), make(bias), None, p, KEY)
    assert_bits(y, reference.dropout(x + bias, p, KEY))


def test_shards_join_to_the_whole(make):
    x = sample(6, 10)
    y = make(x)
    for top, bottom, left, right in [(0, 6, 0, 3), (0, 1, 3, 10), (1, 1, 3, 10), (1, 6, 3, 10)]:
        shard = y[top:bottom, left:right]
        isodrop.dropout(shard, 0.3, KEY, out=shard, global_shape=x.shape, origin=(top, left))
    assert_bits(y, reference.dropout(x, 0.3, KEY))


@pytest.mark.parametrize(("axes", "mask_shape"), [((2, -1), (5, 6, 1, 1)), (0, (1, 6, 3, 4))])
def test_shared_axes(make, axes, mask_shape):
    x = sample(5, 6, 3, 4)
    y = isodrop.dropout(make(x), 0.3, KEY, shared_axes=axes)
    assert_bits(y, reference.dropout(x, 0.3, KEY, mask_shape))


def test_advance_and_device_key(make):
    generator, saved = make(np.array([1, 2, 3])), make(np.zeros(3, "int64"))
    isodrop.advance(generator, 100, saved=saved)
    isodrop.advance(generator, 10)
    assert host(generator).tolist() == [1, 2, 113]
    y = isodrop.dropout(make(sample(100)), 0.3, isodrop.Key(10, 20, 30), device_key=saved)
    assert_bits(y, reference.dropout(sample(100), 0.3, isodrop.Key(11, 22, 33)))
