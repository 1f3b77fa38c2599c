//! Ranges from none to millions of steps, which no thread may be left to walk alone.

use cosize::{Segments, Tensor, kernel, ops};
use cosize_tests::{adapter, portable, vector};

use super::ranges::{in_order, running_sums, windows};
use super::*;

/// `count` short lengths, with these long ones among them.
fn lengths(count: usize, long: &[u32]) -> Vec<u32> {
    let mut lengths = numbers(count, 7);
    long.iter().zip((0..count).step_by(count / long.len())).for_each(|(&length, at)| lengths[at] = length);
    lengths
}

/// The devices, each with the long lengths that it is quick enough for.
fn devices() -> [(Gpu, &'static [u32]); 3] {
    [
        (adapter(), &[1_500_000, 1025, 70_000]),
        (portable(), &[1024, 300_000]),
        (Gpu::simulate(32).unwrap(), &[5000, 1100]),
    ]
}

#[test]
fn long_ranges_are_reduced_among_few_rows_and_among_many() -> Result<()> {
    for ((gpu, long), count) in devices().into_iter().flat_map(|own| [(own.clone(), 3), (own, 1100)]) {
        let (lo, lengths) = (numbers(count, 50), lengths(count, long));
        let hi = Vec::from_iter(lo.iter().zip(&lengths).map(|(lo, length)| lo + length));
        let x = numbers(*hi.iter().max().unwrap() as usize, 1000);
        let (mut sums, mut ordered) = (Tensor::zeros(&gpu, &[count])?, Tensor::zeros(&gpu, &[count])?);
        let (items, starts, ends) = (vector(&gpu, &x), vector(&gpu, &lo), vector(&gpu, &hi));
        let account = windows::explain(&gpu, &items, &starts, &ends, &sums, &ordered)?;
        assert_eq!(account.contains("short rows"), count > 3, "{account}");
        windows::launch(&gpu, &items, &starts, &ends, &mut sums, &mut ordered)?;
        let runs = lo.iter().zip(&hi).map(|(&lo, &hi)| &x[lo as usize..hi as usize]);
        assert!(
            sums.to_vec()? == Vec::from_iter(runs.clone().map(|run| run.iter().sum::<u32>())),
            "{count} on {gpu}"
        );
        assert!(ordered.to_vec()? == Vec::from_iter(runs.map(in_order)), "{count} on {gpu}");
    }
    Ok(())
}

#[test]
fn long_segments_are_scanned() -> Result<()> {
    for (gpu, long) in devices() {
        let runs = offsets(&lengths(300, long));
        let x = numbers(*runs.last().unwrap() as usize, 100);
        let mut y = Tensor::zeros(&gpu, &[x.len()])?;
        running_sums::launch(&gpu, &vector(&gpu, &x), &Segments::new(&gpu, &runs)?, &mut y)?;
        let expected =
            runs.windows(2).flat_map(|run| offsets(&x[run[0] as usize..run[1] as usize]).split_off(1));
        assert!(y.to_vec()? == Vec::from_iter(expected), "on {gpu}");
    }
    Ok(())
}

#[test]
fn a_frontier_with_hubs_is_expanded_once() -> Result<()> {
    #[kernel]
    fn whole(frontier: In<Index<V>, F>, edges: Segments<V, E>, to: In<Index<V>, E>, seen: InOut<u32, V>) {
        for f in grid(F) {
            for e in edges[frontier[f]] {
                seen[to[e]].merge(sum, 1);
            }
        }
    }
    #[kernel]
    fn counted(
        frontier: In<Index<V>, F>,
        count: In<u32, ()>,
        edges: Segments<V, E>,
        to: In<Index<V>, E>,
        seen: InOut<u32, V>,
    ) {
        for f in 0..count[()] {
            for e in edges[frontier[f]] {
                seen[to[e]].merge(sum, 1);
            }
        }
    }
    for (gpu, long) in devices() {
        let runs = offsets(&lengths(6000, long));
        let (to, frontier) =
            (numbers(*runs.last().unwrap() as usize, 6000), Vec::from_iter((0..5000_u32).rev()));
        let mut expected = vec![0; 6000];
        to[..runs[5000] as usize].iter().for_each(|&to| expected[to as usize] += 2);
        let (edges, to, mut seen) =
            (Segments::new(&gpu, &runs)?, vector(&gpu, &to), Tensor::zeros(&gpu, &[6000])?);
        whole::launch(&gpu, &vector(&gpu, &frontier), &edges, &to, &mut seen)?;
        let (padded, count) =
            (vector(&gpu, &[frontier, vec![9999; 700]].concat()), Tensor::from_slice(&gpu, &[5000], &[])?);
        counted::launch(&gpu, &padded, &count, &edges, &to, &mut seen)?;
        assert!(seen.to_vec()? == expected, "on {gpu}");
    }
    Ok(())
}

#[test]
fn a_neighbour_search_holds_a_crowded_cell() -> Result<()> {
    #[kernel]
    fn near(place: In<u32, N>, start: In<u32, C>, mass: InOut<u32, N>) {
        for n in grid(N) {
            mass[n] += reduce(sum, -1..=1, |side| {
                let cell = (place[n] / 4) as i32 + side;
                if cell < 0 || cell + 1 >= C as i32 {
                    return 0;
                }
                reduce(sum, start[cell]..start[cell + 1], |k| (place[k].abs_diff(place[n]) <= 2) as u32)
            });
        }
    }
    let (gpu, start) = (adapter(), offsets(&lengths(900, &[1500])));
    let cells =
        start.windows(2).zip(0..).flat_map(|(run, cell)| (run[0]..run[1]).map(move |k| 4 * cell + k % 4));
    let place = Vec::from_iter(cells);
    let mut mass = vector(&gpu, &place);
    assert!(
        near::explain(&gpu, &vector(&gpu, &place), &vector(&gpu, &start), &mass)?
            .starts_with("near: 3 dispatches")
    );
    near::launch(&gpu, &vector(&gpu, &place), &vector(&gpu, &start), &mut mass)?;
    let expected =
        place.iter().map(|own| own + place.iter().filter(|other| other.abs_diff(*own) <= 2).count() as u32);
    assert!(mass.to_vec()? == Vec::from_iter(expected));
    Ok(())
}

#[test]
fn pairs_and_triples_in_groups_of_unknown_length_take_narrow_tiles() -> Result<()> {
    #[kernel]
    fn ranks(x: In<u32, K>, groups: Segments<B, K>, y: Out<u32, K>, rising: InOut<u32, B>) {
        for b in grid(B) {
            for i in groups[b] {
                y[i] = reduce(sum, groups[b], |j| (x[j] < x[i]) as u32);
                for (j, k) in grid(groups[b], groups[b]) {
                    rising[b].merge(sum, (x[i] < x[j] && x[j] < x[k]) as u32);
                }
            }
        }
    }
    let (gpu, items) = (adapter(), 20_000);
    let groups =
        ops::group_by(&gpu, &vector(&gpu, &Vec::from_iter((0..items).map(|k| k / 10))), items as usize / 10)?;
    let x = vector(&gpu, &Vec::from_iter((0..items).map(|k| k * 7 % 10)));
    let (mut y, mut rising) =
        (Tensor::zeros(&gpu, &[items as usize])?, Tensor::zeros(&gpu, &[items as usize / 10])?);
    let account = ranks::explain(&gpu, &x, groups.segments(), &y, &rising)?;
    let short = account.split("short rows\n  schedule: ").skip(1);
    let widths =
        short.map(|pass| pass.split_once("threads").unwrap().0.split_once("j = ").map_or("1", |own| own.1));
    let widths =
        Vec::from_iter(widths.map(|text| text.split([',', ')']).next().unwrap().parse::<u32>().unwrap()));
    assert!(matches!(widths[..], [..=16, ..=16]), "{widths:?}");
    ranks::launch(&gpu, &x, groups.segments(), &mut y, &mut rising)?;
    assert!(y.to_vec()? == x.to_vec()? && rising.to_vec()? == [120; 2000]);
    Ok(())
}
