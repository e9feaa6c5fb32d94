"""Converted models on a GPU: streams and CUDA graphs give the CPU's masks, with no waiting."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import isodrop.torch as iso
import model_zoo as zoo
from converted import Calls
from model_reference import keep
from noise_cases import FUNCTIONS, batch
from test_recomputation import CHECKPOINTS, Model, by_formula, check, direct, leaf

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def captured(work):
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        work()
        work()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()
    return graph, result


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("kind", ["none", "plain without rng"])
def test_replays_follow_set_batch(kind, compiled, gpu):
    torch.compiler.reset()
    model, x = iso.convert(Model(CHECKPOINTS[kind])), leaf(gpu, 2, 3, 5)
    model = torch.compile(model, backend="aot_eager", fullgraph=True) if compiled else model
    iso.set_batch(model, 0, [0, 1])
    graph, gradient = captured(lambda: torch.autograd.grad(model(x).sum(), x))
    for step, samples in enumerate([[0, 1], [5, 2], [0, 1]]):
        if step:
            iso.set_batch(model, step, torch.tensor(samples, device=gpu))
        graph.replay()
        assert_close(gradient, torch.autograd.grad(by_formula(x, step, samples).sum(), x))


@pytest.mark.parametrize("kind", ["none", "plain without rng"])
def test_graphed_callable_with_backward_after_set_batch(kind, gpu):
    model = iso.convert(Model(CHECKPOINTS[kind]))
    iso.set_batch(model, 0, [0, 1])
    model = torch.cuda.make_graphed_callables(model, (leaf(gpu, 2, 3, 5),))
    check(model, gpu, batches=([4, 1],))


def test_graphs_of_the_compiler(gpu):
    torch.compiler.reset()
    model = torch.compile(iso.convert(Model(direct)), mode="reduce-overhead", fullgraph=True)
    for first in range(4):
        check(model, gpu, batches=([first, 9],))


def test_a_draw_on_the_cpu_keeps_the_count(gpu):
    """As layer-drop's does, between two masks of one module."""
    model = iso.convert(Calls(lambda x: (F.dropout(x), torch.rand([]), F.dropout(x))))
    x = torch.ones(2, 64, device=gpu)
    iso.set_batch(model, 0, [0, 1])
    graph, results = captured(lambda: model(x))
    iso.set_batch(model, 1, [4, 2])
    graph.replay()
    for draw in (0, 2):
        assert torch.equal(
            results[draw].cpu() != 0, keep("", [4, 2], (64,), 0.5, step=1, draw=draw)
        )


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_layer_drop_is_not_frozen(gpu):
    def layer(x, rate):
        return x if torch.rand([]) < rate else F.dropout(x)

    model, x = iso.convert(Calls(layer)), torch.ones(2, 64, device=gpu)
    iso.set_batch(model, 0, [0, 1])
    graph, y = captured(lambda: model(x, 0.0))
    graph.replay()
    assert torch.equal(y.cpu() != 0, keep("", [0, 1], (64,), 0.5, draw=1))
    with pytest.raises(RuntimeError, match="same choice of layer-drop"):
        captured(lambda: model(x, 0.1))


def stall():
    torch.cuda._sleep(200_000_000)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("fold", [False, True])
