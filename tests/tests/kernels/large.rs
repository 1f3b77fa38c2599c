//! Tensors past one binding and one buffer, and axes past 32 bits.
//!
//! Each check takes a device and `wall`, the bytes that stand for 4 GiB on it. With the limits lowered, small
//! tensors take the same paths as huge ones do on a real GPU.

use cosize::ops::{self, Reduction, Scatter, Ties};
use cosize::{Error, Gpu, Indices, Options, OutOfRange, Result, Segments, Tensor, kernel};
use cosize_tests::{Convert, Value, adapter, open, refused};

/// A prime, so that no power of two brings the pattern back to where it was.
const PERIOD: usize = 251;

#[kernel]
fn stamp<T: Number>(out: Out<T, N>) {
    for n in grid(N) {
        out[n] = (n as u64 % 251) as T;
    }
}

fn stamped<T: Convert + cosize::Number>(gpu: &Gpu, length: usize) -> Result<Tensor<T>> {
    let mut tensor = Tensor::zeros(gpu, &[length])?;
    stamp::launch(gpu, &mut tensor)?;
    Ok(tensor)
}

/// Checks a vector at both ends and around each sixteenth of `wall`, where pages and buffers meet.
fn assert_follows<T: Convert>(
    tensor: &Tensor<T>,
    wall: usize,
    expected: impl Fn(usize) -> usize,
) -> Result<()> {
    for middle in (0..tensor.len()).step_by(wall / 16 / size_of::<T>()).chain([tensor.len()]) {
        let range = middle.saturating_sub(600)..tensor.len().min(middle + 600);
        let found = tensor.slice(0, range.clone())?.to_vec()?;
        for (position, found) in range.zip(found) {
            assert_eq!(found.value().float(), expected(position) as f64, "at {position} of {}", tensor.len());
        }
    }
    Ok(())
}

fn the_last_element_is_gathered(gpu: &Gpu, wall: usize) -> Result<()> {
    let length = wall / 4 + 1;
    let (data, mut out) = (stamped::<f32>(gpu, length)?, Tensor::zeros(gpu, &[4])?);
    ops::fill(gpu, 777.0, &mut data.slice(0, length - 1..)?)?;
    let indices = Tensor::from_slice(gpu, &[length as i64 - 1, -1, 0, -2], &[4])?;
    ops::gather(gpu, &data, &indices, 0, &mut out)?;
    assert_eq!(out.to_vec()?, [777.0, 777.0, 0.0, ((length - 2) % PERIOD) as f32]);
    Ok(())
}

fn indices_and_strided_outputs_pass_the_wall(gpu: &Gpu, wall: usize) -> Result<()> {
    let length = wall / 8 + 77;
    let (indices, mut out) = (stamped::<i64>(gpu, length)?, Tensor::<u32>::zeros(gpu, &[length])?);
    ops::gather(gpu, &stamped(gpu, PERIOD)?.flip(0)?, &indices, 0, &mut out)?;
    assert_follows(&out, wall, |position| PERIOD - 1 - position % PERIOD)?;
    drop(indices);

    let spread = Tensor::<u32>::zeros(gpu, &[3 * length])?;
    ops::copy(gpu, &out, &mut spread.slice(0, 2..)?.step(0, 3)?)?;
    assert_follows(
        &spread,
        wall,
        |position| if position % 3 == 2 { PERIOD - 1 - position / 3 % PERIOD } else { 0 },
    )?;

    let rows = spread.len() / 3;
    let mut turned = Tensor::<u32>::zeros(gpu, &[3, rows])?;
    ops::copy(gpu, &spread.reshape(&[rows, 3])?.transpose(), &mut turned)?;
    assert_follows(&turned.reshape(&[3 * rows])?, wall, |position| {
        if position >= 2 * rows { PERIOD - 1 - position % rows % PERIOD } else { 0 }
    })
}

