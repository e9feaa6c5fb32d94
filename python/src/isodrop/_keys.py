"""Keys, generators, and where an array lies among the numbers of a key."""

import dataclasses
import math
import operator
import os
import sys
import threading
from collections.abc import Mapping, Sequence, Sized
from typing import Any, TypedDict

from . import _compat, _native

MAX_RANK = 8


def unsigned(name: str, value: int) -> int:
    if type(value) is not int:  # torch.compile would take the result for a constant
        try:
            value = operator.index(value)
        except TypeError:
            if is_sequence(value) and not isinstance(value, str):
                raise TypeError(
                    f"{name}: must be one integer, not an array; make a call for each value"
                ) from None
            raise TypeError(f"{name}: {value!r} is not an integer") from None
    if not 0 <= value < 2**64:
        raise ValueError(f"{name}: {value} is outside [0, 2**64)")
    return value


@dataclasses.dataclass(frozen=True)
class Key:
    """Element i has position offset + i in the stream that seed and subsequence name.

    Nearby offsets give shifted copies of one mask: a step or layer belongs in the subsequence.
    A count other than 0 refuses a global array that needs more positions.
    """

    seed: int
    subsequence: int = 0
    offset: int = 0
    count: int = dataclasses.field(default=0, kw_only=True, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("seed", "subsequence", "offset", "count"):
            object.__setattr__(self, name, unsigned(name, getattr(self, name)))

    def child(self, index: int) -> "Key":
        """A new key that belongs to element index, which may be any 64-bit id, such as a request's.

        That of an unordered pair is key.child(lower).child(higher).
        """
        fields = self.seed, self.subsequence, self.offset
        return Key(*_native.child(*fields, unsigned("index", index)))


def _refuse_jax_staging() -> None:
    """JAX's public ways to ask either change between versions, or claim the GPU's memory."""
    state = getattr(sys.modules.get("jax._src.core"), "trace_ctx", None)
    trace: Any = getattr(state, "trace", None)
    while hasattr(trace, "parent_trace") and "DynamicJaxpr" not in type(trace).__name__:
        trace = trace.parent_trace  # grad and vmap run their function at every call
    if "DynamicJaxpr" in type(trace).__name__:
        raise TypeError(
            "key: jax.jit runs this code once, and would repeat one draw of the Generator. "
            "Draw outside the compiled function, and pass the array in"
        )


def _is_recomputing() -> bool:
    """Whether a checkpoint of PyTorch is running its function again."""
    if "torch" not in sys.modules:
        return False
    arrays = _compat.arrays
    return bool(arrays) and arrays.in_backward() and _compat.checkpointing.in_recomputation()


class Generator:
    """A key that moves. Given in place of a key, it advances by the global array's positions.

    Threads may share one, and it can be pickled.
    """

    def __init__(self, seed: int, subsequence: int = 0, offset: int = 0) -> None:
        self.key = Key(seed, subsequence, offset)
        self._locks: dict[int, threading.RLock] = {}
        self._was_made_in_recomputation = _is_recomputing()

    def _held(self) -> threading.RLock:
        """The lock to hold from reading the key until it has advanced."""
        _refuse_jax_staging()
        if not self._was_made_in_recomputation and _is_recomputing():
            raise RuntimeError(
                "key: this Generator has moved on since the checkpoint's forward pass, so the "
                "gradient would be wrong. Call its take(n) outside the checkpoint, and pass that"
            )
        # A child leaves its parent's lock alone: a thread that holds it does not follow a fork.
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def take(self, count: int) -> Key:
        """Reserves count positions. Every rank of a sharded array passes the count of the whole."""
        with self._held():
            taken = dataclasses.replace(self.key, count=count)
            self.key = Key(taken.seed, taken.subsequence, (taken.offset + taken.count) % 2**64)
        return taken

    def __reduce__(self) -> tuple[type["Generator"], tuple[int, int, int]]:
        return type(self), (self.key.seed, self.key.subsequence, self.key.offset)

    def __repr__(self) -> str:
        return f"Generator{self.__reduce__()[1]}"


class Placement(TypedDict, total=False):
    """The keywords of every function that takes a key."""

    shared_axes: int | Sequence[int]
    """Axes along which all elements get one number."""
    global_shape: Sequence[int] | None
    """The shape of the whole, if the array is a shard."""
    origin: Sequence[int] | None
    """Where the shard starts in the whole."""
    ids: Mapping[int, Any] | None
    """For some axes, int64 vectors: element k has the coordinate origin + ids[k] in the whole."""
    device_key: Any
    """3 int64 values on the array's device, added to the key when the kernel runs."""


class Place:
    """A Placement, checked against an array's shape. Its integers are Python's, and cannot wrap."""

    integer_types: tuple[type, ...] = (int,)

    def __init__(
        self,
        shape: Sequence[int],
        shared_axes: int | Sequence[int] = (),
        global_shape: Sequence[int] | None = None,
        origin: Sequence[int] | None = None,
        ids: Mapping[int, Any] | None = None,
        device_key: Any = None,
    ) -> None:
        self.shape = self.integers("shape", shape)
        self.device_key = device_key
        self.global_shape = self._per_axis("global_shape", global_shape)
        self.origin = self._per_axis("origin", origin)
        self.shared = 0
        for axis in shared_axes if is_sequence(shared_axes) else [shared_axes]:  # type: ignore[union-attr]
            self.shared |= 1 << self._axis("shared_axes", axis)
        if ids is not None and not isinstance(ids, (dict, Mapping)):
            raise TypeError(f"ids: a {type(ids).__name__} is not a dict from axis to array")
        self.ids = {self._axis("ids", axis): values for axis, values in (ids or {}).items()}
        if len(self.ids) != len(ids or {}):
            raise ValueError("ids: two entries name one axis")
        if any(values is None for values in self.ids.values()):
            raise TypeError("ids: None is not an array")

    @classmethod
    def integers(cls, name: str, values: Any) -> tuple[int, ...]:
        """From one integer or a sequence of them, of any library."""
        values = values if is_sequence(values) else [values]
        return tuple([v if type(v) is int else cls._integer(name, v) for v in values])

    @classmethod
    def _integer(cls, name: str, value: Any) -> Any:
        if isinstance(value, cls.integer_types):
            return value
        try:
            return operator.index(value)
        except TypeError:
            raise TypeError(f"{name}: {value!r} is not an integer, or a list of them") from None

    def _axis(self, name: str, value: Any) -> int:
        if type(value) is not int and "bool" in str(getattr(value, "dtype", type(value))):
            raise TypeError(f"{name}: give the numbers of axes, not booleans")
        axis, rank = self._integer(name, value), len(self.shape)
        if not -rank <= axis < rank:
            raise ValueError(f"{name}: an array of rank {rank} has no axis {axis}")
        return int(axis % rank)

    def _per_axis(self, name: str, values: Sequence[int] | None) -> tuple[int, ...]:
        if values is None:
            return ()
        entries, rank = self.integers(name, values), len(self.shape)
        if len(entries) != rank:
            raise ValueError(f"{name}: {len(entries)} entries for an array of rank {rank}")
        return entries

    def positions(self) -> int:
        whole = self.global_shape if any(self.global_shape) else self.shape
        return math.prod(n for axis, n in enumerate(whole) if not self.shared >> axis & 1)


def is_sequence(value: object) -> bool:
    """An iterator is none: a placement may be read twice, and would be empty the second time."""
    if isinstance(value, (tuple, list)):
        return True
    return isinstance(value, Sized) and getattr(value, "ndim", 1) > 0
