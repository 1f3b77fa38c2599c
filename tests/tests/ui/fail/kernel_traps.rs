use cosize::{Gpu, Tensor, device, kernel};

#[kernel]
fn subscripts(x: In<f32, N>, y: Out<f32, 2>) {
    y[0] = x[200_u8 + 100];
    y[1] = [1.0, 2.0][(1_u32 << 31) * 2];
}

#[kernel]
fn count(x: In<f32, N>, y: Out<u32, ()>) {
    y[()] = reduce(sum, N, |n| x[n] > 0.0) as u32;
}

#[kernel]
fn total<T: Element>(x: In<T, N>, y: Out<u32, ()>) {
    y[()] = reduce(sum, N, |n| x[n]) as u32;
}

fn count_generically(gpu: &Gpu, x: &Tensor<bool>, y: &mut Tensor<u32>) -> cosize::Result<()> {
    total::launch(gpu, x, y)
}

#[kernel]
fn untyped(x: In<f32, N>, y: Out<f32, ()>) {
    y[()] = reduce(sum, N, |n| if x[n] > 0.0 { 0.1 } else { 0.0 }) as f32;
}

#[kernel]
fn constants(scale: u32) {
    const STEP: u32 = 1;
    {
        const STEP: u32 = STEP + 1;
    }
    const STEP: u32 = scale;
}

#[kernel]
fn configured(y: Out<u32, ()>) {
    {
        #![cfg(any())]
        y[()] = 1;
    }
}

#[device]
const HUGE: usize = 65536 * 65536;

#[device]
const NONE: usize = usize::MAX;

#[device]
const GAIN: f32 = 2.0;

fn main() {
    const GAIN: f32 = 3.0;

    #[kernel]
    fn amplify(y: Out<f32, ()>) {
        y[()] = GAIN;
    }
}
