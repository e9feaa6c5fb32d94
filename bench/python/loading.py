"""Times Loader against DataLoader on augmented images, and generate in a scope against without."""

import argparse
import io
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy
import torch
import transformers
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

import isodrop.torch as iso
from timing import DEVICE, GPU, machine, race

TO_TENSOR = [transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.25] * 3)]


class Images(Dataset[tuple[torch.Tensor, int]]):
    """Holds pixels, as torchvision's CIFAR10 does, or JPEG files, as ImageFolder reads them."""

    def __init__(self, side: int, augmentation: list[Any], *, as_jpeg: bool = False) -> None:
        coarse = numpy.random.default_rng(0).integers(256, size=(16, 16, 3), dtype="uint8")
        image, self.jpeg = Image.fromarray(coarse).resize((side, side)), io.BytesIO()
        image.save(self.jpeg, "JPEG")
        self.pixels, self.as_jpeg = numpy.array(image), as_jpeg
        self.transform = transforms.Compose([*augmentation, *TO_TENSOR])

    def __len__(self) -> int:
        return 50_000

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        image = Image.open(self.jpeg) if self.as_jpeg else Image.fromarray(self.pixels)
        return self.transform(image), index % 10


def reading(loader: Iterable[Any], batches: int) -> Callable[[], None]:
    def epochs() -> Iterator[Any]:
        while True:
            yield from loader

    endless = epochs()

    def read() -> None:
        for _ in itertools.islice(endless, batches):
            pass

    return read


def race_loaders(title: str, data: Images, batch: int, workers: int, rounds: int) -> None:
    # Workers fetch two batches ahead while the other contestant runs, so a turn needs many more.
    batches = 1 if rounds == 1 else 24 * workers or 4
    loaders: dict[str, Iterable[Any]] = {
        "isodrop": iso.Loader(data, batch, num_workers=workers),
        "DataLoader": DataLoader(data, batch, shuffle=True, num_workers=workers),
    }
    steps = {name: reading(loader, batches) for name, loader in loaders.items()}
    race(f"{title}, {batches} x {batch}, {workers} workers", steps, 1, rounds)


def race_generate(layers: int, width: int, batch: int, tokens: int, rounds: int) -> None:
    config = transformers.GPT2Config(n_layer=layers, n_embd=width, n_head=width // 64)
    model: Any = transformers.GPT2LMHeadModel(config)
    model.to(DEVICE, torch.bfloat16 if GPU else torch.float32).eval()
    prompts = torch.randint(config.vocab_size, (batch, 16), device=DEVICE)
    options = {"min_new_tokens": tokens, "max_new_tokens": tokens, "pad_token_id": 0}

    def plain() -> None:
        model.generate(prompts, attention_mask=torch.ones_like(prompts), do_sample=True, **options)

    def scoped() -> None:
        with iso.scope("rollout", 0, range(batch)):
            plain()

    title = f"generate, GPT-2 of {layers} layers, {batch} x {tokens}"
    race(title, {"isodrop": scoped, "without a scope": plain}, 1, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="run each case once, at a tiny size")
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--only", choices=["loader", "generate"])
    options = parser.parse_args()
    rounds = 1 if options.smoke else options.rounds
    print(machine())

    flip = transforms.RandomHorizontalFlip()
    crop = transforms.RandomCrop(32, padding=4)
    cases = [
        ("32x32, flip", Images(32, [flip]), 128),
        ("32x32, crop, flip", Images(32, [crop, flip]), 128),
        ("32x32, RandAugment", Images(32, [crop, flip, transforms.RandAugment()]), 128),
        (
            "JPEG to 224x224",
            Images(400, [transforms.RandomResizedCrop(224), flip], as_jpeg=True),
            32,
        ),
    ]
    for title, data, batch in cases if options.only != "generate" else ():
        for workers in (0, 1 if options.smoke else options.workers):
            race_loaders(title, data, 2 if options.smoke else batch, workers, rounds)

    sizes = [(12, 768, 1, 32), (12, 768, 32, 32)] if GPU else [(4, 256, 1, 16), (4, 256, 8, 16)]
    if options.only != "loader":
        for size in [(1, 64, 2, 2)] if options.smoke else sizes:
            race_generate(*size, rounds)


if __name__ == "__main__":
    main()
