"""Where a call's key comes from, if neither the caller nor a converted model gives one.

Each call draws its key from PyTorch's CPU generator, whatever its device. So manual_seed and
fork_rng govern our masks, and CPU and GPU get the same ones.
"""

import struct
import threading
from typing import TypeAlias

import torch
from torch import Tensor

from .._compat import checkpointing, compiling, eager, transforms
from .._libraries.pytorch import is_capturing, stream_of_device
from . import _replay

HostKey: TypeAlias = tuple[int, ...]

# For each key drawn during capture, the one that replays use in its place. A checkpoint may be
# recomputed in another graph than its forward pass.
_captured: dict[HostKey, Tensor] = {}


class _Scratch(threading.local):
    """Room for a key, and what draws its seed and subsequence. A new tensor would be slow.

    The offset stays 0, which takes the kernels' fastest path.
    """

    def __init__(self) -> None:
        fields = bytearray(24)
        with torch.inference_mode(False), eager.unobserved():
            self.parts = fields, torch.frombuffer(fields, dtype=torch.int64, count=2).random_


_scratch, _read_key = _Scratch(), struct.Struct("3q").unpack


def is_room_for_key(tensor: Tensor) -> bool:
    return tensor is _scratch.parts[1].__self__  # type: ignore[attr-defined]


def next_key(device: torch.device, p: float, traced: bool) -> HostKey | Tensor:
    """A key in a tensor is one that a graph draws anew at each run."""
    draw = _as_operators if traced else next_key_now
    if not eager.in_transform():
        return draw(device, p)
    with transforms.outside_transforms():
        return draw(device, p)


@eager.never_a_frame
def next_key_now(device: torch.device, p: float, needs_log: bool = True) -> HostKey | Tensor:
    fields, draw = _scratch.parts
    draw()
    key = _replay.generated(_read_key(fields), p) if needs_log else _read_key(fields)
    _replay.note_key(key, p)
    return _for_device(key, device) if _captured or stream_of_device(device) else key


def _for_device(key: HostKey, device: torch.device) -> HostKey | Tensor:
    """The key itself, unless a CUDA graph would freeze it; then one that each replay draws anew."""
    if (stream := stream_of_device(device)) is None:
        return key
    with torch.cuda.device(device):
        if not (stream and is_capturing()):  # the default stream is never captured
            _captured.clear()
            return key
    # Also drawn when recomputing, to keep PyTorch's own random operations in step.
    replayed = torch.zeros(3, dtype=torch.int64, device=device)
    replayed[:2].random_()
    if not _replay.is_recomputing():
        _captured[key] = replayed
    elif key not in _captured:
        raise RuntimeError(
            "isodrop cannot recompute this mask in a CUDA graph: capture the forward pass too, "
            "with no uncaptured dropout since"
        )
    return _captured[key]


def _as_operators(device: torch.device, p: float) -> HostKey | Tensor:
    """The same two steps, for code that a compiler or a dispatch mode watches."""
    # A selective checkpoint may save an operator's result, and the log would miss the second call.
    if not torch.compiler.is_compiling() and checkpointing.only_checkpoints_watch():
        with eager.unobserved():
            return next_key_now(device, p)
    return _move_key(_draw_key(compiling.in_order(), p), device)  # type: ignore[no-any-return]


@torch.library.custom_op(
    "isodrop::draw_key", mutates_args=(), tags=[torch.Tag.nondeterministic_seeded]
)
def _draw_key(after: Tensor, p: float = 0.0) -> Tensor:
    """Exported programs of versions 1.0 and 1.1 pass no p."""
    return torch.tensor(next_key_now(torch.device("cpu"), p), dtype=torch.int64, device="cpu")


# The tag keeps this out of the compiler's own CUDA graphs, which then take the key as an input.
@torch.library.custom_op("isodrop::move_key", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])
def _move_key(key: Tensor, device: torch.device) -> Tensor:
    captured = _for_device(tuple(key.tolist()), device)
    if isinstance(captured, Tensor):
        return captured.clone()  # compiled code reuses a result's memory
    return key.to(device, non_blocking=True, copy=True)


_draw_key.register_fake(lambda *_: torch.empty(3, dtype=torch.int64, device="cpu"))
_move_key.register_fake(lambda key, device: torch.empty_like(key, device=device))
if compiling:
    compiling.run_once_in_order(_draw_key)
if transforms:
    transforms.refuse_in_vmap(
        _draw_key,
        "vmap of a traced graph would give isodrop one mask for all members: apply vmap before "
        "tracing, or pass randomness='same'",
    )
