"""audit names what convert does not reach."""

import random
import threading

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import isodrop.torch as iso
from converted import Calls
from model_reference import keep


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.drop, self.norm, self.leak = nn.Dropout(), nn.BatchNorm1d(4), nn.RReLU()
        self.seeded = Calls(lambda x: x + torch.rand(x.shape, generator=torch.Generator()).to(x))

    def forward(self, x):
        x = self.leak(self.norm(self.drop(x))) + torch.randn_like(x)
        return self.seeded(x) * np.random.rand() * random.random()


@pytest.mark.parametrize("leave", [[], [""]])
def test_each_operation_is_named_with_its_module(leave, device):
    model = iso.convert(nn.Sequential(Noisy()).to(device), leave=leave)
    findings = iso.audit(model, torch.ones(3, 4, device=device))
    assert findings == [("0.seeded", "aten.rand"), ("0", "random"), ("0", "numpy.random")]


def test_a_model_in_eval_mode_is_refused():
    with pytest.raises(ValueError, match=r"call train\(\)"):
        iso.audit(iso.convert(Noisy()).eval(), torch.ones(3, 4))


def test_training_still_refuses_what_it_has_listed():
    model, x = iso.convert(Calls(lambda x: F.dropout(torch.cat([x, x])))), torch.ones(3, 4)
    assert iso.audit(model, x)
    iso.set_batch(model, 0, range(3))
    with pytest.raises(RuntimeError, match="not grouped"):
        model(x)


def test_unconverted_layers_are_listed():
    model, x = nn.Sequential(nn.Dropout(), iso.Dropout(), nn.Dropout(0)), torch.ones(3, 4)
    assert [finding.module for finding in iso.audit(model, x)] == ["0", "1"]
    assert iso.audit(torch.compile(iso.convert(model)), x) == []


def test_it_leaves_no_trace():
    def generators():
        return torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()

    model, x = iso.convert(Noisy()), torch.ones(3, 4)
    iso.set_batch(model, 2, [7, 8, 9])
    before = generators()
    iso.audit(model, x[:2])
    assert generators() == before
    assert model.norm.num_batches_tracked == 0
    assert not model._forward_hooks
    assert torch.equal(model.drop(x) != 0, keep("drop", [7, 8, 9], (4,), 0.5, step=2))


def test_buffers_that_forward_replaces_are_put_back():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.length, self.head = 1, None
            self.register_buffer("absent", None)
            for name in ("assigned", "moved", "resized"):
                self.register_buffer(name, torch.ones(1))

        def forward(self, x):
            self.length, self.absent, self.assigned = 4, x[0], self.assigned + x[0]
            self.moved.data = x[0] + 1
            self.resized.resize_(4).zero_()
            self.register_buffer("new", x)
            self.head = nn.Identity()

    model = iso.convert(nn.Sequential(Model()))
    before = dict(model.named_buffers())
    iso.audit(model, torch.ones(3, 4))
    assert [(name, id(b)) for name, b in model.named_buffers()] == [
        (name, id(b)) for name, b in before.items()
    ]
    assert [buffer.tolist() for buffer in before.values()] == [[1.0]] * 3
    assert (model[0].length, model[0].absent) == (1, None)
    assert isinstance(model[0].head, nn.Identity)


