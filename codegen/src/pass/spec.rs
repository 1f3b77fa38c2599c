//! All that decides a shader's text. Extents and strides are not part of it, only their classes.

use crate::arena::Id;
use crate::dtype::Dtype;
use crate::lane::Element;
use crate::tile::{Axis, Kernel, Loop, Param, Subscript, Value};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spec {
    /// It has a schedule.
    pub kernel: Kernel,
    /// What this pass is for, if its launch has several.
    pub job: &'static str,
    pub method: Method,
    /// How many of the outermost loops are spread over workgroups. The rest run in each workgroup.
    pub parallel: usize,
    /// By loop.
    pub edges: Vec<Edge>,
    /// By parameter; `None` for all that the pass does not address.
    pub tensors: Vec<Option<TensorClass>>,
    pub bindings: Vec<Binding>,
    /// The computed subscripts that are known to be in range, each with its axis.
    pub in_range: Vec<(Id<Value>, Id<Axis>)>,
    /// What the tiles that are clear of every edge run instead.
    pub interior: Option<Box<InteriorTiles>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InteriorTiles {
    /// With the same schedule and bindings.
    pub spec: Spec,
    pub bounds: Vec<TileBounds>,
}

/// A loop, and the axes whose extents are the origin of its first interior tile, and the steps from there.
pub type TileBounds = (Id<Loop>, [Id<Axis>; 2]);

impl Spec {
    /// Whether the pass reaches this tensor in pieces of less than a word.
    pub fn is_narrow(&self, param: Id<Param>) -> bool {
        let class = self.tensors[param.index()].as_ref();
        class.is_some_and(|class| class.width * self.kernel.stored(param).size() < 4)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    /// The body, tile by tile. Its merges are atomic.
    Tiles,
    /// The body is a loop of merges into bins in shared memory, whose totals the workgroup then stores.
    /// The targets are (workgroup, bin).
    Bins(Bins),
    /// The body is a loop of merges into a table in shared memory, and then a loop that loads from that table.
    Table(Table),
    /// The body is empty, or makes the keys and stores them.
    CountDigits(SortPass),
    MoveByDigit(SortPass, Entries<Id<Param>>),
}

/// A table of bins with a column for each thread of a team. The teams of a workgroup take turns at it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bins {
    pub count: u32,
    pub columns: u32,
    /// How many updates wait for shared memory together.
    pub batch: u32,
}

/// A table in shared memory: rows, which the items name, by the tile's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    /// The most items for one workgroup, and streams of them for a thread. A bid has room for both.
    pub const MOST_ITEMS: u32 = 1 << 21;
    pub const MOST_STREAMS: u32 = 4;

    /// The most laps for each tile of `items`. Take `s` as their square root. At most `s` laps retire `s` items each.
    /// Before any other, the streams wait for under `s` rows, and once complaints are heard a lap clears one of those.
    pub fn most_laps(self, items: u32) -> u32 {
        2 * (items.isqrt() + 1 + self.patience) + 1
    }
}

/// The keys of a sort, and the position that each had at first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Entries<T> {
    /// Keys that are still at their first positions.
    Keys(T),
    /// (entry, 2). One write instead of two halves the sectors that a short run touches.
    Paired(T),
    Apart {
        keys: T,
        order: T,
    },
}

/// One digit of a radix sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SortPass {
    pub from: Entries<Id<Param>>,
    /// (bunch of digits, workgroup, digit): where each digit begins in the sorted tile, and after a scan over the
    /// workgroups, the running sums of those.
    pub starts: Id<Param>,
    pub items: Id<Axis>,
    /// Greater keys count as this extent.
    pub targets: Id<Axis>,
    /// Its extent is the number of bits below the digit.
    pub shift: Id<Axis>,
    pub tile: SortTile,
}

/// The keys that a workgroup sorts: `rounds` for each thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SortTile {
    pub threads: u32,
    pub rounds: u32,
    /// A power of two.
    pub radix: u32,
}

impl SortTile {
    pub fn keys(self) -> u32 {
        self.threads * self.rounds
    }

    /// The threads that rank their keys together, one for each bit of a word.
    pub const TEAM: u32 = 32;
    /// The digits whose starts are neighbours: a sector's worth, so that neither a workgroup nor the scan wastes any.
    pub const BUNCH: u32 = 8;
}

/// How a loop's extent meets the tile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Edge {
    /// A divisor of the extent: this many neighbours share a mask. If it is the tile's extent, there is no mask.
    pub multiple: u32,
    pub single_tile: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorClass {
    /// `None` for a coordinate tensor, whose elements are their own addresses.
    pub binding: Option<usize>,
    /// The elements in one access.
    pub width: u32,
    /// The mode that they are neighbours on.
    pub vector_mode: usize,
    /// The accesses that do not go along that mode, a vector at a time, by a loop's own coordinate.
    pub placements: Vec<Placement>,
    pub modes: Vec<Vec<LeafClass>>,
    /// For segment offsets: enough halvings to search them.
    pub search_steps: u32,
    /// u32 or u64: what holds every address in the binding.
    pub address: Dtype,
    /// For an index with a [`Window`](crate::call::Window), u32 or u64: what holds every position on the whole axis.
    pub window: Option<Dtype>,
}

/// Where an access lies in its tensor's vectors.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Placement {
    pub subscripts: Vec<Subscript>,
    /// Its lane, before its constants and the thread's slots are added. Without one the shader works the lane out.
    pub phase: Option<u32>,
}

/// What the shader knows of a leaf. The rest is read from the uniform buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LeafClass {
    pub extent: Option<u32>,
    pub stride: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Binding {
    pub name: String,
    pub element: Element,
    pub writable: bool,
    pub pages: u32,
}
