"""Alpha dropout and mixed types, each brought into the form that _ops.dropout takes."""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .._libraries.dtensor import is_dtensor
from . import _containers, _ops
from ._draw import Draw

_SELU_FLOOR = 1.7580993408473766  # SELU tends to minus this, which alpha dropout drops to


def alpha_dropout(
    x: Tensor,
    bias: None,
    residual: None,
    draw: Draw,
    p: float,
    inplace: bool = False,
    members: Tensor | None = None,
) -> Tensor:
    """gain * (x where kept, else -floor) + gain * floor * p, which keeps mean 0 and variance 1.

    That equals dropout(x * scale + shift) - shift, so one call of _ops.dropout computes it. The
    arguments are those of _ops.dropout.
    """
    if not x.is_floating_point():
        raise TypeError(f"input: {x.dtype} is not a float type")
    if is_dtensor(x):
        y = _containers.on_dtensor(functools.partial(alpha_dropout, p=p), x, None, None, draw)
    else:
        gain = 1 / math.sqrt((_SELU_FLOOR**2 * p + 1) * (1 - p)) if p < 1 else 0.0
        scale = gain * (1 - p)
        shift = torch.full((), _SELU_FLOOR * scale, dtype=x.dtype, device=x.device)
        y = _ops.dropout(x * scale, shift, 0 - shift, draw, p, False, members)
    return x.copy_(y) if inplace else y


def require_tensor(x: object) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(f"a {type(x).__name__} is not a tensor")


def broadcasts(shape: Sequence[int], to: Sequence[int]) -> bool:
    lengths = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(own == length or own == 1 for own, length in lengths)


def promoted(
    x: Tensor, bias: Tensor | None, residual: Tensor | None, widens: bool
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Checks x, bias and residual, and converts them to the widest of their types.

    widens says that the fused kernel will get them. That kernel reads a 16-bit x and writes float32
    by itself, so x is not converted in that case.
    """
    require_tensor(x)
    dtype = x.dtype
    for name, term in (("bias", bias), ("residual", residual)):
        if term is not None:
            require_tensor(term)
            if widens and is_dtensor(term) and not is_dtensor(x):
                raise TypeError("a DTensor beside a plain x: make all or none of them DTensors")
            dtype = torch.promote_types(dtype, term.dtype)
            if not (x.is_nested or broadcasts(term.shape, x.shape)):
                raise ValueError(f"{name}: {(*term.shape,)} does not broadcast to {(*x.shape,)}")
    stays = widens and dtype == torch.float32 and x.dtype in (torch.float16, torch.bfloat16)
    return (
        x if stays or x.dtype == dtype else x.to(dtype),
        bias if bias is None or bias.dtype == dtype else bias.to(dtype),
        residual if residual is None or residual.dtype == dtype else residual.to(dtype),
    )
