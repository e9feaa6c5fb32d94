"""For audit: a part of a batch in another order, and whether its samples get the same results."""

import copy
import dataclasses
from collections.abc import Iterator, MutableMapping, Sized
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from .inputs import tensors_in

_PLAIN_VALUES = (bool, int, float, str, type(None), torch.dtype, torch.device)


class Part:
    """The inputs without their first sample, and with the other samples in reverse order."""

    def __init__(self, inputs: Any, axis: int, size: int | None) -> None:
        """size is the batch size of a model's inputs.

        It is None for a function's inputs, whose first tensor or list then gives the batch size.
        """
        self.is_for_model, self.axis = size is not None, axis
        self.size = next(_lengths(inputs), 0) if size is None else size
        self.order = torch.arange(self.size, device="cpu")[1:].flip(0)
        # Whether the comparison is possible. It is not if a model gets an input that cannot be cut
        # by sample, such as a cache.
        self.is_sound = self.size > 1
        args, kwargs = inputs
        self.args, self.kwargs = [self._cut(value) for value in args], self._cut(kwargs)

    def _cut(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            axes = [at for at in (self.axis, 0) if value.shape[at : at + 1] == (self.size,)]
            self.is_sound &= bool(axes) or value.shape[:1] in ((), (1,)) or not self.is_for_model
            return value.index_select(axes[0], self.order.to(value.device)) if axes else value
        if isinstance(value, MutableMapping):
            own = copy.copy(value)
            for name, item in value.items():
                own[name] = self._cut(item)
            return own
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            other = copy.copy(value)
            vars(other).update(self._cut(vars(value)))
            return other
        if _is_by_sample(value) and len(value) == self.size and not self.is_for_model:
            return [value[at] for at in self.order.tolist()]
        if isinstance(value, list | tuple):
            return getattr(value, "_make", type(value))(map(self._cut, value))
        self.is_sound &= isinstance(value, _PLAIN_VALUES) or not self.is_for_model
        return value

    def agrees(self, whole: Any, own: Any, tolerance: float) -> bool | None:
        """Whether the part's results, `own`, match those that its samples had in the whole batch.

        Returns None if no result has an entry for each sample.
        """
        verdicts = []
        for expected, actual in zip(_results(whole), _results(own), strict=False):
            pairs = list(zip(expected.shape, actual.shape, strict=False))
            if [pair for pair in pairs if pair[0] != pair[1]] == [(self.size, self.size - 1)]:
                axis = pairs.index((self.size, self.size - 1))
                expected = expected.index_select(axis, self.order.to(expected.device))
                verdicts.append(_is_close(expected, actual, tolerance))
        return all(verdicts) if verdicts else None


def _is_by_sample(value: Any) -> bool:
    """Whether it is a list that may have an entry for each sample, such as numbers or texts."""
    is_sequence = isinstance(value, range | list | tuple)
    return is_sequence and all(isinstance(item, int | float | str) for item in value)


def _lengths(value: Any) -> Iterator[int]:
    if isinstance(value, Tensor):
        yield from value.shape[:1]
    elif _is_by_sample(value) and isinstance(value, Sized) and len(value):
        yield len(value)
    elif isinstance(value, MutableMapping | list | tuple):
        for item in value.values() if isinstance(value, MutableMapping) else value:
            yield from _lengths(item)


def _results(value: Any) -> list[Tensor]:
    return [t.detach() for t in tensors_in(value) if type(t) is Tensor and not t.is_sparse]


def _is_close(expected: Tensor, actual: Tensor, tolerance: float) -> bool:
    if not (expected.is_floating_point() or expected.is_complex()):
        return torch.equal(expected, actual)
    wide = torch.promote_types(expected.dtype, torch.float64)
    expected, actual = (t.to(wide).nan_to_num(0, 0, 0) for t in (expected, actual))
    return bool((expected - actual).norm() <= tolerance * expected.norm())


class WithoutBatchStatistics(TorchFunctionMode):
    """Replaces batch normalization with a normalization of each sample by itself.

    Batch normalization is known to depend on the other samples, and would hide every other finding.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is F.batch_norm and kwargs.get("training"):
            return F.group_norm(args[0], 1)
        return func(*args, **kwargs)
