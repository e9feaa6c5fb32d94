"""Registers and calls the rules for noise, which is every random number that is not a mask.

A rule gets a Noise, and then the call's own arguments without generator, out and requires_grad. In
eager mode those are the arguments of the operator, and in compiled code those of the function.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..._compat import arrays, converting, filling
from ..._libraries.dtensor import is_dtensor
from ..._libraries.pytorch import is_capturing
from .. import _ops
from .._draw import Draw
from . import checks, local_shards, placing, tracing
from .rules import Rule
from .state import Noise, Running

# By the name that the function, the method of Tensor and the operator have in common.
RULES: dict[str, Rule] = {}


def rule_for(*names: str) -> Callable[[Rule], Rule]:
    def enter(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return enter


def has_generator(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether the call has a generator of its own.

    PyTorch's default generator, which random_split passes explicitly, does not count.
    """
    given = kwargs.get("generator")
    is_own = given is not None and not converting.is_default_generator(given)
    return is_own or any(type(value) is torch.Generator for value in args)


def call(scope: Running, rule: Rule, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Applies a rule, and deals with out and requires_grad for it.

    Returns NotImplemented if the call has a generator of its own, or if the rule declines it.
    """
    if has_generator(args, kwargs):
        return NotImplemented
    options = {name: value for name, value in kwargs.items() if name != "generator"}
    out, requires_grad = options.pop("out", None), options.pop("requires_grad", False)
    if out is not None and not any(
        isinstance(value, Tensor) for value in (*args, *options.values())
    ):
        options = {**options, "dtype": out.dtype, "device": out.device}
    noise = Noise(scope, scope.batch_axis)
    result = rule(noise, *args, **options)
    if result is NotImplemented:
        return result
    if out is not None:
        result = (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)
    # The rule may have returned a copy of the drawn values, which lacks their mark.
    if noise.has_rows and isinstance(result, Tensor):
        tracing.claim(scope, result, scope.batch_axis or 0)
    return result.requires_grad_() if requires_grad else result


def drawn(
    noise: Noise,
    like: Tensor,
    name: str,
    *scalars: float,
    dtype: torch.dtype | None = None,
    inplace: bool = False,
    parameters: tuple[Tensor | None, Tensor | None] = (None, None),
) -> Tensor:
    """The values of one of the C library's distributions, in the shape of `like`.

    name, scalars and parameters are as in _ops.fill, where the parameters are first and second.
    """
    if like.is_complex() and inplace and name in ("uniform", "normal"):
        if is_dtensor(like):  # its view as pairs may be a copy
            raise TypeError(f"{noise.site} draws for a complex DTensor: draw real pairs instead")
        parts = scalars if name == "uniform" else (scalars[0], scalars[1] * math.sqrt(0.5))
        axis = noise.batch_axis if like.dim() and type(like) is not torch.nn.Parameter else None
        drawn(Noise(noise, axis, True), torch.view_as_real(like), name, *parts, inplace=True)
        return like
    if not torch.compiler.is_compiling():
        _refuse_hidden_splits(noise, like, name)

    def run(x: Tensor, first: Any, second: Any, draw: Draw, _: float, own: bool = False) -> Tensor:
        return _ops.fill(x, first, second, draw, name, scalars, dtype, own)

    noise.has_rows = noise.batch_axis is not None and like.dim() > noise.batch_axis
    return placing.apply(noise, run, like, 0.0, noise.batch_axis, False, inplace, *parameters, True)


def into(noise: Noise, room: Tensor, name: str, *scalars: float) -> Tensor:
    """Random values in the shape of `room`, an empty tensor that a rule has just made.

    It fills room itself, unless a dispatch mode is watching: a selective checkpoint may have saved
    room, and would refuse a write to it.
    """
    is_watched = not torch.compiler.is_compiling() and arrays.operators_are_watched()
    return drawn(noise, room, name, *scalars, inplace=room.is_complex() or not is_watched)


def _refuse_hidden_splits(noise: Noise, like: Tensor, name: str) -> None:
    site = noise.site
    if like.is_cpu and is_capturing():
        raise RuntimeError(f"a CUDA graph would repeat what {site} draws on the CPU: use the GPU")
    if site.run.tensor_parallel:
        local_shards.refuse_lookalike(site, like)
    if converting.is_flat_shard(like, None):
        raise RuntimeError(
            f"{site} draws for a flat shard of FSDP1, and all ranks would get equal numbers. Fill "
            "the model before it is wrapped, or shard it with fully_shard"
        )
    if noise.rows is None or noise.batch_axis is None:
        return
    if not like.dim():
        checks.note_shared(noise)
    elif name != "truncated_normal" and type(like) is Tensor and filling.in_own_trunc_normal():
        remedy = "Call it within isodrop.torch.scope, or clamp normal values"
        checks.refuse(site, "calls trunc_normal_, which may draw again for some samples", remedy)
