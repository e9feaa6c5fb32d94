"""Each library's best form of an operation, and the plain moves that are its limit."""

import importlib
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.nn import functional

import isodrop

P = 0.1
SEED = 2024

# JAX would otherwise take most of the GPU's memory when it starts.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

Run = Callable[[], Any]


@dataclass(frozen=True)
class Distribution:
    """A generator's two forms, and what its values must show."""

    ours: Callable[..., Any]
    pytorch: Callable[[torch.Tensor], Any]
    lo: float
    hi: float
    mean: float


DISTRIBUTIONS = {
    "uniform": Distribution(isodrop.uniform, torch.Tensor.uniform_, 0, 1, 0.5),
    "normal": Distribution(isodrop.normal, torch.Tensor.normal_, -10, 10, 0),
    "log-normal": Distribution(
        isodrop.log_normal, lambda y: y.log_normal_(0, 1), 0, math.exp(10), math.exp(0.5)
    ),
    "exponential": Distribution(isodrop.exponential, torch.Tensor.exponential_, 0, 50, 1),
    "truncated-normal": Distribution(
        partial(isodrop.truncated_normal, lo=-2, hi=2), torch.nn.init.trunc_normal_, -2, 2, 0
    ),
}


@dataclass(frozen=True)
class Job:
    """An operation and its tensors. A form that allocates its result ignores y."""

    operation: str
    layout: str
    x: torch.Tensor
    y: torch.Tensor
    bias: torch.Tensor | None = None
    residual: torch.Tensor | None = None

    @property
    def bytes(self) -> int:
        streams = 1 if self.operation in DISTRIBUTIONS else 2 if self.residual is None else 3
        return streams * self.y.nbytes


@dataclass(frozen=True)
class Form:
    """prepare does all that can be done once, and gives None for a job that the library lacks."""

    name: str
    prepare: Callable[[Job], Run | None]
    allocates: tuple[str, ...] = ()  # in which operations


def _flat(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.as_strided((tensor.numel(),), (1,), 0)


def plain_moves(job: Job) -> list[Run]:
    """A copy, fill or add of as many bytes, dense and aligned whatever the job's layout."""
    x, y = _flat(job.x), _flat(job.y)
    if job.operation in DISTRIBUTIONS:
        return [partial(y.fill_, 1), y.zero_]
    if job.residual is not None:
        return [partial(torch.add, x, _flat(job.residual), out=y)]
    return [partial(y.copy_, x), partial(torch.neg, x, out=y)]


def _isodrop(job: Job) -> Run:
    key = isodrop.Key(SEED)
    if job.operation in DISTRIBUTIONS:
        return partial(DISTRIBUTIONS[job.operation].ours, key, out=job.y)
    if job.operation == "bias-dropout-add":
        return partial(isodrop.bias_dropout_add, job.x, job.bias, job.residual, P, key, out=job.y)
    if job.layout == "shared-nchw":
        return partial(isodrop.dropout, job.x, P, key, out=job.y, shared_axes=(2, 3))
    return partial(isodrop.dropout, job.x, P, key, out=job.y)


def _torch_dropout(x: torch.Tensor, bias: Any, residual: Any) -> torch.Tensor:
    if bias is None:
        return functional.dropout(x, P)
    result: torch.Tensor = functional.dropout(x + bias, P) + residual
    return result


def _pytorch(job: Job) -> Run:
    if job.operation in DISTRIBUTIONS:
        return partial(DISTRIBUTIONS[job.operation].pytorch, job.y)
    if job.layout == "shared-nchw":
        return partial(functional.dropout2d, job.x, P)
    return partial(_torch_dropout, job.x, job.bias, job.residual)


def _pytorch_compiled(job: Job) -> Run | None:
    if job.operation == "uniform" or job.layout != "dense":
        return None
    compiled = torch.compile(_torch_dropout, fullgraph=True, dynamic=False)
    return partial(compiled, job.x, job.bias, job.residual)


def _triton(job: Job) -> Run | None:
    if job.operation != "train" or job.layout != "dense" or not job.x.is_cuda:
        return None
    return partial(importlib.import_module("peer_triton").dropout, job.x, job.y, P, SEED)


def _jax(generator: str, job: Job) -> Run | None:
    if job.layout != "dense":  # JAX has no other
        return None
    jax = importlib.import_module("jax")

    def compute(key: Any, x: Any, bias: Any, residual: Any) -> Any:
        if job.operation == "uniform":
            return jax.random.uniform(key, x.shape, x.dtype)
        kept = jax.random.bernoulli(key, 1 - P, x.shape)
        if bias is None:
            return jax.numpy.where(kept, x * (1 / (1 - P)), 0)
        return jax.numpy.where(kept, (x + bias) * (1 / (1 - P)), 0) + residual

    tensors = (job.x, job.bias, job.residual)
    arrays = [None if t is None else jax.numpy.from_dlpack(t) for t in tensors]
    return partial(jax.jit(compute), jax.random.key(SEED, impl=generator), *arrays)


def _cupy(job: Job) -> Run | None:
    suits = job.layout == "dense" and job.bias is None and job.x.dtype == torch.float32
    if not (suits and job.x.is_cuda):
        return None
    cupy = importlib.import_module("cupy")
    philox = 161  # CURAND_RNG_PSEUDO_PHILOX4_32_10, which is faster than CuPy's default
    state = cupy.random.RandomState(SEED, method=philox)
    uniform = partial(state.random_sample, tuple(job.x.shape), dtype=cupy.float32)
    if job.operation == "uniform":
        return uniform
    drop = cupy.ElementwiseKernel(
        "float32 x, float32 u", "float32 y", f"y = u >= {P}f ? x * {1 / (1 - P)}f : 0", "drop"
    )
    x, y = cupy.from_dlpack(job.x), cupy.from_dlpack(job.y)
    return lambda: drop(x, uniform(), y)


_DROPOUTS = ("train", "bias-dropout-add")
_ALL = (*_DROPOUTS, "uniform")

ISODROP = Form("isodrop", _isodrop)
PYTORCH = Form("pytorch", _pytorch, _DROPOUTS)
PEERS = (
    PYTORCH,
    Form("pytorch-compiled", _pytorch_compiled, _ALL),
    Form("triton", _triton),
    Form("jax", partial(_jax, "threefry2x32"), _ALL),
    Form("jax-rbg", partial(_jax, "rbg"), _ALL),
    Form("cupy", _cupy, _ALL),
)
