//! Buffers: allocating them, pooling them, and remembering their bind groups.

use std::collections::VecDeque;
use std::num::{NonZeroU64, NonZeroUsize};
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use cosize_codegen::plan::Dispatch;
use cosize_codegen::target::Target;
use lru::LruCache;
use smallvec::SmallVec;
use wgpu::BufferUsages;

use super::pipeline::storage_layout;
use super::{Device, Pipeline};
use crate::{Error, Result, lock};

/// More saves work for programs with many tensors, and makes dropping a tensor slower.
const REMEMBERED_BIND_GROUPS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
/// The most buffers that wait in the pool. Together they are no larger than one buffer can be.
const IDLE_BUFFERS: usize = 64;
/// After this many submissions, a buffer that nothing took from the pool is freed.
const IDLE_SUBMISSIONS: u64 = 256;

/// The most buffers in one tensor. An absurd size is refused before any is made.
const MOST_BUFFERS: u64 = 256;

/// A shader, and the allocation, start and size of each of its bindings.
type BindGroupKey = (u64, SmallVec<[[u64; 3]; 6]>);
type BindGroups = Mutex<LruCache<BindGroupKey, wgpu::BindGroup>>;

pub(crate) struct Memory {
    /// A larger tensor is stored in buffers of `chunk_bytes`.
    buffer_limit: u64,
    chunk_bytes: u64,
    bind_groups: Arc<BindGroups>,
    pool: Arc<Mutex<Pool>>,
    allocations: AtomicU64,
}

/// Memory that shaders can bind. Dropping it forgets its bind groups, which would keep it alive.
pub(crate) struct Allocation {
    /// One after another. All but the last have one size.
    pub buffers: SmallVec<[wgpu::Buffer; 1]>,
    id: u64,
    bind_groups: Arc<BindGroups>,
}

impl Allocation {
    pub fn size(&self) -> u64 {
        self.buffers.iter().map(wgpu::Buffer::size).sum()
    }

    /// The buffer that holds a byte, and where.
    pub fn locate(&self, byte: u64) -> (&wgpu::Buffer, u64) {
        let chunk = self.buffers[0].size().max(1);
        (&self.buffers[(byte / chunk) as usize], byte % chunk)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        lock(&self.bind_groups).retain(|(_, bindings), _| bindings.iter().all(|[id, ..]| *id != self.id));
    }
}

struct Pool {
    /// Each with the count of submissions when it came back, oldest first.
    idle: VecDeque<(Allocation, u64)>,
    submissions: u64,
    byte_limit: u64,
}

impl Pool {
    fn trim(&mut self) {
        let mut bytes: u64 = self.idle.iter().map(|(allocation, _)| allocation.size()).sum();
        while let Some((oldest, since)) = self.idle.front()
            && (bytes > self.byte_limit
                || self.idle.len() > IDLE_BUFFERS
                || since + IDLE_SUBMISSIONS < self.submissions)
        {
            bytes -= oldest.size();
            self.idle.pop_front();
        }
    }
}

/// An allocation that goes back to the pool. That may be before its launches have run, since later ones follow them.
pub(crate) struct Lease {
    allocation: Option<Allocation>,
    pool: Arc<Mutex<Pool>>,
}

impl Deref for Lease {
    type Target = Allocation;

    fn deref(&self) -> &Allocation {
        self.allocation.as_ref().expect("a lease holds its allocation until it is dropped")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut pool = lock(&self.pool);
        let now = pool.submissions;
        pool.idle.extend(self.allocation.take().map(|allocation| (allocation, now)));
        pool.trim();
    }
}

impl Memory {
    pub fn new(target: &Target) -> Self {
        let buffer_limit = target.buffer_bytes;
        let pool =
            Pool { idle: VecDeque::new(), submissions: 0, byte_limit: buffer_limit.clamp(1 << 30, 1 << 32) };
        Self {
            buffer_limit,
            chunk_bytes: target.chunk_bytes(),
            bind_groups: Arc::new(Mutex::new(LruCache::new(REMEMBERED_BIND_GROUPS))),
            pool: Arc::new(Mutex::new(pool)),
            allocations: AtomicU64::new(0),
        }
    }

    /// Four sizes for each power of two: at most a quarter is wasted, and sizes that vary a little share buffers.
    pub(super) fn pooled_size(&self, size: u64) -> u64 {
        let step = (1 << size.max(1).ilog2() >> 2).max(256);
        size.max(1).next_multiple_of(step).min(self.buffer_limit / 4 * 4).max(size)
    }

    /// The most bytes in one tensor.
    pub fn limit(&self) -> u64 {
        self.chunk_bytes.saturating_mul(MOST_BUFFERS)
    }

