//! Kernels made as tile IR, to reach arrangements of loops, layouts and types that nobody would write.
//! The reference executor, which knows nothing of schedules or lanes, is the oracle.

mod case;
mod host;
mod products;
mod random;
mod refusals;
mod scalars;
mod schedules;
mod strategies;

use std::ops::Range;

use cosize::{Error, Gpu, PlanError};
use cosize_codegen::plan::Planner;
use cosize_codegen::target::Target;
use cosize_tests::{adapter, portable};

use case::Case;
use host::Host;
use random::Kind;

enum Failure {
    Refused(PlanError),
    Wrong(String),
}

/// Tries a kernel of each of `kinds` in turn.
fn search(default: Range<u64>, kinds: &[Kind], attempt: impl Fn(u64, &Case) -> Result<(), Failure>) {
    search_among(default, |seed| random::case(seed, kinds[seed as usize % kinds.len()]), attempt);
}

/// Tries the kernel of each seed. `COSIZE_SEEDS=1000..5000` searches further than the default.
fn search_among(
    default: Range<u64>,
    make: impl Fn(u64) -> Case,
    attempt: impl Fn(u64, &Case) -> Result<(), Failure>,
) {
    let seeds = std::env::var("COSIZE_SEEDS").map_or(default, |text| {
        let (start, end) = text.split_once("..").expect("COSIZE_SEEDS is START..END");
        start.parse().unwrap()..end.parse().unwrap()
    });
    let (count, mut refused, mut failures) = (seeds.end - seeds.start, 0, Vec::new());
    for seed in seeds {
        let case = make(seed);
        match attempt(seed, &case) {
            Ok(()) => {}
            Err(Failure::Refused(error)) if refusals::is_expected(&case, &error) => {
                println!("seed {seed} is refused, as expected: {error}");
                refused += 1;
            }
            Err(Failure::Refused(error)) => failures.push(format!("seed {seed} is refused: {error}")),
            Err(Failure::Wrong(how)) => failures.push(format!("seed {seed}: {how}")),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(refused <= count.div_ceil(5), "{refused} of {count} kernels were refused");
}

fn agrees_on(gpu: &Gpu, case: &Case) -> Result<(), Failure> {
    let how = match (case.run(gpu), case.run(&Gpu::cpu())) {
        (Err(Error::Plan { reason, .. }), _) => return Err(Failure::Refused(reason)),
        (Ok(actual), Ok(expected)) => match actual.iter().zip(&expected).position(|(a, b)| a != b) {
            Some(output) => format!("output {output} differs"),
            None => return Ok(()),
        },
        (Err(actual @ Error::IndexOutOfRange { .. }), Err(expected))
            if actual.to_string() == expected.to_string() =>
        {
            return Ok(());
        }
        (actual, expected) => format!("{:?}, but the reference: {:?}", actual.err(), expected.err()),
    };
    // Shown with the failure.
    println!("{}\n{}", case.kernel, case.explain(gpu));
    Err(Failure::Wrong(format!("on {gpu}, {how}")))
}

fn agrees_within(target: Target, case: &Case) -> Result<(), Failure> {
    agrees_under(&Planner::new(target), case)
}

fn agrees_under(planner: &Planner, case: &Case) -> Result<(), Failure> {
    let (call, mut actual) = Host::bind(case);
    let (mut expected, subgroup_size) =
        (actual.clone(), planner.target().subgroups.map_or(1, |sizes| sizes.0));
    let plan = planner.plan(&call).map_err(Failure::Refused)?;
    let hazard = actual.simulate(&plan, subgroup_size).err().map(|hazard| hazard.to_string());
    expected.interpret(&call);
    let Some(how) = hazard.or_else(|| actual.difference(&expected, call.buffers().len())) else {
        return Ok(());
    };
    println!("{}\n{}", case.kernel, planner.explain(&call).map_err(Failure::Refused)?);
    // If a strategy is at fault, this names it.
    strategies::keep_the_meaning(planner.target().clone(), case).and(Err(Failure::Wrong(how)))
}

fn simulator(seed: u64) -> Gpu {
    Gpu::simulate([1, 4, 8, 16, 32, 64, 128][seed as usize % 7]).unwrap()
}

#[test]
fn random_kernels_on_the_simulator_at_every_subgroup_size() {
    search(0..56, &[Kind::Plain, Kind::Revisiting], |seed, case| agrees_on(&simulator(seed), case));
}

#[test]
fn random_stencils_on_the_simulator() {
    search(0..56, &[Kind::Stencil], |seed, case| agrees_on(&simulator(seed), case));
}

#[test]
fn random_staged_kernels_on_the_simulator() {
    search(0..56, &[Kind::Staged], |seed, case| agrees_on(&simulator(seed), case));
}

#[test]
fn random_staged_kernels_on_the_adapter() {
    search(100..116, &[Kind::Staged], |_, case| agrees_on(&adapter(), case));
}

#[test]
fn random_loops_on_the_simulator() {
    search(0..70, &[Kind::Looping], |seed, case| agrees_on(&simulator(seed), case));
}

#[test]
fn random_loops_on_the_adapter() {
    search(100..124, &[Kind::Looping], |seed, case| {
        agrees_on(&if seed % 4 == 0 { portable() } else { adapter() }, case)
    });
}

#[test]
fn random_loops_mean_the_same_after_each_strategy() {
    search(200..240, &[Kind::Looping], |_, case| strategies::keep_the_meaning(Target::discrete(32), case));
}

#[test]
fn random_kernels_on_the_adapter() {
    search(0..48, &[Kind::Plain, Kind::Revisiting, Kind::Stencil], |seed, case| {
        agrees_on(&if seed % 4 == 0 { portable() } else { adapter() }, case)
    });
}

#[test]
fn random_kernels_under_the_plans_of_their_classes() {
    let (planner, shared) = (Planner::by_class(Target::discrete(32)), std::cell::Cell::new(0));
    search(0..600, &[Kind::Plain, Kind::Revisiting, Kind::Stencil, Kind::Looping], |_, case| {
        if !planner.shares_plan(&Host::bind(case).0) {
            return Ok(());
        }
        shared.set(shared.get() + 1);
        agrees_under(&planner, case)
    });
    assert!(shared.get() >= 20, "only {} kernels have a class", shared.get());
}

#[test]
fn random_kernels_whose_passes_leave_their_sizes_open() {
    let kinds = [Kind::Plain, Kind::Revisiting, Kind::Stencil, Kind::Looping, Kind::Staged];
    search(600..640, &kinds, |_, case| agrees_under(&Planner::by_class(Target::discrete(32)), case));
}

/// Limits under which a divisible kernel is halved, as one with billions of steps is on a real device.
const SHORT_AXES: Target = Target { longest_axis: random::SHORT, ..Target::discrete(32) };

#[test]
fn random_kernels_in_halves() {
    search(0..40, &[Kind::Divisible], |_, case| agrees_within(SHORT_AXES, case));
}

#[test]
fn random_kernels_in_pages() {
    search(200..220, &[Kind::Plain, Kind::Stencil], |_, case| {
        // Room, in a few pages, for the largest tensor or for a key and a position at every step.
        let call = Host::bind(case).0;
        let steps: u64 = case.kernel.axes.ids().take(random::DIMS).map(|axis| call.length(axis)).product();
        let largest = call.buffers().iter().map(|bytes| bytes.0).fold(8 * steps, u64::max);
        let binding_bytes = (largest / 8).next_power_of_two().max(4096);
        agrees_within(Target { binding_bytes, bindings: 1 << 10, ..Target::discrete(32) }, case)
    });
}

#[test]
fn random_kernels_mean_the_same_after_each_strategy() {
    let kinds = [Kind::Plain, Kind::Revisiting, Kind::Divisible, Kind::Staged];
    search(300..380, &kinds, |seed, case| {
        let is_divisible = kinds[seed as usize % kinds.len()] == Kind::Divisible;
        strategies::keep_the_meaning(if is_divisible { SHORT_AXES } else { Target::discrete(32) }, case)
    });
}
