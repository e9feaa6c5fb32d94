"""Random numbers and dropout on DLPack arrays, with the same bits on CPU and GPU.

An element's number depends only on a key and on its row-major index in the global array.
isodrop.torch has layers with autograd.
"""

from . import _native
from ._call import BitMask
from ._keys import Generator, Key, Placement
from ._native import device_count
from ._operations import (
    advance,
    beta,
    bias_dropout_add,
    binomial,
    bits,
    categorical,
    dropout,
    dropout_backward,
    dropout_backward_masked,
    dropout_test,
    exponential,
    fill,
    gamma,
    log_normal,
    mask,
    normal,
    permutation,
    poisson,
    stochastic_round,
    threshold,
    truncated_normal,
    uniform,
    uniform_int,
)

__version__ = _native.version()

__all__ = [
    "BitMask",
    "Generator",
    "Key",
    "Placement",
    "advance",
    "beta",
    "bias_dropout_add",
    "binomial",
    "bits",
    "categorical",
    "device_count",
    "dropout",
    "dropout_backward",
    "dropout_backward_masked",
    "dropout_test",
    "exponential",
    "fill",
    "gamma",
    "log_normal",
    "mask",
    "normal",
    "permutation",
    "poisson",
    "stochastic_round",
    "threshold",
    "truncated_normal",
    "uniform",
    "uniform_int",
]
