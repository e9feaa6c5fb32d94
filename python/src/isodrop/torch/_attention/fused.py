"""Attention on a GPU: cuts the weights into pieces, draws each one's mask, and runs the kernels."""

import itertools
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor

from .bits import TILE, whole_tiles
from .plans import plan_for
from .problem import Dropout, Gradients, Problem, empty_like, part

_STRIDE_LIMIT = 2**23  # see tiles.py

Box: TypeAlias = tuple[slice, slice, slice, slice]


def piece_bytes(problem: Problem) -> int:
    """The most temporary memory that a piece may take. A smaller piece would not fill the GPU."""
    return max(2**27, 2 * problem.query.nbytes)


def _four_axes(tensor: Tensor) -> Tensor:
    return tensor if tensor.dim() == 4 else tensor[(None,) * (4 - tensor.dim())]


def are_readable(*tensors: Tensor) -> bool:
    """Whether the kernels can read them: the last axis has stride 1, and rows are close enough."""
    for _, _, row, element in map(Tensor.stride, tensors):
        if element != 1 or row >= _STRIDE_LIMIT:
            return False
    return True


def is_readable_mask(mask: Tensor) -> bool:
    return max(mask.stride()[-2:]) < _STRIDE_LIMIT


def _readable(tensor: Tensor) -> Tensor:
    tensor = _four_axes(tensor)
    fits = are_readable(tensor) and not tensor.is_neg()
    return tensor if fits else tensor.clone(memory_format=torch.contiguous_format)


def _prepared(problem: Problem) -> Problem:
    """The problem as the kernels need it: four axes, and a mask of the weights' shape."""
    query, keys, value, mask = *map(_readable, problem[:3]), problem.mask
    if mask is not None:
        if not is_readable_mask(mask) or mask.is_neg():
            mask = mask.clone(memory_format=torch.contiguous_format)
        mask = mask.expand(*query.shape[:3], keys.shape[2])
    return Problem(query, keys, value, mask, *problem[4:])


