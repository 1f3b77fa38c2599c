//! The buffers that a batch needs for itself, and the commands that run it.

use std::sync::{Arc, Mutex, OnceLock};

use cosize_codegen::call::BadIndex;
use cosize_codegen::plan::Shader;
use wgpu::BufferUsages as Usage;

use super::batch::{Batch, DISPATCHES, HEADER_WORDS, UNFINISHED_WORD, UNIFORM_WORDS};
use super::pipeline::frame_layout;
use super::seal::Seal;
use super::{Device, IN_BROWSER, LateError, Owner, buffer};
use crate::error::{Error, Result};
use crate::lock;

/// More saves making them again, and each holds 70 to 200 KB.
const IDLE_FRAMES: usize = 32;
/// What one dispatch sees of the uniform buffer.
const WINDOW_BYTES: u64 = Shader::UNIFORM_WORDS as u64 * 4;
const UNIFORM_BYTES: u64 = UNIFORM_WORDS as u64 * 4 + WINDOW_BYTES;

pub(super) struct Frame {
    uniforms: wgpu::Buffer,
    pub status: wgpu::Buffer,
    /// A copy of `status` that the host can map.
    pub report: wgpu::Buffer,
    /// Without and with the status words.
    bind_groups: [wgpu::BindGroup; 2],
    /// What its last batch left, if that is known to have run: its staging buffer, mapped again, and its uniforms.
    left: Option<(wgpu::Buffer, Vec<u32>)>,
}

/// Frames that no batch uses.
#[derive(Default)]
pub(super) struct Idle(Mutex<Vec<Frame>>);

impl Idle {
    /// Takes back a frame whose report is not mapped.
    pub fn give_back(&self, frame: Frame) {
        let mut idle = lock(&self.0);
        if idle.len() < IDLE_FRAMES && frame.uniforms.size() == UNIFORM_BYTES {
            idle.push(frame);
        }
    }
}

pub(super) struct Frames {
    pub idle: Arc<Idle>,
    /// The size of a status buffer, which must fit one binding.
    pub status_words: usize,
    /// The serial number of the last batch that the device has started.
    latest: OnceLock<wgpu::Buffer>,
}

/// What a batch tells the host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Manner {
    /// Nothing: see [`History`](super::history::History).
    Silent,
    /// Its status words.
    Reporting,
    /// Those, and the time of each dispatch.
    Timed,
}

/// A batch with all of its buffers, so that encoding it takes no more memory.
pub(super) struct Staged {
    pub frame: Frame,
    pub serial: u64,
    pub manner: Manner,
    /// The first contents of the status buffer, the word 1, the uniforms, and those of `counts`.
    staging: wgpu::Buffer,
    /// The words of uniforms there. It has none where the frame holds the same already, as in a loop.
    uniform_words: usize,
    /// For a batch with gates: the counts of workgroups of every dispatch.
    counts: Option<wgpu::Buffer>,
    latest: wgpu::Buffer,
    seal: Option<Seal>,
    /// Of these buffers, and of the commands.
    pub late: LateError,
    pub owner: Owner,
}

/// What `create` gives, unless wgpu finds an error in that.
fn make<T>(device: &Device, late: &LateError, create: impl FnOnce() -> T) -> Result<T> {
    let (made, result) = device.scoped(late, "allocating the uniforms of launches", create);
    result.map(|()| made)
}

impl Frames {
    pub fn new(device: &Device) -> Self {
        let limit = device.raw.limits().max_storage_buffer_binding_size / 4;
        let status_words = limit.min((HEADER_WORDS + DISPATCHES * BadIndex::WORDS) as u64) as usize;
        Self { idle: Arc::default(), status_words, latest: OnceLock::new() }
    }

    fn frame(&self, device: &Device, uniform_bytes: u64) -> Frame {
        let buffer = |label, size, usage| buffer(&device.raw, label, size, usage | Usage::COPY_DST);
        let size = self.status_words as u64 * 4;
        let uniforms = buffer("cosize uniforms", uniform_bytes.max(UNIFORM_BYTES), Usage::UNIFORM);
        let status = buffer("cosize status", size, Usage::STORAGE | Usage::COPY_SRC);
        let ranges = [(&uniforms, 0, WINDOW_BYTES), (&status, 0, size)];
        let bind_groups = [false, true].map(|reports| {
            let ranges = ranges.into_iter().take(1 + usize::from(reports));
            device.bind(&frame_layout(&device.raw, reports), ranges)
        });
        Frame {
            uniforms,
            status,
            report: buffer("cosize report", size, Usage::MAP_READ),
            bind_groups,
            left: None,
        }
    }

