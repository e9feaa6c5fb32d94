"""The recipes of docs/training.md, run as they stand. As a script: their runs on two ranks."""

import contextlib
import json
import multiprocessing
import os
import random
import re
import socket
import sys
import traceback
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import nn
from torchvision import transforms

import isodrop.torch as iso

huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # SFTTrainer would report each run

PAGE = Path(__file__).parents[3] / "docs" / "training.md"
BATCH, ITEMS, STEPS = 8, 27, 5  # so an epoch has three steps, and leaves out three items
WORDS = ["[PAD]", "[MASK]", "[END]", "[UNK]", *(f"w{n}" for n in range(28))]
LAYERS = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
LAYERS |= {"intermediate_size": 16, "vocab_size": len(WORDS), "initializer_range": 0.3}


def run_recipe(text, edits=(), **names):
    """Runs the sample that holds this text, after any edits, and returns its variables."""
    samples = re.findall(r"```py(?:thon)?\n(.*?)```", PAGE.read_text(), re.DOTALL)
    (sample,) = [sample for sample in samples if text in sample]
    for old, new in edits:
        assert old in sample
        sample = sample.replace(old, new)
    names = {"torch": torch, "iso": iso, **names}
    exec(sample, names)
    return names


def processes():
    return torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1


def accumulation(micro):
    return BATCH // micro // processes()


def mean_over_ranks(losses):
    """From lists of each step's losses."""
    means = torch.tensor([np.mean(own) for own in losses.values()])
    if processes() > 1:
        torch.distributed.all_reduce(means)
    return dict(zip(losses, (means / processes()).tolist(), strict=True))


# ---- Transformers and TRL


def tokenizer(**options):
    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    special = {"pad_token": "[PAD]", "mask_token": "[MASK]", "eos_token": "[END]"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, **special, **options)


def texts(count, seed=0):
    rng = random.Random(seed)
    return [{"input_ids": rng.choices(range(4, 32), k=rng.randint(9, 16))} for _ in range(count)]


def arguments(folder, micro, device="cpu", **others):
    """Plain SGD, since Adam magnifies the rounding of small gradients."""
    return {
        "output_dir": str(folder),
        "per_device_train_batch_size": micro,
        "per_device_eval_batch_size": micro,
        "gradient_accumulation_steps": accumulation(micro),
        "max_steps": STEPS,
        "optim": "sgd",
        "learning_rate": 0.3,
        "logging_steps": 1,
        "save_steps": 1,
        "use_cpu": device == "cpu",
        "bf16": False,
        "dataloader_pin_memory": device != "cpu",
        "disable_tqdm": True,
        "report_to": [],
    } | others


def trainer_losses(trainer, start):
    history = trainer.state.log_history
    return {
        log["step"] - 1: log["loss"] for log in history if "loss" in log and log["step"] > start
    }


def mlm(folder, micro, resume=None, edits=(), dataset=None, **options):
    names = run_recipe(
        "BertForMaskedLM",
        edits,
        config=transformers.BertConfig(**LAYERS),
        args=transformers.TrainingArguments(**arguments(folder, micro, **options)),
        tokenizer=tokenizer(),
        train_dataset=texts(ITEMS) if dataset is None else dataset,
        eval_dataset=texts(5, seed=1),
        checkpoint=resume and str(resume[0] / f"checkpoint-{resume[1]}"),
    )
    trainer = names["trainer"]
    labels = trainer.predict(trainer.eval_dataset).label_ids
    masked = [[int(n) for n in np.flatnonzero(row != -100)] for row in labels]
    return trainer_losses(trainer, resume[1] if resume else 0), masked


def neftune(folder, micro, resume=None, edits=(), **options):
    edits = [*edits, ("(tokenizer)", "(tokenizer, pad_to_multiple_of=16)")]
    return mlm(folder, micro, resume, edits, neftune_noise_alpha=20, **options)


def llama():
    with iso.scope("pretrained"):
        config = transformers.LlamaConfig(**LAYERS, pad_token_id=0, eos_token_id=2)
        return transformers.LlamaForCausalLM(config)


def sft(folder, micro, resume=None, edits=(), **options):
    import datasets
    import trl

    names = run_recipe(
        "SFTTrainer",
        edits,
        model=llama(),
        args=trl.SFTConfig(**arguments(folder, micro, **({"max_length": None} | options))),
        tokenizer=tokenizer(),
        train_dataset=datasets.Dataset.from_list(texts(ITEMS * (3 if "packing" in options else 1))),
        eval_dataset=datasets.Dataset.from_list(texts(4, seed=1)),
        checkpoint=resume and str(resume[0] / f"checkpoint-{resume[1]}"),
    )
    assert np.isfinite(names["trainer"].evaluate()["eval_loss"])
    return trainer_losses(names["trainer"], resume[1] if resume else 0), None


def padding_free(*args, **options):
    return sft(*args, padding_free=True, **options)


# ---- Lightning


