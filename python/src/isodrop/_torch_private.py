"""Every use of PyTorch's private interfaces. A new PyTorch can break isodrop here, if anywhere.

Several have public forms that take too long for a function whose whole call is a few microseconds.
"""

import functools
import inspect
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, TypeVar, cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch._compile import _disable_dynamo
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter
from torch._higher_order_ops.invoke_subgraph import invoke_subgraph_placeholder
from torch._higher_order_ops.wrap import tag_activation_checkpoint
from torch._subclasses.functional_tensor import FunctorchFunctionalizeAPI
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import ProxyTorchDispatchMode, get_proxy_mode
from torch.nn import functional as F
from torch.overrides import has_torch_function_unary
from torch.utils._python_dispatch import TorchDispatchMode as TorchDispatchMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils.checkpoint import CheckpointFunction, CheckpointPolicy, _StopRecomputationError

Function = TypeVar("Function", bound=Callable[..., Any])

_C: Any = torch._C
_PRE_DISPATCH = _C.DispatchKey.PreDispatch

# ---- Streams and tensors

# A GPU's current stream. A build of PyTorch for CPUs alone has no tensor that would need it.
raw_stream: Callable[[int], int] = _C._cuda_getCurrentRawStream if _C._has_cuda else int
has_storage: Callable[[Tensor], bool] = _C._has_storage
is_lazy_zero: Callable[[Tensor], bool] = Tensor._is_zerotensor  # type: ignore[attr-defined]
is_view: Callable[[Tensor], bool] = Tensor._is_view
is_functionalized: Callable[[Tensor], bool] = torch._is_functional_tensor
# Raises on the CPU. On a GPU it does not wait, and fails as an index out of bounds does.
assert_on_device: Callable[[Tensor, str], None] = torch._assert_async


def base_and_version(tensor: Tensor) -> tuple[Tensor, int]:
    """The tensor that this one is a view of, and how often either has been changed in place."""
    return tensor if tensor._base is None else tensor._base, tensor._version


# ---- Tracing and transforms

in_transform: Callable[[], bool] = _C._are_functorch_transforms_active
outside_transforms: Callable[[], AbstractContextManager[None]] = _C._DisableFuncTorch
in_jit_trace: Callable[[], bool] = _C._is_tracing
_dispatch_modes: Callable[[], int] = _C._len_torch_dispatch_stack
_dispatches_to: Callable[[object], bool] = _C._dispatch_tls_is_dispatch_key_included


def operators_are_watched() -> bool:
    """Whether a dispatch mode, such as that of make_fx, expects to see all work as operators."""
    return _dispatch_modes() > 0 or _dispatches_to(_PRE_DISPATCH)


# The tracing modes that come before dispatch, of any thread. Looking at them is quicker than
# _dispatches_to, and overlooks only the mode with which PyTorch checks its own schemas.
_early_modes = vars(torch._ops.mode_stack_state_for_pre_dispatch())[  # type: ignore[no-untyped-call]
    "_ModeStackStateForPreDispatch__infra_modes"
]
# For C code: functions and their usual results. One has another if operators_are_watched,
# in_transform or in_dual_level.
INTERCEPTION_PROBES = (
    (_dispatch_modes, 0),
    (functools.partial(_early_modes.count, None), len(_early_modes)),
    (in_transform, False),
    (functools.partial(getattr, forward_ad, "_current_level"), -1),
)
in_function_mode: Callable[[], bool] = _C._is_torch_function_mode_enabled

_numbered: WeakKeyDictionary[object, int] = WeakKeyDictionary()


def run_while_tracing(function: Function) -> Function:
    """As torch.compiler.assume_constant_result, which would import the compiler.

    The result must not be a tuple, whose numbers the compiler would take for variable ones.
    """
    vars(function)["_dynamo_marked_constant"] = True
    return function


@run_while_tracing
def next_number_in_graph() -> int:
    """1, 2, 3, ... while one graph is traced, which keeps them as constants. Otherwise 0."""
    graph = get_proxy_mode() or torch._guards.TracingContext.try_get()
    if graph is None:
        return 0
    number = _numbered[graph] = _numbered.get(graph, 0) + 1
    return number


