"""Finds the parameters and buffers that nothing has written since to_empty.

There are too many ways to write a tensor to watch them all. So to_empty fills the new memory with a
mark, which is NaN for floats, and the model looks for that mark once, before it trains.
"""

from collections.abc import Iterable, Iterator, Sequence
from weakref import WeakSet

import torch
from torch import Tensor, nn

from ... import _torch_private as private
from .state import site_of

# Narrower integers are left out, since any of their values may be a real one.
_INTEGER_MARKS = {torch.int32: -(2**31), torch.int64: -(2**63)}

_marked: WeakSet[nn.Module] = WeakSet()


def _markable(module: nn.Module) -> Iterator[tuple[str, Tensor]]:
    for name, whole in (
        *module.named_parameters(recurse=False),
        *module.named_buffers(recurse=False),
    ):
        tensor = private.local_tensor(whole)
        has_memory = private.memory_behind(tensor) is not None and not tensor.is_meta
        has_mark = (
            tensor.is_floating_point() or tensor.is_complex() or tensor.dtype in _INTEGER_MARKS
        )
        if has_memory and has_mark and tensor.numel():
            yield name, tensor.detach()


def mark(modules: Iterable[nn.Module]) -> None:
    for module in modules:
        _marked.add(module)
        for _, tensor in _markable(module):
            tensor.fill_(_INTEGER_MARKS.get(tensor.dtype, torch.nan))


def _is_marked(tensor: Tensor) -> bool:
    if tensor.dtype in _INTEGER_MARKS:  # packed weights may hold the mark by chance
        return bool((tensor == _INTEGER_MARKS[tensor.dtype]).all())
    return bool(tensor.isnan().any())


def check(modules: Sequence[nn.Module]) -> None:
    marked = [module for module in modules if module in _marked] if _marked else []
    names = [
        f"{site.name}.{name}".lstrip(".") if (site := site_of(module)) else name
        for module in marked
        for name, tensor in _markable(module)
        if _is_marked(tensor)
    ]
    if names:
        more = f" and {len(names) - 5} more" if len(names) > 5 else ""
        raise RuntimeError(
            f"since to_empty, nothing has filled all of {', '.join(names[:5])}{more}. Load them, "
            "or fill them within initializing. In Transformers, use model.initialize_weights(), "
            "and fill what that skips yourself"
        )
    _marked.difference_update(marked)