    /// Allocates all that a batch needs. It runs no callback.
    pub fn stage<E>(&self, device: &Device, batch: &Batch<E>, serial: u64, manner: Manner) -> Result<Staged> {
        let entries = &batch.receipt.entries;
        let has_gates = batch.has_gates();
        let late = LateError::default();
        let uniform_bytes = batch.uniforms.len() as u64 * 4 + WINDOW_BYTES;
        let idle = (uniform_bytes <= UNIFORM_BYTES).then(|| lock(&self.idle.0).pop()).flatten();
        let mut frame = idle.map_or_else(|| make(device, &late, || self.frame(device, uniform_bytes)), Ok)?;
        let (spare, loaded) = frame.left.take().unzip();
        let uniforms = if loaded.as_ref() == Some(&batch.uniforms) { &[] } else { &batch.uniforms[..] };

        let mut words = vec![0; batch.status_words];
        words[..2].copy_from_slice(&[serial as u32, (serial >> 32) as u32]);
        // Timed dispatches are passes of their own, and a seal would add to their time.
        let seal =
            device.pipelines.seal.clone().filter(|_| !batch.steps.is_empty() && manner != Manner::Timed);
        words[UNFINISHED_WORD] = seal.is_some().into();
        words.push(1);
        words.extend_from_slice(uniforms);
        if has_gates {
            let programs = entries.iter().filter_map(|entry| entry.program.as_ref());
            words.extend(
                programs.flat_map(|program| &program.plan.dispatches).flat_map(|step| step.workgroups),
            );
        }
        let bytes = words.len() as u64 * 4;
        let create = |label, size, usage: Usage| {
            let mapped_at_creation = usage.contains(Usage::MAP_WRITE);
            let wanted = wgpu::BufferDescriptor { label: Some(label), size, usage, mapped_at_creation };
            make(device, &late, || device.raw.create_buffer(&wanted))
        };
        // `write_buffer` would do, but where it finds no memory, wgpu gives up the device.
        let staging =
            || create("cosize staging", bytes.next_power_of_two(), Usage::MAP_WRITE | Usage::COPY_SRC);
        let counts =
            || create("cosize counts", batch.steps.len() as u64 * 12, Usage::INDIRECT | Usage::COPY_DST);
        let latest = || create("cosize serial number", 8, Usage::COPY_SRC | Usage::COPY_DST);
        let mut staged = Staged {
            frame,
            serial,
            manner,
            staging: spare.filter(|spare| spare.size() >= bytes).map_or_else(staging, Ok)?,
            uniform_words: uniforms.len(),
            counts: has_gates.then(counts).transpose()?,
            latest: self.latest.get().cloned().map_or_else(latest, Ok)?,
            seal,
            late: late.clone(),
            owner: Owner::default(),
        };
        if staged.uses_staging() {
            let mapped = staged.staging.get_mapped_range_mut(..bytes);
            mapped.map_err(|_| Error::DeviceLost)?.copy_from_slice(bytemuck::cast_slice(&words));
            staged.staging.unmap();
        }
        staged.owner = Owner::of([&staged.staging].into_iter().chain(&staged.counts));
        staged.latest = self.latest.get_or_init(|| staged.latest).clone();
        Ok(staged)
    }
}

impl Staged {
    fn uses_staging(&self) -> bool {
        self.manner != Manner::Silent || self.uniform_words > 0
    }

    /// Gives back the frame of a silent batch that the queue has taken, with these `uniforms`, once its staging buffer is
    /// mapped.
    pub fn retire(self, uniforms: Vec<u32>, idle: &Arc<Idle>) {
        let (is_mapped, staging) = (!self.uses_staging(), self.staging.clone());
        let frame = Frame { left: Some((self.staging, uniforms)), ..self.frame };
        if is_mapped {
            return idle.give_back(frame);
        }
        let idle = Arc::downgrade(idle);
        staging.map_async(wgpu::MapMode::Write, .., move |mapped| {
            if let Some(idle) = idle.upgrade().filter(|_| mapped.is_ok()) {
                idle.give_back(frame);
            }
        });
    }

    /// The frame of any other batch that the queue has taken, with these `uniforms`. Its report is to be mapped after this, so
    /// that the staging buffer is mapped when the frame is idle again.
    pub fn into_frame(self, uniforms: Vec<u32>) -> Frame {
        // A browser answers in any order.
        let left = (!IN_BROWSER).then(|| {
            self.staging.map_async(wgpu::MapMode::Write, .., drop);
            (self.staging, uniforms)
        });
        Frame { left, ..self.frame }
    }

