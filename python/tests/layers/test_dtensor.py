"""DTensors on four processes: their parts join to the result of one device.

pytest runs this file once as a program, which forks the ranks and saves what each found.
"""

import datetime
import functools
import os
import subprocess
import sys
import traceback

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.placement_types import _StridedShard
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import isodrop
import isodrop.torch as iso
import reference
from support import KEY, assert_bits, factors, layer_keys, leaf

RANKS = 4
LAYOUTS = {
    "even": [Shard(0)],
    "uneven": [Shard(2)],
    "empty": [Shard(1)],
    "replicated": [Replicate()],
    "two axes": [Shard(2), Shard(1)],
    "one axis twice": [Shard(2), Shard(2)],
    "mixed": [Replicate(), Shard(0)],
    "strided": [_StridedShard(0, split_factor=2)],
    "FSDP over tensor parallel": [_StridedShard(0, split_factor=2), Shard(0)],
    "uneven and strided": [_StridedShard(2, split_factor=2), Shard(2)],
}
SHAPE = (8, 3, 7)


@functools.cache
def mesh(rank):
    return init_device_mesh("cpu", (RANKS,) if rank == 1 else (2, 2))


def spread(tensor, placements):
    part = distribute_tensor(tensor.detach(), mesh(len(placements)), placements, src_data_rank=None)
    return part.requires_grad_(tensor.requires_grad)


def assert_part(actual, whole, placements):
    assert (actual.shape, list(actual.placements)) == (whole.shape, placements)
    assert_bits(actual.to_local(), spread(whole, placements).to_local())


def check_layers(placements):
    x = leaf("cpu", *SHAPE)
    part = spread(x, placements)
    torch.manual_seed(7)
    y = iso.Dropout(0.3)(part)
    expected = torch.tensor(reference.dropout(x.detach().numpy(), 0.3, layer_keys(7, 1)[0]))
    assert_part(y, expected, placements)
    assert_part(torch.autograd.grad(y, part, part.detach())[0], expected, placements)
    place = {
        "key": KEY,
        "global_shape": (99, 5, 9),
        "origin": (0, 1, 2),
        "ids": {0: range(9, 1, -1)},
    }
    for layer in (iso.dropout, iso.dropout1d, iso.alpha_dropout, iso.feature_alpha_dropout):
        assert_part(layer(part, 0.3, True, **place), layer(x, 0.3, True, **place), placements)


def check_arrays(placements):
    x = leaf("cpu", *SHAPE).detach()
    part, generator = spread(x, placements), isodrop.Generator(5)
    assert_part(isodrop.dropout(part, 0.3, KEY), isodrop.dropout(x, 0.3, KEY), placements)
    rounded = [isodrop.stochastic_round(t, KEY, dtype="float16") for t in (part, x)]
    assert_part(*rounded, placements)
    assert_part(isodrop.normal(KEY, like=part), isodrop.normal(KEY, like=x), placements)
    isodrop.uniform(generator, out=part)
    assert_part(part, torch.tensor(reference.unit(isodrop.Key(5), SHAPE)), placements)
    assert generator.key.offset == x.numel()


def check_samplers(placements):
    rates = leaf("cpu", *SHAPE).detach().abs() * 3
    part = spread(rates, placements)
    expected = torch.tensor(reference.poisson(KEY, SHAPE, rates.numpy()))
    assert_part(isodrop.poisson(KEY, rate=part), expected, placements)
    expected = torch.tensor(reference.binomial(KEY, SHAPE, rates.long().numpy(), 0.25))
    assert_part(isodrop.binomial(KEY, count=part.long(), p=0.25), expected, placements)
    expected = torch.tensor(reference.permutation(KEY, SHAPE))
    assert_part(isodrop.permutation(KEY, like=part), expected, placements)


