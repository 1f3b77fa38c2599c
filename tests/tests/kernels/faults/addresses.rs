//! Wrong addresses: units, wrapping, edges and neighbours.

use cosize::ops::{self, Reduction, Scatter, Ties};
use cosize::{Error, Gpu, Layout, Options, Result, Segments, Tensor, f16, kernel};
use cosize_tests::{
    Convert, Value, adapter, executors, open, own_device, portable, refused, tabulate, vector,
};

use super::{reduced, scattered};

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
fn a_loop_with_no_steps_reports_nothing_that_it_would_load() -> Result<()> {
    #[kernel]
    fn over_an_axis(
        x: In<u32, (V, K)>,
        ids: In<Index<V>, M>,
        y: Out<u32, M>,
        z: Out<u32, (M, K)>,
        w: Out<u32, (M, K)>,
    ) {
        for m in grid(M) {
            let mut total = 7 + reduce(sum, K, |k| x[(ids[m], k)]);
            for k in 0..K {
                total = 3 * total + x[(ids[m], k)];
            }
            y[m] = total;
            for k in grid(K) {
                z[(m, k)] = x[(ids[m], k)];
            }
            for (k, own) in scan(sum, K, |k| x[(ids[m], k)]) {
                w[(m, k)] = own;
            }
        }
    }
    #[kernel]
    fn over_segments(x: In<u32, (V, K)>, ids: In<Index<V>, M>, runs: Segments<M, K>, y: Out<u32, M>) {
        for m in grid(M) {
            y[m] = 7 + reduce(sum, runs[m], |k| x[(ids[m], k)]);
        }
    }
    for gpu in executors() {
        let (ids, mut y) = (vector(&gpu, &[0, 9, 1]), Tensor::zeros(&gpu, &[3])?);
        let [x, mut z, mut w] = [2, 3, 3].map(|rows| Tensor::zeros(&gpu, &[rows, 0]).unwrap());
        over_an_axis::launch(&gpu, &x, &ids, &mut y, &mut z, &mut w)?;
        assert_eq!(y.to_vec()?, [7; 3]);

        let (x, runs) = (tabulate(&gpu, &[2, 4], |at| at as u32), Segments::new(&gpu, &[0, 2, 2, 4])?);
        over_segments::launch(&gpu, &x, &ids, &runs, &mut y)?;
        assert_eq!(y.to_vec()?, [8, 7, 20]);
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
    let gpu = own_device(limits).0;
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
fn the_padding_after_the_last_group_decides_no_narrow_store() -> Result<()> {
    for gpu in [adapter(), Gpu::simulate(32)?] {
        // The 82 groups are loaded four at a time, and the target's words are shared between threads.
        let indices: Vec<u32> = (0..82).map(|at| at * 37 % 128).collect();
        let updates = tabulate(&gpu, &[8, 82], |at| at as i16);
        let mut target =
            tabulate(&gpu, &[1027], |_| -1).with_layout(3, "(8,128):(1,8)".parse::<Layout>()?)?;
        ops::scatter(&gpu, &updates, &vector(&gpu, &indices), 1, Scatter::ASSIGN, &mut target)?;
        let mut expected = [-1; 8 * 128];
        (0..8 * 82).for_each(|at| expected[at / 82 * 128 + indices[at % 82] as usize] = at as i16);
        assert_eq!(target.to_vec()?, expected, "on {gpu}");
    }
    Ok(())
}

#[test]
fn the_padding_after_a_saved_scan_may_guard_a_load() -> Result<()> {
    // The ordered merge needs passes of its own, so the totals go through scratch, which is read in whole vectors.
    #[kernel]
    fn marks(x: In<i32, N>, mark: In<i32, Fixed<1>>, y: Out<i32, N>, latest: InOut<i32, Fixed<2>>) {
        for (n, total) in scan(sum, N, |n| x[n]) {
            y[n] = if total > 2 { mark[0] } else { 0 };
            latest[(total & 1) as u32].merge(last, total);
        }
    }
    for gpu in [adapter(), Gpu::simulate(32)?] {
        let (mut y, mut latest) = (Tensor::zeros(&gpu, &[37])?, Tensor::zeros(&gpu, &[2])?);
        marks::launch(&gpu, &vector(&gpu, &[1; 37]), &vector(&gpu, &[7]), &mut y, &mut latest)?;
        assert_eq!(y.to_vec()?, [&[0; 2][..], &[7; 35]].concat(), "on {gpu}");
        assert_eq!(latest.to_vec()?, [36, 37], "on {gpu}");
    }
    Ok(())
}

#[test]
fn a_narrow_element_may_share_its_word_of_scratch_with_padding() -> Result<()> {
    // The ordered merge runs after the store, so it reads a copy of `x`, whose last word is only partly written.
    #[kernel]
    fn retire(x: InOut<i8, N>, latest: InOut<i32, Fixed<2>>) {
        for n in grid(N) {
            let old = x[n];
            x[n] = old + 1;
            latest[(old & 1) as u32].merge(last, old as i32);
        }
    }
    for gpu in [adapter(), Gpu::simulate(32)?] {
        for length in [5, 6, 7, 37] {
            let mut x = tabulate(&gpu, &[length], |at| -(at as i8));
            let mut latest = Tensor::zeros(&gpu, &[2])?;
            retire::launch(&gpu, &mut x, &mut latest)?;
            let last_with_parity = |parity| -((0..length).rfind(|at| at % 2 == parity).unwrap() as i32);
            assert_eq!(latest.to_vec()?, [0, 1].map(last_with_parity), "{length} on {gpu}");
            assert_eq!(x.to_vec()?, Vec::from_iter((0..length).map(|at| 1 - at as i8)), "{length} on {gpu}");
        }
    }
    Ok(())
}
