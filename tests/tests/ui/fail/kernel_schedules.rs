use cosize::{kernel, layouts};

layouts! {
    ALONG_ROW = ((8, 32), 4) : ((128, 1), 32);
    ALONG_COL = ((8, 32), 4) : ((4, 32), 1);
}

#[kernel(tile(n = 12), threads = (3, 3) : (1, 3))]
fn misses(y: Out<u32, N>) {
    for n in grid(N) {
        y[n] = n;
    }
}

#[kernel(tile(n = 12), threads = (4, 3) : (1, 3))]
fn doubles(y: Out<u32, N>) {
    for n in grid(N) {
        y[n] = n;
    }
}

#[kernel(tile(n = 6), threads = compose((4, 6, 8) : (2, 3, 5), 6 : 3))]
fn invalid_composition(y: Out<u32, N>) {
    for n in grid(N) {
        y[n] = n;
    }
}

#[kernel(tile(row = 4, n = 0), threads = (4, 1) : (1, 0))]
fn wrong_tile(y: Out<u32, N>) {
    for n in grid(N) {
        y[n] = n;
    }
}

#[kernel(tile(m = 4, n = 6), threads = (8, 3) : (3, 1))]
fn across_the_tile(y: Out<u32, (M, N)>) {
    for (m, n) in grid(M, N) {
        y[(m, n)] = n;
    }
}

#[kernel(tile(n = 1024), threads = (1024, 1) : (1, 0), portable)]
fn too_many_threads_for_webgpu(y: Out<u32, N>) {
    for n in grid(N) {
        y[n] = n;
    }
}

#[kernel(tile(n = 4))]
fn half_a_schedule() {}

#[kernel(block = 4)]
fn unknown_option() {}

#[kernel(portable, portable)]
fn repeated_option() {}

#[kernel]
fn restage_unscheduled(x: In<f32, (M, N)>, y: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        #[restage(to = ALONG_COL, via = auto)]
        let v = x[(m, n)];
        y[(m, n)] = v;
    }
}

#[kernel(tile(m = 32, n = 32), threads = ALONG_ROW)]
fn restage_layouts(x: In<f32, (M, N)>, y: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        #[restage(to = (128, 8) : (1, 128))]
        let fewer_threads = x[(m, n)];
        y[(m, n)] = fewer_threads;
    }
    for (m, n) in grid(M, N) {
        #[restage(to = ALONG_COL, via = (32, 32) : (31, 1))]
        let overlapping = x[(m, n)];
    }
    for (m, n) in grid(M, N) {
        #[restage(to = ALONG_COL, via = (16, 32) : (32, 1))]
        let too_small = x[(m, n)];
    }
    for (m, n) in grid(M, N) {
        #[restage(to = ALONG_COL, via = (32, 32) : (32, -1))]
        let below_zero = x[(m, n)];
    }
    for (m, n) in grid(M, N) {
        #[restage(to = ALONG_COL, via = (32, 32) : (1073741824, 1))]
        let far_apart = x[(m, n)];
    }
    for (m, n) in grid(M, N) {
        #[restage(to = ALONG_COL, via = swizzle(5, 0, -25, (32, 32) : (32, 1)))]
        let wide_swizzle = x[(m, n)];
    }
}

#[kernel(tile(m = 32, n = 32), threads = ALONG_ROW)]
fn restage_places(x: In<f32, (M, N)>, y: Out<f32, (M, N)>) {
    for m in grid(M) {
        let total = reduce(sum, N, |n| x[(m, n)]);
        for n in grid(N) {
            #[restage(to = ALONG_COL)]
            let v = x[(m, n)];
            y[(m, n)] = v / total;
        }
    }
}

#[kernel(tile(m = 32, n = 32), threads = ALONG_ROW)]
fn restage_syntax(x: In<f32, (M, N)>) {
    #[restage(to = ALONG_COL)]
    for (m, n) in grid(M, N) {
        #[restage(via = auto)]
        let v = x[(m, n)];
        #[restage(to = ALONG_COL)]
        let nothing = ();
    }
}

#[kernel]
fn data_layouts(#[layout(4 : 1)] x: In<f32, (M, N)>, #[layout((2, 3) : (1, 1))] y: Out<f32, (M, N)>) {}

#[kernel(tile(n = 4), threads = 4 : 1)]
fn one_mode() {
    for n in grid(4) {}
}

#[kernel(tile(n = 4), threads = (4, 1) : (2, 0))]
fn outside_the_tile() {
    for n in grid(4) {}
}

#[kernel(tile(4), threads = (4, 1) : (1, 0))]
fn unnamed_tile() {}

#[cosize::device]
const SHIFTED: u32 = 1 << 2;

#[kernel(tile(n = SHIFTED), threads = (4, 1) : (1, 0))]
fn unreadable_constant() {
    for n in grid(4) {}
}

#[kernel(tile(m = 32, n = 32), threads = ALONG_ROW)]
fn restage_offset(x: In<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        #[restage(to = ALONG_COL, via = offset(8, (32, 32) : (32, 1)))]
        let shifted = x[(m, n)];
    }
}

#[kernel(tile(m = 32, n = 32), threads = ALONG_ROW)]
fn restage_between_accesses(
    x: In<f32, (M, N)>,
    in_place: InOut<f32, (M, N)>,
    twice: Out<f32, (M, N)>,
    read_late: InOut<f32, (M, N)>,
    next_loop: Out<f32, (M, N)>,
    afterwards: InOut<f32, (M, N)>,
    apart: Out<f32, (M, N, Fixed<2>)>,
) {
    for (m, n) in grid(M, N) {
        let old = read_late[(m, n)];
        read_late[(m, n)] = 0.0;
        twice[(m, n)] = 0.0;
        apart[(m, n, 0)] = 0.0;
        #[restage(to = ALONG_COL)]
        let v = in_place[(m, n)] + x[(m, n)];
        in_place[(m, n)] = v;
        twice[(m, n)] = old;
        next_loop[(m, n)] = v;
        afterwards[(m, n)] += v;
        apart[(m, n, 1)] = v;
    }
    for (m, n) in grid(M, N) {
        next_loop[(m, n)] = 0.0;
    }
}

fn main() {}
