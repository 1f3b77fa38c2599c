//! Taking a kernel apart into passes of one job each, for when one workgroup's share of it is too long, or a merge
//! in it needs passes of its own. The results of reductions and scans go through scratch.
//!
//! A result that varies with more axes than any argument has together is not saved: its reduction stays in each pass
//! that uses it. Only a merge that needs passes of its own has such a result saved, as it has its keys.

use super::merge::dense_loops;
use super::oversize::keep_writes_among;
use super::{Part, Rewriter, Stage, Strategy, when};
use crate::arena::Id;
use crate::call::Call;
use crate::error::PlanError;
use crate::pass::SharedBuffer;
use crate::pass::atomic_element;
use crate::scalar::Binary;
use crate::tile::*;

pub const AROUND_MERGES: Strategy = Strategy {
    name: "give each merge its own passes",
    because: Some("atomics cannot carry them all out where they stand"),
    find: |rewriter, Part { call, stage, .. }| {
        when(
            !rewriter.merges_are_atomic(&call.kernel, &call.kernel.body, matches!(stage, Stage::Piece)),
            |rewriter, part| match part.stage {
                Stage::Piece => Err(PlanError::Arrangement(
                    "a merge in a sequential loop, under two loops over one segment, or over a range whose end has no bound must be \
             one that atomics carry out, with one monoid for each tensor: `sum`, `min`, `max`, `and` or `or` of `u32` or \
             `i32`, or on a device with float atomics `merge_unordered(sum, ..)`; a range's end is bounded as in `lo..hi.min(K)`",
                )),
                _ => rewriter.fission(part.call),
            },
        )
    },
};

pub const SEVERAL_LONG_LOOPS: Strategy = Strategy {
    name: "give each long loop its own passes",
    because: Some("together they would take one thread too many turns"),
    // It reads the data more often, so the device must be nearly idle to be worth it.
    find: |rewriter, Part { call, stage, .. }| {
        when(
            !matches!(stage, Stage::Piece)
                && (rewriter.long_segments(call) > 0 || rewriter.is_long(call, 4, 32)),
            |rewriter, part| rewriter.fission(part.call),
        )
    },
};

/// The statements of one pass, and the loops that they run in.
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
    /// The reductions whose results are not saved, in program order, each with the loops around it.
    unsaved: Vec<(LoopSet, Statement)>,
}

impl Rewriter<'_> {
    /// Whether every merge can run where it stands. Two merges into one tensor have an order, unless they have one
    /// monoid. Even then each may do better in passes of its own, if they can be parted.
    fn merges_are_atomic(&self, kernel: &Kernel, body: &[Statement], is_inseparable: bool) -> bool {
        let (mut earlier, mut all) = (Vec::new(), true);
        walk(body, &mut |statement, _| {
            if let Statement::Merge(merge) = statement {
                let own = (merge.targets[0].param, kernel.monoids[merge.monoid].builtin);
                all &= atomic_element(kernel, merge, self.target).is_some()
                    && earlier
                        .iter()
                        .all(|other: &(_, _)| other.0 != own.0 || (is_inseparable && *other == own));
                earlier.push(own);
            }
        });
        all
    }

    fn fission(&mut self, mut call: Call) -> Result<(), PlanError> {
        let schedule = self.written(&call);
        call.kernel.unschedule();
        call.kernel.schedule = schedule;
        let (dependencies, body) = (Dependencies::new(&call.kernel), std::mem::take(&mut call.kernel.body));
        let mut fission = Fission {
            rewriter: self,
            call,
            dependencies,
            shared: SharedBuffer::default(),
            pieces: Vec::new(),
            unsaved: Vec::new(),
        };
        fission.block(body, &[])?;
        let Fission { mut call, mut pieces, unsaved, .. } = fission;
        pieces.iter_mut().for_each(|piece| piece.recompute(&call.kernel, &unsaved));
        for param in overwritten(&call, &pieces) {
            let copy = self.snapshot(&mut call, param)?;
            self.piece(copy);
        }
        pieces.into_iter().try_for_each(|piece| {
            let is_atomic = self.merges_are_atomic(&call.kernel, &piece.body, true);
            densify(call.clone(), piece, is_atomic).map(|call| self.piece(call))
        })
    }
}

impl Call {
    /// Whether some argument has all of `axes`, so that scratch over them grows no faster than that does.
    pub(super) fn has_argument_over(&self, axes: &[Id<Axis>]) -> bool {
        let count = |shape: &[Id<Axis>], axis| shape.iter().filter(|&own| own == axis).count();
        self.shapes().any(|shape| axes.iter().all(|axis| count(axes, axis) <= count(shape, axis)))
    }

    /// The elements of the argument that has the most.
    pub(crate) fn largest_argument(&self) -> u64 {
        self.shapes().map(|shape| self.elements(shape)).max().unwrap_or(1)
    }

    fn shapes(&self) -> impl Iterator<Item = &[Id<Axis>]> {
        self.kernel.params.iter().flat_map(|(_, param)| match &param.role {
            Role::Extent(axis) => vec![std::slice::from_ref(axis)],
            Role::Segments { count, items } => [count, items].map(std::slice::from_ref).into(),
            _ => vec![&param.shape[..]],
        })
    }

