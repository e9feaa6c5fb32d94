"""A call's key and placement, fixed so that backward gets the mask of forward."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _torch_private as private
from .._dtensor import TensorPlace, as_ids, is_dtensor
from .._keys import Generator, Key, Placement
from .._pytorch import require_values
from . import _keys
from ._recomputation import check_call, check_unchanged

_SHARED = 4  # the index of shared_axes in Draw.numbers
_LABEL_SHIFT = 32  # _native reads only the bits of shared_axes below this


class Draw(NamedTuple):
    """In the two kinds of argument that an operator can take."""

    state: Tensor | None
    """int64 values on the device that nobody else writes: any device key, then any ids by axis."""
    numbers: Sequence[int]
    """Seed, subsequence, offset and count, as int64, and the shared axes as bits. For a shard, then
    the axes that have ids as bits, the global shape and the origin. In a graph, the call's label
    for check_call lies above the bits of the shared axes."""

    def _shard(self) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
        id_axes, *entries = self.numbers[_SHARED + 1 :] or [0]
        return id_axes, tuple(entries[: len(entries) // 2]), tuple(entries[len(entries) // 2 :])

    def _tensors(self, shape: Sequence[int], id_axes: int) -> tuple[Any, dict[int, Tensor]]:
        axes = [axis for axis in range(len(shape)) if id_axes >> axis & 1]
        if self.state is None or not axes:
            return self.state, {}
        lengths = [shape[axis] for axis in axes]
        if len(axes) == 1 and lengths[0] == self.state.shape[0]:
            return None, {axes[0]: self.state}
        key, *ids = self.state.split([self.state.shape[0] - sum(lengths), *lengths])
        return key if key.shape[0] else None, dict(zip(axes, ids, strict=True))

    def arguments(self, shape: Sequence[int]) -> tuple[Key, Placement]:
        """For isodrop's array functions, on a tensor of the shape that the draw was made for."""
        seed, subsequence, offset, count = (n % 2**64 for n in self.numbers[:_SHARED])
        id_axes, global_shape, origin = self._shard()
        device_key, ids = self._tensors(shape, id_axes)
        return Key(seed, subsequence, offset, count=count), {
            "global_shape": global_shape if any(global_shape) else tuple(shape),
            "origin": origin or (0,) * len(shape),
            "ids": ids,
            "shared_axes": [a for a in range(len(shape)) if self.numbers[_SHARED] >> a & 1],
            "device_key": device_key,
        }

    def native(self, shape: Sequence[int]) -> tuple[object, ...]:
        """For _native.run."""
        id_axes, global_shape, origin = self._shard()
        device_key, ids = self._tensors(shape, id_axes)
        by_axis = tuple(map(ids.get, range(len(shape))))
        return *self.numbers[: _SHARED + 1], device_key, global_shape, origin, by_axis

    def stacked(self, members: int, alike: bool) -> "Draw":
        """For tensors with a first axis more, along which they get one mask or different ones."""
        id_axes, global_shape, origin = self._shard()
        numbers = (*self.numbers[:_SHARED], self.numbers[_SHARED] << 1 | alike)
        if any(global_shape):
            numbers += (id_axes << 1, members, *global_shape, 0, *origin)
        return Draw(self.state, numbers)


def received(state: Tensor | None, numbers: Sequence[int], p: float) -> Draw:
    """The draw in an operator's arguments. A graph makes here the check that resolve left out."""
    if label := numbers[_SHARED] >> _LABEL_SHIFT:
        check_call(label, (*numbers, p), state)
    return Draw(state if state is None else state.contiguous(), numbers)


def _signed(value: int) -> int:
    return value - 2**64 if value >= 2**63 else value


