"""Step 3 of a call: compute with a Draw's random numbers, as dropout or as a fill.

Dropout has three executors:

- Plain tensors in eager mode go straight to _native.dropout, since the dispatch of a custom
  operator alone takes longer than PyTorch's whole dropout.
- A compiler, a tracer or a dispatch mode gets a custom operator.
- torch.func gets an autograd.Function of its own, which ends in one of the first two.

All compute y = dropout(x + bias) + residual. That is linear in x, bias and residual, so gradients
and tangents are dropout with the same Draw. Throughout, dtype is the type of y, bias and residual,
or None if that is the type of x.
"""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_exporting

from .. import _native
from .._compat import arrays, eager, transforms
from .._keys import MAX_RANK
from .._libraries.dtensor import is_dtensor
from .._libraries.pytorch import require_memory, require_values
from . import _containers
from ._draw import PLAIN, Draw, received

# (draw, p, dtype, terms). terms is what else backward needs: (the type of x if it is not that of y,
# the shape of bias, the shape of residual), or None if none of them applies. A plain tuple is
# quicker to make than a named one.
_Call: TypeAlias = tuple[Draw, float, torch.dtype | None, tuple[Any, Any, Any] | None]


def plain_layouts(*tensors: Tensor | None) -> bytes | None:
    """_native.layouts of the tensors if a call may go straight to _native, and otherwise None.

    It may if all tensors are plain, and no compiler or dispatch mode expects to see an operator.
    """
    is_unwatched = not is_compiling() and _native.all_usual(eager.UNWATCHED)
    return _native.layouts(*tensors) if is_unwatched else None


def dropout(
    x: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    draw: Draw,
    p: float,
    inplace: bool = False,
    members: Tensor | None = None,
) -> Tensor:
    """dropout(x + bias) + residual, with autograd.

    Bias and residual must already have the type of the result. _Transformed explains members.
    """
    if type(x) not in PLAIN and is_dtensor(x):
        local = functools.partial(dropout, p=p)
        y = _containers.on_dtensor(local, x, bias, residual, draw)
        return x.copy_(y) if inplace else y
    if inplace:
        return _apply_in_place(x, (draw, p, None, None), members)
    if (term := residual if bias is None else bias) is None:
        return _apply(x, None, None, (draw, p, None, None), members)
    dtype = None if term.dtype == x.dtype else term.dtype
    return _apply(x, bias, residual, _call(x, bias, residual, draw, p, dtype), members)


def _call(x: Tensor, bias: Any, residual: Any, draw: Draw, p: float, dtype: Any) -> _Call:
    if bias is None and residual is None and dtype is None:
        return draw, p, None, None
    shapes = [None if term is None else term.shape for term in (bias, residual)]
    return draw, p, dtype, (dtype and x.dtype, shapes[0], shapes[1])


def _apply(
    x: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    call: _Call,
    members: Tensor | None = None,
) -> Tensor:
    """Chooses the executor."""
    if is_compiling():
        if eager.in_transform():
            raise RuntimeError("isodrop cannot be compiled under torch.func: drop fullgraph=True")
        if arrays.in_dual_level():
            raise RuntimeError(_NO_TANGENT)
        return _by_operator(x, bias, residual, call)
    if eager.in_transform():
        return _transformed(x, bias, residual, call, members)
    if torch.is_grad_enabled() or arrays.in_dual_level():
        return record(x, bias, residual, call)
    return _native.dropout(x, bias, residual, call)  # type: ignore[no-any-return]


# ---- Eager mode


