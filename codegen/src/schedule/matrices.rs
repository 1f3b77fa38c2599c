//! Whether cooperative matrices can carry out a reduction, read off its items and its layouts.
//!
//! Nothing can be done with a matrix's elements, so its totals reach the threads through shared memory. A *patch* is the
//! least block of the tile that the lanes of a subgroup are spread over. Each subgroup computes the patches that its own
//! threads hold.

use super::copy::{by_dim, in_lines, users};
use super::{Digit, Distribution, Spread};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::lane::{Demand, Element};
use crate::scalar::Binary;
use crate::target::Target;
use crate::tile::*;

/// The f16s in 16 bytes, which each line of an operand begins at a multiple of.
const ALIGNMENT: u32 = 8;
/// The bytes of totals that pass through shared memory at once, if patches are that small: fewer barriers, against
/// workgroups that fit on a core.
const ROUND_BYTES: u32 = 4 << 10;
/// The most matrices of an operand that stay in registers through a loop.
const KEPT_MATRICES: u32 = 16;

pub struct MatrixProduct<'k> {
    pub side: u32,
    pub subgroup: u32,
    /// The rows and the columns of the totals. A thread's neighbours are along the columns.
    pub loops: [Id<Loop>; 2],
    pub parts: [Patching; 2],
    /// By field: the operand that has the rows, and the one that has the columns.
    pub operands: Vec<[MatrixOperand<'k>; 2]>,
    subgroups: u32,
}

/// How one axis of the totals is cut into patches.
pub struct Patching {
    pub extent: u32,
    /// The digits of the thread's number that are within a patch, and those that choose one.
    pub lanes: Vec<Digit>,
    pub subgroups: Vec<Digit>,
    /// Where each of a subgroup's patches begins, apart from what its number adds.
    pub origins: Vec<u32>,
    /// The neighbours that a thread holds.
    pub run: u32,
}

/// A tile of f16s that lies in lines.
#[derive(Clone, Copy)]
pub struct MatrixOperand<'k> {
    pub copy: &'k SharedCopy,
    /// The dim along a line, and the dim across.
    pub dims: [Id<Dim>; 2],
    /// The f16s from one line to the next.
    pub pitch: u32,
}

/// Why a reduction that stages its operands runs in registers.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum NoMatrices {
    #[error("the device has none in use")]
    Absent,
    #[error(
        "the items are not `a as f32 * b as f32` of two staged f16s, each used for nothing else, in a sum"
    )]
    Items,
    #[error(
        "each operand must vary along one axis of the totals, and a thread must hold a multiple of {0} reduced steps"
    )]
    Tile(u32),
    #[error("each subgroup of {subgroup} threads must hold whole blocks of {side} x {side} totals")]
    Totals { subgroup: u32, side: u32 },
    #[error(
        "an operand must be copied in runs of 4 along lines that begin at multiples of 8, with no swizzle"
    )]
    Lines,
}

