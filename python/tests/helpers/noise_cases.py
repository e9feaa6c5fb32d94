"""Each of PyTorch's random functions, as a function of a batch x with values in (0, 1)."""

import torch
from torch import distributions as D
from torch import nn
from torch.nn import functional as F

aten = torch.ops.aten


def new(x):
    return torch.empty_like(x)


FUNCTIONS = {
    "rand": lambda x: torch.rand(x.shape, device=x.device),
    "rand, lengths": lambda x: torch.rand(x.shape[0], 5, device=x.device, generator=None),
    "rand, size": lambda x: torch.rand(size=x.shape, dtype=torch.float64, device=x.device),
    "rand, out": lambda x: torch.rand(x.shape, out=new(x)),
    "rand_like": torch.rand_like,
    "randn": lambda x: torch.randn(x.shape, device=x.device),
    "randn, bfloat16": lambda x: torch.randn(x.shape, dtype=torch.bfloat16, device=x.device),
    "randn, complex": lambda x: torch.view_as_real(torch.randn_like(x, dtype=torch.cfloat)),
    "rand, complex": lambda x: torch.rand(x.shape[0], 1, dtype=torch.cfloat, device=x.device).imag,
    "randn_like": lambda x: torch.randn_like(x),
    "randn_like, double": lambda x: torch.randn_like(input=x, dtype=torch.float64),
    "randn_like, operator": lambda x: aten.randn_like.default(x),
    "randint": lambda x: torch.randint(9, x.shape, device=x.device),
    "randint, low": lambda x: torch.randint(-3, 9, x.shape, dtype=torch.int8, device=x.device),
    "randint, names": lambda x: torch.randint(low=2, high=2**62, size=x.shape, device=x.device),
    "randint_like": lambda x: torch.randint_like(x, 9),
    "randint_like, low": lambda x: torch.randint_like(x, 3, 9, dtype=torch.int32),
    "normal, tensors": lambda x: torch.normal(x, x),
    "normal, mean": lambda x: torch.normal(x, 2.0),
    "normal, std": lambda x: torch.normal(mean=1.0, std=x),
    "normal, mixed": lambda x: torch.normal(x, x.double()),
    "normal, size": lambda x: torch.normal(1.0, 2.0, size=x.shape, device=x.device),
    "bernoulli": lambda x: torch.bernoulli(x),
    "bernoulli, method": lambda x: x.bernoulli(),
    "bernoulli, number": lambda x: torch.bernoulli(x, 0.2),
    "bernoulli_": lambda x: new(x).bernoulli_(0.2),
    "bernoulli_, tensor": lambda x: new(x).bernoulli_(x),
    "uniform_": lambda x: new(x).uniform_(-1, 3),
    "uniform_, name": lambda x: new(x).uniform_(to=3),
    "normal_": lambda x: new(x).normal_(1, std=2),
    "log_normal_": lambda x: new(x).log_normal_(0.5, 0.5),
    "exponential_": lambda x: new(x).exponential_(4),
    "geometric_": lambda x: new(x).geometric_(0.3),
    "cauchy_": lambda x: new(x).cauchy_(1, 2),
    "random_": lambda x: new(x).random_(),
    "random_, to": lambda x: new(x).random_(5),
    "random_, from": lambda x: new(x).long().random_(-5, None),
    "random_, bool": lambda x: new(x).bool().random_(),
    "poisson": lambda x: torch.poisson(x * 30),
    "binomial": lambda x: torch.binomial(torch.full_like(x, 20), x),
    "gamma": lambda x: torch._standard_gamma(x * 3),
    "dirichlet": lambda x: torch._sample_dirichlet(x * 3),
    "multinomial": lambda x: torch.multinomial(x, 1),
    "multinomial, several": lambda x: x.multinomial(3),
    "multinomial, replacement": lambda x: torch.multinomial(x, 7, replacement=True),
    "native_dropout": lambda x: torch.native_dropout(x, 0.3, True)[0],
    "gumbel_softmax": lambda x: F.gumbel_softmax(x, 0.5),
    "rrelu": lambda x: F.rrelu(x - 0.5, training=True),
    "rrelu, in place": lambda x: F.rrelu(x - 0.5, 0.1, 0.9, True, True),
    "pooling": lambda x: F.fractional_max_pool2d(x[:, None, :, None] * x[:, None, None], 1, 4),
}

DISTRIBUTIONS = {
    "Normal": lambda x: D.Normal(x, x),
    "Uniform": lambda x: D.Uniform(-x, x),
    "Bernoulli": D.Bernoulli,
    "Beta": lambda x: D.Beta(x + 1, 2 * x + 1),
    "Binomial": lambda x: D.Binomial(9, x),
    "Categorical": D.Categorical,
    "Cauchy": lambda x: D.Cauchy(x, x),
    "Chi2": lambda x: D.Chi2(x + 1),
    "Dirichlet": lambda x: D.Dirichlet(x + 1),
    "Exponential": D.Exponential,
    "Gamma": lambda x: D.Gamma(x + 1, x),
    "Geometric": D.Geometric,
    "Gumbel": lambda x: D.Gumbel(x, x),
    "Laplace": lambda x: D.Laplace(x, x),
    "LogNormal": lambda x: D.LogNormal(x, x),
    "MultivariateNormal": lambda x: D.MultivariateNormal(x, torch.eye(x.shape[1]).to(x)),
    "NegativeBinomial": lambda x: D.NegativeBinomial(5, x / 2),
    "OneHotCategorical": D.OneHotCategorical,
    "Poisson": lambda x: D.Poisson(9 * x),
    "RelaxedOneHotCategorical": lambda x: D.RelaxedOneHotCategorical(x.new_tensor(0.5), x),
    "StudentT": lambda x: D.StudentT(x + 5),
}


def sampling(make):
    return lambda x: law.rsample() if (law := make(x)).has_rsample else law.sample()


ALL = FUNCTIONS | {"init": lambda x: nn.init.normal_(new(x), 1, 2)}
ALL |= {name: sampling(make) for name, make in DISTRIBUTIONS.items()}


def batch(rows=4, device="cpu"):
    return (0.05 + 0.9 * torch.rand(rows, 6, generator=torch.Generator().manual_seed(1))).to(device)
