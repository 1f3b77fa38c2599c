//! The generated module, and the names that users may choose.

use cosize::{Tensor, kernel, wgpu};

use super::*;

#[kernel(portable)]
fn r#loop(
    gpu: In<i32, N>,
    encoder: In<Index<N>, N>,
    r#fn: i32,
    größe: i32,
    launch: In<i32, N>,
    array: Out<i32, N>,
) {
    for r#type in grid(N) {
        let (r#loop, v0, main, __x) = (gpu[encoder[r#type]], r#fn, größe, launch[r#type]);
        let vec4 = r#loop * v0 + main;
        array[r#type] = vec4 - __x;
    }
}

#[test]
fn names_stay_names() {
    everywhere(|gpu| {
        let (x, ids, mut y) = (vector(gpu, &[1, 2, 3]), vector(gpu, &[2, 2, 0]), Tensor::zeros(gpu, &[3])?);
        r#loop::launch(gpu, &x, &ids, 10, 5, &x, &mut y)?;
        assert_eq!(y.to_vec()?, [34, 33, 12]);
        Ok(())
    });
}

#[test]
fn a_kernel_is_recorded_and_explained() -> Result<()> {
    let gpu = &cosize_tests::adapter();
    let (x, ids, mut y) = (vector(gpu, &[1, 2, 3]), vector(gpu, &[2, 2, 0]), Tensor::zeros(gpu, &[3])?);
    assert!(r#loop::explain(gpu, &x, &ids, 10, 5, &x, &y)?.contains("@compute"));
    let mut encoder =
        gpu.device().unwrap().create_command_encoder(&wgpu::CommandEncoderDescriptor::default());
    let recorded = r#loop::record(gpu, &mut encoder, &x, &ids, 10, 5, &x, &mut y)?;
    gpu.queue().unwrap().submit([encoder.finish()]);
    recorded.wait()?;
    assert_eq!(y.to_vec()?, [34, 33, 12]);
    Ok(())
}

#[test]
fn an_extent_binds_an_axis_and_a_type_needs_no_argument() {
    #[kernel]
    fn wrap<T>(count: Extent<N>, y: Out<i64, ()>)
    where
        T: Integer,
    {
        y[()] = reduce(sum, N, |n| n as T as i64) + count as i64;
    }
    everywhere(|gpu| {
        let mut y = Tensor::zeros(gpu, &[])?;
        wrap::launch::<i8>(gpu, 301, &mut y)?;
        assert_eq!(y.item()?, (0..301).map(|n| i64::from(n as i8)).sum::<i64>() + 301);
        Ok(())
    });
}

#[test]
fn a_kernel_can_come_from_a_macro() {
    macro_rules! reduction {
        ($name:ident, $ty:ty, $monoid:path, |$item:ident| $value:expr) => {
            #[kernel]
            fn $name(x: In<$ty, N>, y: Out<$ty, ()>) {
                y[()] = reduce($monoid, N, |n| {
                    let $item = x[n];
                    2 * $value
                });
            }
        };
    }
    #[cosize::monoid(commutative, identity = 0)]
    fn parity(a: i32, b: i32) -> i32 {
        a ^ b
    }
    reduction!(plain, i32, sum, |item| item + 1);
    reduction!(imported, i32, parity, |item| item + 1);
    everywhere(|gpu| {
        let (x, mut y) = (vector(gpu, &[1, 2, 4]), Tensor::zeros(gpu, &[])?);
        plain::launch(gpu, &x, &mut y)?;
        assert_eq!(y.item()?, 20);
        imported::launch(gpu, &x, &mut y)?;
        assert_eq!(y.item()?, 4 ^ 6 ^ 10);
        Ok(())
    });
}
