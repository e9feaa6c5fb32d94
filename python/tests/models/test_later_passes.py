"""After its first pass, a converted model notices random calls in a quicker way.

Whatever a later pass does that the first did not, it must get the numbers of the manual's formula.
"""

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.attention.bias import causal_lower_right
from torch.nn.attention.flex_attention import flex_attention
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close
from torch.utils.checkpoint import (
    CheckpointPolicy,
    checkpoint,
    create_selective_checkpoint_contexts,
)

import isodrop.torch as iso
from model_reference import factors, keep
from support import leaf

SAMPLES = [5, 0, 70000]

needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript"
)


class Calls(nn.Module):
    """Calls the function that it is given, and keeps modules for that to use."""

    def __init__(self, **modules):
        super().__init__()
        for name, module in modules.items():
            self.add_module(name, module)

    def forward(self, x, function):
        return function(x)


def past_its_first_pass(**modules):
    """With a module 'inner', and a layer 'drop'. That pass has drawn only in the layer."""
    model = iso.convert(Calls(inner=Calls(), drop=nn.Dropout(0.3), **modules), seed=0)
    iso.set_batch(model, 9, SAMPLES)
    model(torch.ones(3, 2), lambda x: model.inner(x, model.drop))
    iso.set_batch(model, 0, SAMPLES)
    return model


def scale(name, x, **which):
    return factors(name, SAMPLES, x.shape[1:], 0.3, **which).to(x.device)


def modes(_):
    return len(torch.overrides._get_current_function_mode_stack())


DROPOUTS = {
    "functional": lambda x: F.dropout(x, 0.3),
    "builtin": lambda x: torch.dropout(x, p=0.3, train=True),
    "in place": lambda x: F.dropout(x.clone(), 0.3, inplace=True),
    "isodrop's": lambda x: iso.dropout(x, 0.3),
    "isodrop's layer": iso.Dropout(0.3),
    "fused": lambda x: iso.bias_dropout_add(x, None, None, 0.3),
    "reentrant": lambda x: checkpoint(F.dropout, x, 0.3, use_reentrant=True),
    "checkpoint": lambda x: checkpoint(lambda t: F.dropout(t, 0.3) ** 1.0, x, use_reentrant=False),
}


@pytest.mark.parametrize("name", DROPOUTS)
def test_a_module_that_draws_only_later(name, device):
    model, x = past_its_first_pass(), leaf(device, 3, 20)
    assert model(x, modes) == 0
    y = model(x, lambda x: DROPOUTS[name](model.inner(x, DROPOUTS[name])))
    y.sum().backward()
    expected = scale("inner", x) * scale("", x)
    assert_close((y, x.grad), (x * expected, expected))


def test_steps_samples_and_shapes_that_come_and_go(device):
    model = past_its_first_pass()
    for step, samples, width in [(1, [4, 2], 5), (2, [4, 2], 5), (2, [2, 4], 5), (3, [2, 4], 6)]:
        iso.set_batch(model, step, samples)
        for draw in range(2):
            kept = model(torch.ones(2, width, device=device), model.drop).cpu() != 0
            assert torch.equal(kept, keep("drop", samples, (width,), 0.3, step=step, draw=draw))


def test_drop_path_again_and_again(device):
    """The same layout serves dropout too, and an overwritten tensor that autograd saved raises."""
    model, x = past_its_first_pass(), torch.ones(3, 1, 1, device=device)
    for step in range(4):
        iso.set_batch(model, step, SAMPLES)
        for draw, kept in enumerate([0.7, 0.4]):
            path = model(x, lambda x, kept=kept: torch.empty_like(x).bernoulli_(kept)).cpu()
            expected = factors("", SAMPLES, (), 1 - kept, step=step, draw=draw) != 0
            assert torch.equal(path.flatten(), expected.float())
        assert_close(model(x, model.drop), scale("drop", x, step=step))
    saved = x.clone()
    product = leaf(device, 3, 1, 1) * saved
    model(x, lambda _: saved.bernoulli_(0.5))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


