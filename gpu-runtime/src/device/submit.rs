//! Encoding batches, and handing them to the queue.

use std::collections::VecDeque;
use std::sync::Arc;

use cosize_codegen::call::BadIndex;
use cosize_codegen::plan::Shader;
use wgpu::BufferUsages;

use super::batch::{Batch, Batches, REPORTERS, Step, UNIFORM_STARTS};
use super::pipeline::frame_layout;
use super::{Device, Drive};
use crate::faults::{Mask, Source};
use crate::launch::{Arguments, Prepared};
use crate::{Error, Result, lock};

/// How far launches may run ahead of the device, in batches. More hides stalls of the host, and holds more memory.
const BATCHES_IN_FLIGHT: usize = 8;
const IDLE_FRAMES: usize = 4 * BATCHES_IN_FLIGHT;
/// The status buffer has one more word after these, the witness of a captured batch.
pub(super) const STATUS_BYTES: u64 = (REPORTERS * BadIndex::WORDS * 4) as u64;

/// The buffers that a batch needs for itself.
pub(super) struct Frame {
    uniforms: wgpu::Buffer,
    status: wgpu::Buffer,
    /// A copy of `status` that the host can map.
    report: wgpu::Buffer,
    bind_group: wgpu::BindGroup,
}

/// The launches that have not been submitted, and the submissions that may not have run.
#[derive(Default)]
pub(super) struct Pending {
    batches: Batches,
    in_flight: VecDeque<wgpu::SubmissionIndex>,
}

fn encode_pass(
    encoder: &mut wgpu::CommandEncoder,
    steps: &[Step],
    frame: &Frame,
    timestamp_writes: Option<wgpu::ComputePassTimestampWrites>,
) {
    let mut pass =
        encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: Some("cosize"), timestamp_writes });
    let mut last: Option<(&wgpu::ComputePipeline, &Step)> = None;
    for step in steps {
        let pipeline = &step.launch.pipelines[step.dispatch].raw;
        if last.is_none_or(|(last, _)| last != pipeline) {
            pass.insert_debug_marker(&step.launch.plan.dispatches[step.dispatch].shader.label);
            pass.set_pipeline(pipeline);
        }
        if last.is_none_or(|(_, last)| last.bind_group != step.bind_group) {
            pass.set_bind_group(0, &step.bind_group, &[]);
        }
        if last.is_none_or(|(_, last)| last.uniforms != step.uniforms) {
            pass.set_bind_group(1, &frame.bind_group, &[step.uniforms as u32 * 4]);
        }
        let [x, y, z] = step.launch.plan.dispatches[step.dispatch].workgroups;
        pass.dispatch_workgroups(x, y, z);
        last = Some((pipeline, step));
    }
}

/// Launches may write a user's buffer, which outlives us.
impl Drop for Device {
    fn drop(&mut self) {
        // Nobody is left to tell of an error.
        let _ = self.submit();
    }
}

impl Device {
    fn frame(&self) -> Result<Frame> {
        if let Some(frame) = lock(&self.frames).pop() {
            return Ok(frame);
        }
        let window = Shader::UNIFORM_WORDS as u64 * 4;
        let buffer = |label, size, usage| self.buffer(label, size, usage | BufferUsages::COPY_DST);
        let uniforms = buffer("cosize uniforms", UNIFORM_STARTS as u64 * 4 + window, BufferUsages::UNIFORM)?;
        let status =
            buffer("cosize status", STATUS_BYTES + 4, BufferUsages::STORAGE | BufferUsages::COPY_SRC)?;
        let report = buffer("cosize report", STATUS_BYTES, BufferUsages::MAP_READ)?;
        let bind_group = self.guarded("binding uniforms", || {
            self.bind(&frame_layout(&self.raw), [(&uniforms, 0, window), (&status, 0, STATUS_BYTES)])
        })?;
        Ok(Frame { uniforms, status, report, bind_group })
    }

    /// Encodes a batch. With `timestamps`, each dispatch is a pass of its own between two of them.
    fn encode(
        &self,
        Batch { steps, uniforms, receipt }: Batch,
        frame: Frame,
        encoder: &mut wgpu::CommandEncoder,
        timestamps: Option<&wgpu::QuerySet>,
    ) {
        self.queue.write_buffer(&frame.uniforms, 0, bytemuck::cast_slice(&uniforms));
        if receipt.outcome.captured {
            // Only running the batch clears this word.
            self.queue.write_buffer(&frame.status, STATUS_BYTES, &[1; 4]);
            receipt.outcome.witness.get_or_init(|| frame.status.clone());
        }
        encoder.clear_buffer(&frame.status, 0, None);
        match timestamps {
            None => encode_pass(encoder, &steps, &frame, None),
            Some(query_set) => (0..).zip(steps.chunks(1)).for_each(|(position, step)| {
                let writes = wgpu::ComputePassTimestampWrites {
                    query_set,
                    beginning_of_pass_write_index: Some(2 * position),
                    end_of_pass_write_index: Some(2 * position + 1),
                };
                encode_pass(encoder, step, &frame, Some(writes));
            }),
        }
        encoder.copy_buffer_to_buffer(&frame.status, 0, &frame.report, 0, STATUS_BYTES);
        let frames = Arc::downgrade(&self.frames);
        encoder.map_buffer_on_submit(&frame.report.clone(), wgpu::MapMode::Read, .., move |mapped| {
            match mapped.ok().and_then(|()| frame.report.get_mapped_range(..).ok()) {
                Some(status) => receipt.resolve(&bytemuck::pod_collect_to_vec(&status)),
                None => return receipt.outcome.fail(Error::DeviceLost),
            }
            frame.report.unmap();
            if let Some(frames) = frames.upgrade() {
                let mut frames = lock(&frames);
                frames.push(frame);
                frames.truncate(IDLE_FRAMES);
            }
        });
    }

