"""The kernels' tiles. They are fixed, so that results never depend on a timing."""

import functools
from typing import Literal, NamedTuple, TypeAlias

import torch

Kernel: TypeAlias = Literal["forward", "backward_queries", "backward_keys"]


class Tile(NamedTuple):
    queries: int
    keys: int
    warps: int
    stages: int  # of the loads' pipeline


# For any GPU: these fit the smallest shared memory, which is 64 KiB on AMD's and 99 KiB on
# NVIDIA's.
PORTABLE: dict[Kernel, Tile] = {
    "forward": Tile(64, 32, 4, 2),
    "backward_queries": Tile(64, 32, 4, 2),
    "backward_keys": Tile(32, 64, 4, 2),
}

# By kernel, whether the head size is above 64, and whether the mask is additive. These spill few
# registers or none, and up to a head size of 64 let two or more programs share a multiprocessor.
# bench/python/attention.py times the alternatives.
HOPPER: dict[tuple[Kernel, bool, bool], Tile] = {
    ("forward", False, False): Tile(64, 64, 4, 3),
    ("forward", False, True): Tile(64, 64, 4, 3),
    ("forward", True, False): Tile(128, 64, 8, 3),
    ("forward", True, True): Tile(128, 64, 8, 3),
    ("backward_queries", False, False): Tile(64, 64, 4, 3),
    ("backward_queries", False, True): Tile(64, 64, 4, 3),
    ("backward_queries", True, False): Tile(128, 64, 8, 3),
    ("backward_queries", True, True): Tile(128, 64, 8, 2),
    ("backward_keys", False, False): Tile(64, 64, 4, 3),
    ("backward_keys", False, True): Tile(32, 64, 4, 3),
    ("backward_keys", True, False): Tile(64, 128, 8, 3),
    ("backward_keys", True, True): Tile(32, 128, 8, 3),
}


@functools.cache
def is_hopper(device: torch.device) -> bool:
    return torch.version.hip is None and torch.cuda.get_device_capability(device) == (9, 0)


def tile(kernel: Kernel, device: torch.device, head_size: int, mask_kind: str) -> Tile:
    if is_hopper(device):
        return HOPPER[kernel, head_size > 64, mask_kind == "additive"]
    return PORTABLE[kernel]
