"""y = dropout(x + bias) + residual, which is linear in all three, with its derivatives.

Plain tensors call the library directly, since a custom operator's dispatch alone takes longer than
PyTorch's dropout. Whatever traces or intercepts operators sees isodrop::dropout instead.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .. import _native
from .._libraries import PyTorch
from ._keys import HostKey

_LIBRARY = PyTorch()
_PLAIN = (Tensor, torch.nn.Parameter, type(None))


def is_plain(x: Tensor, bias: Tensor | None, residual: Tensor | None) -> bool:
    """Whether the tensors are just their memory, and nothing is recording operators."""
    return (
        not torch.compiler.is_compiling()
        and type(x) in _PLAIN
        and type(bias) in _PLAIN
        and type(residual) in _PLAIN
        and (x.is_cuda or x.is_cpu)
        and not torch._C._len_torch_dispatch_stack()
    )


def _launch(
    x: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    key: HostKey | Tensor,
    p: float,
    shared_axes: int,
    inplace: bool = False,
) -> Tensor:
    export, stream = _LIBRARY.export, _LIBRARY.stream(x)
    y = x if inplace else torch.empty_like(x)
    draw = (*key, 0, shared_axes) if type(key) is tuple else (0, 0, 0, 0, shared_axes, export(key))
    if bias is None and residual is None:
        _native.run("dropout_train", stream, draw, (p,), 0, [export(x), export(y)])
    else:
        operands = [t if t is None else export(t) for t in (x, bias, residual, y)]
        _native.run("bias_dropout_add", stream, draw, (p,), 0, operands)
    return y


@torch.library.custom_op("isodrop::dropout", mutates_args=())
def _operator(
    x: Tensor, bias: Tensor | None, residual: Tensor | None, key: Tensor, p: float, shared_axes: int
) -> Tensor:
    with torch.no_grad():
        return _launch(x, bias, residual, key, p, shared_axes)


@_operator.register_fake
def _(x: Tensor, *_: object) -> Tensor:
    return torch.empty_like(x)


def _forward(
    x: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    key: HostKey | Tensor,
    p: float,
    shared_axes: int,
) -> Tensor:
    if is_plain(x, bias, residual):
        return _launch(x, bias, residual, key, p, shared_axes)
    if not isinstance(key, Tensor):  # only the backward pass is being traced
        key = torch.tensor(key, dtype=torch.int64, device=x.device)
    return _operator(x, bias, residual, key, p, shared_axes)  # type: ignore[no-any-return]


def _remember(ctx: Any, inputs: tuple[Any, ...], output: object = None) -> None:
    bias, residual = inputs[1:3]
    ctx.shapes = (
        None if bias is None else bias.shape,
        None if residual is None else residual.shape,
    )
    ctx.draw = inputs[3:6]


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    needs = ctx.needs_input_grad
    key, p, shared_axes = ctx.draw
    dx = apply(dy, None, None, key, p, shared_axes) if needs[0] or needs[1] else None
    dbias = dx.sum_to_size(ctx.shapes[0]) if dx is not None and needs[1] else None
    dresidual = dy.sum_to_size(ctx.shapes[1]) if needs[2] else None
    return dx if needs[0] else None, dbias, dresidual, None, None, None


_operator.register_autograd(_backward, setup_context=_remember)


class _Dropout(torch.autograd.Function):
    # A separate setup_context would make every call inspect this signature.
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        _remember(ctx, inputs)
        return _forward(*inputs)

    backward = staticmethod(_backward)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        return apply(*tangents[:3], *ctx.draw)


class _DropoutInPlace(_Dropout):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        _remember(ctx, inputs)
        ctx.mark_dirty(inputs[0])
        return _launch(*inputs, True)  # type: ignore[call-arg]


# Function.apply without its Python wrapper, which serves only torch.func.
_record: Callable[..., Tensor] = super(torch.autograd.Function, _Dropout).apply


def apply(
    x: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    key: HostKey | Tensor,
    p: float,
    shared_axes: int,
) -> Tensor:
    dual = forward_ad._current_level >= 0
    if (dual or torch.is_grad_enabled()) and not torch.compiler.is_compiling():
        return _record(x, bias, residual, key, p, shared_axes)
    if dual:  # a custom operator would drop the tangent silently
        raise RuntimeError("isodrop does not support forward-mode AD in compiled code")
    return _forward(x, bias, residual, key, p, shared_axes)


def apply_in_place(x: Tensor, key: HostKey | Tensor, p: float, shared_axes: int) -> Tensor:
    # Autograd refuses a Function's write only after it is made, so doubtful ones go through copy_.
    if (
        is_plain(x, None, None)
        and not (x.requires_grad and (x.is_leaf or x._is_view()))
        and not (x.is_neg() or x.is_inference() or forward_ad._current_level >= 0)
    ):
        return _DropoutInPlace.apply(x, None, None, key, p, shared_axes)  # type: ignore
    return x.copy_(apply(x, None, None, key, p, shared_axes))
