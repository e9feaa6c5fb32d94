"""What the survey needs of an architecture, and how it makes one ready to be judged."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

SAMPLES = 8
"""The size of the whole batch. Sequences have this length too."""
RATE = 0.2
MOST_PARAMETERS = 32_000_000

# A model's keyword arguments. Each tensor has an entry for each sample on its first axis.
Inputs: TypeAlias = dict[str, Any]


class Attempt(NamedTuple):
    """One guess at a small model, with guesses at its inputs."""

    build: Callable[[], nn.Module]
    inputs: Callable[[Any], Iterable[Inputs]]


class Architecture(NamedTuple):
    name: str
    """As library/model, or library/model+variant."""
    attempts: list[Attempt]


def part_of(inputs: Any, samples: list[int]) -> Any:
    if isinstance(inputs, dict):
        return {name: part_of(value, samples) for name, value in inputs.items()}
    return inputs[samples] if isinstance(inputs, Tensor) else inputs


def ready(architecture: Architecture) -> tuple[nn.Module, Inputs]:
    """The first guess that trains without isodrop. Raises the first error if none does."""
    errors: list[Exception] = []
    for attempt in architecture.attempts:
        try:
            model = _built(attempt.build)
            for inputs in attempt.inputs(model):
                try:
                    for samples in ([0, 1], [2, 3, 4]):
                        model(**part_of(inputs, samples))
                    return model, inputs
                except Exception as error:
                    errors.append(error)
        except Exception as error:
            errors.append(error)
    raise errors[0] if errors else ValueError("the survey has no inputs for it")


def _built(build: Callable[[], nn.Module]) -> nn.Module:
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in build().parameters())
    if count > MOST_PARAMETERS:
        raise MemoryError(f"{count} parameters")
    torch.manual_seed(0)
    np.random.seed(0)
    model = build().float().train()
    for module in model.modules():
        if isinstance(module, nn.Dropout | nn.Dropout1d | nn.Dropout2d | nn.Dropout3d):
            module.p = RATE
        # Batch normalization, and codebooks that learn in the forward pass, mix the samples.
        if hasattr(module, "running_mean") or hasattr(module, "cluster_size"):
            module.training = False
    for name, parameter in model.named_parameters():
        if parameter.is_floating_point() and parameter.numel():
            _strengthen(name, parameter)
    return model


def _strengthen(name: str, parameter: Tensor) -> None:
    """A gate or a weight that starts near 0 would hide the masks of its branch."""
    largest = float(parameter.abs().max())
    if parameter.squeeze().dim() > 1:
        if not 0.1 < largest < 100:
            parameter.normal_(0, (parameter.numel() / len(parameter)) ** -0.5)
    elif not 0.01 < largest < 100:
        parameter.normal_(0 if "bias" in name else 0.5, 0.05)
