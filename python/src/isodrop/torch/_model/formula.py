"""Defines the key and the index of every random number of a converted model.

Nothing here may change: users rely on getting the same numbers from every version.
"""

import hashlib
import math
from collections.abc import Sequence

# An element's index is computed as if the axes of its sample had these fixed lengths, matched from
# the right. So padding a tensor changes no index. The product of the lengths is the distance
# between the indices of two consecutive samples.
#
# Indices wrap around 2**64 from the fourth sample on. The lengths were found by a search, such that
# a wrapped sample lands on indices that the others leave unused. The last length is a multiple of
# 128, so that each row of a mask starts at a whole block of Philox.
LENGTHS = (7255, 2065, 529129, 1070208)
SAMPLE_DISTANCE = math.prod(LENGTHS)


def first_seed(purpose: str, seed: int, name: str) -> int:
    """Key.seed for the first draw of a module or a parameter. Each later one adds 1."""
    digest = hashlib.sha256(f"{purpose}:{seed}:{name}".encode()).digest()
    return int.from_bytes(digest[:8], "little")


def virtual_lengths(owner: object, lengths: Sequence[int]) -> tuple[list[int], int]:
    """Returns (fixed, period) for a tensor whose axes after the batch axis have these lengths.

    fixed has the entries of LENGTHS that stand in for them. period is how many rows of that fixed
    shape fit between two samples, so the first row of sample s has the id s * period. For
    [B, T, D], fixed is [529129, 1070208] and period is 7255 * 2065.

    Raises if an axis is longer than its fixed length. owner is named in that error.
    """
    fixed = list(LENGTHS[len(LENGTHS) - len(lengths) :])
    period = SAMPLE_DISTANCE // math.prod(fixed)
    # A first axis that is too long also gets the indices of the leading axes that this tensor
    # lacks. A [B, 2_000_000] is thus allowed, but each sample can then have only one row.
    if lengths and lengths[0] > fixed[0]:
        fixed[0] *= period
        period = 1
    for length, limit in zip(lengths, fixed, strict=True):
        if length > limit:
            raise ValueError(
                f"{owner} draws for samples of shape {tuple(lengths)}, but their axes may be at "
                f"most {tuple(fixed)} long: reshape the tensor"
            )
    return fixed, period