class Augmented(torch.utils.data.Dataset):
    transform = transforms.Compose(
        [
            transforms.RandomResizedCrop(4),
            transforms.RandomHorizontalFlip(),
            transforms.ColorJitter(0.4, 0.4),
            transforms.ToTensor(),
        ]
    )

    def __init__(self, count):
        self.pixels = np.random.default_rng(0).integers(256, size=(count, 8, 8, 3), dtype="uint8")

    def __len__(self):
        return len(self.pixels)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.pixels[index])), index


def classifier(package):
    class Classifier(package.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Flatten(), nn.Dropout(0.3), nn.Linear(48, 3))
            self.losses, self.seen = {}, {}

        def on_after_batch_transfer(self, batch, dataloader_idx):
            return batch[0] + 0.1 * torch.rand_like(batch[0]), batch[1]

        def training_step(self, batch):
            x, indices = batch
            loss = nn.functional.cross_entropy(self.layers(x + torch.randn_like(x)), indices % 3)
            self.losses.setdefault(self.global_step, []).append(loss.item())
            return loss

        def validation_step(self, batch):
            x, indices = batch
            sums = (x + torch.rand_like(x)).double().sum((1, 2, 3))
            self.seen.update(zip(indices.tolist(), sums.tolist(), strict=True))

        def predict_step(self, batch):
            return batch[0] + torch.rand_like(batch[0])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.05, momentum=0.5)

    return Classifier


def lightning_options(micro, device="cpu", **others):
    return {
        "accelerator": device,
        "devices": processes(),
        "accumulate_grad_batches": accumulation(micro),
        "max_steps": STEPS,
        "logger": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    } | others


def lightning(folder, micro, resume=None, edits=(), **options):
    import lightning

    saving = lightning.pytorch.callbacks.ModelCheckpoint(
        folder, "{step}", every_n_train_steps=1, save_top_k=-1
    )
    module = run_recipe(
        "Reproducible",
        edits,
        Classifier=classifier(lightning),
        callbacks=[saving],
        options=lightning_options(micro, **options),
        augmented_images=Augmented(ITEMS),
        validation_images=torch.utils.data.DataLoader(Augmented(5), micro),
        micro_batch_size=micro,
        checkpoint=resume and resume[0] / f"step={resume[1]}.ckpt",
    )["module"]
    return mean_over_ranks(module.losses), [round(module.seen.get(n, 0), 3) for n in (0, 2, 4)]


# ---- Accelerate


def diffusers(folder, micro, resume=None, edits=(), device="cpu"):
    import diffusers
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState

    def part(folder, start, steps):
        AcceleratorState._reset_state(reset_partial_state=True)  # a Trainer has left its settings
        with iso.scope("pretrained"):
            blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
            sizes = {"block_out_channels": [8], "layers_per_block": 1, "norm_num_groups": 2}
            model = diffusers.UNet2DModel(4, 1, 1, dropout=0.2, **blocks, **sizes)
        run_recipe(
            "accelerator.backward",
            edits,
            Accelerator=lambda **options: Accelerator(cpu=device == "cpu", **options),
            accumulation=accumulation(micro),
            images=torch.linspace(-1, 1, ITEMS * 16).view(ITEMS, 1, 4, 4),
            micro_batch_size=micro,
            start=start,
            steps=steps,
            model=model,
            optimizer=torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.5),
            scheduler=diffusers.DDPMScheduler(50),
            folder=folder,
            log=lambda step, loss: losses.setdefault(step, []).append(loss.item()),
        )

    losses = {}
    if resume:
        part(resume[0] / str(resume[1]), resume[1], STEPS)
    else:
        part(folder / "1", 0, 1)  # an odd count of micro-batches, if a step has one
        losses.clear()
        part(folder / "end", 0, STEPS)
    return mean_over_ranks(losses), None


CASES = {case.__name__: case for case in (mlm, neftune, sft, padding_free, lightning, diffusers)}


def on_rank(rank, port, folder, names):
    """A whole run of each case, and one that resumes the run of one process in the folder."""

    def run(name, *args):
        os.environ["WORLD_SIZE"] = "2"  # Lightning removes it
        return CASES[name](*args)

    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), LOCAL_WORLD_SIZE="2")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    torch.manual_seed(rank)
    torch.distributed.init_process_group("gloo", rank=rank, world_size=2)
    for name in names:
        try:
            whole = run(name, folder / name / "two", 4)
            resumed = run(name, folder / name / "resumed", 2, (folder / name / "one", 1))
        except Exception:
            traceback.print_exc()
            os._exit(1)  # which also ends the other rank's wait
        if rank == 0:
            (folder / name / "two.json").write_text(json.dumps([whole, resumed]))


def main(folder, *names):
    """Imports take most of the time, so the ranks are forked after them."""
    for module in ("lightning", "diffusers.models.unets", "trl.trainer.sft_trainer", "peft"):
        with contextlib.suppress(ImportError):
            __import__(module)
    assert transformers.Trainer
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    fork = multiprocessing.get_context("fork")
    ranks = [fork.Process(target=on_rank, args=(n, port, Path(folder), names)) for n in range(2)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
    sys.exit(any(rank.exitcode for rank in ranks))


if __name__ == "__main__":
    main(*sys.argv[1:])
