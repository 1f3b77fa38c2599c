//! `ops::matmul`, in each class of size and of view.

use cosize::{bf16, ops};
use cosize_tests::{everywhere, refused};

use super::*;

/// `transposed` says which of the operands and the output are stored by columns.
fn check<T: Convert + cosize::Number>(
    gpu: &Gpu,
    [m, n, k]: [usize; 3],
    transposed: [bool; 3],
    scale: f64,
) -> Result<String> {
    let [a, b] = [(0, m), (1, n)]
        .map(|(seed, rows)| Vec::from_iter(sixteenths(seed, rows * k).iter().map(|own| own * scale)));
    let stored = |values: &[f64], [rows, columns]: [usize; 2], is_transposed| match is_transposed {
        false => upload::<T>(gpu, values, &[rows, columns]),
        true => {
            let turned = Vec::from_iter((0..values.len()).map(|at| values[at % rows * columns + at / rows]));
            upload(gpu, &turned, &[columns, rows]).transpose()
        }
    };
    let (left, right) = (stored(&a, [m, k], transposed[0]), stored(&b, [n, k], !transposed[1]).transpose());
    let mut out = stored(&vec![99.0; m * n], [m, n], transposed[2]);
    ops::matmul(gpu, &left, &right, &mut out)?;
    assert_near(&out, 0.0, |at| dot(row(&a, k, at / n), row(&b, k, at % n)));
    gpu.explain(|gpu| ops::matmul(gpu, &left, &right, &mut out))
}

#[test]
fn ragged_products_are_exact_in_every_order_of_memory() {
    on_devices(|gpu| {
        for (shape, order) in
            [([37, 45, 41], [false; 3]), ([40, 24, 48], [true; 3]), ([9, 70, 36], [false, true, false])]
        {
            assert!(check::<f16>(gpu, shape, order, 1.0)?.contains("written under"));
        }
        assert!(check::<f32>(gpu, [70, 19, 21], [true, false, false], 1.0)?.contains("written under"));
        Ok(())
    });
}

#[test]
fn every_kind_of_number_is_tiled() -> Result<()> {
    let (gpu, shape, order) = (&adapter(), [17, 35, 19], [false, true, false]);
    let accounts = [
        check::<bf16>(gpu, shape, order, 1.0)?,
        check::<f64>(gpu, shape, order, 1.0)?,
        check::<i64>(gpu, shape, order, 16.0)?,
    ];
    assert!(accounts.iter().all(|account| account.contains("written under")));
    Ok(())
}

#[test]
fn a_long_product_of_few_rows_is_split() {
    on_devices(|gpu| {
        assert!(check::<f16>(gpu, [3, 64, 2100], [false, true, false], 1.0)?.contains("totals of parts"));
        Ok(())
    });
}

#[test]
fn the_largest_tiles_and_padded_rows() -> Result<()> {
    let account = check::<f16>(&adapter(), [1601, 1027, 65], [false; 3], 1.0)?;
    assert!(account.contains(": repack") && account.contains(": copy back"), "{account}");
    Ok(())
}

#[test]
fn what_lies_past_an_edge_is_never_added() {
    on_devices(|gpu| {
        let ([m, n, k], wide) = ([20, 33, 27], 40);
        let framed = |seed, rows| {
            let inside = |(at, own)| if at % wide < k && at / wide < rows { own } else { f64::NAN };
            Vec::from_iter(sixteenths(seed, wide * wide).into_iter().enumerate().map(inside))
        };
        let (a, b, mut out) = (framed(0, m), framed(1, n), marked::<f16>(gpu, &[m, n]));
        let view = |values, rows| upload::<f16>(gpu, values, &[wide, wide]).slice(0, ..rows)?.slice(1, ..k);
        ops::matmul(gpu, &view(&a, m)?, &view(&b, n)?.transpose(), &mut out)?;
        assert_near(&out, 0.0, |at| dot(&row(&a, wide, at / n)[..k], row(&b, wide, at % n)));
        Ok(())
    });
}

#[test]
fn batches_broadcast_and_vectors_lose_their_axis() {
    everywhere(|gpu| {
        let (a, b) = (sixteenths(0, 2 * 3 * 4), sixteenths(1, 5 * 2 * 4));
        let (left, right) =
            (upload::<f32>(gpu, &a, &[2, 1, 3, 4]), upload(gpu, &b, &[5, 2, 4]).permute(&[0, 2, 1])?);
        let mut out = marked(gpu, &[2, 5, 3, 2]);
        ops::matmul(gpu, &left, &right, &mut out)?;
        assert_near(&out, 0.0, |at| {
            dot(row(&a, 4, at / 30 * 3 + at / 2 % 3), row(&b, 4, at / 6 % 5 * 2 + at % 2))
        });
        let (vector, mut out) = (upload(gpu, &b, &[4]), marked(gpu, &[2, 1, 3]));
        ops::matmul(gpu, &left, &vector, &mut out)?;
        assert_near(&out, 0.0, |at| dot(row(&a, 4, at), &b));
        let mut out = marked::<f32>(gpu, &[3, 2]);
        ops::matmul(gpu, &marked(gpu, &[3, 0]), &marked(gpu, &[0, 2]), &mut out)?;
        assert_near(&out, 0.0, |_| 0.0);
        Ok(())
    });
}

#[test]
fn wrong_shapes_are_named() {
    let gpu = &Gpu::cpu();
    let product = |a: &[usize], b: &[usize], out: &[usize]| {
        ops::matmul::<f32>(gpu, &marked(gpu, a), &marked(gpu, b), &mut marked(gpu, out))
    };
    refused(product(&[2, 3], &[4, 5], &[2, 5]), &["[2, 3]", "[4, 5]", "3 and 4"]);
    refused(product(&[2, 1, 3], &[5, 3, 1], &[2, 1, 1]), &["do not broadcast"]);
    refused(product(&[2, 3], &[3], &[2, 1]), &["`out` must have shape [2]"]);
    refused(product(&[], &[3], &[]), &["no scalar"]);
}
