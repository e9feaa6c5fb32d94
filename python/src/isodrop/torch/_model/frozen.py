"""Keeps a CUDA graph from repeating one choice of layer-drop for ever.

Layer-drop draws a number on the CPU, and Python skips a layer if that is below a rate. A graph
holds only the layers that ran while it was captured. Many models draw the number even if the rate
is 0, so it is the use of the number that is refused, and not the draw.
"""

from typing import Any

import torch
from torch import Tensor

from ..._libraries.pytorch import is_capturing

_COMPARISONS = ("lt", "le", "gt", "ge")


class _Frozen(Tensor):
    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, rate = func.__name__.strip("_"), args[-1] if args else None
        never_varies = name in _COMPARISONS and isinstance(rate, int | float) and not 0 < rate < 1
        if not never_varies and name not in ("get", "repr"):
            raise RuntimeError(
                "a CUDA graph would keep this random number of the CPU, and so make the same "
                "choice of layer-drop at each replay. Set the model's layer-drop to 0, or train "
                "it without graphs"
            )
        plain = [value.plain if isinstance(value, cls) else value for value in args]
        return func(*plain, **(kwargs or {}))

    plain: Tensor


def guarded(numbers: Tensor) -> Tensor:
    """Returns uniform numbers as they are, unless they are on the CPU during a graph's capture.

    Then it returns a tensor that raises when it is used, except in a comparison with a rate such as
    0, whose outcome is not random.
    """
    if torch.compiler.is_compiling() or not numbers.is_cpu or not is_capturing():
        return numbers
    frozen = numbers.as_subclass(_Frozen)
    frozen.plain = numbers
    return frozen
