//! The statements that only the planner makes, whose work is done in shared memory.

use serde::{Deserialize, Serialize};

use super::*;

/// A reduction for each key, in any order. At each step of `rows`, `body` runs with `results` holding the combination
/// of the `items` whose `key` is that step's coordinate. If `span` has no steps, it does not run at all.
///
/// It is alone in the kernel's [`nest`], and has the kernel's schedule. Its monoid commutes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Tally {
    pub monoid: Id<Monoid>,
    pub span: Span,
    /// A u32. One that is past the rows is no row's.
    pub key: Id<Value>,
    pub items: Vec<Id<Value>>,
    pub rows: Span,
    pub results: Vec<Id<Value>>,
    pub body: Vec<Statement>,
    pub totals: Totals,
    pub location: Location,
}

/// Where a [`Tally`] keeps its totals, and so how threads are kept from meeting at one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Totals {
    Bins(Bins),
    /// For a span whose range comes from data.
    Table(Table),
}

/// A table of bins with a column for each thread of a team. The teams of a workgroup take turns at it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Bins {
    pub count: u32,
    pub columns: u32,
    /// How many updates wait for shared memory together.
    pub batch: u32,
}

/// A table in shared memory: rows, which the items name, by the tile's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Table {
    /// The most rows.
    pub rows: u32,
    /// The loop along a row.
    pub columns: Option<Id<Loop>>,
    /// The columns in a row: whole vectors.
    pub width: u32,
    /// The laps that an item waits before it complains, and that pass after a hearing with no complaint.
    pub patience: u32,
}

impl Table {
    /// The most items for one workgroup.
    pub const MOST_ITEMS: u32 = 1 << 21;
    /// The most streams of them for a thread. A bid has room for both.
    pub const MOST_STREAMS: u32 = 4;

    /// The most laps for each tile of `items`. Take `s` as their square root. At most `s` laps retire `s` items each.
    /// Before any other, the streams wait for under `s` rows, and once complaints are heard a lap clears one of those.
    pub fn most_laps(self, items: u32) -> u32 {
        2 * (items.isqrt() + 1 + self.patience) + 1
    }
}

/// How the workgroups of a [`Scan`] pass totals on. The scan is alone in the kernel's [`nest`], and its chunks are
/// single tiles, which have every thread and no other dim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Links {
    /// The loop over the chunks, which is the nest's last.
    pub tile: Id<Loop>,
    /// (workgroup, half a word of a total), at zero. What it holds afterwards is unspecified.
    pub words: Id<Param>,
}

/// The keys of a sort, each with a payload: the position that it had at first, or a value that it came with.
///
/// They are moved as unsigned integers, and are cast where two tensors differ in width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Entries<T> {
    /// When they are read, their payloads are their positions.
    Keys(T),
    /// The payloads alone, which can only be written.
    Order(T),
    /// (entry, 2). One write instead of two halves the sectors that a short run touches.
    Paired(T),
    Apart {
        keys: T,
        order: T,
    },
}

impl<T> Entries<T> {
    pub(crate) fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Entries<U> {
        match self {
            Self::Keys(keys) => Entries::Keys(convert(keys)),
            Self::Order(order) => Entries::Order(convert(order)),
            Self::Paired(pairs) => Entries::Paired(convert(pairs)),
            Self::Apart { keys, order } => Entries::Apart { keys: convert(keys), order: convert(order) },
        }
    }

    /// The tensor that has the keys, and the one that has the payloads.
    pub(crate) fn fields(&self) -> [Option<&T>; 2] {
        match self {
            Self::Keys(keys) => [Some(keys), None],
            Self::Order(order) => [None, Some(order)],
            Self::Paired(pairs) => [Some(pairs); 2],
            Self::Apart { keys, order } => [Some(keys), Some(order)],
        }
    }
}

/// A pass of a radix sort. It works on whole tensors, after the kernel's stores, and is the last statement in the
/// kernel's one loop, which gives each workgroup a tile of keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Radix {
    pub from: Entries<Id<Param>>,
    /// The key that this step of the loop has stored in `from`, if the kernel makes the keys too.
    pub made: Option<Id<Value>>,
    /// Where the entries go, in a stable order, as far as its rows reach. Without it, the pass finds the starts.
    pub to: Option<Entries<Id<Param>>>,
    /// The first axis of the entries, if there are several rows. Each is sorted by itself.
    pub rows: Option<Id<Axis>>,
    pub items: Id<Axis>,
    pub order: KeyOrder,
    /// Greater keys count as this extent.
    pub targets: Option<Id<Axis>>,
    pub digits: Digits,
    pub tile: SortTile,
}