def _copy(parts: Sequence[Tensor], device: torch.device) -> Tensor:
    moved = []
    for part in parts:
        if part.is_cpu and device.type == "cuda":
            if torch.cuda.is_current_stream_capturing():
                raise RuntimeError("a CUDA graph would freeze this key or ids: put them on the GPU")
            part = part.clone().to(device, non_blocking=True)  # pinned memory would be read late
        moved.append(part if part.device == device else part.to(device))
    return torch.cat(moved).long()


# An operator, since a compiler would replace a plain copy by its source.
@torch.library.custom_op("isodrop::snapshot", mutates_args=())
def _snapshot(parts: Sequence[Tensor], device: torch.device) -> Tensor:
    for part in parts:
        check_unchanged(part)
    return _copy(parts, device)


@_snapshot.register_fake
def _(parts: Sequence[Tensor], device: torch.device) -> Tensor:
    require_values(device, *parts)
    return torch.empty(sum(part.shape[0] for part in parts), dtype=torch.int64, device=device)


def _fixed(parts: list[Tensor], device: torch.device, traced: bool) -> Tensor | None:
    if not parts:
        return None
    first = parts[0]
    # The attribute is a promise that this dense int64 vector is never written again.
    if len(parts) == 1 and getattr(first, "_isodrop_constant", False) and first.device == device:
        return first
    if not private.in_transform():
        if traced or any(type(part) is not Tensor for part in parts):
            return _snapshot(parts, device)  # type: ignore[no-any-return]
        for part in parts:
            check_unchanged(part)
    return _copy(parts, device)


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


def is_traced() -> bool:
    """Whether the call must be made of operators, for a compiler or a mode to see."""
    if torch.compiler.is_compiling():
        return True
    if private.in_jit_trace():
        raise RuntimeError("torch.jit.trace would repeat one mask: use torch.compile or eval()")
    return private.operators_are_watched()


def generator_key(device: torch.device, p: float, traced: bool) -> _keys.HostKey | Tensor:
    if private.in_transform():
        with private.outside_transforms():
            return _drawn_key(device, p, traced)
    return _drawn_key(device, p, traced)


def _drawn_key(device: torch.device, p: float, traced: bool) -> _keys.HostKey | Tensor:
    if traced:
        return _keys.draw_traced(device, p)
    key = _keys.draw(p)
    return _keys.for_gpu(key, device.index) if device.type == "cuda" else key


def resolve(
    shape: Sequence[int],
    device: torch.device,
    p: float,
    key: Key | Tensor | None,
    placement: Placement,
    traced: bool = False,
) -> Draw:
    """Checks the arguments of a call. With no key, draws one from PyTorch's CPU generator."""
    traced = is_traced() or traced
    is_checked = key is not None or bool(placement)  # check_signature covers the rest
    label = private.next_number_in_graph() if traced and is_checked else 0
    tail: tuple[int, ...] = (label << _LABEL_SHIFT,)
    ids, device_key = [], placement.get("device_key")
    if placement:
        place = TensorPlace(shape, **placement)
        tail = (tail[0] | place.shared, *_shard_numbers(place))
        ids = [as_ids(place.ids[axis], axis, shape[axis]) for axis in sorted(place.ids)]
    if isinstance(key, Key):
        fields = tuple(map(_signed, (key.seed, key.subsequence, key.offset, key.count)))
        keys = [] if device_key is None else [_key_tensor("device_key", device_key)]
        state = _fixed(keys + ids, device, traced)
    elif device_key is not None:
        raise TypeError("device_key: it is added to a Key; alone, pass it as the key")
    elif key is not None:
        fields, state = (0, 0, 0, 0), _fixed([_key_tensor("key", key), *ids], device, traced)
    elif isinstance(drawn := generator_key(device, p, traced), Tensor):
        fields, state = (0, 0, 0, 0), _fixed([drawn, *ids], device, traced) if ids else drawn
    else:
        fields, state = (*drawn, 0), _fixed(ids, device, traced)
    numbers = fields + tail
    if is_checked and not label:
        check_call(0, (*numbers, p), state)
    return Draw(state, numbers)
