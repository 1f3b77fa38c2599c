//! Scans along an axis and within segments.

use super::monoids::{Exponentials, add_exponentials, logarithm};
use crate::kernel;
use crate::launch::Definition;
use crate::ops::Reduction;

pub struct Scans {
    pub axis: &'static Definition,
    /// Forwards and backwards.
    pub segments: [&'static Definition; 2],
}

/// A scan maps each `value`, combines those by a monoid, and finishes each running `total`.
macro_rules! scans {
    ($value:ident, $total:ident; $($reduction:ident: $inclusive:ident, $exclusive:ident<$bound:ident> = $monoid:ident($map:expr) => $finish:expr;)+) => {
        pub fn kernels(reduction: Reduction, exclusive: bool) -> Option<Scans> {
            match (reduction, exclusive) {
                $(
                    (Reduction::$reduction, false) => Some(scans!($inclusive, $bound, $monoid, |$value| $map, |$total| $finish,)),
                    (Reduction::$reduction, true) => Some(scans!($exclusive, $bound, $monoid, |$value| $map, |$total| $finish, exclusive)),
                )+
                _ => None,
            }
        }
    };
    ($name:ident, $bound:ident, $monoid:ident, |$value:ident| $map:expr, |$total:ident| $finish:expr, $($adapter:ident)*) => {{
        #[kernel]
        fn $name<T: Element, U: $bound>(x: In<T, (R, K)>, out: Out<U, (R, K)>) {
            for r in grid(R) {
                for (k, $total) in scan($monoid, K, |k| {
                    let $value = x[(r, k)];
                    $map
                })$(.$adapter())* {
                    out[(r, k)] = $finish as U;
                }
            }
        }
        let segments = [
            scans!(within $bound, $monoid, |$value| $map, |$total| $finish, $($adapter)*),
            scans!(within $bound, $monoid, |$value| $map, |$total| $finish, $($adapter)* rev),
        ];
        Scans { axis: &$name::__KERNEL, segments }
    }};
    (within $bound:ident, $monoid:ident, |$value:ident| $map:expr, |$total:ident| $finish:expr, $($adapter:ident)*) => {{
        #[kernel]
        fn segment_scan<T: Element, U: $bound>(x: In<T, (O, K, I)>, segments: Segments<S, K>, out: Out<U, (O, K, I)>) {
            for (o, s, i) in grid(O, S, I) {
                for (k, $total) in scan($monoid, segments[s], |k| {
                    let $value = x[(o, k, i)];
                    $map
                })$(.$adapter())* {
                    out[(o, k, i)] = $finish as U;
                }
            }
        }
        &segment_scan::__KERNEL
    }};
}

scans! {
    value, total;
    Sum: scan_sum, exclusive_sum<Element> = sum(value as U::Acc) => total;
    Product: scan_product, exclusive_product<Element> = product(value as U::Acc) => total;
    Min: scan_min, exclusive_min<Element> = min(value as U) => total;
    Max: scan_max, exclusive_max<Element> = max(value as U) => total;
    And: scan_and, exclusive_and<Bits> = and(value as U) => total;
    Or: scan_or, exclusive_or<Bits> = or(value as U) => total;
    LogSumExp: scan_log_sum_exp, exclusive_log_sum_exp<Float> =
        add_exponentials(Exponentials { max: value as U::Acc, sum: 1.0 }) => logarithm(total);
}
