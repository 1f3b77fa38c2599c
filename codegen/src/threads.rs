//! Sharing out a few long jobs, such as making the shaders of one launch.

use std::num::NonZeroUsize;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread;

/// Runs `work` on each of `jobs`, beginning with the first, on as many threads as can be had. Without any, it runs here.
pub fn side_by_side<T: Send>(jobs: Vec<T>, work: impl Fn(T) + Sync) {
    // Finding out reads files.
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, NonZeroUsize::get));
    if jobs.len() < 2 || *CORES < 2 {
        return jobs.into_iter().for_each(work);
    }
    let (threads, queue) = (jobs.len().min(*CORES), Mutex::new(jobs.into_iter()));
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain = || std::iter::from_fn(next).for_each(&work);
    thread::scope(|scope| {
        (1..threads).for_each(|_| _ = thread::Builder::new().spawn_scoped(scope, drain));
        drain();
    });
}
