//! Exact sets of bits, which stay small for strided views of any size.

use std::ops::Range;
use std::sync::Arc;

use cosize_codegen::call::reach;
use cosize_layout::Layout;
use num_integer::Integer;

/// Spans in order, none of them empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct BitSet(Vec<Span>);

/// All of a range, or those bits of it that a pattern has.
#[derive(Clone, Debug, PartialEq)]
struct Span {
    range: Range<i128>,
    pattern: Option<Pattern>,
}

/// The set `unit`, which lies in `0..period`, at `origin` and at every multiple of `period` from there.
#[derive(Clone, Debug, PartialEq)]
struct Pattern {
    origin: i128,
    period: i128,
    unit: Arc<BitSet>,
}

/// Whether a bit is in the result, given whether it is in each operand. A bit that is in neither never is.
type Rule = fn(bool, bool) -> bool;

impl Span {
    fn moved(&self, by: i128) -> Self {
        let pattern = self.pattern.clone().map(|pattern| Pattern { origin: pattern.origin + by, ..pattern });
        Self { range: self.range.start + by..self.range.end + by, pattern }
    }

    fn period(&self) -> i128 {
        self.pattern.as_ref().map_or(1, |pattern| pattern.period)
    }

    /// What it has of `window`, which lies in its range. If `unrolled`, each period is written out.
    fn part(&self, window: &Range<i128>, unrolled: bool) -> Vec<Span> {
        let Some(Pattern { origin, period, unit }) = self.pattern.as_ref().filter(|_| unrolled) else {
            return vec![Span { range: window.clone(), pattern: self.pattern.clone() }];
        };
        let first = window.start - (window.start - origin).rem_euclid(*period);
        let starts = std::iter::successors(Some(first), |start| Some(start + period));
        let starts = starts.take_while(|start| *start < window.end);
        let spans = starts.flat_map(|start| unit.0.iter().map(move |span| span.moved(start)));
        let clip = |span: Span| Span {
            range: span.range.start.max(window.start)..span.range.end.min(window.end),
            ..span
        };
        spans.map(clip).filter(|span| !span.range.is_empty()).collect()
    }
}

impl BitSet {
    /// The bits of the elements, of `size` bits each, of a view.
    pub fn of(offset: i64, layout: &Layout, size: u32) -> Self {
        if layout.size() == 0 {
            return Self::default();
        }
        let size = i128::from(size);
        let leaves = layout.leaves().iter().filter(|leaf| leaf.extent > 1 && leaf.stride != 0);
        let mut steps: Vec<_> =
            leaves.map(|leaf| (i128::from(leaf.stride).abs() * size, leaf.extent.into())).collect();
        steps.sort_unstable();
        let element = Self(vec![Span { range: 0..size, pattern: None }]);
        let set = steps.into_iter().fold(element, |set, (stride, count)| set.repeated(stride, count));
        set.moved(reach(offset, layout).start * size)
    }

    /// The union of `count` copies, `stride` apart, of a set that starts at 0.
    fn repeated(self, stride: i128, count: i128) -> Self {
        let end = self.0.last().map_or(0, |span| span.range.end);
        if count == 1 {
            self
        } else if end > stride {
            // The copies interleave. Two runs of them that may overlap make up the whole.
            let half = self.repeated(stride, count - count / 2);
            half.union(&half.moved(count / 2 * stride))
        } else {
            let pattern = Some(Pattern { origin: 0, period: stride, unit: Arc::new(self) });
            Self(vec![Span { range: 0..(count - 1) * stride + end, pattern }]).union(&Self::default())
        }
    }

