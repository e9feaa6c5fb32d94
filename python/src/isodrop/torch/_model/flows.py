"""Follows the samples through a call of PyTorch: from its arguments' Places to its results'.

places.py explains Places and Claims. There are four cases:

- A view needs no work, since marks are kept for storages.
- A call that only moves elements, such as cat, is run again on tensors that hold each element's
  sample number. The result shows where the samples went.
- Elementwise calls, products and the common layers have an equation, as for einsum, which says
  where each axis goes.
- Any other call is assumed to keep the samples on the axis where its first tensor has them, if the
  shapes allow that.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._compat import eager
from ..._libraries.pytorch import is_capturing
from .places import BLANK, PART, TABLE, UNKNOWN, Claim, Kind, Place, Rows, fills_its_memory


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_EQUATIONS = {
    name: equation
    for names, equation in {
        "add radd iadd sub rsub isub mul rmul imul div truediv rtruediv itruediv rdiv pow lt le gt "
        "ge eq ne and or where masked_fill addcmul addcdiv lerp maximum minimum clamp layer_norm "
        "rms_norm": "...,...,...->...",
        "matmul mm bmm": "...ij,...jk->...ik",
        "addmm baddbmm": "...,...ij,...jk->...ik",
        "linear": "...i,oi,o->...o",
        "conv1d conv2d conv3d": "bi...,oi...,o->bo...",
        "conv_transpose1d conv_transpose2d conv_transpose3d": "bi...,io...,o->bo...",
        "embedding": "...,vd->...d",
        "scaled_dot_product_attention": "...qd,...kd,...ke,...qk->...qe",
    }.items()
    for name in names.split()
}
_JOINING = _names("cat concat concatenate")
_INDEXING = _names("getitem index_select gather take take_along_dim masked_select")
_RESHAPING = _names("reshape reshape_as flatten ravel")
_ARRANGING = _names(
    "stack vstack hstack repeat tile repeat_interleave flip roll rot90 t_copy transpose_copy "
    "permute_copy"
)
_MOVING = _JOINING | _INDEXING | _RESHAPING | _ARRANGING
_REDUCING = _names("sum mean prod amax amin max min argmax argmin any all std var logsumexp")
_ONE_SOURCE = _names("to type_as view_as expand_as reshape_as")  # the other tensor lends no values
_CONSTANT = _names("ones zeros full new_ones new_zeros new_full")
_WITHOUT_VALUES = _names("empty new_empty empty_strided tensor as_tensor new_tensor new frombuffer")

# Stands for the axis of the samples in a result, if the call has summed over that axis.
_SUMMED = -1


class _Call(NamedTuple):
    function: Any
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    tensors: list[Tensor]
    places: list[Place]

    @property
    def equation(self) -> str | None:
        if self.name == "einsum" and isinstance(self.args[0], str):
            return self.args[0].replace(" ", "")
        if self.name == "embedding" and self.tensors[0].is_floating_point():
            return "vd,...->...d"  # the operator takes the weight first
        if self.name == "matmul" and 1 in (ranks := [t.dim() for t in self.tensors]):
            return "...j,j->..." if ranks[1] == 1 else "j,...jk->...k"
        return _EQUATIONS.get(self.name)

    def dim(self, default: Any) -> Any:
        return self.kwargs.get("dim", self.kwargs.get("axis", [*self.args, default][1]))


def follow(
    rows: Rows, function: Any, args: Any, kwargs: dict[str, Any], result: Any
) -> Claim | None:
    """Marks the results of a call. Returns any Claim that the call has shown to be false."""
    label = getattr(function, "__name__", "").partition(".")[0]
    name = label.strip("_")
    if not (results := tensors_of(args[:1] if name == "setitem" else result)):
        return None
    is_method = label.startswith("__i") or (label.endswith("_") and not label.startswith("__"))
    writes = is_method or name == "setitem" or kwargs.get("out") is not None
    kwargs = {key: value for key, value in kwargs.items() if key != "out"}
    args = args or tuple(kwargs.pop(key) for key in ("input", "tensors") if key in kwargs)
    given = [] if name.startswith("new_") else tensors_of([*args, *kwargs.values()])
    given = given[:1] if name in _ONE_SOURCE else given
    false_claim = None
    with eager.unobserved():
        call = _Call(function, name, args, kwargs, given, [rows.place(t) for t in given])
        for out in results:
            if writes or not rows.is_marked(out):
                # A second result of floats may have another layout than the first, as an RNN's
                # state does, and is not followed. A result of indices, as from sort, has the first
                # one's layout.
                is_followed = out is results[0] or not out.is_floating_point()
                place, claim = _outcome(rows, call, out) if is_followed else (UNKNOWN, None)
                false_claim = false_claim or claim or _lent_draw(rows, call, out, place)
                if writes:
                    _write(rows, call, out, place)
                else:
                    rows.mark(out, place)
                    rows.stretch += place.is_known and place.kind is Kind.REGULAR
        rows.note_result(results[0])
        if rows.place(results[0]).kind is Kind.PART or PART in call.places:
            rows.stretches_with_parts.add(rows.stretch)
    return false_claim


def _lent_draw(rows: Rows, call: _Call, out: Tensor, place: Place) -> Claim | None:
    """Finds a cat that gives the random numbers of some samples to all samples.

    One of its inputs then comes from some samples' rows of a draw, but has as many rows as the
    whole batch. Returns that draw's Claim.
    """
    if call.name in _JOINING and place.is_known and place.kind is Kind.REGULAR:
        for tensor, own in zip(call.tensors, call.places, strict=True):
            if own == PART and tensor.shape[place.axis] == out.shape[place.axis]:
                return rows.draw_behind(tensor)
    return None


def tensors_of(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_of(item)]
    return [value] if isinstance(value, Tensor) else []


def _write(rows: Rows, call: _Call, target: Tensor, place: Place) -> None:
    """Updates the mark of a tensor that the call has written in place.

    place is that of the new values. A mark covers the whole storage, so place becomes the mark only
    if the call has written all of that.
    """
    own, pairs = rows.place(target), zip(call.tensors, call.places, strict=True)
    others = [other for tensor, other in pairs if tensor is not target]
    is_out = len(others) == len(call.tensors)
    if not is_out and all(other == TABLE for other in others):
        return
    if (call.equation or is_out) and fills_its_memory(target):
        rows.mark(target, own if own.claim and not place.turns else place)
    elif own != PART and not (own.kind is Kind.REGULAR and own.is_known):
        rows.mark(target, UNKNOWN)


def _outcome(rows: Rows, call: _Call, out: Tensor) -> tuple[Place, Claim | None]:
    """The Place of a result, and any Claim of an argument that disagrees with it."""
    if not any(place.turns for place in call.places):
        return _without_samples(rows, call, out), None
    # The Places of the arguments, on the axes of the result.
    arrived = [
        place._replace(axis=axis)
        for number, place in enumerate(call.places)
        if place.turns and (axis := _axis_in(out, call, number)) is not None
    ]
    is_moved = call.name in _MOVING and any(p.turns for p in call.places[: _count_moved(call)])
    if call.name == "pad" and not arrived:  # it has added rows that belong to no sample
        call, is_moved = call._replace(kwargs=call.kwargs | {"value": -1}), True
    place = _moved(rows, call, arrived) if is_moved else _combined(rows, call, out, arrived)
    if not place.turns or (is_moved and place.kind is not Kind.REGULAR):
        return place, None
    wrong = []
    for other in arrived:
        if claim := other.claim:
            if not other.agrees(place):
                may_be_pairs = claim.has_met_unknown and _is_outer(call, out, place, other)
                wrong += [] if may_be_pairs else [claim]
            elif claim in rows.doubts and claim is not place.claim:
                rows.doubts.remove(claim)
            claim.has_met_unknown |= UNKNOWN in call.places
    # A tensor that a scope has adopted, and that is broadcast here, may be no batch at all: its
    # length may equal the batch size by chance.
    is_guess = any(rows.is_adopted(t) and t.dim() < out.dim() for t in call.tensors)
    is_guess = is_guess and out.shape.count(rows.size) > 1
    is_sure = place.is_known and not (rows.is_muddled or is_guess)
    return place, wrong[0] if wrong and is_sure else None


# ---- By shapes


def _without_samples(rows: Rows, call: _Call, out: Tensor) -> Place:
    # In x[some_list], the list is not followed, and its numbers may have come from the samples.
    has_list = call.name == "getitem" and len(call.tensors) == 1
    if UNKNOWN in call.places or call.name in _WITHOUT_VALUES or has_list:
        return UNKNOWN
    # The result may be meant as a batch if it has an axis of the batch's size that no input has, or
    # if it was made by repeating or joining.
    is_sized = rows.size in out.shape and not any(rows.size in t.shape for t in call.tensors)
    is_sized |= call.name in _CONSTANT and any(not n % rows.size for n in out.shape)
    may_be_batch = is_sized or call.name in _JOINING | _ARRANGING or BLANK in call.places
    if PART not in call.places:
        return BLANK if may_be_batch else TABLE
    is_part = call.equation or PART not in call.places[1:]
    return PART if is_part and not may_be_batch else UNKNOWN


def _combined(rows: Rows, call: _Call, out: Tensor, arrived: list[Place]) -> Place:
    if call.name in ("nonzero", "argwhere") or (call.name == "where" and len(call.args) == 1):
        is_found = call.places[0].is_known and len(out) > 1 and len(call.tensors) == 1
        return Place(Kind.FOUND, 0, 1, len(out)) if is_found else UNKNOWN
    # In table[index], the samples lie where the index has them. Indexing any other tensor may
    # restore the order of its rows, so nothing can be said of that result here.
    if call.name in _INDEXING and call.places[0] != TABLE:
        return UNKNOWN
    kept = [place for place in arrived if place.axis != _SUMMED]
    known = {place for place in kept if place.is_known}
    rows.is_muddled |= len({place.axis for place in known}) > 1
    # A result with an entry for each pair of samples, as in x @ y.T, has samples on two axes, and
    # no draw for it is right. It gets the later axis, so that a draw with the batch first is
    # refused. Not in a scope, where one of the two may be a table that was adopted by mistake.
    is_paired = len(known) == 2 and (call.name == "matmul" or _is_outer(call, out, *known))
    if is_paired and rows.adopted_axis is None:
        return max(known, key=lambda place: place.axis)
    if not kept or len(known) > 1:
        return UNKNOWN
    place = known.pop() if known else kept[0]
    if not place.is_known and not all(place.agrees(other) for other in kept):
        return UNKNOWN
    if place.kind is not Kind.REGULAR and not (call.equation or call.name in _MOVING):
        if any(not tensor.is_floating_point() for tensor in call.tensors[1:]):
            return UNKNOWN  # scatter and its like may put the rows back in order
    elif call.name in ("sort", "argsort") and call.dim(-1) % out.dim() == place.axis:
        return Place(Kind.MIXED, place.axis, 1, out.shape[place.axis], place.claim)
    return place


def _is_outer(call: _Call, out: Tensor, one: Place, other: Place) -> bool:
    """Whether the call pairs each row of one axis with each of the other, as x @ y.T does."""
    both = {one.axis, other.axis}
    if not (equation := call.equation) or _SUMMED in both:
        return False
    for number, tensor in enumerate(call.tensors):
        long = [axis for axis, length in enumerate(tensor.shape) if length > 1]
        if both <= {_axis_by_equation(equation, call.tensors, out, number, at) for at in long}:
            return False
    return True


def _axis_in(out: Tensor, call: _Call, number: int) -> int | None:
    """The axis of `out` that corresponds to the samples' axis in call.tensors[number].

    It is _SUMMED if the call's equation sums over that axis, and None if there is no telling.
    """
    source, axis = call.tensors[number], call.places[number].axis
    length, found = source.shape[axis], None
    if equation := call.equation:
        found = _axis_by_equation(equation, call.tensors, out, number, axis)
    elif call.name in _JOINING:
        found = axis
    elif call.name in _MOVING:
        if number and call.name in _INDEXING and source.dtype != torch.bool:
            fits = [at for at, n in enumerate(out.shape) if n == length]
            is_only = len(call.args) == 2 and call.args[1] is source
            is_leading = is_only or call.name == "gather"
            found = axis if is_leading else fits[0] if len(fits) == 1 else None
    elif number:
        return None
    elif call.name in _REDUCING and not isinstance(dims := call.dim(None), Tensor):
        dims = [dims] if isinstance(dims, int) else dims or range(source.dim())
        gone = [at % source.dim() for at in dims]
        shift = sum(at < axis for at in gone) * (out.dim() < source.dim())
        found = None if axis in gone else axis - shift
    elif out.dim() == source.dim():
        found = axis
    elif out.shape[:axis] == source.shape[:axis] and length not in out.shape[:axis]:
        found = axis  # only later axes were added or taken away
    is_whole = found is None or found == _SUMMED or out.shape[found : found + 1] == (length,)
    return found if is_whole else None


def _axis_by_equation(
    equation: str, tensors: list[Tensor], out: Tensor, number: int, axis: int
) -> int | None:
    terms, arrow, result = equation.partition("->")
    labels = [_labels(*pair) for pair in zip(terms.split(","), tensors, strict=False)]
    ends = _labels(result, out)
    if not arrow or ends is None or None in labels or number >= len(labels):
        return None
    label = (labels[number] or [])[axis]
    return ends.index(label) if label in ends else _SUMMED


def _labels(term: str, tensor: Tensor) -> list[object] | None:
    """A label for each axis of an einsum term, or None if the term does not fit the tensor.

    "...ij" with 4 axes gives [-2, -1, "i", "j"]: the axes within the dots count from their end.
    """
    before, dots, after = term.partition("...")
    spare = tensor.dim() - len(before) - len(after)
    return [*before, *range(-spare, 0), *after] if spare == 0 or (dots and spare > 0) else None


# ---- By running the call on sample numbers


def _count_moved(call: _Call) -> int:
    """How many of the call's tensors it moves: those in its first argument. Others are indices."""
    return len(tensors_of(call.args[:1]))


