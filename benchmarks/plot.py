"""Draws each ratio against its target.

Usage: ./dev uv run --no-project --with matplotlib benchmarks/plot.py [RESULTS [PICTURE]]

A bar's length is how many times better or worse than its own target a ratio is, so that all share one line.
"""

import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.patches import Patch

import results

_PICTURE = Path(__file__).resolve().parent.parent / "docs" / "performance.png"
_COLOURS = {"met": "#2b7bba", "missed": "#d95f02"}
_TICKS = {1 / 8: "8× short", 1 / 4: "4× short", 1 / 2: "2× short", 1: "target", 2: "2× better", 4: "4× better"}
_TICKS |= {8: "8× better"}
_LONGEST = 12


def draw(parts: dict[str, Any], picture: Path) -> None:
    rows = [row for part in parts.values() for row in part["rows"] if row["verdict"]]
    figure, axes = plt.subplots(figsize=(13, 1.3 + 0.23 * len(rows)), layout="constrained")
    places = range(len(rows))
    lengths = [min(max(row["margin"], 1 / _LONGEST), _LONGEST) - 1 for row in rows]
    colours = [_COLOURS[row["verdict"]] for row in rows]
    # The edge keeps a bar visible that only just meets or misses its target.
    axes.barh(places, lengths, left=1, height=0.55, color=colours, edgecolor=colours, linewidth=3, zorder=3)
    axes.set(xscale="log", xlim=(1 / _LONGEST, _LONGEST), ylim=(len(rows) - 0.4, -0.6), axisbelow=True)
    axes.set_xticks(list(_TICKS), list(_TICKS.values()))
    axes.set_yticks(places, [f"{row['work']}, {row['size']} (vs {row['peer']})".replace("`", "") for row in rows])
    figures = axes.secondary_yaxis("right")
    figures.set_yticks(places, ["{}, target {}".format(*row["words"]) for row in rows])
    for side in axes, figures:
        side.tick_params(which="both", length=0, labelsize=9)
        side.spines[:].set_visible(False)
    axes.minorticks_off()
    axes.grid(color="#e8e8e8")
    axes.axvline(1, color="black", linewidth=0.8, zorder=4)
    hardware = next(iter(parts.values()))["hardware"]
    figure.suptitle(f"memfold against its targets ({hardware['processor']}, {hardware['cores']} cores)")
    handles = [Patch(color=colour, label=verdict) for verdict, colour in _COLOURS.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    file, picture = [*map(Path, sys.argv[1:]), *[results.DEFAULT_FILE, _PICTURE][len(sys.argv) - 1 :]]
    draw(results.read(file) or sys.exit(f"{file} has no results. Run benchmarks/run.py first."), picture)
