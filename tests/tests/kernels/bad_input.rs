//! Arguments that do not fit are refused with their values, before anything is written.

use cosize::ops::{self, Reduction, Scatter, Ties};
use cosize::{Distinct, Error, Gpu, Layout, Options, Result, Segments, Tensor, kernel};
use cosize_tests::{adapter, executors, open, refused, tabulate, vector};

#[kernel]
fn add_rows(x: In<i32, (M, N)>, row: In<i32, N>, out: Out<i32, (M, N)>) {
    for (m, n) in grid(M, N) {
        out[(m, n)] = x[(m, n)] + row[n];
    }
}

#[kernel]
fn first_of_three(x: In<i32, (M, Fixed<3>)>, out: Out<i32, M>) {
    for m in grid(M) {
        out[m] = x[(m, 0)];
    }
}

#[kernel]
fn two_outputs(a: Out<i32, N>, b: Out<u8, K>) {
    for n in grid(N) {
        a[n] = 1;
    }
    for k in grid(K) {
        b[k] = 2;
    }
}

fn numbers(gpu: &Gpu, shape: &[usize]) -> Tensor<i32> {
    tabulate(gpu, shape, |at| at as i32)
}

#[test]
fn extents_and_ranks_must_agree() -> Result<()> {
    for gpu in executors() {
        let (x, mut out) = (numbers(&gpu, &[2, 5]), numbers(&gpu, &[2, 5]));
        let launched = add_rows::launch(&gpu, &x, &numbers(&gpu, &[7]), &mut out);
        refused(launched, &["add_rows", "axis N is 5 in `x`, but 7 in `row`"]);
        refused(add_rows::launch(&gpu, &x, &x, &mut out), &["`row` must have rank 1", "[2, 5]"]);
        refused(
            first_of_three::launch(&gpu, &x, &mut numbers(&gpu, &[2])),
            &["3 in the kernel, but 5 in `x`"],
        );
        let long = numbers(&gpu, &[3]).broadcast(&[1 << 32, 3])?;
        refused(
            first_of_three::launch(&gpu, &long, &mut numbers(&gpu, &[2])),
            &["4294967296 in `x`", "2 in `out`"],
        );
        assert_eq!(out.to_vec()?, x.to_vec()?);
    }
    Ok(())
}

#[test]
fn an_output_must_be_one_to_one_and_overlap_nothing() -> Result<()> {
    for gpu in executors() {
        let x = numbers(&gpu, &[4, 6]);
        let row = numbers(&gpu, &[6]);
        refused(add_rows::launch(&gpu, &x, &row, &mut x.clone()), &["`out` may overlap `x`", "(4,6):(6,1)"]);
        refused(ops::copy(&gpu, &x.slice(1, ..4)?, &mut x.slice(1, 2..)?), &["overlap", "offset 2"]);
        refused(ops::fill(&gpu, 1, &mut row.broadcast(&[2, 6])?), &["one-to-one", "both have offset 0"]);
        refused(
            ops::fill(&gpu, 1, &mut x.with_layout(0, Layout::new((4, 3), (2, 3))?)?),
            &["both have offset 6"],
        );
        assert_eq!(x.to_vec()?, (0..24).collect::<Vec<_>>());
    }
    Ok(())
}

/// Of two small views of one buffer, the second can be written exactly when they share no element.
#[test]
fn views_of_one_buffer_are_legal_exactly_when_disjoint() -> Result<()> {
    let (gpu, mut rng) = (Gpu::cpu(), fastrand::Rng::with_seed(2));
    let (whole, mut verdicts) = (numbers(&gpu, &[200]), [0, 0]);
    for _ in 0..2000 {
        let shape = (rng.i64(1..5), rng.i64(1..4));
        let mut view =
            || whole.with_layout(rng.i64(90..110), Layout::new(shape, (rng.i64(-12..13), rng.i64(-5..6)))?);
        let (x, mut out) = (view()?, view()?);
        let elements = |view: &Tensor<i32>| {
            view.layout().offsets().map(|at| at + view.offset() as i64).collect::<Vec<_>>()
        };
        let (read, written) = (elements(&x), elements(&out));
        let is_legal = written
            .iter()
            .enumerate()
            .all(|(at, element)| !read.contains(element) && !written[..at].contains(element));
        assert_eq!(ops::copy(&gpu, &x, &mut out).is_ok(), is_legal, "{x:?} to {out:?}");
        verdicts[usize::from(is_legal)] += 1;
    }
    assert!(verdicts.iter().all(|&count| count > 300), "{verdicts:?}");
    Ok(())
}

