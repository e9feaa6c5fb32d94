"""A converted model under checkpoints and torch.compile: the right gradient, or an error."""

import functools
import gc
import weakref

import pytest
import torch
from torch import nn
from torch._dynamo.utils import counters
from torch.distributed._composable import checkpoint as checkpoint_by_hooks
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

import isodrop.torch as iso
import support
from converted import Calls
from model_reference import keep

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

leaf = functools.partial(support.leaf, dtype="float64")


@pytest.fixture(autouse=True)
def uncompiled():
    torch.compiler.reset()
    counters.clear()


def direct(function, x):
    return function(x)


def under(**options):
    return functools.partial(checkpoint, **options)


def nested(outer, inner):
    return lambda function, x: outer(lambda x: inner(function, x).clone(), x)


def offloaded(function, x):
    with torch.autograd.graph.save_on_cpu():
        return function(x)


def saving_everything():
    return create_selective_checkpoint_contexts(lambda *_, **__: True)


PLAIN, REENTRANT = under(use_reentrant=False), under(use_reentrant=True)
CHECKPOINTS = {
    "none": direct,
    "plain": PLAIN,
    "reentrant": REENTRANT,
    "plain without rng": under(use_reentrant=False, preserve_rng_state=False),
    "reentrant without rng": under(use_reentrant=True, preserve_rng_state=False),
    "no early stop": under(use_reentrant=False, early_stop=False),
    "selective": under(use_reentrant=False, context_fn=support.selective),
    "saving everything": under(use_reentrant=False, context_fn=saving_everything),
    "plain in plain": nested(PLAIN, PLAIN),
    "plain in reentrant": nested(REENTRANT, PLAIN),
    "reentrant in plain": nested(PLAIN, REENTRANT),
    "reentrant in reentrant": nested(REENTRANT, REENTRANT),
    "other hooks inside": nested(PLAIN, offloaded),
}


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.drop = nn.Dropout(0.25)

    def forward(self, x):
        first, second = self.drop(x), self.drop(x)  # alike, yet not to be merged
        return F.dropout((first + 2 * second).flatten(0, 1).sin(), 0.25).view_as(x).sin()


class Model(nn.Module):
    """Calls one block twice. The second checkpoint also holds a draw of the model's own."""

    def __init__(self, wrap):
        super().__init__()
        self.block, self.wrap = Block(), wrap

    def tail(self, x):
        return self.block(F.dropout(x, 0.25).sin())

    def forward(self, x):
        return self.wrap(self.tail, self.wrap(self.block, F.dropout(x, 0.25)))


def by_formula(x, step, samples):
    def scale(name, draw):
        return keep(name, samples, x.shape[1:], 0.25, step=step, draw=draw).to(x) / 0.75

    def block(x, call):
        both = scale("block.drop", 2 * call) + 2 * scale("block.drop", 2 * call + 1)
        return ((x * both).sin() * scale("block", call)).sin()

    return block((block(x * scale("", 0), 0) * scale("", 1)).sin(), 1)


def check(model, device="cpu", batches=([4, 1], [0, 2], [3, 5])):
    """All forward passes, each after reseeding; then their backward passes, the oldest first."""
    passes = []
    for step, samples in enumerate(batches):
        torch.manual_seed(0)
        iso.set_batch(model, step, samples)
        x = leaf(device, len(samples), 3, 5)
        passes.append((x, model(x), by_formula(x, step, samples)))
    iso.set_batch(model, 99, [7])
    for x, y, expected in passes:
        y.sum().backward()
        assert_close((y, x.grad), (expected, *torch.autograd.grad(expected.sum(), x)))


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
@pytest.mark.parametrize("kind", CHECKPOINTS)
def test_checkpoints(kind, device):
    check(iso.convert(Model(CHECKPOINTS[kind])), device, ([4, 1], [0, 2, 9], [3]))


@pytest.mark.parametrize("wrap", [PLAIN, REENTRANT])
def test_checkpoint_around_the_model(wrap):
    class Outside(nn.Module):
        def __init__(self):
            super().__init__()
            self.model = iso.convert(Model(direct))

        def forward(self, x):
            return wrap(self.model, x)

    check(Outside())


def test_recomputation_may_stop_before_a_last_draw():
    model = iso.convert(nn.Sequential(nn.Dropout(0.25), nn.Tanh(), nn.Dropout(0.25)))
    x, gradients = leaf("cpu", 2, 5), []
    for wrap in (direct, PLAIN):
        iso.set_batch(model, 0, [0, 1])
        gradients.append(torch.autograd.grad(wrap(model, x).sum(), x))
    assert_close(*gradients)


@pytest.mark.parametrize("wrap", [direct, PLAIN])
def test_gradient_of_a_gradient(wrap):
    def penalized(y):
        (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), x)

    model, x = iso.convert(Model(wrap)), leaf("cpu", 2, 3, 5)
    iso.set_batch(model, 0, [3, 1])
    assert_close(penalized(model(x)), penalized(by_formula(x, 0, [3, 1])))


def test_checkpoint_by_hooks():
    model = iso.convert(Model(direct))
    checkpoint_by_hooks(model.block)
    check(model)


@pytest.mark.parametrize("wrap", [PLAIN, REENTRANT])
def test_backward_twice(wrap):
    model, x = iso.convert(Model(wrap)), leaf("cpu", 2, 3, 5)
    iso.set_batch(model, 0, [0, 1])
    loss = model(x).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    assert_close(x.grad / 2, *torch.autograd.grad(by_formula(x, 0, [0, 1]).sum(), x))


