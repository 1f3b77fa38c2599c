//! Each [`Reduction`], along an axis and along segments.

use super::monoids::{
    Exponentials, add_exponentials, add_moments, length, logarithm, moments, scaled_squares, variance,
};
use crate::kernel;
use crate::launch::Definition;
use crate::ops::Reduction;

pub struct Kernels {
    pub axis: &'static Definition,
    pub segments: &'static Definition,
}

/// A reduction maps each `value`, combines those by a monoid, and finishes the `total` of `count` of them.
macro_rules! reductions {
    ($($reduction:ident: $axis:ident, $segments:ident<$bound:ident> = $monoid:ident($map:expr) => $finish:expr;)+) => {
        $(
            #[kernel]
            pub fn $axis<T: Element, U: $bound>(x: In<T, (R, K)>, correction: u32, out: Out<U, R>) {
                for r in grid(R) {
                    let count = K;
                    let total = reduce($monoid, K, |k| {
                        let value = x[(r, k)];
                        $map
                    });
                    out[r] = ($finish) as U;
                }
            }

            #[kernel]
            pub fn $segments<T: Element, U: $bound>(
                x: In<T, (O, K, I)>,
                segments: Segments<S, K>,
                correction: u32,
                out: Out<U, (O, S, I)>,
            ) {
                for (o, s, i) in grid(O, S, I) {
                    let count = segments[s].len();
                    let total = reduce($monoid, segments[s], |k| {
                        let value = x[(o, k, i)];
                        $map
                    });
                    out[(o, s, i)] = $finish as U;
                }
            }
        )+

        pub fn kernels(reduction: Reduction) -> Kernels {
            match reduction {
                $(Reduction::$reduction { .. } => Kernels { axis: &$axis::__KERNEL, segments: &$segments::__KERNEL },)+
            }
        }
    };
}

reductions! {
    Sum: reduce_sum, segment_sum<Element> = sum(value as U::Acc) => total;
    Product: reduce_product, segment_product<Element> = product(value as U::Acc) => total;
    Min: reduce_min, segment_min<Element> = min(value as U) => total;
    Max: reduce_max, segment_max<Element> = max(value as U) => total;
    And: reduce_and, segment_and<Bits> = and(value as U) => total;
    Or: reduce_or, segment_or<Bits> = or(value as U) => total;
    All: reduce_all, segment_all<Element> = and(value as bool) => total;
    Any: reduce_any, segment_any<Element> = or(value as bool) => total;
    Mean: reduce_mean, segment_mean<Float> = sum(value as U::Acc) => total / count as U::Acc;
    L1: reduce_l1, segment_l1<Number> = sum((value as U::Acc).abs()) => total;
    L2: reduce_l2, segment_l2<Float> = sum(scaled_squares(value as U::Acc)) => length(total);
    SumOfSquares: reduce_squares, segment_squares<Number> = sum(value as U::Acc * value as U::Acc) => total;
    LogSumExp: reduce_log_sum_exp, segment_log_sum_exp<Float> =
        add_exponentials(Exponentials { max: value as U::Acc, sum: 1.0 }) => logarithm(total);
    Variance: reduce_variance, segment_variance<Float> =
        add_moments(moments::<T, U::Acc>(value)) => variance(total, count - count.min(correction));
}
