"""One call of attention, as both implementations receive it."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from torch import Tensor

from ... import _native
from .._draw import Draw

Gradients: TypeAlias = tuple[Tensor, Tensor, Tensor, Tensor | None]
Geometry: TypeAlias = tuple[tuple[int, ...], tuple[int, ...]]  # a shape, and its strides
Value = TypeVar("Value")

# A cache of checks, Plans and Shortcuts, by the kind of call. It matters for short sequences, where
# a call's time is that of its Python code.
kept: dict[Hashable, Any] = {}
_MOST_KEPT = 1024


def keep(kind: Hashable, value: Value) -> Value:
    if len(kept) >= _MOST_KEPT:
        kept.clear()
    kept[kind] = value
    return value


class Problem(NamedTuple):
    """Query, keys and value agree in their leading axes, except that heads may be grouped.

    The mask has the weights' rank, and broadcasts to them. With a diagonal, query i sees the keys
    up to i + diagonal.
    """

    query: Tensor
    keys: Tensor
    value: Tensor
    mask: Tensor | None
    diagonal: int | None
    scale: float
    p: float

    @property
    def weights_shape(self) -> tuple[int, ...]:
        *leading, _ = self.query.shape
        return *leading, self.keys.shape[-2]

    @property
    def gain(self) -> float:
        """What a kept weight is multiplied by."""
        return 1 / (1 - self.p) if self.p < 1 else 1.0

    def keys_seen(self, query_end: int) -> int:
        """How many of the keys the queries before query_end can see."""
        keys = self.keys.shape[-2]
        return keys if self.diagonal is None else max(0, min(keys, query_end + self.diagonal))


class Dropout(NamedTuple):
    """The dropout mask of all the weights, from which any box can be drawn."""

    whole: Draw
    shape: tuple[int, ...]
    p: float

    def draw(
        self, corner: tuple[int, ...], box: tuple[int, ...], out: Tensor, word: int | None = None
    ) -> None:
        """Writes the box of the mask that begins at the corner, and has the shape `box`.

        out is a tensor of that shape. If word is given, out is a vector of int32 instead, and gets
        the mask as bits, starting at that word. corner and box may have more leading axes than the
        weights; those are ignored.
        """
        whole, shape, p = self
        mask = out if word is None else (out, box[-len(shape) :], word)
        _native.launch("mask", whole, (p,), [mask], shape, corner[-len(shape) :])


def part(tensor: Tensor, box: Sequence[slice]) -> Tensor:
    """The part of a tensor that broadcasts to this box of the weights."""
    return tensor[
        tuple(slice(None) if n == 1 else s for n, s in zip(tensor.shape, box, strict=True))
    ]


def row_major(shape: tuple[int, ...]) -> Geometry:
    return shape, tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


def geometry(tensor: Tensor, size: int | None = None) -> Geometry:
    """The shape and strides for a result like this tensor, with `size` as its last length if given.

    Most models pass a [batch, head, length, size] view of memory that is ordered
    [batch, length, head, size]. The result then gets that order too, as from PyTorch's fused
    kernels, so that the model can transpose it back with no copy.
    """
    shape = (*tensor.shape[:-1], tensor.shape[-1] if size is None else size)
    if len(shape) == 4 and tensor.stride(1) < tensor.stride(2):
        _, heads, length, size = shape
        return shape, (length * heads * size, size, heads * size, 1)
    return row_major(shape)


def empty_like(tensor: Tensor, size: int | None = None) -> Tensor:
    return tensor.new_empty_strided(*geometry(tensor, size))
