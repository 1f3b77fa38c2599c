//! Computed subscripts: of local arrays, those that overflow, and those made from a skipped index.

use cosize::{Error, Indices, OutOfRange, Segments, Tensor, device, kernel, monoid};

use super::*;

/// The value, or the bad index.
fn outcome<T: Element>(y: &Tensor<T>) -> Result<T, i128> {
    match y.to_vec() {
        Ok(values) => Ok(values[0]),
        Err(Error::IndexOutOfRange { index, .. }) => Err(index),
        Err(other) => panic!("{other}"),
    }
}

/// What an error holds where no value would explain it.
const OVERFLOW: i128 = i64::MAX as i128;

/// Checks a subscript in `a` and `b`, on a vector of 1,000 whose elements are their positions.
macro_rules! positions {
    ($ty:ty, |$a:ident, $b:ident| $subscript:expr, $($operands:expr => $expected:expr),+ $(,)?) => {{
        #[kernel]
        fn pick(x: In<u32, V>, left: In<$ty, N>, right: In<$ty, N>, y: Out<u32, N>) {
            for n in grid(N) {
                let ($a, $b) = (left[n], right[n]);
                y[n] = x[$subscript];
            }
        }
        with_simulator(|gpu| {
            let x = vector(gpu, &Vec::from_iter(0..1000));
            for ((a, b), expected) in [$(($operands, $expected)),+] {
                let mut y = Tensor::zeros(gpu, &[1])?;
                pick::launch(gpu, &x, &vector::<$ty>(gpu, &[a]), &vector::<$ty>(gpu, &[b]), &mut y)?;
                assert_eq!(outcome(&y), expected, "{} at {a}, {b}", stringify!($subscript));
            }
            Ok(())
        });
    }};
}

#[test]
fn a_subscript_is_judged_by_its_true_value() {
    const MAX: u32 = u32::MAX;
    positions!(u32, |a, b| a + b, (3, 4) => Ok(7), (MAX, 3) => Err((1 << 32) + 2));
    positions!(u32, |a, b| a - 1 + b, (0, 5) => Ok(4), (0, 0) => Err(-1));
    positions!(u32, |a, b| a - b, (MAX, MAX - 9) => Ok(9), (1, MAX) => Err(2 - (1 << 32)));
    positions!(u32, |a, b| a + (b + (0 - 2)), (1, 3) => Ok(2), (MAX, 4) => Err((1 << 32) + 1));
    positions!(u32, |a, b| a as usize * 512 + b, (1, 1) => Ok(513), (1 << 23, 1) => Err((1 << 32) + 1));
    positions!(u32, |a, b| a * b - b, (2, 7) => Ok(7), (1, MAX) => Ok(0), (MAX, MAX) => Err(OVERFLOW));
    positions!(u32, |a, b| a * a * b, (3, 5) => Ok(45), (1 << 16, 1) => Err(1 << 32), (1 << 31, 4) => Err(OVERFLOW));
    positions!(u32, |a, b| a << b, (3, 4) => Ok(48), (2, 31) => Err(1 << 32), (1, 32) => Err(OVERFLOW));
    positions!(u32, |a, b| a.pow(2) + b, (9, 1) => Ok(82), (1 << 16, 1) => Err((1 << 32) + 1));
    positions!(u32, |a, b| if b > 0 { a * 4 } else { 6 }, (1 << 30, 0) => Ok(6), (1 << 30, 1) => Err(1 << 32));
    positions!(i32, |a, b| a * b, (-3, -4) => Ok(12), (-65536, 65536) => Err(-1 << 32));
    positions!(i32, |a, b| -a - b, (-9, 2) => Ok(7), (i32::MIN, i32::MIN) => Err(1 << 32));
}

#[test]
fn narrow_and_wide_subscripts_do_not_wrap() {
    positions!(u8, |a, b| a + b, (200, 55) => Ok(255), (200, 56) => Err(OVERFLOW));
    positions!(u8, |a, b| a as u32 + b as u32, (200, 56) => Ok(256));
    positions!(u8, |a, b| (a * b) as u32 + 1, (15, 17) => Ok(256), (16, 16) => Err(OVERFLOW));
    positions!(i16, |a, b| a * b, (-10, -10) => Ok(100), (256, 256) => Err(65536));
    positions!(u32, |a, b| (a - 1) as i32 + b as i32, (0, 3) => Ok(2), (9, u32::MAX) => Ok(7));
    positions!(u32, |a, b| (a * b) as i64, (4, 5) => Ok(20), (1 << 16, 1 << 16) => Err(OVERFLOW));
    positions!(u64, |a, b| a - 1 + b, (0, 3) => Ok(2), (u64::MAX, 3) => Err(OVERFLOW));
    positions!(u64, |a, b| a - b, (u64::MAX, u64::MAX - 4) => Ok(4), (0, u64::MAX) => Err(OVERFLOW));
    positions!(u64, |a, b| a * b, (30, 30) => Ok(900), (1 << 32, 1 << 32) => Err(OVERFLOW));
    positions!(i64, |a, b| a * 4 + b, (-2, 9) => Ok(1), (1 << 62, 1) => Err(OVERFLOW), (-1, 0) => Err(-4));
}

