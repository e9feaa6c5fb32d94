"""Masks and initial weights of a whole model that depend on no device and no split.

conversion gives each module a Site (state) and a forward that enters a Scope (interception). The
Scope replaces PyTorch's random calls with keyed ones, whose key and sample ids come from tickets by
the rules of formula. checkpoints hands a recomputation the tickets of its forward pass.

caching, frozen, twins and unwritten each refuse one kind of program that would go wrong unnoticed.
"""

from .auditing import audit
from .batches import set_batch
from .conversion import convert, revert
from .initialization import initializing

__all__ = ["audit", "convert", "initializing", "revert", "set_batch"]
