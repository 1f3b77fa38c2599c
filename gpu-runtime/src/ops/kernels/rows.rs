//! Kernels that write a whole row or run from what is along it.

use crate::kernel;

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