    fn moved(&self, by: i128) -> Self {
        Self(self.0.iter().map(|span| span.moved(by)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn meets(&self, other: &Self) -> bool {
        !self.combined(other, |a, b| a && b).is_empty()
    }

    pub fn union(&self, other: &Self) -> Self {
        self.combined(other, |a, b| a || b)
    }

    pub fn without(&self, other: &Self) -> Self {
        self.combined(other, |a, b| a && !b)
    }

    fn combined(&self, other: &Self, rule: Rule) -> Self {
        let mut result = Self::default();
        result.add_all([&self.0, &other.0], rule);
        result
    }

    /// Cuts the operands wherever a span of either starts or ends, and adds each window between two cuts.
    fn add_all(&mut self, mut operands: [&[Span]; 2], rule: Rule) {
        let mut start = i128::MIN;
        loop {
            let next = operands.map(<[Span]>::first);
            let cut = |span: &&Span| if span.range.start > start { span.range.start } else { span.range.end };
            let Some(end) = next.iter().flatten().map(cut).min() else { return };
            self.add(start..end, next.map(|span| span.filter(|span| span.range.start <= start)), rule);
            start = end;
            operands = operands
                .map(|spans| &spans[spans.first().is_some_and(|span| span.range.end == end).into()..]);
        }
    }

    /// Adds a window that lies wholly in each of these spans.
    fn add(&mut self, window: Range<i128>, spans: [Option<&Span>; 2], rule: Rule) {
        let [has_a, has_b] = spans.map(|span| span.is_some());
        if !(rule(has_a, has_b) || rule(has_a, false) || rule(false, has_b)) {
            return;
        }
        let periods = spans.map(|span| span.map_or(1, Span::period));
        let (longest, period) = (periods[0].max(periods[1]), periods[0].lcm(&periods[1]));
        let add_unrolled = |set: &mut Self, window: &Range<i128>| {
            let [a, b] =
                spans.map(|span| span.map_or(Vec::new(), |span| span.part(window, span.period() == longest)));
            set.add_all([&a, &b], rule);
        };
        if spans.iter().flatten().all(|span| span.pattern.is_none()) {
            if rule(has_a, has_b) {
                self.push(Span { range: window, pattern: None });
            }
        } else if window.end - window.start <= period {
            add_unrolled(self, &window);
        } else {
            // The result repeats too, so one period of it is enough.
            let (origin, mut unit) = (window.start, Self::default());
            add_unrolled(&mut unit, &(origin..origin + period));
            match &unit.0[..] {
                [] => {}
                [Span { range, pattern: None }] if range.end - range.start == period => {
                    self.push(Span { range: window, pattern: None })
                }
                _ => {
                    let pattern = Some(Pattern { origin, period, unit: Arc::new(unit.moved(-origin)) });
                    self.push(Span { range: window, pattern })
                }
            }
        }
    }

    fn push(&mut self, span: Span) {
        match self.0.last_mut() {
            Some(last) if last.range.end == span.range.start && last.pattern == span.pattern => {
                last.range.end = span.range.end
            }
            _ => self.0.push(span),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use cosize_layout::Leaf;

    use super::*;

    fn has(set: &BitSet, bit: i128) -> bool {
        let in_pattern =
            |pattern: &Pattern| has(&pattern.unit, (bit - pattern.origin).rem_euclid(pattern.period));
        set.0.iter().any(|span| span.range.contains(&bit) && span.pattern.as_ref().is_none_or(in_pattern))
    }

    fn random_view(random: &mut fastrand::Rng) -> (BitSet, BTreeSet<i128>) {
        let leaves = (0..random.usize(1..4)).map(|_| Leaf::new(random.i64(1..7), random.i64(-9..10)));
        let layout = Layout::from_leaves(leaves).unwrap();
        let (offset, size) = (random.i64(0..12) - reach(0, &layout).start as i64, 1 << random.u32(0..2));
        let starts = layout.offsets().map(|element| i128::from((offset + element) * i64::from(size)));
        (
            BitSet::of(offset, &layout, size),
            starts.flat_map(|start| start..start + i128::from(size)).collect(),
        )
    }

    #[test]
    fn sets_agree_with_lists_of_their_bits() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (mut set, mut bits) = random_view(&mut random);
            for _ in 0..6 {
                let (other, others) = random_view(&mut random);
                assert_eq!(set.meets(&other), !bits.is_disjoint(&others));
                (set, bits) = match random.u8(0..3) {
                    0 => (set.union(&other), &bits | &others),
                    _ => (set.without(&other), &bits - &others),
                };
                assert_eq!((-2..320).filter(|&bit| has(&set, bit)).collect::<BTreeSet<_>>(), bits);
                assert_eq!(set.is_empty(), bits.is_empty());
            }
        }
    }

    #[test]
    fn a_huge_matrix_is_emptied_column_by_column_in_a_few_spans() {
        let (rows, columns) = (1 << 40, 100);
        let mut rest = BitSet::of(0, &Layout::new(rows * columns, 1).unwrap(), 4);
        for column in 0..columns {
            let column = BitSet::of(column, &Layout::new(rows, columns).unwrap(), 4);
            assert!(rest.meets(&column) && rest.0.len() <= 4, "{rest:?}");
            rest = rest.without(&column);
            assert!(!rest.meets(&column));
        }
        assert!(rest.is_empty());
    }
}
