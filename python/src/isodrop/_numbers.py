"""Converts an operation's scalar arguments, such as p or std, to what _native.run takes."""

import math
import operator
from collections.abc import Mapping
from typing import Any

from . import _native
from ._keys import is_sequence

# For each number of each operation: whether it is an integer, and whether an array may replace it.
KINDS = _native.number_kinds()

_IN_PARTS = "make a call for each part that shares a value, with global_shape and origin or ids"
_FOR_P = "make a mask with uniform(key, shape) >= p, and apply it"
# By operation, what the error advises a user who passes an array where a number is needed.
_REMEDIES = {
    "uniform": "draw in [0, 1), then scale and shift the result",
    "normal": "draw with mean 0 and std 1, then scale and shift the result",
    "log_normal": "draw normal values, scale and shift them, and take exp",
    "exponential": "draw with mean 1, then scale the result",
    "gamma": "draw with scale 1, then scale the result",
    "threshold": "use where(x < threshold, low, high)",
    "fill": "assign the array to the output",
}


def _number(operation: str, name: str, value: Any) -> Any:
    is_integer, _ = KINDS[operation][name]
    try:  # ldexp converts as float does, but refuses a string
        return operator.index(value) if is_integer else math.ldexp(value, 0)
    except OverflowError:
        raise ValueError(f"isodrop_{operation}: {name}: it does not fit in 64 bits") from None
    except (TypeError, ValueError, RuntimeError) as error:
        if is_sequence(value) and not isinstance(value, str):
            remedy = _FOR_P if name == "p" else _REMEDIES.get(operation, _IN_PARTS)
            wanted = f"one number, not an array; for a value that varies, {remedy}"
        elif isinstance(error, TypeError):
            wanted = f"{'an integer' if is_integer else 'a real number'}, not {type(value)}"
        # A scalar that cannot be read, such as a tensor with no data, keeps its own error.
        else:
            raise
        raise TypeError(f"isodrop_{operation}: {name}: must be {wanted}") from None


def converted(operation: str, given: Mapping[str, Any]) -> tuple[float, ...]:
    """Checks the numbers that are given by name, and returns them in the C function's order."""
    return tuple([_number(operation, name, given[name]) for name in KINDS[operation]])


def integer_range(lo: Any, hi: Any) -> tuple[int, int]:
    """Checks that the ends of uniform_int's range fit in int64. hi may also be 2**63."""
    lo, hi = converted("uniform_int", {"lo": lo, "hi": hi})
    if not (-(2**63) <= lo < 2**63 and -(2**63) <= hi <= 2**63):
        fault = "is empty" if lo >= hi else "does not fit in 64 bits, which hold [-2**63, 2**63)"
        raise ValueError(f"isodrop_uniform_int: lo, hi: the range [{lo}, {hi}) {fault}")
    return lo, hi
