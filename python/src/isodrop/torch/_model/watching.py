"""Notices a draw from a global generator: NumPy's, that of random, or PyTorch's by an extension.

Such a draw passes no operator, and shows only in the generator's state.
"""

import threading
import time

import torch
from torch import Tensor

from ..._compat import compiling
from .._draw import thread
from . import checks, generators, known_layers
from .state import Site, site_with

_REMEDIES = {
    "torch.Generator": "isodrop cannot see into an extension, another thread or a backward pass. "
    "Call PyTorch's own random functions in the forward pass",
    "random": "Use PyTorch's random functions, or for numbers that all samples share, draw within "
    "isodrop.torch.scope(name, step)",
}


def _times_of_other_threads() -> list[int | None]:
    """The CPU time of each other thread. One that only waits, as tqdm's does, gains none."""
    own = threading.current_thread()
    return [_time_of(other.native_id) for other in threading.enumerate() if other is not own]


def _time_of(thread_id: int | None) -> int | None:
    """A thread's CPU time, or None if it has ended.

    This computes Linux's id of the thread's clock, since pthread_getcpuclockid may crash on a
    thread that has ended.
    """
    try:
        return time.clock_gettime_ns(~(thread_id or 0) << 3 | 6)
    except OSError:
        return None


class Watch:
    """Refuses a module or a scope if a global generator moves while it runs.

    While an inner Watch is open, that one judges the generators instead.
    """

    def __init__(self, site: Site, outer: "Watch | None", module: object = None) -> None:
        self.site, self.outer = site, outer
        self.is_first, self.has_moved = site.is_suspect, False
        self.allowance = site.numpy_use and known_layers.Allowance(site.numpy_use, module)
        self.states, self.times = generators.states(), _times_of_other_threads()
        has_seeded = site.is_scope and site.batch_axis is None  # those of NumPy and random
        self.names = ["torch.Generator"] if has_seeded else list(self.states)
        if outer is not None:
            outer.compare(self.states)

    def compare(self, now: dict[str, object]) -> None:
        for name in self.names:
            if now[name] != self.states[name] and not generators.was_just_seeded(name):
                self._judge(name, now[name])

    def _judge(self, name: str, state: object) -> None:
        """Decides whether to refuse, for a generator that has moved."""
        allowance = self.allowance if name == "numpy.random" else None
        if allowance and allowance.covers(self.states[name], state):
            return
        self.has_moved = self.site.is_suspect = True
        # Another thread may draw now and then, as for the delay of a retry, and that must not stop
        # training. So if another thread has run, the generator must move in two passes in a row.
        if self.is_first or allowance or _times_of_other_threads() == self.times:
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


def needs_own(site: Site, outer: Watch | None, is_users_code: bool) -> bool:
    """In a first pass each module has its own Watch, so that an error can name it. Later, it has
    one only if the outer Watch would judge its draws differently."""
    if site.is_suspect or site.numpy_use:
        return True
    if outer is None:
        return is_users_code
    around = outer.site
    return around.run is not site.run or around.leaves != site.leaves or bool(around.numpy_use)


# ---- For a compiled model whose graph is broken, so that some of its code runs eagerly


def begin_in_graph(site: Site) -> None:
    """Begins a Watch for the whole model, unless a Scope around the call has one already."""
    if site.run.batch and thread.scope is None and not site.run.has_leave:
        watch = site.run.batch.watch = Watch(site, None)
        watch.names.remove("torch.Generator")  # the graphs may draw before and after the model


@torch.library.custom_op("isodrop::end_watch", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])
def end_in_graph(after: Tensor, handle: Tensor) -> Tensor:
    batch = site_with(handle).run.batch
    if batch and batch.watch:
        watch, batch.watch = batch.watch, None
        watch.end(True)
    return torch.empty(0, device="cpu")


end_in_graph.register_fake(lambda *_: torch.empty(0, device="cpu"))
if compiling:
    compiling.run_once_in_order(end_in_graph)
