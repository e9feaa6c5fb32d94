"""convert and set_batch on small modules, against the manual's formula."""

import copy
import functools
import inspect
import io
import pickle
import threading

import numpy as np
import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import isodrop
import isodrop.torch as iso
import model_reference
import reference
from converted import SAMPLES, Calls, run
from model_reference import factors, keep
from support import leaf


def test_pinned_masks(device):
    """Users' runs depend on these bits."""
    model = nn.Sequential(nn.Identity(), nn.Dropout(0.5))
    y = run(model, torch.ones(3, 2, 2, 8, device=device), seed=42, step=7)
    assert torch.equal(y.cpu() != 0, keep("1", SAMPLES, (2, 2, 8), 0.5, seed=42, step=7))
    assert model_reference.key("mask", 42, "1").seed == 0xDD5F8C137E3561FD
    assert np.packbits(y.cpu().numpy() != 0).tobytes().hex() == "3a5562ae1b4b7d588f4afad5"


def test_samples_share_no_index():
    """Among a million samples, two elements meet only in a tensor of over 2**46 elements."""

    def smallest(difference, size, lengths):
        sizes = [(size * (np.abs(difference) + 1.0)).min()]
        if lengths:
            rest, digit = np.divmod(difference, lengths[0])
            sizes.append(smallest(rest, size * (digit + 1.0), lengths[1:]))
            sizes.append(smallest(rest + 1, size * (lengths[0] - digit + 1.0), lengths[1:]))
        return min(sizes)

    apart = np.arange(1, 2**20, dtype=np.uint64)
    distance = apart * np.uint64(model_reference.SAMPLE_STRIDE)
    for difference in (distance, -distance):
        near = difference < model_reference.SAMPLE_STRIDE
        difference = difference[near].astype(np.int64)
        assert smallest(difference, apart[near] + 1.0, [1070208, 529129, 2065]) > 2**46


@pytest.mark.parametrize("inner", [(), (5,), (2, 5), (2, 3, 5), (2, 2, 3, 5), (2070, 1, 2)])
def test_every_rank(inner, device):
    x = leaf(device, 3, *inner)
    y = run(nn.Dropout(0.3), x, step=2**40)
    y.sum().backward()
    scale = factors("", SAMPLES, inner, 0.3, step=2**40).to(device)
    assert_close((y, x.grad), (x * scale, scale))


def test_leading_axes_are_merged_beyond_rank_5():
    y = run(nn.Dropout(0.5), torch.ones(3, 2, 3, 2, 2, 4))
    assert torch.equal(y.flatten(1, 2) != 0, keep("", SAMPLES, (6, 2, 2, 4), 0.5))


def test_axis_too_long():
    with pytest.raises(ValueError, match=r"at most \(529129, 1070208\) long"):
        run(nn.Dropout(), torch.ones(1, 1, 1).expand(3, 2, 1070209))


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("library", [nn, iso])
@pytest.mark.parametrize(
    ("kind", "inner", "drawn"),
    [
        ("Dropout", (4, 5), (4, 5)),
        ("Dropout1d", (9, 2), (9,)),
        ("Dropout2d", (9, 2, 2), (9,)),
        ("Dropout3d", (9, 2, 2, 2), (9,)),
        ("AlphaDropout", (4, 5), (4, 5)),
        ("FeatureAlphaDropout", (9, 2, 2), (9,)),
    ],
)
def test_every_kind(kind, inner, drawn, library, inplace):
    x = leaf("cpu", 3, *inner).detach()
    kept = keep("", SAMPLES, drawn, 0.4).view(3, *drawn, *[1] * (len(inner) - len(drawn)))
    if "Alpha" in kind:
        alpha = 1.7580993408473766
        scale = ((alpha**2 * 0.4 + 1) * 0.6) ** -0.5
        expected = (torch.where(kept, x, -alpha) + alpha * 0.4) * scale
    else:
        expected = x * kept / 0.6
    assert_close(run(getattr(library, kind)(0.4, inplace), x), expected)
    assert "Alpha" in kind or torch.allclose(x, expected) == inplace


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.dropout(x, 0.3),
        lambda x: F.dropout(input=x, training=True, p=0.3),
        lambda x: torch.dropout(x, 0.3, True),
        lambda x: torch.dropout_(x.clone(), p=0.3, train=True),
        lambda x: iso.dropout(x, 0.3),
        lambda x: iso.bias_dropout_add(x - 1, torch.ones(5), x, 0.3) - x,
        lambda x: F.dropout(x.flatten(0, 1), 0.3).view_as(x),
        lambda x: F.dropout(x.flatten(0, 1), 0.3).view_as(x) + F.dropout(x, 0.0) - x,
        lambda x: F.dropout(x.transpose(1, 2).contiguous().transpose(1, 2), 0.3),
    ],
)
def test_functions_folds_and_layouts(function):
    x = leaf("cpu", 3, 4, 5)
    assert_close(run(function, x), x * factors("", SAMPLES, (4, 5), 0.3))


