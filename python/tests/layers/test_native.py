"""Eager dropout of plain tensors runs in C. Whatever that cannot serve must reach the operator."""

import gc
import sys
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import reference
from isodrop import _native
from isodrop.torch import Dropout, convert, dropout
from support import assert_bits, factors, host, layer_keys, leaf

KEYS = layer_keys(7, 3)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(7)


class Subclass(torch.Tensor):
    pass


# Each has the values of its argument.
DISGUISES = {
    "plain": lambda t: t,
    "lazily negated": lambda t: torch._neg_view(-t),
    "subclass": lambda t: t.as_subclass(Subclass),
    "at an offset": lambda t: torch.cat([t, t])[len(t) :],
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_disguised_input_and_gradient(device, disguise):
    x, dy = leaf(device, 50), leaf(device, 50).detach() + 1
    y = Dropout(0.3)(DISGUISES[disguise](x))
    assert_bits(y, reference.dropout(host(x), 0.3, KEYS[0]))
    (dx,) = torch.autograd.grad(dropout(x, 0.3), x, DISGUISES[disguise](dy))
    assert_bits(dx, reference.dropout(host(dy), 0.3, KEYS[1]))


@pytest.mark.parametrize("offset", [10, 2**43])
def test_gradient_of_lazy_zeros(device, offset):
    x = leaf(device, 50)
    zeros = torch._efficientzerotensor(offset + 50, dtype=x.dtype, device=device)[offset:]
    assert torch.autograd.grad(dropout(x, 0.3), x, zeros)[0].tolist() == [0] * 50


def test_gradient_whose_memory_is_freed(device):
    x, dy = leaf(device, 50), leaf(device, 60).detach()[10:]
    dy.untyped_storage().resize_(0)
    with pytest.raises(TypeError, match="freed"):
        torch.autograd.grad(dropout(x, 0.3), x, dy)


@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_only_backward_is_traced(device, pre_dispatch):
    x = leaf(device, 50)
    node = dropout(x, 0.3).grad_fn
    with torch.no_grad():
        graph = make_fx(lambda dy: node.apply(dy)[0], pre_dispatch=pre_dispatch)(x.detach())
    assert_bits(graph(torch.ones_like(x)), factors(KEYS[0], x.shape, 0.3, x))


def test_a_layer_whose_p_is_a_parameter_is_traced(device):
    layer = Dropout()
    layer.p = torch.nn.Parameter(torch.tensor(0.25), requires_grad=False)
    x = torch.ones(50, device=device)
    y = torch.fx.symbolic_trace(torch.nn.Sequential(layer))(x)
    assert_bits(y, factors(KEYS[0], x.shape, 0.25, x))


def test_only_backward_has_a_tangent(device):
    x = leaf(device, 50)
    y = dropout(x, 0.3)
    with forward_ad.dual_level():
        (dx,) = torch.autograd.grad(y, x, forward_ad.make_dual(x.detach(), torch.ones_like(x)))
        assert_bits(forward_ad.unpack_dual(dx).tangent, factors(KEYS[0], x.shape, 0.3, x))


def test_threads_share_out_the_generators_keys(device):
    x = torch.ones(200, device=device)
    with ThreadPoolExecutor(4) as pool:
        masks = [tuple(y.tolist()) for y in pool.map(dropout, [x] * 200)]
    wanted = [tuple(factors(key, x.shape, 0.5, x).tolist()) for key in layer_keys(7, 200)]
    assert sorted(masks) == sorted(wanted)


def test_no_reference_is_lost_or_kept(device):
    x, dy, p = leaf(device, 50), leaf(device, 50).detach(), float("0.3")

    def step():
        y = dropout(x, p)
        (dx,) = torch.autograd.grad(y, x, dy)
        with pytest.raises(TypeError, match="dtype"):
            dropout(dy.to(torch.complex64), p)
        return weakref.ref(y), weakref.ref(dx)

    def counts():
        gc.collect()
        return [sys.getrefcount(thing) for thing in (x, dy, p)]

    step()
    before = counts()
    results = [result for _ in range(10) for result in step()]
    assert counts() == before
    assert all(result() is None for result in results)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_the_walk_over_a_models_modules():
    shared = nn.Dropout()
    parts = [convert(nn.Sequential(*[nn.ReLU() for _ in range(40)], shared), s) for s in (1, 2)]
    scripted = torch.jit._script.script(nn.Sequential(nn.Linear(1, 1)))
    model = nn.ModuleList([*parts, scripted, None])
    parts[1][20].forward = torch.relu
    parts[0][3].parent = model
    runs = [part._isodrop.run for part in parts]

    def counts():
        gc.collect()  # scripting leaves cycles behind
        things = *model.modules(), *runs, vars(shared), shared._isodrop, model._modules
        return [sys.getrefcount(thing) for thing in things]

    before = counts()
    modules, unusual, found = _native.walk(model)
    assert Counter(modules) == Counter(model.modules())
    assert modules[:4] == [model, *parts, scripted]
    assert Counter(unusual) == Counter([model, *scripted.modules(), parts[1][20]])
    assert found == runs
    del modules, unusual, found
    assert counts() == before

    parts[1]._modules["30"] = "no module"
    with pytest.raises(AttributeError):
        _native.walk(model)
