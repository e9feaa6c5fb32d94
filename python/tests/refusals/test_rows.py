"""A first pass follows the samples: it refuses rows that are not grouped by sample, and no others.

Every length here is a multiple of some batch size, so that no shape gives a fault away.
"""

import dataclasses
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Normal
from torch.nn import functional as F

import isodrop.torch as iso
import model_reference

SEED, P = 1, 0.5
BATCHES = list(range(8)), [6, 1, 3, 4], [1, 6]
VALUES = torch.Generator().manual_seed(0)
# Eight samples of eight tokens. Their first values rise, so that sorting leaves them in order.
X = torch.rand(8, 8, 8, generator=VALUES) + 0.5
X[:, 0, 0] = torch.arange(1, 9)
TABLE = torch.rand(16, 8, generator=VALUES) + 0.5


class Net(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.drop, self.function = nn.Dropout(P), function
        self.table = nn.Parameter(TABLE.clone())
        self.register_buffer("buffer", TABLE.clone())

    def forward(self, *inputs):
        return self.function(self, *inputs)


def first_pass(function, samples, *inputs, **options):
    model = iso.convert(Net(function), SEED, **options)
    iso.set_batch(model, 0, samples)
    return model(*inputs or [X[samples]])


def ignores_the_split(function, **options):
    whole, *parts = [first_pass(function, samples, **options) for samples in BATCHES]
    pairs = zip(BATCHES[1:], parts, strict=True)
    return all(
        torch.allclose(whole[samples], part, rtol=1e-4, atol=1e-4) for samples, part in pairs
    )


def cases(table):
    return pytest.mark.parametrize("case", table.values(), ids=list(table))


def rows_of(x):
    return torch.arange(len(x))


def hidden(x):
    """The same values, by a way that cannot be followed."""
    return torch.from_numpy(x.detach().numpy().copy())


# ---- What must work unasked


def windows(m, x):
    folded = x.view(-1, 2, 4, 2, 4).permute(0, 1, 3, 2, 4).reshape(-1, 16)
    return m.drop(folded.roll(1, 1)).view_as(x)


def sorted_and_back(m, x):
    order = x[:, 0, 0].argsort()
    return m.drop(x[order].sin()[order.argsort()])


def sorted_and_written_back(m, x):
    order = x[:, 0, 0].argsort()
    y = torch.empty_like(rows := x[order])
    y[order] = rows
    return m.drop(y) + m.drop(torch.zeros_like(rows).index_copy(0, order, rows))


def packed_and_back(m, x):
    is_kept, y = x[..., 0] > 1, x.new_zeros(x.shape)
    y[is_kept] = x[is_kept].sin()
    return m.drop(y)


def packed_sequences(m, x):
    lengths = x[:, 0, 0].long()
    packed = nn.utils.rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False)
    return m.drop(nn.utils.rnn.pad_packed_sequence(packed, True, total_length=8)[0]) + x


def masked_tokens(m, x):
    order = torch.rand(x.shape[:2]).argsort(1)
    return m.drop(x.gather(1, order[:, :4, None].expand(-1, -1, 8)))


def layers_with_one_order_each(m, x):
    for _ in range(2):
        x = x[:, torch.randperm(8)].cumsum(1)
    return x


def skipped_layers(m, x):
    for _ in range(4):
        x = x if torch.rand(()) < 2 else x.sin()
    return m.drop(x)