/// What a [`Radix`] sorts by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Digits {
    /// One digit. Each row is cut into tiles.
    One {
        /// (bunch of digits, workgroup, digit): where each digit begins in the sorted tile, and after a scan over the
        /// workgroups, the running sums of those.
        starts: Id<Param>,
        /// Its extent is the number of bits below the digit.
        shift: Id<Axis>,
    },
    /// Every digit of the keys, to find the starts of [`Self::Chained`] passes. Each row is cut into stretches.
    Each {
        /// (row and digit's number, digit), at zero: where each digit begins in the sorted row.
        starts: Id<Param>,
        /// The digits in a key.
        count: u32,
        /// Its extent is the number of bits below the first.
        shift: Id<Axis>,
        /// Its extent is the number of tiles in a workgroup's stretch.
        tiles: Id<Axis>,
    },
    /// One digit. Each row is cut into tiles, and each of those learns from the ones before it how many keys they have.
    Chained {
        /// (row, digit): where each digit begins in the sorted row.
        starts: Id<Param>,
        /// (workgroup, digit): [`Link`]s.
        links: Id<Param>,
        /// Its extent is the number of bits below the digit.
        shift: Id<Axis>,
        /// Its extent is the state that all links have as the pass begins.
        state: Id<Axis>,
    },
    /// Every digit in turn, in shared memory. Each tile has whole rows.
    All {
        /// Its extent is the number of digits in a key.
        count: Id<Axis>,
        /// For a tile of several rows: how many it has, and the digits that tell them apart.
        packed: Option<[Id<Axis>; 2]>,
    },
}

/// A count of keys, below a state. Atomics are relaxed, so the two share a word.
///
/// States go round, so that what one pass leaves means nothing to the next.
pub struct Link;

impl Link {
    /// The bits of the count.
    pub const BITS: u32 = 30;
    /// What is added to the state when the count is that of the link's own tile.
    pub const OWN: u32 = 1;
    /// And when it is that of the row up to the end of that tile, as it is in every link once the pass has ended.
    pub const ALL: u32 = 2;
}

impl Radix {
    fn meeting(&self) -> Option<Id<Param>> {
        match self.digits {
            Digits::Each { starts: tensor, .. } | Digits::Chained { links: tensor, .. } => Some(tensor),
            Digits::One { .. } | Digits::All { .. } => None,
        }
    }

    /// The tensors that it addresses: whether it writes each, and how many elements at once.
    pub(crate) fn tensors(&self) -> Vec<(Id<Param>, bool, u32)> {
        let starts = match self.digits {
            Digits::One { starts, .. } => Some((Entries::Keys(starts), self.to.is_none())),
            Digits::Chained { starts, .. } => Some((Entries::Keys(starts), false)),
            Digits::Each { .. } | Digits::All { .. } => None,
        };
        let written = self.meeting().map(Entries::Keys).into_iter().chain(self.to).map(|own| (own, true));
        let all = [(self.from, false)].into_iter().chain(starts).chain(written);
        all.flat_map(|(entries, written)| match entries {
            Entries::Keys(words) | Entries::Order(words) => vec![(words, written, 1)],
            Entries::Paired(pairs) => vec![(pairs, written, 2)],
            Entries::Apart { keys, order } => vec![(keys, written, 1), (order, written, 1)],
        })
        .collect()
    }

    pub(crate) fn axes(&self) -> impl Iterator<Item = Id<Axis>> {
        let own = match self.digits {
            Digits::One { shift, .. } => vec![shift],
            Digits::Each { shift, tiles: other, .. } | Digits::Chained { shift, state: other, .. } => {
                vec![shift, other]
            }
            Digits::All { count, packed } => {
                [count].into_iter().chain(packed.into_iter().flatten()).collect()
            }
        };
        [self.items].into_iter().chain(own).chain(self.rows).chain(self.targets)
    }

    /// The axis along a row of `to`.
    pub(crate) fn kept(&self, kernel: &Kernel, to: Entries<Id<Param>>) -> Id<Axis> {
        let first = to.fields().into_iter().flatten().next().expect("entries have a tensor");
        kernel.params[*first].shape[usize::from(self.rows.is_some())]
    }
}

impl Kernel {
    /// The tensor at which its workgroups meet, with atomics, if it has one.
    pub(crate) fn meeting(&self) -> Option<Id<Param>> {
        match nest(&self.body).1.last()? {
            Statement::Radix(pass) => pass.meeting(),
            Statement::Scan(scan) => scan.links.map(|links| links.words),
            _ => None,
        }
    }

    /// Its tally or its pass of a sort, if it has one.
    pub(crate) fn primitive(&self) -> Option<&Statement> {
        nest(&self.body).1.last().filter(|own| matches!(own, Statement::Tally(_) | Statement::Radix(_)))
    }
}

/// The keys that a workgroup sorts: `rounds` for each thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct SortTile {
    pub threads: u32,
    pub rounds: u32,
    /// A power of two.
    pub radix: u32,
}

impl SortTile {
    /// How many there are.
    pub fn keys(self) -> u32 {
        self.threads * self.rounds
    }

    /// The threads that rank their keys together, one for each bit of a word.
    pub const TEAM: u32 = 32;
    /// The digits whose starts are neighbours: a sector's worth, so that neither a workgroup nor the scan wastes any.
    pub const BUNCH: u32 = 8;
}
