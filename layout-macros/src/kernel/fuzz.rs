//! Seeded mutation of kernels' tokens. Whatever comes in, the front end answers with a launcher or an error.
//!
//! `COSIZE_FUZZ_CASES=1000000 cargo test -p cosize-macros fuzz` makes a longer run.

use std::panic::{AssertUnwindSafe, catch_unwind};

use cosize_codegen::check::check;
use cosize_codegen::plan::rehearse;
use cosize_codegen::tile::Kernel;
use proc_macro2::{Group, TokenStream, TokenTree};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use quote::quote;

use super::{Library, Payload, build, device, kernel, monoid, payload};
use crate::import::{Continuation, Definition, Imports};

type Seed = (Continuation, TokenStream, TokenStream);

fn items() -> [Seed; 5] {
    [
        (device, quote!(), quote! { const K: usize = 1 + 2; }),
        (device, quote!(), quote! { struct Best<T: Element> { value: T, at: u32 } }),
        (device, quote!(), quote! { struct Pair(f32, [i8; K]); }),
        (
            device,
            quote!(),
            quote! {
                fn insert<T: Number>(mut top: [T; K], mut item: T) -> [T; K] {
                    for j in (0..K).rev() { (top[j], item) = (top[j].max(item), top[j].min(item) + 0); }
                    top
                }
            },
        ),
        (
            monoid,
            quote!(commutative, identity = Best { value: T::MIN, at: !0 }),
            quote! {
                fn best<T: Element>(a: Best<T>, b: Best<T>) -> Best<T> {
                    if b.value > a.value || (b.value == a.value && b.at < a.at) { b } else { Best { at: a.at, ..a } }
                }
            },
        ),
    ]
}

fn kernels() -> [Seed; 7] {
    [
        (
            kernel,
            quote!(),
            quote! {
                fn values<T: Float>(
                    pairs: InOut<Pair, N>,
                    rows: In<[T; 2], (N, Fixed<K>)>,
                    ends: In<Index<V>, (N, Fixed<2>)>,
                    scale: [Best<f32>; 2],
                    out: InOut<T, (V, Fixed<2>)>,
                ) {
                    for n in grid(N) {
                        let (row, [from, to]) = (rows[n].map(|own| own.dot(own)) as [f32; K], ends[n]);
                        pairs[n].1[pairs[n].1[0]] += (-row * scale[n % 2].value).abs().sum() as i8;
                        pairs[n] = Pair(reduce(max, K, |j| rows[n][j][1] as f32), pairs[n].1 >> 1);
                        if row != [0.0; K] { out[to].merge(sum, rows[(n, from % 3)].max(1.0)); }
                    }
                }
            },
        ),
        (
            kernel,
            quote!(),
            quote! {
                #[budget(99)]
                fn walk(x: In<u32, E>, runs: Segments<B, E>, hi: In<i32, B>, y: Out<u32, (B, E)>, seen: InOut<u32, E>) {
                    for b in grid(B) {
                        let at = |k| { if k == 7 { return 1; } x[k] };
                        let (mut own, near) = (reduce(sum, chunks(runs[b], 4), |part| reduce(max, part, at)), -1..=hi[b]);
                        'outer: for step in near.rev().step_by(2) {
                            own += loop {
                                match (own % 5, step) { (0, _) => continue 'outer, (1 | 2, 3..) => break 'outer, (rest, _) if rest > 3 => break rest, _ => own /= 2 }
                                seen[own].merge(max, 1);
                            };
                        }
                        while own > 0 { own -= 1; y[(b, own)] = own; }
                    }
                }
            },
        ),
        (
            kernel,
            quote!(tile(m = 4, n = 6), threads = (12, 2) : (2, 1), portable),
            quote! {
                fn relayout<T: Element>(#[layout((2, 1) : (1, 0))] x: In<T, (M, N)>, y: Out<T, (N, M)>) {
                    for (m, n) in grid(M, N) {
                        #[stage(tile(n = 6), threads = ((6, 2), 1) : ((1, 0), 0))]
                        let column = n;
                        #[restage(to = (12, 2) : (1, 12), via = swizzle(1, 0, 2, (4, 6) : (6, 1)))]
                        let v = x[(m, n)];
                        y[(n, m)] = v;
                    }
                }
            },
        ),
        (
            kernel,
            quote!(),
            quote! {
                #[schedule(Rows, tile(b = 2, d = 4), threads = (4, 2) : (2, 1), portable)]
                #[schedule(Chosen)]
                fn bag<T: Float>(table: In<T, (V, D)>, ids: In<Index<V>, E>, bags: Segments<B, E>, y: Out<T::Acc, (B, D)>, z: Out<u32, E>) {
                    for (b, d) in grid(B, D) {
                        let run = bags[b];
                        y[(b, d)] = reduce(sum, run, |e| if ids[e] < V { table[(ids[e], d)] as T::Acc } else { 0.5 }) / run.len() as T::Acc;
                    }
                    for e in grid(E) { z[e] = bags[bags.of(e)].start.rotate_left(3).pow(2) << 1; }
                }
            },
        ),
        (
            kernel,
            quote!(),
            quote! {
                fn merges(x: In<f32, E>, to: In<Index<N>, E>, high: InOut<f32, N>, at: InOut<u32, N>, mut count: InOut<i16, N>, mut scale: f32) {
                    for e in grid(E) {
                        (high[to[e]], at[to[e]]).merge(best, Best { value: (x[e] * scale).round().powi(-2), at: e });
                        if e > 0 && x[e - 1] < f32::from_bits(0x3f80_0000) { count[to[e]].merge_unordered(sum, -1); }
                    }
                }
            },
        ),
        (
            kernel,
            quote!(),
            quote! {
                fn top(x: In<i64, (R, C)>, y: Out<i64, (R, Fixed<K>)>, running: InOut<i64, (R, C)>) {
                    for r in grid(R) {
                        let mut top: [i64; K] = [i64::MIN; K];
                        for j in 0..=3 { top = insert(top, x[(r, j)]); }
                        top[r % 3] += reduce(max, (C, 2), |(c, _)| x[(r, c)].abs_diff(7) as i64);
                        for j in grid(K) { y[(r, j)] = top[j]; }
                        for (c, (total, _)) in scan(sum, C, |c| (x[(r, c)], 1u8)).rev().exclusive() { running[(r, c)] -= total; }
                    }
                }
            },
        ),
        (
            kernel,
            quote!(),
            quote! {
                fn step(rows: In<Distinct<V>, { (E, 2) }>, table: InOut<f16, V>, n: Extent<N>, y: Out<bool, ()>) where {
                    const RATE: f32 = std::f32::consts::PI;
                    let Pair(a, [first, ..]) = Pair(RATE, [1, 2, 3]);
                    for e in grid(E) {
                        for j in 0..2 {
                            if table[rows[(e, j)]].is_finite() { table[rows[(e, j)]] *= a as f16; } else { table[rows[(e, j)]] = 1e3; }
                        }
                    }
                    y[()] = reduce(or, N, |i| i as i8 == first);
                }
            },
        ),
    ]
}

