"""Dropout layers for PyTorch that store no mask, and give the same masks on CPU and GPU."""

from ._attention import scaled_dot_product_attention
from ._model import audit, convert, initializing, revert, set_batch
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

__all__ = [
    "AlphaDropout",
    "Dropout",
    "Dropout1d",
    "Dropout2d",
    "Dropout3d",
    "FeatureAlphaDropout",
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
    "revert",
    "scaled_dot_product_attention",
    "set_batch",
]
