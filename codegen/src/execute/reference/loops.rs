//! Taking the steps of a loop.

use super::Machine;
use super::program::Step;
use crate::call::{BadIndex, Indexed};
use crate::tile::{Iteration, Range, Span};

impl Machine<'_, '_> {
    fn coordinates(&self, span: &Span) -> impl Iterator<Item = u32> + use<> {
        let over = &self.call.kernel.loops[span.over];
        let (extent, reversed) = (u64::from(self.call.extent(over.axis)), over.reversed);
        let [start, end] = match (span.range, span.range.bounds()) {
            (_, Some(bounds)) => bounds.map(|bound| self.get(bound).bits()),
            (Range::Chunk { chunk, length }, _) => {
                let number = self.get(self.call.kernel.loops[chunk].coordinate).bits();
                [number, number + 1].map(|bound| bound * self.call.length(length))
            }
            _ => [0, extent],
        };
        let end = end.min(extent);
        let mirror = if span.range.bounds().is_some() { start + end } else { extent };
        (start..end).map(move |step| if reversed { mirror - 1 - step } else { step } as u32)
    }

    /// Each step could be another thread's, so only the one that takes the most turns is charged.
    pub(super) fn each(&mut self, span: &Span, mut body: impl FnMut(&mut Self)) {
        let (before, mut least) = (self.turns_left, self.turns_left);
        for coordinate in self.coordinates(span) {
            self.set(&[self.call.kernel.loops[span.over].coordinate], &[coordinate.into()]);
            body(self);
            least = least.min(std::mem::replace(&mut self.turns_left, before));
        }
        self.turns_left = least;
    }

    pub(super) fn iterate(&mut self, iteration: &Iteration, legs: &[Vec<Step>]) {
        let (Iteration { span, budget, .. }, outer) = (iteration, self.turns_left);
        let mut state = self.tuple(&iteration.initial);
        self.turns_left = budget.unwrap_or(outer);
        'steps: for coordinate in self.coordinates(span) {
            if matches!(self.bad_index, Some(BadIndex { of: Indexed::Turns(_), .. })) {
                break;
            }
            self.set(&[self.call.kernel.loops[span.over].coordinate], &[coordinate.into()]);
            self.set(&iteration.state, &state);
            for (leg, steps) in iteration.legs.iter().zip(legs) {
                self.block(steps);
                if self.holds(leg.ends) {
                    state = self.tuple(&leg.state);
                    if leg.ends.is_some() {
                        break 'steps;
                    }
                }
            }
            match self.turns_left.checked_sub(1) {
                Some(left) => self.turns_left = left,
                None => self.bad_index = Some(BadIndex { of: Indexed::Turns(Some(span.over)), index: 0 }),
            }
        }
        self.set(&iteration.results, &state);
        if budget.is_some() {
            self.turns_left = outer;
        }
    }
}
