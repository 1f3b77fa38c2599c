//! Taking a kernel apart into passes of one job each, for when one workgroup's share of it is too long, or a merge
//! in it needs passes of its own. The results of reductions and scans go through scratch.

use super::Rewriter;
use super::{Part, Stage, Strategy};
use crate::arena::Id;
use crate::call::Call;
use crate::error::PlanError;
use crate::pass::SharedBuffer;
use crate::pass::atomic_element;
use crate::scalar::Binary;
use crate::tile::*;

pub const AROUND_MERGES: Strategy = Strategy {
    name: "give each merge its own passes",
    applies: |rewriter, part| !rewriter.merges_are_atomic(&part.call),
    rewrite: |rewriter, part| match part.stage {
        Stage::Piece => Err(PlanError::Arrangement(
            "only integer and bool merges can run under two loops over one segment",
        )),
        _ => rewriter.fission(part.call),
    },
};

pub const SEVERAL_LONG_LOOPS: Strategy = Strategy {
    name: "give each long loop its own passes",
    // It reads the data more often, so the device must be nearly idle to be worth it.
    applies: |rewriter, Part { call, stage, .. }| {
        !matches!(stage, Stage::Piece) && (rewriter.long_segments(call) > 0 || rewriter.is_long(call, 4, 32))
    },
    rewrite: |rewriter, part| rewriter.fission(part.call),
};

/// Statements with no loop nested in them, and the loops that they run in.
struct Piece {
    spans: Vec<Span>,
    body: Vec<Statement>,
}

struct Fission<'p, 'q> {
    rewriter: &'p mut Rewriter<'q>,
    call: Call,
    dependencies: Dependencies,
    shared: SharedBuffer,
    pieces: Vec<Piece>,
}

impl Rewriter<'_> {
    /// Whether every merge can run where it stands. Two merges into one tensor cannot: they have an order.
    fn merges_are_atomic(&self, call: &Call) -> bool {
        let (mut targets, mut all) = (Vec::new(), true);
        walk(&call.kernel.body, &mut |statement, _| {
            if let Statement::Merge(merge) = statement {
                all &= atomic_element(&call.kernel, merge, self.target).is_some()
                    && !targets.contains(&merge.targets[0].param);
                targets.push(merge.targets[0].param);
            }
        });
        all
    }

    fn fission(&mut self, mut call: Call) -> Result<(), PlanError> {
        call.kernel.unschedule();
        let (dependencies, body) = (Dependencies::new(&call.kernel), std::mem::take(&mut call.kernel.body));
        let mut fission = Fission {
            rewriter: self,
            call,
            dependencies,
            shared: SharedBuffer::default(),
            pieces: Vec::new(),
        };
        fission.block(body, &[])?;
        let Fission { mut call, pieces, .. } = fission;
        for param in overwritten(&call, &pieces) {
            let copy = self.snapshot(&mut call, param)?;
            self.piece(copy);
        }
        pieces.into_iter().try_for_each(|piece| densify(call.clone(), piece).map(|call| self.piece(call)))
    }
}

impl Fission<'_, '_> {
    fn block(&mut self, body: Vec<Statement>, spans: &[Span]) -> Result<(), PlanError> {
        let within = |span: &Span| [spans, std::slice::from_ref(span)].concat();
        for statement in body {
            match statement {
                Statement::For { span, body } => self.block(body, &within(&span))?,
                Statement::Reduce { monoid, mut parts, results } => {
                    for part in &mut parts {
                        self.block(std::mem::take(&mut part.body), &within(&part.span))?;
                    }
                    let (Piece { spans, body: stores }, results) = self.save(&results, spans)?;
                    self.pieces.push(Piece {
                        spans,
                        body: [vec![Statement::Reduce { monoid, parts, results }], stores].concat(),
                    });
                }
                Statement::Scan(mut scan) => {
                    let inside = within(&scan.sequence.span);
                    self.block(std::mem::take(&mut scan.sequence.body), &inside)?;
                    let (Piece { mut spans, body: stores }, results) = self.save(&scan.results, &inside)?;
                    spans.pop();
                    let body = std::mem::replace(&mut scan.body, stores);
                    self.pieces.push(Piece { spans, body: vec![Statement::Scan(Scan { results, ..scan })] });
                    self.block(body, &inside)?;
                }
                write => match (self.pieces.last_mut(), &write) {
                    (Some(last), Statement::Store { .. })
                        if last.spans == spans && matches!(last.body[..], [Statement::Store { .. }, ..]) =>
                    {
                        last.body.push(write)
                    }
                    _ => self.pieces.push(Piece { spans: spans.to_vec(), body: vec![write] }),
                },
            }
        }
        Ok(())
    }

