//! The meaning of [`Kernel::group_by`].

use super::memory::Memory;
use crate::call::Call;
use crate::tile::{Kernel, NO_INDEX};

pub(super) fn run(call: &Call, memory: &mut Memory) {
    let [keys, order, offsets, touched] = Kernel::group_tensors();
    let length = |param| call.extent(call.kernel.params[param].shape[0]);
    let mut items: Vec<(u32, u32)> =
        (0..length(keys)).map(|item| (memory.word(keys, &[item]), item)).collect();
    items.sort_unstable();
    (0..).zip(&items).for_each(|(position, &(_, item))| memory.set_word(order, &[position], item));

    let mut groups = items.chunk_by(|a, b| a.0 == b.0).filter(|group| group[0].0 != NO_INDEX);
    let mut end = 0;
    memory.set_word(offsets, &[0], end);
    for position in 0..length(touched) {
        let (key, count) = groups.next().map_or((NO_INDEX, 0), |group| (group[0].0, group.len() as u32));
        end += count;
        memory.set_word(touched, &[position], key);
        memory.set_word(offsets, &[position + 1], end);
    }
}
