"""A checkpoint repeats calls that have keys or placements: the right gradient, or an error."""

import functools
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import func
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import isodrop
import isodrop.torch as iso
from support import factors, key_tensor, layer_keys, leaf, selective

pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
    pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad"),
]

A, B = isodrop.Key(2**63 + 1, 5), isodrop.Key(2, 6)
REFUSAL = "the forward pass had another Key, key tensor, ids or placement"

REENTRANT = functools.partial(checkpoint, use_reentrant=True)
PLAIN = functools.partial(checkpoint, use_reentrant=False)


def nested(outer, inner):
    return lambda function, x: outer(lambda t: inner(function, t).clone(), x)


BOTH = {"reentrant": REENTRANT, "plain": PLAIN}
CHECKPOINTS = BOTH | {
    "selective": functools.partial(PLAIN, context_fn=selective),
    **{f"{b} in {a}": nested(BOTH[a], BOTH[b]) for a in BOTH for b in BOTH},
}


@pytest.fixture(autouse=True)
def uncompiled():
    torch.compiler.reset()


def pair(x, first, second):
    return iso.dropout(x, 0.3, **first).sin() + 3 * iso.dropout(x, 0.3, **second).sin()


def ids(values, device="cpu", **more):
    return {"global_shape": (99, 20), "ids": {0: torch.tensor(values, device=device)}, **more}


def scale(x, key, **placement):
    return factors(key, x.shape, 0.3, x, **placement)


def gradient(y, x):
    return torch.autograd.grad(y.sum(), x)[0]


def pair_gradient(x, a, b):
    return gradient((x * a).sin() + 3 * (x * b).sin(), x)


def cases(name, x):
    """The keywords of two calls, in new tensors, and what each multiplies by after seed 7."""
    low, high = ids([0, 1], x.device), ids([7, 3], x.device)
    top, bottom = ({"global_shape": (99, 20), "origin": (row, 0)} for row in (0, 2))
    keys, places = {
        "Key": ((A, B), ({}, {})),
        "key tensor": ((A, B), ({}, {})),
        "ids": ((A, A), (low, high)),
        "ids alone": (layer_keys(7, 2), (low, high)),
        "origin": ((A, A), (top, bottom)),
    }[name]
    scales = [scale(x, key, **place) for key, place in zip(keys, places, strict=True)]
    if name == "key tensor":
        keys = [key_tensor(key, x.device) for key in keys]
    if name != "ids alone":
        places = [{"key": key, **place} for key, place in zip(keys, places, strict=True)]
    return list(places), scales


CASES = ["Key", "key tensor", "ids", "ids alone", "origin"]


def check_equal_values_pass(wrap, function, case, device="cpu"):
    x = leaf(device, 2, 20)
    calls, scales = cases(case, x)
    torch.manual_seed(7)
    y = wrap(lambda t: function(t, *calls), x)
    calls[:] = cases(case, x)[0]
    y.sum().backward()
    assert_close(x.grad, pair_gradient(x, *scales))


def check_swap_raises(wrap, function, case):
    x = leaf("cpu", 2, 20)
    calls, _ = cases(case, x)
    y = wrap(lambda t: function(t, *calls), x)
    calls.reverse()
    with pytest.raises(RuntimeError, match=REFUSAL):
        y.sum().backward()


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", CHECKPOINTS)
def test_equal_values_in_other_objects_pass(kind, case, device):
    check_equal_values_pass(CHECKPOINTS[kind], pair, case, device)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", CHECKPOINTS)
def test_calls_that_swap_their_arguments_raise(kind, case):
    if kind == "plain in reentrant" and torch.__version__ < "2.16":
        pytest.skip("an exception in the inner checkpoint leaves PyTorch's hooks behind")
    check_swap_raises(CHECKPOINTS[kind], pair, case)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("key", [None, A, key_tensor(A)], ids=["no key", "Key", "key tensor"])
