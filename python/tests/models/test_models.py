"""Unmodified models of Transformers, timm and torchvision, in one process."""

import functools
import io

import pytest
import torch
import transformers
from torch.testing import assert_close

import isodrop.torch as iso
import model_reference
import model_zoo as zoo

FOUR = ["gpt2", "bert", "t5", "vit"]
expected = functools.cache(zoo.expected_gradients)


@pytest.mark.parametrize("name", zoo.MODELS)
def test_audit_lists_nothing(name, device):
    model = zoo.MODELS[name].build().to(device).train()
    args, kwargs = zoo.inputs(name, range(zoo.BATCH), device)
    assert iso.audit(model, *args, **kwargs)
    assert iso.audit(iso.convert(model), *args, **kwargs) == []


@pytest.mark.parametrize("name", zoo.MODELS)
def test_micro_batches_in_any_order_on_any_device(name, device):
    torch.manual_seed(1)
    reference_model = zoo.build(name)
    torch.manual_seed(2)
    model = zoo.build(name, device)
    zoo.assert_same_weights(model, reference_model)
    with torch.backends.cudnn.flags(enabled=False):  # its convolutions round to 10 bits
        for samples in ([3, 0], range(2, 3), torch.tensor([1], device=device)):
            zoo.backward(name, model, samples)
    zoo.assert_same_gradients(zoo.gradients(model), expected(name))


@pytest.mark.parametrize("name", FOUR)
def test_other_masks_show(name):
    """The comparison of gradients is fine enough to notice them."""
    with pytest.raises(AssertionError, match="not close"):
        zoo.assert_same_gradients(expected(name, step=4), expected(name))


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5", "llama", "bart", "opt"])
def test_padding(name):
    model = zoo.build(name)
    zoo.backward(name, model, [0, 1], padding=3)
    zoo.backward(name, model, [2, 3], padding=1)
    zoo.assert_same_gradients(zoo.gradients(model), expected(name))


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5"])
def test_masks_are_those_of_the_formula(name, device):
    model = zoo.build(name, device)
    masks = zoo.record_masks(model)
    zoo.backward(name, model, [2, 0], padding=1)
    for module, calls in masks.items():
        for draw, zeros in enumerate(calls):
            inner = zeros.shape[1:]
            kept = model_reference.keep(module, [2, 0], inner, zoo.P, seed=5, step=3, draw=draw)
            # T5 drops after a ReLU, which makes zeros of its own.
            assert torch.equal(zeros, zeros | ~kept if "DenseRelu" in module else ~kept), module
    assert len(masks) >= 5
    assert max(map(len, masks.values())) == (2 if name == "t5" else 1)


@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_written_out_attention_has_the_same_masks(name):
    model = zoo.build(name, attention="eager")
    zoo.backward(name, model)
    zoo.assert_same_gradients(zoo.gradients(model), expected(name))


@pytest.mark.filterwarnings("ignore:`gradient_checkpointing_enable`")
@pytest.mark.parametrize("preserve", [False, True])
@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("name", ["gpt2", "bert", "t5"])
def test_checkpoints(name, reentrant, preserve, device):
    model = zoo.build(name, device)
    model.gradient_checkpointing_enable(
        {"use_reentrant": reentrant, "preserve_rng_state": preserve}
    )
    losses = []
    for samples in ([0], [1, 2, 3]):  # each backward comes after a later set_batch
        torch.manual_seed(0)
        iso.set_batch(model, 3, samples)
        losses.append(zoo.loss_of(name, model(**zoo.inputs(name, samples, device)[1])))
    iso.set_batch(model, 4, [0, 1])
    for loss in losses:
        loss.backward()
    zoo.assert_same_gradients(zoo.gradients(model), expected(name))


def test_checkpoints_of_timm():
    model = zoo.build("vit")
    model.set_grad_checkpointing()
    zoo.backward("vit", model)
    zoo.assert_same_gradients(zoo.gradients(model), expected("vit"))


@pytest.mark.parametrize("name", FOUR)
def test_resumed_run(name):
    def train(model, steps):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for step in steps:
            zoo.backward(name, model, step=step)
            optimizer.step()
            optimizer.zero_grad()
        return model

    model, file = train(zoo.build(name), range(2)), io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    resumed = zoo.MODELS[name].build().train()
    resumed.load_state_dict(torch.load(file))
    zoo.assert_same_weights(train(iso.convert(resumed, seed=5), [2]), train(model, [2]))


@pytest.mark.parametrize("name", FOUR)
def test_eval_mode_is_the_original(name):
    model = zoo.MODELS[name].build().eval()
    args, kwargs = zoo.inputs(name, range(2))
    before, text = model(*args, **kwargs)[0], repr(model)
    assert_close(iso.convert(model)(*args, **kwargs)[0], before, rtol=0, atol=0)
    assert repr(model) == text


def test_autocast_has_the_same_masks(device):
    masks = []
    for enabled in (False, True):
        model = zoo.build("bert", device)
        masks.append(zoo.record_masks(model))
        with torch.autocast(device, torch.bfloat16, enabled=enabled):
            zoo.backward("bert", model)
    assert_close(*masks)


def test_a_new_head_on_a_loaded_model(tmp_path):
    """Transformers' own rules skip the parameters that it has loaded."""
    saved, heads = zoo.build("bert"), []
    saved.save_pretrained(tmp_path)
    for _ in range(2):
        model = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path)
        with iso.initializing(model, seed=1):
            model.apply(model._init_weights)
        zoo.assert_same_weights(model.bert, saved)
        heads.append(model.classifier.weight)
    assert torch.equal(*heads)


def test_save_pretrained(tmp_path):
    model = zoo.build("gpt2")
    model.save_pretrained(tmp_path)
    loaded = type(iso.revert(zoo.build("gpt2"))).from_pretrained(tmp_path)
    assert loaded.config.architectures == ["GPT2LMHeadModel"]
    zoo.assert_same_weights(loaded, model)


@pytest.mark.filterwarnings("ignore:`gradient_checkpointing_enable`")
@pytest.mark.parametrize("name", ["gpt2", "bert", "vit"])
def test_compiled(name, device):
    torch.compiler.reset()
    model = zoo.build(name, device)
    if name == "bert":
        model.gradient_checkpointing_enable({"use_reentrant": False})
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    with torch.backends.cudnn.flags(enabled=False):
        zoo.backward(name, compiled, [1, 2], step=0)
        model.zero_grad()
        with torch.compiler.set_stance("fail_on_recompile"):
            zoo.backward(name, compiled, range(2))
            zoo.backward(name, compiled, torch.tensor([3, 2]))
    # Compiled code gives zeros, not None, to parameters that only an unused output depends on.
    actual = {n: g for n, g in zoo.gradients(model).items() if n in expected(name) or g.any()}
    zoo.assert_same_gradients(actual, expected(name))
