"""Runs a function as the forward method of a converted model."""

import torch
from torch import nn
from torch.testing import assert_close

import isodrop.torch as iso

SAMPLES = [5, 0, 70000]


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


def run(function, *args, samples=SAMPLES, step=0, **options):
    """Returns a second pass, which takes another way than the first, and must equal it."""
    model = iso.convert(function if isinstance(function, nn.Module) else Calls(function), **options)
    iso.set_batch(model, step, samples)
    copies = {id(x): x.clone() if torch.is_tensor(x) else x for x in args}
    first = model(*[copies[id(x)] for x in args])
    iso.set_batch(model, step, samples)
    second = model(*args)
    assert_close(second, first, rtol=0, atol=0)
    return second
