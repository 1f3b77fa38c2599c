//! Kernels that scatter.

use crate::kernel;
use crate::launch::Definition;
use crate::ops::Reduction;

/// What scatters by one reduction.
pub enum Kernels {
    Merge {
        slices: &'static Definition,
        elements: &'static Definition,
        /// Over groups, leaving the target's old value out, unless that makes no difference.
        replacing: Option<&'static Definition>,
    },
    Mean,
}

/// Defines the two merges by a monoid, and `$name`, which gives them with a kernel that replaces.
macro_rules! merges {
    ($name:ident = $slices:ident, $elements:ident<$bound:ident>: $merge:ident($monoid:ident), $replacing:expr) => {
        #[kernel]
        pub fn $slices<T: $bound>(
            updates: In<T, (O, K, I)>,
            indices: In<Index<N>, K>,
            target: InOut<T, (O, N, I)>,
        ) {
            for (o, k, i) in grid(O, K, I) {
                target[(o, indices[k], i)].$merge($monoid, updates[(o, k, i)]);
            }
        }

        #[kernel]
        pub fn $elements<T: $bound>(
            updates: In<T, (O, K, I)>,
            indices: In<Index<N>, (O, K, I)>,
            target: InOut<T, (O, N, I)>,
        ) {
            for (o, k, i) in grid(O, K, I) {
                target[(o, indices[(o, k, i)], i)].$merge($monoid, updates[(o, k, i)]);
            }
        }

        const $name: Kernels = Kernels::Merge {
            slices: &$slices::__KERNEL,
            elements: &$elements::__KERNEL,
            replacing: $replacing,
        };
    };
}

macro_rules! replacing {
    ($($name:ident<$bound:ident>: $monoid:ident;)+) => {$(
        #[kernel]
        pub fn $name<T: $bound, U: Element>(
            updates: In<T, (O, K, I)>,
            order: In<Index<K>, K>,
            groups: Segments<G, K>,
            touched: In<Distinct<N>, G>,
            target: InOut<U, (O, N, I)>,
        ) {
            for (o, g, i) in grid(O, G, I) {
                target[(o, touched[g], i)] = reduce($monoid, groups[g], |k| updates[(o, order[k], i)]) as U;
            }
        }
    )+};
}

replacing! {
    group_sum<Element>: sum;
    group_product<Element>: product;
    group_min<Element>: min;
    group_max<Element>: max;
    group_and<Bits>: and;
    group_or<Bits>: or;
}

merges!(ASSIGN = scatter_assign, scatter_elements_assign<Element>: merge(last), None);
merges!(SUM = scatter_sum, scatter_elements_sum<Element>: merge(sum), Some(&group_sum::__KERNEL));
merges!(PRODUCT = scatter_product, scatter_elements_product<Element>: merge(product), Some(&group_product::__KERNEL));
merges!(MIN = scatter_min, scatter_elements_min<Element>: merge(min), Some(&group_min::__KERNEL));
merges!(MAX = scatter_max, scatter_elements_max<Element>: merge(max), Some(&group_max::__KERNEL));
merges!(AND = scatter_and, scatter_elements_and<Bits>: merge(and), Some(&group_and::__KERNEL));
merges!(OR = scatter_or, scatter_elements_or<Bits>: merge(or), Some(&group_or::__KERNEL));
merges!(UNORDERED_SUM = scatter_sum_unordered, scatter_elements_sum_unordered<Element>:
    merge_unordered(sum), Some(&group_sum::__KERNEL));
merges!(UNORDERED_PRODUCT = scatter_product_unordered, scatter_elements_product_unordered<Element>:
    merge_unordered(product), Some(&group_product::__KERNEL));

/// The kernels for a reduction, or for assignment.
pub fn kernels(reduction: Option<Reduction>, unordered: bool) -> Option<Kernels> {
    let Some(reduction) = reduction else { return Some(ASSIGN) };
    Some(match reduction {
        Reduction::Sum if unordered => UNORDERED_SUM,
        Reduction::Product if unordered => UNORDERED_PRODUCT,
        Reduction::Sum => SUM,
        Reduction::Product => PRODUCT,
        Reduction::Min => MIN,
        Reduction::Max => MAX,
        Reduction::And => AND,
        Reduction::Or => OR,
        Reduction::Mean => Kernels::Mean,
        _ => return None,
    })
}

#[kernel]
pub fn scatter_distinct<T: Element>(
    updates: In<T, (O, K, I)>,
    indices: In<Distinct<N>, K>,
    target: InOut<T, (O, N, I)>,
) {
    for (o, k, i) in grid(O, K, I) {
        target[(o, indices[k], i)] = updates[(o, k, i)];
    }
}

#[kernel]
pub fn scatter_mean<T: Float, U: Float>(
    updates: In<T, (O, K, I)>,
    order: In<Index<K>, K>,
    groups: Segments<G, K>,
    touched: In<Distinct<N>, G>,
    include_self: bool,
    target: InOut<U, (O, N, I)>,
) {
    for (o, g, i) in grid(O, G, I) {
        let total = reduce(sum, groups[g], |k| updates[(o, order[k], i)] as U::Acc);
        let count = groups[g].len() as U::Acc + include_self as U::Acc;
        let total = if include_self { target[(o, touched[g], i)] as U::Acc + total } else { total };
        target[(o, touched[g], i)] = (total / count) as U;
    }
}
