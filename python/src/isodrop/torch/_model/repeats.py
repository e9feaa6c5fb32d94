"""Dropout and attention for a call that is like an earlier one, which has passed every check.

The layers of a model drop from tensors of a few kinds, step after step. Where the GPU waits for
Python, it pays to go straight from the kind to the earlier Draw, and give that a new seed.
"""

from collections.abc import Hashable
from typing import Any

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ... import _native
from ..._compat import eager
from ..._compat.distributed import context_parallel
from ..._libraries.pytorch import is_capturing, stream_of
from .. import _ops
from .._attention import arguments, operators
from .._attention.problem import Problem
from .._draw import Draw
from . import naming, placing
from .state import MASKS, Running


def _kind(scope: Running, x: Tensor, *others: Tensor | None) -> Hashable:
    """All that placing and naming take from these tensors and the module, other than its seed.

    It is None for a call that depends on more, or that something must check, log or trace.
    """
    # A Scope that can be shared has the batch on axis 0, no Rows and no tensor parallelism.
    if is_dynamo_compiling() or not scope.shared_by or scope.counter != MASKS:
        return None
    site, run = scope.site, scope.site.run
    if site.axes_by_rank or site.fixed_lengths or run.picked or run.has_positions:
        return None
    if type(x) is not Tensor or context_parallel() or not eager.is_ordinary():
        return None
    layouts, stream = _native.layouts(x, *others), stream_of(x)
    if not layouts or (stream != 0 and is_capturing()):
        return None
    return layouts, stream, site.is_stacked


def dropout(scope: Running, x: Tensor, p: float) -> Tensor:
    """Of single elements, and out of place."""
    if not (kind := _kind(scope, x)):
        return placing.apply(scope, _ops.dropout, x, p, scope.batch_axis, False)
    if found := naming.again(scope, kind):
        return _ops.record(x, None, None, (found[0], float(p), None, None))
    return _first_dropout(scope, x, p, kind)


@eager.never_a_frame
def _first_dropout(scope: Running, x: Tensor, p: float, kind: Hashable) -> Tensor:
    def run(view: Tensor, bias: None, residual: None, draw: Draw, *others: Any) -> Tensor:
        if view is x:  # placing has not rearranged it, so the Draw fits x itself
            naming.keep(scope, kind, draw)
        return _ops.dropout(view, bias, residual, draw, *others)

    return placing.apply(scope, run, x, p, scope.batch_axis, False)


def attention_kind(scope: Running, tensors: tuple[Any, ...], *options: Any) -> Hashable:
    """The tensors are query, keys, value and mask."""
    kind = _kind(scope, *tensors)
    return kind and (kind, arguments.circumstances(tensors[0], tensors[3], *options))


def keep_attention(
    scope: Running, kind: Hashable, tensors: tuple[Any, ...], problem: Problem, draw: Draw
) -> None:
    """Only if a shortcut takes the tensors as they were given."""
    are_as_given = all(given is used for given, used in zip(tensors, problem[:4], strict=True))
    if are_as_given and (shortcut := operators.shortcut_for(problem, draw)):
        naming.keep(scope, kind, draw, shortcut)
