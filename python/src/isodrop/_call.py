"""Makes one call of the C library: exports its arrays, and passes their stream and the draw."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from . import _native, _numbers
from ._keys import Generator, Key, Place, Placement
from ._libraries import library_of

Numbers: TypeAlias = Mapping[str, Any]  # by the names of the C function's parameters


@dataclasses.dataclass(frozen=True)
class BitMask:
    """A dropout mask that takes one bit for each element.

    shape is that of the data. For its n elements, array is a contiguous uint8 vector of ceil(n / 8)
    bytes, which holds them in row-major order, lowest bit first. A function that gets another array
    raises ValueError.
    """

    array: Any
    shape: Sequence[int]


def _array(operand: Any) -> Any:
    return operand.array if isinstance(operand, BitMask) else operand


class Call:
    """Gathers the operands in the order of the C function's parameters, and then calls it.

    The array x decides the library and the GPU stream. A placement describes x.
    """

    def __init__(self, x: Any, reads: Sequence[Any] = ()) -> None:
        self.x = x
        self.library = library_of(_array(x))
        self.stream = self.library.stream(_array(x))
        self.operands: list[object] = []
        for operand in reads:
            self.add(operand)

    def _export(self, operand: Any, output_name: str = "") -> object:
        if operand is None:
            return None
        array = _array(operand)
        library = library_of(array)
        # Another library's work on its array would not be ordered with this stream.
        foreign = library.name != self.library.name
        if library.distributed:
            raise TypeError("a DTensor beside plain arrays: make all or none of them DTensors")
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
        return capsule, Place.integers("mask: shape", operand.shape)

    def add(self, operand: Any, output_name: str = "", shape: Sequence[int] | None = None) -> None:
        """Appends an operand, or None for one that is left out.

        Give an output_name, which errors use, if the call writes the operand. Give the shape that
        it must have if that is not the shape of x; only DTensors are checked against it here.
        """
        if operand is not None:
            operand = self.library.local(self.x, operand, bool(output_name), shape)
        self.operands.append(self._export(operand, output_name))

    def result(
        self, out: Any, fresh: bool = False, dtype: Any = None, shape: Sequence[int] | None = None
    ) -> Any:
        """Appends the output, which is out or else a new array like x, and returns it.

        fresh says that isodrop has just made out. It may then be written even if its library
        exports every array as read-only.
        """
        if out is None:
            out, fresh = self.library.empty_like(self.x, dtype), True
        elif dtype is not None:
            raise TypeError("out: it leaves no choice of dtype")
        self.add(out, "" if fresh else "out", shape)
        return out

    def run(
        self, operation: str, numbers: Numbers, flags: int = 0, draw: tuple[object, ...] = ()
    ) -> None:
        values = _numbers.converted(operation, numbers)
        self.library.run(
            self.x,
            sum([operand is not None for operand in self.operands]) > 1,
            lambda: _native.run(operation, self.stream, draw, values, flags, self.operands),
        )
        if self.stream is not None and self.library.must_wait:
            present = [operand for operand in self.operands if operand is not None]
            _native.run("synchronize", self.stream, (), (), 0, present)

    def run_with_key(
        self, operation: str, key: object, placement: Placement, numbers: Numbers, flags: int = 0
    ) -> None:
        if isinstance(key, Generator):
            if self.stream and self.library.is_capturing(_array(self.x)):
                raise RuntimeError(
                    "key: each replay of a graph would repeat one draw of the Generator. Capture "
                    "isodrop.advance, and pass the key that it saves as device_key"
                )
            with key._held():  # advance only once the call has been accepted
                positions = Place(self.x.shape, **placement).positions()
                self.run_with_key(operation, key.key, placement, numbers, flags)
                key.take(positions)
            return
        if not isinstance(key, Key):
            raise TypeError(f"key: a {type(key).__name__} is neither a Key nor a Generator")
        draw = (key.seed, key.subsequence, key.offset, key.count, *self._placed(placement))
        self.run(operation, numbers, flags, draw)

    def _placed(self, placement: Placement) -> tuple[object, ...]:
        local, placement = self.library.locate(self.x, placement)
        if not placement:
            return ()
        place = Place(local.shape, **placement)
        ids = tuple(self._export(place.ids.get(axis)) for axis in range(len(place.shape)))
        return place.shared, self._export(place.device_key), place.global_shape, place.origin, ids
