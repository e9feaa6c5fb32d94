"""The digits example and the manual's samples, as a user runs them."""

import functools
import importlib.metadata
import re
import subprocess
import sys
import textwrap
from pathlib import Path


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


def test_samples_in_the_manual():
    manual = importlib.metadata.metadata("isodrop")["Description"]
    samples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert samples
    for sample in samples:
        exec(textwrap.dedent(sample), {})
