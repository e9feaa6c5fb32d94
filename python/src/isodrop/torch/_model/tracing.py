"""The checks of compiled code, which are made once, while the compiler traces it.

A mode does not see every draw there: not those within a function that goes into the graph whole,
nor those of NumPy and random, which the compiler translates. The graph would take them from the
global generators. And no tensor has values yet, so the samples are followed through the graph.

An error of traced code would only make the compiler run that code eagerly. These checks run outside
the trace, so theirs reach the user.
"""

from typing import Any, NamedTuple

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._compat import eager, graphs
from .._draw import thread
from . import checks, generators
from .places import TABLE, Claim, Rows
from .state import Running, Site, site_with


class _Traced(NamedTuple):
    """What checks reads of a Scope."""

    site: Site
    rows: Rows


class _Trace:
    """Of one graph."""

    def __init__(self) -> None:
        self.has_beginning = False  # of a model's forward
        self.drawn: list[str] = []
        self.calls_of_random = graphs.calls_of_random()
        graphs.show_operators(self._note)
        self.reader = graphs.Reader()
        # From the first draw on: the marks, that draw's batch axis, and the latest result.
        self.rows: Rows | None = None
        self.axis = 0
        self.latest: Any = None
        self.claim: Claim | None = None

    def _note(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> None:
        if generators.is_random(operator, args, kwargs) and not generators.is_meta(args, kwargs):
            self.drawn.append(str(operator.overloadpacket))

    def catch_up(self) -> None:
        for item in self.reader.news() if self.rows else ():
            assert self.rows is not None
            if isinstance(item, graphs.Call):
                checks.after_call(self.rows, *item)
                self.latest = item.result
            elif not self.rows.is_marked(item.tensor):
                self._mark_input(self.rows, item)

    def _mark_input(self, rows: Rows, given: Any) -> None:
        """An eager pass around the graph may know where its samples are."""
        around = thread.scope and thread.scope.rows
        if given.is_parameter:
            rows.mark(given.tensor, TABLE)
        elif around and around.size == rows.size and isinstance(given.real, Tensor):
            rows.mark(given.tensor, around.place(given.real))
        elif given.tensor.shape[:2].count(rows.size) == 1:
            rows.begin([given.tensor], self.axis, ())


def _present() -> _Trace | None:
    if not graphs or (graph := graphs.present()) is None:
        return None
    if "_isodrop" not in vars(graph):  # so that the two are freed together
        vars(graph)["_isodrop"] = _Trace()
    return vars(graph)["_isodrop"]  # type: ignore[no-any-return]


# ---- Draws that no mode has seen


@eager.run_while_tracing
def unseen_draw() -> str:
    """The first since the last call, if there was any."""
    if (trace := _present()) is None:
        return ""
    trace.catch_up()
    calls, trace.calls_of_random = trace.calls_of_random, graphs.calls_of_random()
    drawn, trace.drawn = trace.drawn, []
    return drawn[0] if drawn else "Python's random" if calls != trace.calls_of_random else ""


@eager.run_while_tracing
def refuse(handle: Tensor, draw: str) -> bool:
    checks.refuse(
        site_with(handle),
        f"draws with {draw} where the compiler hides it: in NumPy or random, or within a function "
        "that goes into the graph whole, as those of allow_in_graph, torch.cond and nn.init do",
        "Call PyTorch's own random functions directly",
    )
    return True


# ---- Rows. The first two are those of checks, for eager and compiled code alike.


def before_draw(scope: Running, x: Tensor, axis: int | None, is_fill: bool = False) -> bool:
    if not is_dynamo_compiling():
        return checks.before_draw(scope, x, axis, is_fill)
    if scope.site.run.picked is not None:
        return False
    x.detach()  # so that it is the graph's latest result
    return _on_latest(scope.site.handle, axis, is_fill, False)


def claim(scope: Running, x: Tensor, axis: int) -> None:
    if not is_dynamo_compiling():
        checks.claim(scope, x, axis)
    elif scope.site.run.picked is None:
        x.detach()
        _on_latest(scope.site.handle, axis, False, True)


@eager.run_while_tracing
def _on_latest(handle: Tensor, axis: int | None, is_fill: bool, is_claim: bool) -> bool:
    site, trace = site_with(handle), _present()
    size = site.run.batch.size if site.run.batch else 0
    if trace is None or size < 2 or site.leaves:
        return False
    if trace.rows is None:
        trace.rows, trace.axis = Rows(size), site.batch_axis or 0
    trace.catch_up()
    x, scope = trace.latest, _Traced(site, trace.rows)
    if trace.rows.size != size or type(x) is not Tensor or not x.numel():
        return False
    if not is_claim:
        is_guess = checks.before_draw(scope, x, axis, is_fill)  # type: ignore[arg-type]
        # The draw's own operators are calls of the graph, and the first would end the claim.
        trace.claim, trace.rows.latest_claim = trace.rows.latest_claim, None
        return is_guess
    trace.rows.latest_claim = trace.claim
    checks.claim(scope, x, axis or 0)  # type: ignore[arg-type]
    return True


@eager.run_while_tracing
def before_pass() -> bool:
    if (trace := _present()) is not None:
        trace.has_beginning = True
    return True


@eager.run_while_tracing
def after_pass() -> bool:
    """Returns whether the model's forward has taken more than one graph."""
    if (trace := _present()) is None:
        return False
    if trace.rows is not None:
        checks.after_pass(trace.rows)
    return not trace.has_beginning
