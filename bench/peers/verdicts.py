"""Holding each measurement against its goal."""

import statistics
from dataclasses import dataclass

from results import OURS, Case, Run

# Without cooperative matrices, and with them.
FIRST_LAUNCH_MS = (150.0, 600.0)
# Scratch counts as linear in the indices, and no copy of the rows, if it is within these.
SCRATCH_PER_INDEX, SCRATCH_FIXED = 64, 1 << 20


@dataclass
class Verdict:
    """A figure, which is None if it could not be measured, and its bounds."""

    figure: float | None
    of: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def target(self) -> str:
        bounds = ((">=", self.at_least), ("<=", self.at_most))
        return ", ".join(f"{sign} {bound:.3g}" for sign, bound in bounds if bound is not None)

    @property
    def outcome(self) -> str:
        if self.figure is None or not self.target:
            return "-"
        too_low = self.at_least is not None and self.figure < self.at_least
        too_high = self.at_most is not None and self.figure > self.at_most
        return "MISSED" if too_low or too_high else "met"


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator is not None and denominator else None


def judge(run: Run, case: Case) -> Verdict:
    name, goal = case["name"], case["goal"]
    ms, other = run.ms(OURS, name), goal.get("of", "")
    match goal["kind"]:
        case "peers" | "eager":
            peer = "eager" if goal["kind"] == "eager" else run.fastest_peer(name) or "no peer"
            return Verdict(ratio(ms, run.ms(peer, name)), peer, at_most=goal["at_most"])
        case "bandwidth":
            share = ratio(run.bandwidth(name), run.bandwidth(other))
            return Verdict(share, f"GB/s of {other}", at_least=goal["at_least"])
        case "time":
            return Verdict(ratio(ms, run.ms(OURS, other)), f"time of {other}", at_most=goal["at_most"])
        case "milliseconds":
            return Verdict(ms, "ms", at_most=goal["at_most"])
        case "linear":
            cost = ratio(run.bandwidth(other), run.bandwidth(name))
            return Verdict(cost, f"time/byte of {other}", 1 / goal["within"], goal["within"])
    return Verdict(None, "")


def worst(figures: dict[str, float], what: str, at_most: float) -> Verdict:
    if not figures:
        return Verdict(None, what, at_most=at_most)
    name = max(figures, key=figures.__getitem__)
    within = sum(figure <= at_most for figure in figures.values())
    return Verdict(figures[name], f"{what}: worst is {name}, {within} of {len(figures)} within", at_most=at_most)


def overall(run: Run) -> list[Verdict]:
    """The goals that span cases."""

    def measured(key: str) -> dict[str, float]:
        results = run.results.get(OURS, {})
        return {name: result[key] for name, result in results.items() if result.get(key) is not None}

    verdicts = []
    if repeatable := ratio(run.ms(OURS, "16"), run.ms("deterministic", "16")):
        verdicts.append(Verdict(repeatable, "row 16 over PyTorch's deterministic mode", at_most=0.1))
    if shapes := [case for case in run.cases if case["group"] == "random"]:
        ratios = {case["name"]: figure for case in shapes if (figure := judge(run, case).figure)}
        # Leaving out a shape that failed would flatter the mean.
        mean = statistics.geometric_mean(ratios.values()) if len(ratios) == len(shapes) else None
        verdicts.append(Verdict(mean, f"geometric mean of {len(shapes)} random shapes over eager", at_most=1.0))
        verdicts.append(worst(ratios, "random shapes over eager", shapes[0]["goal"]["at_most"]))
    if products := [case for case in run.cases if case["group"] == "shapes"]:
        shares = [figure / case["goal"]["at_most"] for case in products if (figure := judge(run, case).figure)]
        mean = statistics.geometric_mean(shares) if len(shares) == len(products) else None
        verdicts.append(
            Verdict(mean, f"geometric mean of {len(products)} random products over their bound", at_most=1.0)
        )
    first = measured("first_launch_ms")
    for on_matrices, limit in enumerate(FIRST_LAUNCH_MS):
        own = {name: ms for name, ms in first.items() if run.result(OURS, name).get("on_matrices") == on_matrices}
        verdicts.append(worst(own, f"first launch{' on matrices' * on_matrices}, ms", limit))
    scratch = measured("scratch_bytes")
    per_index = {
        case["name"]: max(scratch[case["name"]] - SCRATCH_FIXED, 0) / case["index_count"]
        for case in run.cases
        if case["index_count"] and case["name"] in scratch
    }
    return [
        *verdicts,
        worst(per_index, "scratch past 1 MiB, bytes for each index", SCRATCH_PER_INDEX),
        worst(measured("steady_bytes"), "bytes allocated in the steady state", 0),
    ]


def failures(run: Run) -> list[str]:
    """Ours come first."""
    lines = []
    for contender, results in run.results.items():
        for name, result in results.items():
            errors = [result["error"]] if "error" in result else []
            errors += [f"{way}: {error}" for way, error in result.get("failed_ways", {}).items()]
            lines += [f"{contender} failed {name}: {error}" for error in errors]
    return lines
