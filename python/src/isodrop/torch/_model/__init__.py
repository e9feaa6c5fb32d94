"""Masks and initial weights of a whole model that depend on no device and no split.

conversion gives each module a Site (state) and a forward that enters a Scope (scope). The Scope
hands PyTorch's random calls to rules, which get their draws from naming, by formula.

caching, frozen, twins and unwritten each refuse one kind of program that would go wrong unnoticed.
"""

from .auditing import audit
from .batches import set_batch
from .conversion import convert, revert
from .initialization import initializing

__all__ = ["audit", "convert", "initializing", "revert", "set_batch"]