def test_one_sample_without_a_batch_axis():
    y = run(lambda x: F.dropout1d(x[0], 0.5), torch.ones(1, 9, 2), samples=[4])
    assert torch.equal(y[:, 0] != 0, keep("", [4], (9,), 0.5)[0])


def test_keyed_call_keeps_its_key():
    x, key = torch.ones(3, 9), isodrop.Key(1)
    assert torch.equal(run(lambda x: iso.dropout(x, key=key), x), iso.dropout(x, key=key))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: iso.dropout(x, shared_axes=[1]),
        lambda x: iso.bias_dropout_add(x, None, x, shared_axes=[1]),
        lambda x: iso.scaled_dot_product_attention(x, x, x, dropout_p=0.5, shared_axes=[1]),
    ],
)
def test_placement_needs_a_key(function):
    with pytest.raises(TypeError, match="passes shared_axes to isodrop with no key"):
        run(function, torch.ones(3, 2, 4))


def test_each_call_has_its_own_mask():
    model, x = iso.convert(Calls(lambda x: [F.dropout(x), F.dropout(x)])), torch.ones(3, 9)
    for _ in range(2):
        iso.set_batch(model, 1, SAMPLES)
        for draw, y in enumerate(model(x) + model(x)):
            assert torch.equal(y != 0, keep("", SAMPLES, (9,), 0.5, step=1, draw=draw))


def test_earlier_draws():
    model, x = iso.convert(nn.Sequential(nn.Dropout(), nn.Dropout())), torch.ones(3, 9)
    iso.set_batch(model[1], 0, SAMPLES, earlier_draws={"1": 2})
    for draw in (2, 3):
        assert torch.equal(model[1](x) != 0, keep("1", SAMPLES, (9,), 0.5, draw=draw))
    with pytest.raises(ValueError, match="under the name '2'"):
        iso.set_batch(model, 0, SAMPLES, earlier_draws={"2": 1})
    with pytest.raises(ValueError, match="negative"):
        iso.set_batch(model, 0, SAMPLES, earlier_draws={"1": -1})


def test_no_generator_is_touched():
    before = torch.get_rng_state()
    run(nn.Dropout(), torch.ones(3, 9))
    assert torch.equal(torch.get_rng_state(), before)


def test_samples_are_copied():
    model, samples, x = iso.convert(nn.Dropout()), torch.tensor(SAMPLES), leaf("cpu", 3, 9)
    iso.set_batch(model, 0, samples)
    samples.add_(1)
    y = model(x)
    iso.set_batch(model, 1, samples)
    y.sum().backward()
    assert_close(x.grad, factors("", SAMPLES, (9,), 0.5))


def test_empty_batch():
    assert run(nn.Dropout(), torch.ones(0, 4), samples=[]).shape == (0, 4)


def test_sequence_first(device):
    x = leaf(device, 4, 3, 5)
    scale = factors("", SAMPLES, (4, 5), 0.3).transpose(0, 1).to(device)
    assert_close(run(nn.Dropout(0.3), x, batch_axis=1), x * scale)
    y = run(lambda x: iso.bias_dropout_add(x, x[0, 0], x, 0.3), x, batch_axis=1)
    assert_close(y, (x + x[0, 0]) * scale + x)


@pytest.mark.parametrize(("layer", "rest"), [(nn.Dropout1d, (2,)), (nn.Dropout3d, (1, 1, 2))])
def test_channels_of_a_sequence_first_model(layer, rest):
    y = run(layer(0.5), torch.ones(6, 3, *rest), batch_axis=1)
    assert torch.equal(y.flatten(2).all(2), keep("", SAMPLES, (6,), 0.5).T)


