//! Buffers: allocating them, and remembering their bind groups.

use std::num::{NonZeroU64, NonZeroUsize};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use cosize_codegen::plan::Dispatch;
use cosize_codegen::target::Target;
use lru::LruCache;
use smallvec::SmallVec;
use wgpu::BufferUsages;

use super::pipeline::{Pipeline, storage_layout};
use super::pool::Pool;
use super::{Device, LateError, Owner, buffer};
use crate::error::{Error, Result};
use crate::lock;

/// More saves work for programs with many tensors, and makes dropping a tensor slower.
const REMEMBERED_BIND_GROUPS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// The budget of dropped bytes is half of what is alive, within these bounds. More means fewer submissions.
const DROPPED_BYTES: (u64, u64) = (2 << 20, 32 << 20);
/// No buffer is counted as less, since drivers round sizes up.
const LEAST_BYTES: u64 = 256;

/// The most buffers in one tensor. An absurd size is refused before any is made.
const MOST_BUFFERS: u64 = 256;

/// A shader, and the allocation, start and size of each of its bindings.
type BindGroupKey = (u64, SmallVec<[[u64; 3]; 6]>);

/// What every allocation updates as it is dropped.
struct Accounts {
    bind_groups: Mutex<LruCache<BindGroupKey, (wgpu::BindGroup, LateError)>>,
    alive: AtomicU64,
    /// Bytes that unfinished work may be the last to hold, since they were last taken.
    dropped: AtomicU64,
}

pub(crate) struct Memory {
    /// A larger tensor is stored in buffers of `chunk_bytes`.
    buffer_limit: u64,
    chunk_bytes: u64,
    accounts: Arc<Accounts>,
    pub(super) pool: Arc<Mutex<Pool>>,
    allocations: AtomicU64,
}

/// Memory that shaders can bind. Dropping it forgets its bind groups, which would keep it alive.
pub(crate) struct Allocation {
    /// One after another. All but the last have one size.
    pub buffers: SmallVec<[wgpu::Buffer; 1]>,
    pub late: LateError,
    pub owner: Owner,
    pub(super) id: u64,
    is_shared: AtomicBool,
    accounts: Arc<Accounts>,
}

impl Allocation {
    pub(super) const USAGE: BufferUsages =
        BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

    /// Notes that the user has its buffer, and may keep it or destroy it.
    pub fn share(&self) {
        self.is_shared.store(true, Ordering::Relaxed);
        self.owner.give_up();
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared.load(Ordering::Relaxed)
    }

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
        let Accounts { bind_groups, alive, dropped } = &*self.accounts;
        lock(bind_groups).retain(|(_, bindings), _| bindings.iter().all(|[id, ..]| *id != self.id));
        alive.fetch_sub(self.size(), Ordering::Relaxed);
        dropped.fetch_add(self.size().max(LEAST_BYTES), Ordering::Relaxed);
    }
}

