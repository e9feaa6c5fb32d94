"""Which checkpoints are running, and which node of autograd is."""

import inspect
import sys
from collections.abc import Sized
from typing import Any

import torch
from torch.autograd.function import FunctionCtx
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack
from torch.utils.checkpoint import CheckpointFunction, _StopRecomputationError

from . import calls_of, closure, explained
from .eager import in_transform, tangents_are_visible

_autograd: Any = torch._C._autograd
running_node: Any = torch._C._current_autograd_node

# A checkpoint raises this once it has recomputed every tensor that its forward pass saved.
StoppedEarly: type[Exception] = _StopRecomputationError


def _non_reentrant() -> list[object | None]:
    """An entry for each non-reentrant checkpoint that is running, innermost first.

    The entry is PyTorch's _CheckpointFrame in a forward pass, and None in a recomputation. PyTorch
    shows only the top of its stack of hooks, so all are popped and then pushed back.
    """
    stack = []
    while (hooks := _autograd._top_saved_tensors_default_hooks(True)) is not None:
        stack.append(hooks)
        _autograd._pop_saved_tensors_default_hooks()
    for hooks in reversed(stack):
        _autograd._push_saved_tensors_default_hooks(*hooks)
    return [
        None if "target_frame_ref" in own else own["frame"]
        for pack, _ in stack
        if getattr(pack, "__module__", None) == "torch.utils.checkpoint"
        for own in [closure(inspect.unwrap(pack))]
    ]


@explained
def open_checkpoints() -> list[tuple[object, str, Any, Sized]]:
    """(holder, attribute, function, saved) for each checkpoint that is in its forward pass.

    function is what the checkpoint will call to recompute, and setattr(holder, attribute, ...)
    replaces it. len(saved) is the number of tensors that the checkpoint has saved so far; for a
    reentrant one it stays 0.
    """
    frames: list[Any] = [frame for frame in _non_reentrant() if frame is not None]
    found = [(frame, "recompute_fn", frame.recompute_fn, frame.weak_holders) for frame in frames]
    if not tangents_are_visible() or in_transform():
        nodes = [call["ctx"] for call in calls_of(CheckpointFunction.forward)]
        found += [(node, "run_function", node.run_function, ()) for node in nodes]
    return found


@explained
def in_recomputation() -> bool:
    """Within backward: whether a checkpoint of either kind is running its function again."""
    # A checkpoint's node also counts as running during its hooks, and while it unpacks its inputs.
    # Its recomputation begins only once backward has set the variable detached_inputs.
    node, calls = running_node(), calls_of(CheckpointFunction.backward)
    is_reentrant = any(call["ctx"] is node and "detached_inputs" in call for call in calls)
    return is_reentrant or None in _non_reentrant()


def running_functions() -> list[Any]:
    """The nodes of the autograd.Functions whose forward is running, other than checkpoints."""
    nodes: list[Any] = []
    frame: Any = sys._getframe()
    while frame is not None:
        code = frame.f_code
        if code.co_name == "forward" and code.co_varnames[:1] not in ((), ("self",)):
            node = frame.f_locals.get(code.co_varnames[0])
            if isinstance(node, FunctionCtx) and code is not CheckpointFunction.forward.__code__:
                nodes += [node] if any(node.needs_input_grad) else []  # type: ignore[attr-defined]
        frame = frame.f_back
    return nodes


def only_checkpoints_watch() -> bool:
    """Whether there are dispatch modes, and all are those of selective checkpoints."""
    origins = {type(mode).__module__ for mode in _get_current_dispatch_mode_stack()}
    return origins == {"torch.utils.checkpoint"}


@explained
def running_node_number() -> int | None:
    """The number of the node that backward is executing, if any.

    Nodes are numbered in the order in which a thread makes them.
    """
    node = running_node()
    return None if node is None else int(node._sequence_nr())


def in_traced_backward() -> bool:
    """Whether the running node executes a graph, as that of compiled code or torch.cond does."""
    module = getattr(getattr(running_node(), "_forward_cls", None), "__module__", "")
    if module.startswith("torch._functorch"):  # unless a hook has begun a forward pass
        return tangents_are_visible() and not torch.is_grad_enabled()
    return module.startswith("torch._higher_order_ops")