impl<'k> MatrixProduct<'k> {
    /// `None` unless `statement` is a reduction that stages operands.
    pub fn of(
        kernel: &'k Kernel,
        statement: &'k Statement,
        distributions: &[Distribution],
        target: &Target,
    ) -> Option<Result<Self, NoMatrices>> {
        let Statement::Reduce { monoid, parts, results, .. } = statement else { return None };
        let [part] = &parts[..] else { return None };
        part.copies().next()?;
        let found = || {
            let (side, subgroup) =
                target.matrix_side.zip(target.subgroup_size()).ok_or(NoMatrices::Absent)?;
            let factors = part.items.iter().map(|&item| {
                let copies =
                    kernel.half_factors(item)?.map(|own| part.copies().find(|copy| copy.results == [own]));
                copies
                    .into_iter()
                    .collect::<Option<Vec<_>>>()
                    .filter(|all| all.iter().all(|own| users(kernel, own).len() == 1))
            });
            let is_sum = kernel.monoids[*monoid].builtin == Some(Builtin::Sum);
            let factors = factors.collect::<Option<Vec<_>>>().filter(|_| is_sum).ok_or(NoMatrices::Items)?;

            let (schedules, dependencies) = (Schedules::of(kernel), Dependencies::new(kernel));
            let distribution = &distributions[schedules.number(statement)];
            let spread = |over: Id<Loop>| distribution.spread(kernel.loops[over].dim);
            let tiled = |value| dependencies.of(value).iter().filter(|&over| spread(over).extent() > 1);
            let depth = spread(part.span.over);
            let loops = <[_; 2]>::try_from(Vec::from_iter(tiled(results[0])));
            let is_whole = depth.threads() == 1 && depth.extent().is_multiple_of(side);
            let mut loops = loops.ok().filter(|_| is_whole).ok_or(NoMatrices::Tile(side))?;
            loops.sort_by_key(|&over| spread(over).run());

            let patchings = loops.map(|over| Patching::of(spread(over), side, subgroup));
            let ([Some(rows), Some(columns)], 0) = (patchings, distribution.threads() % subgroup) else {
                return Err(NoMatrices::Totals { subgroup, side });
            };
            let operand = |copies: &[&'k SharedCopy], over: Id<Loop>| {
                let wanted = LoopSet::of(over).union(LoopSet::of(part.span.over));
                let copy = copies.iter().find(|copy| tiled(copy.results[0]).collect::<LoopSet>() == wanted);
                let copy = *copy.ok_or(NoMatrices::Tile(side))?;
                let writer = &distributions[schedules.number(&Statement::Copy(copy.clone()))];
                let dims = [over, part.span.over].map(|own| kernel.loops[own].dim);
                MatrixOperand::of(copy, dims, writer).ok_or(NoMatrices::Lines)
            };
            let operands =
                factors.iter().map(|copies| Ok([operand(copies, loops[0])?, operand(copies, loops[1])?]));
            let (operands, subgroups) =
                (operands.collect::<Result<_, _>>()?, distribution.threads() / subgroup);
            Ok(Self { side, subgroup, loops, parts: [rows, columns], operands, subgroups })
        };
        Some(found())
    }

    /// What `copy` stages, and the axis of the totals that it has.
    pub fn operand(&self, copy: &SharedCopy) -> Option<(usize, MatrixOperand<'k>)> {
        let mut all = self.operands.iter().flat_map(|own| own.iter().copied().enumerate());
        all.find(|(_, own)| own.copy.results == copy.results)
    }

    /// The patches of each subgroup that pass through shared memory at once.
    pub fn round(&self) -> u32 {
        let all = self.parts.iter().map(|own| own.origins.len() as u32).product();
        (ROUND_BYTES / (4 * self.subgroups * self.parts[0].extent * self.parts[1].extent)).clamp(1, all)
    }

    /// The array that they pass through.
    pub fn totals(&self) -> (Element, u32) {
        let lanes = 1 << self.parts[1].run.trailing_zeros().min(2);
        let floats = self.round() * self.subgroups * self.parts[0].extent * self.parts[1].extent;
        (Element { dtype: Dtype::F32, lanes, atomic: false }, floats / lanes)
    }

    /// All the shared memory that it takes at `time`, or just before for an operand that `stays` in registers.
    pub fn demands(&self, part: &Sequence, time: u32, stays: impl Fn(&SharedCopy) -> bool) -> Vec<Demand> {
        let demand = |(element, length), time| Demand { element, length, lifetime: time..time + 1 };
        let operands = part.copies().filter_map(|copy| {
            let (axis, operand) = self.operand(copy)?;
            let is_early = stays(copy) && self.may_keep(axis, operand);
            Some(demand((Element::HALVES, operand.cells()), time - u32::from(is_early)))
        });
        operands.chain([demand(self.totals(), time)]).collect()
    }

