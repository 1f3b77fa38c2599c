"""Runs cosize-bench and then each peer that is installed, one at a time, and holds the results against the targets.

It writes results.json (after every result), results.md, ratios.svg and log.txt (the programs' standard error), and
prints a short table. It fails if one of our cases does; a missed target or a failing peer is only reported.

peers:
  eager          PyTorch: the fastest of the usual ways to call it
  deterministic  the scatters under torch.use_deterministic_algorithms
  compile        torch.compile with fixed shapes
  recast         PyTorch doing the work as another operation: sums as matrix-vector products, and bags and reused
                 groups as sparse products
  cub            what CUB has a device-wide call for, built by nvcc
  cuda           plain CUDA kernels for a copy, the blur, the vertex normals and rows L1 to L4, built by nvcc
  burn           burn on wgpu, once `cargo build --release` has run in bench/peers/burn
"""

import argparse
import importlib.util
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import tables
import workers
from results import OURS, Run
from workers import HERE, NVCC_PEERS, PEERS, TORCH_PEERS, Unavailable, Worker


def peer_list(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip() not in ("", "none")]
    if unknown := [name for name in names if name not in PEERS]:
        raise argparse.ArgumentTypeError(f"{unknown} are not among {PEERS}")
    return names


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--binary", type=Path, help="cosize-bench, already built; by default cargo builds it")
    add("--burn", type=Path, default=HERE / "burn/target/release/burn-peer", help="the burn peer's program")
    add("--out", type=Path, default=HERE.parents[1] / "target/bench", help="where the files go (target/bench)")
    add("--peers", type=peer_list, default=PEERS, help="with commas, or `none`; by default all")
    add("--peers-from", type=Path, metavar="JSON", help="takes the peers' times from an earlier run, and runs none")
    add("--redo", type=Path, metavar="JSON", help="only makes the tables and the chart of a saved run, with --peers")
    add("--patience", type=float, default=60, metavar="SECONDS", help="when to give up on a case (60)")
    add("--torch-device", default="cuda", help="`cpu` tries the scripts without a GPU")
    passed = parser.add_argument_group("passed on to cosize-bench, whose --help describes them").add_argument
    for option in ("--filter", "--skip", "--seed"):
        passed(option)
    for flag in ("--quick", "--dispatches", "--explain"):
        passed(flag, action="store_true")
    return parser.parse_args()


def our_command(options: argparse.Namespace) -> list[str]:
    cargo = ["cargo", "run", "--release", f"--manifest-path={HERE.parent / 'Cargo.toml'}", "--"]
    given = vars(options)
    return [
        *([str(options.binary.resolve())] if options.binary else cargo),
        "--json",
        *(f"--{name}={given[name]}" for name in ("filter", "skip", "seed") if given[name]),
        *(f"--{name}" for name in ("quick", "dispatches", "explain") if given[name]),
    ]


def borrow_peers(run: Run, earlier: Run, peers: list[str]) -> None:
    """Takes the peers' results for the cases whose work is the same."""
    same = {case["name"] for case in run.cases if (earlier.case(case["name"]) or {}).get("work") == case["work"]}
    for peer in earlier.peers():
        if peer in peers:
            run.results[peer] = {name: result for name, result in earlier.results[peer].items() if name in same}
    run.notes.append("The peers' times are from an earlier run.")


def measure(run: Run, options: argparse.Namespace, scratch: Path) -> None:
    with (options.out / "log.txt").open("w") as log, ThreadPoolExecutor() as background:
        starters: dict[str, Callable[[], Worker]] = {OURS: partial(workers.ours, our_command(options), run.cases)}

        def tasks(*peers: str) -> list[workers.Task]:
            wanted = [peer for peer in peers if peer in options.peers and not options.peers_from]
            return workers.tasks_for(wanted, run.cases)

        if tasks(*TORCH_PEERS):
            starters["PyTorch"] = partial(workers.torch, tasks(*TORCH_PEERS), options.torch_device)
        for peer in filter(tasks, NVCC_PEERS):
            # nvcc needs one core and no GPU, so it builds while the others run.
            building = background.submit(workers.build, peer, scratch, log)
            starters[peer.upper()] = partial(workers.built, tasks(peer), building)
        if tasks("burn"):
            starters["burn"] = partial(workers.burn, tasks("burn"), options.burn.resolve())
        start = time.monotonic()
        for label, starter in starters.items():
            try:
                for (contender, case), result in workers.supervise(starter(), options.patience, log):
                    run.results.setdefault(contender, {})[case["name"]] = result
                    run.save(options.out / "results.json")
                    outcome = result.get("error") or f"{result['ms']:.4f} ms"
                    elapsed = time.monotonic() - start
                    print(f"[{elapsed:.0f} s] {contender} {case['name']}: {outcome:.200}", file=sys.stderr)
            except (Unavailable, OSError, ValueError) as error:
                run.notes.append(f"{label} was not measured: {error}.")


def report(run: Run, out: Path) -> None:
    (out / "results.md").write_text(tables.markdown(run))
    print(tables.compact(run), flush=True)
    if importlib.util.find_spec("matplotlib"):
        import chart

        chart.draw(run, out / "ratios.svg")
    else:
        print("There is no chart, since matplotlib is not installed.")


def main() -> int:
    options = parse()
    options.out.mkdir(parents=True, exist_ok=True)
    if options.redo:
        run = Run.load(options.redo)
        run.results = {name: results for name, results in run.results.items() if name in (OURS, *options.peers)}
        report(run, options.out)
        return 0
    listing = subprocess.run([*our_command(options), "--list"], stdout=subprocess.PIPE, text=True, check=True)
    run = Run(shlex.join(["python3", *sys.argv]), list(map(json.loads, listing.stdout.splitlines())), {OURS: {}})
    if options.peers_from:
        borrow_peers(run, Run.load(options.peers_from), options.peers)
    # With NVIDIA's disk cache, only the first run on a machine would time a first launch.
    os.environ["__GL_SHADER_DISK_CACHE"] = "0"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            measure(run, options, Path(scratch))
        except KeyboardInterrupt:
            run.notes.append("The run was interrupted.")
    run.save(options.out / "results.json")
    report(run, options.out)
    return 0 if all(run.ms(OURS, case["name"]) for case in run.cases) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare.py: {error}")
