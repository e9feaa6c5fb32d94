"""How the benchmarks of the PyTorch layer measure: contestants take turns, and a time is a median.

Memory is the peak beyond what was allocated before the step.
"""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeAlias

import torch

Step: TypeAlias = Callable[[], object]

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"


def machine() -> str:
    return f"{torch.cuda.get_device_name() if GPU else 'CPU'}, PyTorch {torch.__version__}"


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