#[test]
fn hashes_and_wrapping_methods_wrap() {
    positions!(u32, |a, b| a.wrapping_mul(b) + 1, (1 << 16, 1 << 16) => Ok(1));
    positions!(u32, |a, b| u32::wrapping_add(a, b), (u32::MAX, 3) => Ok(2));
    positions!(u32, |a, b| (a * b + 5) % 100 + (a * b & 7) + (a * b >> 28), (1 << 16, 1 << 16) => Ok(5));
    positions!(u32, |a, b| (a * b + 5) as u8, (1 << 16, 1 << 16) => Ok(5));
}

#[test]
fn what_the_extents_prove_is_not_checked() {
    #[kernel]
    fn plain(x: In<f32, L>, y: Out<f32, (H, W)>) {
        for (h, w) in grid(H, W) {
            y[(h, w)] = x[h * W + w - 1];
        }
    }
    #[kernel]
    fn wrapping(x: In<f32, L>, y: Out<f32, (H, W)>) {
        for (h, w) in grid(H, W) {
            y[(h, w)] = x[(h * W + w).wrapping_sub(1)];
        }
    }
    #[kernel]
    fn inside(k: In<u32, N>, byte: In<u8, N>, y: Out<f32, (N, Fixed<4>)>) {
        for (n, j) in grid(N, 4) {
            let (four, all) = ([1.0, 2.0, 4.0, 8.0], [0.5; 256]);
            y[(n, j)] = four[k[n] % 4] + four[k[n] & 3] + four[k[n].min(2) + 1] + four[j] + all[byte[n]];
        }
    }
    let gpu = Gpu::simulate(8).unwrap();
    let (x, y) = (vector(&gpu, &[0.0; 9]), Tensor::zeros(&gpu, &[300, 4]).unwrap());
    let length = |text: Result<String>| text.unwrap().lines().count();
    assert_eq!(length(plain::explain(&gpu, &x, &y)), length(wrapping::explain(&gpu, &x, &y)));
    assert!(plain::explain(&gpu, &x, &y).unwrap().contains("bad_site"));
    let text = inside::explain(&gpu, &vector(&gpu, &[0; 300]), &vector(&gpu, &[0; 300]), &y).unwrap();
    assert!(!text.contains("bad_site"), "{text}");
}

#[test]
fn what_comes_from_a_skipped_index_is_skipped() {
    #[kernel]
    fn near(x: In<u32, V>, ids: In<Index<V>, N>, y: Out<u32, (N, Fixed<8>)>, hits: InOut<u32, V>) {
        for n in grid(N) {
            let id = ids[n];
            y[(n, 0)] = x[id + 1];
            y[(n, 1)] = x[id * 2];
            y[(n, 2)] = x[id / 2];
            y[(n, 3)] = x[id % 4];
            y[(n, 4)] = x[(id as i32 + 1).clamp(0, 3)];
            y[(n, 5)] = x[id.wrapping_add(2) as u8];
            y[(n, 6)] = [5, 6, 7, 8][id & 3];
            y[(n, 7)] = x[if id == NO_INDEX { 0 } else { id + 1 }];
            hits[id + 1].merge(sum, 1);
        }
    }
    with_simulator(|gpu| {
        let (x, ids) = (vector(gpu, &[10, 11, 12, 13]), vector(gpu, &[1, 50]));
        let (mut y, mut hits) = (Tensor::zeros(gpu, &[2, 8])?, Tensor::zeros(gpu, &[4])?);
        near::launch(gpu, &x, Indices::from(&ids).out_of_range(OutOfRange::Skip), &mut y, &mut hits)?;
        assert_eq!(y.to_vec()?, [[12, 12, 10, 11, 12, 13, 6, 12], [0, 0, 0, 0, 0, 0, 0, 10]].concat());
        assert_eq!(hits.to_vec()?, [0, 0, 1, 0]);
        near::launch(gpu, &x, &ids, &mut y, &mut hits)?;
        refused(y.to_vec(), &["index 50", "`ids`"]);
        Ok(())
    });
}

#[test]
fn an_item_with_no_segment_has_no_neighbour() {
    #[kernel]
    fn next(x: In<u32, V>, bags: Segments<B, K>, items: In<u32, N>, y: Out<u32, (N, Fixed<2>)>) {
        for n in grid(N) {
            y[(n, 0)] = x[bags.of(items[n]) + 1];
            y[(n, 1)] = bags.of(items[n] + 1);
        }
    }
    with_simulator(|gpu| {
        let (bags, mut y) = (Segments::new(gpu, &[0, 2, 5])?, Tensor::zeros(gpu, &[2, 2])?);
        next::launch(gpu, &vector(gpu, &[7, 8, 9]), &bags, &vector(gpu, &[1, u32::MAX]), &mut y)?;
        assert_eq!(y.to_vec()?, [8, 1, 0, u32::MAX]);
        Ok(())
    });
}

