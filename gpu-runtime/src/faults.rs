//! Errors that travel with the data, from a launch to whatever is computed from its outputs.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use crate::Error;
use crate::device::Latch;

/// A set of the launches of one batch that can report a bad index.
pub(crate) type Mask = u128;

/// What became of one batch of launches.
#[derive(Default)]
pub(crate) struct Outcome {
    /// Once the batch has run: each bad index, with the launch that met it.
    pub reports: Latch<Vec<(Mask, Error)>>,
    /// Why none of the batch ran.
    pub failure: OnceLock<Error>,
    /// For a batch that a closure collected, which may never be submitted.
    pub captured: bool,
    /// Whether that batch was dropped without running.
    pub abandoned: AtomicBool,
    /// Once that batch is in an encoder: a buffer whose last word is zero after it has run.
    pub witness: OnceLock<wgpu::Buffer>,
}

/// Launches of one batch that some data depends on.
#[derive(Clone)]
pub(crate) struct Source {
    pub outcome: Arc<Outcome>,
    pub launches: Mask,
}

impl Source {
    /// A launch that is known to have failed.
    pub fn failed(error: Error) -> Self {
        Self { outcome: Arc::new(Outcome { failure: error.into(), ..Outcome::default() }), launches: 0 }
    }

    /// What is known so far to have gone wrong.
    pub fn error(&self) -> Option<&Error> {
        let reports = || self.outcome.reports.get()?.iter().find(|(launch, _)| launch & self.launches != 0);
        self.outcome.failure.get().or_else(|| reports().map(|(_, error)| error))
    }

    fn is_clean(&self) -> bool {
        self.outcome.reports.get().is_some() && self.error().is_none()
    }

    /// Takes in `other`, if that leaves the same verdict.
    fn absorb(&mut self, other: &Source) -> bool {
        let same_batch = Arc::ptr_eq(&self.outcome, &other.outcome);
        if same_batch {
            self.launches |= other.launches;
        }
        same_batch || self.error().is_some()
    }
}

/// The sources of a launch's inputs, oldest first.
#[derive(Default)]
pub(crate) struct Sources(pub SmallVec<[Source; 4]>);

impl Sources {
    pub fn add(&mut self, source: &Source) {
        if !self.0.iter_mut().any(|known| known.absorb(source)) {
            self.0.push(source.clone());
        }
    }
}

/// The part of a buffer that a view touches.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Region {
    pub bytes: Range<u64>,
    /// For a view that leaves gaps in that range, a hash of its layout.
    pub pattern: Option<u64>,
}

impl Region {
    fn meets(&self, other: &Region) -> bool {
        self.bytes.start < other.bytes.end && other.bytes.start < self.bytes.end
    }
}

/// For one buffer: the launches behind its contents that failed or have not finished.
#[derive(Default)]
pub(crate) struct Faults(Vec<(Region, Source)>);

impl Faults {
    /// Adds what `region` depends on to `sources`.
    pub fn read(&mut self, region: &Region, sources: &mut Sources) {
        self.0.retain(|(_, source)| !source.is_clean());
        self.0.iter().filter(|(known, _)| known.meets(region)).for_each(|(_, source)| sources.add(source));
    }

    /// Notes that `region` now depends on `sources`, and if it was `overwritten`, on nothing else.
    pub fn write(&mut self, region: &Region, overwritten: bool, sources: &Sources) {
        self.0.retain(|(known, source)| !(source.is_clean() || overwritten && known == region));
        if overwritten && region.pattern.is_none() {
            self.cut(region);
        }
        for source in &sources.0 {
            if !self.0.iter_mut().any(|(known, old)| known == region && old.absorb(source)) {
                self.0.push((region.clone(), source.clone()));
            }
        }
    }

    fn cut(&mut self, hole: &Region) {
        let met: Vec<_> = self.0.extract_if(.., |(known, _)| known.meets(hole)).collect();
        for (Region { bytes, pattern }, source) in met {
            let rest = [bytes.start..hole.bytes.start, hole.bytes.end..bytes.end];
            let rest = rest.into_iter().filter(|bytes| !bytes.is_empty());
            self.0.extend(rest.map(|bytes| (Region { bytes, pattern }, source.clone())));
        }
    }
}
