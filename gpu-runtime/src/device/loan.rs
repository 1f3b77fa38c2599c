//! Devices that we open. One that no `Gpu` uses any more is not closed, but kept for the next.
//!
//! NVIDIA's driver deadlocks if a device is closed just as a thread that has used the driver ends. Under `cargo test`,
//! with a `Gpu` and a thread for each test, that is likely.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use super::wait::try_poll;
use super::{IN_BROWSER, accepts_work};
use crate::error::{Error, Result};
use crate::lock;

/// Each keeps a block of memory, and drivers allow a process only some dozens of devices.
const MOST_SPARES: usize = 16;

static SPARES: Mutex<Vec<Opened>> = Mutex::new(Vec::new());

#[derive(Clone)]
struct Opened {
    request: (wgpu::AdapterInfo, wgpu::Features, wgpu::Limits),
    device: wgpu::Device,
    queue: wgpu::Queue,
}

/// The sole use of a device, which becomes a spare when this is dropped.
pub(crate) struct Loan(Opened);

impl Loan {
    /// Takes a spare that was opened in the same way, or else opens a device.
    pub async fn new(adapter: &wgpu::Adapter, wanted: &wgpu::DeviceDescriptor<'_>) -> Result<Self> {
        let request = (adapter.get_info(), wanted.required_features, wanted.required_limits.clone());
        let next = || lock(&SPARES).extract_if(.., |spare| spare.request == request).next();
        if let Some(spare) = std::iter::from_fn(next).find(|spare| accepts_work(&spare.device, &spare.queue))
        {
            return Ok(Self(spare));
        }
        let (device, queue) = adapter.request_device(wanted).await.map_err(|error| Error::Wgpu {
            doing: format!("opening {}", request.0.name),
            message: error.to_string(),
        })?;
        Ok(Self(Opened { request, device, queue }))
    }

    pub fn handles(&self) -> (wgpu::Device, wgpu::Queue) {
        (self.0.device.clone(), self.0.queue.clone())
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // A browser does not say whether a spare is lost.
        if IN_BROWSER {
            return;
        }
        // Finishing the work frees the buffers. A callback that panics meanwhile must not unwind from here.
        if accepts_work(&self.0.device, &self.0.queue) {
            let _ = try_poll(&self.0.device, &self.0.queue, &AtomicBool::default(), None);
        }
        let mut spares = lock(&SPARES);
        spares.push(self.0.clone());
        let oldest = (spares.len() > MOST_SPARES).then(|| spares.remove(0));
        // Closing a device runs its last callbacks.
        drop(spares);
        drop(oldest);
    }
}
