"""The digits example and the manual's samples, as a user runs them."""

import functools
import importlib.metadata
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import isodrop


@functools.cache
def run_digits(device):
    script = Path(__file__).parents[3] / "examples" / "python" / "digits.py"
    command = [sys.executable, script, "--device", device, "--epochs", "10"]
    output = subprocess.check_output(command, text=True)
    accuracies = [float(text) for text in re.findall(r"accuracy ([\d.]+)%", output)]
    assert len(accuracies) == 2
    assert min(accuracies) > 80
    return re.search(r"masks (\w+)", output)[1]


def test_digits_learns_with_the_same_masks_everywhere(device):
    assert run_digits(device) == run_digits("cpu")


def samples(with_cupy):
    manual = importlib.metadata.metadata("isodrop")["Description"]
    blocks = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    found = [textwrap.dedent(block) for block in blocks if ("import cupy" in block) == with_cupy]
    assert found
    return found


def test_samples_in_the_manual():
    for sample in samples(with_cupy=False):
        exec(sample, {})


def test_the_cupy_kernel(cupy):
    for sample in samples(with_cupy=True):
        exec(sample, {})


def test_the_cupy_kernel_compiles():
    """With CuPy's compiler and its flag. CuPy itself cannot compile without a driver."""
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    (sample,) = samples(with_cupy=True)
    _, program = nvrtc.nvrtcCreateProgram(sample.split('"""')[1].encode(), b"kernel.cu", 0, [], [])
    options = [b"-arch=sm_90", b"-ftz=true", f"-I{isodrop.get_include()}".encode()]
    assert nvrtc.nvrtcCompileProgram(program, len(options), options) == (0,)
    cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, cubin)
    assert b"\0add_noise\0" in cubin


def test_the_words_of_pytorchs_stateless_generator():
    """docs/migration.md says that they are ours."""
    stateless = pytest.importorskip("torch.func._random")
    if not hasattr(stateless, "bits"):
        pytest.skip("this PyTorch has no stateless bits")
    theirs = stateless.bits(stateless.key(42), 1001).numpy()
    assert theirs.tobytes() == isodrop.bits(isodrop.Key(42), 1001).tobytes()
