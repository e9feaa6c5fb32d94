"""Programs that would get wrong masks with no sign of it: each gets an error, and a way out."""

import contextlib
import copy
import sys
import types

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import isodrop.torch as iso
from converted import SAMPLES, Calls
from model_reference import factors, keep
from support import leaf

X = torch.ones(3, 9)

# ---- Gradient caching


def encoders():
    return iso.convert(nn.ModuleDict({"query": Calls(F.dropout), "fixed": Calls(torch.sin)}))


CALLERS = {
    "model": lambda: (model := iso.convert(Calls(nn.Dropout())), model),
    "sequential": lambda: (model := iso.convert(nn.Sequential(nn.Dropout())), model),
    "part": lambda: (model := encoders(), model.query),
    "compiled part": lambda: (
        model := encoders(),
        torch.compile(model.query, backend="aot_eager", fullgraph=True),
    ),
    "compiled": lambda: (
        model := iso.convert(Calls(F.dropout)),
        torch.compile(model, backend="aot_eager", fullgraph=True),
    ),
}


@pytest.mark.parametrize("without_gradients", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("caller", CALLERS)
def test_gradient_caching(caller, without_gradients, device):
    (model, call), chunks = CALLERS[caller](), leaf(device, 2, 3, 9)
    iso.set_batch(model, 0, SAMPLES)
    with torch.random.fork_rng([]), without_gradients():
        cached = [call(chunk.detach()) for chunk in chunks]
    with pytest.raises(RuntimeError, match="call set_batch before each pass"):
        call(chunks[0].clone())
    iso.set_batch(model, 0, SAMPLES)
    assert_close([call(chunk) for chunk in chunks], cached)


@pytest.mark.parametrize("caller", CALLERS)
def test_other_second_passes_get_new_masks(caller):
    model, call = CALLERS[caller]()
    name = {"model": "function", "sequential": "0", "compiled": ""}.get(caller, "query")
    for first, second, x in [(False, True, 2 * X), (True, False, X), (False, False, X)]:
        iso.set_batch(model, 0, SAMPLES)
        with torch.set_grad_enabled(first):
            call(X)
        with torch.set_grad_enabled(second):
            assert_close(call(x), x * factors(name, SAMPLES, (9,), 0.5, draw=1))


def test_gradient_caching_of_large_chunks_after_other_passes():
    model, chunks = iso.convert(nn.Dropout()), torch.arange(9 * 3e5).view(9, 3, -1)
    iso.set_batch(model, 0, SAMPLES)
    with torch.no_grad():
        for chunk in chunks:
            model(chunk)
    with pytest.raises(RuntimeError, match="call set_batch before each pass"):
        list(map(model, chunks[5:]))


def test_equal_inputs_for_another_branch():
    model = Calls(lambda x, branch: model.branches[branch](x))
    model.branches = nn.ModuleList([nn.Dropout(), nn.Dropout()])
    iso.set_batch(iso.convert(model), 0, SAMPLES)
    with torch.no_grad():
        model(X, 0)
    assert torch.equal(model(X, 1) != 0, keep("branches.1", SAMPLES, (9,), 0.5))


def test_other_inputs_in_an_object():
    model = iso.convert(Calls(lambda batch: F.dropout(batch.x)))
    iso.set_batch(model, 0, SAMPLES)
    with torch.no_grad():
        model(types.SimpleNamespace(x=2 * X))
    y = model(types.SimpleNamespace(x=X))
    assert torch.equal(y != 0, keep("", SAMPLES, (9,), 0.5, draw=1))


def test_a_part_that_draws_nothing_may_run_again():
    model = encoders()
    iso.set_batch(model, 0, SAMPLES)
    with torch.no_grad():
        model.query(model.fixed(X))
    assert torch.equal(model.fixed(X), X.sin())


@pytest.mark.parametrize("kind", ["recycling", "checkpoint"])
def test_a_model_may_repeat_its_own_parts(kind):
    def twice(x):
        with torch.no_grad() if kind == "recycling" else contextlib.nullcontext():
            checkpoint(drop, x, use_reentrant=kind == "checkpoint")
        return drop(x)

    model, drop = Calls(twice), nn.Dropout()
    model.drop = drop
    iso.set_batch(iso.convert(model), 0, SAMPLES)
    y = (model if kind == "recycling" else twice)(leaf("cpu", 3, 9))
    assert torch.equal(y != 0, keep("drop", SAMPLES, (9,), 0.5, draw=1))


# ---- Two models with no seed

TWINS = "converted with no seed are in use side by side"


def step(model):
    iso.set_batch(model, 0, SAMPLES)
    return model(X)


def filled(model, **seed):
    with iso.initializing(iso.convert(model, **seed)):
        for parameter in model.parameters():
            nn.init.normal_(parameter)
    return model


def test_equal_weights():
    first, _second = filled(nn.Linear(9, 9)), filled(nn.Linear(9, 9))
    with pytest.raises(ValueError, match=TWINS):
        iso.set_batch(first, 0, SAMPLES)


def test_a_teacher_with_the_weights_of_its_student():
    teacher, student = filled(nn.Linear(9, 9)).eval(), filled(nn.Linear(9, 9))
    teacher(X)
    with pytest.raises(ValueError, match=TWINS):
        step(student)


def test_a_teacher_that_shares_only_masks_which_it_no_longer_draws():
    step(teacher := iso.convert(nn.Dropout()))
    student = iso.convert(nn.Dropout())
    for _ in range(2):
        assert torch.equal(step(student) != 0, keep("", SAMPLES, (9,), 0.5))
        assert teacher.eval()(X).all()


@pytest.mark.parametrize("other", [lambda _: iso.convert(nn.Dropout()), copy.deepcopy])
def test_equal_masks(other):
    first = iso.convert(nn.Dropout())
    second = other(first)
    for model in (first, second):
        iso.set_batch(model, 0, SAMPLES)
    first(X)
    with pytest.raises(ValueError, match=TWINS):
        second(X)


def test_a_model_that_replaces_another():
    kept = []
    for _ in range(3):
        kept.append(model := filled(nn.Sequential(nn.Linear(9, 9), nn.Dropout())))
        for _ in range(2):
            assert torch.equal(step(model) != 0, keep("1", SAMPLES, (9,), 0.5))
    assert_close(*[model.eval()(X) for model in kept[:2]])


def test_models_that_may_run_side_by_side():
    def build(**seed):
        return filled(nn.Sequential(nn.Linear(9, 9), nn.Dropout()), **seed)

    model, equal = build(), build(seed=0)
    other_names = filled(Calls(nn.Sequential(nn.Linear(9, 9), nn.Dropout())))
    average = copy.deepcopy(model).eval()
    for _ in range(2):
        assert torch.equal(step(model), step(equal))
        assert not torch.equal(step(model), step(other_names))
        assert average(X).all()


# ---- Ctrl-C


def interrupted_at(count, function):
    """Raises KeyboardInterrupt at this call or return of a function, as a signal's handler would.

    Returns the exception, or None if there are not that many.
    """

    def profile(frame, event, argument):
        nonlocal count
        if event in ("call", "c_return") and (count := count - 1) < 0:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        function()
    except KeyboardInterrupt as error:
        return error
    finally:
        sys.setprofile(None)
    return None if count >= 0 else KeyboardInterrupt()  # a destructor has swallowed it


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("kind", ["dropout", "attention"])
def test_an_interrupt_anywhere_leaves_nothing_behind(kind):
    def forward():
        return model(X[:, None]) if kind == "dropout" else model(X, X, X)

    def is_pytorchs_own():
        state = torch.get_rng_state()
        F.dropout(X)
        return not torch.equal(state, torch.get_rng_state())

    layer = nn.Dropout() if kind == "dropout" else nn.MultiheadAttention(9, 1, 0.5)
    model, count = iso.convert(Calls(layer), batch_axis=None, leave=[""]), 0
    iso.set_batch(model, 0, SAMPLES)
    expected = forward()
    iso.set_batch(model, 0, SAMPLES)
    while error := interrupted_at(count := count + 1, forward):
        assert is_pytorchs_own(), count
        del error  # its traceback may have held PyTorch's own clean-up back
        assert is_pytorchs_own(), count
        iso.set_batch(model, 0, SAMPLES)
        assert_close(forward(), expected)
        assert torch.overrides._get_current_function_mode_stack() == []
        iso.set_batch(model, 0, SAMPLES)
    assert count > 100
