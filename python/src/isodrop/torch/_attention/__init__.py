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
    """PyTorch's attention, with the mask that dropout gives its [..., query, key] weights.

    The key and the placement are those of dropout, and refer to the weights. They decide only what
    is dropped: is_causal and attn_mask refer to the given tensors, as in PyTorch. Under
    context_parallel, as PyTorch's function does, it attends over the whole sequence.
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
    """Runs a draw that was made for the whole of the problem's weights."""
    are_dtensors = [is_dtensor(tensor) for tensor in problem[:4]]
    if not any(are_dtensors):
        return operators.apply(problem, draw)
    if not all(are_dtensors[:3]):
        raise TypeError("query, keys and value must all be DTensors if they or attn_mask have one")
    is_by_context = _context_parallel.is_split(problem.query)
    return (sharded.attend_by_context if is_by_context else sharded.attend)(problem, draw)
