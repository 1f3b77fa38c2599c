//! State that is carried from step to step.

use cosize::{Error, Segments, Tensor, device, f16, kernel};
use cosize_tests::vector;

use super::*;

#[device]
fn collatz(start: u32) -> u32 {
    let (mut n, mut steps) = (start as u64, 0);
    while n > 1 {
        n = if n & 1 == 0 { n / 2 } else { 3 * n + 1 };
        steps += 1;
    }
    steps
}

#[test]
fn a_while_loop_ends_where_each_step_says() {
    #[kernel]
    fn lengths(x: In<u32, N>, y: Out<u8, N>) {
        for n in grid(N) {
            y[n] = collatz(x[n]) as u8;
        }
    }
    #[kernel(tile(n = 24), threads = (8, 3) : (3, 1))]
    fn three_each(x: In<u32, N>, y: Out<u8, N>) {
        for n in grid(N) {
            y[n] = collatz(x[n]) as u8;
        }
    }
    everywhere(|gpu| {
        let x = numbers(301, 900);
        for launch in [lengths::launch, three_each::launch] {
            let mut y = Tensor::zeros(gpu, &[x.len()])?;
            launch(gpu, &vector(gpu, &x), &mut y)?;
            assert_eq!(y.to_vec()?, Vec::from_iter(x.iter().map(|&x| collatz(x) as u8)));
        }
        Ok(())
    });
}

#[test]
fn a_mandelbrot_set_is_that_of_plain_rust() {
    #[device]
    fn escape(cx: i32, cy: i32, limit: u32) -> u32 {
        // In 4,096ths, so that every device agrees.
        let (mut x, mut y, mut i) = (0, 0, 0);
        while i < limit && x * x + y * y < 4 << 24 {
            (x, y) = (((x * x - y * y) >> 12) + cx, ((x * y) >> 11) + cy);
            i += 1;
        }
        i
    }
    #[kernel]
    fn mandelbrot(limit: u32, image: Out<u32, (H, W)>) {
        for (h, w) in grid(H, W) {
            image[(h, w)] = escape(w as i32 * 300 - 8192, h as i32 * 400 - 4096, limit);
        }
    }
    everywhere(|gpu| {
        for limit in [0, 1100] {
            let mut image = Tensor::zeros(gpu, &[11, 37])?;
            mandelbrot::launch(gpu, limit, &mut image)?;
            let expected = (0..11 * 37).map(|at| escape(at % 37 * 300 - 8192, at / 37 * 400 - 4096, limit));
            assert_eq!(image.to_vec()?, Vec::from_iter(expected));
        }
        Ok(())
    });
}

#[test]
fn a_recurrence_stores_at_each_step_in_either_direction() {
    #[kernel]
    fn recur(u: In<f32, (L, D)>, y: Out<f16, (L, D)>, z: InOut<f32, (L, D)>) {
        for d in grid(D) {
            let mut h = [0.0, 1.0];
            for l in 0..L {
                h = [h[1], (h[0] + u[(l, d)]) % 7.0];
                y[(l, d)] = h[1] as f16;
            }
            let mut after = h[1];
            for l in (0..L).rev() {
                after += z[(l, d)];
                z[(l, d)] = after;
            }
        }
    }
    everywhere(|gpu| {
        for (length, width) in [(13, 37), (1030, 3), (1, 1), (0, 4)] {
            let u = Vec::from_iter(numbers(length * width, 9).into_iter().map(|u| u as f32));
            let tensor = || Tensor::from_slice(gpu, &u, &[length, width]);
            let (mut y, mut z) = (Tensor::zeros(gpu, &[length, width])?, tensor()?);
            recur::launch(gpu, &tensor()?, &mut y, &mut z)?;
            let (mut forwards, mut backwards) = (vec![f16::ZERO; u.len()], u.clone());
            for d in 0..width {
                let mut h = [0.0, 1.0];
                for at in (d..u.len()).step_by(width) {
                    h = [h[1], (h[0] + u[at]) % 7.0];
                    forwards[at] = f16::from_f32(h[1]);
                }
                for at in (d..u.len()).step_by(width).rev() {
                    h[1] += u[at];
                    backwards[at] = h[1];
                }
            }
            assert_eq!((y.to_vec()?, z.to_vec()?), (forwards, backwards));
        }
        Ok(())
    });
}

