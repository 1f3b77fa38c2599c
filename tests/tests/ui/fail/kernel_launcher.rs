use cosize::{Gpu, Tensor, kernel};

#[kernel]
fn step<T: Float>(rows: In<Distinct<V>, K>, table: InOut<T, V>) {
    for k in grid(K) {
        table[rows[k]] += 1.0;
    }
}

// Indices that may repeat are not `Distinct`, and an output is borrowed mutably.
fn caller(gpu: &Gpu, ids: &Tensor<u32>, table: &Tensor<f32>) -> cosize::Result<()> {
    step::launch(gpu, ids, table)
}

fn main() {}