def test_batch_axis_by_name():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Parameter(torch.ones(6, 5))
            self.positions, self.head = nn.Sequential(nn.Dropout()), nn.Dropout()

        def forward(self, x):
            return (
                F.dropout(x),
                self.positions(2 * self.table),
                self.head(x[0]),
                F.dropout(self.table),
            )

    results = run(Model(), torch.ones(4, 3, 5), batch_axis={"": 1, "pos*": None, "head": 0})
    expected = [
        keep("", SAMPLES, (4, 5), 0.5).transpose(0, 1),
        keep("positions.0", [0], (6, 5), 0.5)[0],
        keep("head", SAMPLES, (5,), 0.5),
        keep("", [0], (6, 5), 0.5, draw=1)[0],  # a parameter never has a batch axis
    ]
    assert_close([y != 0 for y in results], expected)


@pytest.mark.parametrize("fold", [False, True])
def test_attention(fold, device):
    q, k, v = leaf(device, 3, 2, 4, 8), leaf(device, 3, 2, 5, 8), leaf(device, 3, 2, 5, 6)

    def attend(*tensors):
        q, k, v = (t.flatten(0, 1) if fold else t for t in tensors)
        return F.scaled_dot_product_attention(q, key=k, value=v, dropout_p=0.3, scale=0.5)

    weights = (q @ k.mT / 2).softmax(-1) * factors("", SAMPLES, (2, 4, 5), 0.3).to(device)
    assert_close(run(attend, q, k, v).view(3, 2, 4, 6), weights @ v)


@pytest.mark.parametrize("batch_first", [False, True])
def test_multihead_attention(batch_first):
    layer = nn.MultiheadAttention(8, 2, dropout=0.3, batch_first=batch_first)
    x = leaf("cpu", 3, 4, 8) if batch_first else leaf("cpu", 4, 3, 8)
    weights = layer.eval()(x, x, x, average_attn_weights=False)[1]
    y, dropped = run(layer.train(), x, x, x, None, True, None, False)
    assert_close(dropped, weights * factors("", SAMPLES, (2, 4, 4), 0.3))
    assert_close(run(layer, x, x, x, None, False)[0], y)


def test_transformer_knows_its_batch_axis():
    options = {"d_model": 8, "nhead": 2, "num_encoder_layers": 1, "num_decoder_layers": 1}
    first = nn.Transformer(**options, dim_feedforward=8, batch_first=True)
    with pytest.warns(UserWarning, match="nested"):
        second = nn.Transformer(**options, dim_feedforward=8)
    second.load_state_dict(first.state_dict())
    x = leaf("cpu", 3, 6, 8)
    swapped = run(second, x.transpose(0, 1), x.transpose(0, 1))
    assert_close(swapped.transpose(0, 1), run(first, x, x))


def test_drop_path(device):
    def draw(x):
        return (
            x.new_empty(3, 1, 1).bernoulli_(0.75),
            torch.rand((3, 1), dtype=x.dtype, device=x.device),
            torch.rand([]),
        )

    for step in range(4):
        kept, uniform, shared = run(draw, torch.ones(3, device=device), step=step)
        assert torch.equal(kept.cpu().flatten() == 1, keep("", SAMPLES, (), 0.25, step=step))
        for actual, samples, number in ((uniform, SAMPLES, 1), (shared, [0], 2)):
            words = model_reference.words("", samples, (), step=step, draw=number)
            assert actual.flatten().tolist() == list((words >> 8) / 2**24)


def test_stochastic_depth_of_a_whole_batch():
    torchvision = pytest.importorskip("torchvision")
    layer = torchvision.ops.StochasticDepth(0.5, "batch")
    for step in range(6):
        expected = factors("", [0], (), 0.5, step=step)
        for samples in (SAMPLES, [7]):
            y = run(layer, torch.ones(len(samples), 1), samples=samples, step=step)
            assert (y == expected).all()


def test_training_needs_set_batch():
    model = iso.convert(nn.Sequential(nn.Dropout()))
    with pytest.raises(RuntimeError, match=r"module '0' needs .* isodrop.torch.set_batch"):
        model(torch.ones(3, 4))
    assert torch.overrides._get_current_function_mode_stack() == []
    assert model.eval()(torch.ones(3, 4)).all()


