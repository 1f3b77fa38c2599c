//! Kernels that prepare and describe groups.

use crate::kernel;

#[kernel]
pub fn resolve_indices(indices: In<Index<N>, (O, K, I)>, extent: Extent<N>, keys: Out<u32, (O, K, I)>) {
    for (o, k, i) in grid(O, K, I) {
        let position = indices[(o, k, i)];
        keys[(o, k, i)] = if position == NO_INDEX { NO_INDEX } else { (o * N + position) * I + i };
    }
}

#[kernel]
pub fn resolve_next_indices(indices: In<Index<N>, K>, extent: Extent<N>, keys: InOut<u32, K>) {
    for k in grid(K) {
        let (key, position) = (keys[k], indices[k]);
        keys[k] = if key == NO_INDEX || position == NO_INDEX { NO_INDEX } else { key * N + position };
    }
}

#[kernel]
pub fn ranks(order: In<Distinct<K>, K>, groups: Segments<G, K>, ranks: Out<u32, K>) {
    for k in grid(K) {
        let group = groups.of(k);
        ranks[order[k]] = if group == NO_INDEX { NO_INDEX } else { k - groups[group].start };
    }
}

/// `touched` rises, and then has `NO_INDEX`.
#[kernel]
pub fn offsets_by_key(touched: In<u32, G>, groups: Segments<G, K>, offsets: Out<u32, N>) {
    for n in grid(N) {
        let mut passed = 0_u32;
        for zeros in G.leading_zeros()..32 {
            let next = passed | 1 << (31 - zeros);
            if next <= G && touched[next.wrapping_sub(1)] < n {
                passed = next;
            }
        }
        offsets[n] = if passed > 0 { groups[passed.wrapping_sub(1)].end } else { 0 };
    }
}

/// `items` is zeros, one more than there are items. Reading it makes an error of a length or an end that does not fit.
#[kernel]
pub fn offsets_of_lengths<I: Integer>(lengths: In<I, S>, items: In<u32, K>, offsets: Out<u32, N>) {
    let length = |s: u32| {
        let own = if s > 0 { lengths[s - 1] } else { 0 };
        (own.max(0) as u64).min(K as u64) + items[own] as u64
    };
    for (n, end) in scan(sum, N, length) {
        offsets[n] = end.min(K as u64 - 1) as u32 + items[end];
    }
}
