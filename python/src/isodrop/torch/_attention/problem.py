"""One call of attention, as both implementations receive it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from torch import Tensor

from ... import _native
from ..._pytorch import stream_of
from .._draws import Draw

Gradients: TypeAlias = tuple[Tensor, Tensor, Tensor, Tensor | None]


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


class Dropout:
    """The dropout mask of all the weights, from which any box can be drawn."""

    def __init__(self, problem: Problem, draw: Draw) -> None:
        shape = problem.weights_shape
        native: Any = draw.native(shape)
        self.p = problem.p
        self.key: tuple[object, ...] = native[:-3]
        self.global_shape: tuple[int, ...] = native[-3] if any(native[-3]) else shape
        self.origin: tuple[int, ...] = native[-2] or (0,) * len(shape)
        self.ids: tuple[Tensor | None, ...] = native[-1]

    def has_keys(self, count: int) -> bool:
        """Whether a box may reach this far along the last axis, which can exceed the real keys."""
        return self.ids[-1] is None and self.origin[-1] + count <= self.global_shape[-1]

    def draw(
        self, corner: Sequence[int], shape: Sequence[int], out: Tensor, word: int | None = None
    ) -> None:
        """Writes a box of the mask to a tensor of its shape, or as bits from a word of int32 on.

        Leading axes that the weights lack are ignored. It bypasses isodrop.mask, whose checks take
        longer than a GPU needs for a small box.
        """
        origin, ids = list(self.origin), list(self.ids)
        shape = tuple(shape[-len(ids) :])
        for axis, start in enumerate(corner[-len(ids) :]):
            if (along := ids[axis]) is None:
                origin[axis] += start
            elif shape[axis] < along.numel():
                ids[axis] = along.narrow(0, start, shape[axis])
        draw = *self.key, self.global_shape, tuple(origin), tuple(ids)
        mask = out if word is None else (out, shape, word)
        _native.run("mask", stream_of(out), draw, (self.p,), 0, [mask])


def part(tensor: Tensor, box: Sequence[slice]) -> Tensor:
    """The part of a tensor that broadcasts to this box of the weights."""
    return tensor[
        tuple(slice(None) if n == 1 else s for n, s in zip(tensor.shape, box, strict=True))
    ]


def empty_like(tensor: Tensor, size: int | None = None) -> Tensor:
    """A result for each vector of the tensor, of its size unless another is given.

    Models mostly hand over [batch, length, head] transposed. PyTorch's fused kernels then answer
    in that order too, which makes the transposition back free.
    """
    shape, strides = tensor.shape, tensor.stride()
    size = shape[-1] if size is None else size
    if len(shape) == 4 and strides[1] < strides[2]:
        batch, heads, length, _ = shape
        strides = (length * heads * size, size, heads * size, 1)
        return tensor.new_empty_strided((batch, heads, length, size), strides)
    return tensor.new_empty((*shape[:-1], size))
