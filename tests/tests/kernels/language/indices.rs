//! Gathers, stores through distinct indices, and merges.

use cosize::{Distinct, Indices, OutOfRange, Tensor, f16, kernel};

use super::*;

/// `count` positions below `extent`, with many repeats.
fn targets(count: usize, extent: i32) -> Vec<i32> {
    integers(count).into_iter().map(|i| i.rem_euclid(extent)).collect()
}

#[test]
fn indices_nest() {
    #[kernel]
    fn twice(
        table: In<f32, (V, D)>,
        inner: In<Index<V>, M>,
        outer: In<Index<M>, (A, B)>,
        y: Out<f32, (A, B, D)>,
    ) {
        for (a, b, d) in grid(A, B, D) {
            let row = inner[outer[(a, b)]];
            y[(a, b, d)] = table[(row, d)];
        }
    }
    everywhere(|gpu| {
        let (table, inner, outer) = (floats(13 * 7), [12_i64, -13, 4, -1, 9], targets(3 * 11, 5));
        let mut y = Tensor::zeros(gpu, &[3, 11, 7])?;
        let rows = Tensor::from_slice(gpu, &table, &[13, 7])?;
        twice::launch(gpu, &rows, &vector(gpu, &inner), &Tensor::from_slice(gpu, &outer, &[3, 11])?, &mut y)?;
        let expected =
            outer.iter().flat_map(|&m| &table[inner[m as usize].rem_euclid(13) as usize * 7..][..7]);
        assert_eq!(y.to_vec()?, expected.copied().collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn a_bad_index_can_be_seen_and_filled() {
    #[kernel]
    fn take<T: Element>(table: In<T, V>, ids: In<Index<V>, K>, fill: T, y: Out<T, K>, bad: Out<bool, K>) {
        for k in grid(K) {
            y[k] = if ids[k] < V { table[ids[k]] } else { fill };
            bad[k] = ids[k] == NO_INDEX;
        }
    }
    everywhere(|gpu| {
        let (table, ids) = (vector(gpu, &[5_u16, 6, 7]), vector(gpu, &[2, 3, -1, -4, 0]));
        let (mut y, mut bad) = (Tensor::zeros(gpu, &[5])?, Tensor::zeros(gpu, &[5])?);
        take::launch(gpu, &table, Indices::from(&ids).out_of_range(OutOfRange::Skip), 99, &mut y, &mut bad)?;
        assert_eq!(
            (y.to_vec()?, bad.to_vec()?),
            (vec![7, 99, 7, 99, 5], vec![false, true, false, true, false])
        );
        take::launch(gpu, &table, &ids, 99, &mut y, &mut bad)?;
        refused(y.to_vec(), &["kernel `take`", "extent 3", "`ids`"]);
        Ok(())
    });
}

#[test]
fn a_computed_subscript_is_checked() {
    #[kernel]
    fn window(x: In<i32, M>, shift: i64, y: Out<i32, N>, z: Out<i32, N>) {
        for n in grid(N) {
            y[n] = x[n as i64 + shift];
            z[n] = x[n as u32];
        }
    }
    everywhere(|gpu| {
        let x = vector(gpu, &[1, 2, 3, 4, 5]);
        let run = |shift: i64, count: usize| {
            let (mut y, mut z) = (Tensor::zeros(gpu, &[count])?, Tensor::zeros(gpu, &[count])?);
            window::launch(gpu, &x, shift, &mut y, &mut z)?;
            y.to_vec()
        };
        assert_eq!(run(2, 3)?, [3, 4, 5]);
        for (shift, count, index) in [(-1, 3, -1_i64), (1 << 32, 1, 1 << 32), (0, 6, 5)] {
            refused(run(shift, count), &[&format!("index {index} "), "extent 5"]);
        }
        Ok(())
    });
}

#[test]
fn distinct_indices_update_in_place() {
    #[kernel]
    fn step(
        rows: In<Distinct<V>, K>,
        change: In<f32, (K, D)>,
        table: InOut<f32, (V, D)>,
        new: Out<f32, (K, D)>,
    ) {
        for (k, d) in grid(K, D) {
            if change[(k, d)] > 0.0 {
                table[(rows[k], d)] += change[(k, d)];
            } else {
                table[(rows[k], d)] = -table[(rows[k], d)];
            }
            new[(k, d)] = table[(rows[k], d)];
        }
    }
    everywhere(|gpu| {
        let (rows, change, mut expected) = ([9, 0, 4], floats(3 * 5), floats(11 * 5));
        let (mut table, mut new) =
            (Tensor::from_slice(gpu, &expected, &[11, 5])?, Tensor::zeros(gpu, &[3, 5])?);
        let distinct = Distinct::new(gpu, &rows, 11)?;
        step::launch(gpu, &distinct, &Tensor::from_slice(gpu, &change, &[3, 5])?, &mut table, &mut new)?;
        let element = |at: usize| rows[at / 5] as usize * 5 + at % 5;
        for (at, &change) in change.iter().enumerate() {
            let old = &mut expected[element(at)];
            *old = if change > 0.0 { *old + change } else { -*old };
        }
        assert_eq!(new.to_vec()?, (0..15).map(|at| expected[element(at)]).collect::<Vec<_>>());
        assert_eq!(table.to_vec()?, expected);
        Ok(())
    });
}

#[test]
fn merges_lose_no_update() {
    #[kernel]
    fn propagate(
        h: In<f32, (N, F)>,
        from: In<Index<N>, E>,
        to: In<Index<N>, E>,
        gate: In<f32, E>,
        ordered: InOut<f32, (N, F)>,
        unordered: InOut<f32, (N, F)>,
    ) {
        for (e, f) in grid(E, F) {
            ordered[(to[e], f)].merge(sum, gate[e] * h[(from[e], f)]);
            unordered[(to[e], f)].merge_unordered(sum, gate[e] * h[(from[e], f)]);
        }
    }
    everywhere(|gpu| {
        let (h, from, to, gate) = (floats(9 * 5), targets(203, 9), targets(203, 4), floats(203));
        let matrix = || Tensor::from_slice(gpu, &h, &[9, 5]);
        let (mut ordered, mut unordered) = (matrix()?, matrix()?);
        let [from_ids, to_ids] = [vector(gpu, &from), vector(gpu, &to)];
        propagate::launch(
            gpu,
            &matrix()?,
            &from_ids,
            &to_ids,
            &vector(gpu, &gate),
            &mut ordered,
            &mut unordered,
        )?;
        let mut expected = h.clone();
        for (e, f) in (0..203).flat_map(|e| (0..5).map(move |f| (e, f))) {
            expected[to[e] as usize * 5 + f] += gate[e] * h[from[e] as usize * 5 + f];
        }
        assert_eq!((ordered.to_vec()?, unordered.to_vec()?), (expected.clone(), expected));
        Ok(())
    });
}

#[test]
fn merges_take_conditions_tuples_and_computed_targets() {
    #[kernel]
    fn histogram(
        x: In<i32, N>,
        count: InOut<u32, B>,
        latest: InOut<u32, B>,
        item: InOut<i32, B>,
        any: InOut<bool, ()>,
    ) {
        for n in grid(N) {
            if x[n] >= 0 {
                let bin = x[n] / 8;
                count[bin].merge(sum, 1);
                (latest[bin], item[bin]).merge(last, (n, x[n]));
            }
            any[()].merge(or, x[n] == -50);
        }
    }
    everywhere(|gpu| {
        let x = integers(401);
        let (mut count, mut latest) = (Tensor::zeros(gpu, &[7])?, Tensor::zeros(gpu, &[7])?);
        let (mut item, mut any) = (Tensor::zeros(gpu, &[7])?, Tensor::zeros(gpu, &[])?);
        histogram::launch(gpu, &vector(gpu, &x), &mut count, &mut latest, &mut item, &mut any)?;
        let mut expected = (vec![0; 7], vec![0; 7], vec![0; 7]);
        for (n, &x) in (0..).zip(&x).filter(|(_, x)| **x >= 0) {
            let bin = x as usize / 8;
            (expected.0[bin], expected.1[bin], expected.2[bin]) = (expected.0[bin] + 1, n, x);
        }
        assert_eq!((count.to_vec()?, latest.to_vec()?, item.to_vec()?), expected);
        assert_eq!(any.item()?, x.contains(&-50));
        Ok(())
    });
}

#[test]
fn a_merge_of_halves_rounds_once() {
    #[kernel]
    fn add<T: Float>(to: In<Index<N>, E>, narrow: InOut<T, N>, wide: InOut<T, N>) {
        for e in grid(E) {
            narrow[to[e]].merge(sum, 1.0);
            wide[to[e]].merge(sum, 0.25 as T::Acc);
        }
    }
    everywhere(|gpu| {
        let start = [2048.0, 3.0].map(f16::from_f32);
        let (mut narrow, mut wide) = (vector(gpu, &start), vector(gpu, &start));
        add::launch(gpu, &vector(gpu, &[0; 200]), &mut narrow, &mut wide)?;
        assert_eq!(narrow.to_vec()?, [2248.0, 3.0].map(f16::from_f32));
        assert_eq!(wide.to_vec()?, [2098.0, 3.0].map(f16::from_f32));
        Ok(())
    });
}

#[test]
fn merges_into_one_tensor_run_in_program_order() {
    #[kernel]
    fn add_then_cap(x: In<i32, E>, to: In<Index<N>, E>, y: InOut<i32, N>) {
        for e in grid(E) {
            y[to[e]].merge(sum, x[e]);
        }
        for n in grid(N) {
            y[n].merge(min, 10);
        }
    }
    everywhere(|gpu| {
        let mut y = vector(gpu, &[1, 2, 30]);
        add_then_cap::launch(gpu, &vector(gpu, &[7, 3, 7, -25]), &vector(gpu, &[0, 1, 0, 2]), &mut y)?;
        assert_eq!(y.to_vec()?, [10, 5, 5]);
        Ok(())
    });
}

#[test]
fn an_update_that_a_later_one_replaces_still_reports_its_bad_index() {
    #[kernel]
    fn assign(x: In<u32, N>, from: In<Index<N>, K>, to: In<Index<V>, K>, y: InOut<u32, V>) {
        for k in grid(K) {
            y[to[k]].merge(last, x[from[k]]);
        }
    }
    everywhere(|gpu| {
        let (x, to, mut y) = (vector(gpu, &[5, 6, 7]), vector(gpu, &[1_u32, 0, 1]), vector(gpu, &[0, 0, 9]));
        assign::launch(gpu, &x, &vector(gpu, &[0_u32, 1, 2]), &to, &mut y)?;
        assert_eq!(y.to_vec()?, [6, 7, 9]);
        assign::launch(gpu, &x, &vector(gpu, &[44_u32, 1, 2]), &to, &mut y)?;
        refused(y.to_vec(), &["from", "44"]);
        Ok(())
    });
}
