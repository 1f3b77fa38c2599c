//! `break`, `continue`, `return` and `match`. Each helper is also plain Rust, which says what it must give.

use cosize::{Tensor, device, kernel};
use cosize_tests::vector;

use super::*;

#[device]
const SPECIAL: u32 = 41;

/// Tests that each helper gives in a kernel what it gives on the host, with one point for a thread and with three.
macro_rules! like_rust {
    ($(fn $name:ident($x:ident) $body:block)+) => {$(
        mod $name {
            use super::*;

            #[device]
            fn helper($x: u32) -> u32 $body

            #[kernel]
            #[schedule(Several, tile(n = 12), threads = (4, 3) : (1, 4))]
            fn apply(x: In<u32, N>, y: Out<u32, N>) {
                for n in grid(N) {
                    y[n] = if n % 7 == 3 { 0 } else { helper(x[n]) };
                }
            }

            #[test]
            fn is_like_rust() {
                everywhere(|gpu| {
                    let x = Vec::from_iter(0..131);
                    for schedule in apply::Schedule::ALL {
                        let mut y = Tensor::zeros(gpu, &[x.len()])?;
                        schedule.launch(gpu, &vector(gpu, &x), &mut y)?;
                        assert_eq!(y.to_vec()?, Vec::from_iter(x.iter().map(|&x| if x % 7 == 3 { 0 } else { helper(x) })));
                    }
                    Ok(())
                });
            }
        }
    )+};
}

like_rust! {
    fn early_returns(x) {
        if x < 2 {
            return 100;
        }
        let half = if x & 1 == 0 { x / 2 } else { return x; };
        for divisor in 2..half {
            if half % divisor == 0 {
                return divisor + 1000;
            }
        }
        half + 2000
    }

    fn loop_with_a_value(x) {
        let mut own = x;
        let mut seen = 0;
        let found = loop {
            own += 7;
            if own & 3 == 0 {
                continue;
            }
            seen += own;
            if own % 5 == 1 {
                break own * 2;
            } else if own > 120 {
                break 1;
            }
            seen += 1;
        };
        found * 10_000 + seen
    }

    fn labels(x) {
        let mut total = 0;
        'outer: for a in 0..x % 9 {
            let mut b = 0;
            while b < 6 {
                b += 1;
                if a + b == 7 {
                    continue 'outer;
                }
                if a * b > x % 23 {
                    break 'outer;
                }
                if b == 5 && a == 1 && x > 100 {
                    return total + 50_000;
                }
                total += a * 10 + b;
            }
            total += 1000;
        }
        total + 'block: {
            if x & 1 == 0 {
                break 'block 3;
            }
            4
        }
    }

    fn unrolled_with_jumps(x) {
        let mut total = 0;
        for j in 0..8 {
            if j == 6 {
                break;
            }
            if (x >> j) & 1 == 0 {
                continue;
            }
            total += j + 1;
            if total > 8 {
                break;
            }
            total += 1;
        }
        for j in 0..1000 {
            if j * j > x {
                return total * 100 + j;
            }
        }
        0
    }

    fn signed_and_stepped_ranges(x) {
        let (reach, mut total) = ((x % 6) as i32 - 1, 0_i32);
        for d in -reach..=reach {
            total = total * 3 % 1001 + d;
        }
        for d in (x as i8 / 2 - 50..100).step_by(7) {
            total = total * 3 % 1001 + d as i32;
        }
        for d in (x as u64 + (1 << 40)..=(1 << 40) + 70).rev().step_by(3) {
            total = total * 3 % 1001 + (d % 101) as i32;
        }
        for d in u32::MAX - x % 3..=u32::MAX {
            total += (d % 7) as i32;
        }
        (total + 5000) as u32
    }

    fn matches(x) {
        let kind = match x {
            0 | 1 => 1,
            SPECIAL => return 7,
            small @ 2..10 if small & 1 == 0 => small,
            ..=20 => 3,
            100.. => 4,
            other => other / 10,
        };
        let sign = match x as i32 - 50 {
            i32::MIN..=-1 => 1,
            0 => 2,
            1..=i32::MAX => 3,
        };
        let both = match (x % 3, x > 64) {
            (0, true) => 1,
            (0, false) | (1, _) => 2,
            (rest, _) => rest + 3,
        };
        kind * 100 + sign * 10 + both
    }
}

#[test]
fn continue_and_return_keep_later_stores_from_happening() {
    #[kernel]
    fn some(x: In<u32, N>, skips: bool, y: Out<u32, N>) {
        if skips {
            return;
        }
        for n in grid(N) {
            match x[n] {
                0 => continue,
                1 => y[n] = 10,
                _ => y[n] = 20 + x[n - 2],
            }
        }
    }
    everywhere(|gpu| {
        for (skips, expected) in [(true, [7; 4]), (false, [7, 10, 20, 7])] {
            let mut y = vector(gpu, &[7; 4]);
            some::launch(gpu, &vector(gpu, &[0, 1, 2, 0]), skips, &mut y)?;
            assert_eq!(y.to_vec()?, expected);
        }
        Ok(())
    });
}
