"""The Scope, which intercepts PyTorch's random functions in a module's forward or a user's scope.

A Scope can intercept them in two ways, and both lead to the same rules.

- By a dispatch key that only the random operators implement. The key is always on in eager mode,
  and costs the other operators nothing. But it misses the calls of compiled code. It must also
  look at the callers to tell a module's own dropout, which is a mask, from dropout within a
  TorchScript function or a custom operator, which counts as noise.
- As a torch function mode. The mode sees every call, also in compiled code, but slows them all.

So a module's first pass uses both. If that pass shows that the key alone would see the same calls,
the module is marked as trusted, and its later passes use only the key.

A resumed run makes a first pass where the whole run made a later one, so the two ways must count
each call alike. A pass with the mode therefore also asks what the key would make of each call, and
refuses the call if they disagree.
"""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import FunctionType
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode, has_torch_function
from torch.utils.checkpoint import checkpoint

from ..._compat import arrays, compiling, converting, eager, filling
from ..._libraries.pytorch import is_capturing
from .. import _replay
from .._draw import thread
from . import checks, dispatching, initialization, inputs, local_shards, tracing, watching
from .places import Rows
from .rules import RULES
from .state import MASKS, NOISE, Site

# The compiler of PyTorch 2.11 cannot trace this method under a mode, and that of 2.16 does not find
# it among a dictionary's keys.
_UNFLATTEN = torch.Tensor.unflatten

_FILE_OF_FORWARD = os.path.join(os.path.dirname(__file__), "forward.py")

# Following the samples through each call is slow. A scope may hold a whole generate, where every
# token repeats the same calls, so it stops following after this many calls without gradients.
_MOST_CALLS_FOLLOWED_IN_A_SCOPE = 5000


