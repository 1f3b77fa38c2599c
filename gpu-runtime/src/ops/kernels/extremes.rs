//! Where the least or the greatest element is. Of equal ones, that with the lowest `position ^ ties` wins.

use super::monoids::{Candidate, greatest, least};
use crate::kernel;

macro_rules! extremes {
    ($monoid:ident: $axis:ident, $scatter:ident) => {
        #[kernel]
        pub fn $axis<T: Element, U: Integer, P: Integer>(x: In<T, (R, K)>, ties: u32, out: Out<U, R>) {
            let ties = ties as i32 as P;
            for r in grid(R) {
                let best =
                    reduce($monoid, K, |k| Candidate { value: x[(r, k)] as T::Acc, position: k as P ^ ties });
                out[r] = (best.position ^ ties) as U;
            }
        }

        #[kernel]
        pub fn $scatter<T: Element, U: Integer>(
            updates: In<T, (O, K, I)>,
            order: In<Index<K>, K>,
            groups: Segments<G, K>,
            touched: In<Distinct<N>, G>,
            ties: u32,
            target: InOut<U, (O, N, I)>,
        ) {
            for (o, g, i) in grid(O, G, I) {
                let best = reduce($monoid, groups[g], |k| Candidate {
                    value: updates[(o, order[k], i)] as T::Acc,
                    position: order[k] ^ ties,
                });
                target[(o, touched[g], i)] = (best.position ^ ties) as U;
            }
        }
    };
}

extremes!(least: argmin, scatter_argmin);
extremes!(greatest: argmax, scatter_argmax);
