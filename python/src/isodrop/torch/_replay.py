"""Step 2 of a call: a log gives a checkpoint's recomputation the draws of its forward pass.

Other draws would give a wrong gradient and no sign of it. Each checkpoint that is open during a
draw has its function replaced with a Region, which holds the log and is freed with the checkpoint.
When the Region runs, it hands back the draws that isodrop chose, and compares those that the user
gave. A draw that is missing, or is new, or has another p, is an error.

A program may also recompute in a way of its own. No Region serves that, so less can be checked.
"""

import dataclasses
import functools
import operator
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence, Sized
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from .._compat import arrays, checkpointing, eager, transforms
from .._libraries.pytorch import is_capturing

Value = TypeVar("Value")

# The log has a sequence for each subject: one of these, or a module of a converted model.
_KEYLESS, _KEYED = "a call with no key", "a call with a key or a placement"

_WRONG = "in its forward pass, so its gradient would be wrong"
_SAME_CODE = "It must run the same code, with its modules in the same mode and with the same p"
_DIFFERS = (
    "isodrop cannot recompute this mask: the forward pass had another Key, key tensor, ids or "
    "placement here, or another p. Make them outside the checkpointed function, pass them as "
    "arguments, and make the same calls in both passes"
)  # a GPU's assertion takes 254 characters at most


class _Entry(NamedTuple):
    value: Any
    p: float
    saved: int
    """How many tensors the checkpoint had saved before it."""
    label: int
    """0, or the number of a keyed call in its graph. A compiler may reorder or drop those."""


class Region:
    """Stands in for the function that a checkpoint calls to recompute."""

    def __init__(self, function: Callable[..., Any], saved: Sized) -> None:
        self.function, self.saved = function, saved
        self.log: defaultdict[Hashable, list[_Entry]] = defaultdict(list)
        # For each tensor of keys or ids, how often it had been written.
        self.versions = WeakIdKeyDictionary()  # type: ignore[no-untyped-call]
        # Calls the function in the Scope that called the checkpoint. None until that is known.
        self.caller: Callable[..., Any] | None = None

    @eager.never_a_frame
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        outer, repetition = _thread.repetition, _Repetition(self)
        try:
            _thread.repetition = repetition
            repetition.outside = _open_regions()
            result = (self.caller or operator.call)(self.function, *args, **kwargs)
        except checkpointing.StoppedEarly:
            repetition.check_complete(len(self.saved))
            raise
        finally:
            _thread.repetition = outer
        repetition.check_complete(float("inf"))
        return result


class _Repetition:
    """One run of a Region."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.left = defaultdict(deque, {subject: deque(log) for subject, log in region.log.items()})
        # The regions that were open before it, whose own forward pass this is no part of.
        self.outside: Sequence[Region] = ()
        self.is_paired = True

    def next_keyed(self, label: int) -> _Entry | None:
        """None from the first call on that was compiled in one pass and not in the other."""
        left = self.left[_KEYED]
        if self.is_paired and not (label or left):
            raise _more_masks(_KEYED)
        entry = next((entry for entry in left if entry.label == label), None)
        self.is_paired &= entry is not None and bool(left[0].label) == bool(label)
        if not self.is_paired or entry is None:
            left.clear()
            return None
        del left[next(at for at, other in enumerate(left) if other is entry)]
        return entry

    def check_complete(self, saved: float) -> None:
        """A checkpoint may stop once it has recomputed the tensors that it saved."""
        if any(not e.label and e.saved < saved for left in self.left.values() for e in left):
            raise RuntimeError(f"a checkpoint drew fewer masks than {_WRONG}. {_SAME_CODE}")


class _Thread(threading.local):
    repetition: _Repetition | None = None


_thread = _Thread()


def _more_masks(subject: object) -> RuntimeError:
    return RuntimeError(f"in a checkpoint, {subject} drew more masks than {_WRONG}. {_SAME_CODE}")


def _open_regions() -> list[Region]:
    """Those of the checkpoints that are in their forward pass."""
    if not eager.may_be_in_checkpoint():
        return []
    regions, outside = [], _thread.repetition.outside if _thread.repetition else ()
    for holder, attribute, region, saved in checkpointing.open_checkpoints():
        if not isinstance(region, Region):
            setattr(holder, attribute, region := Region(region, saved))
        if region not in outside:
            regions.append(region)
    return regions


def _record(subject: Hashable, value: object, p: float, label: int = 0) -> None:
    for region in _open_regions():
        region.log[subject].append(_Entry(value, p, len(region.saved), label))


def _own_repetition(subject: object) -> _Repetition | None:
    """Refuses a draw in the recomputation of a checkpoint whose forward pass had none."""
    if _thread.repetition is None and arrays.in_backward() and checkpointing.in_recomputation():
        raise _more_masks(subject)
    return _thread.repetition


def is_recomputing() -> bool:
    return _thread.repetition is not None or arrays.current_pass() != -1


def note_enclosing(scope: Any) -> None:
    """A checkpoint that has just opened will recompute in this Scope, or in none."""
    for region in _open_regions():
        if region.caller is None:
            region.caller = operator.call if scope is None else scope.for_later()


# ---- Draws that isodrop chooses


def chosen(
    subject: Hashable, p: float, choose: Callable[[], Value], in_backward: Callable[[], Value]
) -> Value:
    """choose() in a forward pass, and that pass's result in its recomputations.

    in_backward() serves a draw within backward that is no checkpoint's.
    """
    if (repetition := _own_repetition(subject)) is None:
        value = in_backward() if arrays.in_backward() else choose()
    elif repetition.left[subject]:
        value, before = repetition.left[subject].popleft()[:2]
        if p != before:
            raise RuntimeError(
                f"in a checkpoint, {subject} has another p: it drops a share of {p}, but of "
                f"{before} {_WRONG}. Change p only after backward"
            )
    else:
        raise _more_masks(subject)
    _record(subject, value, p)
    return value


def upcoming(subject: Hashable) -> Any:
    """In a recomputation, what chosen will return next. Otherwise None."""
    left = _thread.repetition and _thread.repetition.left[subject]
    return left[0].value if left else None


# The hashes of the latest calls with no key, in two generations.
_recent_keys: deque[set[int]] = deque([set(), set()], maxlen=2)
_KEYS_OF_A_GENERATION = 2**16


def note_key(key: tuple[int, ...], p: float) -> None:
    (newest := _recent_keys[-1]).add(hash((key, p)))
    if len(newest) >= _KEYS_OF_A_GENERATION:
        _recent_keys.append(set())


def generated(key: tuple[int, ...], p: float) -> tuple[int, ...]:
    """The key to use, for one that PyTorch's generator has just given."""
    return chosen(_KEYLESS, p, lambda: key, lambda: _drawn_before(key, p))