@pytest.mark.parametrize("rows", [1, 4, 6])
def test_batch_must_fit(rows):
    with pytest.raises(ValueError, match=f"named 3 samples, but the model got a batch of {rows}"):
        run(nn.Sequential(nn.Dropout()), torch.ones(rows, 3))


def test_tensor_must_fit():
    with pytest.raises(ValueError, match=r"with 4 on its batch axis.*batch_axis=\{'': 1\}"):
        run(lambda x: F.dropout(x.T), torch.ones(3, 4))


@pytest.mark.parametrize(
    ("step", "samples", "error", "text"),
    [
        (-1, [0], ValueError, "step"),
        (2**63, [0], ValueError, "step"),
        (0.5, [0], TypeError, "integer"),
        (0, 4, TypeError, "samples"),
        (0, [0.5], TypeError, "samples"),
        (0, [-1], ValueError, "negative"),
        (0, [5, 5], ValueError, "5 appears more than once"),
        (0, torch.tensor([1, 7, 2, 7]), ValueError, "7 appears more than once"),
        (0, torch.zeros(2), TypeError, "int64"),
        (0, torch.zeros(2, 2, dtype=torch.int64), TypeError, "one axis"),
    ],
)
def test_bad_batch(step, samples, error, text):
    with pytest.raises(error, match=text):
        iso.set_batch(iso.convert(nn.Dropout()), step, samples)


def test_bad_conversions():
    model = nn.Sequential(nn.Dropout(), nn.Dropout())
    with pytest.raises(ValueError, match="not converted"):
        iso.set_batch(model, 0, [0])
    with pytest.raises(ValueError, match="seed"):
        iso.convert(model, seed=-1)
    with pytest.raises(ValueError, match="no module's name matches 'head'"):
        iso.convert(model, batch_axis={"head": 0})
    assert type(model[0]) is nn.Dropout
    twins = nn.Sequential(iso.convert(nn.Dropout()), iso.convert(nn.Dropout()))
    with pytest.raises(ValueError, match="would share their masks"):
        iso.set_batch(twins, 0, [0])


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    return torch.load(file, weights_only=False)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, saved_and_loaded, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_copies_are_converted_and_apart(duplicate):
    model, x = nn.Sequential(Calls(F.dropout), nn.BatchNorm1d(9)), torch.ones(3, 9)
    names = list(model.state_dict())
    iso.set_batch(iso.convert(model, seed=8), 1, SAMPLES)
    twin = duplicate(model)
    assert list(twin.state_dict()) == names
    with pytest.raises(RuntimeError, match="needs to know the step"):
        twin(x)
    iso.set_batch(twin, 2, SAMPLES)
    for step, each in ((1, model), (2, twin)):
        assert torch.equal(each[0](x) != 0, keep("0", SAMPLES, (9,), 0.5, seed=8, step=step))


@pytest.mark.parametrize("duplicate", [lambda model: model, copy.deepcopy, saved_and_loaded])
def test_graph_module(duplicate):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.drop = nn.Dropout()

        def forward(self, x):
            return self.drop(x), F.dropout(x)

    model = duplicate(iso.convert(torch.fx.symbolic_trace(Model())))
    model.recompile()
    iso.set_batch(model, 0, SAMPLES)
    for name, y in zip(("drop", ""), model(torch.ones(3, 9)), strict=True):
        assert torch.equal(y != 0, keep(name, SAMPLES, (9,), 0.5))


@pytest.mark.parametrize("compiled", [False, True])
def test_forward_replaced_on_the_instance(compiled):
    """As Accelerate does for a device map, before a user can convert."""
    model, x = nn.Sequential(nn.Dropout()), torch.ones(3, 9)
    patch = model[0].forward = functools.partial(nn.Dropout.forward, model[0])
    twin = saved_and_loaded(iso.convert(iso.convert(model, seed=1), seed=0))
    twin = torch.compile(twin, backend="eager", fullgraph=True) if compiled else twin
    iso.set_batch(twin, 0, SAMPLES)
    assert torch.equal(twin(x) != 0, keep("0", SAMPLES, (9,), 0.5))
    assert twin.eval()(x).all()
    assert iso.revert(model)[0].forward is patch


def test_function_transforms():
    model, x = iso.convert(nn.Sequential(nn.Dropout())), torch.ones(3, 3)
    iso.set_batch(model, 0, SAMPLES)
    assert_close(torch.func.grad(lambda x: model(x).sum())(x), factors("0", SAMPLES, (3,), 0.5))
    with pytest.raises(RuntimeError, match="vmap, whose members would share"):
        torch.func.vmap(model, randomness="different")(x)