HONEST = {
    "tokens": lambda m, x: m.drop(x.flatten(0, 1)).view_as(x),
    "multiple choice": lambda m, x: m.drop(x.view(-1, 4, 16).flatten(0, 1).sin()).view_as(x),
    "windows": windows,
    "heads": lambda m, x: m.drop(x.view(-1, 8, 2, 4).transpose(1, 2).flatten(0, 1)).view_as(x),
    "there and back": lambda m, x: m.drop(x.transpose(0, 1).contiguous().sin().transpose(0, 1)),
    "mean of a sequence in front": lambda m, x: m.drop(x.transpose(0, 1).mean(0)),
    "its norm": lambda m, x: m.drop(x.transpose(0, 1).norm(dim=0)),
    "a transposed copy": lambda m, x: m.drop(torch.transpose_copy(x.transpose(0, 1), 0, 1)),
    "pooled by index": lambda m, x: m.drop(x[rows_of(x), x[..., 0].argmax(1)]),
    "pooled by mask": lambda m, x: m.drop(x[x[..., 0] == x[..., 0].amax(1, keepdim=True)]),
    "pooled by nonzero": lambda m, x: m.drop(x[(x == x.amax((1, 2), True)).nonzero().T[0]]),
    "mask with equal counts": lambda m, x: m.drop(x[x[..., 0] > 0].view_as(x)),
    "masked tokens": masked_tokens,
    "sorted and back": sorted_and_back,
    "sorted and written back": sorted_and_written_back,
    "packed and back": packed_and_back,
    "packed sequences": packed_sequences,
    "einsum": lambda m, x: m.drop(torch.einsum("t...d,ed->...te", x.transpose(0, 1), m.table)),
    "a table times the batch": lambda m, x: m.drop((m.table[:8] @ x[:, 0].T).T),
    "repeat_interleave": lambda m, x: m.drop(x.repeat_interleave(2, 0)).view(len(x), -1),
    "pairs": lambda m, x: m.drop(torch.stack([x, x], 1).flatten(0, 1)).view(len(x), -1),
    "class token": lambda m, x: m.drop(torch.cat([m.table[:1].expand(len(x), 1, 8), x], 1)),
    "expanded queries": lambda m, x: m.drop(m.table.expand(len(x), 16, 8)) @ x,
    "repeated queries": lambda m, x: m.drop(m.table.repeat(len(x), 1)).view(-1, 16, 8) @ x,
    "queries plus zeros": lambda m, x: m.drop(x.new_zeros(len(x), 1, 1) + m.table) @ x,
    "looked up": lambda m, x: m.drop(
        m.table[x[..., 0].long()] + F.embedding(x[:, 1].long(), TABLE)
    ),
    "a mask from ones": lambda m, x: m.drop(torch.ones(len(x) * 8, 8)).view_as(x) * x,
    "only ones": lambda m, x: m.drop(torch.ones(len(x) * 8, 8)).view_as(x),
    "looked up by a list": lambda m, x: m.drop(m.table[x[:, 1].flatten().long().tolist()]).view_as(
        x
    ),
    "counted positions": lambda m, x: m.drop(m.table[torch.arange(len(x) * 8) % 8]).view_as(x) + x,
    "the first sample's shape": lambda m, x: m.drop(torch.ones_like(x[0]).expand_as(x)) * x,
    "a loop, stacked": lambda m, x: m.drop(torch.stack([row.sin() for row in x])),
    "a loop, padded": lambda m, x: m.drop(nn.utils.rnn.pad_sequence(list(x), True)),
    "halves, joined": lambda m, x: m.drop(torch.cat([half.sin() for half in x.chunk(2)])),
    "noise": lambda m, x: x + torch.randn(len(x) * 8, 8).view_as(x) * m.table[:8],
    "noise in place": lambda m, x: m.drop(torch.empty(x.shape).normal_().mul_(2).add_(x)),
    "noise as an index": lambda m, x: x[rows_of(x), torch.randint(8, (len(x),))],
    "rsample": lambda m, x: Normal(x, 1).rsample(),
    "one order for each layer": layers_with_one_order_each,
    "skipped layers": skipped_layers,
    "complex": lambda m, x: m.drop(torch.view_as_real(torch.fft.fft(x))),
    "bytes": lambda m, x: m.drop(x.flatten().view(torch.uint8).float()).view(len(x), -1),
    "out of sight": lambda m, x: m.drop(hidden(x)) + x,
    "contrastive": lambda m, x: (m.drop(x[:, 0]) @ m.drop(hidden(x[:, 1])).T).diagonal(),
    "contrastive, with noise": lambda m, x: (
        x[:, 0] @ (hidden(x[:, 1]) + torch.randn(len(x), 8)).T
    ).diagonal(),
}


@cases(HONEST)
def test_honest_rows_need_no_option(case):
    assert ignores_the_split(case)


def test_inputs_that_happen_to_be_as_long_as_the_batch_are_no_batch():
    def attend(m, x, mask, positions):
        return m.drop(m.drop(x + m.table[positions]) @ x.mT + mask) + torch.randn(x.shape) * mask

    inputs = torch.ones(8, 8).tril(), torch.arange(8)
    whole, part = [first_pass(attend, batch, X[batch], *inputs) for batch in BATCHES[:2]]
    torch.testing.assert_close(whole[BATCHES[1]], part)


