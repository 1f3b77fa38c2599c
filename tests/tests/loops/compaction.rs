//! Stores through a running count of flags.

use cosize::{Error, Tensor, kernel};
use cosize_tests::vector;

use super::*;

#[test]
fn a_count_of_flags_gives_each_kept_item_its_own_element() {
    #[kernel]
    fn keep_odd(x: In<u32, K>, kept: Out<u32, N>, places: Out<u8, (N, Fixed<2>)>) {
        for (k, before) in scan(sum, K, |k| (x[k] % 2 == 1) as u32).exclusive() {
            if x[k] % 2 == 1 {
                kept[before] = x[k];
                (places[(before, 0)], places[(before, 1)]) = (k as u8, (k >> 8) as u8);
            }
        }
    }
    everywhere(|gpu| {
        for count in [0, 37, 40_000] {
            let x = numbers(count, 1000);
            let odd = Vec::from_iter(x.iter().copied().zip(0..).filter(|(x, _)| x % 2 == 1));
            let (mut kept, mut places) =
                (Tensor::zeros(gpu, &[odd.len()])?, Tensor::zeros(gpu, &[odd.len(), 2])?);
            keep_odd::launch(gpu, &vector(gpu, &x), &mut kept, &mut places)?;
            assert!(kept.to_vec()? == Vec::from_iter(odd.iter().map(|own| own.0)));
            assert!(places.to_vec()? == Vec::from_iter(odd.iter().flat_map(|own| u16::to_le_bytes(own.1))));
        }
        let (mut kept, mut places) = (Tensor::zeros(gpu, &[1])?, Tensor::zeros(gpu, &[1, 2])?);
        keep_odd::launch(gpu, &vector(gpu, &[1, 2, 3]), &mut kept, &mut places)?;
        assert!(matches!(kept.to_vec(), Err(Error::IndexOutOfRange { index: 1, .. })));
        Ok(())
    });
}

#[test]
fn each_row_is_compacted_by_its_own_inclusive_count() {
    #[kernel]
    fn rows(x: In<u32, (R, C)>, y: Out<u32, N>) {
        for r in grid(R) {
            let is_kept = |c| x[(r, c)] > 2 && x[(r, c)] < 7;
            for (c, count) in scan(sum, C, |c| if is_kept(c) { 1_u32 } else { 0 }) {
                if !is_kept(c) {
                    continue;
                }
                y[r * C + count - 1] = x[(r, c)];
            }
        }
    }
    everywhere(|gpu| {
        let mut y = Tensor::zeros(gpu, &[8])?;
        rows::launch(gpu, &Tensor::from_slice(gpu, &[1, 3, 9, 4, 6, 5, 0, 3], &[2, 4])?, &mut y)?;
        assert_eq!(y.to_vec()?, [3, 4, 0, 0, 6, 5, 3, 0]);
        Ok(())
    });
}

#[test]
fn a_count_beside_its_scan_is_the_end_of_that() {
    #[kernel]
    fn counted(x: In<u32, (R, C)>, limit: u32, sums: Out<u32, (R, C)>, twice: Out<u32, R>) {
        for r in grid(R) {
            twice[r] = 2 * reduce(sum, C, |c| x[(r, c)].min(500));
            for (c, before) in scan(sum, C, |c| x[(r, c)].min(500)).exclusive() {
                sums[(r, c)] = before.min(limit);
            }
        }
    }
    #[kernel]
    fn unlike(x: In<u32, (R, C)>, limit: u32, sums: Out<u32, (R, C)>, twice: Out<u32, R>) {
        for r in grid(R) {
            twice[r] = 2 * reduce(sum, C, |c| x[(r, c)].min(500));
            for (c, before) in scan(sum, C, |c| x[(r, c)].min(501)).exclusive() {
                sums[(r, c)] = before.min(limit);
            }
        }
    }
    everywhere(|gpu| {
        let (shape, x) = ([3, 4099], numbers(3 * 4099, 1000));
        let (mut sums, mut twice) = (Tensor::zeros(gpu, &shape)?, Tensor::zeros(gpu, &[3])?);
        let (items, rows) = (Tensor::from_slice(gpu, &x, &shape)?, || x.chunks(shape[1]));
        for (launch, most) in [counted::launch, unlike::launch].into_iter().zip([500, 501]) {
            let plan = gpu.explain(|gpu| launch(gpu, &items, 9, &mut sums, &mut twice))?.to_string();
            assert_eq!(plan.matches("sum along c").count() == 1, most == 500, "{plan}");
            launch(gpu, &items, u32::MAX, &mut sums, &mut twice)?;
            let total = |row: &[u32]| row.iter().map(|&item| 2 * item.min(500)).sum::<u32>();
            assert_eq!(twice.to_vec()?, Vec::from_iter(rows().map(total)));
            let before = |sum: &mut u32, &item: &u32| Some(std::mem::replace(sum, *sum + item.min(most)));
            assert!(sums.to_vec()? == Vec::from_iter(rows().flat_map(|row| row.iter().scan(0, before))));
        }
        Ok(())
    });
}