def _slices(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def is_one_piece(problem: Problem, bits_per_weight: int) -> bool:
    batch, heads, queries, _ = problem.query.shape
    weights = batch * heads * queries * whole_tiles(problem.keys.shape[2])
    return weights * bits_per_weight <= 8 * piece_bytes(problem)


def _boxes(problem: Problem, bits_per_weight: int, band_axis: int) -> Iterable[Box | None]:
    """Cuts the weights into pieces that fit piece_bytes. If one is enough, its box is None.

    A piece holds whole groups of the query heads that share one head of keys. If even one group is
    too large, it is cut into bands along band_axis: 2 for the queries, or 3 for the keys.
    """
    if is_one_piece(problem, bits_per_weight):
        return (None,)
    _, heads, queries, keys = shape = problem.weights_shape
    limit = 8 * piece_bytes(problem) // bits_per_weight
    fit = limit // (queries * whole_tiles(keys))
    group = heads // problem.keys.shape[1]
    steps = [max(1, fit // heads), max(1, fit // group) * group, queries, keys]
    if fit < group:
        across = whole_tiles(keys if band_axis == 2 else queries)
        steps[band_axis] = max(1, limit // (group * across * TILE)) * TILE
    return itertools.product(*map(_slices, shape, steps))  # type: ignore[return-value]


class Piece:
    """A box of the weights as a problem of its own, with its dropout mask drawn."""

    def __init__(self, problem: Problem, dropout: Dropout, box: Box | None) -> None:
        self.box = box
        query, keys, value, mask = problem[:4]
        corner: Sequence[int] = (0, 0, 0, 0)
        if box is not None:
            corner = [s.start for s in box]
            self.group = query.shape[1] // keys.shape[1]
            query, keys, value = self.of_queries(query), self.of_keys(keys), self.of_keys(value)
            mask = None if mask is None else mask[box]
            shifted = None if problem.diagonal is None else problem.diagonal + corner[2] - corner[3]
            problem = Problem(query, keys, value, mask, shifted, *problem[5:])
        self.problem = problem
        self.plan = plan_for(problem, dropout, corner)
        words = query.new_empty(self.plan.stairs.words, dtype=torch.int32)
        self.plan.stairs.draw(dropout, corner, words)
        # What every kernel takes first.
        self.inputs = query, keys, value, *self.plan.masks(mask, words)

    def of_queries(self, tensor: Tensor) -> Tensor:
        return tensor if self.box is None else tensor[self.box[:3]]

    def of_statistics(self, tensor: Tensor) -> Tensor:
        return tensor if self.box is None else tensor[*self.box[:2], :, self.box[2]]

    def of_keys(self, tensor: Tensor) -> Tensor:
        if self.box is None:
            return tensor
        batch, heads, _, keys = self.box
        return tensor[batch, heads.start // self.group : heads.stop // self.group, keys]


def forward(given: Problem, dropout: Dropout, out: Tensor, statistics: Tensor) -> None:
    problem, out, statistics = _prepared(given), _four_axes(out), _four_axes(statistics)
    with torch.cuda.device(out.get_device()):
        for box in _boxes(problem, 1, band_axis=2):
            piece = Piece(problem, dropout, box)
            results = piece.of_queries(out), piece.of_statistics(statistics)
            piece.plan.forward(*piece.inputs, *results)
            # Free this piece's bits now, so that the next piece can reuse their memory.
            del piece


class _MaskGradient:
    """An additive mask's gradient: that of the scores, summed along the mask's broadcast axes."""

    def __init__(self, problem: Problem, mask: Tensor) -> None:
        self.axes = [a for a in range(4) if mask.shape[a] != problem.weights_shape[a]]
        # The kernel writes nothing to the tiles beyond a causal diagonal, so they must start as 0.
        self.new = mask.new_empty if problem.diagonal is None else mask.new_zeros
        self.total = (
            mask.new_zeros(mask.shape, dtype=torch.float32) if self.axes else self.new(mask.shape)
        )
        self.bits_per_weight = 8 * mask.element_size() if self.axes else 0

    def _part(self, piece: Piece) -> Tensor:
        return self.total if piece.box is None else part(self.total, piece.box)

    def place_for(self, piece: Piece) -> Tensor:
        return self.new(piece.problem.weights_shape) if self.axes else self._part(piece)

    def add(self, piece: Piece, dscores: Tensor) -> None:
        if self.axes:
            self._part(piece).add_(dscores.sum(self.axes, keepdim=True, dtype=torch.float32))


def backward(
    given: Problem,
    dropout: Dropout,
    out: Tensor,
    statistics: Tensor,
    dout: Tensor,
    mask_needs_grad: bool,
) -> Gradients:
    problem, out, dout = _prepared(given), _readable(out), _readable(dout)
    statistics = _readable(statistics)
    gradients = empty_like(given.query), empty_like(given.keys), empty_like(given.value)
    dquery, dkeys, dvalue = map(_four_axes, gradients)
    means = statistics.new_empty((*out.shape[:2], 1, out.shape[2]))
    dmask = None
    if mask_needs_grad and given.mask is not None:
        dmask = _MaskGradient(problem, _four_axes(given.mask))

    def for_queries(piece: Piece) -> None:
        rows, numbers = piece.of_queries, piece.of_statistics
        operands = rows(out), numbers(statistics), rows(dout), numbers(means), rows(dquery)
        if dmask is None:
            piece.plan.backward_queries(*piece.inputs, *operands)
        else:
            dscores = dmask.place_for(piece)
            piece.plan.backward_queries_and_mask(*piece.inputs, *operands, dscores)
            dmask.add(piece, dscores)

    def for_keys(piece: Piece) -> None:
        inputs = piece.of_statistics(statistics), piece.of_queries(dout), piece.of_statistics(means)
        results = piece.of_keys(dkeys), piece.of_keys(dvalue)
        piece.plan.backward_keys(*piece.inputs, *inputs, *results)

    # The kernel for the queries needs all keys, and that for the keys needs all queries. So if the
    # pieces are bands of queries, the second kernel gets its own pass, over bands of keys.
    banded = False
    with torch.cuda.device(out.get_device()):
        for box in _boxes(problem, 1 + (dmask.bits_per_weight if dmask else 0), band_axis=2):
            piece = Piece(problem, dropout, box)
            for_queries(piece)
            banded = box is not None and piece.problem.query.shape[2] < out.shape[2]
            if not banded:
                for_keys(piece)
            del piece
        for box in _boxes(problem, 1, band_axis=3) if banded else ():
            for_keys(Piece(problem, dropout, box))
    if dmask is None or given.mask is None:
        return *gradients, None
    return *gradients, dmask.total.to(given.mask.dtype).view(given.mask.shape)
