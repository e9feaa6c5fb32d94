"""A fast path for dropout, drop-path and attention that are like an earlier, fully checked call.

The layers of a model drop from tensors of a few layouts, step after step. So the first call of each
kind caches its Draw (naming.keep), and later ones only give that a new seed and step
(naming.again). This saves host time, which shows when the GPU waits for Python.
"""

from collections.abc import Hashable
from typing import Any

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ... import _native
from ..._compat import arrays, eager
from ..._compat.distributed import context_parallel
from ..._libraries.pytorch import is_capturing, stream_of
from .. import _ops
from .._attention import arguments, operators
from .._attention.problem import Problem
from .._draw import Draw
from . import naming, placing
from .state import MASKS, Running


def _kind(scope: Running, x: Tensor, *others: Tensor | None) -> Hashable:
    """The cache key of a call: all that its Draw depends on, apart from the seed and the batch.

    It is None for a call that depends on more, or that must be checked, logged or traced.
    """
    # shared_by is set only if the batch is on axis 0, the samples are not being followed, and there
    # is no tensor parallelism. So those need no test here.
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
    """Plain dropout: not by channel, not alpha dropout, and not in place."""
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


def path_kind(scope: Running, x: Tensor) -> Hashable:
    """As _kind, for a drop-path that can write its mask straight into x."""
    kind = _kind(scope, x)
    is_free = kind and not (x.requires_grad or x.is_inference() or arrays.in_dual_level())
    return is_free and (kind, "path")


def attention_kind(scope: Running, tensors: tuple[Any, ...], *options: Any) -> Hashable:
    """As _kind, for attention. The tensors are query, keys, value and mask."""
    kind = _kind(scope, *tensors)
    return kind and (kind, arguments.circumstances(tensors[0], tensors[3], *options))


def keep_attention(
    scope: Running, kind: Hashable, tensors: tuple[Any, ...], problem: Problem, draw: Draw
) -> None:
    """Caches the Draw, if a Shortcut can take the caller's tensors with no cast or broadcast."""
    are_as_given = all(given is used for given, used in zip(tensors, problem[:4], strict=True))
    if are_as_given and (shortcut := operators.shortcut_for(problem, draw)):
        naming.keep(scope, kind, draw, shortcut)
