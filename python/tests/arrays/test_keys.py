"""Key and Generator."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import isodrop
import reference
from isodrop import Generator, Key
from support import assert_bits, sample


@pytest.mark.parametrize("field", ["seed", "subsequence", "offset"])
def test_fields_are_64_bit_integers(field):
    assert getattr(Key(**{"seed": 0, field: np.uint64(2**64 - 1)}), field) == 2**64 - 1
    for value in (-1, 2**64):
        with pytest.raises(ValueError, match=field):
            Key(**{"seed": 0, field: value})
    with pytest.raises(TypeError):
        Key(**{"seed": 0, field: 1.0})


def test_child_keys():
    assert Key(0).child(0) == Key(0xD85687F713601357, 0xC5DDB164400557F1)
    key = Key(2**64 - 1, 2**63 + 7, 2**64 - 3)
    for index in (0, 5, np.int64(2**40), 2**64 - 1):
        assert key.child(index) == reference.child(key, index)
    for index, error in [(-1, ValueError), (2**64, ValueError), (1.0, TypeError), ([1], TypeError)]:
        with pytest.raises(error, match="index: "):
            key.child(index)


def test_pickled_generator_continues_across_the_wrap():
    generator = Generator(1, 2, 2**64 - 5)
    first = isodrop.uniform(generator, 1000, dtype="float64")
    second = isodrop.uniform(pickle.loads(pickle.dumps(generator)), 1000, dtype="float64")
    expected = reference.unit(Key(1, 2, 2**64 - 5), (2000,), "float64")
    assert_bits(np.concatenate([first, second]), expected)


def test_generator_advances_by_the_global_positions():
    generator = Generator(1)
    isodrop.dropout(sample(2, 3, 4), 0.3, generator, global_shape=(10, 3, 4), shared_axes=1)
    assert generator.key == Key(1, 0, 40)


def test_refused_call_does_not_advance():
    generator = Generator(1)
    with pytest.raises(ValueError, match="p: "):
        isodrop.dropout(sample(5), 2, generator)
    with pytest.raises(TypeError, match="Generator"):
        isodrop.dropout_backward(sample(5), 0.3, generator)
    assert generator.key == Key(1)


def test_axes_in_an_iterator_are_refused():
    generator = Generator(1)
    with pytest.raises(TypeError, match="shared_axes: "):
        isodrop.dropout(sample(2, 3), 0.3, generator, shared_axes=iter([0]))
    assert generator.key == Key(1)


def test_taking_the_local_count_is_refused():
    with pytest.raises(ValueError, match="isodrop_dropout_train: draw"):
        isodrop.dropout(sample(5), 0.3, Generator(1).take(5), global_shape=(10,))


def test_threads_share_a_generator():
    generator = Generator(1)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda _: isodrop.bits(generator, 999).tolist(), range(64)))
    assert sorted(rows) == sorted(reference.words(Key(1), (64, 999)).tolist())
