//! The kinds of fault that other GPU libraries have had, each on every executor.

use cosize::ops::{self, Reduction, Scatter, Ties};
use cosize::{Element, Error, Gpu, Layout, Options, Result, Tensor, bf16, f16};
use cosize_tests::{Convert, Value, adapter, executors, open, portable, refused, tabulate, vector};

fn scattered<T: Element>(
    gpu: &Gpu,
    old: &[T],
    updates: &[T],
    indices: &[i32],
    how: impl Into<Scatter>,
) -> Result<Vec<T>> {
    let mut target = vector(gpu, old);
    ops::scatter(gpu, &vector(gpu, updates), &vector(gpu, indices), 0, how, &mut target)?;
    target.to_vec()
}

fn reduced<T: Element>(gpu: &Gpu, x: &Tensor<T>, reduction: Reduction) -> Result<T> {
    let mut out = Tensor::zeros(gpu, &[])?;
    ops::reduce(gpu, x, &(0..x.rank()).collect::<Vec<_>>(), reduction, &mut out)?;
    out.item()
}

/// Two slots take 2,048 updates each, all `usual` but for one `odd` one. A third slot takes none.
fn one_update_differs<T: Convert>(reduction: Reduction, [usual, odd, expected]: [i128; 3]) -> Result<()> {
    let [usual, odd, expected] = [usual, odd, expected].map(|value| T::from_value(Value::Int(value)));
    let indices: Vec<i32> = (0..4096).map(|item| item % 2 * 2).collect();
    let mut updates = vec![usual; 4096];
    (updates[1234], updates[3001]) = (odd, odd);
    for gpu in executors() {
        for unordered in [false, true] {
            let found = scattered(
                &gpu,
                &[usual; 3],
                &updates,
                &indices,
                Scatter::new(reduction).unordered(unordered),
            )?;
            assert_eq!(found, [expected, usual, expected], "{reduction:?} of {} on {gpu}", T::DTYPE);
        }
    }
    Ok(())
}

#[test]
fn no_numeric_update_is_lost() -> Result<()> {
    use Reduction::*;
    for (reduction, values) in [(Sum, [1, 7, 2055]), (Product, [1, 7, 7]), (Min, [5, 2, 2]), (Max, [5, 9, 9])]
    {
        one_update_differs::<f32>(reduction, values)?;
        one_update_differs::<i32>(reduction, values)?;
        one_update_differs::<u32>(reduction, values)?;
    }
    for (reduction, values) in [(And, [7, 13, 5]), (Or, [1, 4, 5])] {
        one_update_differs::<i32>(reduction, values)?;
        one_update_differs::<u32>(reduction, values)?;
    }
    Ok(())
}

#[test]
fn no_bool_update_is_lost() -> Result<()> {
    use Reduction::*;
    [Sum, Max, Or].into_iter().try_for_each(|reduction| one_update_differs::<bool>(reduction, [0, 1, 1]))?;
    [Product, Min, And].into_iter().try_for_each(|reduction| one_update_differs::<bool>(reduction, [1, 0, 0]))
}

#[test]
fn or_is_not_a_count() -> Result<()> {
    for gpu in executors() {
        for repeats in [256, 512] {
            let indices = vector(&gpu, &vec![1; repeats]);
            let rows = tabulate(&gpu, &[repeats, 3], |at| at % 3 == 0);
            let mut target = tabulate(&gpu, &[2, 3], |at| at == 2 || at == 4);
            ops::scatter(&gpu, &rows, &indices, 0, Reduction::Or, &mut target)?;
            assert_eq!(target.to_vec()?, [false, false, true, true, true, false]);

            let mut target = tabulate(&gpu, &[3, 2], |at| at == 3 || at == 4);
            ops::scatter(&gpu, &rows.transpose(), &indices, 1, Reduction::Or, &mut target)?;
            assert_eq!(target.to_vec()?, [false, true, false, true, true, false]);
            assert!(reduced(&gpu, &rows, Reduction::Sum)?);
        }
    }
    Ok(())
}