def _gradients(ctx: Any, dy: Tensor, members: Tensor | None = None) -> tuple[Tensor | None, ...]:
    """The gradients of x, bias and residual, with None for those that autograd does not need."""
    draw, p, _, terms = ctx.call
    x_dtype, bias_shape, residual_shape = terms or (None, None, None)
    needs = ctx.needs_input_grad
    dx = dbias = dresidual = None
    # The bias's gradient is summed before dx is rounded to the type of x.
    if needs[1]:
        dx = _dropped_gradient(dy, (draw, p, None, None), members)
        dbias = _summed(dx, bias_shape)
        dx = dx if x_dtype is None else dx.to(x_dtype)
    elif needs[0]:
        dx = _dropped_gradient(dy, _call(dy, None, None, draw, p, x_dtype), members)
    if needs[2]:
        dresidual = _summed(dy, residual_shape)
    return dx if needs[0] else None, dbias, dresidual


def _dropped_gradient(dy: Tensor, call: _Call, members: Tensor | None) -> Tensor:
    if dy.layout is torch.strided:
        return _apply(dy, None, None, call, members)
    dx = _apply(dy.to_dense(), None, None, call, members)
    return dx.sparse_mask(dy.coalesce()) if dy.is_sparse else dx  # as a sparse optimizer expects


def _summed(gradient: Tensor, shape: Any) -> Tensor:
    dense = gradient if gradient.layout is torch.strided else gradient.to_dense()
    return dense.sum_to_size(shape)


def _tangent(ctx: Any, tangents: Sequence[Any], members: Tensor | None = None) -> Tensor:
    x, bias, residual = tangents[:3]
    return _apply(x, bias, residual, _call(x, bias, residual, *ctx.call[:3]), members)


class _Dropout(torch.autograd.Function):
    forward = staticmethod(_native.forward)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        """Compiled autograd traces this.

        Eager mode calls _native's backward, which comes here only for the cases that it cannot
        handle.
        """
        return *_gradients(ctx, dy), None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        return _tangent(ctx, tangents)


def _by_operator(x: Tensor, bias: Tensor | None, residual: Tensor | None, call: _Call) -> Tensor:
    draw, p, dtype = call[:3]
    return _operator(x, bias, residual, draw.state, draw.numbers, p, dtype)  # type: ignore[no-any-return]


_native_backward = _native.set_up(
    PLAIN,
    torch.empty_like,
    arrays.raw_stream,
    _by_operator,
    _Dropout.backward,
    eager.UNWATCHED,
    ((torch.is_grad_enabled, False), *eager.UNWATCHED, *eager.UNTRANSFORMED),
)
# record(x, bias, residual, call) is dropout with autograd, for eager code outside torch.func.
record = eager.bare_apply(_Dropout, _native_backward)


class _DropoutInPlace(_Dropout):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Any, residual: Any, call: Any) -> Tensor:
        ctx.call = call
        ctx.mark_dirty(x)
        _native.launch("dropout_train", call[0], (call[1],), [x, x])
        return x


def _apply_in_place(x: Tensor, call: _Call, members: Tensor | None) -> Tensor:
    # Autograd refuses an illegal write by a Function only after the tensor has been changed. So any
    # write that might be illegal, such as one to a leaf, goes through copy_, which checks first.
    if (
        plain_layouts(x, call[0].state)
        and not (x.requires_grad and (x.is_leaf or eager.is_view(x)))
        and not (x.is_inference() or arrays.in_dual_level() or eager.in_transform())
    ):
        return _DropoutInPlace.apply(x, None, None, call)  # type: ignore[no-any-return]
    y = _apply(x, None, None, call, members)
    if eager.in_transform() or is_exporting():  # a functionalized copy_ has no derivative
        return x.fill_(-0.0).add_(y)
    return x.copy_(y)


# ---- Traced code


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
    if arrays.in_dual_level() and eager.tangents_are_visible():
        raise RuntimeError(_NO_TANGENT)
    for tensor in (x, bias, residual, state):
        if tensor is not None:
            require_memory(tensor)
    draw, y = received(state, numbers, p), torch.empty_like(x, dtype=dtype)
    if bias is None and residual is None:
        _native.launch("dropout_train", draw, (p,), [x, y])
    else:
        _native.launch("bias_dropout_add", draw, (p,), [x, bias, residual, y])
    return y


