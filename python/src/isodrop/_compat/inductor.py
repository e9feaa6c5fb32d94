"""How PyTorch's compiled code allocates and launches, which takes less host time than usual."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import explained

_C: Any = torch._C

# Each takes a shape and strides, both as tuples, and a type. The first uses the current GPU.
empty_on_gpu: Callable[..., Tensor] = _C._dynamo.guards._empty_strided_cuda
empty_on_cpu: Callable[..., Tensor] = _C._dynamo.guards._empty_strided_cpu


@explained
def launcher() -> Callable[..., None]:
    """A function that launches a loaded kernel on an NVIDIA GPU.

    It takes the kernel's handle, the grid's three lengths, the warps of a block, the bytes of
    shared memory, a letter for each parameter's type, a tuple of the arguments, and the stream.
    """
    return _C._StaticCudaLauncher._launch_kernel  # type: ignore[no-any-return]