#[test]
fn halves_column_blocks_and_interleaved_views_copy_into_each_other() -> Result<()> {
    type Cut = fn(&Tensor<u8>, usize) -> Result<Tensor<u8>>;
    let cuts: [Cut; 3] = [
        |x, part| x.slice(0, part * 3..part * 3 + 3),
        |x, part| x.slice(1, part * 5..part * 5 + 5),
        |x, part| x.slice(1, part..)?.step(1, 2),
    ];
    for gpu in executors() {
        for cut in cuts {
            let x = tabulate(&gpu, &[6, 10], |at| at as u8);
            let expected = cut(&x, 0)?.to_vec()?;
            ops::copy(&gpu, &cut(&x, 0)?, &mut cut(&x, 1)?)?;
            assert_eq!([cut(&x, 0)?.to_vec()?, cut(&x, 1)?.to_vec()?], [expected.clone(), expected]);
        }
    }
    Ok(())
}

#[test]
fn one_buffer_wrapped_as_two_types_is_compared_in_bytes() -> Result<()> {
    let gpu = adapter();
    let mut words = Tensor::<i32>::zeros(&gpu, &[3])?;
    let buffer = words.buffer()?.clone();
    let bytes = |offset| Tensor::<u8>::wrap(&gpu, &buffer, offset, Layout::new(2, 1)?);
    refused(two_outputs::launch(&gpu, &mut words, &mut bytes(11)?), &["`a` may overlap `b`"]);
    two_outputs::launch(&gpu, &mut words.step(0, 2)?, &mut bytes(5)?)?;
    assert_eq!(words.to_vec()?, [1, 0x20200, 1]);
    Ok(())
}

#[test]
fn views_stay_inside_their_buffer() -> Result<()> {
    let gpu = Gpu::cpu();
    let x = numbers(&gpu, &[2, 5]);
    refused(Tensor::from_slice(&gpu, &[1, 2, 3], &[2, 2]), &["[2, 2] has 4", "has 3"]);
    refused(Tensor::<f64>::zeros(&gpu, &[usize::MAX]), &["18446744073709551615"]);
    refused(Tensor::<f64>::zeros(&gpu, &[1 << 40, 1 << 40]), &["overflow"]);
    refused(x.with_layout(1, Layout::new(10, 1)?), &["1 to 10", "buffer of 10"]);
    refused(x.with_layout(0, Layout::new(2, -1)?), &["-1 to 0"]);
    refused(x.slice(1, 2..=5), &["2..6", "extent 5"]);
    refused(x.slice(1, ..=usize::MAX), &["18446744073709551616"]);
    refused(x.select(0, 2), &["position 2", "extent 2"]);
    refused(x.flip(2), &["no axis 2", "[2, 5]"]);
    refused(x.step(0, 0), &["step", "0"]);
    refused(x.permute(&[1, 1]), &["[1, 1]", "[2, 5]"]);
    refused(x.broadcast(&[2, 10]), &["[2, 5]", "[2, 10]"]);
    refused(x.reshape(&[3, 3]), &["10", "9"]);
    refused(x.transpose().reshape(&[2, 5]), &["copy it first"]);
    refused(x.item(), &["10 elements"]);
    Ok(())
}

