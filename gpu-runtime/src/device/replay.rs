//! Launches that are bound once, and enqueued any number of times.

use std::sync::{Arc, Mutex};

use super::batch::{Bound, Effect, Job};
use super::{Lease, Program, Promise, Promises, Queue};
use crate::error::{Error, Result};
use crate::lock;

/// A job with its bind groups. Its buffers must outlive it, since pooled ones would be given to others.
pub(crate) struct BoundJob<E> {
    program: Arc<Program>,
    bound: Bound,
    promises: Promises,
    effect: E,
}

/// Scratch that is kept from the pool for launches that run later. Those follow one another, and so share it.
#[derive(Default)]
pub(crate) struct HeldScratch(pub(super) Mutex<Vec<Lease>>);

impl HeldScratch {
    /// Moves what a program needs to `leases`, from here or else from the pool. The caller gives them back.
    pub(super) fn lend<E: Effect>(
        &self,
        queue: &Queue<E>,
        program: &Program,
        leases: &mut Vec<Lease>,
    ) -> Result<()> {
        program.plan.scratch.iter().try_for_each(|bytes| {
            let size = queue.device.memory.pooled_size(bytes.0);
            let shared = lock(&self.0).extract_if(.., |lease| lease.size() == size).next();
            shared.map_or_else(|| queue.lease(size), Ok).map(|lease| leases.push(lease))
        })
    }

    pub(super) fn give_back(&self, leases: &mut Vec<Lease>) {
        lock(&self.0).append(leases);
    }
}

impl<E: Effect> Queue<E> {
    /// Binds a job for [`Self::replay`].
    pub fn bind(&self, job: Job<E>, scratch: &HeldScratch) -> Result<BoundJob<E>> {
        let mut leases = Vec::new();
        let bound =
            scratch.lend(self, job.program, &mut leases).and_then(|()| job.bind(&self.device, &leases));
        scratch.give_back(&mut leases);
        Ok(BoundJob {
            program: job.program.clone(),
            bound: bound?,
            promises: job.promises,
            effect: job.effect,
        })
    }

    /// Enqueues all of the jobs, each with its scalars, or on an error none. `own` is the promise that they run.
    pub fn replay<'a>(
        &self,
        jobs: impl Iterator<Item = (&'a BoundJob<E>, &'a [u64])> + Clone,
        own: &Arc<Promise>,
    ) -> Result<()> {
        self.device.check_alive()?;
        if own.has_failed() {
            return Err(Error::NotComputed);
        }
        for (job, _) in jobs.clone() {
            job.promises.without(own).check(&job.program)?;
            job.bound.check()?;
        }
        self.enqueue(|pending| {
            // A launch that sees this is enqueued after them.
            own.begin();
            pending.clear_owed(self.frames.status_words);
            for (BoundJob { program, bound, promises, effect }, scalars) in jobs {
                let job = Job {
                    program,
                    buffers: Default::default(),
                    replaced: Default::default(),
                    scalars,
                    promises: promises.clone(),
                    effect: effect.clone(),
                };
                pending.open(&program.plan.dispatches, self.frames.status_words).push(job, bound.clone());
            }
        })
    }
}
