"""A model stays converted while the program, or another library, changes it."""

import copy
import functools
import gc
import weakref

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import isodrop.torch as iso
import model_reference
import reference
from converted import SAMPLES, Calls
from model_reference import keep
from support import assert_bits, leaf

X = torch.ones(3, 9)


def assert_mask(model, name, call=None, **which):
    iso.set_batch(model, 0, SAMPLES)
    assert torch.equal((call or model)(X) != 0, keep(name, SAMPLES, (9,), 0.5, **which))


def compiled(model):
    torch.compiler.reset()
    return torch.compile(model, backend="aot_eager", fullgraph=True)


@pytest.mark.parametrize("wrap", [lambda model: model, compiled, copy.deepcopy])
def test_a_layer_added_to_a_sequential(wrap):
    model = iso.convert(nn.Sequential(nn.Sequential()), seed=1)
    model[0].append(nn.Sequential(nn.Dropout()))
    assert_mask(wrap(model), "0.0.0", seed=1)


def test_a_layer_added_after_set_batch():
    model = iso.convert(nn.Sequential())
    assert_mask(model, "0", lambda x: model.append(nn.Dropout())(x))


def test_an_added_layer_needs_set_batch_too():
    with pytest.raises(RuntimeError, match="module '0' needs to know the step"):
        iso.convert(nn.Sequential()).append(nn.Dropout())(X)


@pytest.mark.parametrize("wrap", [lambda model: model, compiled])
def test_an_added_layer_draws_in_the_name_of_a_caller_that_has_one(wrap):
    model = iso.convert(nn.Sequential(Calls(nn.Sequential())))
    inner = model[0].function.append(nn.Dropout())
    assert_mask(wrap(model), "0")
    with pytest.raises(RuntimeError, match="Convert the model again"):
        inner(X)
    assert_mask(iso.convert(model), "0.function.0")


@pytest.mark.parametrize("reentrant", [False, True])
def test_an_added_layer_in_a_checkpoint(reentrant):
    model = iso.convert(Calls(lambda x: checkpoint(model.added, x, use_reentrant=reentrant)))
    model.added, x = nn.Sequential(nn.Dropout(), nn.Tanh()), leaf("cpu", 3, 9)
    iso.set_batch(model, 0, SAMPLES)
    model(x).sum().backward()
    assert torch.equal(x.grad != 0, keep("", SAMPLES, (9,), 0.5))


def test_a_lora_added_to_a_sequential():
    peft = pytest.importorskip("peft")
    base = iso.convert(nn.Sequential(nn.Linear(9, 2)), seed=1)
    model = peft.get_peft_model(base, peft.LoraConfig(target_modules=["0"], lora_dropout=0.5))
    seen = []
    base[0].lora_dropout["default"].register_forward_hook(lambda _, x, y: seen.append(y))
    assert_mask(model, "0.lora_dropout.default", lambda x: (model(x), *seen)[1], seed=1)


@pytest.mark.parametrize("converts_first", [False, True])
def test_unwrapped_by_accelerate(converts_first):
    accelerate = pytest.importorskip("accelerate")
    accelerator, model = accelerate.Accelerator(cpu=True, mixed_precision="bf16"), Calls(F.dropout)
    if converts_first:
        model = accelerator.prepare(iso.convert(model))
    else:
        model = iso.convert(accelerator.prepare(model))
    assert_mask(model, "")
    assert_mask(accelerator.unwrap_model(model, keep_fp32_wrapper=False), "")


def test_reverted_under_a_wrapper_of_its_forward():
    model = iso.convert(Calls(F.dropout))
    model.forward = functools.wraps(model.forward)(functools.partial(model.forward))
    iso.revert(model).function = torch.neg
    assert torch.equal(model(X), -X)
    assert torch.equal(model.eval()(X), -X)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("root", [nn.Sequential, Calls])
def test_quantization_finds_the_layers_that_it_added(root):
    from torch.ao import nn as quantized_nn
    from torch.ao import quantization

    model = iso.convert(root(nn.Sequential(nn.Linear(9, 9), nn.Dropout())))
    model.qconfig = quantization.get_default_qat_qconfig()
    quantization.prepare_qat(model, inplace=True)
    iso.set_batch(model, 0, SAMPLES)
    assert quantized_nn.qat.Linear in map(type, model.modules())


