"""Attention written out in float64, with the mask of reference.py, and inputs for it."""

import math

import numpy as np
import torch

import isodrop
import reference

KEY = isodrop.Key(2**63 + 5, 2**40 + 1, 2**34)


def keep(key, shape, p, global_shape=None, origin=None, ids=None, shared_axes=()):
    """The mask of a shard, from the index of each row's first element."""
    whole, origin, ids = global_shape or shape, origin or [0] * len(shape), ids or {}
    coordinates, stride = [], 1
    for axis in reversed(range(len(shape))):
        local = ids[axis].tolist() if axis in ids else range(shape[axis])
        shared = axis in shared_axes
        coordinates.insert(0, [0 if shared else (origin[axis] + c) * stride for c in local])
        stride *= 1 if shared else whole[axis]
    *outer, last = coordinates
    rows = []
    for place in np.ndindex(*shape[:-1]):
        first = key.offset + sum(axis[c] for axis, c in zip(outer, place, strict=True))
        row_key = isodrop.Key(key.seed, key.subsequence, (first + min(last)) % 2**64)
        row = reference.keep(row_key, (max(last) - min(last) + 1,), p)
        rows.append(row[np.array(last) - min(last)])
    return torch.tensor(np.array(rows)).reshape(shape)


def attention(q, k, v, mask, p, kept, diagonal=None, scale=None):
    """kept is a function of the weights' shape."""
    q, k, v = q.double(), k.double(), v.double()
    if q.dim() > 2:
        k, v = (t.repeat_interleave(q.shape[-3] // t.shape[-3], -3) for t in (k, v))
    scores = q @ k.mT * (1 / math.sqrt(q.shape[-1]) if scale is None else scale)
    visible = torch.ones(scores.shape, dtype=torch.bool, device=q.device)
    if diagonal is not None:
        visible = visible.tril(diagonal)
    if mask is not None and mask.dtype == torch.bool:
        visible = visible & mask
    elif mask is not None:
        visible = visible & (mask != -math.inf)
        scores = scores + mask.double().nan_to_num(neginf=0)
    blind = ~visible.any(-1, keepdim=True)
    weights = scores.masked_fill(~visible & ~blind, -math.inf).softmax(-1) * visible
    return (weights * kept(tuple(weights.shape)).to(q.device) / (1 - p if p < 1 else 1)) @ v


def random(*shape, dtype, device, seed=0):
    generator = torch.Generator().manual_seed(hash((*shape, seed)) % 2**32)
    return torch.randn(shape, generator=generator).to(device, dtype).requires_grad_()


def with_gradients(function, *inputs):
    """The result, then its gradients under a fixed dout."""
    out = function(*inputs)
    dout = random(*out.shape, dtype=torch.bfloat16, device=out.device, seed=9).detach()
    wanted = [t for t in inputs if t is not None and t.requires_grad]
    return [out.detach(), *torch.autograd.grad(out, wanted, dout.to(out.dtype))]


def widened(*inputs):
    return [
        t.detach().double().requires_grad_(t.requires_grad)
        if t is not None and t.is_floating_point()
        else t
        for t in inputs
    ]


def error(actual, expected):
    """Relative, in the Euclidean norm. NaN compares as no error can."""
    assert actual.shape == expected.shape
    return float((actual.double() - expected).norm() / expected.norm().clamp_min(1e-3))
