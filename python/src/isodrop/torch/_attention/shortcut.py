"""The commonest fused call in the fewest steps: plain tensors that need no copy, in one piece.

With short sequences a call takes as long as its Python does, so this leaves out what fused.py and
operators.py spend on pieces, tracing and a mask's gradient. The results are theirs.
"""

from typing import Any

import torch
from torch import Tensor

from ... import _torch_private as private
from .._draws import Draw
from . import fused, operators
from .plans import plan_for
from .problem import Dropout, Problem, empty_like

_CORNER = (0, 0, 0, 0)


def takes(problem: Problem) -> bool:
    """Of a problem that is fused, and whose tensors are plain."""
    query, keys, value, mask = problem[:4]
    return (
        query.dim() == 4
        and (mask is None or (not mask.requires_grad and fused.is_readable_mask(mask)))
        and fused.are_readable(query, keys, value)
        and fused.is_one_piece(problem, 1)
    )


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, keys: Tensor, value: Tensor, *others: Any) -> Tensor:
        mask, problem, draw = others
        dropout = Dropout(problem, draw)
        plan = plan_for(problem, dropout, _CORNER)
        out, statistics = operators.results(query, value)
        with torch.cuda.device(query.get_device()):
            masks = plan.masks(problem.mask, dropout, _CORNER, query)
            plan.forward(query, keys, value, *masks, out, statistics)
        ctx.save_for_backward(query, keys, value, mask, draw.state, out, statistics)
        ctx.constants, ctx.numbers, ctx.call = problem[4:], draw.numbers, (plan, dropout)
        return out

    @staticmethod
    def backward(ctx: Any, dout: Tensor) -> tuple[Tensor | None, ...]:
        query, keys, value, mask, _, out, statistics = saved = ctx.saved_tensors
        plan, dropout = ctx.call
        if mask is not None:
            mask = mask.expand(*query.shape[:3], keys.shape[2])
        # Hooks may have replaced what was saved.
        tensors = query, keys, value, out, statistics, dout
        if (
            torch.is_grad_enabled()
            or not operators.are_plain(*tensors, mask)
            or not fused.are_readable(*tensors)
            or (mask is not None and mask.stride() != plan.mask_strides)
        ):
            return operators.gradients(ctx, saved, dout)[:6]
        dquery, dkeys, dvalue = empty_like(query), empty_like(keys), empty_like(value)
        means = torch.empty_like(statistics)
        with torch.cuda.device(query.get_device()):
            inputs = query, keys, value, *plan.masks(mask, dropout, _CORNER, query)
            plan.backward_queries(*inputs, out, statistics, dout, means, dquery)
            plan.backward_keys(*inputs, statistics, dout, means, dkeys, dvalue)
        return dquery, dkeys, dvalue, None, None, None


_record = private.bare_apply(_Attention)


def apply(problem: Problem, draw: Draw) -> Tensor:
    given = problem[:4]  # the mask is saved as it is: a hook would copy an expanded one in full
    if problem.mask is not None:
        problem = problem._replace(mask=problem.mask.expand(problem.weights_shape))
    return _record(*given, problem, draw)
