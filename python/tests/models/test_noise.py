"""PyTorch's random functions in a converted model: their formula, laws and gradients."""

import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import isodrop.torch as iso
import model_reference
import reference
from converted import Calls, run
from model_reference import keep, place
from noise_cases import ALL, DISTRIBUTIONS, FUNCTIONS, batch
from support import selective

SAMPLES = [5, 0, 70000, 2]


def noise_key(draw=0, name="", step=0, seed=0):
    return model_reference.key("noise", seed, name, draw, step)


def test_pinned_noise(device):
    """Users' runs depend on these bits."""
    model = nn.Sequential(Calls(lambda x: (torch.rand_like(x), torch.randint(1000, (4, 2)))))
    x = torch.ones(4, 2, 3, device=device)
    uniform, integers = run(model, x, samples=SAMPLES, seed=42, step=7)
    words = reference.words(noise_key(0, "0", 7, 42), x.shape, **place(SAMPLES, (2, 3)))
    assert uniform.tolist() == ((words >> 8) / 2**24).tolist()
    assert noise_key(0, "0", 7, 42).seed == 0xF0800479A788ADA9
    assert integers.flatten().tolist() == [557, 308, 651, 550, 822, 863, 676, 310]


def _logs(x):
    return np.log(x.astype("float64"))


def _scores(key, x, where):
    return _logs(x) - np.log(reference.exponential(key, x.shape, 1, **where))


def _by_sums(key, x, _):
    where, shape = place(SAMPLES, (7,)), (4, 7)
    words = reference.words(key, shape, **where) / 2**32
    sums = x.astype("float64").cumsum(1)
    return (words[:, :, None] * sums[:, None, -1:] >= sums[:, None]).sum(2)


def _unit(key, x, where):
    return (reference.words(key, x.shape, **where) >> 8) / 2**24


