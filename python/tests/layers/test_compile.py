"""isodrop.torch under torch.compile, where the masks must be those of eager mode."""

import sys

import pytest
import torch
from torch._dynamo.utils import counters
from torch._dynamo.variables.builder import VariableBuilder
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import isodrop
from isodrop.torch import (
    Dropout,
    bias_dropout_add,
    dropout,
    dropout2d,
    scaled_dot_product_attention,
)
from support import factors, layer_keys, leaf, selective

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def uncompiled():
    torch.compiler.reset()
    counters.clear()


def block(x, bias):
    dropout(x, 0.3)  # unused, yet it takes a key
    first, second = dropout(x, 0.3), dropout(x, 0.3)  # alike, yet not to be merged
    channels = dropout2d(second.sin().transpose(2, 3), 0.3).transpose(2, 3)
    return bias_dropout_add(channels, bias, first, 0.3).sin()


def checkpointed(x, bias):
    return checkpoint(block, x, bias, use_reentrant=False)


def selectively_checkpointed(x, bias):
    return checkpoint(block, x, bias, use_reentrant=False, context_fn=selective)


def check_steps(function, device, batches=(3, 3, 3, 3)):
    keys = iter(layer_keys(7, 5 * len(batches)))
    torch.manual_seed(7)
    for batch in batches:
        x, bias = leaf(device, batch, 4, 5, 6), leaf(device, 6)
        shapes = [x.shape, x.shape, x.shape, (batch, 4, 1, 1), x.shape]
        _, a, b, c, d = (factors(next(keys), shape, 0.3, x) for shape in shapes)
        expected = (((x * b).sin() * c + bias) * d + x * a).sin()
        torch.compiler.cudagraph_mark_step_begin()
        y = function(x, bias)
        assert_close(y, expected)
        y.sum().backward()
        gradients = torch.autograd.grad(expected.sum(), (x, bias))
        assert_close((x.grad, bias.grad), gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("function", [block, checkpointed, selectively_checkpointed])
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_fullgraph(device, function, backend):
    check_steps(torch.compile(function, fullgraph=True, backend=backend), device)


def test_dynamic_shapes(device):
    compiled = torch.compile(block, fullgraph=True, dynamic=True, backend="aot_eager")
    check_steps(compiled, device, batches=(3, 7, 9))


@pytest.mark.parametrize("budget", [0.01, 0.5])
def test_small_activation_memory_budget(device, budget):
    with torch._functorch.config.patch(activation_memory_budget=budget):
        check_steps(torch.compile(block, fullgraph=True, backend="aot_eager"), device)


def test_budget_that_cannot_hold_the_key_raises():
    torch.manual_seed(99)  # keys that no other test draws
    with torch._functorch.config.patch(activation_memory_budget=0):
        y = torch.compile(dropout, fullgraph=True, backend="aot_eager")(leaf("cpu", 9))
    with pytest.raises(RuntimeError, match="cannot recompute"):
        y.sum().backward()


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpoint_around_compiled_code(device, reentrant):
    compiled = torch.compile(block, fullgraph=True)
    check_steps(lambda *inputs: checkpoint(compiled, *inputs, use_reentrant=reentrant), device)


@pytest.mark.parametrize("function", [block, checkpointed])
def test_reduce_overhead(gpu, function):
    check_steps(torch.compile(function, fullgraph=True, mode="reduce-overhead"), gpu)
    assert not counters["inductor"]["cudagraph_skips"]
    assert torch._inductor.cudagraph_trees.get_manager(0, create_if_none_exists=False)


def test_module_follows_p_and_eval(device):
    layer, x = Dropout(), leaf(device, 100)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    torch.manual_seed(7)
    for key, layer.p in zip(layer_keys(7, 3), (0.1, 0.2, 0.7), strict=True):
        assert_close(compiled(x), x * factors(key, x.shape, layer.p, x))
    layer.eval()
    assert_close(compiled(x), x)


def test_in_place(device):
    def drop_half(x):
        dropout(x[:50], 0.3, inplace=True)

    x = leaf(device, 100)
    y, expected = x * 1, torch.ones_like(x)
    expected[:50] = factors(layer_keys(7, 1)[0], (50,), 0.3, x)
    torch.manual_seed(7)
    torch.compile(drop_half, fullgraph=True, backend="aot_eager")(y)
    y.sum().backward()
    assert_close((y, x.grad), (x * expected, expected))


def test_exported_model_draws_new_masks(device):
    x = leaf(device, 100).detach()
    model = torch.export.export(Dropout(0.3), (x,)).module()
    torch.manual_seed(7)
    for key in layer_keys(7, 3):
        assert_close(model(x), x * factors(key, x.shape, 0.3, x))


def test_only_the_key_is_saved(device):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        torch.compile(dropout, fullgraph=True, backend="aot_eager")(leaf(device, 1000))
    assert [t.nbytes for t in saved] == [24]


def test_compiled_transforms_run_eagerly_or_raise():
    def derivative(x):
        return torch.func.jvp(lambda t: dropout(t, 0.3), (x,), (x,))[1]

    x = torch.ones(50)
    with pytest.raises(RuntimeError, match=r"torch\.func"):
        torch.compile(derivative, fullgraph=True, backend="aot_eager")(x)
    torch.manual_seed(7)
    y = torch.compile(derivative, backend="aot_eager")(x)
    assert_close(y, factors(layer_keys(7, 1)[0], x.shape, 0.3, x))


def test_compiled_forward_mode_raises():
    def derivative(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(dropout(forward_ad.make_dual(x, x))).tangent

    with pytest.raises(RuntimeError, match="forward-mode"):
        torch.compile(derivative, fullgraph=True, backend="aot_eager")(torch.ones(9))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_compiler_is_not_shown_sys_modules(monkeypatch):
    """It would walk the dictionary, and fail whenever a module came or went meanwhile."""
    wrap, shown = VariableBuilder._wrap, []

    def spy(builder, value):
        shown.append(value is sys.modules)
        return wrap(builder, value)

    def both(x):
        y = scaled_dot_product_attention(x, x, x, x[0, 0] > 0, dropout_p=0.1)
        return isodrop.dropout(y, 0.3, isodrop.Key(1))

    monkeypatch.setattr(VariableBuilder, "_wrap", spy)
    torch.compile(both, backend="eager")(torch.ones(1, 2, 8, 8))
    assert shown
    assert not any(shown)
