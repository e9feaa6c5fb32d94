"""The commonest call, dropout(x, p) on an ordinary tensor in eager mode, in the fewest steps.

On a GPU a small layer takes as long as its Python does, so this leaves out what _autograd and
_draws spend on biases, placements and tracing. The results are theirs.
"""

from typing import Any

import torch
from torch import Tensor, empty_like, is_grad_enabled
from torch.compiler import is_dynamo_compiling
from torch.overrides import has_torch_function_unary

from .._keys import MAX_RANK
from .._native import run
from .._torch_private import bare_apply, in_jit_trace, is_intercepted, raw_stream
from . import _autograd, _keys
from ._autograd import is_plain
from ._draws import Draw


def takes(x: Tensor) -> bool:
    if is_dynamo_compiling() or has_torch_function_unary(x) or is_intercepted() or in_jit_trace():
        return False
    return is_plain(x) and x.ndim <= MAX_RANK


def _launch(x: Tensor, key: _keys.HostKey, p: float) -> Tensor:
    y = empty_like(x)
    stream = raw_stream(x.get_device()) if x.is_cuda else None
    run("dropout_train", stream, key, (p,), 0, [x, y])
    return y


class _PlainDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, call: tuple[_keys.HostKey, float]) -> Tensor:
        ctx.call = call
        return _launch(x, *call)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        key, p = ctx.call
        if not (is_dynamo_compiling() or is_grad_enabled() or is_intercepted()) and is_plain(dy):
            return _launch(dy, key, p), None
        return _autograd.backward(dy, Draw(None, (*key, 0, 0)), p), None


_record = bare_apply(_PlainDropout)


def dropout(x: Tensor, p: float) -> Tensor:
    key = _keys.for_gpu(_keys.draw(), x.get_device()) if x.is_cuda else _keys.draw()
    if isinstance(key, tuple):
        return _record(x, (key, p))
    return _autograd.apply(x, None, None, Draw(key, (0, 0, 0, 0, 0)), p)
