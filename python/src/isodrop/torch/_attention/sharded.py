"""Attention on DTensors: each rank attends from its part of the query.

That part may be cut along the batch, the heads and the queries. Keys, value and mask are brought
into the placements that go with it.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ... import _torch_private as private
from ..._dtensor import TensorPlace, is_dtensor, local_part, locate
from ..._keys import Placement
from .problem import Problem


def _axis(placement: Any) -> int | None:
    sharded = private.sharded_axis(placement)
    return None if sharded is None else sharded[0]


def _beside(tensor: Any, query: Any, whole_axes: list[int]) -> Tensor:
    """The part that goes with the query's. All ranks add to the gradient along the whole axes."""
    from torch.distributed.tensor import Partial, Replicate

    if tensor.device_mesh != query.device_mesh:
        raise TypeError("query, keys, value and attn_mask are DTensors on different meshes")
    placements = [Replicate() if _axis(p) in whole_axes else p for p in query.placements]
    gradients = [Partial() if _axis(p) in whole_axes else p for p in query.placements]
    return local_part(tensor.redistribute(placements=placements), gradients)


def _whole_axes_of_keys(query: Any, keys: Any) -> list[int]:
    head, length = query.ndim - 3, query.ndim - 2
    if keys.shape[:-2] == query.shape[:-2]:
        return [length]
    if keys.shape[head] == 1:
        return [head, length]
    cuts = [(m, private.sharded_axis(p)) for m, p in enumerate(query.placements)]
    parts = math.prod(
        [query.device_mesh.size(m) * cut[1] for m, cut in cuts if cut and cut[0] == head]
    )
    if keys.shape[head] % parts:
        raise ValueError(
            f"enable_gqa: {keys.shape[head]} heads of keys cannot be cut into {parts} equal parts, "
            "as the query's are: repeat them first"
        )
    return [length]


def _weights_placement(query: Any, keys: int, placement: Placement) -> Placement:
    """The weights are placed as the query is, but for their last axis, which is never cut."""
    last = query.ndim - 1
    whole = TensorPlace((*query.shape[:-1], keys), **placement)
    if whole.ids and not whole.global_shape:
        raise ValueError("ids: they need a global_shape")
    shape = whole.global_shape or (*query.shape[:-1], keys)
    origin = whole.origin or (0,) * query.ndim
    outer: Placement = {
        "global_shape": (*shape[:-1], query.shape[-1]),
        "origin": (*origin[:-1], 0),
        "ids": {axis: ids for axis, ids in whole.ids.items() if axis != last},
    }
    local: Any = locate(query, outer)[1]
    return {
        **placement,
        "global_shape": shape,
        "origin": (*local["origin"][:-1], origin[-1]),
        "ids": {**local["ids"], **{axis: ids for axis, ids in whole.ids.items() if axis == last}},
    }


def attend(
    local: Callable[[Problem, Placement], Tensor], problem: Problem, placement: Placement
) -> Tensor:
    from torch.distributed.tensor import DTensor, Replicate

    if not all([is_dtensor(tensor) for tensor in problem[:3]]):  # noqa: C419 (for the compiler)
        raise TypeError("query, keys and value must all be DTensors if they or attn_mask have one")
    query: Any = problem.query
    mesh, last = query.device_mesh, query.ndim - 1
    placements = [
        Replicate() if p.is_partial() or _axis(p) == last else p for p in query.placements
    ]
    query = query.redistribute(placements=placements)

    whole_axes = _whole_axes_of_keys(query, problem.keys)
    keys, value = (_beside(tensor, query, whole_axes) for tensor in problem[1:3])
    mask, diagonal = problem.mask, problem.diagonal
    if mask is not None:
        if not is_dtensor(mask):
            mask = DTensor.from_local(mask, mesh, [Replicate()] * mesh.ndim, run_check=False)
        mask = _beside(mask, query, [axis for axis in range(last) if mask.shape[axis] == 1])
    own: tuple[Tensor, Any] = locate(query)
    if diagonal is not None:
        if last - 1 in own[1]["ids"]:
            raise ValueError("causal attention needs adjacent queries on each rank: give attn_mask")
        diagonal += own[1]["origin"][-2]

    out = local(
        Problem(own[0], keys, value, mask, diagonal, problem.scale, problem.p),
        _weights_placement(query, problem.keys.shape[-2], placement),
    )
    shape = (*query.shape[:-1], value.shape[-1])
    strides = tuple([math.prod(shape[axis + 1 :]) for axis in range(query.ndim)])
    return DTensor.from_local(
        out.contiguous(), mesh, placements, run_check=False, shape=torch.Size(shape), stride=strides
    )
