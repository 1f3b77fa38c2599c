//! One body under several named schedules.

use cosize::{Error, Gpu, Profile, Result, Tensor, device, kernel, layouts};
use cosize_tests::{adapter, encoder, executors, portable, refused, submit, tabulate, vector};

layouts! {
    BLOCKS = thread_value((8, 8) : (8, 1), (1, 2));
}

#[device]
const WIDE: u32 = 96;

#[kernel]
#[schedule(Serial, tile(r = 4), threads = (4, 1) : (1, 0))]
#[schedule(Wide, tile(c = WIDE), threads = (32, 3) : (1, 32))]
#[schedule(Blocks, tile(r = 8, c = 16), threads = BLOCKS, portable)]
fn row_sums<T: Number>(x: In<T, (R, C)>, y: Out<T, R>) {
    for r in grid(R) {
        y[r] = reduce(sum, C, |c| x[(r, c)]);
    }
}

#[kernel(tile(k = 5), threads = (5, 1) : (1, 0))]
#[schedule(Chosen)]
#[schedule(Long, tile(k = 192), threads = (64, 3) : (3, 1))]
fn tally(x: In<i32, K>, at: In<Index<N>, K>, scale: i32, y: InOut<i32, N>) {
    for k in grid(K) {
        y[at[k]].merge(sum, scale * x[k]);
    }
}

#[kernel(tile(m = 4, n = 6), threads = (12, 2) : (2, 1))]
#[schedule(Tall, tile(m = 12, n = 2), threads = (12, 2) : (2, 1))]
fn transpose(x: In<i32, (M, N)>, y: Out<i32, (N, M)>) {
    for (m, n) in grid(M, N) {
        #[restage(to = (12, 2) : (1, 12))]
        let value = x[(m, n)];
        y[(n, m)] = value;
    }
}

fn everywhere() -> impl Iterator<Item = Gpu> {
    executors().into_iter().chain([Gpu::simulate(8).unwrap()])
}

fn integer(at: usize) -> i32 {
    ((at as u32 + 7).wrapping_mul(2_654_435_761) >> 9) as i32 % 101 - 50
}

/// Sums of these round differently in each order.
fn float(at: usize) -> f32 {
    (at as f32).sin() * 1e3 + 0.1
}

/// The tile of each pass in an account.
fn tiles(account: &str) -> Vec<&str> {
    let schedules = account.lines().filter_map(|line| line.strip_prefix("  schedule: "));
    schedules.filter_map(|schedule| Some(schedule.split_once(", threads")?.0)).collect()
}

#[test]
fn every_schedule_gives_the_answer_of_plain_rust() -> Result<()> {
    for gpu in &Vec::from_iter(everywhere()) {
        for (rows, columns) in [(1, 1), (3, 211), (37, 19)] {
            let x = tabulate(gpu, &[rows, columns], integer);
            let at = |r, c| integer(r * columns + c);

            let sums: Vec<i32> = (0..rows).map(|r| (0..columns).map(|c| at(r, c)).sum()).collect();
            for schedule in row_sums::Schedule::ALL {
                let mut y = tabulate(gpu, &[rows], |_| i32::MIN);
                schedule.launch(gpu, &x, &mut y)?;
                assert_eq!(y.to_vec()?, sums, "{schedule:?} on {gpu:?}");
            }

            let turned: Vec<_> = (0..columns).flat_map(|c| (0..rows).map(move |r| at(r, c))).collect();
            for schedule in transpose::Schedule::ALL {
                let mut y = tabulate(gpu, &[columns, rows], |_| i32::MIN);
                schedule.launch(gpu, &x, &mut y)?;
                assert_eq!(y.to_vec()?, turned, "{schedule:?} on {gpu:?}");
            }
        }

        let mut totals = [1; 13];
        (0..401).for_each(|k| totals[k * k % 13] += 3 * integer(k));
        let (x, at) = (tabulate(gpu, &[401], integer), tabulate(gpu, &[401], |k| (k * k % 13) as u32));
        for schedule in tally::Schedule::ALL {
            let mut y = vector(gpu, &[1; 13]);
            schedule.launch(gpu, &x, &at, 3, &mut y)?;
            assert_eq!(y.to_vec()?, totals, "{schedule:?} on {gpu:?}");
        }
    }
    Ok(())
}

