use cosize::{Gpu, Tensor, kernel};

#[kernel]
fn parameters(
    a: &[f32],
    b: In<f32>,
    c: In<String, N>,
    d: Out<Index<N>, N>,
    e: In<f32, [N]>,
    f: usize,
    (g, h): (f32, f32),
    #[layout(4 : 1)] i: f32,
    i: f32,
) {
}

#[kernel]
fn clash(N: f32, x: In<f32, N>) {}

#[kernel]
fn returns(x: In<f32, N>) -> f32 {}

#[kernel]
async fn not_plain() {}

#[kernel]
fn unknown_bound<T: Ord>(x: In<T, N>) {}

#[kernel]
fn no_type<T: Float + Integer>(x: In<T, N>) {}

#[kernel]
fn sized<const K: usize>() {}

#[kernel]
fn shadows<f32>() {}

#[kernel]
fn bounds_another<T>()
where
    T::Acc: Float,
{
}

#[kernel]
fn method(self) {}

#[kernel]
struct NotAFunction;

#[kernel]
fn one_mistake<T: Float>(x: In<T, N>, y: Out<T, N>) {
    for n in grid(N) {
        y[n] = x[m];
    }
}

// The stubs keep callers building.
fn caller(gpu: &Gpu, x: &Tensor<f32>, y: &mut Tensor<f32>) -> cosize::Result<()> {
    one_mistake::launch(gpu, x, y)?;
    unknown_bound::launch(gpu, x)
}

fn main() {}