#[test]
fn ops_check_shapes_axes_and_types() -> Result<()> {
    let gpu = Gpu::cpu();
    let (x, indices, mut out) = (numbers(&gpu, &[2, 5]), numbers(&gpu, &[3]), numbers(&gpu, &[5, 2]));
    refused(ops::copy(&gpu, &x, &mut out), &["[2, 5]", "[5, 2]"]);
    refused(ops::gather(&gpu, &x, &indices, 1, &mut out), &["gather", "[2, 3]", "[5, 2]"]);
    refused(ops::gather(&gpu, &x, &indices, 2, &mut out), &["no axis 2"]);
    refused(ops::gather_elements(&gpu, &x, &out.clone(), 1, &mut out), &["[5, 2]", "[2, 5]"]);
    refused(ops::gather_nd(&gpu, &x, &indices, 0, &mut out), &["[3]", "[2, 5]"]);
    refused(ops::gather_nd(&gpu, &x, &numbers(&gpu, &[3, 1]), 1, &mut out), &["batch", "[3, 1]"]);
    refused(ops::gather_nd(&gpu, &x, &indices, usize::MAX, &mut out), &["batch"]);
    refused(
        ops::scatter(&gpu, &x, &indices, 0, Scatter::ASSIGN, &mut out),
        &["`updates`", "[3, 2]", "[2, 5]"],
    );
    refused(ops::scatter(&gpu, &x, &indices, 0, Reduction::Mean, &mut out), &["floats", "i32"]);
    refused(ops::scatter(&gpu, &x, &indices, 0, Reduction::L1, &mut out), &["L1"]);
    refused(ops::reduce(&gpu, &x, &[1, 1], Reduction::Sum, &mut out), &["[1, 1]", "twice"]);
    refused(ops::reduce(&gpu, &x, &[0], Reduction::Sum, &mut out), &["[1, 5]", "[5, 2]"]);
    refused(
        ops::reduce(&gpu, &x, &[0], Reduction::Max, &mut Tensor::<i8>::zeros(&gpu, &[5])?),
        &["i8", "cannot hold", "i32"],
    );
    refused(
        ops::reduce(&gpu, &x, &[0], Reduction::Min, &mut Tensor::<u64>::zeros(&gpu, &[5])?),
        &["u64", "cannot hold", "i32"],
    );
    refused(ops::scan(&gpu, &x, 0, Reduction::Mean, &mut out), &["Mean"]);
    refused(ops::iota(&gpu, 0, &mut Tensor::<u8>::zeros(&gpu, &[257])?), &["257", "u8"]);
    refused(
        ops::argmin(&gpu, &numbers(&gpu, &[129]), &[0], Ties::Last, &mut Tensor::<i8>::zeros(&gpu, &[])?),
        &["129", "i8"],
    );
    let segments = Segments::new(&gpu, &[0, 1, 4])?;
    refused(ops::segment_reduce(&gpu, &x, &segments, 1, Reduction::Sum, &mut out), &["4 items", "extent 5"]);
    assert_eq!(out.to_vec()?, (0..10).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn segments_and_distinct_indices_are_validated_and_stay_so() -> Result<()> {
    let gpu = adapter();
    refused(Segments::new::<u32>(&gpu, &[]), &["no offsets"]);
    refused(Segments::new(&gpu, &[1, 2]), &["first offset is 1"]);
    refused(Segments::new(&gpu, &[0, 5, 3]), &["offset 2 is 3", "5"]);
    refused(Segments::new(&gpu, &[0, 1_i64 << 32]), &["4294967296"]);
    refused(Distinct::new(&gpu, &[4, 1, -1], 5), &["at 0 and 2", "position 4"]);
    refused(Distinct::new(&gpu, &[5], 5), &["index 5", "extent 5"]);

    let (segments, distinct) = (Segments::new(&gpu, &[0, 2])?, Distinct::new(&gpu, &[1, 0], 5)?);
    let groups = ops::group_by(&gpu, &vector(&gpu, &[1, 1]), 5)?;
    let of_groups = [
        groups.keys(),
        groups.order().positions(),
        groups.segments().offsets(),
        groups.touched().positions(),
    ];
    for tensor in [segments.offsets(), distinct.positions()].into_iter().chain(of_groups) {
        assert!(matches!(ops::fill(&gpu, 0, &mut tensor.flip(0)?), Err(Error::ReadOnly { .. })));
        assert!(matches!(tensor.buffer(), Err(Error::ReadOnly { .. })));
    }
    let (updates, mut target) = (numbers(&gpu, &[2]), numbers(&gpu, &[4]));
    refused(
        ops::scatter(&gpu, &updates, &distinct, 0, Scatter::ASSIGN, &mut target),
        &["5 in `indices`", "4 in `target`"],
    );
    refused(
        ops::scatter(&gpu, &updates, &groups, 0, Reduction::Sum, &mut target),
        &["5 in `indices`", "4 in `target`"],
    );
    Ok(())
}

#[test]
fn a_view_too_large_for_the_bindings_is_refused_with_the_limit() -> Result<()> {
    let gpu = open(Options::default().portable(true).binding_limit(4096));
    let (table, mut out) = (numbers(&gpu, &[8000]), numbers(&gpu, &[1]));
    let at = vector(&gpu, &[7998_i32]);
    refused(pick_next::launch(&gpu, &table, &at, &mut out), &["pick_next", "`table`", "32000", "4096"]);
    assert_eq!(out.item()?, 0);
    pick_next::launch(&gpu, &table.slice(0, 5001..)?, &vector(&gpu, &[2997]), &mut out)?;
    assert_eq!(out.item()?, 7999);
    refused(Gpu::with_options(Options::default().binding_limit(3)), &["3", "1024"]);
    Ok(())
}

/// A computed subscript can reach any part of the table, so the kernel cannot be split along it.
#[kernel]
fn pick_next(table: In<i32, N>, at: In<i32, K>, out: Out<i32, K>) {
    for k in grid(K) {
        out[k] = table[at[k] + 1];
    }
}
