#!/usr/bin/env python3
"""Prints the benchmarks' CSV files as Markdown tables, with a line a case and a column a type.

A cell holds the time in microseconds, then the figure that the target is set on: the share of the
limit, unless the target names another. A miss is in bold. A sweep shows its worst size.
"""

import argparse
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from results import PEER_NAMES, Result, read

FLOAT_TYPES = ("f32", "f64", "f16", "bf16")
OTHER_TYPE = "Other type"  # one column, so the line's title names the type
CEILINGS = ("G7", "C4", "M")


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def cell(row: Result) -> str:
    if row.verdict == "FAIL":
        return "failed"
    if math.isnan(row.us):
        score = f"{figure(row.score)} {row.unit}"
    elif math.isnan(row.score) or not row.unit:
        score = f"{100 * row.limit_us / row.us:.0f}%"
    elif row.unit.startswith("%"):
        score = f"{row.score:.1f}%"
    else:
        score = figure(row.score) + ("x" if row.unit.startswith("x") else f" {row.unit}")
    if row.verdict == "MISSED":
        score = f"**{score}**"
    if row.in_sweep:
        return f"{score} at 2^{row.layout.removeprefix('sweep-')}"
    return score if math.isnan(row.us) else f"{figure(row.us)} ({score})"


def goals(rows: Iterable[Result]) -> str:
    """Such as "G2 ≥ 97 / 95% limit; G3 ≥ 1200 G/s", in the order of the columns."""
    found: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for row in rows:
        if row.target:
            found[row.target, row.unit][f"{row.goal:g}"] = None
    return "; ".join(
        f"{target} {'≤' if target in CEILINGS else '≥'} {' / '.join(values)}"
        f"{'' if unit[0] in '%x' else ' '}{unit}"
        for (target, unit), values in found.items()
    )


def title(row: Result) -> str:
    kind = "" if row.dtype in FLOAT_TYPES else f" as {row.dtype}"
    case = f"{row.operation}{kind}, {'sweep' if row.in_sweep else row.layout}"
    if not row.peer:
        return case
    return f"{case}: {PEER_NAMES[row.peer]}{' (allocates)' if row.allocates else ''}"


def table(rows: Sequence[Result]) -> str:
    lines: dict[str, dict[str, Result]] = defaultdict(dict)
    for row in rows:
        if row.in_sweep and not row.verdict and math.isnan(row.score):
            continue
        line, column = lines[title(row)], row.dtype if row.dtype in FLOAT_TYPES else OTHER_TYPE
        if column not in line or row.verdict == "FAIL" or row.score < line[column].score:
            line[column] = row
    used = {column for line in lines.values() for column in line}
    columns = [name for name in (*FLOAT_TYPES, OTHER_TYPE) if name in used]
    text = [["Case", *columns, "Target"], ["---"] * (len(columns) + 2)]
    for name, line in lines.items():
        cells = [cell(line[column]) if column in line else "" for column in columns]
        text.append([name, *cells, goals(line[column] for column in columns if column in line)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", nargs="+", type=Path)
    rows = read(parser.parse_args().csv)
    for machine in dict.fromkeys(row.machine for row in rows):
        print(f"### {machine}\n\n{table([row for row in rows if row.machine == machine])}\n")


if __name__ == "__main__":
    main()
