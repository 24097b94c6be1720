"""Draws the benchmark's chart."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter, StrMethodFormatter

_STEADY = {"svg.hashsalt": "precision-lint", "svg.fonttype": "none"}
"""With these, the file changes only where the figures do."""


def time_against_size(seconds: Mapping[str, Mapping[int, float]], path: Path) -> None:
    """`seconds` has each tool's time, by the lines of the project."""
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for tool, times in seconds.items():
        axes.plot(list(times), list(times.values()), marker="o", label=tool)
    axes.set(xlabel="Lines of Python", ylabel="Seconds on one core, without a cache", yscale="log")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(which="both", axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with matplotlib.rc_context(_STEADY):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
