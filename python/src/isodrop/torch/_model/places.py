"""Where the samples of a batch lie in each tensor of one pass.

A draw gives the rows of its batch axis to the samples in order, equally many to each. That is wrong
for cat([a, b]), for sorted rows, and for a table whose length the batch size happens to divide. A
shape cannot tell these from [B * T, D]. So in a model's first pass, flows.py follows the samples
through every call, and checks.py looks at the tensors that are drawn for.

Marks are on memory and not on tensors, so that the strides of any view say where its samples lie.
"""

import enum
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from torch import Tensor, UntypedStorage, nn

from ..._compat import converting


class Kind(enum.Enum):
    UNKNOWN = enum.auto()
    """It could not be followed, and is never refused."""
    TABLE = enum.auto()
    """No sample has a part in it."""
    BLANK = enum.auto()
    """No sample has a part in it, but it may be meant as a batch, as an expanded table may."""
    PART = enum.auto()
    """It comes from some samples only, as x[0] does."""
    REGULAR = enum.auto()
    """Along one axis, the samples take turns, each with equally many rows."""
    FOUND = enum.auto()
    """A mask has picked the rows of one axis. In another batch it may pick more or fewer."""
    MIXED = enum.auto()
    """The rows of one axis are in any order."""


@dataclass(eq=False)
class Claim:
    """A draw, which takes the rows of its tensor to be grouped by sample.

    For randn(8, 64) nothing says so yet. It proves true or false when it meets a known tensor.
    """

    site: Any
    shape: tuple[int, ...]
    kind: Kind
    """What was known of the tensor. If that is REGULAR, the draw itself is right."""
    is_fill: bool = False
    has_met_unknown: bool = False
    """If so, its result may hold samples although no mark says so."""


class Place(NamedTuple):
    """Row r of the axis belongs to turn r // inner % turns. A REGULAR turn is a sample."""

    kind: Kind
    axis: int = -1
    inner: int = 0
    turns: int = 0
    claim: Claim | None = None
    """The draw that has taken this to be so, if nothing else says that it is."""

    @property
    def is_known(self) -> bool:
        return bool(self.turns) and self.claim is None

    def agrees(self, other: "Place") -> bool:
        return self._replace(claim=other.claim) == other


class Shift(NamedTuple):
    """An axis that seems to begin with a part as long as the batch's longest."""

    axis: int
    is_sure: bool
    """If not, as when all samples are equally long, a later pass shows it by another length."""


UNKNOWN, PART = Place(Kind.UNKNOWN), Place(Kind.PART)
TABLE, BLANK = Place(Kind.TABLE), Place(Kind.BLANK)


