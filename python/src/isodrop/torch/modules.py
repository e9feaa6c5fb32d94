"""The dropout modules of torch.nn, on isodrop's functions."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, fx, nn
from torch.compiler import is_dynamo_compiling

from . import _shortcut, functional


def _call(module: Any, function: Callable[..., Tensor], input: Any) -> Tensor:
    training = module.training
    if isinstance(input, fx.Proxy):
        # fx steps into modules from outside torch.nn. Its graph must still follow train and eval.
        tracer: Any = input.tracer
        target = f"{tracer.path_of_module(module)}.training".lstrip(".")
        training = tracer.create_proxy("get_attr", target, (), {})
    return function(input, module.p, training, module.inplace)


class _Unscriptable:
    def __prepare_scriptable__(self) -> None:
        functional.refuse_script()


class AlphaDropout(_Unscriptable, nn.AlphaDropout):
    """A torch.nn.AlphaDropout that calls isodrop.torch.alpha_dropout."""

    def forward(self, input: Tensor) -> Tensor:
        return _call(self, functional.alpha_dropout, input)


class Dropout(_Unscriptable, nn.Dropout):
    """A torch.nn.Dropout that calls isodrop.torch.dropout."""

    def forward(self, input: Tensor) -> Tensor:
        p = self.p  # functional.dropout checks and converts a p that is not a float
        is_usual = self.training and not (is_dynamo_compiling() or self.inplace)
        if is_usual and type(p) is float and 0 < p <= 1:
            y = _shortcut.dropout(input, p)
            if y is not None:
                return y
        return _call(self, functional.dropout, input)


class Dropout1d(_Unscriptable, nn.Dropout1d):
    """A torch.nn.Dropout1d that calls isodrop.torch.dropout1d."""

    def forward(self, input: Tensor) -> Tensor:
        return _call(self, functional.dropout1d, input)


class Dropout2d(_Unscriptable, nn.Dropout2d):
    """A torch.nn.Dropout2d that calls isodrop.torch.dropout2d."""

    def forward(self, input: Tensor) -> Tensor:
        return _call(self, functional.dropout2d, input)


class Dropout3d(_Unscriptable, nn.Dropout3d):
    """A torch.nn.Dropout3d that calls isodrop.torch.dropout3d."""

    def forward(self, input: Tensor) -> Tensor:
        return _call(self, functional.dropout3d, input)


class FeatureAlphaDropout(_Unscriptable, nn.FeatureAlphaDropout):
    """A torch.nn.FeatureAlphaDropout that calls isodrop.torch.feature_alpha_dropout."""

    def forward(self, input: Tensor) -> Tensor:
        return _call(self, functional.feature_alpha_dropout, input)
