//! Launches that go into somebody else's encoder, and run whenever that is submitted.

use std::sync::{Arc, Mutex, OnceLock};

use wgpu::BufferUsages as Usage;

use super::batch::{Batch, DISPATCHES, Effect, Job};
use super::frame::Manner;
use super::wait::Outcome;
use super::{Drive, HeldScratch, IN_BROWSER, LateError, Lease, Promise, Queue, buffer, encoder};
use crate::error::{Error, Result, invalid};
use crate::lock;

/// Launches that are collected for an encoder.
pub(crate) struct Recording<E> {
    /// None once they have been taken.
    collected: Mutex<Option<Collected<E>>>,
    scratch: HeldScratch,
    promise: OnceLock<Arc<Promise>>,
}

struct Collected<E> {
    batches: Vec<Batch<E>>,
    held: Vec<Arc<Lease>>,
}

/// What becomes of the batches of a recording.
pub(crate) struct Ticket(Vec<Arc<Outcome>>);

impl<E: Effect> Recording<E> {
    pub fn new() -> Self {
        let collected = Mutex::new(Some(Collected { batches: Vec::new(), held: Vec::new() }));
        Self { collected, scratch: HeldScratch::default(), promise: OnceLock::new() }
    }

    /// The promise that this recording runs.
    pub fn promise(&self, queue: &Queue<E>) -> Result<Arc<Promise>> {
        if let Some(promise) = self.promise.get() {
            return Ok(promise.clone());
        }
        let gate =
            queue.buffer(&LateError::default(), "cosize gate", 4, Usage::COPY_SRC | Usage::COPY_DST)?;
        Ok(self.promise.get_or_init(|| Arc::new(Promise::gated(gate))).clone())
    }

    /// Adds all of a launch, or on an error none of it. `pooled` are those of its buffers that are from the pool.
    pub fn push<'a>(
        &self,
        queue: &Queue<E>,
        mut job: Job<E>,
        pooled: impl Iterator<Item = &'a Arc<Lease>>,
    ) -> Result<()> {
        // What this recording computes, its later launches can rely on.
        job.promises.needs.retain(|needed| self.promise.get().is_none_or(|own| !Arc::ptr_eq(own, needed)));
        let mut scratch = Vec::new();
        job.promises.check(job.program)?;
        let lent = self.scratch.lend(queue, job.program, &mut scratch);
        let pushed = lent.and_then(|()| job.bind(&queue.device, &scratch)).and_then(|bound| {
            let mut collected = lock(&self.collected);
            let Collected { batches, held } = collected
                .as_mut()
                .ok_or_else(|| invalid!("record", "its closure returned during a launch"))?;
            let (dispatches, mut room) = (&job.program.plan.dispatches, DISPATCHES);
            Batch::open(batches, dispatches, queue.frames.status_words, &mut room).push(job, bound);
            held.extend(pooled.cloned());
            // Whoever takes the batches takes the scratch under the same lock.
            self.scratch.give_back(&mut scratch);
            Ok(())
        });
        // Earlier launches of the recording may use these, so they must not go back to the pool.
        self.scratch.give_back(&mut scratch);
        pushed
    }

    /// The batches, of which the last to run holds the memory of all.
    fn finish(&self) -> Vec<Batch<E>> {
        let Some(Collected { mut batches, mut held }) = lock(&self.collected).take() else {
            return Vec::new();
        };
        held.extend(lock(&self.scratch.0).drain(..).map(Arc::new));
        if let Some(last) = batches.last_mut() {
            last.receipt.held = held;
        }
        batches
    }
}

impl<E: Effect> Queue<E> {
    /// Encodes a recording, to follow every launch so far.
    pub fn record(&self, recording: &Recording<E>, encoder: &mut wgpu::CommandEncoder) -> Result<Ticket> {
        self.encode(recording.finish(), encoder, &[])
    }

