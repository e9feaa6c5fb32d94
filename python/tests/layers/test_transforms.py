"""isodrop.torch under each way in which PyTorch traces, transforms or recomputes."""

import copy
import functools
import io
import itertools
import math

import pytest
import torch
from torch import func, fx, nn
from torch._subclasses import FakeTensorMode
from torch.autograd.functional import hessian, jacobian
from torch.autograd.graph import saved_tensors_hooks
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import isodrop.torch as iso
from support import KEY, assert_bits, factors, key_tensor, layer_keys, leaf, selective

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

KEYS = layer_keys(7, 4)


@pytest.fixture(autouse=True)
def seeded():
    torch.compiler.reset()
    torch.manual_seed(7)


def multiply(x):
    """What the first call of dropout after seeding does, in PyTorch's own operations."""
    return x * factors(KEYS[0], x.shape, 0.3, torch.empty(0, dtype=x.dtype, device=x.device))


def gradient(y, x, **options):
    return torch.autograd.grad(y.sum(), x, **options)[0]


def penalty(f, x):
    return gradient(gradient(f(x).abs(), x, create_graph=True).square() + x, x)


def batched_backward(f, x):
    rows = torch.eye(len(x)).to(x)
    return torch.autograd.grad(f(x), x, rows, is_grads_batched=True)[0]


def vjp_of_vmap(f, x):
    y, pull = func.vjp(func.vmap(f, randomness="same"), torch.stack([x, 2 * x]))
    return y, pull(y)


