"""Replacements for the dropout functions of torch.nn.functional, which store no mask.

Each also takes a key, and the keywords of isodrop.Placement. A key is an isodrop.Key, or 3 int64
values in a tensor: seed, subsequence and offset. With none, PyTorch's CPU generator gives one.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, Unpack

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.overrides import handle_torch_function

from .. import _torch_private as private
from .._dtensor import TensorPlace, is_dtensor
from .._keys import MAX_RANK, Key, Placement
from . import _autograd, _containers, _draws, _shortcut

__all__ = [
    "alpha_dropout",
    "bias_dropout_add",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
    "mask",
]

AnyKey: TypeAlias = Key | Tensor | None

_SELU_FLOOR = 1.7580993408473766  # SELU tends to minus this, which alpha dropout drops to


def _drops(p: float, training: bool) -> bool:
    if not 0 <= p <= 1:
        raise ValueError(f"p: {p} is outside [0, 1]")
    return training and p > 0


def _is_overridden(x: Any, key: AnyKey) -> bool:
    """As PyTorch's functions do, those with no key defer to a mode, a subclass or an fx proxy."""
    return private.has_torch_function(x) and (key is None or not isinstance(x, Tensor))


def _defer(
    function: Callable[..., Tensor], key: AnyKey, placement: Placement, *args: Any, **kwargs: Any
) -> Tensor:
    if key is not None:
        kwargs["key"] = key
    return handle_torch_function(function, args[:1], *args, **kwargs, **placement)  # type: ignore[no-any-return]


def _require_tensor(x: Any) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(f"a {type(x).__name__} is not a tensor")


def _drop(
    x: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    p: float,
    key: AnyKey,
    placement: Placement,
    inplace: bool = False,
    dtype: torch.dtype | None = None,
) -> Tensor:
    _require_tensor(x)
    if _containers.is_container(x):
        drop = functools.partial(_drop, p=p, key=key, dtype=dtype)
        y = _containers.on_parts(drop, x, bias, residual, placement)
        return x.copy_(y) if inplace else y
    if is_dtensor(bias) or is_dtensor(residual):
        raise TypeError("a DTensor beside a plain x: make all or none of them DTensors")
    # The compiler takes no sparse tensor, and refuses to read a layout in a Function's backward.
    if not is_dynamo_compiling() and x.layout != torch.strided:
        raise RuntimeError(f"isodrop needs a dense tensor, not {x.layout}: use to_dense()")
    if x.ndim > MAX_RANK:
        raise ValueError(f"isodrop takes at most {MAX_RANK} axes: flatten some of the {x.ndim}")
    members = None
    if key is None and private.in_transform():
        # Draws nothing, but obeys vmap's randomness: it is refused, batched or left as it is.
        members = torch.randint(1, (0,), device="cpu")
    traced = type(x) not in _autograd.PLAIN and not private.in_transform()
    p = float(p)  # a tensor could change before backward
    draw = _draws.resolve(x.shape, x.device, p, key, placement, traced)
    if inplace:
        return _autograd.apply_in_place(x, draw, p, members)
    return _autograd.apply(x, bias, residual, draw, p, dtype, members)


def _by_channel(x: Tensor, channel_axis: int, placement: Placement) -> Placement:
    """Adds every axis after the channels to the shared ones."""
    if x.ndim <= channel_axis:
        raise ValueError("input: channel dropout needs a channel axis, after any batch axis")
    shared = TensorPlace([1] * x.ndim, placement.get("shared_axes", ())).shared
    axes = [axis for axis in range(x.ndim) if axis > channel_axis or shared >> axis & 1]
    return {**placement, "shared_axes": axes}


def _alpha(x: Tensor, p: float, key: AnyKey, placement: Placement, inplace: bool) -> Tensor:
    """gain * (x where kept, else -floor) + gain * floor * p, which keeps mean 0 and variance 1.

    Shifted by the floor, that is plain dropout.
    """
    _require_tensor(x)
    p = float(p)
    gain = 1 / math.sqrt((_SELU_FLOOR**2 * p + 1) * (1 - p)) if p < 1 else 0.0
    scale = gain * (1 - p)

    def drop(part: Tensor, *_: None, placement: Placement) -> Tensor:
        if not part.is_floating_point():
            raise TypeError(f"input: {part.dtype} is not a float type")
        shift = torch.full((), _SELU_FLOOR * scale, dtype=part.dtype, device=part.device)
        return _drop(part * scale, shift, 0 - shift, p, key, placement)

    y = _containers.on_parts(drop, x, None, None, placement)
    return x.copy_(y) if inplace else y


def dropout(
    input: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    key: AnyKey = None,
    **placement: Unpack[Placement],
) -> Tensor:
    """Drops a share p of the elements to +0, and scales the rest by 1 / (1 - p)."""
    if _is_overridden(input, key):
        return _defer(dropout, key, placement, input, p=p, training=training, inplace=inplace)
    if not _drops(p, training):
        return input
    if key is None and not (placement or inplace or is_dynamo_compiling()):
        y = _shortcut.dropout(input, float(p))
        if y is not None:
            return y
    return _drop(input, None, None, p, key, placement, inplace)