@pytest.mark.parametrize("kind", BOTH)
@pytest.mark.parametrize("name", ["dropout", "attention"])
def test_another_p_raises(name, kind, key, compiled):
    def function(t):
        if name == "attention":
            return iso.scaled_dot_product_attention(t, t, t, None, p, key=key).sin()
        return iso.dropout(t, p, key=key).sin()

    p, function = 0.3, torch.compile(function, backend="aot_eager") if compiled else function
    loss = BOTH[kind](function, leaf("cpu", 2, 20)).sum()
    p = 0.1
    with pytest.raises(RuntimeError, match="another p"):
        loss.backward()


@pytest.mark.parametrize("key", [None, A], ids=["no key", "Key"])
@pytest.mark.parametrize("kind", BOTH)
@pytest.mark.parametrize(("before", "after"), [(0.3, 0), (0, 0.3)])
def test_a_mask_in_only_one_pass_raises(before, after, kind, key):
    p = before
    loss = BOTH[kind](lambda t: iso.dropout(t, p, key=key).sin(), leaf("cpu", 20)).sum()
    p = after
    with pytest.raises(RuntimeError, match="more masks" if after else "fewer masks"):
        loss.backward()


@pytest.mark.parametrize("kind", BOTH)
def test_a_generator_of_the_array_functions(kind):
    def masked(t, generator):
        return (t * isodrop.mask(generator, like=t, p=0.3)).sin()

    x, outside = leaf("cpu", 2, 20), isodrop.Generator(2, 6)
    BOTH[kind](lambda t: masked(t, isodrop.Generator(2, 6)), x).sum().backward()
    assert_close(x.grad, gradient((x * (scale(x, B) != 0)).sin(), x))
    with pytest.raises(RuntimeError, match="Generator has moved on"):
        BOTH[kind](lambda t: masked(t, outside), x).sum().backward()
    x.register_hook(lambda _: outside.take(2) and None)  # as an optimizer within backward does
    x.sum().backward()
    assert outside.key.offset == 42


def swap_key_tensors(device):
    x = leaf(device, 2, 20)
    calls, _ = cases("key tensor", x)
    y = PLAIN(lambda t: pair(t, *calls), x)
    calls.reverse()
    y.sum().backward()
    print("gradient", x.grad.cpu())


def test_a_gpu_refuses_swapped_tensors(gpu):
    """In a process of its own, since a failed assertion leaves the GPU unusable."""
    code = f"import test_repeated_calls as t; t.swap_key_tensors('{gpu}')"
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    assert result.returncode != 0
    assert REFUSAL in result.stdout + result.stderr
    assert "gradient tensor" not in result.stdout


def backwards(graph, inputs):
    """A compiler that runs the second call of dropout before the first."""

    def is_dropout(node):
        return "placed_dropout" in str(node.target)

    def hoist(node, anchor, moved):
        for argument in node.all_input_nodes:
            if argument > anchor and argument not in moved:
                hoist(argument, anchor, moved)
        anchor.prepend(node)
        moved.add(node)

    if torch.is_grad_enabled():  # so that a reentrant checkpoint's two passes differ
        first, second = filter(is_dropout, graph.graph.nodes)
        hoist(second, first, set())
        graph.recompile()
    return graph


@pytest.mark.parametrize("case", ["Key", "key tensor", "ids"])
@pytest.mark.parametrize("backend", ["aot_eager", backwards])
@pytest.mark.parametrize("kind", BOTH)
def test_compiled_calls(kind, backend, case):
    function = torch.compile(pair, backend=backend, fullgraph=True)
    check_equal_values_pass(BOTH[kind], function, case)
    check_swap_raises(BOTH[kind], function, case)


@pytest.mark.parametrize("kind", BOTH)
def test_one_graph_that_runs_twice(kind):
    layer = torch.compile(lambda t, call: iso.dropout(t, 0.3, **call).sin(), backend="aot_eager")

    def function(t, first, second):
        return layer(t, first) + 3 * layer(t, second)

    check_equal_values_pass(BOTH[kind], function, "key tensor")
    check_swap_raises(BOTH[kind], function, "key tensor")


