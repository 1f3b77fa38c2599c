"""A run's measurements, as they are saved."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

OURS = "cosize"

# A line of `cosize-bench --list --json`.
Case = dict[str, Any]
# A line from a worker: `ms` or `error`, and whatever else it measured.
Result = dict[str, Any]


@dataclass
class Run:
    command: str
    cases: list[Case]
    # By contender, and then by case.
    results: dict[str, dict[str, Result]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, path: Path) -> "Run":
        try:
            return cls(**json.loads(path.read_text()))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path} is no results.json of an earlier run: {error}") from error

    def save(self, path: Path) -> None:
        """Replaces the file at once, so that a run that is killed leaves it whole."""
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(asdict(self), indent=1) + "\n")
        partial.replace(path)

    def case(self, name: str) -> Case | None:
        return next((case for case in self.cases if case["name"] == name), None)

    def result(self, contender: str, name: str) -> Result:
        return self.results.get(contender, {}).get(name, {})

    def ms(self, contender: str, name: str) -> float | None:
        return self.result(contender, name).get("ms")

    def peers(self) -> list[str]:
        return [contender for contender in self.results if contender != OURS]

    def fastest_peer(self, name: str) -> str | None:
        times = {peer: ms for peer in self.peers() if (ms := self.ms(peer, name))}
        return min(times, key=times.__getitem__, default=None)

    def bandwidth(self, name: str) -> float | None:
        """Ours, in GB/s."""
        case, ms = self.case(name), self.ms(OURS, name)
        return case["bytes"] / ms / 1e6 if case and ms else None
