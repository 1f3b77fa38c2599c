//! Arithmetic on arrays, rows, and tensors of arrays.

use cosize::{Error, Tensor, kernel, ops};
use cosize_tests::{everywhere, tabulate, vector};

#[test]
fn operators_methods_and_casts_work_on_each_element() {
    #[kernel]
    fn mix(
        x: In<i32, (N, Fixed<3>)>,
        shift: [i32; 3],
        y: Out<f32, (N, Fixed<3>)>,
        facts: Out<i32, (N, Fixed<4>)>,
    ) {
        for n in grid(N) {
            let mut a = 2 * x[n] - shift;
            a += [1, 2, 3];
            a *= -a % 5;
            y[n] = (a.clamp(-9, shift * 10).map(|own| own + n as i32) as [f32; 3]).abs() / 4.0;
            facts[n] = [a.sum(), a.dot(shift), (x[n] == [3, 4, 5]) as i32, (x[n] != [3, 4, 6]) as i32];
        }
    }
    everywhere(|gpu| {
        let (mut y, mut facts, shift) =
            (Tensor::zeros(gpu, &[37, 3])?, Tensor::zeros(gpu, &[37, 4])?, [1, 5, 2]);
        mix::launch(gpu, &tabulate(gpu, &[37, 3], |at| at as i32), shift, &mut y, &mut facts)?;
        let a = |n: i32, c: usize| {
            let a = 2 * (3 * n + c as i32) - shift[c] + c as i32 + 1;
            a * (-a % 5)
        };
        let each = (0..37)
            .flat_map(|n| (0..3).map(move |c| (a(n, c).clamp(-9, shift[c] * 10) + n).abs() as f32 / 4.0));
        assert_eq!(y.to_vec()?, Vec::from_iter(each));
        let totals = |n| {
            [(0..3).map(|c| a(n, c)).sum(), (0..3).map(|c| a(n, c) * shift[c]).sum(), i32::from(n == 1), 1]
        };
        assert_eq!(facts.to_vec()?, Vec::from_iter((0..37).flat_map(totals)));
        Ok(())
    });
}

#[test]
fn rows_are_places() {
    #[kernel]
    fn update(m: InOut<u32, (N, Fixed<2>, Fixed<3>)>, pick: In<u32, N>, picked: Out<u32, N>) {
        for n in grid(N) {
            let [first, second] = m[n];
            m[(n, 0)] = second;
            m[n][1] += first * 100;
            m[n][1][2] = 0;
            picked[n] = m[n].map(|row| row.sum())[pick[n]];
        }
    }
    everywhere(|gpu| {
        let (mut m, mut picked) = (tabulate(gpu, &[2, 2, 3], |at| at as u32), vector(gpu, &[0; 2]));
        update::launch(gpu, &mut m, &vector(gpu, &[0, 1]), &mut picked)?;
        assert_eq!(m.to_vec()?, [3, 4, 5, 3, 104, 0, 9, 10, 11, 609, 710, 0]);
        assert_eq!(picked.to_vec()?, [12, 1319]);
        Ok(())
    });
}

#[test]
fn arrays_are_merged_through_rows_of_indices() {
    #[kernel]
    fn spread<T: Number>(corners: In<Index<V>, (F, Fixed<2>)>, x: In<[T; 3], V>, out: InOut<[T; 3], V>) {
        for f in grid(F) {
            let [from, to] = corners[f];
            out[to].merge(sum, x[from] - x[to]);
        }
    }
    everywhere(|gpu| {
        let corners = Tensor::from_slice(gpu, &[0, 1, 2, 1, -1, 0], &[3, 2])?;
        let x = vector(gpu, &[[1.0_f32, 2.0, 3.0], [0.5; 3], [10.0, 20.0, 30.0]]);
        let mut out = vector(gpu, &[[1.0; 3]; 3]);
        spread::launch(gpu, &corners, &x, &mut out)?;
        assert_eq!(out.to_vec()?, [[10.0, 19.0, 28.0], [11.0, 22.0, 33.0], [1.0; 3]]);
        Ok(())
    });
}

#[test]
fn an_elements_array_is_subscripted_at_run_time() {
    #[kernel]
    fn pick(x: In<[[u8; 3]; 2], N>, at: In<i32, N>, y: Out<[u8; 2], N>) {
        for (n, row) in grid(N, 2) {
            y[n][row] = x[n][row][at[n]];
        }
    }
    everywhere(|gpu| {
        let (x, mut y) =
            (vector(gpu, &[[[1, 2, 3], [4, 5, 6]], [[7, 8, 9], [10, 11, 12]]]), Tensor::zeros(gpu, &[2])?);
        pick::launch(gpu, &x, &vector(gpu, &[2, 0]), &mut y)?;
        assert_eq!(y.to_vec()?, [[3, 6], [7, 10]]);
        // In the first row, it would land in the second.
        pick::launch(gpu, &x, &vector(gpu, &[3, 0]), &mut y)?;
        assert!(matches!(y.to_vec(), Err(Error::IndexOutOfRange { index: 3, extent: 3, .. })));
        Ok(())
    });
}

#[test]
fn views_count_whole_elements() {
    everywhere(|gpu| {
        let x = tabulate(gpu, &[3, 4], |at| [at as u16, 7, 100 + at as u16]);
        let view = x.flip(1)?.slice(0, 1..)?.step(1, 2)?.transpose();
        assert_eq!(view.to_vec()?, [7, 11, 5, 9].map(|at| [at, 7, 100 + at]));
        assert_eq!((view.shape(), view.scalars::<u8>()?.shape()), (vec![2, 2], vec![2, 2, 6]));
        cosize_tests::refused(view.scalars::<u32>(), &["6 bytes", "u32"]);
        cosize_tests::refused(x.with_layout(1, cosize::Layout::new(12, 1)?), &["outside a buffer of 12"]);

        let picked = Tensor::<[u16; 3]>::zeros(gpu, &[1, 4])?;
        ops::gather(gpu, &x.scalars::<u16>()?, &vector(gpu, &[2]), 0, &mut picked.scalars()?)?;
        assert_eq!(picked.select(1, 3)?.item()?, [11, 7, 111]);
        assert_eq!(vector(gpu, &[[true, false]]).to_vec()?, [[true, false]]);
        Ok(())
    });
}

#[test]
fn an_array_is_updated_in_place_at_a_subscript_from_data() {
    #[kernel]
    fn bump(x: InOut<[u32; 3], N>) {
        for n in grid(N) {
            x[n][x[n][2]] += x[n][0];
            x[n][1] *= 2;
            x[n] = x[n].map(u32::count_ones) + x[n] * 10;
        }
    }
    everywhere(|gpu| {
        let mut x = vector(gpu, &[[3, 5, 0], [3, 5, 1], [3, 5, 2]]);
        bump::launch(gpu, &mut x)?;
        assert_eq!(x.to_vec()?, [[62, 102, 0], [32, 161, 11], [32, 102, 52]]);
        Ok(())
    });
}
