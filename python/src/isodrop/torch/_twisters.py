"""Direct access to the memory of the Mersenne Twisters of NumPy and of Python's random.

Their own getters and setters are slow, since they convert 624 words one by one. The layouts in
memory are not documented, so each function first checks its layout against the getter, and returns
None if they differ.
"""

import ctypes
import functools
import random
from typing import Any

import numpy

WORDS = 624  # of 32 bits, in a state

# The objects behind the functions of random and of numpy.random.
PYTHONS: Any = random.getstate.__self__  # type: ignore[attr-defined]
_NUMPYS: Any = numpy.random.get_state.__self__  # type: ignore[attr-defined]


def _bytes_at(address: int, count: int) -> memoryview:
    return memoryview((ctypes.c_ubyte * count).from_address(address)).cast("B")


def _words_at(address: int) -> memoryview:
    """A state and its position."""
    return _bytes_at(address, 4 * (WORDS + 1)).cast("I")


def _fields(instance: object) -> memoryview:
    """The memory of an object whose class is written in C, after Python's own header."""
    header = object.__basicsize__
    return _bytes_at(id(instance) + header, type(instance).__basicsize__ - header)


@functools.cache
def of_python() -> memoryview | None:
    """The state of random's global generator: its position, and then its words."""
    trial = random.Random(0)  # another thread might move the global one during the comparison
    *words, position = trial.getstate()[1]
    found, wanted = (_words_at(id(each) + object.__basicsize__) for each in (trial, PYTHONS))
    return wanted if found.tolist() == [position, *words] else None


@functools.lru_cache(4)
def of_numpy(twister: Any) -> memoryview | None:
    """The state of a NumPy bit generator: its words, and then its position.

    The view is valid only while the twister lives.
    """
    if type(twister) is not numpy.random.MT19937:
        return None
    state, words = twister.state["state"], _words_at(twister.ctypes.state_address)
    return words if words.tolist() == [*state["key"].tolist(), state["pos"]] else None


@functools.cache
def _fields_of_random_state() -> memoryview | None:
    """The memory of NumPy's global RandomState, or None if its cached normal does not show there.

    RandomState makes normals in pairs and caches the second. Drawing that one changes this memory,
    but not the twister's.
    """
    trial = numpy.random.RandomState(0)
    trial.standard_normal()
    before = _fields(trial).tobytes()
    trial.standard_normal()
    return None if _fields(trial) == before else _fields(_NUMPYS)


def snapshot() -> object:
    """A copy of both global generators' memory, or None if a layout is unknown.

    Two equal copies mean that neither generator has changed.
    """
    twister = _NUMPYS._bit_generator
    python, fields, words = of_python(), _fields_of_random_state(), of_numpy(twister)
    if python is None or fields is None or words is None:
        return None
    return python.tobytes(), PYTHONS.gauss_next, fields.tobytes(), words.tobytes()