/// The definitions of [`items`], as the import would deliver them.
fn imports() -> Imports {
    let mut imports = Imports::default();
    for ((_, options, item), name) in
        items().into_iter().zip([quote!(K), quote!(Best), quote!(Pair), quote!(insert), quote!(best)])
    {
        let (kind, marker) =
            if options.is_empty() { ("device", quote!()) } else { ("monoid", quote!(#[monoid(#options)])) };
        let definition =
            Definition::new(kind, &syn::parse_quote!(#name), quote!(#marker #item), imports.clone());
        imports.0.push((syn::parse_quote!(#name), definition));
    }
    imports
}

fn expand((continuation, options, item): &Seed, imports: &Imports) -> String {
    let tokens = payload(options.clone(), item.clone());
    let expansion = catch_unwind(AssertUnwindSafe(|| continuation(tokens, imports)));
    let expansion = expansion.unwrap_or_else(|_| panic!("the front end panicked on #[..({options})] {item}"));
    let text = expansion.unwrap_or_else(syn::Error::into_compile_error).to_string();
    assert!(
        !text.contains("malformed"),
        "the front end built malformed IR from #[..({options})] {item}\n{text}"
    );
    let is_silent_stub = text.contains("new (b\"\")") && !text.contains("compile_error");
    assert!(!is_silent_stub, "the front end gave no reason for refusing #[..({options})] {item}");
    text
}

fn every_token(tokens: TokenStream, found: &mut Vec<TokenTree>) {
    for token in tokens {
        if let TokenTree::Group(group) = &token {
            every_token(group.stream(), found);
        }
        found.push(token);
    }
}

struct Mutator {
    random: TestRng,
    pool: Vec<TokenTree>,
}

impl Mutator {
    fn below(&mut self, bound: usize) -> usize {
        self.random.next_u32() as usize % bound
    }

    /// Changes the token that `countdown` reaches. Most changes keep its kind, so that the result still parses.
    fn mutate(&mut self, tokens: TokenStream, countdown: &mut isize) -> TokenStream {
        let mut result = Vec::new();
        for token in tokens {
            *countdown -= 1;
            match (token, *countdown == -1) {
                (TokenTree::Group(group), false) => {
                    result.push(Group::new(group.delimiter(), self.mutate(group.stream(), countdown)).into())
                }
                (token, false) => result.push(token),
                (token, true) => {
                    let choice = self.below(10);
                    let suits = |other: &TokenTree| match (&token, other) {
                        (TokenTree::Group(a), TokenTree::Group(b)) => a.delimiter() == b.delimiter(),
                        (TokenTree::Punct(a), TokenTree::Punct(b)) => a.spacing() == b.spacing(),
                        (a, b) => {
                            !matches!(a, TokenTree::Group(_) | TokenTree::Punct(_))
                                && !matches!(b, TokenTree::Punct(_))
                        }
                    };
                    let start = self.below(self.pool.len());
                    let mut others = self.pool.iter().cycle().skip(start).take(self.pool.len());
                    let other = others.find(|other| choice < 3 || suits(other)).cloned();
                    result.extend((choice == 1).then(|| token.clone()));
                    result.extend(other.filter(|_| choice > 0));
                }
            }
        }
        result.into_iter().collect()
    }
}

fn cases() -> usize {
    std::env::var("COSIZE_FUZZ_CASES").map_or(1500, |cases| cases.parse().unwrap())
}

#[test]
fn mutated_items_expand_or_are_refused() {
    let (imports, seeds) = (imports(), [&items()[..], &kernels(), &kernels()].concat());
    let mut pool = Vec::new();
    every_token(
        quote!(0 255 4294967295 1e40 2.5 true () [] {} _ usize f64 bool last NO_INDEX signum ilog2),
        &mut pool,
    );
    for seed in &seeds {
        let expansion = expand(seed, &imports);
        assert!(!expansion.contains("compile_error") && !expansion.contains("__resume"), "{expansion}");
        every_token(payload(seed.1.clone(), seed.2.clone()), &mut pool);
    }
    let mut mutator = Mutator { random: TestRng::deterministic_rng(RngAlgorithm::XorShift), pool };
    let (cases, mut accepted) = (cases(), 0);
    for case in 0..cases {
        let mut seed = seeds[case % seeds.len()].clone();
        for _ in 0..=mutator.below(2) {
            let tokens = if !seed.1.is_empty() && mutator.below(4) == 0 { &mut seed.1 } else { &mut seed.2 };
            let mut all = Vec::new();
            every_token(tokens.clone(), &mut all);
            let mut countdown = mutator.below(all.len().max(1)) as isize;
            *tokens = mutator.mutate(tokens.clone(), &mut countdown);
        }
        let expansion = expand(&seed, &imports);
        accepted += usize::from(!expansion.contains("compile_error") && !expansion.contains("__resume"));
    }
    println!("{accepted} of {cases} mutants were accepted");
    assert!(accepted > cases / 100, "the mutants hardly get past the parser");
}

/// The runtime is handed bytes, and what passes its check goes on to the planner.
#[test]
fn mutated_ir_is_planned_or_refused() {
    let imports = imports();
    let originals = kernels().map(|(_, options, item)| {
        let function = syn::parse2(item.clone()).unwrap();
        let (parsed, library) = (syn::parse2(options.clone()), Library::new(&imports, None));
        build(&Payload { options, item }, &function, None, parsed, library).kernel.to_bytes()
    });
    let mut mutator =
        Mutator { random: TestRng::deterministic_rng(RngAlgorithm::XorShift), pool: Vec::new() };
    let mut refused = 0;
    for case in 0..cases() {
        let mut bytes = originals[case % originals.len()].clone();
        for _ in 0..=mutator.below(2) {
            let (at, bound) = (mutator.below(bytes.len()), [4, 16, 64][mutator.below(3)]);
            bytes[at] = mutator.below(bound) as u8;
        }
        let Some(kernel) = Kernel::from_bytes(&bytes) else { continue };
        let checked = catch_unwind(|| check(&kernel).map(|()| rehearse(&kernel, false).is_ok()));
        refused +=
            usize::from(checked.unwrap_or_else(|_| panic!("case {case} panicked: {kernel:?}")).is_err());
    }
    assert!(refused > cases() / 10, "the mutants hardly get past the decoder");
}
