use cosize::kernel;

#[kernel]
fn diagonals(x: In<f32, (R, C)>, y: Out<f32, N>) {
    for (r, c) in grid(R, C) {
        y[r + c] = x[(r, c)];
    }
}

#[kernel]
fn rows_too_close(x: In<f32, (R, Fixed<5>)>, pos: u32, y: Out<f32, N>) {
    for (r, c) in grid(R, 5) {
        y[pos + 4 * r + c] = x[(r, c)];
    }
}

#[kernel]
fn one_copy_too_many(x: In<f32, N>, y: Out<f32, M>) {
    for n in grid(N) {
        for j in 0..3 {
            y[2 * n + j] = x[n];
        }
    }
}

#[kernel]
fn stride_from_data(x: In<f32, N>, stride: In<u32, ()>, y: Out<f32, M>) {
    for n in grid(N) {
        y[n * stride[()]] = x[n];
    }
}

#[kernel]
fn runs_from_data(x: In<f32, (B, T)>, start: In<u32, B>, y: Out<f32, M>) {
    for (b, t) in grid(B, T) {
        y[start[b] + t] = x[(b, t)];
    }
}

#[kernel]
fn gap_from_data(x: InOut<f32, M>, gap: In<u32, ()>) {
    for n in grid(M / 2) {
        x[n] = x[n + gap[()]];
    }
}

#[kernel]
fn offset_from_a_total(x: In<u32, N>, y: Out<u32, M>) {
    let start = reduce(sum, N, |n| x[n]);
    for n in grid(N) {
        y[start + n] = x[n];
    }
}

#[kernel]
fn cancelled(x: In<f32, N>, y: Out<f32, M>) {
    for n in grid(N) {
        y[n + 1 - n] = x[n];
    }
}

#[kernel]
fn read_back(x: InOut<f32, N>, total: Out<f32, ()>) {
    for n in grid(N / 2) {
        x[2 * n] = 1.0;
    }
    total[()] = reduce(sum, N / 2, |n| x[n * 2]);
}

#[kernel(tile(n = 64), threads = (16, 4) : (4, 1))]
fn across_a_restage(x: InOut<f32, N>) {
    for n in grid(N / 2) {
        #[restage(to = (16, 4) : (1, 16))]
        let value = x[2 * n] + x[2 * n + 1];
        x[n * 2] = value;
    }
}

#[kernel]
fn extent_from_a_scalar(count: u32, y: Out<f32, N>) {
    for n in grid(count / 2) {
        y[n] = 1.0;
    }
}

fn main() {}
