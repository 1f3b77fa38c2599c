//! Kernels and their items add no warning, and are named like any Rust item.
#![deny(warnings, missing_docs)]

/// Items for kernels.
pub mod shapes {
    use cosize::{device, layouts, monoid};

    #[device]
    const HALF: f32 = 0.5;

    /// An interval.
    #[device]
    pub struct Span {
        /// Its start.
        pub low: f32,
        /// Its end.
        pub high: f32,
    }

    /// The middle of an interval.
    #[device]
    pub fn middle(span: Span) -> f32 {
        (span.low + span.high) * HALF
    }

    /// The interval that holds both.
    #[monoid(commutative, identity = Span { low: f32::INFINITY, high: f32::NEG_INFINITY })]
    pub fn hull(a: Span, b: Span) -> Span {
        Span { low: a.low.minimum(b.low), high: a.high.maximum(b.high) }
    }

    /// Shares its name with a macro of the standard library.
    #[device]
    pub fn line(x: f32) -> f32 {
        2.0 * x + 1.0
    }

    layouts! {
        /// Four values for each of 64 threads.
        pub THREADS = (64, 4) : (4, 1);
    }
}

use shapes::{Span as Interval, THREADS, hull as union};

/// The middle of a vector's values.
#[cosize::kernel(tile(n = 256), threads = THREADS, portable)]
pub fn midrange(x: In<f32, N>, unused: f32, y: Out<f32, ()>) {
    #[allow(unused_variables)]
    let spare = 1;
    y[()] = shapes::line(crate::shapes::middle(reduce(union, N, |n| Interval { low: x[n], high: x[n] })));
}

#[cosize::kernel]
fn never_launched() {}

fn main() -> cosize::Result<()> {
    let gpu = cosize::Gpu::cpu();
    let x = cosize::Tensor::from_slice(&gpu, &[3.0, -1.0, 7.0], &[3])?;
    let mut y = cosize::Tensor::zeros(&gpu, &[])?;
    midrange::launch(&gpu, &x, 0.0, &mut y)?;
    assert_eq!(y.item()?, shapes::line(shapes::middle(Interval { low: -1.0, high: 7.0 })));
    Ok(())
}
