"""The diffusion example, as a user runs it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

pytest.importorskip("sklearn")

SCRIPT = Path(__file__).parents[3] / "examples" / "python" / "diffusion.py"


def run(folder, processes, *flags):
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command += ["--local-addr=127.0.0.1", f"--nproc-per-node={processes}", SCRIPT]
    command += [f"--folder={folder}", "--steps=20", *flags]
    settings = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    subprocess.run(command, env=os.environ | settings, check=True)
    return np.array(Image.open(folder / "samples.png"), int)


@pytest.fixture(scope="module")
def picture(tmp_path_factory):
    return run(tmp_path_factory.mktemp("whole"), 1)


def test_a_resume_on_another_number_of_processes(picture, tmp_path):
    assert abs(run(tmp_path, 2, "--stop=9") - picture).max() > 50
    assert abs(run(tmp_path, 1, "--micro-batch=32") - picture).max() <= 1


def test_a_gpu(gpu, picture, tmp_path):
    assert abs(run(tmp_path, 1, f"--device={gpu}") - picture).max() <= 1
