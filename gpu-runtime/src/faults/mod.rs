//! Errors that travel with the data, from a launch to whatever is computed from its outputs.
//!
//! Nothing is noted when a launch is made. Its [`Event`] is applied once it is known to have run, or to have been
//! refused, and in that order. So the errors here follow what ran, and a launch that is dropped leaves no trace.

mod bits;
mod tracker;

use std::sync::Arc;

use cosize_codegen::arena::Id;
use cosize_codegen::call::{BadIndex, Call, Indexed, Signature};
use cosize_codegen::dtype::Dtype;
use cosize_codegen::tile::Param;
use cosize_layout::Layout;
use smallvec::SmallVec;

use self::bits::BitSet;
pub(crate) use self::tracker::{SharedBuffers, Tracker};
use crate::device::{Effect, Verdict};
use crate::error::{Error, Result};

/// The elements of a buffer that a view has.
#[derive(Clone)]
pub(crate) struct Region {
    pub dtype: Dtype,
    pub offset: i64,
    pub layout: Layout,
}

impl Region {
    fn bits(&self) -> BitSet {
        BitSet::of(self.offset, &self.layout, self.dtype.bits())
    }
}

/// The errors in the contents of one buffer.
#[derive(Default)]
struct Faults {
    /// Oldest first. No bit has two.
    errors: Vec<(Error, BitSet)>,
    /// Whether it is a result that no launch has written yet.
    is_blank: bool,
}

impl Faults {
    fn check(&self, region: &Region) -> Result<()> {
        if self.is_blank {
            return Err(Error::NotComputed);
        }
        if self.errors.is_empty() {
            return Ok(());
        }
        let bits = region.bits();
        self.errors
            .iter()
            .find(|(_, spoilt)| spoilt.meets(&bits))
            .map_or(Ok(()), |(error, _)| Err(error.clone()))
    }

    /// Notes a write of data that has `error`. The old errors stay, unless every element was `replaced`.
    fn write(&mut self, region: &Region, replaced: bool, error: Option<&Error>) {
        self.is_blank = false;
        if error.is_none() && (self.errors.is_empty() || !replaced) {
            return;
        }
        let mut bits = region.bits();
        for (_, spoilt) in &mut self.errors {
            match replaced {
                _ if !spoilt.meets(&bits) => {}
                true => *spoilt = spoilt.without(&bits),
                false => bits = bits.without(spoilt),
            }
        }
        if let Some(error) = error {
            match self.errors.iter_mut().find(|(known, _)| known == error) {
                Some((_, spoilt)) => *spoilt = spoilt.union(&bits),
                None => self.errors.push((error.clone(), bits)),
            }
        }
        self.errors.retain(|(_, spoilt)| !spoilt.is_empty());
    }
}

/// A call, and how errors pass through it.
pub(crate) struct Flow {
    pub call: Call,
    /// Each with its buffer.
    reads: Vec<(usize, Region)>,
    /// Each with its buffer, and whether every element is replaced.
    writes: Vec<(usize, Region, bool)>,
    /// The buffers whose every byte is replaced, and none read.
    pub replaced: SmallVec<[usize; 2]>,
}

impl Flow {
    /// Each of the index arguments `permutations` holds every position of its axis.
    pub fn new(call: Call, signature: &Signature, permutations: &[Id<Param>]) -> Self {
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        for ((id, param), argument) in call.kernel().params.iter().zip(&signature.arguments) {
            for (dtype, view) in argument.views() {
                let region = || Region { dtype, offset: view.offset, layout: view.layout.clone() };
                if call.reads(id) {
                    reads.push((view.buffer, region()));
                }
                if param.role.is_writable() {
                    writes.push((view.buffer, region(), call.overwrites(id, permutations)));
                }
            }
        }
        // An output is one-to-one, and overlaps no other argument.
        let whole = writes.iter().filter(|(buffer, region, is_replaced)| {
            *is_replaced
                && region.layout.size() as u64 == region.dtype.count_in(call.buffers()[*buffer].0)
                && reads.iter().all(|(own, _)| own != buffer)
        });
        let replaced = whole.map(|&(buffer, ..)| buffer).collect();
        Self { call, reads, writes, replaced }
    }

    /// Gives the outputs the first error of the inputs, or else the launch's own, which it returns.
    pub fn apply(&self, buffers: &[Arc<Tracker>], verdict: Verdict) -> Result<()> {
        let (own, ran) = match verdict {
            Verdict::Ran(bad) => (bad.map(|bad| self.index_error(bad)), true),
            Verdict::Failed(error) => (Some(error), false),
        };
        let inherited = self.reads.iter().find_map(|(buffer, region)| buffers[*buffer].check(region).err());
        for (buffer, region, replaced) in &self.writes {
            buffers[*buffer].faults().write(region, ran && *replaced, inherited.as_ref().or(own.as_ref()));
        }
        own.map_or(Ok(()), Err)
    }

    fn index_error(&self, BadIndex { of, index }: BadIndex) -> Error {
        let own = self.call.kernel();
        let (kernel, (argument, extent)) = match of {
            Indexed::Axis(param, axis) => {
                (own.name.clone(), (&own.params[param].name, self.call.length(axis)))
            }
            Indexed::Array(array) => {
                (own.name.clone(), (&own.arrays[array].name, own.arrays[array].length.into()))
            }
            Indexed::Turns(over) => {
                let budget = over.and(own.iterations().iter().find_map(|iteration| iteration.budget));
                let line = over.map(|over| own.loops[over].location.line);
                return Error::TooManyTurns { kernel: own.name.clone(), line, budget };
            }
        };
        Error::IndexOutOfRange { kernel, argument: argument.into(), index, extent }
    }
}

/// Something that happens to errors, at its place among the launches.
#[derive(Clone)]
pub(crate) enum Event {
    /// A launch, with the tracker of each of its buffers.
    Launch(Arc<Flow>, SmallVec<[Arc<Tracker>; 6]>),
    /// Asks for the error of a region.
    Check(Arc<Tracker>, Box<Region>),
    /// Forgets the errors of a region.
    Clear(Arc<Tracker>, Box<Region>),
    /// The host replaces a region.
    Write(Arc<Tracker>, Box<Region>),
}

impl Effect for Event {
    fn apply(&self, verdict: Verdict) -> Result<()> {
        match self {
            Self::Launch(flow, buffers) => flow.apply(buffers, verdict),
            Self::Check(tracker, region) => tracker.check(region),
            Self::Write(tracker, region) if let Verdict::Failed(error) = verdict => {
                tracker.faults().write(region, false, Some(&error));
                Err(error)
            }
            Self::Clear(tracker, region) | Self::Write(tracker, region) => {
                tracker.faults().write(region, true, None);
                Ok(())
            }
        }
    }
}