    /// Whether a subgroup has registers for all its matrices of `operand`, which has this `axis`.
    pub fn may_keep(&self, axis: usize, operand: MatrixOperand<'_>) -> bool {
        let [along, across] = operand.dims.map(|dim| operand.copy.schedule.extent(dim) / self.side);
        along * across
            <= KEPT_MATRICES * self.parts[axis].subgroups.iter().map(|own| own.extent).product::<u32>()
    }
}

impl Patching {
    fn of(spread: &Spread, side: u32, subgroup: u32) -> Option<Self> {
        let (mut lanes, mut subgroups) = (Vec::new(), Vec::new());
        for &digit in &spread.digits {
            let Some(stride) = digit.thread_stride else { continue };
            let within = (subgroup / stride).clamp(1, digit.extent);
            (digit.extent.is_multiple_of(within)
                && (subgroup.is_multiple_of(stride * within) || stride.is_multiple_of(subgroup)))
            .then_some(())?;
            lanes.extend((within > 1).then_some(Digit { extent: within, ..digit }));
            let (extent, step) = (digit.extent / within, digit.step * within);
            subgroups.extend((extent > 1).then_some(Digit {
                extent,
                step,
                thread_stride: Some(stride * within),
            }));
        }
        let extent = lanes.iter().map(|own| own.step * own.extent).fold(side, u32::max);
        let is_cut = |step: u32| step.is_multiple_of(extent) || extent.is_multiple_of(step);
        let fits = extent.is_multiple_of(side)
            && spread.extent().is_multiple_of(extent)
            && spread.digits.iter().all(|own| is_cut(own.step))
            && subgroups.iter().all(|own| own.step.is_multiple_of(extent));
        let mut origins: Vec<_> =
            (0..spread.values()).map(|slot| spread.offset(slot) / extent * extent).collect();
        origins.dedup();
        fits.then_some(Self { extent, lanes, subgroups, origins, run: spread.run() })
    }
}

impl<'k> MatrixOperand<'k> {
    fn of(copy: &'k SharedCopy, [side, depth]: [Id<Dim>; 2], writer: &Distribution) -> Option<Self> {
        let tile = &copy.schedule.tile;
        let lying = |dims @ [along, across]: [Id<Dim>; 2]| {
            let layout = copy.via.clone().unwrap_or_else(|| in_lines(tile, along, ALIGNMENT).into());
            let modes = by_dim(&layout, tile).filter(|_| layout.swizzle.0 == 0)?;
            let stride = |dim| match modes[tile.iter().position(|own| own.0 == dim)?].leaves() {
                [leaf] => u32::try_from(leaf.stride).ok(),
                _ => None,
            };
            let pitch = stride(across).filter(|pitch| pitch.is_multiple_of(ALIGNMENT))?;
            (stride(along)? == 1 && writer.spread(along).run().is_multiple_of(4)).then_some(Self {
                copy,
                dims,
                pitch,
            })
        };
        [[side, depth], [depth, side]]
            .into_iter()
            .filter_map(lying)
            .max_by_key(|own| writer.spread(own.dims[0]).run())
    }

    pub fn cells(&self) -> u32 {
        self.copy.schedule.extent(self.dims[1]) * self.pitch / Element::HALVES.lanes
    }
}

impl Kernel {
    /// The two f16s whose product in f32 is `item`.
    pub(crate) fn half_factors(&self, item: Id<Value>) -> Option<[Id<Value>; 2]> {
        let Op::Binary(Binary::Mul, a, b) = self.values[self.uncast(item)].op else { return None };
        let half = |value| match self.values[self.uncast(value)].op {
            Op::Cast(half) if self.dtype(half) == Dtype::F16 => Some(self.uncast(half)),
            _ => None,
        };
        (self.dtype(item) == Dtype::F32).then_some([half(a)?, half(b)?])
    }

    /// `value` without the casts to its own type.
    pub(crate) fn uncast(&self, value: Id<Value>) -> Id<Value> {
        match self.values[value].op {
            Op::Cast(inner) if self.dtype(inner) == self.dtype(value) => self.uncast(inner),
            _ => value,
        }
    }
}
