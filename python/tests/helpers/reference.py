"""The library's numbers from their definition, in NumPy, sharing no code with it."""

import dataclasses
import itertools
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


def _philox(seed, subsequence, block):
    """The four words of each block. Blocks are Python's integers, or an array of uint64."""
    low = 2**32 - 1
    c = [block & low, block >> 32]
    c += [block * 0 + half for half in (subsequence & low, subsequence >> 32)]
    for i in range(10):
        k0 = (seed + i * 0x9E3779B9) & low
        k1 = ((seed >> 32) + i * 0xBB67AE85) & low
        p, q = c[0] * 0xD2511F53, c[2] * 0xCD9E8D57
        c = [q >> 32 ^ c[1] ^ k0, q & low, p >> 32 ^ c[3] ^ k1, p & low]
    return c


def words(key, shape, k=0, **placement):
    """Word k of every element, as uint64."""
    position = indices(shape, **placement).ravel() + np.uint64(key.offset)
    block = _philox(key.seed, key.subsequence, (position >> 2) + np.uint64(k << 62))
    return np.choose((position & 3).astype(int), block).reshape(shape)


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


def _pair(first, second):
    radius = np.sqrt(-2 * np.log(_real(first)))
    radius = np.where((second >> 62) % 2, -radius, radius)  # two quarters of the turn are swapped
    angle = 2 * np.pi * _real(second)
    return radius * np.sin(angle), radius * np.cos(angle)


def normal(key, shape, mean, std, **placement):
    """Box and Muller's pairs. This and the next three are right only to rounding."""
    position = (indices(shape, **placement) + np.uint64(key.offset)).ravel()
    start = dataclasses.replace(key, offset=0)
    first, second = (
        _number(start, position.shape, 2, ids={0: at.view(np.int64)})
        for at in (position >> 1 << 1, position | 1)
    )
    z = np.where(position & 1, *_pair(first, second)[::-1])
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


# ---- From each element's own stream


def _own_block(key, index, m):
    seed = (key.seed + m * 0x59F355C11D75BDA7) % 2**64
    return _philox(seed, key.subsequence, (key.offset + int(index)) % 2**64)


def child(key, index):
    a, b, c, d = _own_block(key, index, 1)
    return type(key)(b << 32 | a, d << 32 | c)


def _numbers(key, index, dtype):
    stream = (word for m in itertools.count(2) for word in _own_block(key, index, m))
    for word in stream:
        yield word << 32 | (next(stream) if dtype == "float64" else 2**31)


def _judged(alpha, z, n):
    """Marsaglia and Tsang's gamma value, or None if the offer is rejected."""
    d = alpha + (2 / 3 if alpha < 1 else -1 / 3)
    v = (1 + z / math.sqrt(9 * d)) ** 3
    if v <= 0 or (excess := z * z / 2 + d * (1 - v + math.log(v)) - math.log(_real(n))) <= 0:
        return None
    return d * v * (math.exp(-excess / alpha) if alpha < 1 else 1)


def _offers(numbers, first_shape, second_shape):
    while True:
        a, b, m, n = itertools.islice(numbers, 4)
        z = _pair(a, b)
        yield _judged(first_shape, z[0], m), _judged(second_shape, z[1], n)


def gamma(key, shape, alpha, scale=1, dtype="float32", **placement):
    """This and the next are right only to rounding."""

    def one(index, alpha):
        offers = _offers(_numbers(key, index, dtype), alpha, alpha)
        return next(g for pair in offers for g in pair if g is not None) * scale

    return np.vectorize(one)(indices(shape, **placement), alpha)


def beta(key, shape, a, b, dtype="float32", **placement):
    def one(index, a, b):
        x, y = next(pair for pair in _offers(_numbers(key, index, dtype), a, b) if None not in pair)
        return x / (x + y)

    return np.vectorize(one)(indices(shape, **placement), a, b)


def _quantile(key, index, chance):
    wanted = _real(next(_numbers(key, index, "float64")))
    totals = itertools.accumulate(map(chance, itertools.count()))
    return next(k for k, total in enumerate(totals) if wanted <= total)


def poisson(key, shape, rate, **placement):
    """This and the next hold for a mean below 16."""

    def one(index, rate):
        return _quantile(key, index, lambda k: math.exp(-rate) * rate**k / math.factorial(k))

    return np.vectorize(one)(indices(shape, **placement), np.float64(rate))


def binomial(key, shape, count, p, **placement):
    def one(index, n, p):
        n, q = int(n), min(p, 1 - p)
        k = _quantile(key, index, lambda k: math.comb(n, k) * q**k * (1 - q) ** (n - k))
        return n - k if p > 0.5 else k

    return np.vectorize(one)(indices(shape, **placement), count, p)


def scores(key, logits, temperature=1.0, **placement):
    """Those of the categorical draw, right only to rounding. The highest of a row is chosen."""
    noise = -np.log2(-np.log2(_real(words(key, logits.shape, **placement) << 32 | 2**31)))
    return logits * math.log2(math.e) / np.float64(temperature)[..., None] + noise


def _shuffled(keys, n, x):
    h = next(h for h in itertools.count(1) if 4**h >= n)
    rows = -(-n // 2**h)

    def hashed(x, r):
        t = (x + keys[r % 4] + r * 0x9E3779B9 + (n * 0x9E3779B97F4A7C15 >> 32)) % 2**32
        t = (t ^ t >> 16) * 0xD2511F53 % 2**32
        return ((t ^ t >> 15) + keys[(r + 1) % 4]) * 0xCD9E8D57 % 2**32

    row, column = divmod(x, 2**h)
    for r in range(0, 16 if n > 256 else 32 if n > 32 else 64 if n > 8 else 96, 2):
        column = (column + (hashed(row, r) * 2**h >> 32)) % 2**h
        row = (row + (hashed(column, r + 1) * rows >> 32)) % rows
    x = row * 2**h + column
    return x if x < n else _shuffled(keys, n, x)


def permutation(key, shape, **placement):
    n = placement.get("global_shape", shape)[-1]
    entries = [
        _shuffled(_own_block(key, i - i % n, 2), n, i % n)
        for i in indices(shape, **placement).ravel().tolist()
    ]
    return np.array(entries, "int64").reshape(shape)
