//! A call that is cut into parts gives the answer of the whole.

use cosize::ops::{self, Reduction};
use cosize::{Gpu, Options, Result, Tensor, f16, kernel};
use cosize_tests::{open, vector};

/// A device on which a few thousand elements are too many for one dispatch.
fn cramped() -> Gpu {
    open(Options::default().binding_limit(4096))
}

#[test]
fn each_merge_finishes_before_the_next_begins() -> Result<()> {
    #[kernel]
    fn count_then_triple(at: In<Index<B>, K>, seen: InOut<u32, K>, bins: InOut<u32, B>) {
        for k in grid(K) {
            bins[at[k]].merge(sum, seen[k]);
            bins[at[k]].merge(product, if k % 20_000 == 0 { 3 } else { 1 });
            seen[k] += 5;
        }
    }
    let (gpu, count) = (cramped(), 50_001);
    let at = vector(&gpu, &(0..count).map(|k| k % 2).collect::<Vec<u32>>());
    let (mut seen, mut bins) = (vector(&gpu, &vec![1; at.len()]), vector(&gpu, &[0, 7]));
    count_then_triple::launch(&gpu, &at, &mut seen, &mut bins)?;
    assert_eq!(bins.to_vec()?, [25_001 * 27, 25_007]);
    assert_eq!(seen.to_vec()?, vec![6; at.len()]);
    Ok(())
}

#[test]
fn a_step_runs_in_one_window_though_it_moves_its_own_index() -> Result<()> {
    #[kernel]
    fn follow(table: In<u32, V>, ids: In<Index<V>, J>, cursor: InOut<u32, K>) {
        for k in grid(K) {
            cursor[k] += table[ids[cursor[k]]];
        }
    }
    let gpu = cramped();
    let table = vector(&gpu, &vec![1; 100_000]);
    let (ids, mut cursor) = (vector(&gpu, &[5, 40_000, 99_999, 0]), vector(&gpu, &[0, 1, 2]));
    follow::launch(&gpu, &table, &ids, &mut cursor)?;
    assert_eq!(cursor.to_vec()?, [1, 2, 3]);
    Ok(())
}

#[test]
fn a_half_width_scatter_rounds_once() -> Result<()> {
    let (gpu, count) = (cramped(), 1 << 17);
    // Any part of these is less than half of the target's last place, and all of them are one and a half.
    let updates = vector(&gpu, &vec![f16::from_f32(3.0 / count as f32); count]);
    let untouched = f16::from_bits(0x7d01);
    let mut target = vector(&gpu, &[f16::from_f32(2050.0), untouched]);
    ops::scatter(&gpu, &updates, &Tensor::<i32>::zeros(&gpu, &[count])?, 0, Reduction::Sum, &mut target)?;
    let bits: Vec<_> = target.to_vec()?.into_iter().map(f16::to_bits).collect();
    assert_eq!(bits, [f16::from_f32(2053.0).to_bits(), untouched.to_bits()]);
    Ok(())
}

#[test]
fn an_affine_store_keeps_its_place_in_each_part() -> Result<()> {
    #[kernel]
    fn swap_and_note(x: InOut<u32, (R, D)>, start: u32, firsts: Out<u32, N>) {
        for r in grid(R) {
            firsts[start + (R - 1 - r)] = r;
            for d in grid(D / 2) {
                (x[(r, d)], x[(r, d + D / 2)]) = (x[(r, d + D / 2)], x[(r, d)]);
            }
        }
    }
    let (gpu, rows) = (cramped(), 1000);
    let mut x = Tensor::from_slice(&gpu, &Vec::from_iter(0..rows * 64), &[rows as usize, 64])?;
    let mut firsts = Tensor::zeros(&gpu, &[rows as usize + 2])?;
    assert!(swap_and_note::explain(&gpu, &x, 2, &firsts)?.matches("@compute").count() > 1);
    swap_and_note::launch(&gpu, &mut x, 2, &mut firsts)?;
    assert!(x.to_vec()? == Vec::from_iter((0..rows * 64).map(|at| at ^ 32)));
    assert!(firsts.to_vec()? == Vec::from_iter([0, 0].into_iter().chain((0..rows).rev())));
    Ok(())
}