def dropout1d(
    input: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    key: AnyKey = None,
    **placement: Unpack[Placement],
) -> Tensor:
    """Drops whole channels of an (N, C, L) or (C, L) tensor."""
    if _is_overridden(input, key):
        return _defer(dropout1d, key, placement, input, p=p, training=training, inplace=inplace)
    if not _drops(p, training):
        return input
    if input.ndim not in (2, 3):
        raise ValueError(f"input: dropout1d takes (N, C, L) or (C, L), not {input.ndim} axes")
    placement = _by_channel(input, input.ndim - 2, placement)
    return _drop(input, None, None, p, key, placement, inplace)


def dropout2d(
    input: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    key: AnyKey = None,
    **placement: Unpack[Placement],
) -> Tensor:
    """Drops whole channels of an (N, C, H, W) tensor. As in PyTorch, 3 axes mean (N, C, L)."""
    if _is_overridden(input, key):
        return _defer(dropout2d, key, placement, input, p=p, training=training, inplace=inplace)
    if not _drops(p, training):
        return input
    placement = _by_channel(input, 1, placement)
    return _drop(input, None, None, p, key, placement, inplace)


def dropout3d(
    input: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    key: AnyKey = None,
    **placement: Unpack[Placement],
) -> Tensor:
    """Drops whole channels of an (N, C, D, H, W) or (C, D, H, W) tensor."""
    if _is_overridden(input, key):
        return _defer(dropout3d, key, placement, input, p=p, training=training, inplace=inplace)
    if not _drops(p, training):
        return input
    placement = _by_channel(input, 1 if input.ndim == 5 else 0, placement)
    return _drop(input, None, None, p, key, placement, inplace)


def alpha_dropout(
    input: Tensor,
    p: float = 0.5,
    training: bool = False,
    inplace: bool = False,
    *,
    key: AnyKey = None,
    **placement: Unpack[Placement],
) -> Tensor:
    """Dropout for SELU networks, which keeps a mean of 0 and a variance of 1."""
    if _is_overridden(input, key):
        return _defer(alpha_dropout, key, placement, input, p=p, training=training, inplace=inplace)
    if not _drops(p, training):
        return input
    return _alpha(input, p, key, placement, inplace)


def feature_alpha_dropout(
    input: Tensor,
    p: float = 0.5,
    training: bool = False,
    inplace: bool = False,
    *,
    key: AnyKey = None,
    **placement: Unpack[Placement],
) -> Tensor:
    """alpha_dropout of whole channels of an (N, C, ...) tensor."""
    if _is_overridden(input, key):
        return _defer(
            feature_alpha_dropout, key, placement, input, p=p, training=training, inplace=inplace
        )
    if not _drops(p, training):
        return input
    placement = _by_channel(input, 1, placement)
    return _alpha(input, p, key, placement, inplace)


def _check_broadcast(name: str, term: Tensor, x: Tensor) -> None:
    lengths = zip(reversed(term.shape), reversed(x.shape), strict=False)
    if term.ndim > x.ndim or any(own != length and own != 1 for own, length in lengths):
        raise ValueError(f"{name}: {tuple(term.shape)} does not broadcast to {tuple(x.shape)}")


def bias_dropout_add(
    x: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    p: float = 0.5,
    training: bool = True,
    *,
    key: AnyKey = None,
    **placement: Unpack[Placement],
) -> Tensor:
    """dropout(x + bias) + residual in one pass. Bias and residual broadcast to the shape of x.

    Of mixed types, as under autocast, the result has the widest.
    """
    if _is_overridden(x, key):
        return _defer(bias_dropout_add, key, placement, x, bias, residual, p=p, training=training)
    drops = _drops(p, training)
    _require_tensor(x)
    dtype = x.dtype
    for name, term in (("bias", bias), ("residual", residual)):
        if term is not None:
            _require_tensor(term)
            dtype = torch.promote_types(dtype, term.dtype)
            if not x.is_nested:
                _check_broadcast(name, term, x)
    bias = bias if bias is None or bias.dtype == dtype else bias.to(dtype)
    residual = residual if residual is None or residual.dtype == dtype else residual.to(dtype)
    if drops and not x.is_nested:
        if dtype == torch.float32 and x.dtype in (torch.float16, torch.bfloat16):
            return _drop(x, bias, residual, p, key, placement, dtype=dtype)
        return _drop(x if x.dtype == dtype else x.to(dtype), bias, residual, p, key, placement)
    y = x.to(dtype) if bias is None else x.to(dtype) + bias
    y = _drop(y, None, None, p, key, placement) if drops else y
    return y if residual is None else y + residual


def mask(
    shape: Sequence[int],
    p: float,
    *,
    key: AnyKey = None,
    device: torch.device | str | None = None,
    **placement: Unpack[Placement],
) -> Tensor:
    """True where dropout, with the same key and placement, keeps an element of this shape."""
    _drops(p, True)
    ones = torch.ones((), dtype=torch.bfloat16, device=device)
    return (
        _drop(ones.expand(TensorPlace.integers("shape", shape)), None, None, p, key, placement) != 0
    )


def refuse_script() -> None:
    raise RuntimeError("torch.jit.script cannot compile isodrop: use torch.compile or torch.export")


for _name in __all__:
    globals()[_name].__prepare_scriptable__ = refuse_script
