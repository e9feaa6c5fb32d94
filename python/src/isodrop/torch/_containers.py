"""Dropout on tensors that are made of other tensors: DTensors and nested ones."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import _torch_private as private
from .._dtensor import is_dtensor, local_part, locate
from .._keys import Placement

# Takes x, bias, residual and the keyword placement, on ordinary tensors.
Local = Callable[..., Tensor]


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
        sharded = private.sharded_axis(placement)
        broadcast = sharded is not None and term.shape[sharded[0]] != x.shape[sharded[0]]
        placements.append(Replicate() if broadcast else placement)
        gradients.append(Partial() if broadcast else placement)
    return local_part(term.redistribute(placements=placements), gradients)


def _on_dtensor(
    drop: Local, x: Any, bias: Tensor | None, residual: Tensor | None, placement: Placement
) -> Tensor:
    from torch.distributed.tensor import DTensor, Replicate

    # Each rank could mask its share, but the sum would then round otherwise than on one device.
    if any(p.is_partial() for p in x.placements):
        x = x.redistribute(placements=[Replicate() if p.is_partial() else p for p in x.placements])
    local, placement = locate(x, placement)
    y = drop(local, _term_beside(bias, x), _term_beside(residual, x), placement=placement)
    # The result is dense, also where x has gaps or is broadcast.
    strides = torch.empty_like(torch.empty_strided(x.shape, x.stride(), device="meta")).stride()
    return DTensor.from_local(
        y, x.device_mesh, x.placements, run_check=False, shape=x.shape, stride=strides
    )


def _on_nested(drop: Local, x: Any, placement: Placement) -> Tensor:
    """The mask is that of the values, one component after the other."""
    if placement:
        raise TypeError("a nested tensor takes no placement or channel dropout: use its values()")
    if x.layout == torch.jagged:
        values = drop(x.values(), None, None, placement=placement)
        return private.jagged_like(x, values)
    parts = x.unbind()
    values = drop(torch.cat([part.flatten() for part in parts]), None, None, placement=placement)
    pieces = values.split([part.numel() for part in parts])
    return torch.nested.as_nested_tensor([a.view_as(b) for a, b in zip(pieces, parts, strict=True)])


def is_container(x: Tensor) -> bool:
    return x.is_nested or is_dtensor(x)


def on_parts(
    drop: Local, x: Tensor, bias: Tensor | None, residual: Tensor | None, placement: Placement
) -> Tensor:
    if x.is_nested:
        return _on_nested(drop, x, placement)
    if is_dtensor(x):
        return _on_dtensor(drop, x, bias, residual, placement)
    return drop(x, bias, residual, placement=placement)
