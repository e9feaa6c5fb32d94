from typing import Literal, TypeAlias

Operation: TypeAlias = Literal[
    "advance",
    "bias_dropout_add",
    "bits",
    "dropout_backward",
    "dropout_backward_masked",
    "dropout_test",
    "dropout_train",
    "fill",
    "mask",
    "synchronize",
    "threshold",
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
    origin), and may stop early. An operand is a capsule, None, or (capsule, shape, bytes) for
    a bit mask.
    """

def writable(capsule: object, /) -> bool:
    """Whether the capsule says that it may be written, which an unversioned one cannot."""

def version() -> str: ...
def device_count(backend: Literal["cpu", "cuda", "hip"], /) -> int: ...
