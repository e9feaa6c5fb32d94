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
    """Reads a field of distributed.ContextParallel, or gives None if context parallelism is off.

    Compiled code treats the result as a constant.
    """
    return getattr(distributed.context_parallel(), name, None)


def splits_plain_tensors() -> bool:
    """Whether context_parallel has replaced PyTorch's attention."""
    # Compiled code has a guard on the function that it reads here, and so notices a change.
    return F.scaled_dot_product_attention is not eager.attention and bool(fact("ranks"))


def is_on() -> bool:
    """Whether context parallelism is on, by context_parallel or by a parallel style on layers."""
    return splits_plain_tensors() or fact("ranks") is not None


def is_split(query: Any) -> bool:
    """Whether context parallelism has made this DTensor."""
    if not is_dtensor(query) or len(query.placements) != 1:
        return False
    return query.placements[0].is_shard(query.ndim - 2) and is_on()


def spans(rank: int, ranks: int, length: int) -> list[tuple[int, int]]:
    """The blocks of the sequence that a rank holds, in its order, as (start, length).

    Each rank holds `length` positions. Under load balancing, rank 0 of 2 with a length of 4 holds
    [(0, 2), (6, 2)].
    """
    if length % 2 or not fact("is_balanced"):
        return [(rank * length, length)]
    half = length // 2
    return [(rank * half, half), ((2 * ranks - 1 - rank) * half, half)]


def as_split(tensor: Tensor) -> Tensor:
    """Wraps a plain query, key or value in a DTensor, as context_parallel does for attention."""
    from torch.distributed.tensor import DTensor, Shard

    return DTensor.from_local(tensor, fact("mesh"), [Shard(2)], run_check=False)
