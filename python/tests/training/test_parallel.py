"""Converted models on several processes: the cases of parallel_cases.py, and the example."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import parallel_cases

ON_THE_CPU = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outcomes")
    subprocess.run([sys.executable, parallel_cases.__file__, folder], env=ON_THE_CPU, check=False)
    return folder


@pytest.mark.parametrize("case", parallel_cases.CASES)
def test_case(case, outcomes):
    ranks = range(parallel_cases.PROCESSES)
    failures = "".join((outcomes / f"{case}.{rank}").read_text() for rank in ranks)
    if all(line.startswith("skipped: ") for line in failures.splitlines() or [""]):
        pytest.skip(failures.splitlines()[0])
    assert not failures, failures


def finetune(processes, *flags):
    script = Path(__file__).parents[3] / "examples" / "python" / "finetune.py"
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command += ["--local-addr=127.0.0.1", f"--nproc-per-node={processes}", script]
    command += ["--steps=2", "--batch=2", "--length=16", *flags]
    output = subprocess.check_output(command, env=ON_THE_CPU, text=True)
    losses = [float(text) for text in re.findall(r"loss ([\d.]+)", output)]
    assert len(losses) == 2
    return losses


@pytest.mark.skipif(
    os.environ.get("ISODROP_TEST_DOWNLOADS") != "1",
    reason="downloads distilgpt2; set ISODROP_TEST_DOWNLOADS=1",
)
def test_example():
    assert finetune(2) == pytest.approx(finetune(1), abs=1e-4)
    flag = "--without-isodrop"
    assert finetune(2, flag) != pytest.approx(finetune(1, flag), abs=1e-2)
