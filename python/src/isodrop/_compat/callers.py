"""Reads from the stack where a call of an operator has come from."""

import dis
import functools
import gc
import sys
from types import CodeType
from typing import Any

import torch
from torch._C._profiler import gather_traceback, symbolize_tracebacks
from torch._jit_internal import is_ignored_fn
from torch.nn import functional as F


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


def keywords() -> tuple[str, ...]:
    """The keywords of the user's call that is running. Those passed as **options do not show."""
    frame = _users_frame()
    return _keywords_at(frame.f_code, frame.f_lasti)


@functools.lru_cache(1024)
def _keywords_at(code: CodeType, offset: int) -> tuple[str, ...]:
    """They are a constant, which the instruction before the call names."""
    steps = [step for step in dis.get_instructions(code) if step.offset < offset]
    *_, last = [step for step in steps if step.opname not in ("PRECALL", "EXTENDED_ARG")]
    # The first is the instruction of Python 3.11 and 3.12, and the second that of later versions.
    has_keywords = last.opname == "KW_NAMES" or dis.opname[code.co_code[offset]] == "CALL_KW"
    return code.co_consts[last.arg or 0] if has_keywords else ()


def is_hidden_from_modes(frame: Any, boundary: str, is_attention: bool) -> bool:
    """Whether a function mode would have missed the operator that this frame has called.

    A mode sees nothing within TorchScript, or within an operator that Python calls by torch.ops.
    It does see into a custom operator that TorchScript calls. Both kinds of operator can leave
    frames of torch._ops on the stack, but only a call from Python leaves one named __call__.

    The search ends at the first caller in the package named boundary, where the mode would have
    begun. C++ leaves no frames, so a call from an extension passes for one that a mode sees.
    """
    # _in_script is slow, so it is not asked about the two commonest callers.
    code = frame.f_code
    names_attention = is_attention and "scaled_dot_product_attention" in code.co_names
    is_script = not names_attention and code.co_filename != F.__file__ and _in_script()
    while frame and not frame.f_globals.get("__name__", "").startswith(boundary):
        if frame.f_globals is vars(torch._ops) and frame.f_code.co_name == "__call__":
            return True
        is_script = is_script and not _is_python_for_scripts(frame.f_code)
        frame = frame.f_back
    return is_script


def _in_script() -> bool:
    """Whether TorchScript's interpreter is running, or Python code that it has called."""
    return bool(symbolize_tracebacks([gather_traceback(False, True, False)])[0])


@functools.lru_cache(1024)
def _is_python_for_scripts(code: CodeType) -> bool:
    """Whether it is the code of a function that is marked with torch.jit.ignore."""
    return any(is_ignored_fn(function) for function in gc.get_referrers(code))
