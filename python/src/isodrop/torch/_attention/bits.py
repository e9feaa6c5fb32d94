"""The dropout mask of a piece of the weights, as temporary bits for the kernels.

The library draws it as [batch, head, query, pitch] bits. The pitch is the number of keys, rounded
up to whole tiles if the global shape has room for that. Otherwise rows start at any bit.

Causal attention needs only the lower triangle. It is drawn as a staircase: steps of 2^n queries,
each of them a mask of its own, whose pitch is as long as its last query can see.

A kernel may read a whole tile beyond the last row and key. Those bits affect nothing.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .problem import Dropout, Problem

TILE = 128  # every tile's sides divide this

# One more step costs a launch. That pays while there are this many weights times steps squared.
STEP_WEIGHTS = 2**24


def whole_tiles(length: int) -> int:
    return -(-length // TILE) * TILE


class Drawn(NamedTuple):
    """Step n starts at word n * step_words, and its pitch is first_pitch + n * height at most."""

    words: Tensor
    pitch: int
    first_pitch: int
    log2_height: int
    step_words: int


def draw(problem: Problem, dropout: Dropout, corner: Sequence[int]) -> Drawn:
    batch, heads, queries, keys = shape = problem.weights_shape
    rounded = whole_tiles(keys)
    pitch = rounded if dropout.has_keys(corner[-1] + rounded) else keys
    steps = 1 if problem.diagonal is None else max(1, math.isqrt(math.prod(shape) // STEP_WEIGHTS))
    log2_height = (whole_tiles(-(-queries // steps)) - 1).bit_length()
    height = min(1 << log2_height, queries)
    first_pitch = whole_tiles(max(1, problem.keys_seen(1 << log2_height)))
    step_words = whole_tiles(-(-batch * heads * height * pitch // 32))
    tops = range(0, queries, height)
    beyond = (TILE + 2) * rounded // 32
    memory = problem.query.new_empty(4 * (len(tops) * step_words + beyond), dtype=torch.uint8)
    for step, top in enumerate(tops):
        box = (batch, heads, min(height, queries - top), min(pitch, first_pitch + top))
        start = 4 * step * step_words
        out = memory[start : start + -(-math.prod(box) // 8)]
        dropout.draw((*corner[:2], corner[2] + top, corner[3]), box, out)
    return Drawn(memory.view(torch.int32), pitch, first_pitch, log2_height, step_words)
