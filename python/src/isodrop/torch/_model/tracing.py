"""The checks for compiled code. They are made once, while the compiler traces it.

There are two. First, a function mode misses some draws in compiled code: those within a function
that goes into the graph whole, and those of NumPy and random, which the compiler translates. The
graph would take their numbers from the global generators, so they are refused. Second, the rows are
checked as in checks.py. Tensors have no values yet, so the samples are followed through the nodes
of the graph.

If traced code raises, the compiler just runs that code eagerly. So these checks run outside the
trace (see eager.run_while_tracing), from where their errors reach the user.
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
    """Stands in for a Scope, with the two attributes that checks.py reads."""

    site: Site
    rows: Rows


class _Trace:
    """The state of these checks for one graph."""

    def __init__(self) -> None:
        # Whether the model's forward began in this graph, and not before a graph break.
        self.has_beginning = False
        self.drawn: list[str] = []
        self.calls_of_random = graphs.calls_of_random()
        graphs.show_operators(self._note)
        self.reader = graphs.Reader()
        # Set from the graph's first draw on: the marks, the batch axis of that draw's module, and
        # the result of the latest node that was read.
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
        """Marks an input of the graph. An eager pass around it may know where its samples lie."""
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
    # The _Trace is stored on the graph, so that it is freed with the graph.
    if "_isodrop" not in vars(graph):
        vars(graph)["_isodrop"] = _Trace()
    return vars(graph)["_isodrop"]  # type: ignore[no-any-return]


# ---- Draws that no mode has seen


@eager.run_while_tracing
def unseen_draw() -> str:
    """The name of the first draw that no mode has seen since the last call of this, or ""."""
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


# ---- Checking the rows. before_draw and claim extend those of checks.py to compiled code.


def before_draw(scope: Running, x: Tensor, axis: int | None, is_fill: bool = False) -> bool:
    if not is_dynamo_compiling():
        return checks.before_draw(scope, x, axis, is_fill)
    if scope.site.run.picked is not None:
        return False
    # _on_latest runs outside the trace, and cannot be given x. This makes x the result of the
    # graph's latest node, where it can be found.
    x.detach()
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
        # Keep the Claim here until claim is called. In Rows it would be used up by the next node,
        # which is one of the draw's own operators.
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
