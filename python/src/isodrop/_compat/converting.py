"""Two ways to intercept PyTorch's random functions, and the insides of modules and operators."""

import functools
import inspect
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch._compile import _disable_dynamo
from torch._ops import _HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS, _higher_order_ops
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode as TorchDispatchMode

from . import Function, calls_of
from .arrays import has_storage

_C: Any = torch._C


def never_compiled(function: Function) -> Function:
    """As torch.compiler.disable, but it does not import the compiler, which takes a second."""
    return _disable_dynamo(function)  # type: ignore[return-value]


# ---- Function modes

push_function_mode: Callable[[object], None] = _C._push_on_torch_function_stack
pop_function_mode: Callable[[], object] = _C._pop_torch_function_stack
modes_off: Callable[[], AbstractContextManager[None]] = _C.DisableTorchFunction


def function_modes() -> list[object]:
    """The innermost is the last."""
    return [torch._C._get_function_stack_at(i) for i in range(torch._C._len_torch_function_stack())]


def showing_inner_calls(name: str) -> Callable[..., Any]:
    """A copy of a function of torch.nn.functional that does not hand itself to a function mode.

    A mode thus sees the calls within it, such as the dropout in multi_head_attention_forward. The
    copy looks up the other functions of that module at each call, since a library may replace them.
    """

    function = inspect.unwrap(getattr(F, name))

    def late(name: str) -> Callable[..., Any]:
        return lambda *args, **kwargs: getattr(F, name)(*args, **kwargs)

    called = [name for name in function.__code__.co_names if inspect.isroutine(vars(F).get(name))]
    names = vars(F) | {name: late(name) for name in called}
    for check in ("", "_unary", "_variadic"):
        names[f"has_torch_function{check}"] = lambda *_: False
    # With a __name__, the compiler of PyTorch 2.11 would use the real module's globals instead.
    del names["__name__"]
    return types.FunctionType(function.__code__.replace(), names, argdefs=function.__defaults__)


# ---- A dispatch key of our own

# PyTorch keeps this key for experiments. It comes before autocast, autograd and torch.func.
_KEY_NAME = "TESTING_ONLY_GenericMode"
_KEY = _C._dispatch_key_parse(_KEY_NAME)

key_is_on: Callable[[], bool] = functools.partial(_C._dispatch_tls_is_dispatch_key_included, _KEY)
switch_key: Callable[[bool], None] = functools.partial(
    _C._dispatch_tls_set_dispatch_key_included, _KEY
)
key_off: Callable[[], AbstractContextManager[None]] = functools.partial(
    _C._ExcludeDispatchKeyGuard, _C.DispatchKeySet(_KEY)
)
key_on: Callable[[], AbstractContextManager[None]] = functools.partial(
    _C._IncludeDispatchKeyGuard, _KEY
)
_libraries = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")


def intercept(kernel_for: Callable[[Any], Callable[..., Any]]) -> None:
    """Registers kernel_for(operator) under our dispatch key, for each random operator.

    PyTorch calls it in place of the operator while that key is on. All other operators skip the
    key, and lose no time.
    """
    _libraries[0].fallback(torch.library.fallthrough_kernel, _KEY_NAME)
    # Higher-order operators, such as that of flex_attention, have a dispatcher of their own.
    _HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(_KEY)
    for operator in _higher_order_ops.values():
        operator.fallthrough(_KEY)
    for operator in random_operators():
        _libraries[1].impl(operator, kernel_for(operator), _KEY_NAME)


def random_operators() -> Iterator[Any]:
    for name in _C._dispatch_get_all_op_names():
        if name.startswith("aten::"):
            packet, _, overload = name.removeprefix("aten::").partition(".")
            operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
            if torch.Tag.nondeterministic_seeded in operator.tags:
                yield operator


# ---- Operators and tensors


def is_default_generator(generator: Any) -> bool:
    """Whether it is PyTorch's default CPU generator.

    `is` alone would not do: PyTorch 2.11 wraps the generator in a new object on its way to an
    operator.
    """
    default: Any = torch.default_generator
    return generator is default or bool(generator._cdata == default._cdata)


def arguments_of(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """All arguments of a call of an operator, by name."""
    defaults = {argument.name: argument.default_value for argument in operator._schema.arguments}
    return defaults | dict(zip(defaults, args, strict=False)) | kwargs


def written_by(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
    """The tensors that a call of an operator changes in place."""
    given = arguments_of(operator, args, kwargs)
    values = [given[argument.name] for argument in operator._schema.arguments if argument.is_write]
    return [value for value in values if isinstance(value, Tensor)]


def memory_behind(tensor: Tensor) -> torch.UntypedStorage | None:
    """The storage of a plain tensor, or of a collective's result without waiting for it."""
    tensor = getattr(tensor, "elem", tensor)
    is_plain = type(tensor) in (Tensor, nn.Parameter) and has_storage(tensor)
    return tensor.untyped_storage() if is_plain else None


gamma_slope: Callable[[Tensor, Tensor], Tensor] = torch._standard_gamma_grad


def order_of_packed_rows() -> Tensor | None:
    """Within an RNN's forward on a PackedSequence: its sorted_indices, which no operator gets."""
    calls = calls_of(nn.RNN.forward, nn.LSTM.forward, nn.GRU.forward)
    return calls[0]["sorted_indices"] if calls else None


def in_lazy_initialization() -> bool:
    return bool(calls_of(nn.modules.lazy.LazyModuleMixin._infer_parameters))


def is_collective(function: object) -> bool:
    origin = getattr(function, "__module__", None) or ""
    return "c10d" in origin or origin.startswith("torch.distributed")


# ---- Modules


# A module's own dicts, which are far quicker to read than children(), buffers() and parameters().
# Unlike those, they include the entries that are None.
submodules: Callable[[nn.Module], dict[str, nn.Module | None]] = attrgetter("_modules")
own_buffers: Callable[[nn.Module], dict[str, Tensor | None]] = attrgetter("_buffers")
own_parameters: Callable[[nn.Module], dict[str, Tensor | None]] = attrgetter("_parameters")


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


def is_flat_shard(tensor: Tensor, model: nn.Module | None) -> bool:
    """Whether FSDP1 has left just this rank's piece of a parameter in the tensor.

    Within summon_full_params the tensor is whole. Only the model shows that, so if model is None,
    the answer is True even then.
    """
    if not getattr(tensor, "_fsdp_flattened", False):
        return False
    modules = () if model is None else model.modules()
    wrappers: Any = [part for part in modules if "_fsdp_wrapped_module" in part._modules]
    return {wrapper.training_state.name for wrapper in wrappers} != {"SUMMON_FULL_PARAMS"}
