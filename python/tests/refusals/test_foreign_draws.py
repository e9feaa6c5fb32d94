"""A draw that isodrop cannot take over stops training, unless the user accepts it."""

import contextlib
import copy
import pickle
import random
import re
import threading
import time

import numpy as np
import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import isodrop.torch as iso
from converted import Calls
from model_reference import keep

SAMPLES = [5, 0, 70000]
ONES = torch.ones(3, 9)


def extension(x):
    """As a kernel does that reads PyTorch's generator by itself."""
    worker = threading.Thread(target=torch.rand, args=(1,))
    worker.start()
    worker.join()
    return x


FOREIGN = {
    "numpy.random": lambda x: x + np.random.rand(),
    "of random": lambda x: x + random.random(),
    "generator of its own": lambda x: x + torch.randn(3, 9, generator=torch.Generator()),
    "of torch": extension,
}


class Outer(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.first, self.second = Calls(lambda x: x), nn.Sequential(Calls(function))

    def forward(self, x):
        return self.second(self.first(x)), F.dropout(x), torch.rand_like(x)


def train(model, x=ONES, samples=SAMPLES):
    iso.set_batch(model, 0, samples)
    return model(x)


@pytest.mark.parametrize("text", FOREIGN)
def test_the_error_names_the_module_and_leave_accepts_it(text):
    model = iso.convert(Outer(FOREIGN[text]), seed=0)
    for _ in range(2):
        with pytest.raises(RuntimeError, match=rf"'second.0' .*{text}.*leave=\['second.0'\]"):
            train(model)
    with pytest.raises(RuntimeError, match=text):
        train(iso.convert(model, leave=["first"]))
    assert model.eval()(ONES)

    iso.convert(model.train(), leave=["sec*d"])
    expected = train(iso.convert(Outer(lambda x: x), seed=0))[1:]
    for each in (model, model, iso.convert(model), copy.deepcopy(model)):
        with iso.scope("step", 0, SAMPLES):
            assert_close(train(each)[1:], expected)
    assert torch.equal(expected[0] != 0, keep("", SAMPLES, (9,), 0.5))


@pytest.mark.parametrize("text", FOREIGN)
def test_a_draw_that_comes_only_later(text):
    model = iso.convert(Outer(lambda x: x), seed=0)
    train(model), train(model)
    model.second[0].function = FOREIGN[text]
    threading.Thread(target=(is_done := threading.Event()).wait, daemon=True).start()
    with pytest.raises(RuntimeError, match=text):  # noqa: PT012
        train(model)
        train(model)  # if another thread has run during the first
    is_done.set()


@pytest.mark.parametrize("normal", [np.random.standard_normal, random.gauss])
def test_a_normal_that_was_made_ahead(normal):
    """Both make normals in pairs, so every second one leaves the generator's words as they were."""
    np.random.seed(0), random.seed(0)
    normal()
    with pytest.raises(RuntimeError, match="global generator of"):
        train(iso.convert(Calls(lambda x: x + normal()), seed=0))


@pytest.mark.filterwarnings("ignore:get_state and legacy")
def test_numpy_with_another_kind_of_generator():
    twister = np.random.get_bit_generator()
    np.random.set_bit_generator(np.random.PCG64(0))
    try:
        train(iso.convert(Outer(lambda x: x), seed=0))
        with pytest.raises(RuntimeError, match="global generator of numpy"):
            train(iso.convert(Outer(FOREIGN["numpy.random"]), seed=0))
    finally:
        np.random.set_bit_generator(twister)


def test_the_memory_of_the_generators_is_known():
    """Or else every pass would read their states in the slow way."""
    from isodrop.torch import _twisters

    assert _twisters.snapshot() is not None


def test_the_clock_by_which_a_waiting_thread_is_known():
    from isodrop.torch._model.watching import _time_of

    own = threading.get_native_id()
    assert 0 < _time_of(own) <= time.thread_time_ns() <= _time_of(own)


def test_a_thread_that_draws_once_stops_nothing():
    def with_a_retry(x):
        worker.start()
        has_drawn.wait()
        return x

    has_drawn, is_done = threading.Event(), threading.Event()
    worker = threading.Thread(target=lambda: (random.random(), has_drawn.set(), is_done.wait()))
    model = iso.convert(Outer(lambda x: x), seed=0)
    try:
        results = []
        for function in (lambda x: x, with_a_retry, lambda x: x):
            model.second[0].function = function
            results.append(train(model))
    finally:
        is_done.set()
    assert_close(results[1:], results[:1] * 2)


def test_a_scope_makes_numpy_right():
    def shared(x):
        with iso.scope("shift", 3):
            return x + np.random.rand() + random.random()

    model = iso.convert(Outer(shared), seed=0)
    assert_close(train(model)[0][:1], train(model, ONES[:1], [5])[0])


def with_numpy(kind):
    """A model, its input, the layer that moves NumPy's generator, and what makes that harmful."""
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 8}
    if kind == "BigBird":
        config = transformers.BigBirdConfig(block_size=2, num_random_blocks=1, **sizes)
        layer = "encoder.layer.0.attention.self"
        return transformers.BigBirdModel(config), torch.randint(8, (3, 32)), layer, {"seed": None}
    sizes |= {"conv_dim": [4], "conv_stride": [2], "conv_kernel": [2], "add_adapter": True}
    config = transformers.Wav2Vec2Config(layerdrop=0.0, apply_spec_augment=False, **sizes)
    model = transformers.Wav2Vec2Model(config)
    model.encoder.pos_conv_embed.conv = nn.Conv1d(16, 16, 2, padding=1)  # no weight norm, to pickle
    return model, torch.randn(3, 64), "adapter", {"layerdrop": 0.5}


