"""initializing, against the manual's formula and the library's own keyed fills."""

import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import init
from torch.nn.init import trunc_normal_

import isodrop
import isodrop.torch as iso
import model_reference
import reference
from isodrop.torch._model import owners
from support import assert_bits

SHAPE = (6, 4)


def key(name="0.weight", fill=0, seed=3):
    return model_reference.key("fill", seed, name, fill)


def layers(device="cpu"):
    return iso.convert(nn.Sequential(nn.Linear(4, 6), nn.Linear(4, 6)).to(device), seed=3)


def test_pinned_weights(device):
    model = layers(device)
    with iso.initializing(model):
        init.uniform_(model[0].weight)
    assert_bits(model[0].weight, reference.unit(key(), SHAPE))
    assert key().seed == 0xA9ADB2CDCBC63D29


def test_order_of_its_own_fills_counts(device):
    model = layers(device)
    with iso.initializing(model):
        model[1].weight.data.normal_(1, 2)
        init.normal_(model[0].weight, generator=torch.Generator(device))
        trunc_normal_(model[0].weight, 0.5, 2, -1, 3)
    assert_bits(model[1].weight, isodrop.normal(key("1.weight"), SHAPE, mean=1, std=2))
    expected = isodrop.truncated_normal(key(fill=1), SHAPE, mean=0.5, std=2, lo=-1, hi=3)
    assert_bits(model[0].weight, expected)


def test_trunc_normal_of_timm(device):
    model, timm = layers(device), pytest.importorskip("timm")
    with iso.initializing(model):
        timm.layers.trunc_normal_(model[0].weight, std=0.02)
    assert_bits(model[0].weight, isodrop.truncated_normal(key(), SHAPE, std=0.02, lo=-2, hi=2))


@pytest.mark.parametrize(
    ("fill", "draw", "numbers"),
    [
        (init.xavier_uniform_, "uniform", {"lo": -(0.6**0.5), "hi": 0.6**0.5}),
        (init.kaiming_uniform_, "uniform", {"lo": -(1.5**0.5), "hi": 1.5**0.5}),
        (init.xavier_normal_, "normal", {"std": 0.2**0.5}),
        (init.kaiming_normal_, "normal", {"std": 0.5**0.5}),
    ],
)
def test_scaled_fills(fill, draw, numbers):
    model = layers()
    with iso.initializing(model):
        fill(model[0].weight)
    assert_bits(model[0].weight, getattr(isodrop, draw)(key(), SHAPE, **numbers))


def test_complex_normal_has_the_variance_of_pytorch():
    model = nn.Linear(4, 6, dtype=torch.complex64)
    with iso.initializing(model, seed=3):
        init.normal_(model.weight, std=2**0.5)
    assert_bits(torch.view_as_real(model.weight), isodrop.normal(key("weight"), (*SHAPE, 2)))


def test_orthogonal():
    model = layers()
    with iso.initializing(model):
        init.orthogonal_(model[0].weight)
    q, r = torch.linalg.qr(torch.from_numpy(isodrop.normal(key(), SHAPE)))
    torch.testing.assert_close(model[0].weight, q * r.diag().sign())


def test_sparse():
    model = layers()
    with iso.initializing(model):
        init.sparse_(model[0].weight, 0.5, std=1)
    expected = isodrop.normal(key(), SHAPE)
    for column in range(4):
        expected[reference.unit(key(fill=1 + column), (6,), "float64").argsort()[:3], column] = 0
    assert_bits(model[0].weight, expected)


def test_views_layouts_and_buffers():
    model = nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last)
    model.register_buffer("noise", torch.zeros(5))
    with iso.initializing(model, seed=3), torch.no_grad():
        model.weight.uniform_()
        model.noise[2:].uniform_()
    assert_bits(model.weight, reference.unit(key("weight"), (4, 3, 2, 2)))
    assert model.noise.tolist() == [0, 0, *reference.unit(key("noise"), (3,))]


