"""Finds the sequence in a plain tensor, under context parallelism.

Each rank holds some positions of the sequence, and nothing in a tensor says on which axis. Of the
axes between the batch and the last, it is the one that is as long as attention's queries. Before
the first attention, a tensor must have only one axis there, and attention then confirms its length.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ... import _torch_private as private
from .. import _context_parallel
from .state import Site

_REMEDY = (
    "Drop from tensors with the axes (batch, sequence, features), or call isodrop.torch.dropout "
    "with a key and the true positions as ids"
)


class Part(NamedTuple):
    """What this rank holds of the sequence."""

    axis: int
    """0 if the sequence is folded into the rows, as in [B * T, D]."""
    positions: Tensor
    ranks: int


@dataclasses.dataclass
class _Lengths:
    """Of this rank's part of the sequence."""

    of_queries: set[int] = dataclasses.field(default_factory=set)
    assumed: dict[int, str] = dataclasses.field(default_factory=dict)
    """By the modules that drew before the first attention."""


@functools.lru_cache(maxsize=1)
def _lengths_under(attention: object) -> _Lengths:
    """Each context_parallel starts afresh."""
    return _Lengths()


def _lengths_now() -> _Lengths:
    context = private.context_parallel()
    return _lengths_under(context and context.attention)


def note_attention(query: Any) -> None:
    _note_length(int(query.shape[-2]) // query.device_mesh.size())


@private.run_while_tracing
def _note_length(length: int) -> bool:
    lengths = _lengths_now()
    for assumed, module in lengths.assumed.items():
        if assumed != length and not lengths.of_queries:
            raise RuntimeError(
                f"under context parallelism, {module} took an axis of length {assumed} for the "
                f"sequence, but attention has {length} positions on this rank. {_REMEDY}"
            )
    lengths.of_queries.add(length)
    return True


@private.run_while_tracing
def _length_in(module: str, *shape: int) -> int:
    """How many positions this rank holds. Just one axis of the shape fits that."""
    lengths = _lengths_now()
    known = lengths.of_queries
    if len(shape) == 2:
        found = [length for length in known if shape[0] % length == 0]
    else:
        found = [length for length in shape[1:-1] if length in known or not known]
    if len(found) != 1:
        raise RuntimeError(
            f"under context parallelism, {module} drops from a tensor of shape {shape}, and "
            f"isodrop cannot tell which axis is the sequence. {_REMEDY}"
        )
    lengths.assumed.setdefault(found[0], module)
    return found[0]


def find(site: Site, shape: Sequence[int], device: torch.device) -> Part | None:
    """For a tensor with its rows first. None if context parallelism is off."""
    if not _context_parallel.is_on():
        return None
    mesh, shape = _context_parallel.mesh(), [int(length) for length in shape]
    if mesh is None:
        raise RuntimeError(
            f"{site} drops from a plain tensor, and isodrop can tell its positions only under "
            "torch.distributed.tensor.experimental.context_parallel. Use that, or call "
            "isodrop.torch.dropout with a key and the true positions as ids"
        )
    length = _length_in(str(site), *shape)
    spans = _context_parallel.spans(mesh.get_local_rank(), mesh.size(), length)
    positions = torch.cat([torch.arange(start, start + n, device=device) for start, n in spans])
    return Part(0 if len(shape) == 2 else 1 + shape[1:].index(length), positions, mesh.size())
