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