@pytest.mark.parametrize("how", ["eager", "compiled", "pickled", "in a scope"])
@pytest.mark.parametrize("kind", ["BigBird", "Wav2Vec2"])
def test_layers_of_transformers_whose_use_of_numpy_does_no_harm(kind, how):
    def output(rows):
        with iso.scope("step", 0, rows) if how == "in a scope" else contextlib.nullcontext():
            return train(model, x[rows], rows).last_hidden_state

    model, x, name, harmful = with_numpy(kind)
    whole = train(iso.convert(model.train(), 0), x, [0, 1, 2]).last_hidden_state
    if how == "pickled":
        model = pickle.loads(pickle.dumps(model))
    elif how == "compiled":
        torch.compiler.reset()
        model.compile(backend="eager")
    for rows in ([2, 0, 1], [1, 2, 0], [2, 0], [2, 0, 1]):
        np.random.seed(99)
        assert_close(output(rows), whole[rows])
        assert np.random.rand() != np.random.RandomState(99).rand()

    settings = vars(model.get_submodule(name))
    harmless = {setting: settings[setting] for setting in harmful}
    for _ in range(2):
        settings.update(harmful)
        with pytest.raises(RuntimeError, match=f"'{name}' uses the global generator of numpy"):
            output([2, 0, 1])
        settings.update(harmless)
        assert_close(output([2, 0, 1]), whole[[2, 0, 1]])
        iso.convert(model)
    settings.update(harmful)
    iso.convert(model, leave=[name])
    output([2, 0, 1])


@pytest.mark.parametrize("where", ["feature_projection.dropout", "adapter.layers.0"])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_such_a_layer_excuses_no_other(where, is_compiled):
    model, x, *_ = with_numpy("Wav2Vec2")
    parent, _, label = where.rpartition(".")
    switch = torch.compiler.disable(lambda x: x + np.random.rand() if is_on else x)
    model.get_submodule(parent).register_module(label, Calls(switch))
    iso.convert(model.train(), 0)
    if is_compiled:
        torch.compiler.reset()
        model.compile(backend="eager")
    is_on = False
    train(model, x), train(model, x)
    is_on = True
    with pytest.raises(RuntimeError, match="generator of numpy"):  # noqa: PT012
        train(model, x)
        train(model, x)  # if another thread has run during the first


@pytest.mark.parametrize("how", ["hook", "added"])
@pytest.mark.parametrize("is_training", [True, False])
def test_nor_code_that_runs_in_its_name(how, is_training):
    model, x, *_ = with_numpy("Wav2Vec2")
    iso.convert(model.train(), 0).adapter.train(is_training)
    np.random.seed(0), np.random.rand(310)  # the layer's draws then cross a twist of the generator
    train(model, x)
    if how == "hook":
        model.adapter.layers[0].register_forward_hook(lambda *call: call[2] + np.random.rand())
    else:
        model.adapter.layers.append(Calls(FOREIGN["numpy.random"]))
    with pytest.raises(RuntimeError, match="generator of numpy"):
        train(model, x)


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("kind", ["BigBird", "Wav2Vec2"])
def test_such_a_layer_in_a_frozen_backbone(kind, is_compiled):
    class Head(nn.Module):
        def forward(self, x):
            return self.drop(self.backbone(x).last_hidden_state)

    model = Head()
    model.drop = nn.Dropout()
    model.backbone, x, name, harmful = with_numpy(kind)
    vars(model.backbone.get_submodule(name)).update(harmful)  # of no effect in eval mode
    features = model.backbone.eval()(x).last_hidden_state
    iso.convert(model, 0)
    if is_compiled:
        torch.compiler.reset()
        model.compile(backend="eager")
    for _ in range(2):
        kept = keep("drop", SAMPLES, features.shape[1:], 0.5)
        assert_close(train(model, x), 2 * features * kept)


