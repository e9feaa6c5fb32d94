"""Launches Triton kernels.

After a kernel's first launch it skips Triton's dispatch, which takes longer than a small kernel.
"""

import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..._compat import arrays, inductor

# For NVIDIA GPUs, Triton specializes a kernel on its tensors' types and strides, and on whether
# each address is a multiple of 16, all of which _native.layouts covers. For AMD GPUs it also looks
# at the size of their storage, so there every launch goes through Triton's dispatch.
_IS_NVIDIA = torch.version.hip is None

# The launcher's letter for each of Triton's types. All others that the kernels have are pointers.
_LETTERS = {"i32": "i", "i64": "l", "fp32": "f"}
_POINTER = "K"

# Triton gives every kernel two more pointers, to scratch memory that only instrumented code uses.
_SCRATCH = [(_POINTER, 0)] * 2


def _flat(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield from _flat(value) if isinstance(value, tuple) else (value,)


def parameters(compiled: Any, arguments: Iterable[object]) -> list[tuple[str, Any]]:
    """The letter and the value of each parameter that the compiled kernel has.

    It lacks those arguments that Triton has compiled in as constants, such as a stride of 1.
    """
    pairs = zip(_flat(compiled.src.signature.values()), _flat(arguments), strict=True)
    kept = [(kind, value) for kind, value in pairs if kind != "constexpr"]
    return [(_POINTER if kind[0] == "*" else _LETTERS[kind], v) for kind, v in kept] + _SCRATCH


def _repeater(compiled: Any, programs: int, arguments: Sequence[object]) -> Callable[..., None]:
    """Returns repeat(tensors), which makes the same launch again with other tensors."""
    letters, values = zip(*parameters(compiled, arguments), strict=True)
    sizes = programs, 1, 1, compiled.metadata.num_warps, compiled.metadata.shared
    launch = functools.partial(inductor.launcher(), compiled.function, *sizes, "".join(letters))
    places = [place for place, value in enumerate(values) if isinstance(value, Tensor)]
    numbers = [0 if isinstance(value, Tensor) else value for value in values]
    # For each parameter, its index in a list of the numbers and then the tensors' addresses.
    order = [len(values) + places.index(n) if n in places else n for n in range(len(values))]
    pick, device = operator.itemgetter(*order), values[places[0]].get_device()

    def repeat(tensors: Sequence[Tensor]) -> None:
        launch(pick([*numbers, *map(Tensor.data_ptr, tensors)]), arrays.raw_stream(device))

    vars(repeat)["compiled"] = compiled  # Triton unloads a kernel that nothing refers to
    return repeat


class Launch:
    """A kernel with its grid, and with all its arguments bound except the leading tensors.

    The kernel gets each of those tensors as a tuple of its pointer and its strides.
    """

    def __init__(self, kernel: Any, programs: int, others: Sequence[object], **options: int):
        self.kernel, self.programs, self.others = kernel, programs, others
        self.options = {**options, "enable_fp_fusion": True}  # not the default from Triton 3.10 on
        self.repeaters: dict[Hashable, Callable[..., None]] = {}

    def __call__(self, *tensors: Tensor, kind: Hashable = None) -> None:
        """Launches the kernel.

        To save the time of _native.layouts, a caller that knows the tensors to be plain may give a
        kind: any cache key that determines their layouts.
        """
        layouts = kind or _native.layouts(*tensors)
        if repeat := self.repeaters.get(layouts):
            repeat(tensors)
            return
        arguments = [*[(tensor, *tensor.stride()) for tensor in tensors], *self.others]
        compiled = self.kernel[self.programs, 1, 1](*arguments, **self.options)
        # Triton's interpreter returns None.
        if compiled and layouts and _IS_NVIDIA and not compiled.metadata.instrumentation_mode:
            self.repeaters[layouts] = _repeater(compiled, self.programs, arguments)
