"""Attention on a GPU: cuts the weights into pieces, draws each one's mask, and runs the kernels."""

import itertools
from collections.abc import Iterator
from typing import Any, TypeAlias

import torch
from torch import Tensor

from . import bits, kernels, tuning
from .bits import TILE, whole_tiles
from .problem import Dropout, Gradients, Problem, empty_like, part

_STRIDE_LIMIT = 2**23  # see tiles.py

Box: TypeAlias = tuple[slice, slice, slice, slice]


def piece_bytes(problem: Problem) -> int:
    """The limit of a piece's temporary memory. A smaller piece would not fill the GPU."""
    return max(2**27, 2 * problem.query.nbytes)


def _four_axes(tensor: Tensor) -> Tensor:
    return tensor if tensor.dim() == 4 else tensor[(None,) * (4 - tensor.dim())]


def _readable(tensor: Tensor) -> Tensor:
    """The kernels need each vector's elements side by side."""
    tensor = _four_axes(tensor)
    *_, row, element = tensor.stride()
    fits = element == 1 and row < _STRIDE_LIMIT and not tensor.is_neg()
    return tensor if fits else tensor.clone(memory_format=torch.contiguous_format)


def _prepared(problem: Problem) -> Problem:
    mask = None if problem.mask is None else _four_axes(problem.mask)
    if mask is not None and (max(mask.stride()[2:]) >= _STRIDE_LIMIT or mask.is_neg()):
        mask = mask.clone(memory_format=torch.contiguous_format)
    query, keys, value = map(_readable, problem[:3])
    return Problem(query, keys, value, mask, *problem[4:])


