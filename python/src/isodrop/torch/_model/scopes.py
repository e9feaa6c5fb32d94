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
        # Between entries a Site keeps what its first pass has shown, and the inputs of CUDA graphs.
        self.sites: dict[tuple[int, str, int | None, bool], ScopeSite] = {}
        self.entered: list[ScopeSite] = []


_thread = _Thread()


def has_seeded() -> bool:
    """Whether this thread is within a scope that has no samples."""
    return any(site.batch_axis is None for site in _thread.entered)


def _site(*identity: object) -> ScopeSite:
    sites: dict[object, ScopeSite] = _thread.sites  # type: ignore[assignment]
    site = sites[identity] = sites.pop(identity, None) or ScopeSite(*identity)  # type: ignore[arg-type]
    if len(sites) > _MOST_SITES:
        del sites[next(key for key, old in sites.items() if not old.run.was_captured)]
    return site


class scope(contextlib.ContextDecorator):
    """Within it, PyTorch's random functions give the same numbers on any device and any split.

    A number depends on the name, the seed and the step, on which draw of the scope it is, and on
    its sample and its coordinates in that. So the same arguments give the same numbers again.

    samples and positions are those of set_batch, and each draw then has the batch on batch_axis.
    Without samples, a draw has no batch axis and is the same on every rank. The global generators
    of NumPy and random are then seeded for the block, and restored after it.

    Converted modules in training mode keep their own names. A draw that isodrop cannot take over is
    an error, unless leave is true.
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
    """The two are one algorithm, so equal seeds would give them equal numbers."""
    with generators.foreign_restored():
        random.seed(formula.first_seed("random", site.run.seed, site.name) << 64 | step)
        high = formula.first_seed("numpy", site.run.seed, site.name)
        numpy.random.seed([step % 2**32, step >> 32, high % 2**32, high >> 32])
        yield


class picked:
    """Says which rows the tensors hold that are drawn for within it.

    They hold the rows `index` of a tensor that has `total` rows, grouped by sample, and get the
    numbers of those rows. So it serves rows that are sorted, or routed to an expert. It belongs
    within a converted model's forward, or within a scope, and does nothing elsewhere.
    """

    def __init__(self, index: Tensor, total: int) -> None:
        if not isinstance(index, Tensor) or index.dim() != 1 or index.dtype != torch.int64:
            raise TypeError("index: need an int64 tensor with one axis; for a mask, its nonzero()")
        self._picked, self._scope = Picked(index.clone(), total), running()

    def __enter__(self) -> None:
        if (around := self._scope) is not None:
            if not torch.compiler.is_compiling():
                _replay.note_enclosing(around)
            if around.site.run.picked is not None:
                raise RuntimeError("picked: it is within another one. Combine their indices")
            around.site.run.picked = self._picked

    def __exit__(self, *error: object) -> None:
        if self._scope is not None:
            self._scope.site.run.picked = None