FORMULAS = {
    "rand": _unit,
    "rand_like": _unit,
    "uniform_": lambda *given: 4 * _unit(*given) - 1,
    "randn": lambda key, x, where: reference.normal(key, x.shape, 0, 1, **where),
    "normal_": lambda key, x, where: reference.normal(key, x.shape, 1, 2, **where),
    "normal, tensors": lambda key, x, where: reference.normal(key, x.shape, 0, 1, **where) * x + x,
    "log_normal_": lambda key, x, where: reference.log_normal(key, x.shape, 0.5, 0.5, **where),
    "exponential_": lambda key, x, where: reference.exponential(key, x.shape, 0.25, **where),
    "geometric_": lambda key, x, where: np.ceil(
        reference.exponential(key, x.shape, -1 / math.log(0.7), **where)
    ),
    "cauchy_": lambda *given: 1 + 2 * np.tan(np.pi * (_unit(*given) - 0.5)),
    "randint": lambda *given: np.floor(9 * _unit(*given)),
    "bernoulli": lambda key, x, where: _unit(key, x, where) >= 1 - x,
    "bernoulli_": lambda key, x, where: reference.keep(key, x.shape, 0.8, **where),
    "poisson": lambda key, x, where: reference.poisson(key, x.shape, x * 10, **where),
    "binomial": lambda key, x, where: reference.binomial(key, x.shape, 20, x, **where),
    "gamma": lambda key, x, where: reference.gamma(key, x.shape, x * 3, **where),
    "multinomial": lambda *given: _scores(*given).argmax(1)[:, None],
    "multinomial, several": lambda *given: np.argsort(-_scores(*given))[:, :3],
    "multinomial, replacement": _by_sums,
    "rrelu": lambda key, x, where: (
        np.where(x > 0.5, 1, 1 / 8 + _unit(key, x, where) * 5 / 24) * (x - 0.5)
    ),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_formula(name, device):
    x = batch(device=device)
    function = (lambda x: torch.poisson(x * 10)) if name == "poisson" else FUNCTIONS[name]
    expected = FORMULAS[name](noise_key(step=3), x.cpu().numpy(), place(SAMPLES, (6,)))
    actual = run(function, x, samples=SAMPLES, step=3)
    np.testing.assert_allclose(actual.cpu().double(), expected, rtol=1e-3, atol=1e-5)


def test_without_a_batch_the_order_is_row_major():
    weight = nn.Parameter(torch.ones(3, 5))
    of_weight, order = run(lambda: (torch.rand_like(weight), torch.randperm(11)))
    assert of_weight.tolist() == reference.unit(noise_key(0), (3, 5)).tolist()
    assert order.tolist() == reference.permutation(noise_key(1), (11,)).tolist()
    table = run(lambda: torch.rand(2, 3000, 1, 1, 1, 2), batch_axis=None)
    assert table.tolist() == reference.unit(noise_key(), table.shape).tolist()


@pytest.mark.parametrize("name", ALL)
def test_each_function_ignores_the_split_and_the_device(name, device):
    x, before = batch(), torch.get_rng_state()
    whole = run(ALL[name], x, samples=SAMPLES)
    assert torch.equal(torch.get_rng_state(), before)
    for rows in ([3, 1, 0], [2]):
        part = run(ALL[name], x[rows].to(device), samples=[SAMPLES[row] for row in rows])
        assert_close(part.cpu(), whole[rows])
    assert not torch.equal(run(ALL[name], x, samples=SAMPLES, step=1), whole)


@pytest.mark.parametrize("name", ALL)
def test_each_function_has_the_type_and_the_law_of_pytorchs(name):
    """Kolmogorov and Smirnov's test of two samples, for each column, at a level of 1e-6."""
    rows = 4000
    x = batch(1).expand(rows, -1).contiguous().requires_grad_(name != "rand, out")
    torch.manual_seed(0)
    ours, theirs = run(ALL[name], x, samples=range(rows)), ALL[name](x)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    if name.lower() not in (
        "binomial",
        "dirichlet",
        "bernoulli_, tensor",
    ):  # these have no use for it
        assert ours.requires_grad == theirs.requires_grad
    columns = [
        y.detach().double().view(rows, -1).T.sort().values.contiguous() for y in (ours, theirs)
    ]
    points = torch.cat(columns, 1)
    first, second = (torch.searchsorted(y, points, right=True) for y in columns)
    assert (first - second).abs().max() / rows < math.sqrt(math.log(2e6) / rows)


@pytest.mark.parametrize("name", ["Normal", "Gamma", "Beta", "Dirichlet", "Chi2", "Laplace"])
def test_gradients_of_rsample_are_unbiased(name):
    """The gradient of the mean of the samples estimates that of the law's own mean."""
    x = batch(1).double().requires_grad_()
    law = DISTRIBUTIONS[name](x)
    weights = torch.arange(6.0)
    (expected,) = torch.autograd.grad(((law.mean**2 + law.variance) * weights).sum(), x)
    y = run(ALL[name], x.expand(40000, -1), samples=range(40000))
    (actual,) = torch.autograd.grad((y.square().mean(0) * weights).sum(), x)
    assert (actual - expected).norm() < 0.08 * expected.norm()


def test_noise_moves_no_mask():
    def function(x):
        return torch.randn_like(x), F.dropout(x), torch.rand(x.shape), F.dropout(x)

    results = run(function, torch.ones(4, 9), samples=SAMPLES)
    for draw in range(2):
        assert torch.equal(results[2 * draw + 1] != 0, keep("", SAMPLES, (9,), 0.5, draw=draw))


def test_earlier_draws_of_noise():
    model, x = iso.convert(Calls(torch.rand_like)), batch()
    iso.set_batch(model, 0, SAMPLES, earlier_draws={"noise:": 2})
    assert model(x).tolist() == _unit(noise_key(2), x, place(SAMPLES, (6,))).tolist()


def test_layouts_folds_and_other_axes():
    x = torch.ones(4, 2, 3, 5)
    expected = run(torch.randn_like, x, samples=SAMPLES)
    last = run(torch.randn_like, x.to(memory_format=torch.channels_last), samples=SAMPLES)
    assert last.is_contiguous(memory_format=torch.channels_last)
    folded = run(lambda x: torch.randn(8, 3, 5).view_as(x) * x, x, samples=SAMPLES)
    swapped = run(torch.randn_like, x.transpose(0, 1), samples=SAMPLES, batch_axis=1)
    assert_close([last, folded, swapped.transpose(0, 1)], [expected] * 3, rtol=0, atol=0)


def everything(x):
    return [function(x) for function in FUNCTIONS.values()], torch.randperm(7, device=x.device)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_compiled_code_reaches_every_function(backend, device):
    torch.compiler.reset()
    model, x, before = iso.convert(Calls(everything)), batch(device=device), torch.get_rng_state()
    compiled = torch.compile(model, backend=backend, fullgraph=True)
    for step in range(2):
        iso.set_batch(model, step, SAMPLES)
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            assert_close(compiled(x), run(everything, x, samples=SAMPLES, step=step))
    assert torch.equal(torch.get_rng_state(), before)


def reparameterized(x):
    y = x * torch.randn_like(x) + torch._standard_gamma(x + 1) + F.gumbel_softmax(x)
    return (y * torch.bernoulli(x) + torch.rand(x.shape, device=x.device)).sin()


WAYS = {
    "reentrant": lambda x: checkpoint(reparameterized, x, use_reentrant=True),
    "checkpoint": lambda x: checkpoint(reparameterized, x, use_reentrant=False),
    "selective": lambda x: checkpoint(
        reparameterized, x, use_reentrant=False, context_fn=selective
    ),
    "compiled": torch.compile(reparameterized, backend="aot_eager", fullgraph=True),
    "inductor": torch.compile(reparameterized, fullgraph=True),
    "compiled checkpoint": torch.compile(
        lambda x: checkpoint(reparameterized, x, use_reentrant=False), backend="aot_eager"
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_gradients_under_checkpoints_and_the_compiler(way, device):
    torch.compiler.reset()
    results = []
    for function in (reparameterized, WAYS[way]):
        model, x = iso.convert(Calls(function), seed=0), batch(device=device).requires_grad_()
        for step in range(2):
            iso.set_batch(model, step, SAMPLES)
            y = model(x)
            iso.set_batch(model, 9, [1, 2])
            y.sum().backward()
        results.append((y, x.grad))
    assert_close(*results)


# ---- RNNs


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (nn.LSTM, {"proj_size": 3}),
        (nn.LSTM, {"bias": False, "bidirectional": True}),
        (nn.GRU, {"bidirectional": True}),
        (nn.RNN, {"bias": False}),
        (nn.RNN, {"nonlinearity": "relu"}),
    ],
)
def test_rnn(kind, options, batch_first, device):
    """It equals its layers run one by one, with the formula's masks between them."""
    rnn = kind(5, 4, 3, dropout=0.4, batch_first=batch_first, **options)
    x = expected = torch.randn(4, 6, 5)
    finals = []
    for number in range(3):
        layer = kind(expected.shape[-1], 4, batch_first=True, **options)
        own = {
            n.replace(f"_l{number}", "_l0"): p
            for n, p in rnn.named_parameters()
            if f"_l{number}" in n
        }
        layer.load_state_dict(own)
        if number:
            key, where = noise_key(number - 1), place(SAMPLES, expected.shape[1:])
            expected = (
                expected * torch.tensor(reference.keep(key, expected.shape, 0.4, **where)) / 0.6
            )
        expected, final = layer(expected)
        finals.append(final[0] if kind is nn.LSTM else final)
    x = (x if batch_first else x.transpose(0, 1)).to(device)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        y, final = run(rnn.to(device), x, samples=SAMPLES)
    assert_close((y if batch_first else y.transpose(0, 1)).cpu(), expected)
    assert_close((final[0] if kind is nn.LSTM else final).cpu(), torch.cat(finals))


def test_rnn_on_packed_sequences(device):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn = nn.LSTM(5, 4, 2, dropout=0.4, batch_first=True)

        def forward(self, x, lengths=None):
            if lengths is None:
                return self.rnn(x)[0]
            packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
            return pad_packed_sequence(self.rnn(packed)[0], batch_first=True)[0]

    model, x, lengths = Model().to(device), torch.randn(4, 6, 5, device=device), [2, 6, 1, 5]
    real = (torch.arange(6) < torch.tensor(lengths)[:, None]).to(device)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        packed, padded = (run(model, x, given, samples=SAMPLES) for given in (lengths, None))
    assert_close(packed[real], padded[real])


def test_an_rnn_without_dropout_keeps_its_class():
    assert type(iso.convert(nn.Sequential(nn.LSTM(2, 2, 2)))[0]) is nn.LSTM


# ---- multinomial


def test_picks_without_replacement():
    weights = torch.tensor([[0, 5, 0, 1e-30]]).expand(3, -1)
    assert run(lambda: torch.multinomial(weights, 2)).tolist() == [[1, 3]] * 3
    with pytest.raises(RuntimeError, match="too few are above 0"):
        run(lambda: torch.multinomial(weights, 3))


@pytest.mark.parametrize(("picks", "replacement"), [(1, False), (2, False), (2, True)])
@pytest.mark.parametrize("bad", [-1.0, math.nan, math.inf, None])
def test_bad_weights(bad, picks, replacement):
    weights = torch.zeros(3, 4) if bad is None else torch.tensor([1, 2, bad, 3]).expand(3, -1)
    with pytest.raises(RuntimeError, match="multinomial: a weight"):
        run(lambda: torch.multinomial(weights, picks, replacement))


def test_one_row_of_weights_gives_each_sample_a_pick():
    """As a schedule of time steps is sampled."""
    weights = torch.arange(1.0, 1000.0)
    for pick in (
        lambda x: torch.multinomial(weights, len(x), replacement=True),
        lambda x: torch.distributions.Categorical(weights).sample((len(x),)),
    ):
        whole = run(pick, batch(), samples=SAMPLES)
        assert torch.equal(
            whole, run(lambda: weights.expand(4, -1).multinomial(1), samples=SAMPLES)[:, 0]
        )
        assert run(pick, batch(1), samples=[70000]) == whole[2]
    with pytest.raises(ValueError, match="8 picks from one row of weights, for a batch of 4"):
        run(lambda: torch.multinomial(weights, 8, True), samples=SAMPLES)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.bernoulli(x + 1),
        lambda x: x.clone().bernoulli_(1.5),
        lambda x: torch.normal(x, -x),
        lambda x: x.clone().normal_(0, -1),
        lambda x: x.clone().uniform_(2, 1),
        lambda x: x.clone().exponential_(-1),
        lambda x: x.clone().geometric_(0),
        lambda x: torch.poisson(-x),
        lambda x: torch.randint(3, 3, x.shape),
        lambda x: torch.randint(999, x.shape, dtype=torch.uint8),
        lambda x: torch.multinomial(x, 7),
        lambda x: torch.randn_like(x.long()),
    ],
)
def test_what_pytorch_refuses_is_refused(function):
    for call in (function, lambda x: run(function, x, samples=SAMPLES)):
        with pytest.raises((RuntimeError, ValueError, NotImplementedError)):
            call(batch())


