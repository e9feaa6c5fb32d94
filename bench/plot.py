#!/usr/bin/env python3
"""Draws dropout's bandwidth against size, with the peers and the limit, from the sweeps' CSVs."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from results import PEER_NAMES, Result, read

# Marks as well as colours tell the lines apart.
STYLES = {"": ("#0072b2", "o"), "cudnn": ("#009e73", "s"), "pytorch": ("#d55e00", "^")}


def draw(axes: Axes, rows: Sequence[Result]) -> None:
    # Both programs time isodrop and the limit. The first file's figures are drawn.
    for peer, (colour, marker) in STYLES.items():
        own = [row for row in rows if row.peer == peer]
        line = sorted((r for r in own if r.machine == own[0].machine), key=lambda r: r.elements)
        if not line:
            continue
        sizes = [row.elements for row in line]
        if not peer:
            limits = [row.bytes / row.limit_us / 1e3 for row in line]
            axes.plot(sizes, limits, color="#bbbbbb", linewidth=5, label="limit (a plain copy)")
        rates = [row.bytes / row.us / 1e3 for row in line]
        axes.plot(sizes, rates, color=colour, marker=marker, markersize=3.5, label=PEER_NAMES[peer])
    axes.set_xscale("log", base=2)
    axes.set_xlabel("elements")
    axes.grid(color="#eeeeee")
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", nargs="+", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True, help="such as bandwidth.svg")
    parser.add_argument("--types", nargs="+", default=["f32", "bf16"], help="a panel for each")
    options = parser.parse_args()
    rows = [row for row in read(options.csv) if row.in_sweep and not math.isnan(row.us)]

    # Text stays text, and equal figures give an equal file.
    plt.rcParams["svg.fonttype"] = "none"
    plt.rcParams["svg.hashsalt"] = "isodrop"
    count = len(options.types)
    figure, (panels,) = plt.subplots(
        1, count, figsize=(4.6 * count, 3.6), sharey=True, squeeze=False, layout="constrained"
    )
    for axes, dtype in zip(panels, options.types, strict=True):
        chosen = [row for row in rows if row.dtype == dtype]
        if not chosen:
            parser.error(f"the files hold no sweep of {dtype}")
        draw(axes, chosen)
        axes.set_title(f"Dropout, {dtype}")
    panels[0].set_ylim(bottom=0)
    panels[0].set_ylabel("GB/s of x and y")
    panels[0].legend(frameon=False)
    figure.savefig(options.output, metadata={"Date": None})


if __name__ == "__main__":
    main()
