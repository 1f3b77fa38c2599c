//! Kernels that write a whole row or run from what is along it.

use super::monoids::{Exponentials, add_exponentials, logarithm};
use crate::kernel;
use crate::launch::Definition;
use crate::ops::Reduction;

#[kernel]
pub fn softmax<T: Float, U: Float>(x: In<T, (R, K)>, out: Out<U, (R, K)>) {
    for r in grid(R) {
        let high = reduce(max, K, |k| x[(r, k)] as U::Acc);
        let scale = reduce(sum, K, |k| (x[(r, k)] as U::Acc - high).exp()).recip();
        for k in grid(K) {
            out[(r, k)] = ((x[(r, k)] as U::Acc - high).exp() * scale) as U;
        }
    }
}

#[kernel]
pub fn segment_softmax<T: Float>(x: In<T, (O, K, I)>, segments: Segments<S, K>, out: Out<T, (O, K, I)>) {
    for (o, s, i) in grid(O, S, I) {
        let high = reduce(max, segments[s], |k| x[(o, k, i)] as T::Acc);
        let scale = reduce(sum, segments[s], |k| (x[(o, k, i)] as T::Acc - high).exp()).recip();
        for k in segments[s] {
            out[(o, k, i)] = ((x[(o, k, i)] as T::Acc - high).exp() * scale) as T;
        }
    }
}

#[kernel]
pub fn segment_ids<U: Integer>(segments: Segments<S, K>, out: Out<U, K>) {
    for k in grid(K) {
        let segment = segments.of(k);
        out[k] = if segment == NO_INDEX { !0 } else { segment as U };
    }
}

/// A scan maps each `value`, combines those by a monoid, and finishes each running `total`.
macro_rules! scans {
    ($($reduction:ident: $inclusive:ident, $exclusive:ident<$bound:ident> = $monoid:ident($map:expr) => $finish:expr;)+) => {
        $(
            scans!($inclusive, $bound, $monoid, $map, $finish);
            scans!($exclusive, $bound, $monoid, $map, $finish, exclusive);
        )+

        /// The inclusive scan by a reduction, and the exclusive one.
        pub fn scans(reduction: Reduction) -> Option<[&'static Definition; 2]> {
            match reduction {
                $(Reduction::$reduction => Some([&$inclusive::__KERNEL, &$exclusive::__KERNEL]),)+
                _ => None,
            }
        }
    };
    ($name:ident, $bound:ident, $monoid:ident, $map:expr, $finish:expr $(, $adapter:ident)?) => {
        #[kernel]
        pub fn $name<T: Element, U: $bound>(x: In<T, (R, K)>, out: Out<U, (R, K)>) {
            for r in grid(R) {
                for (k, total) in scan($monoid, K, |k| {
                    let value = x[(r, k)];
                    $map
                })$(.$adapter())? {
                    out[(r, k)] = $finish as U;
                }
            }
        }
    };
}

scans! {
    Sum: scan_sum, exclusive_sum<Element> = sum(value as U::Acc) => total;
    Product: scan_product, exclusive_product<Element> = product(value as U::Acc) => total;
    Min: scan_min, exclusive_min<Element> = min(value as U) => total;
    Max: scan_max, exclusive_max<Element> = max(value as U) => total;
    And: scan_and, exclusive_and<Bits> = and(value as U) => total;
    Or: scan_or, exclusive_or<Bits> = or(value as U) => total;
    LogSumExp: scan_log_sum_exp, exclusive_log_sum_exp<Float> =
        add_exponentials(Exponentials { max: value as U::Acc, sum: 1.0 }) => logarithm(total);
}