DERIVATIVES = {
    "sgn": lambda f, x: gradient(f(x).sgn(), x),
    "penalty": penalty,
    "negated": lambda f, x: torch.autograd.grad(f(x), x, (x.detach() * 1j).conj().imag),
    "batched backward": batched_backward,
    "jacobian": lambda f, x: jacobian(f, x, vectorize=True),
    "hessian": lambda f, x: hessian(lambda t: f(t).sin().sum(), x, vectorize=True),
    "func.grad": lambda f, x: func.grad(lambda t: f(t).sin().sum())(x),
    "func.jvp": lambda f, x: func.jvp(lambda t: f(t).sin(), (x,), (x,)),
    "func.jacrev": lambda f, x: func.jacrev(lambda t: f(t).sin())(x),
    "func.jacfwd": lambda f, x: func.jacfwd(lambda t: f(t).sin(), randomness="same")(x),
    "func.jacrev twice": lambda f, x: func.jacrev(func.jacrev(lambda t: f(t).sin().sum()))(x),
    "func.vjp of vmap": vjp_of_vmap,
    "func.grad of functionalize": lambda f, x: func.grad(func.functionalize(lambda t: f(t).sum()))(
        x
    ),
    "func.jvp of functionalize": lambda f, x: func.jvp(func.functionalize(f), (x,), (x,)),
    "func.functionalize": lambda f, x: gradient(func.functionalize(f)(x).sin(), x),
}
CALLS = {
    "drawn": lambda x: iso.dropout(x, 0.3),
    "in place": lambda x: iso.dropout(x * 1, 0.3, inplace=True),
    "key": lambda x: iso.dropout(x, 0.3, key=KEYS[0]),
    "key tensor": lambda x: iso.dropout(x, 0.3, key=key_tensor(KEYS[0], x.device)),
    "ids": lambda x: iso.dropout(x, 0.3, key=KEYS[0], global_shape=(99,), ids={0: range(12)}),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("derivative", DERIVATIVES)
def test_derivatives(device, derivative, call):
    x = leaf(device, 12, dtype="float64")
    scale = multiply(torch.ones_like(x))
    derive = DERIVATIVES[derivative]
    assert_close(derive(CALLS[call], x), derive(lambda t: t * scale, x))


def test_p_is_read_once():
    x, p = leaf("cpu", 50), torch.tensor(0.25)
    y = iso.dropout(x, p)
    p += 0.25
    assert_bits(gradient(y, x), factors(KEYS[0], (50,), 0.25, x))


def test_sparse_gradient(device):
    weight, rows = leaf(device, 6, 4), torch.tensor([1, 1, 4], device=device)
    ours, expected = (
        gradient(nn.functional.embedding(rows, f(weight), sparse=True), weight)
        for f in (CALLS["drawn"], multiply)
    )
    assert ours.layout == expected.layout
    assert_close(ours.to_dense(), expected.to_dense())


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize("layout", [torch.jagged, torch.strided])
def test_nested(device, layout):
    x = leaf(device, 7, 4)
    nested = torch.nested.as_nested_tensor([x[:2], x[2:]], layout=layout)
    y = torch.cat((iso.dropout(nested, 0.3) + nested).unbind())
    assert_close((y, gradient(y, x)), (multiply(x) + x, gradient(multiply(x) + x, x)))


@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize("randomness", ["different", "same"])
def test_vmap(device, randomness, axis):
    x = leaf(device, 3, 40)
    argument = x[0] if axis is None else x.movedim(0, axis)
    loss = func.grad_and_value(lambda t, _: iso.dropout(t, 0.3).sum())
    dx, total = func.vmap(loss, (axis, 0), randomness=randomness)(argument, x)
    shape = (3, 40) if randomness == "different" else (1, 40)
    assert_close(dx, factors(KEYS[0], shape, 0.3, x).expand_as(x))
    assert_close(total, (dx * (x[0] if axis is None else x)).sum(1))


def test_nested_vmaps(device):
    x = leaf(device, 2, 3, 20)
    y = func.vmap(func.vmap(CALLS["drawn"], randomness="same"), randomness="different")(x)
    scale = factors(KEYS[0], (2, 1, 20), 0.3, x)
    assert_close((y, gradient(y, x)), (x * scale, scale.expand_as(x)))


def test_vmap_of_functionalize():
    x = leaf("cpu", 3, 20)
    assert_close(
        func.vmap(func.functionalize(CALLS["drawn"]), randomness="different")(x), multiply(x)
    )


def test_vmap_of_a_traced_graph_never_repeats_a_mask_unasked():
    x = leaf("cpu", 3, 20).detach()
    graph = make_fx(CALLS["drawn"])(x[0])
    for randomness in ("different", "error"):
        with pytest.raises(RuntimeError, match="apply vmap before tracing"):
            func.vmap(graph, randomness=randomness)(x)
    torch.manual_seed(7)
    assert_close(func.vmap(graph, randomness="same")(x), x * multiply(torch.ones(20)))
    graph = make_fx(func.vmap(CALLS["drawn"], randomness="different"))(x)
    torch.manual_seed(7)
    assert_close(graph(x), multiply(x))


def test_vmap_needs_randomness_unless_there_is_a_key():
    x = leaf("cpu", 4, 20)
    with pytest.raises(RuntimeError, match="randomness"):
        func.vmap(CALLS["drawn"])(x)
    keys = torch.stack([key_tensor(key) for key in KEYS])
    y = func.vmap(lambda t, key: iso.dropout(t, 0.3, key=key))(x, keys)
    scale = torch.stack([factors(key, (20,), 0.3, x) for key in KEYS])
    assert_close((y, gradient(y, x)), (x * scale, scale))


def test_vmap_over_the_bias_alone():
    x, bias = leaf("cpu", 4, 5), leaf("cpu", 3, 5)
    y = func.vmap(lambda b: iso.bias_dropout_add(x, b, x, 0.3, key=KEY))(bias)
    expected = (x + bias[:, None]) * factors(KEY, x.shape, 0.3, x) + x
    assert_close(y, expected)
    assert_close(*(torch.autograd.grad(t.sum(), (x, bias)) for t in (y, expected)))


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def reloaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    return torch.export.load(io.BytesIO(file.getvalue()))


TRACERS = {
    "make_fx": lambda f, x: make_fx(f)(x),
    "pre_dispatch": lambda f, x: make_fx(f, pre_dispatch=True)(x),
    "symbolic": lambda f, x: make_fx(f, tracing_mode="symbolic")(x),
    "functionalize": lambda f, x: make_fx(func.functionalize(f))(x),
    "fx": lambda f, x: fx.symbolic_trace(Call(f)),
    "export": lambda f, x: reloaded(torch.export.export(Call(f), (x,))).module(),
    "strict": lambda f, x: torch.export.export(Call(f), (x,), strict=True).module(),
    "decomposed": lambda f, x: torch.export.export(Call(f), (x,)).run_decompositions({}).module(),
}


@pytest.mark.parametrize("call", ["drawn", "in place", "key", "ids"])
@pytest.mark.parametrize("tracer", TRACERS)
def test_traced_graph(tracer, call):
    x = leaf("cpu", 12)
    graph = TRACERS[tracer](CALLS[call], torch.zeros(12))
    torch.manual_seed(7)
    for key in KEYS[:2] if call in ("drawn", "in place") else KEYS[:1] * 2:
        y, scale = graph(x), factors(key, x.shape, 0.3, x)
        assert_close((y, gradient(y, x)), (x * scale, scale))


@pytest.mark.parametrize("traced_in_training", [False, True])
def test_fx_graph_follows_train_and_eval(traced_in_training):
    x, model = leaf("cpu", 50), nn.Sequential(nn.Sequential(iso.Dropout(0.3)))
    graph = copy.deepcopy(fx.symbolic_trace(model.train(traced_in_training)))
    assert_bits(graph.eval()(x), x)
    assert_close(graph.train()(x), multiply(x))


def test_export_for_inference_leaves_no_trace_of_isodrop():
    x = leaf("cpu", 50)
    program = torch.export.export(nn.Sequential(iso.Dropout(), nn.Tanh()).eval(), (x,))
    assert "isodrop" not in program.graph_module.code
    assert_bits(program.module()(x), x.tanh())


@pytest.mark.parametrize("call", ["drawn", "in place", "key", "ids"])
@pytest.mark.parametrize("place", [FakeTensorMode, lambda: torch.device("meta")])
def test_tensors_with_no_memory(place, call):
    with place():
        x = torch.ones(13, requires_grad=True)
        y = CALLS[call](x[1:])
        assert (type(y), y.device, y.shape) == (type(x), x.device, (12,))
        assert gradient(y, x).shape == x.shape


def two_layers(x):
    return iso.dropout(iso.dropout(x, 0.3).sin(), 0.3).sin()


def expected_gradient(x, first, second):
    a, b = (factors(key, x.shape, 0.3, x) for key in (first, second))
    return gradient(((x * a).sin() * b).sin(), x)


CHECKPOINTS = {
    "reentrant": {"use_reentrant": True},
    "non-reentrant": {"use_reentrant": False},
    "selective": {"use_reentrant": False, "context_fn": selective},
}


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("earlier", ["longer run", "later forward"])
@pytest.mark.parametrize("kind", ["reentrant", "non-reentrant"])
def test_lost_generator_does_not_matter_even_if_its_keys_were_used_before(kind, earlier, compiled):
    x = leaf("cpu", 50)
    block = torch.compile(two_layers, backend="aot_eager") if compiled else two_layers
    for _ in range(3):
        block(x).sum().backward()
    torch.manual_seed(7)
    y = checkpoint(block, x, preserve_rng_state=False, **CHECKPOINTS[kind])
    if earlier == "later forward":
        with torch.random.fork_rng([]):
            checkpoint(block, x, **CHECKPOINTS[kind])
    x.grad = None
    y.sum().backward()
    assert_close(x.grad, expected_gradient(x, *KEYS[:2]))


@pytest.mark.parametrize("kind", CHECKPOINTS)
def test_micro_batches_that_are_seeded_alike(kind):
    x, results = leaf("cpu", 50), []
    for _ in range(3):
        torch.manual_seed(7)
        results.append(checkpoint(two_layers, x, **CHECKPOINTS[kind]))
    torch.manual_seed(8)
    for y in results + ([] if kind == "selective" else results[:1]):
        x.grad = None
        y.sum().backward(retain_graph=True)
        assert_close(x.grad, expected_gradient(x, *KEYS[:2]))


@pytest.mark.parametrize("inner", ["reentrant", "non-reentrant"])
@pytest.mark.parametrize("outer", ["reentrant", "non-reentrant"])
def test_nested_checkpoints(outer, inner):
    def block(t):
        t = iso.dropout(t, 0.3).sin()
        return checkpoint(lambda u: iso.dropout(u, 0.3).sin(), t, **CHECKPOINTS[inner])

    x = leaf("cpu", 50)
    with pytest.MonkeyPatch.context() as patch:  # it warns within a reentrant forward pass
        patch.setattr("torch.utils.checkpoint.check_backward_validity", lambda _: None)
        checkpoint(block, x, **CHECKPOINTS[outer]).sum().backward()
    assert_close(x.grad, expected_gradient(x, *KEYS[:2]))


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("kind", CHECKPOINTS)
def test_key_that_has_moved_on_before_the_recomputation_raises(kind, compiled):
    def layer(t, key):
        return iso.dropout(t, 0.3, key=key).sin()

    x, now = leaf("cpu", 50), {}
    block = torch.compile(layer, backend="aot_eager") if compiled else layer
    results = []
    for now["key"] in KEYS[1::-1]:
        results.append(checkpoint(lambda t: block(t, now["key"]), x, **CHECKPOINTS[kind]))
    results[1].register_hook(lambda dy: dy + 0 * iso.dropout(dy, key=KEY))  # no recomputation
    results[1].sum().backward()
    assert_close(x.grad, gradient(multiply(x).sin(), x))
    with pytest.raises(RuntimeError, match="another Key"):
        results[0].sum().backward()


def test_recomputation_of_the_programs_own():
    """As reversible networks and Megatron do: several blocks in one node, in reverse order."""

    class Blocks(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.steps = []
            for _ in range(2):
                ctx.steps.append((x, torch.get_rng_state()))
                x = iso.dropout(x, 0.3).sin()
            return x

        @staticmethod
        def backward(ctx, dy):
            for x, state in reversed(ctx.steps):
                with torch.enable_grad(), torch.random.fork_rng([]):
                    torch.set_rng_state(state)
                    x = x.detach().requires_grad_()
                    (dy,) = torch.autograd.grad(iso.dropout(x, 0.3).sin(), x, dy)
            return dy

    x = leaf("cpu", 50)
    assert_close(gradient(Blocks.apply(x), x), expected_gradient(x, *KEYS[:2]))


def test_own_recomputation_that_does_not_restore_the_generator_raises():
    x = leaf("cpu", 50)
    torch.manual_seed(12345)  # so that no earlier test has drawn the next key
    y = iso.dropout(x, 0.3)
    y.register_hook(lambda dy: iso.dropout(dy, 0.3))
    with pytest.raises(RuntimeError, match="restore the CPU generator"):
        y.sum().backward()


def recomputed_when_unpacked(function, x):
    """A non-reentrant checkpoint of a program's own, which any node may set off."""
    state, places, saved = torch.get_rng_state(), itertools.count(), []

    def unpack(place):
        if not saved:
            keep = saved_tensors_hooks(lambda t: saved.append(t.detach()), lambda _: None)
            with torch.random.fork_rng([]), torch.enable_grad(), keep:
                torch.set_rng_state(state)
                function(x)
        return saved[place]

    with saved_tensors_hooks(lambda _: next(places), unpack):
        return function(x)


@pytest.mark.parametrize("way", ["compiled", "reentrant"])
def test_own_recomputation_may_begin_in_a_node_of_pytorch(way):
    def layer(t):
        return iso.dropout(t, 0.3).sin()

    if way == "compiled":
        wrapped = torch.compile(layer, backend="aot_eager")
    else:
        wrapped = functools.partial(checkpoint, layer, use_reentrant=True)
    x = leaf("cpu", 50)
    recomputed_when_unpacked(lambda t: wrapped(wrapped(t)), x).sum().backward()
    assert_close(x.grad, expected_gradient(x, *KEYS[:2]))


def test_own_recomputation_in_a_hook_of_a_module():
    def again(*_):
        torch.manual_seed(7)
        results.append(two_layers(x))

    x, module = leaf("cpu", 50), nn.Identity()
    module.register_full_backward_pre_hook(again)
    results = [two_layers(x)]
    module(results[0]).sum().backward()
    assert_bits(*results)


def test_cond_needs_a_key():
    def branches(x, call):
        return torch.cond(x.sum() < math.inf, CALLS[call], torch.sin, (x,))

    x = leaf("cpu", 50)
    two_layers(x)  # the key that backward will draw has been used, in an earlier run
    torch.manual_seed(7)
    with pytest.raises(RuntimeError, match="give the call a key"):
        gradient(branches(x, "drawn"), x)
    assert_close(gradient(branches(x, "key"), x), gradient(multiply(x), x))


def test_compiled_autograd():
    x = leaf("cpu", 50)
    y = two_layers(x).sum()
    with torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(lambda: y.backward(), backend="aot_eager")()
    assert_close(x.grad, expected_gradient(x, *KEYS[:2]))


def test_inference_mode_and_offloading():
    x = leaf("cpu", 50)
    with torch.inference_mode():
        key = key_tensor(KEYS[0])
        assert_close(iso.dropout(x * 1, 0.3, inplace=True), multiply(x))
    with torch.autograd.graph.save_on_cpu():
        y = iso.dropout(x, 0.3, key=key)
    assert_close(gradient(y, x), gradient(multiply(x), x))
