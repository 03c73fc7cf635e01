"""Speed relative to the baseline, as horizontal bars."""

from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.figure import Figure

from . import workloads
from .report import speeds
from .results import SYSTEM, Results

GROUPS = (("Headline", workloads.HEADLINE, "#3b75af"), ("Further", workloads.FURTHER, "#a3c4e2"))
# Text stays text, and ids do not change between runs.
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "burn-gnn",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def rounded(speed: float) -> str:
    """Timings are too noisy for more than two significant digits."""
    return f"{speed:.2f}" if speed < 1 else f"{speed:.1f}"


def draw(results: Results, path: Path) -> bool:
    """Returns whether there was a speed to draw."""
    outcomes = results.among([name for _, group, _ in GROUPS for name in group])
    ours, system = speeds(outcomes), speeds(outcomes, SYSTEM)
    if not ours:
        return False
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(7.5, 1.4 + 0.2 * len(ours)), layout="constrained")
        axes = figure.subplots()
        for title, group, colour in GROUPS:
            if names := sorted((name for name in group if name in ours), key=ours.__getitem__, reverse=True):
                values = [ours[name] for name in names]
                label = f"{title}: geometric mean {rounded(geometric_mean(values))}"
                axes.barh(names, values, color=colour, label=label)
        if names := [name for name in ours if name in system]:
            axes.plot([system[name] for name in names], names, "|", color="#d1600a", mew=2, label="System allocator")
        for name, speed in ours.items():
            # Keeps the label clear of the line at 1 and of the system allocator's mark.
            end = (max(speed, system.get(name, 0), 1), name)
            axes.annotate(rounded(speed), end, xytext=(4, 0), textcoords="offset points", va="center")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_xlim(0, 1.1 * max(1, *ours.values(), *system.values()))
        axes.set_ylim(len(ours) - 0.4, -0.6)
        axes.set_xlabel("Speed: time of the faster of hand-tuned PyTorch and DGL, divided by burn-gnn's")
        axes.tick_params(axis="y", length=0)
        figure.legend(loc="outside upper center", ncols=3, frameon=False)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
    return True
