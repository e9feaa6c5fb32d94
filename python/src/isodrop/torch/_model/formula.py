"""The key and the index of every number of a converted model. Users' runs depend on these."""

import hashlib
import math
from collections.abc import Sequence

# The axes of a sample count as having these lengths, matched from the right, so that padding moves
# no index. Their product is the distance between two samples. It wraps around 2**64 from the fourth
# sample on, and the lengths were searched so that the samples then fall into each other's gaps.
# The last is a multiple of 128, which starts each row of a mask at a whole block of Philox.
LENGTHS = (7255, 2065, 529129, 1070208)
SAMPLE_DISTANCE = math.prod(LENGTHS)


def first_seed(purpose: str, seed: int, name: str) -> int:
    """Key.seed for the first draw of a module or a parameter. Each later one adds 1."""
    digest = hashlib.sha256(f"{purpose}:{seed}:{name}".encode()).digest()
    return int.from_bytes(digest[:8], "little")


def virtual_lengths(owner: object, lengths: Sequence[int]) -> tuple[list[int], int]:
    """The fixed lengths for a row's axes, and how many such rows make the distance of a sample."""
    fixed = list(LENGTHS[len(LENGTHS) - len(lengths) :])
    period = SAMPLE_DISTANCE // math.prod(fixed)
    if lengths and lengths[0] > fixed[0]:  # it takes the room of the axes that the row lacks
        fixed[0] *= period
        period = 1
    for length, limit in zip(lengths, fixed, strict=True):
        if length > limit:
            raise ValueError(
                f"{owner} draws for samples of shape {tuple(lengths)}, but their axes may be at "
                f"most {tuple(fixed)} long: reshape the tensor"
            )
    return fixed, period
