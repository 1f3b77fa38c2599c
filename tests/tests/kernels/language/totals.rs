//! A cast of a sum or a product takes the total before it is narrowed.

use cosize::{Tensor, device, f16, kernel};

use super::*;

#[device]
fn widen(byte: u8) -> u32 {
    byte as u32
}

#[test]
fn a_cast_takes_the_wide_total() {
    #[kernel]
    fn bytes(x: In<u8, N>, y: Out<u32, 7>, each: Out<u32, 2>, running: Out<u16, N>) {
        let total = reduce(sum, N, |n| x[n]);
        y[0] = total as u32;
        y[1] = reduce(sum, N, |n| (1_u8, x[n])).1 as u32;
        y[2] = reduce(product, N, |n| x[n]) as u32;
        y[3] = reduce(sum, 2, |_| reduce(sum, N, |n| x[n])) as u32;
        y[4] = (if x[0] > 0 { total } else { 1 }) as u32;
        // Anything but a cast sees the items' type.
        y[5] = widen(total);
        y[6] = (total / 2) as u32;
        let pair = reduce(sum, N, |n| [x[n], 100]);
        for j in grid(2) {
            each[j] = pair[j] as u32;
        }
        for (n, so_far) in scan(sum, N, |n| x[n]) {
            running[n] = so_far as u16;
        }
    }
    everywhere(|gpu| {
        let (mut y, mut each) = (Tensor::zeros(gpu, &[7])?, Tensor::zeros(gpu, &[2])?);
        let mut running = Tensor::zeros(gpu, &[3])?;
        bytes::launch(gpu, &vector(gpu, &[200, 100, 50]), &mut y, &mut each, &mut running)?;
        assert_eq!(y.to_vec()?, [350, 350, 1_000_000, 700, 350, 94, 47]);
        assert_eq!((each.to_vec()?, running.to_vec()?), (vec![350, 300], vec![200, 300, 350]));
        Ok(())
    });
}

#[test]
fn a_generic_total_is_cast_from_its_accumulator() {
    #[kernel]
    fn total<T: Element>(x: In<T, N>, y: Out<f32, ()>) {
        y[()] = reduce(sum, N, |n| x[n]) as f32;
    }
    everywhere(|gpu| {
        let mut y = Tensor::zeros(gpu, &[])?;
        total::launch(gpu, &vector(gpu, &[-100_i8; 5]), &mut y)?;
        assert_eq!(y.item()?, -500.0);
        total::launch(gpu, &vector(gpu, &[f16::MAX; 3]), &mut y)?;
        assert_eq!(y.item()?, 3.0 * 65504.0);
        Ok(())
    });
}

#[test]
fn an_integer_total_has_64_bits_where_its_cast_can_hold_them() {
    #[kernel]
    fn long(x: In<i32, N>, wide: Out<i64, ()>, float: Out<f32, ()>, narrow: Out<i32, ()>) {
        let total = reduce(sum, N, |n| x[n]);
        (wide[()], narrow[()]) = (total as i64, total);
        float[()] = reduce(sum, 2, |_| reduce(sum, N, |n| x[n])) as f32;
    }
    everywhere(|gpu| {
        let (mut wide, mut float) = (Tensor::zeros(gpu, &[])?, Tensor::zeros(gpu, &[])?);
        let mut narrow = Tensor::zeros(gpu, &[])?;
        long::launch(gpu, &vector(gpu, &[i32::MIN; 3]), &mut wide, &mut float, &mut narrow)?;
        assert_eq!(
            (wide.item()?, float.item()?, narrow.item()?),
            (-3 << 31, (-6_i64 << 31) as f32, i32::MIN)
        );
        Ok(())
    });
}
