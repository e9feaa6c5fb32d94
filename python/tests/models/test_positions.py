"""With positions, a token gets the numbers that it has in a batch that is padded on the right."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import isodrop.torch as iso
import model_zoo as zoo
from converted import Calls
from model_reference import keep

LENGTHS = {5: 3, 0: 7, 70000: 2, 2: 4}  # by sample


def laid_out(*rows):
    """Samples and positions from each row's parts: a sample, or a negative length of padding."""
    tokens = [
        [
            (part, at) if part >= 0 else (-1, 0)
            for part in row
            for at in range(LENGTHS.get(part, -part))
        ]
        for row in rows
    ]
    return torch.tensor(tokens).unbind(2)


LAYOUTS = {
    "right": laid_out([5, -4], [0], [70000, -5], [2, -3]),
    "left": laid_out([-4, 5], [0], [-5, 70000], [-3, 2]),
    "packed": laid_out([5, 2, -2], [70000, 0]),
    "padding-free": laid_out([2, 70000, 0, 5]),
}


def set_batch(model, name, device="cpu", step=0):
    samples, positions = (tensor.to(device) for tensor in LAYOUTS[name])
    given = samples.amax(1) if name in ("right", "left") else samples.clamp_min(0)
    iso.set_batch(model, step, given, positions=None if name == "right" else positions)


def by_token(name, values):
    """Those of the real tokens, in one order for all layouts."""
    samples, positions = LAYOUTS[name]
    order = (samples * 99 + positions)[samples >= 0].argsort()
    return values.cpu()[samples >= 0][order]


def attention(x, mask, written_out=False, folded=False):
    q = x.unflatten(2, (2, -1)).transpose(1, 2)
    mask = mask[:, None].expand(-1, 2, -1, -1)
    q, mask = (t.flatten(0, 1) if folded else t for t in (q, mask))
    if written_out:
        y = F.dropout((q @ q.mT).masked_fill(~mask, -1e9).softmax(-1), 0.3) @ q
    else:
        y = F.scaled_dot_product_attention(q, q, q, mask, 0.3)
    return y.reshape(x.shape[0], 2, x.shape[1], -1).transpose(1, 2).flatten(2)


def picked(x, _):
    flat = x.flatten(0, 1)
    order = flat[:, 0].argsort()
    with iso.picked(order, flat.shape[0]):
        return F.dropout(flat[order])[order.argsort()].view_as(x)


DRAWS = {
    "activations": lambda x, _: F.dropout(x),
    "folded": lambda x, _: F.dropout(x.flatten(0, 1)).view_as(x),
    "heads last": lambda x, _: F.dropout(x.unflatten(2, (2, 3))),
    "heads first": lambda x, _: F.dropout(x.unflatten(2, (2, 3)).transpose(1, 2)).transpose(1, 2),
    "whole tokens": lambda x, _: F.dropout1d(x),
    "noise": lambda x, _: torch.zeros_like(x).uniform_(-1, 1),
    "one number a token": lambda x, _: torch.bernoulli(x[..., 0].sigmoid()),
    "a choice for each token": lambda x, _: torch.distributions.Categorical(logits=x).sample(),
    "picked": picked,
    "attention": attention,
    "attention, folded": lambda *given: attention(*given, folded=True),
    "weights": lambda *given: attention(*given, written_out=True),
    "weights, folded": lambda *given: attention(*given, written_out=True, folded=True),
}


def inputs(name, device):
    samples, positions = (tensor.to(device) for tensor in LAYOUTS[name])
    x = ((samples % 7 + 0.37 * positions)[..., None] * torch.arange(1, 7, device=device)).sin()
    return x.requires_grad_(), samples[:, :, None] == samples[:, None]


def results(function, name, device="cpu", wrap=lambda model: model):
    model, (x, mask) = wrap(iso.convert(Calls(function), seed=0)), inputs(name, device)
    for step in range(2):
        set_batch(model, name, device, step)
        y = model(x, mask)
    set_batch(model, "left" if name == "packed" else "packed", step=9)
    if not y.requires_grad:
        return [by_token(name, y)]
    (y * y).sum().backward()
    return [by_token(name, y), by_token(name, x.grad)]


@pytest.mark.parametrize("name", ["left", "packed", "padding-free"])
@pytest.mark.parametrize("draw", DRAWS)
def test_tokens_get_the_numbers_of_a_batch_padded_on_the_right(draw, name, device):
    assert_close(results(DRAWS[draw], name, device), results(DRAWS[draw], "right"))


