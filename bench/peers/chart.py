"""A chart of our time over the peers'."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from results import Case, Run
from verdicts import judge

PANELS = {
    "rows": "Ready-made ops",
    "authored": "Kernels as authors write them",
    "order": "Sorts, selections and searches",
    "products": "Products, attention and convolution",
    "programs": "Whole programs",
}
FASTER, LEVEL, SLOWER = "#2a7ab9", "#999999", "#d9662b"
# Ratios within this factor of 1 are drawn as level.
MARGIN = 1.1
# One very slow case must not flatten the others, so its bar is cut. Its figure still stands beside it.
LONGEST_BAR = 3.0
INCHES_PER_BAR = 0.2


def colour(ratio: float) -> str:
    return SLOWER if ratio > MARGIN else FASTER if ratio < 1 / MARGIN else LEVEL


def draw_panel(axes: Axes, run: Run, cases: list[Case], title: str) -> None:
    for position, verdict in enumerate(judge(run, case) for case in cases):
        axes.barh(position, verdict.figure or 0, height=0.66, color=colour(verdict.figure or 1))
        label = f"{verdict.figure:.2f}  {verdict.of}" if verdict.figure else "not measured"
        axes.text(1.01 * LONGEST_BAR, position, label, va="center")
    axes.axvline(1.0, color="#666666", linewidth=0.8, linestyle=":")
    axes.set_yticks(range(len(cases)), [f"{case['title']}  ({case['name']})" for case in cases])
    axes.set(xlim=(0, LONGEST_BAR), ylim=(len(cases) - 0.4, -0.6))
    axes.set_title(title, loc="left", fontweight="bold")
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)


def draw(run: Run, path: Path) -> None:
    """Draws nothing if no case has a peer to be held against."""
    compared = [case for case in run.cases if case["goal"]["kind"] in ("peers", "eager") and case["goal"]["at_most"]]
    groups = {title: [case for case in compared if case["group"] == group] for group, title in PANELS.items()}
    panels = {title: cases for title, cases in groups.items() if any(judge(run, case).figure for case in cases)}
    if not panels:
        path.unlink(missing_ok=True)
        return
    bars = [len(cases) for cases in panels.values()]
    with rc_context({"font.size": 9, "svg.hashsalt": "cosize"}):
        figure = Figure(figsize=(11, INCHES_PER_BAR * sum(bars) + 0.7 * len(bars) + 0.5), layout="constrained")
        grid = figure.subplots(len(bars), squeeze=False, height_ratios=bars)
        for axes, (title, cases) in zip(grid[:, 0], panels.items(), strict=True):
            draw_panel(axes, run, cases, title)
        grid[-1, 0].set_xlabel("Our time over the fastest peer's (lower is better)")
        figure.savefig(path, metadata={"Date": None})
