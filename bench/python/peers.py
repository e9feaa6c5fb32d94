#!/usr/bin/env python3
"""Times PyTorch, Triton, JAX and CuPy beside isodrop, in one process and on the same tensors.

It runs on the GPU if PyTorch has one. Rows are named as isodrop-bench names them. A peer that is
not installed is skipped; the exit status is 1 if any other row failed.
"""

import argparse
import csv
import math
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TextIO

import torch
from torch.utils.dlpack import from_dlpack

from peer_clocks import EVICTION_BYTES, time_in_graph, time_large, wait
from peer_forms import DISTRIBUTIONS, ISODROP, PEERS, PYTORCH, Form, Job, P, Run, plain_moves
from peer_views import views

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MACHINE = "python-gpu" if DEVICE == "cuda" else "python-cpu"
TYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16, "f64": torch.float64}
COLUMNS, PITCH = 4096, 4160
SWEEP_FROM, SWEEP_BEYOND, SWEEP_MAX_RUNS = 12, 2, 256
WORST_VIEWS = 10


@dataclass(frozen=True)
class Target:
    """How many times as fast as its first peer a row is to be."""

    label: str
    goal: float = 1


DISTRIBUTION_TARGETS = {"exponential": Target("G15", 1.15), "truncated-normal": Target("G15", 2.5)}


@dataclass(frozen=True)
class Timing:
    """Of one form; with a verdict of SKIP or FAIL, the reason instead."""

    form: Form
    seconds: float = math.nan
    verdict: str = ""
    reason: str = ""


def check(job: Job, result: Any) -> None:
    """Each library has numbers of its own, so this asks for values that some key could give."""
    wait(result)
    y = result if isinstance(result, torch.Tensor) else from_dlpack(result)
    at = tuple(torch.randint(length, (4096,), device=DEVICE) for length in job.y.shape)
    got, x = y[at].double(), job.x[at].double()
    if wanted := DISTRIBUTIONS.get(job.operation):
        inside = ((got >= wanted.lo) & (got <= wanted.hi)).all()
        if not (inside and abs(got.mean() - wanted.mean) < 0.1 * got.std()):
            raise ValueError(f"the result is not {job.operation}")
        return
    if job.bias is not None and job.residual is not None:
        got, x = got - job.residual[at], x + job.bias[at[-1]]
    dropped, kept = (got / x).abs() < 0.03, (got / x * (1 - P) - 1).abs() < 0.03
    if not ((dropped | kept).all() and P / 4 < dropped.double().mean() < 2 * P):
        raise ValueError("the result is not a dropout of x")


def failure(form: Form, error: Exception) -> Timing:
    verdict = "SKIP" if isinstance(error, ModuleNotFoundError) else "FAIL"
    reason = " ".join(f"{type(error).__name__}: {error}".split())
    return Timing(form, verdict=verdict, reason=reason[:300])


def measure(form: Form, jobs: Sequence[Job], clock: Callable[[list[Run]], float]) -> Timing | None:
    try:
        runs = [run for job in jobs if (run := form.prepare(job))]
        if not runs:
            return None
        wait(jobs[0].y.fill_(math.nan))
        check(jobs[0], runs[0]())
        return Timing(form, clock(runs))
    except Exception as error:  # whatever one library raises, the others still run
        return failure(form, error)


