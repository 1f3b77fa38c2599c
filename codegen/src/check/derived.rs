//! The rules for a call that the planner has made: the same form, types, nesting and layouts as a user's kernel.
//!
//! Races are not looked for. A derived store may rest on what the planner knows of its data, such as sorted keys.

use super::form::{self, Author};
use super::{nesting, schedules, typing};
use crate::arena::{Arena, Id};
use crate::call::{Bytes, COORDINATES, Call, reach};
use crate::dtype::Dtype;
use crate::tile::*;

/// Says which rule `call` breaks, if any. `buffers` are those of the whole plan.
pub(crate) fn verify(call: &Call, buffers: &[Bytes]) -> Result<(), String> {
    if call.kernel.is_built_in() {
        return Ok(());
    }
    let mut parts = 1;
    walk(&call.kernel.body, &mut |statement, _| {
        if let Statement::Reduce { parts: own, .. } = statement {
            parts = parts.max(own.len());
        }
    });
    for part in 0..parts {
        let kernel = normalised(&call.kernel, part);
        let formed = form::structure(&kernel, Author::Planner).and_then(|_| typing::check(&kernel));
        let mut errors = formed.and_then(|()| nesting::check(&kernel)).map_err(|error| error.to_string())?;
        schedules::fit_together(&kernel, &mut errors);
        errors.first().map_or(Ok(()), |error| Err(error.to_string()))?;
    }
    call.tensors_in_use().into_iter().try_for_each(|param| view(call, param, buffers))
}

/// `kernel` as the front end would leave it: with this `part` of each reduction, operands first, and nothing unused.
/// Its types are concrete, as those of scratch are.
fn normalised(original: &Kernel, part: usize) -> Kernel {
    let (mut kernel, mut running) = (original.clone(), LoopSet::default());
    edit(&mut kernel.body, &mut |statement| {
        if let Statement::Reduce { parts, .. } = statement
            && !parts.is_empty()
        {
            *parts = vec![parts.swap_remove(part.min(parts.len() - 1))];
        }
        running = running.union(statement.blocks().iter().map(|(span, _)| span.over).collect());
    });
    for over in kernel.loops.ids().filter(|&over| !running.contains(over)) {
        // The planner substitutes for the coordinate of a loop that it drops.
        if kernel.values[kernel.loops[over].coordinate].op != Op::Coordinate(over) {
            kernel.loops[over].coordinate = kernel.value(Op::Coordinate(over), Dtype::U32);
        }
    }
    for param in kernel.params.ids() {
        kernel.params[param].ty = kernel.stored(param).into();
    }

    let (used, mut moved) = (kernel.used(), vec![Id::new(0); kernel.values.len()]);
    used.iter().enumerate().for_each(|(new, old)| moved[old.index()] = Id::new(new));
    let mut values = Arena::default();
    for old in used {
        let mut value = Value { ty: kernel.dtype(old).into(), ..kernel.values[old].clone() };
        value.op.edit_operands(&mut |operand| *operand = moved[operand.index()]);
        values.push(value);
    }
    kernel.edit_roots(&mut |root| *root = moved[root.index()]);
    Kernel { values, ..kernel }
}

/// The view of `param` has every position of its axes, and lies in its buffer.
fn view(call: &Call, param: Id<Param>, buffers: &[Bytes]) -> Result<(), String> {
    let (Param { name, shape, .. }, view) = (&call.kernel.params[param], &call.operand(param).view);
    let extents: Vec<_> = shape.iter().map(|&axis| call.length(axis)).collect();
    let sizes: Vec<_> = view.layout.modes().map(|mode| mode.size() as u64).collect();
    if sizes.len() < extents.len() || sizes.iter().zip(&extents).any(|(size, extent)| size < extent) {
        return Err(format!("`{name}` has the extents {extents:?}, but its view is {view}"));
    }
    let bytes = buffers.get(view.buffer).map_or(0, |bytes| bytes.0);
    let (reach, elements) = (reach(view.offset, &view.layout), call.kernel.stored(param).count_in(bytes));
    if view.buffer != COORDINATES && (reach.start < 0 || reach.end > elements.into()) {
        return Err(format!("`{name}` is {view}, but its buffer has {elements} elements"));
    }
    Ok(())
}
