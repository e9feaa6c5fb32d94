"""Reads the AMD machine code in a HIP module, for faults of speed, which no interpreter shows, and
for known causes of wrong bits, since most architectures are not interpreted.

Usage: machine_code.py LLVM_BIN MODULE ARCHITECTURE...
"""

import re
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
# In a kernel descriptor: where COMPUTE_PGM_RSRC1 lies, and its two FLOAT_DENORM_MODE fields.
RSRC1, KEEP_SUBNORMALS = 48, 0xF << 16
# The mangled name of a kernel of the dense walk, with the isodrop_dtype of its output and of its x.
DENSE = re.compile(r"5denseI9OperationIL14operation_name\d+EL13isodrop_dtype(\d)ELS\d*_(\d)E")
TYPE_BYTES = dict(zip("123456789", [4, 8, 2, 2, 4, 8, 4, 1, 1], strict=True))
F64 = "2"
# Scalar registers spill to the lanes of a vector register, not to memory. A dense kernel may fill
# one such register, or two in f64, where each coefficient of a polynomial takes a pair. The other
# walks hold the strides of every operand, and may fill more.
LANES = 64


@dataclass
class Kernel:
    name: str
    code: str
    rsrc1: int
    metadata: str


def code_objects(module: bytes, architecture: str) -> Iterator[bytes]:
    """Each source file leaves a bundle, with an entry for each architecture."""
    for bundle in re.finditer(BUNDLE, module):
        (entries,) = struct.unpack_from("<Q", module, bundle.end())
        at = bundle.end() + 8
        for _ in range(entries):
            offset, size, length = struct.unpack_from("<3Q", module, at)
            at += 24 + length
            if module[at - length : at].decode().endswith("-" + architecture):
                yield module[bundle.start() + offset :][:size]


def kernels_in(code_object: bytes, llvm: Path) -> Iterator[Kernel]:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(code_object)

        def read(tool: str, *options: str) -> str:
            return subprocess.check_output([llvm / tool, *options, file.name], text=True)

        listing = read("llvm-objdump", "--disassemble")
        addresses = {
            line.split()[2]: line.split()[0] for line in read("llvm-nm", "-U").splitlines()
        }
        notes = read("llvm-readelf", "--notes")

    parts = re.split(r"^[0-9a-f]+ <(.+)>:$", listing, flags=re.MULTILINE)
    symbols = dict(zip(parts[1::2], parts[2::2], strict=True))
    for metadata in re.split(r"^  - ", notes, flags=re.MULTILINE):
        if symbol := re.search(r"\.symbol: +(\S+)\.kd", metadata):
            name = symbol[1]
            # Descriptors lie in the first segment, where an address is an offset in the file.
            descriptor = int(addresses[name + ".kd"], 16)
            (rsrc1,) = struct.unpack_from("<I", code_object, descriptor + RSRC1)
            yield Kernel(name, symbols[name], rsrc1, metadata)


def field(name: str, text: str) -> str:
    found = re.search(rf"\.{name}: +(\d+)", text)
    return found[1] if found else "missing"


def dense_faults_of(kernel: Kernel, out_type: str, x_type: str) -> Iterator[str]:
    out_bytes, x_bytes = TYPE_BYTES[out_type], TYPE_BYTES[x_type]
    most_spills = LANES * (2 if out_type == F64 else 1)
    if (spills := int(field("sgpr_spill_count", kernel.metadata))) > most_spills:
        yield f"spills {spills} scalar registers"
    # A run has 16 bytes of the wider type, but 8 elements at most: Philox bounds bytes and bits.
    for access, size in (("load", x_bytes), ("store", out_bytes)):
        widths = set(re.findall(rf"\b(?:global|flat)_{access}_(\w+)", kernel.code))
        expected = size == max(out_bytes, x_bytes, 2) and (widths or access == "store")
        if expected and not widths & {"dwordx4", "b128"}:
            yield f"has no 16-byte {access}"


def faults_of(kernel: Kernel) -> Iterator[str]:
    for name in ("private_segment_fixed_size", "vgpr_spill_count"):
        if (value := field(name, kernel.metadata)) != "0":
            yield f"{name} is {value}"
    if kernel.rsrc1 & KEEP_SUBNORMALS != KEEP_SUBNORMALS:
        yield "flushes subnormals"
    if re.search(r"\bv_(fma|mad)_mix", kernel.code):
        yield "has fma_mix, which loses -0"
    if types := DENSE.search(kernel.name):
        yield from dense_faults_of(kernel, types[1], types[2])


def main(llvm: str, module: str, *architectures: str) -> int:
    status = 0
    for architecture in architectures:
        objects = code_objects(Path(module).read_bytes(), architecture)
        kernels = [kernel for code in objects for kernel in kernels_in(code, Path(llvm))]
        dense = sum(bool(DENSE.search(kernel.name)) for kernel in kernels)
        faults = [f"{kernel.name}: {fault}" for kernel in kernels for fault in faults_of(kernel)]
        print(f"{architecture}: {len(kernels)} kernels, {dense} dense, {len(faults)} faults")
        for fault in faults:
            print("   ", fault)
        if faults or not dense:
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
