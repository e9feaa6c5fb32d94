"""For audit: tells a folded batch from an axis that the number of samples happens to divide.

It follows the memory that is computed from the model's inputs, and what was done to its rows.
"""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import Tensor

from .inputs import tensors_in
from .slices import memory_of

aten = torch.ops.aten

_REORDERINGS = (aten.transpose.int, aten.permute.default, aten.t.default)
_RESHAPES = (aten.view.default, aten._unsafe_view.default)


class _Rows(NamedTuple):
    """Rows that are not grouped by sample."""

    length: int
    inner: int | None
    """The length of the second of two swapped axes that they merge, or None if they were picked."""


class Folds:
    def __init__(self, inputs: object) -> None:
        self.from_inputs = WeakSet(map(memory_of, _dense(inputs)))
        # The first two lengths of each tensor whose first two axes have been swapped.
        self.swapped: set[tuple[int, ...]] = set()
        self.rows: WeakKeyDictionary[torch.UntypedStorage, _Rows] = WeakKeyDictionary()

    def note(self, func: Any, args: Any, kwargs: Any, result: Any) -> None:
        """Follows one call of an operator."""
        sources = [t for t in _dense((args, kwargs)) if memory_of(t) in self.from_inputs]
        if not sources:
            return
        outputs = _dense(result)
        self.from_inputs.update(map(memory_of, outputs))
        if func in _REORDERINGS and result.shape[1:2] == args[0].shape[:1] != result.shape[:1]:
            self.swapped.add(tuple(result.shape[:2]))
        inherited = next(filter(None, map(self._rows_of, sources)), None)
        for output in outputs:
            if _picks_rows(func, args) and sources[0] is args[0]:
                self.rows[memory_of(output)] = _Rows(output.shape[0], None)
            elif func in _RESHAPES and self._merges_swapped(args[0], output):
                self.rows[memory_of(output)] = _Rows(output.shape[0], args[0].shape[1])
            elif inherited and inherited.length == output.shape[0]:
                self.rows[memory_of(output)] = inherited

    def _rows_of(self, tensor: Tensor) -> _Rows | None:
        rows = self.rows.get(memory_of(tensor))
        return rows if rows and rows.length == tensor.shape[0] else None

    def _merges_swapped(self, source: Tensor, output: Tensor) -> bool:
        pair = tuple(source.shape[:2])
        return pair in self.swapped and pair[1] > 1 and output.shape[0] == pair[0] * pair[1]

    def doubt(self, x: Tensor, axis: int, samples: int) -> str | None:
        """What x seems to have, if that is not a batch on this axis."""
        if x.shape[axis] == samples:
            return None
        if memory_of(x) not in self.from_inputs:
            return "no batch: see batch_axis"
        if axis:
            return f"its batch on another axis than {axis}: see batch_axis"
        if x.shape[1:2] == (samples,) and tuple(x.shape[:2]) in self.swapped:
            return "its batch on axis 1: see batch_axis"
        rows = self._rows_of(x)
        if rows and rows.inner in (None, samples):
            return "rows that are not grouped by sample: give isodrop's dropout a key and their ids"
        return None


def _picks_rows(func: Any, args: Any) -> bool:
    if func is aten.index_select.default:
        return args[1] in (0, -args[0].dim())
    return func is aten.index.Tensor and args[1][0] is not None


def _dense(value: object) -> list[Tensor]:
    return [tensor for tensor in tensors_in(value) if tensor.layout == torch.strided]
