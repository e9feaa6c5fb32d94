"""Dropout on tensors that are made of other tensors: DTensors and nested ones."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._compat import distributed, eager
from .._libraries.dtensor import is_dtensor, local_part, locate
from ._draw import Draw


def _term_beside(term: Any, x: Any) -> Tensor | None:
    """The part of a bias or a residual that broadcasts to the local part of x."""
    from torch.distributed.tensor import Partial, Replicate

    if term is None:
        return None
    if not is_dtensor(term) or term.device_mesh != x.device_mesh:
        raise TypeError("beside a DTensor, bias and residual must be DTensors on its mesh")
    for _ in range(x.ndim - term.ndim):
        term = term.unsqueeze(0)
    placements, gradients = [], []
    for placement in x.placements:
        sharded = distributed.sharded_axis(placement)
        broadcast = sharded is not None and term.shape[sharded[0]] != x.shape[sharded[0]]
        placements.append(Replicate() if broadcast else placement)
        gradients.append(Partial() if broadcast else placement)
    return local_part(term.redistribute(placements=placements), gradients)


def on_dtensor(
    drop: Callable[..., Tensor], x: Any, bias: Tensor | None, residual: Tensor | None, draw: Draw
) -> Tensor:
    """Calls drop(x, bias, residual, draw) with the local parts of all four."""
    from torch.distributed.tensor import DTensor, Replicate

    # Each rank could mask its share, but the sum would then round otherwise than on one device.
    if any(p.is_partial() for p in x.placements):
        x = x.redistribute(placements=[Replicate() if p.is_partial() else p for p in x.placements])
    local, held = locate(x)
    draw = draw.part(x.shape, held, local.device)
    y = drop(local, _term_beside(bias, x), _term_beside(residual, x), draw)
    # The result is dense, also where x has gaps or is broadcast.
    strides = torch.empty_like(torch.empty_strided(x.shape, x.stride(), device="meta")).stride()
    return DTensor.from_local(
        y, x.device_mesh, x.placements, run_check=False, shape=x.shape, stride=strides
    )


def on_nested(drop: Callable[[Tensor], Tensor], x: Any) -> Tensor:
    """Drops from a nested tensor as from one dense tensor that holds its components in order."""
    if x.layout == torch.jagged:
        return eager.jagged_like(x, drop(x.values()))
    parts = x.unbind()
    values = drop(torch.cat([part.flatten() for part in parts]))
    pieces = values.split([part.numel() for part in parts])
    return torch.nested.as_nested_tensor([a.view_as(b) for a, b in zip(pieces, parts, strict=True)])
