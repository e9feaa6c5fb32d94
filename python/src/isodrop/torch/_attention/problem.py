"""One call of attention, as both implementations receive it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from torch import Tensor

from ... import _operations
from ..._call import BitMask
from ..._keys import Key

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


class Dropout(NamedTuple):
    """The dropout mask of all the weights, from which any box can be drawn."""

    p: float
    key: Key
    placement: Any  # with every keyword

    def has_keys(self, count: int) -> bool:
        """Whether a box may reach this far along the last axis, which can exceed the real keys."""
        fits: bool = self.placement["origin"][-1] + count <= self.placement["global_shape"][-1]
        return fits and len(self.placement["origin"]) - 1 not in self.placement["ids"]

    def draw(self, corner: Sequence[int], shape: Sequence[int], out: Tensor) -> None:
        """Writes a box of the mask to a tensor of its shape, or as bits to a vector of bytes.

        Leading axes that the weights lack are ignored.
        """
        origin, ids = list(self.placement["origin"]), dict(self.placement["ids"])
        corner, shape = corner[-len(origin) :], shape[-len(origin) :]
        for axis, (start, length) in enumerate(zip(corner, shape, strict=True)):
            if axis not in ids:
                origin[axis] += start
            elif length != ids[axis].shape[0]:
                ids[axis] = ids[axis][start : start + length]
        placement: Any = {**self.placement, "origin": origin, "ids": ids}
        mask = BitMask(out, shape) if out.dim() == 1 else out
        _operations.mask(self.key, p=self.p, out=mask, **placement)


def part(tensor: Tensor, box: Sequence[slice]) -> Tensor:
    """The part of a tensor that broadcasts to this box of the weights."""
    return tensor[
        tuple(slice(None) if n == 1 else s for n, s in zip(tensor.shape, box, strict=True))
    ]


def empty_like(tensor: Tensor, size: int | None = None) -> Tensor:
    """A result for each vector of the tensor, of its size unless another is given.

    Models mostly hand over [batch, length, head] transposed. On a GPU PyTorch's kernels then answer
    in that order too, which makes the transposition back free.
    """
    *leading, last = tensor.shape
    last = last if size is None else size
    if tensor.is_cuda and tensor.dim() == 4 and tensor.stride(1) < tensor.stride(2):
        _, heads, length = leading
        strides = (length * heads * last, last, heads * last, 1)
        return tensor.new_empty_strided((*leading, last), strides)
    return tensor.new_empty((*leading, last))
