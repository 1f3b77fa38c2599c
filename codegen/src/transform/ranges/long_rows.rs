//! Running the rows that have much work apart from the others.

use cosize_layout::Layout;

use super::work::work;
use super::{SKEW, WIDE, guess_lengths, set_lengths, uneven_spans};
use crate::arena::Id;
use crate::call::{Call, View};
use crate::dtype::Dtype;
use crate::error::PlanError;
use crate::pass::SharedBuffer;
use crate::schedule::auto;
use crate::tile::*;
use crate::transform::{Part, Rewriter};

/// The most flags that one workgroup looks through.
const MOST_FLAGS: u64 = 1024;
/// About the columns in a workgroup's tile.
const COLUMNS: u64 = 128;

pub(super) struct LongRows {
    rows: Vec<Id<Loop>>,
    /// The other loops of the nest.
    columns: Vec<Id<Loop>>,
    /// The most steps of a row that is not long.
    most: u32,
}

impl Rewriter<'_> {
    pub(super) fn long_rows(&self, call: &Call) -> Option<LongRows> {
        let (kernel, spans) = (&call.kernel, uneven_spans(&call.kernel.body));
        let (loops, block) = nest(&kernel.body);
        let is_skewed = |span: &Span| {
            call.longest_useful(span) > (SKEW * call.typical_length(span)).max(self.tuning.long_row.into())
        };
        (kernel.schedule.is_none() && spans.iter().any(is_skewed)).then_some(())?;
        let usual = spans.iter().map(|span| call.typical_length(span)).max()?;
        let most =
            (SKEW * usual).next_power_of_two().clamp(self.tuning.long_row.into(), 4 * u64::from(WIDE)) as u32;

        let mut skeleton = kernel.clone();
        let work = work(&mut skeleton, block, most)?;
        let mut roots = vec![work.steps];
        walk(&work.body, &mut |statement, _| roots.extend(statement.operands()));
        let used = skeleton.closure(roots);
        let (rows, columns): (Vec<_>, Vec<_>) =
            loops.into_iter().partition(|&over| used.contains(&kernel.loops[over].coordinate));
        // With many columns, even one row fills the device.
        let pays = call.steps(&columns) < self.tuning.busy_threads / 16
            && call.steps(&rows) <= call.largest_argument().clamp(1 << 20, 1 << 30);
        pays.then_some(LongRows { rows, columns, most })
    }

    pub(super) fn apart_by_length(&mut self, long: LongRows, part: Part) -> Result<(), PlanError> {
        let (Part { mut call, stage, .. }, rows) = (part, &long.rows);
        let shape = call.kernel.axes_of(rows);
        let flags =
            self.scratch.tensor(&mut call, "is_long", Dtype::U32, &shape, &mut SharedBuffer::default())?;
        let flag = Access::quiet(flags, call.kernel.coordinates(rows));

        let mut flagging = call.with_body(Vec::new());
        let kernel = &mut flagging.kernel;
        let mut work = work(kernel, nest(&call.kernel.body).1, long.most).expect("it applies");
        let is_long =
            kernel.build(|build| build.value(long.most).cast(Dtype::F32).lt(work.steps).cast(Dtype::U32).id);
        work.body.push(store(flag.clone(), is_long));
        kernel.body = nested(rows, work.body);
        leave_unchecked(kernel);
        guess_lengths(&mut flagging);
        self.then(flagging, "lengths of rows");

        let mut short = call.clone();
        guess_lengths(&mut short);
        let is_short = short.kernel.build(|build| build.load(flag).equals(0).id);
        let mut body = std::mem::take(&mut short.kernel.body);
        short.kernel.restrict(&mut body, is_short);
        short.kernel.body = body;
        self.parts.push(Part { call: short, job: "short rows", stage });

        let pass = self.on_long_rows(call, &long, flags);
        self.dispatch(pass, "long rows");
        Ok(())
    }

    /// The pass in which each workgroup goes through some of the `flags`, far apart, and runs each row that is flagged.
    fn on_long_rows(
        &self,
        mut call: Call,
        LongRows { rows, columns, .. }: &LongRows,
        flags: Id<Param>,
    ) -> Call {
        let innermost = innermost_ranges(&call.kernel.body);
        set_lengths(&mut call, |_, span| if innermost.contains(&span.over) { WIDE.into() } else { 1 });
        let block = nest(&call.kernel.body).1.to_vec();
        let mut one_row = call.with_body(nested(columns, block.clone()));
        for coordinate in call.kernel.coordinates(rows) {
            one_row.kernel.values[coordinate].op = Op::Literal(0.into());
        }
        auto::choose(&mut one_row, self.target, self.tuning);

        let count = call.steps(rows);
        let wanted = self.tuning.range_workgroups / call.steps(columns).div_ceil(COLUMNS);
        let workgroups = wanted.max(count.div_ceil(MOST_FLAGS)).min(count);
        let [all, slots, each] =
            [("rows", count), ("slots", workgroups), ("flags", count.div_ceil(workgroups))]
                .map(|(name, extent)| call.add_axis(name, extent as u32));
        let layout = Layout::row_major(&[count as i64]).expect("the rows fit 30 bits");
        let view = View { layout, ..call.operand(flags).view.clone() };
        let flags = call.add_tensor("is_long", Role::In, Dtype::U32, vec![all], view);
        let (slot, turn) = (call.add_loop("slot", slots), call.add_loop("long_row", each));

        let kernel = &mut call.kernel;
        let looking = kernel.new_loop(each, kernel.loops[innermost[0]].dim);
        let [from, after] = [(); 2].map(|()| kernel.value(Op::Result, Dtype::U32));
        let (item, zero, end) = kernel.build(|build| {
            let number = build.coordinate(looking);
            let is_long =
                build.element(flags, number * build.extent(slots) + build.coordinate(slot)).differs(0);
            (is_long.select(number, NO_INDEX).id, build.value(0).id, build.extent(each).id)
        });
        let from_there = |over, start| Span { over, range: Range::Data { start, end, typical: Some(1) } };
        let least = kernel.builtin_monoid(Builtin::Min, Dtype::U32.into());
        let sequence = Sequence::new(from_there(looking, from), Vec::new(), vec![item]);
        let (search, found) = kernel.reduction(least, sequence);
        let (is_done, row, next) = kernel.build(|build| {
            let found = build.value(found[0]);
            (
                found.equals(NO_INDEX).id,
                (found * build.extent(slots) + build.coordinate(slot)).id,
                (found + 1).id,
            )
        });
        rows.iter().for_each(|&over| kernel.loops[over].reversed = false);
        kernel.substitute_steps(rows, row);
        let legs = vec![
            Leg { body: vec![search], ends: Some(is_done), state: vec![from] },
            Leg { body: block, ends: None, state: vec![next] },
        ];
        let (state, initial, results, budget) =
            (vec![from], vec![zero], vec![after], Some(Iteration::MOST_BUDGET));
        let iteration = Iteration {
            span: from_there(turn, zero),
            state,
            initial,
            legs,
            results,
            budget,
            schedule: None,
            is_tiled: false,
        };
        kernel.body = nested(&[&[slot], &columns[..]].concat(), vec![Statement::Iterate(iteration)]);
        kernel.schedule = one_row.kernel.schedule;
        call
    }
}

/// Lets the subscripts of loads wrap, which spares their products 64 bits. The passes that follow report what is wrong.
fn leave_unchecked(kernel: &mut Kernel) {
    for value in kernel.used_by(&kernel.body) {
        let Op::Load(mut access) = kernel.values[value].op.clone() else { continue };
        for subscript in &mut access.subscripts {
            if kernel.dtype(subscript.value).size() == 8 {
                let value = kernel.convert(kernel.short_of_overflow(*subscript), Dtype::U32);
                *subscript = Subscript { value, reports: false };
            }
        }
        kernel.values[value].op = Op::Load(access);
    }
}

/// The uneven ranges that hold no other.
fn innermost_ranges(body: &[Statement]) -> Vec<Id<Loop>> {
    let mut loops: Vec<_> = uneven_spans(body).iter().map(|span| span.over).collect();
    let all = loops.clone();
    walk(body, &mut |statement, spans| {
        if statement.blocks().iter().any(|(span, _)| all.contains(&span.over)) {
            loops.retain(|&over| spans.iter().all(|span| span.over != over));
        }
    });
    loops
}
