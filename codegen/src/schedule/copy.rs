//! How a copy's tile lies in shared memory, and who reads it.

use cosize_layout::{Access, Layout, Leaf, Swizzle};

use super::Distribution;
use crate::tile::{Dependencies, Kernel, Schedules, SharedCopy, SharedLayout, Statement, walk};

/// A pattern with more accesses than this is judged by its first ones.
const MOST_JUDGED: i64 = 1 << 14;

pub struct Staging {
    pub layout: SharedLayout,
    /// The numbers of the schedules under which the results are used.
    pub readers: Vec<usize>,
    /// From (thread, value) to the index in the copy's tile: the writer's, and then each reader's.
    pub patterns: Vec<Layout>,
}

impl Staging {
    /// The layout is the copy's own, or the best swizzle of the packed tile.
    pub fn of(kernel: &Kernel, copy: &SharedCopy, distributions: &[Distribution]) -> Self {
        let (schedules, mut readers) = (Schedules::of(kernel), Vec::new());
        walk(&kernel.body, &mut |statement, _| {
            let reads = kernel.closure(statement.operands()).iter().any(|value| copy.results.contains(value));
            readers.extend(Some(schedules.number(statement)).filter(|own| reads && !readers.contains(own)));
        });
        let loops = Dependencies::new(kernel).of_all(copy.values.iter().copied());
        let varies = |dim| loops.iter().any(|over| kernel.loops[over].dim == dim);
        let writer = schedules.number(&Statement::Copy(copy.clone()));
        let users = [writer].into_iter().chain(readers.iter().copied());
        let patterns: Vec<_> =
            users.map(|user| distributions[user].onto(&copy.schedule.tile, varies)).collect();

        let layout = copy.via.clone().unwrap_or_else(|| {
            let swizzle =
                Access::new(4).find_swizzle(patterns.iter().map(sample)).unwrap_or(Swizzle::IDENTITY);
            let size = copy.schedule.tile.iter().map(|&(_, extent)| i64::from(extent)).product();
            let layout = Layout::from_leaves([Leaf::new(size, 1)]).expect("a tile is small");
            SharedLayout { layout, swizzle: (swizzle.bits(), swizzle.base(), swizzle.shift()) }
        });
        Self { layout, readers, patterns }
    }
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