def test_tied_and_flat_parameters():
    flat = torch.zeros(8)
    first, second = nn.Parameter(flat[:4]), nn.Parameter(flat[4:])
    model = nn.ParameterDict({"a": first, "b": second, "c": first})
    with iso.initializing(model, seed=3):
        init.uniform_(model["c"])
        init.uniform_(model["b"])
    assert flat.tolist() == [*reference.unit(key("a"), (4,)), *reference.unit(key("b"), (4,))]


def test_interleaved_and_nested_parameters():
    memory = torch.zeros(3, 4)
    parts = {"row": memory[1], "even": memory[:, ::2], "odd": memory[:, 1::2], "all": memory}
    model = nn.Module()
    for name, part in parts.items():
        model.register_parameter(name, nn.Parameter(part))
    for name, part in parts.items():
        with iso.initializing(model, seed=3):
            init.uniform_(model.get_parameter(name))
        assert_bits(part, reference.unit(key(name), part.shape))


def test_work_is_linear_in_the_parameters_of_one_storage(monkeypatch):
    memory, spans, real = torch.zeros(300, 2), [], owners._span
    model = nn.ParameterList(memory.unbind())
    monkeypatch.setattr(owners, "_span", lambda tensor: spans.append(1) or real(tensor))
    with iso.initializing(model, seed=3):
        for parameter in model:
            init.uniform_(parameter)
    assert len(spans) <= 3 * len(model)
    assert_bits(memory[299], reference.unit(key("299"), (2,)))


def test_constants_count_as_filling():
    model = layers()
    with iso.initializing(model):
        init.eye_(model[0].weight)
    assert torch.equal(model[0].weight, torch.eye(*SHAPE))


def test_a_trunc_normal_that_is_out_of_reach_is_an_error(monkeypatch):
    """As when a new PyTorch has renamed its helper."""
    source = "def trunc_normal_(tensor): return tensor.detach().uniform_().erfinv_()"
    monkeypatch.setattr(init, "trunc_normal_", None)
    monkeypatch.delattr(init, "_no_grad_trunc_normal_")
    exec(source, vars(init))
    model = layers()
    with pytest.raises(RuntimeError, match=r"PyTorch 2\.11 to"), iso.initializing(model):
        init.trunc_normal_(model[0].weight)


def emptied(kind):
    with torch.device("meta"):
        model = kind([nn.Linear(4, 6), nn.BatchNorm1d(6)])
    return iso.convert(model, seed=3).to_empty(device="cpu")


@pytest.mark.parametrize("kind", [lambda parts: nn.Sequential(*parts), nn.ModuleList])
@pytest.mark.parametrize(
    ("fill", "left"),
    [
        (lambda model: model[1].reset_parameters(), "0.weight, 0.bias"),
        (lambda model: model[0].reset_parameters(), "1.weight, .* 1.num_batches_tracked"),
        (
            lambda model: [model[1].reset_parameters(), model[0].weight[1:].normal_()],
            "0.weight, 0.bias",
        ),
    ],
)
def test_memory_that_no_fill_reached_is_an_error(fill, left, kind):
    model = emptied(kind)
    with iso.initializing(model), torch.no_grad():
        fill(model)
    with pytest.raises(RuntimeError, match=rf"nothing has filled all of {left}\."):
        iso.set_batch(model, 0, range(2))


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.int8, torch.int16, torch.bfloat16, torch.float64, torch.complex128]
)
@pytest.mark.parametrize("wrap", [nn.Sequential, torch.compile])
def test_buffers_of_every_type_under_a_wrapper(wrap, dtype):
    model = nn.Identity()
    model.register_buffer("table", torch.empty(2, 3, dtype=dtype, device="meta").T)
    wrap(iso.convert(model)).to_empty(device="cpu")
    with pytest.raises(RuntimeError, match="nothing has filled all of table"):
        iso.set_batch(model, 0, range(2))
    model.table.fill_(torch.nan if dtype.is_floating_point else 1)
    iso.set_batch(model, 0, range(2))


