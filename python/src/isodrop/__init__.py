"""Random numbers and dropout on DLPack arrays, with the same bits on CPU and GPU.

An element's number depends only on a key and on its row-major index in the global array.
isodrop.torch has layers with autograd.
"""

import os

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
    "get_include",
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


def get_include() -> str:
    """Returns the folder to give a compiler with -I, so that it finds <isodrop/philox.h>.

    The inline headers give a kernel of your own the library's numbers, with nothing to link.
    """
    return os.path.join(os.path.dirname(__file__), "include")