def _slices(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def _boxes(problem: Problem, bits_per_weight: int, band_axis: int) -> Iterator[Box | None]:
    """The pieces, or only None if all fits in one.

    A piece has whole groups of heads. Where even one is too large, it is cut along band_axis.
    """
    batch, heads, queries, keys = shape = problem.weights_shape
    group = heads // problem.keys.shape[1]
    limit = 8 * piece_bytes(problem) // bits_per_weight
    fit = limit // (queries * whole_tiles(keys))
    if fit >= batch * heads:
        yield None
        return
    steps = [max(1, fit // heads), max(1, fit // group) * group, queries, keys]
    if fit < group:
        across = whole_tiles(keys if band_axis == 2 else queries)
        steps[band_axis] = max(1, limit // (group * across * TILE)) * TILE
    yield from itertools.product(*map(_slices, shape, steps))


def _operand(tensor: Tensor) -> tuple[Any, ...]:
    return tensor, *tensor.stride()[:3]


def _like_weights(tensor: Tensor) -> tuple[Any, ...]:
    return tensor, *(0 if n == 1 else s for n, s in zip(tensor.shape, tensor.stride(), strict=True))


def _packed(mask: Tensor, keys: int) -> tuple[Any, ...]:
    """A boolean mask as words of bits. Axes along which it only repeats stay of length 1."""
    given = _like_weights(mask.view(torch.uint8))
    batch, heads, queries = (n if s else 1 for n, s in zip(mask.shape, given[1:4], strict=False))
    pitch = whole_tiles(keys) // 32
    words = mask.new_empty((batch * heads * queries + TILE) * pitch, dtype=torch.int32)
    strides = (heads * queries * pitch, queries * pitch, pitch)
    packed = (
        words,
        *(s if n > 1 else 0 for n, s in zip((batch, heads, queries), strides, strict=True)),
    )
    rows = 16
    programs = batch * heads * -(-queries // rows)
    kernels.pack[(programs,)](
        given, packed, heads, (queries, keys), rows, TILE, enable_fp_fusion=True
    )
    return packed


class Piece:
    """A box of the weights as a problem of its own, with its dropout mask drawn."""

    def __init__(self, problem: Problem, dropout: Dropout, box: Box | None) -> None:
        self.box = box
        self.group = problem.query.shape[1] // problem.keys.shape[1]
        corner = (0, 0, 0, 0) if box is None else tuple(s.start for s in box)
        if box is not None:
            query, keys, value, mask, diagonal = problem[:5]
            problem = Problem(
                self.of_queries(query),
                self.of_keys(keys),
                self.of_keys(value),
                None if mask is None else part(mask, box),
                None if diagonal is None else diagonal + corner[2] - corner[3],
                *problem[5:],
            )
        self.problem = problem
        self.drawn = bits.draw(problem, dropout, corner)
        self.mask: tuple[Any, ...] | None = None
        self.mask_kind = "none"
        if problem.mask is not None and problem.mask.dtype == torch.bool:
            self.mask, self.mask_kind = _packed(problem.mask, problem.keys.shape[2]), "boolean"
        elif problem.mask is not None:
            self.mask, self.mask_kind = _like_weights(problem.mask), "additive"

    def of_queries(self, tensor: Tensor) -> Tensor:
        return tensor if self.box is None else tensor[self.box[:3]]

    def of_statistics(self, tensor: Tensor) -> Tensor:
        return tensor if self.box is None else tensor[*self.box[:2], :, self.box[2]]

    def of_keys(self, tensor: Tensor) -> Tensor:
        if self.box is None:
            return tensor
        batch, heads, _, keys = self.box
        return tensor[batch, heads.start // self.group : heads.stop // self.group, keys]

    def tile(self, name: tuning.Kernel) -> tuning.Tile:
        query, _, value = self.problem[:3]
        return tuning.tile(name, query.device, max(query.shape[3], value.shape[3]), self.mask_kind)

    def run(self, name: tuning.Kernel, *operands: tuple[Any, ...] | None) -> None:
        query, keys, value, _, diagonal, scale, _ = problem = self.problem
        batch, heads, queries, length = problem.weights_shape
        tile = self.tile(name)
        if name == "backward_keys":
            programs = batch * keys.shape[1] * -(-length // tile.keys)
        else:
            programs = batch * heads * -(-queries // tile.queries)
        getattr(kernels, name)[(programs,)](
            *map(_operand, (query, keys, value)),
            self.mask,
            tuple(self.drawn),
            heads,
            self.group,
            (queries, length),
            diagonal or 0,
            scale,
            problem.gain,
            *operands,
            SIZE=query.shape[3],
            VALUE_SIZE=value.shape[3],
            CAUSAL=diagonal is not None,
            MASK=self.mask_kind,
            ALIGNED=self.drawn.pitch % TILE == 0,
            WHOLE=queries % tile.queries == 0 and length % tile.keys == 0,
            QUERIES=tile.queries,
            KEYS=tile.keys,
            STAGES=tile.stages,
            num_warps=tile.warps,
            num_stages=tile.stages,
            enable_fp_fusion=True,  # no longer the default from Triton 3.10 on
        )


def forward(given: Problem, dropout: Dropout, out: Tensor, statistics: Tensor) -> None:
    problem, out, statistics = _prepared(given), _four_axes(out), _four_axes(statistics)
    with torch.cuda.device(out.get_device()):
        for box in _boxes(problem, 1, band_axis=2):
            piece = Piece(problem, dropout, box)
            results = piece.of_queries(out), piece.of_statistics(statistics)
            piece.run("forward", *map(_operand, results))
            del piece  # so that the next one takes its memory


class _MaskGradient:
    """An additive mask's gradient: that of the scores, summed along the axes that it lacks."""

    def __init__(self, problem: Problem, mask: Tensor) -> None:
        self.axes = [a for a in range(4) if mask.shape[a] != problem.weights_shape[a]]
        # The kernel leaves out the tiles beyond a causal diagonal.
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
    means = statistics.new_empty(*out.shape[:2], 1, out.shape[2])
    dmask = None
    if mask_needs_grad and problem.mask is not None:
        dmask = _MaskGradient(problem, problem.mask)

    def for_queries(piece: Piece) -> None:
        rows, numbers = piece.of_queries, piece.of_statistics
        operands = rows(out), numbers(statistics), rows(dout), numbers(means), rows(dquery)
        if dmask is None:
            piece.run("backward_queries", *map(_operand, operands), None)
        else:
            dscores = dmask.place_for(piece)
            piece.run("backward_queries", *map(_operand, operands), _like_weights(dscores))
            dmask.add(piece, dscores)

    def for_keys(piece: Piece) -> None:
        inputs = piece.of_statistics(statistics), piece.of_queries(dout), piece.of_statistics(means)
        results = piece.of_keys(dkeys), piece.of_keys(dvalue)
        piece.run("backward_keys", *map(_operand, inputs + results))

    # Each kernel needs whole rows or whole columns, so bands of queries cannot serve both.
    banded = False
    with torch.cuda.device(out.get_device()):
        for box in _boxes(problem, 1 + (dmask.bits_per_weight if dmask else 0), band_axis=2):
            piece = Piece(problem, dropout, box)
            for_queries(piece)
            banded = piece.problem.query.shape[2] < out.shape[2]
            if not banded:
                for_keys(piece)
            del piece
        for box in _boxes(problem, 1, band_axis=3) if banded else ():
            for_keys(Piece(problem, dropout, box))
    if dmask is None or given.mask is None:
        return *gradients, None
    return *gradients, dmask.total.to(given.mask.dtype).view(given.mask.shape)
