"""Attention for autograd and the compiler, and the choice between its two implementations.

Plain tensors bypass the custom operators, whose dispatch takes longer than a small kernel.
"""

import functools
import importlib.util
import os
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ... import _torch_private as private
from .._autograd import is_plain
from .._draws import Draw, received
from . import blocks
from .problem import Dropout, Problem, empty_like


@functools.cache
def _runs_kernels(device: torch.device) -> bool:
    return (
        device.type == "cuda"
        and (torch.version.hip is not None or torch.cuda.get_device_capability(device) >= (8, 0))
        and importlib.util.find_spec("triton") is not None
        and os.environ.get("ISODROP_FUSED_ATTENTION") != "0"
        and _late("trial").compiles_for(device)
    )


def is_fused(problem: Problem) -> bool:
    query, shape, of_value = problem.query, problem.query.shape, problem.value.shape
    return (
        query.dtype in (torch.float16, torch.bfloat16)
        and _runs_kernels(query.device)
        and len(shape) <= 4
        and 0 < shape[-1] <= 128
        and 0 < of_value[-1] <= 128
        and query.numel() > 0
        # So that the strides of the results stay within the limit that tiles.py explains.
        and 0 < of_value[-2] < 2**23
        and (len(shape) < 4 or shape[1] < 2**16)
        and 2**-60 < problem.scale < 2**60  # the highest product must be the highest score
    )


def are_plain(*tensors: Tensor | None) -> bool:
    if torch.compiler.is_compiling() or private.operators_are_watched():
        return False
    return all(map(is_plain, [tensor for tensor in tensors if tensor is not None]))


@functools.cache
def _late(name: str) -> Any:
    """A module that imports Triton."""
    return importlib.import_module(f".{name}", __package__)


def _dropout(problem: Problem, state: Tensor | None, numbers: Sequence[int]) -> Dropout:
    return Dropout(problem, received(state, numbers, problem.p))


def results(query: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
    """The output, and the statistics that the kernels keep for backward."""
    statistics = query.new_empty((*query.shape[:-2], 2, query.shape[-2]), dtype=torch.float32)
    return empty_like(query, value.shape[-1]), statistics


def _forward(
    query: Tensor,
    keys: Tensor,
    value: Tensor,
    mask: Tensor | None,
    diagonal: int | None,
    scale: float,
    p: float,
    state: Tensor | None,
    numbers: Sequence[int],
) -> tuple[Tensor, Tensor]:
    problem = Problem(query, keys, value, mask, diagonal, scale, p)
    dropout = _dropout(problem, state, numbers)
    out, statistics = results(query, value)
    if is_fused(problem):
        _late("fused").forward(problem, dropout, out, statistics)
    else:
        with torch.no_grad(), torch.autocast(query.device.type, enabled=False):
            blocks.forward(problem, dropout, out)
            statistics.zero_()
    return out, statistics


def _backward(
    query: Tensor,
    keys: Tensor,
    value: Tensor,
    mask: Tensor | None,
    diagonal: int | None,
    scale: float,
    p: float,
    state: Tensor | None,
    numbers: Sequence[int],
    out: Tensor | None,
    statistics: Tensor | None,
    dout: Tensor,
    mask_needs_grad: bool,
) -> list[Tensor]:
    """Without the forward pass's results it goes by blocks, which autograd can follow."""
    problem = Problem(query, keys, value, mask, diagonal, scale, p)
    dropout = _dropout(problem, state, numbers)
    if out is not None and statistics is not None and is_fused(problem):
        found = _late("fused").backward(problem, dropout, out, statistics, dout, mask_needs_grad)
    else:
        with torch.autocast(query.device.type, enabled=False):
            found = blocks.backward(problem, dropout, dout, mask_needs_grad)
    return [gradient for gradient in found if gradient is not None]


_forward_operator = torch.library.custom_op("isodrop::attention", _forward, mutates_args=())
_backward_operator = torch.library.custom_op(
    "isodrop::attention_backward", _backward, mutates_args=()
)


@_forward_operator.register_fake
def _(query: Tensor, keys: Tensor, value: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return results(query, value)


@_backward_operator.register_fake
def _(*inputs: Any) -> list[Tensor]:
    mask, mask_needs_grad = inputs[3], inputs[-1]
    return [
        *map(empty_like, inputs[:3]),
        *([mask.new_empty(mask.shape)] if mask_needs_grad else []),
    ]


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *tensors, diagonal, scale, p, state, ctx.numbers = inputs
    ctx.constants = diagonal, scale, p
    # Only the kernels need the output. Elsewhere the caller may change it in place.
    needed = is_fused(Problem(*inputs[:7]))
    ctx.save_for_backward(*tensors, state, *(output if needed else (None, None)))
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, dout: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    return (None,) * 9 if dout is None else gradients(ctx, ctx.saved_tensors, dout)


def gradients(ctx: Any, saved: Sequence[Any], dout: Tensor) -> tuple[Tensor | None, ...]:
    """For the operator's nine arguments, from what _remember keeps."""
    *tensors, state, out, statistics = saved
    call: Any = _backward if are_plain(*tensors, state, dout) else _backward_operator
    if torch.is_grad_enabled():  # create_graph
        out = statistics = None
    inputs: tuple[Any, ...] = *tensors, *ctx.constants, state, ctx.numbers
    found = call(*inputs, out, statistics, dout, ctx.needs_input_grad[3])
    return *found, *(None,) * (9 - len(found))


_forward_operator.register_autograd(_differentiate, setup_context=_remember)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, Tensor]:
        output = _forward(*inputs)
        _remember(ctx, inputs, output)
        return output

    backward = staticmethod(_differentiate)


_record = private.bare_apply(_Attention)


def apply(problem: Problem, draw: Draw) -> Tensor:
    out: Tensor
    if not are_plain(*problem[:4], draw.state):
        out = _forward_operator(*problem, *draw)[0]
    elif is_fused(problem) and _late("shortcut").takes(problem):
        out = _late("shortcut").apply(problem, draw)
    else:
        out = _record(*problem, *draw)[0]
    return out