    /// Makes `results` loads from scratch. Gives the stores that fill it, and the new results that those store.
    fn save(&mut self, results: &[Id<Value>], spans: &[Span]) -> Result<(Piece, Vec<Id<Value>>), PlanError> {
        let loops = self.dependencies.of(results[0]);
        let spans: Vec<_> = spans.iter().filter(|span| loops.contains(span.over)).cloned().collect();
        // An item says which segment it is in.
        let is_implied = |over| {
            spans.iter().any(|span| matches!(span.range, Range::Segment { segment, .. } if segment == over))
        };
        let naming: Vec<_> = spans.iter().map(|span| span.over).filter(|&over| !is_implied(over)).collect();
        let (shape, positions) = (self.call.kernel.axes_of(&naming), self.call.kernel.coordinates(&naming));
        let saved =
            self.rewriter.scratch.tuple(&mut self.call, "saved", results, &shape, &mut self.shared)?;
        let kernel = &mut self.call.kernel;
        let fresh = kernel.results_like(results);
        for (&result, load) in results.iter().zip(saved.load(kernel, &positions)) {
            kernel.values[result].op = Op::Cast(load);
        }
        let stores = saved.store(kernel, &positions, &fresh);
        Ok((Piece { spans, body: stores }, fresh))
    }
}

/// The caller's tensors that one piece stores and a later one loads. Loads want the contents from before the launch.
fn overwritten(call: &Call, pieces: &[Piece]) -> Vec<Id<Param>> {
    let (mut stored, mut found) = (Vec::new(), Vec::new());
    for piece in pieces {
        for value in call.kernel.used_by(&piece.body) {
            if let Op::Load(Access { param, .. }) = call.kernel.values[value].op
                && stored.contains(&param)
                && !found.contains(&param)
            {
                found.push(param);
            }
        }
        walk(&piece.body, &mut |statement, _| {
            let is_users = |param: &Id<Param>| call.operand(*param).view.buffer < call.buffers.len();
            stored.extend(statement.written().iter().map(|access| access.param).filter(is_users));
        });
    }
    found
}

/// The pass for `piece`. A loop over segments and one over a segment's items become one loop over all the items,
/// each of which searches for its segment.
fn densify(mut call: Call, Piece { spans, mut body }: Piece) -> Result<Call, PlanError> {
    let is_ordered =
        matches!(&body[..], [Statement::Merge(merge)] if !call.kernel.monoids[merge.monoid].commutative);
    let (mut loops, mut ragged) = (Vec::new(), Vec::new());
    for span in spans {
        match span.range {
            Range::Whole => loops.push(span.over),
            Range::Segment { offsets, segment, .. } if loops.contains(&segment) => {
                if is_ordered && loops.last() != Some(&segment) {
                    return Err(PlanError::Arrangement(
                        "an ordered merge needs the loop over items directly inside the loop over their segments",
                    ));
                }
                let kernel = &mut call.kernel;
                let [owner, item] = [segment, span.over].map(|over| kernel.loops[over].coordinate);
                kernel.values[owner].op = Op::SegmentOf { offsets, item };
                let has_owner = kernel.with(owner, Binary::Ne, NO_INDEX);
                kernel.restrict(&mut body, has_owner);
                let place = loops.iter().position(|&over| over == segment).expect("it was matched above");
                loops[place] = span.over;
            }
            _ => ragged.push(span),
        }
    }
    let mut body = ragged.into_iter().rev().fold(body, |body, span| vec![Statement::For { span, body }]);
    // A second loop over one segment's items stays a loop.
    edit(&mut body, &mut |statement| {
        let span = match statement {
            Statement::For { span, .. } => span,
            Statement::Reduce { parts, .. } => &mut parts[0].span,
            _ => return,
        };
        if let Range::Segment { segment, start, end, .. } = span.range
            && !loops.contains(&segment)
        {
            span.range = Range::Between {
                start,
                end,
                typical: call.greatest_length(span).next_power_of_two().min(1 << 31) as u32,
            };
        }
    });
    call.kernel.body = nested(&loops, body);
    Ok(call)
}
