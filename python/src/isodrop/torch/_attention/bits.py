"""The dropout mask of a piece of the weights, as temporary bits for the kernels.

The library draws it as [batch, head, query, pitch] bits. The pitch is the number of keys, rounded
up to whole tiles if the global shape has room for that. Otherwise rows start at any bit.

Causal attention needs only the lower triangle. It is drawn as a staircase: steps of 2^n queries,
each of them a mask of its own, whose pitch is as long as its last query can see.

A kernel may read a whole tile beyond the last row and key. Those bits affect nothing.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .problem import Dropout, Problem

TILE = 128  # every tile's sides divide this

# One more step costs a launch. That pays while there are this many weights times steps squared.
STEP_WEIGHTS = 2**24


def whole_tiles(length: int) -> int:
    return -(-length // TILE) * TILE


class Stairs:
    """Step n starts at word n * step_words, and its pitch is first_pitch + n * height at most."""

    def __init__(self, problem: Problem, has_room: bool) -> None:
        batch, heads, queries, keys = shape = problem.weights_shape
        rounded = whole_tiles(keys)
        self.pitch = pitch = rounded if has_room else keys
        steps = 1 if problem.diagonal is None else math.isqrt(math.prod(shape) // STEP_WEIGHTS)
        log2_height = (whole_tiles(-(-queries // max(1, steps))) - 1).bit_length()
        height = min(1 << log2_height, queries)
        first_pitch = whole_tiles(max(1, problem.keys_seen(1 << log2_height)))
        step_words = whole_tiles(-(-batch * heads * height * pitch // 32))
        self.numbers = pitch, first_pitch, log2_height, step_words  # for the kernels
        self.steps = []
        for step, top in enumerate(range(0, queries, height)):
            box = (batch, heads, min(height, queries - top), min(pitch, first_pitch + top))
            self.steps.append((top, box, step * step_words))
        self.words = len(self.steps) * step_words + (TILE + 2) * rounded // 32

    def draw(self, dropout: Dropout, corner: Sequence[int], like: Tensor) -> Tensor:
        """The words of the piece whose first weight is at the corner, on the device of `like`."""
        words = like.new_empty(self.words, dtype=torch.int32)
        batch, head, query, key = corner
        for top, box, first_word in self.steps:
            dropout.draw((batch, head, query + top, key), box, words, first_word)
        return words