def in_functionalize() -> bool:
    """Whether the innermost transform is functionalize, which takes no autograd.Function."""
    return bool(_C._functorch.peek_interpreter_stack().key().name == "Functionalize")


def below_functionalize(function: Callable[..., Tensor], *tensors: Tensor | None) -> Tensor:
    """Calls a function that changes no argument, as if that transform were not there."""
    interpreter: Any = retrieve_current_functorch_interpreter()
    api: Any = FunctorchFunctionalizeAPI(interpreter)
    unwrapped = api.unwrap_tensors(tensors)
    with api.redispatch_to_next():
        result = function(*unwrapped)
    return api.wrap_tensors(result)  # type: ignore[no-any-return]


def refuse_in_vmap(operator: Any, message: str) -> None:
    """Unless its randomness is "same". An operator with no batched input would run just once."""

    def in_vmap(*args: Any) -> Any:
        interpreter: Any = retrieve_current_functorch_interpreter()
        if interpreter.randomness() != "same":
            raise RuntimeError(message)
        with _C._ExcludeDispatchKeyGuard(_C.DispatchKeySet(_C.DispatchKey.FuncTorchVmapMode)):
            return operator(*args)

    operator._lib.impl(operator._name, in_vmap, "FuncTorchVmapMode")


# ---- Autograd

tangents_are_visible: Callable[[], bool] = _C._is_fwd_grad_enabled
next_node_number: Callable[[], int] = _C._autograd._get_sequence_nr
current_pass: Callable[[], int] = _C._current_graph_task_id
_innermost_hooks: Callable[[bool], object] = _C._autograd._top_saved_tensors_default_hooks
_BACKWARD_PASS = torch.autograd.graph._engine_run_backward.__code__
_REENTRANT_FORWARD = CheckpointFunction.forward.__code__


def in_dual_level() -> bool:
    return forward_ad._current_level >= 0


def in_backward() -> bool:
    return current_pass() != -1


def bare_apply(function: Any, backward: Callable[..., Any] | None = None) -> Callable[..., Tensor]:
    """Function.apply without the Python wrappers that serve torch.func and look up backward.

    Eager mode runs the given backward, if any, in place of the function's own.
    """
    function._backward_cls.apply = backward or function.backward
    return super(torch.autograd.Function, function).apply  # type: ignore[misc, no-any-return]


def running_node() -> tuple[Any, int, int] | None:
    """Within backward: the node, its number in the order of creation, and that of the pass."""
    node = _C._current_autograd_node()
    return None if node is None else (node, node._sequence_nr(), _C._current_graph_task_id())


def recomputing_checkpoint() -> object:
    """The node of the reentrant checkpoint that is calling its function again, or None.

    A node also counts as running during its hooks, and while it unpacks its inputs.
    """
    node = _C._current_autograd_node()
    if getattr(node, "_forward_cls", None) is CheckpointFunction:
        for call in _running(CheckpointFunction.backward):
            if call["ctx"] is node and "detached_inputs" in call:
                return node
    return None


def in_recomputation() -> bool:
    """Whether backward has a checkpoint of either kind run its function again."""
    return in_backward() and (
        recomputing_checkpoint() is not None or any(again for _, again in checkpoint_regions())
    )


def reentrant_forwards() -> list[object]:
    """The nodes of the reentrant checkpoints in their forward pass, back to the last backward."""
    nodes = []
    frame = inspect.currentframe()
    while frame is not None and (code := frame.f_code) is not _BACKWARD_PASS:
        if code is _REENTRANT_FORWARD:
            nodes.append(frame.f_locals["ctx"])
        frame = frame.f_back
    return nodes


def runs_traced_backward(node: object) -> bool:
    """Whether the running node executes a graph, as that of compiled code or torch.cond does."""
    module = getattr(getattr(node, "_forward_cls", None), "__module__", "")
    if module.startswith("torch._functorch"):  # unless a hook has begun a forward pass
        return tangents_are_visible() and not torch.is_grad_enabled()
    return module.startswith("torch._higher_order_ops")


def may_be_checkpointed() -> bool:
    """False if neither backward nor a non-reentrant checkpoint is running."""
    return current_pass() != -1 or _innermost_hooks(True) is not None


