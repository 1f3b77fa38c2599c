use cosize::{kernel, layouts};

layouts! {
    TOTALS = ((8, 8), (2, 2)) : ((1, 16), (8, 128));
    COPY = (64, 2) : (1, 64);
}

#[kernel(tile(m = 16, n = 16), threads = TOTALS)]
fn tiles(a: In<f32, (M, K)>, b: In<f32, (N, K)>, c: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        c[(m, n)] = reduce(sum, K, |k| {
            #[stage(tile(m = 16, k = 8), threads = COPY)]
            let both = a[(m, k)] * b[(n, k)];
            #[stage(tile(n = 16, k = 4), threads = (64, 1) : (1, 0))]
            let shorter = b[(n, k)];
            #[stage(tile(n = 16, k = 8), threads = (32, 4) : (1, 32))]
            let fewer_threads = b[(n, k)];
            #[stage(tile(n = 16, k = 8), threads = ((32, 2), 2) : ((1, 0), 32))]
            let half = b[(n, k)];
            both + shorter + fewer_threads + half
        });
    }
}

#[kernel(tile(m = 16, n = 16), threads = TOTALS)]
fn syntax(a: In<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        #[stage(threads = COPY)]
        let no_tile = a[(m, n)];
        #[stage(tile(row = 128), threads = COPY)]
        let no_loop = a[(m, n)];
    }
}

#[kernel(tile(m = 16, n = 16), threads = TOTALS)]
fn restage_in_a_closure(a: In<f32, (M, N)>, y: Out<f32, M>) {
    for m in grid(M) {
        y[m] = reduce(sum, N, |n| {
            #[restage(to = TOTALS)]
            let item = a[(m, n)];
            item
        });
    }
}

#[kernel]
fn unscheduled(a: In<f32, M>, y: Out<f32, M>) {
    for m in grid(M) {
        #[stage(tile(m = 128), threads = COPY)]
        let item = a[m];
        y[m] = item;
    }
}

#[kernel(tile(m = 32, n = 32), threads = (2, 512) : (512, 1))]
fn holds_too_many(y: Out<u32, (M, N)>) {
    for (m, n) in grid(M, N) {
        y[(m, n)] = n;
    }
}

#[kernel(tile(m = 16, k = 512), threads = (1, 8192) : (0, 1))]
fn unrolls_too_many(a: In<f32, (M, K)>, y: Out<f32, M>) {
    for m in grid(M) {
        y[m] = reduce(sum, K, |k| a[(m, k)]);
    }
}

#[kernel(tile(r = 2, c = 2), threads = ((2, 2), 1) : ((1, 2), 0))]
fn bound_elsewhere(x: In<u32, (R, C)>, y: Out<u32, (R, C)>) {
    for r in grid(R) {
        let count = reduce(sum, C, |c| x[(r, c)]);
        for c in grid(0..count.min(C)) {
            #[restage(to = ((2, 2), 1) : ((2, 1), 0))]
            let own = x[(r, c)];
            y[(r, c)] = own;
        }
    }
}

fn main() {}
