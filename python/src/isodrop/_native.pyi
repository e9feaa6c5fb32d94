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
    """Calls isodrop_<operation> on the operands' device. Numbers and operands are in C's order.

    draw is (seed, subsequence, offset, count, shared axes as bits, device key, global shape,
    origin, ids by axis). Trailing entries may be left out, but the last three come together or not
    at all.

    An operand is an array, None, or a bit mask. A bit mask is (bytes, shape), or (int32 words,
    shape, the first word to use). An array is a DLPack capsule, or a PyTorch tensor that the caller
    knows to have memory.
    """

def number_kinds() -> dict[str, dict[str, tuple[bool, bool]]]:
    """By operation and name, in C's order: (the number is an integer, an array may replace it)."""

def child(seed: int, subsequence: int, offset: int, index: int, /) -> tuple[int, int, int]: ...
def writable(capsule: object, /) -> bool:
    """Whether the capsule says that its array may be written. One from before DLPack 1 cannot."""

def mark_bfloat16(capsule: object, /) -> object:
    """Changes the type in a versioned capsule from 16-bit integers to bfloat16, and returns it."""

def version() -> str: ...
def device_count(backend: Literal["cpu", "cuda", "hip"], /) -> int: ...

# ---- For PyTorch. A draw is a Draw of isodrop.torch, and a call is a _Call of its _ops.

# Each probe is a pair: a function that reads some state of PyTorch, and the result that it has in
# ordinary eager code. The fast paths are taken only if every probe has that usual result.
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
    """Hands over the objects of PyTorch that the functions below need. Call it before them.

    Returns a method backward(ctx, dy), the counterpart of forward below. That method computes the
    gradient itself if there is no bias and no residual, dy is plain, and the backward probes have
    their usual results. Otherwise it calls gradients(ctx, dy).
    """

def walk(model: Any, /) -> tuple[list[Any], list[Any], list[Any]]:
    """Visits all modules of a model, and returns three lists, each without repeats.

    They hold the modules, parents first; those modules that lack a Site or have a forward on the
    instance; and the Runs that the Sites belong to.
    """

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
    """Returns the dataset's items at the indices, with the global generators seeded for each.

    Before it fetches an item, it writes that item's generator states to `memory`, and calls each
    function in `then`. The four buffers of `memory` are PyTorch's seed, as a uint64; PyTorch's 624
    words, each as a uint64; NumPy's words followed by its position; and the position of Python's
    random followed by its words. Both positions are set to `position`.
    """

def layouts(*tensors: object) -> bytes | None:
    """Encodes the tensors' types, devices, shapes, strides and 16-byte alignment, as a cache key.

    Returns None unless each argument is None or a plain tensor of rank 8 or less. A tensor is plain
    if its class is one of set_up's plain_types and its values can be read straight from its memory:
    it is not sparse, nested, batched, functionalized, lazily negated or zeroed, or freed.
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
    """As run, but on PyTorch's current stream and with a Draw of isodrop.torch.

    shape and corner are for operands that are only a box within a larger tensor: the Draw was made
    for a tensor of that shape, and the box begins at that corner.
    """

def dropout(x: Any, bias: Any, residual: Any, call: tuple[object, ...], /) -> Any:
    """dropout(x + bias) + residual, with no autograd.

    It launches the kernel itself if all tensors are plain and the forward probes have their usual
    results. Otherwise it calls set_up's by_operator.
    """

def forward(ctx: Any, x: Any, bias: Any, residual: Any, call: tuple[object, ...], /) -> Any:
    """As dropout, for the forward of an autograd.Function. It stores the call in ctx.call."""
