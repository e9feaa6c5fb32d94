"""A distribution's parameters, of which some may be arrays, such as a rate for each element."""

from collections.abc import Mapping
from typing import Any

import numpy

from ._call import Call
from ._keys import is_sequence
from ._libraries import library_of
from ._numbers import KINDS


def _as_array(operation: str, name: str, value: Any) -> Any:
    """The value as an array, or None if it is a number. A list becomes a NumPy array."""
    if hasattr(value, "__dlpack__") and not isinstance(value, numpy.generic):
        return value
    if not is_sequence(value) or isinstance(value, str):
        return None
    array = numpy.asarray(value)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"isodrop_{operation}: {name}: must hold real numbers, not {array.dtype}")
    return array


def _is_number_on_host(array: Any) -> bool:
    """Whether the array has no axes and is on the CPU, so that it can be passed as a number.

    Reading one from a GPU would make the host wait, and could not be captured in a graph.
    """
    library = library_of(array)
    return not len(array.shape) and not library.distributed and library.stream(array) is None


class Parameters:
    """Splits a distribution's parameters into the C function's numbers and its operands.

    For a parameter that may vary, the C function takes both a number and an optional tensor. If it
    gets the tensor, it ignores the number.
    """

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
            # Only for its checks: it refuses a tensor that requires grad, for example.
            Call(array, reads=[array])
            return None
        self.numbers[name] = 0  # the library ignores it
        return array if is_integer else library_of(array).as_floats(array)

    def like(self) -> Any:
        """The parameter whose library and device the result gets, or None if none is an array.

        Arrays that are passed as operands come before those that are passed as numbers. Among
        equals, any other library comes before NumPy.
        """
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
