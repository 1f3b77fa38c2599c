use cosize::kernel;

#[kernel]
fn control(x: In<f32, N>, y: Out<f32, N>) {
    for n in grid(N) {
        if let 1 = n {}
        while let 1 = n {}
    }
}

#[kernel]
fn statements(x: In<f32, N>, y: Out<f32, N>) {
    fn inner() {}
    println!("{}", N);
    let later;
    let (a, 1) = (1, 1);
    let [b] = [1] else { return };
    let (twice, _) = (|v| v * 2, 1);
    let reference = &x[0];
    let value = *x[0];
    let slice = x[0..2];
    let text = "text";
    let risky = unsafe { 1 };
    #[cfg(test)]
    let hidden = 1;
    x[0] + 1.0;
    // Names whose definitions failed raise nothing more.
    y[0] = twice(later + a + reference);
}

#[kernel]
fn assignments(x: In<f32, N>, y: Out<f32, ()>) {
    let mut total = 0.0;
    for n in grid(N) {
        total += x[n];
    }
    let fixed = 1;
    fixed = 2;
    (1 + 1) = 2;
    (total, _) = 1.0;
    y[()] = totl;
}

#[kernel]
fn loops(x: In<f32, N>, bags: Segments<B, N>, pick: In<Index<B>, ()>, count: u32) {
    for j in 0.0..1.0 {}
    for j in 0.. {}
    for n in grid(M) {}
    for n in grid(count) {}
    for n in grid(N).rev() {}
    for item in x {}
    for j in (0..4).map(|j| j) {}
    for j in (0..4).step_by(0) {}
    for k in bags[0.5] {}
    for part in chunks(N, count) {}
    for (m, n) in grid(N) {}
    for (n, total) in scan(sum, N, |n| x[n]).skip(1) {}
    for b in grid(B) {
        for (k, total) in scan(sum, (bags[b], N), |k| x[k]) {}
        let whole = bags[b] + 1;
        let middle = bags[b].middle;
        let count = bags.len();
    }
    let cells = grid(N);
    let totals = scan(sum, N, |n| x[n]);
}

#[kernel]
fn reductions(x: In<f32, (M, N)>, y: InOut<f32, M>) {
    let a = reduce(sum, N);
    let b = reduce(sum, (M, N), |m, n| x[(m, n)]);
    let c = reduce(|a, b| a + b, N, |n| 1.0);
    let d = reduce(last, N, |n| 1.0);
    let e = reduce(or, N, |n| x[(0, n)]);
    let f = reduce(sum, N, |n| {});
    y[0].merge(sum);
    y[0].merge(sum, (1.0, 2.0));
    y.merge(sum, 1.0);
}

#[kernel]
fn leftovers(x: In<f32, N>, count: u32) {
    for j in 0..4 {
        break;
    }
    let a = 1 + line!();
    let b = [0; count];
    for n in grid(x) {}
    for j in 7 {}
}

fn main() {}
