"""Trains a diffusion model on scikit-learn's handwritten digits, and saves a picture of samples.

    torchrun --standalone --nproc-per-node 1 examples/python/diffusion.py --folder whole

A run that is stopped, and resumed on another number of processes, gives the same picture:

    torchrun --standalone --nproc-per-node 2 examples/python/diffusion.py --folder parts --stop 300
    torchrun --standalone --nproc-per-node 1 examples/python/diffusion.py --folder parts
"""

import argparse
import math
import os
from pathlib import Path

import torch
import torch.distributed as dist
from PIL import Image
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import TensorDataset

import isodrop.torch as iso

SIDE = 8  # pixels along an image
LEVELS = 100  # of noise
COLUMNS = 16  # samples of each digit in the picture


class Denoiser(nn.Module):
    """Guesses the clean image from a noisy one, its level of noise and its digit."""

    def __init__(self, width: int = 256, depth: int = 3) -> None:
        super().__init__()
        self.image = nn.Linear(SIDE * SIDE, width)
        self.level = nn.Linear(1, width)
        self.digit = nn.Embedding(10, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 2 * width),
                nn.SiLU(),
                nn.Dropout(0.1),
                nn.Linear(2 * width, width),
            )
            for _ in range(depth)
        )
        self.clean = nn.Linear(width, SIDE * SIDE)

    def forward(self, noisy: Tensor, levels: Tensor, digits: Tensor) -> Tensor:
        x = self.image(noisy) + self.level(levels / LEVELS) + self.digit(digits)
        for block in self.blocks:
            x = x + block(x)
        clean: Tensor = self.clean(x)
        return clean


def signal(levels: Tensor) -> Tensor:
    """The image's share of the variance: 1 at level 0, and 0 at the last."""
    return torch.cos(levels / LEVELS * math.pi / 2) ** 2


def loss_of(model: nn.Module, images: Tensor, digits: Tensor) -> Tensor:
    levels = torch.randint(1, LEVELS + 1, (len(images), 1), device=images.device)
    share = signal(levels)
    noisy = share.sqrt() * images + (1 - share).sqrt() * torch.randn_like(images)
    return nn.functional.mse_loss(model(noisy, levels, digits), images)


@torch.no_grad()
def sample(model: nn.Module, digits: Tensor) -> Tensor:
    """Removes the noise level by level, as DDPM does."""
    x = torch.randn(len(digits), SIDE * SIDE, device=digits.device)
    for level in range(LEVELS, 0, -1):
        levels = torch.full((len(digits), 1), level, device=digits.device)
        clean = model(x, levels, digits).clamp(-1, 1)
        now, then = signal(levels), signal(levels - 1)
        kept = now / then
        mean = (then.sqrt() * (1 - kept) * clean + kept.sqrt() * (1 - then) * x) / (1 - now)
        x = mean + ((1 - kept) * (1 - then) / (1 - now)).sqrt() * torch.randn_like(x)
    return x


def save_picture(images: Tensor, path: Path) -> None:
    """A row for each digit, black on white."""
    tiles = nn.functional.pad(images.view(10, COLUMNS, SIDE, SIDE), (1, 1, 1, 1), value=-1)
    sheet = tiles.transpose(1, 2).flatten(2).flatten(0, 1)
    picture = Image.fromarray(((1 - sheet) * 127.5).round().clamp(0, 255).byte().cpu().numpy())
    picture.resize((4 * picture.width, 4 * picture.height), Image.Resampling.NEAREST).save(path)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folder", type=Path, default="diffusion", help="resumes what it holds")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=2000, help="of the whole run")
    parser.add_argument("--stop", type=int, help="stop early, after this many of the run's steps")
    parser.add_argument("--batch", type=int, default=128, help="images a step, over all processes")
    parser.add_argument("--micro-batch", type=int, help="default: a process's share of the batch")
    options = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start it with torchrun")
    return options


def train(model: nn.Module, options: argparse.Namespace) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    path, start = options.folder / "checkpoint.pt", 0
    settings = {name: getattr(options, name) for name in ("seed", "steps", "batch")}
    if path.exists():  # it holds no generator's state: the step says it all
        saved = torch.load(path, map_location="cpu")
        if saved["settings"] != settings:
            raise SystemExit(f"{path} is of a run with {saved['settings']}. Give another --folder")
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        start = saved["step"]

    data = load_digits()
    dataset = TensorDataset(torch.tensor(data.data / 8 - 1).float(), torch.tensor(data.target))
    end = options.steps if options.stop is None else min(options.stop, options.steps)
    loader = iso.Loader(
        dataset, options.batch, options.micro_batch, seed=options.seed, steps=end, start=start
    )
    parallel, turns = DistributedDataParallel(model), loader.micro_batches_per_step
    total = torch.zeros((), device=options.device)
    for count, (step, samples, (images, digits)) in enumerate(loader, 1):
        iso.set_batch(model, step, samples)
        with iso.scope("noise", step, samples, seed=options.seed):
            loss = loss_of(parallel, images.to(options.device), digits.to(options.device)) / turns
        loss.backward()
        total += loss.detach()
        if count % turns:
            continue
        optimizer.param_groups[0]["lr"] = 2e-3 * min((step + 1) / 50, 1 - step / options.steps)
        optimizer.step()
        optimizer.zero_grad()

        if (done := step + 1) % 200 == 0 or done == end:
            dist.all_reduce(total)
            if dist.get_rank() == 0:
                print(f"step {done}: loss {total.item() / dist.get_world_size():.6f}", flush=True)
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                torch.save(state | {"step": done, "settings": settings}, path.with_suffix(".new"))
                path.with_suffix(".new").replace(path)  # so that no crash leaves half a file
        total.zero_()


def main() -> None:
    options = parse_options()
    if options.device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if options.device == "cuda" else "gloo")
    options.folder.mkdir(parents=True, exist_ok=True)

    with iso.scope("weights", seed=options.seed):
        model = iso.convert(Denoiser(), seed=options.seed).to(options.device)
    train(model, options)

    if dist.get_rank() == 0:
        digits = torch.arange(10, device=options.device).repeat_interleave(COLUMNS)
        with iso.scope("picture", samples=range(len(digits)), seed=options.seed):
            images = sample(model.eval(), digits)
        save_picture(images, options.folder / "samples.png")
        print(f"saved {options.folder / 'samples.png'}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
