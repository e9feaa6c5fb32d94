"""Models whose numbers are mostly noise train to equal losses on any split, and on any device."""

import copy

import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import isodrop.torch as iso
import model_zoo as zoo

BATCH = 6


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.decode = nn.Linear(8, 6), nn.Sequential(nn.Dropout(0.2), nn.Linear(3, 8))

    def forward(self, tokens):
        x = tokens.float().sin()
        mean, spread = self.encode(torch.bernoulli(x.abs())).chunk(2, 1)
        posterior = torch.distributions.Normal(mean, F.softplus(spread))
        z = posterior.rsample()
        return (self.decode(z) - x).square().sum(1) + posterior.log_prob(z).sum(1)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(zoo.WORDS, 6), nn.Linear(6, zoo.WORDS)
        self.rnn = nn.LSTM(6, 6, 3, dropout=0.4)

    def forward(self, tokens):
        logits = self.head(self.rnn(self.embed(tokens.T))[0])
        return F.cross_entropy(logits.permute(1, 2, 0), tokens, reduction="none").sum(1)


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        options = {"intermediate_size": 8, "num_key_value_heads": 2, "num_local_experts": 4}
        config = transformers.MixtralConfig(**zoo.SIZES, **options, router_jitter_noise=0.5)
        self.body = transformers.MixtralModel(config)

    def forward(self, tokens):
        return self.body(tokens, use_cache=False)[0][..., 0].square().sum(1)


class MaskedAutoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        options = {"image_size": 8, "patch_size": 2, "intermediate_size": 8, "num_channels": 1}
        self.body = transformers.ViTMAEModel(transformers.ViTMAEConfig(**zoo.SIZES, **options))

    def forward(self, tokens):
        images = (tokens[:, None, :, None] + tokens[:, None, None] / 3).sin()
        return self.body(images)[0][..., 0].square().sum(1)


def losses(model, micro_batch, device="cpu", seed=0):
    model = iso.convert(copy.deepcopy(model), seed=seed).to(device).train()
    optimizer, totals = torch.optim.SGD(model.parameters(), 0.001), []
    tokens = torch.randint(zoo.WORDS, (BATCH, 8), generator=torch.Generator().manual_seed(0))
    for step in range(3):
        each = torch.zeros(BATCH)
        for samples in torch.arange(BATCH).flip(0).split(micro_batch):
            iso.set_batch(model, step, samples)
            (loss := model(tokens[samples].to(device))).sum().backward()
            each[samples] = loss.detach().cpu()
        optimizer.step()
        optimizer.zero_grad()
        totals.append(each)
    return torch.stack(totals)


@pytest.mark.parametrize("kind", [VAE, Recurrent, Experts, MaskedAutoencoder])
def test_losses_ignore_the_split(kind, device):
    with iso.scope("init"):
        model = kind()
    expected = losses(model, BATCH)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        for micro_batch in (1, 4):
            assert_close(losses(model, micro_batch, device), expected, rtol=2e-4, atol=1e-4)
    assert not torch.allclose(losses(model, BATCH, seed=1), expected, rtol=2e-3)
