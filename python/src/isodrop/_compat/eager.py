"""What every layer needs: the state of autograd, and a quick way into an autograd.Function."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.overrides import has_torch_function_unary
from torch.utils._python_dispatch import _disable_current_modes

from .. import _native
from . import Function, compiling, explained
from .arrays import current_pass, in_jit_trace, operators_are_watched

_C: Any = torch._C

is_view: Callable[[Tensor], bool] = Tensor._is_view
# Asserts that a tensor is true. On the CPU it raises at once. On a GPU the host does not wait, and
# a failure is a device-side assertion, as for an index out of bounds.
assert_on_device: Callable[[Tensor, str], None] = torch._assert_async
in_transform: Callable[[], bool] = _C._are_functorch_transforms_active
# F.scaled_dot_product_attention, whether or not a library has replaced that.
attention: Callable[..., Tensor] = _C._nn.scaled_dot_product_attention
# Whether forward-mode AD is enabled. PyTorch turns it off within the forward of any
# autograd.Function, such as a reentrant checkpoint, so this also tells whether one is running.
tangents_are_visible: Callable[[], bool] = _C._is_fwd_grad_enabled
next_node_number: Callable[[], int] = _C._autograd._get_sequence_nr
_innermost_hooks: Callable[[bool], object] = _C._autograd._top_saved_tensors_default_hooks


# The pre-dispatch tracing modes of all threads. Looking at this list is quicker than asking for
# their dispatch key, and misses only the mode with which PyTorch checks its own schemas.
_early_stack: Any = torch._ops.mode_stack_state_for_pre_dispatch()
_early_modes = _early_stack._ModeStackStateForPreDispatch__infra_modes

# Probes for _native: pairs of a function and its usual result. These have their usual results
# unless a dispatch mode is watching, which is what arrays.operators_are_watched asks in Python.
UNWATCHED = (
    (_C._len_torch_dispatch_stack, 0),
    (functools.partial(_early_modes.count, None), len(_early_modes)),
)
# These have their usual results unless torch.func or forward-mode AD is active.
UNTRANSFORMED = (
    (in_transform, False),
    (functools.partial(getattr, forward_ad, "_current_level"), -1),
)
# Whether this is a plain eager forward pass: no mode, tracer or torch.func is active, and the call
# is not within backward, an autograd.Function or a checkpoint.
is_ordinary = functools.partial(
    _native.all_usual,
    (
        *UNWATCHED,
        (in_transform, False),
        (in_jit_trace, False),
        (_C._is_torch_function_mode_enabled, False),
        (current_pass, -1),
        (tangents_are_visible, True),
        (functools.partial(_innermost_hooks, True), None),
    ),
)


def may_be_in_checkpoint() -> bool:
    """False if no checkpoint of either kind is in its forward pass."""
    # tangents_are_visible reveals a reentrant checkpoint, except under torch.func.jvp, which turns
    # forward-mode AD on again within an autograd.Function. So any transform counts as well.
    return _innermost_hooks(True) is not None or not tangents_are_visible() or in_transform()


def base_and_version(tensor: Tensor) -> tuple[Tensor, int]:
    """The tensor that this one is a view of, and how often either has been changed in place."""
    return tensor if tensor._base is None else tensor._base, tensor._version


@explained
def bare_apply(function: Any, backward: Any = None) -> Callable[..., Tensor]:
    """Function.apply without the Python wrappers that serve torch.func and look up backward.

    Eager mode runs the given backward, if any, in place of the function's own.
    """
    function._backward_cls.apply = backward or function.backward
    return super(torch.autograd.Function, function).apply  # type: ignore[misc, no-any-return]


def has_torch_function(tensor: object) -> bool:
    """Whether the tensor or a function mode overrides PyTorch's functions.

    has_torch_function_unary alone overlooks modes in code compiled by PyTorch 2.11.
    """
    return has_torch_function_unary(tensor) or torch._C._is_torch_function_mode_enabled()


def unobserved() -> AbstractContextManager[None]:
    """A context that hides isodrop's own tensor operations from every function and dispatch mode.

    A selective checkpoint, for one, expects the same operations in both of its passes.
    """
    # Ctrl-C can leave a context manager entered if it is written in Python, but not one in C.
    return _without_any_mode() if operators_are_watched() else _C.DisableTorchFunction()


@contextmanager
def _without_any_mode() -> Iterator[None]:
    with _C.DisableTorchFunction(), _disable_current_modes():
        yield


@explained
def jagged_like(like: Any, values: Tensor) -> Tensor:
    """A jagged tensor with these values, and the offsets and lengths of `like`.

    It keeps the cached least and greatest length. Attention would otherwise compute them again, and
    make the host wait for the GPU.
    """
    known = like._ragged_idx, like._maybe_min_seqlen, like._maybe_max_seqlen
    return torch.nested.nested_tensor_from_jagged(values, like.offsets(), like.lengths(), *known)


def run_while_tracing(function: Function) -> Function:
    """Makes the compiler call the function once, while tracing, and keep its result as a constant.

    It does what torch.compiler.assume_constant_result does, without importing the compiler. The
    result must not be a tuple, whose numbers the compiler would treat as variables.
    """
    vars(function)["_dynamo_marked_constant"] = True
    return function


def never_a_frame(function: Function) -> Function:
    """Keeps the compiler from compiling the function, or what it calls, when eager code calls it.

    Unlike torch.compiler.disable, it costs a call nothing. Traced code must not reach the function.
    """
    if compiling:
        compiling.set_strategy(function.__code__, compiling.SKIP)
    return function
