"""Step 2 of a call: log its Draw, so that a checkpoint's recomputation gets the same one.

With another Draw, the gradient would be wrong and nothing would show it. So when a call draws
within the forward pass of a checkpoint, the function that the checkpoint will recompute is replaced
with a Region. The Region holds the log, and is freed with the checkpoint.

During the recomputation, a call whose key isodrop chose gets the logged one back (see chosen). A
call whose key or placement the user gave is compared with the log (see given). A call that is
missing, is new, or has another p is an error.

A program may also recompute without torch.utils.checkpoint. There is no Region then, and only the
weaker checks of _drawn_before and check_unchanged apply.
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

# The log keeps a separate list of entries for each subject. A subject is one of these two kinds of
# call, a module of a converted model, or a scope. Errors quote it.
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
    """How many tensors the checkpoint had saved when this call was made."""
    label: int
    """For a compiled call with a key or a placement, its number in its graph, from 1 on; otherwise
    0. The compiler may reorder or drop such calls, so they are matched by label and not by order.
    """


class Region:
    """Stands in for the function that a checkpoint calls to recompute."""

    def __init__(self, function: Callable[..., Any], saved: Sized) -> None:
        self.function, self.saved = function, saved
        self.log: defaultdict[Hashable, list[_Entry]] = defaultdict(list)
        # For each tensor of keys or ids, its version counter when the forward pass first read it.
        self.versions = WeakIdKeyDictionary()  # type: ignore[no-untyped-call]
        # Calls the function within the Scope that was running when the checkpoint was called. It is
        # None until note_enclosing has set it.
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
    """One recomputation of a Region. `left` holds the entries that it has not yet used."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.left = defaultdict(deque, {subject: deque(log) for subject, log in region.log.items()})
        # The regions that were already open when this recomputation began. It is no part of their
        # forward pass, so its calls must not be logged in them.
        self.outside: Sequence[Region] = ()
        self.is_paired = True

    def next_keyed(self, label: int) -> _Entry | None:
        """Takes the forward pass's entry for the next call that has a key or a placement.

        A call may be compiled in one pass and run eagerly in the other, as happens when the
        compiler reaches its limit of recompilations. The calls of the two passes can then no longer
        be paired, so this returns None for that call and for all later ones.
        """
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
        """Raises if the recomputation has left out a call of the forward pass.

        A checkpoint may stop once it has recomputed the tensors that it saved, so only the calls
        made before `saved` tensors were saved count. Calls with a label never count, since the
        compiler may drop one whose result is not needed.
        """
        if any(not e.label and e.saved < saved for left in self.left.values() for e in left):
            raise RuntimeError(f"a checkpoint drew fewer masks than {_WRONG}. {_SAME_CODE}")


class _Thread(threading.local):
    repetition: _Repetition | None = None


_thread = _Thread()


def _more_masks(subject: object) -> RuntimeError:
    return RuntimeError(f"in a checkpoint, {subject} drew more masks than {_WRONG}. {_SAME_CODE}")


def _open_regions() -> list[Region]:
    """The Region of each checkpoint that is in its forward pass. It makes any that is missing."""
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
    """The recomputation that is running, if any.

    Raises if a checkpoint is recomputing but has no Region, since its forward pass drew nothing.
    """
    if _thread.repetition is None and arrays.in_backward() and checkpointing.in_recomputation():
        raise _more_masks(subject)
    return _thread.repetition


def is_recomputing() -> bool:
    return _thread.repetition is not None or arrays.current_pass() != -1


def note_enclosing(scope: Any) -> None:
    """Tells each open checkpoint that does not know it yet which Scope to recompute in.

    scope is the running one, or None if there is none.
    """
    for region in _open_regions():
        if region.caller is None:
            region.caller = operator.call if scope is None else scope.for_later()


# ---- Draws that isodrop chooses


def chosen(
    subject: Hashable, p: float, choose: Callable[[], Value], in_backward: Callable[[], Value]
) -> Value:
    """Logs and returns choose() in a forward pass, and returns that same value in a recomputation.

    A call within backward that no checkpoint is recomputing gets in_backward() instead.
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


# The hashes of (key, p) for the latest calls with no key. When the newer set is full, the older one
# is discarded, so at least the last 2**16 calls are remembered.
_recent_keys: deque[set[int]] = deque([set(), set()], maxlen=2)
_KEYS_OF_A_GENERATION = 2**16


def note_key(key: tuple[int, ...], p: float) -> None:
    (newest := _recent_keys[-1]).add(hash((key, p)))
    if len(newest) >= _KEYS_OF_A_GENERATION:
        _recent_keys.append(set())


def generated(key: tuple[int, ...], p: float) -> tuple[int, ...]:
    """Given a new key from PyTorch's generator, returns the key that the call must use.

    In a checkpoint's recomputation, that is the key of the forward pass instead.
    """
    return chosen(_KEYLESS, p, lambda: key, lambda: _drawn_before(key, p))


def _drawn_before(key: tuple[int, ...], p: float) -> tuple[int, ...]:
    """Checks a key that was drawn within backward, outside any checkpoint.

    A program that recomputes by itself must restore PyTorch's generator, so the key must be one
    that a recent call had. The backward of a traced graph does not restore it, and is always
    refused.
    """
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
    """For a call whose key or placement the user gave: logs its Draw in every open checkpoint.

    In a recomputation, it first compares the Draw with the logged one, and raises if they differ.
    """
    if eager.is_ordinary():
        return
    numbers = tuple(numbers)
    if state is not None and eager.in_transform():
        state = torch.func.debug_unwrap(state)
    if type(state) is not Tensor or state.is_meta or (state.is_cuda and is_capturing()):
        # Its values cannot be read now, so only the numbers are compared.
        state = None
    repetition = _thread.repetition if label else _own_repetition(_KEYED)
    if repetition is not None:
        _compare(repetition, label, numbers, state, p)
    if label and state is not None and _open_regions():
        # The log gets a copy on the CPU. Compiled code reuses the memory of state, and its CUDA
        # graphs allow no other tensor to stay in their memory pool.
        with eager.unobserved(), transforms.outside_transforms():
            state = state.to("cpu", non_blocking=True, copy=True)
    _record(_KEYED, (numbers, state), p, label)


def _compare(
    repetition: _Repetition, label: int, numbers: tuple[int, ...], state: Tensor | None, p: float
) -> None:
    entry = repetition.next_keyed(label)
    if entry is None:
        # The calls cannot be paired (see next_keyed), so this one need only have a key that some
        # call of the forward pass had. A key that is given as a tensor appears as (0, 0, 0) in the
        # numbers. If this call or any logged one has such a key, nothing can be concluded.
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
    """When a tensor of keys or ids was read, measured by the number of autograd's next node.

    latest is the last read in a forward pass. outdated is the last read before the tensor was most
    recently changed in place: a node with a lower number may have seen other values.
    """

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
