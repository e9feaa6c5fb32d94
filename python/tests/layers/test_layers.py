"""Each dropout module of torch.nn beside isodrop's: the same function of a mask."""

import pickle

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import isodrop.torch as iso
import reference
from support import KEY, assert_bits, layer_keys, leaf

pytestmark = pytest.mark.filterwarnings("ignore:.*dropout[23]d")

# The module, its function, the shape of an input, and that of its mask.
LAYERS = [
    ("Dropout", "dropout", (4, 9), (4, 9)),
    ("Dropout1d", "dropout1d", (4, 9, 3), (4, 9, 1)),
    ("Dropout1d", "dropout1d", (29, 3), (29, 1)),
    ("Dropout2d", "dropout2d", (4, 9, 3, 2), (4, 9, 1, 1)),
    ("Dropout2d", "dropout2d", (4, 9, 3), (4, 9, 1)),
    ("Dropout3d", "dropout3d", (4, 9, 3, 2, 2), (4, 9, 1, 1, 1)),
    ("Dropout3d", "dropout3d", (29, 3, 2, 2), (29, 1, 1, 1)),
    ("AlphaDropout", "alpha_dropout", (4, 9), (4, 9)),
    ("FeatureAlphaDropout", "feature_alpha_dropout", (4, 9, 3, 2), (4, 9, 1, 1)),
]


def test_none_is_missing():
    assert {name for name in dir(nn) if "Dropout" in name} == {layer[0] for layer in LAYERS}


def like_pytorch(module, x, kept, p):
    """PyTorch's own slope and intercept for kept and dropped elements, applied to this mask."""
    probe = torch.zeros([300 if n > 1 else 1 for n in kept.shape][:2] + [1] * (x.ndim - 2))
    probe = probe.double().requires_grad_()
    y = getattr(nn, module)(p)(probe)
    (slope,) = torch.autograd.grad(y.sum(), probe)
    return torch.where(kept, x * slope.max() + y[slope > 0][0].item(), y[slope == 0][0].item())


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize(("module", "function", "shape", "mask_shape"), LAYERS)
def test_values_and_gradients(device, module, function, shape, mask_shape, inplace):
    x = leaf(device, *shape, dtype="float64")
    torch.manual_seed(7)
    drawn = getattr(iso, module)(0.3, inplace)(x * 1)
    keyed = getattr(iso, function)(x * 1, 0.3, True, inplace, key=KEY)
    for y, key in [(drawn, layer_keys(7, 1)[0]), (keyed, KEY)]:
        kept = torch.tensor(reference.keep(key, mask_shape, 0.3), device=device)
        expected = like_pytorch(module, x, kept, 0.3)
        assert_close(y, expected)
        assert_close(*(torch.autograd.grad(t, x, x.detach()) for t in (y, expected)))


@pytest.mark.parametrize(("module", "function", "shape", "mask_shape"), LAYERS)
def test_shards_and_edge_cases(module, function, shape, mask_shape):
    x, ours = leaf("cpu", *shape), getattr(iso, function)
    rows = {"global_shape": shape, "ids": {0: [3, 1]}}
    assert_bits(ours(x[[3, 1]], 0.3, True, key=KEY, **rows), ours(x, 0.3, True, key=KEY)[[3, 1]])
    layer = pickle.loads(pickle.dumps(getattr(iso, module)(1.0)))
    assert isinstance(layer, getattr(nn, module))
    assert_close(layer(x), getattr(nn, module)(1.0)(x))
    assert layer(x[:0].half()).dtype == torch.float16
    assert layer.eval()(x) is x
    assert (ours(x) is x) == (getattr(nn.functional, function)(x) is x)


@pytest.mark.parametrize("training", [False, True])
def test_bias_dropout_add_is_alike_in_training_and_evaluation(training):
    x = leaf("cpu", 2, 3).half()
    assert iso.bias_dropout_add(x, torch.tensor(1.0), None, 0.3, training).dtype == torch.float32
    with pytest.raises(ValueError, match="bias: "):
        iso.bias_dropout_add(x, torch.ones(4, 2, 3), None, 0.3, training)


def test_subclass_is_kept():
    class Tagged(torch.Tensor):
        pass

    x = leaf("cpu", 50)
    for options in ({}, {"key": layer_keys(7, 1)[0]}):
        torch.manual_seed(7)
        y = iso.dropout(x.as_subclass(Tagged), 0.5, **options)
        assert type(y) is Tagged
        kept = reference.keep(layer_keys(7, 1)[0], (50,), 0.5)
        assert_bits(torch.autograd.grad(y.sum(), x)[0], 2 * kept.astype("float32"))