# The same for C code, as functions and their usual results.
CHECKPOINT_PROBES = ((current_pass, -1), (functools.partial(_innermost_hooks, True), None))


def _closure(function: Any) -> dict[str, types.CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__, strict=True))


def checkpoint_regions() -> list[tuple[object, object]]:
    """The non-reentrant checkpoints that are running, innermost first.

    Each is an object that lasts from its forward pass on, and one for this recomputation or None.
    """
    autograd = _C._autograd
    if autograd._top_saved_tensors_default_hooks(True) is None:
        return []
    stack = []
    while (hooks := autograd._top_saved_tensors_default_hooks(True)) is not None:
        stack.append(hooks)
        autograd._pop_saved_tensors_default_hooks()
    for hooks in reversed(stack):
        autograd._push_saved_tensors_default_hooks(*hooks)
    regions: list[tuple[object, object]] = []
    for pack, _ in stack:
        if getattr(pack, "__module__", None) == "torch.utils.checkpoint":
            cells = _closure(inspect.unwrap(pack))
            if "target_frame_ref" in cells:
                regions.append((cells["target_frame_ref"].cell_contents(), pack))
            else:
                regions.append((cells["frame"].cell_contents, None))
    return regions


# ---- DTensor


def sharded_axis(placement: Any) -> tuple[int, int] | None:
    """A placement's axis, and into how many pieces it cuts that before it shards each of them."""
    from torch.distributed.tensor.placement_types import Shard, _StridedShard

    if isinstance(placement, _StridedShard):
        return placement.dim, cast(int, placement.split_factor)
    return (placement.dim, 1) if isinstance(placement, Shard) else None


def awaited(tensor: Tensor) -> Tensor:
    """The detached result of a collective that may still be under way, or else the tensor."""
    return tensor.wait() if type(tensor).__name__ == "AsyncCollectiveTensor" else tensor  # type: ignore[attr-defined]


# ---- Context parallelism


class ContextParallel(NamedTuple):
    attention: object
    """What context_parallel has put in the place of PyTorch's function: a new one each time."""
    mesh: Any
    """None, as is attention, if the model's layers were given a parallel style instead."""
    is_balanced: bool


def context_parallel() -> ContextParallel | None:
    """None unless PyTorch's context parallelism is switched on."""
    source = sys.modules.get("torch.distributed.tensor.experimental._context_parallel._attention")
    if source is None:
        return None
    if source.DTensor._op_dispatcher._custom_op_handlers is source.existing_custom_ops:
        return None
    patches = source._replaced_functions if source._dispatch_mode.name == "MONKEY_PATCH" else {}
    patch = next(reversed(patches), None)
    mesh = patch and _closure(patch)["device_mesh"].cell_contents
    return ContextParallel(patch, mesh, source._cp_options.enable_load_balance)


# ---- Nested tensors


def jagged_like(like: Any, values: Tensor) -> Tensor:
    """Keeps the known bounds on the lengths, which attention would otherwise wait for."""
    return torch.nested.nested_tensor_from_jagged(
        values,
        like.offsets(),
        like.lengths(),
        like._ragged_idx,
        like._maybe_min_seqlen,
        like._maybe_max_seqlen,
    )


# ---- Converted models: modes and operators

push_function_mode: Callable[[object], None] = _C._push_on_torch_function_stack
pop_function_mode: Callable[[], object] = _C._pop_torch_function_stack
# F.scaled_dot_product_attention, whether or not a library has replaced that.
attention: Callable[..., Tensor] = _C._nn.scaled_dot_product_attention


def has_torch_function(tensor: object) -> bool:
    """As has_torch_function_unary, which the compiler of PyTorch 2.11 makes blind to modes."""
    return has_torch_function_unary(tensor) or torch._C._is_torch_function_mode_enabled()


def function_modes() -> list[object]:
    """The innermost is the last."""
    return [torch._C._get_function_stack_at(i) for i in range(torch._C._len_torch_function_stack())]


def innermost_function_mode() -> object:
    depth = _C._len_torch_function_stack()
    return _C._get_function_stack_at(depth - 1) if depth else None


def unobserved() -> AbstractContextManager[None]:
    """Hides work from every mode. A selective checkpoint expects to see the same work twice."""
    # Ctrl-C can leave a context manager entered if it is written in Python, but not one in C.
    return _without_any_mode() if operators_are_watched() else _C.DisableTorchFunction()


