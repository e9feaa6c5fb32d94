"""The contexts that users enter: scope, and picked."""

import contextlib
import operator
import random
import threading
from collections.abc import Iterator, Sequence

import numpy
import torch
from torch import Tensor

from ..._compat import converting
from ..._keys import unsigned
from .. import _replay
from . import batches, formula, generators
from .running import Scope, end_out_of_turn, enter, finish, hooks, running
from .state import Batch, Picked, ScopeSite

_MOST_SITES = 256


class _Thread(threading.local):
    def __init__(self) -> None:
        # The Sites of recent scopes, least recently used first. They are reused, since a Site
        # remembers what its first entry has shown, and holds the tensors that CUDA graphs read.
        self.sites: dict[tuple[int, str, int | None, bool], ScopeSite] = {}
        self.entered: list[ScopeSite] = []


_thread = _Thread()


def has_seeded() -> bool:
    """Whether this thread is within a scope with no samples, which seeds NumPy and random."""
    return any(site.batch_axis is None for site in _thread.entered)


def _site(*identity: object) -> ScopeSite:
    sites: dict[object, ScopeSite] = _thread.sites  # type: ignore[assignment]
    site = sites[identity] = sites.pop(identity, None) or ScopeSite(*identity)  # type: ignore[arg-type]
    if len(sites) > _MOST_SITES:
        del sites[next(key for key, old in sites.items() if not old.run.was_captured)]
    return site


class scope(contextlib.ContextDecorator):
    """A context in which PyTorch's random functions give the same numbers on any device and split.

    It is for code outside a converted model, such as a constructor, the noise of a training loop,
    or generate. Converted modules in training mode still draw in their own names within it.

    A number depends on the name, the seed and the step, on how many random calls the scope has made
    before, and on the element's sample and its coordinates within that sample. So the same
    arguments give the same numbers again: pass the step, and give two scopes of one step different
    names.

    With samples, every random tensor must have the batch on batch_axis; samples and positions are
    as in set_batch. Without samples, a tensor has no batch axis and is the same on every rank. The
    global generators of NumPy and random are then seeded for the block, and restored after it.

    A random call that isodrop cannot take over raises an error, unless leave is true. Examples are
    a call with a generator of its own, and NumPy's global generator in a scope with samples. The
    constructor refuses the step, samples and positions that set_batch refuses, a negative
    batch_axis, and positions without samples.
    """

    def __init__(
        self,
        name: str,
        step: int = 0,
        samples: Sequence[int] | Tensor | None = None,
        *,
        seed: int = 0,
        batch_axis: int = 0,
        positions: Tensor | None = None,
        leave: bool = False,
    ) -> None:
        if not isinstance(name, str):
            raise TypeError(f"name: {name!r} is not a string")
        if operator.index(batch_axis) < 0:
            raise ValueError(f"batch_axis: {batch_axis} is negative")
        if samples is None and positions is not None:
            raise ValueError("positions: they need samples")
        axis = None if samples is None else operator.index(batch_axis)
        self._identity = unsigned("seed", seed), name, axis, bool(leave)
        self._batch = batches.checked(step, () if samples is None else samples, positions)
        self._blocks: list[contextlib.AbstractContextManager[None]] = []

    @converting.never_compiled
    def __enter__(self) -> None:
        block = self._block()
        block.__enter__()
        self._blocks.append(block)

    @converting.never_compiled
    def __exit__(self, *error: object) -> None:
        self._blocks.pop().__exit__(*error)  # type: ignore[arg-type]

    @contextlib.contextmanager
    def _block(self) -> Iterator[None]:
        site, (step, samples, positions) = _site(*self._identity), self._batch
        outer, is_nested = site.run.batch, site in _thread.entered
        own = Scope(site, lends_name=False, is_users_code=True)
        with contextlib.ExitStack() as stack:
            _thread.entered.append(site)
            stack.callback(_thread.entered.remove, site)
            if is_nested and outer is not None:
                stack.callback(site.run.begin, outer)
            site.run.begin(Batch(step, samples, {}, positions))
            stack.enter_context(hooks(site))
            try:
                enter(own, None, ())
                with _seeded(site, step) if site.batch_axis is None else contextlib.nullcontext():
                    yield
                if not end_out_of_turn(own):
                    finish(own, True)
            except BaseException:
                if own.key_was_on is None or not end_out_of_turn(own):
                    finish(own, False)
                raise


@contextlib.contextmanager
def _seeded(site: ScopeSite, step: int) -> Iterator[None]:
    """Seeds random and NumPy for the block.

    Both use the Mersenne Twister, so they get different seeds, or they would give equal numbers.
    """
    with generators.foreign_restored():
        random.seed(formula.first_seed("random", site.run.seed, site.name) << 64 | step)
        high = formula.first_seed("numpy", site.run.seed, site.name)
        numpy.random.seed([step % 2**32, step >> 32, high % 2**32, high >> 32])
        yield


class picked:
    """A context that says which rows of the batch the tensors within it hold.

    It is for rows that were sorted, selected or routed to an expert. Let `full` be a tensor with
    `total` rows that are grouped by sample, such as [B * T, D]. Within picked(index, total),
    dropout and noise for full[index] get the numbers that those rows would get in `full`.

    Enter it within a converted model's forward, or within a scope; elsewhere it does nothing.
    Raises TypeError unless index is an int64 tensor with one axis, and RuntimeError within another
    picked. A random call raises ValueError if its tensor does not have len(index) rows.
    """

    def __init__(self, index: Tensor, total: int) -> None:
        if not isinstance(index, Tensor) or index.dim() != 1 or index.dtype != torch.int64:
            raise TypeError("index: need an int64 tensor with one axis; for a mask, its nonzero()")
        self._picked = Picked(index.clone(), total)

    def __enter__(self) -> None:
        around = self._scope = running()
        if around is not None:
            if not torch.compiler.is_compiling():
                _replay.note_enclosing(around)
            if around.site.run.picked is not None:
                raise RuntimeError("picked: it is within another one. Combine their indices")
            around.site.run.picked = self._picked

    def __exit__(self, *error: object) -> None:
        if self._scope is not None:
            self._scope.site.run.picked = None
