"""What a tensor's memory and stream are, and whether PyTorch is recording what is done to it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

_C: Any = torch._C

# A GPU's current stream, and the current GPU. A PyTorch built for CPUs alone lacks these functions.
# It never needs them either, so int is only a placeholder.
raw_stream: Callable[[int], int] = _C._cuda_getCurrentRawStream if _C._has_cuda else int
current_gpu: Callable[[], int] = _C._cuda_getDevice if _C._has_cuda else int
has_storage: Callable[[Tensor], bool] = _C._has_storage
is_lazy_zero: Callable[[Tensor], bool] = Tensor._is_zerotensor  # type: ignore[attr-defined]
is_functionalized: Callable[[Tensor], bool] = torch._is_functional_tensor
in_jit_trace: Callable[[], bool] = _C._is_tracing
# The number of the backward pass that this thread is running, or -1.
current_pass: Callable[[], int] = _C._current_graph_task_id
_PRE_DISPATCH = _C.DispatchKey.PreDispatch
dispatch_modes: Callable[[], int] = _C._len_torch_dispatch_stack
_dispatches_to: Callable[[object], bool] = _C._dispatch_tls_is_dispatch_key_included


def operators_are_watched() -> bool:
    """Whether a dispatch mode, such as that of make_fx, expects to see all work as operators."""
    return dispatch_modes() > 0 or _dispatches_to(_PRE_DISPATCH)


def in_dual_level() -> bool:
    return forward_ad._current_level >= 0


def in_backward() -> bool:
    return current_pass() != -1


def awaited(tensor: Tensor) -> Tensor:
    """Waits for a tensor that a collective is still computing, and returns its result, detached.

    Any other tensor is returned as it is.
    """
    return tensor.wait() if type(tensor).__name__ == "AsyncCollectiveTensor" else tensor  # type: ignore[attr-defined]


# Fail at import if PyTorch lacks forward_ad._current_level.
in_dual_level()
