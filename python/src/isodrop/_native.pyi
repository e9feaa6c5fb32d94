from collections.abc import Callable
from typing import Any, Literal, TypeAlias

def run(
    operation: str,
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

def number_kinds() -> dict[str, dict[str, tuple[bool, bool]]]:
    """Each operation's numbers, in order: whether it is an integer, and may be an array instead."""

def child(seed: int, subsequence: int, offset: int, index: int, /) -> tuple[int, int, int]: ...
def writable(capsule: object, /) -> bool:
    """Whether the capsule says that it may be written, which an unversioned one cannot."""

def mark_bfloat16(capsule: object, /) -> object:
    """Relabels a versioned capsule of 16-bit integers, and returns it."""

def version() -> str: ...
def device_count(backend: Literal["cpu", "cuda", "hip"], /) -> int: ...

# ---- For PyTorch. A draw is a Draw of isodrop.torch, and a call is a _Call of its _ops.

# A function that tells some state of PyTorch, and its usual result.
Probes: TypeAlias = tuple[tuple[Callable[[], object], object], ...]

def all_usual(probes: Probes, /) -> bool: ...
def set_up(
    plain_types: tuple[type, ...],
    empty_like: Callable[..., object],
    raw_stream: Callable[[int], int],
    by_operator: Callable[..., object],
    gradients: Callable[[Any, Any], object],
    forward_probes: Probes,
    backward_probes: Probes,
    /,
) -> Callable[..., Any]:
    """Needed before the functions below. Returns the method backward(ctx, dy) for forward.

    That method calls gradients(ctx, dy) unless there is no bias and no residual, dy is plain, and
    the backward probes are usual.
    """

def walk(model: Any, /) -> tuple[list[Any], list[Any], list[Any]]:
    """Three lists, with nothing twice: the model's modules, parents first; those of them that lack
    a Site or have a forward on the instance; and the Runs of the Sites."""

def fetch(
    dataset: Any,
    indices: tuple[int, ...],
    seed: int,
    subsequence: int,
    memory: tuple[Any, Any, Any, Any],
    position: int,
    then: tuple[Callable[[], object], ...],
    /,
) -> list[Any]:
    """The dataset's items. Before each, it writes its words to the memory, and calls `then`.

    The memory is PyTorch's seed and its words, both in uint64; NumPy's words and then its position;
    and the position of random and then its words.
    """

def layouts(*tensors: object) -> bytes | None:
    """The types, devices, shapes and strides, and whether each address is a multiple of 16.

    None unless all are plain: each is None, or is just memory, of a plain type and rank <= 8.
    """

def launch(
    operation: str,
    draw: tuple[object, ...],
    numbers: tuple[float, ...],
    operands: list[object],
    shape: tuple[int, ...] = ...,
    corner: tuple[int, ...] = ...,
    /,
) -> None:
    """As run, on the current stream. With the last two, the draw was made for a tensor of that
    shape, and the operands are the box of it that begins at the corner."""

def dropout(x: Any, bias: Any, residual: Any, call: tuple[object, ...], /) -> Any:
    """dropout(x + bias) + residual: by_operator, unless all are plain and the probes are usual."""

def forward(ctx: Any, x: Any, bias: Any, residual: Any, call: tuple[object, ...], /) -> Any:
    """dropout, for an autograd.Function. It keeps the call in ctx.call."""