    fn encode(
        &self,
        batches: Vec<Batch<E>>,
        encoder: &mut wgpu::CommandEncoder,
        timestamps: &[wgpu::QuerySet],
    ) -> Result<Ticket> {
        self.flush()?;
        let manner = if timestamps.is_empty() { Manner::Reporting } else { Manner::Timed };
        let stage = |batch| {
            let staged = self
                .with_memory(|| self.stage(batch, manner))
                .map_err(|error| self.device.diagnose(error))?;
            let beacon = self.with_memory(|| self.beacon(&staged.late))?;
            Ok((staged, beacon))
        };
        let staged = batches.iter().map(stage).collect::<Result<Vec<_>>>()?;
        let ticket = Ticket(batches.iter().map(|batch| batch.receipt.outcome.clone()).collect());
        let late = LateError::default();
        // No silent batch may be on its way, since the user could submit these before it.
        let _submitting = self.submitting.lock();
        self.device.guarded(&late, "recording launches", || {
            for (position, (mut batch, (staged, beacon))) in batches.into_iter().zip(staged).enumerate() {
                let (serial, report) = (staged.serial, staged.frame.report.clone());
                staged.encode(&batch, encoder, timestamps.get(position));
                batch.receipt.late.extend([staged.late, late.clone()]);
                self.history.expect(serial, batch.receipt, &staged.frame);
                let (callback, listen) = self.on_report(serial, staged.frame);
                let (history, owners) = (Arc::downgrade(&self.history), (batch.owners, staged.owner));
                encoder.map_buffer_on_submit(&beacon, wgpu::MapMode::Read, .., move |_| {
                    let _until_now = owners;
                    history.upgrade().inspect(|history| history.submitted(serial));
                    listen();
                });
                encoder.map_buffer_on_submit(&report, wgpu::MapMode::Read, .., callback);
            }
        })?;
        Ok(ticket)
    }

    /// A buffer whose mapping calls back in the order of submission. No command uses it, so natively it is mapped as
    /// soon as wgpu looks. A browser would answer later, so there it is mapped already, which wgpu refuses at once.
    fn beacon(&self, late: &LateError) -> Result<wgpu::Buffer> {
        let (label, usage) = (Some("cosize beacon"), Usage::MAP_READ);
        let wanted = wgpu::BufferDescriptor { label, size: 4, usage, mapped_at_creation: IN_BROWSER };
        self.device.guarded(late, "allocating 4 bytes", || self.device.raw.create_buffer(&wanted))
    }

    /// Waits for a recording, if it has been submitted, and gives the first error of its launches.
    pub async fn finish(&self, ticket: &Ticket, drive: Drive) -> Result<()> {
        if ticket.0.iter().any(|outcome| outcome.get().is_none()) {
            // Once a batch that is submitted now has been applied, so has all that ran before it.
            self.catch_up(drive).await?;
        }
        ticket.0.iter().try_for_each(|outcome| outcome.get().cloned().unwrap_or(Err(Error::NotSubmitted)))
    }

    /// Runs a recording, and gives the label of each dispatch with the timestamps at its start and end.
    pub async fn time(&self, recording: &Recording<E>, drive: Drive) -> Result<Vec<(String, [u64; 2])>> {
        const DOING: &str = "timing launches";
        let (device, batches, late) = (&self.device, recording.finish(), LateError::default());
        let entries = batches.iter().flat_map(|batch| &batch.receipt.entries);
        let dispatches =
            entries.filter_map(|entry| entry.program.as_ref()).flat_map(|program| &program.plan.dispatches);
        let labels: Vec<_> = dispatches.map(|dispatch| dispatch.shader.label.clone()).collect();
        let counts: Vec<u32> = batches.iter().map(|batch| 2 * batch.steps.len() as u32).collect();
        let (queries, resolved): (Vec<_>, Vec<_>) = device.guarded(&late, DOING, || {
            let make = |&count: &u32| {
                let (ty, count) = (wgpu::QueryType::Timestamp, count.max(1));
                let queries =
                    device.raw.create_query_set(&wgpu::QuerySetDescriptor { label: None, ty, count });
                let usage = Usage::QUERY_RESOLVE | Usage::COPY_SRC;
                (queries, buffer(&device.raw, "cosize timestamps", u64::from(count) * 8, usage))
            };
            counts.iter().map(make).unzip()
        })?;
        let mut encoder = encoder(&device.raw);
        let ticket = self.encode(batches, &mut encoder, &queries)?;
        device.guarded(&late, DOING, || {
            for ((queries, buffer), &count) in queries.iter().zip(&resolved).zip(&counts) {
                encoder.resolve_query_set(queries, 0..count, buffer, 0);
            }
            device.queue.submit([encoder.finish()])
        })?;
        // An index error comes from reading a result, as after any launch.
        let finished = self.finish(&ticket, drive).await;
        match late.check().and(finished) {
            Ok(()) | Err(Error::IndexOutOfRange { .. }) => {}
            Err(error) => return Err(error),
        }
        let mut stamps: Vec<[u64; 2]> = Vec::new();
        for (buffer, count) in resolved.iter().zip(counts).filter(|(_, count)| *count > 0) {
            let keep = |bytes: &[u8]| stamps.extend(bytemuck::pod_collect_to_vec::<_, [u64; 2]>(bytes));
            self.download(buffer, 0..u64::from(count) * 8, false, None, drive, keep).await?;
        }
        Ok(labels.into_iter().zip(stamps).collect())
    }
}
