"""Launches a Triton kernel again without Triton's dispatch, which takes longer than a small one."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..._pytorch import stream_of

# For NVIDIA GPUs, Triton compiles a kernel for its tensors' types and strides, and for whether each
# address is a multiple of 16. For AMD GPUs it also looks at the size of their storage.
_IS_NVIDIA = torch.version.hip is None


class Launch:
    """A kernel with its grid, and all its arguments but the first ones.

    Those are tensors. The kernel gets each as a tuple of its pointer and its strides.
    """

    def __init__(self, kernel: Any, programs: int, others: Sequence[object], **options: int):
        self.kernel, self.grid, self.others = kernel, (programs, 1, 1), others
        self.options = {**options, "enable_fp_fusion": True}  # not the default from Triton 3.10 on
        # For aligned tensors. One on another device takes the dispatch, which refuses it.
        self.compiled: dict[Hashable, Callable[..., None]] = {}

    def __call__(self, *tensors: Tensor) -> None:
        addresses, strides = [*map(Tensor.data_ptr, tensors)], (*map(Tensor.stride, tensors),)
        are_aligned = math.gcd(16, *addresses) == 16
        kind = strides, *[(tensor.dtype, tensor.get_device()) for tensor in tensors]
        compiled = self.compiled.get(kind) if are_aligned else None
        pointers = tensors if compiled is None else addresses
        operands = [(pointer, *own) for pointer, own in zip(pointers, strides, strict=True)]
        if compiled is not None:
            compiled(*operands, *self.others, stream=stream_of(tensors[0]))
            return
        kernel = self.kernel[self.grid](*operands, *self.others, **self.options)
        if kernel is not None and are_aligned and _IS_NVIDIA:  # Triton's interpreter returns None
            self.compiled[kind] = kernel[self.grid]
