//! Contents that shaders trust without a check, and that earlier launches are to compute.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

/// That some launches will run. A launch that relies on it never runs unless they have.
///
/// Our own submissions are accepted or refused in order, so the host knows in time. Of a recording it does not, and
/// the device decides: the launch is dispatched indirectly, with the gate as one of its counts of workgroups.
#[derive(Default)]
pub(crate) struct Promise {
    kept: OnceLock<bool>,
    /// For a recording: a word that is 0 until the recording has run, and then 1.
    pub(super) gate: Option<wgpu::Buffer>,
}

impl Promise {
    pub(super) fn gated(gate: wgpu::Buffer) -> Self {
        Self { kept: OnceLock::new(), gate: Some(gate) }
    }

    pub(super) fn is_broken(&self) -> bool {
        self.kept.get() == Some(&false)
    }

    /// Whether it is of a recording that is not known to have run.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.gate.is_some() && self.kept.get() != Some(&true)
    }

    /// Notes what became of one of its launches. A recording runs whole or not at all, so one speaks for all.
    pub(super) fn settle(&self, ran: bool) {
        if !ran || self.gate.is_some() {
            self.kept.get_or_init(|| ran);
        }
    }
}

/// The promises of one launch.
#[derive(Default)]
pub(crate) struct Promises {
    /// Those that it relies on, each once.
    pub needs: SmallVec<[Arc<Promise>; 1]>,
    /// The one that it helps to keep.
    pub keeps: Option<Arc<Promise>>,
}

impl Promises {
    pub fn need(&mut self, promise: &Arc<Promise>) {
        if !self.needs.iter().any(|known| Arc::ptr_eq(known, promise)) {
            self.needs.push(promise.clone());
        }
    }

    /// Whether the launch must not run. It is of no use to go on with a promise that is broken.
    pub(super) fn are_broken(&self) -> bool {
        self.needs.iter().chain(&self.keeps).any(|promise| promise.is_broken())
    }

    /// The gates of those that it relies on and that are in doubt.
    pub(super) fn gates(&self) -> impl Iterator<Item = &wgpu::Buffer> {
        self.needs.iter().filter(|promise| promise.is_in_doubt()).filter_map(|promise| promise.gate.as_ref())
    }
}