#[test]
fn later_stores_to_an_element_win() {
    /// The positions of each row's odd numbers, padded, and its last such position.
    #[kernel]
    fn odd_ones(x: In<u32, (R, C)>, found: Out<i32, (R, K)>, last_odd: Out<i32, R>) {
        for r in grid(R) {
            let mut count = 0;
            last_odd[r] = -1;
            for c in 0..C {
                if x[(r, c)] % 2 == 1 && count < K {
                    found[(r, count)] = c as i32;
                    count += 1;
                }
            }
            for c in 0..C {
                if x[(r, c)] % 2 == 1 {
                    last_odd[r] = c as i32;
                }
            }
            while count < K {
                found[(r, count)] = -1;
                count += 1;
            }
            if r == 3 {
                last_odd[r] = 99;
            }
        }
    }
    everywhere(|gpu| {
        let x = numbers(45 * 7, 1000);
        let (mut found, mut last) = (Tensor::zeros(gpu, &[45, 4])?, Tensor::zeros(gpu, &[45])?);
        odd_ones::launch(gpu, &Tensor::from_slice(gpu, &x, &[45, 7])?, &mut found, &mut last)?;
        let odd = |row: &[u32]| Vec::from_iter((0..7).filter(|&c| row[c as usize] % 2 == 1));
        let padded = x.chunks(7).flat_map(|row| odd(row).into_iter().chain([-1; 4]).take(4));
        assert_eq!(found.to_vec()?, Vec::from_iter(padded));
        let mut lasts = Vec::from_iter(x.chunks(7).map(|row| odd(row).pop().unwrap_or(-1)));
        lasts[3] = 99;
        assert_eq!(last.to_vec()?, lasts);
        Ok(())
    });
}

#[test]
fn a_reduction_runs_inside_a_loop_that_it_ends() {
    /// The least power of two that leaves at most `most` of a row's elements at or above it.
    #[kernel]
    #[schedule(Shared, tile(r = 6, c = 8), threads = ((8, 2), 3) : ((6, 1), 2))]
    fn threshold(x: In<u32, (R, C)>, most: u32, y: Out<u32, R>, kept: Out<bool, (R, C)>) {
        for r in grid(R) {
            let mut limit = 1;
            while reduce(sum, C, |c| (x[(r, c)] >= limit) as u32) > most {
                limit *= 2;
            }
            y[r] = limit;
            for c in grid(C) {
                kept[(r, c)] = x[(r, c)] >= limit;
            }
        }
    }
    everywhere(|gpu| {
        for (schedule, width) in threshold::Schedule::ALL.into_iter().flat_map(|own| [(own, 5), (own, 77)]) {
            let x = Vec::from_iter(numbers(9 * width, 1000).iter().zip(0..).map(|(x, at)| x >> (at / width)));
            let (mut y, mut kept) = (Tensor::zeros(gpu, &[9])?, Tensor::zeros(gpu, &[9, width])?);
            schedule.launch(gpu, &Tensor::from_slice(gpu, &x, &[9, width])?, 2, &mut y, &mut kept)?;
            let least = |row: &[u32]| {
                (0..)
                    .map(|bits| 1 << bits)
                    .find(|&limit| row.iter().filter(|&&x| x >= limit).count() <= 2)
                    .unwrap()
            };
            assert_eq!(y.to_vec()?, Vec::from_iter(x.chunks(width).map(least)));
            let expected = x.chunks(width).flat_map(|row| row.iter().map(|&x| x >= least(row)));
            assert_eq!(kept.to_vec()?, Vec::from_iter(expected));
        }
        Ok(())
    });
}

