//! When cooperative matrices are used, and that they give the same bits on every run.

use cosize::{Options, kernel, layouts, ops};
use cosize_tests::open;

use super::*;

const TAKEN: &str = "steps on cooperative matrices";

fn halves(gpu: &Gpu, seed: u64, shape: [usize; 2]) -> (Vec<f64>, Tensor<f16>) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let values = Vec::from_iter((0..shape[0] * shape[1]).map(|_| f16::from_f64(rng.f64() - 0.5).to_f64()));
    (values.clone(), upload(gpu, &values, &shape))
}

fn account_of<T: Convert + cosize::Number>(gpu: &Gpu) -> Result<String> {
    let square = || marked::<T>(gpu, &[64, 64]);
    gpu.explain(|gpu| ops::matmul(gpu, &square(), &square(), &mut square()))
}

#[test]
fn only_halves_go_on_matrices() -> Result<()> {
    let gpu = &Gpu::simulate(32)?;
    assert!(account_of::<f16>(gpu)?.contains(TAKEN));
    assert!(account_of::<f32>(gpu)?.contains("no cooperative matrices: the items are not"));
    let without = open(Options::default().no_cooperative_matrices(true));
    assert!(account_of::<f16>(&without)?.contains("no cooperative matrices: the device has none"));
    Ok(())
}

#[test]
#[ignore = "it needs an adapter with cooperative matrices"]
fn the_adapter_takes_them() -> Result<()> {
    assert!(account_of::<f16>(&adapter())?.contains(TAKEN));
    let account = attention::check::<f16>(&adapter(), [70, 67, 16, 8], usize::MAX)?.1;
    assert!(account.contains(TAKEN) && !account.contains("no cooperative matrices"), "{account}");
    Ok(())
}

layouts! {
    // Two subgroups of 32, each with 16 x 32 totals.
    TOTALS = ((2, 16, 2), (8, 2)) : ((256, 1, 16), (32, 512));
    COPY = ((2, 32), 8) : ((256, 1), 32);
}

#[kernel(tile(m = 32, n = 32), threads = TOTALS)]
fn written(a: In<f16, (M, K)>, b: In<f16, (N, K)>, c: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        c[(m, n)] = reduce(sum, K, |k| {
            #[stage(tile(m = 32, k = 16), threads = COPY)]
            let left = a[(m, k)];
            #[stage(tile(n = 32, k = 16), threads = COPY, via = (32, 16) : (24, 1))]
            let right = b[(n, k)];
            left as f32 * right as f32
        });
    }
}

#[test]
fn under_a_written_schedule_a_row_has_the_same_bits_in_any_batch() -> Result<()> {
    for (gpu, batches) in [(adapter(), &[1, 7, 512][..]), (Gpu::simulate(32)?, &[1, 7])] {
        let (gpu, [n, k]) = (&gpu, [45, 77]);
        let ((a, left), (b, right)) = (halves(gpu, 0, [512, k]), halves(gpu, 1, [n, k]));
        let mut firsts = Vec::new();
        for &rows in batches {
            let (left, mut c) = (left.slice(0, ..rows)?, marked(gpu, &[rows, n]));
            written::launch(gpu, &left, &right, &mut c)?;
            assert_near(&c, 1e-5, |at| dot(row(&a, k, at / n), row(&b, k, at % n)));
            assert!(gpu.device().is_some() || written::explain(gpu, &left, &right, &c)?.contains(TAKEN));
            firsts.push(c.select(0, 0)?.to_vec()?);
        }
        assert!(firsts.iter().all(|own| *own == firsts[0]));
    }
    Ok(())
}

#[test]
#[ignore = "only a hardware GPU is quick enough, and runs threads in many orders"]
fn a_thousand_runs_give_the_same_bits() -> Result<()> {
    let (gpu, [m, n, k]) = (&adapter(), [1999, 1032, 520]);
    let ((a, left), (b, right)) = (halves(gpu, 0, [m, k]), halves(gpu, 1, [n, k]));
    let (mut product, mut mix) = (marked(gpu, &[m, n]), marked(gpu, &[3, 500, 64]));
    let [(_, queries), (_, keys)] = [(2, 1500), (3, 777)].map(|(seed, rows)| halves(gpu, seed, [rows, 64]));
    let (queries, keys) = (queries.reshape(&[3, 500, 64])?, keys.reshape(&[1, 777, 64])?);
    let mut first = None;
    for _ in 0..1000 {
        ops::matmul(gpu, &left, &right.transpose(), &mut product)?;
        ops::attention(gpu, &queries, &keys, &keys, ops::Attention::default().causal(true), &mut mix)?;
        let found = [product.to_vec()?, mix.to_vec()?];
        let bits = found.each_ref().map(|own| bytemuck::cast_slice::<_, u16>(own));
        assert!(bits == first.get_or_insert_with(|| bits.map(<[_]>::to_vec)).each_ref().map(|own| &own[..]));
    }
    assert_near(&product, 8e-3, |at| dot(row(&a, k, at / n), row(&b, k, at % n)));
    attention::check::<f16>(gpu, [150, 277, 64, 64], usize::MAX).map(drop)
}

#[test]
fn what_tune_tries_can_be_written_and_is_staged() -> Result<()> {
    #[kernel]
    fn product(a: In<f16, (M, K)>, b: In<f16, (N, K)>, c: Out<f32, (M, N)>) {
        for (m, n) in grid(M, N) {
            c[(m, n)] = reduce(sum, K, |k| a[(m, k)] as f32 * b[(n, k)] as f32);
        }
    }
    #[kernel(tile(n = 32, m = 16, k = 16), threads = ((2, 16, 2), (8, 16)) : ((8, 32, 16), (1, 512)))]
    fn pasted(a: In<f16, (M, K)>, b: In<f16, (N, K)>, c: Out<f32, (M, N)>) {
        for (m, n) in grid(M, N) {
            c[(m, n)] = reduce(sum, K, |k| a[(m, k)] as f32 * b[(n, k)] as f32);
        }
    }
    let (gpu, [m, n, k]) = (&adapter(), [15, 70, 16]);
    let operands = |gpu| (halves(gpu, 0, [m, k]), halves(gpu, 1, [n, k]), marked(gpu, &[m, n]));
    let ((_, left), (_, right), mut c) = operands(gpu);
    let report = gpu.tune(|gpu| product::launch(gpu, &left, &right, &mut c))?;
    assert!(report.matches("#[kernel(tile(n = ").count() > 1, "{report}");

    let gpu = &Gpu::simulate(32)?;
    let ((a, left), (b, right), mut c) = operands(gpu);
    assert!(pasted::explain(gpu, &left, &right, &c)?.contains(TAKEN));
    pasted::launch(gpu, &left, &right, &mut c)?;
    assert_near(&c, 1e-5, |at| dot(row(&a, k, at / n), row(&b, k, at % n)));
    Ok(())
}
