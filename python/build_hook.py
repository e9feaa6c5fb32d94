"""Builds the C library through Autotools, and the extension against it.

A wheel bundles both. An editable install puts them beside the Python sources.
"""

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# What an earlier build may have left in the source tree, where make would take it for current.
LEFTOVERS = shutil.ignore_patterns(
    ".*", "*venv", "build", "build-[!a]*", "config.status", "config.h", "*.o", "*.lo", "*.la"
)


def options(variable: str, default: str = "") -> list[str]:
    return shlex.split(os.environ.get(variable, default))


def build_libraries(source: Path, stage: Path) -> list[Path]:
    """Returns the core, under its soname, and then the GPU modules.

    Make refuses to install a library that does not give the known bits.
    """
    commands = [] if (source / "configure").exists() else [["autoreconf", "--install"]]
    configure = ["./configure", "--disable-static", "--libdir=/usr/local/lib"]
    commands.append([*configure, *options("ISODROP_CONFIGURE_FLAGS")])
    jobs = [] if "MAKEFLAGS" in os.environ else [f"-j{len(os.sched_getaffinity(0))}"]
    goals = ["install-libLTLIBRARIES", "install-moduleexecLTLIBRARIES"]
    commands.append(["make", *jobs, *goals, f"DESTDIR={stage}"])
    for command in commands:
        subprocess.run(command, cwd=source, check=True)
    (core,) = stage.rglob("libisodrop.so.?")
    return [core, *stage.rglob("isodrop-*.so")]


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
    # An RPATH, unlike a RUNPATH, wins over another isodrop in LD_LIBRARY_PATH.
    command += [*options("LDFLAGS"), "-Wl,--disable-new-dtags,-rpath,$ORIGIN"]
    subprocess.run(without_fast_math(source, command), check=True)
    return extension


def replace_binaries(package: Path, files: list[Path]) -> None:
    """Unlinks the old ones: writing over a library would crash a program that has it loaded."""
    for old in [*package.glob("*.so"), *package.glob("*.so.*")]:
        old.unlink()
    for file in files:
        shutil.copy(file, package)


class AutotoolsHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="isodrop-")
        source, stage = Path(self.scratch.name, "source"), Path(self.scratch.name, "stage")
        shutil.copytree(self.root, source, symlinks=True, ignore=LEFTOVERS)
        libraries = build_libraries(source, stage)
        files = [*libraries, build_extension(source, libraries[0])]
        if version == "editable":
            replace_binaries(Path(self.root, "python/src/isodrop"), files)
        else:
            build_data["force_include"] |= {str(file): f"isodrop/{file.name}" for file in files}
        build_data["pure_python"] = False
        build_data["tag"] = f"cp311-abi3-{sysconfig.get_platform().replace('-', '_')}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
