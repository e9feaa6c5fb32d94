"""Keys, generators, and placements, which say where an array lies in the global array."""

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
    # torch.compile would treat the result of operator.index as a constant, so an int skips it.
    if type(value) is not int:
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
    """Names a sequence of random numbers, and the position in it at which an array begins.

    The seed and the subsequence choose the sequence. Element i of the global array, in row-major
    order, gets the number at position offset + i. Keys that differ only by a small offset therefore
    give shifted copies of one mask: put a step or a layer's number in the subsequence instead.

    count is the number of positions that are reserved for the key, as Generator.take sets it. A
    call whose global array needs more raises ValueError. A count of 0 sets no limit.

    Raises TypeError for a field that is not an integer, and ValueError for one outside [0, 2**64).
    """

    seed: int
    subsequence: int = 0
    offset: int = 0
    count: int = dataclasses.field(default=0, kw_only=True, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("seed", "subsequence", "offset", "count"):
            object.__setattr__(self, name, unsigned(name, getattr(self, name)))

    def child(self, index: int) -> "Key":
        """Derives a new key from this one and an index, such as the id of a request.

        The index may be any integer in [0, 2**64); another raises ValueError. For a key that
        belongs to an unordered pair of ids, use key.child(lower).child(higher).
        """
        fields = self.seed, self.subsequence, self.offset
        return Key(*_native.child(*fields, unsigned("index", index)))


def _refuse_jax_staging() -> None:
    """Raises if jax.jit is tracing the caller.

    It reads JAX's private state, since the public ways to ask either change between versions or
    claim the GPU's memory.
    """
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
    """A key that advances, so that each call gets new numbers.

    Pass it in place of a Key. The call uses the generator's attribute `key`, and then adds the
    number of elements in the global array to its offset; a shared axis counts as length 1. A call
    that is refused does not advance it. Threads may share a Generator, and it can be pickled.

    A call raises if the Generator cannot advance once for each result: under jax.jit, while a CUDA
    graph is captured, and in the recomputation of a PyTorch checkpoint that it was made outside of.
    dropout_backward and the layers of isodrop.torch take no Generator: give them a Key from take.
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
        # Each process has its own lock. After a fork, the parent's may be held by a thread that
        # does not exist in the child.
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def take(self, count: int) -> Key:
        """Returns the current key with count positions reserved, and advances past them.

        For a sharded array, every rank passes the number of elements in the global array. Raises
        ValueError for a count outside [0, 2**64).
        """
        with self._held():
            taken = dataclasses.replace(self.key, count=count)
            self.key = Key(taken.seed, taken.subsequence, (taken.offset + taken.count) % 2**64)
        return taken

    def __reduce__(self) -> tuple[type["Generator"], tuple[int, int, int]]:
        return type(self), (self.key.seed, self.key.subsequence, self.key.offset)

    def __repr__(self) -> str:
        return f"Generator{self.__reduce__()[1]}"


class Placement(TypedDict, total=False):
    """The keywords that say where an array lies in the global array.

    Every function that takes a key takes them. An element's number depends on its coordinates in
    the global array, so shards that are drawn apart join to the result of one call.

    - global_shape: the shape of the global array. By default the array is the whole.
    - origin: the global coordinates of the array's first element; zeros by default.
    - ids: {axis: int64 vector on the array's device}, for elements that are not one block. Element
      k along that axis has the coordinate origin[axis] + vector[k].
    - shared_axes: axes along which all elements get the same number, as in channel dropout.
    - device_key: 3 int64 values on the array's device. The kernel adds them to the key's seed,
      subsequence and offset when it runs, so a captured graph can get new numbers at each replay.

    A call raises ValueError for an origin or ids without a global_shape, and for a shard that does
    not fit in it. The values of ids are not checked.
    """

    shared_axes: int | Sequence[int]
    """Axes along which all elements get one number."""
    global_shape: Sequence[int] | None
    """The shape of the whole, if the array is a shard."""
    origin: Sequence[int] | None
    """Where the shard starts in the whole."""
    ids: Mapping[int, Any] | None
    """For some axes, an int64 vector: element k has the global coordinate origin + vector[k]."""
    device_key: Any
    """3 int64 values on the array's device, added to the key when the kernel runs."""


class Place:
    """A Placement, checked against an array's shape.

    It holds Python's integers, since products of NumPy's could overflow.
    """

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
        """A tuple of integers, from one integer or a sequence of them, of any array library."""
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
        """How many positions the global array uses. A shared axis counts as length 1."""
        whole = self.global_shape if any(self.global_shape) else self.shape
        return math.prod(n for axis, n in enumerate(whole) if not self.shared >> axis & 1)


def is_sequence(value: object) -> bool:
    """Whether the value has a length, as a list or an array with at least one axis has.

    An iterator does not count: a placement may be read twice, and the iterator would be empty the
    second time.
    """
    if isinstance(value, (tuple, list)):
        return True
    return isinstance(value, Sized) and getattr(value, "ndim", 1) > 0
