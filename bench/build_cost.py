"""Measures what twenty kernels add to an incremental `cargo check`, and fails if that is over a second.

It makes a crate that depends on cosize, and times checks after an edit to its main function, with and without them.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CRATE = ROOT / "target/build-cost"
KERNELS, CHECKS, LIMIT_SECONDS = 20, 7, 1.0

MANIFEST = """[workspace]

[package]
name = "build-cost"
edition = "2024"

[dependencies]
cosize = { path = "../../gpu-runtime" }
"""

# Each comes after `#[kernel] pub fn NAME`. They differ in FACTOR, so that no two kernels are the same.
BODIES = [
    """<T: Float>(x: In<T, (R, C)>, y: Out<T, (R, C)>) {
        for r in grid(R) {
            let top = reduce(max, C, |c| x[(r, c)] as f32);
            let total = reduce(sum, C, |c| (x[(r, c)] as f32 - top).exp());
            for c in grid(C) { y[(r, c)] = (FACTOR * (x[(r, c)] as f32 - top).exp() / total) as T; }
        }
    }""",
    """(x: In<f32, (N, F)>, from: In<Index<N>, E>, to: In<Index<N>, E>, out: InOut<f32, (N, F)>) {
        for (e, f) in grid(E, F) { out[(to[e], f)].merge(sum, FACTOR * x[(from[e], f)]); }
    }""",
    """(table: In<f32, (V, D)>, ids: In<Index<V>, K>, bags: Segments<B, K>, out: Out<f32, (B, D)>) {
        for (b, d) in grid(B, D) { out[(b, d)] = reduce(sum, bags[b], |k| FACTOR * table[(ids[k], d)]); }
    }""",
    """(x: In<f32, (M, N)>, y: Out<f32, (N, M)>) {
        for (m, n) in grid(M, N) { y[(n, m)] = FACTOR * x[(m, n)]; }
    }""",
]


def check_seconds(kernels: int) -> float:
    bodies = (BODIES[number % len(BODIES)].replace("FACTOR", f"{number}.5") for number in range(kernels))
    items = "".join(f"#[cosize::kernel]\npub fn kernel_{number}{body}\n" for number, body in enumerate(bodies))
    command = ["cargo", "check", "--quiet", f"--target-dir={ROOT / 'target'}"]
    times = []
    for edit in range(CHECKS + 1):
        main = f'fn main() {{ println!("{edit} {{}}", cosize::Gpu::cpu()); }}\n'
        (CRATE / "src/main.rs").write_text(items + main)
        start = time.perf_counter()
        subprocess.run(command, cwd=CRATE, check=True)
        times.append(time.perf_counter() - start)
    # The first check is not incremental.
    return statistics.median(times[1:])


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    (CRATE / "src").mkdir(parents=True, exist_ok=True)
    (CRATE / "Cargo.toml").write_text(MANIFEST)
    shutil.copy(ROOT / "Cargo.lock", CRATE)
    without, with_kernels = check_seconds(0), check_seconds(KERNELS)
    added = with_kernels - without
    print(f"incremental cargo check: {without:.2f} s with no kernels, {with_kernels:.2f} s with {KERNELS}")
    print(f"they add {added:.2f} s; target <= {LIMIT_SECONDS:g} s: {'met' if added <= LIMIT_SECONDS else 'MISSED'}")
    return 0 if added <= LIMIT_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
