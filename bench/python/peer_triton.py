"""Dropout as a tuned Triton kernel, which uses all four words of each Philox block."""

# Triton's language is not Python's, and has no type hints.
# mypy: ignore-errors

import torch
import triton
import triton.language as tl

_CONFIGS = [
    triton.Config({"part": part}, num_warps=warps)
    for part, warps in ((256, 2), (512, 4), (1024, 4), (2048, 8))
]


@triton.jit
def _store(y, at, n, value, uniform, p, scale):
    tl.store(y + at, tl.where(uniform >= p, value.to(tl.float32) * scale, 0.0), mask=at < n)


@triton.autotune(_CONFIGS, key=["n"])
@triton.jit
def _kernel(x, y, n, p, scale, seed, part: tl.constexpr):
    lanes = tl.arange(0, part)
    at = tl.program_id(0) * (4 * part) + lanes
    x0 = tl.load(x + at, mask=at < n)
    x1 = tl.load(x + at + part, mask=at + part < n)
    x2 = tl.load(x + at + 2 * part, mask=at + 2 * part < n)
    x3 = tl.load(x + at + 3 * part, mask=at + 3 * part < n)
    u0, u1, u2, u3 = tl.rand4x(seed, tl.program_id(0) * part + lanes)
    _store(y, at, n, x0, u0, p, scale)
    _store(y, at + part, n, x1, u1, p, scale)
    _store(y, at + 2 * part, n, x2, u2, p, scale)
    _store(y, at + 3 * part, n, x3, u3, p, scale)


def dropout(x: torch.Tensor, y: torch.Tensor, p: float, seed: int) -> torch.Tensor:
    """For dense tensors of fewer than 2^31 elements."""
    n = x.numel()
    _kernel[lambda chosen: (triton.cdiv(n, 4 * chosen["part"]),)](x, y, n, p, 1 / (1 - p), seed)
    return y
