//! Layouts in a kernel's attributes. They never change its answers.

use cosize::{Tensor, device, kernel, layout, layouts};

use super::*;

layouts! {
    ALONG_ROW = ((8, 32), 4) : ((128, 1), 32);
    ALONG_COL = ((8, 32), 4) : ((4, 32), 1);
    STAGE = swizzle(5, 0, 5, (32, 32) : (32, 1));
}

#[device]
const SIDE: u32 = 32;

macro_rules! transpose {
    ($name:ident, $($via:tt)+) => {
        #[kernel(tile(m = SIDE, n = 2 * 16), threads = ALONG_ROW)]
        fn $name(src: In<i32, (M, N)>, dst: Out<i32, (N, M)>) {
            for (m, n) in grid(M, N) {
                #[restage(to = ALONG_COL, via = $($via)+)]
                let (x, is_odd) = (src[(m, n)], src[(m, n)] & 1 == 1);
                dst[(n, m)] = if is_odd { x + m as i32 } else { x };
            }
        }
    };
}

transpose!(plain, (32, 32) : (32, 1));
transpose!(swizzled, STAGE);
transpose!(padded, (32, 32) : (33, 1));
transpose!(searched, auto);

#[test]
fn a_restage_keeps_every_value() {
    everywhere(|gpu| {
        let x = integers(37 * 69);
        let expected = (0..69).flat_map(|n| (0..37).map(move |m| (m, n)));
        let expected: Vec<_> =
            expected.map(|(m, n)| x[m * 69 + n] + (x[m * 69 + n] & 1) * m as i32).collect();
        for launch in [plain::launch, swizzled::launch, padded::launch, searched::launch] {
            let mut y = Tensor::zeros(gpu, &[69, 37])?;
            launch(gpu, &Tensor::from_slice(gpu, &x, &[37, 69])?, &mut y)?;
            assert_eq!(y.to_vec()?, expected);
        }
        Ok(())
    });
}

#[test]
fn the_layout_of_shared_memory_decides_the_bank_conflicts() -> Result<()> {
    let gpu = Gpu::cpu();
    let (x, y) = (Tensor::zeros(&gpu, &[64, 96])?, Tensor::zeros(&gpu, &[96, 64])?);
    let explains = [plain::explain, swizzled::explain, padded::explain, searched::explain];
    for (explain, is_free) in explains.into_iter().zip([false, true, true, true]) {
        let account = explain(&gpu, &x, &y)?;
        assert_eq!(account.matches("bank conflicts").count(), 2, "{account}");
        assert_eq!(account.matches("bank conflicts: 1-way").count() == 2, is_free, "{account}");
    }
    Ok(())
}

#[test]
fn sibling_loops_share_an_axis_of_an_odd_tile() {
    #[kernel(tile(r = 3, c = 10), threads = ((5, 3), 2) : ((6, 1), 3))]
    fn centre(x: In<i32, (R, C)>, y: Out<i32, (R, C)>) {
        for r in grid(R) {
            let total = reduce(sum, C, |c| x[(r, c)]);
            for c in grid(C) {
                y[(r, c)] = x[(r, c)] - total;
            }
        }
    }
    everywhere(|gpu| {
        let (x, mut y) = (integers(7 * 23), Tensor::zeros(gpu, &[7, 23])?);
        centre::launch(gpu, &Tensor::from_slice(gpu, &x, &[7, 23])?, &mut y)?;
        let expected = x.chunks(23).flat_map(|row| row.iter().map(|x| x - row.iter().sum::<i32>()));
        assert_eq!(y.to_vec()?, expected.collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn a_parameter_fixes_its_blocks() {
    #[kernel]
    fn unblock(#[layout((2, 3) : (3, 1))] x: In<i32, (M, N)>, y: Out<i32, (M, N)>) {
        for (m, n) in grid(M, N) {
            y[(m, n)] = x[(m, n)];
        }
    }
    everywhere(|gpu| {
        let data = integers(10 * 21);
        let blocked = vector(gpu, &data).with_layout(0, layout!(((2, 5), (3, 7)) : ((3, 42), (1, 6))))?;
        let mut y = Tensor::zeros(gpu, &[10, 21])?;
        unblock::launch(gpu, &blocked, &mut y)?;
        let offsets = (0..10).flat_map(|m| (0..21).map(move |n| m % 2 * 3 + m / 2 * 42 + n % 3 + n / 3 * 6));
        assert_eq!(y.to_vec()?, offsets.map(|at| data[at]).collect::<Vec<_>>());
        let plain = Tensor::from_slice(gpu, &data, &[10, 21])?;
        refused(unblock::launch(gpu, &plain, &mut y), &["(2,3):(3,1)", "(10,21):(21,1)"]);
        Ok(())
    });
}
