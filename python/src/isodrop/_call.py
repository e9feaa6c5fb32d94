"""One call of the C library on arrays: their stream, their capsules, and the draw."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from . import _native
from ._keys import Generator, Key, Place, Placement
from ._libraries import library_of


@dataclasses.dataclass(frozen=True)
class BitMask:
    """A mask of this shape in a uint8 vector of ceil(n / 8) bytes, lowest bit first."""

    array: Any
    shape: Sequence[int]


def _array(operand: Any) -> Any:
    return operand.array if isinstance(operand, BitMask) else operand


class Call:
    """Gathers the operands in the C function's order, then runs it on the stream of x."""

    def __init__(self, x: Any) -> None:
        self.x = x
        self.library = library_of(_array(x))
        self.stream = self.library.stream(_array(x))
        self.operands: list[object] = []

    def _export(self, operand: Any, output_name: str = "") -> object:
        if operand is None:
            return None
        array = _array(operand)
        library = library_of(array)
        # Another library's work on its array would not be ordered with this stream.
        foreign = type(library) is not type(self.library)
        if foreign and None not in (self.stream, library.stream(array)):
            raise TypeError("GPU arrays of two libraries: convert one with from_dlpack")
        try:
            if output_name:
                capsule = library.export_output(output_name, array)
            else:
                capsule = library.export(array)
        except BufferError as error:
            raise TypeError(str(error)) from error
        if array is operand:
            return capsule
        return capsule, tuple(operand.shape), -(-math.prod(operand.shape) // 8)

    def reads(self, *operands: Any) -> None:
        self.operands += map(self._export, operands)

    def writes(self, name: str, operand: Any) -> None:
        self.operands.append(self._export(operand, name))

    def result(self, out: Any, fresh: bool = False) -> Any:
        """Adds out, or else a new array like x. A fresh one is ours even if it claims read-only."""
        if out is None:
            out, fresh = self.library.empty_like(self.x), True
        self.operands.append(self._export(out, "" if fresh else "out"))
        return out

    def run(
        self,
        operation: "_native.Operation",
        numbers: tuple[float, ...] = (),
        flags: int = 0,
        draw: tuple[object, ...] = (),
    ) -> None:
        _native.run(operation, self.stream, draw, numbers, flags, self.operands)
        if self.stream is not None and self.library.must_wait:
            _native.run("synchronize", self.stream, (), (), 0, self.operands)

    def run_with_key(
        self,
        operation: "_native.Operation",
        key: Key | Generator,
        placement: Placement,
        numbers: tuple[float, ...] = (),
        flags: int = 0,
    ) -> None:
        if isinstance(key, Generator):
            with key._lock:  # advance only once the call has been accepted
                self.run_with_key(operation, key.key, placement, numbers, flags)
                key.take(Place(self.x.shape, **placement).positions())
            return
        if not isinstance(key, Key):
            raise TypeError(f"key: a {type(key).__name__} is neither a Key nor a Generator")
        draw: tuple[object, ...] = (key.seed, key.subsequence, key.offset, key.count)
        if placement:
            place = Place(self.x.shape, **placement)
            draw += (place.shared, self._export(place.device_key), place.global_shape, place.origin)
        self.run(operation, numbers, flags, draw)
