"""The graph that torch.compile is tracing, read while it grows."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import Tensor, nn
from torch._dynamo.symbolic_convert import tls
from torch._guards import TracingContext
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.node import map_aggregate, map_arg

from . import explained


def present() -> object | None:
    """An object that identifies the graph that is being traced, or None if there is none."""
    return TracingContext.try_get() if getattr(tls, "current_tx", None) else None


@explained
def calls_of_random() -> int:
    """How many calls of Python's random the compiler has met in this graph so far.

    It takes them out of the graph, and makes them before each execution.
    """
    return len(tls.current_tx.output.random_calls)


@explained
def show_operators(note: Callable[[Any, Any, Any], None]) -> None:
    """From now on, calls note with each operator that the compiler tries for the graph."""
    mode: Any = TracingContext.get().fake_mode
    dispatch = mode.dispatch

    def showing(operator: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
        note(operator, args, kwargs or {})
        return dispatch(operator, kinds, args, kwargs)

    # It need not be put back, since the mode is discarded when the tracing ends.
    mode.dispatch = showing


class Input(NamedTuple):
    tensor: Tensor
    real: Tensor | None
    is_parameter: bool


class Call(NamedTuple):
    function: Any
    args: Any
    kwargs: dict[str, Any]
    result: Any


class Reader:
    """Reads the graph's nodes as Inputs and Calls.

    Each of the compiler's fake tensors is replaced with a twin on the meta device, which has the
    concrete lengths of the call that is being traced. Reading lengths from the fake tensors
    themselves would specialize the compiled code to them.
    """

    def __init__(self) -> None:
        self._read_so_far: WeakSet[object] = WeakSet()
        self._memories: WeakKeyDictionary[object, torch.UntypedStorage] = WeakKeyDictionary()

    def news(self) -> Iterator[Input | Call]:
        """Yields the nodes that were added since the last call.

        Within a checkpoint, those of the graph around it come first, and then those of its own.
        """
        tracers = [tls.current_tx.output.current_tracer]
        while tracers[0].parent is not None:
            tracers.insert(0, tracers[0].parent)
        for graph in (tracer.graph for tracer in tracers):
            nodes: list[Any] = []
            for node in reversed(graph.nodes):
                if node.op == "placeholder" or node in self._read_so_far:
                    break
                nodes.insert(0, node)
            for node in nodes:
                self._read_so_far.add(node)
                yield from self._read(node)

    def _read(self, node: Any) -> Iterator[Input | Call]:
        for source in node.all_input_nodes:
            value = source.meta.get("example_value")
            if source.op == "placeholder" and (twin := self._twin(value)) is not value:
                real = getattr(source.meta.get("grapharg"), "example", None)
                if isinstance(twin, Tensor):
                    yield Input(twin, real, isinstance(value, nn.Parameter))
        function = node.target
        if node.op == "call_method":
            function = getattr(Tensor, function, None)
        elif getattr(function, "__module__", None) == "_operator":
            function = getattr(Tensor, f"__{function.__name__.strip('_')}__", None)
        args, kwargs = map_arg((node.args, node.kwargs), self._value_of)
        is_opaque = isinstance(function, torch._ops.HigherOrderOperator) or not callable(function)
        if not is_opaque:
            yield Call(function, args, dict(kwargs), self._value_of(node))

    def _value_of(self, node: Any) -> Any:
        value = node.meta.get("example_value")
        return map_aggregate(list(value) if isinstance(value, tuple) else value, self._twin)

    def _twin(self, value: Any) -> Any:
        if isinstance(value, torch.SymInt):
            return value.node.hint  # None if it depends on data
        if not isinstance(value, FakeTensor) or value.layout != torch.strided:
            return value
        memory = value.untyped_storage()
        numbers = [self._twin(n) for n in (memory.nbytes(), *value.shape, *value.stride())]
        if None in numbers or value.is_nested:
            return torch.empty(0, device="meta")
        if memory not in self._memories:
            self._memories[memory] = torch.UntypedStorage(numbers[0], device="meta")
        shape, strides = numbers[1:][: value.dim()], numbers[1 + value.dim() :]
        twin = torch.empty(0, dtype=value.dtype, device="meta")
        return twin.set_(self._memories[memory], 0, shape, strides)