@pytest.mark.parametrize("shape", [(3, 2, 5), (6, 2, 5), (3, 2, 2, 2, 2, 2), ()])
def test_one_kind_of_tensor_in_modules_with_other_options(shape, device):
    """The reference is a new model for each module, which has no earlier call to go by."""
    options = {"stacked": ["stacked"], "batch_axis": {"shared": None, "by_rank": {3: None}}}
    names, x = ("plain", "stacked", "shared", "by_rank"), torch.ones(shape, device=device)

    def new_model():
        return iso.convert(Calls(**{n: nn.Dropout() for n in names}), 0, leave=[""], **options)

    def every_way(layer):
        results = [layer(each) for each in (x, nn.Parameter(x), x.double())]
        if shape:
            with iso.picked(torch.arange(shape[0]).flip(0), shape[0]):
                results.append(layer(x))
        return results

    def train(model, name, step):
        iso.set_batch(model, step, SAMPLES)
        return model(model.get_submodule(name), every_way)

    used = new_model()
    for step in range(3):
        for name in names:
            assert_close(train(used, name, step), train(new_model(), name, step), rtol=0, atol=0)


def test_positions_that_come_only_later():
    model, x = past_its_first_pass(), torch.ones(3, 4, 5)
    for _ in range(2):
        model(x, model.drop)
    iso.set_batch(model, 0, SAMPLES, positions=torch.tensor([[3, 2, 1, 0]] * 3))
    assert_close(model(x, model.drop), scale("drop", x).flip(1))


def test_a_module_that_runs_only_later():
    model, x = past_its_first_pass(late=Calls()), leaf("cpu", 3, 20)
    for draw in range(3):
        y = model(x, lambda x: model.drop(model.late(x, DROPOUTS["functional"])))
        assert_close(y, x * scale("late", x, draw=draw) * scale("drop", x, draw=draw))


def test_an_exception_leaves_the_name_as_it_was():
    def function(x):
        with pytest.raises(ZeroDivisionError):
            model.inner(x, lambda _: 1 / 0)
        return F.dropout(x, 0.3)

    model, x = past_its_first_pass(), leaf("cpu", 3, 20)
    assert_close(model(x, function), x * scale("", x))


def test_dropout_after_the_model_is_pytorchs():
    model, x = past_its_first_pass(), torch.ones(3, 20)
    torch.manual_seed(1)
    expected = F.dropout(x)
    torch.manual_seed(1)
    model(x, model.drop)
    assert torch.equal(F.dropout(x), expected)


LSTM = nn.LSTM(4, 4, 2, dropout=0.5, batch_first=True)
NOISE = {
    "lstm": lambda x: LSTM(x)[0],
    "bernoulli": lambda x: x * torch.bernoulli(x.new_empty(3, 1, 1), 0.5),
    "native_dropout": lambda x: x * torch.native_dropout(torch.ones(3, 1, 1), 0.5, True)[0],
    "randn_like": lambda x: x + torch.randn_like(x),
    "generator": lambda x: x * torch.rand(3, 1, 1, generator=None),
}


@pytest.mark.parametrize("name", NOISE)
def test_later_noise_is_that_of_a_first_pass_and_moves_no_mask(name):
    """In PyTorch, most of these end in an operator that draws a mask when a model calls it."""
    fresh, x = iso.convert(Calls(), seed=0), leaf("cpu", 3, 3, 4)
    iso.set_batch(fresh, 0, SAMPLES)
    expected = fresh(x, NOISE[name]) * scale("", x)
    assert_close(past_its_first_pass()(x, lambda x: F.dropout(NOISE[name](x), 0.3)), expected)


@needs_torchscript
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("is_added", [False, True])
def test_a_scripted_module_that_runs_only_later_keeps_its_own_dropout(is_added):
    scripted, x = torch.jit.script(nn.Dropout()), leaf("cpu", 3, 20)
    model = past_its_first_pass(late=None if is_added else scripted)
    model.late = scripted
    iso.set_batch(model, 0, SAMPLES)
    assert_close(model(x, lambda x: (scripted(x), F.dropout(x, 0.3))[1]), x * scale("", x))


def test_a_layer_whose_forward_a_library_has_replaced(monkeypatch):
    model, x = past_its_first_pass(), leaf("cpu", 3, 20)
    monkeypatch.setattr(nn.Dropout, "forward", lambda _, x: x + 1)
    assert torch.equal(model(x, model.drop), x + 1)


def test_tracing_with_fx_is_still_refused():
    class Drops(nn.Module):
        def forward(self, x):
            return F.dropout(x)

    model = iso.convert(Drops())
    iso.set_batch(model, 0, SAMPLES)
    model(torch.ones(3, 2))
    with pytest.raises(torch.fx.proxy.TraceError):
        torch.fx.symbolic_trace(model)


