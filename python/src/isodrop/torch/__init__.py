"""Dropout layers for PyTorch that store no mask, and give the same masks on CPU and GPU."""

import importlib
from typing import TYPE_CHECKING, Any

from ._attention import scaled_dot_product_attention
from .functional import (
    alpha_dropout,
    bias_dropout_add,
    dropout,
    dropout1d,
    dropout2d,
    dropout3d,
    feature_alpha_dropout,
    mask,
)
from .modules import AlphaDropout, Dropout, Dropout1d, Dropout2d, Dropout3d, FeatureAlphaDropout

if TYPE_CHECKING:
    from ._model import audit, convert, initializing, picked, revert, scope, set_batch
    from .data import Loader
else:

    def __getattr__(name: str) -> Any:
        """The functions for whole models load on first use: they need more of PyTorch's insides."""
        if name not in __all__:
            raise AttributeError(f"module 'isodrop.torch' has no attribute '{name}'")
        source = importlib.import_module(".data" if name == "Loader" else "._model", __name__)
        return globals().setdefault(name, getattr(source, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "AlphaDropout",
    "Dropout",
    "Dropout1d",
    "Dropout2d",
    "Dropout3d",
    "FeatureAlphaDropout",
    "Loader",
    "alpha_dropout",
    "audit",
    "bias_dropout_add",
    "convert",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
    "initializing",
    "mask",
    "picked",
    "revert",
    "scaled_dot_product_attention",
    "scope",
    "set_batch",
]