def _drawn_before(key: tuple[int, ...], p: float) -> tuple[int, ...]:
    """A program's own recomputation restores the generator. That of a graph does not."""
    is_known = any(hash((key, p)) in generation for generation in tuple(_recent_keys))
    if not is_known or checkpointing.in_traced_backward():
        raise RuntimeError(
            "isodrop cannot recompute this mask: the forward pass had another key, or none, or "
            "another p. Recompute with torch.utils.checkpoint, or restore the CPU generator and "
            "change p only after backward. Where backward draws for another reason, as with "
            "torch.cond or in a gradient hook, give the call a key"
        )
    return key


# ---- Draws that the user gives


@eager.never_a_frame
def given(label: int, numbers: Sequence[int], state: Tensor | None, p: float) -> None:
    """Logs the fields of a Draw, or refuses those that the forward pass did not have here."""
    if eager.is_ordinary():
        return
    numbers = tuple(numbers)
    if state is not None and eager.in_transform():
        state = torch.func.debug_unwrap(state)
    if type(state) is not Tensor or state.is_meta or (state.is_cuda and is_capturing()):
        state = None  # it has no values now
    repetition = _thread.repetition if label else _own_repetition(_KEYED)
    if repetition is not None:
        _compare(repetition, label, numbers, state, p)
    if label and state is not None and _open_regions():
        # Compiled code reuses memory, and its CUDA graphs let no other tensor stay in their pool.
        with eager.unobserved(), transforms.outside_transforms():
            state = state.to("cpu", non_blocking=True, copy=True)
    _record(_KEYED, (numbers, state), p, label)


def _compare(
    repetition: _Repetition, label: int, numbers: tuple[int, ...], state: Tensor | None, p: float
) -> None:
    entry = repetition.next_keyed(label)
    if entry is None:
        # It may repeat any call. A key that lies in a tensor has zeros here, and is unknown.
        keys = {other.value[0][:3] for other in repetition.region.log.get(_KEYED, ())}
        if keys and any(numbers[:3]) and keys.isdisjoint([numbers[:3], (0, 0, 0)]):
            raise RuntimeError(_DIFFERS)
        return
    if (numbers, p) != (entry.value[0], entry.p):
        raise RuntimeError(_DIFFERS)
    before = entry.value[1]
    if before is not None and state is not None:
        if before.shape != state.shape:
            raise RuntimeError(_DIFFERS)
        with eager.unobserved(), transforms.outside_transforms():
            are_equal = (before.to(state.device, non_blocking=True) == state).all()
            eager.assert_on_device(are_equal, _DIFFERS)


@dataclasses.dataclass
class _Use:
    """The latest use of a tensor, and the last with other values, each as the next node number."""

    tensor: weakref.ref[Tensor]  # its callback removes this record
    version: int
    latest: int = -1
    outdated: int = -1


_uses: dict[int, _Use] = {}  # by the id of the tensor: a WeakIdKeyDictionary takes microseconds


@eager.never_a_frame
def check_unchanged(tensor: Tensor) -> None:
    """Notes a tensor of keys or ids, or refuses one that has been written since forward read it."""
    if tensor.is_inference():
        return
    base, version = eager.base_and_version(tensor)
    if (use := _uses.get(id(base))) is None:
        forget = functools.partial(_uses.pop, id(base))
        use = _uses[id(base)] = _Use(weakref.ref(base, forget), version)
    if use.version != version:
        use.version, use.outdated = version, use.latest
    node = checkpointing.running_node_number() if arrays.in_backward() else None
    if _thread.repetition is not None:
        has_changed = _thread.repetition.region.versions.get(base, version) != version
    else:
        has_changed = node is not None and node < use.outdated
    if has_changed:
        raise RuntimeError(
            "isodrop cannot recompute this mask: its key or ids have been changed in place since "
            "the forward pass. Change them after backward, or make a new tensor for each step"
        )
    for region in _open_regions():
        region.versions.setdefault(base, version)
    if node is None:
        use.latest = eager.next_node_number()
