"""Subclasses of torch.nn's dropout modules that call isodrop's functions, and store no mask."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, fx, nn

from . import functional


class _Layer:
    """The forward that all these modules share. Each sets _function to its own kind of dropout."""

    _function: Callable[..., Tensor]

    def forward(self: Any, input: Tensor) -> Tensor:
        training = self.training
        if isinstance(input, fx.Proxy):
            # fx traces through any module from outside torch.nn, and would freeze self.training. So
            # the graph reads that attribute when it runs, and follows a later train() or eval().
            tracer: Any = input.tracer
            target = f"{tracer.path_of_module(self)}.training".lstrip(".")
            training = tracer.create_proxy("get_attr", target, (), {})
        return self._function(input, self.p, training, self.inplace)  # type: ignore[no-any-return]

    def __prepare_scriptable__(self) -> None:
        functional.refuse_script()


class AlphaDropout(_Layer, nn.AlphaDropout):
    """A torch.nn.AlphaDropout that calls isodrop.torch.alpha_dropout."""

    _function = staticmethod(functional.alpha_dropout)


class Dropout(_Layer, nn.Dropout):
    """A torch.nn.Dropout that calls isodrop.torch.dropout."""

    _function = staticmethod(functional.dropout)


class Dropout1d(_Layer, nn.Dropout1d):
    """A torch.nn.Dropout1d that calls isodrop.torch.dropout1d."""

    _function = staticmethod(functional.dropout1d)


class Dropout2d(_Layer, nn.Dropout2d):
    """A torch.nn.Dropout2d that calls isodrop.torch.dropout2d."""

    _function = staticmethod(functional.dropout2d)


class Dropout3d(_Layer, nn.Dropout3d):
    """A torch.nn.Dropout3d that calls isodrop.torch.dropout3d."""

    _function = staticmethod(functional.dropout3d)


class FeatureAlphaDropout(_Layer, nn.FeatureAlphaDropout):
    """A torch.nn.FeatureAlphaDropout that calls isodrop.torch.feature_alpha_dropout."""

    _function = staticmethod(functional.feature_alpha_dropout)