def test_a_scope_takes_no_table_for_a_batch():
    scale, codes = TABLE[0].clone(), TABLE[:8].clone()
    with iso.scope("features", 0, range(8)):
        assert (torch.randn(8, 8) * scale).shape == (8, 8)
        assert torch.multinomial(X[:, 0] @ codes.T, 1).shape == (8, 1)


# ---- What must be refused, with the option that makes it right


def two_views(m, x):
    return torch.stack(m.drop(torch.cat([x, x])).chunk(2), 1)


def sequence_first(m, x):
    return m.drop(x.transpose(0, 1)).transpose(0, 1)


def a_table(m, x):
    return x[:, :1] * m.drop(torch.ones(16, 8))


def written_into_a_buffer(m, x):
    y = x.new_zeros(8, len(x), 8)
    y += x.transpose(0, 1)
    return m.drop(y).transpose(0, 1)


def noise_on_two_views(m, x):
    return torch.stack((torch.cat([x, x]) + torch.randn(2 * len(x), 8, 8)).chunk(2), 1)


STACKED, SECOND = {"stacked": ["drop"]}, {"batch_axis": {"drop": 1}}
SHARED, SHARED_NOISE = {"batch_axis": {"drop": None}}, {"batch_axis": {"": None}}
FAULTY = {
    "two views": (two_views, STACKED),
    "by keyword": (
        lambda m, x: torch.stack(m.drop(torch.cat(tensors=[x, x], dim=0)).chunk(2), 1),
        STACKED,
    ),
    "repeat": (lambda m, x: torch.stack(m.drop(x.repeat(2, 1, 1)).chunk(2), 1), STACKED),
    "a folded sequence in front": (
        lambda m, x: m.drop(x.transpose(0, 1).flatten(0, 1)).view(8, -1, 8).transpose(0, 1),
        STACKED,
    ),
    "noise on two views": (noise_on_two_views, {"stacked": [""]}),
    "a sequence in front": (sequence_first, SECOND),
    "by einsum": (lambda m, x: m.drop(torch.einsum("btd->tbd", x).sin()).transpose(0, 1), SECOND),
    "steps, stacked": (lambda m, x: m.drop(torch.stack(x.unbind(1))).transpose(0, 1), SECOND),
    "written into a buffer": (written_into_a_buffer, SECOND),
    "out of sight": (lambda m, x: sequence_first(m, hidden(x)) + x, SECOND),
    "queries in front": (
        lambda m, x: m.drop(m.table[:, None].repeat(1, len(x), 1)).transpose(0, 1) @ x,
        SECOND,
    ),
    "rsample": (
        lambda m, x: Normal(x, 1).rsample((8,)).transpose(0, 1),
        {"batch_axis": {"": 1}},
    ),
    "a table": (a_table, SHARED),
    "a table as long as the batch": (lambda m, x: x + m.drop(m.buffer[:8]), SHARED),
    "positions": (lambda m, x: x + m.drop(m.table[torch.arange(8)]), SHARED),
    "queries, dropped and then joined": (
        lambda m, x: torch.cat([m.drop(m.table[:8]).repeat(len(x), 1, 1), x], 2),
        SHARED,
    ),
    "a weight": (lambda m, x: F.linear(x, m.drop(m.table[:8] * 2)), SHARED),
    "a weight that is summed over": (lambda m, x: x @ m.drop(m.table[:8] * 2), SHARED),
    "a table that is only reduced": (lambda m, x: x * m.drop(m.buffer).sum(), SHARED),
    "noise on a weight": (lambda m, x: F.linear(x, m.table + torch.randn(16, 8)), SHARED_NOISE),
    "noise on a vector": (lambda m, x: x @ torch.randn(8), SHARED_NOISE),
    "noise on a norm": (lambda m, x: F.layer_norm(x, (8,), torch.randn(8)), SHARED_NOISE),
    "noise on the features": (lambda m, x: x * torch.rand(8), SHARED_NOISE),
    "one choice of tokens": (lambda m, x: x[:, torch.randint(8, (16,))], SHARED_NOISE),
    "one order of tokens": (
        lambda m, x: x.repeat(1, 2, 1)[:, torch.rand(16).argsort()],
        SHARED_NOISE,
    ),
}


