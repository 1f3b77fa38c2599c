//! Answers by enumeration. They read a layout's leaves and use nothing else of the library.

use std::collections::BTreeSet;

use cosize_layout::{Layout, Leaf};

pub fn table(leaves: &[Leaf]) -> Vec<i64> {
    leaves.iter().fold(vec![0], |table, leaf| {
        (0..leaf.extent)
            .flat_map(|digit| table.iter().map(move |offset| offset + digit * leaf.stride))
            .collect()
    })
}

pub fn offsets(layout: &Layout) -> Vec<i64> {
    table(layout.leaves())
}

pub fn image(layout: &Layout) -> BTreeSet<i64> {
    offsets(layout).into_iter().collect()
}

pub fn is_one_to_one(layout: &Layout) -> bool {
    image(layout).len() == offsets(layout).len()
}

/// The offset of an index, with the last leaf unbounded.
pub fn at(leaves: &[Leaf], index: i64) -> i64 {
    match leaves {
        [] => 0,
        [last] => index * last.stride,
        [first, rest @ ..] => index % first.extent * first.stride + at(rest, index / first.extent),
    }
}

/// Whether some layout has these offsets, by trying every extent for its first leaf.
fn is_layout(offsets: &[i64]) -> bool {
    offsets.len() == 1
        || (2..=offsets.len()).filter(|&extent| offsets.len().is_multiple_of(extent)).any(|extent| {
            let rest: Vec<i64> = offsets.iter().copied().step_by(extent).collect();
            (0..offsets.len()).all(|i| offsets[i] == rest[i / extent] + (i % extent) as i64 * offsets[1])
                && is_layout(&rest)
        })
}

/// The offsets of `outer` after `inner`, if a layout that refines the shape of `inner` has them.
pub fn composition(outer: &[Leaf], inner: &[Leaf]) -> Option<Vec<i64>> {
    let after =
        |leaves: &[Leaf]| -> Vec<i64> { table(leaves).into_iter().map(|index| at(outer, index)).collect() };
    let mut sums = vec![0];
    for &leaf in inner {
        let along = Some(after(&[leaf])).filter(|along| is_layout(along))?;
        sums = along.iter().flat_map(|step| sums.iter().map(move |sum| sum + step)).collect();
    }
    Some(sums).filter(|sums| *sums == after(inner))
}
