//! Large local arrays that are subscripted at run time, which stay in memory.

use cosize::{Gpu, Tensor, device, kernel};
use cosize_tests::{everywhere, tabulate};

fn item(at: usize) -> u32 {
    (at as u32 + 3).wrapping_mul(2_654_435_761) >> 11
}

/// Asserts that the shaders have an array in private memory, and fewer selects than one read of it would take.
#[track_caller]
fn assert_in_memory(text: &str, length: usize) {
    assert!(text.contains("var<private>") && text.matches("select(").count() < length, "{text}");
}

#[test]
fn a_stack_is_pushed_and_popped_under_conditions() {
    #[kernel]
    fn evaluate(code: In<u32, (R, K)>, y: Out<u64, R>) {
        for r in grid(R) {
            let (mut stack, mut depth) = ([7_u64; 100], 2);
            for k in 0..K {
                let word = code[(r, k)];
                match word % 7 {
                    0 if depth > 2 => {
                        depth -= 1;
                        stack[depth - 1] = stack[depth - 1] * 31 + stack[depth];
                    }
                    1 => {
                        stack[depth - 1] += 1;
                        if stack[depth - 1] % 16 == 0 {
                            break;
                        }
                        stack[0] ^= stack[depth - 1];
                    }
                    2 => continue,
                    _ => {
                        stack[depth] = (word as u64) << 20;
                        depth += 1;
                    }
                }
            }
            y[r] = stack.sum() + depth as u64;
        }
    }
    let expected = |row: usize| {
        let (mut stack, mut depth) = ([7_u64; 100], 2);
        for word in (row * 61..(row + 1) * 61).map(item) {
            match word % 7 {
                0 if depth > 2 => {
                    depth -= 1;
                    stack[depth - 1] = stack[depth - 1].wrapping_mul(31).wrapping_add(stack[depth]);
                }
                1 => {
                    stack[depth - 1] += 1;
                    if stack[depth - 1] % 16 == 0 {
                        break;
                    }
                    stack[0] ^= stack[depth - 1];
                }
                2 => {}
                _ => (stack[depth], depth) = (u64::from(word) << 20, depth + 1),
            }
        }
        stack.into_iter().fold(depth as u64, u64::wrapping_add)
    };
    everywhere(|gpu| {
        let (code, mut y) = (tabulate(gpu, &[37, 61], item), Tensor::zeros(gpu, &[37])?);
        evaluate::launch(gpu, &code, &mut y)?;
        assert_eq!(y.to_vec()?, Vec::from_iter((0..37).map(expected)));
        assert_in_memory(&evaluate::explain(gpu, &code, &y)?, 100);
        Ok(())
    });
}

#[device]
#[derive(Clone, Copy)]
struct Entry {
    key: f32,
    at: u32,
}

#[test]
fn an_array_of_structs_is_kept_sorted_by_an_inner_loop() {
    // Each thread has two rows, whose loops end apart.
    #[kernel]
    #[schedule(Pairs, tile(r = 16), threads = (8, 2) : (1, 8))]
    fn least(x: In<f32, (R, K)>, y: Out<u32, (R, Fixed<20>)>) {
        for r in grid(R) {
            let mut best = [Entry { key: f32::INFINITY, at: 0 }; 20];
            for k in 0..K {
                let mut place = 19_u32;
                if x[(r, k)] < best[19].key {
                    while place > 0 && x[(r, k)] < best[place - 1].key {
                        best[place] = best[place - 1];
                        place -= 1;
                    }
                    best[place] = Entry { key: x[(r, k)], at: k };
                }
            }
            y[r] = best.map(|entry| entry.at);
        }
    }
    let expected = Vec::from_iter((0..19).flat_map(|row| {
        let mut positions = Vec::from_iter(0..45);
        positions.sort_by_key(|&k| item(row * 45 + k as usize));
        positions.into_iter().take(20)
    }));
    everywhere(|gpu| {
        for schedule in least::Schedule::ALL {
            let (x, mut y) = (tabulate(gpu, &[19, 45], |at| item(at) as f32), Tensor::zeros(gpu, &[19, 20])?);
            schedule.launch(gpu, &x, &mut y)?;
            assert_eq!(y.to_vec()?, expected);
            assert_eq!(
                schedule.explain(gpu, &x, &y)?.matches("var<private>").count(),
                2 * (1 + schedule as usize)
            );
        }
        Ok(())
    });
}

#[test]
fn a_subscript_past_a_table_is_an_error() {
    #[kernel]
    fn most_common(x: In<u32, K>, y: Out<u32, ()>) {
        let (mut counts, mut most) = ([0_u32; 40], 0);
        for k in 0..K {
            counts[x[k]] += 1;
            most = counts[x[k]].max(most);
        }
        y[()] = most;
    }
    everywhere(|gpu| {
        let mut y = Tensor::zeros(gpu, &[])?;
        most_common::launch(gpu, &tabulate(gpu, &[85], |at| at as u32 % 40), &mut y)?;
        assert_eq!(y.item()?, 3);
        most_common::launch(gpu, &tabulate(gpu, &[85], |at| at as u32 % 41), &mut y)?;
        assert!(matches!(y.item(), Err(cosize::Error::IndexOutOfRange { index: 40, extent: 40, .. })));
        Ok(())
    });
}

#[test]
fn items_with_one_element_each_are_merged_or_reduced_in_place() -> cosize::Result<()> {
    #[kernel]
    fn histograms<T: Number>(x: In<u8, (M, N)>, y: Out<T, (M, Fixed<64>)>) {
        for m in grid(M) {
            y[m] = reduce(sum, N, |n| {
                let mut one = [0 as T; 64];
                if n % 5 != 0 {
                    one[x[(m, n)]] = n as T;
                }
                one
            });
        }
    }
    let (adapter, simulator) = (cosize_tests::adapter(), Gpu::simulate(8)?);
    for (gpu, rows, items) in [(&adapter, 2, 3001), (&adapter, 16_411, 13), (&simulator, 3, 301)] {
        let x = tabulate(gpu, &[rows, items], |at| item(at) as u8 % 64);
        let (mut floats, mut words) =
            (Tensor::<f32>::zeros(gpu, &[rows, 64])?, Tensor::<u32>::zeros(gpu, &[rows, 64])?);
        histograms::launch(gpu, &x, &mut floats)?;
        histograms::launch(gpu, &x, &mut words)?;
        let mut expected = vec![0; rows * 64];
        for (at, n) in (0..rows * items).map(|at| (at, at % items)).filter(|(_, n)| n % 5 != 0) {
            expected[at / items * 64 + item(at) as usize % 64] += n as u32;
        }
        assert!(
            floats.to_vec()?.into_iter().eq(expected.iter().map(|&own| own as f32))
                && words.to_vec()? == expected
        );
        let text = histograms::explain(gpu, &x, &words)?;
        assert_eq!(
            [text.contains("merge into the array"), text.contains("var<private>")],
            [rows < 100, rows > 100]
        );

        histograms::launch(
            gpu,
            &tabulate(gpu, &[rows, items], |at| if at == 1 { 64 } else { 0 }),
            &mut words,
        )?;
        assert!(matches!(words.check(), Err(cosize::Error::IndexOutOfRange { index: 64, .. })));
    }
    Ok(())
}
