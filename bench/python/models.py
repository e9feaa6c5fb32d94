"""An eager training step of a converted model beside the original's, under bfloat16 autocast.

Each model has a small batch, at which the GPU waits for Python, and a large one. The two take
turns, and each time is a median. It needs Transformers, PEFT and timm.
"""

import argparse
import copy
import importlib
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

import isodrop.torch as iso
from timing import DEVICE, GPU, Step, machine, race

transformers, peft, timm = map(importlib.import_module, ("transformers", "peft", "timm"))

TINY = {"num_hidden_layers": 1, "hidden_size": 96, "intermediate_size": 8, "vocab_size": 100}
LLAMA_1B = {
    "num_hidden_layers": 16,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "tie_word_embeddings": True,
}


def bert(tiny: bool) -> Any:
    return transformers.BertForMaskedLM(transformers.BertConfig(**(TINY if tiny else {})))


def gpt2(tiny: bool) -> Any:
    config = transformers.GPT2Config(use_cache=False, **(TINY if tiny else {}))
    return transformers.GPT2LMHeadModel(config)


def llama(tiny: bool) -> Any:
    config = transformers.LlamaConfig(
        use_cache=False, **(TINY | {"num_attention_heads": 2} if tiny else LLAMA_1B)
    )
    lora = peft.LoraConfig(r=16, lora_dropout=0.1, target_modules="all-linear")
    return peft.get_peft_model(transformers.LlamaForCausalLM(config).bfloat16(), lora)


def vit(tiny: bool) -> Any:
    sizes = {"depth": 2, "embed_dim": 24} if tiny else {}
    return timm.create_model("vit_base_patch16_224", drop_path_rate=0.1, **sizes)


def text_loss(model: Any, shape: tuple[int, ...]) -> Callable[[], Tensor]:
    tokens = torch.randint(model.config.vocab_size, shape, device=DEVICE)
    return lambda: model(input_ids=tokens, labels=tokens).loss


def image_loss(model: Any, shape: tuple[int, ...]) -> Callable[[], Tensor]:
    images = torch.randn(*shape, 3, 224, 224, device=DEVICE)
    labels = torch.randint(1000, shape, device=DEVICE)
    return lambda: nn.functional.cross_entropy(model(images), labels)


class Case(NamedTuple):
    build: Callable[[bool], nn.Module]
    loss: Callable[[nn.Module, tuple[int, ...]], Callable[[], Tensor]]
    shapes: tuple[tuple[int, ...], ...]


CASES = {
    "BERT-base": Case(bert, text_loss, ((16, 128), (32, 512))),
    "GPT-2": Case(gpt2, text_loss, ((4, 512), (32, 512))),
    "Llama-LoRA": Case(llama, text_loss, ((2, 512), (8, 1024))),
    "ViT-B": Case(vit, image_loss, ((16,), (128,))),
}


def checkpoint_blocks(model: Any) -> None:
    if hasattr(model, "set_grad_checkpointing"):  # timm's
        model.set_grad_checkpointing()
    else:
        model.gradient_checkpointing_enable({"use_reentrant": False})


def training_step(model: nn.Module, loss_of: Callable[[], Tensor], samples: range | None) -> Step:
    """The samples are None for a model that is not converted."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer, steps = torch.optim.AdamW(trained, lr=1e-5, fused=True), itertools.count()

    def step() -> None:
        if samples is not None:
            iso.set_batch(model, next(steps), samples)
        with torch.autocast(DEVICE, torch.bfloat16):
            loss = loss_of()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CASES)
    parser.add_argument("--compile", action="store_true", help="compile both models")
    parser.add_argument("--checkpoint", action="store_true", help="recompute each block of both")
    parser.add_argument("--smoke", action="store_true", help="tiny sizes, which need no GPU")
    options = parser.parse_args()
    if not (GPU or options.smoke):
        raise SystemExit("this benchmark needs a GPU, or --smoke")
    print(machine())
    for name in [options.only] if options.only else CASES:
        build, loss, shapes = CASES[name]
        with torch.device(DEVICE):
            original = build(options.smoke).train()
        converted = iso.convert(copy.deepcopy(original), seed=0)
        for model in (original, converted):
            if options.checkpoint:
                checkpoint_blocks(model)
            if options.compile:
                model.compile(dynamic=False)
        for shape in [(2, 8)[: len(shapes[0])]] if options.smoke else shapes:
            steps = {
                "isodrop": training_step(converted, loss(converted, shape), range(shape[0])),
                "original": training_step(original, loss(original, shape), None),
            }
            repeats, rounds = (1, 1) if options.smoke else (3, 41 if shape == shapes[0] else 7)
            race(f"{name}, {' x '.join(map(str, shape))}", steps, repeats, rounds)


if __name__ == "__main__":
    main()
