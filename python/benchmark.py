"""Forward plus backward of isodrop.torch.dropout beside torch.nn.functional.dropout.

Both allocate their results. The two take turns, and each figure is a median.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn import functional as F

import isodrop
import isodrop.torch as iso

Dropout: TypeAlias = Callable[[Tensor], Tensor]
P = 0.1
KEY = isodrop.Key(1)
HOST_TARGET = 1.25

FUNCTIONS: tuple[Dropout, Dropout] = (lambda x: iso.dropout(x, P), lambda x: F.dropout(x, P))
HOST_PAIRS: dict[str, tuple[Dropout, Dropout]] = {
    "layer": (iso.Dropout(P), torch.nn.Dropout(P)),
    "function": FUNCTIONS,
    "with a key": (lambda x: iso.dropout(x, P, key=KEY), FUNCTIONS[1]),
}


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
    pair: tuple[Dropout, Dropout], x: Tensor, steps: int, rounds: int, host_only: bool
) -> list[float]:
    dy = torch.randn_like(x)
    times: dict[Dropout, list[float]] = {dropout: [] for dropout in pair}
    for dropout in pair:
        check(dropout, x)
    for dropout in pair * rounds:
        wait(x)
        start = time.perf_counter()
        for _ in range(steps):
            torch.autograd.grad(dropout(x), x, dy)
        if not host_only:
            wait(x)
        times[dropout].append((time.perf_counter() - start) / steps * 1e6)
    return [statistics.median(times[dropout]) for dropout in pair]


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
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--log2-size", type=int, default=28, choices=range(12, 33), metavar="N")
    options = parser.parse_args()
    large, small = (
        torch.randn(n, dtype=torch.bfloat16, device=options.device, requires_grad=True)
        for n in (2**options.log2_size, 4096)
    )
    name = torch.cuda.get_device_name() if large.is_cuda else "CPU"
    print(f"{name}, PyTorch {torch.__version__}, bf16, p = {P}, forward plus backward")
    row("", "isodrop", "PyTorch")
    size = f"2^{options.log2_size} elements"

    ours, theirs = microseconds(FUNCTIONS, large, 20 if large.is_cuda else 1, 9, host_only=False)
    row(f"{size}, us", f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.2f} times as fast")
    row(f"{size}, bytes saved", *(str(saved_bytes(dropout, large)) for dropout in FUNCTIONS))
    print(f"4,096 elements, host us; the layer's target is {HOST_TARGET} times as long")
    for label, pair in HOST_PAIRS.items():
        ours, theirs = microseconds(pair, small, 20, 501, host_only=True)
        row(f"  {label}", f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f} times as long")


if __name__ == "__main__":
    main()
