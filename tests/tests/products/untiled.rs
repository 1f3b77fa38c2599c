//! Products that get no tiles are right, and `explain` says why.

use cosize::kernel;

use super::*;

/// Only the `if` says whether the subscript past the end is an error.
#[kernel]
fn shifted(a: In<f32, (M, K)>, b: In<f32, (N, K)>, c: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        c[(m, n)] = reduce(sum, K, |k| if a[(m, k)] > 0.0 { a[(m, k)] * b[(n, k + 1)] } else { 0.0 });
    }
}

#[kernel]
fn beside_a_scan(a: In<f32, (M, K)>, b: In<f32, (N, K)>, c: Out<f32, (M, N)>) {
    for m in grid(M) {
        for (n, total) in scan(sum, N, |n| reduce(sum, K, |k| a[(m, k)] * b[(n, k)])) {
            c[(m, n)] = total;
        }
    }
}

#[kernel]
fn ends_early(a: In<f32, (M, K)>, b: In<f32, (N, K)>, c: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        let mut total = 0.0;
        for k in 0..K {
            total += a[(m, k)] * b[(n, k)];
            if total > 1.0 {
                break;
            }
        }
        c[(m, n)] = total;
    }
}

#[kernel]
fn gathers_if_positive(a: In<f32, (M, K)>, b: In<f32, (N, K)>, ids: In<Index<K>, K>, c: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        let mut total = 0.0;
        for k in 0..K {
            if a[(m, k)] > 0.0 {
                total += a[(m, k)] * b[(n, ids[k])];
            }
        }
        c[(m, n)] = total;
    }
}

#[kernel]
fn banded(a: In<f32, (M, K)>, b: In<f32, (N, K)>, c: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        c[(m, n)] = reduce(sum, n..m + 1, |k| a[(m, k)] * b[(n, k)]);
    }
}

/// The same, as `explain` advises.
#[kernel]
fn masked(a: In<f32, (M, K)>, b: In<f32, (N, K)>, c: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        c[(m, n)] = reduce(sum, K, |k| if n <= k && k <= m { a[(m, k)] * b[(n, k)] } else { 0.0 });
    }
}

#[kernel]
fn plain(a: In<f32, (M, K)>, b: In<f32, (N, K)>, c: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        c[(m, n)] = reduce(sum, K, |k| a[(m, k)] * b[(n, k)]);
    }
}

#[test]
fn parts_of_a_depth_need_not_be_whole_tiles() {
    on_devices(|gpu| {
        let [m, n, k] = [8, 33, 1100];
        let (mut a, b) = (sixteenths(0, m * k), sixteenths(1, n * k));
        a.chunks_mut(k).for_each(|row| row[k - 1] = 0.0);
        let (left, right, mut c) = (upload(gpu, &a, &[m, k]), upload(gpu, &b, &[n, k]), marked(gpu, &[m, n]));
        let account = shifted::explain(gpu, &left, &right, &c)?;
        assert!(account.contains("totals of parts") && account.contains("under an `if`"), "{account}");
        shifted::launch(gpu, &left, &right, &mut c)?;
        let positive = Vec::from_iter(a.iter().map(|own| own.max(0.0)));
        assert_near(&c, 0.0, |at| dot(row(&positive, k, at / n), &row(&b, k, at % n)[1..]));
        Ok(())
    });
}

#[test]
fn explain_names_what_keeps_a_product_from_its_tiles() -> Result<()> {
    let gpu = &Gpu::simulate(32)?;
    let matrices = |side| [(); 3].map(|()| marked::<f32>(gpu, &[side, side]));
    let ([a, b, c], [x, y, z]) = (matrices(64), matrices(4));
    let ids = Tensor::<u32>::zeros(gpu, &[64])?;
    for (account, words) in [
        (gathers_if_positive::explain(gpu, &a, &b, &ids, &c)?, "gathers under an `if` on the other side"),
        (beside_a_scan::explain(gpu, &a, &b, &c)?, "not tiled, because its pass also has a scan"),
        (ends_early::explain(gpu, &a, &b, &c)?, "not tiled, because it is in a sequential loop"),
        (banded::explain(gpu, &a, &b, &c)?, "cannot share their ranges"),
        (plain::explain(gpu, &x, &y, &z)?, "not tiled, because it is small"),
    ] {
        assert!(account.contains(words), "{account}");
    }
    let account = masked::explain(gpu, &a, &b, &c)?;
    assert!(account.contains("written under") && !account.contains("not tiled"), "{account}");
    Ok(())
}
