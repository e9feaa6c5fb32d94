"""A distribution's parameters, of which some may be arrays, such as a rate for each element."""

from collections.abc import Mapping
from typing import Any

import numpy

from ._call import Call
from ._keys import is_sequence
from ._libraries import library_of
from ._numbers import KINDS


def _as_array(operation: str, name: str, value: Any) -> Any:
    """None for a number. A list becomes a NumPy array."""
    if hasattr(value, "__dlpack__") and not isinstance(value, numpy.generic):
        return value
    if not is_sequence(value) or isinstance(value, str):
        return None
    array = numpy.asarray(value)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"isodrop_{operation}: {name}: must hold real numbers, not {array.dtype}")
    return array


def _is_number_on_host(array: Any) -> bool:
    """Reading one from a GPU would make the host wait, and could not be captured in a graph."""
    library = library_of(array)
    return not len(array.shape) and not library.distributed and library.stream(array) is None


class Parameters:
    """Parts them into the C function's numbers, and the operands that replace some of those."""

    def __init__(self, operation: str, given: Mapping[str, Any]) -> None:
        self.numbers = dict(given)
        self.operands: list[Any] = []
        self.arrays: dict[str, Any] = {}
        for name, (is_integer, may_be_array) in KINDS[operation].items():
            if may_be_array:
                array = _as_array(operation, name, given[name])
                self.operands.append(None if array is None else self._take(name, array, is_integer))

    def _take(self, name: str, array: Any, is_integer: bool) -> Any:
        self.arrays[name] = array
        if _is_number_on_host(array):
            Call(array, reads=[array])  # it refuses what no input may be, such as a need for grad
            return None
        self.numbers[name] = 0  # the library ignores it
        return array if is_integer else library_of(array).as_floats(array)

    def like(self) -> Any:
        """The array whose library and device the result gets, or None. Numbers and NumPy yield."""
        return max(
            self.arrays.values(),
            key=lambda array: (not _is_number_on_host(array), library_of(array).name != "numpy"),
            default=None,
        )

    def shape(self) -> tuple[int, ...]:
        shapes = {name: tuple(array.shape) for name, array in self.arrays.items()}
        try:
            return numpy.broadcast_shapes(*shapes.values())
        except ValueError:
            raise ValueError(f"the shapes of the parameters do not broadcast: {shapes}") from None
