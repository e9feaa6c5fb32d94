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
# Raises on the CPU. On a GPU it does not wait, and fails as an index out of bounds does.
assert_on_device: Callable[[Tensor, str], None] = torch._assert_async
in_transform: Callable[[], bool] = _C._are_functorch_transforms_active
# F.scaled_dot_product_attention, whether or not a library has replaced that.
attention: Callable[..., Tensor] = _C._nn.scaled_dot_product_attention
# False within the forward of any autograd.Function, such as a reentrant checkpoint.
tangents_are_visible: Callable[[], bool] = _C._is_fwd_grad_enabled
next_node_number: Callable[[], int] = _C._autograd._get_sequence_nr
_innermost_hooks: Callable[[bool], object] = _C._autograd._top_saved_tensors_default_hooks


# The tracing modes that come before dispatch, of any thread. Looking at them is quicker than asking
# for their dispatch key, and overlooks only the mode with which PyTorch checks its own schemas.
_early_stack: Any = torch._ops.mode_stack_state_for_pre_dispatch()
_early_modes = _early_stack._ModeStackStateForPreDispatch__infra_modes

# For C code: functions and their usual results. These have them unless operators_are_watched.
UNWATCHED = (
    (_C._len_torch_dispatch_stack, 0),
    (functools.partial(_early_modes.count, None), len(_early_modes)),
)
# And these, unless torch.func or forward-mode AD is at work.
UNTRANSFORMED = (
    (in_transform, False),
    (functools.partial(getattr, forward_ad, "_current_level"), -1),
)
# Whether this is a forward pass that nothing watches, transforms or may recompute.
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
    # torch.func.jvp shows tangents again within an autograd.Function.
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
    """As has_torch_function_unary, which the compiler of PyTorch 2.11 makes blind to modes."""
    return has_torch_function_unary(tensor) or torch._C._is_torch_function_mode_enabled()


def unobserved() -> AbstractContextManager[None]:
    """Hides work from every mode. A selective checkpoint expects to see the same work twice."""
    # Ctrl-C can leave a context manager entered if it is written in Python, but not one in C.
    return _without_any_mode() if operators_are_watched() else _C.DisableTorchFunction()


@contextmanager
def _without_any_mode() -> Iterator[None]:
    with _C.DisableTorchFunction(), _disable_current_modes():
        yield


@explained
def jagged_like(like: Any, values: Tensor) -> Tensor:
    """Keeps the known bounds on the lengths, which attention would otherwise wait for."""
    known = like._ragged_idx, like._maybe_min_seqlen, like._maybe_max_seqlen
    return torch.nested.nested_tensor_from_jagged(values, like.offsets(), like.lengths(), *known)


def run_while_tracing(function: Function) -> Function:
    """As torch.compiler.assume_constant_result, which would import the compiler.

    The result must not be a tuple, whose numbers the compiler would take for variable ones.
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
