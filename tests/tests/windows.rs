//! Affine accesses in vectors: stencils, filters and interleaved elements. The CPU executor, which knows nothing of vectors or interior
//! tiles, is the oracle.

use cosize::{Element, Gpu, Result, Tensor, f16, kernel};
use cosize_tests::{Convert, Value, adapter, portable};

/// Small whole numbers, whose sums are exact in any order.
fn numbers<T: Convert>(gpu: &Gpu, shape: &[usize]) -> Result<Tensor<T>> {
    let number = |at: usize| T::from_value(Value::Int((at.wrapping_mul(2_654_435_761) >> 11) as i128 % 13));
    Tensor::from_slice(gpu, &(0..shape.iter().product()).map(number).collect::<Vec<_>>(), shape)
}

/// A tensor of `shape`: packed, with padded rows, starting one element in, or transposed.
fn arranged<T: Convert>(gpu: &Gpu, [rows, columns]: [usize; 2], way: usize) -> Result<Tensor<T>> {
    let padded = || numbers(gpu, &[rows, columns.next_multiple_of(16) + 16]);
    match way {
        0 => numbers(gpu, &[rows, columns]),
        1 => padded()?.slice(1, ..columns),
        2 => padded()?.slice(1, 1..=columns),
        _ => Ok(numbers(gpu, &[columns, rows])?.transpose()),
    }
}

fn agrees<T: Element + PartialEq>(run: impl Fn(&Gpu) -> Result<Tensor<T>>) {
    let outcome =
        |gpu: &Gpu| run(gpu).and_then(|y| y.to_vec()).map_err(|error| std::mem::discriminant(&error));
    let expected = outcome(&Gpu::cpu());
    for gpu in [Gpu::simulate(32).unwrap(), adapter(), portable()] {
        assert!(outcome(&gpu) == expected, "on {gpu}: {:?}\n{}", run(&gpu).err(), gpu.explain(&run).unwrap());
    }
}

#[kernel]
fn guarded<T: Number>(x: In<T, (H, W)>, y: Out<T, (H, W)>) {
    for (h, w) in grid(H, W) {
        let mut total = 0 as T;
        for i in 0..2 {
            for j in 0..4 {
                let (a, b) = (h + i - 1, w + j - 2);
                if a < H && b < W {
                    total += x[(a, b)];
                }
            }
        }
        y[(h, w)] = total;
    }
}

#[kernel]
fn clamped<T: Number>(x: In<T, (H, W)>, taps: In<T, K>, y: Out<T, (H, W)>) {
    for (h, w) in grid(H, W) {
        y[(h, w)] =
            reduce(sum, K, |k| taps[k] * x[(h, (w as i32 + k as i32 - K as i32 / 2).clamp(0, W as i32 - 1))]);
    }
}

#[test]
fn a_guarded_stencil_is_right_in_every_tile() {
    fn check<T: Convert + cosize::Number + PartialEq>(shape: [usize; 2], way: usize) {
        agrees(|gpu| {
            let mut y = arranged(gpu, shape, way)?;
            guarded::launch(gpu, &arranged::<T>(gpu, shape, way)?, &mut y).map(|()| y)
        });
    }
    check::<f32>([100, 520], 0);
    check::<f32>([9, 1101], 1);
    check::<i64>([7, 33], 2);
    check::<u8>([5, 96], 0);
    check::<f16>([50, 9], 3);
}

#[test]
fn a_clamped_filter_is_right_for_any_number_of_taps() {
    fn check<T: Convert + cosize::Number + PartialEq>(shape: [usize; 2], taps: usize, way: usize) {
        agrees(|gpu| {
            let mut y = arranged(gpu, shape, way)?;
            clamped::launch(gpu, &arranged::<T>(gpu, shape, way)?, &numbers(gpu, &[taps])?, &mut y)
                .map(|()| y)
        });
    }
    check::<f32>([16, 640], 9, 0);
    check::<f32>([15, 643], 19, 1);
    check::<f64>([1, 4100], 4, 0);
    check::<u16>([1, 8200], 3, 1);
    check::<i32>([8, 700], 5, 3);
    check::<f32>([3, 2], 7, 0);
}

#[test]
fn edges_may_wrap_mirror_or_saturate() {
    #[kernel]
    fn ring(x: In<i32, N>, reach: Extent<K>, y: Out<i32, N>) {
        for n in grid(N) {
            let wrapped =
                x[(n + K) % N] - 2 * x[(n + N - 1) % N] + 3 * x[(n as i32 - 2).rem_euclid(N as i32)];
            y[n] = wrapped + 5 * x[(n as i32 - 3).abs()] + 7 * x[n.saturating_sub(K)] + x[(n + 2).min(N - 1)];
        }
    }
    for (length, reach) in [(5000, 1), (5003, 6), (4, 3)] {
        agrees(|gpu| {
            let mut y = Tensor::zeros(gpu, &[length])?;
            ring::launch(gpu, &numbers(gpu, &[length])?, reach, &mut y).map(|()| y)
        });
    }
}

#[test]
fn a_read_past_the_edge_is_still_an_error() {
    #[kernel]
    fn ahead(x: In<u32, N>, y: Out<u32, M>) {
        for m in grid(M) {
            y[m] = x[m as u32] + x[m + 3];
        }
    }
    for length in [8003, 8002] {
        let run = |gpu: &Gpu| {
            let mut y = Tensor::zeros(gpu, &[8000])?;
            ahead::launch(gpu, &numbers(gpu, &[length])?, &mut y).map(|()| y)
        };
        assert_eq!(run(&Gpu::cpu()).unwrap().to_vec().is_ok(), length == 8003);
        agrees(run);
    }
}

