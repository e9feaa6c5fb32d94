"""isodrop for PyTorch: random numbers that are the same on any device and any split of a batch.

- convert, set_batch, initializing and revert take over the random functions of a whole model.
- scope does so for any other block of code, and Loader for shuffling and augmentation.
- audit lists what would still depend on the device or the split.
- Dropout, dropout and their variants replace PyTorch's layers one at a time, and store no mask.
  scaled_dot_product_attention is PyTorch's attention with the same masks.
"""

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
        """Imports the functions for whole models on first use.

        They need more of PyTorch's private names than the layers do, and the layers must work even
        if one of those is missing.
        """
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
