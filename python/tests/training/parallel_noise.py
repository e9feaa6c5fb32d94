"""Cases for parallel_cases.py: noise on DTensors, and under tensor parallelism."""

import pytest
import torch
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.testing import assert_close

import isodrop.torch as iso
from noise_cases import ALL, batch
from support import mesh

SAMPLES = [5, 0, 70000, 2, 9]
MUST_WORK = [
    "rand_like",
    "randn_like",
    "randint_like",
    "uniform_",
    "normal_",
    "bernoulli",
    "poisson",
    "gamma",
]


def dtensors():
    """Each function gives the right shard, or an error."""
    x, worked = batch(5), set()
    for name, function in ALL.items():
        for samples in (SAMPLES, None):
            with iso.scope("shards", 1, samples):
                expected = function(x)
            for placement in (Shard(0), Shard(1), Replicate()):
                try:
                    with iso.scope("shards", 1, samples):
                        y = function(distribute_tensor(x, mesh(4), [placement]))
                except (RuntimeError, TypeError, NotImplementedError, AssertionError):
                    assert name not in MUST_WORK, (name, samples, placement)
                    continue
                whole = y.full_tensor() if isinstance(y, DTensor) else y
                assert_close(whole, expected, msg=f"{name} {samples} {placement}")
                worked.add(name)
    assert worked >= set(MUST_WORK)


def sharded_weights():
    with iso.scope("init"):
        expected = nn.Linear(5, 9)
    layer = fully_shard(nn.Linear(5, 9), mesh=mesh(4))
    with iso.scope("init"):
        layer.reset_parameters()
    assert_close([p.full_tensor() for p in layer.parameters()], list(expected.parameters()))

    flat = FullyShardedDataParallel(nn.Linear(8, 8), device_id=torch.device("cpu"))
    with pytest.raises(RuntimeError, match="flat shard"), iso.scope("init"):
        nn.init.normal_(next(flat.parameters()))


class Noisy(nn.Module):
    def __init__(self, noise):
        super().__init__()
        self.up, self.down, self.noise = nn.Linear(6, 16), nn.Linear(16, 6), noise

    def forward(self, x):
        wide = self.up(x + torch.randn(x.shape))
        return self.down(wide + self.noise(wide))


def plain_shards():
    def result(noise, is_split):
        with iso.scope("init"):
            model = iso.convert(Noisy(noise), seed=0)
        if is_split:
            parallelize_module(model, mesh(4), {"up": ColwiseParallel(), "down": RowwiseParallel()})
        iso.set_batch(model, 0, SAMPLES)
        return model(batch(5)) + 0

    for noise in (torch.randn_like, lambda x: torch.empty_like(x).bernoulli_(0.5)):
        assert_close(result(noise, True), result(noise, False))
    for noise in (lambda x: torch.randn(x.shape), lambda x: torch.empty(x.shape).normal_()):
        with pytest.raises(RuntimeError, match="also that of a shard"):
            result(noise, True)


CASES = {
    "noise-dtensors": dtensors,
    "noise-sharded-weights": sharded_weights,
    "noise-plain-shards": plain_shards,
}