#[test]
fn the_last_assignment_wins_as_a_whole_row() -> Result<()> {
    for gpu in executors() {
        let (updates, indices) =
            (tabulate(&gpu, &[3001, 37], |at| at as u32), tabulate(&gpu, &[3001], |at| at as i32 % 2));
        let mut target = Tensor::zeros(&gpu, &[2, 37])?;
        ops::scatter(&gpu, &updates, &indices, 0, Scatter::ASSIGN, &mut target)?;
        assert_eq!(
            target.to_vec()?,
            [3000, 2999].map(|row| (row * 37..(row + 1) * 37).collect::<Vec<u32>>()).concat()
        );
    }
    Ok(())
}

#[test]
fn indices_and_strides_count_elements() -> Result<()> {
    fn case<T: Convert>(gpu: &Gpu) -> Result<()> {
        let number = |at: usize| T::from_value(Value::Int(at as i128));
        let x = tabulate(gpu, &[100], number).with_layout(3, Layout::new(13, 7)?)?;
        let mut out = Tensor::zeros(gpu, &[3])?;
        ops::gather(gpu, &x, &vector(gpu, &[1, 12, 4]), 0, &mut out)?;
        assert_eq!(out.to_vec()?, [10, 87, 31].map(number));
        Ok(())
    }
    executors()
        .iter()
        .try_for_each(|gpu| case::<u8>(gpu).and(case::<f16>(gpu)).and(case::<f32>(gpu)).and(case::<i64>(gpu)))
}

#[test]
fn an_index_that_would_wrap_as_bytes_or_as_32_bits_is_an_error() -> Result<()> {
    for gpu in executors() {
        let (x, mut out) = (vector(&gpu, &[1.0_f32, 2.0, 3.0]), Tensor::zeros(&gpu, &[1])?);
        for index in [3, -4, (1 << 30) + 1, (1 << 32) + 1, -(1 << 32), i64::MIN, i64::MAX] {
            ops::gather(&gpu, &x, &vector(&gpu, &[index]), 0, &mut out)?;
            refused(out.to_vec(), &["gather", &format!("index {index} "), "extent 3"]);
        }
    }
    Ok(())
}

#[test]
fn a_small_view_with_large_offsets_is_refused() -> Result<()> {
    let x = vector(&adapter(), &[0.0_f32; 8]);
    for stride in [1 << 30, 1 << 32, -(1 << 32), i64::MAX - 1] {
        refused(x.with_layout(1, Layout::new(2, stride)?), &[&stride.to_string(), "buffer of 8"]);
    }
    refused(x.with_layout(1 << 32, Layout::new(2, 1)?), &["4294967296"]);
    Ok(())
}

fn sum_of_ones(gpu: &Gpu, extent: usize) -> Result<u32> {
    reduced(gpu, &vector(gpu, &[1_u32]).broadcast(&[extent])?, Reduction::Sum)
}

