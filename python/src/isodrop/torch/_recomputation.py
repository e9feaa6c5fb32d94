"""Checks that a call which a checkpoint repeats gets the key and the p of its forward pass.

Others would give a wrong gradient and no sign of it. To compare the two, a repeated call must
find its own forward pass among many, some perhaps with equal seeds. A non-reentrant checkpoint has
an object that both passes see. A reentrant one is an autograd node, which was made just before its
forward pass ran, and nodes are numbered in the order in which a thread makes them.

Within a checkpoint, eager calls are matched by their order. A compiler may reorder those of a
graph, so each gets a label while it is traced, and only calls of one label are matched by order.

A call with no key is known by its signature, a number made from the seed that it drew and its p.
"""

import dataclasses
import functools
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary, ref

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from .. import _torch_private as private

_SIGNATURES_KEPT, _DRAWS_KEPT = 2**16, 2**10

_DIFFERS = (
    "isodrop cannot recompute this mask: the forward pass had another Key, key tensor, ids or "
    "placement here, or another p. Make them outside the checkpointed function, pass them as "
    "arguments, and make the same calls in both passes"
)  # a GPU's assertion takes 254 characters at most


class _Call(NamedTuple):
    """A call with a key or a placement. The label is 0 in eager mode."""

    label: int
    numbers: tuple[float, ...]
    """Those of its Draw, and then p."""
    state: Tensor | None


class _Repetition:
    """Hands each call of one recomputation its counterpart in the forward pass."""

    def __init__(self, calls: list[_Call]) -> None:
        self.are_eager = iter([call.label == 0 for call in calls])
        self.left: defaultdict[int, deque[_Call]] = defaultdict(deque)
        for call in calls:
            self.left[call.label].append(call)

    def counterpart(self, label: int) -> _Call | None:
        # Only one of the passes may be compiled here, as at the limit of recompilations.
        if next(self.are_eager, None) != (label == 0):
            self.left.clear()
        return self.left[label].popleft() if self.left[label] else None


@dataclasses.dataclass
class _Region:
    """What a checkpoint's forward pass used. A reentrant one has no signatures and no versions."""

    calls: list[_Call] = dataclasses.field(default_factory=list)
    repetitions: dict[object, _Repetition] = dataclasses.field(default_factory=dict)
    signatures: list[int] = dataclasses.field(default_factory=list)
    versions: WeakIdKeyDictionary = dataclasses.field(default_factory=WeakIdKeyDictionary)


@dataclasses.dataclass
class _Use:
    """The latest use of a tensor, and the last with other values, each as the next node number."""

    tensor: ref[Tensor]  # its callback removes this record
    version: int
    latest: int = -1
    outdated: int = -1


_regions: WeakKeyDictionary[object, _Region] = WeakKeyDictionary()
_still_to_repeat: WeakKeyDictionary[object, Iterator[int]] = WeakKeyDictionary()
_uses: dict[int, _Use] = {}  # by the id of the tensor: a WeakIdKeyDictionary takes microseconds

# The latest draws: the signature, and the range of nodes made since the thread's draw before it.
# Only a recomputation sorts them by signature, so that other calls take less time.
_unsorted: deque[tuple[int, int, int]] = deque(maxlen=_SIGNATURES_KEPT)
note_draw = _unsorted.append
_by_signature: OrderedDict[int, list[tuple[int, int]]] = OrderedDict()


def _region_of(checkpoint: object) -> _Region:
    return _regions.get(checkpoint) or _regions.setdefault(checkpoint, _Region())


def _regions_now() -> tuple[list[_Region], _Region | None, object]:
    """Those in their forward pass; then the one that repeats them, and its recomputation."""
    running: list[_Region] = []
    for region, recomputation in private.checkpoint_regions():
        record = _region_of(region)
        if recomputation is not None:
            return running, record, recomputation
        running.append(record)
    return running, None, None


def _draws_of(signature: int) -> Sequence[tuple[int, int]]:
    while _unsorted:
        try:
            drawn, start, end = _unsorted.popleft()
        except IndexError:  # another thread took the last one
            break
        draws = _by_signature.pop(drawn, [])
        _by_signature[drawn] = [*draws[-_DRAWS_KEPT:], (start, end)]
        if len(_by_signature) > _SIGNATURES_KEPT:
            _by_signature.popitem(last=False)
    return _by_signature.get(signature, ())


def _node_drew(signature: int) -> bool:
    draws, running = _draws_of(signature), private.running_node()
    if running is None:
        return bool(draws)
    node, number, backward_pass = running
    is_checkpoint = private.recomputing_checkpoint() is not None
    # Compiled code repeats calls in any order. In a checkpoint, later draws follow from the first.
    if is_checkpoint and node.metadata.get("isodrop") != backward_pass:
        node.metadata["isodrop"] = backward_pass
        return any(start <= number < end for start, end in draws)
    if is_checkpoint or private.runs_traced_backward(node):
        return any(number < end for _, end in draws)
    # A program's own ways to recompute, such as hooks, repeat the draws of any node.
    return bool(draws)