def test_those_are_the_formulas():
    expected = keep("", list(LENGTHS), (7, 6), 0.5, step=1)
    dropped = results(lambda x, _: F.dropout(x + 2), "padding-free")[0]
    assert torch.equal(dropped != 0, by_token("right", expected))


def layer(x, mask):
    return F.dropout(attention(x, mask) + attention(x, mask, True) + torch.randn_like(x))


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_keeps_the_positions_of_its_forward_pass(reentrant, device):
    actual = results(
        lambda *given: checkpoint(layer, *given, use_reentrant=reentrant), "packed", device
    )
    assert_close(actual, results(layer, "right"))


def test_compiled(device):
    torch.compiler.reset()
    for name in ("packed", "left", "right"):
        actual = results(layer, name, device, torch.compile(backend="aot_eager", fullgraph=True))
        assert_close(actual, results(layer, "right"))


def test_in_a_scope():
    values = {}
    for name in ("right", "packed"):
        samples, positions = LAYOUTS[name]
        given = samples.amax(1) if name == "right" else samples.clamp_min(0)
        with iso.scope("tokens", 0, given, positions=None if name == "right" else positions):
            values[name] = by_token(name, torch.rand(samples.shape))
    assert torch.equal(*values.values())


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_language_models(kind, attention):
    model, outputs = zoo.build(kind, attention=attention), {}
    for name, (samples, positions) in LAYOUTS.items():
        is_seen = (samples[:, :, None] == samples[:, None]).tril()[:, None]
        mask = torch.zeros(is_seen.shape).masked_fill(~is_seen, -1e9)
        set_batch(model, name)
        tokens = (samples + 3 * positions) % zoo.WORDS
        outputs[name] = by_token(
            name, model(tokens, attention_mask=mask, position_ids=positions)[0]
        )
    assert_close(outputs, dict.fromkeys(LAYOUTS, outputs["right"]), rtol=1e-4, atol=1e-5)


def test_features_as_many_as_the_positions():
    def dropped(name):
        model = iso.convert(nn.Sequential(nn.Linear(6, 7), nn.Dropout()), seed=0)
        set_batch(model, name)
        return by_token(name, model(inputs(name, "cpu")[0]) != 0)

    assert torch.equal(dropped("left"), dropped("right"))


@pytest.mark.parametrize(
    ("name", "function", "text"),
    [
        ("packed", lambda x, _: F.dropout(x[:, 0]), "none of its axes"),
        ("left", lambda x, _: F.dropout(x[:, 1:]), "none of its axes"),
        ("left", lambda x, _: F.dropout(x[:, None].expand(-1, 7, -1, -1)), "several"),
        ("packed", lambda x, _: torch.rand(2, 1, 1), "several samples"),
        ("left", lambda x, _: F.scaled_dot_product_attention(x[:, 1:], x, x, None, 0.5), "weights"),
    ],
)
def test_a_tensor_whose_tokens_are_unclear_is_refused(name, function, text):
    with pytest.raises(ValueError, match=text):
        results(function, name)


@pytest.mark.parametrize(
    ("samples", "positions", "error"),
    [
        ([0, 1], torch.zeros(3, 4).long(), ValueError),
        (torch.zeros(2, 3).long(), torch.zeros(2, 4).long(), ValueError),
        ([0], torch.tensor([[0, -1]]), ValueError),
        ([0], torch.zeros(1, 4), TypeError),
        ([0], [[0, 1]], TypeError),
    ],
)
def test_bad_positions(samples, positions, error):
    with pytest.raises(error, match="positions"):
        iso.set_batch(iso.convert(nn.Dropout()), 0, samples, positions=positions)


def test_a_scope_takes_a_third_axis_for_features():
    values = []
    for name in ("right", "left"):
        samples, positions = LAYOUTS[name]
        with iso.scope("square", 0, samples.amax(1), positions=positions if values else None):
            values.append(by_token(name, torch.rand(4, 7, 7)))
    assert torch.equal(*values)


def test_a_last_axis_that_may_be_either_is_refused():
    model = iso.convert(nn.Sequential(nn.Linear(7, 7), nn.Dropout()), seed=0)
    set_batch(model, "left")
    with pytest.raises(ValueError, match="the sequence or features"):
        model(torch.ones(4, 7))
