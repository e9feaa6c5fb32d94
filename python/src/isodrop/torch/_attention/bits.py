"""The dropout mask of a piece of the weights, as temporary bits for the kernels.

The C library writes the mask as bits of the shape [batch, head, query, pitch]. The pitch is the
number of keys, rounded up to whole tiles if the mask's global shape is long enough for the extra
keys. If it is not, a row may start at any bit of a word.

Causal attention needs only the lower triangle, which is covered by a staircase. Each step is a mask
of its own for 2^n queries, whose pitch covers only the keys that its last query can see.

A kernel may read a whole tile beyond the last row and key. Those bits affect nothing.
"""

import math
from collections.abc import Sequence

from torch import Tensor

from .problem import Dropout, Problem

TILE = 128  # every tile's sides divide this

# More steps skip more of the upper triangle, but each costs a launch. The staircase has about
# sqrt(weights / STEP_WEIGHTS) steps.
STEP_WEIGHTS = 2**24


def whole_tiles(length: int) -> int:
    return -(-length // TILE) * TILE


class Stairs:
    """Where the steps of the staircase lie in one buffer of int32 words.

    Step n starts at word n * step_words, and has the pitch min(pitch, first_pitch + n * height).
    Attention that is not causal has one step.
    """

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

    def draw(self, dropout: Dropout, corner: Sequence[int], words: Tensor) -> Tensor:
        """Writes the mask to words, an int32 vector of the length self.words, and returns that.

        corner has the coordinates of the piece's first weight among all the weights.
        """
        batch, head, query, key = corner
        for top, box, first_word in self.steps:
            dropout.draw((batch, head, query + top, key), box, words, first_word)
        return words