def test_nested_tensors_are_refused():
    x = torch.nested.nested_tensor([torch.ones(2, 3)] * 3, layout=torch.jagged)
    with pytest.raises(TypeError, match="pad the batch"):
        run(nn.Dropout(), x)


def test_training_after_inference_mode(device):
    model, x = iso.convert(nn.Dropout()), leaf(device, 3, 9)
    with torch.inference_mode():
        iso.set_batch(model, 0, SAMPLES)
        model(x)
    iso.set_batch(model, 1, SAMPLES)
    model(x).sum().backward()
    assert_close(x.grad.cpu(), factors("", SAMPLES, (9,), 0.5, step=1))


def test_eval_mode_exports_as_the_original():
    def build():
        return nn.Sequential(Calls(torch.sin), nn.Dropout()).eval()

    model, x = iso.convert(build()), torch.ones(3, 4)
    for strict in (False, True):
        graphs = [torch.export.export(m, (x,), strict=strict).graph for m in (model, build())]
        assert [n.target for n in graphs[0].nodes] == [n.target for n in graphs[1].nodes]
    layers = iso.convert(nn.Sequential(nn.Tanh(), nn.Dropout()).eval())
    assert torch.equal(torch.fx.symbolic_trace(layers)(x), x.tanh())


def test_class_looks_the_same_and_reverts():
    layer = iso.convert(iso.convert(nn.MultiheadAttention(8, 2), seed=1))
    assert isinstance(layer, nn.MultiheadAttention)
    assert str(type(layer)) == str(nn.MultiheadAttention)
    assert "key_padding_mask" in inspect.signature(layer.forward).parameters
    assert type(iso.revert(layer)) is nn.MultiheadAttention
    assert b"isodrop" not in pickle.dumps(layer)


def test_wrappers_are_no_part_of_a_name():
    from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

    layer = torch.compile(nn.Sequential(nn.Dropout()), backend="eager")
    y = run(nn.Sequential(checkpoint_wrapper(layer)), torch.ones(3, 9))
    assert torch.equal(y != 0, keep("0.0", SAMPLES, (9,), 0.5))


def test_layers_keep_their_class_and_later_passes_need_no_mode():
    depths = []

    def note(*_):
        depths.append(len(torch.overrides._get_current_function_mode_stack()))

    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), Calls(Calls(Calls(nn.Tanh()))))
    model[0].register_forward_hook(note)
    model[2].function.function.function.register_forward_hook(note)
    run(model, torch.ones(3, 4))
    assert type(model[0]) is nn.Linear
    assert depths == [1, 1, 0, 0]


