//! Kernels made as tile IR, to reach arrangements of loops, layouts and types that nobody would write.
//! The reference executor, which knows nothing of schedules or lanes, is the oracle.

mod case;
mod random;
mod scalars;
mod schedules;

use cosize::{Error, Gpu, PlanError};
use cosize_tests::{adapter, portable};

fn agrees_with_the_reference(seeds: std::ops::Range<u64>, device: impl Fn(u64) -> Gpu) {
    let (count, mut refused) = (seeds.end - seeds.start, 0);
    for seed in seeds {
        let case = if seed % 2 == 0 { random::case(seed) } else { random::revisiting_case(seed) };
        let gpu = device(seed);
        let expected = case.run(&Gpu::cpu());
        match (case.run(&gpu), expected) {
            // A random kernel may well have more tensors, or a larger tile, than a small device allows.
            (Err(Error::Plan { reason: PlanError::Limit { .. } | PlanError::Arrangement(_), .. }), _) => {
                refused += 1
            }
            (Ok(actual), Ok(expected)) => {
                let differing =
                    actual.iter().zip(&expected).position(|(actual, expected)| actual != expected);
                assert!(
                    differing.is_none(),
                    "seed {seed} on {gpu}: output {differing:?} differs\n{}",
                    case.explain(&gpu)
                );
            }
            (Err(Error::IndexOutOfRange { .. }), Err(Error::IndexOutOfRange { .. })) => {}
            (actual, expected) => {
                panic!(
                    "seed {seed} on {gpu}: {:?}, but the reference: {:?}\n{}",
                    actual.err(),
                    expected.err(),
                    case.explain(&gpu)
                )
            }
        }
    }
    assert!(refused <= count / 5, "{refused} of {count} kernels were refused");
}

/// `COSIZE_SEEDS=1000..5000` searches further than the default.
fn seeds(default: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let Ok(text) = std::env::var("COSIZE_SEEDS") else { return default };
    let (start, end) = text.split_once("..").expect("COSIZE_SEEDS is START..END");
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn random_kernels_on_the_simulator_at_every_subgroup_size() {
    agrees_with_the_reference(seeds(0..210), |seed| {
        Gpu::simulate([1, 4, 8, 16, 32, 64, 128][seed as usize % 7]).unwrap()
    });
}

#[test]
fn random_kernels_on_the_adapter() {
    agrees_with_the_reference(seeds(0..150), |seed| if seed % 3 == 0 { portable() } else { adapter() });
}