    fn track(&self, buffers: SmallVec<[wgpu::Buffer; 1]>) -> Allocation {
        let id = self.allocations.fetch_add(1, Ordering::Relaxed);
        Allocation { buffers, id, bind_groups: self.bind_groups.clone() }
    }

    pub(super) fn count_submission(&self) {
        let mut pool = lock(&self.pool);
        pool.submissions += 1;
        pool.trim();
    }
}

impl Device {
    pub(super) fn buffer(&self, label: &str, size: u64, usage: BufferUsages) -> Result<wgpu::Buffer> {
        let descriptor =
            wgpu::BufferDescriptor { label: Some(label), size, usage, mapped_at_creation: false };
        let create =
            || self.guarded(format_args!("allocating {size} bytes"), || self.raw.create_buffer(&descriptor));
        match create() {
            Err(Error::OutOfMemory { .. }) => {
                lock(&self.memory.pool).idle.clear();
                // This lets wgpu free what has been dropped.
                self.probe().and_then(|()| create())
            }
            result => result,
        }
    }

    /// Zeros, of a size that is not zero.
    pub fn allocate(&self, size: u64) -> Result<Allocation> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        if size > self.memory.limit() {
            return Err(Error::TooLarge { bytes: size.into(), limit: self.memory.limit() });
        }
        let chunk = if size <= self.memory.buffer_limit { size } else { self.memory.chunk_bytes };
        let buffers = (0..size.div_ceil(chunk))
            .map(|number| self.buffer("cosize tensor", chunk.min(size - number * chunk), usage));
        Ok(self.memory.track(buffers.collect::<Result<_>>()?))
    }

    /// At least `size` bytes with any contents.
    pub fn lease(&self, size: u64) -> Result<Lease> {
        let size = self.memory.pooled_size(size);
        let idle = {
            let idle = &mut lock(&self.memory.pool).idle;
            // Always the oldest of its size, so that a repeated launch finds its bind groups again.
            let fitting = idle.iter().enumerate().filter(|(_, (allocation, _))| allocation.size() == size);
            let position =
                fitting.min_by_key(|(_, (allocation, _))| allocation.id).map(|(position, _)| position);
            position.and_then(|position| idle.remove(position))
        };
        let allocation = idle.map_or_else(|| self.allocate(size), |(allocation, _)| Ok(allocation))?;
        Ok(Lease { allocation: Some(allocation), pool: self.memory.pool.clone() })
    }

    /// A user's buffer, once it is known that this device can bind it.
    pub fn adopt(&self, buffer: &wgpu::Buffer) -> Result<Allocation> {
        if !buffer.usage().contains(BufferUsages::STORAGE) {
            return Err(Error::BufferUsage { usage: buffer.usage() });
        }
        if buffer.size() >= 4 {
            self.guarded("wrapping a buffer", || {
                self.bind(&storage_layout(&self.raw, &[true]), [(buffer, 0, 4)])
            })?;
        }
        Ok(self.memory.track([buffer.clone()].into()))
    }

    /// Binds each buffer, from a start and for a size.
    pub(super) fn bind<'a>(
        &self,
        layout: &wgpu::BindGroupLayout,
        ranges: impl IntoIterator<Item = (&'a wgpu::Buffer, u64, u64)>,
    ) -> wgpu::BindGroup {
        let entries = (0..).zip(ranges).map(|(binding, (buffer, offset, size))| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                buffer,
                offset,
                size: NonZeroU64::new(size),
            }),
        });
        let entries: Vec<_> = entries.collect();
        self.raw.create_bind_group(&wgpu::BindGroupDescriptor {
            label: Some("cosize"),
            layout,
            entries: &entries,
        })
    }

    /// Group 0 of a dispatch on these buffers.
    pub(super) fn bind_group(
        &self,
        dispatch: &Dispatch,
        pipeline: &Pipeline,
        buffers: &[&Allocation],
    ) -> Result<wgpu::BindGroup> {
        let ranges =
            || dispatch.ranges.iter().map(|range| (buffers[range.buffer], range.start.0, range.size.0));
        let key = (
            dispatch.shader.id,
            ranges().map(|(allocation, start, size)| [allocation.id, start, size]).collect(),
        );
        if let Some(group) = lock(&self.memory.bind_groups).get(&key) {
            return Ok(group.clone());
        }
        let group =
            self.guarded(format_args!("binding the arguments of {}", dispatch.shader.label), || {
                self.bind(
                    &pipeline.layout,
                    ranges().map(|(allocation, start, size)| {
                        let (buffer, start) = allocation.locate(start);
                        (buffer, start, size)
                    }),
                )
            })?;
        lock(&self.memory.bind_groups).put(key, group.clone());
        Ok(group)
    }
}
