//! Variables, conditions, arrays, static loops and the inference of literals.

use cosize::{Tensor, f16, kernel};

use super::*;

#[test]
fn conditions_choose_values_and_assignments() {
    #[kernel]
    fn classify(x: In<i32, N>, y: Out<i32, N>) {
        for n in grid(N) {
            let (mut a, mut b) = (x[n], 1);
            if a > 20 {
                b = 2;
                if a % 2 == 0 {
                    a -= 20;
                }
            } else if a < -20 {
                (a, b) = (b, a);
            } else {
                let a = 5;
                b += a;
            }
            y[n] = a * 100 + if b > 1 { b } else { -b };
        }
    }
    let classify = |x: i32| match x {
        21.. => (if x % 2 == 0 { x - 20 } else { x }) * 100 + 2,
        ..-20 => 100 - x,
        _ => x * 100 + 6,
    };
    everywhere(|gpu| {
        let (x, mut y) = (integers(131), Tensor::zeros(gpu, &[131])?);
        classify::launch(gpu, &vector(gpu, &x), &mut y)?;
        assert_eq!(y.to_vec()?, x.into_iter().map(classify).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn conditional_stores_leave_the_rest_alone() {
    #[kernel]
    fn split(x: In<i32, N>, high: Out<i32, N>, low: Out<i32, N>) {
        for n in grid(N) {
            if x[n] >= 0 { high[n] = x[n] } else { low[n] = x[n] }
        }
    }
    everywhere(|gpu| {
        let x = integers(77);
        let (mut high, mut low) = (vector(gpu, &[99; 77]), vector(gpu, &[99; 77]));
        split::launch(gpu, &vector(gpu, &x), &mut high, &mut low)?;
        assert_eq!(high.to_vec()?, x.iter().map(|&x| if x >= 0 { x } else { 99 }).collect::<Vec<_>>());
        assert_eq!(low.to_vec()?, x.iter().map(|&x| if x < 0 { x } else { 99 }).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn conditions_guard_the_loads_under_them() {
    #[kernel]
    fn peaks(x: In<i32, N>, peak: Out<bool, N>, step: Out<i32, N>) {
        for n in grid(N) {
            peak[n] = (n == 0 || x[n - 1] < x[n]) && !(n + 1 < N && x[n + 1] >= x[n]);
            step[n] = if n > 0 { x[n] - x[n - 1] } else { 0 };
        }
    }
    everywhere(|gpu| {
        let x = integers(67);
        let (mut peak, mut step) = (Tensor::zeros(gpu, &[67])?, Tensor::zeros(gpu, &[67])?);
        peaks::launch(gpu, &vector(gpu, &x), &mut peak, &mut step)?;
        let is_peak = |n: usize| (n == 0 || x[n - 1] < x[n]) && (n == 66 || x[n + 1] < x[n]);
        assert_eq!(peak.to_vec()?, (0..67).map(is_peak).collect::<Vec<_>>());
        assert_eq!(step.to_vec()?, (0..67_usize).map(|n| x[n] - x[n.saturating_sub(1)]).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn a_load_sees_the_stores_before_it() {
    #[kernel]
    fn update(y: InOut<i32, N>, before: Out<i32, N>, after: Out<i32, N>) {
        for n in grid(N) {
            let old = y[n];
            y[n] += 3;
            if old < 0 {
                y[n] *= 2;
            }
            before[n] = old;
            after[n] = y[n];
            after[n] -= 1;
        }
    }
    everywhere(|gpu| {
        let x = integers(45);
        let [mut y, mut before, mut after] = [vector(gpu, &x), vector(gpu, &[0; 45]), vector(gpu, &[0; 45])];
        update::launch(gpu, &mut y, &mut before, &mut after)?;
        let expected: Vec<_> = x.iter().map(|&x| (x + 3) * if x < 0 { 2 } else { 1 }).collect();
        assert_eq!(after.to_vec()?, expected.iter().map(|y| y - 1).collect::<Vec<_>>());
        assert_eq!((y.to_vec()?, before.to_vec()?), (expected, x));
        Ok(())
    });
}

#[test]
fn static_loops_sort_an_array() {
    #[kernel]
    fn sort(x: In<i32, (R, Fixed<5>)>, y: Out<i32, { (R, 5) }>) {
        for r in grid(R) {
            let mut row = [0; 5];
            for j in 0..row.len() {
                row[j] = x[(r, j)];
                for i in (0..=j).rev() {
                    if i > 0 && row[i - 1] > row[i] {
                        (row[i - 1], row[i]) = (row[i], row[i - 1]);
                    }
                }
            }
            for j in grid(5) {
                y[(r, j)] = row[j];
            }
        }
    }
    everywhere(|gpu| {
        let (mut x, mut y) = (integers(37 * 5), Tensor::zeros(gpu, &[37, 5])?);
        sort::launch(gpu, &Tensor::from_slice(gpu, &x, &[37, 5])?, &mut y)?;
        x.chunks_mut(5).for_each(<[i32]>::sort);
        assert_eq!(y.to_vec()?, x);
        let four = Tensor::zeros(gpu, &[37, 4])?;
        refused(sort::launch(gpu, &four, &mut y), &["5 in the kernel, but 4 in `x`"]);
        Ok(())
    });
}

#[test]
fn an_array_takes_a_run_time_subscript() {
    #[kernel]
    fn poke(at: In<i8, N>, y: Out<u32, N>) {
        const START: [(u32, bool); 3] = [(1, true), (20, false), (300, true)];
        for n in grid(N) {
            let mut table = START;
            table[at[n]].0 += 4000;
            let [first, .., (_, flag)] = table;
            let mut total = table[at[n] + 1].0 * 10_000 + first.1 as u32 + flag as u32;
            for (value, _) in table {
                total += value;
            }
            y[n] = total;
        }
    }
    everywhere(|gpu| {
        let mut y = Tensor::zeros(gpu, &[2])?;
        poke::launch(gpu, &vector(gpu, &[0, 1]), &mut y)?;
        assert_eq!(y.to_vec()?, [204_323, 3_004_323]);
        Ok(())
    });
}

#[test]
fn literals_take_their_type_from_later_code() {
    #[kernel]
    fn horner<T: Float>(x: In<T, N>, y: Out<T, N>, wide: Out<u64, N>) {
        for n in grid(N) {
            let mut total = 0.0;
            for power in (0..6).step_by(2) {
                total = total * 0.5 + x[n] * power as T + 1;
            }
            y[n] = total;
            let shifted = 1 << 40;
            wide[n] = shifted + n as u64;
        }
    }
    everywhere(|gpu| {
        let (mut y, mut wide) = (Tensor::zeros(gpu, &[3])?, Tensor::zeros(gpu, &[3])?);
        horner::launch(gpu, &vector(gpu, &[1.0, -2.0, 0.5].map(f16::from_f32)), &mut y, &mut wide)?;
        assert_eq!(y.to_vec()?, [6.75, -8.25, 4.25].map(f16::from_f32));
        assert_eq!(wide.to_vec()?, [0, 1, 2].map(|n| (1 << 40) + n));
        Ok(())
    });
}

#[test]
fn constant_arithmetic_wraps_as_it_does_at_run_time() {
    #[kernel]
    fn constants(y: Out<u8, 4>) {
        let big = 200;
        y[0] = (big + 100) / 2;
        y[1] = !0 >> 4;
        y[2] = -1_i8 as u8;
        y[3] = 7 / (big - big);
    }
    everywhere(|gpu| {
        let mut y = Tensor::zeros(gpu, &[4])?;
        constants::launch(gpu, &mut y)?;
        assert_eq!(y.to_vec()?, [22, 15, 255, 7]);
        Ok(())
    });
}

#[test]
fn parameters_may_be_mut() {
    #[kernel]
    fn cap(mut limit: i32, mut count: Extent<N>, mut y: InOut<i32, N>) {
        if limit < 0 {
            limit = -limit;
        }
        for n in grid(count) {
            y[n] = y[n].min(limit);
        }
    }
    everywhere(|gpu| {
        let mut y = vector(gpu, &[1, 9, 4]);
        cap::launch(gpu, -4, 3, &mut y)?;
        assert_eq!(y.to_vec()?, [1, 4, 4]);
        Ok(())
    });
}

#[test]
fn float_constants_choose_branches_and_elements() {
    #[kernel]
    fn halfway(y: InOut<i32, 3>, seen: Out<i32, ()>) {
        const SHARE: f32 = 0.5;
        y[1] = 7;
        seen[()] = if SHARE > 1.0 { y[3] } else { y[(SHARE * 3.0) as u32] };
    }
    everywhere(|gpu| {
        let (mut y, mut seen) = (vector(gpu, &[0; 3]), Tensor::zeros(gpu, &[])?);
        halfway::launch(gpu, &mut y, &mut seen)?;
        assert_eq!(seen.item()?, 7);
        Ok(())
    });
}