@cases(FAULTY)
def test_a_refusal_names_the_option_that_makes_it_right(case):
    function, remedy = case
    ((option, value),) = remedy.items()
    for samples in BATCHES:
        with pytest.raises(RuntimeError, match="depend on the device or the split") as refusal:
            first_pass(function, samples)
        assert f"convert(model, {option}={value})" in str(refusal.value)
    assert not ignores_the_split(function, leave=[""])
    assert ignores_the_split(function, **remedy)


def test_the_options_give_the_masks_of_the_formula():
    samples = BATCHES[1]
    x, factors = X[samples], lambda *at: model_reference.factors("drop", *at, P, seed=SEED)
    assert first_pass(sequence_first, samples, **SECOND).equal(x * factors(samples, (8, 8)))
    assert first_pass(a_table, samples, **SHARED).equal(x[:, :1] * factors([0], (16, 8)))
    assert first_pass(two_views, samples, **STACKED).equal(x[:, None] * factors(samples, (2, 8, 8)))


def test_a_module_that_draws_on_two_axes_is_told_of_the_option_by_rank():
    def both(m, x):
        return sequence_first(m, x) + m.drop(x[:, 0])[:, None]

    with pytest.raises(RuntimeError, match=r"batch_axis=\{'drop': \{3: 1\}\}"):
        first_pass(both, BATCHES[1])
    assert ignores_the_split(both, batch_axis={"drop": {3: 1}})


def test_what_one_module_leaves_is_not_held_against_the_next():
    def forward(m, x):
        return F.dropout(hidden(x) + m.drop(hidden(TABLE[:8])))

    assert first_pass(forward, BATCHES[1], leave=["drop"]).shape == (4, 8, 8)


WRONG_OPTIONS = {
    "stacked": (STACKED, "is not stacked"),
    "axis 1": (SECOND, "has its batch on axis 0"),
    "no axis": (SHARED, "has a batch, as if it had none"),
}


@cases(WRONG_OPTIONS)
def test_a_wrong_option_is_refused(case):
    with pytest.raises(RuntimeError, match=case[1]):
        first_pass(HONEST["tokens"], BATCHES[1], **case[0])


# ---- Rows that need picked


# Each gives the rows of x.flatten(0, 1) that are drawn for, and a tensor with those rows.
PICKS = {
    "sorted": lambda rows: (index := rows[:, 0].argsort(), rows[index]),
    "sorted, with more features": lambda rows: (
        index := rows[:, 0].sort().indices,
        torch.cat([rows.index_select(0, index)] * 2, 1),
    ),
    "reversed": lambda rows: (rows_of(rows).flip(0), rows.flip(0)),
    "a mask that happens to be full": lambda rows: (rows_of(rows), rows[rows[:, 0] > 0].sin()),
    "routed": lambda rows: (index := torch.where(rows[:, 0] > 0)[0], rows[index] @ TABLE.T),
    "a list": lambda rows: (index := rows_of(rows).roll(1), rows[index.tolist()]),
}


@cases(PICKS)
def test_picked_rows_are_refused_until_they_are_named(case):
    def named(m, x):
        index, rows = case(x.flatten(0, 1))
        with iso.picked(index, len(x) * 8):
            return m.drop(rows)[index.argsort()].view(len(x), 8, -1)

    for samples in BATCHES:
        with pytest.raises(RuntimeError, match=r"not grouped by sample.*picked"):
            first_pass(lambda m, x: m.drop(case(x.flatten(0, 1))[1]), samples)
        is_kept = first_pass(named, samples) != 0
        assert is_kept.equal(model_reference.keep("drop", samples, is_kept.shape[1:], P, seed=SEED))


@pytest.mark.parametrize(
    "pad", [lambda rows: F.pad(rows, (0, 0, 0, 16)), lambda rows: torch.cat([rows, TABLE])]
)
def test_rows_that_are_padded_as_a_whole_are_refused(pad):
    for samples in BATCHES:
        with pytest.raises(RuntimeError, match="not grouped by sample"):
            first_pass(lambda m, x: m.drop(pad(x.flatten(0, 1))), samples)
    assert ignores_the_split(lambda m, x: pad(m.drop(x.flatten(0, 1)))[:-16].view_as(x))


