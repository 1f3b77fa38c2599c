"""A run as Markdown, and as a short table for the terminal."""

from results import OURS, Case, Run
from verdicts import Verdict, failures, judge, overall, ratio

SECTIONS = {
    "rows": "Against the fastest peer",
    "authored": "Kernels as authors write them",
    "order": "Sorts, selections and searches",
    "products": "Products, attention and convolution",
    "programs": "Whole programs",
    "layouts": "No cliffs: products of transposed and odd matrices",
    "batches": "No cliffs: products from one row up",
    "cliffs": "No cliffs: odd extents, a view one element in, f16",
    "skew": "No cliffs: skewed indices and keys",
    "growth": "Growth: a tenth of the size",
    "huge": "A table of several buffers",
    "sparse": "Sparse updates",
    "random": "Random shapes",
    "shapes": "Random shapes of products",
    "narrow": "Scatters of narrow rows",
}
COLUMNS = ["ms", "GB/s", "Of copy", "Against", "Ratio", "Target", "Result"]
SHOWN_FAILURES = 8

Row = list[str]


def number(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def milliseconds(value: float | None) -> str:
    return number(value, ".4f" if value and value < 0.1 else ".3f")


def cells(run: Run, case: Case) -> Row:
    """Those under COLUMNS."""
    name, verdict = case["name"], judge(run, case)
    against = verdict.of
    if peer_ms := run.ms(verdict.of, name):
        against = f"{milliseconds(peer_ms)} {against}"
    return [
        milliseconds(run.ms(OURS, name)),
        number(run.bandwidth(name), ".0f"),
        number(ratio(run.bandwidth(name), run.bandwidth("1")), ".0%"),
        against,
        number(verdict.figure),
        verdict.target,
        "FAILED" if "error" in run.result(OURS, name) else verdict.outcome,
    ]


def summary(verdict: Verdict) -> Row:
    return [verdict.of, number(verdict.figure, ".4g"), verdict.target, verdict.outcome]


def peer_cell(run: Run, peer: str, name: str) -> str:
    result = run.result(peer, name)
    if "error" in result:
        return "failed"
    times = result.get("ways") or ({result["way"]: result["ms"]} if result else {})
    ranked = sorted(times, key=times.__getitem__)
    return ", ".join(f"{milliseconds(times[way])} `{way}`" for way in ranked) or "-"


def costs(run: Run, name: str) -> Row:
    result = run.result(OURS, name)
    times = [number(result.get(key), ".2f") for key in ("first_launch_ms", "generation_ms")]
    return [name, *times, *(number(result.get(key), ",") for key in ("scratch_bytes", "steady_bytes"))]


def section(title: str, header: Row, rows: list[Row]) -> list[str]:
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return ["", f"## {title}", "", *lines] if rows else []


def devices(run: Run) -> list[str]:
    named = (result.get("on") for results in run.results.values() for result in results.values())
    return [name for name in dict.fromkeys(named) if name]


def markdown(run: Run) -> str:
    lines = ["# Benchmark results", "", f"`{run.command}`", ""]
    lines += [f"- {line}" for line in (*devices(run), *run.notes, *failures(run))]
    for group, title in SECTIONS.items():
        rows = [[case["name"], case["title"], *cells(run, case)] for case in run.cases if case["group"] == group]
        lines += section(title, ["Case", "Work", *COLUMNS], rows)
    lines += section("Over all cases", ["Item", "Figure", "Target", "Result"], list(map(summary, overall(run))))
    names, peers = [case["name"] for case in run.cases], run.peers()
    rows = [[name, *(peer_cell(run, peer, name) for peer in peers)] for name in names if run.fastest_peer(name)]
    lines += section("Every peer, in ms", ["Case", *peers], rows)
    header = ["Case", "First launch, ms", "Generation, ms", "Scratch bytes", "Steady-state bytes"]
    lines += section("First launch and memory", header, [costs(run, name) for name in names])
    return "\n".join(lines) + "\n"


def aligned(rows: list[Row]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [" ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def compact(run: Run) -> str:
    failed = failures(run)
    lines = [*devices(run), *run.notes, *(line[:160] for line in failed[:SHOWN_FAILURES])]
    if len(failed) > SHOWN_FAILURES:
        lines.append(f"and {len(failed) - SHOWN_FAILURES} more failures")
    lines += aligned([["Case", *COLUMNS], *([case["name"], *cells(run, case)] for case in run.cases)])
    return "\n".join(lines + aligned(list(map(summary, overall(run)))))
