"""Array libraries and devices. With ISODROP_REQUIRE_GPU=1, a missing GPU is a failure."""

import importlib.util
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import isodrop

# Every folder imports the helpers, and so do the scripts that tests start.
HELPERS = str(Path(__file__).with_name("helpers"))
sys.path.insert(0, HELPERS)
os.environ["PYTHONPATH"] = os.pathsep.join([HELPERS, *filter(None, [os.getenv("PYTHONPATH")])])

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would take most of the GPU

# An earlier test's CUDA graph would break a capture if it were collected during it.
torch.compiler.config.force_cudagraph_gc = True


@pytest.fixture(autouse=True, scope="module")
def _fresh_libraries():
    """The compiler counts recompilations, and Accelerate keeps its first settings."""
    yield
    torch.compiler.reset()
    for name in [name for name in os.environ if name.startswith("ACCELERATE_")]:
        del os.environ[name]
    if state := sys.modules.get("accelerate.state"):
        state.AcceleratorState._reset_state(reset_partial_state=True)


def need_gpu(present, what):
    if not (present and isodrop.device_count("cuda") + isodrop.device_count("hip")):
        stop = pytest.fail if os.environ.get("ISODROP_REQUIRE_GPU") == "1" else pytest.skip
        stop(f"needs {what} and a GPU backend")


@pytest.fixture
def gpu():
    need_gpu(torch.cuda.is_available(), "PyTorch with a GPU")
    return "cuda"


@pytest.fixture
def cupy():
    need_gpu(importlib.util.find_spec("cupy"), "CuPy")
    return importlib.import_module("cupy")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("gpu")


@pytest.fixture(params=["numpy", "torch-cpu", "torch-cuda", "cupy"])
def make(request):
    """Copies a NumPy array into one library and device."""
    if request.param == "numpy":
        return np.array
    if request.param == "cupy":
        return request.getfixturevalue("cupy").array
    device = "cpu" if request.param == "torch-cpu" else request.getfixturevalue("gpu")
    return lambda array: torch.tensor(array, device=device)
