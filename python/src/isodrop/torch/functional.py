"""Replacements for the dropout functions of torch.nn.functional, which store no mask."""

import torch
from torch import Tensor

from . import _autograd, _keys

__all__ = ["bias_dropout_add", "dropout", "dropout2d"]


def _drops(p: float, training: bool) -> bool:
    if not 0 <= p <= 1:
        raise ValueError(f"p: {p} is outside [0, 1]")
    return training and p > 0


def _next_key(
    x: Tensor, bias: Tensor | None = None, residual: Tensor | None = None
) -> _keys.HostKey | Tensor:
    if not isinstance(x, Tensor):
        raise TypeError(f"a {type(x).__name__} is not a tensor")
    if torch._C._are_functorch_transforms_active():
        raise RuntimeError("isodrop does not support vmap or the other transforms of torch.func")
    if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        raise RuntimeError("torch.jit.trace would repeat one mask: use torch.compile or eval()")
    if not _autograd.is_plain(x, bias, residual):
        return _keys.draw_traced(x.device)
    return _keys.for_gpu(_keys.draw(), x.get_device()) if x.is_cuda else _keys.draw()


def _dropout(x: Tensor, p: float, shared_axes: int, inplace: bool) -> Tensor:
    if inplace:
        return _autograd.apply_in_place(x, _next_key(x), p, shared_axes)
    return _autograd.apply(x, None, None, _next_key(x), p, shared_axes)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Drops a share p of the elements to +0, and scales the rest by 1 / (1 - p)."""
    return _dropout(input, p, 0, inplace) if _drops(p, training) else input


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Drops whole channels of an (N, C, H, W) tensor. As in PyTorch, 3 axes mean (N, C, L)."""
    if not _drops(p, training):
        return input
    if input.dim() < 2:
        raise ValueError("input: channel dropout needs a batch axis and a channel axis")
    all_but_two = (1 << input.dim()) - 4
    return _dropout(input, p, all_but_two, inplace)


def bias_dropout_add(
    x: Tensor, bias: Tensor | None, residual: Tensor | None, p: float = 0.5, training: bool = True
) -> Tensor:
    """dropout(x + bias) + residual in one pass. Bias and residual broadcast to the shape of x.

    Mixed types, as under autocast, are first promoted to the widest.
    """
    if not _drops(p, training):
        x = x if bias is None else x + bias
        return x if residual is None else x + residual
    dtype = x.dtype
    for term in (bias, residual):
        dtype = dtype if term is None else torch.promote_types(dtype, term.dtype)
    x = x.to(dtype)
    bias = None if bias is None else bias.to(dtype)
    residual = None if residual is None else residual.to(dtype)
    return _autograd.apply(x, bias, residual, _next_key(x, bias, residual), p, 0)
