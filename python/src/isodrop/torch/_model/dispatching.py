"""Hands a random operator, or a random function of compiled code, to its rule, or refuses it.

choices, distributions and recurrent are imported because that registers their rules.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import torch

from ..._compat import arrays, callers, compiling, converting, eager
from .. import _generator
from .._draw import thread
from . import checks, choices, distributions, functions, generators, noise, recurrent  # noqa: F401
from .rules import RULES
from .state import LAZY_WEIGHTS, MASKS, Noise, Running

aten = torch.ops.aten

_PACKAGE = __name__.rpartition(".")[0]

# _on_key calls eager.attention in place of this operator, since that is quicker.
_ATTENTION = aten.scaled_dot_product_attention.default

# With one of these keywords, torch.rand gives noise in any shape. Its operator gets the same
# arguments with or without them, so they are read from the caller's code.
_NOT_FOR_DROP_PATH = {"requires_grad", "layout", "pin_memory", "out"}

# Only functionalization makes these. They share a name with a function that has other arguments.
_INTERNAL = "normal.out", "bernoulli.Tensor_out", "bernoulli.float_out"


def noise_rule(operator: Any) -> Any:
    """The operator's rule in noise.RULES, or None if it has none."""
    name = operator.overloadpacket.__name__
    return None if operator.__name__ in _INTERNAL else noise.RULES.get(name)


# The name of the rule for each callable that a function mode may see in compiled code: a function
# of torch, a method of Tensor, or an operator that is called through torch.ops.
FUNCTIONS: dict[Any, str] = {
    getattr(owner, name): name
    for name in noise.RULES
    for owner in (torch, torch.Tensor, aten)
    if hasattr(owner, name)
} | {op: op.overloadpacket.__name__ for op in converting.random_operators() if noise_rule(op)}


def _refuse(scope: Running, name: str, has_rule: bool) -> None:
    if has_rule:
        remedy = "Leave the generator out. For a DataLoader that shuffles, use isodrop.torch.Loader"
        checks.refuse(scope.site, f"calls {name} with a generator of its own", remedy)
    else:
        remedy = "Use the public functions of torch and torch.nn.functional in its place"
        checks.refuse(scope.site, f"calls {name}, which isodrop cannot take over", remedy)


