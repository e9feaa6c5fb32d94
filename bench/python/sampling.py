"""Gamma, beta, counts, tokens and permutations, beside PyTorch, cuRAND and NumPy.

On a GPU, times are of the device, and calls that can be captured run in a graph. On the CPU, every
library gets one thread. Contestants take turns, each allocates its result, and a time is a median.
"""

import argparse
import ctypes
import statistics
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy
import torch
from torch import Tensor

import isodrop
from timing import GPU, Step, machine, microseconds

KEY = isodrop.Key(1, 2)
VOCABULARY = 131072
ROUNDS = 7
CURAND_PHILOX = 161


def race(title: str, steps: Mapping[str, Step], repeats: int, calls: int = 1) -> None:
    """Each step makes so many calls. The first is isodrop's."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for name in list(steps) * (ROUNDS + 1):  # the first round warms up
        times[name].append(microseconds(steps[name], repeats) / calls)
    ours, *theirs = ((name, statistics.median(times[name][1:])) for name in steps)
    peers = "".join(f"  {name} {us:.1f} ({us / ours[1]:.2f})" for name, us in theirs)
    print(f"{title:34}{ours[1]:9.1f}{peers}", flush=True)


def check_mean(values: Any, mean: float, variance: float) -> None:
    values = torch.as_tensor(values).double()
    if not abs(values.mean().item() - mean) < 6 * (variance / values.numel()) ** 0.5:
        raise SystemExit(f"the values do not have the mean {mean}")


def check_tokens(logits: Tensor) -> None:
    noise = isodrop.exponential(KEY, like=logits, dtype="float32").double().log()
    if not torch.equal((logits.double() - noise).argmax(-1), isodrop.categorical(logits, KEY)):
        raise SystemExit("the tokens are not those with the highest scores")


def check_order(order: Any) -> None:
    order = torch.as_tensor(order)
    if not torch.equal(order.sort().values, torch.arange(len(order), device=order.device)):
        raise SystemExit("the order is no permutation")


def logits_of(rows: int, dtype: torch.dtype, device: str) -> Tensor:
    return (3 * torch.randn(rows, VOCABULARY, device=device)).to(dtype)


def multinomial(logits: Tensor) -> Tensor:
    return torch.multinomial(logits.softmax(-1, dtype=torch.float32), 1)


def gumbel(logits: Tensor) -> Tensor:
    uniform = torch.rand_like(logits, dtype=torch.float32)
    return (logits.float() - (-uniform.log()).log()).argmax(-1)


def graphed(step: Step, calls: int) -> Step:
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            step()
    return graph.replay


def curand_poisson(out: Tensor) -> Callable[[float], None]:
    """One rate for all elements, as 32-bit counts, from its Philox generator."""
    curand, generator = ctypes.CDLL("libcurand.so.10"), ctypes.c_void_p()
    if curand.curandCreateGenerator(ctypes.byref(generator), CURAND_PHILOX):
        raise SystemExit("cuRAND made no generator")

    def fill(rate: float) -> None:
        # Naming out here keeps it alive. Once freed, its memory would go to another tensor.
        address, count = ctypes.c_void_p(out.data_ptr()), ctypes.c_size_t(out.numel())
        if curand.curandGeneratePoisson(generator, address, count, ctypes.c_double(rate)):
            raise SystemExit("cuRAND made no counts")

    return fill


def on_gpu(n: int) -> None:
    compiled = torch.compile(gumbel, dynamic=False)
    for rows in (1, 8, 32, 256, 2048):
        logits = logits_of(rows, torch.bfloat16, "cuda")
        check_tokens(logits)
        steps: dict[str, Step] = {
            "isodrop": partial(isodrop.categorical, logits, KEY),
            "argmax": partial(logits.argmax, -1),
            "compiled": partial(compiled, logits),
        }
        graphs = {name: graphed(step, 20) for name, step in steps.items()}
        race(f"categorical, bf16, {rows} rows", graphs, 5, 20)

    for alpha in (0.5, 1.5, 20):
        alphas = torch.full((n,), alpha, dtype=torch.float32, device="cuda")
        ours = partial(isodrop.gamma, KEY, alpha=alphas)
        check_mean(ours(), alpha, alpha)
        theirs = partial(torch._standard_gamma, alphas)
        race(f"gamma, f32, shapes of {alpha}", {"isodrop": ours, "PyTorch": theirs}, 20)

    one_rate = curand_poisson(torch.empty(n, dtype=torch.int32, device="cuda"))
    for rate in (0.1, 4, 15, 16, 30, 100, 1000):
        rates = torch.full((n,), rate, dtype=torch.float32, device="cuda")
        steps = {
            "isodrop": partial(isodrop.poisson, KEY, rate=rates, dtype="float32"),
            "PyTorch": partial(torch.poisson, rates),
            "isodrop, one rate": partial(
                isodrop.poisson, KEY, rate=rate, like=rates, dtype="int32"
            ),
            "cuRAND, one rate": partial(one_rate, rate),
        }
        race(f"Poisson, f32, rates of {rate}", steps, 20)
        check_mean(steps["isodrop"](), rate, rate)  # afterwards, to show that the rates are intact

    for length in (1000, n // 64 + 1, n, n + 1):
        ours = partial(isodrop.permutation, KEY, length, like=rates)
        check_order(ours())
        steps = {"isodrop": ours, "PyTorch": partial(torch.randperm, length, device="cuda")}
        race(f"permutation of {length}", {k: graphed(v, 4) for k, v in steps.items()}, 5, 4)


def on_cpu(n: int) -> None:
    torch.set_num_threads(1)  # which sets OpenMP's own choice, and so isodrop's
    peer = numpy.random.default_rng(1)

    def beside_numpy(title: str, ours: Step, theirs: Step, mean: float, variance: float) -> None:
        check_mean(ours(), mean, variance)
        race(title, {"isodrop": ours, "NumPy": theirs}, 5)

    for alpha, dtype in ((0.5, "float64"), (1.5, "float64"), (20, "float64"), (1.5, "float32")):
        ours = partial(isodrop.gamma, KEY, n, alpha=alpha, dtype=dtype)
        theirs: Step = partial(peer.standard_gamma, alpha, n, dtype)
        beside_numpy(f"gamma, {dtype}, shape {alpha}", ours, theirs, alpha, alpha)
    for a, b in ((0.5, 0.5), (2, 5)):
        ours = partial(isodrop.beta, KEY, n, a=a, b=b, dtype="float64")
        beside_numpy(
            f"beta, float64, {a} and {b}", ours, partial(peer.beta, a, b, n), a / (a + b), 1
        )
    for rate in (0.1, 4, 30, 1000):
        ours = partial(isodrop.poisson, KEY, n, rate=rate)
        beside_numpy(f"Poisson, rate {rate}", ours, partial(peer.poisson, rate, n), rate, rate)
    for count, p in ((10, 0.3), (1000, 0.7)):
        ours = partial(isodrop.binomial, KEY, n, count=count, p=p)
        theirs = partial(peer.binomial, count, p, n)
        beside_numpy(f"binomial, {count} and {p}", ours, theirs, count * p, count * p)
    for length in (n, 64 * n + 1):
        ours = partial(isodrop.permutation, KEY, length)
        check_order(ours())
        race(
            f"permutation of {length}",
            {"isodrop": ours, "NumPy": partial(peer.permutation, length)},
            1,
        )
    for rows in (1, 32):
        logits = logits_of(rows, torch.float32, "cpu")
        check_tokens(logits)
        ours = partial(isodrop.categorical, logits, KEY)
        race(
            f"categorical, f32, {rows} rows",
            {"isodrop": ours, "PyTorch": partial(multinomial, logits)},
            1,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="small sizes, to see that it runs")
    smoke = parser.parse_args().smoke
    torch.manual_seed(0)
    print(f"{machine()}: isodrop's microseconds, then each peer's (and its ratio to isodrop's)")
    if GPU:
        print("On the GPU, 2^26 elements" if not smoke else "On the GPU")
        on_gpu(2**16 if smoke else 2**26)
    print(f"On one core, NumPy {numpy.__version__}" + ("" if smoke else ", 2^16 elements"))
    on_cpu(2**10 if smoke else 2**16)


if __name__ == "__main__":
    main()
