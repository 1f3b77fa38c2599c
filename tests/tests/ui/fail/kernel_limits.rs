use cosize::kernel;

#[kernel]
fn nested_loops() {
    for i in 0..1000 {
        for j in 0..1000 {
            let pair = [i, j];
        }
    }
}

#[kernel]
fn large_array() {
    let table = [[0.0; 100]; 100];
}

#[kernel]
fn many_loops(x: In<f32, N>) {
    for j in 0..100 {
        let total = reduce(sum, N, |n| x[n]);
    }
}

#[kernel]
fn many_writes(y: Out<u32, N>) {
    for j in 0..2000 {
        y[j] = 1;
    }
}

#[kernel]
fn high_rank(x: In<f32, (A, B, C, D, E, F, G, H, I, J, K, L, M, N, O, P, Q)>) {}

#[kernel]
fn deep_brackets() {
    let x = ((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((1))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))));
}

macro_rules! long_product {
    ($($term:tt)*) => {
        #[cosize::device]
        fn product(v: u32) -> u32 {
            v $(* $term * $term * $term * $term * $term * $term * $term * $term * $term * $term)*
        }

        #[kernel]
        fn deep_helper(v: u32) {
            let a = product(v) $(* $term * $term * $term * $term * $term)*;
        }
    };
}

long_product!(1 2 3 4 5 6 7 8 9 1 2 3 4 5 6 7 8 9);

#[kernel]
fn many_values(v: u32, y: Out<u32, ()>) {
    let mut hash = v;
    for j in 0..11000 {
        hash = [hash * v + j][0];
    }
    y[()] = hash;
}

#[kernel]
fn large_tuple() {
    let row = [0.0; 600];
    let both = (row, row);
}

#[kernel]
fn many_parameters(weights: [f32; 129]) {}

macro_rules! long_sum {
    ($($term:tt)*) => {
        #[kernel]
        fn many_tokens(v: u32) {
            let a = v $(+ $term + $term + $term + $term + $term + $term + $term + $term + $term + $term)*;
        }
    };
}

long_sum!(1 2 3 4 5 6 7 8 9 1 2 3 4 5 6 7 8 9 1 2 3 4 5 6 7 8 9);

#[kernel(tile(n = 2048), threads = (2048, 1) : (1, 0))]
fn many_threads() {
    for n in grid(4) {}
}

#[kernel(tile(m = 65536, n = 65536), threads = (1, 1) : (0, 0))]
fn large_tile() {
    for (m, n) in grid(4, 4) {}
}

fn main() {}
