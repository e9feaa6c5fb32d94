"""Random numbers of a whole model, or of a block of code, that depend on no device and no split.

These words recur in this package:

- A Site holds the name and the options of one module, or of one isodrop.torch.scope (state.py).
- A Run is what the Sites of one call of convert share, such as the seed and the current Batch.
- A Scope is one execution of a module's forward or of a user's scope. While it is open, it
  intercepts PyTorch's random functions (running.py).
- A rule is the function that replaces one of those. rules.py has the rules for masks: dropout,
  attention, drop-path and layer-drop. All other random numbers are noise (noise.py).
- A draw is the random numbers of one such call, which a Draw describes (../_draw.py).
- A row is one entry along a tensor's batch axis. A sample may own several, as in [B * T, D].

A call goes from the Scope to its rule. The rule asks placing.py to find the batch axis, and that
asks naming.py for the Draw, whose key and indices formula.py defines. repeats.py skips most of
these steps for a call that is like an earlier one.

checks.py, watching.py, tracing.py, functions.py, caching.py, frozen.py, twins.py and unwritten.py
each refuse one kind of program that would otherwise get wrong numbers and no error.
"""

from .auditing import audit
from .batches import set_batch
from .conversion import convert, revert
from .initialization import initializing
from .running import unscoped
from .scopes import picked, scope

__all__ = ["audit", "convert", "initializing", "picked", "revert", "scope", "set_batch", "unscoped"]