class Report:
    """Chooses rows, times them, and writes the table and the CSV."""

    def __init__(self, chosen: re.Pattern[str], skipped: re.Pattern[str] | None, file: TextIO):
        self._chosen, self._skipped = chosen, skipped
        self._csv = csv.writer(file, lineterminator="\n")
        file.write("name,target,verdict,elements,bytes,us,limit_us,score,goal,unit,allocates\n")
        self.failed = False
        print(f"{'row':<56} {'us':>9} {'limit us':>9} {'%':>5}")

    def _excludes(self, name: str) -> bool:
        return bool(self._skipped and self._skipped.search(name))

    def wants(self, name: str) -> bool:
        return bool(self._chosen.search(name)) and not self._excludes(name)

    def row(
        self,
        name: str,
        jobs: Sequence[Job],
        peers: Sequence[Form],
        clock: Callable[[list[Run]], float],
        target: Target | None = None,
    ) -> float:
        """Returns the score, which is NaN with no target."""
        try:
            limit = min(clock(list(way)) for way in zip(*map(plain_moves, jobs), strict=True))
        except RuntimeError as error:
            self._write(name, jobs[0], failure(ISODROP, error), math.nan, target, math.nan)
            return math.nan
        forms = [ISODROP, *(peer for peer in peers if not self._excludes(f"{name}/{peer.name}"))]
        ours, *theirs = (t for form in forms if (t := measure(form, jobs, clock)))
        score = theirs[0].seconds / ours.seconds if target and theirs else math.nan
        self._write(name, jobs[0], ours, limit, target, score)
        for timing in theirs:
            self._write(f"{name}/{timing.form.name}", jobs[0], timing, limit, None, math.nan)
        return score

    def _write(
        self, name: str, job: Job, timing: Timing, limit: float, target: Target | None, score: float
    ) -> None:
        us, limit_us = timing.seconds * 1e6, limit * 1e6
        allocates = "allocates" if job.operation in timing.form.allocates else ""
        verdict, remark = timing.verdict, allocates
        if target and not math.isnan(score):
            verdict = "met" if score >= target.goal else "MISSED"
            remark = f"{target.label} {verdict} {score:.2f}>={target.goal:g}x"
        self.failed |= verdict == "FAIL"
        figures = f"{us:9.2f} {limit_us:9.2f} {100 * limit_us / us:5.1f}  {remark}"
        text = f"{verdict}: {timing.reason}" if timing.reason else figures
        print(f"{name:<56} {text}".rstrip(), flush=True)
        sizes = [job.y.numel(), job.bytes]
        times = [f"{value:.6g}" for value in (us, limit_us, score)]
        goal = [f"{target.goal:g}", "x PyTorch"] if target else ["nan", ""]
        self._csv.writerow(
            [name, target.label if target else "", verdict, *sizes, *times, *goal, allocates]
        )


def time_first(runs: list[Run]) -> float:
    return time_large(runs[0])


