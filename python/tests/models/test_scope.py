"""scope: the random numbers of a block of code."""

import hashlib
import multiprocessing
import random
import threading

import numpy as np
import pytest
import timm
import torch
import transformers
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import isodrop.torch as iso
import model_reference
import model_zoo as zoo
import reference
from converted import Calls
from model_reference import keep, place
from noise_cases import ALL, batch

SAMPLES = [5, 0, 70000, 2]


def key(name, draw=0, step=0, seed=0):
    return model_reference.key("scope", seed, name, draw, step)


def uniform(name, samples, inner, **which):
    words = reference.words(key(name, **which), (len(samples), *inner), **place(samples, inner))
    return torch.tensor((words >> 8) / 2**24).float()


def modes():
    return len(torch.overrides._get_current_function_mode_stack())


def test_formula(device):
    """All draws have one count, and a later entry takes a quicker way to the same numbers."""
    depths = []
    for _ in range(2):
        with iso.scope("formula " + device, 7, SAMPLES, seed=42):
            first = torch.rand(4, 3, device=device)
            dropped = F.dropout(torch.ones(4, 9, device=device))
            shared, last = torch.rand(()), torch.rand(4, device=device)
            depths.append(modes())
        name, which = "formula " + device, {"step": 7, "seed": 42}
        assert torch.equal(first.cpu(), uniform(name, SAMPLES, (3,), **which))
        assert torch.equal(dropped.cpu() != 0, uniform(name, SAMPLES, (9,), draw=1, **which) >= 0.5)
        assert shared == uniform(name, [0], (), draw=2, **which)
        assert torch.equal(last.cpu(), uniform(name, SAMPLES, (), draw=3, **which))
    assert depths == [1, 0]
    assert key("formula cpu", seed=42).seed == 0xF21DC17ADC77FF02


def test_without_samples(device):
    def number(purpose):
        return int.from_bytes(hashlib.sha256(f"{purpose}:3:a".encode()).digest()[:8], "little")

    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    with iso.scope("a", 2**32 + 1, seed=3):
        values, foreign = torch.rand(5, 7, device=device), (random.random(), np.random.rand())
    assert values.tolist() == reference.unit(key("a", 0, 2**32 + 1, 3), (5, 7)).tolist()
    words = [1, 1, number("numpy") % 2**32, number("numpy") >> 32]
    expected = random.Random(number("random") * 2**64 + 2**32 + 1), np.random.RandomState(words)
    assert foreign == tuple(generator.random() for generator in expected)
    after = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    assert after == before


@pytest.mark.parametrize("name", ALL)
def test_each_function_ignores_the_split(name):
    x = batch()
    with iso.scope(name, 1, SAMPLES):
        whole = ALL[name](x)
    for rows in ([3, 1], [2]):
        with iso.scope(name, 1, [SAMPLES[row] for row in rows]):
            assert_close(ALL[name](x[rows]), whole[rows])


def test_scopes_nest_and_modules_keep_their_names():
    model, x = iso.convert(nn.Sequential(nn.Dropout()), seed=0), torch.ones(4, 9)
    noisy = iso.convert(Calls(torch.rand_like), seed=1).eval()
    for _ in range(3):
        iso.set_batch(model, 0, SAMPLES)
        with iso.scope("outer", 0, SAMPLES):
            first = torch.rand(4)
            with iso.scope("inner", 5), iso.scope("outer", 1, [1]):
                inner = torch.rand(1)
            assert torch.equal(model(x) != 0, keep("0", SAMPLES, (9,), 0.5))
            assert torch.equal(noisy(x), uniform("outer", SAMPLES, (9,), draw=1))
        assert torch.equal(first, uniform("outer", SAMPLES, ()))
        assert torch.equal(inner, uniform("outer", [1], (), step=1))


def test_another_batch_axis():
    with iso.scope("axis", 0, SAMPLES, batch_axis=1):
        values = torch.distributions.Uniform(torch.zeros(4, 3), 1).rsample((8,))
    assert torch.equal(values.transpose(0, 1), uniform("axis", SAMPLES, (8, 3)))


def test_one_number_is_for_one_sample():
    with iso.scope("one", 0, [5]):
        assert torch.rand(1) == uniform("one", [5], ())
    with (
        pytest.raises(ValueError, match=r"scope 'one' .* the shape \(\)"),
        iso.scope("one", 0, [5, 6]),
    ):
        torch.rand(1)


@pytest.mark.parametrize(
    ("draw", "text"),
    [
        (np.random.rand, "numpy.random"),
        (random.random, "generator of random"),
        (lambda: torch.rand(4, generator=torch.Generator()), "generator of its own"),
        (lambda: torch.ops.aten.uniform(torch.ones(4)), "cannot take over"),
    ],
)
def test_other_draws_are_errors_unless_left(draw, text):
    for _ in range(2):
        with pytest.raises(RuntimeError, match=f"{text}.*leave=True"), iso.scope(text, 0, SAMPLES):
            draw()
    with iso.scope(text, 0, SAMPLES), iso.scope("c", 0, SAMPLES, leave=True):
        draw()
        assert torch.equal(torch.rand(4), uniform("c", SAMPLES, ()))


