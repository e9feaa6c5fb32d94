"""The global generators, whose numbers are not isodrop's."""

import contextlib
import pickle
import random
from collections.abc import Iterator
from typing import Any

import numpy
import torch

from ..._compat import converting, eager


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
    """Of all three, by name."""
    return {"torch.Generator": _own_state(), **foreign_states()}


def foreign_states() -> dict[str, object]:
    """Of those that are not PyTorch's, by name."""
    state = numpy.random.get_state()  # a dictionary, if the program has installed another kind
    plain = (state[1].tobytes(), *state[2:]) if isinstance(state, tuple) else pickle.dumps(state)
    return {"random": random.getstate(), "numpy.random": plain}


def was_just_seeded(name: str) -> bool:
    """Whether nothing has been drawn from one of the three since it got an integer as its seed."""
    if name == "torch.Generator":
        with eager.unobserved():
            fresh = torch.Generator().manual_seed(torch.initial_seed()).get_state()
            return _own_state() == (fresh.numpy().tobytes(), 0)
    if name == "random":  # its seeding ends by setting this word, and the first draw changes it
        return bool(random.getstate()[1][0] == 0x80000000)
    state: Any = numpy.random.get_state()  # its seeding sets the first word to the seed
    return bool((state[1] == numpy.random.RandomState(state[1][0]).get_state()[1]).all())  # type: ignore[index]


def _own_state() -> object:
    """Of PyTorch's, for the CPU and the GPUs. An extension's kernel shows only here."""
    with eager.unobserved():
        drawn_on_gpus = sum(generator.get_offset() for generator in torch.cuda.default_generators)
        return torch.get_rng_state().numpy().tobytes(), drawn_on_gpus


@contextlib.contextmanager
def foreign_restored() -> Iterator[None]:
    python_state, numpy_state = random.getstate(), numpy.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        numpy.random.set_state(numpy_state)