def test_such_a_layer_that_raises_in_eval_mode():
    """The model catches the error, and must not answer for what the layer had drawn by then."""

    def attempt(x):
        with contextlib.suppress(ZeroDivisionError):
            model.adapter(x)
        return F.dropout(x)

    model, x = Calls(attempt), torch.randn(3, 32, 16)
    model.adapter = with_numpy("Wav2Vec2")[0].adapter
    model.adapter.layers[0].register_forward_hook(lambda *_: 1 / 0)
    iso.convert(model.train(), 0).adapter.eval()
    assert_close(train(model, x), 2 * x * keep("", SAMPLES, x.shape[1:], 0.5))


def test_audit_lists_such_a_layer_only_while_it_does_harm():
    model, x, name, harmful = with_numpy("Wav2Vec2")
    iso.set_batch(iso.convert(model.train(), 0), 0, SAMPLES)
    assert iso.audit(model, x) == []
    with model.adapter.layers[0].register_forward_hook(lambda *call: call[2] + np.random.rand()):
        assert {finding.module for finding in iso.audit(model, x)} == {name}
    vars(model.get_submodule(name)).update(harmful)
    assert {finding.module for finding in iso.audit(model, x)} == {name}


def test_such_a_layer_is_exported():
    layer, x = with_numpy("Wav2Vec2")[0].adapter, torch.randn(3, 32, 16)
    expected = layer(x)
    iso.set_batch(iso.convert(layer.train(), 0), 0, SAMPLES)
    assert_close(torch.export.export(layer, (x,)).module()(x), expected)


def test_a_draw_after_numpy_has_got_another_global_object(monkeypatch):
    """Its functions stay bound to the first."""
    monkeypatch.setattr(np.random.mtrand, "_rand", np.random.RandomState(0))
    with pytest.raises(RuntimeError, match="generator of numpy"):
        train(iso.convert(Outer(FOREIGN["numpy.random"]), seed=0))


def test_rows_are_checked_within_such_a_layer():
    model, x, *_ = with_numpy("Wav2Vec2")
    model.adapter.layers[0] = Calls(lambda x: F.dropout(torch.cat([x, x]))[:3])
    with pytest.raises(RuntimeError, match=r"'adapter.layers.0' .* not grouped by sample"):
        train(iso.convert(model.train(), 0), x)


def test_seeding_is_no_draw():
    def seeds(x):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        return x

    assert_close(*[train(iso.convert(Outer(f), seed=0)) for f in (seeds, lambda x: x)])


def test_a_hook_in_a_sequential_is_taken_over():
    """As NEFTune adds its noise."""
    model = iso.convert(nn.Sequential(nn.Identity()), seed=0)
    model[0].register_forward_hook(lambda _, __, y: y + torch.zeros_like(y).uniform_())
    assert torch.equal(train(model)[2], train(model, ONES[:1], SAMPLES[2:])[0])


def test_noise_that_fits_no_batch():
    def coin(x):
        return x * (torch.rand(1) < 2)

    with pytest.raises(ValueError, match=r"with 1 on its batch axis.*'second.0': None"):
        train(iso.convert(Outer(coin), seed=0))
    shared = iso.convert(Outer(lambda x: x * torch.rand(1)), seed=0, batch_axis={"second": None})
    assert train(shared)[0].unique() == train(shared, ONES[:1], [1])[0].unique()

    left = iso.convert(Calls(lambda x: torch.rand(1)), leave=[""])
    assert len({left(ONES).item(), train(left).item(), left(ONES).item()}) == 3


@torch.compiler.allow_in_graph
def opaque(x):
    return x + torch.randn_like(x)


