#!/usr/bin/env python3
"""Draws dropout's bandwidth beside its limit, by size or by layout, from the benchmarks' CSVs."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from results import PEER_NAMES, Result, read

# Marks as well as colours tell the lines apart.
STYLES = {"": ("#0072b2", "o"), "cudnn": ("#009e73", "s"), "pytorch": ("#d55e00", "^")}

LIMIT_COLOUR, LIMIT_LABEL = "#bbbbbb", "limit (a plain copy)"
RATE_LABEL = "GB/s of x and y"


def draw_sizes(axes: Axes, rows: Sequence[Result]) -> None:
    # Both programs time isodrop and the limit. The first file's figures are drawn.
    for peer, (colour, marker) in STYLES.items():
        own = [row for row in rows if row.peer == peer]
        line = sorted((r for r in own if r.machine == own[0].machine), key=lambda r: r.elements)
        if not line:
            continue
        sizes = [row.elements for row in line]
        if not peer:
            limits = [row.bytes / row.limit_us / 1e3 for row in line]
            axes.plot(sizes, limits, color=LIMIT_COLOUR, linewidth=5, label=LIMIT_LABEL)
        rates = [row.bytes / row.us / 1e3 for row in line]
        axes.plot(sizes, rates, color=colour, marker=marker, markersize=3.5, label=PEER_NAMES[peer])
    axes.set_xscale("log", base=2)
    axes.set(xlabel="elements", ylabel=RATE_LABEL, ylim=(0, None))
    axes.grid(color="#eeeeee")


def draw_layouts(axes: Axes, rows: Sequence[Result]) -> None:
    layouts = [row.layout for row in rows]
    limits = [row.bytes / row.limit_us / 1e3 for row in rows]
    rates = [row.bytes / row.us / 1e3 for row in rows]
    axes.barh(layouts, limits, color=LIMIT_COLOUR, label=LIMIT_LABEL)
    axes.barh(layouts, rates, height=0.5, color=STYLES[""][0], label=PEER_NAMES[""])
    axes.set(xlabel=RATE_LABEL, ylim=(len(rows) - 0.5, -0.5))


def layouts_of(rows: Sequence[Result], machine: str) -> list[Result]:
    """Dropout on each layout. Calls of another size, such as small ones, are left out."""
    own = [r for r in rows if (r.machine, r.operation, r.peer) == (machine, "train", "")]
    dense = next((row.elements for row in own if row.layout == "dense"), 0)
    return [row for row in own if not row.in_sweep and dense / 2 < row.elements < dense * 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", nargs="+", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True, help="such as bandwidth.svg")
    parser.add_argument("--types", nargs="+", default=["f32", "bf16"], help="a panel for each")
    parser.add_argument("--layouts", metavar="MACHINE", help="gpu, cpu or cpu1: not the size sweep")
    options = parser.parse_args()
    timed = [row for row in read(options.csv) if not math.isnan(row.us)]
    if options.layouts:
        draw, height, rows = draw_layouts, 4.4, layouts_of(timed, options.layouts)
    else:
        draw, height, rows = draw_sizes, 3.6, [row for row in timed if row.in_sweep]

    # Text stays text, and equal figures give an equal file.
    plt.rcParams["svg.fonttype"] = "none"
    plt.rcParams["svg.hashsalt"] = "isodrop"
    count = len(options.types)
    figure, (panels,) = plt.subplots(
        1, count, figsize=(4.6 * count, height), sharey=True, squeeze=False, layout="constrained"
    )
    for axes, dtype in zip(panels, options.types, strict=True):
        chosen = [row for row in rows if row.dtype == dtype]
        if not chosen:
            parser.error(f"the files hold no such rows of {dtype}")
        draw(axes, chosen)
        axes.set_title(f"Dropout, {dtype}")
        axes.spines[["top", "right"]].set_visible(False)
        axes.label_outer()
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    figure.savefig(options.output, metadata={"Date": None})


if __name__ == "__main__":
    main()
