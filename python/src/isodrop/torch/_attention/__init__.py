"""Attention whose dropout mask is isodrop's."""

from typing import Any, Unpack

import torch
from torch import Tensor
from torch.overrides import handle_torch_function

from ... import _torch_private as private
from ..._dtensor import is_dtensor
from ..._keys import Key, Placement
from .. import _context_parallel, _draws
from .._autograd import PLAIN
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
    tensors = query, keys, value
    options: dict[str, Any] = {"scale": scale, "enable_gqa": enable_gqa}
    if dropout_p == 0:
        attend = torch.nn.functional.scaled_dot_product_attention
        return attend(*tensors, attn_mask, 0.0, is_causal, **options)
    if not (placement or is_dtensor(query)) and _context_parallel.splits_plain_tensors():
        query, keys, value = [_context_parallel.as_split(tensor) for tensor in tensors]
        whole: Any = scaled_dot_product_attention(
            query, keys, value, attn_mask, dropout_p, is_causal, **options, key=key
        )
        return whole.to_local()  # type: ignore[no-any-return]
    if key is None and private.has_torch_function(query):  # as in a converted model
        given = *tensors, attn_mask, dropout_p, is_causal
        return handle_torch_function(
            scaled_dot_product_attention, (query,), *given, **options, **placement
        )
    if private.in_transform() or private.in_dual_level():
        raise RuntimeError("isodrop's attention supports neither torch.func nor forward-mode AD")
    is_split = _context_parallel.is_split(query)
    if is_split and key is None:  # a rank's blocks of queries are calls of their own, with one key
        drawn = _draws.generator_key(query.device, float(dropout_p), _draws.is_traced())
        key = drawn if isinstance(drawn, Tensor) else Key(*drawn)

    def local(problem: Problem, placement: Placement) -> Tensor:
        traced = type(problem.query) not in PLAIN
        shape = problem.weights_shape
        draw = _draws.resolve(shape, query.device, problem.p, key, placement, traced)
        return operators.apply(problem, draw)

    problem = arguments.checked(*tensors, attn_mask, dropout_p, is_causal, scale, enable_gqa)
    if is_split:
        return sharded.attend_by_context(local, problem, placement)
    if is_dtensor(query) or is_dtensor(keys) or is_dtensor(value) or is_dtensor(problem.mask):
        return sharded.attend(local, problem, placement)
    return local(problem, placement)
