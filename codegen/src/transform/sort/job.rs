//! What a sort is asked to do, and the axes and tensors that this gives its passes.

use super::key_bits;
use crate::arena::Id;
use crate::call::{Call, View};
use crate::dtype::Dtype;
use crate::tile::*;

/// A view of unsigned integers.
pub type Column = (View, Dtype);

/// What is to be sorted, and where it goes.
pub struct Job {
    /// Its views have a first mode for the rows, unless there is but one.
    pub from: Entries<Column>,
    pub to: Entries<Column>,
    pub rows: u32,
    pub items: u32,
    /// How many entries of each row `to` takes.
    pub kept: u32,
    pub order: KeyOrder,
    /// Greater keys count as this.
    pub targets: Option<u32>,
    /// The bits at the low end that make no difference.
    pub low_bits: u32,
}

/// The axes that every pass of a [`Job`] has.
#[derive(Clone, Copy)]
pub struct Axes {
    pub rows: Option<Id<Axis>>,
    pub items: Id<Axis>,
    pub pair: Id<Axis>,
    pub targets: Option<Id<Axis>>,
}

impl Job {
    pub fn bits(&self) -> u32 {
        self.targets.map_or(self.order.bits(), |targets| key_bits(targets >> self.low_bits))
    }

    pub fn add_axes(&self, call: &mut Call) -> Axes {
        Axes {
            rows: (self.rows > 1).then(|| call.add_axis("rows", self.rows)),
            items: call.add_axis("items", self.items),
            pair: call.add_axis("pair", 2),
            targets: self.targets.map(|targets| call.add_axis("targets", targets)),
        }
    }

    /// The same axes, for the entries that the last pass writes.
    pub fn last_axes(&self, call: &mut Call, axes: Axes) -> Axes {
        Axes {
            items: if self.kept < self.items { call.add_axis("kept", self.kept) } else { axes.items },
            ..axes
        }
    }

    /// What the tensors of a pass are called: those that it reads, and those that it writes.
    pub fn names(&self) -> [[&'static str; 2]; 2] {
        match self.from {
            Entries::Keys(_) => [["keys", "origins"], ["sorted_keys", "order"]],
            _ => [["keys", "values"], ["sorted_keys", "sorted_values"]],
        }
    }

    pub fn pass(&self, axes: Axes, from: Entries<Id<Param>>, digits: Digits, tile: SortTile) -> Radix {
        let Axes { rows, items, targets, .. } = axes;
        Radix { from, made: None, to: None, rows, items, order: self.order, targets, digits, tile }
    }
}

impl Call {
    /// Puts the threads along a dim that no loop walks.
    pub(super) fn schedule_threads(&mut self, tile: SortTile) {
        let threads = self.kernel.dims.push(Dim { name: "thread".into() });
        self.kernel.schedule = Some(Schedule::in_rounds(threads, tile.threads, 1));
    }

    pub(super) fn add_entries(
        &mut self,
        names: [&str; 2],
        entries: &Entries<Column>,
        axes: Axes,
    ) -> Entries<Id<Param>> {
        let pair = matches!(entries, Entries::Paired(_)).then_some(axes.pair);
        let shape: Vec<_> = axes.rows.into_iter().chain([axes.items]).chain(pair).collect();
        let mut names = names.into_iter().skip(usize::from(matches!(entries, Entries::Order(_))));
        entries.clone().map(|(view, dtype)| {
            let name = names.next().expect("each field has a name");
            self.add_tensor(name, Role::InOut, dtype, shape.clone(), view)
        })
    }
}