HIDDEN = {
    "allow_in_graph": opaque,
    "init": lambda x: nn.init.normal_(x.clone()),
    "numpy": lambda x: x + torch.from_numpy(np.random.rand(3, 9)),
    "random": lambda x: x * random.uniform(0, 1),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_draws_that_the_compiler_hides(name):
    def compiled(**options):
        torch.compiler.reset()
        model = iso.convert(Outer(HIDDEN[name]), seed=0, **options)
        return torch.compile(model, backend="eager", fullgraph=True)

    try:
        result = train(compiled())
    except Exception as error:
        assert re.search(r"'second.0' draws with .* compiler hides it", str(error))  # noqa: PT017
    else:  # some versions of PyTorch show it
        assert_close(result, train(iso.convert(Outer(HIDDEN[name]), seed=0)))
    assert torch.equal(train(compiled(leave=["second"]))[1] != 0, keep("", SAMPLES, (9,), 0.5))


@pytest.mark.parametrize("text", ["numpy.random", "of random"])
def test_a_global_generator_at_a_graph_break(text):
    torch.compiler.reset()
    model = iso.convert(Outer(torch.compiler.disable(FOREIGN[text])), seed=0)
    with pytest.raises(RuntimeError, match=text):
        train(torch.compile(model, backend="aot_eager"))
    assert torch.rand(7).shape == F.dropout(torch.ones(7)).shape  # no Scope is left


def test_compiled_code_may_draw_around_the_model():
    torch.compiler.reset()
    model = iso.convert(Outer(lambda x: x), seed=0)
    step = torch.compile(lambda x: model(x + 0 * torch.rand(9)), backend="eager", fullgraph=True)
    iso.set_batch(model, 0, SAMPLES)
    assert_close(step(ONES), train(model))


def test_draws_after_a_graph_break_are_taken_over():
    torch.compiler.reset()
    function = torch.compiler.disable(lambda x: nn.init.normal_(opaque(x)) + torch.rand_like(x))
    model = iso.convert(Outer(function), seed=0)
    assert_close(train(torch.compile(model, backend="eager")), train(model))


def test_a_generator_in_compiled_code():
    torch.compiler.reset()
    model = iso.convert(Outer(FOREIGN["generator of its own"]), seed=0)
    with pytest.raises(RuntimeError, match="generator of its own"):
        train(torch.compile(model, backend="eager"))


def test_options_survive_a_pickle():
    model = iso.convert(nn.Sequential(Calls(extension)), leave=["0"])
    assert torch.equal(train(pickle.loads(pickle.dumps(model))), ONES)


@pytest.mark.parametrize("option", ["leave", "stacked"])
def test_bad_patterns(option):
    with pytest.raises(ValueError, match=f"{option}: no module's name matches 'head'"):
        iso.convert(nn.Dropout(), **{option: ["head"]})
    with pytest.raises(TypeError, match="a list of patterns"):
        iso.convert(nn.Dropout(), **{option: "head"})


# ---- A program's own recomputation


class Reversible(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, function):
        ctx.x, ctx.function, ctx.state = x.detach(), function, torch.get_rng_state()
        return function(x)

    @staticmethod
    def backward(ctx, dy):
        with torch.random.fork_rng([]), torch.enable_grad():
            torch.set_rng_state(ctx.state)
            x = ctx.x.requires_grad_()
            return *torch.autograd.grad(ctx.function(x), x, dy), None


def noisy(x):
    return x * torch.randn_like(x)


@pytest.mark.parametrize("function", [noisy, F.dropout])
@pytest.mark.parametrize("where", ["model", "scope", "backward too"])
def test_a_backward_that_draws_again_is_refused(function, where):
    model, x = Calls(lambda x: Reversible.apply(x, function)), ONES.clone().requires_grad_()
    for _ in range(2):
        with pytest.raises(RuntimeError, match="the gradient would be wrong"):  # noqa: PT012
            with iso.scope("again", 0, SAMPLES):
                y = train(iso.convert(model, seed=0), x) if where == "model" else model(x)
                if where == "backward too":
                    y.sum().backward()
            y.sum().backward()
    assert torch.rand(7).shape == (7,)


def test_leave_keeps_such_noise_pytorchs():
    model = iso.convert(Calls(lambda x: Reversible.apply(x, noisy)), leave=[""])
    y = train(model, x := ONES.clone().requires_grad_())
    y.sum().backward()
    assert_close(x.grad, y)


def test_a_function_that_draws_only_in_forward():
    class Binarize(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: torch.bernoulli(x))
        backward = staticmethod(lambda ctx, dy: dy)

    x = (ONES / 2).requires_grad_()
    y = train(iso.convert(Calls(Binarize.apply), seed=0), x)
    y.sum().backward()
    assert_close((y, x.grad), (train(iso.convert(Calls(torch.bernoulli), seed=0), x), ONES))
