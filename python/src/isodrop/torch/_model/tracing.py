"""The checks of compiled code, which are made once, while the compiler traces it.

A mode does not see every draw there: not those within a function that goes into the graph whole,
nor those of NumPy and random, which the compiler translates. The graph would draw them from the
global generators.
"""

from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor

from ..._compat import compiling, eager
from . import checks, generators
from .state import site_with


class _Trace:
    """Of one graph."""

    def __init__(self) -> None:
        self.drawn: list[str] = []
        self.calls_of_random = compiling.calls_of_random()
        compiling.show_traced_operators(self._note)

    def _note(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> None:
        if generators.is_random(operator, args, kwargs) and not generators.is_meta(args, kwargs):
            self.drawn.append(str(operator.overloadpacket))


_traces: WeakKeyDictionary[object, _Trace] = WeakKeyDictionary()


@eager.run_while_tracing
def unseen_draw() -> str:
    """The first since the last call, if there was any."""
    if (trace := compiling.present_trace()) is None:
        return ""
    own = _traces.get(trace) or _traces.setdefault(trace, _Trace())
    calls, own.calls_of_random = own.calls_of_random, compiling.calls_of_random()
    drawn, own.drawn = own.drawn, []
    return drawn[0] if drawn else "Python's random" if calls != own.calls_of_random else ""


@eager.run_while_tracing
def refuse(handle: Tensor, draw: str) -> bool:
    """An error of traced code would only make the compiler run that code eagerly, unwatched."""
    checks.refuse(
        site_with(handle),
        f"draws with {draw} where the compiler hides it: in NumPy or random, or within a function "
        "that goes into the graph whole, as those of allow_in_graph, torch.cond and nn.init do",
        "Call PyTorch's own random functions directly",
    )
    return True
