"""Attention whose dropout mask is isodrop's."""

from typing import Any, Unpack

import torch
from torch import Tensor

from ..._keys import Key, Placement
from ..._libraries.dtensor import is_dtensor
from .. import _context_parallel, _draw, functional
from . import arguments, operators, sharded
from .problem import Problem


def scaled_dot_product_attention(
    query: Tensor,
    keys: Tensor,
    value: Tensor,
    /,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    key: Key | Tensor | None = None,
    **placement: Unpack[Placement],
) -> Tensor:
    """torch.nn.functional.scaled_dot_product_attention, with isodrop's dropout mask.

    The mask is the one that isodrop.torch.dropout gives a tensor of the attention weights' shape,
    [..., queries, keys]. `key` is the random key, as in that function, so query, keys and value
    must be passed by position. With a dropout_p of 0, the call goes to PyTorch.

    The keywords of isodrop.Placement describe the weights, and decide only which are dropped.
    is_causal and attn_mask refer to the tensors that are passed, as in PyTorch. Under
    context_parallel it attends over the whole sequence, as PyTorch's function does.

    It refuses a dropout_p outside [0, 1], tensors whose shapes, types or devices do not fit
    together, nested tensors, torch.func and forward-mode AD.
    """
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"dropout_p: {dropout_p} is outside [0, 1]")
    tensors, others = (query, keys, value), (attn_mask, dropout_p, is_causal)
    options: dict[str, Any] = {"scale": scale, "enable_gqa": enable_gqa}
    if dropout_p == 0:
        return torch.nn.functional.scaled_dot_product_attention(*tensors, *others, **options)
    if not (placement or is_dtensor(query)) and _context_parallel.splits_plain_tensors():
        query, keys, value = [_context_parallel.as_split(tensor) for tensor in tensors]
        whole: Any = scaled_dot_product_attention(query, keys, value, *others, **options, key=key)
        return whole.to_local()  # type: ignore[no-any-return]
    if key is None and functional.is_taken_over(query, None):
        given = *tensors, *others
        return functional.defer(scaled_dot_product_attention, None, placement, *given, **options)
    problem = arguments.checked(*tensors, *others, scale, enable_gqa)
    draw = _draw.resolve(problem.query, problem.weights_shape, problem.p, key, placement)
    return attend(problem, draw)


def attend(problem: Problem, draw: _draw.Draw) -> Tensor:
    """Computes attention with a Draw that was made for all of the problem's weights.

    For DTensors that is the global tensor of weights, and not this rank's part.
    """
    are_dtensors = [is_dtensor(tensor) for tensor in problem[:4]]
    if not any(are_dtensors):
        return operators.apply(problem, draw)
    if not all(are_dtensors[:3]):
        raise TypeError("query, keys and value must all be DTensors if they or attn_mask have one")
    is_by_context = _context_parallel.is_split(problem.query)
    return (sharded.attend_by_context if is_by_context else sharded.attend)(problem, draw)
