"""The PyTorch worker. compare.py starts it with a device and a JSON list of (peer, case)."""

import json
import math
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import torch_authored
import torch_ops
import torch_order
import torch_products
import torch_programs
from results import Case, Result
from torch_job import Call, Job

# As in bench/src/timing.rs.
WARM_UP_SECONDS, BATCH_SECONDS, BATCHES = 0.65, 0.025, 7
SLOW_LAUNCH_SECONDS, FEWER_BATCHES = 0.1, 3

MAKERS = torch_ops.MAKERS | torch_authored.MAKERS | torch_order.MAKERS | torch_products.MAKERS | torch_programs.MAKERS


def wait(device: str) -> None:
    torch.get_device_module(device).synchronize()


def batch(call: Call, launches: int, device: str) -> float:
    start = time.perf_counter()
    for _ in range(launches):
        call()
    wait(device)
    return (time.perf_counter() - start) / launches


def median_ms(call: Call, fixed_launches: int | None, device: str) -> float:
    # The warm-up also finds the length of a batch.
    start, launches, each = time.perf_counter(), 1, 0.0
    while time.perf_counter() - start < WARM_UP_SECONDS or not each:
        each = batch(call, launches, device)
        launches = fixed_launches or math.ceil(BATCH_SECONDS / each)
    batches = FEWER_BATCHES if each > SLOW_LAUNCH_SECONDS else BATCHES
    return 1e3 * statistics.median(batch(call, launches, device) for _ in range(batches))


def sizes(work: dict[str, Any]) -> dict[str, Any]:
    """What of a case's work makes a difference to PyTorch."""
    return {key: value for key, value in work.items() if key not in ("unordered", "launches")}


def make(work: dict[str, Any], device: str) -> Job:
    arguments = sizes(work)
    # Only here: a default device would slow every timed call.
    with torch.device(device):
        return MAKERS[arguments.pop("kind")](**arguments)


def compiled(job: Job) -> Call:
    torch.compiler.reset()
    call = torch.compile(job.to_compile, dynamic=False, fullgraph=True)
    call()
    return call


def ways(peer: str, job: Job) -> dict[str, Callable[[], Call]]:
    """What makes each of a peer's ways to do the job."""
    if peer == "compile":
        return job.compiled or {"torch.compile": partial(compiled, job)}
    if peer == "recast":
        return job.recast
    calls = job.eager if peer == "eager" else job.deterministic
    return {name: partial(calls.__getitem__, name) for name in calls}


def measure(peer: str, case: Case, device: str) -> Result:
    """The fastest way that gives the right result."""
    if (case["dtype"], case["offset"], case["indices"]) != ("f32", 0, "uniform"):
        raise ValueError("the peers take only aligned f32 and uniform indices")
    torch.use_deterministic_algorithms(False)
    job = make(case["work"], device)
    torch.use_deterministic_algorithms(peer == "deterministic")
    times, errors = {}, {}
    for name, make_call in ways(peer, job).items():
        try:
            call = make_call()
            job.check(call)
            times[name] = median_ms(call, case["work"].get("launches"), device)
        except Exception as error:  # noqa: BLE001 - one way must not lose the others
            errors[name] = described(error)
    if not times:
        return {"error": "; ".join(f"{name}: {error}" for name, error in errors.items())}
    best = min(times, key=times.__getitem__)
    return {"ms": times[best], "way": best, "ways": times, "failed_ways": errors}


def described(error: Exception) -> str:
    traceback.print_exception(error)
    return f"{type(error).__name__}: {error}".splitlines()[0]


def is_usable(device: str) -> bool:
    """After a fault in a kernel, CUDA refuses all further work of the process."""
    try:
        wait(device)
    except RuntimeError:
        return False
    return True


def main() -> None:
    device, tasks = sys.argv[1], json.loads(sys.argv[2])
    # These graphs have a kernel or two each, and a pool of compilers would be starting up during the timings.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    # f32 means f32: by default cuDNN may round the inputs of a convolution to TF32.
    torch.backends.cudnn.allow_tf32 = False
    torch.manual_seed(0)
    card = torch.cuda.get_device_name() if device == "cuda" else device
    measured: dict[str, Result] = {}
    for peer, case in tasks:
        # Rows that differ only in what they ask of cosize are measured once.
        key = json.dumps([peer, sizes(case["work"])])
        try:
            result = measured[key] = measured.get(key) or measure(peer, case, device)
        except Exception as error:  # noqa: BLE001 - one case must not lose the others
            result = {"error": described(error)}
        about = {"on": f"PyTorch {torch.__version__}, {card}", "fatal": not is_usable(device)}
        print(json.dumps(result | about), flush=True)


if __name__ == "__main__":
    main()
