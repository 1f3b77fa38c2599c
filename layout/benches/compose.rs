//! `compose` on rank-3 operands, beside the `weaverbird` crate's.

use std::hint::black_box;

use cosize_layout::Layout;
use criterion::{Criterion, criterion_group, criterion_main};

/// Each pair in both libraries' types.
macro_rules! pairs {
    ($($name:literal: $a:tt : $da:tt after $b:tt : $db:tt;)+) => {
        [$((
            $name,
            [Layout::new($a, $da).unwrap(), Layout::new($b, $db).unwrap()],
            [weaverbird::layout!($a : $da), weaverbird::layout!($b : $db)],
        )),+]
    };
}

fn compose(criterion: &mut Criterion) {
    let pairs = pairs! {
        "permuted": (4, 8, 2):(2, 8, 1) after (4, 2, 2):(2, 8, 1);
        "odd": (6, 10, 7):(70, 1, 10) after (5, 3, 14):(6, 2, 30);
        "split": (12, 32, 6):(500, 1, 64) after (8, 6, 12):(3, 384, 0);
    };
    for (name, [a, b], [their_a, their_b]) in &pairs {
        let theirs = their_a.compose(their_b).unwrap().to_string();
        assert_eq!(a.compose(b), theirs.parse());

        let mut group = criterion.benchmark_group(*name);
        group.bench_function("cosize", |bencher| bencher.iter(|| black_box(a).compose(black_box(b))));
        group.bench_function("weaverbird", |bencher| {
            bencher.iter(|| black_box(their_a).compose(black_box(their_b)))
        });
        group.finish();
    }
}

criterion_group!(benches, compose);
criterion_main!(benches);