def test_unfilled_parameters_in_another_type():
    model = emptied(nn.ModuleList).bfloat16()
    model[1].reset_parameters()
    with pytest.raises(RuntimeError, match=r"nothing has filled all of 0\.weight"):
        iso.set_batch(model, 0, range(2))


def test_seeding_is_no_draw():
    def fill(draw):
        with iso.initializing(model):
            random.seed(1)
            np.random.seed(2)
            draw()
            init.zeros_(model[0].bias)

    model = layers()
    fill(lambda: None)
    assert not model[0].bias.any()
    for draw in (random.random, lambda: np.random.rand(312)):  # which is all of NumPy's state
        with pytest.raises(RuntimeError, match="generator of"):
            fill(draw)


def test_a_model_that_needs_no_batch_finds_unfilled_memory_too():
    with pytest.raises(RuntimeError, match="nothing has filled"):
        emptied(lambda parts: nn.Sequential(*parts))(torch.ones(2, 4))


@pytest.mark.parametrize("assign", [False, True])
def test_loading_fills_memory_too(assign):
    model, saved = emptied(nn.ModuleList), nn.BatchNorm1d(6).state_dict()
    model[1].load_state_dict(saved, assign=assign)
    model[0].bias.data.zero_()
    with iso.initializing(model):
        init.uniform_(model[0].weight)
    iso.set_batch(model, 0, range(2))
    torch.testing.assert_close(model[1].state_dict(), saved)
    assert_bits(model[0].weight, reference.unit(key(), SHAPE))


def test_from_the_meta_device():
    with torch.device("meta"):
        model = layers("meta")
    with iso.initializing(model):
        trunc_normal_(model[0].weight)  # it does nothing, and does not count
        model[0].reset_parameters()
        init.uniform_(model.to_empty(device="cpu")[0].weight)
    assert_bits(model[0].weight, reference.unit(key(), SHAPE))


def test_parts_keep_their_names():
    model = layers()
    model[1].added = nn.Linear(4, 6)
    with iso.initializing(model[1]):
        init.uniform_(model[1].added.weight)
    assert_bits(model[1].added.weight, reference.unit(key("1.added.weight"), SHAPE))


def test_autograd_notices_a_fill():
    model = layers()
    loss = model[0].weight.square().sum()
    with iso.initializing(model):
        trunc_normal_(model[0].weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    ("fill", "text"),
    [
        (lambda w: w.copy_(torch.randn(SHAPE)), "aten.randn"),
        (lambda w: w.copy_(torch.rand_like(w)), "aten.rand_like"),
        (lambda w: w.bernoulli_(), "aten.bernoulli_"),
        (lambda w: w.exponential_(), "aten.exponential_"),
        (lambda w: torch.randperm(3), "aten.randperm"),
        (lambda w: w.copy_(torch.empty(SHAPE).normal_()), "not a parameter or buffer"),
        (lambda w: trunc_normal_(w.clone()), "not a parameter or buffer"),
        (lambda w: nn.Linear(2, 2), "Build the model first"),
        (lambda w: w.copy_(torch.from_numpy(np.random.randn(*SHAPE))), "generator of numpy"),
        (lambda w: w.fill_(random.random()), "generator of random"),
        (lambda w: np.random.rand(), "generator of numpy"),
        (lambda w: w.sum(), "filled nothing"),
        (lambda w: w.clone().zero_(), "filled nothing"),
    ],
)
def test_other_random_work_is_an_error(fill, text):
    model = layers()
    weight, state = model[0].weight.detach().clone(), torch.get_rng_state()
    with pytest.raises(RuntimeError, match=text), iso.initializing(model), torch.no_grad():
        fill(model[0].weight)
    assert torch.equal(model[0].weight, weight)
    assert torch.equal(torch.get_rng_state(), state)
    trunc_normal_(weight)  # PyTorch's own again
    assert not torch.equal(torch.get_rng_state(), state)


def test_a_seed_is_needed():
    with pytest.raises(ValueError, match="give a seed"), iso.initializing(nn.Linear(2, 2)):
        pass
