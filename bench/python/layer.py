"""Forward plus backward of isodrop.torch.dropout beside torch.nn.functional.dropout.

Both allocate their results. The two take turns, and each figure is a median.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import isodrop
import isodrop.torch as iso
from timing import DEVICE, machine

Dropout: TypeAlias = Callable[[Tensor], Tensor]
P = 0.1
KEY = isodrop.Key(1)

FUNCTIONS: tuple[Dropout, Dropout] = (lambda x: iso.dropout(x, P), lambda x: F.dropout(x, P))


class Host(nn.Module):
    """Its forward makes the measurement, so that the dropout is that of a running model."""

    def __init__(self) -> None:
        super().__init__()
        self.drop = nn.Dropout(P)

    def forward(self, x: Tensor, work: Callable[[], float]) -> float:
        return work()


def wait(x: Tensor) -> None:
    if x.is_cuda:
        torch.cuda.synchronize()


def check(dropout: Dropout, x: Tensor) -> None:
    y = dropout(x)
    (dx,) = torch.autograd.grad(y, x, x.detach())
    share = 1 - torch.count_nonzero(y).item() / y.numel()
    if not torch.equal(y == 0, dx == 0) or abs(share - P) > 0.03:
        raise SystemExit(f"{dropout} gave a wrong result")


def microseconds(
    pair: tuple[Dropout, Dropout], x: Tensor, steps: int, rounds: int, host: Host | None = None
) -> list[float]:
    """The first of the pair runs within the host, if there is one."""
    dy = torch.randn_like(x)

    def timed(dropout: Dropout) -> float:
        wait(x)
        start = time.perf_counter()
        for _ in range(steps):
            torch.autograd.grad(dropout(x), x, dy)
        if x.numel() > 4096:  # below that it is the host's time that counts
            wait(x)
        return (time.perf_counter() - start) / steps * 1e6

    def ours(work: Callable[[Dropout], Any]) -> Any:
        return work(pair[0]) if host is None else host(x, lambda: work(pair[0]))

    ours(lambda dropout: check(dropout, x))
    check(pair[1], x)
    times = [(ours(timed), timed(pair[1])) for _ in range(rounds)]
    return [statistics.median(own) for own in zip(*times, strict=True)]


def saved_bytes(dropout: Dropout, x: Tensor) -> int:
    """What forward leaves allocated beside its result; on the CPU, what it hands to autograd."""
    if x.is_cuda:
        before = torch.cuda.memory_allocated()
        y = dropout(x)
        return torch.cuda.memory_allocated() - before - y.nbytes
    sizes: list[int] = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.nbytes), lambda _: x):
        dropout(x)
    return sum(sizes)


def row(label: str, ours: str, theirs: str, ratio: str = "") -> None:
    print(f"{label:30}{ours:>12}{theirs:>12}  {ratio}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log2-size", type=int, default=28, choices=range(12, 33), metavar="N")
    options = parser.parse_args()
    large, small = (
        torch.randn(n, dtype=torch.bfloat16, device=DEVICE, requires_grad=True)
        for n in ((2**options.log2_size,), (16, 256))
    )
    print(f"{machine()}, bf16, p = {P}, forward plus backward")
    row("", "isodrop", "PyTorch")
    size = f"2^{options.log2_size} elements"

    ours, theirs = microseconds(FUNCTIONS, large, 20 if large.is_cuda else 1, 9)
    row(f"{size}, us", f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.2f} times as fast")
    row(f"{size}, bytes saved", *(str(saved_bytes(dropout, large)) for dropout in FUNCTIONS))
    print("4,096 elements, host us")
    host = iso.convert(Host(), seed=0)
    iso.set_batch(host, 0, range(len(small)))
    cases: dict[str, tuple[tuple[Dropout, Dropout], Host | None]] = {
        "layer": ((iso.Dropout(P), nn.Dropout(P)), None),
        "function": (FUNCTIONS, None),
        "with a key": ((lambda x: iso.dropout(x, P, key=KEY), FUNCTIONS[1]), None),
        "converted layer": ((host.drop, nn.Dropout(P)), host),
        "converted function": ((FUNCTIONS[1], FUNCTIONS[1]), host),
    }
    for label, (pair, within) in cases.items():
        ours, theirs = microseconds(pair, small, 20, 301, within)
        row(f"  {label}", f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f} times as long")


if __name__ == "__main__":
    main()