#[test]
fn a_subscript_past_an_array_is_an_error() {
    #[device]
    fn cell(rows: [[u32; 2]; 3], row: i64, column: u32) -> u32 {
        rows[row][column]
    }
    #[kernel]
    fn table(at: In<i64, N>, column: u32, writes: bool, y: Out<u32, N>) {
        for n in grid(N) {
            let mut cells = [[1, 2], [3, 4], [5, 6]];
            if writes {
                cells[at[n] - 1][0] = 9;
            }
            y[n] = reduce(
                sum,
                2,
                |j| if j == 1 && at[n] != 77 { cell(cells, at[n], column * 2 + j) } else { 0 },
            );
        }
    }
    with_simulator(|gpu| {
        let run = |at: i64, column, writes| {
            let mut y = Tensor::zeros(gpu, &[1])?;
            table::launch(gpu, &vector(gpu, &[at]), column, writes, &mut y)?;
            y.item()
        };
        assert_eq!((run(2, 0, true)?, run(0, 0, false)?, run(77, 5, false)?), (6, 2, 0));
        for at in [3, -1, 1 << 32] {
            refused(run(at, 0, false), &[&format!("index {at} "), "extent 3", "`rows`"]);
        }
        refused(run(0, 1, false), &["index 3 ", "extent 2", "`rows[..]`"]);
        refused(run(0, 1 << 31, false), &["index 4294967297 "]);
        refused(run(0, 0, true), &["index -1 ", "`cells`"]);
        refused(run(i64::MIN, 0, true), &["kernel `table`"]);
        Ok(())
    });
}

/// Steps of 1 to 3, counted from one so that zero is none of them, which add modulo 3.
#[monoid(commutative, identity = 1)]
fn turn(a: u32, b: u32) -> u32 {
    [[1, 2, 3], [2, 3, 1], [3, 1, 2]][a - 1][b - 1]
}

#[test]
fn a_monoid_reports_its_subscripts_and_no_others() {
    #[kernel]
    fn rows(x: In<u32, (R, C)>, wanted: In<bool, R>, total: Out<u32, R>, running: Out<u32, (R, C)>) {
        for r in grid(R) {
            if wanted[r] {
                total[r] = reduce(turn, C, |c| x[(r, c)]);
                for (c, so_far) in scan(turn, C, |c| x[(r, c)]) {
                    running[(r, c)] = so_far;
                }
            }
        }
    }
    #[kernel]
    fn spread(x: In<u32, N>, to: In<Index<V>, N>, y: InOut<u32, V>) {
        for n in grid(N) {
            y[to[n]].merge(turn, x[n]);
        }
    }
    with_simulator(|gpu| {
        // The first row is no step, and masked loads read it too.
        let x = cosize_tests::tabulate(gpu, &[3, 37], |at| if at < 37 { 0 } else { 2 });
        let (mut total, mut running) = (Tensor::zeros(gpu, &[3])?, Tensor::zeros(gpu, &[3, 37])?);
        rows::launch(gpu, &x, &vector(gpu, &[false, true, true]), &mut total, &mut running)?;
        assert_eq!((total.to_vec()?, &running.to_vec()?[37..41]), (vec![0, 2, 2], &[2, 3, 1, 2][..]));
        rows::launch(gpu, &x, &vector(gpu, &[true; 3]), &mut total, &mut running)?;
        refused(total.to_vec(), &["extent 3"]);

        for targets in [3, 500] {
            let (to, mut y) = (vector(gpu, &[0, 1, 0]), Tensor::zeros(gpu, &[targets])?);
            spread::launch(gpu, &vector(gpu, &[2, 3, 2]), &to, &mut y)?;
            refused(y.to_vec(), &["extent 3"]);
            let mut y = cosize_tests::tabulate(gpu, &[targets], |at| u32::from(at < 2));
            spread::launch(gpu, &vector(gpu, &[2, 3, 2]), &to, &mut y)?;
            assert_eq!(y.to_vec()?[..3], [3, 3, 0]);
        }
        Ok(())
    });
}

#[test]
fn a_restage_hands_on_overflows_skips_and_wide_totals() {
    #[kernel(tile(n = 4), threads = (2, 2) : (1, 2))]
    fn moved(x: In<u8, V>, ids: In<Index<V>, N>, block: In<u32, N>, y: Out<u32, N>) {
        for n in grid(N) {
            #[restage(to = (2, 2) : (2, 1))]
            let (next, start, total) = (ids[n] + 1, block[n] * 2, reduce(sum, V, |v| x[v]));
            y[n] = x[next] as u32 + x[start] as u32 + total as u32;
        }
    }
    with_simulator(|gpu| {
        let (x, ids) = (vector(gpu, &[100, 110, 120]), vector(gpu, &[0, 9, 1]));
        let run = |blocks: &[u32]| {
            let (ids, mut y) =
                (Indices::from(&ids).out_of_range(OutOfRange::Skip), Tensor::zeros(gpu, &[3])?);
            moved::launch(gpu, &x, ids, &vector(gpu, blocks), &mut y)?;
            y.to_vec()
        };
        assert_eq!(run(&[0, 1, 1])?, [540, 450, 570]);
        refused(run(&[0, 1 << 31, 1]), &["one that overflowed", "`x`"]);
        Ok(())
    });
}