#[test]
fn a_loop_runs_in_a_reduction_and_before_a_sorted_merge() {
    #[kernel]
    fn totals(x: In<u32, N>, total: Out<u32, ()>, by_length: InOut<f32, B>, visits: InOut<u32, V>) {
        total[()] = reduce(sum, N, |n| collatz(x[n]));
        for n in grid(N) {
            let (mut at, mut steps) = (x[n], 0);
            while at > 0 {
                visits[at].merge(sum, 1);
                visits[at / 3].merge(sum, 100);
                (at, steps) = (at / 2, steps + 1);
            }
            by_length[steps * 100].merge(sum, x[n] as f32);
        }
    }
    everywhere(|gpu| {
        let x = numbers(700, 40);
        let (mut total, mut by_length, mut visits) =
            (Tensor::zeros(gpu, &[])?, Tensor::zeros(gpu, &[601])?, Tensor::zeros(gpu, &[40])?);
        totals::launch(gpu, &vector(gpu, &x), &mut total, &mut by_length, &mut visits)?;
        let (mut lengths, mut seen) = (vec![0.0; 601], vec![0; 40]);
        for &x in &x {
            let path = Vec::from_iter((0..).map(|bits| x as usize >> bits).take_while(|&at| at > 0));
            path.iter().for_each(|&at| seen[at] += 1);
            path.iter().for_each(|&at| seen[at / 3] += 100);
            lengths[path.len() * 100] += x as f32;
        }
        assert_eq!(total.item()?, x.iter().map(|&x| collatz(x)).sum::<u32>());
        assert_eq!((by_length.to_vec()?, visits.to_vec()?), (lengths, seen));
        Ok(())
    });
}

#[test]
fn a_segment_is_walked_in_turn() {
    #[kernel]
    fn discounted(reward: In<i32, K>, episodes: Segments<B, K>, value: Out<i32, K>) {
        for b in grid(B) {
            let mut later = 0;
            for k in episodes[b].rev() {
                later = reward[k] + later / 2;
                value[k] = later;
            }
        }
    }
    everywhere(|gpu| {
        let ends = offsets(&[3, 0, 1500, 1, 0, 17]);
        let reward = Vec::from_iter(numbers(1521, 99).into_iter().map(|own| own as i32));
        let (mut value, mut expected) = (Tensor::zeros(gpu, &[1521])?, reward.clone());
        discounted::launch(gpu, &vector(gpu, &reward), &Segments::new(gpu, &ends)?, &mut value)?;
        for k in (0..1521).rev().filter(|k| !ends.contains(&(k + 1))) {
            expected[k as usize] += expected[k as usize + 1] / 2;
        }
        assert_eq!(value.to_vec()?, expected);
        Ok(())
    });
}

#[test]
fn a_bad_index_in_a_loop_is_an_error_only_if_its_step_is_taken() {
    #[kernel]
    #[schedule(Several, tile(n = 8), threads = (4, 2) : (2, 1))]
    fn chase(next: In<u32, V>, hops: In<u32, N>, offset: u32, y: Out<u32, N>) {
        for n in grid(N) {
            let mut at = 0;
            for _ in 0..hops[n] {
                at = next[at] + next[n + offset] * 0;
                if at == 4 {
                    break;
                }
            }
            y[n] = at;
        }
    }
    everywhere(|gpu| {
        for schedule in chase::Schedule::ALL {
            let run = |next: &[u32], hops: &[u32], offset| {
                let mut y = Tensor::zeros(gpu, &[hops.len()])?;
                schedule.launch(gpu, &vector(gpu, next), &vector(gpu, hops), offset, &mut y)?;
                y.to_vec()
            };
            assert_eq!(run(&[1, 2, 9], &[3, 1, 2, 0, 0], 0)?, [9, 1, 2, 0, 0]);
            assert_eq!(run(&[1, 4, 9], &[1, 7, 2], 0)?, [1, 4, 4]);
            assert!(matches!(run(&[1, 2, 9], &[0, 4], 0), Err(Error::IndexOutOfRange { index: 9, .. })));
            assert!(matches!(run(&[1, 2, 9], &[1, 0], 5), Err(Error::IndexOutOfRange { index: 5, .. })));
        }
        Ok(())
    });
}

#[test]
fn a_long_constant_loop_stays_a_loop() -> Result<()> {
    #[kernel]
    fn stir(x: InOut<u32, N>) {
        for n in grid(N) {
            let mut own = x[n];
            for round in 0..5000 {
                own = own.rotate_left(5) * 31 + round;
            }
            x[n] = own;
        }
    }
    let gpu = cosize_tests::adapter();
    let mut x = vector(&gpu, &[1, 2, 3]);
    assert!(stir::explain(&gpu, &x)?.len() < 5000);
    stir::launch(&gpu, &mut x)?;
    let stirred =
        |own| (0..5000).fold(own, |own: u32, round| own.rotate_left(5).wrapping_mul(31).wrapping_add(round));
    assert_eq!(x.to_vec()?, [1, 2, 3].map(stirred));
    Ok(())
}
