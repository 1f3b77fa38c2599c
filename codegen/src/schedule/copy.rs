//! How a copy's tile lies in shared memory, and who reads it.

use cosize_layout::{Access, Layout, Leaf, Swizzle};
use num_integer::Integer;

use super::{Distribution, Shared};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::tile::{Dependencies, Dim, Kernel, Schedules, SharedCopy, SharedLayout, Statement, walk};

/// A pattern with more accesses than this is judged by its first ones.
const MOST_JUDGED: i64 = 1 << 14;

pub struct Staging {
    /// To elements.
    pub layout: SharedLayout,
    pub packing: Packing,
    /// The numbers of the schedules under which the results are used.
    pub readers: Vec<usize>,
    /// From (thread, value) to the index in the copy's tile: the writer's, and then each reader's.
    pub patterns: Vec<Layout>,
}

/// What one access to shared memory moves.
#[derive(Clone, Copy)]
pub enum Packing {
    Register,
    /// One register of this many elements, which every thread that has one of them has together.
    Neighbours(Id<Dim>, u32),
    /// All the words of one element.
    Tuple(u32),
}

impl Staging {
    /// The layout is the copy's own. Without one, vectors lie in padded lines, and single words in the best swizzle of
    /// the packed tile.
    pub fn of(kernel: &Kernel, copy: &SharedCopy, distributions: &[Distribution]) -> Self {
        let (schedules, tile) = (Schedules::of(kernel), &copy.schedule.tile);
        let mut readers = Vec::new();
        for reader in users(kernel, copy).into_iter().map(|own| schedules.number(own)) {
            readers.extend(Some(reader).filter(|own| !readers.contains(own)));
        }
        let loops = Dependencies::new(kernel).of_all(copy.values.iter().copied());
        let varies = |dim| loops.iter().any(|over| kernel.loops[over].dim == dim);
        let writer = schedules.number(&Statement::Copy(copy.clone()));
        let users: Vec<_> = [writer].iter().chain(&readers).map(|&user| &distributions[user]).collect();
        let patterns: Vec<_> = users.iter().map(|user| user.onto(tile, varies)).collect();

        let fields: Vec<_> = copy.values.iter().map(|&value| kernel.dtype(value)).collect();
        let lanes = |dim| {
            let run = users.iter().fold(4, |run, user| user.spread(dim).run().gcd(&run));
            copy.via.as_ref().map_or(run, |via| run.gcd(&whole_lanes(via, tile, dim)))
        };
        // Vectors along a dim that readers hold whole would keep several of their steps in registers.
        let is_shared_out = |dim| users[1..].iter().any(|user| user.spread(dim).threads() > 1);
        let dims = tile.iter().map(|&(dim, _)| dim).filter(|&dim| varies(dim));
        let words = fields.iter().map(|field| field.size().div_ceil(4)).sum();
        let packing = match dims.max_by_key(|&dim| (lanes(dim), is_shared_out(dim))) {
            _ if !is_reused(&patterns) || fields.contains(&Dtype::F64) => Packing::Register,
            Some(dim) if lanes(dim) > 1 => Packing::Neighbours(dim, lanes(dim)),
            _ if matches!(words, 2 | 4) && copy.via.is_none() => Packing::Tuple(words),
            _ => Packing::Register,
        };
        let layout = copy.via.clone().unwrap_or_else(|| match packing {
            Packing::Neighbours(dim, lanes) => in_lines(tile, dim, lanes).into(),
            _ => {
                let access =
                    Access::new(if let Packing::Tuple(words) = packing { 4 * i64::from(words) } else { 4 });
                let swizzle = access.find_swizzle(patterns.iter().map(sample)).unwrap_or(Swizzle::IDENTITY);
                let size = tile.iter().map(|&(_, extent)| i64::from(extent)).product();
                let layout = Layout::from_leaves([Leaf::new(size, 1)]).expect("a tile is small");
                SharedLayout { layout, swizzle: (swizzle.bits(), swizzle.base(), swizzle.shift()) }
            }
        });
        Self { layout, packing, readers, patterns }
    }

    /// Whether a thread reads more than it sent.
    pub fn is_reused(&self) -> bool {
        is_reused(&self.patterns)
    }

    /// The tensor for elements with these `fields`. Its cells are numbered in order.
    pub fn tensor(&self, fields: &[Dtype]) -> Shared {
        let (cells, fields, lanes) = match self.packing {
            Packing::Register => (self.layout.cells(), fields, 1),
            Packing::Neighbours(_, lanes) => (self.layout.cells().div_ceil(lanes), fields, lanes),
            Packing::Tuple(words) => (self.layout.cells(), &[Dtype::U32][..], words),
        };
        Shared { lanes, ..Shared::packed("staged", &[cells], fields) }
    }

