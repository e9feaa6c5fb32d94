"""Attention by blocks of queries, in PyTorch's own operations, for any device, type and mask.

Only one block's weights exist at a time. A block holds whole rows, so backward computes them again
from the inputs alone, and autograd can differentiate backward in turn.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from .problem import Dropout, Gradients, Problem, empty_like, part

# A block has this many weights, or as many as the query has elements if that is more.
CPU_WEIGHTS, GPU_WEIGHTS = 2**21, 2**25


def _widened(problem: Problem) -> Problem:
    """In float32 or float64, and with keys and values for each head of the query."""
    dtype = torch.promote_types(problem.query.dtype, torch.float32)
    query, keys, value = (t.to(dtype).contiguous() for t in problem[:3])
    if keys.shape[:-2] != query.shape[:-2]:
        group = query.shape[-3] // keys.shape[-3]
        keys, value = (t.repeat_interleave(group, -3) for t in (keys, value))
    return problem._replace(query=query, keys=keys, value=value)


def _boxes(problem: Problem) -> Iterator[tuple[slice, ...]]:
    """The blocks, as slices of the weights. Those above a causal diagonal are left out."""
    *outer, queries, keys = problem.weights_shape
    row = math.prod(outer) * keys
    limit = max(CPU_WEIGHTS if problem.query.is_cpu else GPU_WEIGHTS, problem.query.numel())
    height = max(1, limit // max(row, 1))
    for top in range(0, queries if row else 0, height):
        bottom = min(top + height, queries)
        if seen := problem.keys_seen(bottom):
            yield *(slice(0, n) for n in outer), slice(top, bottom), slice(0, seen)


def _weights(problem: Problem, box: tuple[slice, ...]) -> Tensor:
    rows, columns = box[-2:]
    scores = (problem.query[..., rows, :] * problem.scale) @ problem.keys[..., columns, :].mT
    if problem.mask is not None:
        mask = part(problem.mask, box)
        scores = scores.where(mask, -math.inf) if mask.dtype == torch.bool else scores.add_(mask)
    if problem.diagonal is not None:
        hidden = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device)
        scores.masked_fill_(hidden.triu_(rows.start + problem.diagonal + 1), -math.inf)
    # As in PyTorch, a query that sees no key has weights of 0, and not NaN.
    blind = scores.detach().amax(-1, keepdim=True) == -math.inf
    return scores.masked_fill_(blind, 0).softmax(-1) * ~blind


def _kept(dropout: Dropout, box: tuple[slice, ...], weights: Tensor) -> Tensor:
    kept = torch.empty(weights.shape, dtype=weights.dtype, device=weights.device)
    dropout.draw(tuple(s.start for s in box), kept.shape, kept)
    return kept


def forward(given: Problem, dropout: Dropout, out: Tensor) -> None:
    problem = _widened(given)
    out.zero_()
    for box in _boxes(problem):
        rows, columns = box[-2:]
        weights = _weights(problem, box)
        weights *= _kept(dropout, box, weights)
        out[..., rows, :] = weights @ problem.value[..., columns, :] * problem.gain


def backward(given: Problem, dropout: Dropout, dout: Tensor, mask_needs_grad: bool) -> Gradients:
    problem = _widened(given)
    query, keys, value, mask = problem[:4]
    dout = dout.to(query.dtype).contiguous() * problem.gain
    dquery, dkeys, dvalue = (t.new_zeros(t.shape) for t in (query, keys, value))
    dmask = query.new_zeros(mask.shape) if mask is not None and mask_needs_grad else None
    for box in _boxes(problem):
        rows, columns = box[-2:]
        weights = _weights(problem, box)
        dropped = weights * _kept(dropout, box, weights)
        dvalue[..., columns, :] += dropped.mT @ dout[..., rows, :]
        dscores = dropped * (dout[..., rows, :] @ value[..., columns, :].mT)
        dscores = torch.addcmul(dscores, weights, dscores.sum(-1, keepdim=True), value=-1)
        dquery[..., rows, :] = dscores @ keys[..., columns, :] * problem.scale
        dkeys[..., columns, :] += dscores.mT @ (query[..., rows, :] * problem.scale)
        if dmask is not None:
            target = part(dmask, box)
            target += dscores.sum_to_size(target.shape)
    if keys.shape != given.keys.shape:
        groups = (given.keys.shape[-3], -1)
        dkeys, dvalue = (torch.unflatten(t, -3, groups).sum(-3) for t in (dkeys, dvalue))
    pairs = zip(given[:3], (dquery, dkeys, dvalue), strict=True)
    dquery, dkeys, dvalue = (empty_like(t).copy_(gradient) for t, gradient in pairs)
    return dquery, dkeys, dvalue, None if dmask is None or mask is None else dmask.to(mask.dtype)
