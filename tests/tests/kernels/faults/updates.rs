//! Updates that are lost, doubled or reordered.

use cosize::ops::{self, Reduction, Scatter};
use cosize::{Result, Tensor};
use cosize_tests::{Convert, Value, adapter, executors, portable, tabulate, vector};

use super::{reduced, scattered};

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
