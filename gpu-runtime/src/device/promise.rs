//! Contents that shaders trust without a check, and that earlier launches are to compute.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use cosize_codegen::plan::Dispatch;
use smallvec::SmallVec;

use super::Program;
use crate::error::{Error, Result};

/// That some launches will run. A launch that relies on it never runs unless they have.
///
/// Our own submissions are accepted or refused in order, so the host knows in time. Of a recording it does not, and
/// the device decides: the launch is dispatched indirectly, with the gate as one of its counts of workgroups.
#[derive(Default)]
pub(crate) struct Promise {
    kept: OnceLock<bool>,
    /// For a capture: whether its launches have never been enqueued.
    is_dormant: AtomicBool,
    /// For a recording: a word that is 0 until the recording has run, and then 1.
    pub(super) gate: Option<wgpu::Buffer>,
}

impl Promise {
    pub(super) fn gated(gate: wgpu::Buffer) -> Self {
        Self { gate: Some(gate), ..Self::default() }
    }

    /// One that counts as broken until [`Self::begin`].
    pub fn dormant() -> Self {
        Self { is_dormant: true.into(), ..Self::default() }
    }

    pub(super) fn begin(&self) {
        self.is_dormant.store(false, Ordering::Release);
    }

    pub(super) fn has_failed(&self) -> bool {
        self.kept.get() == Some(&false)
    }

    fn is_broken(&self) -> bool {
        self.has_failed() || self.is_dormant.load(Ordering::Acquire)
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
#[derive(Clone, Default)]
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

    /// All but one.
    pub(super) fn without(&self, promise: &Arc<Promise>) -> Self {
        let is_other = |other: &&Arc<Promise>| !Arc::ptr_eq(other, promise);
        let needs = self.needs.iter().filter(is_other).cloned().collect();
        Self { needs, keeps: self.keeps.as_ref().filter(is_other).cloned() }
    }

    /// Fails if a launch of `program` cannot be enqueued with these.
    pub(super) fn check(&self, program: &Program) -> Result<()> {
        if self.are_broken() {
            return Err(Error::NotComputed);
        }
        let gates = self.gates().count();
        let has_room =
            |dispatch: &Dispatch| dispatch.workgroups.iter().filter(|&&count| count == 1).count() >= gates;
        if gates > 0 && !program.plan.dispatches.iter().all(has_room) {
            Err(Error::NotSubmitted)
        } else {
            Ok(())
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