@pytest.mark.parametrize("wrap", [PLAIN, REENTRANT])
def test_log_is_freed_with_the_graph(wrap):
    model = iso.convert(Model(wrap))
    iso.set_batch(model, 0, [0, 1])
    batch = weakref.ref(model._isodrop.run.batch)
    model(leaf("cpu", 2, 3, 5)).sum().backward()
    iso.set_batch(model, 1, [0, 1])
    gc.collect()
    assert batch() is None


def test_unknown_recomputation_is_an_error():
    class Again(torch.autograd.Function):
        @staticmethod
        def forward(ctx, function, x):
            ctx.inputs = function, x
            return function(x)

        @staticmethod
        def backward(ctx, dy):
            function, x = ctx.inputs
            with torch.enable_grad():
                return None, *torch.autograd.grad(function(x), x, dy)

    with pytest.raises(RuntimeError, match=r"ecompute with torch\.utils\.checkpoint"):
        check(iso.convert(Model(Again.apply)))


@pytest.mark.parametrize("wrap", [PLAIN, REENTRANT])
@pytest.mark.parametrize(("before", "text"), [(True, "fewer"), (False, "more")])
def test_recomputing_in_another_mode_is_an_error(before, text, wrap):
    model = iso.convert(Model(wrap))
    model.block.drop.train(before)
    iso.set_batch(model, 0, [0, 1])
    loss = model(leaf("cpu", 2, 3, 5)).sum()
    model.block.drop.train(not before)
    with pytest.raises(RuntimeError, match=f"drew {text} masks"):
        loss.backward()


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("wrap", [PLAIN, REENTRANT])
@pytest.mark.parametrize(
    "draw",
    [
        F.dropout,
        F.dropout1d,
        lambda x, p: F.alpha_dropout(x, p, True),
        lambda x, p: F.scaled_dot_product_attention(x, x, x, dropout_p=p),
        lambda x, p: x * x.new_empty(2, 1, 1).bernoulli_(1 - p),
    ],
    ids=["dropout", "channels", "alpha", "attention", "drop-path"],
)
def test_recomputing_with_another_p_is_an_error(draw, wrap, compiled):
    model = iso.convert(Calls(lambda x: draw(x, model.p).sin()))
    model.p = 0.5
    if compiled:
        model.compile(backend="aot_eager")
    iso.set_batch(model, 0, [0, 1])
    loss = wrap(model, leaf("cpu", 2, 3, 5)).sum()
    model.p = 0.25
    with pytest.raises(RuntimeError, match=r"share of 0.25, but of 0.5 in its forward"):
        loss.backward()


@pytest.mark.parametrize(
    ("kind", "backend"),
    [
        ("none", "aot_eager"),
        ("plain", "inductor"),
        ("plain", "eager"),
        ("reentrant without rng", "aot_eager"),
        ("selective", "aot_eager"),
    ],
)
def test_compiled(kind, backend, device):
    model = iso.convert(Model(CHECKPOINTS[kind]))
    check(torch.compile(model, fullgraph=True, backend=backend), device)
    assert counters["stats"]["unique_graphs"] == 1


def test_compiled_with_any_batch_size():
    # With dynamic shapes, PyTorch 2.11 cannot compile these checkpoints even unconverted.
    wrap = PLAIN if torch.__version__ >= "2.16" else direct
    model = torch.compile(iso.convert(Model(wrap)), dynamic=True, backend="aot_eager")
    check(model, batches=([4, 1], [0, 2, 9, 8], range(7)))
    assert counters["stats"]["unique_graphs"] == 1


@pytest.mark.parametrize("wrap", [PLAIN, REENTRANT])
def test_compiled_block_in_a_checkpoint(wrap):
    model = iso.convert(Model(wrap))
    model.block.compile(backend="aot_eager", fullgraph=True)
    check(model)
    assert counters["stats"]["unique_graphs"] > 0


def test_equal_layers_share_a_compilation():
    model = iso.convert(nn.Sequential(*[Block() for _ in range(10)]))
    x = leaf("cpu", 2, 3, 5)
    iso.set_batch(model, 0, [0, 1])
    expected = model(x)
    for block in model:
        block.compile(backend="aot_eager", fullgraph=True)
    iso.set_batch(model, 0, [0, 1])
    assert_close(model(x), expected)
    assert counters["stats"]["unique_graphs"] == 1


@pytest.mark.parametrize("wrap", [direct, PLAIN, REENTRANT])
def test_graph_breaks(wrap):
    model = iso.convert(Model(wrap))
    model.block.drop.register_forward_hook(lambda *_: torch._dynamo.graph_break())
    check(torch.compile(model, backend="aot_eager"))


def test_compiled_multihead_attention():
    layer = iso.convert(nn.TransformerEncoderLayer(8, 2, 8, dropout=0.3).double())
    x, results = leaf("cpu", 4, 2, 8), []
    for model in (layer, torch.compile(layer, fullgraph=True, backend="aot_eager")):
        iso.set_batch(model, 1, [3, 0])
        results.append(model(x))
    assert_close(*results)


def test_compiled_errors():
    model = torch.compile(iso.convert(Model(direct)), fullgraph=True, backend="aot_eager")
    with pytest.raises(RuntimeError, match="set_batch"):
        model(leaf("cpu", 2, 3, 5))
    iso.set_batch(model, 0, [0])
    with pytest.raises(ValueError, match="named 1 samples, but the model got a batch of 2"):
        model(leaf("cpu", 2, 3, 5))


def test_tight_memory_budget():
    with torch._functorch.config.patch(activation_memory_budget=0.1):
        check(torch.compile(iso.convert(Model(direct)), backend="aot_eager_decomp_partition"))


def test_no_memory_budget_is_an_error():
    with (
        torch._functorch.config.patch(activation_memory_budget=0),
        pytest.raises(RuntimeError, match="cannot tell which forward pass"),
    ):
        check(torch.compile(iso.convert(Model(direct)), backend="aot_eager_decomp_partition"))
