"""Reads the CSV files of isodrop-bench and peers.py, with or without their pass marks."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

PEER_NAMES = {
    "": "isodrop",
    "cudnn": "cuDNN",
    "cupy": "CuPy",
    "curand-philox": "cuRAND Philox",
    "curand-philox-f32": "cuRAND Philox, in f32",
    "curand-two-pass": "cuRAND, then a mask kernel",
    "curand-xorwow": "cuRAND XORWOW",
    "hiprand-philox": "hipRAND Philox",
    "hiprand-philox-f32": "hipRAND Philox, in f32",
    "hiprand-two-pass": "hipRAND, then a mask kernel",
    "hiprand-xorwow": "hipRAND XORWOW",
    "jax": "JAX",
    "jax-rbg": "JAX, rbg keys",
    "mkl-box-muller": "oneMKL Philox, Box-Muller",
    "mkl-icdf": "oneMKL Philox, quantile",
    "mkl-philox": "oneMKL Philox",
    "pytorch": "PyTorch",
    "pytorch-compiled": "torch.compile",
    "random123": "Random123",
    "triton": "Triton",
}


@dataclass(frozen=True)
class Result:
    """One row. Its peer is "" for isodrop, and a figure that was not measured is NaN."""

    machine: str
    operation: str
    dtype: str
    layout: str
    peer: str
    target: str
    verdict: str
    elements: int
    bytes: int
    us: float
    limit_us: float
    score: float
    goal: float
    unit: str
    allocates: bool

    @property
    def in_sweep(self) -> bool:
        return self.layout.startswith("sweep-")


def _parse(row: dict[str, str]) -> Result:
    machine, operation, dtype, layout, *peer = row["name"].split("/")
    return Result(
        machine=machine,
        operation=operation,
        dtype=dtype,
        layout=layout,
        peer="".join(peer),
        target=row.get("target", ""),
        verdict=row.get("verdict", ""),
        elements=int(row["elements"]),
        bytes=int(row["bytes"]),
        us=float(row["us"]),
        limit_us=float(row["limit_us"]),
        score=float(row["score"]),
        goal=float(row.get("goal", "nan")),
        unit=row["unit"],
        allocates=bool(row.get("allocates")),
    )


def read(paths: Iterable[Path]) -> list[Result]:
    """Leaves out skipped rows. A row replaces an earlier one of the same name."""
    rows = {
        row["name"]: _parse(row)
        for path in paths
        for row in csv.DictReader(path.read_text().splitlines())
        if row.get("verdict") != "SKIP"
    }
    return list(rows.values())
