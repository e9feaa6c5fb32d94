"""Where a layer's key comes from.

Each call draws its key from PyTorch's CPU generator, whatever its device. So manual_seed,
fork_rng and checkpoint govern our masks, and CPU and GPU get the same ones.
"""

from collections import OrderedDict
from typing import TypeAlias

import torch
from torch import Tensor
from torch._library.effects import EffectType

HostKey: TypeAlias = tuple[int, ...]

# The latest seeds of forward passes, oldest first. A recomputation must draw one of them.
_recent: OrderedDict[int, None] = OrderedDict()
_RECENT_LIMIT = 2**16

# For each key drawn during capture, the one that replays use in its place. A checkpoint may be
# recomputed in another graph than its forward, where restoring the generator's state is not enough.
_captured: dict[HostKey, Tensor] = {}


def _within_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def draw() -> HostKey:
    """Seed, subsequence and offset. An offset of 0 takes the kernels' fastest path."""
    seed, subsequence = torch.empty(2, dtype=torch.int64, device="cpu").random_().tolist()
    if not _within_backward():
        _recent.pop(seed, None)
        _recent[seed] = None
        if len(_recent) > _RECENT_LIMIT:
            _recent.popitem(last=False)
    elif seed not in _recent:
        raise RuntimeError(
            f"isodrop cannot recompute this mask: none of the last {_RECENT_LIMIT} forward calls "
            "had its key. A checkpoint must restore the CPU generator (preserve_rng_state=True), "
            "and no other thread may draw from it meanwhile"
        )
    return seed, subsequence, 0


def for_device(key: HostKey, device: torch.device) -> HostKey | Tensor:
    """The key itself, unless a CUDA graph would freeze it; then one that each replay draws anew."""
    if device.type != "cuda":
        return key
    with torch.cuda.device(device.index):
        if not torch.cuda.is_current_stream_capturing():
            _captured.clear()
            return key
    # Also drawn when recomputing, to keep PyTorch's own random operations in step.
    replayed = torch.zeros(3, dtype=torch.int64, device=device)
    replayed[:2].random_()
    if not _within_backward():
        _captured[key] = replayed
    elif key not in _captured:
        raise RuntimeError(
            "isodrop cannot recompute this mask in a CUDA graph: capture the forward pass too, "
            "with no uncaptured dropout since"
        )
    return _captured[key]


@torch.library.custom_op("isodrop::draw_key", mutates_args=())
def draw_traced() -> Tensor:
    return torch.tensor(draw(), dtype=torch.int64, device="cpu")


# Or the compiler would merge these calls, reorder them, or repeat them in backward.
draw_traced.register_effect(EffectType.ORDERED)


@draw_traced.register_fake
def _() -> Tensor:
    return torch.empty(3, dtype=torch.int64, device="cpu")


# The tag keeps this out of the compiler's own CUDA graphs, which then take the key as an input.
@torch.library.custom_op("isodrop::move_key", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])
def move_traced(key: Tensor, device: torch.device) -> Tensor:
    captured = for_device(tuple(key.tolist()), device)
    if isinstance(captured, Tensor):
        return captured.clone()  # compiled code reuses a result's memory
    return key.to(device, non_blocking=True, copy=True)


@move_traced.register_fake
def _(key: Tensor, device: torch.device) -> Tensor:
    return torch.empty_like(key, device=device)
