"""Launches a Triton kernel again without Triton's dispatch, which takes longer than a small one."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..._pytorch import stream_of

# For NVIDIA GPUs, Triton compiles a kernel for its tensors' types and strides, and for whether each
# address is a multiple of 16. For AMD GPUs it also looks at the size of their storage.
_IS_NVIDIA = torch.version.hip is None


class Launch:
    """A kernel with its grid and all its arguments but the first ones, which are tensors or None.

    The kernel gets each tensor as a tuple of its pointer and its strides.
    """

    def __init__(self, kernel: Any, programs: int, others: Sequence[object], **options: int):
        self.kernel, self.grid, self.others = kernel, (programs, 1, 1), others
        self.options = {**options, "enable_fp_fusion": True}  # not the default from Triton 3.10 on
        self.compiled: dict[Hashable, Callable[..., None]] = {}

    def __call__(self, *tensors: Any) -> None:
        operands: list[object] = []
        kinds: list[Hashable] = []
        for tensor in tensors:
            if tensor is None:
                operands.append(None)
                kinds.append(None)
            else:
                address, strides = tensor.data_ptr(), tensor.stride()
                operands.append((address, *strides))
                kinds.append((tensor.dtype, address % 16, strides))
        compiled = self.compiled.get(tuple(kinds))
        if compiled is not None:
            compiled(*operands, *self.others, stream=stream_of(tensors[0]))
        elif (kernel := self._dispatch(tensors)) is not None and _IS_NVIDIA:
            self.compiled[tuple(kinds)] = kernel[self.grid]

    def _dispatch(self, tensors: Sequence[Tensor | None]) -> Any:
        """Returns the compiled kernel, or None in Triton's interpreter."""
        operands = [None if tensor is None else (tensor, *tensor.stride()) for tensor in tensors]
        return self.kernel[self.grid](*operands, *self.others, **self.options)