#[test]
fn the_chosen_schedule_is_explained_prepared_timed_and_exported() -> Result<()> {
    use row_sums::Schedule::*;
    let gpu = adapter();
    let (x, mut y) = (tabulate(&gpu, &[37, 211], integer), Tensor::zeros(&gpu, &[37])?);
    for (schedule, tile, threads) in
        [(Serial, "tile(r = 4)", 4), (Wide, "tile(c = 96)", 32), (Blocks, "tile(r = 8, c = 16)", 64)]
    {
        let label = format!("row_sums[{schedule:?}]");
        let account = schedule.explain(&gpu, &x, &y)?;
        assert!(account.starts_with(&format!("{label}: 1 dispatch")), "{account}");
        assert_eq!(tiles(&account), [tile]);

        let mut launch = |gpu: &Gpu| schedule.launch(gpu, &x, &mut y);
        gpu.prepare(&mut launch)?;
        assert_eq!(gpu.time(&mut launch)?.dispatches[0].0, label);
        let shader: String = gpu.export(Profile::Portable, &mut launch)?.wgsl().collect();
        assert!(shader.contains(&format!("@workgroup_size({threads})")), "{shader}");
    }
    Ok(())
}

#[test]
fn the_order_of_a_float_sum_is_that_of_the_chosen_schedule() -> Result<()> {
    #[kernel(tile(c = 96), threads = (32, 3) : (1, 32))]
    fn wide_sums(x: In<f32, (R, C)>, y: Out<f32, R>) {
        for r in grid(R) {
            y[r] = reduce(sum, C, |c| x[(r, c)]);
        }
    }
    let gpu = adapter();
    let (x, mut y) = (tabulate(&gpu, &[37, 211], float), Tensor::zeros(&gpu, &[37])?);
    wide_sums::launch(&gpu, &x, &mut y)?;
    let wide = y.to_vec()?;
    let serial: Vec<f32> = (0..37).map(|r| (0..211).map(|c| float(r * 211 + c)).sum()).collect();
    assert_ne!(serial, wide);

    for (schedule, expected) in [(row_sums::Schedule::Serial, serial), (row_sums::Schedule::Wide, wide)] {
        let mut recorded = Tensor::zeros(&gpu, &[37])?;
        let mut encoder = encoder(&gpu);
        schedule.record(&gpu, &mut encoder, &x, &mut recorded)?;
        submit(&gpu, encoder);
        schedule.launch(&gpu, &x, &mut y)?;
        assert_eq!((&y.to_vec()?, &recorded.to_vec()?), (&expected, &expected), "{schedule:?}");
    }
    Ok(())
}

#[test]
fn the_default_is_the_schedule_of_the_kernel_attribute() -> Result<()> {
    use tally::Schedule;
    assert_eq!(Schedule::ALL, [Schedule::default(), Schedule::Chosen, Schedule::Long]);
    let gpu = Gpu::cpu();
    let (x, y) = (vector(&gpu, &[0; 401]), vector(&gpu, &[0; 13]));
    let account = tally::explain(&gpu, &x, &x, 1, &y)?;
    assert_eq!(account, Schedule::Default.explain(&gpu, &x, &x, 1, &y)?);
    assert!(tiles(&account).contains(&"tile(k = 5)"), "{account}");
    assert!(!tiles(&Schedule::Chosen.explain(&gpu, &x, &x, 1, &y)?).contains(&"tile(k = 5)"));
    Ok(())
}

#[test]
fn a_schedule_past_the_limits_of_a_device_leaves_the_others_usable() -> Result<()> {
    #[kernel(tile(n = 1024), threads = (1024, 1) : (1, 0))]
    #[schedule(Web, tile(n = 256), threads = (256, 1) : (1, 0), portable)]
    #[schedule(Half, tile(n = 512), threads = (512, 1) : (1, 0))]
    fn count(y: Out<u32, N>) {
        for n in grid(N) {
            y[n] = n;
        }
    }
    let gpu = portable();
    let mut y = Tensor::zeros(&gpu, &[1001])?;
    let error = refused(count::Schedule::Half.launch(&gpu, &mut y), &["count[Half]", "512", "256"]);
    assert!(matches!(error, Error::Plan { .. }));
    count::Schedule::Web.launch(&gpu, &mut y)?;
    assert_eq!(y.to_vec()?, Vec::from_iter(0..1001));
    Ok(())
}

