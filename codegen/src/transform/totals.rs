//! A reduction of the very items that a scan beside it combines, such as the count of a compaction, is that scan's end.

use rustc_hash::FxHashSet;

use super::{Part, Strategy, with};
use crate::arena::Id;
use crate::call::Call;
use crate::tile::*;

/// A shorter loop is read again from the cache.
const LEAST_ITEMS: u64 = 4096;

pub const FROM_SCAN: Strategy = Strategy {
    name: "take a total from the end of its scan",
    because: None,
    find: |_, part| {
        with(twins(&part.call), |rewriter, Twins { results, mut stores, mut scan }, mut part: Part| {
            let (kernel, over) = (&mut part.call.kernel, scan.sequence.span.over);
            let axis = kernel.loops[over].axis;
            let is_last = kernel.build(|build| build.coordinate(over).equals(build.extent(axis) - 1).id);
            let totals = match scan.exclusive {
                true => kernel.combine(scan.monoid, &scan.results, &scan.sequence.items, is_last),
                false => scan.results.clone(),
            };
            results
                .iter()
                .zip(totals)
                .for_each(|(&result, total)| kernel.values[result].op = Op::Cast(total));
            for statement in &mut stores {
                let Statement::Store { access, .. } = statement else { unreachable!("they are stores") };
                access.guard = Some(is_last);
            }
            scan.body.extend(stores);
            *innermost(&mut kernel.body) = vec![Statement::Scan(scan)];
            rewriter.parts.push(part);
            Ok(())
        })
    },
};

/// A scan, the results of a reduction like it, and the stores that are all that uses those.
struct Twins {
    results: Vec<Id<Value>>,
    stores: Vec<Statement>,
    scan: Scan,
}

fn twins(call: &Call) -> Option<Twins> {
    let (kernel, (rows, block)) = (&call.kernel, nest(&call.kernel.body));
    let (stores, loops): (Vec<_>, Vec<_>) =
        block.iter().partition(|own| matches!(own, Statement::Store { .. }));
    let ([Statement::Reduce { monoid, parts, results, .. }, Statement::Scan(scan)]
    | [Statement::Scan(scan), Statement::Reduce { monoid, parts, results, .. }]) = loops[..]
    else {
        return None;
    };
    let [part] = &parts[..] else { return None };
    let sequences = [part, &scan.sequence];
    let [own, other] = sequences.map(|sequence| &kernel.loops[sequence.span.over]);
    let mut same = Same { kernel, known: FxHashSet::from_iter([[own.coordinate, other.coordinate]]) };
    let builtin = kernel.monoids[*monoid].builtin;
    let is_twin = kernel.schedule.is_none()
        && sequences
            .iter()
            .all(|own| own.span.range == Range::Whole && own.body.is_empty() && own.guard.is_none())
        && (own.axis, own.reversed, other.reversed) == (other.axis, false, false)
        && call.length(own.axis) >= LEAST_ITEMS
        && builtin.is_some()
        && builtin == kernel.monoids[scan.monoid].builtin
        && scan.start == kernel.monoids[scan.monoid].identity
        && same.values(part.items[0], scan.sequence.items[0]);
    is_twin.then_some(())?;

    // The stores now run at every step, under a guard. So they must have nothing to report, and nothing to disturb.
    let (stores, uses, grid) =
        (Vec::from_iter(stores.into_iter().cloned()), kernel.uses(), kernel.coordinates(&rows));
    let is_plain = |access: &Access| {
        access.guard.is_none()
            && access.subscripts.iter().all(|subscript| grid.contains(&subscript.value))
            && uses.iter().filter(|usage| usage.access.param == access.param).count() == 1
    };
    let can_move = stores.iter().flat_map(Statement::written).all(is_plain)
        && kernel
            .used_by(&stores)
            .iter()
            .all(|&own| !matches!(kernel.values[own].op, Op::Load(_) | Op::Position { .. }))
        && kernel.used_by(&[Statement::Scan(scan.clone())]).iter().all(|value| !results.contains(value));
    can_move.then(|| Twins { results: results.clone(), stores, scan: scan.clone() })
}

/// Pairs of values that are computed alike.
struct Same<'k> {
    kernel: &'k Kernel,
    known: FxHashSet<[Id<Value>; 2]>,
}

impl Same<'_> {
    fn values(&mut self, a: Id<Value>, b: Id<Value>) -> bool {
        // A stack of our own, because unrolled loops make long chains.
        let mut pending = vec![[a, b]];
        while let Some(pair @ [a, b]) = pending.pop() {
            if a == b || !self.known.insert(pair) {
                continue;
            }
            let [mut own, mut other] = pair.map(|value| self.kernel.values[value].op.clone());
            pending.extend(own.operands().into_iter().zip(other.operands()).map(<[_; 2]>::from));
            [&mut own, &mut other].into_iter().for_each(|op| op.edit_operands(&mut |operand| *operand = a));
            if own != other || own == Op::Result || self.kernel.dtype(a) != self.kernel.dtype(b) {
                return false;
            }
        }
        true
    }
}
