"""Streams, and CUDA graphs captured by the caller."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import isodrop
import reference
from isodrop.torch import dropout
from support import KEY, assert_bits, host, leaf, sample


def test_pytorch_stream(gpu):
    source = leaf(gpu, 1000).detach()
    x = torch.zeros_like(source)
    isodrop.dropout(x, 0.3, KEY)  # loading the kernel would wait for all streams
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)  # a kernel on another stream would now read the zeros
        y = host(isodrop.dropout(x.copy_(source), 0.3, KEY))
    assert_bits(y, reference.dropout(sample(1000), 0.3, KEY))


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_pytorch_graph_refuses_a_generator(gpu):
    generator, out = isodrop.Generator(5), torch.zeros(8, device=gpu)
    isodrop.uniform(generator, out=out)
    with pytest.raises(RuntimeError, match="each replay"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        isodrop.uniform(generator, out=out)
    with torch.cuda.stream(torch.cuda.Stream()):
        assert_bits(
            isodrop.uniform(generator, like=out), reference.unit(isodrop.Key(5, 0, 8), (8,))
        )


def test_a_cupy_graph_refuses_a_generator(cupy):
    generator, out = isodrop.Generator(5), cupy.zeros(8, "float32")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        isodrop.uniform(generator, out=out)
        stream.begin_capture()
        with pytest.raises(RuntimeError, match="each replay"):
            isodrop.uniform(generator, out=out)
        stream.end_capture()
    assert generator.key == isodrop.Key(5, 0, 8)


def test_cupy_graph_equals_a_generator(cupy):
    x, y = cupy.array(sample(1000)), cupy.zeros(1000, "float32")
    generator, saved = cupy.array([5, 0, 0]), cupy.zeros(3, "int64")
    isodrop.fill(0, out=y)  # the first call on a device sets it up
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        isodrop.advance(generator, 1000, saved=saved)
        isodrop.dropout(x, 0.3, isodrop.Key(0), out=y, device_key=saved)
        graph = stream.end_capture()
        for step in range(3):
            graph.launch(stream)
            assert_bits(y, reference.dropout(sample(1000), 0.3, isodrop.Key(5, 0, 1000 * step)))


def test_pytorch_graph_chooses_anew_at_each_replay(gpu):
    """Arrays with no axes stay on the GPU: reading one would break the capture."""
    logits, heat = torch.zeros(3, 5000, device=gpu), torch.ones((), device=gpu)
    keys = torch.tensor([[7, 0, 0], [8, 0, 0], [9, 0, 0]], device=gpu)
    scores = torch.zeros(3, dtype=torch.float64, device=gpu)

    def step():
        keys[:, 1] += 1
        choices = isodrop.categorical(logits, isodrop.Key(0), heat, row_keys=keys, scores=scores)
        return choices, isodrop.poisson(KEY, 50, rate=heat)

    step()  # the first call on a device sets it up
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        choices, counts = step()
    for n in range(2, 5):
        rows = sample(n, 3, 5000)[0]
        logits.copy_(torch.tensor(rows))
        heat.fill_(n / 4)
        graph.replay()
        expected = np.array(
            [reference.scores(isodrop.Key(7 + r, n), rows[r], n / 4) for r in range(3)]
        )
        assert_bits(choices, expected.argmax(-1))
        np.testing.assert_allclose(host(scores), expected.max(-1), atol=1e-4)
        assert_bits(counts, reference.poisson(KEY, (50,), n / 4))


def test_cupy_graph_chooses_as_a_generator_does(cupy):
    logits, heat, choices = cupy.array(sample(4, 999)), cupy.array(0.5), cupy.zeros(4, "int64")
    generator, saved = cupy.array([5, 0, 0]), cupy.zeros(3, "int64")
    isodrop.categorical(logits, KEY, out=choices)  # the first call on a device sets it up
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        isodrop.advance(generator, logits.size, saved=saved)
        isodrop.categorical(logits, isodrop.Key(0), heat, out=choices, device_key=saved)
        graph = stream.end_capture()
        for step in range(3):
            graph.launch(stream)
            key = isodrop.Key(5, 0, logits.size * step)
            assert_bits(choices, reference.scores(key, sample(4, 999), 0.5).argmax(-1))


def test_cupy_managed_memory(cupy):
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        y = isodrop.dropout(cupy.array(sample(99)), 0.3, KEY)
        assert_bits(y, reference.dropout(sample(99), 0.3, KEY))


def squares(x):
    """With x = 1, each row is 4 * mask and its gradient is 8 * mask, if backward agrees."""
    return torch.stack([dropout(row, 0.5) for row in x]).square()


def check_replays(step):
    """step() returns the result and the gradient of squares on ones."""
    runs = []
    for _ in range(2):
        torch.manual_seed(7)
        masks = []
        for _ in range(3):
            y, gradient = step()
            assert_close(gradient, 2 * y)
            masks += list(host(y) / 4)
        assert len({mask.tobytes() for mask in masks}) == 6
        assert all(set(mask) == {0, 1} and 0.45 < mask.mean() < 0.55 for mask in masks)
        runs.append(np.array(masks))
    assert_bits(*runs)


def capture(function, x):
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(2):
            function(x).sum().backward()
    torch.cuda.current_stream().wait_stream(stream)
    x.grad = None
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        y = function(x)
        y.sum().backward()

    def step():
        graph.replay()
        return y.detach(), x.grad

    return step


VARIANTS = {
    "plain": squares,
    "reentrant": lambda x: checkpoint(squares, x, use_reentrant=True),
    "non-reentrant": lambda x: checkpoint(squares, x, use_reentrant=False),
}


@pytest.fixture
def ones(gpu):
    return torch.ones(2, 4096, device=gpu, requires_grad=True)


@pytest.mark.parametrize("variant", VARIANTS)
def test_whole_step_in_one_graph(ones, variant):
    check_replays(capture(VARIANTS[variant], ones))


@pytest.mark.parametrize("variant", ["plain", "non-reentrant"])
def test_compiled_code_in_a_graph(ones, variant):
    torch.compiler.reset()
    check_replays(capture(torch.compile(VARIANTS[variant], fullgraph=True), ones))


@pytest.mark.parametrize("variant", ["plain", "non-reentrant"])
def test_forward_and_backward_in_two_graphs(ones, variant):
    sample_input = ones.detach().clone().requires_grad_()
    graphed = torch.cuda.make_graphed_callables(VARIANTS[variant], (sample_input,))

    def step():
        y = graphed(ones)
        dropout(ones)  # neither generator stands still between the two
        torch.rand_like(ones)
        return y.detach(), torch.autograd.grad(y.sum(), ones)[0]

    check_replays(step)


def test_recomputing_an_uncaptured_forward_raises(ones):
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        loss = VARIANTS["reentrant"](ones).sum()
    with (
        pytest.raises(RuntimeError, match="capture the forward pass too"),
        torch.cuda.graph(torch.cuda.CUDAGraph(), stream=stream),
    ):
        loss.backward()
