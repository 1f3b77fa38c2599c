"""A chart of our time over the peers'."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from results import Case, Run
from verdicts import judge

PANELS = {
    "rows": "Our time over the fastest peer's",
    "authored": "Kernels as authors write them: our time over the fastest peer's",
    "order": "Sorts, selections and searches: our time over the fastest peer's",
    "random": "Random shapes: our time over PyTorch eager's",
}
COLOURS = {"met": "#2a7ab9", "MISSED": "#d9662b", "-": "#999999"}
INCHES_PER_BAR = 0.25


def draw_panel(axes: Axes, run: Run, cases: list[Case], title: str) -> None:
    verdicts = [judge(run, case) for case in cases]
    # One very slow case must not flatten the others, so its bar is cut. Its figure still stands beside it.
    limit = min(max(1.4, *(1.05 * (verdict.figure or 0) for verdict in verdicts)), 3.0)
    for position, verdict in enumerate(verdicts):
        axes.barh(position, verdict.figure or 0, height=0.66, color=COLOURS[verdict.outcome])
        if verdict.at_most:
            axes.vlines(verdict.at_most, position - 0.45, position + 0.45, color="black", linewidth=1.5)
        label = f"{verdict.figure:.2f}  {verdict.of}" if verdict.figure else "not measured"
        axes.text(1.01 * limit, position, label, va="center")
    axes.axvline(1.0, color="#666666", linewidth=0.8, linestyle=":")
    axes.set_yticks(range(len(cases)), [f"{case['title']}  ({case['name']})" for case in cases])
    axes.set(xlim=(0, limit), ylim=(len(cases) - 0.4, -0.6))
    axes.set_title(f"{title} (lower is better)", loc="left", fontweight="bold")
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)


def draw(run: Run, path: Path) -> None:
    """Draws nothing if no case has a peer to be held against."""
    groups = {title: [case for case in run.cases if case["group"] == group] for group, title in PANELS.items()}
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
        keys = [
            Patch(color=COLOURS["met"], label="met"),
            Patch(color=COLOURS["MISSED"], label="missed"),
            Line2D([], [], color="black", marker="|", markersize=10, markeredgewidth=1.5, linestyle="", label="target"),
        ]
        figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
        figure.savefig(path, metadata={"Date": None})