def test_samples_that_are_sorted_already_are_refused_too():
    with pytest.raises(RuntimeError, match="not grouped by sample"):
        first_pass(lambda m, x: m.drop(x[x[:, 0, 0].argsort()]), BATCHES[0])


# ---- Loops over the samples, which a draw for the whole batch replaces


LOOPS = {
    "dropout": (
        lambda m, x: torch.stack([m.drop(row.sin()) for row in x]),
        lambda m, x: m.drop(x.sin()),
    ),
    "noise": (
        lambda m, x: torch.stack([row + torch.randn_like(row) for row in x]),
        lambda m, x: x + torch.randn_like(x),
    ),
    "orders": (
        lambda m, x: torch.stack([torch.randperm(8) for _ in range(len(x))]),
        lambda m, x: torch.rand(len(x), 8).argsort(),
    ),
    "coins": (
        lambda m, x: torch.stack([-row if torch.rand(()) < P else row for row in x]),
        lambda m, x: x.where(torch.rand(len(x), 1, 1) < P, -x),
    ),
}


@cases(LOOPS)
def test_a_loop_over_the_samples_is_refused(case):
    for samples in BATCHES:
        with pytest.raises(RuntimeError, match="whole batch at once"):
            first_pass(case[0], samples)
    assert ignores_the_split(case[1])


@pytest.mark.parametrize(
    "pairs", [lambda m, x: x[:, None] * x, lambda m, x: hidden(x)[:, None] * m.drop(hidden(x))]
)
def test_a_draw_for_pairs_of_samples_is_refused(pairs):
    for samples in BATCHES:
        with pytest.raises(RuntimeError, match="has its batch on axis 1"):
            first_pass(lambda m, x: m.drop(pairs(m, x)), samples)


def test_rows_that_are_dropped_for_some_samples_and_given_to_all_are_refused():
    def with_class_token(take):
        def forward(m, x):
            tokens = m.drop(x.flatten(0, 1))
            return torch.cat([take(tokens, len(x)), tokens.view(len(x), -1)], 1)

        return forward

    for samples in BATCHES:
        with pytest.raises(RuntimeError, match="given to all"):
            first_pass(with_class_token(lambda tokens, size: tokens[:size]), samples)
    assert ignores_the_split(with_class_token(lambda tokens, _: tokens[::8]))


# ---- Other silent splits


@pytest.mark.parametrize("draw", [np.random.rand, random.random])
def test_another_generator_is_refused(draw):
    with pytest.raises(RuntimeError, match="global generator"):
        first_pass(lambda m, x: x + draw(), BATCHES[0])
    assert ignores_the_split(lambda m, x: x + torch.rand(()))


def test_a_wrong_count_is_noticed_within_a_dataclass():
    batch = dataclasses.make_dataclass("Batch", ["x"])(X)
    with pytest.raises(ValueError, match="named 4 samples"):
        first_pass(lambda m, batch: m.drop(batch.x), BATCHES[1], batch)


def test_audit_refuses_a_model_in_eval_mode():
    with pytest.raises(ValueError, match="eval mode"):
        iso.audit(iso.convert(Net(two_views), SEED).eval(), X)


def test_a_scope_refuses_values_in_front_of_the_batch():
    def values(samples, **options):
        mean = X[samples]
        with iso.scope("in front", 0, samples, **options):
            return Normal(mean.sin(), 1).rsample((8,))

    with pytest.raises(RuntimeError, match="batch_axis=1"):
        values(BATCHES[0])
    mean = X[BATCHES[1]]
    with pytest.raises(RuntimeError, match="batch_axis=1"), iso.scope("older", 0, BATCHES[1]):
        mean + torch.randn(8, *mean.shape)
    whole, part = [values(samples, batch_axis=1) for samples in BATCHES[:2]]
    torch.testing.assert_close(whole[:, BATCHES[1]], part)


# ---- Calls that the follower must survive


class Subclass(torch.Tensor):
    pass


def in_inference_mode(x):
    with torch.inference_mode():
        y = torch.cat([x, x], 1).add_(1)[:, :8]
    return y.clone()


def with_out(x):
    y = torch.empty(0)
    torch.cat([x, x], 1, out=y)
    return torch.add(y[:, :8], 1, out=torch.zeros(x.shape))


