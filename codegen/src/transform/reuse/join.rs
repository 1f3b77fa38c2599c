//! Giving a product one loop for each of its sides, and one for its depth.

use crate::arena::Id;
use crate::call::Call;
use crate::tile::*;

/// A loop of this length fills its tiles well enough by itself. Shorter ones on one side are walked as one.
const LONG_SIDE: u64 = 512;
/// Where the inner of two reduced loops is whole blocks of this length, they keep their vectors when walked as one.
const BLOCK: u32 = 16;

impl Call {
    /// Makes one reduction of those that nest directly around one of the `depths`, as over channels and taps, unless the
    /// innermost is long and ragged.
    pub(super) fn join_depths(&mut self, body: &mut [Statement], depths: LoopSet) -> Option<()> {
        for statement in body {
            let (mut loops, mut inner) = (Vec::new(), &*statement);
            while let Some(next) = self.only_item(inner) {
                loops.push(inner.blocks()[0].0.over);
                inner = next;
            }
            if let (Statement::Reduce { parts, .. }, false) = (inner, loops.is_empty()) {
                let (part, over) = (parts[0].clone(), parts[0].span.over);
                let is_blocked = |&over: &Id<Loop>| self.has_blocks(over);
                loops.push(over);
                // Channels go inside short taps, where the order is free.
                if let Statement::Reduce { monoid, .. } = *statement
                    && self.kernel.monoids[monoid].commutative
                    && self.loop_extent(over) < BLOCK.into()
                    && let Some(position) = loops.iter().rposition(is_blocked)
                {
                    loops[position..].rotate_left(1);
                }
                if depths.contains(over)
                    && (loops.last().is_some_and(is_blocked) || self.loop_extent(over) < 4 * u64::from(BLOCK))
                    && (1..=u32::MAX.into()).contains(&self.steps(&loops))
                {
                    let flat = self.join_loops(&loops)?;
                    let Statement::Reduce { parts, .. } = statement else { unreachable!("it has an item") };
                    parts[0] = Sequence { span: Span::whole(flat), ..part };
                }
            }
            statement.blocks_mut().into_iter().try_for_each(|block| self.join_depths(block, depths))?;
        }
        Some(())
    }

    fn has_blocks(&self, over: Id<Loop>) -> bool {
        self.loop_extent(over).is_multiple_of(BLOCK.into())
    }

    /// One loop that takes the steps of `loops`, in row-major order.
    pub(super) fn join_loops(&mut self, loops: &[Id<Loop>]) -> Option<Id<Loop>> {
        match *loops {
            [only] => Some(only),
            [.., last] if self.has_blocks(last) => self.flatten_blocks(loops),
            _ => self.flatten(loops).ok(),
        }
    }

    /// The reduction whose totals are the items of `statement`, if they have one monoid and whole axes.
    fn only_item<'s>(&self, statement: &'s Statement) -> Option<&'s Statement> {
        let Statement::Reduce { monoid, parts, .. } = statement else { return None };
        let (outer, kernel) = (&parts[0], &self.kernel);
        let [only @ Statement::Reduce { monoid: same, parts: inner, results, .. }] = &outer.body[..] else {
            return None;
        };
        let builtin = kernel.monoids[*monoid].builtin;
        ((monoid == same || (builtin.is_some() && builtin == kernel.monoids[*same].builtin))
            && outer.items.iter().map(|&item| kernel.uncast(item)).eq(results.iter().copied())
            && [outer.span.range, inner[0].span.range] == [Range::Whole; 2]
            && inner[0].guard == outer.guard)
            .then_some(only)
    }

    /// One loop for `loops`, of which the last is whole blocks. Its coordinate is a block's start plus a place in that.
    fn flatten_blocks(&mut self, loops: &[Id<Loop>]) -> Option<Id<Loop>> {
        let (&inner, outer) = loops.split_last().expect("there are several");
        let Loop { axis: length, coordinate, .. } = self.kernel.loops[inner];
        let flat = self.add_product_loop(loops).ok()?;
        let [rest, position] = self.kernel.build(|build| {
            let (step, blocks) = (build.coordinate(flat), build.extent(length) / BLOCK);
            [step / BLOCK / blocks, step / BLOCK % blocks * BLOCK + step % BLOCK].map(|own| own.id)
        });
        self.kernel.values[coordinate].op = Op::Cast(position);
        self.kernel.substitute_steps(outer, rest);
        Some(flat)
    }

    /// Whether `position` is that of a loop which [`Self::flatten_blocks`] has made the innermost of `flat`.
    pub(super) fn walks_blocks(&self, position: Id<Value>, flat: Id<Loop>) -> bool {
        let kernel = &self.kernel;
        Polynomial::of(kernel, position, Reading::Low)
            .varying()
            .iter()
            .any(|term| term.coefficient == 1 && term.wrapped_loop(kernel) == Some((flat, BLOCK)))
    }

    /// The one loop that stands for `side`.
    pub(super) fn one_loop(&mut self, side: LoopSet) -> Option<Id<Loop>> {
        let (grid, body) = nest(&self.kernel.body);
        let inner =
            self.all_spans().into_iter().rfind(|span| side.contains(span.over) && !grid.contains(&span.over));
        let (joined, rest): (Vec<_>, Vec<_>) = grid.iter().partition(|&&over| side.contains(over));
        let longest = joined.iter().copied().max_by_key(|&over| self.loop_extent(over));
        let is_enough = |&over: &Id<Loop>| joined.len() == 1 || self.loop_extent(over) >= LONG_SIDE;
        if let Some(over) = inner.map(|span| span.over).or(longest.filter(is_enough)) {
            return Some(over);
        }
        let body = body.to_vec();
        let flat = self.flatten(&joined).ok().filter(|_| !joined.is_empty())?;
        self.kernel.body = nested(&[&rest[..], &[flat]].concat(), body);
        Some(flat)
    }
}

impl Kernel {
    /// Takes into the grid the loops over whole axes that are all that a loop over a range holds.
    pub(super) fn widen_grid(&mut self) {
        if let (grid, [Statement::For { span, body }]) = nest(&self.body) {
            let (inner, body) = nest(body);
            self.body = nested(
                &[grid, inner].concat(),
                vec![Statement::For { span: span.clone(), body: body.to_vec() }],
            );
        }
    }
}