    /// Submits the first `count` batches. If one is refused, reading its outputs back says so too.
    fn submit_first(&self, pending: &mut Pending, count: usize) -> Result<()> {
        let mut result = Ok(());
        for batch in pending.batches.list.drain(..count) {
            let _span = tracing::debug_span!("submit", dispatches = batch.steps.len()).entered();
            let outcome = batch.receipt.outcome.clone();
            let encode = |encoder: &mut _| self.frame().map(|frame| self.encode(batch, frame, encoder, None));
            match self.execute("submitting launches", encode) {
                Ok(submission) => pending.in_flight.extend(submission),
                Err(error) => {
                    outcome.fail(error.clone());
                    result = result.and(Err(error));
                }
            }
            self.memory.count_submission();
        }
        result
    }

    /// Submits every launch so far, and never waits.
    pub fn submit(&self) -> Result<()> {
        let mut pending = lock(&self.pending);
        let count = pending.batches.list.len();
        let result = self.submit_first(&mut pending, count);
        // Only a launch waits, and the last one to wait for is enough.
        let surplus = pending.in_flight.len().saturating_sub(BATCHES_IN_FLIGHT + 1);
        pending.in_flight.drain(..surplus);
        result.and(self.check_alive())
    }

    /// Like [`Self::submit`], for a caller that has no part in other launches' errors.
    pub fn flush(&self) -> Result<()> {
        self.submit().or_else(|_| self.check_alive())
    }

    /// Enqueues a launch.
    pub fn launch(&self, launch: &Arc<Prepared>, arguments: &Arguments) -> Result<()> {
        self.check_alive()?;
        let mut pending = lock(&self.pending);
        pending.batches.push(self, launch, arguments)?;
        let full = pending.batches.list.len().saturating_sub(1);
        self.submit_first(&mut pending, full).or_else(|_| self.check_alive())?;
        let surplus = pending.in_flight.len().saturating_sub(BATCHES_IN_FLIGHT);
        let oldest = pending.in_flight.drain(..surplus).next_back();
        drop(pending);
        oldest.map_or(Ok(()), |submission| self.block_on(submission))
    }

    /// Encodes captured batches, to follow every launch so far, and gives the sources of their errors.
    pub fn record(&self, batches: Batches, encoder: &mut wgpu::CommandEncoder) -> Result<Vec<Source>> {
        self.flush()?;
        let batches = batches.finish();
        let frames = batches.iter().map(|_| self.frame()).collect::<Result<Vec<_>>>()?;
        let all = |batch: &Batch| Source { outcome: batch.receipt.outcome.clone(), launches: Mask::MAX };
        let sources = batches.iter().map(all).collect();
        self.guarded("recording launches", || {
            batches
                .into_iter()
                .zip(frames)
                .for_each(|(batch, frame)| self.encode(batch, frame, encoder, None));
        })?;
        Ok(sources)
    }

    /// Runs captured batches, and gives the label of each dispatch with the timestamps at its start and end.
    pub async fn time(&self, batches: Batches) -> Result<Vec<(String, [u64; 2])>> {
        self.flush()?;
        let batches = batches.finish();
        let steps = batches.iter().flat_map(|batch| &batch.steps);
        let labels: Vec<_> =
            steps.map(|step| step.launch.plan.dispatches[step.dispatch].shader.label.clone()).collect();
        let mut resolved = Vec::new();
        self.execute("timing launches", |encoder| {
            for batch in batches {
                let count = 2 * batch.steps.len() as u32;
                let descriptor =
                    wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
                let queries = self.raw.create_query_set(&descriptor);
                let usage = BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC;
                let buffer = self.buffer("cosize timestamps", u64::from(count) * 8, usage)?;
                self.encode(batch, self.frame()?, encoder, Some(&queries));
                encoder.resolve_query_set(&queries, 0..count, &buffer, 0);
                resolved.push(buffer);
            }
            Ok(())
        })?;
        let mut stamps: Vec<[u64; 2]> = Vec::new();
        for buffer in resolved {
            let keep = |bytes: &[u8]| stamps.extend(bytemuck::pod_collect_to_vec::<_, [u64; 2]>(bytes));
            self.download(&buffer, 0..buffer.size(), Drive::Blocking, keep).await?;
        }
        Ok(labels.into_iter().zip(stamps).collect())
    }
}
