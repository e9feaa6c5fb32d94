"""Attention for autograd and the compiler, and the choice between its two implementations.

A call goes through the two operators here, unless shortcut.py takes it.
"""

import functools
import importlib.util
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._draw import Draw, received
from .._ops import plain_layouts
from . import blocks
from .problem import Dropout, Problem, empty_like, keep, kept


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
        # The kernels find the peak before they scale, which needs a positive scale.
        and 2**-60 < problem.scale < 2**60
    )


@functools.cache
def _late(name: str) -> Any:
    """Imports, on first use, a module of this package that needs Triton, which may be missing."""
    return importlib.import_module(f".{name}", __package__)


def _received(inputs: Sequence[Any]) -> tuple[Problem, Dropout]:
    problem = Problem(*inputs[:7])
    draw = received(inputs[7], inputs[8], problem.p)
    return problem, Dropout(draw, problem.weights_shape, problem.p)


def _results(query: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
    """The output, and the statistics that the kernels keep for backward."""
    statistics = query.new_empty((*query.shape[:-2], 2, query.shape[-2]), dtype=torch.float32)
    return empty_like(query, value.shape[-1]), statistics


def _forward(*inputs: Any) -> tuple[Tensor, Tensor]:
    problem, dropout = _received(inputs)
    out, statistics = _results(problem.query, problem.value)
    if is_fused(problem):
        _late("fused").forward(problem, dropout, out, statistics)
    else:
        with torch.no_grad(), torch.autocast(problem.query.device.type, enabled=False):
            blocks.forward(problem, dropout, out)
            statistics.zero_()
    return out, statistics


def _backward(*inputs: Any) -> list[Tensor]:
    """Without out and statistics it uses blocks.py, which autograd can differentiate again."""
    problem, dropout = _received(inputs)
    out, statistics, dout, mask_needs_grad = inputs[9:]
    if out is not None and statistics is not None and is_fused(problem):
        found = _late("fused").backward(problem, dropout, out, statistics, dout, mask_needs_grad)
    else:
        with torch.autocast(problem.query.device.type, enabled=False):
            found = blocks.backward(problem, dropout, dout, mask_needs_grad)
    return [gradient for gradient in found if gradient is not None]


_INPUTS = (  # a Problem and a Draw
    "Tensor query, Tensor keys, Tensor value, Tensor? mask, SymInt? diagonal, float scale, "
    "float p, Tensor? state, SymInt[] numbers"
)
_FORWARD = f"({_INPUTS}) -> (Tensor, Tensor)"
_BACKWARD = (
    f"({_INPUTS}, Tensor? out, Tensor? statistics, Tensor dout, bool mask_needs_grad) -> Tensor[]"
)
_define: Any = functools.partial(torch.library.custom_op, mutates_args=())
_forward_operator = _define("isodrop::attention", _forward, schema=_FORWARD)
_backward_operator = _define("isodrop::attention_backward", _backward, schema=_BACKWARD)


def _fake_gradients(*inputs: Any) -> list[Tensor]:
    mask, needs_grad = inputs[3], inputs[-1]
    return [*map(empty_like, inputs[:3]), *([mask.new_empty(mask.shape)] if needs_grad else [])]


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
    """The gradients of the forward operator's nine arguments. ctx is as _remember fills it."""
    *tensors, state, out, statistics = saved
    call: Any = _backward if plain_layouts(*tensors, state, dout) else _backward_operator
    if torch.is_grad_enabled():  # create_graph
        out = statistics = None
    inputs: tuple[Any, ...] = *tensors, *ctx.constants, state, ctx.numbers
    found = call(*inputs, out, statistics, dout, ctx.needs_input_grad[3])
    return *found, *(None,) * (9 - len(found))


_forward_operator.register_fake(lambda query, keys, value, *_: _results(query, value))
_backward_operator.register_fake(_fake_gradients)
_forward_operator.register_autograd(_differentiate, setup_context=_remember)


def shortcut_for(problem: Problem, draw: Draw) -> Callable[..., Tensor] | None:
    """The Shortcut for this kind of call, or None. It takes query, keys, value, mask and a Draw."""
    layouts, mask = plain_layouts(*problem[:4], draw.state), problem.mask
    if not layouts or (mask is not None and mask.requires_grad):
        return None
    if (shortcut := kept.get(kind := (layouts, problem[4:], draw.numbers[4:]))) is None:
        shortcut = keep(kind, is_fused(problem) and _late("shortcut").find(problem, draw, layouts))
    return shortcut or None


def apply(problem: Problem, draw: Draw) -> Tensor:
    if shortcut := shortcut_for(problem, draw):
        return shortcut(*problem[:4], draw)
    return _forward_operator(*problem, *draw)[0]  # type: ignore[no-any-return]
