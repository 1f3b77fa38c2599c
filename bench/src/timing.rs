//! How launches are timed. The Python and CUDA peers do the same.

use std::time::{Duration, Instant};

use anyhow::Result;

/// A card that has been idle, as it is during a check, takes about half a second of work to raise its clocks.
const WARM_UP: Duration = Duration::from_millis(650);
/// Long enough that the wait at its end, about 70 µs, is under 0.5% of it.
const BATCH: Duration = Duration::from_millis(25);
const BATCHES: usize = 7;
/// A launch that takes longer than this is steady enough for fewer batches.
const SLOW_LAUNCH: Duration = Duration::from_millis(100);
const FEWER_BATCHES: usize = 3;

/// The wall-clock time of one launch in the median batch. `batch` makes that many launches, and waits for them.
pub fn median(
    fixed_launches: Option<u32>,
    quick: bool,
    mut batch: impl FnMut(u32) -> Result<()>,
) -> Result<Duration> {
    let mut time = |launches| {
        let start = Instant::now();
        batch(launches).map(|()| start.elapsed() / launches)
    };
    let (length, warm_up) = if quick { (BATCH / 10, BATCH / 5) } else { (BATCH, WARM_UP) };
    // The warm-up also finds the length of a batch.
    let (start, mut launches, mut each) = (Instant::now(), 1, Duration::ZERO);
    while start.elapsed() < warm_up || each.is_zero() {
        each = time(launches)?;
        launches = fixed_launches.unwrap_or(length.div_duration_f64(each).ceil() as u32);
    }
    let batches = if quick || each > SLOW_LAUNCH { FEWER_BATCHES } else { BATCHES };
    let mut times = (0..batches).map(|_| time(launches)).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[batches / 2])
}