    /// The ways of the worst bank conflict of one of the `patterns`.
    pub fn conflicts(&self, pattern: &Layout) -> Option<i64> {
        let (access, cells) = match self.packing {
            Packing::Register => (Access::new(4), self.layout.after(pattern)?),
            Packing::Tuple(words) => (Access::new(4 * i64::from(words)), self.layout.after(pattern)?),
            Packing::Neighbours(_, lanes) => (
                Access::new(4).with_vector(lanes.into()),
                self.layout.in_vectors(&pattern.mode(0).ok()?, lanes)?,
            ),
        };
        Some(access.bank_conflicts(cells).ok()?.ways)
    }
}

/// The statements that use the results of `copy` themselves.
pub(super) fn users<'k>(kernel: &'k Kernel, copy: &SharedCopy) -> Vec<&'k Statement> {
    let (mut found, mut seen) = (Vec::new(), vec![false; kernel.values.len()]);
    let mut reads = seen.clone();
    copy.results.iter().for_each(|result| reads[result.index()] = true);
    walk(&kernel.body, &mut |statement, _| {
        let operands = statement.operands();
        kernel.visit_unseen(operands.iter().copied(), &mut seen, |value| {
            reads[value.index()] |= kernel.values[value].op.operands().iter().any(|own| reads[own.index()]);
        });
        found.extend(operands.iter().any(|own| reads[own.index()]).then_some(statement));
    });
    found
}

fn is_reused(patterns: &[Layout]) -> bool {
    patterns[1..].iter().map(Layout::size).sum::<i64>() > patterns[0].size()
}

/// `tile` in lines along `dim`, each followed by `padding`, so that neighbouring lines begin in different banks.
pub(super) fn in_lines(tile: &[(Id<Dim>, u32)], dim: Id<Dim>, padding: u32) -> Layout {
    let length = tile.iter().find(|own| own.0 == dim).map_or(1, |own| own.1);
    let mut place = i64::from(if (length / padding).is_multiple_of(2) { length + padding } else { length });
    let leaves = tile.iter().map(|&(own, extent)| {
        let stride = if own == dim { 1 } else { place };
        place *= if own == dim { 1 } else { extent.into() };
        Leaf::new(extent.into(), stride)
    });
    Layout::from_leaves(leaves).expect("a tile is small")
}

/// The leaves of `via` along each dim of `tile`, if it can be cut where they end.
pub(super) fn by_dim(via: &SharedLayout, tile: &[(Id<Dim>, u32)]) -> Option<Vec<Layout>> {
    let mut place = 1;
    let along = |&(_, extent): &(Id<Dim>, u32)| {
        let steps = Layout::from_leaves([Leaf::new(extent.into(), place)]).ok()?;
        place *= i64::from(extent);
        Some(via.layout.compose(&steps).ok()?.coalesce())
    };
    let modes = tile.iter().map(along).collect::<Option<Vec<_>>>()?;
    (Layout::from_modes(modes.clone()).ok()?.coalesce() == via.layout.coalesce()).then_some(modes)
}

/// The most neighbours along `dim` that `via` keeps side by side, and aligned.
fn whole_lanes(via: &SharedLayout, tile: &[(Id<Dim>, u32)], dim: Id<Dim>) -> u32 {
    let Some(modes) = by_dim(via, tile) else { return 1 };
    let leaves = tile.iter().zip(&modes).flat_map(|(&(own, _), mode)| {
        let leaves = mode.leaves().iter().enumerate().filter(|(_, leaf)| leaf.extent > 1);
        leaves.map(move |(at, leaf)| match (own == dim && at == 0, leaf.stride) {
            (true, 1) => leaf.extent,
            (true, _) => 1,
            (false, stride) => stride,
        })
    });
    let (bits, base, _) = via.swizzle;
    leaves.fold(if bits == 0 { 0 } else { 1 << base }, |all, own| own.gcd(&all)) as u32
}

/// In powers of two, every access has the conflicts of the first subgroup's first.
fn sample(pattern: &Layout) -> Layout {
    let first = || {
        let first = Layout::from_leaves([Leaf::new(pattern.mode(0).ok()?.size().min(32), 1)]).ok()?;
        Layout::from_modes([pattern.compose(&first).ok()?]).ok()
    };
    let is_enough = pattern.size().count_ones() == 1 || pattern.size() > MOST_JUDGED;
    is_enough.then(first).flatten().unwrap_or_else(|| pattern.clone())
}
