"""Finds the parameters and buffers that nothing has written since to_empty.

There are too many ways to write a tensor to watch them all. So the memory that replaces a tensor of
the meta device is filled with a mark, and the model looks for that mark once, before it trains.
"""

from collections.abc import Callable, Iterable
from weakref import WeakSet

import torch
from torch import Tensor, nn

from ..._compat import converting, distributed
from .state import join, site_of

# By an element's size in bytes: an integer type of that size, and the mark's bits. As a float of 16
# bits or more, the mark is a NaN, but not one that arithmetic gives.
_MARKS = {
    1: (torch.uint8, 0xA5),
    2: (torch.int16, 0x7FF7),
    4: (torch.int32, 0x7FF77FF7),
    8: (torch.int64, 0x7FF77FF77FF77FF7),
}

_marked: WeakSet[nn.Module] = WeakSet()


def _bits(whole: Tensor) -> Tensor | None:
    """The tensor's local memory, viewed as integers. None if it has no memory of its own."""
    tensor = distributed.local_tensor(whole)
    if converting.memory_behind(tensor) is None or tensor.is_meta or not tensor.numel():
        return None
    tensor = torch.view_as_real(tensor.detach()) if tensor.is_complex() else tensor.detach()
    return tensor.view(_MARKS[tensor.element_size()][0])


class Marking:
    """Wraps the function that to_empty, to or cuda applies to each tensor of a module."""

    def __init__(self, module: nn.Module, function: Callable[[Tensor], Tensor]) -> None:
        self.module, self.function, self.has_marked = module, function, False

    def __call__(self, tensor: Tensor) -> Tensor:
        result = self.function(tensor)
        if tensor.is_meta and (bits := _bits(result)) is not None:
            bits.fill_(_MARKS[bits.element_size()][1])
            if not self.has_marked:
                _marked.update(self.module.modules())
                self.has_marked = True
        return result


def _is_marked(tensor: Tensor) -> bool:
    if (bits := _bits(tensor)) is None:
        return False
    found = bits == _MARKS[bits.element_size()][1]
    if bits.element_size() == 1 or not (tensor.is_floating_point() or tensor.is_complex()):
        return bool(found.all())  # a single integer may equal the mark by chance
    # Converting the model to another type turns the mark into some other NaN. So any NaN in a
    # parameter counts. A buffer may hold a NaN on purpose, so there only the exact mark counts.
    is_parameter = isinstance(tensor, nn.Parameter)
    return bool((distributed.local_tensor(tensor).isnan() if is_parameter else found).any())


def check(modules: Iterable[nn.Module]) -> None:
    marked = [module for module in modules if module in _marked] if _marked else []
    names = [
        join(site.name if (site := site_of(module)) else "", name)
        for module in marked
        for tensors in (module.named_parameters, module.named_buffers)
        for name, tensor in tensors(recurse=False)
        if _is_marked(tensor)
    ]
    if names:
        more = f" and {len(names) - 5} more" if len(names) > 5 else ""
        raise RuntimeError(
            f"since to_empty, nothing has filled all of {', '.join(names[:5])}{more}. Load them, "
            "or fill them within initializing. A library's own rules may skip some; those of "
            "Transformers are in model.initialize_weights()"
        )
    _marked.difference_update(marked)