    /// Encodes the batch. With `timestamps`, each dispatch is a pass of its own between two of them.
    pub fn encode<E>(
        &self,
        batch: &Batch<E>,
        encoder: &mut wgpu::CommandEncoder,
        timestamps: Option<&wgpu::QuerySet>,
    ) {
        let Self { frame, staging, latest, .. } = self;
        let (status_bytes, uniform_bytes) = (batch.status_words as u64 * 4, self.uniform_words as u64 * 4);
        let reports = self.manner != Manner::Silent;
        if reports {
            encoder.copy_buffer_to_buffer(staging, 0, &frame.status, 0, status_bytes);
            encoder.copy_buffer_to_buffer(latest, 0, &frame.status, 8, 8);
            encoder.copy_buffer_to_buffer(staging, 0, latest, 0, 8);
        }
        if uniform_bytes > 0 {
            encoder.copy_buffer_to_buffer(staging, status_bytes + 4, &frame.uniforms, 0, uniform_bytes);
        }
        if let Some(counts) = &self.counts {
            encoder.copy_buffer_to_buffer(
                staging,
                status_bytes + 4 + uniform_bytes,
                counts,
                0,
                counts.size(),
            );
        }
        let commands = self.commands(batch, encoder);
        match timestamps {
            None if commands.is_empty() && self.seal.is_none() => {}
            None => self.encode_pass(batch, &commands, encoder, None),
            Some(query_set) => commands.chunks(1).for_each(|command| {
                let first = 2 * command[0].step as u32;
                let writes = wgpu::ComputePassTimestampWrites {
                    query_set,
                    beginning_of_pass_write_index: Some(first),
                    end_of_pass_write_index: Some(first + 1),
                };
                self.encode_pass(batch, command, encoder, Some(writes));
            }),
        }
        let kept =
            batch.receipt.entries.iter().filter_map(|entry| entry.promises.keeps.as_ref()?.gate.as_ref());
        kept.take(1).for_each(|gate| encoder.copy_buffer_to_buffer(staging, status_bytes, gate, 0, 4));
        batch.clears.iter().for_each(|buffer| encoder.clear_buffer(buffer, 0, None));
        batch.transfer.iter().for_each(|transfer| transfer.encode(encoder));
        // Only this puts the batch's serial number in the report, so a report that has it proves that the batch ran.
        if reports {
            encoder.copy_buffer_to_buffer(&frame.status, 0, &frame.report, 0, status_bytes);
        }
    }

    /// The dispatches that may run. It encodes the copy of each gate into their counts.
    fn commands<'a, E>(&self, batch: &'a Batch<E>, encoder: &mut wgpu::CommandEncoder) -> Vec<Command<'a>> {
        let (mut commands, mut steps) = (Vec::with_capacity(batch.steps.len()), 0..);
        for entry in &batch.receipt.entries {
            let Some(program) = &entry.program else { continue };
            let may_run = !entry.promises.are_broken();
            let dispatches = program.plan.dispatches.iter().zip(&program.pipelines);
            for ((dispatch, pipeline), step) in dispatches.zip(&mut steps).filter(|_| may_run) {
                let mut is_gated = false;
                if let Some(counts) = &self.counts {
                    let spare = (0..3).filter(|&axis| dispatch.workgroups[axis] == 1);
                    for (gate, axis) in entry.promises.gates().zip(spare) {
                        encoder.copy_buffer_to_buffer(gate, 0, counts, (3 * step + axis) as u64 * 4, 4);
                        is_gated = true;
                    }
                }
                commands.push(Command { step, dispatch, pipeline: &pipeline.raw, is_gated });
            }
        }
        commands
    }

    fn encode_pass<E>(
        &self,
        batch: &Batch<E>,
        commands: &[Command],
        encoder: &mut wgpu::CommandEncoder,
        timestamp_writes: Option<wgpu::ComputePassTimestampWrites>,
    ) {
        let mut pass = encoder
            .begin_compute_pass(&wgpu::ComputePassDescriptor { label: Some("cosize"), timestamp_writes });
        let mut last: Option<&Command> = None;
        for command in commands {
            let (step, before) = (&batch.steps[command.step], last.map(|last| &batch.steps[last.step]));
            if last.is_none_or(|last| last.pipeline != command.pipeline) {
                pass.insert_debug_marker(&command.dispatch.shader.label);
                pass.set_pipeline(command.pipeline);
            }
            if before.is_none_or(|before| before.bind_group != step.bind_group) {
                pass.set_bind_group(0, &step.bind_group, &[]);
            }
            let reports = command.dispatch.shader.reports;
            if before.is_none_or(|before| before.uniforms != step.uniforms)
                || last.is_some_and(|last| last.dispatch.shader.reports != reports)
            {
                let group = &self.frame.bind_groups[usize::from(reports)];
                pass.set_bind_group(1, group, &[step.uniforms as u32 * 4]);
            }
            let [x, y, z] = command.dispatch.workgroups;
            match self.counts.as_ref().filter(|_| command.is_gated) {
                Some(counts) => pass.dispatch_workgroups_indirect(counts, command.step as u64 * 12),
                None => pass.dispatch_workgroups(x, y, z),
            }
            last = Some(command);
        }
        self.seal.iter().for_each(|seal| seal.encode(&mut pass, &self.frame.bind_groups[1]));
    }
}

struct Command<'a> {
    /// Its position in the batch.
    step: usize,
    dispatch: &'a cosize_codegen::plan::Dispatch,
    pipeline: &'a wgpu::ComputePipeline,
    is_gated: bool,
}
