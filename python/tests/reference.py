"""The library's numbers from their definition, in NumPy, sharing no code with it."""

import math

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
