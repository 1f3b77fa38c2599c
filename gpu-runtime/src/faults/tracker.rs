//! Finding the errors of a buffer, however many times it is wrapped.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use super::{Faults, Region};
use crate::error::Result;
use crate::lock;

/// How many buffers that no tensor uses are kept alive for their errors, and how many bytes. The latest always is.
const ORPHANS: (usize, u64) = (1024, 256 << 20);

/// One storage's hold on the errors of its memory. Launches share it until they have been applied.
#[derive(Default)]
pub(crate) struct Tracker {
    faults: Arc<Mutex<Faults>>,
    /// Where it is listed, once the user has the buffer.
    listed: OnceLock<(Arc<SharedBuffers>, wgpu::Buffer)>,
}

impl Tracker {
    /// For a result, which is an error to read until a launch has written it.
    pub fn blank() -> Self {
        let faults = Arc::new(Mutex::new(Faults { is_blank: true, ..Faults::default() }));
        Self { faults, listed: OnceLock::new() }
    }

    pub(super) fn faults(&self) -> MutexGuard<'_, Faults> {
        lock(&self.faults)
    }

    /// The oldest error of a region, as of the last launch that has been applied.
    pub fn check(&self, region: &Region) -> Result<()> {
        self.faults().check(region)
    }
}

/// The errors of the buffers that the user has too, and so may wrap at any time.
#[derive(Default)]
pub(crate) struct SharedBuffers(Mutex<Listing>);

#[derive(Default)]
struct Listing {
    /// Each with its number of trackers.
    buffers: HashMap<wgpu::Buffer, (Arc<Mutex<Faults>>, usize)>,
    /// Those with errors and no tracker, oldest first. wgpu has no weak handle, and reuses the identity of a buffer
    /// that is gone, so an error can only be kept together with its buffer.
    orphans: VecDeque<wgpu::Buffer>,
}

impl SharedBuffers {
    /// A tracker of a user's buffer.
    pub fn wrap(self: &Arc<Self>, buffer: &wgpu::Buffer) -> Tracker {
        Tracker { faults: self.list(buffer, Arc::default), listed: (self.clone(), buffer.clone()).into() }
    }

    /// Notes that the buffer of a tracker is handed to the user.
    pub fn hand_out(self: &Arc<Self>, buffer: &wgpu::Buffer, tracker: &Tracker) {
        tracker.listed.get_or_init(|| {
            self.list(buffer, || tracker.faults.clone());
            (self.clone(), buffer.clone())
        });
    }

    fn list(&self, buffer: &wgpu::Buffer, new: impl FnOnce() -> Arc<Mutex<Faults>>) -> Arc<Mutex<Faults>> {
        let Listing { buffers, orphans } = &mut *lock(&self.0);
        orphans.retain(|orphan| orphan != buffer);
        let (faults, trackers) = buffers.entry(buffer.clone()).or_insert_with(|| (new(), 0));
        *trackers += 1;
        faults.clone()
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        let Some((shared, buffer)) = self.listed.get() else { return };
        let Listing { buffers, orphans } = &mut *lock(&shared.0);
        let Some((_, trackers)) = buffers.get_mut(buffer) else { return };
        *trackers -= 1;
        match *trackers {
            0 if self.faults().errors.is_empty() => drop(buffers.remove(buffer)),
            0 => orphans.push_back(buffer.clone()),
            _ => {}
        }
        let bytes = |orphans: &VecDeque<wgpu::Buffer>| orphans.iter().map(wgpu::Buffer::size).sum::<u64>();
        while orphans.len() > ORPHANS.0 || orphans.len() > 1 && bytes(orphans) > ORPHANS.1 {
            orphans.pop_front().and_then(|oldest| buffers.remove(&oldest));
        }
    }
}
