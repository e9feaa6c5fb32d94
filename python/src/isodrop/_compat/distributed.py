"""DTensor's placements, and the state of context parallelism.

Their modules take long to import, so their names are looked up only when a program has used them.
"""

import functools
import inspect
import sys
from typing import Any, NamedTuple, cast

from torch import Tensor

from . import closure, explained
from .arrays import awaited


@explained
def sharded_axis(placement: Any) -> tuple[int, int] | None:
    """(axis, pieces) for a placement that shards, and None for any other.

    A strided shard first cuts the axis into that many pieces, and then shards each. A plain Shard
    has one piece.
    """
    from torch.distributed.tensor.placement_types import Shard, _StridedShard

    if isinstance(placement, _StridedShard):
        return placement.dim, cast(int, placement.split_factor)
    return (placement.dim, 1) if isinstance(placement, Shard) else None


def local_tensor(tensor: Tensor) -> Tensor:
    """The very tensor that a DTensor holds, unseen by autograd; or else the tensor itself."""
    return awaited(getattr(tensor, "_local_tensor", tensor))


class ContextParallel(NamedTuple):
    attention: object
    """The function that context_parallel has put in the place of PyTorch's attention. Each entry
    into that context makes a new one."""
    is_balanced: bool
    mesh: Any = None
    """It is None, and so is attention, if the model's layers were given a parallel style instead of
    running within context_parallel."""
    ranks: int = 0
    rank: int = 0


def context_parallel() -> ContextParallel | None:
    """None unless PyTorch's context parallelism is switched on."""
    package = sys.modules.get("torch.distributed.tensor.experimental")
    return None if package is None else _context_parallel(package)


@functools.cache
def _source_in(package: Any) -> Any:
    """The private module that defines context_parallel.

    It is found through that public function, so that PyTorch may rename the module.
    """
    return sys.modules[inspect.unwrap(package.context_parallel).__globals__["__name__"]]


@explained
def _context_parallel(package: Any) -> ContextParallel | None:
    source = _source_in(package)
    if source.DTensor._op_dispatcher._custom_op_handlers is source.existing_custom_ops:
        return None
    patches = source._replaced_functions if source._dispatch_mode.name == "MONKEY_PATCH" else {}
    is_balanced = source._cp_options.enable_load_balance
    if (patch := next(reversed(patches), None)) is None:
        return ContextParallel(None, is_balanced)
    mesh = closure(patch)["device_mesh"]
    return ContextParallel(patch, is_balanced, mesh, mesh.size(), mesh.get_local_rank())
