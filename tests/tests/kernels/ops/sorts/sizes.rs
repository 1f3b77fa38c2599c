//! Rows on both sides of each length at which the plan changes, with keys in orders that sorts find hard.

use cosize::ops::{self, Order, Side, Sort};
use cosize::{Gpu, Options, Segments, Tensor, bf16};
use cosize_tests::{Convert, Value, adapter, open, portable, tabulate};
use fastrand::Rng;

use super::{origins, sort_by_keys};

#[derive(Clone, Copy, Debug)]
enum Keys {
    Random,
    Sorted,
    Reversed,
    Constant,
    /// The least and the greatest value, which padding has too, and one between.
    Few,
}

const KEYS: [Keys; 5] = [Keys::Random, Keys::Sorted, Keys::Reversed, Keys::Constant, Keys::Few];

impl Keys {
    fn draw<T: Convert>(self, count: usize) -> Vec<T> {
        let mut rng = Rng::with_seed(count as u64);
        let key = |item: usize| match self {
            Self::Random if T::DTYPE.is_float() => {
                Value::Float((rng.f64() - 0.5) * 2_f64.powi(rng.i32(-9..9)))
            }
            Self::Random => Value::Int(rng.i64(..).into()),
            Self::Sorted => Value::Int(item as i128),
            Self::Reversed => Value::Int(-(item as i128)),
            Self::Constant => Value::Float(f64::INFINITY),
            Self::Few => {
                Value::Float([f64::NEG_INFINITY, -0.0, 0.0, f64::INFINITY, f64::NAN][rng.usize(..5)])
            }
        };
        (0..count).map(key).map(T::from_value).collect()
    }
}

fn values<T: Convert>(keys: &[T]) -> Vec<Value> {
    keys.iter().map(|key| key.value()).collect()
}

/// Checks the first `k` of each row, and their positions.
fn check_first<T: Convert>(gpu: &Gpu, [rows, items, k]: [usize; 3], order: Order, kinds: &[Keys]) {
    for kind in kinds {
        let keys = kind.draw::<T>(rows * items);
        let x = Tensor::from_slice(gpu, &keys, &[rows, items]).unwrap();
        let mut first = tabulate(gpu, &[rows, k], |_| T::from_value(Value::Int(77)));
        let mut positions = tabulate(gpu, &[rows, k], |_| u32::MAX);
        ops::top_k(gpu, &x, 1, k, order, &mut first, &mut positions).unwrap();
        let (first, positions) = (values(&first.to_vec().unwrap()), positions.to_vec().unwrap());
        for (row, keys) in values(&keys).chunks(items).enumerate() {
            for (place, origin) in origins(keys, order).into_iter().take(k).enumerate() {
                let (at, wanted) = (row * k + place, (origin as u32, keys[origin].float().to_bits()));
                assert_eq!(
                    (positions[at], first[at].float().to_bits()),
                    wanted,
                    "at ({row}, {place}) of the first {k} of {rows} x {items} {kind:?} {}, on {gpu}",
                    T::DTYPE
                );
            }
        }
    }
}

#[test]
fn short_rows() {
    check_first::<f32>(&adapter(), [70, 19, 19], Order::Descending, &KEYS);
    check_first::<u32>(&adapter(), [2, 4096, 4096], Order::Ascending, &KEYS);
    check_first::<i64>(&portable(), [3, 1025, 999], Order::Ascending, &KEYS);
    // Enough keys to fill a device, which then gives each thread more.
    check_first::<u8>(&adapter(), [2100, 257, 257], Order::Descending, &[Keys::Random]);
}

#[test]
fn rows_that_take_two_digits_to_tell_apart() {
    let gpu = adapter();
    let x = tabulate(&gpu, &[700, 1], |row| (700 - row) as u16);
    let mut out = Tensor::zeros(&gpu, &[700, 1]).unwrap();
    ops::sort(&gpu, &x, 1, Order::Ascending, &mut out).unwrap();
    assert_eq!(out.to_vec().unwrap(), x.to_vec().unwrap());
}

#[test]
fn long_rows() {
    check_first::<f32>(&adapter(), [1, 50_021, 50_021], Order::Ascending, &KEYS);
    check_first::<f64>(&adapter(), [3, 4097, 4001], Order::Descending, &KEYS);
    check_first::<bf16>(&portable(), [2, 5003, 5003], Order::Descending, &KEYS);
}

#[test]
fn ten_times_as_long() {
    check_first::<f32>(&adapter(), [1, 500_009, 500_009], Order::Ascending, &KEYS[1..]);
    // Both its chunks and its candidates are narrowed down in their turn.
    check_first::<f32>(&adapter(), [1, 900_001, 50], Order::Descending, &[Keys::Random]);
}

#[test]
fn a_few_of_short_rows() {
    check_first::<f32>(&adapter(), [131, 64, 8], Order::Descending, &KEYS);
    check_first::<u64>(&portable(), [67, 251, 5], Order::Ascending, &KEYS);
}

