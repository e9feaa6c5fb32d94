"""Attention with dropout beside PyTorch's, alone and in converted models, and a sweep of its tiles.

The contestants take turns, and each time is a median. Memory is the peak beyond what was allocated
before the step.
"""

import argparse
import contextlib
import copy
import dataclasses
import functools
import statistics
import time
from collections.abc import Callable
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


def race(title: str, steps: dict[str, Step], repeats: int, rounds: int) -> None:
    """Prints each contestant's figures, and isodrop's as a multiple of them."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for name in list(steps) * (rounds + 1):  # the first round warms up
        times[name].append(microseconds(steps[name], repeats))
    figures = {n: (statistics.median(times[n][1:]), peak_mebibytes(steps[n])) for n in steps}
    our_time, our_memory = figures["isodrop"]
    print(f"\n{title:44}{'us':>9}{'MiB':>9}   isodrop's time and memory")
    for name, (duration, memory) in figures.items():
        ratios = f"{our_time / duration:11.2f}{our_memory / memory:9.2f}"
        print(f"  {name:42}{duration:9.0f}{memory:9.0f}{ratios}", flush=True)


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
            race(f"{shape}, {kind}", attention_steps(shape, kind), sizes.repeats, sizes.rounds)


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
        race(title, steps, max(1, sizes.repeats // 5), sizes.rounds)


def device_microseconds(launch: Step, sizes: Sizes) -> float:
    """A CUDA graph leaves out the host's time."""
    launch()
    if not GPU:
        return microseconds(launch, 1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(sizes.repeats):
            launch()
    times = [microseconds(graph.replay, 1) for _ in range(sizes.rounds)]
    return statistics.median(times) / sizes.repeats


def sweep(name: tuning.Kernel, launch: Step, chosen: Tile, sizes: Sizes) -> float:
    """Prints a kernel's time with each tile, and returns that with the chosen one."""
    from triton import OutOfResources  # type: ignore

    by_keys = name == "backward_keys"
    tiles = [Tile(b, a, *c) if by_keys else Tile(a, b, *c) for a, b, *c in CANDIDATES]
    times = {}
    for tile in dict.fromkeys([chosen, *tiles]):
        fixed = mock.patch.object(tuning, "tile", return_value=tile)
        with fixed, contextlib.suppress(OutOfResources):
            times[tile] = device_microseconds(launch, sizes)
    for tile in sorted(times, key=times.__getitem__):
        print(
            f"  {name:18}{tile!s:50}{times[tile]:9.0f}{'  chosen' * (tile == chosen)}", flush=True
        )
    return times[chosen]


def tiles(sizes: Sizes) -> None:
    """Records the launches of one step, and times each of them alone."""
    from isodrop.torch._attention import bits, fused

    draw, run = bits.draw, fused.Piece.run
    for shape in sizes.shapes:
        for kind in ("full", "causal"):
            with (
                mock.patch.object(bits, "draw", side_effect=draw) as draws,
                mock.patch.object(fused.Piece, "run", autospec=True, side_effect=run) as runs,
            ):
                attention_steps(shape, kind)["isodrop"]()
            if not runs.called:
                raise SystemExit("the fused kernels do not run on this device")
            print(f"\n{f'{shape}, {kind}':70}{'us':>9}")
            launches = [functools.partial(draw, *call.args) for call in draws.call_args_list]
            total = sum(device_microseconds(launch, sizes) for launch in launches)
            print(f"  {'the mask, for both passes':68}{total:9.0f}")
            for call in runs.call_args_list:
                piece, name = call.args[:2]
                total += sweep(name, functools.partial(run, *call.args), piece.tile(name), sizes)
            print(f"  {'in all, with the chosen tiles and without the host':68}{total:9.0f}")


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