@_operator.register_fake
def _(x: Tensor, *others: Any) -> Tensor:
    require_values(x.device, *others[:3])
    return torch.empty_like(x, dtype=others[-1])


# Forward-mode AD is refused, since a custom operator would lose the tangent with no error.
_NO_TANGENT = "isodrop does not support forward-mode AD in compiled or traced code: run it eagerly"

# Programs that were exported with isodrop 1.0 name this operator.
torch.library.define(
    "isodrop::dropout",
    "(Tensor x, Tensor? bias, Tensor? residual, Tensor key, float p, SymInt shared_axes) -> Tensor",
)
torch.library.impl(
    "isodrop::dropout",
    "CompositeImplicitAutograd",
    lambda x, bias, rest, key, p, axes: _operator(x, bias, rest, key, (0, 0, 0, 0, axes), p, None),
)


def _remember_operator(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    x, bias, residual, state, numbers, p, dtype = inputs[:7]
    ctx.call = _call(x, bias, residual, Draw(state, numbers), p, dtype)


_operator.register_autograd(
    lambda ctx, dy: (*_gradients(ctx, dy), None, None, None, None), setup_context=_remember_operator
)


# ---- torch.func


def _transformed(
    x: Tensor, bias: Tensor | None, residual: Tensor | None, call: _Call, members: Tensor | None
) -> Tensor:
    def call_with(state: Tensor | None) -> _Call:
        return Draw(state, call[0].numbers), *call[1:]

    tensors = x, bias, residual, call[0].state, members
    if not transforms.in_functionalize():
        return _Transformed.apply(*tensors, call_with)  # type: ignore[no-any-return]
    return transforms.below_functionalize(
        lambda *t: _apply(t[0], t[1], t[2], call_with(t[3]), t[4]), *tensors
    )


class _Transformed(torch.autograd.Function):
    """Dropout for torch.func, which must get every tensor as an argument, also Draw.state.

    members is None, or an empty tensor that carries vmap's `randomness`: it is batched at each
    level of vmap whose members must get different masks. call_with(state) rebuilds the _Call.
    """

    @staticmethod
    def forward(x: Any, bias: Any, residual: Any, state: Any, members: Any, call_with: Any) -> Any:
        return _native.dropout(x, bias, residual, call_with(state))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
        state, ctx.members, call_with = inputs[3:]
        ctx.call = call_with(state)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        return *_gradients(ctx, dy, ctx.members), None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        return _tangent(ctx, tangents, ctx.members)

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], *inputs: Any) -> tuple[Tensor, int]:
        x, bias, residual, state, members, call_with = inputs
        draw, p, dtype, _ = call_with(state)
        size, rank = info.batch_size, x.ndim - (axes[0] is not None)
        if rank >= MAX_RANK:
            raise ValueError(f"isodrop takes at most {MAX_RANK} axes with vmap's: flatten some")
        terms = zip((x, bias, residual), axes[:3], strict=True)
        x, bias, residual = (_batch_first(term, axis, size, rank) for term, axis in terms)
        different = axes[4] is not None
        members = members.sum(axes[4]) if different else members
        if axes[3] is None:
            draw = draw.stacked(size, alike=not different)
            return _apply(x, bias, residual, _call(x, bias, residual, draw, p, dtype), members), 0
        if different:
            raise RuntimeError("vmap: batched ids need a key, or randomness='same'")
        results = []
        for i, own in enumerate(state.movedim(axes[3], 0).contiguous()):
            b, r = (t if t is None else t[i] for t in (bias, residual))
            results.append(_apply(x[i], b, r, _call(x, b, r, *call_with(own)[:3]), members))
        return torch.stack(results) if results else x.to(dtype or x.dtype), 0


