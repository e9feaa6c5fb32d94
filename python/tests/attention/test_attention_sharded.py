"""Attention on DTensors, in four processes, against one process."""

import datetime
import os

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.testing import assert_close

from attention_cases import VIRTUAL, Case, ids
from attention_reference import random, with_gradients

CONVERTED = {**VIRTUAL, "origin": (0, 1, 2, 0), "ids": {0: ids(9, 2, 5)}}
SMALL = {"batch": 3, "heads": 4, "queries": 7, "keys": 7, "size": 4}
CASES = [
    ((Shard(0), Shard(1)), Case(**SMALL, mask="learned hqk", placement=CONVERTED)),
    ((Shard(1), Shard(2)), Case(**SMALL, key_heads=2, causal="upper", mask="boolean bk")),
    ((Shard(2), Shard(2)), Case(**SMALL, causal="lower", placement=CONVERTED)),
    ((Shard(1), Shard(3)), Case(**SMALL, key_heads=1, mask="learned bk")),
    ((Shard(0), Shard(0)), Case(**SMALL)),  # one rank has no sample
]


def check(mesh, placements, case):
    inputs = case.tensors(torch.float64, "cpu")
    expected = with_gradients(case.exact, *inputs)
    spread = [distribute_tensor(inputs[0].detach(), mesh, placements).requires_grad_()]
    spread += [
        distribute_tensor(t.detach(), mesh, [Replicate(), Shard(2)]).requires_grad_()
        for t in inputs[1:3]
    ]
    out = case.ours(*spread, inputs[3]).full_tensor()
    wanted = [t for t in (*spread, inputs[3]) if t is not None and t.requires_grad]
    dout = random(*out.shape, dtype=torch.bfloat16, device="cpu", seed=9).detach().double()
    gradients = torch.autograd.grad(out, wanted, dout)
    assert_close([out, *(g.full_tensor() for g in gradients[:3]), *gradients[3:]], expected)


def run(rank, file):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    timeout = datetime.timedelta(seconds=120)
    dist.init_process_group("gloo", f"file://{file}", timeout, world_size=4, rank=rank)
    mesh = init_device_mesh("cpu", (2, 2))
    for placements, case in CASES:
        check(mesh, placements, case)
    with pytest.raises(ValueError, match="repeat them first"):
        check(mesh, (Shard(1), Shard(1)), Case(**SMALL, key_heads=2))
    q, k, v, _ = Case(**SMALL).tensors(torch.float64, "cpu")
    with pytest.raises(TypeError, match="must all be DTensors"):
        Case(**SMALL).ours(distribute_tensor(q, mesh), k, v, None)
    dist.destroy_process_group()


def test_every_split_equals_one_process(tmp_path):
    torch.multiprocessing.set_forkserver_preload(["torch.distributed.tensor", "torch._dynamo"])
    torch.multiprocessing.start_processes(run, (tmp_path / "store",), 4, start_method="forkserver")
