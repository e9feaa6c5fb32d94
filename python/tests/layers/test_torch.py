"""isodrop.torch in eager mode, against PyTorch's autograd over the reference's masks."""

import contextlib

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.jit._script import script as jit_script
from torch.jit._trace import trace as jit_trace
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import reference
from isodrop.torch import Dropout, Dropout2d, bias_dropout_add, dropout, dropout2d
from support import assert_bits, factors, host, layer_keys, leaf, selective

KEYS = layer_keys(7, 4)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(7)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_masks_follow_the_seed_on_every_device(device, dtype):
    x, layer = leaf(device, 9, 31, dtype=dtype), Dropout(0.3)
    for key, y in [(key, layer(x)) for key in KEYS]:
        assert_bits(y, reference.dropout(host(x), 0.3, key))
        assert_bits(torch.autograd.grad(y, x, x.detach())[0], y)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    ("layer", "mask_shape"), [(Dropout, (3, 8, 5, 7)), (Dropout2d, (3, 8, 1, 1))]
)
def test_layouts_and_a_broadcast_gradient(device, layout, layer, mask_shape):
    x = leaf(device, 3, 8, 5, 7)
    y = layer(0.3)(x.contiguous(memory_format=layout))
    y.sum().backward()
    assert y.is_contiguous(memory_format=layout)
    assert_bits(y, reference.dropout(host(x), 0.3, KEYS[0], mask_shape))
    assert_bits(x.grad, factors(KEYS[0], mask_shape, 0.3, x).expand_as(x))


def test_edge_cases(device):
    x = leaf(device, 2, 3, 4)
    assert Dropout(0.3).eval()(x) is x
    assert dropout2d(x, 0.3, training=False) is x
    assert dropout(x, 0) is x
    assert_bits(bias_dropout_add(x, x[0], x, 0.3, training=False), x + x[0] + x)
    assert_bits(dropout2d(x, 0.3), reference.dropout(host(x), 0.3, KEYS[0], (2, 3, 1)))
    assert_bits(dropout(x, 1), torch.zeros_like(x))
    assert dropout(x[:0]).shape == (0, 3, 4)
    assert dropout(x.to("meta")).shape == x.shape


@pytest.mark.parametrize("p", [-0.1, 1.5, float("nan")])
def test_bad_p_is_refused_in_evaluation_too(p):
    with pytest.raises(ValueError, match="p: "):
        dropout(torch.ones(3), p, training=False)


@pytest.mark.parametrize("view", [False, True])
def test_in_place(device, view):
    x = leaf(device, 6, 20)
    whole = x * 1
    part, columns = (whole[:, :9], 9) if view else (whole, 20)
    assert Dropout(0.3, inplace=True)(part) is part
    whole.sum().backward()
    expected = torch.ones_like(x)
    expected[:, :columns] = factors(KEYS[0], (6, columns), 0.3, x)
    assert_close(whole, x * expected)
    assert_bits(x.grad, expected)


