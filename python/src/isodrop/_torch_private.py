"""Every use of PyTorch's private interfaces. A new PyTorch can break isodrop here, if anywhere.

Several have public forms that take too long for a function whose whole call is a few microseconds.
"""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

_C: Any = torch._C
_PRE_DISPATCH = _C.DispatchKey.PreDispatch

# ---- Streams and tensors


def raw_stream(index: int) -> int:
    return _C._cuda_getCurrentRawStream(index)  # type: ignore[no-any-return]


has_storage: Callable[[Tensor], bool] = _C._has_storage
is_lazy_zero: Callable[[Tensor], bool] = Tensor._is_zerotensor  # type: ignore[attr-defined]
is_view: Callable[[Tensor], bool] = Tensor._is_view
is_functionalized: Callable[[Tensor], bool] = torch._is_functional_tensor


def base_and_version(tensor: Tensor) -> tuple[Tensor, int]:
    """The tensor that this one is a view of, and how often either has been changed in place."""
    return tensor if tensor._base is None else tensor._base, tensor._version


# ---- Tracing and transforms

in_transform: Callable[[], bool] = _C._are_functorch_transforms_active
outside_transforms: Callable[[], AbstractContextManager[None]] = _C._DisableFuncTorch
in_jit_trace: Callable[[], bool] = _C._is_tracing


def operators_are_watched() -> bool:
    """Whether a dispatch mode, such as that of make_fx, expects to see all work as operators."""
    return bool(
        _C._len_torch_dispatch_stack() or _C._dispatch_tls_is_dispatch_key_included(_PRE_DISPATCH)
    )


def in_functionalize() -> bool:
    """Whether the innermost transform is functionalize, which takes no autograd.Function."""
    return bool(_C._functorch.peek_interpreter_stack().key().name == "Functionalize")


# ---- Autograd

tangents_are_visible: Callable[[], bool] = _C._is_fwd_grad_enabled
next_node_number: Callable[[], int] = _C._autograd._get_sequence_nr


def in_dual_level() -> bool:
    return forward_ad._current_level >= 0


def in_backward() -> bool:
    return bool(_C._current_graph_task_id() != -1)


def bare_apply(function: Any) -> Callable[..., Tensor]:
    """Function.apply without the Python wrappers that serve torch.func and look up backward."""
    function._backward_cls.apply = function.backward
    return super(torch.autograd.Function, function).apply  # type: ignore[misc, no-any-return]


def running_node() -> tuple[Any, int, int] | None:
    """Within backward: the node, its number in the order of creation, and that of the pass."""
    node = _C._current_autograd_node()
    return None if node is None else (node, node._sequence_nr(), _C._current_graph_task_id())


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
            hook = inspect.unwrap(pack)
            cells = dict(zip(hook.__code__.co_freevars, hook.__closure__, strict=True))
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
        return placement.dim, placement.split_factor
    return (placement.dim, 1) if isinstance(placement, Shard) else None


def awaited(tensor: Tensor) -> Tensor:
    """The result of a collective that may still be under way, or else the tensor itself."""
    return tensor.wait() if type(tensor).__name__ == "AsyncCollectiveTensor" else tensor  # type: ignore[attr-defined]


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
