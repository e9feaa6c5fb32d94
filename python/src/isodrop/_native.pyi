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

def shortcut(
    kinds: tuple[type, ...],
    empty_like: Callable[..., object],
    raw_stream: Callable[[int], int],
    forward_probes: tuple[tuple[Callable[[], int], int], ...],
    backward_probes: tuple[tuple[Callable[[], int], int], ...],
    otherwise: Callable[[Any, Any], object],
    /,
) -> tuple[Callable[[object], bool], Callable[..., Any], Callable[..., Any]]:
    """Returns takes(x), forward(ctx, x, (key, p)) and the method backward(ctx, dy) of dropout.

    A tensor is taken if it is plain, has at most 8 axes, and each probe's function returns the
    probe's number. Forward is only for those, and keeps (key, p) in ctx.call. Backward passes
    others on to `otherwise`.

    A process has one shortcut: another call changes the functions that this one returned.
    """

def version() -> str: ...
def device_count(backend: Literal["cpu", "cuda", "hip"], /) -> int: ...
