//! Which writes clear an error, and which elements have one.

use cosize::ops::{self, Scatter};
use cosize::{Distinct, Gpu, Result, Tensor, kernel};
use cosize_tests::{adapter, refused, vector};

fn spoil(gpu: &Gpu, out: &mut Tensor<i32>) -> Result<()> {
    ops::gather(gpu, &vector(gpu, &[4]), &vector(gpu, &[9]).broadcast(&out.shape())?, 0, out)
}

fn spoilt(gpu: &Gpu, shape: &[usize]) -> Result<Tensor<i32>> {
    let mut out = Tensor::zeros(gpu, shape)?;
    spoil(gpu, &mut out).map(|()| out)
}

#[kernel]
fn branches(x: In<f32, N>, y: Out<i32, (N, C)>) {
    for (n, c) in grid(N, C) {
        if x[n] < 0.0 && c > 0 {
            y[(n, c)] = 1;
        } else if x[n] > 1.0 || n == c {
            if n % 2 == 0 {
                y[(n, c)] = 2;
            } else {
                y[(n, c)] = 3;
            }
        } else {
            y[(n, c)] = 4;
        }
    }
}

#[kernel]
fn unrolled(x: In<f32, N>, y: Out<i32, (N, Fixed<3>)>) {
    for n in grid(N) {
        for c in 0..2 {
            y[(n, c)] = 1;
        }
        if x[n] > 0.0 {
            y[(n, 2)] = 2;
        } else {
            y[(n, 2)] = 3;
        }
    }
}

#[kernel]
fn by_position(x: In<f32, N>, y: Out<i32, (N, C)>) {
    for n in grid(N) {
        for c in grid(C) {
            if n < c {
                y[(n, c)] = x[n] as i32;
            }
            if n >= c && c < 5 {
                y[(n, c)] = 2;
            }
        }
    }
}

#[kernel]
fn loops_under_branches(x: In<f32, N>, y: Out<i32, (N, C)>) {
    for n in grid(N) {
        if x[n] > 0.0 {
            for c in grid(C) {
                y[(n, c)] = 1;
            }
        } else {
            for c in grid(C) {
                y[(n, c)] = 2;
            }
        }
    }
}

#[kernel]
fn never_read(x: In<f32, N>, y: InOut<i32, (N, C)>) {
    for (n, c) in grid(N, C) {
        y[(n, c)] = x[n] as i32;
    }
}

#[kernel]
fn misses_a_column(x: In<f32, N>, y: Out<i32, (N, Fixed<3>)>) {
    for n in grid(N) {
        y[(n, 0)] = 1;
        if x[n] > 0.0 {
            y[(n, 1)] = 2;
        } else {
            y[(n, 2)] = 3;
        }
    }
}

#[kernel]
fn misses_nan(x: In<f32, N>, y: Out<i32, (N, C)>) {
    for (n, c) in grid(N, C) {
        if x[n] < 0.0 {
            y[(n, c)] = 1;
        } else if x[n] >= 0.0 {
            y[(n, c)] = 2;
        }
    }
}

#[kernel]
fn reads_itself(x: In<f32, N>, y: InOut<i32, (N, C)>) {
    for (n, c) in grid(N, C) {
        y[(n, c)] += x[n] as i32;
    }
}

type Launch = fn(&Gpu, &Tensor<f32>, &mut Tensor<i32>) -> Result<()>;

#[test]
fn a_kernel_clears_an_error_exactly_if_it_stores_to_every_element() -> Result<()> {
    let cases: [(Launch, usize, bool); 9] = [
        (branches::launch, 3, true),
        (unrolled::launch, 3, true),
        (by_position::launch, 5, true),
        (loops_under_branches::launch, 3, true),
        (never_read::launch, 3, true),
        (by_position::launch, 6, false),
        (misses_a_column::launch, 3, false),
        (misses_nan::launch, 3, false),
        (reads_itself::launch, 3, false),
    ];
    for gpu in [Gpu::cpu(), adapter()] {
        let x = vector(&gpu, &[-1.0, 0.5, 2.0, f32::NAN, 0.0, 7.0]);
        for (case, (launch, columns, clears)) in cases.into_iter().enumerate() {
            let mut y = spoilt(&gpu, &[6, columns])?;
            launch(&gpu, &x, &mut y)?;
            assert_eq!(y.check().is_ok(), clears, "case {case} on {gpu}");
        }
    }
    Ok(())
}

#[test]
fn a_scatter_clears_an_error_only_through_a_permutation() -> Result<()> {
    for gpu in [Gpu::cpu(), adapter()] {
        let (x, groups) = (vector(&gpu, &[1, 2, 3]), ops::group_by(&gpu, &vector(&gpu, &[2, 0, 2]), 3)?);
        let assign = |at: &Distinct| {
            let mut out = spoilt(&gpu, &[at.extent()])?;
            ops::scatter(&gpu, &x, at, 0, Scatter::ASSIGN, &mut out).and_then(|()| out.to_vec())
        };
        assert_eq!(assign(&Distinct::new(&gpu, &[2, 0, 1], 3)?)?, [2, 3, 1]);
        assert_eq!(assign(groups.order())?, [2, 1, 3]);
        refused(assign(groups.touched()), &["index 9"]);
        refused(assign(&Distinct::new(&gpu, &[2, 0, 1], 4)?), &["index 9"]);
    }
    Ok(())
}

#[test]
fn an_error_is_cleared_piece_by_piece() -> Result<()> {
    for gpu in [Gpu::cpu(), adapter()] {
        let x = spoilt(&gpu, &[5, 4])?;
        let (odd, last) = (x.slice(1, 1..)?.step(1, 2)?, x.select(1, 2)?);
        for mut piece in [odd.transpose(), x.select(1, 0)?.flip(0)?, last.step(0, 2)?, last.slice(0, 1..4)?] {
            refused(x.check(), &["index 9"]);
            ops::fill(&gpu, 1, &mut piece)?;
            piece.check()?;
        }
        assert_eq!(x.to_vec()?, [1; 20]);
    }
    Ok(())
}

#[test]
fn interleaved_views_keep_their_errors_apart() -> Result<()> {
    for gpu in [Gpu::cpu(), adapter()] {
        let (x, mut copy) = (vector(&gpu, &[1; 12]), vector(&gpu, &[0; 6]));
        spoil(&gpu, &mut x.step(0, 2)?)?;
        ops::copy(&gpu, &x.slice(0, 1..)?.step(0, 2)?, &mut copy)?;
        assert_eq!(copy.to_vec()?, [1; 6]);
        refused(x.slice(0, 1..)?.step(0, 3)?.to_vec(), &["index 9"]);
    }
    Ok(())
}
