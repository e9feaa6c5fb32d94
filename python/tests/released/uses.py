"""What the tests do with a stored model or program. The release that stored it did the same."""

import torch

import isodrop.torch as iso

STEP, SAMPLES = 2**40 + 3, [5, 0, 70000]


def ramp(*shape):
    return torch.linspace(1, 2, torch.Size(shape).numel()).view(shape)


def with_gradient(function, x):
    y = function(x.requires_grad_())
    return [y.detach(), *torch.autograd.grad(y, x, ramp(*y.shape).sin())]


def train(model):
    """Two passes over a batch, which has three samples on each of the first two axes."""
    iso.set_batch(model.train(), STEP, SAMPLES)
    return [*with_gradient(model, ramp(3, 3, 8)), *with_gradient(model, ramp(3, 3, 8))]


def fill(model):
    """The weights that it was stored with, and new ones from its seed and names."""
    stored = [parameter.detach().clone() for parameter in model.parameters()]
    with iso.initializing(model):
        for parameter in model.parameters():
            torch.nn.init.trunc_normal_(parameter)
    return stored + [parameter.detach() for parameter in model.parameters()]


def program_inputs():
    return ramp(3, 2, 4, 8), torch.tensor([-3, 2**40, 7]), torch.tensor([9, 2, 4])


def run(program):
    x, key, ids = program_inputs()
    torch.manual_seed(7)
    return with_gradient(lambda x: program.module()(x, key, ids), x)
