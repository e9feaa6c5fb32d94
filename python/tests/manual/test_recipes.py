"""The PyTorch recipes of the README and of docs/torch.md, run as they stand there."""

import re
from pathlib import Path

import pytest
import torch
import transformers
from torch import nn
from torch.testing import assert_close

import isodrop.torch as iso
import model_zoo as zoo

ROOT = Path(__file__).parents[3]
LAYERS = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
LAYERS |= {"intermediate_size": 8}
TEXT = LAYERS | {"vocab_size": 32, "bos_token_id": 1, "eos_token_id": 2}
VISION = LAYERS | {"image_size": 8, "patch_size": 4}


def llava():
    vision, text = transformers.CLIPVisionConfig(**VISION), transformers.LlamaConfig(**TEXT)
    return transformers.LlavaConfig(vision_config=vision, text_config=text)


def run(page, text, torch_seed=0, **names):
    """Runs the sample that holds this text, and returns its variables."""
    samples = re.findall(r"```py(?:thon)?\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    (sample,) = [sample for sample in samples if text in sample]
    torch.manual_seed(torch_seed)
    names = {"torch": torch, "iso": iso, "device": "cpu", **names}
    exec(sample, names)
    return names


def model_of(text, **names):
    """The model that a recipe makes. No weight of it may depend on PyTorch's generator."""
    model, other = (
        run("docs/torch.md", text, seed, **{name: make() for name, make in names.items()})["model"]
        for seed in (1, 2)
    )
    assert_close(model.state_dict(), other.state_dict(), rtol=0, atol=0)
    iso.set_batch(model, 0, [0])  # it would find memory that was not filled
    return model


def test_first_lines_of_the_readme():
    first, second = (run("README.md", "set_batch", seed)["loss"] for seed in (1, 2))
    assert first == second < 0.2


def test_first_example():
    assert model_of("TransformerEncoderLayer").norm1.weight.eq(1).all()


@pytest.mark.parametrize(
    ("page", "text"), [("docs/noise.md", "samples=[6, 1]"), ("docs/refusals.md", "def losses")]
)
def test_samples_that_check_themselves(page, text):
    run(page, text)


def test_a_new_head_and_a_lora_in_a_scope(tmp_path):
    peft = pytest.importorskip("peft")
    transformers.BertModel(transformers.BertConfig(**TEXT)).save_pretrained(tmp_path)
    names = {"AutoModelForSequenceClassification": transformers.AutoModelForSequenceClassification}
    names |= {"name": tmp_path, "peft": peft}
    first, second = (
        run("docs/noise.md", "get_peft_model", seed, lora_config=peft.LoraConfig(), **names)[
            "model"
        ]
        for seed in (1, 2)
    )
    assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)
    assert not first.bert.encoder.layer[0].attention.self.query.lora_B["default"].weight.any()


def test_experts_that_get_routed_rows():
    class Experts(nn.Module):
        def __init__(self):
            super().__init__()
            self.experts = nn.ModuleList(nn.Dropout() for _ in range(3))

        def forward(self, x):
            names = {
                "choices": x.flatten(0, 1).argmax(1),
                "output": torch.zeros_like(x).flatten(0, 1),
            }
            return run("docs/refusals.md", "picked(", self=self, x=x, **names)["output"].view_as(x)

    model, x = iso.convert(Experts(), seed=0), torch.arange(60.0).sin().view(4, 5, 3)
    iso.set_batch(model, 0, range(4))
    whole = model(x)
    iso.set_batch(model, 0, [3, 1])
    assert torch.equal(model(x[[3, 1]]), whole[[3, 1]])


@pytest.mark.parametrize(
    "config",
    [
        lambda: transformers.BertConfig(**TEXT),
        lambda: transformers.T5Config(**TEXT, d_kv=4, d_ff=8),
        llava,
    ],
    ids=["bert", "t5", "llava"],
)
def test_a_whole_model_of_transformers(config):
    model = model_of("initialize_weights", config=config, AutoModel=lambda: transformers.AutoModel)
    built = transformers.AutoModel.from_config(config())
    assert_close(dict(model.named_buffers()), dict(built.named_buffers()))
    for name, parameter in built.named_parameters():
        if parameter.unique().numel() == 1:
            assert_close(model.get_parameter(name), parameter)


def test_the_rules_of_the_outer_model_alone_are_an_error():
    """They skip the parameters that only its parts know."""
    with torch.device("meta"):
        model = iso.convert(transformers.AutoModel.from_config(llava()), seed=0)
    with iso.initializing(model.to_empty(device="cpu")):
        model.apply(model._init_weights)
    with pytest.raises(RuntimeError, match=r"nothing has filled .*class_embedding"):
        iso.set_batch(model, 0, [0])


def test_a_model_that_transformers_has_filled_is_an_error():
    model = iso.convert(zoo.MODELS["bert"].build(), seed=0)
    with pytest.raises(RuntimeError, match="filled nothing"), iso.initializing(model):
        model.init_weights()


def test_a_new_head(tmp_path):
    saved = transformers.BertModel(transformers.BertConfig(**TEXT), add_pooling_layer=False)
    saved.save_pretrained(tmp_path)
    model = model_of(
        "missing_keys",
        name=lambda: tmp_path,
        AutoModelForSequenceClassification=lambda: transformers.AutoModelForSequenceClassification,
    )
    zoo.assert_same_weights(saved, model.bert)


def test_a_lora():
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(target_modules=["query", "word_embeddings"])
    given = {"model": lambda: iso.revert(zoo.build("bert")), "lora_config": lambda: config}
    model, inputs = model_of("LoraLayer", **given, peft=lambda: peft), zoo.inputs("bert", [0])[1]
    expected = zoo.build("bert").eval()(**inputs)[0]
    assert torch.equal(model.eval()(**inputs)[0], expected)

    layer = model.encoder.layer[0].attention.self.query
    with pytest.raises(RuntimeError, match="a LoRA needs its zeros"), iso.initializing(model):
        layer.lora_B.apply(model._init_weights)
    assert torch.equal(model(**inputs)[0], expected)


def test_a_lora_from_the_meta_device_keeps_its_zeros():
    peft = pytest.importorskip("peft")
    with torch.device("meta"):
        model = peft.get_peft_model(zoo.MODELS["bert"].build(), peft.LoraConfig())
    iso.convert(model, seed=0).to_empty(device="cpu")
    with pytest.raises(RuntimeError, match="a LoRA needs its zeros"), iso.initializing(model):
        model.initialize_weights()


def test_experts_that_each_rank_builds():
    def experts(rank, count):
        model = nn.ModuleDict({"experts": nn.ModuleList(nn.Linear(2, 2) for _ in range(count))})
        run("docs/torch.md", "names=names", model=model, rank=rank)
        with iso.initializing(model):
            return [nn.init.normal_(expert.weight) for expert in model.experts]

    assert_close(experts(0, 2) + experts(1, 2), experts(0, 4), rtol=0, atol=0)
