"""Gives a checkpoint's recomputation what its forward pass drew.

Neither the current batch nor a generator's state can tell which forward pass is being repeated. So
each checkpoint that is open during a draw has its function replaced with a Region, which logs the
draws and hands them out again. The log is freed with the checkpoint. A draw within backward that no
Region serves is an error, so that an unknown kind of recomputation cannot give a wrong gradient.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sized
from typing import Any, Protocol, TypeVar

from ... import _torch_private as private
from .state import Site

Value = TypeVar("Value")


class Enclosing(Protocol):
    """A module's forward that is running."""

    site: Site
    batch_axis: int | None
    regions: tuple["Region", ...]
    """Those that were open when it began."""

    def again(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls the function as a part of that forward."""


class Region:
    """Stands in for the function that a checkpoint calls to recompute."""

    def __init__(self, function: Callable[..., Any], saved: Sized) -> None:
        self.function = function
        self.saved = saved
        # Each draw, with the number of tensors that the checkpoint had saved before it.
        self.log: defaultdict[Hashable, list[tuple[Any, int]]] = defaultdict(list)
        # The forward that called checkpoint, if the function's own code draws in that one's name.
        self.enclosing: Enclosing | None = None

    @private.never_compiled
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        outer = _thread.left, _thread.outside
        left = {subject: deque(values) for subject, values in self.log.items()}
        try:
            _thread.left, _thread.outside = left, ()
            _thread.outside = open_regions()
            if self.enclosing:
                result = self.enclosing.again(self.function, *args, **kwargs)
            else:
                result = self.function(*args, **kwargs)
        except private.StoppedEarly:
            if any(at < len(self.saved) for draws in left.values() for _, at in draws):
                raise RuntimeError(f"a checkpoint drew fewer masks {_DIFFERS}") from None
            raise
        finally:
            _thread.left, _thread.outside = outer
        if any(left.values()):
            raise RuntimeError(f"a checkpoint drew fewer masks {_DIFFERS}")
        return result


_DIFFERS = (
    "than in its forward pass, so its gradient would be wrong. It must run the same code, with its "
    "modules still in training mode"
)


class _Thread(threading.local):
    # During a recomputation: the draws still to come, and the regions that were open before it.
    left: dict[Hashable, deque[tuple[Any, int]]] | None = None
    outside: tuple[Region, ...] = ()


_thread = _Thread()


def open_regions() -> tuple[Region, ...]:
    regions = []
    for holder, attribute in private.open_checkpoints():
        region = getattr(holder, attribute)
        if not isinstance(region, Region):
            region = Region(region, private.saved_by(holder))
            setattr(holder, attribute, region)
        if region not in _thread.outside:
            regions.append(region)
    return tuple(regions)


def is_recomputing() -> bool:
    return _thread.left is not None or private.in_backward()


def remembered(
    site: Site, topic: str, make: Callable[[], Value], enclosing: Enclosing | None
) -> Value:
    """make() in a forward pass, and that pass's result in its recomputations."""
    if _thread.left is not None:
        values = _thread.left.get((site, topic))
        if not values:
            raise RuntimeError(f"in a checkpoint, {site} drew more masks {_DIFFERS}")
        value: Value = values.popleft()[0]
    elif private.in_backward():
        raise RuntimeError(
            f"{site} is run within backward, and isodrop cannot tell which forward pass that "
            "repeats. Recompute with torch.utils.checkpoint"
        )
    else:
        value = make()
    for region in open_regions():
        region.log[site, topic].append((value, len(region.saved)))
        if enclosing is not None and region not in enclosing.regions:
            region.enclosing = enclosing
    return value
