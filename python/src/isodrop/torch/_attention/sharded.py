"""Attention on DTensors: each rank attends from its part of the query.

That part may be cut along the batch, the heads and the queries. Keys, value and mask are brought
into the placements that go with it.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ... import _torch_private as private
from ..._dtensor import TensorPlace, as_ids, is_dtensor, local_part, locate
from ..._keys import Placement
from .. import _context_parallel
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


def _whole_place(shape: tuple[int, ...], placement: Placement) -> TensorPlace:
    """The placement of all the weights, with a global shape and an origin in any case."""
    whole = TensorPlace(shape, **placement)
    if whole.ids and not whole.global_shape:
        raise ValueError("ids: they need a global_shape")
    whole.global_shape = whole.global_shape or shape
    whole.origin = whole.origin or (0,) * len(shape)
    return whole


def _weights_placement(query: Any, keys: int, placement: Placement) -> Placement:
    """The weights are placed as the query is, but for their last axis, which is never cut."""
    last = query.ndim - 1
    whole = _whole_place((*query.shape[:-1], keys), placement)
    shape, origin = whole.global_shape, whole.origin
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

    _require_dtensors(problem)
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
    return _placed_as(query, out)


def attend_by_context(
    local: Callable[[Problem, Placement], Tensor], problem: Problem, placement: Placement
) -> Tensor:
    """Under context parallelism: each of the rank's blocks of queries attends to all the keys."""
    if problem.mask is not None:
        raise ValueError("attn_mask: context parallelism takes none, as in PyTorch. Use is_causal")
    _require_dtensors(problem)
    query: Any = problem.query
    axis, own = query.ndim - 2, query.to_local()
    keys, value = (_in_true_order(tensor, query) for tensor in problem[1:3])
    whole = _whole_place(problem.weights_shape, placement)
    mesh, outs = query.device_mesh, []
    spans = _context_parallel.spans(mesh.get_local_rank(), mesh.size(), own.shape[axis])
    for (start, length), block in zip(spans, own.chunk(len(spans), axis), strict=True):
        origin, ids = list(whole.origin), dict(whole.ids)
        if axis in ids:
            ids[axis] = as_ids(ids[axis], axis, query.shape[axis]).narrow(0, start, length)
        else:
            origin[axis] += start
        diagonal = None if problem.diagonal is None else problem.diagonal + start
        outs.append(
            local(
                Problem(block, keys, value, None, diagonal, problem.scale, problem.p),
                {**placement, "global_shape": whole.global_shape, "origin": origin, "ids": ids},
            )
        )
    return _placed_as(query, torch.cat(outs, axis))


def _in_true_order(tensor: Any, query: Any) -> Tensor:
    """The keys or the values of all ranks, by position."""
    axis, ranks = query.ndim - 2, query.device_mesh.size()
    gathered, length = _beside(tensor, query, [axis]), operator.index(tensor.shape[axis]) // ranks
    starts = [start for r in range(ranks) for start, _ in _context_parallel.spans(r, ranks, length)]
    if starts == sorted(starts):
        return gathered
    blocks = gathered.chunk(len(starts), axis)
    return torch.cat([blocks[starts.index(start)] for start in sorted(starts)], axis)


def _require_dtensors(problem: Problem) -> None:
    if not all([is_dtensor(tensor) for tensor in problem[:3]]):  # noqa: C419 (for the compiler)
        raise TypeError("query, keys and value must all be DTensors if they or attn_mask have one")


def _placed_as(query: Any, out: Tensor) -> Tensor:
    from torch.distributed.tensor import DTensor

    shape = torch.Size((*query.shape[:-1], out.shape[-1]))
    strides = tuple([math.prod(shape[axis + 1 :]) for axis in range(query.ndim)])
    mesh, placements = query.device_mesh, query.placements
    return DTensor.from_local(
        out.contiguous(), mesh, placements, run_check=False, shape=shape, stride=strides
    )
