//! Views against `ndarray`'s, reading them back, and printing them.

use cosize::{Gpu, Layout, Options, Result, Tensor, ops};
use cosize_tests::{adapter, open, tabulate, vector};
use ndarray::{ArrayD, Axis, Slice};

#[test]
fn chains_of_views_agree_with_ndarray() -> Result<()> {
    let (gpu, mut rng, mut nested) = (Gpu::cpu(), fastrand::Rng::with_seed(3), 0);
    for _ in 0..1500 {
        let shape: Vec<usize> = (0..rng.usize(1..5)).map(|_| rng.usize(1..7)).collect();
        let mut tensor = tabulate(&gpu, &shape, |at| at as u32);
        let mut array = ArrayD::from_shape_vec(shape, tensor.to_vec()?).unwrap();
        while tensor.rank() > 0 && !tensor.is_empty() && rng.u32(..8) > 0 {
            let (axis, mut shape) = (rng.usize(..tensor.rank()), tensor.shape());
            let (start, step) = (rng.usize(..shape[axis]), rng.usize(1..4));
            let end = rng.usize(start..=shape[axis]);
            let cut = |slice| array.slice_axis(Axis(axis), slice).to_owned();
            let (view, expected, may_refuse) = match rng.u32(..7) {
                0 => (tensor.slice(axis, start..end), cut(Slice::from(start..end)), true),
                1 => (tensor.step(axis, step), cut(Slice::new(0, None, step as isize)), true),
                2 => (tensor.flip(axis), cut(Slice::new(0, None, -1)), false),
                3 => (tensor.select(axis, start), array.index_axis(Axis(axis), start).to_owned(), false),
                4 => {
                    let mut axes: Vec<usize> = (0..shape.len()).collect();
                    rng.shuffle(&mut axes);
                    (tensor.permute(&axes), array.clone().permuted_axes(axes), false)
                }
                5 if shape.len() < 5 => {
                    shape.insert(0, step);
                    (tensor.broadcast(&shape), array.broadcast(shape).unwrap().to_owned(), false)
                }
                _ => {
                    let rows = (1..=start + 1).rfind(|rows| tensor.len() % rows == 0).unwrap();
                    let shape = vec![rows, tensor.len() / rows];
                    (tensor.reshape(&shape), array.to_shape(shape).unwrap().to_owned(), true)
                }
            };
            let is_flat_cut = tensor.layout().depth() == 1 && expected.len() < array.len();
            assert!(view.is_ok() || may_refuse && !is_flat_cut, "{view:?} from {tensor:?}");
            if let Ok(view) = view {
                assert_eq!(view.shape(), expected.shape());
                assert_eq!(
                    view.to_vec()?,
                    expected.iter().copied().collect::<Vec<_>>(),
                    "{view:?} from {tensor:?}"
                );
                nested += usize::from(view.layout().depth() > 1);
                (tensor, array) = (view, expected);
            }
        }
    }
    assert!(nested > 100, "only {nested} views were nested");
    Ok(())
}

#[test]
fn a_view_shares_its_memory() -> Result<()> {
    let gpu = adapter();
    let x = Tensor::<u8>::zeros(&gpu, &[2, 3])?;
    ops::iota(&gpu, 0, &mut x.transpose().reshape(&[6])?)?;
    assert_eq!(x.to_vec()?, [0, 2, 4, 1, 3, 5]);
    Ok(())
}

#[test]
fn large_and_sparse_views_are_read_in_pieces() -> Result<()> {
    let (rows, columns) = (611, 1013);
    for gpu in [adapter(), open(Options::default().binding_limit(1 << 20))] {
        let x = tabulate(&gpu, &[rows, columns], |at| at as u32);
        let expected = ArrayD::from_shape_fn(vec![rows, columns], |at| (at[0] * columns + at[1]) as u32);
        assert!(x.to_vec()?.iter().eq(&expected));
        assert!(x.transpose().to_vec()?.iter().eq(expected.t()));
        assert!(x.select(1, 7)?.flip(0)?.to_vec()?.iter().eq(expected.slice(ndarray::s![..;-1, 7])));
        assert!(
            pollster::block_on(x.step(1, 50)?.to_vec_async())?
                .iter()
                .eq(expected.slice(ndarray::s![.., ..;50]))
        );
    }
    Ok(())
}

#[test]
fn an_upload_of_several_pieces_keeps_every_byte() -> Result<()> {
    let data = (0..=250).collect::<Vec<u8>>().repeat(300_001);
    assert!(vector(&adapter(), &data).to_vec()? == data);
    Ok(())
}

#[test]
fn tensors_print_in_rows() -> Result<()> {
    let gpu = Gpu::cpu();
    assert_eq!(tabulate(&gpu, &[], |_| true).to_string(), "true");
    assert_eq!(tabulate(&gpu, &[2, 0], |_| 1).to_string(), "[]");
    assert_eq!(format!("{:.1}", vector(&gpu, &[0.26_f32, -10.0])), "[  0.3, -10.0]");
    let cube = tabulate(&gpu, &[2, 2, 3], |at| at as i32);
    assert_eq!(cube.to_string(), "[[[ 0,  1,  2],\n  [ 3,  4,  5]],\n\n [[ 6,  7,  8],\n  [ 9, 10, 11]]]");
    assert_eq!(format!("{:?}", cube.flip(2)?), "Tensor<i32>((2,2,3):(6,3,-1) at offset 2)");
    let long = tabulate(&gpu, &[2000], |at| at as i32);
    assert_eq!(long.to_string(), "[   0,    1,    2, ..., 1997, 1998, 1999]");
    let nested = long.with_layout(0, Layout::new(((2, 1000),), ((1000, 1),))?)?;
    assert_eq!(nested.to_string(), "[   0, 1000,    1, ..., 1998,  999, 1999]");
    assert_eq!(cube.select(0, 0)?.select(0, 0)?.broadcast(&[1 << 40, 3])?.to_string().lines().count(), 7);
    Ok(())
}
