"""Places a tensor among the numbers of its module's next key."""

from collections.abc import Sequence
from typing import Any

import torch

from . import checkpoints, formula, tickets
from .local_shards import REMEDY, Cut

MAX_RANK = 1 + len(formula.LENGTHS)


def keywords(
    scope: checkpoints.Enclosing,
    shape: Sequence[int],
    device: torch.device,
    has_batch: bool,
    shared_from: int,
    cut: Cut | None = None,
) -> dict[str, Any]:
    """The key and placement for a tensor with its rows first. Axes from shared_from on are shared.

    Without a batch there is one row, which counts as sample 0.
    """
    whole, origin = list(shape), [0] * len(shape)
    if cut is not None:
        if cut.axis == 0:
            raise RuntimeError(f"{scope.site} drops from a plain shard of the batch. {REMEDY}")
        whole[cut.axis], origin[cut.axis] = cut.whole, cut.start
    fixed, period = formula.virtual_lengths(scope.site, whole[1:shared_from])
    key, ids = tickets.take(scope, device, shape[0], period if has_batch else 0)
    return {
        "key": key,
        "ids": {0: ids},
        "global_shape": (1, *fixed, *whole[shared_from:]),
        "origin": tuple(origin),
        "shared_axes": tuple(range(shared_from, len(shape))),
    }
