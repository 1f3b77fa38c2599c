//! A product whose rows each look up their segment, as tokens do their expert. Only the rows of one segment share an
//! operand, so the grid walks the segments, and each its own rows.

use super::find::Reuse;
use crate::call::Call;
use crate::tile::*;
use crate::transform::{Strategy, with};

pub const BY_SEGMENTS: Strategy = Strategy {
    name: "take the rows of a product by segments",
    because: None,
    find: |_, part| {
        with(by_segments(&part.call), |rewriter, call, part| {
            rewriter.then(call, part.job);
            Ok(())
        })
    },
};

fn by_segments(call: &Call) -> Option<Call> {
    let (kernel, (mut grid, body)) = (&call.kernel, nest(&call.kernel.body));
    (call.is_plain() && body.iter().any(|own| matches!(own, Statement::Reduce { .. }))).then_some(())?;
    let search = |value| match kernel.values[value].op {
        Op::SegmentOf { offsets, item } => Some((offsets, kernel.cast_coordinate(item)?)),
        _ => None,
    };
    let used = kernel.used_by(body);
    let found @ (offsets, rows) = used.iter().find_map(|&own| search(own))?;
    let Role::Segments { count, .. } = kernel.params[offsets].role else { unreachable!("it has segments") };
    grid.remove(grid.iter().position(|&over| over == rows)?);

    // One run lies before the segments, and one after.
    let mut own = call.clone();
    let axis = own.add_axis("runs", u32::try_from(call.length(count) + 2).ok()?);
    let run = own.add_loop("run", axis);
    let [owner, start, end] = own.kernel.build(|build| {
        let (number, count, all) =
            (build.coordinate(run), build.extent(count), build.extent(kernel.loops[rows].axis));
        let segment = number - 1;
        let end = number.le(count).select(build.element(offsets, number), all);
        [segment.lt(count).select(segment, NO_INDEX), build.element(offsets, segment), end].map(|own| own.id)
    });
    for value in used.into_iter().filter(|&own| search(own) == Some(found)) {
        own.kernel.values[value].op = Op::Cast(owner);
    }
    let span = Span { over: rows, range: Range::Data { start, end, typical: None } };
    grid.insert(0, run);
    own.kernel.body = nested(&grid, vec![Statement::For { span, body: body.to_vec() }]);
    Reuse::find(&own).is_ok_and(|reuse| reuse.rows == rows).then_some(own)
}