def test_in_place_obeys_autograd(device):
    x = leaf(device, 20)
    with pytest.raises(RuntimeError, match="leaf"):
        dropout(x, inplace=True)
    assert_bits(x, leaf(device, 20))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        dropout(x.exp(), inplace=True).sum().backward()
    saved = x.exp()
    with torch.no_grad():
        dropout(saved.detach(), inplace=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved.sum().backward()


def test_no_tensor_is_saved(device):
    x, saved = leaf(device, 100), []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        y = bias_dropout_add(dropout(x), x, x)
    assert not saved
    assert not any(map(torch.is_tensor, torch.utils._pytree.tree_leaves(vars(y.grad_fn))))


@pytest.mark.parametrize("bias_shape", [None, (), (5,), (3, 1), (2, 3, 5)])
@pytest.mark.parametrize("residual_shape", [None, (2, 1, 5), (2, 3, 5)])
def test_derivatives_of_bias_dropout_add(device, bias_shape, residual_shape):
    shapes = [(2, 3, 5), bias_shape, residual_shape]
    inputs = [s if s is None else leaf(device, *s, dtype="float64") for s in shapes]

    def function(*inputs):
        torch.manual_seed(7)
        return bias_dropout_add(*inputs, 0.3).sin()

    x, bias, residual = (0 if t is None else t for t in inputs)
    expected = (x + bias) * factors(KEYS[0], x.shape, 0.3, x) + residual
    assert_close(function(*inputs), expected.sin())
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


def test_only_the_bias_needs_a_gradient(device):
    x, bias = leaf(device, 4, 9).detach(), leaf(device, 9)
    bias_dropout_add(x, bias, x, 0.3).sum().backward()
    assert_close(bias.grad, factors(KEYS[0], x.shape, 0.3, x).sum(0))


@pytest.mark.parametrize("inplace", [False, True])
def test_forward_mode_without_grad(device, inplace):
    x = torch.ones(50, device=device)
    with torch.no_grad(), forward_ad.dual_level():
        y = dropout(forward_ad.make_dual(x, torch.ones_like(x)), 0.3, inplace=inplace)
        assert_bits(forward_ad.unpack_dual(y).tangent, factors(KEYS[0], (50,), 0.3, x))


def test_autocast(device):
    x, weight, bias = leaf(device, 6, 8), leaf(device, 8, 8), leaf(device, 8)
    with torch.autocast(device, torch.bfloat16):
        hidden = dropout(x @ weight, 0.5)
        y = bias_dropout_add(hidden, bias, x, 0.5)
        first, second = (factors(key, x.shape, 0.5, hidden) for key in KEYS[:2])
        expected = (x @ weight * first + bias) * second + x
    assert (hidden.dtype, y.dtype) == (torch.bfloat16, torch.float32)
    assert_close(y, expected)
    assert_close(*(torch.autograd.grad(t.sum(), (weight, bias)) for t in (y, expected)))


@pytest.mark.parametrize(
    "options",
    [
        {"use_reentrant": True},
        {"use_reentrant": False},
        {"use_reentrant": False, "context_fn": selective},
    ],
    ids=["reentrant", "non-reentrant", "selective"],
)
def test_checkpoint(device, options):
    x = leaf(device, 200)
    a, b, c, d = (factors(key, x.shape, 0.3, x) for key in KEYS)
    y = dropout(checkpoint(lambda t: dropout(dropout(t, 0.3).sin(), 0.3).sin(), x, **options), 0.3)
    y.sum().backward()
    expected = ((x * a).sin() * b).sin() * c
    assert_close(y, expected)
    assert_close(x.grad, torch.autograd.grad(expected.sum(), x)[0])
    assert_close(dropout(x, 0.3), x * d)


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpoint_that_loses_the_generator(device, reentrant):
    x = leaf(device, 50)
    y = checkpoint(lambda t: dropout(t).sin(), x, use_reentrant=reentrant, preserve_rng_state=False)
    y.sum().backward()
    scale = factors(KEYS[0], x.shape, 0.5, x)
    assert_close(x.grad, (x * scale).cos() * scale)


@pytest.mark.parametrize("watched", ["forward", "backward"])
def test_under_a_dispatch_mode(device, watched):
    x, modes = leaf(device, 50), {watched: FlopCounterMode(display=False)}
    with modes.get("forward", contextlib.nullcontext()):
        y = dropout(x, 0.3)
    with modes.get("backward", contextlib.nullcontext()):
        y.sum().backward()
    assert_bits(x.grad, factors(KEYS[0], x.shape, 0.3, x))


def test_traced_graph_draws_new_masks(device):
    x = leaf(device, 50).detach()
    graph = make_fx(lambda t: dropout(t, 0.3))(x)
    torch.manual_seed(7)
    for key in KEYS:
        assert_bits(graph(x), reference.dropout(host(x), 0.3, key))


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: jit_trace(Dropout(), x), RuntimeError, "repeat"),
        (lambda x: jit_script(torch.nn.Sequential(Dropout())), RuntimeError, "torch.compile"),
        (lambda x: dropout(x.to_sparse()), RuntimeError, "to_dense"),
        (lambda x: dropout(x.view(2, 3, *[1] * 7)), ValueError, "flatten"),
        (lambda x: dropout(x.numpy()), TypeError, "not a tensor"),
        (lambda x: dropout(x.to(torch.complex64)), TypeError, "dtype"),
        (lambda x: dropout2d(x[0]), ValueError, "channel"),
        (lambda x: bias_dropout_add(x[0], None, x), ValueError, "residual: "),
    ],
)
def test_what_is_unsupported_raises(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.ones(2, 3))
