"""Reads from the stack where a call of an operator has come from."""

import dis
import functools
import gc
import sys
import traceback
from types import CodeType
from typing import Any

import torch
from torch._C._profiler import gather_traceback, symbolize_tracebacks
from torch._jit_internal import FunctionModifiers, get_torchscript_modifier
from torch.nn import functional as F

# If the calling Python code mentions one of these functions, it is taken to have called that
# directly, and not through TorchScript. "dropout" is too common a name to tell by.
_RARE_NAMES = "scaled_dot_product_attention", "bernoulli_"


def _users_frame() -> Any:
    """The innermost frame that is not isodrop's, PyTorch's or that of a function mode."""
    frame: Any = sys._getframe(2)
    while frame.f_back and (
        frame.f_globals.get("__name__", "").startswith(("isodrop.", "torch."))
        or frame.f_code.co_name == "__torch_function__"
    ):
        frame = frame.f_back
    return frame


def line() -> str:
    """The user's line that is running, as "file:line"."""
    frame = _users_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def keywords() -> set[str]:
    """The keywords that are written in the user's running call, so not those of **options."""
    frame = _users_frame()
    return _keywords_at(frame.f_code, frame.f_lasti)


@functools.lru_cache(1024)
def _keywords_at(code: CodeType, offset: int) -> set[str]:
    """The names of a call's keywords are constants in the bytecode.

    They are in a tuple just before the call. In a call with *args they are further back, and
    have the call's own place in the source.
    """
    steps = [step for step in dis.get_instructions(code) if step.offset <= offset]
    loads, call = [step for step in steps if step.opcode in dis.hasconst], steps[-1]
    # KW_NAMES is the instruction of Python 3.11 and 3.12, and CALL_KW that of later versions.
    before = [step for step in steps[:-1] if step.opname not in ("PRECALL", "EXTENDED_ARG")][-1]
    if before.opname == "KW_NAMES" or call.opname == "CALL_KW":
        return set(code.co_consts[before.arg or 0])
    found = [code.co_consts[step.arg or 0] for step in loads if step.positions == call.positions]
    return {name for each in found for name in (each if isinstance(each, tuple) else [each])}


def is_hidden_from_modes(frame: Any, boundary: str, name: str) -> bool:
    """Whether a function mode would have missed the named operator, which this frame has called.

    A mode sees nothing within TorchScript, or within an operator that Python calls by torch.ops.
    It does see into a custom operator that TorchScript calls. Both kinds of operator can leave
    frames of torch._ops on the stack, but only a call from Python leaves one named __call__.

    The search ends at the first caller in the package named boundary, where the mode would have
    begun. C++ leaves no frames, so a call from an extension passes for one that a mode sees.
    """
    # _in_script is slow, so it is not asked about the commonest callers.
    code = frame.f_code
    is_named = name in _RARE_NAMES and name in code.co_names
    is_script = not is_named and code.co_filename != F.__file__ and _in_script()
    while frame and not frame.f_globals.get("__name__", "").startswith(boundary):
        if frame.f_globals is vars(torch._ops) and frame.f_code.co_name == "__call__":
            return True
        is_script = is_script and not _is_python_for_scripts(frame)
        frame = frame.f_back
    return is_script


def _in_script() -> bool:
    """Whether TorchScript's interpreter is running, or Python code that it has called."""
    return bool(symbolize_tracebacks([gather_traceback(False, True, False)])[0])


def _is_python_for_scripts(frame: Any) -> bool:
    """Whether TorchScript can call it: it is a custom operator, or has torch.jit.ignore."""
    return frame.f_globals is vars(torch._library.custom_ops) or _is_ignored(frame.f_code)


@functools.lru_cache(1024)
def _is_ignored(code: CodeType) -> bool:
    # A decorator's wrapper shares its code with every other function that it decorates.
    owners = [owner for owner in gc.get_referrers(code) if not hasattr(owner, "__wrapped__")]
    return FunctionModifiers.IGNORE in map(get_torchscript_modifier, owners)


def is_script_in_compiled_code() -> bool:
    """Whether TorchScript is running below a function of torch.compile, as at a graph break."""
    codes = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
    return _in_script() and any(code.co_name == "compile_wrapper" for code in codes)
