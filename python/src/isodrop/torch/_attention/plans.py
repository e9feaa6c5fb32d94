"""A Plan holds the kernels' launches for one set of sizes and options, and is cached for reuse."""

from collections.abc import Sequence

import torch
from torch import Tensor

from . import bits, kernels, tuning
from .bits import TILE, whole_tiles
from .launching import Launch
from .problem import Dropout, Problem, keep, kept

_PACKED_ROWS = 16  # for each program that packs a boolean mask


class _Packing:
    """Packs a boolean mask into words of bits. An axis that is broadcast stays broadcast."""

    def __init__(self, mask: Tensor) -> None:
        batch, heads, queries = (mask.shape[a] if mask.stride(a) else 1 for a in range(3))
        keys = mask.shape[3]
        pitch = whole_tiles(keys) // 32
        strides = (heads * queries * pitch, queries * pitch, pitch, 1)
        self.words = (batch * heads * queries + TILE) * pitch
        self.shape = (batch, heads, queries, pitch)
        self.strides = [s if n > 1 else 0 for n, s in zip(self.shape, strides, strict=True)]
        programs = batch * heads * -(-queries // _PACKED_ROWS)
        self.launch = Launch(kernels.pack, programs, (heads, (queries, keys), _PACKED_ROWS, TILE))

    def __call__(self, mask: Tensor) -> Tensor:
        words = mask.new_empty(self.words, dtype=torch.int32).as_strided(self.shape, self.strides)
        self.launch(mask.view(torch.uint8), words)
        return words


class Plan:
    """The launches, and the layout of the dropout bits, for a problem from fused._prepared."""

    def __init__(self, problem: Problem, has_room: bool) -> None:
        mask = problem.mask
        self.stairs = bits.Stairs(problem, has_room)
        self.pack = _Packing(mask) if mask is not None and mask.dtype == torch.bool else None
        self.mask_kind = "none" if mask is None else "boolean" if self.pack else "additive"
        self.mask_strides = None if mask is None else mask.stride()
        self.forward = self._launch("forward", problem)
        self.backward_queries = self._launch("backward_queries", problem, None)
        self.backward_queries_and_mask = self._launch("backward_queries", problem)
        self.backward_keys = self._launch("backward_keys", problem)

    def masks(self, mask: Tensor | None, words: Tensor) -> tuple[Tensor, Tensor]:
        """attn_mask and the dropout mask, as the kernels take them.

        With no attn_mask, the dropout mask fills that argument too, and the kernels do not read it.
        """
        return words if mask is None else self.pack(mask) if self.pack else mask, words

    def _launch(self, name: tuning.Kernel, problem: Problem, *absent: None) -> Launch:
        batch, heads, queries, keys = problem.weights_shape
        key_heads, size, value_size = problem.keys.shape[1], *(t.shape[3] for t in problem[1:3])
        tile = tuning.tile(name, problem.query.device, max(size, value_size), self.mask_kind)
        if name == "backward_keys":
            programs = batch * key_heads * -(-keys // tile.keys)
        else:
            programs = batch * heads * -(-queries // tile.queries)
        given = {
            "stairs": self.stairs.numbers,
            "heads": heads,
            "group": heads // key_heads,
            "lengths": (queries, keys),
            "diagonal": problem.diagonal or 0,
            "scale": problem.scale,
            "gain": problem.gain,
            "SIZE": size,
            "VALUE_SIZE": value_size,
            "CAUSAL": problem.diagonal is not None,
            "MASK": self.mask_kind,
            "ALIGNED": self.stairs.pitch % TILE == 0,
            "WHOLE": queries % tile.queries == 0 and keys % tile.keys == 0,
            "QUERIES": tile.queries,
            "KEYS": tile.keys,
            "STAGES": tile.stages,
        }
        kernel = getattr(kernels, name)
        others = *absent, *[given[argument] for argument in kernel.arg_names[-len(given) :]]
        return Launch(kernel, programs, others, num_warps=tile.warps, num_stages=tile.stages)


def plan_for(problem: Problem, dropout: Dropout, corner: Sequence[int]) -> Plan:
    """The Plan for a piece whose first weight lies at that corner of the whole dropout mask."""
    query, _, value, mask = problem[:4]
    # Whether the mask's rows can be drawn longer, up to a whole number of tiles: see bits.py.
    has_room = dropout.whole.reaches(dropout.shape, corner[3] + whole_tiles(value.shape[2]))
    of_mask = None if mask is None else (mask.dtype, mask.stride())
    kind = query.shape, value.shape, query.dtype, query.get_device(), of_mask, has_room, problem[4:]
    return kept.get(kind) or keep(kind, Plan(problem, has_room))