def check_choices(placements):
    """The layouts shard the rows of logits of rank 4, and the vocabulary of some of rank 3."""
    logits, heat = leaf("cpu", *SHAPE, 5).detach(), leaf("cpu", *SHAPE).detach().abs()
    expected = torch.tensor(reference.scores(KEY, logits.numpy(), heat.numpy())).max(-1)
    scores = spread(torch.zeros(SHAPE, dtype=torch.float64), placements)
    parts = spread(logits, placements), KEY, spread(heat, placements)
    assert_part(isodrop.categorical(*parts, scores=scores), expected.indices, placements)
    assert_close(
        scores.to_local(), spread(expected.values, placements).to_local(), atol=1e-4, rtol=0
    )

    keys = torch.arange(heat.numel() * 3).view(*SHAPE, 3)
    chosen = isodrop.categorical(*parts, row_keys=spread(keys, placements).contiguous())
    assert_part(chosen, isodrop.categorical(logits, KEY, heat, row_keys=keys), placements)
    if any(getattr(placement, "dim", None) == 2 for placement in placements):
        with pytest.raises(TypeError, match="sharded along its last axis"):
            isodrop.categorical(spread(heat, placements), KEY)


def check_bias_and_residual():
    whole = leaf("cpu", *SHAPE), leaf("cpu", 7), leaf("cpu", 8, 1, 7)
    expected = (whole[0] + whole[1]) * factors(KEY, SHAPE, 0.3, whole[0]) + whole[2]
    gradients = torch.autograd.grad(expected.sum(), whole)
    for placements in ([Shard(0), Shard(2)], [Shard(1), Replicate()]):
        terms = [spread(term, [Replicate()] * 2) for term in whole[1:]]
        parts = spread(whole[0], placements), *terms
        y = iso.bias_dropout_add(*parts, 0.3, key=KEY).full_tensor()
        assert_close(y, expected)
        assert_close([g.full_tensor() for g in torch.autograd.grad(y.sum(), parts)], gradients)


def check_partial():
    x = leaf("cpu", *SHAPE)
    share = DTensor.from_local(x * (dist.get_rank() + 1), mesh(1), [Partial()])
    y, scale = iso.dropout(share, 0.3, key=KEY).full_tensor(), factors(KEY, SHAPE, 0.3, x)
    assert_close(y, 10 * x * scale)
    assert_close(torch.autograd.grad(y.sum(), x)[0], scale * (dist.get_rank() + 1))
    with pytest.raises(TypeError, match="partial"):
        isodrop.dropout(share.detach(), 0.3, KEY)
    with pytest.raises(TypeError, match="partial"):
        isodrop.poisson(KEY, rate=share.detach())
    with pytest.raises(TypeError, match="partial"):
        isodrop.categorical(share.detach(), KEY)
    filled = isodrop.poisson(KEY, rate=3, out=share.detach())
    assert_bits(filled.full_tensor(), reference.poisson(KEY, SHAPE, 3).astype("float32"))
    filled = isodrop.uniform(KEY, out=share.detach())
    assert_bits(filled.full_tensor(), reference.unit(KEY, SHAPE))


def check_result_of_a_collective_under_way():
    x = leaf("cpu", *SHAPE)
    scale = factors(KEY, SHAPE, 0.3, x)
    for unwrap in (lambda t: t, DTensor.to_local):
        part = spread(x, [Shard(0)])
        pending = unwrap(part.redistribute(placements=[Replicate()], async_op=True))
        with pytest.raises(TypeError, match="requires grad"):
            isodrop.dropout(pending, 0.3, KEY)
        iso.dropout(pending, 0.3, key=KEY).sum().backward()
        assert_close(part.grad.full_tensor(), scale)


def check_views():
    x = leaf("cpu", *SHAPE).detach()
    part = spread(x, [Shard(2)])
    isodrop.uniform(KEY, out=part[1:])
    assert_bits(part.full_tensor()[1:], reference.unit(KEY, (7, 3, 7)))
    assert_bits(part.full_tensor()[0], x[0])
    for view in (lambda t: t.transpose(0, 2), lambda t: t[:, :1].expand(SHAPE), lambda t: t[:, 1:]):
        y = iso.dropout(view(spread(x, [Shard(0)])), 0.3, key=KEY)
        assert_bits(y.full_tensor(), reference.dropout(view(x).numpy(), 0.3, KEY))
        assert y.is_contiguous() == y.to_local().is_contiguous()


