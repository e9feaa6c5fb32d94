"""The private interfaces of torch.compile and of the tracers, such as make_fx."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch._guards import CompileContext, TracingContext
from torch._higher_order_ops.invoke_subgraph import invoke_subgraph_placeholder
from torch._higher_order_ops.wrap import tag_activation_checkpoint
from torch._subclasses.fake_tensor import UnsupportedOperatorException
from torch.fx.experimental.proxy_tensor import ProxyTorchDispatchMode, get_proxy_mode
from torch.utils.checkpoint import CheckpointPolicy

from . import explained

_frames: Any = torch._C._dynamo.eval_frame
SKIP = _frames._FrameExecStrategy(_frames._FrameAction.SKIP, _frames._FrameAction.SKIP)
set_strategy = _frames.set_code_exec_strategy

# While the compiler traces a checkpoint, a function mode sees a call of this object.
traced_checkpoint: object = tag_activation_checkpoint
# The same for a nested_compile_region.
traced_region: object = invoke_subgraph_placeholder
# Raise this while the compiler tries an operator on fake tensors, and it breaks the graph there and
# runs that call eagerly.
GraphBreak: Callable[[Any], Exception] = UnsupportedOperatorException


def is_being_compiled() -> bool:
    """Whether torch.compile is tracing the caller.

    In PyTorch 2.11, is_compiling alone is false where the compiler calls a tensor's method on a
    fake tensor, as it does with DTensor.to_local, and where Inductor traces its own patterns.
    """
    context = TracingContext.try_get() or CompileContext.try_get()
    return context is not None or torch.compiler.is_compiling()


_numbered: WeakKeyDictionary[object, int] = WeakKeyDictionary()


def next_number_in_graph() -> int:
    """Counts its own calls while one graph is traced: 1, 2, 3, ... Outside a trace it returns 0."""
    graph = get_proxy_mode() or TracingContext.try_get()
    if graph is None:
        return 0
    number = _numbered[graph] = _numbered.get(graph, 0) + 1
    return number


@explained
def reveal_builtins(functions: Iterable[Any]) -> None:
    """Makes compiled code hand these built-in functions to a function mode.

    The compiler would otherwise skip the mode for torch.dropout_, and in PyTorch 2.11 for
    torch.rand.
    """
    from torch._dynamo.variables.torch import get_overridable_functions

    get_overridable_functions().update(filter(inspect.isbuiltin, functions))


class _AlwaysSaved(dict[str, Any]):
    """A node's metadata, in which a checkpoint cannot ask for the node to be recomputed."""

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, CheckpointPolicy.MUST_SAVE if name == "recompute" else value)


def in_order() -> Tensor:
    """A dummy first argument for an operator that was registered with run_once_in_order.

    The compiler merges calls that have equal arguments, but never takes two empty tensors as equal.
    """
    return torch.empty(0, device="cpu")


def run_once_in_order(*operators: Any) -> None:
    """Keeps compiled code from dropping, reordering or recomputing calls of these operators.

    During tracing, the first argument of each call is replaced with the result of the call before,
    so that each depends on the last. PyTorch's own ordered effects would do that too, but fail
    inside a compiled checkpoint.
    """
    last: WeakKeyDictionary[object, Tensor] = WeakKeyDictionary()

    def trace(mode: Any, operator: Any, kinds: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
        args = last.get(mode.tracer, args[0]), *args[1:]
        result = last[mode.tracer] = mode.__torch_dispatch__(operator, kinds, args, kwargs)
        node = mode.tracer.graph.find_nodes(op="call_function", target=operator)[-1]
        node.meta = _AlwaysSaved(node.meta, recompute=CheckpointPolicy.MUST_SAVE)
        return result

    for operator in operators:
        operator.register_torch_dispatch(ProxyTorchDispatchMode, trace)
        torch.fx.node.has_side_effect(operator._opoverload)
