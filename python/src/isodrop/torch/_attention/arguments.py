"""Checks the arguments of PyTorch's attention, and brings them into one form."""

import math
import operator
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor

from ..._compat import arrays, eager
from ..._libraries.base import derives_from
from .._ops import plain_layouts
from .._variants import broadcasts, require_tensor
from .problem import Problem, keep, kept


def _autocast_type(query: Tensor) -> torch.dtype | None:
    kind = "cuda" if query.is_cuda else query.device.type
    is_on = kind != "meta" and torch.is_autocast_enabled(kind)
    return torch.get_autocast_dtype(kind) if is_on else None


def _cast(tensor: Tensor, dtype: torch.dtype | None) -> Tensor:
    stays = dtype is None or tensor.dtype in (dtype, torch.float64)
    return tensor if stays or not tensor.is_floating_point() else tensor.to(dtype)


def _same_leading_axes(query: Tensor, keys: Tensor, value: Tensor, grouped: bool) -> list[Tensor]:
    """Broadcasts the axes before the last two.

    With grouped queries, keys and value keep their smaller number of heads if both have the same
    number. Otherwise their heads are repeated to match the query's.
    """
    tensors = [query, keys, value]
    shapes = [list(t.shape[:-2]) for t in tensors]
    if grouped:
        if not all(shapes) or any(s[-1] == 0 or shapes[0][-1] % s[-1] for s in shapes[1:]):
            raise ValueError("enable_gqa: the heads of keys and value must divide the query's")
        heads = shapes[0][-1]
        if shapes[1][-1] != shapes[2][-1]:
            tensors[1:] = [t.repeat_interleave(heads // t.shape[-3], -3) for t in tensors[1:]]
        shapes = [shape[:-1] for shape in shapes]
    try:
        leading = torch.broadcast_shapes(*shapes)
    except RuntimeError:
        given = ", ".join(str(tuple(t.shape)) for t in tensors)
        raise ValueError(
            f"the leading axes of query, keys and value do not broadcast: {given}. "
            "Fewer heads for keys and value need enable_gqa=True"
        ) from None
    wanted = [(*leading, *t.shape[-3 if grouped else -2 :]) for t in tensors]
    return [t if t.shape == s else t.expand(s) for t, s in zip(tensors, wanted, strict=True)]


def _checked_mask(mask: Tensor, query: Tensor, shape: tuple[int, ...]) -> Tensor:
    if mask.dtype not in (torch.bool, torch.float32, query.dtype):
        raise TypeError(f"attn_mask: {mask.dtype} is not bool, float32 or the query's type")
    if mask.device != query.device:
        raise ValueError("attn_mask: it is on another device than the query")
    if not broadcasts(mask.shape, shape):
        raise ValueError(f"attn_mask: {tuple(mask.shape)} does not broadcast to weights of {shape}")
    return mask if mask.dim() == len(shape) else mask[(None,) * (len(shape) - mask.dim())]


def _in_form(
    query: Tensor, keys: Tensor, value: Tensor, mask: Tensor | None, grouped: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    for tensor in (query, keys, value) if mask is None else (query, keys, value, mask):
        require_tensor(tensor)
        if tensor.is_nested:
            raise TypeError("isodrop's attention takes no nested tensors: pad them, with a mask")
    dtype = _autocast_type(query)
    query, keys, value = _cast(query, dtype), _cast(keys, dtype), _cast(value, dtype)
    if not query.is_floating_point() or not query.dtype == keys.dtype == value.dtype:
        types = f"{query.dtype}, {keys.dtype} and {value.dtype}"
        raise TypeError(f"query, keys and value need one float type, but have {types}")
    if not query.device == keys.device == value.device:
        raise ValueError("query, keys and value are on different devices")
    if min(query.dim(), keys.dim(), value.dim()) < 2:
        raise ValueError("query, keys and value need at least two axes")
    if query.shape[-1] != keys.shape[-1]:
        raise ValueError(f"keys: vectors of size {keys.shape[-1]} for queries of {query.shape[-1]}")
    if keys.shape[-2] != value.shape[-2]:
        raise ValueError(f"value: {value.shape[-2]} vectors for {keys.shape[-2]} keys")
    if not query.shape[:-2] == keys.shape[:-2] == value.shape[:-2]:
        query, keys, value = _same_leading_axes(query, keys, value, grouped)
    if mask is not None:
        mask = _checked_mask(_cast(mask, dtype), query, (*query.shape[:-1], keys.shape[-2]))
    return query, keys, value, mask


def circumstances(
    query: Tensor,
    mask: Tensor | None,
    p: float,
    is_causal: bool,
    scale: float | None,
    grouped: bool,
) -> Hashable:
    """A cache key: what besides the tensors' layouts decides how a call is checked and computed."""
    options = float(p), bool(is_causal), None if scale is None else float(scale), bool(grouped)
    is_learned = mask is not None and mask.requires_grad
    return options, is_learned, _autocast_type(query), arrays.in_dual_level()


def checked(
    query: Tensor,
    keys: Tensor,
    value: Tensor,
    mask: Tensor | None,
    p: float,
    is_causal: bool,
    scale: float | None,
    grouped: bool,
) -> Problem:
    if eager.in_transform() or arrays.in_dual_level():
        raise RuntimeError("isodrop's attention supports neither torch.func nor forward-mode AD")
    bias: Any = None
    # causal_lower_right and causal_upper_left return a CausalBias. It is recognized by its name,
    # since its module is slow to import.
    if mask is not None and derives_from(type(mask), "torch", "CausalBias"):
        bias, mask = mask, None
    given = query, keys, value, mask
    layouts = plain_layouts(*given)
    kind = layouts and isinstance(query, Tensor) and (layouts, _autocast_type(query), grouped)
    if not (kind and kind in kept):
        query, keys, value, mask = in_form = _in_form(*given, grouped)
        if kind and all(map(operator.is_, given, in_form)):
            keep(kind, True)
    diagonal = 0 if is_causal else None
    if bias is not None:
        lengths = query.shape[-2], keys.shape[-2]
        if is_causal or (bias.seq_len_q, bias.seq_len_kv) != lengths:
            raise ValueError(f"attn_mask: a causal bias needs lengths {lengths}, and no is_causal")
        diagonal = lengths[1] - lengths[0] if bias.variant.name == "LOWER_RIGHT" else 0
    if scale is None:
        scale = 1 / math.sqrt(max(query.shape[-1], 1))
    return Problem(query, keys, value, mask, diagonal, float(scale), float(p))
