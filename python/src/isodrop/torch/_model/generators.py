"""Reads and compares the three global generators: those of PyTorch, NumPy and Python's random.

The last two are called foreign here.
"""

import contextlib
import math
import pickle
import random
from collections.abc import Iterator
from typing import Any

import numpy
import torch

from ..._compat import converting, eager
from .. import _twisters

# The cache of foreign_states: a _twisters.snapshot(), and the states that it stands for.
_latest: tuple[object, dict[str, object]] = None, {}


def is_random(operator: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether this call reads one of PyTorch's generators."""
    if torch.Tag.nondeterministic_seeded not in getattr(operator, "tags", ()):
        return False
    given = converting.arguments_of(operator, args, kwargs)
    switches = ("dropout", "dropout_p", "train", "training")
    return all(given.get(name) is None or given[name] for name in switches)


def is_meta(args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether a call of an operator works on the meta device, where it draws nothing."""
    device = args[0].device if args and isinstance(args[0], torch.Tensor) else None
    return (kwargs.get("device") or device) == torch.device("meta")


def states() -> dict[str, object]:
    """The states of all three generators, by name."""
    return {"torch.Generator": _own_state(), **foreign_states()}


def foreign_states() -> dict[str, object]:
    """The states of random and numpy.random, by name.

    Their getters are slow, so they are called only if the generators' memory has changed.
    """
    global _latest
    memory, (earlier, found) = _twisters.snapshot(), _latest
    if memory is None or memory != earlier:
        found = {"random": random.getstate(), "numpy.random": _state_of_numpy()}
        if memory == _twisters.snapshot():  # or else another thread has drawn meanwhile
            _latest = memory, found
    return dict(found)


def _state_of_numpy() -> object:
    state = numpy.random.get_state()  # a dictionary, if the program has installed another kind
    return (state[1].tobytes(), *state[2:]) if isinstance(state, tuple) else pickle.dumps(state)


def words_between(before: Any, after: Any) -> float:
    """A lower bound on the 32-bit words that NumPy's generator gave between two of its states."""
    if not (isinstance(before, tuple) and isinstance(after, tuple)):  # it is of another kind
        return math.inf
    return int(after[1] - before[1]) + _twisters.WORDS * int(after[0] != before[0])


def was_just_seeded(name: str) -> bool:
    """Whether the named generator was seeded with an integer, and has given nothing since."""
    if name == "torch.Generator":
        with eager.unobserved():
            fresh = torch.Generator().manual_seed(torch.initial_seed()).get_state()
            return _own_state() == (fresh.numpy().tobytes(), 0)
    # random.seed ends by setting word 0 to this value, and the first draw changes it.
    if name == "random":
        return bool(random.getstate()[1][0] == 0x80000000)
    state: Any = numpy.random.get_state()
    if not isinstance(state, tuple):  # of another kind, whose seed does not show
        return False
    fresh_state: Any = numpy.random.RandomState(state[1][0]).get_state()  # word 0 is the seed
    return bool((state[1] == fresh_state[1]).all())


def _own_state() -> object:
    """The state of PyTorch's CPU generator, and the sum of its GPU generators' offsets.

    An extension's kernel draws without any operator, so this is the only trace that it leaves.
    """
    with eager.unobserved():
        # A forked process, such as a loader's worker, inherits the GPUs' generators but must not
        # use them. is_initialized is false there.
        of_gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()  # type: ignore[no-untyped-call]
        drawn_on_gpus = sum(generator.get_offset() for generator in of_gpus)
        return torch.get_rng_state().numpy().tobytes(), drawn_on_gpus


@contextlib.contextmanager
def foreign_restored() -> Iterator[None]:
    python_state, numpy_state = random.getstate(), numpy.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        numpy.random.set_state(numpy_state)
