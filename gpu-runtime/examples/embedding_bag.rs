//! An embedding bag, and an Adagrad step that touches only the rows that were looked up.
//!
//! `group_by` gives the rows that the batch used, proved distinct, so the step updates them in place with no atomics
//! and no dense gradient.

#[path = "common/harness.rs"]
mod harness;

use cosize::{Segments, Tensor, kernel, ops};
use harness::{compare, noise};

const ROWS: usize = 5003;
const WIDTH: usize = 36;
const BAGS: usize = 97;
const RATE: f32 = 0.05;
const FIRST_SQUARES: f32 = 0.1;

#[kernel]
fn lookup(
    table: In<f32, (V, D)>,
    ids: In<Index<V>, K>,
    weight: In<f32, K>,
    bags: Segments<B, K>,
    out: Out<f32, (B, D)>,
) {
    for (b, d) in grid(B, D) {
        out[(b, d)] = reduce(sum, bags[b], |k| weight[k] * table[(ids[k], d)]);
    }
}

/// Group `g` is the row `touched[g]`, and its lookups are `order[j]` for each `j` of `uses[g]`.
#[kernel]
fn adagrad(
    touched: In<Distinct<V>, G>,
    uses: Segments<G, J>,
    order: In<Index<K>, J>,
    weight: In<f32, K>,
    bags: Segments<B, K>,
    d_out: In<f32, (B, D)>,
    rate: f32,
    squares: InOut<f32, (V, D)>,
    table: InOut<f32, (V, D)>,
) {
    for (g, d) in grid(G, D) {
        let gradient = reduce(sum, uses[g], |j| weight[order[j]] * d_out[(bags.of(order[j]), d)]);
        let element = (touched[g], d);
        squares[element] += gradient * gradient;
        table[element] -= rate * gradient / squares[element].sqrt();
    }
}

struct Batch {
    offsets: Vec<u32>,
    ids: Vec<u32>,
    weights: Vec<f32>,
    targets: Vec<f32>,
}

/// One step in f64 with a dense gradient, on half the squared distance to the targets. Gives the bags' sums.
fn reference_step(batch: &Batch, table: &mut [f64], squares: &mut [f64]) -> Vec<f64> {
    let (mut out, mut gradient) = (vec![0.0; BAGS * WIDTH], vec![0.0; table.len()]);
    for (at, out) in out.iter_mut().enumerate() {
        let items = batch.offsets[at / WIDTH] as usize..batch.offsets[at / WIDTH + 1] as usize;
        let terms = items.map(|k| (batch.ids[k] as usize * WIDTH + at % WIDTH, f64::from(batch.weights[k])));
        *out = terms.clone().map(|(element, weight)| weight * table[element]).sum();
        terms.for_each(|(element, weight)| {
            gradient[element] += weight * (*out - f64::from(batch.targets[at]))
        });
    }
    for ((value, square), gradient) in table.iter_mut().zip(squares).zip(gradient) {
        *square += gradient * gradient;
        *value -= f64::from(RATE) * gradient / square.sqrt();
    }
    out
}

#[kernel]
fn residual(out: In<f32, (B, D)>, targets: In<f32, (B, D)>, d_out: Out<f32, (B, D)>) {
    for at in grid(B, D) {
        d_out[at] = out[at] - targets[at];
    }
}

fn main() -> std::process::ExitCode {
    harness::run(|gpu| {
        let offsets: Vec<_> = (0..=BAGS as u32).map(|bag| (0..bag).map(|bag| bag % 11).sum()).collect();
        let count = offsets[BAGS] as usize;
        // A few rows take most lookups, as with real words or products.
        let ids =
            noise(count, 1).iter().map(|draw| (draw.abs().powi(8) * (ROWS - 1) as f32) as u32).collect();
        let batch = Batch { offsets, ids, weights: noise(count, 2), targets: noise(BAGS * WIDTH, 3) };
        let first_table = noise(ROWS * WIDTH, 4);

        let bags = Segments::new(gpu, &batch.offsets)?;
        let ids = Tensor::from_slice(gpu, &batch.ids, &[count])?;
        let weights = Tensor::from_slice(gpu, &batch.weights, &[count])?;
        let targets = Tensor::from_slice(gpu, &batch.targets, &[BAGS, WIDTH])?;
        let mut table = Tensor::from_slice(gpu, &first_table, &[ROWS, WIDTH])?;
        let mut squares = Tensor::from_slice(gpu, &vec![FIRST_SQUARES; ROWS * WIDTH], &[ROWS, WIDTH])?;
        let (mut out, mut d_out) = (Tensor::zeros(gpu, &[BAGS, WIDTH])?, Tensor::zeros(gpu, &[BAGS, WIDTH])?);
        let groups = ops::group_by(gpu, &ids, ROWS)?;
        let (touched, uses, order) = (groups.touched(), groups.segments(), groups.order());

        let mut expected_table: Vec<_> = first_table.into_iter().map(f64::from).collect();
        let mut expected_squares = vec![f64::from(FIRST_SQUARES); ROWS * WIDTH];
        for step in 1..=3 {
            lookup::launch(gpu, &table, &ids, &weights, &bags, &mut out)?;
            residual::launch(gpu, &out, &targets, &mut d_out)?;
            adagrad::launch(
                gpu,
                touched,
                uses,
                order,
                &weights,
                &bags,
                &d_out,
                RATE,
                &mut squares,
                &mut table,
            )?;
            let expected = reference_step(&batch, &mut expected_table, &mut expected_squares);
            compare(&format!("bags at step {step}"), &out.to_vec()?, &expected, 1e-5)?;
        }
        compare("table", &table.to_vec()?, &expected_table, 1e-5)?;
        compare("squares", &squares.to_vec()?, &expected_squares, 1e-4)
    })
}
