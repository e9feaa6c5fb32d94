"""What an installation holds beside its Python code. These need no PyTorch."""

import subprocess
import sys

import numpy as np

import isodrop
import reference

KEY = isodrop.Key(42, 7, 3)

PROGRAM = r"""
#include <isodrop/isodrop.h>
#include <isodrop/streams.h>
#include <stdio.h>

int main(void) {
    const isodrop_key key = {42, 7, 3};
    printf("%d.%d.%d", ISODROP_VERSION_MAJOR, ISODROP_VERSION_MINOR, ISODROP_VERSION_PATCH);
    for (int i = 0; i < 100; i++)
        printf(" %d", isodrop_keep(key, i, isodrop_keep_threshold(0.3)));
}
"""


def tool(*arguments):
    command = [sys.executable, "-m", "isodrop", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_library():
    shape = (1000, 1001)  # enough for threads
    np.testing.assert_array_equal(isodrop.mask(KEY, shape, p=0.3), reference.keep(KEY, shape, 0.3))


def test_the_headers(tmp_path):
    command = ["cc", "-xc", "-", "-I", isodrop.get_include(), "-o", tmp_path / "program", "-lm"]
    subprocess.run(command, input=PROGRAM, text=True, check=True)
    version, *kept = subprocess.check_output(tmp_path / "program", text=True).split()
    assert version == isodrop.__version__
    np.testing.assert_array_equal(np.array(kept, int), reference.keep(KEY, (100,), 0.3))


def test_the_tool(tmp_path, monkeypatch):
    (tmp_path / "libisodrop.so.1").write_text("not the library of this package")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
    assert isodrop.__version__ in tool("info").stdout
    assert tool("verify", "--require=cpu").returncode == 0
    assert tool("no-such-command").returncode == 2
