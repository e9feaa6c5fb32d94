"""Draws for a batch with positions, which is padded on the left or packed.

Each token gets the numbers that it would get in a batch that is padded on the right. Nothing in a
tensor says which axis is the sequence, so this looks for an axis that is as long as the positions.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from ..._libraries.dtensor import is_dtensor
from .. import _attention, _context_parallel
from .._attention.problem import Problem
from .._draw import Draw
from . import formula, naming
from .local_shards import Cut
from .state import TOKENS, Layout, Running, Site


def layout_for(site: Site) -> Layout | None:
    if torch.compiler.is_compiling():
        return site.run.layout
    batch = naming.batch_of_next_draw(site)
    return None if batch is None else batch.layout


def _refuse(site: Site, layout: Layout, shape: Sequence[int], fault: str) -> NoReturn:
    raise ValueError(
        f"{site} draws for a tensor of shape {tuple(shape)}, but {fault}. The positions have the "
        f"shape {tuple(layout.grid.shape[:2])}. Give each sample a row of its own, pad on the "
        "right, and pass no positions"
    )


def refuse_packed(site: Site, shape: Sequence[int]) -> None:
    """Refuses a draw with one number for each row, as drop-path makes, if the rows are packed."""
    if site.run.has_positions and (layout := layout_for(site)) and layout.is_packed:
        _refuse(site, layout, shape, "a packed row has several samples")


def _take(
    scope: Running, layout: Layout, x: Tensor, p: float, cut: Cut | None
) -> tuple[Tensor, tuple[int, ...], Tensor, Tensor]:
    """Counts one draw, and returns (key, head, samples, positions).

    key begins Draw.state and may be empty, and head begins Draw.numbers: see naming._Taken. samples
    and positions have the shape [rows, length].
    """
    site, (rows, length, _) = scope.site, layout.grid.shape
    if cut or is_dtensor(x) or _context_parallel.is_on() or site.is_stacked:
        _refuse(site, layout, x.shape, "positions serve no tensor that is sharded or stacked")
    state, head = naming.take(scope, x.device, 2 * rows * length, TOKENS, p)
    key, numbers = state.split([state.shape[0] - 2 * rows * length, 2 * rows * length])
    samples, positions = numbers.view(2, rows, length).unbind()
    return key, head, samples, positions


def _sequence_axes(
    scope: Running, layout: Layout, shape: Sequence[int], shared_from: int
) -> list[int]:
    """The axes of the tensor that are the sequence.

    They are [1] for [B, T, D], [2, 3] for attention weights [B, H, T, T], [0] for [B * T, D], and
    [] for a tensor with no tokens, such as [B, D]. Raises if the shape is ambiguous.
    """
    site, (rows, length, _) = scope.site, layout.grid.shape
    rank = len(shape)
    if site.run.picked or (rank <= 2 and shape[0] == rows * length):
        return [0]
    axes = [axis for axis in range(1, shared_from) if shape[axis] == length]
    if axes and axes[-1] == rank - 1:
        # The last axis may hold features instead, if a parameter of the model has an axis of that
        # length. A scope knows no parameters, and assumes so for any tensor with over two axes.
        is_width = rank > 2 if site.is_scope else length in site.run.widths
        may_be_features = scope.ends_in_features or is_width
        has_heads = rank == 4 or shape[0] != rows
        if rank in (3, 4) and axes[-2:-1] == [rank - 2] and (has_heads or not may_be_features):
            return axes[-2:]
        if may_be_features:
            if len(axes) == 1 and not scope.ends_in_features:
                _refuse(site, layout, shape, "its last axis may be the sequence or features")
            axes = axes[:-1]
    if not axes and shape[0] == rows * length:
        return [0]
    if len(axes) > 1:
        _refuse(site, layout, shape, "several of its axes may be the sequence")
    if not axes and (layout.is_packed or shape[0] != rows or math.prod(shape[1:-1]) > 1):
        _refuse(site, layout, shape, "none of its axes is the sequence")
    return axes


def apply(
    scope: Running,
    layout: Layout,
    run: Callable[..., Tensor],
    tensors: Sequence[Any],
    p: float,
    shared_from: int,
    cut: Cut | None,
) -> Tensor | None:
    """As placing.apply, for its x, bias and residual with the batch axis first.

    Returns None if x has no sequence axis. The caller then draws as it does without positions.
    """
    site, x, rows = scope.site, tensors[0], layout.grid.shape[0]
    axes = _sequence_axes(scope, layout, x.shape, shared_from)
    if not axes:
        return None
    if axes[0] and x.shape[0] % rows:
        _refuse(site, layout, x.shape, "its rows are no multiple of the batch's")
    if len(axes) == 2:
        draws = _for_weights(scope, layout, x, x.shape, p, cut)
        parts = [_by_row(tensor, rows) for tensor in tensors]
        return torch.cat([run(*own, draw, p) for *own, draw in zip(*parts, draws, strict=True)])

    # Merge the axes up to and including the sequence into one. Each entry of it gets as its id the
    # index that it has in the right-padded batch.
    axis = axes[0]
    key, head, samples, positions = _take(scope, layout, x, p, cut)
    fixed, period = formula.virtual_lengths(site, x.shape[1:shared_from])
    ids = samples * period
    if axis:
        ids = ids[:, None] + _counting(x.shape[0] // rows, x)  # [rows, all else so far, length]
        for at in range(1, axis):
            ids = ((ids * fixed[at - 1])[:, :, None] + _counting(x.shape[at], x)).flatten(1, 2)
        ids = ids * fixed[axis - 1] + positions[:, None]
    else:
        ids = ids + positions
    picked = site.run.picked
    if picked and picked.total != ids.numel():
        _refuse(site, layout, x.shape, "the total of picked is not the number of tokens")
    ids = naming.pick(site, picked, ids.flatten(), x.shape[0])
    rank = x.dim() - axis
    shared_axes = (1 << rank) - (1 << (shared_from - axis))
    tail = shared_axes, 1, 1, *fixed[axis:], *x.shape[shared_from:], *[0] * rank
    flat = [tensor if tensor is None else tensor.flatten(0, axis) for tensor in tensors]
    return run(*flat, Draw(torch.cat([key, ids]), (*head, *tail)), p)


def _counting(length: int, like: Tensor) -> Tensor:
    return torch.arange(length, device=like.device)[:, None]


def _by_row(tensor: Tensor | None, rows: int) -> Sequence[Tensor | None]:
    return [tensor] * rows if tensor is None or tensor.shape[0] == 1 else tensor.chunk(rows)


def _for_weights(
    scope: Running, layout: Layout, x: Tensor, shape: Sequence[int], p: float, cut: Cut | None
) -> list[Draw]:
    """The Draws for attention weights: one for each row of the batch.

    A Draw has one vector of ids for each axis, but each row's queries and keys have other
    positions.
    """
    key, head, samples, positions = _take(scope, layout, x, p, cut)
    fixed, period = formula.virtual_lengths(scope.site, shape[-2:])
    lengths = shape[0] // layout.grid.shape[0], *shape[1:-2], *fixed
    tail = 0, 3 << (len(shape) - 2), *lengths, *[0] * len(shape)
    queries = samples * (period * fixed[0]) + positions
    states = torch.cat([key.expand(samples.shape[0], -1), queries, positions], 1)
    return [Draw(state, (*head, *tail)) for state in states.unbind()]


def attend(scope: Running, layout: Layout, problem: Problem, cut: Cut | None) -> Tensor:
    shape, (rows, length, _) = problem.weights_shape, layout.grid.shape
    has_rows = shape[0] == rows if len(shape) == 4 else len(shape) == 3 and not shape[0] % rows
    if not has_rows or shape[-2:] != (length, length):
        _refuse(scope.site, layout, shape, "these weights are not those of the batch's tokens")
    draws = _for_weights(scope, layout, problem.query, shape, problem.p, cut)
    parts: list[Any] = [_by_row(tensor, rows) for tensor in problem[:4]]
    return torch.cat(
        [
            _attention.attend(Problem(query, keys, value, mask, *problem[4:]), draw)
            for query, keys, value, mask, draw in zip(*parts, draws, strict=True)
        ]
    )
