"""Fine-tunes distilgpt2 on a few pages of text, with the same losses for any number of processes.

    torchrun --standalone --nproc-per-node 1 examples/python/finetune.py
    torchrun --standalone --nproc-per-node 2 examples/python/finetune.py

With --without-isodrop, PyTorch draws the masks, and the losses of those two runs differ.
"""

import argparse
import os
import pydoc_data.topics
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from transformers import AutoModelForCausalLM, AutoTokenizer

import isodrop.torch as iso


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--text", type=Path, help="default: Python's language reference")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--batch", type=int, default=4, help="samples a step, over all processes")
    parser.add_argument("--length", type=int, default=64, help="tokens a sample")
    parser.add_argument("--without-isodrop", action="store_true")
    options = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start it with torchrun")
    if options.batch % int(os.environ["WORLD_SIZE"]):
        parser.error("--batch must be a multiple of the number of processes")
    return options


def load_batches(options: argparse.Namespace) -> torch.Tensor:
    """Tokens, as [step, sample, position]."""
    reference = "\n".join(pydoc_data.topics.topics.values())
    text = options.text.read_text() if options.text else reference
    tokens = AutoTokenizer.from_pretrained(options.model)(text, verbose=False)["input_ids"]
    needed = options.steps * options.batch * options.length
    if len(tokens) < needed:
        raise SystemExit(f"the text has {len(tokens)} tokens, and these options need {needed}")
    return torch.tensor(tokens[:needed]).view(options.steps, options.batch, options.length)


def main() -> None:
    options = parse_options()
    if options.device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if options.device == "cuda" else "gloo")
    rank, processes = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)

    pretrained: torch.nn.Module = AutoModelForCausalLM.from_pretrained(options.model)
    if not options.without_isodrop:
        iso.convert(pretrained, seed=0)
    model = DistributedDataParallel(pretrained.to(options.device).train())
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)

    samples = range(rank, options.batch, processes)  # dealt in turn, as DistributedSampler does
    for step, batch in enumerate(load_batches(options)):
        if not options.without_isodrop:
            iso.set_batch(model, step, samples)
        tokens = batch[list(samples)].to(options.device)
        loss = model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

        mean = loss.detach() / processes
        dist.all_reduce(mean)
        if rank == 0:
            print(f"step {step}: loss {mean.item():.6f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
