"""For Loader: fetches each item with the three global generators seeded for it alone."""

import ctypes
import functools
import platform
import random
from collections.abc import Iterator
from typing import Any

import numpy
import torch
from torch import Tensor

from .._keys import Key
from .._operations import bits

_STATE = 624  # 32-bit words in the state of a Mersenne Twister
_POSITION = 1  # the word that is drawn first: the earliest that PyTorch allows. It saves a twist
# An item's words: the states of PyTorch, NumPy and random, and torch.initial_seed().
_NUMPY, _PYTHON, _INITIAL_SEED, _WORDS = _STATE, 2 * _STATE, 3 * _STATE, 3 * _STATE + 4
_ITEMS_IN_CACHE = 128  # how many items' words are drawn at once: about 1 MB

# How the bytes of torch.get_rng_state() begin. Zeros in the rest say that no normal is cached.
_TORCH_STATE = numpy.dtype(
    [("seed", "u8"), ("left", "i4"), ("seeded", "i4"), ("next", "u8"), ("words", "u8", _STATE)]
)


class _Generators:
    """Seeds the three global generators, all of which are Mersenne Twisters.

    An integer seed would give PyTorch's and NumPy's only 32 bits, so that a million items would
    hold about a hundred pairs with equal numbers. They get whole states instead. Those are written
    in place, since the libraries' own setters would add a third to the time of a small image.
    """

    def __init__(self) -> None:
        self.torch_state = torch.zeros_like(torch.get_rng_state())
        fields = _fields(self.torch_state)
        fields["left"], fields["seeded"], fields["next"] = _STATE + 1 - _POSITION, 1, _POSITION
        self.torch_seed, self.torch_words = fields["seed"].data, fields["words"][0]

        self.of_numpy = numpy.random.MT19937(0)
        self.numpy_state = _words_at(self.of_numpy.ctypes.state_address)  # the position is last
        self.of_python = random.getstate.__self__  # type: ignore[attr-defined]
        self.python_state = _words_at(id(self.of_python) + object.__basicsize__)  # here it is first
        self._check_layouts()

    def _check_layouts(self) -> None:
        """None of them is documented, so nothing is written before this has passed."""
        seed, left, seeded, _, words = _fields(torch.Generator().manual_seed(7).get_state())[0]
        of_numpy, (*of_python, position) = self.of_numpy.state["state"], random.getstate()[1]
        if (
            (seed, left, seeded, words[0], words[1]) != (7, 1, 1, 7, 4097098180)
            or self.numpy_state.tolist() != [*of_numpy["key"], of_numpy["pos"]]
            or self.python_state.tolist() != [position, *of_python]
        ):
            raise RuntimeError(
                "Loader does not know how one of these lays out its generator's state: Python "
                f"{platform.python_version()}, PyTorch {torch.__version__}, NumPy "
                f"{numpy.__version__}. Upgrade isodrop"
            )

    def seeding(self, words: Any) -> Iterator[None]:
        """Each turn seeds the generators from the next row of words."""
        flat, set_torch = words.ravel().data, torch.default_generator.set_state
        initial_seeds = words.view("u8")[:, _INITIAL_SEED // 2].tolist()
        numpy_words, python_words = self.numpy_state[:_STATE], self.python_state[1:]
        rows = zip(range(0, len(flat), _WORDS), words[:, :_NUMPY], initial_seeds, strict=True)
        for row, torch_words, initial_seed in rows:
            self.torch_words[...], self.torch_seed[0] = torch_words, initial_seed
            set_torch(self.torch_state)
            numpy_words[:] = flat[row + _NUMPY : row + _PYTHON]
            python_words[:] = flat[row + _PYTHON : row + _INITIAL_SEED]
            self.numpy_state[_STATE] = self.python_state[0] = _POSITION
            numpy.random.set_bit_generator(self.of_numpy)  # it also forgets a cached normal
            self.of_python.gauss_next = None
            yield


def _fields(torch_state: Tensor) -> Any:
    return torch_state.numpy()[: _TORCH_STATE.itemsize].view(_TORCH_STATE)


def _words_at(address: int) -> memoryview:
    """A state and its position."""
    return memoryview((ctypes.c_uint32 * (_STATE + 1)).from_address(address)).cast("B").cast("I")


_generators = functools.cache(_Generators)


def fetch(dataset: Any, indices: list[int], key: Key) -> list[Any]:
    """Seeds the generators for each item, and leaves them as it found them."""
    seeding, items, whole = _generators().seeding, [], (max(indices) + 1, _WORDS)
    torch_state, python_state = torch.get_rng_state(), random.getstate()
    twister, numpy_state = numpy.random.get_bit_generator(), numpy.random.get_state(legacy=False)
    try:
        for first in range(0, len(indices), _ITEMS_IN_CACHE):
            part = indices[first : first + _ITEMS_IN_CACHE]
            ids = {0: numpy.array(part, "int64")}
            words = bits(key, (len(part), _WORDS), global_shape=whole, ids=ids)
            items += [dataset[index] for _, index in zip(seeding(words), part, strict=True)]
    finally:
        torch.set_rng_state(torch_state)
        random.setstate(python_state)
        numpy.random.set_bit_generator(twister)
        numpy.random.set_state(numpy_state)
    return items
