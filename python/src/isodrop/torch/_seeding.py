"""For Loader: orders the items, and fetches each with the global generators seeded for it alone."""

import functools
import os
import platform
import threading
from typing import Any

import numpy
import torch
from torch import Tensor

from .. import _native
from .._keys import Key
from . import _twisters

_STATE = _twisters.WORDS
# The index of the state's word that a generator uses first. 1 is the lowest that PyTorch allows.
# Starting within the state saves the twist, which would compute all 624 words anew.
_POSITION = 1

# How the bytes of torch.get_rng_state() begin. Zeros in the rest say that no normal is cached.
_TORCH_STATE = numpy.dtype(
    [("seed", "u8"), ("left", "i4"), ("seeded", "i4"), ("next", "u8"), ("words", "u8", _STATE)]
)


class _Generators:
    """The memory through which _native.fetch seeds the generators of PyTorch, NumPy and random.

    All three are Mersenne Twisters. An integer seed would give PyTorch's and NumPy's only 32 bits,
    so that a million items would hold about a hundred pairs with equal numbers. They get whole
    states instead. Those are written straight to memory, since the libraries' own setters would add
    a third to the time of fetching a small image.
    """

    def __init__(self) -> None:
        torch_state = torch.zeros_like(torch.get_rng_state())
        fields = _fields(torch_state)
        fields["left"], fields["seeded"], fields["next"] = _STATE + 1 - _POSITION, 1, _POSITION

        twister = numpy.random.MT19937(0)
        numpy_state, python_state = _twisters.of_numpy(twister), _twisters.of_python()
        # PyTorch does not document its layout, so check it on a known seed before relying on it.
        seed, left, seeded, _, words = _fields(torch.Generator().manual_seed(7).get_state())[0]
        is_known = (seed, left, seeded, words[0], words[1]) == (7, 1, 1, 7, 4097098180)
        if not is_known or numpy_state is None or python_state is None:
            raise RuntimeError(
                "Loader does not know how one of these lays out its generator's state: Python "
                f"{platform.python_version()}, PyTorch {torch.__version__}, NumPy "
                f"{numpy.__version__}. Upgrade isodrop"
            )
        self.python_state = python_state
        self.memory = fields["seed"], fields["words"][0], numpy_state, python_state
        # fetch calls these after it has written the memory. They install the new states, and
        # discard any normal value that a generator has cached.
        self.then = (
            functools.partial(torch.default_generator.set_state, torch_state),
            functools.partial(numpy.random.set_bit_generator, twister),
            functools.partial(setattr, _twisters.PYTHONS, "gauss_next", None),
        )


def _fields(torch_state: Tensor) -> Any:
    return torch_state.numpy()[: _TORCH_STATE.itemsize].view(_TORCH_STATE)


_generators = functools.cache(_Generators)

_lock = threading.RLock()  # all threads share the generators


def _renew_lock() -> None:
    """Gives a forked worker a new lock: a thread that held the old one does not exist there."""
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


def shuffled(places: range, items: int, key: Key) -> list[int]:
    """The entries at these places in the key's permutation of range(items).

    It equals isodrop.permutation, but skips the checks in Python, whose time would show with a
    dataset whose items are cheap.
    """
    indices = numpy.empty(len(places), "int64")
    draw = key.seed, key.subsequence, key.offset, key.count, 0, None, (items,), (places.start,), ()
    _native.run("permutation", None, draw, (), 0, [indices.__dlpack__(max_version=(1, 0))])
    return indices.tolist()


def fetch(dataset: Any, indices: list[int], seed: int, epoch: int) -> list[Any]:
    """Fetches the items, with the global generators seeded for each, and then restores those."""
    with _lock:
        own, torch_state, python = _generators(), torch.get_rng_state(), _twisters.PYTHONS
        twister, numpy_state = (
            numpy.random.get_bit_generator(),
            numpy.random.get_state(legacy=False),
        )
        numpys, gauss_next = _twisters.of_numpy(twister), python.gauss_next
        saved = [(memory, memory.tobytes()) for memory in (own.python_state, numpys) if memory]
        try:
            return _native.fetch(dataset, (*indices,), seed, epoch, own.memory, _POSITION, own.then)
        finally:
            torch.set_rng_state(torch_state)
            python.gauss_next = gauss_next
            numpy.random.set_bit_generator(twister)
            for memory, content in saved:
                memory.cast("B")[:] = content
            # set_state is slow, so it is called only where restoring the memory is not enough.
            if numpys is None or numpy_state["has_gauss"]:
                numpy.random.set_state(numpy_state)
