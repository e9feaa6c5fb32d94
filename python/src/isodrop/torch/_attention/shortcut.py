"""The commonest fused call in the fewest steps: plain tensors that need no copy, in one piece.

With short sequences a call takes as long as its Python does, so this leaves out what fused.py and
operators.py spend on pieces, tracing and a mask's gradient. The results are theirs.
"""

from typing import Any

import torch
from torch import Tensor

from ..._compat import eager
from .._draw import Draw
from .._ops import plain_layouts
from . import fused, operators
from .plans import plan_for
from .problem import Dropout, Problem, geometry

_CORNER = (0, 0, 0, 0)


class Shortcut:
    """What all calls of one kind have in common."""

    def __init__(self, problem: Problem, draw: Draw) -> None:
        (query, keys, value, mask), self.shape = problem[:4], problem.weights_shape
        expanded = problem._replace(mask=None if mask is None else mask.expand(self.shape))
        self.plan = plan_for(expanded, Dropout(draw, self.shape, problem.p), _CORNER)
        self.device, self.statistics = query.get_device(), (*self.shape[:2], 2, self.shape[2])
        self.out = geometry(query, value.shape[-1])
        self.gradients = geometry(query), geometry(keys), geometry(value)
        self.readable: set[bytes | None] = set()  # the layouts of backward's tensors

    def masks(self, mask: Tensor | None, dropout: Dropout, like: Tensor) -> tuple[Tensor, Tensor]:
        mask = mask if mask is None else mask.expand(self.shape)
        return self.plan.masks(mask, dropout, _CORNER, like)


def find(problem: Problem, draw: Draw) -> Shortcut | None:
    """For a problem that is fused, and whose tensors are plain."""
    fits = problem.query.dim() == 4 and fused.are_readable(*problem[:3])
    fits = fits and (problem.mask is None or fused.is_readable_mask(problem.mask))
    return Shortcut(problem, draw) if fits and fused.is_one_piece(problem, 1) else None


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, keys: Tensor, value: Tensor, *others: Any) -> Tensor:
        mask, (own, constants, draw) = others
        dropout = Dropout(draw, own.shape, constants[-1])
        out = query.new_empty_strided(*own.out)
        statistics = query.new_empty(own.statistics, dtype=torch.float32)
        with torch.cuda.device(own.device):
            own.plan.forward(query, keys, value, *own.masks(mask, dropout, query), out, statistics)
        # The mask is saved as it is: a hook would copy an expanded one in full.
        ctx.save_for_backward(query, keys, value, mask, draw.state, out, statistics)
        ctx.constants, ctx.numbers, ctx.call = constants, draw.numbers, (own, dropout)
        return out

    @staticmethod
    def backward(ctx: Any, dout: Tensor) -> tuple[Tensor | None, ...]:
        query, keys, value, mask, _, out, statistics = saved = ctx.saved_tensors
        own, dropout = ctx.call
        # Hooks may have replaced what was saved.
        tensors = query, keys, value, out, statistics, dout
        layouts = None if torch.is_grad_enabled() else plain_layouts(mask, *tensors)
        if layouts not in own.readable:
            is_moved = mask is not None and mask.expand(own.shape).stride() != own.plan.mask_strides
            if not layouts or is_moved or not fused.are_readable(*tensors):
                return operators.gradients(ctx, saved, dout)[:5]
            own.readable.add(layouts)
        dquery, dkeys, dvalue = [query.new_empty_strided(*each) for each in own.gradients]
        means = torch.empty_like(statistics)
        # Autograd has made the tensors' device the current one.
        inputs = query, keys, value, *own.masks(mask, dropout, query)
        own.plan.backward_queries(*inputs, out, statistics, dout, means, dquery)
        own.plan.backward_keys(*inputs, statistics, dout, means, dkeys, dvalue)
        return dquery, dkeys, dvalue, None, None


record = eager.bare_apply(_Attention)
