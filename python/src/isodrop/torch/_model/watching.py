"""Notices a draw from a global generator: NumPy's, that of random, or PyTorch's by an extension.

Such a draw passes no operator, and shows only in the generator's state.
"""

import threading

from . import checks, generators
from .state import Site

_REMEDIES = {
    "torch.Generator": "Replace the extension, or other code that isodrop cannot see, by "
    "PyTorch's own random functions; isodrop.torch.audit helps to find it",
    "random": "Use PyTorch's random functions, or for numbers that all samples share, draw within "
    "isodrop.torch.scope(name, step)",
}


class Watch:
    """Holds a module or a scope to account for the generators, until an inner one takes over."""

    def __init__(self, site: Site, outer: "Watch | None") -> None:
        self.site, self.outer = site, outer
        self.is_first, self.has_moved = site.is_suspect, False
        self.states = generators.states()
        if outer is not None:
            outer.compare(self.states)

    def compare(self, now: dict[str, object]) -> None:
        if self.site.is_scope and self.site.batch_axis is None:  # it has seeded the other two
            now = {"torch.Generator": now["torch.Generator"]}
        for name, state in now.items():
            if state != self.states[name] and not generators.was_just_seeded(name):
                self.has_moved = self.site.is_suspect = True
                # Another thread may draw now and then, as for the delay of a retry. That must not
                # stop a long run, so after a clean pass it takes two in a row.
                if self.is_first or threading.active_count() == 1:
                    remedy = _REMEDIES.get(name, _REMEDIES["random"])
                    fault = f"uses the global generator of {name.removesuffix('.Generator')}"
                    checks.refuse(self.site, f"{fault} (or another thread does meanwhile)", remedy)

    def end(self, has_finished: bool) -> None:
        now = generators.states()
        if self.outer is not None:
            self.outer.states = now
        if has_finished:
            self.compare(now)
            self.site.is_suspect = self.has_moved and not self.site.leaves
