"""Records where the samples of a batch lie in each tensor of one forward pass.

A draw assumes that the rows of its batch axis belong to the samples in order, equally many to each.
That is right for [B * T, D]. It is wrong for cat([a, b]), for sorted rows, and for a table whose
length the batch size happens to divide, and a shape cannot tell these cases apart. So in a model's
first pass, flows.py follows the samples through every call and marks each result with a Place.
checks.py then compares each draw's assumption with the Place of its tensor.

Marks are kept for storages and not for tensors. A view thus needs no mark of its own: its strides
say where its samples lie.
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
    """How a tensor relates to the samples."""

    UNKNOWN = enum.auto()
    """The samples could not be followed to it. That alone never causes an error."""
    TABLE = enum.auto()
    """It does not depend on any sample, like a parameter or a table of positions."""
    BLANK = enum.auto()
    """It does not depend on any sample, but may be meant as a batch, like an expanded table."""
    PART = enum.auto()
    """It comes from some samples only, as x[0] does."""
    REGULAR = enum.auto()
    """Along one axis, the samples follow each other in order, each with equally many rows. That
    pattern may repeat, as in cat([a, b])."""
    FOUND = enum.auto()
    """A mask has picked the rows of one axis. In another batch it may pick more or fewer."""
    MIXED = enum.auto()
    """The rows of one axis are in any order."""


@dataclass(eq=False)
class Claim:
    """A draw's assumption that the rows of its tensor are grouped by sample.

    For randn(8, 64) in a batch of 8, nothing confirms that at the time. The Claim is passed on with
    the result, and proves true or false when that is combined with a tensor whose Place is known.
    """

    site: Any
    shape: tuple[int, ...]
    kind: Kind
    """What was known of the tensor at the draw. If that is REGULAR, the assumption was checked."""
    is_fill: bool = False
    has_met_unknown: bool = False
    """Whether the result was combined with an UNKNOWN tensor, or the draw's input may have held
    samples. The result may then hold samples although no mark says so."""


class Place(NamedTuple):
    """Where the samples lie in a tensor: row r of the axis has the turn r // inner % turns.

    If the kind is REGULAR, turns is the batch size, and a row's turn is its sample. [B * T, D] has
    inner = T, and cat([a, b]) of two [B, D] has inner = 1. For FOUND and MIXED, turns only keep
    track of the axis. turns is 0 for the kinds that have no such axis.
    """

    kind: Kind
    axis: int = -1
    inner: int = 0
    turns: int = 0
    claim: Claim | None = None
    """If only a draw's assumption says that the samples lie here, that assumption."""

    @property
    def is_known(self) -> bool:
        return bool(self.turns) and self.claim is None

    def agrees(self, other: "Place") -> bool:
        return self._replace(claim=other.claim) == other


class Shift(NamedTuple):
    """An axis that seems to begin with a part that is padded to the longest in the batch.

    The coordinates after that part, and so their random numbers, would depend on the other samples.
    """

    axis: int
    is_sure: bool
    """False if it may be a coincidence, as when all samples are equally long. It is then refused
    only if the axis has another length in a later pass."""


UNKNOWN, PART = Place(Kind.UNKNOWN), Place(Kind.PART)
TABLE, BLANK = Place(Kind.TABLE), Place(Kind.BLANK)


class Rows:
    """The marks of one forward pass, on a batch of at least two samples."""

    def __init__(self, size: int, adopted_axis: int | None = None) -> None:
        """adopted_axis is for a scope, which has no inputs to start from.

        A tensor that was made before the scope is then adopted as a batch, if its length on that
        axis is the batch size.
        """
        self.size, self.adopted_axis = size, adopted_axis
        # For each storage, a Place with no axis, whose inner counts bytes instead of rows.
        self._marks: WeakKeyDictionary[UntypedStorage, Place] = WeakKeyDictionary()
        self._adopted: WeakSet[UntypedStorage] = WeakSet()
        self._drawn: WeakKeyDictionary[UntypedStorage, Claim] = WeakKeyDictionary()
        # The Claim of the call that is running, if that call has drawn.
        self.latest_claim: Claim | None = None
        # The Claims of draws for a TABLE. Each is refused when the pass ends, unless it has proved
        # true by then.
        self.doubts: list[Claim] = []
        # Whether two tensors with known Places have disagreed on the axis. An input may then have
        # been mistaken for a batch, so a disagreement no longer proves a Claim false.
        self.is_muddled = False
        # These three find a loop that draws for one sample after the other. A new stretch begins
        # whenever a call computes something for the whole batch. The set has the stretches in which
        # a call used a PART. shared_draws counts the draws that all samples share, by (site, line
        # of code, stretch, whether it may be layer-drop).
        self.stretch = 0
        self.stretches_with_parts: set[int] = set()
        self.shared_draws: Counter[Any] = Counter()
        # For uses.py: the memory of parameters' gradients and data.
        self.weights: WeakSet[UntypedStorage] = WeakSet()
        # For each draw, the storage offsets of the slices of its result that were read. None stands
        # for a read that covered all samples.
        self.parts_read: dict[Claim, set[object]] = {}
        # For each result of lengths.max(), where lengths has an integer for each sample: whether
        # those integers differ.
        self.longest: dict[int, bool] = {}
        # The shapes of the tensors that begin with a part whose length is one of those maxima.
        self.shifts: dict[tuple[int, ...], Shift] = {}
        self.shapes_drawn: dict[Any, set[tuple[int, ...]]] = {}  # by each Site

    def regular(self, axis: int, inner: int = 1) -> Place:
        return Place(Kind.REGULAR, axis, inner, self.size)

    def begin(self, inputs: Iterable[Tensor], axis: int, tables: Iterable[Tensor]) -> None:
        """Marks the model's inputs as batches, and its buffers as tables.

        An input may have the batch on the model's batch axis or on axis 0, since a model may
        transpose its inputs before it draws.
        """
        for table in tables:
            self.mark(table, TABLE)
        plain = [t for t in inputs if memory_in(t) is not None and not isinstance(t, nn.Parameter)]
        batches = [(tensor, axes) for tensor in plain if (axes := self._fits(tensor, axis))]
        # If an input has two axes of the batch's size, a sequence is as long as the batch. A later
        # input of that length may then be its positions or its mask, so only the first is marked.
        is_ambiguous = any(tensor.shape.count(self.size) > 1 for tensor, _ in batches)
        for tensor, axes in batches[:1] if is_ambiguous else batches:
            if len(axes) == 1:
                self.mark(tensor, self.regular(axes.pop()))

    def _fits(self, tensor: Tensor, axis: int) -> set[int]:
        """Of axis 0 and the given axis, those whose length is the batch size."""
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
        """After each call: if the call has drawn, ties its Claim to the result's storage."""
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
