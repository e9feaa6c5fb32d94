"""Where a layer's key comes from, if the caller gives none.

Each call draws its key from PyTorch's CPU generator, whatever its device. So manual_seed,
fork_rng and checkpoint govern our masks, and CPU and GPU get the same ones.
"""

import threading
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import ProxyTorchDispatchMode
from torch.utils.checkpoint import CheckpointPolicy

from .. import _native
from .. import _torch_private as private
from ._recomputation import check_signature, note_draw

HostKey: TypeAlias = tuple[int, ...]

# For each key drawn during capture, the one that replays use in its place. A checkpoint may be
# recomputed in another graph than its forward, where restoring the generator's state is not enough.
_captured: dict[HostKey, Tensor] = {}
# The C shortcut does not call for_gpu, which empties _captured after a capture. So this probe sends
# calls to the general code until _captured is empty.
NOTHING_CAPTURED = (_captured.__len__, 0)

_last_traced: WeakKeyDictionary[object, Tensor] = WeakKeyDictionary()


class _Scratch(threading.local):
    """Room for a seed and a subsequence, and what draws them. A new tensor would be slow."""

    def __init__(self) -> None:
        fields = bytearray(16)
        with torch.inference_mode(False):
            self.parts = fields, torch.frombuffer(fields, dtype=torch.int64).random_


# draw(p) gives a seed, a subsequence and an offset of 0, which takes the kernels' fastest path.
draw = _native.key_source(
    _Scratch(), private.CHECKPOINT_PROBES, check_signature, private.next_node_number, note_draw
)


def for_gpu(key: HostKey, index: int) -> HostKey | Tensor:
    """The key itself, unless a CUDA graph would freeze it; then one that each replay draws anew."""
    if private.raw_stream(index):  # the default stream is never captured
        with torch.cuda.device(index):
            if torch.cuda.is_current_stream_capturing():
                return _for_replays(key)
    _captured.clear()
    return key


def _for_replays(key: HostKey) -> Tensor:
    # Also drawn when recomputing, to keep PyTorch's own random operations in step.
    replayed = torch.zeros(3, dtype=torch.int64, device="cuda")
    replayed[:2].random_()
    if not private.in_backward():
        _captured[key] = replayed
    elif key not in _captured:
        raise RuntimeError(
            "isodrop cannot recompute this mask in a CUDA graph: capture the forward pass too, "
            "with no uncaptured dropout since"
        )
    return _captured[key]


def draw_traced(device: torch.device, p: float) -> Tensor:
    """The same two steps as operators, for code that is being traced."""
    # The compiler merges calls with equal arguments, but never two empty tensors.
    key: Tensor = _move_key(_draw_key(torch.empty(0, device="cpu"), p), device)
    return key


# The tag makes a compiled checkpoint restore the generator before it repeats the call.
@torch.library.custom_op(
    "isodrop::draw_key", mutates_args=(), tags=[torch.Tag.nondeterministic_seeded]
)
def _draw_key(after: Tensor, p: float = 0.0) -> Tensor:
    """Exported programs of versions 1.0 and 1.1 pass no p."""
    return torch.tensor(draw(p), dtype=torch.int64, device="cpu")


@_draw_key.register_fake
def _(after: Tensor, p: float = 0.0) -> Tensor:
    return torch.empty(3, dtype=torch.int64, device="cpu")


private.refuse_in_vmap(
    _draw_key,
    "vmap of a traced graph would give isodrop one mask for all members: apply vmap before "
    "tracing, or pass randomness='same'",
)


@_draw_key.register_torch_dispatch(ProxyTorchDispatchMode)
def _(mode: Any, operator: Any, types: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
    """Makes each draw of a graph depend on the one before, so that they keep eager mode's order.

    PyTorch's own ordered effects would do that too, but fail inside a compiled checkpoint.
    """
    args = _last_traced.get(mode.tracer, args[0]), *args[1:]
    key = _last_traced[mode.tracer] = mode.__torch_dispatch__(operator, types, args, kwargs)
    # Or a tight activation_memory_budget would repeat the call with the generator moved on.
    node = mode.tracer.graph.find_nodes(op="call_function", target=operator)[-1]
    node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return key


# The tag keeps this out of the compiler's own CUDA graphs, which then take the key as an input.
@torch.library.custom_op("isodrop::move_key", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])
def _move_key(key: Tensor, device: torch.device) -> Tensor:
    captured = for_gpu(tuple(key.tolist()), device.index) if device.type == "cuda" else None
    if isinstance(captured, Tensor):
        return captured.clone()  # compiled code reuses a result's memory
    return key.to(device, non_blocking=True, copy=True)


@_move_key.register_fake
def _(key: Tensor, device: torch.device) -> Tensor:
    return torch.empty_like(key, device=device)