def _moved(rows: Rows, call: _Call, arrived: list[Place]) -> Place:
    count = _count_moved(call)
    moved, values = call.tensors[:count], call.places[:count]
    placed = [place for place in values if place.turns]
    first = next((place for place in placed if place.is_known), placed[0])
    if first.kind is not Kind.REGULAR and call.name not in _RESHAPING:
        # The rows are already out of order. Indexing may put them back in order, so its result is
        # unknown. Joining more features to them keeps them as they are.
        is_kept = call.name in _JOINING and len(arrived) == len(placed) and len(set(arrived)) == 1
        return first if is_kept else UNKNOWN
    if is_capturing():
        return UNKNOWN
    if any(index.is_meta for index in call.tensors[count:]):  # it has no values to run on
        mixed = [place for place in arrived if place.kind is Kind.MIXED and place.is_known]
        return mixed[0] if mixed and first.is_known else UNKNOWN
    # If one input's Place is known, ignore those that rest only on a Claim.
    values = [UNKNOWN if first.is_known and place.claim else place for place in values]
    if any(p.turns and (p.kind, p.turns) != (first.kind, first.turns) for p in values):
        return UNKNOWN
    numbers = [_sample_numbers(*pair) for pair in zip(moved, values, strict=True)]
    own = numbers[0] if isinstance(call.args[0], Tensor) else numbers
    place = _pattern(call.function(own, *call.args[1:], **call.kwargs), first.turns)
    if place.kind is not Kind.REGULAR:
        return place if first.kind is Kind.REGULAR and first.is_known else UNKNOWN
    # If the data chose the rows, by a mask or a sort, they are in order only by chance in this
    # batch. So the result does not count as REGULAR.
    for index, chooser in zip(call.tensors[count:], call.places[count:], strict=True):
        is_mask = index.dtype == torch.bool and chooser.is_known
        is_on_axis = any(p.kind is chooser.kind and p.axis == place.axis for p in arrived)
        if is_mask or (is_on_axis and chooser.kind in (Kind.FOUND, Kind.MIXED)):
            if not first.is_known:
                return UNKNOWN
            if chooser.kind is Kind.MIXED:
                return Place(Kind.MIXED, place.axis, 1, place.inner * place.turns)
            return place._replace(kind=Kind.FOUND)
    return place._replace(kind=first.kind, claim=first.claim)


