"""The mode in which a converted module's forward runs."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint

from ... import _torch_private as private
from . import checkpoints, local_shards
from .replacements import REPLACEMENTS
from .state import Site

# The compiler of PyTorch 2.11 cannot trace this method under a mode, and that of 2.16 does not find
# it among a dictionary's keys.
_UNFLATTEN = torch.Tensor.unflatten


class Scope(TorchFunctionMode):
    """Replaces PyTorch's random functions with draws in the name of one module."""

    def __init__(self, site: Site, regions: tuple[checkpoints.Region, ...] = ()) -> None:
        self.site = site
        self.regions = regions
        self.batch_axis = site.batch_axis
        self.sees_every_call = site.run.tensor_parallel

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        # Every operation of the model comes through here.
        if func is _UNFLATTEN and torch.compiler.is_compiling():
            func = torch.unflatten
        if func in _REPLACEMENTS or self.sees_every_call:
            return self._call(func, args, kwargs or {})
        return func(*args, **kwargs) if kwargs else func(*args)

    def _call(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if func is private.traced_region:  # 2.11 does not find it among a dictionary's keys
            return _traced_region(self, *args, **kwargs)
        result = NotImplemented
        if func in _REPLACEMENTS:
            result = _REPLACEMENTS[func](self, *args, **kwargs)
        if result is NotImplemented:
            result = func(*args, **kwargs)
        if self.site.run.tensor_parallel and not torch.compiler.is_compiling():
            local_shards.pass_on(func, (*args, *kwargs.values()), result)
        return result

    def again(self) -> contextlib.AbstractContextManager[None]:
        return entered(self.site)


def traced(site: Site) -> Scope:
    """A Scope for code that is being compiled."""
    scope = Scope(site)
    scope.sees_every_call = True
    return scope


@private.never_compiled
def enter(site: Site) -> Scope | None:
    """Begins a Scope in place of the caller's, as each one on the stack slows every operation."""
    scope = Scope(site, checkpoints.open_regions())
    outer = private.pop_function_mode(Scope)
    private.push_function_mode(scope)
    return outer


@private.never_compiled
def leave(outer: Scope | None) -> None:
    private.pop_function_mode(Scope)
    if outer is not None:
        private.push_function_mode(outer)


@contextlib.contextmanager
def entered(site: Site) -> Iterator[None]:
    outer = enter(site)
    try:
        yield
    finally:
        leave(outer)


def _multi_head_attention(scope: Scope, *args: Any, **kwargs: Any) -> Any:
    """A mode is off within the call that it handles, so this one gets a Scope of its own."""
    inner = Scope(scope.site, scope.regions)
    inner.batch_axis = None if scope.batch_axis is None else 0
    with inner:
        return private.multi_head_attention(*args, **kwargs)


def _traced_checkpoint(scope: Scope, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The compiler hands a whole checkpoint to the mode, which is then off within it."""
    if not torch.compiler.is_compiling():
        return NotImplemented

    def in_scope(*args: Any, **kwargs: Any) -> Any:
        with traced(scope.site):
            return function(*args, **kwargs)

    return checkpoint(in_scope, *args, **kwargs)


def _traced_region(scope: Scope, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The mode would be off within a nested_compile_region too, so it is traced as a plain call."""
    with traced(scope.site):
        return function(*args, **kwargs)


_REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    **REPLACEMENTS,
    F.multi_head_attention_forward: _multi_head_attention,
    checkpoint: _traced_checkpoint,
    private.traced_checkpoint: _traced_checkpoint,
    private.traced_region: _traced_region,
}
