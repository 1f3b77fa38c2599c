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

#[cosize::device]
const STEP: u32 = 2;

// These are not Rust, so the host goes without them.
#[cosize::device]
fn backwards(digits: [u32; 3]) -> u32 {
    let mut number = 0;
    for digit in digits.rev() {
        number = number * 10 + digit;
    }
    number
}

#[cosize::device]
fn evens(mut total: u32) -> u32 {
    for j in (0..6).step_by(STEP) {
        total += j;
    }
    total
}

#[cosize::device]
fn evens_backwards(mut number: i32) -> i32 {
    for j in (0..=4).step_by(2).rev() {
        number = number * 10 + j;
    }
    number
}

#[cosize::device]
const DIAGONAL: f32 = f32::sqrt(2.0);

#[cosize::device]
fn highest() -> bool {
    bool::MAX
}

#[cosize::device]
fn twice(x: f32) -> [Interval; 2] {
    [Interval { low: x, high: x }; 2]
}

macro_rules! documented {
    ($($line:literal)+) => {
        $(#[doc = $line] #[doc = $line] #[doc = $line] #[doc = $line] #[doc = $line])+
        #[cosize::kernel]
        fn at_length() {}
    };
    (times_five $($line:literal)+) => { documented!($($line $line $line $line $line)+); };
}

// Three hundred lines of documentation are no long expression.
documented!(times_five "a" "b" "c" "d" "e" "f" "g" "h" "i" "j" "k" "l");

macro_rules! many_names {
    ($($name:ident)+) => {
        $(#[cosize::device] const $name: u32 = 1;)+

        // The signature's names are not fetched again with the body's, which would pass the recursion limit.
        #[cosize::kernel]
        fn named(y: Out<u32, { 0 $(+ $name)+ }>) {
            y[0] = STEP;
        }
    };
}

many_names!(
    A0 A1 A2 A3 A4 A5 A6 A7 A8 A9 B0 B1 B2 B3 B4 B5 B6 B7 B8 B9 C0 C1 C2 C3 C4 C5 C6 C7 C8 C9 D0 D1 D2 D3 D4 D5 D6 D7 D8 D9
);

#[test]
fn items_of_another_module_run() -> cosize::Result<()> {
    let gpu = cosize::Gpu::cpu();
    let x = cosize::Tensor::from_slice(&gpu, &[3.0, -1.0, 7.0], &[3])?;
    let mut y = cosize::Tensor::zeros(&gpu, &[])?;
    midrange::launch(&gpu, &x, 0.0, &mut y)?;
    assert_eq!(y.item()?, shapes::line(shapes::middle(Interval { low: -1.0, high: 7.0 })));
    Ok(())
}
