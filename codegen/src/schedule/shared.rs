//! Tensors in workgroup memory. The lowering makes its arrays from these, and the planner counts their bytes.

use std::ops::Range;

use cosize_layout::Layout;

use crate::dtype::Dtype;
use crate::lane::{Demand, Element};
use crate::target::Target;
use crate::tile::{Bins, SharedLayout, SortTile, Table};

#[derive(Clone, Debug)]
pub struct Shared {
    pub name: &'static str,
    /// From coordinates to a cell.
    pub layout: SharedLayout,
    /// The tuple in each lane of a cell.
    pub fields: Vec<Dtype>,
    pub lanes: u32,
    pub atomic: bool,
    /// When it is in use, among the tensors that it is counted with.
    pub lifetime: Range<u32>,
}

impl Shared {
    pub fn new(name: &'static str, layout: SharedLayout, fields: &[Dtype]) -> Self {
        Self { name, layout, fields: fields.into(), lanes: 1, atomic: false, lifetime: 0..u32::MAX }
    }

    /// Row-major, with no swizzle.
    pub fn packed(name: &'static str, shape: &[u32], fields: &[Dtype]) -> Self {
        let shape: Vec<_> = shape.iter().map(|&extent| extent.into()).collect();
        Self::new(name, Layout::row_major(&shape).expect("a shared tensor is small").into(), fields)
    }

    /// u32s for atomics.
    pub fn counters(name: &'static str, shape: &[u32]) -> Self {
        Self { atomic: true, ..Self::packed(name, shape, &[Dtype::U32]) }
    }

    /// What a tree across `threads` needs at least: a register of each kind for each thread.
    pub fn least_exchange(threads: u32, fields: &[Dtype]) -> Self {
        let kinds = [Dtype::U32, Dtype::F64].into_iter();
        let kinds: Vec<_> = kinds.filter(|&kind| kind == Dtype::U32 || fields.contains(&kind)).collect();
        Self::packed("exchange", &[threads], &kinds)
    }

    /// What holds each register of a tuple: a word, or an f64.
    pub fn registers(&self) -> impl Iterator<Item = Dtype> {
        self.fields.iter().flat_map(|&field| match field {
            Dtype::F64 => std::iter::repeat_n(field, 1),
            _ => std::iter::repeat_n(Dtype::U32, field.size().div_ceil(4) as usize),
        })
    }

    /// An array for the words and one for the f64s, in which the registers lie one after another.
    pub fn arrays(&self) -> impl Iterator<Item = Demand> {
        let cells = self.layout.cells();
        [Dtype::U32, Dtype::F64].into_iter().filter_map(move |dtype| {
            let count = self.registers().filter(|&own| own == dtype).count() as u32;
            let element = Element { dtype, lanes: self.lanes, atomic: self.atomic };
            (count > 0).then(|| Demand {
                element,
                length: cells.saturating_mul(count),
                lifetime: self.lifetime.clone(),
            })
        })
    }

    /// The workgroup memory that `tensors` take together.
    pub fn bytes<'a>(tensors: impl IntoIterator<Item = &'a Self>) -> u64 {
        Demand::total_bytes(&tensors.into_iter().flat_map(Self::arrays).collect::<Vec<_>>())
    }
}

impl Bins {
    /// (bin, column).
    pub(crate) fn tensor(self, fields: &[Dtype]) -> Shared {
        Shared::packed("bins", &[self.count, self.columns], fields)
    }
}

impl Table {
    /// The totals as (row, vector of columns), for threads that each hold a `run` of columns; the best bid for each row;
    /// and the worst complaint.
    pub(crate) fn tensors(self, fields: &[Dtype], run: u32) -> [Shared; 3] {
        let most = if fields.contains(&Dtype::F64) { 2 } else { 4 };
        let lanes = most.min(1 << run.trailing_zeros());
        let totals = Shared { lanes, ..Shared::packed("table", &[self.rows, self.width / lanes], fields) };
        [totals, Shared::counters("bids", &[self.rows]), Shared::counters("complaint", &[1])]
    }
}

impl SortTile {
    pub(crate) fn pairs_of_teams(self) -> u32 {
        self.threads / Self::TEAM / 2
    }

    pub(crate) fn ranks_by_ballot(target: &Target) -> bool {
        target.subgroup_size() == Some(Self::TEAM)
    }

    /// What moving keys takes. The counters are (row, digit): a row for each pair of teams' counts, and without ballots,
    /// after those, one for each team's mask of its threads. The sorted tile then takes their place. Last are the shifts.
    pub(crate) fn tensors(self, by_ballot: bool) -> [Shared; 3] {
        let rows = self.pairs_of_teams() * if by_ballot { 1 } else { 3 };
        [
            Shared { lifetime: 0..1, ..Shared::counters("counters", &[rows, self.radix]) },
            Shared { lifetime: 1..2, ..Shared::counters("sorted", &[self.keys()]) },
            Shared::packed("shifts", &[self.radix], &[Dtype::U32]),
        ]
    }

    /// What a chained pass takes beside those: the counts of a tile that gave no answer, and that tile's number.
    pub(crate) fn chain_tensors(self) -> [Shared; 2] {
        [
            Shared { lifetime: 2..3, ..Shared::counters("recounts", &[self.radix]) },
            Shared::counters("silent", &[1]),
        ]
    }
}