fn a_table_of_three_walls_is_gathered_pooled_and_scattered(gpu: &Gpu, wall: usize) -> Result<()> {
    // Rows that lie across the ends of pages.
    const WIDTH: usize = 12;
    let rows = 3 * wall / 4 / WIDTH;
    let mut table = stamped::<f32>(gpu, rows * WIDTH)?.reshape(&[rows, WIDTH])?;
    let mut picks: Vec<_> = (0..=48).map(|part| (part * (wall / 64) / WIDTH).min(rows - 1) as i64).collect();
    picks.extend([picks[7], picks[48], 1]);
    let row = |pick: i64| (0..WIDTH).map(move |column| ((pick as usize * WIDTH + column) % PERIOD) as f32);
    let (indices, mut out) =
        (Tensor::from_slice(gpu, &picks, &[picks.len()])?, Tensor::zeros(gpu, &[picks.len(), WIDTH])?);
    ops::gather(gpu, &table, &indices, 0, &mut out)?;
    assert_eq!(out.to_vec()?, picks.iter().flat_map(|&pick| row(pick)).collect::<Vec<_>>());

    let bounds = [0, 5, 5, picks.len() as u32];
    let mut pooled = Tensor::<f32>::zeros(gpu, &[3, WIDTH])?;
    ops::embedding_bag(gpu, &table, &indices, &Segments::new(gpu, &bounds)?, Reduction::Sum, &mut pooled)?;
    let sum = |bag: &[u32], column| {
        picks[bag[0] as usize..bag[1] as usize].iter().map(|&pick| row(pick).nth(column).unwrap()).sum()
    };
    let sums: Vec<f32> =
        bounds.windows(2).flat_map(|bag| (0..WIDTH).map(move |column| sum(bag, column))).collect();
    assert_eq!(pooled.to_vec()?, sums);

    ops::scatter(gpu, &out, &indices, 0, Reduction::Sum, &mut table)?;
    for pick in picks.iter().flat_map(|&pick| [pick, (pick + 1).min(rows as i64 - 1)]) {
        let times = 1 + picks.iter().filter(|&&other| other == pick).count();
        assert_eq!(
            table.select(0, pick as usize)?.to_vec()?,
            row(pick).map(|old| old * times as f32).collect::<Vec<_>>(),
            "row {pick}"
        );
    }

    let stray = Tensor::from_slice(gpu, &[rows as i64 - 1, rows as i64], &[2])?;
    let mut two = out.slice(0, ..2)?;
    ops::gather(gpu, &table, &stray, 0, &mut two)?;
    assert!(
        matches!(two.to_vec(), Err(Error::IndexOutOfRange { index, extent, .. }) if index == rows as i128 && extent == rows as u64)
    );
    ops::gather(gpu, &table, &stray, ops::Gather::new(0).fill(-1.0), &mut two)?;
    assert_eq!(two.to_vec()?, [table.select(0, rows - 1)?.to_vec()?, vec![-1.0; WIDTH]].concat());
    Ok(())
}

fn more_bytes_than_the_wall_are_reduced_and_indexed(gpu: &Gpu, wall: usize) -> Result<()> {
    let length = wall + 1001;
    let mut bytes = stamped::<u8>(gpu, length)?;
    let (mut total, mut mean) = (Tensor::<u64>::zeros(gpu, &[])?, Tensor::<f32>::zeros(gpu, &[])?);
    ops::reduce(gpu, &bytes, &[0], Reduction::Sum, &mut total)?;
    let expected = length / PERIOD * (0..PERIOD).sum::<usize>() + (0..length % PERIOD).sum::<usize>();
    assert_eq!(total.item()?, expected as u64);
    ops::reduce(gpu, &bytes, &[0], Reduction::Mean, &mut mean)?;
    assert!((f64::from(mean.item()?) - expected as f64 / length as f64).abs() < 1e-2);

    let places = [wall as i64 + 17, length as i64 - 3, 5 * length as i64];
    let indices = Tensor::from_slice(gpu, &places, &[3])?;
    let peaks = Tensor::from_slice(gpu, &[255_u8; 3], &[3])?;
    ops::scatter(
        gpu,
        &peaks,
        Indices::from(&indices).out_of_range(OutOfRange::Skip),
        0,
        Scatter::ASSIGN,
        &mut bytes,
    )?;
    let mut position = Tensor::<i64>::zeros(gpu, &[])?;
    for (ties, expected) in [(Ties::First, places[0]), (Ties::Last, places[1])] {
        ops::argmax(gpu, &bytes, &[0], ties, &mut position)?;
        assert_eq!(position.item()?.value(), Value::Int(expected.into()));
    }
    let mut found = Tensor::zeros(gpu, &[3])?;
    ops::gather(gpu, &bytes, Indices::from(&indices).out_of_range(OutOfRange::Clamp), 0, &mut found)?;
    assert_eq!(found.to_vec()?, [255, 255, ((length - 1) % PERIOD) as u8]);
    Ok(())
}

