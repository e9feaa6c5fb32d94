"""Checks that a call which a checkpoint repeats gets the key that its forward pass had.

Another key would give a wrong gradient and no sign of it. To compare the two, a repeated call must
find its own forward pass among many, some perhaps with equal seeds. A non-reentrant checkpoint has
an object that both passes see. A reentrant one is an autograd node, which was made just before its
forward pass ran, and nodes are numbered in the order in which a thread makes them.
"""

import dataclasses
import threading
from collections import OrderedDict, deque
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from .. import _torch_private as private

_SEEDS_KEPT, _DRAWS_KEPT = 2**16, 2**10


@dataclasses.dataclass
class _Region:
    """What the forward pass of a checkpoint used. For a reentrant one, only `keys` is filled."""

    keys: set[tuple[int, ...]] = dataclasses.field(default_factory=set)
    seeds: list[int] = dataclasses.field(default_factory=list)
    versions: WeakIdKeyDictionary = dataclasses.field(default_factory=WeakIdKeyDictionary)


@dataclasses.dataclass
class _Use:
    """The latest use of a tensor, and the last with other values, each as the next node number."""

    version: int
    latest: int = -1
    outdated: int = -1


class _Thread(threading.local):
    previous_draw = -1  # as the next node number


_thread = _Thread()
_regions: WeakKeyDictionary[object, _Region] = WeakKeyDictionary()
_still_to_repeat: WeakKeyDictionary[object, Iterator[int]] = WeakKeyDictionary()
_uses = WeakIdKeyDictionary()

# The latest draws: the seed, and the range of nodes made since the thread's draw before it.
# Only a recomputation sorts them by seed, so that other calls take less time.
_unsorted: deque[tuple[int, int, int]] = deque(maxlen=_SEEDS_KEPT)
_by_seed: OrderedDict[int, list[tuple[int, int]]] = OrderedDict()


def _regions_now() -> tuple[list[_Region], _Region | None, object]:
    """Those in their forward pass; then the one that repeats them, and its recomputation."""
    running: list[_Region] = []
    for region, recomputation in private.checkpoint_regions():
        record = _regions.get(region) or _regions.setdefault(region, _Region())
        if recomputation is not None:
            return running, record, recomputation
        running.append(record)
    return running, None, None


def _draws_of(seed: int) -> Sequence[tuple[int, int]]:
    while _unsorted:
        try:
            drawn, start, end = _unsorted.popleft()
        except IndexError:  # another thread took the last one
            break
        draws = _by_seed.pop(drawn, [])
        _by_seed[drawn] = [*draws[-_DRAWS_KEPT:], (start, end)]
        if len(_by_seed) > _SEEDS_KEPT:
            _by_seed.popitem(last=False)
    return _by_seed.get(seed, ())


def _node_drew(seed: int) -> bool:
    draws, running = _draws_of(seed), private.running_node()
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


def _check_in_checkpoints(seed: int) -> None:
    running, repeated, recomputation = _regions_now()
    if repeated is not None:
        right = seed == next(_still_to_repeat.setdefault(recomputation, iter(repeated.seeds)), None)
    else:
        right = not private.in_backward() or _node_drew(seed)
    if not right:
        raise RuntimeError(
            "isodrop cannot recompute this mask: the forward pass had another key, or none. "
            "A checkpoint must restore the CPU generator (preserve_rng_state=True), and no other "
            "thread may draw from it meanwhile. Where backward draws for another reason, as "
            "with torch.cond or in a gradient hook, give the call a key"
        )
    for region in running:
        region.seeds.append(seed)


def check_seed(seed: int) -> None:
    """Notes a seed from PyTorch's generator, or refuses one that forward did not draw here."""
    if private.may_be_checkpointed():
        _check_in_checkpoints(seed)
    start = _thread.previous_draw
    end = _thread.previous_draw = private.next_node_number()
    _unsorted.append((seed, start, end))


def check_key(key: tuple[int, ...]) -> None:
    """Notes a key that the caller gave, or refuses one that forward did not use here."""
    if private.tangents_are_visible() and not private.may_be_checkpointed():
        return
    repeated = _regions_now()[1]
    if repeated is None and (node := private.recomputing_checkpoint()) is not None:
        repeated = _regions.get(node)
    if repeated is not None and repeated.keys and key not in repeated.keys:
        raise RuntimeError(
            "isodrop cannot recompute this mask: the forward pass had another Key. Make the Key "
            "outside the checkpointed function, and pass it as an argument"
        )
    for checkpoint, _ in private.open_checkpoints():
        _regions.setdefault(checkpoint, _Region()).keys.add(key)


def check_unchanged(tensor: Tensor) -> None:
    """Notes a tensor of keys or ids, or refuses one that has been written since forward read it."""
    if tensor.is_inference():
        return
    base, version = private.base_and_version(tensor)
    use = _uses.get(base) or _uses.setdefault(base, _Use(version))
    if use.version != version:
        use.version, use.outdated = version, use.latest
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
