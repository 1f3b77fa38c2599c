//! Sorts, selections and searches, against the standard library's stable sort.

mod contracts;
mod plans;
mod sizes;
mod views;

use std::cmp::Ordering;

use cosize::ops::Order;
use cosize_tests::Value;

const ORDERS: [Order; 2] = [Order::Ascending, Order::Descending];

/// NaN is the greatest, and the zeros tie.
pub fn compare(a: Value, b: Value) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.float().is_nan().cmp(&b.float().is_nan()))
}

/// Sorts `positions` by their `keys`.
fn sort_by_keys(positions: &mut [usize], keys: &[Value], order: Order) {
    positions.sort_by(|&a, &b| match order {
        Order::Ascending => compare(keys[a], keys[b]),
        Order::Descending => compare(keys[b], keys[a]),
    });
}

/// Where each of the sorted `keys` was.
pub fn origins(keys: &[Value], order: Order) -> Vec<usize> {
    let mut positions: Vec<_> = (0..keys.len()).collect();
    sort_by_keys(&mut positions, keys, order);
    positions
}
