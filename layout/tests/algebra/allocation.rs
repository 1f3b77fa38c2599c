//! Up to eight leaves, the operations that a launch uses stay off the heap.

use std::hint::black_box;

use cosize_layout::Layout;

use crate::layout;

#[test]
fn eight_leaves_need_no_heap() {
    let a = layout("((3,2),(5,2),(2,3),(7,2)):((1,4),(9,50),(101,203),(700,5000))");
    let b = layout("((6,10),6,14):((1,6),60,360)");
    let (small, cancelling) = (layout("(2,2,2):(2,1,5)"), layout("3:3"));
    let counted = allocation_counter::measure(|| {
        assert_eq!(a.compose(&b).unwrap().leaves().len(), 8);
        black_box((a.clone(), a.coalesce(), a.one_to_one(), a.at(77).unwrap(), a.mode(2).unwrap()));
        black_box((Layout::row_major(&[2; 8]).unwrap(), Layout::from_modes(a.modes()).unwrap()));
        black_box(small.compose(&cancelling).unwrap());
    });
    assert_eq!(counted.count_total, 0);
}
