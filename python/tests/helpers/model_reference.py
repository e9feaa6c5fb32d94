"""The numbers of a converted model, from the formula in docs/torch.md, sharing no code with it."""

import hashlib
import math

import numpy as np
import torch

import isodrop
import reference

STRIDES = (1, 1070208, 1070208 * 529129, 1070208 * 529129 * 2065)
SAMPLE_STRIDE = 8483737658693270400


def key(purpose, seed, name, draw=0, step=0):
    digest = hashlib.sha256(f"{purpose}:{seed}:{name}".encode()).digest()
    return isodrop.Key((int.from_bytes(digest[:8], "little") + draw) % 2**64, step)


def words(name, samples, inner, *, seed=0, step=0, draw=0, purpose="mask"):
    """W0 of each element of a [sample, *inner] tensor."""
    first = key(purpose, seed, name, draw, step)
    rows = []
    for sample in samples:
        for place in np.ndindex(*inner[:-1]):
            terms = zip(reversed(place), STRIDES[1:], strict=False)
            index = int(sample) * SAMPLE_STRIDE + sum(at * stride for at, stride in terms)
            row = isodrop.Key(first.seed, step, index % 2**64)
            rows.append(reference.words(row, inner[-1:]))
    return np.array(rows).reshape(len(samples), *inner)


def keep(name, samples, inner, p, **which):
    return torch.tensor(words(name, samples, inner, **which) >> 8 >= math.ceil(p * 2**24))


def factors(name, samples, inner, p, **which):
    """What dropout multiplies by."""
    return keep(name, samples, inner, p, **which).float() / (1 - p)


def place(samples, inner):
    """The placement of a [sample, *inner] tensor, for reference.py."""
    lengths = (7255, 2065, 529129, 1070208)[4 - len(inner) :]
    ids = [int(sample) * (SAMPLE_STRIDE // math.prod(lengths)) % 2**64 for sample in samples]
    return {"global_shape": (1, *lengths), "ids": {0: np.array(ids, np.uint64).view(np.int64)}}
