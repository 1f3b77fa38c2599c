//! Ranges from data, whose lengths may be anything from none to millions.
//!
//! A *row* is a step of the grid's loops that the ranges vary with. With few rows, each range is cut into parts for
//! many workgroups. With many, a first pass flags the rows that have much work. The kernel then runs twice: on the
//! other rows with few threads for each, and on the flagged ones with a workgroup for each.

mod long_rows;
mod work;

use super::{Part, Rewriter, Strategy, when, with};
use crate::arena::Id;
use crate::call::Call;
use crate::tile::*;

/// A range of this length keeps a workgroup busy.
const WIDE: u32 = 4096;
/// A part of a range is a multiple of this, so that a short range fills few workgroups.
const GRANULE: u32 = 256;
/// A range that cannot be this many times its usual length is even enough.
const SKEW: u64 = 8;

pub const SEGMENTS_AS_RANGES: Strategy = Strategy {
    name: "take segments as ranges",
    because: None,
    find: |_, part| {
        let (kernel, mut found) = (&part.call.kernel, [false; 2]);
        let sequential = kernel.sequential_loops();
        walk(&kernel.body, &mut |statement, spans| {
            for (span, _) in statement.blocks() {
                let is_segment = matches!(span.range, Range::Segment { .. });
                let is_in_turn = matches!(statement, Statement::Iterate(_) | Statement::Scan(_))
                    || spans.iter().any(|own| sequential.contains(own.over));
                found[0] |= is_segment;
                found[1] |= (is_segment && is_in_turn) || is_uneven(statement, span);
            }
        });
        when(found == [true; 2], |rewriter, mut part| {
            edit_spans(&mut part.call.kernel.body, &mut |span| {
                if let Range::Segment { start, end, .. } = span.range {
                    span.range = Range::Data { start, end, typical: None };
                }
            });
            rewriter.parts.push(part);
            Ok(())
        })
    },
};

pub const FEW_ROWS: Strategy = Strategy {
    name: "cut ranges into parts",
    because: Some("a few of them, which may be long, would leave the device idle"),
    find: |rewriter, Part { call, .. }| {
        let count = rewriter.parts_of_a_range(call)?;
        let cut = Vec::from_iter(
            nest(&call.kernel.body).1.iter().map(|statement| is_worth_cutting(call, statement)),
        );
        when(cut.contains(&true), move |rewriter, mut part| {
            let mut block = nest(&part.call.kernel.body).1.to_vec();
            for (statement, _) in block.iter_mut().zip(cut).filter(|(_, is_cut)| *is_cut) {
                *statement = in_parts(&mut part.call, statement.clone(), count, GRANULE);
            }
            *innermost(&mut part.call.kernel.body) = block;
            rewriter.parts.push(part);
            Ok(())
        })
    },
};

pub const LONG_ROWS: Strategy = Strategy {
    name: "give rows with long ranges a workgroup each",
    because: Some("their lengths come from data"),
    find: |rewriter, part| {
        with(rewriter.long_rows(&part.call), |rewriter, rows, part| rewriter.apart_by_length(rows, part))
    },
};

pub const GUESS_LENGTHS: Strategy = Strategy {
    name: "guess the lengths of ranges",
    because: None,
    find: |_, part| {
        when(!uneven_spans(&part.call.kernel.body).is_empty(), |rewriter, mut part| {
            guess_lengths(&mut part.call);
            rewriter.parts.push(part);
            Ok(())
        })
    },
};

/// Whether `span` of `statement` is a range that threads share, and that has not been planned for.
fn is_uneven(statement: &Statement, span: &Span) -> bool {
    matches!(span.range, Range::Data { typical: None, .. }) && !matches!(statement, Statement::Iterate(_))
}

fn uneven_spans(body: &[Statement]) -> Vec<Span> {
    let mut spans = Vec::new();
    walk(body, &mut |statement, _| {
        let own = statement.blocks().first().map(|(span, _)| (*span).clone());
        spans.extend(own.filter(|span| is_uneven(statement, span)));
    });
    spans
}

/// Says how long each uneven range of `call` is taken to be.
fn set_lengths(call: &mut Call, length: impl Fn(&Call, &Span) -> u64) {
    let spans = uneven_spans(&call.kernel.body);
    let lengths: Vec<(Id<Loop>, _)> = spans.iter().map(|span| (span.over, length(call, span))).collect();
    edit_spans(&mut call.kernel.body, &mut |span| {
        if let (Range::Data { typical, .. }, Some((_, length))) =
            (&mut span.range, lengths.iter().find(|(over, _)| *over == span.over))
        {
            *typical = Some((*length).min(WIDE.into()).next_power_of_two() as u32);
        }
    });
}

fn guess_lengths(call: &mut Call) {
    set_lengths(call, Call::typical_length);
}

fn is_worth_cutting(call: &Call, statement: &Statement) -> bool {
    matches!(statement, Statement::For { .. } | Statement::Reduce { .. })
        && statement
            .blocks()
            .iter()
            .all(|(span, _)| is_uneven(statement, span) && call.longest_useful(span) > WIDE.into())
}

impl Rewriter<'_> {
    /// How many parts give the device enough workgroups, if the grid does not. Under a written schedule, the grid must
    /// not decide how a reduction runs.
    fn parts_of_a_range(&self, call: &Call) -> Option<u32> {
        let rows = call.steps(&nest(&call.kernel.body).0);
        let count = (self.tuning.range_workgroups / rows.max(1)) as u32;
        (count > 1 && call.kernel.schedule.is_none()).then_some(count)
    }
}

/// Part number `part` of the range `whole`. Each but the last is a multiple of `granule`.
pub(super) fn part_of(
    kernel: &mut Kernel,
    whole: [Id<Value>; 2],
    part: Id<Loop>,
    granule: u32,
) -> [Id<Value>; 2] {
    let axis = kernel.loops[part].axis;
    kernel.build(|build| {
        let ([start, end], number) = (whole.map(|bound| build.value(bound)), build.coordinate(part));
        let length = end - start.min(end);
        // Parts of this many granules reach the end. Counted in granules, nothing wraps.
        let (each, all) = ((length.max(1) - 1) / granule / build.extent(axis) + 1, length / granule);
        [number, number + 1]
            .map(|bound| (start + (bound * each).le(all).select(bound * each * granule, length)).id)
    })
}

/// `statement`, as a loop over `count` parts of its range with a loop over each inside.
pub(super) fn in_parts(call: &mut Call, statement: Statement, count: u32, granule: u32) -> Statement {
    let whole = statement.blocks()[0].0.clone();
    let is_nested =
        statement.blocks().iter().any(|(_, block)| block.iter().any(|own| !own.blocks().is_empty()));
    let axis = call.add_axis("parts", count.min(call.longest_useful(&whole).div_ceil(granule.into()) as u32));
    let (part, kernel) = (call.add_loop("part", axis), &mut call.kernel);
    let [start, end] =
        part_of(kernel, whole.range.bounds().expect("the range comes from data"), part, granule);
    let typical = Some(if is_nested { GRANULE } else { WIDE });
    let span = Span { over: whole.over, range: Range::Data { start, end, typical } };
    match statement {
        Statement::For { body, .. } => nested(&[part], vec![Statement::For { span, body }]).remove(0),
        Statement::Reduce { monoid, mut parts, results, schedule } => {
            let (inner, items) = kernel.reduction(monoid, Sequence { span, ..parts.remove(0) });
            let parts = vec![Sequence::new(Span::whole(part), vec![inner], items)];
            Statement::Reduce { monoid, parts, results, schedule }
        }
        _ => unreachable!("it is worth cutting"),
    }
}
