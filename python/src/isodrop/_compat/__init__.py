"""PyTorch's private interfaces, in one module for each feature of isodrop that needs some.

If a new PyTorch breaks isodrop, look here first. An import such as `from ._compat import compiling`
never fails: if PyTorch lacks a name that the module needs, the import gives a stand-in that is
false, and raises when it is used. So only that feature stops working.

Some of these private functions have public equivalents, which are too slow for a call that takes a
few microseconds in all.
"""

import functools
import importlib
import sys
import types
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

SUPPORTED = "PyTorch 2.11 to 2.16"

_FEATURES = {
    "arrays": "tensors",
    "eager": "layers",
    "checkpointing": "checkpoints",
    "transforms": "torch.func",
    "compiling": "compiled or traced code",
    "graphs": "converted models and scopes in compiled code",
    "distributed": "DTensors and context parallelism",
    "converting": "converted models",
    "callers": "converted models",
    "inductor": "fused attention",
    "filling": "initializing",
}


class UnsupportedError(RuntimeError):
    def __init__(self, module: str, cause: Exception) -> None:
        super().__init__(
            f"isodrop's support for {_FEATURES[module.rpartition('.')[2]]} needs a private name "
            f"that this PyTorch lacks ({cause}). It supports {SUPPORTED}"
        )


class _Missing:
    """Stands in for a module that could not be imported, and is false."""

    def __init__(self, name: str, cause: Exception) -> None:
        self._name, self._cause = name, cause

    def __bool__(self) -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UnsupportedError(self._name, self._cause)


def __getattr__(name: str) -> Any:
    if name not in _FEATURES:
        raise AttributeError(name)
    try:
        return importlib.import_module(f".{name}", __name__)
    except (AttributeError, ImportError, UnsupportedError) as error:
        return globals().setdefault(name, _Missing(name, error))


def explained(function: Function) -> Function:
    """Turns a failed lookup within the function into an UnsupportedError.

    It is for a function whose private names cannot be checked at import, but only when it runs.
    """

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        try:
            return function(*args)
        except (AttributeError, ImportError, KeyError) as error:
            raise UnsupportedError(function.__module__, error) from error

    return cast(Function, call)


def calls_of(*functions: Any) -> list[dict[str, Any]]:
    """The local variables of this thread's running calls of these functions, innermost first."""
    codes, calls = {id(function.__code__) for function in functions}, []
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None:
        if id(frame.f_code) in codes:
            calls.append(frame.f_locals)
        frame = frame.f_back
    return calls


def closure(function: Any) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__, strict=True)
    return {name: cell.cell_contents for name, cell in cells}
