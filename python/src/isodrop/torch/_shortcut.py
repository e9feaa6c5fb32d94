"""The commonest call, dropout(x, p) on an ordinary tensor in eager mode, in the fewest steps.

On a GPU a small layer takes as long as its host code does. So this leaves out what _autograd and
_draws spend on biases, placements and tracing, and the steps that remain are C. The results are
the same.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import _native
from .. import _torch_private as private
from . import _autograd, _keys
from ._draws import Draw


def _on_any_stream(x: Tensor, p: float) -> Tensor:
    key = _keys.for_gpu(_keys.draw(p), x.get_device())
    if isinstance(key, tuple):
        return _record(x, (key, p))
    return _autograd.apply(x, None, None, Draw(key, (0, 0, 0, 0, 0)), p)


def _any_backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None]:
    key, p = ctx.call
    return _autograd.backward(dy, Draw(None, (*key, 0, 0)), p), None


_FORWARD_PROBES = (
    (private.in_function_mode, False),
    (private.in_jit_trace, False),
    _keys.NOTHING_CAPTURED,
    *private.INTERCEPTION_PROBES,
)
_BACKWARD_PROBES = ((torch.is_grad_enabled, False), *private.INTERCEPTION_PROBES)

_dropout, _forward, _backward = _native.shortcut(
    _autograd.PLAIN,
    torch.empty_like,
    private.raw_stream,
    _keys.draw,
    _FORWARD_PROBES,
    _BACKWARD_PROBES,
    _on_any_stream,
    _any_backward,
)


class _PlainDropout(torch.autograd.Function):
    forward = staticmethod(_forward)
    backward = staticmethod(_any_backward)  # compiled autograd traces this one


_record = private.bare_apply(_PlainDropout, _backward)

# dropout(x, p) is None, and draws no key, where the general code is needed. Not for compiled code.
dropout: Callable[[Tensor, float], Tensor | None] = functools.partial(_dropout, _record)
