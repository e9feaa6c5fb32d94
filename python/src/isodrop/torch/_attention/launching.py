"""Launches Triton kernels.

After a kernel's first launch it skips Triton's dispatch, which takes longer than a small kernel.
"""

import operator
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..._libraries.pytorch import stream_of

# For NVIDIA GPUs, Triton specializes a kernel on its tensors' types and strides, and on whether
# each address is a multiple of 16, all of which _native.layouts covers. For AMD GPUs it also looks
# at the size of their storage, so there every launch goes through Triton's dispatch.
_IS_NVIDIA = torch.version.hip is None


class Launch:
    """A kernel with its grid, and with all its arguments bound except the leading tensors.

    The kernel gets each of those tensors as a tuple of its pointer and its strides.
    """

    def __init__(self, kernel: Any, programs: int, others: Sequence[object], **options: int):
        self.kernel, self.grid, self.others = kernel, (programs, 1, 1), others
        self.options = {**options, "enable_fp_fusion": True}  # not the default from Triton 3.10 on
        self.compiled: dict[Hashable, tuple[Any, list[tuple[int, ...]]]] = {}

    def __call__(self, *tensors: Tensor, kind: Hashable = None) -> None:
        """Launches the kernel.

        To save the time of _native.layouts, a caller that knows the tensors to be plain may give a
        kind: any cache key that determines their layouts.
        """
        layouts = kind or _native.layouts(*tensors)
        if known := self.compiled.get(layouts):
            kernel, strides = known
            operands = map(operator.add, zip(map(Tensor.data_ptr, tensors)), strides)
            # As PyTorch's compiler launches its kernels: with no metadata and no hooks.
            head = stream_of(tensors[0]), kernel.function, kernel.packed_metadata, None, None, None
            kernel.run(*self.grid, *head, *operands, *self.others)
            return
        strides = [tensor.stride() for tensor in tensors]
        given = [(tensor, *own) for tensor, own in zip(tensors, strides, strict=True)]
        kernel = self.kernel[self.grid](*given, *self.others, **self.options)
        if kernel is not None and layouts and _IS_NVIDIA:  # Triton's interpreter returns None
            self.compiled[layouts] = kernel, strides
