"""pip refuses a Python that the package cannot serve, before it compiles anything."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

wheel = pytest.importorskip("hatchling.builders.wheel")
ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize(
    ("owner", "name", "value", "message"),
    [
        (sys, "version_info", (3, 10, 9), "needs Python >=3.11, and this is 3.10.9"),
        (sys, "platform", "darwin", "needs Linux"),
        (sys.implementation, "name", "pypy", "needs CPython"),
        (sysconfig, "get_config_var", {"Py_GIL_DISABLED": 1}.get, "free-threaded"),
        (sysconfig, "get_path", lambda _: "/nowhere", "needs /nowhere/Python.h"),
    ],
)
def test_an_unsupported_python(owner, name, value, message, tmp_path):
    (hook,) = wheel.WheelBuilder(str(ROOT)).get_build_hooks(str(tmp_path)).values()
    assert hook.metadata.core.requires_python
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("the build has begun"))
        patch.setattr(owner, name, value)
        with pytest.raises(SystemExit, match=message):
            hook.initialize("standard", {})
