"""y = dropout(x + bias) + residual, which is linear in all three, with its derivatives.

Plain tensors call the library directly, since a custom operator's dispatch alone takes longer than
PyTorch's dropout. Whatever traces or intercepts operators sees isodrop::placed_dropout instead.
Everywhere, dtype is that of y, bias and residual, or None for that of x.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_exporting

from .. import _native
from .. import _torch_private as private
from .._keys import MAX_RANK
from .._pytorch import require_memory, require_values, stream_of
from ._draws import Draw, received

PLAIN = (Tensor, torch.nn.Parameter)

# Whether a tensor is just its memory. Not for compiled code.
is_plain: Callable[[Tensor], bool] = functools.partial(_native.is_plain, PLAIN)


def _launch(
    x: Tensor, bias: Tensor | None, residual: Tensor | None, y: Tensor, draw: Draw, p: float
) -> Tensor:
    state, numbers = draw
    native = tuple(numbers) if state is None and len(numbers) == 5 else draw.native(x.shape)
    if bias is None and residual is None:
        _native.run("dropout_train", stream_of(x), native, (p,), 0, [x, y])
    else:
        _native.run("bias_dropout_add", stream_of(x), native, (p,), 0, [x, bias, residual, y])
    return y


@torch.library.custom_op("isodrop::placed_dropout", mutates_args=())
def _operator(
    x: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    state: Tensor | None,
    numbers: Sequence[int],
    p: float,
    dtype: torch.dtype | None,
) -> Tensor:
    if private.in_dual_level() and private.tangents_are_visible():
        raise RuntimeError(_NO_TANGENT)
    for tensor in (x, bias, residual, state):
        if tensor is not None:
            require_memory(tensor)
    draw = received(state, numbers, p)
    return _launch(x, bias, residual, torch.empty_like(x, dtype=dtype), draw, p)


@_operator.register_fake
def _(x: Tensor, *others: Any) -> Tensor:
    require_values(x.device, *others[:3])
    return torch.empty_like(x, dtype=others[-1])


# An operator would drop the tangent silently.
_NO_TANGENT = "isodrop does not support forward-mode AD in compiled or traced code: run it eagerly"

# Programs that were exported with isodrop 1.0 name this operator.
_VERSION_1_0 = torch.library.Library("isodrop", "FRAGMENT")
_VERSION_1_0.define(
    "dropout(Tensor x, Tensor? bias, Tensor? residual, Tensor key, float p, SymInt shared_axes)"
    " -> Tensor"
)
_VERSION_1_0.impl(
    "dropout",
    lambda x, bias, residual, key, p, shared: _operator(
        x, bias, residual, key, (0, 0, 0, 0, shared), p, None
    ),
    "CompositeImplicitAutograd",
)


def _forward(
    x: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    draw: Draw,
    p: float,
    dtype: torch.dtype | None,
) -> Tensor:
    if (
        is_plain(x)
        and (bias is None or is_plain(bias))
        and (residual is None or is_plain(residual))
        and (draw.state is None or is_plain(draw.state))
        and not private.operators_are_watched()
    ):
        y = torch.empty_like(x) if dtype is None else torch.empty_like(x, dtype=dtype)
        return _launch(x, bias, residual, y, draw, p)
    return _operator(x, bias, residual, *draw, p, dtype)  # type: ignore[no-any-return]


def _remember(
    ctx: Any,
    x: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    draw: Draw,
    p: float,
    dtype: torch.dtype | None,
) -> None:
    ctx.call = (
        draw,
        p,
        dtype,
        dtype and x.dtype,
        None if bias is None else bias.shape,
        None if residual is None else residual.shape,
    )


def backward(
    dy: Tensor,
    draw: Draw,
    p: float,
    dtype: torch.dtype | None = None,
    members: Tensor | None = None,
) -> Tensor:
    if dy.layout is torch.strided:
        return apply(dy, None, None, draw, p, dtype, members)
    dx = apply(dy.to_dense(), None, None, draw, p, dtype, members)
    return dx.sparse_mask(dy.coalesce()) if dy.is_sparse else dx  # as a sparse optimizer expects


def _summed(gradient: Tensor, shape: Sequence[int]) -> Tensor:
    dense = gradient if gradient.layout is torch.strided else gradient.to_dense()
    return dense.sum_to_size(shape)


def _gradients(ctx: Any, dy: Tensor, members: Tensor | None = None) -> tuple[Tensor | None, ...]:
    draw, p, _, x_dtype, bias_shape, residual_shape = ctx.call
    needs = ctx.needs_input_grad
    dx = dbias = dresidual = None
    if needs[1]:  # summed before it is rounded to the type of x
        dx = backward(dy, draw, p, None, members)
        dbias = _summed(dx, bias_shape)
        dx = dx if x_dtype is None else dx.to(x_dtype)
    elif needs[0]:
        dx = backward(dy, draw, p, x_dtype, members)
    if needs[2]:
        dresidual = _summed(dy, residual_shape)
    return dx if needs[0] else None, dbias, dresidual


def _tangent(ctx: Any, tangents: Sequence[Any], members: Tensor | None = None) -> Tensor:
    draw, p, dtype = ctx.call[:3]
    return apply(tangents[0], tangents[1], tangents[2], draw, p, dtype, members)


def _remember_operator(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    x, bias, residual, state, numbers, p, dtype = inputs[:7]
    _remember(ctx, x, bias, residual, Draw(state, numbers), p, dtype)


_operator.register_autograd(
    lambda ctx, dy: (*_gradients(ctx, dy), None, None, None, None), setup_context=_remember_operator
)


class _Dropout(torch.autograd.Function):
    # A separate setup_context would make every call inspect this signature.
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        _remember(ctx, *inputs)
        return _forward(*inputs)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        return *_gradients(ctx, dy), None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        return _tangent(ctx, tangents)


_record = private.bare_apply(_Dropout)


class _DropoutInPlace(_Dropout):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        _remember(ctx, *inputs)
        x, _, _, draw, p, _ = inputs
        ctx.mark_dirty(x)
        return _launch(x, None, None, x, draw, p)


class _Transformed(torch.autograd.Function):
    """For torch.func, which must see every tensor as an argument: the operator's, then members.

    That is None or an empty tensor, batched by each vmap whose members get different masks.
    """

    @staticmethod
    def forward(*inputs: Any) -> Tensor:
        x, bias, residual, state, numbers, p, dtype, _ = inputs
        return _forward(x, bias, residual, Draw(state, numbers.values), p, dtype)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
        x, bias, residual, state, numbers, p, dtype, ctx.members = inputs
        _remember(ctx, x, bias, residual, Draw(state, numbers.values), p, dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        return *_gradients(ctx, dy, ctx.members), None, None, None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        return _tangent(ctx, tangents, ctx.members)

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], *inputs: Any) -> tuple[Tensor, int]:
        x, bias, residual, state, numbers, p, dtype, members = inputs
        size, rank = info.batch_size, x.ndim - (axes[0] is not None)
        if rank >= MAX_RANK:
            raise ValueError(f"isodrop takes at most {MAX_RANK} axes with vmap's: flatten some")
        terms = zip((x, bias, residual), axes[:3], strict=True)
        x, bias, residual = (_batch_first(term, axis, size, rank) for term, axis in terms)
        different = axes[-1] is not None
        members = members.sum(axes[-1]) if different else members
        if axes[3] is None:
            draw = Draw(state, numbers.values).stacked(size, alike=not different)
            return apply(x, bias, residual, draw, p, dtype, members), 0
        if different:
            raise RuntimeError("vmap: batched ids need a key, or randomness='same'")
        results = []
        for i, own in enumerate(state.movedim(axes[3], 0).contiguous()):
            b, r = (t if t is None else t[i] for t in (bias, residual))
            results.append(apply(x[i], b, r, Draw(own, numbers.values), p, dtype, members))
        return torch.stack(results) if results else x.to(dtype or x.dtype), 0


class _Opaque:
    """Keeps torch.func from taking a sequence apart."""

    def __init__(self, values: Sequence[int]) -> None:
        self.values = values


def _batch_first(tensor: Any, axis: int | None, size: int, rank: int) -> Any:
    """With the batch axis first, and then rank others."""
    if tensor is None:
        return None
    tensor = tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)
    return tensor[(slice(None), *[None] * (rank + 1 - tensor.ndim))]


def apply(
    x: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    draw: Draw,
    p: float,
    dtype: torch.dtype | None = None,
    members: Tensor | None = None,
) -> Tensor:
    if is_compiling():
        if private.in_transform():
            raise RuntimeError("isodrop cannot be compiled under torch.func: drop fullgraph=True")
        if private.in_dual_level():
            raise RuntimeError(_NO_TANGENT)
        return _operator(x, bias, residual, draw.state, draw.numbers, p, dtype)  # type: ignore[no-any-return]
    if not private.in_transform():
        if torch.is_grad_enabled() or private.in_dual_level():
            return _record(x, bias, residual, draw, p, dtype)
        return _forward(x, bias, residual, draw, p, dtype)
    if private.in_functionalize():
        return private.below_functionalize(
            lambda *t: apply(t[0], t[1], t[2], Draw(t[3], draw.numbers), p, dtype, t[4]),
            *(x, bias, residual, draw.state, members),
        )
    inputs = x, bias, residual, draw.state, _Opaque(draw.numbers), p, dtype, members
    return _Transformed.apply(*inputs)  # type: ignore[no-any-return]


def apply_in_place(x: Tensor, draw: Draw, p: float, members: Tensor | None = None) -> Tensor:
    # Autograd refuses a Function's write only after it is made, so doubtful ones go through copy_.
    if (
        not (is_compiling() or private.operators_are_watched() or private.in_transform())
        and is_plain(x)
        and (draw.state is None or is_plain(draw.state))
        and not (x.requires_grad and (x.is_leaf or private.is_view(x)))
        and not (x.is_inference() or private.in_dual_level())
    ):
        return _DropoutInPlace.apply(x, None, None, draw, p, None)  # type: ignore[no-any-return]
    y = apply(x, None, None, draw, p, None, members)
    if private.in_transform() or is_exporting():  # a functionalized copy_ has no derivative
        return x.fill_(-0.0).add_(y)
    return x.copy_(y)
