//! One text has one meaning: each helper here runs on the host and in a kernel.

use cosize::{Tensor, device, kernel};

use super::*;

/// Compares helpers from f32 to f32 with themselves. The portable profile has no f64.
macro_rules! agree {
    ($($helper:ident),+) => {$({
        #[kernel(portable)]
        fn apply(x: In<f32, N>, y: Out<f32, N>) {
            for n in grid(N) {
                y[n] = $helper(x[n]);
            }
        }
        everywhere(|gpu| {
            let (x, mut y) = ([-2.0, 0.5, 3.0], Tensor::zeros(gpu, &[3])?);
            apply::launch(gpu, &vector(gpu, &x), &mut y)?;
            assert_eq!(y.to_vec()?, x.map($helper), stringify!($helper));
            Ok(())
        });
    })+};
}

#[test]
fn an_untyped_float_is_an_f64_that_needs_no_feature() {
    #[device]
    fn cancelled(x: f32) -> f32 {
        let (big, half) = (16_777_217.0, 0.5);
        x * half + (big - 16_777_216.0) as f32
    }
    #[device]
    fn compared(x: f32) -> f32 {
        let step = if x > 0.0 { 0.1 } else { 0.05 };
        if step + 0.2 > 0.3 { x } else { -x }
    }
    #[device]
    fn counted(x: f32) -> f32 {
        let mut total = 1e9;
        for limit in [0.0, 1.0] {
            if x > limit {
                total += 1.0;
            }
        }
        (total as u32 % 10) as f32
    }
    #[device]
    #[allow(clippy::excessive_precision)]
    fn just_past_a_tie(x: f32) -> f32 {
        x.signum() * 1.000_000_059_604_644_775_390_625_01
    }
    agree!(cancelled, compared, counted, just_past_a_tie);
}

#[test]
fn an_untyped_float_keeps_its_digits_in_a_generic_cast() {
    #[kernel]
    fn rates<T: Float>(at: In<u32, N>, y: Out<T, N>) {
        for n in grid(N) {
            y[n] = [0.1, 0.7][at[n]] as T;
        }
    }
    let gpu = Gpu::cpu();
    let mut y = Tensor::<f64>::zeros(&gpu, &[2]).unwrap();
    rates::launch(&gpu, &vector(&gpu, &[1, 0]), &mut y).unwrap();
    assert_eq!(y.to_vec().unwrap(), [0.7, 0.1]);
    everywhere(|gpu| {
        let mut y = Tensor::<f32>::zeros(gpu, &[2])?;
        rates::launch(gpu, &vector(gpu, &[1, 0]), &mut y)?;
        assert_eq!(y.to_vec()?, [0.7, 0.1]);
        Ok(())
    });
}

#[test]
fn a_constant_is_visible_in_its_whole_block() {
    #[device]
    const GAIN: f32 = 3.0;
    #[device]
    fn early(x: f32) -> f32 {
        let inner = {
            let own = x * GAIN;
            const GAIN: f32 = BASE + 1.0;
            const BASE: f32 = 6.0;
            own
        };
        inner + GAIN
    }
    agree!(early);
}

#[test]
fn macros_keep_their_variables_and_their_operands_apart() {
    macro_rules! helper {
        ($name:ident, |$x:ident| $body:expr) => {
            #[device]
            fn $name($x: f32) -> f32 {
                let mut x = 4.0;
                x += 1.0;
                x * $body - $body.abs()
            }
        };
    }
    helper!(shifted, |x| x - 1.0);
    helper!(negative, |_x| -2.0_f32);
    agree!(shifted, negative);
    assert_eq!((shifted(3.0), negative(0.0)), (8.0, -12.0));

    macro_rules! each {
        ($name:ident, |$n:ident| $body:expr) => {
            #[kernel]
            fn $name(y: Out<f32, N>) {
                for n in grid(N) {
                    let $n = n as f32 + 1.0;
                    y[n] = shifted(2.0 * $body);
                }
            }
        };
    }
    each!(fill, |n| n + 1.0);
    everywhere(|gpu| {
        let mut y = Tensor::zeros(gpu, &[2])?;
        fill::launch(gpu, &mut y)?;
        assert_eq!(y.to_vec()?, [4.0, 6.0].map(shifted));
        Ok(())
    });
}

#[test]
fn code_that_does_not_run_still_gives_types() {
    #[device]
    const EXACT: bool = false;
    #[device]
    fn dropped(x: f32) -> f32 {
        let mask = if EXACT { x as u8 } else { 1 };
        x + !mask as f32
    }
    #[device]
    fn other_step(x: f32) -> f32 {
        let mut total = x;
        for j in 0..2 {
            let bit = 1;
            total += if j == 0 { (bit << 20 << 20) as f32 } else { (bit & x as u64) as f32 };
        }
        total
    }
    agree!(dropped, other_step);
}

#[test]
fn an_array_is_read_after_its_subscript() {
    #[kernel]
    fn late(y: Out<u32, ()>) {
        let mut pair = [1, 2];
        y[()] = pair[{
            pair[1] = 7;
            1
        }];
    }
    everywhere(|gpu| {
        let mut y = Tensor::zeros(gpu, &[])?;
        late::launch(gpu, &mut y)?;
        assert_eq!(y.item()?, 7);
        Ok(())
    });
}