#[test]
fn schedules_come_from_macros_and_configurations_and_keep_clear_of_names() -> Result<()> {
    macro_rules! filling {
        ($($name:ident = $threads:expr),*) => {
            #[kernel]
            $(#[schedule($name, tile(n = $threads), threads = ($threads, 1) : (1, 0))])*
            #[cfg_attr(test, schedule(Ok))]
            #[cfg_attr(not(test), schedule(Absent))]
            fn fill<Schedule: Number>(gpu: Schedule, schedule: Out<Schedule, N>) {
                for n in grid(N) {
                    schedule[n] = gpu;
                }
            }
        };
    }
    filling!(Debug = 3, Schedule = 2 + 5);
    assert_eq!(format!("{:?}", fill::Schedule::ALL), "[Default, Debug, Schedule, Ok]");
    let gpu = Gpu::simulate(8)?;
    let mut y = Tensor::zeros(&gpu, &[9])?;
    fill::Schedule::Debug.launch::<i16>(&gpu, 4, &mut y)?;
    assert_eq!(y.to_vec()?, [4; 9]);
    assert_eq!(tiles(&fill::Schedule::Schedule.explain(&gpu, 4, &y)?), ["tile(n = 7)"]);
    Ok(())
}

#[test]
fn tune_prints_the_attribute_of_the_schedule_that_was_launched() -> Result<()> {
    let gpu = adapter();
    let (x, mut y) = (vector(&gpu, &[0; 401]), vector(&gpu, &[0; 13]));
    let report = gpu.tune(|gpu| {
        tally::Schedule::ALL.into_iter().try_for_each(|schedule| schedule.launch(gpu, &x, &x, 1, &mut y))
    })?;
    let present = "as it is now
    #[kernel(tile(k = 5), threads = (5,1):(1,0))] // tally
    #[schedule(Chosen)] // tally
    #[schedule(Long, tile(k = 192), threads = (64,3):(3,1))] // tally\n";
    assert!(report.contains(present), "{report}");
    assert!(report.contains("#[schedule(Chosen, tile(k = "), "{report}");
    Ok(())
}

/// The shaders and grids of a closure's launches, without the comments that name the kernel.
fn dispatched(gpu: &Gpu, launches: impl FnOnce(&Gpu) -> Result<()>) -> Result<String> {
    let plans = cosize::__private::plans(gpu, launches)?;
    let dispatches = plans.iter().flat_map(|plan| &plan.dispatches).map(|dispatch| {
        let code = dispatch.shader.wgsl.lines().filter(|line| !line.starts_with("//"));
        format!("{:?} {}", dispatch.workgroups, code.collect::<String>())
    });
    Ok(dispatches.collect())
}

#[test]
fn what_tune_prints_is_pasted_as_a_named_schedule_and_runs_what_was_timed() -> Result<()> {
    #[kernel]
    #[schedule(Tuned)]
    #[schedule(Pasted, tile(n = 1024), threads = (256,4):(4,1))]
    fn total(x: In<f32, N>, y: Out<f32, ()>) {
        y[()] = reduce(sum, N, |n| x[n]);
    }
    let gpu = adapter();
    let (x, mut y) = (tabulate(&gpu, &[1 << 17], float), Tensor::zeros(&gpu, &[])?);
    let mut timed = Vec::new();
    let report = gpu.tune(|gpu| {
        let mut launch = |gpu: &Gpu| total::Schedule::Tuned.launch(gpu, &x, &mut y);
        timed.push(dispatched(gpu, &mut launch)?);
        launch(gpu)
    })?;
    let line = "#[schedule(Tuned, tile(n = 1024), threads = (256,4):(4,1))] // total";
    assert!(report.contains(line), "{report}");
    let pasted = dispatched(&gpu, |gpu| total::Schedule::Pasted.launch(gpu, &x, &mut y))?;
    assert!(pasted != timed[0] && timed.contains(&pasted));
    Ok(())
}