def noise(elements: int, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(elements, dtype=dtype, device=DEVICE).uniform_(1, 2)


def large_jobs(n: int, dtype: torch.dtype) -> Iterator[Job]:
    rows, images = n // COLUMNS, max(1, n // (256 * 56 * 56))
    x, y, residual = (noise(rows * PITCH, dtype) for _ in range(3))

    def job(operation: str, layout: str, shape: Any, strides: Any, start: int = 0) -> Job:
        return Job(operation, layout, *(t.as_strided(shape, strides, start) for t in (x, y)))

    yield job("train", "dense", (n,), (1,))
    yield job("uniform", "dense", (n,), (1,))
    x2, y2, residual2 = (t[:n].view(rows, COLUMNS) for t in (x, y, residual))
    yield Job("bias-dropout-add", "dense", x2, y2, noise(COLUMNS, dtype), residual2)
    yield job("train", "shifted", (n,), (1,), 1)
    yield job("train", "pitched", (rows, COLUMNS), (PITCH, 1))
    nchw, image = (images, 256, 56, 56), 256 * 56 * 56
    yield job("train", "channels-last-56", nchw, (image, 1, 56 * 256, 256))
    yield job("train", "shared-nchw", nchw, (image, 56 * 56, 56, 1))


def large_rows(report: Report, size: int) -> None:
    for type_name in ("f32", "bf16"):
        for job in large_jobs(1 << size, TYPES[type_name]):
            name = f"{MACHINE}/{job.operation}/{type_name}/{job.layout}"
            if report.wants(name):
                report.row(name, [job], PEERS, time_first)


def distribution_rows(report: Report, size: int) -> None:
    for type_name, dtype in TYPES.items():
        y = torch.empty(1 << size, dtype=dtype, device=DEVICE)
        for operation in DISTRIBUTIONS:
            name = f"{MACHINE}/{operation}/{type_name}/dense"
            if operation != "uniform" and report.wants(name):  # large_rows has it, with more peers
                target = DISTRIBUTION_TARGETS.get(operation) if DEVICE == "cuda" else None
                report.row(name, [Job(operation, "dense", y, y)], [PYTORCH], time_first, target)


def view_rows(report: Report, size: int, seed: int, count: int) -> None:
    """The output is laid out as PyTorch lays out its own."""
    scores = {}
    for view in islice(views(seed, 1 << size), count):
        name = f"{MACHINE}/train/{view.type_name}/{view.name}"
        if report.wants(name):
            x = view.of(noise(math.prod(view.shape), TYPES[view.type_name]))
            clock = time_in_graph if DEVICE == "cuda" else time_first
            job = Job("train", view.name, x, torch.empty_like(x))
            scores[name] = report.row(name, [job], [PYTORCH], clock, Target("V"))
            torch.cuda.empty_cache()
    timed = sorted((score, name) for name, score in scores.items() if not math.isnan(score))
    if timed:
        print(f"The worst of {len(timed)} views, in times PyTorch's speed:")
    for score, name in timed[:WORST_VIEWS]:
        print(f"{score:6.2f}  {name}")


def sweep_rows(report: Report, largest: int) -> None:
    sizes = range(SWEEP_FROM, largest + 1)
    for type_name, dtype in TYPES.items():
        names = {size: f"{MACHINE}/train/{type_name}/sweep-{size}" for size in sizes}
        if not any(map(report.wants, names.values())):
            continue
        rotation = EVICTION_BYTES // dtype.itemsize
        x, y = (noise(max(1 << largest, rotation), dtype) for _ in range(2))
        for size, name in names.items():
            n = 1 << size
            if report.wants(name):
                starts = range(0, max(n, rotation), n)[:SWEEP_MAX_RUNS]
                jobs = [Job("train", "dense", x[i : i + n], y[i : i + n]) for i in starts]
                report.row(name, jobs, [PYTORCH], time_in_graph, Target("G8"))
                torch.cuda.empty_cache()  # or each graph's results would stay allocated


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    pattern = partial(parser.add_argument, type=re.compile, metavar="REGEX")
    pattern("--filter", default="", help="run only the rows that match, and their peers")
    pattern("--skip", help="leave out the rows and peers that match")
    parser.add_argument("--csv", default=os.devnull, metavar="FILE", help="write the rows here too")
    parser.add_argument(
        "--size",
        type=int,
        default=28,
        choices=range(20, 31),
        metavar="N",
        help="large tensors have 2^N elements (20 to 30); the sweep goes two powers further",
    )
    parser.add_argument(
        "--views",
        type=int,
        default=100,
        choices=range(1001),
        metavar="N",
        help="how many views to draw (0 to 1000), of up to a quarter of the large size",
    )
    parser.add_argument("--seed", type=int, default=0, help="that draws them")
    options = parser.parse_args()
    device = torch.cuda.get_device_name() if DEVICE == "cuda" else "the CPU (no sweep)"
    print(f"PyTorch {torch.__version__} on {device}; 2^{options.size} elements, p = {P}")
    torch.manual_seed(0)
    with open(options.csv, "w", buffering=1) as file:
        report = Report(options.filter, options.skip, file)
        if DEVICE == "cuda":  # first, since it needs the memory that JAX and CuPy will keep
            sweep_rows(report, options.size + SWEEP_BEYOND)
            torch.cuda.empty_cache()
        distribution_rows(report, options.size)
        view_rows(report, options.size - 2, options.seed, options.views)
        large_rows(report, options.size)
    return int(report.failed)


if __name__ == "__main__":
    sys.exit(main())