class Scope(TorchFunctionMode):
    """Replaces PyTorch's random functions with draws in the name of one Site."""

    ends_in_features = False
    has_key = False
    """Whether it has only the dispatch key. It is then not on the stack of modes."""
    shared_by: object = False
    """An inner module whose Site.shares is this object opens no Scope of its own. It only sets this
    Scope's site while it runs. The default is False, since a Site.shares of None must not match."""
    is_over = False
    """PyTorch takes a mode off its stack while the mode handles a call. After Ctrl-C, it may put
    the mode back at any later time. So a Scope does nothing once its forward is over."""
    trial: "_Trial | None" = None
    # rows follows the samples through each call, and watch notices draws from global generators.
    # Either may belong to an outer Scope: only the Scope that began one ends it.
    rows: Rows | None = None
    watch: watching.Watch | None = None
    has_begun_rows = has_begun_watch = False
    calls_without_gradients = 0
    # What finish must restore: whether the key was on, and the mode that enter took off the stack.
    key_was_on: bool | None = None
    replaced: "Scope | None" = None
    backward_pass = -1
    modes_around: Sequence[object] = ()

    def __init__(self, site: Site, lends_name: bool, is_users_code: bool = False) -> None:
        self.site, self.batch_axis = site, site.batch_axis
        self.counter = NOISE if site.is_scope else MASKS
        # Whether compiled code has made it. After a graph break, such a Scope gets eager calls too.
        self.is_traced = torch.compiler.is_compiling()
        self.outer: Scope | None = None if self.is_traced else thread.scope
        # lends_name: a module that was added after convert, and is called within this Scope, draws
        # under this Site's name. is_users_code: the forward is not one of PyTorch's own.
        self.lends_name, self.is_users_code = lends_name, is_users_code

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        is_eager = not torch.compiler.is_compiling()
        if not is_eager:
            if not self.is_traced:
                _note_compiled_code()
            func = torch.unflatten if func is _UNFLATTEN else func
            is_region = func is compiling.traced_region
            if is_region or func is compiling.traced_checkpoint or func is checkpoint:
                return _traced_within(self, is_region, *args, **kwargs)
        elif not (
            self.is_traced or self.rows or self.site.run.tensor_parallel or func in _BY_FUNCTION
        ):
            return func(*args, **kwargs)
        if self.is_over or (is_eager and self.is_traced and _is_abandoned(self)):
            return func(*args, **kwargs)
        result = NotImplemented
        if func in _BY_FUNCTION:
            # A subclass may call other operators in its place.
            if is_eager and any(kind is not torch.Tensor for kind in types):
                self.site.run.needs_mode = True
            rule = _BY_FUNCTION[func]
            # A function that is written in Python shows on the stack, so only the others could be
            # mistaken for a call from TorchScript.
            if is_eager and not isinstance(func, FunctionType):
                result = dispatching.by_mask_rule(self, rule, func, args, kwargs, is_noise=False)
            else:
                result = rule(self, *args, **kwargs)
        if result is NotImplemented and not is_eager:
            self.check_trace()
            result = dispatching.on_function(self, func, args, kwargs)
        elif result is NotImplemented and self.is_traced:
            result = _after_graph_break(self, func, args, kwargs)
        if result is NotImplemented:
            result = func(*args, **kwargs)
        if is_eager and self.site.run.tensor_parallel:
            local_shards.pass_on(func, (*args, *kwargs.values()), result)
        if is_eager and self.rows:
            self._follow(self.rows, func, args, kwargs, result)
        return result

    def check_trace(self) -> None:
        """Refuses any draw that the compiler has traced without showing it to a Scope."""
        if draw := tracing.unseen_draw():
            tracing.refuse(self.site.handle, draw)

    @eager.never_a_frame
    def _follow(self, rows: Rows, *call: Any) -> None:
        self.calls_without_gradients += self.site.is_scope and not torch.is_grad_enabled()
        is_long = self.calls_without_gradients > _MOST_CALLS_FOLLOWED_IN_A_SCOPE
        if is_long and not any(self.site.checks_left.values()):
            self.rows = None
        else:
            checks.after_call(rows, *call)

    def is_open(self) -> bool:
        """Whether it intercepts calls now. Like a mode, it skips a backward pass within it."""
        return not self.is_over and self.backward_pass == arrays.current_pass()

    def is_listening(self) -> bool:
        """Whether it is open, and intercepts by the dispatch key alone."""
        return self.has_key and self.backward_pass == arrays.current_pass()

    @converting.never_compiled
    def take_over(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Applies the rule for a function of isodrop.torch, which the dispatch key cannot see."""
        result = _BY_FUNCTION[function](self, *args, **kwargs)
        try:
            thread.scope = None
            return function(*args, **kwargs) if result is NotImplemented else result
        finally:
            thread.scope = self

    def for_later(self) -> Callable[..., Any]:
        """Returns call(function, *args), which runs a function as if within this forward."""
        site, lends_name, picked = self.site, self.lends_name, self.site.run.picked

        def call(*args: Any, **kwargs: Any) -> Any:
            outer = site.run.picked
            try:
                site.run.picked = picked
                with hooks(site):
                    return _within(Scope(site, lends_name), *args, **kwargs)
            finally:
                site.run.picked = outer

        return call


# ---- Entering and leaving


def hooks(site: Site) -> contextlib.AbstractContextManager[None]:
    """Replaces trunc_normal_ within a user's scope. For a module's Site it does nothing."""
    hook = initialization.trunc_normal
    return filling.trunc_normal_hooked(hook) if site.is_scope else contextlib.nullcontext()


def running() -> Scope | None:
    """The innermost open Scope, if any. Compiled code may call this too."""
    scopes = [m for m in converting.function_modes() if isinstance(m, Scope) and not m.is_over]
    if scopes and (torch.compiler.is_compiling() or scopes[-1].is_traced):
        return scopes[-1]
    scope: Scope | None = None if torch.compiler.is_compiling() else thread.scope
    return scope if scope is not None and scope.is_open() else None


@eager.never_a_frame
def _is_abandoned(traced: Scope) -> bool:
    """Whether the forward that made this Scope has raised and gone.

    Compiled code leaves its modes on the stack if it raises after a graph break.
    """
    frame: Any = sys._getframe()
    while frame is not None and frame.f_code.co_filename != _FILE_OF_FORWARD:
        frame = frame.f_back
    traced.is_over |= frame is None and not arrays.in_backward()
    return traced.is_over


def innermost_mode() -> Scope | None:
    """Pops the Scopes that are over off the stack of modes. Returns its top, if that is a Scope."""
    while (modes := converting.function_modes()) and isinstance(mode := modes[-1], Scope):
        if not (mode.is_over or (mode.is_traced and _is_abandoned(mode))):
            return mode
        converting.pop_function_mode()
    return None


@eager.never_a_frame
def enter(
    scope: Scope, module: nn.Module | None = None, args: tuple[Any, ...] | None = None
) -> None:
    """Opens a Scope. args are the module's, or None if the Scope covers a part of its forward."""
    site = scope.site
    # Another mode, or an fx proxy, would get each call before the key does.
    is_overridden = has_torch_function((None, *(args or ())))
    mode, around = innermost_mode(), running()
    _replay.note_enclosing(around)
    if module is not None and not site.is_root and (around is None or around.site.is_scope):
        inputs.check(site, args)
    is_special = _replay.is_recomputing() or is_capturing() or eager.in_transform()
    is_forward = args is not None and not is_special
    if around is not None and around.site.run is site.run:
        scope.rows = None if around.is_traced else around.rows
    elif is_forward and (site.checks_made != site.run.checks_wanted or thread.audit):
        _begin_rows(scope, module, args)
    scope.watch = _outer_watch(site, scope.outer)
    if is_forward and watching.needs_own(site, scope.watch, scope.is_users_code):
        scope.watch, scope.has_begun_watch = watching.Watch(site, scope.watch, module), True

    thread.scope = scope
    may_have_key = site.is_trusted and not (site.run.needs_mode or is_overridden or scope.rows)
    # make_fx can record an operator before the key sees it.
    has_key = may_have_key and (around.has_key if around else not arrays.operators_are_watched())
    scope.key_was_on, scope.backward_pass = converting.key_is_on(), arrays.current_pass()
    converting.switch_key(True)
    if has_key:
        # repeats.py takes a shared Scope to mean that no rows or shards need following.
        scope.has_key = True
        scope.shared_by = scope.lends_name and site.group()
        return
    if around is None or around.has_key:
        _follow_patches()
        if is_forward and not (arrays.operators_are_watched() or site.run.needs_mode):
            scope.trial = _Trial()
    else:
        scope.trial = around.trial
    scope.modes_around = converting.function_modes()
    # Each mode on the stack slows every operation, so this one takes the place of its caller's.
    scope.replaced = mode
    if scope.replaced is not None:
        converting.pop_function_mode()
    converting.push_function_mode(scope)


def _begin_rows(scope: Scope, module: nn.Module | None, args: Any) -> None:
    """Starts to follow the samples. A batch of one needs no check: every row is that sample's."""
    batch, axis = scope.site.run.batch, scope.site.batch_axis
    if batch is None or batch.size < 2:
        return
    with eager.unobserved():
        rows = Rows(batch.size, axis if module is None else None)
        if module is not None:
            rows.begin(inputs.tensors_in(args), axis or 0, module.buffers())
    scope.rows, scope.has_begun_rows = rows, True


def _outer_watch(site: Site, outer: Scope | None) -> watching.Watch | None:
    if outer is not None:
        return outer.watch if outer.is_open() else None
    # In a compiled model, watching.begin_in_graph may have begun a Watch. A pass with no graph
    # break never ends that Watch, so it counts only while the model's Scope is among the modes.
    batch = site.run.batch
    if batch is None or batch.watch is None:
        return None
    sites = [mode.site for mode in converting.function_modes() if isinstance(mode, Scope)]
    return batch.watch if batch.watch.site in sites else None


@converting.never_compiled
def watched(site: Site, module: nn.Module, forward: Callable[[], Any]) -> Any:
    """Runs a layer of known_layers.py in eval mode, with a Watch of its own.

    The layer moves NumPy's generator, and the Watch around it would blame its own module for that.
    """
    outer = _outer_watch(site, thread.scope)
    if outer is None:
        return forward()
    watch = watching.Watch(site, outer, module)
    try:
        result = forward()
    except BaseException:
        watch.end(False)
        raise
    watch.end(True)
    return result


@eager.never_a_frame
def finish(scope: Scope, has_finished: bool) -> None:
    """Undoes as much of enter as has happened, also if an earlier call was interrupted.

    Call it at the end of a try block and again in its handler. Ctrl-C could cut a finally short.
    """
    scope.is_over, scope.has_key, scope.shared_by, thread.scope = True, False, False, scope.outer
    if scope.key_was_on is None:
        return
    converting.switch_key(scope.key_was_on)
    if innermost_mode() is not scope.replaced and scope.replaced is not None:
        converting.push_function_mode(scope.replaced)
    if scope.has_begun_watch and scope.watch is not None:
        scope.watch.end(has_finished)
    if not has_finished:
        return
    if scope.has_begun_rows:
        if scope.rows is not None:
            checks.after_pass(scope.rows)
        if thread.audit is None:  # an audit lists its faults, and training must still raise them
            _note_checked(scope.site)
    if scope.trial is not None:
        scope.trial.note_finished(scope)


def _note_checked(site: Site) -> None:
    if site.is_scope:
        site.checks_left = {line: max(left - 1, 0) for line, left in site.checks_left.items()}
    if not (site.is_scope and any(site.checks_left.values())):
        site.checks_made = site.run.checks_wanted


def end_out_of_turn(scope: Scope) -> bool:
    """Ends a Scope that is not the innermost, and says whether it was such a one.

    Ctrl-C or a suspended generator can leave a scope open until it is collected.
    """
    if thread.scope is scope or scope.is_over:
        return False
    scope.is_over, scope.has_key, inner = True, False, thread.scope
    while inner is not None and inner.outer is not scope:
        inner = inner.outer
    if inner is not None:
        inner.outer, inner.key_was_on = scope.outer, scope.key_was_on
        inner.replaced = scope.replaced if inner.replaced is scope else inner.replaced
    return True


def _within(scope: Scope, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    try:
        enter(scope)
        result = function(*args, **kwargs)
        finish(scope, False)
    except BaseException:
        finish(scope, False)
        raise
    return result


@contextlib.contextmanager
def unscoped() -> Iterator[None]:
    """Meanwhile, PyTorch's random functions are its own again."""
    scope, mode = thread.scope, innermost_mode()
    try:
        thread.scope = None
        if mode is not None:
            converting.pop_function_mode()
        yield
    finally:
        thread.scope = scope
        if mode is not None and innermost_mode() is not mode:
            converting.push_function_mode(mode)


def _end_all() -> None:
    """Ends every Scope after a fork, or all workers of a DataLoader would draw equal numbers."""
    while (scope := thread.scope) is not None:
        scope.is_over, scope.has_key, thread.scope = True, False, scope.outer
    innermost_mode()


os.register_at_fork(after_in_child=_end_all)


class _Trial:
    """A pass that uses the mode. When it finishes, it marks its modules as trusted.

    They then use the key alone, unless the pass has set their Run's needs_mode.
    """

    def __init__(self) -> None:
        self.sites = set[Site]()

    def note_finished(self, scope: Scope) -> None:
        # dropout1d and MultiheadAttention move the batch to axis 0 before the key sees it.
        is_container = scope.site.is_root and not scope.lends_name
        if is_container or not scope.site.batch_axis:
            self.sites.add(scope.site)
        if scope.outer is None or scope.outer.trial is not self:
            for site in self.sites:
                site.is_trusted = True
                if not (site.is_root or site.is_added):
                    site.shares = site.group() or None


# ---- The mode


@eager.run_while_tracing
def _note_compiled_code() -> bool:
    """Compiled code within an eager module can see only a mode."""
    if thread.scope is not None:
        thread.scope.site.run.needs_mode = True
    return True


@converting.never_compiled
def _after_graph_break(traced: Scope, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Runs an eager call with the dispatch key on, which a Scope made by compiled code lacks."""
    if thread.scope is not None and traced in thread.scope.modes_around:
        return NotImplemented  # the call is that of an inner Scope
    scope = Scope(traced.site, traced.lends_name)
    scope.modes_around = converting.function_modes()
    scope.batch_axis, scope.backward_pass = traced.batch_axis, arrays.current_pass()
    with converting.key_on():
        try:
            thread.scope = scope
            return function(*args, **kwargs)
        finally:
            thread.scope = scope.outer


def _follow_patches() -> None:
    """Enters other libraries' wrappers in the table of rules.

    If a library has replaced F.dropout with a wrapper, PyTorch reports each call to a mode as a
    call of that wrapper.
    """
    for name, rule in _BY_NAME.items():
        _BY_FUNCTION.setdefault(getattr(F, name), rule)


def _looked_into(function: Any, scope: Scope, /, *args: Any, **kwargs: Any) -> Any:
    """For a function that draws by calling others, such as gumbel_softmax.

    PyTorch turns a mode off within the call that it handles, so the function gets its own Scope.
    """
    inner = Scope(scope.site, True)
    if function is _MULTI_HEAD_ATTENTION:
        inner.batch_axis = None if scope.batch_axis is None else 0
    if not inner.is_traced:
        return _within(inner, function, *args, **kwargs)
    with inner:
        return function(*args, **kwargs)


def _traced_within(
    scope: Scope, is_region: bool, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """The compiler hands the mode a whole checkpoint or nested_compile_region, within which the
    mode would be off. The region is traced as a plain call."""

    def in_scope(*args: Any, **kwargs: Any) -> Any:
        with Scope(scope.site, scope.lends_name):
            return function(*args, **kwargs)

    return in_scope(*args, **kwargs) if is_region else checkpoint(in_scope, *args, **kwargs)


_MULTI_HEAD_ATTENTION = converting.showing_inner_calls("multi_head_attention_forward")
_BY_NAME = {name: rule for name, rule in RULES.items() if isinstance(name, str)}
_BY_NAME["multi_head_attention_forward"] = partial(_looked_into, _MULTI_HEAD_ATTENTION)
for _name in ("gumbel_softmax", "rrelu"):
    _BY_NAME[_name] = partial(_looked_into, converting.showing_inner_calls(_name))
_BY_FUNCTION = {f: rule for f, rule in RULES.items() if callable(f) and not hasattr(f, "tags")}
_follow_patches()
if compiling:
    compiling.reveal_builtins([*_BY_FUNCTION, *dispatching.FUNCTIONS])
