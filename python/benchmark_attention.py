"""Attention with dropout beside PyTorch's, alone and in converted models, and a sweep of its tiles.

The contestants take turns, and each time is a median. Memory is the peak beyond what was allocated
before the step.
"""

import argparse
import contextlib
import copy
import dataclasses
import functools
import importlib
import itertools
import statistics
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias
from unittest import mock

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import isodrop
import isodrop.torch as iso
from isodrop.torch._attention import tuning
from isodrop.torch._attention.tuning import Tile

Step: TypeAlias = Callable[[], object]
Shape: TypeAlias = tuple[int, int, int, int]

P = 0.1
GPU = torch.cuda.is_available()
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
    tokens: tuple[int, int] = (32, 512)
    model: dict[str, int] = dataclasses.field(default_factory=dict)
    repeats: int = 20
    rounds: int = 7


SMALL_MODEL = {"num_hidden_layers": 1, "hidden_size": 48, "vocab_size": 100}
SMOKE = Sizes(((1, 1, 32, 32),), (2, 16), SMALL_MODEL, repeats=1, rounds=1)


def microseconds(step: Step, repeats: int) -> float:
    wait: Step = torch.cuda.synchronize if GPU else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        step()
    wait()
    return (time.perf_counter() - start) / repeats * 1e6


def peak_mebibytes(step: Step) -> float:
    if not GPU:
        return float("nan")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    step()
    return (torch.cuda.max_memory_allocated() - before) / 2**20


def race(title: str, steps: Mapping[str, Step], repeats: int, rounds: int) -> None:
    """Prints each contestant's figures, and isodrop's as a multiple of them."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for name in list(steps) * (rounds + 1):  # the first round warms up
        times[name].append(microseconds(steps[name], repeats))
    figures = {n: (statistics.median(times[n][1:]), peak_mebibytes(steps[n])) for n in steps}
    our_time, our_memory = figures["isodrop"]
    print(f"\n{title:44}{'us':>9}{'MiB':>9}   isodrop's time and memory")
    for name, (duration, memory) in figures.items():
        ratios = f"{our_time / duration:11.2f}" + (f"{our_memory / memory:9.2f}" if memory else "")
        print(f"  {name:42}{duration:9.0f}{memory:9.0f}{ratios}", flush=True)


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
    device = "cuda" if GPU else "cpu"
    q, k, v, dout = (torch.randn(shape, dtype=dtype, device=device) for _ in range(4))
    inputs = [t.requires_grad_() for t in (q, k, v)]
    mask = None
    if kind == "padded":
        lengths = torch.randint(shape[2] // 2, shape[2], (shape[0], 1, 1, 1), device=device)
        mask = torch.arange(shape[2], device=device) < lengths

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


def training_step(model: Any, tokens: Tensor, converted: bool) -> Step:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    numbers = iter(range(2**32))

    def step() -> None:
        if converted:
            iso.set_batch(model, next(numbers), range(len(tokens)))
        with torch.autocast(tokens.device.type, torch.bfloat16):
            loss = model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def models(sizes: Sizes) -> None:
    import transformers

    library: Any = transformers
    device = torch.device("cuda" if GPU else "cpu")
    for name, kind, config in (
        ("BERT-base", library.BertForMaskedLM, library.BertConfig),
        ("GPT-2", library.GPT2LMHeadModel, library.GPT2Config),
    ):
        with device:
            original = kind(config(use_cache=False, **sizes.model)).train()
        tokens = torch.randint(original.config.vocab_size, sizes.tokens, device=device)
        converted = iso.convert(copy.deepcopy(original), seed=0)
        steps = {
            "isodrop": training_step(converted, tokens, converted=True),
            "unconverted": training_step(original, tokens, converted=False),
        }
        title = f"{name}, {sizes.tokens[0]} x {sizes.tokens[1]} tokens"
        race(title, steps, max(1, sizes.repeats // 2), sizes.rounds)


def device_microseconds(launch: Step, sizes: Sizes) -> float:
    if not GPU:
        return microseconds(launch, 1)
    graph = captured(launch, sizes.repeats)
    times = [microseconds(graph.replay, 1) for _ in range(sizes.rounds)]
    return statistics.median(times) / sizes.repeats


def kernel_times(step: Step, sizes: Sizes) -> Counter[str]:
    """Records the launches of one step, with new plans, and times each of them alone."""
    from isodrop.torch._attention import bits, launching, plans

    draw, launch = bits.Stairs.draw, launching.Launch.__call__
    plans.kept.clear()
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
    parts = {"attention": attention, "models": models, "tiles": tiles}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, help="models need Transformers")
    parser.add_argument("--smoke", action="store_true", help="tiny sizes, which need no GPU")
    arguments = parser.parse_args()
    if not (GPU or arguments.smoke):
        raise SystemExit("this benchmark needs a GPU, or --smoke")
    device = torch.cuda.get_device_name() if GPU else "CPU"
    print(f"{device}, PyTorch {torch.__version__}, p = {P}")
    for name in [arguments.only] if arguments.only else list(parts)[: 3 if GPU else 2]:
        parts[name](SMOKE if arguments.smoke else Sizes())


if __name__ == "__main__":
    main()
