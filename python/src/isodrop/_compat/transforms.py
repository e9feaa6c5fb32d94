"""The private interfaces of torch.func: which transforms are active, and how to bypass them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter
from torch._subclasses.functional_tensor import FunctorchFunctionalizeAPI

from . import explained

_C: Any = torch._C

outside_transforms: Callable[[], AbstractContextManager[None]] = _C._DisableFuncTorch


@explained
def in_vmap() -> bool:
    return any(level.key().name == "Vmap" for level in _C._functorch.get_interpreter_stack() or ())


@explained
def in_functionalize() -> bool:
    """Whether the innermost transform is functionalize, which takes no autograd.Function."""
    return bool(_C._functorch.peek_interpreter_stack().key().name == "Functionalize")


def below_functionalize(function: Callable[..., Tensor], *tensors: Tensor | None) -> Tensor:
    """Calls a function that changes no argument, as if that transform were not there."""
    interpreter: Any = retrieve_current_functorch_interpreter()
    api: Any = FunctorchFunctionalizeAPI(interpreter)
    unwrapped = api.unwrap_tensors(tensors)
    with api.redispatch_to_next():
        result = function(*unwrapped)
    return api.wrap_tensors(result)  # type: ignore[no-any-return]


def refuse_in_vmap(operator: Any, message: str) -> None:
    """Makes a random operator raise under vmap, unless vmap's randomness is "same".

    vmap would call an operator with no batched input just once, and give all members its result.
    """

    def in_vmap(*args: Any) -> Any:
        interpreter: Any = retrieve_current_functorch_interpreter()
        if interpreter.randomness() != "same":
            raise RuntimeError(message)
        with _C._ExcludeDispatchKeyGuard(_C.DispatchKeySet(_C.DispatchKey.FuncTorchVmapMode)):
            return operator(*args)

    operator._lib.impl(operator._name, in_vmap, "FuncTorchVmapMode")
