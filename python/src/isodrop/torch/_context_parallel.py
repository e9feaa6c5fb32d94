"""Which positions of the sequence a rank holds under PyTorch's context parallelism.

It cuts the inputs along the sequence, and leaves each rank plain tensors. It makes DTensors of them
only for attention, and those claim that rank r holds the r-th block of positions. That is untrue
under load balancing, which is the default: each rank then holds an early block and a late one.
"""

from typing import Any

from torch import Tensor
from torch.nn import functional as F

from .._compat import distributed, eager
from .._libraries.dtensor import is_dtensor


@eager.run_while_tracing
def fact(name: str) -> Any:
    """A field of distributed.ContextParallel, which compiled code takes for a constant."""
    return getattr(distributed.context_parallel(), name, None)


def splits_plain_tensors() -> bool:
    """Whether context_parallel has replaced PyTorch's attention."""
    # Compiled code has a guard on the function that it reads here, and so notices a change.
    return F.scaled_dot_product_attention is not eager.attention and bool(fact("ranks"))


def is_on() -> bool:
    """Also true if the model's layers were given a parallel style for it instead."""
    return splits_plain_tensors() or fact("ranks") is not None


def is_split(query: Any) -> bool:
    """Whether context parallelism has made this DTensor."""
    if not is_dtensor(query) or len(query.placements) != 1:
        return False
    return query.placements[0].is_shard(query.ndim - 2) and is_on()


def spans(rank: int, ranks: int, length: int) -> list[tuple[int, int]]:
    """The blocks of a rank that holds `length` positions, in its order, as (start, length)."""
    if length % 2 or not fact("is_balanced"):
        return [(rank * length, length)]
    half = length // 2
    return [(rank * half, half), ((2 * ranks - 1 - rank) * half, half)]


def as_split(tensor: Tensor) -> Tensor:
    """As context_parallel hands a plain tensor to PyTorch's attention."""
    from torch.distributed.tensor import DTensor, Shard

    return DTensor.from_local(tensor, fact("mesh"), [Shard(2)], run_check=False)
