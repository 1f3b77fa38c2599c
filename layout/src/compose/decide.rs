//! The exact decision for compositions in which something carries.

use alloc::boxed::Box;

use num_integer::Integer;
use smallvec::SmallVec;

use super::{CompositionError, Outer, Witness, overflow};
use crate::layout::Leaves;
use crate::{Layout, LayoutError, Leaf, Result};

/// A stretch of one leaf of the inner layout along which the composed offsets take equal steps.
struct Piece {
    /// Which leaf of the inner layout it was cut from.
    leaf: usize,
    extent: i64,
    /// One step, as an index of the inner layout.
    index_step: i64,
    /// One step, as an index of the outer layout.
    stride: i64,
    /// One step, as a composed offset.
    offset: i64,
}

type Short<T> = SmallVec<[T; 8]>;

/// The search has used up its budget.
struct Exhausted;

#[cold]
pub(super) fn decide(layout: &Layout, outer: &Outer, inner: &Layout, budget: i64) -> Result<Layout> {
    let refuse = |witness| {
        LayoutError::Composition(Box::new(CompositionError {
            outer: layout.clone(),
            inner: inner.clone(),
            witness,
        }))
    };
    let (mut pieces, mut index_step, mut steps_left, mut exhausted) = (Short::new(), 1, budget, false);
    for (leaf, &Leaf { extent, stride }) in inner.leaves().iter().enumerate() {
        if extent > 1 && stride < 0 && !outer.bounded().is_empty() {
            return Err(refuse(Witness::Negative { leaf, index: index_step }));
        }
        let (mut left, mut scale) = (extent, 1);
        while left > 1 {
            let offset = outer.at(stride * scale).try_into().map_err(|_| overflow(layout, inner))?;
            let Ok(run) = even_run(outer, Leaf::new(left, stride * scale), &mut steps_left) else {
                // Another leaf may still prove a refusal.
                exhausted = true;
                break;
            };
            if left % run != 0 {
                return Err(refuse(Witness::Uneven {
                    leaf,
                    index: index_step * scale * run,
                    run,
                    extent: left,
                }));
            }
            pieces.push(Piece {
                leaf,
                extent: run,
                index_step: index_step * scale,
                stride: stride * scale,
                offset,
            });
            (left, scale) = (left / run, scale * run);
        }
        index_step *= extent;
    }

    // The pieces are now the only candidate, and each is right on its own.
    match find_mismatch(outer, &pieces, budget) {
        Ok(Some(witness)) => Err(refuse(witness)),
        Ok(None) if !exhausted => inner
            .replace_leaves(|position, leaf, builder| {
                let cut = pieces.iter().filter(|piece| piece.leaf == position);
                let mut cut: Leaves = cut.map(|piece| Leaf::new(piece.extent, piece.offset)).collect();
                if cut.is_empty() {
                    cut.push(Leaf::new(1, outer.idle_stride(leaf.stride)));
                }
                builder.flat(&cut);
                Ok::<(), LayoutError>(())
            })?
            .finish(),
        _ => Err(LayoutError::Undecided { outer: Box::new(layout.clone()), inner: Box::new(inner.clone()) }),
    }
}

/// How many points of `walk` have evenly spaced offsets: the first `i` with `A(i * e) != i * A(e)`, or all.
fn even_run(outer: &Outer, walk: Leaf, steps_left: &mut i64) -> Result<i64, Exhausted> {
    let carrying = |&boundary: &i64| (walk.extent - 1) * (walk.stride % boundary) >= boundary;
    let boundaries: Short<i64> = outer.boundaries().filter(carrying).collect();
    let Some(&widest) = boundaries.last() else { return Ok(walk.extent) };
    // The carries repeat with this period, so a walk that is even for that long stays even.
    let last = (walk.extent - 1).min(widest / widest.gcd(&walk.stride));
    let step = outer.at(walk.stride);
    let mut point = 0;
    loop {
        let to_carry =
            |boundary: &i64| (boundary - point * walk.stride % boundary - 1) / (walk.stride % boundary) + 1;
        match boundaries.iter().map(to_carry).min() {
            Some(ahead) if ahead <= last - point => point += ahead,
            _ => return Ok(walk.extent),
        }
        if step.checked_mul(point.into()) != Some(outer.at(point * walk.stride)) {
            return Ok(point);
        }
        *steps_left -= 1;
        if *steps_left < 0 {
            return Err(Exhausted);
        }
    }
}

/// Looks for a coordinate at which the sum of the pieces is not the composed offset.
fn find_mismatch(outer: &Outer, pieces: &[Piece], budget: i64) -> Result<Option<Witness>, Exhausted> {
    let reach = |boundary: i64| pieces.iter().map(|p| (p.extent - 1) * (p.stride % boundary)).sum::<i64>();
    let Some(widest) = outer.boundaries().filter(|&boundary| reach(boundary) >= boundary).last() else {
        return Ok(None);
    };
    // Whole periods of a piece change neither side, so one period of each covers every case.
    let (pieces, periods): (Short<&Piece>, Short<i64>) = pieces
        .iter()
        .map(|piece| (piece, piece.extent.min(widest / widest.gcd(&piece.stride))))
        .filter(|&(_, period)| period > 1)
        .unzip();
    let check = |digit_of: &mut dyn FnMut(&Piece, i64) -> i64| {
        let (mut index, mut position, mut sum) = (0, 0, 0_i128);
        for (piece, &period) in pieces.iter().zip(&periods) {
            let digit = digit_of(piece, period);
            index += digit * piece.index_step;
            position += digit * piece.stride;
            sum += i128::from(digit) * i128::from(piece.offset);
        }
        let actual = outer.at(position);
        (actual != sum).then_some(Witness::Carry { index, actual, sum })
    };
    let check_point = |mut point: i64| {
        check(&mut |_, period| {
            let digit = point % period;
            point /= period;
            digit
        })
    };

    // The last point has every carry that can happen. It passes only if they cancel.
    if let Some(witness) = check(&mut |piece, _| piece.extent - 1) {
        return Ok(Some(witness));
    }
    let points: i64 = periods.iter().product();
    if points <= budget {
        return Ok((0..points).find_map(check_point));
    }
    // Too many to prove a layout right, but points spread by the golden ratio may still prove it wrong.
    let spread =
        |n: i64| ((u128::from((n as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)) * points as u128) >> 64) as i64;
    (0..budget / 64).map(spread).find_map(check_point).map(Some).ok_or(Exhausted)
}