class Rows:
    """The marks of one pass, on a batch of at least two samples."""

    def __init__(self, size: int, adopted_axis: int | None = None) -> None:
        """A scope has no inputs. It adopts each older tensor that has the batch's size there."""
        self.size, self.adopted_axis = size, adopted_axis
        # For each memory a Place with no axis, whose inner counts bytes instead of rows.
        self._marks: WeakKeyDictionary[UntypedStorage, Place] = WeakKeyDictionary()
        self._adopted: WeakSet[UntypedStorage] = WeakSet()
        self._drawn: WeakKeyDictionary[UntypedStorage, Claim] = WeakKeyDictionary()
        # That of the call that is running, if it has drawn.
        self.latest_claim: Claim | None = None
        # Claims for tables. Each is refused when the pass ends, unless it has proved true by then.
        self.doubts: list[Claim] = []
        # Whether two known tensors have disagreed, so that an input may have been no batch.
        self.is_muddled = False
        # A stretch of the pass ends whenever a call computes something for the whole batch.
        self.stretch = 0
        self.stretches_with_parts: set[int] = set()
        self.shared_draws: Counter[Any] = Counter()
        # For uses.py: the memory of parameters' gradients and data.
        self.weights: WeakSet[UntypedStorage] = WeakSet()
        # Where each part of a draw begins that was read. None stands for the whole batch.
        self.parts_read: dict[Claim, set[object]] = {}
        # For the largest of the samples' counts, whether they differ. And the shapes that begin
        # with a part that long.
        self.longest: dict[int, bool] = {}
        self.shifts: dict[tuple[int, ...], Shift] = {}
        self.shapes_drawn: dict[Any, set[tuple[int, ...]]] = {}  # by each Site

    def regular(self, axis: int, inner: int = 1) -> Place:
        return Place(Kind.REGULAR, axis, inner, self.size)

    def begin(self, inputs: Iterable[Tensor], axis: int, tables: Iterable[Tensor]) -> None:
        """A model may move its inputs' batch from the front to the axis on which it draws."""
        for table in tables:
            self.mark(table, TABLE)
        plain = [t for t in inputs if memory_in(t) is not None and not isinstance(t, nn.Parameter)]
        batches = [(tensor, axes) for tensor in plain if (axes := self._fits(tensor, axis))]
        # If a sequence is as long as the batch, a later input may be its positions or its mask.
        is_ambiguous = any(tensor.shape.count(self.size) > 1 for tensor, _ in batches)
        for tensor, axes in batches[:1] if is_ambiguous else batches:
            if len(axes) == 1:
                self.mark(tensor, self.regular(axes.pop()))

    def _fits(self, tensor: Tensor, axis: int) -> set[int]:
        """Which of the first axis and this one could be the batch."""
        return {at for at in (0, axis) if tensor.shape[at : at + 1] == (self.size,)}

    def mark(self, tensor: Tensor, place: Place) -> None:
        if (memory := memory_in(tensor)) is not None:
            inner = place.inner * tensor.stride(place.axis) * tensor.itemsize if place.turns else 0
            is_void = place.turns and not inner
            self._marks[memory] = UNKNOWN if is_void else place._replace(axis=-1, inner=inner)

    def is_marked(self, tensor: Tensor) -> bool:
        return (memory := memory_in(tensor)) is None or memory in self._marks

    def is_adopted(self, tensor: Tensor) -> bool:
        return memory_in(tensor) in self._adopted

    def note_result(self, tensor: Tensor) -> None:
        """At the end of each call."""
        claim, self.latest_claim = self.latest_claim, None
        if claim and (memory := memory_in(tensor)) is not None:
            self._drawn[memory] = claim

    def draw_behind(self, tensor: Tensor) -> Claim | None:
        """The draw that has written the tensor's memory, if any."""
        return None if (memory := memory_in(tensor)) is None else self._drawn.get(memory)

    def place(self, tensor: Tensor) -> Place:
        if (memory := memory_in(tensor)) is None or not tensor.numel():
            return UNKNOWN
        if memory not in self._marks:
            if isinstance(tensor, nn.Parameter):
                self.mark(tensor, TABLE)
            elif (at := self.adopted_axis) is not None and self._fits(tensor, at) == {at}:
                self.mark(tensor, self.regular(at))
                self._adopted.add(memory)
        mark = self._marks.setdefault(memory, UNKNOWN)
        steps = [stride * tensor.itemsize for stride in tensor.stride()]
        axes = list(zip(tensor.shape, steps, strict=True))
        for axis, (n, step) in enumerate(axes if mark.turns else ()):
            if step and not (mark.inner % step or n * step % (mark.inner * mark.turns)):
                has_one_each = mark.kind is Kind.FOUND and n == mark.turns == self.size
                kind = Kind.REGULAR if has_one_each else mark.kind
                return mark._replace(kind=kind, axis=axis, inner=mark.inner // step)
        if any(not (step or n % self.size) for n, step in axes):
            return BLANK if mark in (TABLE, BLANK) else UNKNOWN  # it is expanded
        if not mark.turns:
            return mark
        return PART if mark.kind is Kind.REGULAR and mark.is_known else UNKNOWN


def fills_its_memory(tensor: Tensor) -> bool:
    return (memory := memory_in(tensor)) is not None and tensor.nbytes == memory.nbytes()


def memory_in(tensor: Tensor) -> UntypedStorage | None:
    try:
        return None if tensor.is_nested else converting.memory_behind(tensor)
    except RuntimeError:  # the tensors of torch.func have a storage, and refuse to show it
        return None