def test_a_forward_from_before_the_conversion_is_put_back():
    model = nn.Sequential(Calls(F.dropout))
    forward = model[0].forward
    iso.convert(model)[0].forward = forward
    assert_mask(model, "0")


@pytest.mark.parametrize(
    ("name", "p", "need_weights"),
    [
        ("scaled_dot_product_attention", 0.0, False),
        ("scaled_dot_product_attention", 0.5, False),
        ("multi_head_attention_forward", 0.5, False),
        ("dropout", 0.5, True),
        ("linear", 0.5, True),
    ],
)
def test_a_function_that_a_library_has_wrapped(name, p, need_weights, monkeypatch):
    """The wrapper is called, and the masks stay."""
    layer, x = iso.convert(nn.MultiheadAttention(8, 2, p, batch_first=True)), leaf("cpu", 3, 4, 8)
    results, calls, real = [], [], getattr(F, name)
    for _ in range(2):
        iso.set_batch(layer, 0, SAMPLES)
        results.append(layer(x, x, x, need_weights=need_weights)[0])
        monkeypatch.setattr(F, name, lambda *a, **k: calls.append(name) or real(*a, **k))
    assert calls
    assert torch.equal(*results)


def test_converting_again_keeps_what_is_left_out():
    def masks(model):
        iso.set_batch(model, 0, SAMPLES)
        return model(torch.ones(9, 3)).T != 0

    model = iso.convert(nn.Sequential(nn.Dropout()), seed=123, batch_axis=1, names={"0": "5"})
    assert torch.equal(masks(iso.convert(model)), keep("5", SAMPLES, (9,), 0.5, seed=123))
    outer = iso.convert(Calls(model), batch_axis=1)
    assert torch.equal(masks(outer), keep("function.5", SAMPLES, (9,), 0.5, seed=123))
    assert_mask(iso.convert(outer, seed=0, batch_axis=0, names={}), "function.0")


def test_parts_with_two_seeds_need_one():
    model = nn.Sequential(iso.convert(nn.Dropout(), seed=1), iso.convert(nn.Identity(), seed=2))
    with pytest.raises(ValueError, match=r"seeds \[1, 2\]"):
        iso.convert(model)
    assert_mask(iso.convert(model, seed=3), "0", seed=3)


def test_names_for_a_share_of_the_experts():
    def expert():
        return nn.Sequential(nn.Linear(4, 6), nn.Dropout())

    model = nn.ModuleDict({"experts": nn.ModuleList([expert(), expert()])})
    iso.convert(model, seed=3, names={"experts.0": "experts.2", "experts.1": "experts.3"})
    with iso.initializing(model):
        nn.init.uniform_(model.experts[1][0].weight)
    key = model_reference.key("fill", 3, "experts.3.0.weight")
    assert_bits(model.experts[1][0].weight, reference.unit(key, (6, 4)))
    assert_mask(model, "experts.2.1", model.experts[0][1], seed=3)


def test_a_name_for_a_stage_that_was_built_alone():
    model = iso.convert(nn.Sequential(nn.Dropout()), names={"": "blocks.7"})
    assert_mask(model, "blocks.7.0")
    with pytest.raises(ValueError, match="got a batch of 6"):
        model(torch.ones(6, 9))


@pytest.mark.parametrize(
    ("names", "error", "text"),
    [
        ({"2": "3"}, ValueError, "no module '2'"),
        ({"0": "1"}, ValueError, "two modules would be called '1'"),
        ({"0": 4}, TypeError, "not a string"),
    ],
)
def test_bad_names(names, error, text):
    model = nn.Sequential(nn.Dropout(), nn.Dropout())
    with pytest.raises(error, match=text):
        iso.convert(model, names=names)
    assert type(model[0]) is nn.Dropout


@pytest.mark.parametrize("kind", ["parametrized", "traced"])
def test_a_module_with_a_class_of_its_own_is_freed(kind):
    class Padded(nn.Conv1d):
        def forward(self, x):
            return super().forward(F.pad(x, (2, 0)))

    make = (
        nn.utils.parametrizations.weight_norm if kind == "parametrized" else torch.fx.symbolic_trace
    )
    model = iso.convert(nn.Sequential(make(Padded(8, 8, 3))))
    weak = weakref.ref(type(model[0]).__base__), weakref.ref(next(model.parameters()))
    del model
    gc.collect()
    assert [each() for each in weak] == [None, None]
