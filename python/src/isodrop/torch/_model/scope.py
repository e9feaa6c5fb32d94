"""The forward of a converted module, and the Scope in which PyTorch's random functions are ours.

A Scope notices those functions in one of two ways, and both lead to the same rules.

- As a function mode it sees every call, also in compiled code, but slows each operation.
- With a dispatch key that only the random operators implement, other operations lose no time. But
  the key misses the calls of compiled code, and cannot tell the model's own calls from those
  within a TorchScript function or a custom operator.

So a module's first pass has the mode. If that shows that the key would see the same calls, the
module is trusted, and later passes have the key.
"""

import inspect
import sys
import types
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode, has_torch_function
from torch.utils.checkpoint import checkpoint

from ..._compat import arrays, compiling, converting, eager
from ..._libraries.pytorch import is_capturing
from .. import _replay
from .._draw import thread
from . import generators, inputs, local_shards, twins
from .rules import RULES, Rule
from .state import Run, Site, site_of

# The compiler of PyTorch 2.11 cannot trace this method under a mode, and that of 2.16 does not find
# it among a dictionary's keys.
_UNFLATTEN = torch.Tensor.unflatten

_DROPOUT, _RULE_OF_DROPOUT = inspect.unwrap(F.dropout), RULES["dropout"]
_ATTENTION = torch.ops.aten.scaled_dot_product_attention.default  # its function is quicker to call