def on_function(scope: Running, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Applies the rule for a call in compiled code. Returns NotImplemented if it draws nothing."""
    if function not in FUNCTIONS:
        return NotImplemented
    name = FUNCTIONS[function]
    result = noise.call(scope, noise.RULES[name], args, kwargs)
    if result is not NotImplemented or not noise.has_generator(args, kwargs):
        return result
    _refuse(scope, name, True)
    # `leave` covers this call. Hide it from the Scopes of outer modules, which might refuse it.
    with converting.modes_off():
        return function(*args, **kwargs)


@eager.never_a_frame
def _on_key(operator: Any, mask_rule: Any, rule: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What PyTorch calls for a random operator while our dispatch key is on.

    If no rule takes the call, the operator runs with that key off, so that the operators within it
    are left to PyTorch too.
    """
    scope, result = thread.scope, NotImplemented
    if scope is not None and scope.is_open():
        if arrays.dispatch_modes() and _is_from_compiler():
            if (
                scope.has_key
                and (mask_rule or rule)
                and generators.is_random(operator, args, kwargs)
            ):
                # The compiler is tracing a random call, in a module whose first pass had no
                # compiled code and which therefore has no function mode. Break the graph, so that
                # the call runs eagerly this time, and use the mode from now on.
                scope.site.run.needs_mode = True
                raise compiling.GraphBreak(operator)
        else:
            is_for_masks = scope.has_key and mask_rule and not _is_hidden(scope, operator)
            if is_for_masks:
                result = mask_rule(scope, *args, **kwargs)
            if result is NotImplemented and (rule or not is_for_masks):
                hidden_rule = None if is_for_masks else mask_rule
                result = _as_noise(scope, operator, hidden_rule, rule, args, kwargs)
    elif arrays.in_backward() and generators.is_random(operator, args, kwargs):
        functions.check_backward()
    if result is not NotImplemented:
        return result
    with converting.key_off():
        return (eager.attention if operator is _ATTENTION else operator)(*args, **kwargs)


def _is_hidden(scope: Running, operator: Any) -> bool:
    """Whether this call of dropout, attention or drop-path counts as noise, going by the stack.

    In a user's scope the answer does not matter, since masks and noise share a counter there.
    """
    if scope.counter != MASKS:
        return False
    name = operator.__name__.partition(".")[0]
    if name == "rand" and not _NOT_FOR_DROP_PATH.isdisjoint(callers.keywords()):
        return True
    caller: Any = sys._getframe(1)
    while caller.f_globals is globals() or caller.f_code.co_name == "__torch_function__":
        caller = caller.f_back
    return callers.is_hidden_from_modes(caller, _PACKAGE, name)


def by_mask_rule(
    scope: Running, rule: Any, callee: Any, args: Any, kwargs: dict[str, Any], *, is_noise: bool
) -> Any:
    """Applies the rule for a mask to a call of callee, which is a function or an operator.

    is_noise says how the call counts. If it draws, and _is_hidden disagrees, it is refused.
    """
    site, drawer = scope.site, Noise(scope, scope.batch_axis) if is_noise else scope
    counts = site.run.batch.draws if site.run.batch else {}
    counter = site.counters[drawer.counter][0]
    before = counts.get(counter)
    result = rule(drawer, *args, **kwargs)
    has_drawn = counts.get(counter) != before
    if has_drawn and scope.counter == MASKS and _is_hidden(scope, callee) != is_noise:
        site.run.needs_mode = True  # so that, if `leave` accepts it, all passes count it alike
        checks.refuse_unclear_caller(site)
    return result


def _is_from_compiler() -> bool:
    """Whether the compiler makes the call, to trace a program or a pattern of its own."""
    return bool(compiling and compiling.is_being_compiled())


def _as_noise(scope: Any, operator: Any, mask_rule: Any, rule: Any, args: Any, kwargs: Any) -> Any:
    if thread.fills is not None or generators.is_meta(args, kwargs) or _is_from_compiler():
        return NotImplemented
    if mask_rule:
        # The mode has not taken this call, as within TorchScript, so it counts as noise.
        result = by_mask_rule(scope, mask_rule, operator, args, kwargs, is_noise=True)
        if result is not NotImplemented:
            scope.site.run.needs_mode = True
            # Had the mode been on, the compiler would have traced the script's source as masks.
            if scope.has_key and scope.counter == MASKS and callers.is_script_in_compiled_code():
                _refuse_late(scope, "compiled TorchScript")
            return result
    if rule and scope.site.leaves and functions.running():
        # Left to PyTorch, since the Function's backward may repeat it from PyTorch's generator.
        return NotImplemented
    if rule and not _draws_a_seed(operator, args):
        if args and type(args[0]) is torch.nn.Parameter and converting.in_lazy_initialization():
            scope = Noise(scope, None)
            scope.counter = LAZY_WEIGHTS
        result = noise.call(scope, rule, args, kwargs)
        if noise.has_generator(args, kwargs) and generators.is_random(operator, args, kwargs):
            _refuse(scope, str(operator.overloadpacket), True)
        return result
    if (rule or not mask_rule) and generators.is_random(operator, args, kwargs):
        _refuse_late_attention(scope)
        _refuse(scope, "compiled code that draws" if rule else str(operator.overloadpacket), False)
    return NotImplemented


def _draws_a_seed(operator: Any, args: Any) -> bool:
    """Whether a compiled graph is drawing a seed: Inductor's, or the key of an isodrop layer.

    Such a graph was traced with no Scope to see its random calls, so they cannot be taken over.
    """
    if operator is aten.randint.low_out:
        return bool(args[:2] == (-(2**63), 2**63 - 1))
    return operator is aten.random_.default and _generator.is_room_for_key(args[0])


def _refuse_late_attention(scope: Any) -> None:
    """Raises for attention with a causal bias or nested tensors, if only the dispatch key is on.

    PyTorch then skips the operator that has our rule, so only the function mode can take it over.
    """
    caller = sys._getframe(4).f_globals.get("__name__", "")  # past this file and torch.ops
    if scope.has_key and caller.startswith(("torch.nn.attention", "torch.nested")):
        _refuse_late(scope, "attention")


def _refuse_late(scope: Running, what: str) -> NoReturn:
    scope.site.run.needs_mode = True
    raise RuntimeError(
        f"{scope.site} has {what} of a kind that its first pass lacked, and isodrop noticed too "
        "late. It will take it over from now on: call set_batch, and run this pass again"
    )


# Shortcuts for dropout and attention that drop nothing. A model in eval mode calls both in every
# layer, so their time shows when generate runs in a scope.


@eager.never_a_frame
def _on_dropout(handle: Callable[..., Any], x: Any, p: float, train: bool) -> Any:
    return handle(x, p, train) if train or not 0 <= p <= 1 else x


@eager.never_a_frame
def _on_attention(handle: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if (len(args) > 4 and args[4]) or type(args[0]) is not torch.Tensor:
        return handle(*args, **kwargs)
    with converting.key_off():
        return eager.attention(*args, **kwargs)


def _kernel_for(operator: Any) -> Callable[..., Any]:
    handle = partial(_on_key, operator, RULES.get(operator), noise_rule(operator))
    shortcut = {aten.dropout.default: _on_dropout, _ATTENTION: _on_attention}.get(operator)
    return handle if shortcut is None else partial(shortcut, handle)  # type: ignore[arg-type]


converting.intercept(_kernel_for)
