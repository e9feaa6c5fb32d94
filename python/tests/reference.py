"""The library's numbers from their definition, in NumPy, sharing no code with it."""

import dataclasses
import math
from statistics import NormalDist

import numpy as np


def indices(shape, global_shape=None, origin=None, ids=None, shared_axes=()):
    """Each element's row-major index in the global array, modulo 2^64."""
    index = np.zeros(shape, np.uint64)
    for axis, coordinates in enumerate(np.indices(shape, sparse=True)):
        if axis not in shared_axes:
            if ids and axis in ids:
                coordinates = np.array([int(i) for i in ids[axis]], np.int64)[coordinates]
            index *= np.uint64((global_shape or shape)[axis])
            index += (coordinates + (origin[axis] if origin else 0)).astype(np.uint64)
    return index


def words(key, shape, k=0, **placement):
    """Word k of every element, as uint64."""
    position = indices(shape, **placement).ravel() + np.uint64(key.offset)
    block = (position >> 2) + np.uint64(k << 62)
    low = 2**32 - 1
    c = [block & low, block >> 32]
    c += [np.full_like(block, half) for half in (key.subsequence & low, key.subsequence >> 32)]
    for i in range(10):
        k0 = (key.seed + i * 0x9E3779B9) & low
        k1 = ((key.seed >> 32) + i * 0xBB67AE85) & low
        p, q = c[0] * 0xD2511F53, c[2] * 0xCD9E8D57
        c = [q >> 32 ^ c[1] ^ k0, q & low, p >> 32 ^ c[3] ^ k1, p & low]
    return np.choose((position & 3).astype(int), c).reshape(shape)


def unit(key, shape, dtype="float32"):
    if dtype == "float64":
        return ((words(key, shape) << 32 | words(key, shape, 1)) >> 11) * 2.0**-53
    return ((words(key, shape) >> 8) * 2.0**-24).astype(dtype)


def keep(key, shape, p, **placement):
    return words(key, shape, **placement) >> 8 >= math.ceil(p * 2**24)


def dropout(x, p, key, mask_shape=None):
    compute = np.float64 if x.dtype == np.float64 else np.float32
    scaled = (x.astype(compute) * compute(1 / (1 - p))).astype(x.dtype)
    return np.where(keep(key, mask_shape or x.shape, p), scaled, 0)


def _number(key, shape, k, **placement):
    return words(key, shape, k, **placement) << 32 | words(key, shape, k + 1, **placement)


def _real(number):
    return (number + 0.5) * 2.0**-64


def normal(key, shape, mean, std, **placement):
    """Box and Muller's pairs. This and the next three are right only to rounding."""
    position = (indices(shape, **placement) + np.uint64(key.offset)).ravel()
    start = dataclasses.replace(key, offset=0)
    first, second = (
        _number(start, position.shape, 2, ids={0: at.view(np.int64)})
        for at in (position >> 1 << 1, position | 1)
    )
    radius = np.sqrt(-2 * np.log(_real(first)))
    angle = 2 * np.pi * _real(second)
    z = radius * np.where(position & 1, np.cos(angle), np.sin(angle))
    z = np.where((second >> 62) % 2, -z, z)  # two quarters of the turn are swapped
    return (mean + std * z).reshape(shape)


def log_normal(key, shape, mean, std, **placement):
    return np.exp(normal(key, shape, mean, std, **placement))


def exponential(key, shape, mean, **placement):
    return -mean * np.log(_real(_number(key, shape, 0, **placement)))


def truncated_normal(key, shape, mean, std, lo, hi, **placement):
    whole = NormalDist(mean, std)
    a, b = whole.cdf(lo), whole.cdf(hi)
    return np.vectorize(whole.inv_cdf)(a + (b - a) * _real(_number(key, shape, 0, **placement)))


def round_to_half(x, key):
    size = np.abs(x).astype(np.float64)
    nearest = size.astype(np.float16)
    down = np.where(nearest > size, np.nextafter(nearest, np.float16(0)), nearest)
    up = np.nextafter(down, np.float16(np.inf))
    rises = words(key, x.shape) < np.floor(2**32 * (size - down) / (up - down))
    return np.copysign(np.where(rises, up, down), x).astype(np.float16)
