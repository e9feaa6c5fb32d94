"""Places a tensor among the numbers of its module's next key."""

from collections.abc import Sequence
from typing import Any

import torch

from . import checkpoints, formula, sequences, tickets
from .local_shards import REMEDY, Cut

MAX_RANK = 1 + len(formula.LENGTHS)


def keywords(
    scope: checkpoints.Enclosing,
    shape: Sequence[int],
    device: torch.device,
    p: float,
    has_batch: bool,
    shared_from: int,
    cut: Cut | None = None,
    has_sequence: bool = False,
) -> dict[str, Any]:
    """The key and placement for a tensor with its rows first. Axes from shared_from on are shared.

    Without a batch there is one row, which counts as sample 0. With has_sequence, context
    parallelism has left only some positions of the sequence in the tensor, if it is switched on.
    """
    whole, origin, ids = list(shape), [0] * len(shape), {}
    if cut is not None:
        if cut.axis == 0:
            raise RuntimeError(f"{scope.site} drops from a plain shard of the batch. {REMEDY}")
        whole[cut.axis], origin[cut.axis] = cut.whole, cut.start
    part = sequences.find(scope.site, whole, device) if has_sequence else None
    if part is not None:
        whole[part.axis] *= part.ranks
        if part.axis:
            ids[part.axis] = part.positions.narrow(0, origin[part.axis], shape[part.axis])
            origin[part.axis] = 0
    fixed, period = formula.virtual_lengths(scope.site, whole[1:shared_from])
    key, ids[0] = tickets.take(scope, device, whole[0], period if has_batch else 0, float(p))
    if part is not None and not part.axis:  # the sequence is folded into the rows
        ids[0] = ids[0].view(-1, part.ranks * len(part.positions))[:, part.positions].flatten()
    return {
        "key": key,
        "ids": ids,
        "global_shape": (1, *fixed, *whole[shared_from:]),
        "origin": tuple(origin),
        "shared_axes": tuple(range(shared_from, len(shape))),
    }
