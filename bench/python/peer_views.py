"""A seeded sweep over the shapes and views that models hand to dropout."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch

FEWEST_ELEMENTS = 1 << 14
_BATCHES = (1, 2, 8, 16, 32, 64, 100, 256)
_TOKENS = (49, 77, 128, 197, 257, 512, 1000, 1024, 2048)
_FEATURES = (10, 64, 96, 300, 512, 768, 1000, 1024, 3072, 4096)
_CHANNELS = (1, 3, 16, 24, 64, 96, 256, 512, 2048)
_SIDES = (7, 13, 14, 28, 32, 56, 112, 224)
_HEADS = (3, 8, 12, 16)

_LAYOUTS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "dense": lambda t: t,
    "axis-1-last": lambda t: t.movedim(1, -1).contiguous().movedim(-1, 1),
    "first-two-swapped": lambda t: t.transpose(0, 1),
    "last-two-swapped": lambda t: t.transpose(-1, -2),
    "second-half": lambda t: t.chunk(2, -1)[-1],
    "first-column-cut": lambda t: t[..., 1:],
    "first-row-cut": lambda t: t[..., 1:, :],
    "even-rows": lambda t: t[..., ::2, :],
    "even-columns": lambda t: t[..., ::2],
}


@dataclass(frozen=True)
class View:
    """A layout applied to a dense tensor of a shape."""

    shape: tuple[int, ...]
    layout: str
    type_name: str

    @property
    def name(self) -> str:
        return f"view-{'x'.join(map(str, self.shape))}-{self.layout}"

    def of(self, elements: torch.Tensor) -> torch.Tensor:
        return _LAYOUTS[self.layout](elements[: math.prod(self.shape)].view(self.shape))


def _shape(pick: random.Random) -> tuple[int, ...]:
    batch, tokens, side = (pick.choice(lengths) for lengths in (_BATCHES, _TOKENS, _SIDES))
    return pick.choice(
        [
            (batch * tokens, pick.choice(_FEATURES)),
            (batch, tokens, pick.choice(_FEATURES)),
            (batch, pick.choice(_HEADS), tokens, tokens),
            (batch, pick.choice(_CHANNELS), side, side),
        ]
    )


def views(seed: int, most_elements: int) -> Iterator[View]:
    """With no repeats. Each size has some thousands to give."""
    pick = random.Random(seed)
    seen = set()
    while True:
        view = View(_shape(pick), pick.choice(list(_LAYOUTS)), pick.choice(("f32", "bf16", "f16")))
        if FEWEST_ELEMENTS <= math.prod(view.shape) <= most_elements and view not in seen:
            seen.add(view)
            yield view
