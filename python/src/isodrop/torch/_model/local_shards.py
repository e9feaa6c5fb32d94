"""Under tensor parallelism, finds out which shard of a larger tensor a plain tensor is.

By default, parallel layers return DTensor.to_local(): a plain tensor that does not know its place
in the whole. All ranks would then draw the mask of the first shard. So once a model has such
layers, to_local is wrapped to give its sharded results a Mark. A Scope passes the Mark from each
operation's inputs to its results, until a collective joins the shards.
"""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from ..._compat import compiling, converting, distributed, eager
from ..._libraries import dtensor
from .. import _context_parallel, _replay
from .._draw import thread
from .state import Running, Site

_PRODUCTS = ("matmul", "__matmul__", "bmm", "einsum")

REMEDY = "Pass DTensors to it: give the parallel styles before it use_local_output=False"


class Mark(NamedTuple):
    """The shard that a tensor was computed from."""

    shape: tuple[int, ...]
    whole: tuple[int, ...]
    origin: tuple[int, ...] | None
    """None if it is not one block of the whole."""
    is_weights: bool = False
    """Whether the tensor is the result of a softmax, and so counts as attention weights."""


class Cut(NamedTuple):
    """Where a shard lies: the axis that was cut, the shard's start on it, and its whole length."""

    axis: int
    start: int
    whole: int


# Marks are found by storage and shape, since FSDP, hooks and checkpoints replace a tensor with
# another object that has the same memory.
_marks: WeakKeyDictionary[object, dict[tuple[int, ...], Mark | None]] = WeakKeyDictionary()


def _mark_of(tensor: Tensor) -> Mark | None:
    memory = converting.memory_behind(tensor)
    return None if memory is None else _marks.get(memory, {}).get(tensor.shape)


def _set_mark(tensor: Tensor, mark: Mark | None) -> None:
    memory = converting.memory_behind(tensor)
    if memory is not None:
        _marks.setdefault(memory, {})[tensor.shape] = mark


def is_tensor_parallel(modules: Collection[nn.Module]) -> bool:
    """Whether a layer may return a shard as a plain tensor. One sharded only by FSDP never does."""
    has_fsdp = any(hasattr(kind, "reshard") for kind in set(map(type, modules)))
    for module in modules:
        if converting.has_parallel_style(module):
            return True
        # Transformers splits a layer by replacing its forward.
        may_be_split = not has_fsdp or "forward" in vars(module)
        if may_be_split and any(
            map(dtensor.is_dtensor, converting.own_parameters(module).values())
        ):
            return True
    return False


# Compiled code marks nothing. Once it has called to_local, any plain tensor may be a shard.
_has_unmarked = False


def _note_unmarked() -> bool:
    global _has_unmarked
    _has_unmarked = True
    return True


@functools.cache
def start_marking() -> None:
    from torch.distributed.tensor import DTensor

    to_local = DTensor.to_local
    torch.compiler.assume_constant_result(_note_unmarked)  # type: ignore[no-untyped-call]  # so it runs while tracing

    @functools.wraps(to_local)
    def marking(self: DTensor, *args: Any, **kwargs: Any) -> Tensor:
        local = to_local(self, *args, **kwargs)
        if compiling.is_being_compiled():
            _note_unmarked()
            return local
        mark = None
        if local.shape != self.shape:
            held = dtensor.held_spans(self)
            is_block = all(len(spans) == 1 for spans in held)
            origin = tuple(spans[0][0] for spans in held) if is_block else None
            mark = Mark(tuple(local.shape), tuple(self.shape), origin)
        _set_mark(local, mark)
        return local

    DTensor.to_local = marking  # type: ignore[method-assign]


def _first_mark(values: Sequence[Any]) -> Mark | None:
    for value in values:
        mark = _first_mark(value) if type(value) in (list, tuple) else None
        mark = _mark_of(value) if isinstance(value, Tensor) else mark
        if mark:
            return mark
    return None