@pytest.mark.parametrize(
    ("arguments", "options", "error", "text"),
    [
        ((1,), {}, TypeError, "name"),
        (("a", -1), {}, ValueError, "step"),
        (("a", 0, [1, 1]), {}, ValueError, "more than once"),
        (("a",), {"seed": -1}, ValueError, "seed"),
        (("a", 0, [1]), {"batch_axis": -1}, ValueError, "batch_axis"),
        (("a",), {"positions": torch.zeros(1, 1).long()}, ValueError, "need samples"),
    ],
)
def test_bad_arguments(arguments, options, error, text):
    with pytest.raises(error, match=text):
        iso.scope(*arguments, **options)


def test_nothing_is_left_behind():
    helper = nn.init._no_grad_trunc_normal_
    torch.manual_seed(1)
    expected = torch.randn(3)
    torch.manual_seed(1)
    with pytest.raises(ZeroDivisionError), iso.scope("fails"):
        torch.randn(1 // 0)
    assert torch.equal(torch.randn(3), expected)
    assert (modes(), nn.init._no_grad_trunc_normal_) == (0, helper)


def test_threads_have_scopes_of_their_own():
    barrier, results = threading.Barrier(2), {}

    def work(sample):
        with iso.scope("threads", 0, [sample]):
            barrier.wait()
            results[sample] = torch.rand(1, 3)
            barrier.wait()

    threads = [threading.Thread(target=work, args=(sample,)) for sample in (1, 2)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert_close(results, {sample: uniform("threads", [sample], (3,)) for sample in (1, 2)})


def _seeded_draw():
    torch.manual_seed(1)
    return torch.rand(3).tolist()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_worker_is_outside():
    with iso.scope("fork", 0, SAMPLES), multiprocessing.get_context("fork").Pool(1) as pool:
        actual = pool.apply(_seeded_draw)
    assert actual == _seeded_draw()


# ---- Building models

BUILDERS = {
    "layers": lambda: nn.Sequential(nn.Conv2d(3000, 2, 1), nn.LSTM(3, 4), nn.Embedding(5, 3)),
    "bert": zoo.MODELS["bert"].build,
    "timm": lambda: timm.models.VisionTransformer(**zoo.VIT, num_classes=5),
}


@pytest.mark.parametrize("name", BUILDERS)
def test_weights_are_those_of_the_seed_on_any_device(name, device):
    def weights(torch_seed, seed, device):
        torch.manual_seed(torch_seed)
        with torch.device(device), iso.scope("init", seed=seed):
            return nn.utils.parameters_to_vector(BUILDERS[name]().parameters()).cpu()

    assert torch.equal(weights(1, 0, "cpu"), weights(2, 0, device))
    assert not torch.equal(weights(1, 0, "cpu"), weights(1, 1, "cpu"))


@pytest.mark.parametrize("fill", [nn.init.trunc_normal_, timm.layers.trunc_normal_])
def test_trunc_normal_is_one_draw(fill):
    with iso.scope("init"):
        weight = fill(nn.Parameter(torch.empty(9, 4)), 0.5, 1, -1, 1)
        after = torch.rand(2)
    expected = reference.truncated_normal(key("init"), (9, 4), 0.5, 1, -1, 1)
    np.testing.assert_allclose(weight.detach(), expected, atol=1e-5)
    assert after.tolist() == reference.unit(key("init", 1), (2,)).tolist()


def test_initializing_keeps_its_own_numbers():
    layers = nn.Linear(3, 3), nn.Linear(3, 3)
    with iso.initializing(layers[0], seed=1):
        layers[0].reset_parameters()
    with iso.scope("init"), iso.initializing(layers[1], seed=1):
        layers[1].reset_parameters()
    assert_close(*[layer.state_dict() for layer in layers], rtol=0, atol=0)


# ---- With the rest of PyTorch


def noisy(x):
    return F.dropout(x * torch.randn_like(x)).sin()


def in_its_own_scope(x):
    with iso.scope("ways", 1, SAMPLES):
        return noisy(x)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints(reentrant, device):
    x, gradients = batch(device=device).requires_grad_(), []
    for function in (
        noisy,
        lambda x: checkpoint(noisy, x, use_reentrant=reentrant),
        lambda x: checkpoint(in_its_own_scope, x, use_reentrant=reentrant),
    ):
        x.grad = None
        with iso.scope("ways", 1, SAMPLES):
            y = function(x)
        with iso.scope("ways", 2, [0]):
            y.sum().backward()
        gradients.append(x.grad)
    assert_close(gradients[1:], gradients[:1] * 2)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiled_code(backend, device):
    torch.compiler.reset()
    compiled, x = torch.compile(noisy, backend=backend, fullgraph=True), batch(device=device)
    for step in range(4):
        with iso.scope("compiled " + backend + device, step, SAMPLES):
            stance = "fail_on_recompile" if step else "default"
            with torch.compiler.set_stance(stance):
                actual = compiled(x)
        with iso.scope("compiled " + backend + device, step, SAMPLES):
            assert_close(actual, noisy(x))


def test_a_scope_within_compiled_code():
    torch.compiler.reset()
    compiled, x = torch.compile(in_its_own_scope, backend="aot_eager"), batch()
    for _ in range(3):
        assert_close(compiled(x), in_its_own_scope(x))


def test_generate_gives_a_prompt_the_same_tokens_in_any_batch(device):
    with iso.scope("init"):
        model = zoo.MODELS["gpt2"].build().eval()
    prompts = [[5, 6, 7], [8], [9, 10], [5, 6, 7]]

    def generate(rows, device):
        width = max(len(prompts[row]) for row in rows)
        tokens = torch.tensor([[0] * (width - len(prompts[r])) + prompts[r] for r in rows]).to(
            device
        )
        config = transformers.GenerationConfig(do_sample=True, max_new_tokens=12, min_new_tokens=12)
        with iso.scope("rollout", 3, rows):
            output = model.to(device).generate(tokens, config, attention_mask=tokens != 0)
        return output[:, width:].tolist()

    whole = generate([0, 1, 2, 3], "cpu")
    assert whole[0] != whole[3]
    for rows in ([2, 1], [3], [1]):
        assert generate(rows, device) == [whole[row] for row in rows]


def test_lazy_weights_move_no_other_number():
    for wrap in (lambda model: model, iso.convert):
        layers = nn.Sequential(nn.LazyLinear(3), nn.LazyLinear(3), nn.LazyLinear(3))
        model, x, results = wrap(nn.Sequential(layers, Calls(lambda x: x))), batch(), []
        layers.register_forward_hook(lambda _, __, y: y + torch.randn_like(y))
        for _ in range(2):
            if wrap is iso.convert:
                iso.set_batch(model, 0, SAMPLES)
            with iso.scope("lazy", 0, SAMPLES):
                results.append(model(x))
        assert torch.equal(*results)
        assert not torch.equal(layers[1].weight, layers[2].weight)


@pytest.mark.parametrize("reentrant", [False, True])
def test_trunc_normal_in_a_checkpoint(reentrant):
    def function(x):
        return x * nn.init.trunc_normal_(torch.empty_like(x))

    x = torch.ones(4, 50, requires_grad=True)
    with iso.scope("truncated", 0, SAMPLES):
        y = checkpoint(function, x, use_reentrant=reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, y)


def test_random_split():
    def parts(torch_seed):
        torch.manual_seed(torch_seed)
        with iso.scope("split"):
            return [part.indices for part in torch.utils.data.random_split(range(9), [4, 5])]

    assert parts(1) == parts(2)


def test_a_scope_that_ends_within_a_later_one():
    """As one does that Ctrl-C has left open, when it is collected."""

    def suspended():
        with iso.scope("early", 0, [1]):
            yield

    next(generator := suspended())
    with iso.scope("late", 0, SAMPLES):
        generator.close()
        assert torch.equal(torch.rand(4), uniform("late", SAMPLES, ()))
    assert modes() == 0
    assert torch.rand(7).shape == (7,)


def test_new_code_in_a_known_scope_is_checked():
    x = batch()
    with pytest.raises(RuntimeError, match="not grouped"):  # noqa: PT012
        for turn in range(9):
            with iso.scope("known", 0, SAMPLES):
                torch.randn_like(x)
                if turn % 3 == 2:
                    F.dropout(torch.cat([x, x]))


@pytest.mark.parametrize(
    "noise",
    [
        lambda p: torch.randn_like(p.grad),
        lambda p: torch.randn_like(p.data),
        lambda p: 0.1 * torch.normal(0, 1, p.shape),
    ],
)
@pytest.mark.parametrize("rows", [4, 8])
def test_an_optimizers_noise_is_not_taken_for_a_batch(noise, rows):
    """The ranks would give their copies of a weight different noise."""
    weight = nn.Parameter(torch.ones(rows, 3))
    weight.grad = torch.ones(rows, 3)
    scope = iso.scope(f"optimizer {noise} {rows}", 0, SAMPLES)
    with pytest.raises(RuntimeError, match="a weight"), scope, torch.no_grad():
        weight.add_(weight.grad + noise(weight))
    with iso.scope("weights", 0, SAMPLES), torch.no_grad():
        weight.add_(weight.grad + torch.randn_like(weight))


def test_positions_are_those_at_the_call():
    positions = torch.arange(5).repeat(4, 1)
    scope = iso.scope("early", 0, SAMPLES, positions=positions)
    positions += 1
    with scope:
        assert torch.equal(torch.rand(4, 5, 3), uniform("early", SAMPLES, (5, 3)))


def test_picked_may_be_made_before_its_scope():
    index = torch.tensor([3, 0, 2, 1])
    picked = iso.picked(index, 4)
    for step in range(2):
        with iso.scope("sorted", step, SAMPLES), picked:
            assert torch.equal(torch.rand(4, 9), uniform("sorted", SAMPLES, (9,), step=step)[index])