def test_drop_path_in_a_checkpoint_that_saves_every_result():
    def saving_all():
        return create_selective_checkpoint_contexts(lambda *_, **__: CheckpointPolicy.MUST_SAVE)

    def path(x):
        return (x * torch.rand(3, 1)).sin()

    model, x, gradients = iso.convert(Calls()), leaf("cpu", 3, 20), []
    for function in (
        lambda x: checkpoint(path, x, use_reentrant=False, context_fn=saving_all),
        path,
    ):
        iso.set_batch(model, 0, SAMPLES)
        gradients += torch.autograd.grad(model(x, function).sum(), x)
    assert_close(*gradients)


@torch.library.custom_op("later_passes::drop", mutates_args=())
def custom_dropout(x: torch.Tensor) -> torch.Tensor:
    return F.dropout(x, 0.3)


def scripted(expression):
    return torch.jit.CompilationUnit(f"def call(x):\n    return {expression}\n", 1).call


@torch.jit.ignore
def custom_in_python(x: torch.Tensor) -> torch.Tensor:
    return custom_dropout(x)


@torch.library.custom_op("later_passes::script", mutates_args=())
def script_in_custom(x: torch.Tensor) -> torch.Tensor:
    return scripted("functional_in_python(x)")(x)


HIDDEN = {
    "script": scripted("torch.dropout(x, 0.3, True)"),
    "script, in place": scripted("torch.dropout_(x.clone(), 0.3, True)"),
    "custom operator": custom_dropout,
    "custom operator below a script": scripted("custom_in_python(x)"),
    "custom operator above a script": script_in_custom,
    "torch.ops": lambda x: torch.ops.aten.dropout(x, 0.3, True),
    "overload": lambda x: torch.ops.aten.dropout.default(x, 0.3, True),
    "drop-path in a script": scripted("x * torch.rand([3, 1, 1, 1], device=x.device)"),
    "attention in a script": scripted("F.scaled_dot_product_attention(x, x, x, None, 0.3)"),
    "drop-path, requires_grad": lambda x: torch.rand(3, 1, device=x.device, requires_grad=True),
    "drop-path, layout": lambda x: torch.rand((3, 1), layout=x.layout, device=x.device),
    "drop-path, *shape": lambda x: torch.rand(*(len(x), 1), out=None, device=x.device),
    "script below an unused function": torch.jit.unused(lambda x: HIDDEN["script"](x)),
    "layer-drop path, pin_memory": lambda _: torch.rand([], pin_memory=False),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_a_hidden_call_is_noise_in_any_pass_and_moves_no_mask(name, device):
    """A resumed run makes a first pass at a step where the whole run made a later one."""
    x, results = leaf(device, 3, 2, 4, 8).detach(), []
    for model in (iso.convert(Calls(), seed=0), past_its_first_pass()):
        for _ in range(3):
            iso.set_batch(model, 0, SAMPLES)
            hidden, own = model(x, lambda x: (HIDDEN[name](x), F.dropout(x, 0.3)))
            assert_close(own, x * scale("", x))
            results.append(hidden)
    assert all(torch.equal(result, results[0]) for result in results)
    if "attention" not in name and "path" not in name:
        assert_close(results[0], x * scale("", x, purpose="noise"))


@torch.jit.ignore
def functional_in_python(x: torch.Tensor) -> torch.Tensor:
    return F.dropout(x, 0.3)


@torch.jit.ignore
def builtin_in_python(x: torch.Tensor) -> torch.Tensor:
    return torch.dropout(x, 0.3, True)


@pytest.mark.parametrize("name", ["functional", "builtin"])
def test_python_that_a_script_calls_draws_masks(name):
    x, call = leaf("cpu", 3, 20), scripted(f"{name}_in_python(x)")
    for model in (iso.convert(Calls(), seed=0), past_its_first_pass()):
        for step in range(3):
            iso.set_batch(model, step, SAMPLES)
            assert_close(model(x, call), x * scale("", x, step=step))


def as_in_an_extension(x, p=0.3):
    """Like C++ code, it calls the operator with no function mode and no sign on the stack."""
    with torch._C.DisableTorchFunction():
        return torch.dropout(x, p, True)


@torch.jit.ignore
def script_in_python(x: torch.Tensor) -> torch.Tensor:
    return HIDDEN["script"](x)


class DropsInFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return torch.dropout(x, 0.3, True)


def traced_function(_):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no TorchScript")
    return torch.jit.trace(lambda x: DropsInFunction.apply(x), torch.ones(3, 20), check_trace=False)


def added_layer_in_custom(model):
    model.added = nn.Dropout(0.3)

    @torch.library.custom_op("later_passes::added", mutates_args=())
    def call(x: torch.Tensor) -> torch.Tensor:
        return model.added(x)

    return call


# For each, a function that takes the model and returns the call.
UNCLEAR = {
    "extension": lambda _: as_in_an_extension,
    "options": lambda _: lambda x: torch.rand(3, 1, **{"requires_grad": False}),
    "script below Python": lambda _: scripted("script_in_python(x)"),
    "traced Function": traced_function,
    "added layer": added_layer_in_custom,
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("name", UNCLEAR)
def test_a_first_pass_refuses_what_a_later_one_would_count_differently(name):
    model = iso.convert(Calls(), seed=0)
    call = UNCLEAR[name](model)
    iso.set_batch(model, 0, SAMPLES)
    with pytest.raises(RuntimeError, match="cannot recognize in every pass"):
        model(torch.ones(3, 20), call)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("name", [name for name in UNCLEAR if name != "added layer"])
def test_leave_counts_an_unclear_call_alike_in_all_passes(name):
    model, results = iso.convert(Calls(), seed=0, leave=[""]), []
    call = UNCLEAR[name](model)
    for _ in range(3):
        iso.set_batch(model, 0, SAMPLES)
        results.append(model(torch.ones(3, 20), call))
    assert all(torch.equal(result, results[0]) for result in results)


def test_an_unclear_call_that_drops_nothing():
    model, x = iso.convert(Calls(), seed=0), torch.ones(3, 20)
    iso.set_batch(model, 0, SAMPLES)
    assert torch.equal(model(x, lambda x: as_in_an_extension(x, 0.0)), x)


@needs_torchscript
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_script_that_is_compiled_only_later_raises_once():
    def drop(x):
        return torch.dropout(x, 0.3, True)

    torch.compiler.reset()
    script, x = torch.jit.script(drop), torch.ones(3, 20)
    compiled = torch.compile(lambda t: script(t + 0), backend="aot_eager")
    for model in (past_its_first_pass(), past_its_first_pass()):
        with pytest.raises(RuntimeError, match="run this pass again"):
            model(x, compiled)
        iso.set_batch(model, 0, SAMPLES)
        assert_close(model(x, compiled), scale("", x))


def test_the_remedies_for_an_unclear_call():
    @torch.library.custom_op("later_passes::extension", mutates_args=())
    def operator(x: torch.Tensor) -> torch.Tensor:
        return as_in_an_extension(x)

    x, left = torch.ones(3, 20), iso.convert(Calls(), seed=0, leave=[""])
    iso.set_batch(left, 0, SAMPLES)
    assert_close(left(x, as_in_an_extension), scale("", x, purpose="noise"))
    for model in (iso.convert(Calls(), seed=0), past_its_first_pass()):
        call = added_layer_in_custom(model)
        iso.convert(model)
        for _ in range(2):
            iso.set_batch(model, 0, SAMPLES)
            assert_close(model(x, call), scale("added", x))
        assert_close(model(x, operator), scale("", x, purpose="noise"))


@torch.library.custom_op("later_passes::builtin", mutates_args=())
def custom_builtin(x: torch.Tensor) -> torch.Tensor:
    return torch.dropout(x, 0.3, True)


@pytest.mark.parametrize("name", ["drop", "builtin"])
def test_a_custom_operator_that_a_script_calls_draws_masks(name):
    x, call = torch.ones(3, 20), scripted(f"torch.ops.later_passes.{name}(x)")
    for model in (iso.convert(Calls(), seed=0), past_its_first_pass()):
        iso.set_batch(model, 0, SAMPLES)
        assert_close(model(x, call), scale("", x))


@needs_torchscript
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("is_added", [False, True])
def test_python_that_a_late_scripted_module_calls_draws_masks(is_added):
    class CallsPython(nn.Module):
        def forward(self, x):
            return builtin_in_python(x)

    late, x = torch.jit.script(CallsPython()), leaf("cpu", 3, 20)
    model = past_its_first_pass(late=None if is_added else late)
    model.late = late
    iso.set_batch(model, 0, SAMPLES)
    assert_close(model(x, late), x * scale("", x))


@needs_torchscript
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("when", ["converted", "added", "reverted"])
def test_a_traced_module_that_has_never_run(when):
    x = torch.full((3, 20), -2.0)
    traced = torch.jit.trace(nn.Softsign(), x, check_trace=False)
    model = past_its_first_pass(traced=traced if when == "converted" else None)
    model.traced = traced
    if when == "reverted":
        iso.revert(model)
    else:
        iso.set_batch(model, 0, SAMPLES)
    assert_close(model(x, traced), x / 3)


def test_a_model_within_a_custom_operator_draws_masks():
    model, x = past_its_first_pass(), torch.ones(3, 20)

    @torch.library.custom_op("later_passes::model", mutates_args=())
    def whole(x: torch.Tensor) -> torch.Tensor:
        return model(x, DROPOUTS["builtin"])

    assert_close(whole(x), scale("", x))


def test_a_mode_around_the_model_cannot_replace_its_dropout():
    class NoDropout(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return args[0] if func is F.dropout else func(*args, **(kwargs or {}))

    model, x = past_its_first_pass(), leaf("cpu", 3, 20)
    with NoDropout():
        y = model(x, model.drop)
    assert_close(y, x * scale("drop", x))


@pytest.mark.parametrize("name", ["functional", "isodrop's"])
def test_a_whole_graph_that_is_compiled_only_later_raises_once(name):
    torch.compiler.reset()
    model, x = past_its_first_pass(), leaf("cpu", 3, 20)
    compiled = torch.compile(DROPOUTS[name], backend="aot_eager", fullgraph=True)
    with pytest.raises(torch._dynamo.exc.Unsupported):
        model(x, compiled)
    assert_close(model(x, compiled), x * scale("", x))


@pytest.mark.parametrize("name", ["functional", "isodrop's", "checkpoint"])
def test_a_function_that_is_compiled_only_later(name):
    torch.compiler.reset()
    model, x = past_its_first_pass(), leaf("cpu", 3, 20)
    compiled = torch.compile(lambda t: DROPOUTS[name](t + 0), backend="aot_eager")
    for draw in range(3):
        assert_close(model(x, compiled), x * scale("", x, draw=draw))


def test_a_function_that_was_compiled_before_it_ran_in_the_model():
    torch.compiler.reset()
    model, x = past_its_first_pass(), leaf("cpu", 3, 20)
    compiled = torch.compile(lambda t: F.dropout(t + 0, 0.3), backend="aot_eager")
    compiled(x)
    for draw in range(2):
        assert_close(model(x, compiled), x * scale("", x, draw=draw))


@pytest.mark.parametrize("part", ["model", "layer"])
def test_compiling_after_eager_passes_happens_once(part):
    torch.compiler.reset()
    model, x, graphs = past_its_first_pass(), leaf("cpu", 3, 20), []
    compiled = model if part == "model" else model.drop
    compiled.compile(backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    for step in range(4):
        iso.set_batch(model, step, SAMPLES)
        assert_close(model(x, model.drop), x * scale("drop", x, step=step))
    assert len(graphs) == 1


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_operators_of_higher_order():
    torch.compiler.reset()
    model, x = past_its_first_pass(), leaf("cpu", 3, 1, 4, 8).detach()
    y = model(x, lambda x: model.drop(flex_attention(x, x, x)))
    assert_close(y, F.scaled_dot_product_attention(x, x, x) * scale("drop", x))


def test_attention_with_a_causal_bias_that_comes_only_later(device):
    """PyTorch sends it past its usual operator on a GPU. That is an error once, and never wrong."""

    def attend(x):
        return F.scaled_dot_product_attention(x[:, :, 4:], x, x, causal_lower_right(4, 8), 0.3)

    x = leaf(device, 3, 2, 8, 16).detach().half()
    model, fresh = past_its_first_pass(), iso.convert(Calls(), seed=0)
    iso.set_batch(fresh, 0, SAMPLES)
    if x.is_cuda:
        with pytest.raises(RuntimeError, match="run this pass again"):
            model(x, attend)
        iso.set_batch(model, 0, SAMPLES)
    assert_close(model(x, attend), fresh(x, attend))
