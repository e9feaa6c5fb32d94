"""Inputs and comparisons that the test files share."""

import functools

import numpy as np
import torch
from torch.utils.checkpoint import create_selective_checkpoint_contexts

import isodrop
import reference

KEY = isodrop.Key(2**63 + 5, 2**40 + 1, 2**34 - 3)


def sample(*shape, dtype="float32"):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def host(array):
    if isinstance(array, torch.Tensor):
        return array.detach().cpu().numpy()
    return array.get() if hasattr(array, "get") else np.asarray(array)


def assert_bits(actual, expected):
    actual, expected = host(actual), host(expected)
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert actual.tobytes() == expected.tobytes()


def leaf(device, *shape, dtype="float32"):
    return torch.tensor(sample(*shape, dtype=dtype), device=device, requires_grad=True)


def layer_keys(seed, count):
    """The keys of the first calls of isodrop.torch after torch.manual_seed(seed)."""
    numbers = torch.empty(count, 2, dtype=torch.int64)
    numbers.random_(generator=torch.Generator().manual_seed(seed))
    return [isodrop.Key(*pair) for pair in numbers.tolist()]


def factors(key, shape, p, like, **placement):
    """What dropout multiplies by, for use in PyTorch's own differentiable operations."""
    return torch.tensor(reference.keep(key, shape, p, **placement) / (1 - p)).to(like)


def key_tensor(key, device="cpu"):
    fields = np.array([key.seed, key.subsequence, key.offset], "uint64")
    return torch.tensor(fields.view("int64"), device=device)


@functools.cache
def mesh(*shape):
    names = ("data", "tensor")[-len(shape) :]
    return torch.distributed.init_device_mesh("cpu", shape, mesh_dim_names=names)


def selective():
    return create_selective_checkpoint_contexts([torch.ops.aten.sin.default])
