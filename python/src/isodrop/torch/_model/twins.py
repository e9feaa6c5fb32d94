"""Refuses two converted models that would get the same numbers by accident.

Numbers follow from the seed and the modules' names. So two models that were converted with no seed
get equal numbers wherever their names are equal. That is harmless if one only replaces the other,
as when a notebook's cell runs again. It is an error once they are used side by side, which means
that the program has used one, then the other, and then the first again.
"""

import dataclasses
import gc
from collections.abc import Sequence
from weakref import WeakKeyDictionary, WeakSet

from ..._compat import converting
from .state import Run, Site


@dataclasses.dataclass
class _Use:
    turn: int = 0
    """The value of _turn at its latest use."""
    first_seeds: set[int] = dataclasses.field(default_factory=set)
    """The first seeds of the modules and parameters that it has drawn for."""
    has_filled: bool = False
    beside: WeakSet[Run] = dataclasses.field(default_factory=WeakSet)


_uses: WeakKeyDictionary[Run, _Use] = WeakKeyDictionary()
# Counts how often the program has switched from one Run to another.
_turn = 0


def _used(run: Run) -> _Use:
    global _turn
    use = _uses.get(run) or _uses.setdefault(run, _Use())
    if not use.turn or use.turn != _turn:
        for other, theirs in list(_uses.items()):
            if theirs.turn > use.turn > 0:
                use.beside.add(other)
                theirs.beside.add(run)
        use.turn = _turn = _turn + 1
    return use


def _has_twin(use: _Use) -> bool:
    return any(not use.first_seeds.isdisjoint(_uses[other].first_seeds) for other in use.beside)


@converting.never_compiled
def note_evaluation(run: Run) -> None:
    """Counts a pass in eval mode as a use, if initializing has filled the model.

    A model that is only evaluated, such as a teacher, draws no masks, but its weights may still
    equal the other model's.
    """
    if run in _uses and _uses[run].has_filled:
        _used(run)


def note_fill(run: Run, first_seed: int) -> None:
    note_draw(run, first_seed)
    if run in _uses:
        _uses[run].has_filled = True


def note_draw(run: Run, first_seed: int) -> None:
    if not run.has_seed and first_seed not in (use := _used(run)).first_seeds:
        use.first_seeds.add(first_seed)
        check(run)


def check(run: Run) -> None:
    """Raises if the Run is used side by side with another that gets some of the same numbers."""
    if not run.has_seed and _has_twin(use := _used(run)):
        gc.collect()  # the other model may be gone but for a cycle of references
        if _has_twin(use):
            raise ValueError(
                "two models that were converted with no seed are in use side by side, and would "
                "get equal weights and masks. Give each its own: convert(model, seed=1). If they "
                "are meant to be equal, give both seed=0"
            )


def check_parts(sites: Sequence[Site]) -> None:
    """Raises if parts of one model were converted apart, with equal seeds and equal names."""
    owners: dict[int, Run] = {}
    for site in sites:
        if owners.setdefault(site.first_seed, site.run) is not site.run:
            raise ValueError(
                f"model: it holds two conversions with seed {site.run.seed}, which would share "
                "their masks. Convert the whole, or give each part a seed of its own"
            )
