//! Kernels that gather rows and pool them.

use crate::kernel;
use crate::launch::Definition;
use crate::ops::Reduction;

/// A bag maps each `value`, which is 0 unless it is `present`, combines those, and finishes the `total`.
macro_rules! bags {
    ($($name:ident<$bound:ident>($($weights:ident)?) = $monoid:ident($map:expr) => $finish:expr;)+) => {$(
        #[kernel]
        pub fn $name<T: Number, U: $bound>(
            table: In<T, (V, D)>,
            indices: In<Index<V>, K>,
            bags: Segments<B, K>,
            $($weights: In<U, K>,)?
            out: Out<U, (B, D)>,
        ) {
            for (b, d) in grid(B, D) {
                let total = reduce($monoid, bags[b], |k| {
                    let (value, present) = (table[(indices[k], d)], indices[k] != NO_INDEX);
                    $map
                });
                out[(b, d)] = ($finish) as U;
            }
        }
    )+};
}

bags! {
    bag_sum<Number>() = sum(value as U::Acc) => total;
    bag_weighted_sum<Number>(weights) = sum(if present { weights[k] as U::Acc } else { 0 as U::Acc } * value as U::Acc) => total;
    bag_mean<Float>() = sum((value as U::Acc, present as u32)) => total.0 / total.1 as U::Acc;
    bag_min<Number>() = min(if present { value as U } else { U::MAX }) => total;
    bag_max<Number>() = max(if present { value as U } else { U::MIN }) => total;
}

pub fn kernel(reduction: Reduction, weighted: bool) -> Option<&'static Definition> {
    Some(match reduction {
        Reduction::Sum if weighted => &bag_weighted_sum::__KERNEL,
        Reduction::Sum => &bag_sum::__KERNEL,
        Reduction::Mean => &bag_mean::__KERNEL,
        Reduction::Min => &bag_min::__KERNEL,
        Reduction::Max => &bag_max::__KERNEL,
        _ => return None,
    })
}
