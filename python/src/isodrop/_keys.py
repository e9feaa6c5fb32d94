"""Keys, generators, and where an array lies among the numbers of a key."""

import dataclasses
import math
import operator
import threading
from collections.abc import Sequence
from typing import Any, TypedDict


def unsigned(name: str, value: int) -> int:
    value = operator.index(value)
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


class Generator:
    """A key that moves. Given in place of a key, it advances by the global array's positions.

    Threads may share one, and it can be pickled.
    """

    def __init__(self, seed: int, subsequence: int = 0, offset: int = 0) -> None:
        self.key = Key(seed, subsequence, offset)
        self._lock = threading.RLock()

    def take(self, count: int) -> Key:
        """Reserves count positions. Every rank of a sharded array passes the count of the whole."""
        with self._lock:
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
    device_key: Any
    """3 int64 values on the array's device, added to the key when the kernel runs."""


class Place:
    """A Placement, checked against an array's shape."""

    def __init__(
        self,
        shape: Sequence[int],
        shared_axes: int | Sequence[int] = (),
        global_shape: Sequence[int] | None = None,
        origin: Sequence[int] | None = None,
        device_key: Any = None,
    ) -> None:
        rank = len(shape)
        self.device_key = device_key
        self.global_shape = _per_axis("global_shape", global_shape, rank)
        self.origin = _per_axis("origin", origin, rank)
        self.whole = self.global_shape if any(self.global_shape) else shape
        self.shared = 0
        for axis in shared_axes if isinstance(shared_axes, Sequence) else [shared_axes]:
            if not -rank <= axis < rank:
                raise ValueError(f"shared_axes: an array of rank {rank} has no axis {axis}")
            self.shared |= 1 << operator.index(axis) % rank

    def positions(self) -> int:
        return math.prod(n for axis, n in enumerate(self.whole) if not self.shared >> axis & 1)


def _per_axis(name: str, values: Sequence[int] | None, rank: int) -> tuple[int, ...]:
    if values is None:
        return ()
    if len(values) != rank:
        raise ValueError(f"{name}: {len(values)} entries for an array of rank {rank}")
    return tuple(map(operator.index, values))