def check_recomputed_compiled_and_in_place():
    def block(t):
        return iso.dropout(t.sin(), 0.3, inplace=True).sin()

    x = leaf("cpu", *SHAPE)
    expected = (x.sin() * factors(layer_keys(7, 1)[0], SHAPE, 0.3, x)).sin()
    (gradient,) = torch.autograd.grad(expected.sum(), x)
    for function in (
        block,
        lambda t: checkpoint(block, t, use_reentrant=False),
        torch.compile(block, fullgraph=True, backend="aot_eager"),
    ):
        part = spread(x, [Shard(2)])
        torch.manual_seed(7)
        y = function(part).full_tensor()
        y.sum().backward()
        assert_close((y, part.grad.full_tensor()), (expected, gradient))


def check_ranks_outside_the_mesh():
    x = leaf("cpu", *SHAPE)
    part = distribute_tensor(x.detach(), DeviceMesh("cpu", [1, 2]), [Shard(0)], src_data_rank=None)
    torch.manual_seed(7)
    y, choices = iso.dropout(part, 0.3), isodrop.categorical(part, KEY)
    if dist.get_rank() in (1, 2):
        assert_bits(choices.full_tensor(), reference.scores(KEY, x.detach().numpy()).argmax(-1))
        assert_close(y.full_tensor(), x * factors(layer_keys(7, 1)[0], SHAPE, 0.3, x))
    assert_close(iso.dropout(x, 0.3), x * factors(layer_keys(7, 2)[1], SHAPE, 0.3, x))


def check_refusals():
    x = torch.ones(SHAPE)
    part = spread(x, [Shard(0)])
    for call in (
        lambda: isodrop.dropout(x, 0.3, KEY, out=part),
        lambda: isodrop.dropout(part, 0.3, KEY, out=x),
        lambda: isodrop.dropout(part, 0.3, KEY, out=spread(x, [Shard(1)])),
        lambda: isodrop.gamma(KEY, alpha=x, out=part),
        lambda: isodrop.gamma(KEY, alpha=part, out=x),
        lambda: isodrop.categorical(part, KEY, x[..., 0]),
        lambda: isodrop.categorical(spread(x, [Shard(-1)]), KEY),
        lambda: iso.bias_dropout_add(part, x, None),
        lambda: iso.bias_dropout_add(x, part, None),
    ):
        with pytest.raises(TypeError, match="DTensor"):
            call()
    assert (part.to_local() == 1).all()
    assert (x == 1).all()


CHECKS = {
    f"{check.__name__} {name}": functools.partial(check, placements)
    for check in (check_layers, check_arrays, check_samplers, check_choices)
    for name, placements in LAYOUTS.items()
} | {
    check.__name__: check
    for check in (
        check_bias_and_residual,
        check_partial,
        check_result_of_a_collective_under_way,
        check_views,
        check_recomputed_compiled_and_in_place,
        check_ranks_outside_the_mesh,
        check_refusals,
    )
}


def run_rank(rank, folder):
    dist.init_process_group(
        "gloo", f"file://{folder}/store", datetime.timedelta(seconds=120), RANKS, rank
    )
    results = {}
    for name, check in CHECKS.items():
        try:
            check()
            results[name] = "passed"
        except (Exception, pytest.fail.Exception):
            results[name] = traceback.format_exc()
    torch.save(results, f"{folder}/{rank}")
    dist.barrier()
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    # One thread, so that forking is safe; no GPU, as gloo is used; and no network but loopback.
    settings = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([sys.executable, __file__, folder], env=os.environ | settings, check=True)
    return [torch.load(folder / str(rank)) for rank in range(RANKS)]


@pytest.mark.parametrize("name", CHECKS)
def test_on_every_rank(results, name):
    for rank in results:
        assert rank[name] == "passed", rank[name]


if __name__ == "__main__":
    torch.multiprocessing.start_processes(run_rank, (sys.argv[1],), RANKS, start_method="fork")
