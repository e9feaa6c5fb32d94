"""The mode in which a converted module's forward runs."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint

from ... import _torch_private as private
from . import caching, checkpoints, local_shards
from .replacements import FUNCTIONAL, REPLACEMENTS
from .state import Site

# The compiler of PyTorch 2.11 cannot trace this method under a mode, and that of 2.16 does not find
# it among a dictionary's keys.
_UNFLATTEN = torch.Tensor.unflatten


class Scope(TorchFunctionMode):
    """Replaces PyTorch's random functions with draws in the name of one module."""

    def __init__(self, site: Site, lends_name: bool = True) -> None:
        self.site = site
        # Whether a module that was added after convert draws in this name, if it is called here.
        self.lends_name = lends_name
        self.regions: tuple[checkpoints.Region, ...] = ()
        self.batch_axis = site.batch_axis
        self.sees_every_call = site.run.tensor_parallel
        self.outer: Scope | None = None
        # PyTorch takes a mode off its stack while the mode handles a call. After Ctrl-C, it may put
        # the mode back at any later time. So a Scope does nothing once its forward is over.
        self.is_over = False

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        # Every operation of the model comes through here.
        if func is _UNFLATTEN and torch.compiler.is_compiling():
            func = torch.unflatten
        if (func in _REPLACEMENTS or self.sees_every_call) and not self.is_over:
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

    def again(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return _within(Scope(self.site, self.lends_name), function, *args, **kwargs)


def traced(site: Site, lends_name: bool) -> Scope:
    """A Scope for code that is being compiled."""
    scope = Scope(site, lends_name)
    scope.sees_every_call = True
    return scope


def running() -> Scope | None:
    """That of the innermost forward that has one. Compiled code may ask too."""
    scopes = [m for m in private.function_modes() if isinstance(m, Scope) and not m.is_over]
    return scopes[-1] if scopes else None


def _innermost() -> Scope | None:
    """The innermost mode, if it is a Scope, after those that are over have been taken off."""
    while isinstance(mode := private.innermost_function_mode(), Scope):
        if not mode.is_over:
            return mode
        private.pop_function_mode()
    return None


@private.never_compiled
def enter(scope: Scope, inputs: object = None) -> None:
    """Begins a Scope in place of the caller's, as each one on the stack slows every operation."""
    scope.regions, scope.outer = checkpoints.open_regions(), _innermost()
    if scope.outer is not None:
        private.pop_function_mode()
    elif inputs is not None:
        _follow_patches()
        if not scope.site.is_root and caching.matters(scope.site, torch.is_grad_enabled()):
            caching.note_call(scope.site, caching.comparable(inputs), torch.is_grad_enabled())
    private.push_function_mode(scope)


@private.never_compiled
def leave(scope: Scope) -> None:
    """Undoes as much of enter as has happened, also if an earlier call was interrupted.

    Call it at the end of a try block and again in its handler. Ctrl-C could cut a finally short.
    """
    scope.is_over = True
    if _innermost() is not scope.outer and scope.outer is not None:
        private.push_function_mode(scope.outer)


def _within(scope: Scope, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if torch.compiler.is_compiling():
        with scope:
            return function(*args, **kwargs)
    try:
        enter(scope)
        result = function(*args, **kwargs)
        leave(scope)
    except BaseException:
        leave(scope)
        raise
    return result


def _follow_patches() -> None:
    """A function of torch.nn.functional tells a mode that it is whatever now has its name there,
    which may be another library's wrapper around it."""
    for name, replacement in _FUNCTIONAL.items():
        _REPLACEMENTS.setdefault(getattr(F, name), replacement)


def _multi_head_attention(scope: Scope, *args: Any, **kwargs: Any) -> Any:
    """A mode is off within the call that it handles, so this one gets a Scope of its own."""
    inner = Scope(scope.site)
    inner.batch_axis = None if scope.batch_axis is None else 0
    return _within(inner, private.multi_head_attention, *args, **kwargs)


def _traced_checkpoint(scope: Scope, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The compiler hands a whole checkpoint to the mode, which is then off within it."""
    if not torch.compiler.is_compiling():
        return NotImplemented

    def in_scope(*args: Any, **kwargs: Any) -> Any:
        with traced(scope.site, scope.lends_name):
            return function(*args, **kwargs)

    return checkpoint(in_scope, *args, **kwargs)


def _traced_region(scope: Scope, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The mode would be off within a nested_compile_region too, so it is traced as a plain call."""
    with traced(scope.site, scope.lends_name):
        return function(*args, **kwargs)


_FUNCTIONAL: dict[str, Callable[..., Any]] = {
    **FUNCTIONAL,
    "multi_head_attention_forward": _multi_head_attention,
}
_REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    **REPLACEMENTS,
    F.multi_head_attention_forward: _multi_head_attention,
    checkpoint: _traced_checkpoint,
    private.traced_checkpoint: _traced_checkpoint,
    private.traced_region: _traced_region,
}