fn a_kernel_that_needs_its_axis_whole_is_refused(gpu: &Gpu, wall: usize) -> Result<()> {
    let length = wall + 1;
    let (ones, mut sums) =
        (Tensor::from_slice(gpu, &[1_u8], &[1])?.broadcast(&[length])?, Tensor::<u8>::zeros(gpu, &[length])?);
    refused(
        ops::scan(gpu, &ones, 0, Reduction::Sum, &mut sums),
        &[&format!("extent {length}, but the limit is")],
    );
    assert_follows(&sums, wall, |_| 0)
}

/// Planning needs no memory, so the true limit on an axis is tried on any machine.
#[test]
fn an_axis_past_32_bits_is_a_number_only_in_a_type_that_holds_it() -> Result<()> {
    let gpu = Gpu::simulate(32)?;
    let long = Tensor::from_slice(&gpu, &[1_u8], &[1])?.broadcast(&[(1 << 33) + 5])?;
    let (mut float, mut position) = (Tensor::<f32>::zeros(&gpu, &[])?, Tensor::<i64>::zeros(&gpu, &[])?);
    gpu.prepare(|gpu| ops::reduce(gpu, &long, &[0], Reduction::Mean, &mut float))?;
    gpu.prepare(|gpu| ops::argmax(gpu, &long, &[0], Ties::First, &mut position))?;
    refused(
        gpu.prepare(|gpu| sum_of_positions::launch(gpu, &long, &mut float)),
        &["8589934597, but the limit is 4294967295"],
    );
    Ok(())
}

#[test]
fn an_empty_grid_is_nothing_to_do_however_long_its_other_axis() -> Result<()> {
    let (gpu, shape) = (Gpu::simulate(32)?, [0, 1 << 60]);
    let account = negate::explain(&gpu, &Tensor::zeros(&gpu, &shape)?)?;
    assert!(account.contains("nothing to do"), "{account}");
    Ok(())
}

#[kernel]
fn negate(x: InOut<i32, (R, C)>) {
    for (r, c) in grid(R, C) {
        x[(r, c)] = -x[(r, c)];
    }
}

#[kernel]
fn pick_or_seven(table: In<u8, N>, at: In<Index<N>, K>, out: Out<u8, K>) {
    for k in grid(K) {
        out[k] = if at[k] < N { table[at[k]] } else { 7 };
    }
}

#[test]
fn a_bad_index_is_not_below_an_extent_past_32_bits() -> Result<()> {
    let gpu = Gpu::simulate(32)?;
    let table = Tensor::from_slice(&gpu, &[1], &[1])?.broadcast(&[1 << 34])?;
    let (at, mut out) =
        (Tensor::from_slice(&gpu, &[3, (1_i64 << 34) - 1, 1 << 34], &[3])?, Tensor::zeros(&gpu, &[3])?);
    pick_or_seven::launch(&gpu, &table, Indices::from(&at).out_of_range(OutOfRange::Skip), &mut out)?;
    assert_eq!(out.to_vec()?, [1, 1, 7]);
    Ok(())
}

#[kernel]
fn sum_of_positions(x: In<u8, N>, total: Out<f32, ()>) {
    total[()] = reduce(sum, N, |n| (n / 2) as f32 * x[n] as f32);
}

/// Runs a check with few bindings, where calls are divided; with many, where paging does most; and at full size.
macro_rules! at_every_scale {
    ($($check:ident)+) => {$(
        mod $check {
            use super::*;

            #[test]
            fn with_lowered_limits() -> Result<()> {
                [true, false].into_iter().try_for_each(|portable| {
                    super::$check(&open(Options::default().portable(portable).binding_limit(4096)), 16 << 10)
                })
            }

            #[test]
            #[ignore = "needs a hardware GPU with 16 GiB"]
            fn at_full_size() -> Result<()> {
                super::$check(&adapter(), 1 << 32)
            }
        }
    )+};
}

at_every_scale! {
    the_last_element_is_gathered
    indices_and_strided_outputs_pass_the_wall
    a_table_of_three_walls_is_gathered_pooled_and_scattered
    more_bytes_than_the_wall_are_reduced_and_indexed
    a_kernel_that_needs_its_axis_whole_is_refused
}
