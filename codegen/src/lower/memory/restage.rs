//! Handing a tile's values from one thread-value layout to another, through shared memory.

use cosize_layout::{Access, Layout, Leaf, Swizzle, SwizzledLayout};

use crate::lane::Reg;
use crate::lower::collective::{from_shared, rebuild, to_shared};
use crate::lower::{Lowering, Point};
use crate::schedule::Distribution;
use crate::tile::{Restage, Schedule, Staging, Statement};

/// The staging of a restage that follows the layout `from`: its own, or the best swizzle of the packed tile.
pub fn staging_for(restage: &Restage, from: &Layout) -> Staging {
    restage.via.clone().unwrap_or_else(|| {
        // In powers of two, every access has the conflicts of the first subgroup's first.
        let sample = |layout: &Layout| {
            let first = Layout::from_leaves([Leaf::new(layout.mode(0).ok()?.size().min(32), 1)]).ok()?;
            Layout::from_modes([layout.compose(&first).ok()?])
                .ok()
                .filter(|_| layout.size().count_ones() == 1)
        };
        let patterns = [from, &restage.to].map(|layout| sample(layout).unwrap_or_else(|| layout.clone()));
        let swizzle = Access::new(4).find_swizzle(patterns).unwrap_or(Swizzle::IDENTITY);
        let layout = Layout::from_leaves([Leaf::new(from.size(), 1)]).expect("a tile is small");
        Staging { layout, swizzle: (swizzle.bits(), swizzle.base(), swizzle.shift()) }
    })
}

/// From (thread, value) of `threads` to the word of shared memory, where that is a layout.
pub fn staging_pattern(staging: &Staging, threads: &Layout) -> Option<SwizzledLayout> {
    Some(SwizzledLayout::new(swizzle(staging), staging.layout.compose(threads).ok()?))
}

fn swizzle(&Staging { swizzle: (bits, base, shift), .. }: &Staging) -> Swizzle {
    Swizzle::new(bits.into(), base.into(), shift.into()).expect("a checked kernel has valid swizzles")
}

/// The word of shared memory for an index in the tile.
fn word<'a>(staging: &Staging, index: Reg<'a>) -> Reg<'a> {
    let leaves = staging.layout.leaves().iter();
    let leaves =
        leaves.map(|leaf| (Some(index.like(leaf.extent as u32)), index.like(leaf.stride as u32).into()));
    let offset = super::layout::offset(index.like(0).into(), index, leaves).reg();
    let (bits, base, shift) = staging.swizzle;
    let field = ((1_u64 << bits) - 1) << base;
    match shift.unsigned_abs() {
        32.. => offset,
        distance if shift >= 0 => offset ^ ((offset >> distance) & field as u32),
        distance => offset ^ ((offset & field as u32) << distance),
    }
}

impl<'a> Lowering<'a> {
    /// The word of shared memory for each of the thread's points.
    fn staged(&self, staging: &Staging) -> Vec<Reg<'a>> {
        let spreads = self.distribution.spreads();
        let index = |coordinate: &dyn Fn(usize) -> Reg<'a>| {
            (0..spreads.len()).rev().fold(self.builder.constant(0), |index, axis| {
                index * spreads[axis].1.extent() + coordinate(axis)
            })
        };
        let thread = index(&|axis| self.thread_coordinate(spreads[axis].0));
        // In powers of two, the thread and the value own different bits, and every step is linear in xor.
        let is_power = |leaf: &Leaf| {
            leaf.extent == 1 || (leaf.extent.count_ones() == 1 && leaf.stride.count_ones() == 1)
        };
        let is_linear =
            self.distribution.size().is_power_of_two() && staging.layout.leaves().iter().all(is_power);
        let points = (0..self.distribution.size() / self.distribution.threads()).map(Point);
        let words = points.map(|point| {
            let own = index(&|axis| {
                self.builder.constant(spreads[axis].1.offset(self.slot(point, spreads[axis].0)))
            });
            if is_linear {
                word(staging, thread).named("staged") ^ word(staging, own)
            } else {
                word(staging, thread + own)
            }
        });
        words.collect()
    }

    /// Runs the `rest` of the block in the layout that `restage` asks for.
    pub fn restage(&mut self, restage: &Restage, rest: &'a [Statement]) {
        let Schedule { tile, threads, .. } = self.kernel.schedule.as_ref().expect("a pass has a schedule");
        let staging = staging_for(restage, threads);
        let size = i64::from(self.distribution.size());
        let offsets = (0..size)
            .map(|index| swizzle(&staging).apply(staging.layout.at(index).expect("a tile is small")));
        let length = u32::try_from(offsets.max().unwrap_or(0) + 1).unwrap_or(u32::MAX);

        self.prepare(restage.values.iter().copied());
        let sources = self.staged(&staging);
        let points = || (0..sources.len() as u32).map(Point);
        let sent: Vec<Vec<_>> = restage
            .values
            .iter()
            .map(|&value| points().map(|point| self.value(value, point)).collect())
            .collect();

        let to = Distribution::new(tile, &restage.to).expect("a checked kernel has valid layouts");
        let outer = (std::mem::replace(&mut self.distribution, to), std::mem::take(&mut self.computed));
        let destinations = self.staged(&staging);
        self.builder.at_line(restage.location.line);
        for (&result, sent) in restage.results.iter().zip(sent) {
            let points = self.points(self.dependencies.of(result));
            let mut received = vec![Vec::new(); points.len()];
            for (position, like) in sent[0].registers().enumerate() {
                let buffer = self.workgroup.buffer(like, length);
                self.builder.barrier();
                for (number, &word) in sent.iter().zip(&sources) {
                    let register = number.registers().nth(position).expect("the points have one type");
                    self.builder.store(buffer, word, &[to_shared(register)]);
                }
                self.builder.barrier();
                for (registers, point) in received.iter_mut().zip(&points) {
                    registers
                        .push(from_shared(self.builder.load(buffer, destinations[point.0 as usize]), like));
                }
            }
            for (point, registers) in points.into_iter().zip(received) {
                self.define(result, point, rebuild(&sent[..1], registers.into_iter())[0]);
            }
        }
        self.block(rest);
        (self.distribution, self.computed) = outer;
    }
}
