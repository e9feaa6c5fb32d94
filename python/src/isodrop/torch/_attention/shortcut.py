"""A fast path for the commonest fused call: plain tensors that need no copy, in one piece.

With short sequences, a call's time is that of its Python code. So this skips what fused.py and
operators.py do for pieces, tracing and a mask's gradient, and gives the same results.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._compat import arrays, eager, inductor
from ..._libraries.pytorch import is_capturing
from .._draw import Draw
from .._ops import plain_layouts
from . import fused, operators
from .plans import plan_for
from .problem import Dropout, Problem, geometry, row_major

_CORNER = (0, 0, 0, 0)

# Forward keeps its dropout bits for backward if they take up to 2 MiB. A call that small is limited
# by the host, and would spend a fifth of its backward on launching the kernel that draws them
# again.
_MOST_WORDS_KEPT = 2**19


class Shortcut:
    """What all calls of one kind have in common."""

    def __init__(self, problem: Problem, draw: Draw, layouts: bytes) -> None:
        self.layouts = layouts
        (query, _, value, mask), self.shape = problem[:4], problem.weights_shape
        expanded = problem._replace(mask=None if mask is None else mask.expand(self.shape))
        self.plan = plan_for(expanded, Dropout(draw, self.shape, problem.p), _CORNER)
        self.device = query.get_device()
        # Each of these allocates one of a call's tensors.
        new = partial(partial, inductor.empty_on_gpu if query.is_cuda else inductor.empty_on_cpu)
        self.new_out = new(*geometry(query, value.shape[-1]), query.dtype)
        self.new_gradients = [new(*geometry(tensor), query.dtype) for tensor in problem[:3]]
        self.new_statistics = new(*row_major((*self.shape[:2], 2, self.shape[2])), torch.float32)
        self.new_words = new(*row_major((self.plan.stairs.words,)), torch.int32)
        self.constants = problem[4:]
        self.keeps_words = self.plan.stairs.words <= _MOST_WORDS_KEPT
        self.readable: set[bytes | None] = set()  # the layouts of backward's tensors

    def __call__(
        self, query: Tensor, keys: Tensor, value: Tensor, mask: Tensor | None, draw: Draw
    ) -> Tensor:
        if self.device < 0 or self.device == arrays.current_gpu():
            return _record(query, keys, value, mask, (self, draw))
        with torch.cuda.device(self.device):
            return _record(query, keys, value, mask, (self, draw))

    def masks(self, mask: Tensor | None, words: Tensor) -> tuple[Tensor, Tensor]:
        return self.plan.masks(mask if mask is None else mask.expand(self.shape), words)

    def drawn_words(self, draw: Draw) -> Tensor:
        dropout = Dropout(draw, self.shape, self.constants[-1])
        return self.plan.stairs.draw(dropout, _CORNER, self.new_words())


def find(problem: Problem, draw: Draw, layouts: bytes) -> Shortcut | None:
    """For a problem that is fused, and whose tensors are plain and have these layouts."""
    fits = problem.query.dim() == 4 and fused.are_readable(*problem[:3])
    fits = fits and (problem.mask is None or fused.is_readable_mask(problem.mask))
    return Shortcut(problem, draw, layouts) if fits and fused.is_one_piece(problem, 1) else None


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, keys: Tensor, value: Tensor, *others: Any) -> Tensor:
        mask, (own, draw) = others
        words = own.drawn_words(draw)
        out: Tensor = own.new_out()
        statistics = own.new_statistics()
        inputs = query, keys, value, *own.masks(mask, words)
        # own.layouts covers the caller's tensors. The others are new, so their layouts never vary.
        own.plan.forward(*inputs, out, statistics, kind=(own.layouts,))
        # The mask is saved unexpanded: a saved-tensor hook would copy an expanded one in full.
        ctx.save_for_backward(query, keys, value, mask, draw.state, out, statistics)
        ctx.constants, ctx.numbers, ctx.call = own.constants, draw.numbers, (own, draw)
        ctx.words = words if own.keeps_words else None
        return out

    @staticmethod
    def backward(ctx: Any, dout: Tensor) -> tuple[Tensor | None, ...]:
        query, keys, value, mask, _, out, statistics = saved = ctx.saved_tensors
        own, draw = ctx.call
        # Drop ctx's reference to the bits, since a program that keeps its loss also keeps ctx
        # alive.
        words, ctx.words = ctx.words, None
        # Saved-tensor hooks may have returned tensors with other layouts, so check those again.
        tensors = query, keys, value, out, statistics, dout
        layouts = None if torch.is_grad_enabled() else plain_layouts(mask, *tensors)
        if layouts not in own.readable:
            is_moved = mask is not None and mask.expand(own.shape).stride() != own.plan.mask_strides
            if not layouts or is_moved or not fused.are_readable(*tensors):
                return operators.gradients(ctx, saved, dout)[:5]
            own.readable.add(layouts)
        # Autograd has made the tensors' device the current one.
        dquery, dkeys, dvalue = [new() for new in own.new_gradients]
        means = own.new_statistics()
        # A CUDA graph must draw the bits again: its replays would read kept ones after they are
        # freed.
        if words is None or is_capturing():
            words = own.drawn_words(draw)
        inputs = query, keys, value, *own.masks(mask, words)
        kind = own.layouts, layouts
        own.plan.backward_queries(*inputs, out, statistics, dout, means, dquery, kind=kind)
        own.plan.backward_keys(*inputs, statistics, dout, means, dkeys, dvalue, kind=kind)
        return dquery, dkeys, dvalue, None, None


_record = eager.bare_apply(_Attention)
