use cosize::kernel;

#[kernel]
#[schedule(Fine, tile(n = 12), threads = (4, 3) : (1, 4))]
#[schedule(Misses, tile(n = 12), threads = (3, 3) : (1, 3))]
#[schedule(Doubles, tile(n = 12), threads = (4, 3) : (1, 3))]
#[schedule(Composed, tile(n = 4), threads = compose((4, 6, 8) : (2, 3, 5), 6 : 3))]
#[schedule(WrongTile, tile(row = 4, n = 0), threads = (4, 1) : (1, 0))]
#[schedule(Half, tile(n = 4))]
#[schedule(Unknown, block = 4)]
#[schedule(Unfinished, tile(n = 4), threads)]
#[schedule(Native, tile(n = 1024), threads = (1024, 1) : (1, 0))]
#[schedule(Web, tile(n = 512), threads = (512, 1) : (1, 0), portable)]
fn each_on_its_own(y: Out<u32, N>) {
    for n in grid(N) {
        y[n] = n;
    }
}

#[kernel(portable)]
#[schedule(Native, tile(n = 1024), threads = (1024, 1) : (1, 0))]
fn all_portable(y: Out<u32, N>) {
    for n in grid(N) {
        y[n] = n;
    }
}

#[kernel]
#[schedule]
#[schedule(tile(n = 4), threads = (4, 1) : (1, 0))]
#[schedule(portable)]
#[schedule("Quoted")]
#[schedule(Default)]
#[schedule(ALL)]
#[schedule(Twice)]
#[schedule(Twice)]
fn names() {}

// A mistake in the body is reported once.
#[kernel]
#[schedule(One, tile(n = 4), threads = (4, 1) : (1, 0))]
#[schedule(Two)]
fn wrong_body(x: In<u32, N>) {
    for n in grid(N) {
        x[n] = n;
    }
}

#[kernel(tile(m = 4, n = 6), threads = (12, 2) : (2, 1))]
#[schedule(Fewer, tile(m = 4, n = 6), threads = (4, 6) : (1, 4))]
#[schedule(Chosen)]
fn restaged(x: In<i32, (M, N)>, y: Out<i32, (N, M)>) {
    for (m, n) in grid(M, N) {
        #[restage(to = (12, 2) : (1, 12))]
        let value = x[(m, n)];
        y[(n, m)] = value;
    }
}

fn main() {
    // A schedule with a mistake can still be named.
    let _ = [each_on_its_own::Schedule::Misses, each_on_its_own::Schedule::Half];
    let _ = restaged::Schedule::Fewest;
}
