"""Attention on DTensors: each rank attends from its part of the query.

That part may be cut along the batch, the heads and the queries. Keys, value and mask are brought
into the placements that go with it.
"""

import math
import operator
from typing import Any

import torch
from torch import Tensor

from ..._compat import distributed
from ..._libraries.dtensor import is_dtensor, local_part, locate
from .. import _context_parallel
from .._draw import Draw
from . import operators
from .problem import Problem


def _axis(placement: Any) -> int | None:
    sharded = distributed.sharded_axis(placement)
    return None if sharded is None else sharded[0]


def _beside(tensor: Any, query: Any, whole_axes: list[int]) -> Tensor:
    """The local part of keys, value or mask that this rank's part of the query needs.

    It is sharded as the query is, except along whole_axes, of which every rank gets all. Its
    gradient there is the sum of the ranks' gradients.
    """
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
    cuts = [(m, distributed.sharded_axis(p)) for m, p in enumerate(query.placements)]
    parts = math.prod(
        [query.device_mesh.size(m) * cut[1] for m, cut in cuts if cut and cut[0] == head]
    )
    if keys.shape[head] % parts:
        raise ValueError(
            f"enable_gqa: {keys.shape[head]} heads of keys cannot be cut into {parts} equal parts, "
            "as the query's are: repeat them first"
        )
    return [length]


def attend(problem: Problem, draw: Draw) -> Tensor:
    from torch.distributed.tensor import DTensor, Replicate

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
    own, held = locate(query)
    if diagonal is not None and held[-2]:
        if len(held[-2]) > 1:
            raise ValueError("causal attention needs adjacent queries on each rank: give attn_mask")
        diagonal += held[-2][0][0]

    # The weights are placed as the query is, but for their last axis, which is never cut.
    draw = draw.part(problem.weights_shape, [*held[:-1], [(0, keys.shape[-2])]], own.device)
    part = Problem(own, keys, value, mask, diagonal, problem.scale, problem.p)
    return _placed_as(query, operators.apply(part, draw))


def attend_by_context(problem: Problem, draw: Draw) -> Tensor:
    """Under context parallelism: each of the rank's blocks of queries attends to all the keys."""
    if problem.mask is not None:
        raise ValueError("attn_mask: context parallelism takes none, as in PyTorch. Use is_causal")
    query: Any = problem.query
    axis, own = query.ndim - 2, query.to_local()
    keys, value = (_in_true_order(tensor, query) for tensor in problem[1:3])
    mesh, shape, outs = query.device_mesh, problem.weights_shape, []
    spans = _context_parallel.spans(mesh.get_local_rank(), mesh.size(), own.shape[axis])
    for span, block in zip(spans, own.chunk(len(spans), axis), strict=True):
        held = [[span if at == axis else (0, length)] for at, length in enumerate(shape)]
        diagonal = None if problem.diagonal is None else problem.diagonal + span[0]
        part = Problem(block, keys, value, None, diagonal, problem.scale, problem.p)
        outs.append(operators.apply(part, draw.part(shape, held, own.device)))
    return _placed_as(query, torch.cat(outs, axis))


def _in_true_order(tensor: Any, query: Any) -> Tensor:
    """Gathers the keys or the values of all ranks, and undoes the order of load balancing."""
    axis, ranks = query.ndim - 2, query.device_mesh.size()
    gathered, length = _beside(tensor, query, [axis]), operator.index(tensor.shape[axis]) // ranks
    starts = [start for r in range(ranks) for start, _ in _context_parallel.spans(r, ranks, length)]
    if starts == sorted(starts):
        return gathered
    blocks = gathered.chunk(len(starts), axis)
    return torch.cat([blocks[starts.index(start)] for start in sorted(starts)], axis)


def _placed_as(query: Any, out: Tensor) -> Tensor:
    from torch.distributed.tensor import DTensor

    shape = torch.Size((*query.shape[:-1], out.shape[-1]))
    strides = tuple([math.prod(shape[axis + 1 :]) for axis in range(query.ndim)])
    mesh, placements = query.device_mesh, query.placements
    return DTensor.from_local(
        out.contiguous(), mesh, placements, run_check=False, shape=shape, stride=strides
    )
