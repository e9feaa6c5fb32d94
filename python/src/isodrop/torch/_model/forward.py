"""The forward of a converted module."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.nn import functional as F

from ..._compat import compiling, converting, eager
from .._draw import thread
from . import inputs, tracing, twins, watching
from .rules import RULES
from .running import Scope, enter, finish, running, watched
from .state import Site, site_of

_DROPOUT, _RULE_OF_DROPOUT = inspect.unwrap(F.dropout), RULES["dropout"]


@converting.never_compiled
def _eagerly(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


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
        # A layer of known_layers.py needs a Watch in every pass, which compiled code cannot have.
        uses_numpy = site is not None and site.numpy_use and (self.training or running())
        if uses_numpy and is_dynamo_compiling():
            return _eagerly(forward, self, *args, **kwargs)
        if not self.training:
            if uses_numpy and site is not None and not is_compiling:
                call = functools.partial(original.forward, self, *args, **kwargs)
                return watched(site, self, call)
            if not is_compiling and (own := site_of(self)) and own.is_root and not own.run.has_seed:
                twins.note_evaluation(own.run)
            return original.forward(self, *args, **kwargs)
        if site is None or (site.is_added and (around := running()) and around.lends_name):
            return original.forward(self, *args, **kwargs)
        if site.is_root:
            if not is_compiling and (not may_draw or site.run.batch is None):
                catch_up(self)  # finds added layers that no Scope and no set_batch has seen
            inputs.check(site, (args, kwargs))
        elif (
            is_compiling
            and is_users_code
            and ((around := running()) is None or around.site.is_scope)
        ):
            inputs.check(site, (args, kwargs))  # in eager mode, enter sees such a call
        # A container draws nothing itself, but the hooks of its layers may.
        if not (may_draw or site.is_root or site.run.tensor_parallel):
            return original.forward(self, *args, **kwargs)
        scope = Scope(site, may_draw and not site.is_added, is_users_code)
        if is_compiling:
            # What the graph has drawn so far belongs to the Scope around this one, if any.
            if (draw := tracing.unseen_draw()) and (around := running()):
                tracing.refuse(around.site.handle, draw)
            if site.is_root:
                tracing.before_pass()
            with scope:
                result = original.forward(self, *args, **kwargs)
            scope.check_trace()
            if site.is_root and tracing.after_pass():
                watching.end_in_graph(compiling.in_order(), site.handle)
            return result
        try:
            enter(scope, self, (*args, *kwargs.values()))
            result = original.forward(self, *args, **kwargs)
            finish(scope, True)
        except BaseException:
            finish(scope, False)
            raise
        return result

    code = forward.__code__.replace(co_qualname=f"{original.__qualname__}.forward")
    return types.FunctionType(code, globals(), closure=forward.__closure__)
