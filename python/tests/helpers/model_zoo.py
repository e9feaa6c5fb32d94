"""Tiny configurations of unmodified models, and a training step that records their masks."""

import dataclasses
from collections.abc import Callable

import timm
import torch
import torchvision
import transformers
from torch.testing import assert_close

import isodrop.torch as iso

BATCH, LENGTH, WIDTH, WORDS = 4, 6, 16, 32
P = 0.25


@dataclasses.dataclass
class Entry:
    build: Callable[[], torch.nn.Module]
    takes: str  # "tokens", "pairs" of token sequences, or "images"


def text_model(kind, takes="tokens", head=transformers.AutoModel, **options):
    def build(attention=None, **changes):
        config = transformers.AutoConfig.for_model(kind, use_cache=False, **options | changes)
        return head.from_config(config, attn_implementation=attention)

    return Entry(build, takes)


def image_model(build, *args, **options):
    return Entry(lambda: build(*args, **options), "images")


SIZES = {"hidden_size": WIDTH, "num_attention_heads": 4, "num_hidden_layers": 2}
SIZES |= {"vocab_size": WORDS, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
GPT2 = {"embd_pdrop": P, "attn_pdrop": P, "resid_pdrop": P}
BERT = {"intermediate_size": 24, "hidden_dropout_prob": P, "attention_probs_dropout_prob": P}
BART = {"encoder_ffn_dim": 24, "decoder_ffn_dim": 24, "decoder_attention_heads": 2}
BART |= {"decoder_layers": 2, "dropout": P, "attention_dropout": P, "activation_dropout": P}
VIT = {"img_size": 16, "patch_size": 8, "embed_dim": WIDTH, "depth": 3, "num_heads": 4}
VIT |= {"drop_rate": P, "pos_drop_rate": P, "proj_drop_rate": P, "attn_drop_rate": P}
SWIN = {"patch_size": [2, 2], "embed_dim": 8, "depths": [2, 1], "num_heads": [2, 2]}

MODELS = {
    # Its head is tied to its embedding.
    "gpt2": text_model("gpt2", head=transformers.AutoModelForCausalLM, **SIZES, **GPT2),
    "bert": text_model("bert", **SIZES, **BERT),
    "t5": text_model("t5", "pairs", **SIZES, d_kv=4, d_ff=24, dropout_rate=P),
    "vit": image_model(timm.models.VisionTransformer, **VIT, num_classes=5, drop_path_rate=0.5),
    # Grouped queries.
    "llama": text_model(
        "llama", **SIZES, intermediate_size=24, num_key_value_heads=2, attention_dropout=P
    ),
    # F.dropout, and layer-drop.
    "bart": text_model("bart", "pairs", **SIZES, **BART, encoder_layerdrop=0.3),
    # Folds the batch into [B * T, D].
    "opt": text_model("opt", **SIZES, ffn_dim=24, dropout=P, attention_dropout=P),
    # Drop-path as Transformers writes it, and windows folded into the batch.
    "swin": image_model(
        lambda: transformers.SwinModel(
            transformers.SwinConfig(
                **SWIN | BERT | {"patch_size": 2}, image_size=16, window_size=4, drop_path_rate=0.5
            )
        )
    ),
    # Drop-path as torchvision writes it.
    "torchvision-swin": image_model(
        torchvision.models.SwinTransformer,
        **SWIN,
        window_size=[4, 4],
        dropout=P,
        attention_dropout=P,
        stochastic_depth_prob=0.5,
        num_classes=5,
    ),
    # MultiheadAttention.
    "torchvision-vit": image_model(
        torchvision.models.VisionTransformer, 16, 8, 2, 2, WIDTH, 24, P, P, num_classes=5
    ),
    "convnext": image_model(
        timm.models.ConvNeXt,
        depths=(1, 1, 1, 1),
        dims=(4, 4, 8, 8),
        patch_size=1,
        num_classes=5,
        ls_init_value=1.0,
        drop_rate=P,
        drop_path_rate=0.5,
    ),
}


def initialize(model):
    """With the model's own rules where it has them for every parameter."""
    with iso.initializing(model), torch.no_grad():
        if isinstance(model, transformers.PreTrainedModel):
            model.apply(model._init_weights)
        elif isinstance(model, timm.models.VisionTransformer):
            model.init_weights("reset")
        else:
            for parameter in model.parameters():
                torch.nn.init.trunc_normal_(parameter, std=0.3)
    return model


def build(name, device="cpu", **options):
    model = iso.convert(MODELS[name].build(**options).to(device), seed=5)
    return initialize(model).train()


def inputs(name, samples, device="cpu", padding=0):
    """The arguments for these samples. Text has lengths of its own, and padding after them."""
    generator, samples = torch.Generator().manual_seed(1), [int(n) for n in samples]
    if MODELS[name].takes == "images":
        return [torch.randn(BATCH, 3, 16, 16, generator=generator)[samples].to(device)], {}
    tokens = torch.randint(1, WORDS, (BATCH, LENGTH), generator=generator)
    tokens = torch.nn.functional.pad(tokens, (0, padding))
    real = torch.arange(LENGTH + padding) < LENGTH - torch.arange(BATCH)[:, None] % 2
    tokens, real = tokens[samples].to(device), real[samples].long().to(device)
    pair = {"decoder_input_ids": tokens, "decoder_attention_mask": real}
    pair = pair if MODELS[name].takes == "pairs" else {}
    return [], {"input_ids": tokens, "attention_mask": real, **pair}


def loss_of(name, output):
    """A sum over samples, in which padding has no part."""
    output = output if isinstance(output, torch.Tensor) else output[0]
    output = output if MODELS[name].takes == "images" else output[:, : LENGTH - 1]
    weights = torch.arange(output[0].numel(), device=output.device).cos()
    return (output.flatten(1) * weights).sum()


def backward(name, model, samples=range(BATCH), step=3, padding=0):
    """Forward and backward for one micro-batch."""
    args, kwargs = inputs(name, samples, next(model.parameters()).device, padding)
    iso.set_batch(model, step, samples)
    loss_of(name, model(*args, **kwargs)).backward()


def gradients(model):
    found = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    model.zero_grad()
    return {name: whole(gradient).cpu() for name, gradient in found.items()}


def whole(tensor):
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


def expected_gradients(name, step=3):
    """Of one process, with the whole batch, on the CPU."""
    model = build(name)
    backward(name, model, step=step)
    return gradients(model)


def assert_same_gradients(actual, expected):
    """To rounding. Other masks are off by far more: see test_other_masks_show."""
    assert actual.keys() == expected.keys()
    largest = max(gradient.abs().max().item() for gradient in expected.values())
    assert_close(actual, expected, rtol=0, atol=1e-4 * largest)


def assert_same_weights(model, expected):
    actual = {name: whole(p.detach()).cpu() for name, p in model.named_parameters()}
    assert_close(actual, {name: expected.get_parameter(name) for name in actual}, rtol=0, atol=0)


def record_masks(model):
    """Fills a dictionary with the zeros in the output of each call of each Dropout module."""
    masks = {}

    def record(name, output):
        masks.setdefault(name, []).append((whole(output.detach()) == 0).cpu())

    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Dropout):
            module.register_forward_hook(lambda _, x, y, name=name: record(name, y))
    return masks
