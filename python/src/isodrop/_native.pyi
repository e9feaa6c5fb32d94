from collections.abc import Callable
from typing import Any, Literal, TypeAlias

Operation: TypeAlias = Literal[
    "advance",
    "bias_dropout_add",
    "bits",
    "dropout_backward",
    "dropout_backward_masked",
    "dropout_test",
    "dropout_train",
    "exponential",
    "fill",
    "log_normal",
    "mask",
    "normal",
    "stochastic_round",
    "synchronize",
    "threshold",
    "truncated_normal",
    "uniform",
    "uniform_int",
]

# A function that tells some state of PyTorch, and its usual result.
Probe: TypeAlias = tuple[Callable[[], object], object]

def run(
    operation: Operation,
    stream: int | None,
    draw: tuple[object, ...],
    numbers: tuple[float, ...],
    flags: int,
    operands: list[object],
    /,
) -> None:
    """Calls isodrop_<operation> on the operands' device, with everything in the C order.

    A draw is (seed, subsequence, offset, count, shared axes as bits, device key, global shape,
    origin, ids by axis), and may stop before any of the first seven. An operand is an array, None,
    or for a bit mask (bytes, shape) or (int32 words, shape, the first word to use). An array is a
    DLPack capsule, or a PyTorch tensor that the caller knows to have memory.
    """

def writable(capsule: object, /) -> bool:
    """Whether the capsule says that it may be written, which an unversioned one cannot."""

def mark_bfloat16(capsule: object, /) -> object:
    """Relabels a versioned capsule of 16-bit integers, and returns it."""

def is_plain(kinds: tuple[type, ...], tensor: object, /) -> bool:
    """Whether a PyTorch tensor has exactly one of these types, and is just its memory."""

def key_source(
    scratch: object,
    checkpoint_probes: tuple[Probe, ...],
    check: Callable[[int], object],
    next_node_number: Callable[[], int],
    note: Callable[[tuple[int, int, int]], object],
    /,
) -> Callable[[float], tuple[int, ...]]:
    """Returns a function that takes p, and draws a key: (seed, subsequence, 0).

    scratch.parts is a bytearray of two int64, and a function that draws them. The call's signature
    is the seed xor the bits of p. If a probe has an unusual result, check(signature) may refuse the
    key. Then note((signature, start, end)) learns the range of node numbers since this thread's
    previous key.
    """

def shortcut(
    kinds: tuple[type, ...],
    empty_like: Callable[..., object],
    raw_stream: Callable[[int], int],
    draw_key: Callable[[float], tuple[int, ...]],
    forward_probes: tuple[Probe, ...],
    backward_probes: tuple[Probe, ...],
    on_any_stream: Callable[[Any, float], object],
    any_backward: Callable[[Any, Any], object],
    /,
) -> tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
    """Returns dropout(record, x, p), forward(ctx, x, (key, p)) and the method backward(ctx, dy).

    A tensor is taken if it is plain, has at most 8 axes, and all probes have their usual results.
    dropout returns None unless x is taken. Otherwise it calls record(x, (key, p)) with a new key,
    or, on a GPU stream other than the default, on_any_stream(x, p). forward keeps (key, p) in
    ctx.call. backward calls any_backward(ctx, dy) unless dy is taken.

    A process has one shortcut: another call changes the functions that this one returned.
    """

def version() -> str: ...
def device_count(backend: Literal["cpu", "cuda", "hip"], /) -> int: ...
