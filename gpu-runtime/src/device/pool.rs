//! Buffers that wait to be used again.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use wgpu::BufferUsages as Usage;

use super::{Allocation, Device};
use crate::error::Result;
use crate::lock;

/// The most buffers that wait. Together they are no larger than one buffer can be.
const IDLE_BUFFERS: usize = 128;
/// After this many submissions, a buffer that nothing took is freed.
const IDLE_SUBMISSIONS: u64 = 256;
/// From this size a buffer costs more to allocate than to clear, and its memory is worth giving back.
pub(crate) const LARGE_BYTES: u64 = 1 << 20;
/// How many buffers wait on trial, and how many bytes. More finds longer cycles of sizes, and holds more for nothing.
const ON_TRIAL: (usize, u64) = (4, 1 << 30);

/// What a pooled buffer is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Scratch,
    /// A user may ask for its buffer, so it has exactly the size that is wanted.
    Tensor,
    /// It is mapped whenever it is in the pool.
    Upload,
    Download,
}

impl Purpose {
    fn usage(self) -> Usage {
        match self {
            Self::Scratch | Self::Tensor => Allocation::USAGE,
            Self::Upload => Usage::MAP_WRITE | Usage::COPY_SRC,
            Self::Download => Usage::MAP_READ | Usage::COPY_DST,
        }
    }
}

struct Idle {
    allocation: Allocation,
    /// The count of submissions when it came back.
    since: u64,
    /// Whether it is large, and nothing shows yet that the program will want it again.
    is_on_trial: bool,
}

pub(super) struct Pool {
    /// Oldest first.
    idle: VecDeque<Idle>,
    submissions: u64,
    byte_limit: u64,
}

impl Pool {
    pub fn new(buffer_limit: u64) -> Self {
        Self { idle: VecDeque::new(), submissions: 0, byte_limit: buffer_limit.clamp(1 << 30, 1 << 32) }
    }

    /// Frees the oldest of the buffers that are `counted`, until those are within the limits.
    fn limit(&mut self, (most, most_bytes): (usize, u64), counted: fn(&Idle) -> bool) {
        let sizes = self.idle.iter().filter(|idle| counted(idle)).map(|idle| idle.allocation.size());
        let (mut count, mut bytes) = sizes.fold((0, 0), |(count, bytes), size| (count + 1, bytes + size));
        self.idle.retain(|idle| {
            let is_freed = counted(idle) && (count > most || bytes > most_bytes);
            if is_freed {
                (count, bytes) = (count - 1, bytes - idle.allocation.size());
            }
            !is_freed
        });
    }

    pub fn count_submission(&mut self) {
        self.submissions += 1;
        while self.idle.pop_front_if(|idle| idle.since + IDLE_SUBMISSIONS < self.submissions).is_some() {}
    }

    pub fn end_trials(&mut self) {
        self.idle.retain(|idle| !idle.is_on_trial);
    }

    pub fn clear(&mut self) {
        self.idle.clear();
    }

    /// Always the first that was made, so that a repeated launch finds its bind groups again.
    fn take(&mut self, size: u64, usage: Usage) -> Option<Allocation> {
        let fitting = self.idle.iter().map(|idle| &idle.allocation).enumerate().filter(|(_, own)| {
            own.size() == size && own.buffers[0].usage() == usage && own.late.check().is_ok()
        });
        let (position, _) = fitting.min_by_key(|(_, own)| own.id)?;
        self.idle.remove(position).map(|idle| idle.allocation)
    }
}

/// An allocation that goes back to the pool. That may be before its launches have run, since later ones follow them.
pub(crate) struct Lease {
    allocation: Option<Allocation>,
    pool: Arc<Mutex<Pool>>,
    is_on_trial: bool,
    /// Whether it has been used before, and so may hold anything.
    pub is_used: bool,
    /// Whether it is in the state that its next user expects. If not, it is freed.
    pub(super) is_ready: bool,
}

impl Deref for Lease {
    type Target = Allocation;

    fn deref(&self) -> &Allocation {
        self.allocation.as_ref().expect("a lease holds its allocation until it is dropped")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(allocation) = self.allocation.take().filter(|own| self.is_ready && !own.is_shared()) else {
            return;
        };
        let mut pool = lock(&self.pool);
        let (since, byte_limit) = (pool.submissions, pool.byte_limit);
        pool.idle.push_back(Idle { allocation, since, is_on_trial: self.is_on_trial });
        pool.limit(ON_TRIAL, |idle| idle.is_on_trial);
        pool.limit((IDLE_BUFFERS, byte_limit), |_| true);
    }
}

impl Device {
    /// At least `size` bytes.
    pub(super) fn lease(&self, size: u64, purpose: Purpose) -> Result<Lease> {
        let size = if purpose == Purpose::Tensor { size } else { self.memory.pooled_size(size) };
        let idle = lock(&self.memory.pool).take(size, purpose.usage());
        let is_used = idle.is_some();
        Ok(Lease {
            allocation: Some(idle.map_or_else(|| self.allocate(size, purpose.usage()), Ok)?),
            pool: self.memory.pool.clone(),
            is_on_trial: !is_used && size >= LARGE_BYTES && purpose != Purpose::Scratch,
            is_used,
            is_ready: matches!(purpose, Purpose::Scratch | Purpose::Tensor),
        })
    }
}