class Positions(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.shared, self.folded = nn.Embedding(6, 4), nn.Dropout(), nn.Dropout()

    def forward(self, x):
        table = self.shared(self.table(torch.arange(6)))
        return self.folded((x + table).flatten(0, 1))


def test_a_table_that_passes_for_a_folded_batch_is_listed():
    x = torch.ones(3, 6, 4)
    (finding,) = iso.audit(iso.convert(Positions()), x)
    assert finding.module == "shared"
    assert "batch_axis" in finding.operation
    assert iso.audit(iso.convert(Positions(), batch_axis={"shared": None}), x) == []


def test_a_sequence_that_passes_for_a_folded_batch_is_listed():
    class SequenceFirst(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(nn.Linear(4, 4), nn.Dropout())

        def forward(self, x):
            return self.body(x.transpose(0, 1))

    x = torch.ones(3, 6, 4)
    (finding,) = iso.audit(iso.convert(SequenceFirst()), x)
    assert finding.module == "body.1"
    assert "batch on axis 1" in finding.operation
    assert iso.audit(iso.convert(SequenceFirst(), batch_axis={"body": 1}), x) == []


@pytest.mark.parametrize(
    ("rows", "is_listed"),
    [
        (lambda x: x.flatten(0, 1)[torch.arange(6) * 2], True),  # as routed to an expert
        (lambda x: x.flatten(0, 1).index_select(0, torch.arange(6) * 2), True),
        (lambda x: x[x[..., 0] > 0], True),  # packed
        (lambda x: x.transpose(0, 1).flatten(0, 1), True),
        (lambda x: x[:, torch.arange(2)].flatten(0, 1), False),
        (lambda x: x.transpose(0, 1).sin().transpose(0, 1).flatten(0, 1), False),
    ],
)
def test_rows_that_are_not_grouped_by_sample_are_listed(rows, is_listed):
    model = iso.convert(Calls(lambda x: F.dropout(rows(x) @ torch.ones(4, 5))))
    findings = iso.audit(model, torch.ones(3, 6, 4))
    assert ["not grouped" in operation for _, operation in findings] == [True] * is_listed


def test_written_out_attention_of_a_sequence_first_model_is_listed():
    def weights(x):
        return F.dropout(torch.einsum("qbd,kbd->bqk", x, x))

    (finding,) = iso.audit(iso.convert(Calls(weights), batch_axis=1), torch.ones(6, 3, 4))
    assert "its batch on axis 0" in finding.operation


def test_an_extension_that_reads_the_generator_is_listed(device):
    @torch.library.custom_op(f"audited::kernel_{device}", mutates_args=())
    def kernel(x: torch.Tensor) -> torch.Tensor:
        worker = threading.Thread(target=torch.rand_like, args=(x,))  # out of isodrop's sight
        worker.start()
        worker.join()
        return x.clone()

    class Fused(nn.Linear):
        def forward(self, x):
            return kernel(x)

    model = iso.convert(nn.Sequential(Fused(4, 4), nn.Dropout()).to(device))
    assert iso.audit(model, torch.ones(3, 4, device=device)) == [("0", "torch.Generator")]


@pytest.mark.parametrize(
    ("function", "is_listed"),
    [
        (lambda x: x + torch.tensor(np.random.default_rng(0).random(x.shape)), True),
        (lambda x: x + x.roll(1, 0), True),
        (lambda x: F.batch_norm(F.dropout(x), None, None, training=True), False),
        (lambda x: {"sum": x.sum(), "first": F.dropout(x).T}, False),
    ],
)
def test_a_reordered_part_of_the_batch_is_compared(function, is_listed):
    findings = iso.audit(iso.convert(Calls(function)), torch.arange(20.0).view(5, 4))
    assert ["other samples" in operation for _, operation in findings] == [True] * is_listed


def test_a_function_for_a_whole_step():
    model = iso.convert(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout()), seed=0)

    def step(samples, batch, fault=None):
        samples = range(len(samples)) if fault == "numbers" else samples
        iso.set_batch(model, 3, samples)
        with iso.scope("shift", 3):
            x = batch["x"] + np.random.rand() + model[0](torch.ones(4))
        with iso.scope("noise", 3, samples):
            x = x + torch.randn_like(x)
        losses = model(x + torch.rand(()) if fault == "outside" else x).square().sum(1)
        torch.autograd.grad(losses.sum(), model[0].weight)
        return losses.sum() if fault == "sum" else losses

    arguments = [7, 1, 4, 2], {"x": torch.randn(4, 4)}
    assert iso.audit(step, *arguments) == []
    assert model[1].num_batches_tracked == 0
    assert iso.audit(step, *arguments, fault="outside") == [("", "aten.rand")]
    assert "other samples" in iso.audit(step, *arguments, fault="numbers")[0].operation
    with pytest.raises(ValueError, match="an entry for each"):
        iso.audit(step, *arguments, fault="sum")
