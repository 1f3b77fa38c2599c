//! Operands that go through shared memory, and statements with layouts of their own.

use cosize::{Tensor, kernel, layouts};

use super::*;

layouts! {
    // 16 x 4 threads, each with 2 x 3 totals.
    TOTALS = ((16, 4), (2, 3)) : ((1, 32), (16, 128));
    // Along k, where the operands are neighbours in memory.
    COPY_A = ((2, 32), 4) : ((128, 1), 32);
    // 12 x 8 elements are too few for all, so the threads go in fours.
    COPY_B = ((4, 4, 4), (2, 3)) : ((24, 1, 0), (12, 4));
}

#[kernel(tile(m = 32, n = 12), threads = TOTALS)]
fn product(a: In<i32, (M, K)>, b: In<i32, (N, K)>, c: Out<i64, (M, N)>) {
    for (m, n) in grid(M, N) {
        c[(m, n)] = reduce(sum, K, |k| {
            #[stage(tile(m = 32, k = 8), threads = COPY_A)]
            let left = a[(m, k)];
            #[stage(tile(n = 12, k = 8), threads = COPY_B, via = (12, 8) : (1, 13))]
            let right = b[(n, k)] as i64;
            left as i64 * right
        });
    }
}

fn dot(a: &[i32], b: &[i32]) -> i64 {
    a.iter().zip(b).map(|(&a, &b)| i64::from(a) * i64::from(b)).sum()
}

#[test]
fn a_product_stages_its_operands() {
    everywhere(|gpu| {
        // The last is long enough for its loop to be shared among workgroups.
        for (m, n, k) in [(37, 29, 21), (1, 1, 1), (3, 2, 2100)] {
            let (a, b) = (integers(m * k), &integers(n * k + 5)[5..]);
            let mut c = Tensor::zeros(gpu, &[m, n])?;
            let operands = [Tensor::from_slice(gpu, &a, &[m, k])?, Tensor::from_slice(gpu, b, &[n, k])?];
            product::launch(gpu, &operands[0], &operands[1], &mut c)?;
            let expected = a.chunks(k).flat_map(|a| b.chunks(k).map(move |b| dot(a, b)));
            assert_eq!(c.to_vec()?, expected.collect::<Vec<_>>());
        }
        Ok(())
    });
}

#[test]
fn staged_operands_share_their_barriers_and_are_loaded_once() -> Result<()> {
    let gpu = Gpu::cpu();
    let (a, b) = (Tensor::zeros(&gpu, &[64, 64])?, Tensor::zeros(&gpu, &[48, 64])?);
    let account = product::explain(&gpu, &a, &b, &Tensor::zeros(&gpu, &[64, 48])?)?;
    // 32 rows of 8 words, padded to 12, and two words for each of 12 + 7 * 13 cells. The vectors begin at a multiple of 16.
    assert!(account.contains("of 64 threads, 2352 bytes shared"), "{account}");
    assert_eq!(account.matches("workgroupBarrier").count(), 2, "{account}");
    // Before the loop for its first turn, and inside it for the next.
    assert_eq!(account.matches("= a_0[").count(), 2, "{account}");
    Ok(())
}

#[test]
fn a_thread_may_take_more_steps_than_it_holds_values() {
    // 8 x 8 totals, and 8 x 8 x 5 steps.
    #[kernel(tile(m = 16, n = 16, k = 5), threads = ((2, 2), (8, 8, 5)) : ((8, 128), (1, 16, 256)))]
    fn min_plus(a: In<i32, (M, K)>, b: In<i32, (N, K)>, c: Out<i32, (M, N)>) {
        for (m, n) in grid(M, N) {
            c[(m, n)] = reduce(min, K, |k| a[(m, k)] + b[(n, k)]);
        }
    }
    everywhere(|gpu| {
        let (a, b, mut c) = (integers(17 * 7), &integers(9 * 7 + 3)[3..], Tensor::zeros(gpu, &[17, 9])?);
        let operands = [Tensor::from_slice(gpu, &a, &[17, 7])?, Tensor::from_slice(gpu, b, &[9, 7])?];
        min_plus::launch(gpu, &operands[0], &operands[1], &mut c)?;
        let least = |a: &[i32], b: &[i32]| a.iter().zip(b).map(|(a, b)| a + b).min().unwrap();
        let expected = a.chunks(7).flat_map(|a| b.chunks(7).map(move |b| least(a, b)));
        assert_eq!(c.to_vec()?, expected.collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn of_threads_that_share_an_element_one_writes() {
    #[kernel(tile(n = 8), threads = ((3, 4, 2), 2) : ((0, 1, 0), 4))]
    fn count(keys: In<Index<B>, N>, seen: InOut<i32, N>, counts: InOut<u32, B>) {
        for n in grid(N) {
            seen[n] += 1;
            counts[keys[n]].merge(sum, 1);
        }
    }
    everywhere(|gpu| {
        let (keys, old): (Vec<u32>, _) = ((0..21).map(|n| n % 4).collect(), integers(21));
        let (mut seen, mut counts) = (vector(gpu, &old), Tensor::zeros(gpu, &[4])?);
        count::launch(gpu, &vector(gpu, &keys), &mut seen, &mut counts)?;
        assert_eq!(seen.to_vec()?, old.iter().map(|old| old + 1).collect::<Vec<_>>());
        assert_eq!(counts.to_vec()?, [6, 5, 5, 5]);
        Ok(())
    });
}

#[test]
fn reductions_follow_a_restage_in_its_layout() {
    // Threads go along `c` and then along `d`. Both layouts give a row to the same threads, so `top` needs no copy.
    #[kernel(tile(r = 2, c = 8, d = 8), threads = ((8, 2), 8) : ((2, 1), 16))]
    fn mix(x: In<i32, (R, C)>, w: In<i32, (C, D)>, y: Out<i32, (R, D)>) {
        for r in grid(R) {
            let top = reduce(max, C, |c| x[(r, c)]);
            #[restage(to = ((8, 2), 8) : ((16, 1), 2))]
            let first = x[(r, 0)];
            for d in grid(D) {
                y[(r, d)] = first + reduce(sum, C, |c| (x[(r, c)] - top) * w[(c, d)]);
            }
        }
    }
    everywhere(|gpu| {
        let (x, w, mut y) = (integers(5 * 19), integers(19 * 11), Tensor::zeros(gpu, &[5, 11])?);
        mix::launch(
            gpu,
            &Tensor::from_slice(gpu, &x, &[5, 19])?,
            &Tensor::from_slice(gpu, &w, &[19, 11])?,
            &mut y,
        )?;
        let mixed = |row: &[i32], d: usize| {
            let top = row.iter().max().unwrap();
            row[0] + row.iter().zip(w.chunks(11)).map(|(x, w)| (x - top) * w[d]).sum::<i32>()
        };
        let expected = x.chunks(19).flat_map(|row| (0..11).map(|d| mixed(row, d)));
        assert_eq!(y.to_vec()?, expected.collect::<Vec<_>>());
        Ok(())
    });
}