#[test]
fn a_few_of_long_rows() {
    check_first::<f32>(&adapter(), [3, 20_011, 50], Order::Descending, &KEYS);
    check_first::<i64>(&portable(), [1, 9001, 1], Order::Ascending, &KEYS);
}

#[test]
fn rows_in_several_bindings() {
    let gpu = open(Options::default().binding_limit(1 << 15));
    check_first::<u16>(&gpu, [5, 4099, 4099], Order::Ascending, &[Keys::Random]);
}

/// Only subgroups of 32 rank by ballot, and only the simulator sees a race.
#[test]
fn simulated() {
    for size in [32, 1] {
        let gpu = Gpu::simulate(size).unwrap();
        check_first::<i16>(&gpu, [30, 21, 21], Order::Descending, &[Keys::Random]);
        check_first::<f64>(&gpu, [1, 600, 599], Order::Ascending, &[Keys::Few]);
        check_first::<i8>(&gpu, [2, 4099, 4099], Order::Ascending, &[Keys::Random]);
        check_first::<u16>(&gpu, [1, 4100, 4099], Order::Descending, &[Keys::Few]);
    }
}

#[test]
fn long_rows_of_keys_alone_and_with_wide_values() {
    let (gpu, shape) = (adapter(), [4999, 2]);
    let keys = Keys::Random.draw::<i16>(shape[0] * 2);
    let x = Tensor::from_slice(&gpu, &keys, &shape).unwrap();
    let [mut alone, mut paired] = [0, 1].map(|_| Tensor::zeros(&gpu, &shape).unwrap());
    let wide = |at: usize| (at as u64) << 40 | at as u64;
    let mut moved = Tensor::zeros(&gpu, &shape).unwrap();
    ops::sort(&gpu, &x, 0, Order::Ascending, &mut alone).unwrap();
    ops::sort_pairs(&gpu, &x, &tabulate(&gpu, &shape, wide), 0, Order::Ascending, &mut paired, &mut moved)
        .unwrap();

    let mut expected: Vec<_> = (0..keys.len()).collect();
    expected.sort_by_key(|&at| (at % 2, keys[at]));
    assert_eq!(moved.transpose().to_vec().unwrap(), expected.iter().map(|&at| wide(at)).collect::<Vec<_>>());
    for sorted in [alone, paired] {
        assert_eq!(
            sorted.transpose().to_vec().unwrap(),
            expected.iter().map(|&at| keys[at]).collect::<Vec<_>>()
        );
    }
}

#[test]
fn segments_of_skewed_lengths() {
    let (gpu, mut rng, items) = (adapter(), Rng::with_seed(0), 20_001);
    let mut offsets: Vec<u32> = (0..1500).map(|_| rng.u32(..3000)).chain([0, items as u32]).collect();
    offsets.sort_unstable();
    let segments = Segments::new(&gpu, &offsets).unwrap();
    for kind in KEYS {
        let (keys, mut out) = (kind.draw::<f32>(items), Tensor::<u32>::zeros(&gpu, &[items]).unwrap());
        let x = Tensor::from_slice(&gpu, &keys, &[items]).unwrap();
        ops::argsort(&gpu, &x, 0, Sort::new(Order::Descending).within(&segments), &mut out).unwrap();
        let (keys, mut expected): (_, Vec<_>) = (values(&keys), (0..items).collect());
        for &[start, end] in offsets.array_windows() {
            sort_by_keys(&mut expected[start as usize..end as usize], &keys, Order::Descending);
        }
        assert!(out.to_vec().unwrap().into_iter().map(|at| at as usize).eq(expected), "{kind:?}");
    }
}

/// They pay for a tree of the keys that the first steps meet.
#[test]
fn many_values_are_searched_for() {
    let (gpu, count) = (adapter(), 140_001);
    for (length, side) in [(515, Side::Left), (4096, Side::Right), (9001, Side::Left), (16_383, Side::Right)]
    {
        // Each key comes three times, and the last ones tie with the greatest value.
        let key = |row: usize, at: usize| {
            ((at / 3 * (row + 7) * 16_500 / length) as i32 - 9000).min(i16::MAX.into()) as i16
        };
        let wanted = |at: usize| if at.is_multiple_of(97) { i16::MAX } else { (at * 7919) as i16 };
        let sorted = tabulate(&gpu, &[2, length], |at| key(at / length, at % length));
        let mut out = Tensor::<u32>::zeros(&gpu, &[2, count]).unwrap();
        ops::search_sorted(&gpu, &sorted, &tabulate(&gpu, &[2, count], wanted), side, &mut out).unwrap();
        let table = sorted.to_vec().unwrap();
        for (at, found) in out.to_vec().unwrap().into_iter().enumerate() {
            let is_before = |&key: &i16| key < wanted(at) || (side == Side::Right && key == wanted(at));
            let expected = table[at / count * length..][..length].partition_point(is_before);
            assert_eq!(found as usize, expected, "at {at} of {length}");
        }
    }
}
