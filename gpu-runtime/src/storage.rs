//! The memory behind tensors.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::capture::Purpose;
use crate::device::{Allocation, Lease};
use crate::faults::Faults;
use crate::gpu::Shared;
use crate::{Error, Gpu, Result};

/// Allocations are padded to this many bytes, so that the last vector of a tensor can be read whole.
const PADDING: u64 = 16;

/// Bytes that any number of views share.
pub(crate) struct Storage {
    pub owner: Arc<Shared>,
    pub memory: Memory,
    /// The bytes that views may cover.
    pub length: u64,
    /// The bytes that shaders may bind: `length` and its padding.
    pub capacity: u64,
    pub faults: Mutex<Faults>,
    frozen: AtomicBool,
}

pub(crate) enum Memory {
    Host(Mutex<Vec<u8>>),
    Own(Allocation),
    Pooled(Lease),
    /// Made where launches are planned and not run.
    Absent,
}

/// A vector of zeros, or an error where the host has no room for it.
pub(crate) fn host_zeros<T: bytemuck::Zeroable>(count: u64) -> Result<Vec<T>> {
    let zeros = usize::try_from(count).ok().and_then(|count| bytemuck::try_zeroed_vec(count).ok());
    let bytes = u128::from(count) * size_of::<T>() as u128;
    zeros.ok_or_else(|| Error::OutOfMemory { doing: format!("allocating {bytes} bytes on the host") })
}

impl Storage {
    fn new(gpu: &Gpu, length: u128, memory: impl FnOnce(u64) -> Result<Memory>) -> Result<Arc<Self>> {
        let limit = gpu.shared.device.as_ref().map_or(i64::MAX as u64, |device| device.memory.limit());
        let capacity = length.max(1).next_multiple_of(PADDING.into());
        if capacity > limit.into() {
            return Err(Error::TooLarge { bytes: length, limit: limit / PADDING * PADDING });
        }
        Ok(Self::around(gpu, memory(capacity as u64)?, length as u64, capacity as u64))
    }

    fn around(gpu: &Gpu, memory: Memory, length: u64, capacity: u64) -> Arc<Self> {
        let (owner, faults, frozen) = (gpu.shared.clone(), Mutex::default(), AtomicBool::new(false));
        Arc::new(Self { owner, memory, length, capacity, faults, frozen })
    }

    /// `length` bytes: `contents`, and then zeros.
    pub fn fresh(gpu: &Gpu, length: u128, contents: &[u8]) -> Result<Arc<Self>> {
        Self::new(gpu, length, |capacity| match &gpu.shared.device {
            Some(device) => {
                let allocation = device.allocate(capacity)?;
                device.upload(&allocation, contents, gpu.purpose() != Some(Purpose::Record))?;
                Ok(Memory::Own(allocation))
            }
            None => {
                let mut bytes = host_zeros(capacity)?;
                bytes[..contents.len()].copy_from_slice(contents);
                Ok(Memory::Host(Mutex::new(bytes)))
            }
        })
    }

    /// `length` bytes that launches will fill, from the pool.
    pub fn temporary(gpu: &Gpu, length: u128) -> Result<Arc<Self>> {
        match (gpu.purpose(), &gpu.shared.device) {
            (Some(Purpose::Explain | Purpose::Export | Purpose::Prepare), _) => {
                Self::new(gpu, length, |_| Ok(Memory::Absent))
            }
            (_, Some(device)) => {
                Self::new(gpu, length, |capacity| device.lease(capacity).map(Memory::Pooled))
            }
            (_, None) => Self::fresh(gpu, length, &[]),
        }
    }

    /// Like [`Self::temporary`], for a result that goes to the user. A recording may be submitted late or never,
    /// so what it is to fill starts as zeros, and not as another tensor's old contents.
    pub fn result(gpu: &Gpu, length: u128) -> Result<Arc<Self>> {
        match gpu.purpose() {
            Some(Purpose::Record | Purpose::Time) => Self::fresh(gpu, length, &[]),
            _ => Self::temporary(gpu, length),
        }
    }

    /// A user's buffer, up to its last whole word.
    pub fn wrap(gpu: &Gpu, buffer: &wgpu::Buffer) -> Result<Arc<Self>> {
        let allocation = gpu.adapter("wrap")?.adopt(buffer)?;
        let length = buffer.size() / 4 * 4;
        Ok(Self::around(gpu, Memory::Own(allocation), length, length))
    }

    pub fn allocation(&self) -> Option<&Allocation> {
        match &self.memory {
            Memory::Own(allocation) => Some(allocation),
            Memory::Pooled(lease) => Some(lease),
            Memory::Host(_) | Memory::Absent => None,
        }
    }

    pub fn is_pooled(&self) -> bool {
        matches!(self.memory, Memory::Pooled(_))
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

    /// A handle that launches in order with all the others.
    pub fn gpu(&self) -> Gpu {
        Gpu::of(self.owner.clone())
    }
}
