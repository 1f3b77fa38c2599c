use cosize::kernel;

#[kernel]
fn mismatches<T: Float>(x: In<T, N>, w: In<f32, N>, y: InOut<f32, N>) {
    for n in grid(N) {
        y[n] = x[n];
        let a = w[n] * 2;
        let b = if n { 1.0 } else { 0.0 };
        let c = if n > 0 { w[n] } else { n };
        let d = if n > 0 { 1.0 };
        let e = (1, 2) + 1;
        let f = [w[n], n];
        let (g, h) = (1, 2, 3);
        let i = (1, 2).2;
        y[n].merge(sum, n);
    }
}

#[kernel]
fn bounds<T: Element>(x: In<T, N>, f: f32, u: u32) {
    let a = x[0] + x[0];
    let b = x[0].exp();
    let c = f & f;
    let d = -u;
    let e = u.sqrt();
    let g = u << f;
    let h = T::EPSILON;
    let i = (f as f64).to_bits();
    let j = (u as i32).div_ceil(2);
    let k = f.abs_diff(f);
}

#[kernel]
fn calls(x: In<f32, N>, f: f32) {
    let a = f.gamma();
    let b = f.max();
    let c = max(f, f);
    let d = f32::from(1_u8);
    let e = x.len();
    let g = [f, f].iter();
    let h = f.into::<f64>();
    let i = x(0);
    let j = f as u128;
    let k = f as (u32, u32);
    let l: &f32 = f;
}

#[kernel]
fn subscripts(x: In<f32, (M, N)>, pair: In<f32, 2>, ids: In<Index<M>, N>, far: i64) {
    for (m, n) in grid(M, N) {
        let a = x[(n, n)];
        let b = x[(m, ids[n])];
        let c = x[m];
        let d = x[(m, n)][0];
        let e = x[(m, 1.5_f32)];
        let f = x[(m, -1)];
        let g = pair[2];
        let h = [1, 2][2];
        let i = x[(m, far as usize)];
        let j = x;
        let k = [0; -1];
    }
}

#[kernel]
fn literals(y: Out<u8, 4>, h: Out<f16, ()>) {
    let late = 256;
    y[0] = late;
    y[1] = -1;
    h[()] = 70000.0;
    let big = 99999999999999999999;
    let wide = 1_u128;
}

#[kernel]
fn late_overflow(y: Out<u8, ()>) {
    let step = 200;
    if step + 100 > 255 {
        y[()] = step;
    }
}

#[kernel]
fn undecided(x: f32) {
    let y = x as _;
}

#[kernel]
fn late_generic<T: Number>(y: Out<T, ()>) {
    let half = 1 / 2;
    y[()] = if half > 0 { half } else { half + 1 };
}

#[kernel]
fn advice(x: In<f32, N>, u: u32) {
    let a = 0.5 * u;
    let b = u.into();
    let c = u.clone();
    let d = u32::PI;
    let e = u.unsigned_abs();
    let f = reduce(sum, N, |n| -> u32 { x[n] });
}

fn main() {}
