"""What programs stored with an earlier release still gives that release's results."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import isodrop
import isodrop.torch as iso
import reference
from released import uses
from support import assert_bits, layer_keys

# ---- Version 1.0

# A Generator, and the Key that its take(5) had returned.
GENERATOR_AND_KEY = (
    b"(cisodrop._keys\nGenerator\np0\n(L9223372036854775813L\nI7\nI3\ntp1\nRp2\nccopy_reg\n"
    b"_reconstructor\np3\n(cisodrop._keys\nKey\np4\nc__builtin__\nobject\np5\nNtp6\nRp7\n(dp8\n"
    b"Vseed\np9\nL9223372036854775813L\nsVsubsequence\np10\nI7\nsVoffset\np11\n"
    b"L18446744073709551614L\nsVcount\np12\nI5\nsbtp13\n."
)
LAYERS = (
    b"(cisodrop.torch\nDropout\np0\ncisodrop.torch\nDropout2d\np1\ncisodrop.torch.functional\n"
    b"dropout\np2\ncisodrop.torch.functional\ndropout2d\np3\ncisodrop.torch.functional\n"
    b"bias_dropout_add\np4\ntp5\n."
)


def test_pickled_generator_and_key():
    generator, key = pickle.loads(GENERATOR_AND_KEY)
    assert pickle.dumps((generator, key), protocol=0) == GENERATOR_AND_KEY
    assert isodrop.bits(generator, 3).tolist() == [2268664932, 1427716064, 2397863699]
    assert isodrop.bits(key, 3).tolist() == [1999895483, 661916313, 1219908747]


def test_pickled_layers():
    layers = iso.Dropout, iso.Dropout2d, iso.dropout, iso.dropout2d, iso.bias_dropout_add
    assert pickle.loads(LAYERS) == layers


def test_masks_of_a_seed_and_the_generator_afterwards(device):
    x = torch.ones(3, 8, 2, device=device)
    torch.manual_seed(7)
    results = iso.dropout(x), iso.dropout2d(x), iso.bias_dropout_add(x.bfloat16(), x[0], None)
    masks = [np.packbits(y.cpu().numpy() != 0).tobytes().hex() for y in results]
    assert masks == ["03e78d306bf3", "03300fccc033", "6ab3dc155f18"]
    assert torch.randint(2**31, ()).item() == 372560217


def test_operators_of_an_exported_program():
    x, operators = torch.ones(3, 8, 2), torch.ops.isodrop
    torch.manual_seed(7)
    key = operators.move_key.default(operators.draw_key.default(torch.empty(0)), x.device)
    y = operators.dropout.default(x, None, None, key, 0.3, 0b100)
    assert_bits(y, reference.dropout(x.numpy(), 0.3, layer_keys(7, 1)[0], (3, 8, 1)))


# ---- Version 1.1

STORED = Path(__file__).parents[1] / "released/1.1"
RESULTS = torch.load(STORED / "results")


@pytest.mark.parametrize("name", [name for name in RESULTS if name.endswith(".pt")])
def test_pickled_model(name):
    """Another mask would move the results by far more than PyTorch's rounding does."""
    model = torch.load(STORED / name, weights_only=False)
    assert_close(uses.train(model), RESULTS[name]["train"])
    assert_close(uses.fill(model), RESULTS[name]["fill"], rtol=0, atol=0)


def test_a_pickled_model_gets_the_later_checks_when_asked():
    """Its batch_axis does not fit these inputs, which version 1.1 could not tell."""
    model = torch.load(STORED / "layers.pt", weights_only=False)
    with pytest.raises(RuntimeError, match="has its batch on axis 0"):
        uses.train(iso.convert(model, leave=[]))


def test_a_pickled_batch_is_not_trained_on():
    model = torch.load(STORED / "transformer.pt", weights_only=False)
    with pytest.raises(RuntimeError, match="needs to know the step"):
        model(torch.ones(5, 2, 8))


def test_exported_program():
    y, gradient = uses.run(torch.export.load(STORED / "program.pt2"))
    assert_close([y, gradient], RESULTS["program.pt2"])
    assert_bits(y[:-2], RESULTS["program.pt2"][0][:-2])  # the last two are sums, from attention