def test_a_wrapper_that_hands_on_the_attributes_that_are_set():
    class Wrapper(nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.add_module("inner", inner)

        def __setattr__(self, name, value):
            setattr(self.inner, name, value)

        def forward(self, x):
            return F.dropout(self.inner(x), 0.5)

    model, x = iso.convert(Wrapper(nn.Softsign()), seed=0), torch.ones(3, 9)
    iso.set_batch(model, 0, SAMPLES)
    assert torch.equal(model(x), factors("", SAMPLES, (9,), 0.5) / 2)
    assert [type(module) for module in iso.revert(model).modules()] == [Wrapper, nn.Softsign]


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_dropout_of_a_scripted_part_is_noise():
    """TorchScript changes its operators after a few passes."""
    model = iso.convert(nn.Sequential(nn.Dropout(), torch.jit.script(nn.Dropout())))
    assert iso.audit(model, torch.ones(3, 9)) == []
    key, place = model_reference.key("noise", 0, ""), model_reference.place(SAMPLES, (9,))
    scale = (
        factors("0", SAMPLES, (9,), 0.5)
        * 2
        * torch.tensor(reference.keep(key, (3, 9), 0.5, **place))
    )
    for _ in range(5):
        iso.set_batch(model, 0, SAMPLES)
        y = model(x := leaf("cpu", 3, 9))
        y.sum().backward()
        assert_close((y, x.grad), (x * scale, scale))


def test_other_threads_are_left_alone():
    def elsewhere(x):
        thread = threading.Thread(target=lambda: F.dropout(torch.ones(7)))
        thread.start()
        thread.join()
        return F.dropout(x)

    y = run(elsewhere, torch.ones(3, 9), leave=[""])
    assert torch.equal(y != 0, keep("", SAMPLES, (9,), 0.5))


def drawing_every_way(x):
    functions = [F.dropout, F.dropout1d, F.dropout2d, F.dropout3d]
    functions += [F.alpha_dropout, F.feature_alpha_dropout]
    functions += [iso.dropout, iso.dropout1d, iso.alpha_dropout]
    for name in ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"):
        functions += [getattr(torch, name), getattr(torch, name + "_")]
    inputs = {F.dropout2d: x[..., None], F.dropout3d: x[..., None, None]}
    return (
        [function(inputs.get(function, x).clone(), 0.5, True) for function in functions],
        F.scaled_dot_product_attention(x, x, x, dropout_p=0.5),
        iso.scaled_dot_product_attention(x, x, x, dropout_p=0.5),
        iso.bias_dropout_add(x, None, x),
        x.new_empty(3, 1, 1).bernoulli_(0.5),
        torch.rand((3, 1, 1), dtype=x.dtype, device=x.device),
        torch.rand([]),
    )


def test_compiled_code_reaches_every_function():
    torch.compiler.reset()
    model, x = iso.convert(Calls(drawing_every_way)), leaf("cpu", 3, 9, 2)
    compiled, before = torch.compile(model, backend="eager", fullgraph=True), torch.get_rng_state()
    iso.set_batch(model, 0, SAMPLES)
    assert_close(compiled(x), run(drawing_every_way, x))
    assert torch.equal(torch.get_rng_state(), before)


def test_nested_compile_region():
    class Block(nn.Module):
        @torch.compiler.nested_compile_region
        def forward(self, x):
            return F.dropout(x, 0.3)

    model, x = iso.convert(nn.Sequential(Block(), Block())), leaf("cpu", 3, 9)
    iso.set_batch(model, 0, SAMPLES)
    y = torch.compile(model, backend="aot_eager", fullgraph=True)(x)
    y.sum().backward()
    scale = factors("0", SAMPLES, (9,), 0.3) * factors("1", SAMPLES, (9,), 0.3)
    assert_close((y, x.grad), (x * scale, scale))


def test_compiled_forward_in_a_compiled_model():
    class Block(nn.Module):
        @torch.compile(backend="eager")
        def forward(self, x):
            return F.dropout(x)

    model = torch.compile(iso.convert(nn.Sequential(Block())), backend="eager")
    iso.set_batch(model, 0, SAMPLES)
    assert torch.equal(model(torch.ones(3, 9)) != 0, keep("0", SAMPLES, (9,), 0.5))


def test_a_draw_in_torch_cond():
    def within(x):
        return torch.cond(x.sum() > 0, lambda x: F.dropout(x), lambda x: -x, (x,))

    def before(x):
        return torch.cond(x.sum() > 0, lambda x: x + 0, lambda x: -x, (F.dropout(x),))

    x = torch.ones(3, 40)
    assert torch.equal(run(within, x[:2], samples=[70000, 5]), run(within, x)[[2, 0]])
    with pytest.raises(RuntimeError, match=r"torch\.cond.*draw before it"):
        run(within, x.requires_grad_())
    assert torch.equal(run(before, x) != 0, keep("", SAMPLES, (40,), 0.5))


def test_make_fx_is_refused():
    model = iso.convert(nn.Dropout())
    iso.set_batch(model, 0, SAMPLES)
    with pytest.raises(RuntimeError, match="make_fx would repeat one mask"):
        make_fx(model)(torch.ones(3, 9))


def test_parameter_that_a_checkpoint_detaches():
    """Recomputed, it is a plain tensor, whose 6 rows would pass for a folded batch."""
    weight, x = nn.Parameter(torch.ones(6, 4)), leaf("cpu", 3, 4)
    y = run(lambda x: checkpoint(F.dropout, weight, use_reentrant=True), x)
    with pytest.raises(RuntimeError, match="read it within the checkpoint"):
        y.sum().backward()
    y = run(lambda x: checkpoint(lambda x: x[0] * F.dropout(weight), x, use_reentrant=True), x)
    y.sum().backward()
    assert_close(weight.grad, x[0] * factors("", [0], (6, 4), 0.5)[0])