def _batch_first(tensor: Any, axis: int | None, size: int, rank: int) -> Any:
    """Brings vmap's axis to the front, and adds axes of length 1 until `rank` axes follow it."""
    if tensor is None:
        return None
    tensor = tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)
    return tensor[(slice(None), *[None] * (rank + 1 - tensor.ndim))]


# ---- Fills


def fill(
    like: Tensor,
    first: Tensor | None,
    second: Tensor | None,
    draw: Draw,
    name: str,
    scalars: Sequence[float],
    dtype: torch.dtype | None = None,
    inplace: bool = False,
) -> Tensor:
    """The values of one of the C library's distributions, such as "uniform" or "mask".

    scalars are the distribution's parameters, in the C function's order. first and second are
    tensors for parameters that vary by element, such as Poisson's rates, and replace those scalars.
    The result has the shape of like, and by default its type. It has no gradient.
    """
    if type(like) not in PLAIN and is_dtensor(like):
        local = functools.partial(fill, name=name, scalars=scalars, dtype=dtype)
        values = _containers.on_dtensor(local, like.detach(), first, second, draw)
    elif plain_layouts(like, first, second, draw.state) and not eager.in_transform():
        is_recorded = (like.requires_grad and torch.is_grad_enabled()) or arrays.in_dual_level()
        if inplace and dtype in (None, like.dtype) and not (is_recorded or like.is_inference()):
            return overwrite(like, first, second, draw, name, scalars)
        values = _launched(torch.empty_like(like, dtype=dtype), first, second, draw, name, scalars)
    else:
        tensors = [t if t is None else t.detach() for t in (like, first, second)]
        integers = [number for number in scalars if not isinstance(number, float)]
        reals = scalars[len(integers) :]  # every call has its integers first
        values = _filled(*tensors, draw.state, draw.numbers, name, integers, reals, dtype)
    return like.copy_(values) if inplace else values


def overwrite(
    out: Tensor, first: Any, second: Any, draw: Draw, name: str, scalars: Sequence[float]
) -> Tensor:
    """As fill with inplace, but only for plain tensors and a write that needs no gradient."""
    torch.autograd.graph.increment_version(out)
    return _launched(out, first, second, draw, name, scalars)


def _launched(
    out: Tensor, first: Any, second: Any, draw: Draw, name: str, scalars: Sequence[float]
) -> Tensor:
    _native.launch(name, draw, tuple(scalars), [t for t in (first, second, out) if t is not None])
    return out


@torch.library.custom_op("isodrop::fill", mutates_args=())
def _filled(
    like: Tensor,
    first: Tensor | None,
    second: Tensor | None,
    state: Tensor | None,
    numbers: Sequence[int],
    name: str,
    integers: Sequence[int],
    reals: Sequence[float],
    dtype: torch.dtype | None,
) -> Tensor:
    out, draw = torch.empty_like(like, dtype=dtype), received(state, numbers, 0.0)
    return _launched(out, first, second, draw, name, (*integers, *reals))


_filled.register_fake(lambda like, *others: torch.empty_like(like, dtype=others[-1]))


def choose(logits: Tensor, draw: Draw) -> Tensor:
    """For each row, the index of an entry chosen with the chances softmax(logits).

    A row with a NaN, plus infinity or nothing to choose gives -1.
    """
    run = _chosen if plain_layouts(logits, draw.state) else _choice_operator
    return run(logits, draw.state, draw.numbers)


def _chosen(logits: Tensor, state: Tensor | None, numbers: Sequence[int]) -> Tensor:
    out = _room_for_choices(logits)
    _native.launch("categorical", received(state, numbers, 0.0), (1.0,), [None, None, logits, out])
    return out


def _room_for_choices(logits: Tensor, *_: object) -> Tensor:
    return logits.new_empty(logits.shape[:-1], dtype=torch.int64)


_choice_operator = torch.library.custom_op("isodrop::choose", _chosen, mutates_args=())
_choice_operator.register_fake(_room_for_choices)