@pytest.mark.parametrize("samples_on", ["cpu", "cuda"])
def test_branches_on_two_streams(samples_on, fold, compiled, gpu):
    """The first branch is held up, so that whatever it prepares comes too late for the second."""
    torch.compiler.reset()
    drop = iso.convert(Calls(lambda x: F.dropout(x.flatten(0, 1) if fold else x).view_as(x)))
    if compiled:
        drop.compile(backend="aot_eager", fullgraph=True)
    slow, quick, third = (torch.cuda.Stream() for _ in range(3))
    for first in (10, 20, 30):
        x, samples = torch.ones(8, 2, 64, device=gpu, requires_grad=True), range(first, first + 8)
        numbers = torch.tensor(samples, device=samples_on)
        torch.cuda.synchronize()
        with torch.cuda.stream(third):
            stall()
            iso.set_batch(drop, 0, numbers)
        with torch.cuda.stream(slow):
            stall()
            stall()
            drop(x)
        with torch.cuda.stream(quick):
            y = drop(x)
            (gradient,) = torch.autograd.grad(y.sum(), x)
        torch.cuda.synchronize()
        expected = 2.0 * keep("", samples, (2, 64), 0.5, draw=1)
        assert_close((y.cpu(), gradient.cpu()), (expected, expected))


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5", "vit"])
def test_whole_models(name, gpu):
    model = zoo.build(name, gpu)
    args, kwargs = zoo.inputs(name, range(zoo.BATCH), gpu)

    def work():
        model.zero_grad()
        zoo.loss_of(name, model(*args, **kwargs)).backward()

    iso.set_batch(model, 0, range(zoo.BATCH))
    with torch.backends.cudnn.flags(enabled=False):
        graph, _ = captured(work)
    iso.set_batch(model, 3, range(zoo.BATCH))
    graph.replay()
    zoo.assert_same_gradients(zoo.gradients(model), zoo.expected_gradients(name))


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_capture_errors(gpu):
    model, x = iso.convert(nn.Dropout()), leaf(gpu, 2, 3)
    iso.set_batch(model, 0, [0, 1])
    with pytest.raises(RuntimeError, match="once"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        model(x)
    with pytest.raises(RuntimeError, match="replay"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        iso.set_batch(model, 1, [0, 1])


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_host_never_waits(gpu):
    model = iso.convert(nn.TransformerEncoderLayer(16, 2, 16, batch_first=True).to(gpu))
    x, on_gpu = leaf(gpu, 2, 3, 16, dtype="float32"), torch.tensor([3, 4], device=gpu)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for step, samples in enumerate([range(2), on_gpu]):
            iso.set_batch(model, step, samples)
            model(x).sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert x.grad.any()


def noisy(x):
    draws = [FUNCTIONS[name](x).float().flatten(1) for name in FUNCTIONS]
    return torch.cat(draws, 1), torch.randperm(9, device=x.device)


@pytest.mark.parametrize("compiled", [False, True])
def test_noise_of_a_model_and_of_a_scope_follows_each_replay(compiled, gpu):
    torch.compiler.reset()
    model = iso.convert(Calls(noisy), seed=0)

    def step(x):
        return model(x), noisy(x)

    x = batch(device=gpu)
    work = torch.compile(step, backend="aot_eager") if compiled else step
    iso.set_batch(model, 0, range(4))
    with iso.scope(f"graph {compiled}", 0, range(4)):
        graph, results = captured(lambda: work(x))
    for number, samples in enumerate([[0, 1, 2, 3], [5, 2, 9, 0]], 1):
        for device in (gpu, "cpu"):
            iso.set_batch(model, number, samples)
            with iso.scope(f"graph {compiled}", number, samples):
                expected = graph.replay() if device == gpu else step(x.cpu())
        assert_close(results, expected, check_device=False, rtol=1e-4, atol=1e-4)


def test_positions_follow_each_replay(gpu):
    model, x = iso.convert(Calls(F.dropout), seed=0), torch.ones(2, 5, 8)
    iso.set_batch(model, 0, [0, 1], positions=torch.arange(5).expand(2, -1))
    on_gpu = x.to(gpu)
    graph, y = captured(lambda: model(on_gpu))
    iso.set_batch(model, 1, [0, 1], positions=torch.tensor([[0, 0, 0, 1, 2], [0, 0, 1, 2, 3]]))
    graph.replay()
    assert torch.equal(y.cpu(), model(x))


def test_noise_on_the_cpu_cannot_be_captured(gpu):
    model, x = iso.convert(Calls(lambda x: (x + 1, torch.randn(2, 3)))), torch.ones(2, device=gpu)
    iso.set_batch(model, 0, [0, 1])
    with pytest.raises(RuntimeError, match="draws on the CPU"):
        captured(lambda: model(x))
