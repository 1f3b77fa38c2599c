//! The memory behind tensors.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::device::{self, Allocation, IN_BROWSER, LARGE_BYTES, Lease, Promise};
use crate::error::{Error, Result};
use crate::faults::{Event, Tracker};

/// A device whose launches pass errors on.
pub(crate) type Queue = device::Queue<Event>;
pub(crate) type Recording = device::Recording<Event>;

/// Allocations are padded to this many bytes, so that the last vector of a tensor can be read whole.
const PADDING: u64 = 16;

/// Bytes that any number of views share.
pub(crate) struct Storage {
    pub memory: Memory,
    /// The bytes that views may cover.
    pub length: u64,
    /// The bytes that shaders may bind: `length` and its padding.
    pub capacity: u64,
    pub tracker: Arc<Tracker>,
    /// For contents that launches compute and shaders trust.
    pub promise: Option<Arc<Promise>>,
    frozen: AtomicBool,
}

pub(crate) enum Memory {
    Host(Mutex<Vec<u8>>),
    Own(Allocation),
    Pooled(Arc<Lease>),
    /// Made where launches are planned and not run.
    Absent,
}

/// A vector of zeros, or an error where the host has no room for it.
pub(crate) fn host_zeros<T: bytemuck::Zeroable>(count: u64) -> Result<Vec<T>> {
    let zeros = usize::try_from(count).ok().and_then(|count| bytemuck::try_zeroed_vec(count).ok());
    let bytes = u128::from(count) * size_of::<T>() as u128;
    zeros.ok_or_else(|| Error::OutOfMemory { doing: format!("allocating {bytes} bytes on the host") })
}

impl Memory {
    /// `contents`, and then zeros. If it `may_wait`, it may submit, and let the device catch up.
    pub fn fresh(queue: Option<&Queue>, capacity: u64, contents: &[u8], may_wait: bool) -> Result<Self> {
        let Some(queue) = queue else {
            let mut bytes = host_zeros(capacity)?;
            bytes[..contents.len()].copy_from_slice(contents);
            return Ok(Self::Host(Mutex::new(bytes)));
        };
        if may_wait {
            queue.pace()?;
        }
        // A browser would tell too late of a buffer that was not cleared.
        if may_wait && capacity >= LARGE_BYTES && !IN_BROWSER {
            return Ok(Self::Pooled(Arc::new(queue.recycled(capacity, contents)?)));
        }
        let allocation = queue.allocate(capacity)?;
        queue.upload(&allocation, contents, may_wait)?;
        Ok(Self::Own(allocation))
    }

    /// Any contents.
    pub fn pooled(queue: Option<&Queue>, capacity: u64) -> Result<Self> {
        match queue {
            Some(queue) => Ok(Self::Pooled(Arc::new(queue.lease(capacity)?))),
            None => Self::fresh(None, capacity, &[], false),
        }
    }
}

impl Storage {
    /// `length` bytes of what `memory` makes of the capacity that they need.
    pub fn new(
        queue: Option<&Queue>,
        length: u128,
        memory: impl FnOnce(u64) -> Result<Memory>,
    ) -> Result<Self> {
        let limit = queue.map_or(i64::MAX as u64, |queue| queue.device.memory.limit());
        let capacity = length.max(1).next_multiple_of(PADDING.into());
        if capacity > limit.into() {
            return Err(Error::TooLarge { bytes: length, limit: limit / PADDING * PADDING });
        }
        Ok(Self::around(memory(capacity as u64)?, length as u64, capacity as u64, Tracker::default()))
    }

    /// A user's buffer, up to its last whole word.
    pub fn wrap(allocation: Allocation, tracker: Tracker) -> Self {
        let length = allocation.size() / 4 * 4;
        Self::around(Memory::Own(allocation), length, length, tracker)
    }

    fn around(memory: Memory, length: u64, capacity: u64, tracker: Tracker) -> Self {
        let (tracker, frozen) = (Arc::new(tracker), AtomicBool::new(false));
        Self { memory, length, capacity, tracker, promise: None, frozen }
    }

    /// Makes it a result, which is an error to read until a launch has written it.
    pub fn awaiting(self, promise: Option<Arc<Promise>>) -> Self {
        Self { tracker: Arc::new(Tracker::blank()), promise, ..self }
    }

    pub fn allocation(&self) -> Option<&Allocation> {
        match &self.memory {
            Memory::Own(allocation) => Some(allocation),
            Memory::Pooled(lease) => Some(lease),
            Memory::Host(_) | Memory::Absent => None,
        }
    }

    /// The error in allocating or filling it, which a browser gives only once later work has been waited for.
    pub fn check_made(&self) -> Result<()> {
        self.allocation().map_or(Ok(()), |allocation| allocation.late.check())
    }

    pub fn lease(&self) -> Option<&Arc<Lease>> {
        if let Memory::Pooled(lease) = &self.memory { Some(lease) } else { None }
    }

    /// Whether both are the same memory, as when one buffer was wrapped twice.
    pub fn is(&self, other: &Storage) -> bool {
        std::ptr::eq(self, other)
            || self.allocation().zip(other.allocation()).is_some_and(|(a, b)| a.buffers == b.buffers)
    }

    /// Refuses every write from now on.
    pub fn freeze(&self) {
        self.frozen.store(true, Ordering::Release);
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen.load(Ordering::Acquire)
    }
}