@pytest.mark.parametrize("kind", BOTH)
def test_traced_calls(kind):
    x = leaf("cpu", 2, 20)
    graph = make_fx(pair)(x, *cases("key tensor", x)[0])
    check_equal_values_pass(BOTH[kind], graph, "key tensor")
    check_swap_raises(BOTH[kind], graph, "key tensor")


@pytest.mark.parametrize("kind", BOTH)
def test_calls_that_the_compiler_runs_without_reading_them(kind):
    """There is_compiling is false in PyTorch 2.11."""

    @torch.compiler.allow_in_graph
    def unread(t, a, b):
        return pair(t, {"key": a}, {"key": b})

    function = torch.compile(
        lambda t, first, second: unread(t, first["key"], second["key"]), backend="aot_eager"
    )
    check_equal_values_pass(BOTH[kind], function, "key tensor")
    check_swap_raises(BOTH[kind], function, "key tensor")


@pytest.mark.parametrize("eager_pass", [False, True])
def test_only_one_pass_is_compiled(eager_pass):
    def layer(t):
        return iso.dropout(t, 0.3, key=A).sin()

    def function(t):
        first = layer if torch.is_grad_enabled() == eager_pass else compiled
        return first(t) + 3 * iso.dropout(t, 0.3, key=B).sin()

    x, compiled = leaf("cpu", 2, 20), torch.compile(layer, backend="aot_eager")
    REENTRANT(function, x).sum().backward()
    assert_close(x.grad, pair_gradient(x, scale(x, A), scale(x, B)))


@pytest.mark.parametrize("kind", BOTH)
def test_backward_twice(kind):
    x, calls = leaf("cpu", 2, 20), [{"key": A}, {"key": B}]
    loss = BOTH[kind](lambda t: pair(t, *calls), x).sum()
    for _ in range(2):
        loss.backward(retain_graph=True)
    assert_close(x.grad / 2, pair_gradient(x, scale(x, A), scale(x, B)))
    calls.reverse()
    with pytest.raises(RuntimeError, match=REFUSAL):
        loss.backward()


@pytest.mark.parametrize("kind", BOTH)
def test_backward_within_the_checkpoint(kind):
    def function(t):
        with torch.enable_grad():
            u = torch.ones_like(t, requires_grad=True)
            slope = gradient(PLAIN(lambda v: iso.dropout(v, 0.3, key=A).square(), u), u)
        return iso.dropout(t * slope, 0.3, key=B).sin()

    x = leaf("cpu", 2, 20)
    BOTH[kind](function, x).sum().backward()
    assert_close(x.grad, gradient((x * 2 * scale(x, A) ** 2 * scale(x, B)).sin(), x))


def test_jvp_within_a_reentrant_checkpoint():
    def function(t):
        first = func.jvp(lambda u: iso.dropout(u, 0.3, key=A), (t,), (t,))[1]
        return first.sin() + 3 * iso.dropout(t, 0.3, key=B).sin()

    x = leaf("cpu", 2, 20)
    REENTRANT(function, x).sum().backward()
    assert_close(x.grad, pair_gradient(x, scale(x, A), scale(x, B)))


@pytest.mark.parametrize("kind", BOTH)
def test_batch_of_keys(kind):
    def function(t):
        keys = torch.stack([key_tensor(key) for key in order])
        return func.vmap(lambda u, key: iso.dropout(u, 0.3, key=key))(t, keys).sin()

    x, order = leaf("cpu", 2, 20), [A, B]
    loss = BOTH[kind](function, x).sum()
    loss.backward(retain_graph=True)
    assert_close(x.grad, gradient((x * torch.stack([scale(x[0], k) for k in order])).sin(), x))
    order.reverse()
    with pytest.raises(RuntimeError, match=REFUSAL):
        loss.backward()


@pytest.mark.parametrize("case", ["Key", "key tensor"])
@pytest.mark.parametrize("kind", BOTH)
def test_attention(kind, case):
    def function(t, *calls):
        a, b = (iso.scaled_dot_product_attention(t, t, t, None, 0.3, **call) for call in calls)
        return (a + 3 * b).sin()

    check_swap_raises(BOTH[kind], function, case)