#[kernel]
fn turn<T: Number>(x: InOut<T, (N, Fixed<2>)>, by: In<T, (N, Fixed<3>)>) {
    for n in grid(N) {
        let (a, b) = (x[(n, 0)], x[(n, 1)]);
        x[(n, 0)] = b + by[(n, 0)] * by[(n, 1)];
        if by[(n, 2)] > 3 as T {
            x[(n, 1)] = a;
        }
    }
}

#[test]
fn interleaved_elements_are_updated_in_place() {
    fn check<T: Convert + cosize::Number + PartialEq>(count: usize) {
        agrees(|gpu| {
            let mut x = numbers::<T>(gpu, &[count, 2])?;
            turn::launch(gpu, &mut x, &numbers(gpu, &[count, 3])?).map(|()| x)
        });
    }
    for count in [1040, 1033] {
        check::<f32>(count);
        check::<u8>(count);
        check::<f16>(count);
    }
}

#[test]
fn strided_reversed_and_looked_up_reads_share_a_tensor() {
    #[kernel]
    fn mixed(x: In<u16, (R, C)>, at: In<u32, R>, shift: u32, y: Out<u16, (R, P)>) {
        for (r, p) in grid(R, P) {
            y[(r, p)] = x[(r, 2 * p)] + x[(r, 2 * p + 1)] * x[(r, C - 1 - p)] + x[(r, at[r])] + x[(shift, 0)];
        }
    }
    for (columns, way) in [(256, 0), (250, 1), (250, 2)] {
        agrees(|gpu| {
            let mut y = Tensor::zeros(gpu, &[5, columns / 2])?;
            mixed::launch(gpu, &arranged(gpu, [5, columns], way)?, &numbers(gpu, &[5])?, 4, &mut y)
                .map(|()| y)
        });
    }
}

#[kernel]
fn weave<T: Element>(x: In<T, (R, C)>, top: u32, pairs: Out<T, (S, D)>, mirrored: Out<T, (R, C)>) {
    for (r, c) in grid(R, C) {
        pairs[(top + r, 2 * c)] = x[(r, c)];
        pairs[(top + r, 2 * c + 1)] = x[(r, C - 1 - c)];
        mirrored[(r, C - 1 - c)] = x[(r, c)];
    }
}

#[kernel]
fn swap_halves<T: Element>(q: InOut<T, (R, C)>) {
    for (r, p) in grid(R, C / 2) {
        (q[(r, p)], q[(r, p + C / 2)]) = (q[(r, p + C / 2)], q[(r, p)]);
    }
}

#[test]
fn affine_stores_keep_their_neighbours_whatever_the_alignment() {
    fn check<T: Convert + PartialEq>(columns: usize, way: usize) {
        for wanted in 0..3 {
            agrees(|gpu| {
                let [mut x, mut mirrored] =
                    [arranged::<T>(gpu, [5, columns], way)?, arranged(gpu, [5, columns], way)?];
                let mut pairs = arranged(gpu, [7, 2 * columns + 16], way)?;
                match wanted {
                    2 => swap_halves::launch(gpu, &mut x)?,
                    _ => weave::launch(gpu, &x, 1, &mut pairs, &mut mirrored)?,
                }
                Ok([pairs, mirrored, x][wanted].clone())
            });
        }
    }
    for (columns, way) in [(96, 0), (44, 1), (37, 1), (32, 2)] {
        check::<u32>(columns, way);
        check::<u8>(columns, way);
    }
}

#[test]
fn aligned_affine_stores_are_whole_vectors() -> Result<()> {
    let gpu = Gpu::simulate(32)?;
    let [x, mirrored] = [(); 2].map(|()| Tensor::<f32>::zeros(&gpu, &[64, 128]).unwrap());
    let woven = weave::explain(&gpu, &x, 3, &Tensor::zeros(&gpu, &[80, 256])?, &mirrored)?;
    let swapped = swap_halves::explain(&gpu, &Tensor::<f16>::zeros(&gpu, &[64, 128])?)?;
    // A thread fills one vector of the pairs, from half a vector of each of the others.
    let widths = ["(16 bytes)", "(8 bytes)"];
    assert_eq!(widths.map(|width| woven.matches(width).count()), [1, 2], "{woven}");
    assert!(swapped.contains(widths[0]) && swapped.contains("checked in the kernel: nothing"), "{swapped}");
    Ok(())
}

#[test]
fn an_interior_tile_loads_each_vector_once_and_checks_nothing() -> Result<()> {
    let gpu = Gpu::simulate(32)?;
    let (x, y) = (Tensor::<f32>::zeros(&gpu, &[512, 1024])?, Tensor::zeros(&gpu, &[512, 1024])?);
    let text = guarded::explain(&gpu, &x, &y)?;
    let interior = text
        .split("if interior_0 {")
        .nth(1)
        .and_then(|rest| rest.split("if !interior_0").next())
        .expect(&text);
    // Two rows and one above them, of three vectors each.
    assert_eq!((interior.matches("x_0[").count(), interior.matches("y_0[").count()), (9, 2), "{interior}");
    assert!(!interior.contains("select") && !interior.contains("if "), "{interior}");
    Ok(())
}
