//! What a pass does, in numbers: its loops' lengths, its accesses and their strides.

use cosize_layout::{Layout, Leaf};

use super::Distribution;
use crate::arena::Id;
use crate::call::{COORDINATES, Call};
use crate::tile::{Access, Dependencies, Loop, Param, Range, Role, Span, Statement, Use, UseKind};

/// The bytes in the widest access.
pub const VECTOR_BYTES: u32 = 16;

impl Call {
    /// How `layout` distributes the tile of a call that has a schedule.
    pub(crate) fn distribute(&self, layout: &Layout) -> Distribution {
        let schedule = self.kernel.schedule.as_ref().expect("the call has a schedule");
        Distribution::new(&schedule.tile, layout).expect("checked and chosen layouts cover their tiles")
    }

    pub(crate) fn distribution(&self) -> Distribution {
        self.distribute(&self.kernel.schedule.as_ref().expect("the call has a schedule").threads)
    }

    /// The leaves of each mode of a tensor, as few as can be, and how many of the first ones the kernel fixes.
    pub(crate) fn leaves(&self, param: Id<Param>) -> Vec<(Vec<Leaf>, usize)> {
        let (layout, inner) = (&self.operand(param).view.layout, &self.kernel.params[param].inner);
        let modes =
            layout.modes().take(self.kernel.params[param].shape.len()).enumerate().map(|(position, mode)| {
                if layout.size() == 0 {
                    return (vec![Leaf::new(mode.size(), 0)], 0);
                }
                let wanted = inner.as_ref().and_then(|inner| {
                    if layout.rank() == 1 { Some(inner.clone()) } else { inner.mode(position).ok() }
                });
                let wanted = wanted.iter().flat_map(|mode| mode.leaves()).filter(|leaf| leaf.extent > 1);
                let mut leaves: Vec<_> =
                    mode.leaves().iter().copied().filter(|leaf| leaf.extent > 1).collect();
                let fixed = wanted.zip(&leaves).take_while(|(wanted, own)| wanted == own).count();
                let rest =
                    Layout::from_leaves(leaves.drain(fixed..)).expect("a part of a layout is one").coalesce();
                leaves.extend(rest.leaves().iter().filter(|leaf| leaf.extent > 1 || fixed == 0));
                (leaves, fixed)
            });
        modes.collect()
    }

    /// How far one step of `over` moves `access`, if it is one of its subscripts and moves it at all.
    pub(crate) fn step(&self, access: &Access, over: Id<Loop>) -> Option<(usize, i64)> {
        let mode = (0..access.subscripts.len())
            .find(|&mode| self.kernel.subscript_loop(access, mode) == Some(over))?;
        let leaf = self.leaves(access.param)[mode].0[0];
        (leaf.extent > 1 && leaf.stride != 0 && self.operand(access.param).view.buffer != COORDINATES)
            .then_some((mode, leaf.stride))
    }

    /// The loop along which `usage` goes through neighbouring elements, and the mode that it is the subscript of.
    pub(crate) fn unit_loop(&self, usage: &Use<'_>) -> Option<(Id<Loop>, usize)> {
        usage.loops.iter().find_map(|over| {
            self.step(usage.access, over)
                .filter(|(_, stride)| stride.abs() == 1)
                .map(|(mode, _)| (over, mode))
        })
    }

    /// The most elements that one access of `usage` could cover under some schedule: the largest vector that lies
    /// along its unit loop, cut to what divides the view's offset and its other strides.
    pub(crate) fn widest(&self, usage: &Use<'_>, dependencies: &Dependencies) -> u32 {
        let (access, kernel) = (usage.access, &self.kernel);
        let Some((over, mode)) = self.unit_loop(usage) else { return 1 };
        let others = access
            .subscripts
            .iter()
            .enumerate()
            .filter(|(other, _)| *other != mode)
            .map(|(_, subscript)| subscript.value);
        let is_aligned =
            !kernel.loops[over].reversed && self.spans(over).all(|span| span.range.bounds().is_none());
        let modes = self.leaves(access.param);
        let own = &modes[mode].0;
        if !is_aligned
            || own[0].stride != 1
            || dependencies.of_all(others).contains(over)
            || matches!(usage.kind, UseKind::Merge(_))
        {
            return 1;
        }
        let strides = modes
            .iter()
            .flat_map(|(leaves, _)| leaves)
            .filter(|leaf| !std::ptr::eq(*leaf, &own[0]) && leaf.extent > 1);
        // The end of the last leaf is an edge, which masks deal with. The end of an inner one is not.
        let inner_extent = if own.len() > 1 { own[0].extent } else { 0 };
        let most = i64::from(VECTOR_BYTES / kernel.stored(access.param).size());
        let multiples = strides
            .fold(most | inner_extent | self.operand(access.param).view.offset, |bits, leaf| {
                bits | leaf.stride
            });
        1 << multiples.trailing_zeros()
    }

    fn spans(&self, over: Id<Loop>) -> impl Iterator<Item = Span> {
        self.all_spans().into_iter().filter(move |span| span.over == over)
    }

    /// Every span of the kernel, outer ones first.
    pub(crate) fn all_spans(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        crate::tile::walk(&self.kernel.body, &mut |statement, _| {
            spans.extend(statement.blocks().iter().map(|(span, _)| (*span).clone()))
        });
        spans
    }

    pub(crate) fn loop_extent(&self, over: Id<Loop>) -> u64 {
        self.length(self.kernel.loops[over].axis)
    }

    /// The steps of all of `loops` together.
    pub(crate) fn steps(&self, loops: &[Id<Loop>]) -> u64 {
        loops.iter().fold(1, |steps, &over| steps.saturating_mul(self.loop_extent(over)))
    }

    /// How many steps `span` usually takes.
    pub(crate) fn typical_length(&self, span: &Span) -> u64 {
        match span.range {
            Range::Whole => self.loop_extent(span.over),
            Range::Chunk { length, .. } => self.extent(length).into(),
            Range::Between { typical, .. } => typical.into(),
            Range::Segment { offsets, .. } => {
                let Role::Segments { count, .. } = self.kernel.params[offsets].role else {
                    unreachable!("a segment has offsets")
                };
                self.loop_extent(span.over).div_ceil(self.extent(count).max(1).into())
            }
        }
    }

    /// How many steps `span` can take.
    pub(crate) fn greatest_length(&self, span: &Span) -> u64 {
        let whole = self.loop_extent(span.over);
        match span.range {
            Range::Segment { offsets, .. } => self.operand(offsets).longest.map_or(whole, u64::from),
            _ => self.typical_length(span),
        }
    }

    pub(crate) fn tile(&self, over: Id<Loop>, distribution: &Distribution) -> u64 {
        distribution.spread(self.kernel.loops[over].dim).extent().into()
    }

    /// The workgroups that `parallel` loops take.
    pub(crate) fn workgroups(&self, parallel: &[Id<Loop>], distribution: &Distribution) -> u64 {
        parallel.iter().fold(1, |count, &over| {
            count.saturating_mul(self.loop_extent(over).div_ceil(self.tile(over, distribution)))
        })
    }

    /// The most turns that one thread takes through the loops of `body`.
    pub(crate) fn turns(&self, body: &[Statement], distribution: &Distribution) -> u64 {
        let blocks = body.iter().flat_map(Statement::blocks).map(|(span, block)| {
            let own = self.greatest_length(span).div_ceil(self.tile(span.over, distribution));
            own.saturating_mul(self.turns(block, distribution).saturating_add(1))
        });
        blocks.fold(0, u64::saturating_add)
    }
}
