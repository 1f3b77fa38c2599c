"""The programs that measure, and keeping one that crashes or hangs from losing more than one case.

A worker is given tasks, and prints one line of JSON for each, in order. After a `fatal` one it is started anew.
"""

import importlib.util
import json
import queue
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from results import OURS, Case, Result

HERE = Path(__file__).resolve().parent
TORCH_PEERS = ["eager", "deterministic", "compile", "recast"]
# Each is the program of a .cu file of its name.
NVCC_PEERS = ["cub", "cuda"]
PEERS = [*TORCH_PEERS, *NVCC_PEERS, "burn"]
NOT_IN_TORCH = ["density", "mandelbrot", "selective_scan", "segment_scan"]
# A worker that dies this often in a row before its first result cannot start.
FALSE_STARTS = 3

# A contender, and a case for it.
Task = tuple[str, Case]


class Unavailable(Exception):
    """A peer is not installed, or cannot be built."""


@dataclass
class Worker:
    tasks: list[Task]
    command: Callable[[list[Task]], list[str]]


def takes(peer: str, case: Case) -> bool:
    """Whether a peer has a way to do a case, and the case is held against it."""
    work, goal = case["work"], case["goal"]["kind"]
    if goal != "peers":
        return goal == "eager" and peer == "eager"
    kind = work["kind"]
    match peer:
        case "eager" | "compile" if kind in NOT_IN_TORCH:
            return False
        case "deterministic":
            return kind in ("scatter", "propagate") and not work.get("unordered")
        case "recast":
            return kind in ("bag", "propagate") or (kind == "sum" and len(work["shape"]) == 2)
        case "cub" | "cuda":
            return nvcc_job(peer, case) is not None
        case "burn" if case["group"] != "rows":
            return False
        case "burn":
            # Its one scatter that keeps every update has a thread for each column, so a vector gets one thread.
            return kind != "scatter" or (work["width"] > 1 and not work["unordered"])
    return True


def tasks_for(peers: list[str], cases: list[Case]) -> list[Task]:
    return [(peer, case) for peer in peers for case in cases if takes(peer, case)]


def ours(binary: list[str], cases: list[Case]) -> Worker:
    def command(tasks: list[Task]) -> list[str]:
        done = [case["name"] for case in cases[: len(cases) - len(tasks)]]
        return [*binary, *(f"--skip={name}" for name in done)]

    return Worker([(OURS, case) for case in cases], command)


def torch(tasks: list[Task], device: str) -> Worker:
    if importlib.util.find_spec("torch") is None:
        raise Unavailable("PyTorch is not installed")
    return Worker(tasks, lambda tasks: [sys.executable, str(HERE / "torch_peer.py"), device, json.dumps(tasks)])


def nvcc_job(peer: str, case: Case) -> str | None:
    """The case as an argument of a peer's program, if the program does it."""
    match peer, case["work"]:
        case _, {"kind": "permute", "shape": [length]}:
            return f"copy {length} 1"
        case "cub", {"kind": "sum", "shape": [length]}:
            return f"sum {length} 1"
        case "cub", {"kind": "sum", "shape": [rows, width], "axis": 1}:
            return f"sum_rows {rows} {width}"
        case "cub", {"kind": "argmax", "length": length}:
            return f"argmax {length} 1"
        case "cub", {"kind": "gather" | "scatter" as kind, "width": 1, "count": count, "rows": rows}:
            return f"{kind} {count} {rows}"
        case "cub", {"kind": "sort_pairs", "count": count, "key_bytes": key_bytes}:
            return f"sort_pairs {count} {key_bytes}"
        case "cub", {"kind": "scan", "count": count, "floats": floats}:
            return f"scan {count} {int(floats)}"
        case "cub", {"kind": "segment_scan", "count": count, "mean": mean}:
            return f"segment_scan {count} {mean}"
        case "cub", {"kind": "compact", "count": count}:
            return f"compact {count} 1"
        case "cuda", {"kind": "density", "side": side, "crowd": crowd}:
            return f"density {side} {crowd}"
        case "cuda", {"kind": "mandelbrot", "side": side, "limit": limit}:
            return f"mandelbrot {side} {limit}"
        case "cuda", {"kind": "selective_scan", "batch": 8, "length": length, "width": width}:
            return f"selective_scan {length} {width}"
        case "cuda", {"kind": "blur", "side": side, "taps": taps}:
            return f"blur {side} {taps}"
        case "cuda", {"kind": "normals", "cells": cells}:
            return f"normals {cells} 1"
    return None


def build(peer: str, folder: Path, log: IO[str]) -> str:
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if nvcc is None:
        raise Unavailable("nvcc is not installed")
    program = str(folder / peer)
    command = [nvcc, "-O3", "-std=c++17", "-arch=native", str(HERE / f"{peer}.cu"), "-o", program]
    if subprocess.run(command, stdout=log, stderr=log, check=False).returncode != 0:
        raise Unavailable("nvcc failed; see log.txt")
    return program


def built(tasks: list[Task], building: Future[str]) -> Worker:
    program = building.result()
    return Worker(tasks, lambda tasks: [program, *(str(nvcc_job(*task)) for task in tasks)])


def burn(tasks: list[Task], program: Path) -> Worker:
    if not program.is_file():
        raise Unavailable("it is not built; run `cargo build --release` in bench/peers/burn")
    return Worker(tasks, lambda tasks: [str(program), *(json.dumps(case["work"]) for _, case in tasks)])


def answers(command: list[str], patience: float, log: IO[str]) -> Generator[Result, None, None]:
    """A program's results, and then why there are no more."""
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, errors="replace")
    lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    def read() -> None:
        for line in process.stdout or ():
            if line.startswith('{"') and line.endswith("}\n"):
                lines.put(line)
        lines.put(None)

    threading.Thread(target=read, daemon=True).start()
    try:
        # The first result also waits for the program to start.
        line = lines.get(timeout=3 * patience)
        while line is not None:
            yield json.loads(line)
            line = lines.get(timeout=patience)
        yield {"error": f"exited with status {process.wait(patience)}; see log.txt", "stopped": True}
    except (queue.Empty, subprocess.TimeoutExpired):
        yield {"error": f"no result within {patience:g} s", "stopped": True}
    finally:
        process.kill()
        process.wait()


def supervise(worker: Worker, patience: float, log: IO[str]) -> Iterator[tuple[Task, Result]]:
    """A result for every task. When the worker stops, the task in hand fails and a new worker takes the rest."""
    tasks, false_starts = list(worker.tasks), 0
    while tasks and false_starts < FALSE_STARTS:
        false_starts += 1
        with closing(answers(worker.command(tasks), patience, log)) as results:
            for result in results:
                if not result.get("stopped"):
                    false_starts = 0
                yield tasks.pop(0), result
                if not tasks or result.get("fatal"):
                    break
    for task in tasks:
        yield task, {"error": "not run: the program keeps failing; see log.txt"}