impl Memory {
    pub fn new(target: &Target) -> Self {
        let buffer_limit = target.buffer_bytes;
        Self {
            buffer_limit,
            chunk_bytes: target.chunk_bytes(),
            accounts: Arc::new(Accounts {
                bind_groups: Mutex::new(LruCache::new(REMEMBERED_BIND_GROUPS)),
                alive: AtomicU64::new(0),
                dropped: AtomicU64::new(0),
            }),
            pool: Arc::new(Mutex::new(Pool::new(buffer_limit))),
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

    fn track(&self, buffers: SmallVec<[wgpu::Buffer; 1]>, late: LateError, owner: Owner) -> Allocation {
        let id = self.allocations.fetch_add(1, Ordering::Relaxed);
        let allocation =
            Allocation { buffers, late, owner, id, is_shared: false.into(), accounts: self.accounts.clone() };
        self.accounts.alive.fetch_add(allocation.size(), Ordering::Relaxed);
        allocation
    }

    /// Counts staging memory, which wgpu frees once the next submission has run.
    pub(super) fn count_dropped(&self, bytes: u64) {
        self.accounts.dropped.fetch_add(bytes.max(LEAST_BYTES), Ordering::Relaxed);
    }

    /// Whether the budget of dropped bytes is spent. If so, the count starts again.
    pub(super) fn take_dropped(&self) -> bool {
        let Accounts { alive, dropped, .. } = &*self.accounts;
        let budget = (alive.load(Ordering::Relaxed) / 2).clamp(DROPPED_BYTES.0, DROPPED_BYTES.1);
        dropped.load(Ordering::Relaxed) >= budget && dropped.swap(0, Ordering::Relaxed) >= budget
    }
}

impl Device {
    pub(super) fn buffer(
        &self,
        late: &LateError,
        label: &str,
        size: u64,
        usage: BufferUsages,
    ) -> Result<wgpu::Buffer> {
        self.guarded(late, format_args!("allocating {size} bytes"), || buffer(&self.raw, label, size, usage))
    }

    /// Empties the pool, and waits for all that has been submitted, so that wgpu frees what has been dropped.
    pub(super) fn free_memory(&self) {
        lock(&self.memory.pool).clear();
        // The empty submission takes the uploads along. A lost device shows at the next call.
        let _ = self.probe().and_then(|()| self.block_on(None));
    }

    /// Zeros, of a size that is not zero. What the host can write starts mapped.
    pub(super) fn allocate(&self, size: u64, usage: BufferUsages) -> Result<Allocation> {
        if size > self.memory.limit() {
            return Err(Error::TooLarge { bytes: size.into(), limit: self.memory.limit() });
        }
        let is_staging = usage != Allocation::USAGE;
        let label = match usage.contains(BufferUsages::MAP_READ) {
            true => "cosize read-back",
            false if is_staging => "cosize staging",
            false => "cosize tensor",
        };
        let chunk =
            if size <= self.memory.buffer_limit || is_staging { size } else { self.memory.chunk_bytes };
        let late = LateError::default();
        let mapped_at_creation = usage.contains(BufferUsages::MAP_WRITE);
        let buffers = (0..size.div_ceil(chunk)).map(|number| {
            let size = chunk.min(size - number * chunk);
            let wanted = wgpu::BufferDescriptor { label: Some(label), size, usage, mapped_at_creation };
            self.guarded(&late, format_args!("allocating {size} bytes"), || self.raw.create_buffer(&wanted))
        });
        let buffers: SmallVec<_> = buffers.collect::<Result<_>>()?;
        let owner = Owner::of(&buffers);
        Ok(self.memory.track(buffers, late, owner))
    }

    /// A user's buffer, once it is known that this device can bind it.
    pub fn adopt(&self, buffer: &wgpu::Buffer) -> Result<Allocation> {
        if !buffer.usage().contains(BufferUsages::STORAGE) {
            return Err(Error::BufferUsage { usage: buffer.usage() });
        }
        let late = LateError::default();
        if buffer.size() >= 4 {
            self.guarded(&late, "wrapping a buffer", || {
                self.bind(&storage_layout(&self.raw, &[true]), [(buffer, 0, 4)])
            })?;
        }
        let allocation = self.memory.track([buffer.clone()].into(), late, Owner::default());
        allocation.share();
        Ok(allocation)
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
    ) -> Result<(wgpu::BindGroup, LateError)> {
        let ranges =
            || dispatch.ranges.iter().map(|range| (buffers[range.buffer], range.start.0, range.size.0));
        let key = (
            dispatch.shader.id,
            ranges().map(|(allocation, start, size)| [allocation.id, start, size]).collect(),
        );
        if let Some(known) = lock(&self.memory.accounts.bind_groups).get(&key) {
            return Ok(known.clone());
        }
        let late = LateError::default();
        let group =
            self.guarded(&late, format_args!("binding the arguments of {}", dispatch.shader.label), || {
                self.bind(
                    &pipeline.layout,
                    ranges().map(|(allocation, start, size)| {
                        let (buffer, start) = allocation.locate(start);
                        (buffer, start, size)
                    }),
                )
            })?;
        lock(&self.memory.accounts.bind_groups).put(key, (group.clone(), late.clone()));
        Ok((group, late))
    }
}
