use cosize::{device, kernel, monoid};

#[kernel]
fn jumps_out_of_a_grid(x: In<u32, N>, y: Out<u32, N>) {
    for n in grid(N) {
        if x[n] == 0 {
            break;
        }
        if x[n] == 1 {
            return;
        }
        y[n] = 1;
    }
}

#[kernel]
fn jumps_to_nowhere(y: Out<u32, ()>) {
    while y[()] > 0 {
        break 1;
    }
    loop {
        continue 'outer;
    }
}

#[kernel]
fn reads_back(x: In<f32, (N, L)>, total: InOut<f32, N>, y: InOut<f32, (N, L)>) {
    for n in grid(N) {
        for l in 0..L {
            total[n] += x[(n, l)];
        }
        let mut steps = 0;
        for l in 1..L {
            y[(n, l)] = y[(n, l - 1)];
            steps += 1;
        }
    }
}

#[kernel]
fn races_between_threads(x: In<u32, N>, y: Out<u32, M>) {
    for n in grid(N) {
        let mut at = x[n];
        while at > 0 {
            y[at] = n;
            at /= 2;
        }
    }
}

#[kernel]
fn merges_in_order(x: In<u32, N>, y: InOut<f32, M>) {
    for n in grid(N) {
        let mut at = x[n];
        while at > 0 {
            y[at].merge(sum, 1.0);
            at /= 2;
        }
    }
}

#[kernel]
fn merges_without_a_bound(lo: In<u32, N>, hi: In<u32, N>, y: InOut<f32, M>) {
    for n in grid(N) {
        for k in lo[n]..hi[n] {
            y[k].merge(sum, 1.0);
        }
    }
}

#[kernel(tile(l = 4), threads = (4, 1) : (1, 0))]
#[budget(0)]
fn tiles_a_sequence(x: In<f32, L>, y: Out<f32, L>) {
    let mut total = 0.0;
    for l in 0..L {
        total += x[l];
        y[l] = total;
    }
}

#[kernel]
fn counts_without_the_flag(x: In<u32, K>, all: Out<u32, K>, others: Out<u32, K>, mixed: Out<u32, K>, own: InOut<u32, K>) {
    for (k, before) in scan(sum, K, |k| (x[k] > 0) as u32).exclusive() {
        all[before] = 1;
        if x[k] > 1 {
            others[before] = 1;
        }
        if x[k] > 0 {
            mixed[k - 2 * before] = 1;
            own[before] = own[k];
        }
    }
}

#[kernel]
fn assigns_from_a_closure(y: Out<u32, ()>) {
    let mut count = 0;
    let next = || {
        count += 1;
        count
    };
    y[()] = next() + next(1);
}

#[device]
fn misses_a_case(x: u8, flag: bool) -> u32 {
    match (x, flag) {
        (0..10, _) => 1,
        (10.., true) => 2,
        (other, _) if other > 20 => 3,
    }
}

#[device]
fn matches_floats(x: f32) -> u32 {
    match x {
        0.0 => 1,
        _ => 2,
    }
}

#[monoid(identity = 0)]
fn divisor(a: u32, b: u32) -> u32 {
    let (mut a, mut b) = (a, b);
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

#[kernel]
fn counts_in_turn(x: In<u32, K>, counts: InOut<u32, N>) {
    for k in 0..K {
        counts[x[k]] += 1;
    }
}

fn main() {}