#[test]
fn the_last_tile_is_right_at_any_extent() -> Result<()> {
    for gpu in executors() {
        for extent in [0, 1, 255, 256, 257, 4095, 4097, 100_003] {
            assert_eq!(sum_of_ones(&gpu, extent)?, extent as u32, "on {gpu}");
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs a hardware GPU"]
fn the_last_tile_is_right_at_the_greatest_extent() -> Result<()> {
    assert_eq!(sum_of_ones(&adapter(), u32::MAX as usize)?, u32::MAX);
    assert_eq!(sum_of_ones(&portable(), u32::MAX as usize)?, u32::MAX);
    Ok(())
}

#[test]
fn sums_do_not_assume_packing() -> Result<()> {
    for gpu in executors() {
        let padded = tabulate(&gpu, &[5, 8], |at| at as i32).slice(1, 1..7)?;
        let mut out = Tensor::<i32>::zeros(&gpu, &[6])?;
        ops::reduce(&gpu, &padded.transpose(), &[1], Reduction::Sum, &mut out)?;
        assert_eq!(out.to_vec()?, [85, 90, 95, 100, 105, 110]);
        assert_eq!(reduced(&gpu, &padded.select(0, 1)?.broadcast(&[7, 6])?, Reduction::Sum)?, 7 * 69);
    }
    Ok(())
}

#[test]
fn a_view_starts_anywhere_and_narrow_stores_keep_their_neighbours() -> Result<()> {
    for gpu in executors() {
        for (start, step) in [(1, 1), (255, 1), (258, 3), (1027, 2)] {
            let whole = tabulate(&gpu, &[1200], |_| 9_i8);
            let mut view = whole.slice(0, start..start + 41 * step)?.step(0, step)?;
            ops::copy(&gpu, &tabulate(&gpu, &[1300], |_| -1).slice(0, start + 5..start + 46)?, &mut view)?;
            let mut expected = [9; 1200];
            (0..41).for_each(|at| expected[start + at * step] = -1);
            assert_eq!(whole.to_vec()?, expected, "from {start} by {step} on {gpu}");
        }
    }
    Ok(())
}

#[test]
fn nan_infinity_and_negative_zero_survive() -> Result<()> {
    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    for gpu in executors() {
        let with_nans = tabulate(&gpu, &[5003], |at| if at == 77 || at == 4001 { nan } else { at as f32 });
        assert!(
            reduced(&gpu, &with_nans, Reduction::Max)?.is_nan()
                && reduced(&gpu, &with_nans, Reduction::Min)?.is_nan()
        );
        let mut place = Tensor::<u32>::zeros(&gpu, &[])?;
        ops::argmax(&gpu, &with_nans, &[0], Ties::First, &mut place)?;
        assert_eq!(place.item()?, 77);
        assert_eq!(reduced(&gpu, &vector(&gpu, &[infinity; 3]), Reduction::Min)?, infinity);
        assert_eq!(reduced(&gpu, &vector(&gpu, &[-infinity; 3]), Reduction::LogSumExp)?, -infinity);

        let (old, updates, indices) = ([-1.0, -0.0, nan, 1.0], [-0.0, 0.0, 5.0, -nan, 2.0], [0, 1, 2, 3, 3]);
        let found = scattered(&gpu, &old, &updates, &indices, Reduction::Max)?;
        assert_eq!([found[0], found[1]].map(f32::to_bits), [-0.0, 0.0].map(f32::to_bits));
        assert!(found[2].is_nan() && found[3].is_nan());
        let found =
            scattered(&gpu, &old, &updates, &indices, Scatter::new(Reduction::Product).unordered(true))?;
        assert!(found[2].is_nan() && found[3].is_nan());
    }
    Ok(())
}

#[test]
fn softmax_of_masked_logits() -> Result<()> {
    let masked = f32::NEG_INFINITY;
    for gpu in executors() {
        let x = Tensor::from_slice(&gpu, &[1000.0, masked, 1000.0, masked, masked, masked], &[2, 3])?;
        let mut out = Tensor::zeros(&gpu, &[2, 3])?;
        ops::softmax(&gpu, &x, 1, &mut out)?;
        let found = out.to_vec()?;
        assert!(
            found[..3] == [0.5, 0.0, 0.5] && found[3..].iter().all(|value| value.is_nan()),
            "{found:?} on {gpu}"
        );
    }
    Ok(())
}

#[test]
fn softmax_of_one_logit() -> Result<()> {
    for gpu in executors() {
        let x = Tensor::from_slice(&gpu, &[-7.0, f32::NEG_INFINITY, f32::INFINITY, f32::NAN], &[4, 1])?;
        let mut out = Tensor::zeros(&gpu, &[4, 1])?;
        ops::softmax(&gpu, &x, 1, &mut out)?;
        let found = out.to_vec()?;
        assert!(found[0] == 1.0 && found[1..].iter().all(|value| value.is_nan()), "{found:?} on {gpu}");
    }
    Ok(())
}

#[test]
fn half_floats_accumulate_in_f32() -> Result<()> {
    for gpu in executors() {
        assert_eq!(reduced(&gpu, &vector(&gpu, &[f16::ONE; 4096]), Reduction::Sum)?.to_f32(), 4096.0);
        assert_eq!(reduced(&gpu, &vector(&gpu, &[f16::MAX; 4096]), Reduction::Mean)?, f16::MAX);
        for unordered in [false, true] {
            let how = Scatter::new(Reduction::Sum).unordered(unordered);
            assert_eq!(
                scattered(&gpu, &[f16::ZERO], &[f16::ONE; 4096], &[0; 4096], how)?[0].to_f32(),
                4096.0
            );
            assert_eq!(
                scattered(&gpu, &[bf16::ZERO], &[bf16::ONE; 4096], &[0; 4096], how)?[0].to_f32(),
                4096.0
            );
        }
    }
    Ok(())
}

#[test]
fn variance_does_not_cancel_around_a_large_mean() -> Result<()> {
    for gpu in executors() {
        let found =
            reduced(&gpu, &tabulate(&gpu, &[3000], |at| 10_000.0 + (at % 3) as f32), Reduction::VARIANCE)?;
        assert!((found - 2.0 / 3.0).abs() < 1e-3, "{found} on {gpu}");
    }
    Ok(())
}

#[test]
fn empty_tensors_are_legal() -> Result<()> {
    for gpu in executors() {
        let nothing = Tensor::<f32>::zeros(&gpu, &[3, 0])?;
        let identities =
            [Reduction::Sum, Reduction::Product, Reduction::Min, Reduction::Max, Reduction::LogSumExp];
        let found = identities.map(|reduction| reduced(&gpu, &nothing, reduction).unwrap());
        assert_eq!(found, [0.0, 1.0, f32::INFINITY, f32::NEG_INFINITY, f32::NEG_INFINITY]);
        assert!(reduced(&gpu, &nothing, Reduction::Mean)?.is_nan());
        refused(
            ops::argmax(&gpu, &nothing, &[1], Ties::First, &mut Tensor::<u32>::zeros(&gpu, &[3])?),
            &["[3, 0]"],
        );
        assert_eq!(scattered(&gpu, &[4, 5], &[], &[], Reduction::Sum)?, [4, 5]);

        let mut out = Tensor::zeros(&gpu, &[3, 2])?;
        ops::gather(&gpu, &nothing, &vector(&gpu, &[0, 0]), 1, &mut out)?;
        refused(out.to_vec(), &["index 0", "extent 0"]);
    }
    Ok(())
}

#[test]
fn a_bad_index_writes_nothing_anywhere() -> Result<()> {
    for gpu in executors() {
        for how in [Scatter::ASSIGN, Reduction::Sum.into(), Reduction::Max.into(), Reduction::Mean.into()] {
            let whole = vector(&gpu, &[1.0_f32; 9]);
            let mut view = whole.slice(0, 3..6)?;
            ops::scatter(&gpu, &vector(&gpu, &[5.0; 3]), &vector(&gpu, &[3, -4, 4]), 0, how, &mut view)?;
            assert!(matches!(
                view.to_vec(),
                Err(Error::IndexOutOfRange { index: 3 | -4 | 4, extent: 3, .. })
            ));
            assert_eq!([whole.slice(0, ..3)?.to_vec()?, whole.slice(0, 6..)?.to_vec()?], [[1.0; 3]; 2]);
        }
    }
    Ok(())
}

#[test]
fn a_grid_of_more_workgroups_than_one_axis_holds() -> Result<()> {
    // A device that allows few workgroups has to fold even a small grid.
    let limits = cosize::wgpu::Limits { max_compute_workgroups_per_dimension: 37, ..Default::default() };
    let gpu = crate::runtime::own_device(limits).0;
    let whole = tabulate(&gpu, &[300_100], |_| u32::MAX);
    ops::iota(&gpu, 0, &mut whole.slice(0, ..300_001)?)?;
    assert!(whole.to_vec()? == (0..300_001).chain([u32::MAX; 99]).collect::<Vec<u32>>());
    Ok(())
}

#[test]
fn a_ragged_reduction_is_right_with_and_without_subgroups() -> Result<()> {
    let simulators = [4, 128].map(|size| Gpu::simulate(size).unwrap());
    for gpu in [adapter(), open(Options::default().no_subgroups(true))].into_iter().chain(simulators) {
        let x = tabulate(&gpu, &[3, 1031], |at| if at % 1031 == 1030 { at as i32 } else { -1 });
        let mut out = Tensor::<i32>::zeros(&gpu, &[3])?;
        ops::reduce(&gpu, &x, &[1], Reduction::Max, &mut out)?;
        assert_eq!(out.to_vec()?, [1030, 2061, 3092], "on {gpu}");
    }
    Ok(())
}

#[test]
fn one_slot_takes_a_million_updates() -> Result<()> {
    let (indices, updates) =
        (vec![1; 1_000_000], (0..1_000_000).map(|at| (at % 4) as f32).collect::<Vec<_>>());
    for gpu in [adapter(), portable()] {
        for how in [Scatter::new(Reduction::Sum), Scatter::new(Reduction::Sum).unordered(true)] {
            assert_eq!(
                scattered(&gpu, &[7.0; 3], &updates, &indices, how)?,
                [7.0, 1_500_007.0, 7.0],
                "{how:?}"
            );
        }
        let mut many = vec![7.0; 100_000];
        let found = scattered(&gpu, &many, &updates, &indices, Reduction::Sum)?;
        many[1] = 1_500_007.0;
        assert!(found == many, "the slot holds {}", found[1]);
        let mean = Scatter::new(Reduction::Mean).include_self(false);
        assert!((scattered(&gpu, &[7.0; 3], &updates, &indices, mean)?[1] - 1.5).abs() < 1e-6);
    }
    Ok(())
}

#[test]
fn a_float_scatter_gives_the_same_bits_a_hundred_times() -> Result<()> {
    let (gpu, mut rng) = (adapter(), fastrand::Rng::with_seed(1));
    // Through private bins, a grouping, and buckets: one that is crowded, and several that are not.
    for (items, slots, hit, width) in
        [(20_000, 7, 7, 1), (3000, 9000, 7, 5), (3000, 5000, 7, 5), (9000, 3000, 3000, 4)]
    {
        let updates = tabulate(&gpu, &[items, width], |_| (rng.f32() - 0.5) * 10_f32.powi(rng.i32(-4..5)));
        let indices = tabulate(&gpu, &[items], |_| rng.i32(0..hit));
        let run = || -> Result<Vec<u32>> {
            let mut target = Tensor::zeros(&gpu, &[slots, width])?;
            ops::scatter(&gpu, &updates, &indices, 0, Reduction::Sum, &mut target)?;
            Ok(target.to_vec()?.into_iter().map(f32::to_bits).collect())
        };
        let first = run()?;
        assert!(first.iter().any(|&bits| bits != 0));
        for _ in 1..100 {
            assert!(run()? == first);
        }
    }
    Ok(())
}

#[test]
fn long_float_sums_stay_accurate() -> Result<()> {
    for gpu in executors() {
        let tenths = vector(&gpu, &[0.1_f32]).broadcast(&[500_000])?;
        assert!((reduced(&gpu, &tenths, Reduction::Sum)? - 50_000.0).abs() < 0.5, "on {gpu}");
    }
    Ok(())
}

#[test]
fn the_weight_of_a_skipped_index_is_no_part_of_its_bag() -> Result<()> {
    for gpu in executors() {
        let (table, indices, weights) =
            (vector(&gpu, &[3.0_f32]), vector(&gpu, &[0, 5]), vector(&gpu, &[2.0, f32::NAN]));
        let (indices, mut out) = (
            cosize::Indices::from(&indices).out_of_range(cosize::OutOfRange::Skip),
            vector(&gpu, &[0.0_f32]),
        );
        ops::embedding_bag(
            &gpu,
            &table,
            indices,
            &cosize::Segments::new(&gpu, &[0, 2])?,
            ops::Bag::weighted(&weights),
            &mut out,
        )?;
        assert_eq!(out.to_vec()?, [6.0]);
    }
    Ok(())
}
