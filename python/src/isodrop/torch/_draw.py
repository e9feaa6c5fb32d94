"""Step 1 of a call: make its Draw, which says which random numbers the call uses.

A Draw holds a key and the tensor's place in the global tensor. Backward keeps it, and so gets the
numbers of forward. Here a Draw is made from the caller's key and placement, or from PyTorch's
generator; _model/naming.py makes those of a converted model. Step 2 is in _replay.py, and step 3 in
_ops.py.
"""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_compiling

from .. import _native
from .._compat import arrays, compiling, eager
from .._keys import Generator, Key, Placement
from .._libraries.dtensor import Spans, TensorPlace, as_ids, is_dtensor, lengths_of, narrowed
from .._libraries.pytorch import require_values
from . import _generator, _replay

PLAIN = (Tensor, torch.nn.Parameter)

_SHARED = 4  # the index of shared_axes in Draw.numbers
_LABEL_SHIFT = 32  # _native reads only the bits of shared_axes below this


class Draw(NamedTuple):
    """A key and a placement, packed into the tensor and integers that an operator can take."""

    state: Tensor | None
    """An int64 vector on the tensor's device, or None if it would be empty. First come the 3 values
    of the device key, if there is one, and then the ids of each axis that has ids. It is isodrop's
    own copy, so that nobody changes it before backward."""
    numbers: Sequence[int]
    """(seed, subsequence, offset, count, shared axes as bits), each in the range of int64. For a
    shard there follow the axes that have ids as bits, the global shape, and the origin. In a traced
    graph, the upper half of the shared axes' entry holds the call's label: see _replay._Entry."""

    def _shard(self) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
        id_axes, *entries = self.numbers[_SHARED + 1 :] or [0]
        return id_axes, tuple(entries[: len(entries) // 2]), tuple(entries[len(entries) // 2 :])

    def part(self, shape: Sequence[int], held: list[Spans], device: torch.device) -> "Draw":
        """The Draw for a part of a tensor, such as a DTensor's local shard.

        This Draw was made for the tensor, which has the given shape. held has the part's
        coordinates.
        """
        id_axes, global_shape, origin = self._shard()
        axes = [axis for axis in range(len(shape)) if id_axes >> axis & 1]
        parts, ids = [], []
        if self.state is not None:
            lengths = [shape[axis] for axis in axes]
            key, *ids = self.state.split([self.state.shape[0] - sum(lengths), *lengths])
            parts = [key]
        by_axis = dict(zip(axes, ids, strict=True))
        whole = TensorPlace(shape, (), global_shape or None, origin or None, by_axis)
        place = TensorPlace(lengths_of(held), **narrowed(whole, held, device))
        parts += [place.ids[axis] for axis in sorted(place.ids)]
        numbers = *self.numbers[: _SHARED + 1], *_shard_numbers(place)
        return Draw(torch.cat(parts) if parts else None, numbers)

    def reaches(self, shape: Sequence[int], length: int) -> bool:
        """Whether the last axis could have this length, and still lie within the global shape."""
        if len(self.numbers) == _SHARED + 1:
            return length <= shape[-1]
        has_ids = self.numbers[_SHARED + 1] >> (len(shape) - 1) & 1
        return not has_ids and self.numbers[-1] + length <= self.numbers[-1 - len(shape)]

    def stacked(self, members: int, alike: bool) -> "Draw":
        """The Draw for vmap, which stacks `members` tensors along a new first axis.

        They all get the same mask if alike is true, and otherwise different ones.
        """
        id_axes, global_shape, origin = self._shard()
        numbers = (*self.numbers[:_SHARED], self.numbers[_SHARED] << 1 | alike)
        if any(global_shape):
            numbers += (id_axes << 1, members, *global_shape, 0, *origin)
        return Draw(self.state, numbers)


def received(state: Tensor | None, numbers: Sequence[int], p: float) -> Draw:
    """Rebuilds the Draw from an operator's arguments.

    A Draw with a label is logged for checkpoints here, each time that the graph runs. resolve could
    not log it, since it ran only while the graph was traced.
    """
    if label := numbers[_SHARED] >> _LABEL_SHIFT:
        _replay.given(label, numbers, state, p)
    return Draw(state if state is None else state.contiguous(), numbers)


def _fields(key: Key) -> tuple[int, ...]:
    unsigned = key.seed, key.subsequence, key.offset, key.count
    return tuple([value - 2**64 if value >= 2**63 else value for value in unsigned])


def _copy(parts: Sequence[Tensor], device: torch.device) -> Tensor:
    moved = []
    for part in parts:
        if not eager.in_transform():
            _replay.check_unchanged(part)
        if part.is_cpu and device.type == "cuda":
            if torch.cuda.is_current_stream_capturing():
                raise RuntimeError("a CUDA graph would freeze this key or ids: put them on the GPU")
            # The copy to the GPU reads pinned memory later, when the caller may have changed it. A
            # clone is not pinned.
            part = part.clone().to(device, non_blocking=True)
        moved.append(part if part.device == device else part.to(device))
    return torch.cat(moved).long()


# An operator, since a compiler would replace a plain copy by its source.
_snapshot = torch.library.custom_op("isodrop::snapshot", _copy, mutates_args=())


@_snapshot.register_fake
def _(parts: Sequence[Tensor], device: torch.device) -> Tensor:
    require_values(device, *parts)
    return torch.empty(sum(part.shape[0] for part in parts), dtype=torch.int64, device=device)


def _key_tensor(name: str, value: Any) -> Tensor:
    if isinstance(value, Generator):
        raise TypeError(
            f"{name}: a checkpoint would advance a Generator twice. "
            "Call its take(n) outside any checkpoint, and pass that"
        )
    if not isinstance(value, Tensor) or is_dtensor(value):
        raise TypeError(f"{name}: a {type(value).__name__} is neither a Key nor a plain tensor")
    if value.dtype != torch.int64 or value.shape != (3,):
        raise ValueError(f"{name}: a key in a tensor must be 3 int64 values")
    return value


def _shard_numbers(place: TensorPlace) -> tuple[int, ...]:
    if not place.global_shape or all(length == 0 for length in place.global_shape):
        if (place.ids and all(place.shape)) or any(start != 0 for start in place.origin):
            raise ValueError("ids and origin need a global_shape")
        if not place.ids:
            return ()
    id_axes, zeros = sum([1 << axis for axis in place.ids]), (0,) * len(place.shape)
    return id_axes, *(place.global_shape or zeros), *(place.origin or zeros)


class _Thread(threading.local):
    scope: Any = None
    """The Scope of the innermost converted module, or scope, that is running eagerly."""
    fills: Any = None
    """Within initializing, the dispatch mode that takes over the random fills."""
    audit: Any = None
    """Within audit, a function that records a fault, which is then not raised."""


thread = _Thread()


@eager.run_while_tracing
def has_unseen_scope() -> bool:
    """Whether a Scope is running that listens only by the dispatch key, and not as a function mode.

    The dispatch key does not see the functions of isodrop.torch, so they must call that Scope
    themselves. If the compiler is tracing the caller, this also makes the model use the mode from
    now on, since compiled code can see only a mode.
    """
    if (scope := thread.scope) is None or not scope.is_listening():
        return False
    scope.site.run.needs_mode |= bool(compiling and compiling.is_being_compiled())
    return True


@eager.never_a_frame
def at_once(x: Tensor, p: float, key: object) -> Draw | None:
    """A shortcut for resolve, for a plain tensor with no placement and nothing to check or log.

    Returns None if the call needs resolve. It exists since each Python function on the way takes a
    microsecond or two, which shows when a GPU waits for Python.
    """
    if type(x) is Tensor and eager.is_ordinary() and _native.layouts(x):
        if type(key) is Key:
            return Draw(None, (*_fields(key), 0))
        if key is None and thread.scope is None:
            drawn = _generator.next_key_now(x.device, p, False)
            return Draw(None, (*drawn, 0, 0)) if isinstance(drawn, tuple) else Draw(drawn, (0,) * 5)
    return None


def resolve(
    like: Tensor, shape: Sequence[int], p: float, key: Key | Tensor | None, placement: Placement
) -> Draw:
    """Makes the Draw for a tensor of this shape, and logs it if a checkpoint is open.

    `like` gives the tensor's device and class. With no key, PyTorch's generator gives one.
    """
    is_wrapper = type(like) not in PLAIN and not (is_dtensor(like) or eager.in_transform())
    if not is_compiling() and arrays.in_jit_trace():
        raise RuntimeError("torch.jit.trace would repeat one mask: use torch.compile or eval()")
    # Whether the call must be made of operators, for a compiler or a mode to see.
    traced = is_compiling() or arrays.operators_are_watched() or is_wrapper
    tail, parts = _placed(shape, key, placement) if placement else ((0,), [])
    is_given = key is not None or bool(placement)
    source = _generator.next_key(like.device, p, traced) if key is None else key
    if isinstance(source, Key):
        fields = _fields(source)
    elif key is None and isinstance(source, tuple):
        fields = (*source, 0)
    else:
        fields, parts = (0, 0, 0, 0), [_key_tensor("key", source), *parts]
    if not is_given:
        return Draw(parts[0] if parts else None, fields + tail)
    state = None
    if parts:
        is_seen = traced or any(type(part) is not Tensor for part in parts)
        state = (_snapshot if is_seen and not eager.in_transform() else _copy)(parts, like.device)
    if label := _next_label() if traced else 0:
        return Draw(state, (*fields, tail[0] | label << _LABEL_SHIFT, *tail[1:]))
    _replay.given(0, fields + tail, state, p)
    return Draw(state, fields + tail)


@eager.run_while_tracing
def _next_label() -> int:
    return compiling.next_number_in_graph()


def _placed(
    shape: Sequence[int], key: object, placement: Placement
) -> tuple[tuple[int, ...], list[Tensor]]:
    """Returns Draw.numbers from the shared axes on, and the tensors that make up Draw.state."""
    place = TensorPlace(shape, **placement)
    parts = [as_ids(place.ids[axis], axis, shape[axis]) for axis in sorted(place.ids)]
    if place.device_key is not None:
        if not isinstance(key, Key):
            raise TypeError("device_key: it is added to a Key; alone, pass it as the key")
        parts = [_key_tensor("device_key", place.device_key), *parts]
    return (place.shared, *_shard_numbers(place)), parts