def check_signature(signature: int) -> None:
    """Where may_be_checkpointed: refuses a call with no key that forward did not make."""
    running, repeated, recomputation = _regions_now()
    if repeated is not None:
        left = _still_to_repeat.setdefault(recomputation, iter(repeated.signatures))
        right = signature == next(left, None)
    else:
        right = not private.in_backward() or _node_drew(signature)
    if not right:
        raise RuntimeError(
            "isodrop cannot recompute this mask: the forward pass had another key, or none, or "
            "another p. Change p only after backward. A checkpoint must restore the CPU generator "
            "(preserve_rng_state=True), and no other thread may draw from it meanwhile. Where "
            "backward draws for another reason, as with torch.cond or in a gradient hook, give "
            "the call a key"
        )
    for region in running:
        region.signatures.append(signature)


def _readable(state: Tensor | None) -> Tensor | None:
    """The state as a plain tensor, or None if it has no values now."""
    if state is not None and private.in_transform():
        state = torch.func.debug_unwrap(state)
    if type(state) is not Tensor or state.is_meta:
        return None
    return None if state.is_cuda and torch.cuda.is_current_stream_capturing() else state


def _lasting(call: _Call) -> _Call:
    """Compiled code reuses memory, and its CUDA graphs let no other tensor stay in their pool."""
    if call.label == 0 or call.state is None:
        return call
    with private.unobserved(), private.outside_transforms():
        return call._replace(state=call.state.to("cpu", non_blocking=True, copy=True))


def _compare_states(before: Tensor | None, now: Tensor | None) -> None:
    if before is None or now is None or before is now:
        return
    if before.shape != now.shape:
        raise RuntimeError(_DIFFERS)
    with private.unobserved(), private.outside_transforms():
        private.assert_on_device((before.to(now.device, non_blocking=True) == now).all(), _DIFFERS)


def _compare(call: _Call, region: _Region, recomputation: object) -> None:
    if recomputation not in region.repetitions:
        region.repetitions[recomputation] = _Repetition(region.calls)
    before = region.repetitions[recomputation].counterpart(call.label)
    if hasattr(call.state, "_isodrop_constant"):  # a converted model repeats its own draws
        return
    if before is None:  # it may repeat any call, and a key of zeros may stand for one in a tensor
        key, keys = call.numbers[:3], {other.numbers[:3] for other in region.calls}
        if keys and any(key) and keys.isdisjoint([key, (0, 0, 0)]):
            raise RuntimeError(_DIFFERS)
    elif before.numbers != call.numbers:
        raise RuntimeError(_DIFFERS)
    else:
        _compare_states(before.state, call.state)


def check_call(label: int, numbers: Sequence[float], state: Tensor | None) -> None:
    """Notes the fields of a _Call, or refuses those that forward did not use here."""
    # Any autograd.Function hides tangents from its forward, but torch.func.jvp shows them again.
    in_function = not private.tangents_are_visible() or private.in_transform()
    nodes = private.reentrant_forwards() if in_function else ()
    if not (nodes or private.may_be_checkpointed()):
        return
    running, repeated, recomputation = _regions_now()
    running += map(_region_of, nodes)
    if repeated is None and (node := private.recomputing_checkpoint()) is not None:
        repeated, recomputation = _regions.get(node), private.current_pass()
    if running or repeated is not None:
        call = _Call(label, tuple(numbers), _readable(state))
        if repeated is not None:
            _compare(call, repeated, recomputation)
        for region in running:
            region.calls.append(_lasting(call))


def check_unchanged(tensor: Tensor) -> None:
    """Notes a tensor of keys or ids, or refuses one that has been written since forward read it."""
    if tensor.is_inference():
        return
    base, version = private.base_and_version(tensor)
    if (use := _uses.get(id(base))) is None:
        use = _uses[id(base)] = _Use(ref(base, functools.partial(_uses.pop, id(base))), version)
    if use.version != version:
        use.version, use.outdated = version, use.latest
    if not private.may_be_checkpointed():
        use.latest = private.next_node_number()
        return
    running, repeated, _ = _regions_now()
    node = private.running_node()
    if repeated is not None:
        changed = repeated.versions.get(base, version) != version
    else:
        changed = node is not None and node[1] < use.outdated
    if changed:
        raise RuntimeError(
            "isodrop cannot recompute this mask: its key or ids have been changed in place since "
            "the forward pass. Change them after backward, or make a new tensor for each step"
        )
    for region in running:
        region.versions.setdefault(base, version)
    if node is None:
        use.latest = private.next_node_number()