def _sample_numbers(tensor: Tensor, place: Place) -> Tensor:
    """A tensor of the same shape with the turn of each element, or -1 if the Place has none."""
    dtype = torch.int16 if place.turns < 2**15 else torch.int32
    device = torch.device("cpu") if tensor.is_meta else tensor.device
    if not place.turns:
        return torch.full((), -1, dtype=dtype, device=device).expand(tensor.shape)
    along = _turns(tensor.shape[place.axis], place, device).to(dtype)
    return along.view(-1, *[1] * (tensor.dim() - 1 - place.axis)).expand(tensor.shape)


def _turns(length: int, place: Place, device: torch.device) -> Tensor:
    return torch.arange(length, device=device) // place.inner % place.turns


def _pattern(numbers: Tensor, turns: int) -> Place:
    """The Place of a tensor whose elements have these turns."""
    if not numbers.numel() or not numbers.dim():
        return UNKNOWN
    has_gaps = bool(numbers.min() < 0)
    if not has_gaps and numbers.min() == numbers.max():
        return PART
    for_least = numbers.where(numbers >= 0, turns) if has_gaps else numbers
    for axis, length in enumerate(numbers.shape):
        others = [at for at in range(numbers.dim()) if at != axis]
        most = numbers.amax(others) if others else numbers
        least = for_least.amin(others) if others else for_least
        if not ((most == least) | (most < 0)).all():
            continue
        # inner should be the number of leading rows of sample 0. Rows with no turn, such as
        # padding, can hide that, so also try the two commonest orders: grouped by sample, and
        # stacked.
        for inner in (int((most == 0).cumprod(0).sum()), length // turns, 1):
            place = Place(Kind.REGULAR, axis, inner, turns)
            fits = inner and not length % (inner * turns)
            if fits and ((most == _turns(length, place, most.device)) | (most < 0)).all():
                return place
        return Place(Kind.MIXED, axis, 1, length)
    return UNKNOWN
