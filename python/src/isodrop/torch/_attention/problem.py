"""One call of attention, as both implementations receive it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from torch import Tensor

from ... import _native
from ..._keys import Key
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
        return (*self.query.shape[:-1], self.keys.shape[-2])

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
        arguments: tuple[Key, Any] = draw.arguments(problem.weights_shape)
        key, placement = arguments
        shared = sum(1 << axis for axis in placement["shared_axes"])
        self.p = problem.p
        self.numbers = key.seed, key.subsequence, key.offset, key.count, shared
        self.device_key: Tensor | None = placement["device_key"]
        self.global_shape: tuple[int, ...] = placement["global_shape"]
        self.origin: tuple[int, ...] = placement["origin"]
        self.ids: dict[int, Tensor] = placement["ids"]

    def has_keys(self, count: int) -> bool:
        """Whether a box may reach this far along the last axis, which can exceed the real keys."""
        last = len(self.origin) - 1
        return last not in self.ids and self.origin[last] + count <= self.global_shape[last]

    def draw(self, corner: Sequence[int], shape: Sequence[int], out: Tensor) -> None:
        """Writes a box of the mask to a tensor of its shape, or as bits to a vector of bytes.

        Leading axes that the weights lack are ignored. It bypasses isodrop.mask, whose checks take
        longer than a GPU needs for a small box.
        """
        rank = len(self.origin)
        corner, shape = corner[-rank:], tuple(shape[-rank:])
        origin = list(self.origin)
        ids: list[object] = [None] * rank
        for axis, start in enumerate(corner):
            if axis in self.ids:
                ids[axis] = self.ids[axis].narrow(0, start, shape[axis])
            else:
                origin[axis] += start
        draw = *self.numbers, self.device_key, self.global_shape, tuple(origin), tuple(ids)
        mask = (out, shape) if out.dim() == 1 else out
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
    *leading, last = tensor.shape
    last = last if size is None else size
    if tensor.dim() == 4 and tensor.stride(1) < tensor.stride(2):
        _, heads, length = leading
        strides = (length * heads * last, last, heads * last, 1)
        return tensor.new_empty_strided((*leading, last), strides)
    return tensor.new_empty((*leading, last))