ODD = {
    "sparse": lambda x: (
        torch.cat([x.to_sparse()] * 2, 1).to_dense() + x[0].to_sparse_csr().sum() * 0
    ),
    "nested": lambda x: torch.nested.as_nested_tensor(list(x)).sin().to_padded_tensor(0),
    "jagged": lambda x: torch.nested.as_nested_tensor(x, layout=torch.jagged).values().view_as(x),
    "meta": lambda x: x + len(torch.cat([x.to("meta")] * 2).sum(1).T),
    "no axes": lambda x: x + torch.stack([x[0, 0, 0], x.sum()]).sort().values.sum().argsort() * 0,
    "empty": lambda x: torch.cat([torch.empty(0), x[:0], x, x[x[:, 0, 0] < 0]]),
    "keywords": lambda x: torch.gather(input=x, dim=1, index=torch.argsort(input=x, dim=1)),
    "overloads": lambda x: torch.ops.aten.cat.default([torch.ops.aten.add.Tensor(x, x), x], 1),
    "embedding": lambda x: torch.embedding(TABLE, x[..., 0].long()),
    "subclass": lambda x: torch.cat([x.as_subclass(Subclass), x], 1).as_subclass(torch.Tensor),
    "inference mode": in_inference_mode,
    "out": with_out,
    "vmap": lambda x: torch.vmap(lambda row: torch.cat([row, row.sin()]))(x),
    "einsum by numbers": lambda x: torch.einsum(x, [0, 1, 2], [0, 2, 1]) + torch.einsum("abc", x),
    "vectors": lambda x: x @ TABLE[0] + TABLE[1] @ x,
}


@pytest.mark.filterwarnings("ignore")
@cases(ODD)
def test_odd_tensors_and_calls_are_not_refused(case):
    assert ignores_the_split(lambda m, x: m.drop(case(x)))


def padded_in_front(m, x):
    most = (x[:, 0, 0].long() % 3 + 1).max()
    return m.drop(torch.cat([x[:, :most], x], 1))[:, -8:]


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda m, x: x * torch.rand(len(x))[0], "rows of some samples only"),
        (lambda m, x: x + (m.table + torch.randn(16, 8)).sum(), "goes into a weight"),
        (padded_in_front, "as long as the batch's longest"),
    ],
)
def test_faults_that_show_in_the_use_of_a_draw(function, text):
    with pytest.raises(RuntimeError, match=text):
        first_pass(function, BATCHES[0])


def test_padding_in_front_that_only_a_later_batch_shows():
    model = iso.convert(Net(padded_in_front), SEED)
    for samples in [2, 5], [5, 2]:  # each has one token in front
        iso.set_batch(model, 0, samples)
        model(X[samples])
    iso.set_batch(model, 0, [2, 0])
    with pytest.raises(RuntimeError, match="as long as the batch's longest"):
        model(X[[2, 0]])


def test_padding_in_front_to_a_length_that_another_module_has_drawn_for():
    def function(m, x):
        F.dropout(x.new_ones(2, 10 if is_late else 20, 8))
        return padded_in_front(m, x)

    model, is_late = iso.convert(Net(function), SEED), False
    for _ in range(3):
        iso.set_batch(model, 0, [0, 1])
        model(X[[2, 5]])
    is_late = True
    with pytest.raises(RuntimeError, match=r"module 'drop' .* as long as the batch's longest"):
        model(X[[2, 0]])


def test_features_that_are_as_many_as_the_longest_has_tokens():
    def both_directions(m, x):
        lengths = x[:, 0, 0].long().clamp(max=x.shape[1])
        assert lengths.max() == x.shape[1]
        return m.drop(x[..., :4]).sum() + m.drop(torch.cat([x, x.flip(1)], -1))

    model = iso.convert(Net(both_directions), SEED)
    for samples, length in ([0, 7], 8), ([4, 1], 5):
        iso.set_batch(model, 0, samples)
        assert model(X[samples, :length]).shape == (2, length, 16)


def test_a_loop_may_read_noise_that_was_drawn_for_the_whole_batch():
    def one_by_one(_, x):
        return torch.stack([row * own for row, own in zip(x, torch.rand(len(x), 8), strict=True)])

    assert ignores_the_split(one_by_one)