@converting.never_compiled
def pass_on(function: Callable[..., Any], inputs: Sequence[Any], result: object) -> None:
    name = getattr(function, "__name__", "")
    is_collective = converting.is_collective(function)
    if name == "all_reduce" and is_collective and isinstance(inputs[0], Tensor):
        _set_mark(inputs[0], None)  # it works in place
    if name == "__setitem__":
        result = inputs[0]
    results = result if isinstance(result, list | tuple) else [result]
    outputs = [output for output in results if isinstance(output, Tensor)]
    mark = _first_mark(inputs) if outputs else None
    if mark is None or is_collective:
        return
    if name == "linear" and not _first_mark(inputs[:1]) and mark.origin is not None:
        # Only the weight is a shard. Its rows, on axis 0, become the features of the result.
        mark = Mark(mark.shape[:1], mark.whole[:1], mark.origin[:1])
    if name == "softmax" or name in _PRODUCTS:
        mark = mark._replace(is_weights=name == "softmax")
    for output in outputs:
        # x.to(y) may return x itself, which is no more a shard than it was.
        if name.endswith("_") or not any(output is value for value in inputs):
            _set_mark(output, mark)
        if name == "copy_" and eager.is_view(output):
            _set_mark(eager.base_and_version(output)[0], mark)


def _cut(mark: Mark, shape: Sequence[int], is_weights: bool) -> Cut | None:
    axes = [axis for axis, length in enumerate(mark.shape) if length != mark.whole[axis]]
    if len(axes) != 1 or mark.origin is None:
        return None
    axis = axes[0]
    start, length, whole = mark.origin[axis], mark.shape[axis], mark.whole[axis]
    is_features = axis == len(mark.shape) - 1
    if is_weights or mark.is_weights:  # the features have become heads
        if not is_features or len(shape) != 4 or not length or length % shape[1]:
            return None
        width = length // shape[1]
        return None if start % width else Cut(1, start // width, whole // width)
    if is_features:
        return Cut(len(shape) - 1, start, whole) if shape[-1] == length else None
    is_alike = len(shape) == len(mark.shape) and tuple(shape[: axis + 1]) == mark.shape[: axis + 1]
    return Cut(axis, start, whole) if is_alike else None


@converting.never_compiled
def _find_now(scope: Running, x: Tensor, is_weights: bool) -> Cut | None:
    def look() -> Cut | None:
        site, mark = scope.site, _first_mark([distributed.local_tensor(x)])
        if _has_unmarked and mark is None and not thread.audit:  # audit compiles nothing
            _require_whole(site)
        site.met_shards = site.met_shards or mark is not None
        cut = mark and _cut(mark, x.shape, is_weights)
        if mark and not cut:
            raise RuntimeError(
                f"{site} draws for a plain tensor of shape {tuple(x.shape)} that comes from a "
                f"shard {mark.shape} of {mark.whole}, and isodrop cannot tell its place. {REMEDY}"
            )
        return cut

    # A recomputation's inputs may have lost their Marks, as when they were offloaded to the CPU. So
    # the Cut is logged, under the module's name and thus apart from the module's draws.
    _replay.note_enclosing(scope)
    return _replay.chosen(str(scope.site), 0.0, look, scope.site.refuse_backward)


def find(scope: Running, x: Tensor, is_weights: bool) -> Cut | None:
    """Where tensor parallelism has cut x from a larger tensor. For attention, x is the query."""
    # Context parallelism makes a DTensor of a plain query, which may hold only some of the heads.
    if dtensor.is_dtensor(x) and not (is_weights and _context_parallel.is_split(x)):
        return None
    if not torch.compiler.is_compiling():
        return _find_now(scope, x, is_weights)
    _require_whole(scope.site)
    return None


def refuse_lookalike(site: Site, x: Tensor) -> None:
    """Refuses noise for an unmarked tensor that has the shape of some shard.

    randn(shard.shape) is probably meant for that shard, but carries no Mark.
    """
    is_plain = type(x) is Tensor and _mark_of(x) is None and not _replay.is_recomputing()
    if is_plain and any(marks.get(x.shape) for marks in list(_marks.values())):
        raise RuntimeError(
            f"under tensor parallelism, {site} draws noise of the shape {tuple(x.shape)}, which "
            "is also that of a shard. If it is meant for that shard, use a function such as "
            f"randn_like on the shard itself. {REMEDY}"
        )


def _require_whole(site: Site) -> None:
    if site.met_shards is not False:
        raise RuntimeError(
            f"{site} draws for a plain tensor under tensor parallelism, and compiled code cannot "
            f"tell whether it is a shard. {REMEDY}. If it is none, let isodrop.torch.audit see so "
            "before the first compiled call"
        )
