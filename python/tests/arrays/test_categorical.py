"""One choice from each row of logits."""

import numpy as np
import pytest
import torch

import isodrop
import reference
from isodrop import Generator, Key, categorical
from support import KEY, assert_bits, host, sample

LOGITS = sample(4, 6, 50)
ROWS = LOGITS.shape[:-1]
EXPECTED = reference.scores(KEY, LOGITS).argmax(-1)


def test_known_choices(make):
    choices = categorical(make([[0, 1, -np.inf, 0.5]] * 16), Key(0))
    assert host(choices).tolist() == [1, 0, 1, 0, 3, 3, 1, 0, 3, 0, 1, 3, 3, 1, 1, 1]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(50,), (4, 6, 50), (0, 50)])
def test_choices_and_scores(make, dtype, shape):
    values, generator = sample(*shape, dtype=dtype), Generator(1)
    logits, scores = make(values), make(np.zeros(shape[:-1]))
    choices = categorical(logits, generator, 0.5, scores=scores)
    expected = reference.scores(Key(1), values.astype("float64"), 0.5)
    assert (type(choices), choices.device) == (type(logits), logits.device)
    assert_bits(choices, expected.argmax(-1))
    np.testing.assert_allclose(host(scores), expected.max(-1), atol=1e-4)
    assert generator.key.offset == values.size


def test_out_and_dtype(make):
    logits, out = make(LOGITS), make(np.zeros(ROWS[::-1], "int32")).T
    assert categorical(logits, KEY, out=out) is out
    assert_bits(out, EXPECTED.astype("int32"))
    assert_bits(categorical(logits, KEY, dtype="int32"), EXPECTED.astype("int32"))


@pytest.mark.parametrize("shape", [(), (6,), (4, 1), ROWS])
def test_a_temperature_for_each_row(make, shape):
    heat = np.abs(sample(*shape)) * 3
    expected = reference.scores(KEY, LOGITS, heat).argmax(-1)
    assert_bits(categorical(make(LOGITS), KEY, make(heat)), expected)


def test_greedy_and_bad_rows(make):
    logits = make([[1, 3, 3], [1, 3, 2], [0, np.nan, 0], [0, np.inf, 0], [-np.inf] * 3])
    choices = categorical(logits, KEY, temperature=make([0, -1, 1, 1, 1]))
    assert host(choices).tolist() == [1, -1, -1, -1, -1]
    assert_bits(categorical(make(LOGITS), KEY, 0), LOGITS.argmax(-1))


def test_a_row_with_its_own_key_chooses_as_it_does_alone(make):
    keys = np.arange(4 * 6 * 3).reshape(*ROWS, 3)
    generator, expected = Generator(100, 200, 300), np.zeros(ROWS, "int64")
    for row in np.ndindex(ROWS):
        expected[row] = reference.scores(Key(*keys[row] + [100, 200, 300]), LOGITS[row]).argmax()
    assert_bits(categorical(make(LOGITS), generator, row_keys=make(keys)), expected)
    assert generator.key == Key(100, 200, 350)
    taken = Generator(100, 200, 300).take(50)
    assert_bits(categorical(make(LOGITS), taken, row_keys=make(keys)), expected)
    assert categorical(make(LOGITS[:0]), KEY, row_keys=make(keys[:0])).shape == (0, 6)


def test_parts_of_a_vocabulary_agree_by_their_scores(make):
    choices, scores = [], []
    for start, stop in [(0, 13), (13, 13), (13, 50)]:
        scores.append(make(np.zeros(ROWS)))
        place = {"global_shape": LOGITS.shape, "origin": (0, 0, start)}
        choices.append(categorical(make(LOGITS[..., start:stop]), KEY, scores=scores[-1], **place))
    best = np.argmax([host(part) for part in scores], axis=0)
    assert_bits(np.choose(best, [host(part) for part in choices]), EXPECTED)


def test_ids_and_shared_axes_are_those_of_the_logits(make):
    rows, tokens = [3, 0], np.arange(49, -1, -1)
    place = {"global_shape": LOGITS.shape, "ids": {0: make(rows), -1: make(tokens)}}
    assert_bits(categorical(make(LOGITS[rows][..., tokens]), KEY, **place), EXPECTED[rows])
    expected = reference.scores(KEY, LOGITS, shared_axes=[1]).argmax(-1)
    assert_bits(categorical(make(LOGITS), KEY, shared_axes=-2), expected)


def test_jax(device):
    jax = pytest.importorskip("jax")
    logits = jax.device_put(LOGITS, jax.devices(device)[0])
    choices = categorical(logits, KEY, dtype="int32")
    assert (type(choices), choices.device) == (type(logits), logits.device)
    assert_bits(choices, EXPECTED.astype("int32"))
    singles = [categorical(logits[0, r], Key(r), dtype="int32") for r in range(6)]
    assert singles == [reference.scores(Key(r), LOGITS[0, r]).argmax() for r in range(6)]


def test_logits_that_require_grad_need_no_grad():
    logits = torch.tensor(LOGITS, requires_grad=True)
    with pytest.raises(TypeError, match="requires grad"):
        categorical(logits, KEY)
    with torch.no_grad():
        assert_bits(categorical(logits, KEY), EXPECTED)


KEYS = np.zeros((*ROWS, 3), "int64")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"logits": LOGITS.tolist()}, TypeError, "DLPack"),
        ({"logits": LOGITS.astype("int32")}, ValueError, "logits: dtype"),
        ({"logits": np.array(1.0)}, ValueError, "logits: has rank 0"),
        ({"logits": LOGITS[1:]}, ValueError, "choices: the shape"),
        ({"temperature": -1}, ValueError, "temperature: -1 is negative"),
        ({"temperature": "1"}, TypeError, "temperature: must be a real number"),
        ({"temperature": [1] * 50}, ValueError, "temperatures: .*broadcast"),
        ({"row_keys": KEYS[1:]}, ValueError, "row_keys: "),
        ({"row_keys": KEYS[0]}, ValueError, "row_keys: "),
        ({"row_keys": KEYS[..., :2].copy()}, ValueError, "row_keys: "),
        ({"row_keys": KEYS[::-1]}, ValueError, "row_keys: "),
        ({"row_keys": KEYS.astype("int32")}, ValueError, "row_keys: "),
        ({"row_keys": KEYS, "shared_axes": -1}, ValueError, "the last axis"),
        ({"scores": np.ones(ROWS, "float32")}, ValueError, "scores: dtype"),
        ({"scores": np.broadcast_to(0.0, ROWS)}, ValueError, "scores: the array is read-only"),
        ({"dtype": "int64"}, TypeError, "out: "),
        ({"global_shape": ROWS}, ValueError, "global_shape: 2 entries"),
        ({"global_shape": LOGITS.shape, "ids": {2: np.arange(6)}}, ValueError, "ids: "),
    ],
)
def test_refusals_write_nothing_and_take_nothing(change, error, message):
    out, scores, generator = np.ones(ROWS, "int64"), np.ones(ROWS), Generator(1)
    with pytest.raises(error, match=message):
        categorical(**{"logits": LOGITS, "key": generator, "out": out, "scores": scores} | change)
    assert (out == 1).all()
    assert (scores == 1).all()
    assert generator.key == isodrop.Key(1)
