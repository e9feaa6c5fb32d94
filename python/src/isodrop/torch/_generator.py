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

# A CUDA graph would freeze a key from the CPU, so each replay draws a key on the GPU in its place.
# This maps the first key to the tensor with the second. A checkpoint's recomputation finds the
# tensor here, even if it is captured in another graph than its forward pass.
_captured: dict[HostKey, Tensor] = {}


class _Scratch(threading.local):
    """A buffer for a key, and a function that fills its seed and subsequence at random.

    Each thread reuses one, since making a tensor for each key would be slow. The offset stays 0,
    which takes the kernels' fastest path.
    """

    def __init__(self) -> None:
        fields = bytearray(24)
        with torch.inference_mode(False), eager.unobserved():
            self.parts = fields, torch.frombuffer(fields, dtype=torch.int64, count=2).random_


_scratch, _read_key = _Scratch(), struct.Struct("3q").unpack


def is_room_for_key(tensor: Tensor) -> bool:
    return tensor is _scratch.parts[1].__self__  # type: ignore[attr-defined]


def next_key(device: torch.device, p: float, traced: bool) -> HostKey | Tensor:
    """Takes a new key from PyTorch's generator.

    The result is a tensor in a traced or captured graph, which then makes a new key each time it
    runs. Otherwise it is a tuple.
    """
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
    """The key itself, or while a CUDA graph is captured, a tensor that each replay refills."""
    if (stream := stream_of_device(device)) is None:
        return key
    with torch.cuda.device(device):
        if not (stream and is_capturing()):  # the default stream is never captured
            _captured.clear()
            return key
    # A recomputation does not use these values. It draws them all the same, so that PyTorch's own
    # random operations after this one get the numbers of the forward pass.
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
    """As next_key_now, but made of operators, which a compiler or a dispatch mode can see."""
    # Not for a selective checkpoint: it may save an operator's result and skip the operator in the
    # recomputation, and the log would then find a call missing.
    if not torch.compiler.is_compiling() and checkpointing.only_checkpoints_watch():
        with eager.unobserved():
            return next_key_now(device, p)
    return _move_key(_draw_key(compiling.in_order(), p), device)  # type: ignore[no-any-return]


@torch.library.custom_op(
    "isodrop::draw_key", mutates_args=(), tags=[torch.Tag.nondeterministic_seeded]
)
def _draw_key(after: Tensor, p: float = 0.0) -> Tensor:
    """p has a default because programs exported with versions 1.0 and 1.1 do not pass it."""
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
