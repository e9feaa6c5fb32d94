"""Random numbers of a whole model, or of a block of code, that depend on no device and no split.

conversion gives each module a Site (state), and a forward that enters a Scope (running). scopes
enters one for the user. A Scope hands PyTorch's random calls to rules and noise, which get their
draws through placing from naming, by formula. A call like an earlier one goes by repeats.

checks, watching, tracing, functions, caching, frozen, twins and unwritten each refuse one kind of
program that would go wrong unnoticed.
"""

from .auditing import audit
from .batches import set_batch
from .conversion import convert, revert
from .initialization import initializing
from .running import unscoped
from .scopes import picked, scope

__all__ = ["audit", "convert", "initializing", "picked", "revert", "scope", "set_batch", "unscoped"]
