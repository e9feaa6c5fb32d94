"""Finds the sequence axis of a plain tensor, under context parallelism.

Each rank holds some positions of the sequence, and nothing in a tensor says on which axis. Among
the axes between the batch and the last, this takes the one that is as long as attention's queries.
Before the first attention that length is unknown, so a tensor must have just one such axis, as
[B, T, D] does. The first attention then checks that its length was right.
"""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._compat import eager
from .. import _context_parallel
from .._replay import is_recomputing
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
class _Length:
    """What is known of the length of this rank's part of the sequence."""

    of_queries: int = 0
    """The number of queries in the latest attention, or 0 before the first."""
    assumed: dict[int, str] = dataclasses.field(default_factory=dict)
    """The lengths that modules assumed before the first attention, each with a module's name."""


_length_under = functools.lru_cache(maxsize=1)(lambda attention: _Length())


def _length() -> _Length:
    """Each entry into context_parallel installs a new attention, and so gets a new _Length."""
    return _length_under(_context_parallel.fact("attention"))


def note_attention(query: Any) -> None:
    # Here and below, operator.index turns a symbolic length into an integer. Compiled code is then
    # specialized to that length, and recompiled for another.
    _confirm(operator.index(query.shape[-2]) // query.device_mesh.size())


@eager.run_while_tracing
def _confirm(length: int) -> int:
    known = _length()
    for assumed, module in known.assumed.items():
        if assumed != length and not known.of_queries:
            raise RuntimeError(
                f"under context parallelism, {module} took an axis of length {assumed} for the "
                f"sequence, but attention has {length} positions on this rank. {_REMEDY}"
            )
    known.of_queries = length
    return length


@eager.run_while_tracing
def _assume(length: int, module: str) -> int:
    _length().assumed.setdefault(length, module)
    return length


@eager.run_while_tracing
def _length_of_queries() -> int:
    return _length().of_queries


def _is_folded(site: Site, rows: int, length: int) -> bool:
    # The batch size cannot be used in a recomputation, which may come after a later set_batch, nor
    # in compiled code, which must not depend on it.
    batch = None if torch.compiler.is_compiling() or is_recomputing() else site.run.batch
    samples = max(batch.size, 1) if batch else 1
    return length > 0 and operator.index(rows) % (length * samples) == 0


def find(site: Site, shape: Sequence[int], device: torch.device) -> Part:
    """The sequence axis and this rank's positions, for a tensor whose batch axis is axis 0."""
    ranks, length = _context_parallel.fact("ranks"), _length_of_queries()
    if not ranks:
        raise RuntimeError(
            f"{site} draws for a plain tensor, and isodrop can tell its positions only under "
            "torch.distributed.tensor.experimental.context_parallel. Use that, or call "
            "isodrop.torch.dropout with a key and the true positions as ids"
        )
    axes = [axis for axis in range(1, len(shape) - 1) if not length or shape[axis] == length]
    if len(shape) == 2 and _is_folded(site, shape[0], length):
        axes = [0]
    if len(axes) != 1:
        raise RuntimeError(
            f"under context parallelism, {site} draws for a tensor of shape {tuple(shape)}, and "
            f"isodrop cannot tell which axis is the sequence. {_REMEDY}"
        )
    length = length or _assume(operator.index(shape[axes[0]]), str(site))
    spans = _context_parallel.spans(_context_parallel.fact("rank"), ranks, length)
    positions = torch.cat([torch.arange(start, start + n, device=device) for start, n in spans])
    return Part(axes[0], positions, ranks)
