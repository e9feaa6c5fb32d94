"""Trains a small network on scikit-learn's handwritten digits, without and with dropout.

The digest of all masks is the same on every device.
"""

import argparse
import hashlib

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

import isodrop.torch

TRAINING_IMAGES = 1200  # of 1,797; the rest are the test set


def train(p: float, device: str, epochs: int) -> tuple[float, str]:
    """Returns the test accuracy and the digest."""
    digits = load_digits()
    images = torch.tensor(digits.data / 16, dtype=torch.float32, device=device)
    labels = torch.tensor(digits.target, device=device)

    torch.manual_seed(0)
    layers: list[nn.Module] = []
    for inputs in (64, 256):
        layers += [nn.Linear(inputs, 256), nn.ReLU(), isodrop.torch.Dropout(p)]
    model = nn.Sequential(*layers, nn.Linear(256, 10)).to(device)

    digest = hashlib.sha256()

    def record_mask(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        # Activations differ by rounding between devices, so preview the layer's mask on ones.
        with torch.random.fork_rng(devices=[]):
            kept = layer.forward(torch.ones_like(inputs[0])) != 0
        digest.update(kept.cpu().numpy().tobytes())

    hooks = [layer.register_forward_pre_hook(record_mask) for layer in layers[2::3]]
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(epochs):
        for batch in torch.randperm(TRAINING_IMAGES).to(device).chunk(12):
            optimizer.zero_grad()
            torch.autograd.backward(
                nn.functional.cross_entropy(model(images[batch]), labels[batch])
            )
            optimizer.step()
    for hook in hooks:
        hook.remove()

    guesses = model.eval()(images[TRAINING_IMAGES:]).argmax(1)
    return (guesses == labels[TRAINING_IMAGES:]).float().mean().item(), digest.hexdigest()[:16]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--epochs", type=int, default=60)
    options = parser.parse_args()
    accuracy, _ = train(0, options.device, options.epochs)
    print(f"{options.device}, no dropout: test accuracy {accuracy:.1%}")
    accuracy, digest = train(0.5, options.device, options.epochs)
    print(f"{options.device}, p = 0.5:    test accuracy {accuracy:.1%}, masks {digest}")


if __name__ == "__main__":
    main()
