//! Costly work under a condition.

use cosize::{Tensor, kernel};
use cosize_tests::{adapter, tabulate, vector};

use super::*;

#[test]
fn costly_arithmetic_is_computed_inside_a_branch() {
    #[kernel]
    fn scramble(x: In<u32, N>, y: Out<u32, N>) {
        for n in grid(N) {
            let (mut a, mut b) = (x[n], n as u32);
            if a % 3 == 0 {
                for _ in 0..30 {
                    (a, b) = ((a ^ b) * 12_345, a >> 3);
                }
            } else if a % 3 == 1 {
                for _ in 0..30 {
                    a = (a ^ a >> 5) * 54_321;
                }
            }
            y[n] = a + b;
        }
    }
    let x = numbers(1001, 1000);
    let expected = Vec::from_iter(x.iter().zip(0_u32..).map(|(&first, n)| {
        let (a, b) = (0..30).fold((first, n), |(a, b), _| match first % 3 {
            0 => ((a ^ b).wrapping_mul(12_345), a >> 3),
            1 => ((a ^ a >> 5).wrapping_mul(54_321), b),
            _ => (a, b),
        });
        a.wrapping_add(b)
    }));
    everywhere(|gpu| {
        let mut y = Tensor::zeros(gpu, &[x.len()])?;
        scramble::launch(gpu, &vector(gpu, &x), &mut y)?;
        assert_eq!(y.to_vec()?, expected);
        Ok(())
    });

    let [x, y] = [(); 2].map(|()| vector(&adapter(), &[0; 1 << 16]));
    let text = scramble::explain(&adapter(), &x, &y).unwrap();
    let indents = |word: &'static str| {
        text.lines().filter(move |line| line.contains(word)).map(|line| line.len() - line.trim_start().len())
    };
    let outermost = indents("let ").min().unwrap();
    for factor in ["12345u", "54321u"] {
        assert!(indents(factor).min().unwrap() > outermost, "{text}");
    }
}

#[test]
fn a_reduction_under_a_false_condition_takes_no_turns() {
    #[kernel]
    fn some_rows(x: In<u32, (R, C)>, wanted: In<bool, R>, y: Out<u32, R>) {
        for r in grid(R) {
            y[r] = if wanted[r] { reduce(sum, C, |c| x[(r, c)]) } else { 7 };
        }
    }
    everywhere(|gpu| {
        for (rows, columns) in [(37, 5), (70, 3001), (2, 70_001)] {
            let (x, wanted) = (
                tabulate(gpu, &[rows, columns], |at| (at / columns) as u32),
                tabulate(gpu, &[rows], |row| row % 3 == 1),
            );
            let mut y = Tensor::zeros(gpu, &[rows])?;
            some_rows::launch(gpu, &x, &wanted, &mut y)?;
            assert_eq!(
                y.to_vec()?,
                Vec::from_iter((0..rows).map(|row| if row % 3 == 1 { (row * columns) as u32 } else { 7 }))
            );
        }
        Ok(())
    });

    // The count of turns is made from the flag, which therefore has been loaded before the loop.
    let (x, wanted) = (Tensor::zeros(&adapter(), &[5000, 9000]).unwrap(), vector(&adapter(), &[false; 5000]));
    let text = some_rows::explain(&adapter(), &x, &wanted, &vector(&adapter(), &[0; 5000])).unwrap();
    assert!(text.lines().any(|line| line.contains("let c_tiles") && line.contains("select(")), "{text}");
}