@pytest.mark.parametrize(
    ("dtype", "count"), [(torch.int8, 128), (torch.bfloat16, 257), (torch.half, 2049)]
)
def test_a_type_must_hold_every_integer_of_the_range(dtype, count):
    """Rounding would repeat the entries of an order, and let randint reach its upper end."""
    order = run(lambda: torch.randperm(count, dtype=dtype))
    assert sorted(order.tolist()) == list(range(count))
    assert run(lambda: torch.randint(count, (3, 20000), dtype=dtype)).max().item() == count - 1
    for draw in (torch.randperm, lambda n, **how: torch.randint(n, (3,), **how)):
        with pytest.raises(ValueError, match="lacks some of its integers"):
            run(lambda draw=draw: draw(count + 1, dtype=dtype))


# ---- Every operator that PyTorch calls random

TAKEN_OVER = """
    alpha_dropout alpha_dropout_ dropout dropout_ feature_alpha_dropout feature_alpha_dropout_
    feature_dropout feature_dropout_ native_dropout scaled_dot_product_attention
    gru lstm rnn_relu rnn_tanh rrelu rrelu_
    _sample_dirichlet _standard_gamma bernoulli bernoulli_ binomial cauchy_ exponential_ geometric_
    log_normal_ multinomial normal normal_ poisson rand rand_like randint randint_like randn
    randn_like random_ randperm uniform_
"""
# Only the operators above, or the compiler, call these. A model that draws with one is refused.
LEFT = """
    _cudnn_attention_backward _cudnn_attention_forward _cudnn_attention_forward_no_dropout_inplace
    _efficient_attention_forward _fill_mem_eff_dropout_mask_ _flash_attention_forward
    _flash_attention_forward_no_dropout_inplace _fused_sdp_choice _nested_tensor_softmax_with_shape
    _scaled_dot_product_attention_math _scaled_dot_product_attention_math_for_mps
    _scaled_dot_product_cudnn_attention _scaled_dot_product_cudnn_attention_backward
    _scaled_dot_product_efficient_attention _scaled_dot_product_efficient_attention_backward
    _scaled_dot_product_flash_attention _scaled_dot_product_flash_attention_for_cpu
    _scaled_dot_product_fused_attention_overrideable _triton_scaled_dot_attention
    _cudnn_init_dropout_state _cudnn_rnn _lstm_mps miopen_rnn _fused_dropout
    rrelu_with_noise rrelu_with_noise_ rrelu_with_noise_functional
    cauchy exponential geometric log_normal normal_functional random uniform
"""


def test_every_random_operator_is_listed():
    from isodrop._compat.converting import random_operators
    from isodrop.torch._model import dispatching, rules

    operators = {op: op.overloadpacket.__name__ for op in random_operators()}
    ours = {
        name for op, name in operators.items() if op in rules.RULES or dispatching.noise_rule(op)
    }
    assert ours == set(TAKEN_OVER.split())
    assert set(operators.values()) - ours <= set(LEFT.split())
    with pytest.raises(RuntimeError, match=r"calls aten\.uniform, which isodrop cannot take over"):
        run(torch.ops.aten.uniform.default, batch(3))
