"""Attention with dropout beside PyTorch's, and a sweep of its tiles."""

import argparse
import contextlib
import dataclasses
import functools
import importlib
import itertools
import statistics
from collections import Counter
from collections.abc import Callable
from typing import TypeAlias
from unittest import mock

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import isodrop
import isodrop.torch as iso
from isodrop.torch._attention import tuning
from isodrop.torch._attention.tuning import Tile
from timing import DEVICE, GPU, Step, machine, microseconds, race

Shape: TypeAlias = tuple[int, int, int, int]

P = 0.1
ours = functools.partial(iso.scaled_dot_product_attention, key=isodrop.Key(1))
theirs = torch.nn.functional.scaled_dot_product_attention

# As (rows that a program owns, length of its steps along the other axis, warps, stages).
CANDIDATES = [
    (64, 32, 4, 3),
    (64, 64, 4, 2),
    (64, 64, 4, 3),
    (64, 128, 4, 2),
    (128, 32, 8, 3),
    (128, 64, 4, 3),
    (128, 64, 8, 2),
    (128, 64, 8, 3),
    (128, 128, 8, 2),
    (128, 128, 8, 3),
]
COLUMNS = ("mask", "forward", "backward_queries", "backward_keys")


@dataclasses.dataclass
class Sizes:
    shapes: tuple[Shape, ...] = ((32, 12, 512, 64), (4, 16, 4096, 128))
    repeats: int = 20
    rounds: int = 7


SMOKE = Sizes(((1, 1, 32, 32),), repeats=1, rounds=1)


def captured(step: Step, repeats: int = 1) -> torch.cuda.CUDAGraph:
    """A CUDA graph leaves out the host's time."""
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(repeats):
            step()
    return graph


def attention_steps(shape: Shape, kind: str) -> dict[str, Step]:
    """Forward and backward, for each contestant."""
    dtype = torch.bfloat16 if GPU else torch.float16  # Triton's interpreter has no bfloat16
    q, k, v, dout = (torch.randn(shape, dtype=dtype, device=DEVICE) for _ in range(4))
    inputs = [t.requires_grad_() for t in (q, k, v)]
    mask = None
    if kind == "padded":
        lengths = torch.randint(shape[2] // 2, shape[2], (shape[0], 1, 1, 1), device=DEVICE)
        mask = torch.arange(shape[2], device=DEVICE) < lengths

    def step(attend: Callable[..., Tensor], backend: SDPBackend | None = None) -> object:
        with sdpa_kernel(backend) if backend else contextlib.nullcontext():
            out = attend(*inputs, mask, P, kind == "causal")
        return torch.autograd.grad(out, inputs, dout)

    steps: dict[str, Step] = {"isodrop": lambda: step(ours)}
    if GPU and mask is None:  # flash takes no mask, and on a CPU no dropout
        steps["PyTorch's flash"] = lambda: step(theirs, SDPBackend.FLASH_ATTENTION)
    steps["PyTorch's default"] = lambda: step(theirs)
    return steps


def attention(sizes: Sizes) -> None:
    for shape in sizes.shapes:
        for kind in ("full", "causal", "padded"):
            steps = attention_steps(shape, kind)
            race(f"{shape}, {kind}", steps, sizes.repeats, sizes.rounds)
            if GPU:
                replays = {name: captured(step).replay for name, step in steps.items()}
                race("  the same in a CUDA graph", replays, sizes.repeats, sizes.rounds)


def device_microseconds(launch: Step, sizes: Sizes) -> float:
    if not GPU:
        return microseconds(launch, 1)
    graph = captured(launch, sizes.repeats)
    times = [microseconds(graph.replay, 1) for _ in range(sizes.rounds)]
    return statistics.median(times) / sizes.repeats


def kernel_times(step: Step, sizes: Sizes) -> Counter[str]:
    """Records the launches of one step, with new plans, and times each of them alone."""
    from isodrop.torch._attention import bits, launching, problem

    draw, launch = bits.Stairs.draw, launching.Launch.__call__
    problem.kept.clear()
    with (
        mock.patch.object(bits.Stairs, "draw", autospec=True, side_effect=draw) as draws,
        mock.patch.object(launching.Launch, "__call__", autospec=True) as launches,
    ):
        step()
    if not launches.called:
        raise SystemExit("the fused kernels do not run on this device")
    times: Counter[str] = Counter()
    for call in draws.call_args_list:
        times["mask"] += round(device_microseconds(functools.partial(draw, *call.args), sizes))
    for call in launches.call_args_list:
        with contextlib.suppress(importlib.import_module("triton").OutOfResources):
            duration = device_microseconds(functools.partial(launch, *call.args), sizes)
            times[call.args[0].kernel.__name__] += round(duration)
    return times


def tiles(sizes: Sizes) -> None:
    def row(label: object, times: Counter[str]) -> None:
        print(f"  {label!s:42}" + "".join(f"{times[name] or '-':>18}" for name in COLUMNS))

    def fixed(own: int, other: int, *rest: int) -> Callable[..., Tile]:
        by_queries, by_keys = Tile(own, other, *rest), Tile(other, own, *rest)
        return lambda kernel, *_: by_keys if kernel == "backward_keys" else by_queries

    for shape, kind in itertools.product(sizes.shapes, ("full", "causal")):
        step = attention_steps(shape, kind)["isodrop"]
        print(f"\n{f'{shape}, {kind}; us':44}" + "".join(f"{name:>18}" for name in COLUMNS))
        row("chosen", kernel_times(step, sizes))
        for candidate in CANDIDATES:
            with mock.patch.object(tuning, "tile", fixed(*candidate)):
                row(candidate, kernel_times(step, sizes))


def main() -> None:
    parts = {"attention": attention, "tiles": tiles}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--smoke", action="store_true", help="tiny sizes, which need no GPU")
    arguments = parser.parse_args()
    if not (GPU or arguments.smoke):
        raise SystemExit("this benchmark needs a GPU, or --smoke")
    print(f"{machine()}, p = {P}")
    for name in [arguments.only] if arguments.only else list(parts)[: 2 if GPU else 1]:
        parts[name](SMOKE if arguments.smoke else Sizes())


if __name__ == "__main__":
    main()