@contextmanager
def _without_any_mode() -> Iterator[None]:
    with _C.DisableTorchFunction(), _disable_current_modes():
        yield


def arguments_of(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """All arguments of a call of an operator, by name."""
    defaults = {argument.name: argument.default_value for argument in operator._schema.arguments}
    return defaults | dict(zip(defaults, args, strict=False)) | kwargs


def written_by(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
    """The tensors that a call of an operator changes in place."""
    given = arguments_of(operator, args, kwargs)
    values = [given[argument.name] for argument in operator._schema.arguments if argument.is_write]
    return [value for value in values if isinstance(value, Tensor)]


def _looked_up_late(name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: getattr(F, name)(*args, **kwargs)


def _never_overridden(tensors: object) -> bool:
    return False


def _showing_inner_calls(function: Any) -> Callable[..., Any]:
    """A copy of a function of torch.nn.functional, which shows a mode its calls instead of itself.

    It finds the functions that it calls only then, since a library may have replaced them.
    """
    called = [name for name in function.__code__.co_names if inspect.isroutine(vars(F).get(name))]
    names = vars(F) | {name: _looked_up_late(name) for name in called}
    names["has_torch_function"] = _never_overridden
    del names["__name__"]  # by which the compiler of PyTorch 2.11 would go to the module's own
    return types.FunctionType(function.__code__.replace(), names, argdefs=function.__defaults__)


multi_head_attention = _showing_inner_calls(inspect.unwrap(F.multi_head_attention_forward))


def in_vmap() -> bool:
    return any(level.key().name == "Vmap" for level in _C._functorch.get_interpreter_stack() or ())


# ---- Converted models: compiling and recomputing


def never_compiled(function: Function) -> Function:
    """As torch.compiler.disable, which would import the compiler with isodrop: a second more."""
    return _disable_dynamo(function)  # type: ignore[return-value]


# What a mode sees of a checkpoint while the compiler traces it.
traced_checkpoint: object = tag_activation_checkpoint
# And of a nested_compile_region.
traced_region: object = invoke_subgraph_placeholder


def reveal_builtins(functions: Iterable[Any]) -> None:
    """Lets a mode see these in compiled code, which hides dropout_, and in PyTorch 2.11 rand."""
    from torch._dynamo.variables.torch import get_overridable_functions

    get_overridable_functions().update(filter(inspect.isbuiltin, functions))


class _AlwaysSaved(dict[str, Any]):
    """A node's metadata, in which a checkpoint cannot ask for the node to be recomputed."""

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, CheckpointPolicy.MUST_SAVE if name == "recompute" else value)


def run_once_in_order(*operators: Any) -> None:
    """Keeps compiled code from dropping, reordering or recomputing calls of these operators.

    The first argument of each is replaced with the result of the call before. PyTorch's own ordered
    effects would do that too, but fail inside a compiled checkpoint.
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


def _frames() -> Iterator[types.FrameType]:
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _running(*functions: Any) -> Iterator[dict[str, Any]]:
    """The local variables of this thread's calls of these functions, innermost first."""
    codes = [function.__code__ for function in functions]
    return (frame.f_locals for frame in _frames() if frame.f_code in codes)


def open_checkpoints() -> list[tuple[object, str]]:
    """For each checkpoint in its forward pass, the object and attribute that hold its function."""
    found = [(frame, "recompute_fn") for frame, again in checkpoint_regions() if again is None]
    if not tangents_are_visible():  # as within any autograd.Function
        found += [(call["ctx"], "run_function") for call in _running(CheckpointFunction.forward)]
    return found


# A checkpoint raises this once it has recomputed every tensor that its forward pass saved.
StoppedEarly: type[Exception] = _StopRecomputationError


def saved_by(checkpoint: object) -> Sized:
    """Grows by one with each tensor that a non-reentrant checkpoint's forward pass saves."""
    return getattr(checkpoint, "weak_holders", ())


# ---- Converted models: wrappers and parallelism


def submodules(module: nn.Module) -> dict[str, nn.Module | None]:
    """As Module.named_children, in a tenth of the time."""
    return module._modules


def own_buffers(module: nn.Module) -> dict[str, Tensor | None]:
    """The module's own table, with the entries that are None."""
    return module._buffers


def unwrapped(module: nn.Module) -> nn.Module:
    """What is inside the wrappers for compiling, checkpoints and data parallelism."""
    names = ["_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"]
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        names.append("module")
    inner = next((module._modules[name] for name in names if name in module._modules), None)
    return module if inner is None else unwrapped(inner)


def has_parallel_style(module: nn.Module) -> bool:
    """Whether the module has hooks that turn its inputs into DTensors, or its outputs back."""
    for hook in (*module._forward_pre_hooks.values(), *module._forward_hooks.values()):
        if (getattr(hook, "__module__", None) or "").startswith("torch.distributed.tensor"):
            return True
    return False


def is_flat_shard(tensor: Tensor, model: nn.Module) -> bool:
    """Whether FSDP1 has left just this rank's piece of a parameter of the model in the tensor."""
    if not getattr(tensor, "_fsdp_flattened", False):
        return False
    wrappers: Any = [part for part in model.modules() if "_fsdp_wrapped_module" in part._modules]
    return {wrapper.training_state.name for wrapper in wrappers} != {"SUMMON_FULL_PARAMS"}


def own_parameters(module: nn.Module) -> Iterable[Tensor | None]:
    return module._parameters.values()


def local_tensor(tensor: Tensor) -> Tensor:
    """The very tensor that a DTensor holds, unseen by autograd; or else the tensor itself."""
    return awaited(getattr(tensor, "_local_tensor", tensor))


def is_being_compiled() -> bool:
    """Whether torch.compile is tracing the caller.

    In PyTorch 2.11, is_compiling alone is false where the compiler calls a tensor's method on a
    fake tensor, as it does with DTensor.to_local.
    """
    return torch.compiler.is_compiling() or torch._guards.TracingContext.try_get() is not None


def memory_behind(tensor: Tensor) -> torch.UntypedStorage | None:
    """The storage of a plain tensor, or of a collective's result without waiting for it."""
    tensor = getattr(tensor, "elem", tensor)
    is_plain = type(tensor) in (Tensor, nn.Parameter) and has_storage(tensor)
    return tensor.untyped_storage() if is_plain else None


def is_collective(function: object) -> bool:
    origin = getattr(function, "__module__", None) or ""
    return "c10d" in origin or origin.startswith("torch.distributed")


# ---- Converted models: torch.nn.init

_trunc_normal_lock = threading.Lock()
_TRUNC_NORMAL_HELPERS = {
    "torch.nn.init": "_no_grad_trunc_normal_",
    "timm.layers.weight_init": "_trunc_normal_",
}


def in_own_trunc_normal() -> bool:
    """Whether the trunc_normal_ of PyTorch or of timm is running."""
    return any(
        "trunc_normal" in frame.f_code.co_name
        and frame.f_globals.get("__name__") in _TRUNC_NORMAL_HELPERS
        for frame in _frames()
    )


def tensor_being_initialized() -> Tensor | None:
    """The argument of orthogonal_ or sparse_, which also draw into tensors of their own."""
    return next((call["tensor"] for call in _running(nn.init.orthogonal_, nn.init.sparse_)), None)


def hook_trunc_normal(hook: Callable[[Tensor, float, float, float, float], bool]) -> None:
    """From now on, trunc_normal_ of PyTorch and of timm do nothing if the hook returns True.

    No mode sees them. Their helpers are replaced, since callers have imported them by name.
    """

    def hooked(original: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @functools.wraps(original)
        def fill(
            tensor: Tensor, mean: float, std: float, a: float, b: float, **more: Any
        ) -> Tensor:
            is_done = hook(tensor, mean, std, a, b)
            return tensor if is_done else original(tensor, mean, std, a, b, **more)

        vars(fill)["_isodrop_hook"] = hook
        return fill

    with _trunc_normal_lock:
        for module, name in _TRUNC_NORMAL_HELPERS.items():
            original = getattr(sys.modules.get(module), name, None)
            if original is not None and not hasattr(original, "_isodrop_hook"):
                setattr(sys.modules[module], name, hooked(original))
