use cosize::{kernel, monoid};

#[kernel]
fn repeated(x: In<f32, E>, to: In<Index<N>, E>, out: Out<f32, N>) {
    for e in grid(E) {
        out[to[e]] = x[e];
    }
}

#[kernel]
fn computed(x: In<f32, N>, out: InOut<f32, N>) {
    for n in grid(N) {
        out[n / 2] += x[n];
    }
}

#[kernel]
fn distinct_behind_repeats(rows: In<Distinct<V>, K>, pick: In<Index<K>, E>, out: Out<f32, V>) {
    for e in grid(E) {
        out[rows[pick[e]]] = 1.0;
    }
}

#[kernel]
fn unnamed_loop(x: In<f32, (R, C)>, out: Out<f32, R>) {
    for (r, c) in grid(R, C) {
        out[r] = x[(r, c)];
    }
}

#[kernel]
fn segment_for_item(x: In<f32, K>, bags: Segments<B, K>, out: Out<f32, B>) {
    for b in grid(B) {
        for k in bags[b] {
            out[b] = x[k];
        }
    }
}

#[kernel]
fn neighbour(x: InOut<f32, N>, square: InOut<f32, (N, N)>) {
    for n in grid(N) {
        x[n] = x[n + 1];
    }
    for (i, j) in grid(N, N) {
        square[(i, j)] = square[(j, i)];
    }
}

#[kernel]
fn wrong_direction(x: In<f32, N>, y: Out<f32, N>) {
    for n in grid(N) {
        x[n] = 1.0;
        y[n] += 1.0;
    }
}

#[kernel]
fn read_back(x: InOut<f32, N>, total: Out<f32, ()>) {
    for n in grid(N) {
        x[n] *= 2.0;
    }
    total[()] = reduce(sum, N, |n| x[n]);
}

#[kernel]
fn write_in_closure(x: In<f32, N>, y: Out<f32, N>, total: Out<f32, ()>) {
    total[()] = reduce(sum, N, |n| {
        y[n] = x[n];
        x[n]
    });
}

#[monoid(identity = 0.0)]
fn later(a: f32, b: f32) -> f32 {
    if b != 0.0 { b } else { a }
}

#[monoid(commutative, identity = (0.0, 0.0))]
fn both(a: (f32, f32), b: (f32, f32)) -> (f32, f32) {
    (a.0 + b.0, a.1 + b.1)
}

#[kernel]
fn merges(to: In<Index<N>, E>, a: Out<f32, N>, b: InOut<f32, N>, c: InOut<f32, N>, d: InOut<f32, N>) {
    for e in grid(E) {
        a[to[e]].merge(sum, 1.0);
        b[to[e]].merge(sum, b[to[e]]);
        c[to[e]].merge_unordered(later, 1.0);
        (c[to[e]], d[0]).merge(both, (1.0, 2.0));
    }
}

#[kernel]
fn unbound(to: In<Index<N>, E>, out: Out<u32, E>) {
    for e in grid(E) {
        out[e] = to[e];
    }
}

fn main() {}
