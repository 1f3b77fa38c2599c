//! What the planner promises of a plan: its scratch, its account of itself, and a written schedule.

mod classes;
mod growth;
mod scratch;
mod written;

use cosize::{Gpu, Result, Tensor, kernel};

#[kernel]
fn nearest(a: In<f32, (M, D)>, b: In<f32, (N, D)>, y: Out<f32, M>) {
    for m in grid(M) {
        let own = reduce(sum, D, |d| a[(m, d)] * a[(m, d)]);
        y[m] = own + reduce(min, N, |n| reduce(sum, D, |d| b[(n, d)] * (b[(n, d)] - 2.0 * a[(m, d)])));
    }
}

/// Small whole numbers, whose sums are exact in any order.
fn whole(gpu: &Gpu, shape: [usize; 2]) -> Result<Tensor<f32>> {
    let elements: Vec<_> = (0..shape[0] * shape[1]).map(|at| (at * at % 7) as f32 - 2.0).collect();
    Tensor::from_slice(gpu, &elements, &shape)
}

#[test]
fn the_architecture_page_quotes_a_real_plan() -> Result<()> {
    let gpu = Gpu::simulate(32)?;
    let (a, b) = (Tensor::zeros(&gpu, &[256, 128])?, Tensor::zeros(&gpu, &[65536, 128])?);
    let account = nearest::explain(&gpu, &a, &b, &Tensor::zeros(&gpu, &[256])?)?;
    let page = include_str!("../../../docs/architecture.md");
    let quotes: Vec<_> =
        page.split("```explain\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    let unindented = |text: &str| text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    assert!(!quotes.is_empty(), "{account}");
    for quote in quotes {
        assert!(unindented(&account).contains(&unindented(quote)), "{quote}\nis not in\n{account}");
    }
    Ok(())
}