    fn elements(&self, shape: &[Id<Axis>]) -> u64 {
        shape.iter().fold(1, |size, &axis| size.saturating_mul(self.length(axis)))
    }
}

impl Piece {
    /// Adds those of the `unsaved` reductions that it uses, each inside the loops that it stood in.
    fn recompute(&mut self, kernel: &Kernel, unsaved: &[(LoopSet, Statement)]) {
        for (around, reduction) in unsaved.iter().rev() {
            let (used, mut is_there) = (kernel.used_by(&self.body), false);
            walk(&self.body, &mut |statement, _| is_there |= statement.results() == reduction.results());
            if !is_there && reduction.results().iter().any(|result| used.contains(result)) {
                let depth = self.spans.iter().take_while(|span| around.contains(span.over)).count();
                self.body = inside(self.spans.split_off(depth), std::mem::take(&mut self.body));
                self.body.insert(0, reduction.clone());
            }
        }
    }
}

fn inside(spans: Vec<Span>, body: Vec<Statement>) -> Vec<Statement> {
    spans.into_iter().rev().fold(body, |body, span| vec![Statement::For { span, body }])
}

impl Fission<'_, '_> {
    /// Makes pieces of `body`, and gives the reductions in it that are not saved.
    fn block(&mut self, body: Vec<Statement>, spans: &[Span]) -> Result<Vec<Statement>, PlanError> {
        let within = |span: &Span| [spans, std::slice::from_ref(span)].concat();
        let (mut unsaved, mut rest) = (Vec::new(), body.into_iter());
        while let Some(statement) = rest.next() {
            match statement {
                Statement::For { span, body } => _ = self.block(body, &within(&span))?,
                Statement::Reduce { monoid, mut parts, results, schedule } => {
                    for part in &mut parts {
                        part.body = self.block(std::mem::take(&mut part.body), &within(&part.span))?;
                    }
                    if !self.is_worth_saving(&results, spans)
                        && !self.is_scattered(&results, spans, rest.as_slice())
                    {
                        let reduction = Statement::Reduce { monoid, parts, results, schedule };
                        self.unsaved.push((spans.iter().map(|span| span.over).collect(), reduction.clone()));
                        unsaved.push(reduction);
                        continue;
                    }
                    let (Piece { spans, body: stores }, results) = self.save(&results, spans)?;
                    self.pieces.push(Piece {
                        spans,
                        body: [vec![Statement::Reduce { monoid, parts, results, schedule }], stores].concat(),
                    });
                }
                Statement::Scan(mut scan) => {
                    let inside = within(&scan.sequence.span);
                    scan.sequence.body = self.block(std::mem::take(&mut scan.sequence.body), &inside)?;
                    // Stores cost less than saving the results would, unless the scan is repeated for them.
                    let only_stores = scan.body.iter().all(|own| matches!(own, Statement::Store { .. }))
                        && self.varying(&scan.results, &inside).0 == inside;
                    if (only_stores || !self.is_worth_saving(&scan.results, &inside))
                        && self.rewriter.merges_are_atomic(&self.call.kernel, &scan.body, false)
                    {
                        self.pieces.push(Piece { spans: spans.to_vec(), body: vec![Statement::Scan(scan)] });
                        continue;
                    }
                    let (Piece { mut spans, body: stores }, results) = self.save(&scan.results, &inside)?;
                    spans.pop();
                    let body = std::mem::replace(&mut scan.body, stores);
                    self.pieces.push(Piece { spans, body: vec![Statement::Scan(Scan { results, ..scan })] });
                    self.block(body, &inside)?;
                }
                Statement::Iterate(iteration) => {
                    unsaved.extend(self.iteration(iteration, spans, rest.as_slice())?)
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
        Ok(unsaved)
    }

    /// An iteration is never taken apart. It is a piece if it writes or its results are saved, and is given back, without
    /// its writes, if they are not.
    fn iteration(
        &mut self,
        iteration: Iteration,
        spans: &[Span],
        rest: &[Statement],
    ) -> Result<Option<Statement>, PlanError> {
        let (results, whole) = (iteration.results.clone(), Statement::Iterate(iteration.clone()));
        let used = self.call.kernel.used_by(rest);
        // The items of an enclosing reduction may use them too.
        let is_used = !whole.writes() || results.iter().any(|result| used.contains(result));
        let is_saved = is_used
            && !results.is_empty()
            && (self.is_worth_saving(&results, spans) || self.is_scattered(&results, spans, rest));
        let mut quiet = vec![whole.clone()];
        keep_writes_among(&mut quiet, &mut |_| false);
        if !is_saved {
            self.pieces.extend(whole.writes().then(|| Piece { spans: spans.to_vec(), body: vec![whole] }));
            self.unsaved.push((spans.iter().map(|span| span.over).collect(), quiet[0].clone()));
            return Ok(quiet.pop());
        }
        let (saving, results) = self.save(&results, spans)?;
        let (writes, renamed) = (whole.writes(), Statement::Iterate(Iteration { results, ..iteration }));
        let mut body = vec![renamed.clone()];
        if writes && saving.spans != spans {
            self.pieces.push(Piece { spans: spans.to_vec(), body: vec![renamed] });
            keep_writes_among(&mut body, &mut |_| false);
        }
        self.pieces.push(Piece { spans: saving.spans, body: [body, saving.body].concat() });
        Ok(None)
    }

    /// Those of `spans` that `results` vary with, and the loops among them that say where a result is saved.
    fn varying(&self, results: &[Id<Value>], spans: &[Span]) -> (Vec<Span>, Vec<Id<Loop>>) {
        let loops = self.dependencies.of(results[0]);
        let spans: Vec<_> = spans.iter().filter(|span| loops.contains(span.over)).cloned().collect();
        // An item says which segment it is in, and takes its place.
        let mut naming = Vec::new();
        for span in &spans {
            let is_its =
                |own: &&mut _| matches!(span.range, Range::Segment { segment, .. } if segment == **own);
            match naming.iter_mut().find(is_its) {
                Some(segment) => *segment = span.over,
                None => naming.push(span.over),
            }
        }
        (spans, naming)
    }

    fn is_worth_saving(&self, results: &[Id<Value>], spans: &[Span]) -> bool {
        let (call, (spans, naming)) = (&self.call, self.varying(results, spans));
        if spans.iter().any(|span| matches!(span.range, Range::Data { .. })) {
            return false;
        }
        let shape = call.kernel.axes_of(&naming);
        // Under a written schedule, the extents of the grid must not decide how a reduction runs.
        let is_small = call.kernel.schedule.is_none() && call.elements(&shape) <= call.largest_argument();
        call.has_argument_over(&shape) || is_small || !self.rewriter.aims.spares_scratch
    }

    /// Whether a merge in `rest` uses `results`, and will be planned in a way that has no place for their reduction.
    fn is_scattered(&self, results: &[Id<Value>], spans: &[Span], rest: &[Statement]) -> bool {
        let (kernel, mut found) = (&self.call.kernel, false);
        walk(rest, &mut |statement, deeper| {
            let Statement::Merge(merge) = statement else { return };
            let is_reduction = deeper.is_empty()
                && spans.iter().all(|span| span.range == Range::Whole)
                && dense_loops(kernel, merge).is_some();
            found |= !is_reduction
                && atomic_element(kernel, merge, self.rewriter.target).is_none()
                && kernel.closure(statement.operands()).iter().any(|value| results.contains(value));
        });
        found
    }

    /// Makes `results` loads from scratch. Gives the stores that fill it, and the new results that those store.
    fn save(&mut self, results: &[Id<Value>], spans: &[Span]) -> Result<(Piece, Vec<Id<Value>>), PlanError> {
        let (spans, naming) = self.varying(results, spans);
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
/// each of which searches for its segment. Unless its merge `is_atomic`, a range from data becomes its whole axis.
fn densify(mut call: Call, Piece { spans, mut body }: Piece, is_atomic: bool) -> Result<Call, PlanError> {
    let is_ordered =
        matches!(&body[..], [Statement::Merge(merge)] if !call.kernel.monoids[merge.monoid].commutative);
    let (mut loops, mut ragged, mut around) = (Vec::new(), Vec::new(), None);
    for span in spans {
        match span.range {
            Range::Whole => loops.push(span.over),
            Range::Segment { offsets, segment, .. } if loops.contains(&segment) => {
                if is_ordered && (loops.last() != Some(&segment) || call.kernel.loops[span.over].reversed) {
                    return Err(PlanError::Arrangement(
                        "an ordered merge needs the loop over items to run forwards, directly inside the loop over their segments",
                    ));
                }
                let kernel = &mut call.kernel;
                let [owner, item] = [segment, span.over].map(|over| kernel.loops[over].coordinate);
                kernel.values[owner].op = Op::SegmentOf { offsets, item };
                let has_owner = kernel.with(owner, Binary::Ne, NO_INDEX);
                around = kernel.restrict_within(&mut body, around, has_owner);
                let place = loops.iter().position(|&over| over == segment).expect("it was matched above");
                loops[place] = span.over;
            }
            Range::Data { start, end, .. }
                if !is_atomic && ragged.is_empty() && call.loop_extent(span.over) < Range::ENDLESS.into() =>
            {
                let is_inside = call.kernel.is_between(span.over, [start, end]);
                around = call.kernel.restrict_within(&mut body, around, is_inside);
                loops.push(span.over);
            }
            _ => ragged.push(span),
        }
    }
    let mut body = inside(ragged, body);
    // A second loop over one segment's items stays a loop.
    edit_spans(&mut body, &mut |span| {
        if let Range::Segment { segment, start, end, .. } = span.range
            && !loops.contains(&segment)
        {
            span.range = Range::Data { start, end, typical: None };
        }
    });
    call.kernel.body = nested(&loops, body);
    Ok(call)
}
