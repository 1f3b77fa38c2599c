//! `ndarray` arrays, in and out.

use cosize::ndarray::{Array, Array2, arr0, s};
use cosize::{Gpu, Result, Tensor};
use cosize_tests::{executors, refused};

#[test]
fn arrays_of_any_strides_go_in_and_come_back() -> Result<()> {
    let array = Array::from_shape_fn((3, 5, 7), |(a, b, c)| (100 * a + 10 * b + c) as i16);
    let (row, scalar) = (array.slice(s![1, 2, ..]), arr0(9));
    let views = [
        array.view().into_dyn(),
        array.view().permuted_axes([2, 0, 1]).into_dyn(),
        array.slice(s![..;-1, 1..;2, ..;-3]).into_dyn(),
        array.slice(s![.., 2..2, ..]).into_dyn(),
        row.broadcast((4, 7)).unwrap().into_dyn(),
        scalar.view().into_dyn(),
    ];
    for gpu in executors() {
        for view in &views {
            let tensor = Tensor::from_ndarray(&gpu, view)?;
            assert_eq!(tensor.to_vec()?, view.iter().copied().collect::<Vec<_>>());
            assert_eq!(tensor.transpose().to_ndarray()?, view.t());
        }
        let mut wider = Array2::from_elem((2, 4), false);
        let tensor = Tensor::from_slice(&gpu, &[true, true, false, true], &[2, 2])?;
        tensor.copy_to_ndarray(&mut wider.slice_mut(s![.., ..;-2]).reversed_axes())?;
        assert_eq!(wider.as_slice().unwrap(), [false, false, false, true, false, true, false, true]);
        refused(tensor.copy_to_ndarray(&mut wider), &["[2, 2]", "[2, 4]"]);
    }
    Ok(())
}

#[test]
fn a_broadcast_array_that_no_host_holds_is_refused() {
    let one = arr0(1.0_f64);
    refused(
        Tensor::from_ndarray(&Gpu::cpu(), &one.broadcast((1 << 31, 1 << 30)).unwrap()),
        &["out of memory"],
    );
}
