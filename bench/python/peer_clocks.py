"""Median times of calls, in seconds, with Python's own time kept out of them."""

import statistics
import time
from collections.abc import Sequence
from typing import Any

import torch

from peer_forms import Run

EVICTION_BYTES = 256 << 20  # the largest cache of today's GPUs
_SAMPLES = 5


def wait(result: Any) -> None:
    """Waits for every stream: JAX launches from a thread of its own."""
    if hasattr(result, "block_until_ready"):
        result.block_until_ready()
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def time_large(run: Run) -> float:
    """For calls that outlast their launch, so that a batch keeps the device busy."""
    batch = 16 if torch.cuda.is_available() else 1
    seconds = []
    for _ in range(1 + _SAMPLES):
        start = time.perf_counter()
        for _ in range(batch - 1):
            run()
        wait(run())
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:]) / batch


def time_in_graph(runs: Sequence[Run]) -> float:
    """Device time of one of the runs, from a graph of them all that starts on a cold cache."""
    evicted = torch.empty(EVICTION_BYTES // 4, device="cuda")
    graph = torch.cuda.CUDAGraph()
    wait(None)
    with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call]
        wait(runs[0]())
        graph.capture_begin()
        try:
            results = [run() for run in runs]  # all kept, so that no two share memory
        finally:
            graph.capture_end()
    event: Any = torch.cuda.Event
    marks = [(event(enable_timing=True), event(enable_timing=True)) for _ in range(2 + _SAMPLES)]
    for start, end in marks:
        evicted.neg_()
        start.record()
        graph.replay()
        end.record()
    wait(results)
    milliseconds: float = statistics.median(start.elapsed_time(end) for start, end in marks[2:])
    return milliseconds / 1e3 / len(runs)
