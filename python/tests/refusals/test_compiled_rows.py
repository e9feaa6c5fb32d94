"""Compiled code refuses rows that are not grouped by sample, with no eager pass before it."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import isodrop.torch as iso
from converted import Calls

X = torch.arange(96.0).view(4, 8, 3).sin()


def by_sorting(x):
    order = x[:, 0, 0].argsort()
    return F.dropout(x[order])[order.argsort()]


def sorted_and_picked(x):
    order = x[:, 0, 0].argsort()
    with iso.picked(order, x.shape[0]):
        return F.dropout(x[order])[order.argsort()]


def two_views(x):
    return sum(F.dropout(torch.cat([x, x]).sin()).chunk(2))


def sequence_first(x):
    return F.dropout(x.transpose(0, 1) * 2).transpose(0, 1)


def two_axes(x):
    return sequence_first(x) + F.dropout(x[:, :, None]).sum(2)


# Each with what its error says, and the options that make it right.
FAULTS = {
    "two views": (two_views, "not grouped", {"stacked": [""]}),
    "in a checkpoint": (
        lambda x: checkpoint(two_views, x * 2, use_reentrant=False),
        "not grouped",
        {"stacked": [""]},
    ),
    "sorted": (by_sorting, "not grouped", None),
    "sequence first": (sequence_first, "on axis 1", {"batch_axis": 1}),
    "two axes": (two_axes, "on axis 1", {"batch_axis": {"": {3: 1}}}),
    "table": (
        lambda x: x * F.dropout(torch.ones(8, 3)),
        "has no batch|elsewhere",
        {"batch_axis": None},
    ),
    "noise": (lambda x: x + torch.randn(8, 3), "has them elsewhere", {"batch_axis": None}),
}
HONEST = {
    "fold": lambda x: F.dropout(x.flatten(0, 1) @ torch.ones(3, 3)).view_as(x),
    "copied fold": lambda x: F.dropout(x.transpose(1, 2).reshape(-1, 8)).view_as(x),
    "noise": lambda x: (x.flatten(0, 1) + torch.randn(8 * x.shape[0], 3)).view_as(x),
    "picked": sorted_and_picked,
}


def compiled(function, **options):
    torch.compiler.reset()
    model = iso.convert(Calls(function), seed=0, **options)
    return torch.compile(model, backend="eager", fullgraph=True)


def train(model, rows):
    iso.set_batch(model, 0, rows)
    return model(X[rows])


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_refused_and_its_remedy_works(name):
    function, text, remedy = FAULTS[name]
    with pytest.raises(Exception, match=text):
        train(compiled(function), [0, 1, 2, 3])
    if remedy:
        whole = train(iso.convert(Calls(function), seed=0, **remedy), [0, 1, 2, 3])
        assert_close(train(compiled(function, **remedy), [3, 1]), whole[[3, 1]])


@pytest.mark.parametrize("name", HONEST)
def test_honest_rows_are_not_refused_and_tie_the_code_to_no_size(name):
    model, whole = compiled(HONEST[name]), train(iso.convert(Calls(HONEST[name]), 0), [0, 1, 2, 3])
    for rows, stance in [
        ([0, 1, 2, 3], "default"),
        ([3, 1], "default"),
        ([2, 0, 1], "fail_on_recompile"),
    ]:
        with torch.compiler.set_stance(stance):
            assert_close(train(model, rows), whole[rows])


def test_a_compiled_layer_learns_from_the_eager_pass_around_it():
    torch.compiler.reset()
    layer = torch.compile(nn.Sequential(nn.Dropout()), backend="eager", fullgraph=True)
    model = Calls(lambda x: layer(torch.cat([x, x])))
    model.layer = layer
    with pytest.raises(Exception, match=r"'layer\.0' .* not grouped"):
        train(iso.convert(model, seed=0), [0, 1, 2, 3])
