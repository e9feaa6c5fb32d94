"""Builds the C library through Autotools, and the extension against it.

A wheel bundles both, with the isodrop tool and the headers. An editable install puts them beside
the Python sources.
"""

from __future__ import annotations  # an old Python must get as far as its refusal

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.specifiers import SpecifierSet

# What an earlier build may have left in the source tree, where make would take it for current.
LEFTOVERS = shutil.ignore_patterns(
    ".*", "*venv", "build", "build-[!a]*", "config.status", "config.h", "*.o", "*.lo", "*.la"
)
# The same in the source tree and in the package.
HEADERS = "include/isodrop/*.h"
# An RPATH, unlike a RUNPATH, wins over another isodrop in LD_LIBRARY_PATH.
OWN_LIBRARY = "-Wl,--disable-new-dtags,-rpath,$ORIGIN"


def options(variable: str, default: str = "") -> list[str]:
    return shlex.split(os.environ.get(variable, default))


def check_python(requires_python: str) -> None:
    """Stops before the build, which takes minutes. pip itself would check only afterwards."""
    version = ".".join(map(str, sys.version_info[:3]))
    if sys.platform != "linux":
        sys.exit(f"isodrop's Python package needs Linux, and this is {sys.platform}.")
    if sys.implementation.name != "cpython":
        sys.exit(f"isodrop needs CPython, and this is {sys.implementation.name}.")
    if version not in SpecifierSet(requires_python):
        sys.exit(f"isodrop needs Python {requires_python}, and this is {version}.")
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        sys.exit(
            f"isodrop does not support free-threaded Python {version}, which lacks the limited C "
            "API. Use a Python that was built with the GIL."
        )
    header = Path(sysconfig.get_path("include"), "Python.h")
    if not header.exists():
        sys.exit(f"isodrop needs {header}. Install Python's headers, such as Debian's python3-dev.")


def build_libraries(source: Path, stage: Path) -> list[Path]:
    """Returns the core, under its soname, and then the GPU modules and the tool.

    Make refuses to install a library that does not give the known bits.
    """
    commands = [] if (source / "configure").exists() else [["autoreconf", "--install"]]
    configure = ["./configure", "--disable-static", "--libdir=/usr/local/lib"]
    commands.append([*configure, *options("ISODROP_CONFIGURE_FLAGS")])
    jobs = [] if "MAKEFLAGS" in os.environ else [f"-j{len(os.sched_getaffinity(0))}"]
    goals = ["install-libLTLIBRARIES", "install-moduleexecLTLIBRARIES", "install-binPROGRAMS"]
    tool_flags = shlex.quote(OWN_LIBRARY).replace("$", "$$")
    settings = [f"DESTDIR={stage}", f"tools_isodrop_LDFLAGS={tool_flags}"]
    commands.append(["make", *jobs, *goals, *settings])
    for command in commands:
        subprocess.run(command, cwd=source, check=True)
    (core,) = stage.rglob("libisodrop.so.?")
    (tool,) = stage.rglob("bin/isodrop")
    return [core, *stage.rglob("isodrop-*.so"), tool.rename(tool.with_name("isodrop-tool"))]


def without_fast_math(source: Path, command: list[str]) -> list[str]:
    """Leaves out the flags with which importing the extension would change the float modes."""
    (unwanted,) = re.findall(r"^MODE_FLAGS = (.*)", (source / "Makefile").read_text(), re.MULTILINE)
    return [word for word in command if word not in unwanted.split()]


def build_extension(source: Path, core: Path) -> Path:
    extension = core.with_name("_native.abi3.so")
    command = [*options("CC", "cc"), "-std=c11", "-O2", "-shared", "-fPIC", *options("CFLAGS")]
    command += [f"-I{source / 'include'}", f"-I{sysconfig.get_path('include')}"]
    command += ["-fvisibility=hidden", *map(str, sorted(source.glob("python/native/*.c")))]
    command += [str(core), "-o", str(extension)]
    command += [*options("LDFLAGS"), OWN_LIBRARY]
    subprocess.run(without_fast_math(source, command), check=True)
    return extension


def replace_built_files(package: Path, files: dict[str, Path]) -> None:
    """Unlinks the old ones: writing over a library would crash a program that has it loaded."""
    for pattern in "*.so", "*.so.*", "isodrop-tool", HEADERS:
        for old in package.glob(pattern):
            old.unlink()
    for name, file in files.items():
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, package / name)


class AutotoolsHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        check_python(self.metadata.core.requires_python)
        self.scratch = tempfile.TemporaryDirectory(prefix="isodrop-")
        source, stage = Path(self.scratch.name, "source"), Path(self.scratch.name, "stage")
        shutil.copytree(self.root, source, symlinks=True, ignore=LEFTOVERS)
        libraries = build_libraries(source, stage)
        files = {file.name: file for file in [*libraries, build_extension(source, libraries[0])]}
        files |= {str(file.relative_to(source)): file for file in source.glob(HEADERS)}
        if version == "editable":
            replace_built_files(Path(self.root, "python/src/isodrop"), files)
        else:
            build_data["force_include"] |= {str(files[name]): f"isodrop/{name}" for name in files}
        build_data["pure_python"] = False
        build_data["tag"] = f"cp311-abi3-{sysconfig.get_platform().replace('-', '_')}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