def scoped_forward(
    original: Any, may_draw: bool, is_users_code: bool, catch_up: Callable[[Any], object]
) -> Callable[..., Any]:
    """A forward that runs original.forward in a Scope.

    torch.compile counts recompilations for each code object, so no two classes may share one. That
    is why each gets a copy of this code, and why no helper stands between it and the original.
    """
    # The commonest layer goes straight to its rule, unless a library has replaced its code.
    known = original.forward
    is_pytorchs = getattr(known, "__globals__", None) is vars(torch.nn.modules.dropout)
    is_dropout = is_pytorchs and known is torch.nn.Dropout.forward

    def forward(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        site: Site | None = getattr(self, "_isodrop", None)
        # As a rule, this module needs no Scope of its own, and puts its Site into the running one.
        if (
            self.training
            and not is_dynamo_compiling()
            and (scope := thread.scope) is not None
            and site is not None
            and site.shares is scope.shared_by
            and eager.is_ordinary()
        ):
            outer = scope.site
            try:
                scope.site = site
                is_as_known = is_dropout and original.forward is known and F.dropout is _DROPOUT
                if is_as_known and len(args) == 1 and 0 <= self.p <= 1:
                    return _RULE_OF_DROPOUT(scope, args[0], self.p, True, self.inplace)
                return original.forward(self, *args, **kwargs)
            finally:
                scope.site = outer

        is_compiling = torch.compiler.is_compiling()
        if not self.training:
            if not is_compiling and (own := site_of(self)) and own.is_root and not own.run.has_seed:
                twins.note_evaluation(own.run)
            return original.forward(self, *args, **kwargs)
        if site is None or (site.is_added and (around := _running()) and around.lends_name):
            return original.forward(self, *args, **kwargs)
        if site.is_root:
            if not is_compiling and (not may_draw or site.run.batch is None):
                catch_up(self)  # finds added layers that no Scope and no set_batch has seen
            inputs.check(site, (args, kwargs))
        elif is_compiling and is_users_code and _running() is None:
            inputs.check(site, (args, kwargs))  # in eager mode, _enter sees such a call
        if not may_draw and not site.run.tensor_parallel:
            return original.forward(self, *args, **kwargs)
        scope = Scope(site, lends_name=may_draw and not site.is_added)
        if is_compiling:
            with scope:
                return original.forward(self, *args, **kwargs)
        try:
            _enter(scope, (*args, *kwargs.values()))
            result = original.forward(self, *args, **kwargs)
            _leave(scope, True)
        except BaseException:
            _leave(scope, False)
            raise
        return result

    code = forward.__code__.replace(co_qualname=f"{original.__qualname__}.forward")
    return types.FunctionType(code, globals(), closure=forward.__closure__)


class Scope(TorchFunctionMode):
    """Replaces PyTorch's random functions with draws in the name of one module."""

    has_key = False
    """Whether it has the dispatch key. It is then not on the stack of modes."""
    shared_by: Run | bool = False
    """The conversion, if any, whose modules may put their Site into this Scope.

    Otherwise False. None would equal the Site.shares of every module that may not."""
    is_over = False
    """PyTorch takes a mode off its stack while the mode handles a call. After Ctrl-C, it may put
    the mode back at any later time. So a Scope does nothing once its forward is over."""
    trial: "_Trial | None" = None
    # What _enter has changed, if anything: the state of the key, and the mode that this replaces.
    key_was_on: bool | None = None
    replaced: "Scope | None" = None
    backward_pass = -1

    def __init__(self, site: Site, lends_name: bool) -> None:
        self.site, self.batch_axis = site, site.batch_axis
        self.is_traced = torch.compiler.is_compiling()
        self.outer: Scope | None = None if self.is_traced else thread.scope
        # Whether a module that was added after convert draws in this name, if it is called here.
        self.lends_name = lends_name

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_compiling():
            if not self.is_traced:
                _note_compiled_code()
            func = torch.unflatten if func is _UNFLATTEN else func
            is_region = func is compiling.traced_region
            if is_region or func is compiling.traced_checkpoint or func is checkpoint:
                return _traced_within(self, is_region, *args, **kwargs)
        elif not (self.site.run.tensor_parallel or func in _BY_FUNCTION):
            return func(*args, **kwargs)
        if self.is_over:
            return func(*args, **kwargs)
        result, is_eager = NotImplemented, not torch.compiler.is_compiling()
        if func in _BY_FUNCTION:
            if is_eager and any(kind is not torch.Tensor for kind in types):
                self.site.run.needs_mode = True  # a subclass may call other operators in its place
            result = _BY_FUNCTION[func](self, *args, **kwargs)
        if result is NotImplemented:
            result = func(*args, **kwargs)
        if is_eager and self.site.run.tensor_parallel:
            local_shards.pass_on(func, (*args, *kwargs.values()), result)
        return result

    def is_listening(self) -> bool:
        """Whether calls come by the key. As with a mode, those of a backward pass in it do not."""
        return self.has_key and self.backward_pass == arrays.current_pass()

    @converting.never_compiled
    def take_over(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """For a function of isodrop.torch, which the key cannot see."""
        result = _BY_FUNCTION[function](self, *args, **kwargs)
        try:
            thread.scope = None
            return function(*args, **kwargs) if result is NotImplemented else result
        finally:
            thread.scope = self

    def for_later(self) -> Callable[..., Any]:
        """What calls a function, with its arguments, as a part of this module's forward."""
        site, lends_name = self.site, self.lends_name
        return lambda *args, **kwargs: _within(Scope(site, lends_name), *args, **kwargs)


# ---- Entering and leaving


def _running() -> Scope | None:
    """That of the innermost forward that has one. Compiled code may ask too."""
    scopes = [m for m in converting.function_modes() if isinstance(m, Scope) and not m.is_over]
    if scopes or torch.compiler.is_compiling():
        return scopes[-1] if scopes else None
    scope: Scope | None = thread.scope
    return scope if scope is not None and scope.is_listening() else None


def _innermost_mode() -> Scope | None:
    """The innermost mode, if it is a Scope, after those that are over have been taken off."""
    while (modes := converting.function_modes()) and isinstance(mode := modes[-1], Scope):
        if not mode.is_over:
            return mode
        converting.pop_function_mode()
    return None


@eager.never_a_frame
def _enter(scope: Scope, args: tuple[Any, ...] | None = None) -> None:
    """The arguments are those of the module, or None if the Scope is for a part of its forward."""
    site = scope.site
    # Another mode, or an fx proxy, would get each call before the key does.
    is_overridden = has_torch_function((None, *(args or ())))
    may_have_key = site.is_trusted and not (site.run.needs_mode or is_overridden)
    around = _running()
    _replay.note_enclosing(around)
    if around is None and args is not None and not site.is_root:
        inputs.check(site, args)
    thread.scope = scope
    # make_fx can record an operator before the key sees it.
    has_key = may_have_key and (around.has_key if around else not arrays.operators_are_watched())
    scope.key_was_on, scope.backward_pass = converting.key_is_on(), arrays.current_pass()
    converting.switch_key(bool(has_key))
    if has_key:
        scope.has_key = True
        scope.shared_by = site.batch_axis == 0 and scope.lends_name and site.run
        return
    if around is None or around.has_key:
        _follow_patches()
        is_open = args is not None and not (site.run.needs_mode or site.batch_axis)
        is_watched = arrays.operators_are_watched() or eager.in_transform()
        if is_open and not (is_watched or _replay.is_recomputing() or is_capturing()):
            scope.trial = _Trial()
    else:
        scope.trial = around.trial
    # Each mode on the stack slows every operation, so this one takes the place of its caller's.
    scope.replaced = _innermost_mode()
    if scope.replaced is not None:
        converting.pop_function_mode()
    converting.push_function_mode(scope)


@eager.never_a_frame
def _leave(scope: Scope, has_finished: bool) -> None:
    """Undoes as much of _enter as has happened, also if an earlier call was interrupted.

    Call it at the end of a try block and again in its handler. Ctrl-C could cut a finally short.
    """
    scope.is_over, scope.has_key, scope.shared_by, thread.scope = True, False, False, scope.outer
    if scope.key_was_on is None:
        return
    converting.switch_key(scope.key_was_on)
    if _innermost_mode() is not scope.replaced and scope.replaced is not None:
        converting.push_function_mode(scope.replaced)
    if scope.trial is not None and has_finished:
        scope.trial.note_finished(scope)


def _within(scope: Scope, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    try:
        _enter(scope)
        result = function(*args, **kwargs)
        _leave(scope, False)
    except BaseException:
        _leave(scope, False)
        raise
    return result


class _Trial:
    """A pass with the mode, which finds out whether its modules can do with the key.

    They can if the pass has left no draw to PyTorch, which shows in its generators.
    """

    def __init__(self) -> None:
        self.sites, self.generators = set[Site](), generators.own_state()

    def note_finished(self, scope: Scope) -> None:
        self.sites.add(scope.site)
        if scope.outer is None or scope.outer.trial is not self:
            needs_mode = scope.site.run.needs_mode or self.generators != generators.own_state()
            for site in self.sites:
                site.run.needs_mode |= needs_mode
                # dropout1d and MultiheadAttention move the batch to axis 0 before the key sees it.
                site.is_trusted = not site.batch_axis
                if site.batch_axis == 0 and not (site.is_root or site.is_added):
                    site.shares = site.run


# ---- The mode


@eager.run_while_tracing
def _note_compiled_code() -> bool:
    """Compiled code within an eager module can see only a mode."""
    if thread.scope is not None:
        thread.scope.site.run.needs_mode = True
    return True


def _follow_patches() -> None:
    """A function of torch.nn.functional tells a mode that it is whatever now has its name there,
    which may be another library's wrapper around it."""
    for name, rule in _BY_NAME.items():
        _BY_FUNCTION.setdefault(getattr(F, name), rule)


def _multi_head_attention(scope: Scope, *args: Any, **kwargs: Any) -> Any:
    """A mode is off within the call that it handles, so this one gets a Scope of its own."""
    inner = Scope(scope.site, True)
    inner.batch_axis = None if scope.batch_axis is None else 0
    if not inner.is_traced:
        return _within(inner, converting.multi_head_attention, *args, **kwargs)
    with inner:
        return converting.multi_head_attention(*args, **kwargs)


def _traced_within(
    scope: Scope, is_region: bool, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """The compiler hands the mode a whole checkpoint or nested_compile_region, within which the
    mode would be off. The region is traced as a plain call."""

    def in_scope(*args: Any, **kwargs: Any) -> Any:
        with Scope(scope.site, scope.lends_name):
            return function(*args, **kwargs)

    return in_scope(*args, **kwargs) if is_region else checkpoint(in_scope, *args, **kwargs)


_BY_NAME = {name: rule for name, rule in RULES.items() if isinstance(name, str)}
_BY_NAME["multi_head_attention_forward"] = _multi_head_attention
_BY_FUNCTION = {f: rule for f, rule in RULES.items() if not isinstance(f, str | type(_ATTENTION))}
_follow_patches()
if compiling:
    compiling.reveal_builtins(_BY_FUNCTION)


# ---- The key


@eager.never_a_frame
def _on_key(operator: Any, rule: Rule, /, *args: Any, **kwargs: Any) -> Any:
    """With no rule, an operator runs with the key off: a mode would not see the calls within it."""
    scope = thread.scope
    if scope is not None and scope.is_listening():
        if not (arrays.dispatch_modes() and compiling and compiling.is_being_compiled()):
            if (result := rule(scope, *args, **kwargs)) is not NotImplemented:
                return result
        elif operator in RULES and generators.is_random(operator, args, kwargs):
            # Compiled code that the module's first pass did not have. This once it runs eagerly.
            scope.site.run.needs_mode = True
            raise compiling.GraphBreak(operator)
    try:
        converting.switch_key(False)
        return (eager.attention if operator is _ATTENTION else operator)(*args, **kwargs)
    finally:
        converting.switch_key(True)


def _no_rule(operator: Any, scope: Scope, /, *args: Any, **kwargs: Any) -> Any:
    """With a causal bias or nested tensors, PyTorch goes past the operator that has our rule."""
    caller = sys._getframe(3).f_globals.get("__name__", "")  # past _on_key and torch.ops
    is_past = caller.startswith(("torch.nn.attention", "torch.nested"))
    if is_past and generators.is_random(operator, args, kwargs):
        scope.site.run.needs_mode = True
        raise RuntimeError(
            f"{scope.site} has attention of a kind that its first pass lacked, and isodrop noticed "
            "too late. It will take it over from now on: call set_batch, and run this pass again"
        )
    return NotImplemented


converting.intercept(lambda f: partial(_on_key, f, RULES.get(f) or partial(_no_rule, f)))
