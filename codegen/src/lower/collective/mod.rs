//! Threads working together: reduction and scan trees, read off the digits of a dim.
//!
//! A value digit folds in registers. A thread digit is exchanged bit by bit with shuffles for as long as it stays
//! inside the smallest subgroup that the device may use, and through shared memory after that.

mod chain;
pub mod fold;
mod matrices;
mod scan;
mod seldom;
mod staged;

use rustc_hash::FxHashMap;

use super::memory::layout::known_offset;
use super::memory::shared::SharedTensor;
use super::{Number, Tuple};
use crate::dtype::Dtype;
use crate::lane::{Builder, Input, Reg};
use crate::schedule::{Digit, Shared, Spread, thread_leaves};
use crate::target::Target;

/// How many threads meet in one round through shared memory: more reads for each thread, against more barriers.
const SHARED_RADIX: u32 = 8;
/// The most registers that one thread is left to read while the others wait.
const MOST_SERIAL: u32 = 128;

pub struct Workgroup<'a> {
    builder: &'a Builder,
    pub thread: Reg<'a>,
    pub threads: u32,
    /// The size of every subgroup, if they are in use and the device has but one.
    pub subgroup: Option<u32>,
    /// Threads whose numbers differ only below this are in one subgroup.
    shuffle_reach: u32,
    /// How many words, or f64s, one round through shared memory may hold.
    capacity: u32,
}

/// One level of a tree.
#[derive(Clone, Copy)]
enum Level {
    Registers { extent: u32 },
    Shuffle { flip: u32 },
    Shared { stride: u32, extent: u32 },
}

impl<'a> Workgroup<'a> {
    pub fn new(
        builder: &'a Builder,
        threads: u32,
        target: &Target,
        cooperates: bool,
        spare_bytes: u32,
    ) -> Self {
        // Only full subgroups can be numbered one after another.
        let subgroups =
            target.subgroups.filter(|&(_, largest)| cooperates && threads.is_multiple_of(largest));
        let input = if subgroups.is_some() { Input::ThreadBySubgroup } else { Input::Thread };
        Self {
            builder,
            thread: builder.input(input).named("thread"),
            threads,
            subgroup: subgroups.and(target.subgroup_size()),
            shuffle_reach: subgroups.map_or(1, |(smallest, _)| smallest),
            capacity: (spare_bytes / 16).max(threads),
        }
    }

    /// What the thread's number adds to a coordinate that has these `digits`.
    pub fn coordinate(&self, digits: &[Digit]) -> Reg<'a> {
        known_offset(self.builder.constant(0), self.thread, &thread_leaves(digits, self.threads))
    }

    /// One digit of the thread's number.
    pub fn digit(&self, stride: u32, extent: u32) -> Reg<'a> {
        self.coordinate(&[Digit { extent, step: 1, thread_stride: Some(stride) }])
    }

    /// Runs `body` on each number below `end`, in one of the threads.
    pub fn share_out(&self, name: &str, end: u32, body: impl FnOnce(Reg<'a>)) {
        let builder = self.builder;
        builder.repeat("round", builder.constant(end.div_ceil(self.threads)), |round| {
            let number = (round * self.threads + self.thread).named(name);
            let exists =
                if end.is_multiple_of(self.threads) { builder.constant(true) } else { number.lt(end) };
            builder.when(exists, || body(number));
        });
    }

    /// A dim that has every thread, in order.
    pub fn whole(&self) -> Spread {
        Spread { digits: vec![Digit { extent: self.threads, step: 1, thread_stride: Some(1) }] }
    }

    /// Whether the threads along `spread` are exactly those of a subgroup.
    pub fn is_subgroup(&self, spread: &Spread) -> bool {
        self.subgroup == Some(spread.threads())
            && !self.levels(spread).iter().any(|level| matches!(level, Level::Shared { .. }))
    }

    /// A tensor of this `shape`, for tuples like `registers`.
    fn exchange(&self, shape: &[u32], registers: &[Reg<'a>]) -> SharedTensor<'a> {
        let fields: Vec<_> = registers.iter().map(|register| register.dtype()).collect();
        SharedTensor::new(self.builder, Shared::packed("exchange", shape, &fields))
    }

    fn levels(&self, spread: &Spread) -> Vec<Level> {
        let mut levels = Vec::new();
        for &Digit { mut extent, thread_stride, .. } in &spread.digits {
            let Some(mut stride) = thread_stride else {
                levels.push(Level::Registers { extent });
                continue;
            };
            while extent > 1 {
                let shuffles =
                    extent.is_multiple_of(2) && stride.is_power_of_two() && stride < self.shuffle_reach;
                let small = (2..=SHARED_RADIX).rev().find(|&radix| extent.is_multiple_of(radix));
                let radix = if shuffles { 2 } else { small.unwrap_or(extent) };
                levels.push(if shuffles {
                    Level::Shuffle { flip: stride }
                } else {
                    Level::Shared { stride, extent: radix }
                });
                (stride, extent) = (stride * radix, extent / radix);
            }
        }
        levels
    }

    /// For each group that `level` joins, its members. They are in order, unless that is not `ordered`. A field that
    /// tuples share is passed once.
    fn gather(&self, level: Level, tuples: &[Tuple<'a>], ordered: bool) -> Vec<Vec<Tuple<'a>>> {
        match level {
            Level::Registers { extent } => tuples.chunks(extent as usize).map(<[_]>::to_vec).collect(),
            Level::Shuffle { flip } => {
                let is_upper =
                    if ordered { self.digit(flip, 2).equals(1) } else { self.builder.constant(false) };
                let mut known = FxHashMap::default();
                let mut shuffle = |register: Reg<'a>| {
                    let shuffled = || from_shared(self.builder.shuffle(to_shared(register), flip), register);
                    *known.entry(register.id()).or_insert_with(shuffled)
                };
                let pair = |own: &Tuple<'a>| {
                    let other: Tuple<'a> = own.iter().map(|field| field.map(&mut shuffle)).collect();
                    vec![choose(is_upper, &other, own), choose(is_upper, own, &other)]
                };
                tuples.iter().map(pair).collect()
            }
            Level::Shared { stride, extent } => {
                let mut places = FxHashMap::default();
                let mut registers =
                    Vec::from_iter(tuples.iter().flatten().flat_map(|field| field.registers()));
                registers.retain(|register| {
                    let next = places.len();
                    *places.entry(register.id()).or_insert(next) == next
                });
                let copies = self.through_shared(&registers, stride, extent);
                let group = |own: &Tuple<'a>| {
                    let of = |peer| {
                        own.iter().map(|field| field.map(|own| copies[places[&own.id()]][peer])).collect()
                    };
                    (0..extent as usize).map(of).collect()
                };
                tuples.iter().map(group).collect()
            }
        }
    }

    /// For each register, its value in each of the threads that differ from this one in the given digit alone.
    fn through_shared(&self, registers: &[Reg<'a>], stride: u32, extent: u32) -> Vec<Vec<Reg<'a>>> {
        let first_peer = self.thread - self.digit(stride, extent) * stride;
        let mut copies = Vec::new();
        for round in registers.chunks((self.capacity / self.threads) as usize) {
            let exchange = self.exchange(&[self.threads], round);
            self.builder.phase(|| exchange.set(self.thread, &round.iter().map(|&own| own.into()).collect()));
            let peers: Vec<_> = (0..extent).map(|peer| exchange.get(first_peer + peer * stride)).collect();
            copies.extend((0..round.len()).map(|own| peers.iter().map(|peer| peer[own].reg()).collect()));
        }
        copies
    }

    /// Combines along `spread`. `tuples` has, for each result, a tuple for each slot; every thread gets the results.
    ///
    /// Threads agree to the bit if `ordered`, or if `combine` commutes to the bit.
    pub fn reduce(
        &self,
        spread: &Spread,
        mut tuples: Vec<Tuple<'a>>,
        ordered: bool,
        combine: &impl Combine<'a>,
    ) -> Vec<Tuple<'a>> {
        for level in self.levels(spread) {
            tuples = self.gather(level, &tuples, ordered).iter().map(|group| tree(group, combine)).collect();
        }
        tuples
    }

    /// Combines `tuples` across the last digit of the thread's number, which has this `extent`, in any order. Only the
    /// threads for which that digit is 0 run `finish` on the results, in a phase, so the rest need not read what they
    /// pass on.
    pub fn reduce_into_first(
        &self,
        extent: u32,
        mut tuples: Vec<Tuple<'a>>,
        combine: &impl Combine<'a>,
        finish: impl FnOnce(Vec<Tuple<'a>>),
    ) {
        let (builder, across) = (self.builder, self.threads / extent);
        let registers = |tuples: &[Tuple<'a>]| -> Vec<_> {
            tuples.iter().flatten().flat_map(|field| field.registers()).collect()
        };
        let mut joined = 1;
        for level in
            self.levels(&Spread { digits: vec![Digit { extent, step: 1, thread_stride: Some(across) }] })
        {
            let words = registers(&tuples).len() as u32 * self.threads / joined;
            joined *= match level {
                Level::Shuffle { .. } => 2,
                Level::Shared { .. } if words <= self.capacity && words / across <= MOST_SERIAL => break,
                Level::Shared { extent, .. } | Level::Registers { extent } => extent,
            };
            tuples = self.gather(level, &tuples, false).iter().map(|group| tree(group, combine)).collect();
        }

        let (peers, own, column) = (extent / joined, registers(&tuples), self.thread % across);
        let exchange = self.exchange(&[peers, across], &own);
        if peers > 1 {
            let cell = exchange.cell(&[self.thread / (across * joined), column]);
            let send = || exchange.set(cell, &own.iter().map(|&own| own.into()).collect());
            builder.phase(|| builder.when(self.digit(across, joined).equals(0), send));
        }
        let receive = || {
            let mut groups: Vec<_> = tuples.iter().map(|own| vec![own.clone()]).collect();
            for peer in 1..peers {
                let passed = exchange.get(exchange.cell(&[builder.constant(peer), column]));
                let mut passed = passed.into_iter().map(Number::reg);
                groups.iter_mut().for_each(|group| group.push(rebuild(&group[0], &mut passed)));
            }
            finish(groups.iter().map(|group| tree(group, combine)).collect());
        };
        builder.phase(|| builder.when(self.thread.lt(across), receive));
    }

    /// The greatest of every thread's `value`, as [`Self::uniform`] gives it.
    pub fn greatest(&self, value: Reg<'a>) -> Reg<'a> {
        let larger = |a: &Tuple<'a>, b: &Tuple<'a>| vec![a[0].reg().max(b[0].reg()).into()];
        self.uniform(self.reduce(&self.whole(), vec![vec![value.into()]], false, &larger)[0][0].reg())
    }

    /// A `value` that the threads agree on, in a form that shader compilers know to be uniform.
    pub fn uniform(&self, value: Reg<'a>) -> Reg<'a> {
        let (builder, exchange) = (self.builder, self.exchange(&[1], &[value]));
        builder.phase(|| builder.when(self.thread.equals(0), || exchange.set_word(value.like(0), value)));
        exchange.uniform_word()
    }
}

/// A monoid's operation: the earlier tuple, then the later.
pub trait Combine<'a>: Fn(&Tuple<'a>, &Tuple<'a>) -> Tuple<'a> {}
impl<'a, F: Fn(&Tuple<'a>, &Tuple<'a>) -> Tuple<'a>> Combine<'a> for F {}

/// Combines pairwise, which keeps both the chain of dependencies and the rounding error short.
pub fn tree<'a>(tuples: &[Tuple<'a>], combine: &impl Combine<'a>) -> Tuple<'a> {
    match tuples.split_at(tuples.len() / 2) {
        ([], [only]) => only.clone(),
        (earlier, later) => combine(&tree(earlier, combine), &tree(later, combine)),
    }
}

pub fn choose<'a>(condition: Reg<'a>, then: &Tuple<'a>, otherwise: &Tuple<'a>) -> Tuple<'a> {
    then.iter().zip(otherwise).map(|(then, &otherwise)| then.or_else(condition, otherwise)).collect()
}

/// A tuple with the types of `like`, from its registers in order.
pub fn rebuild<'a>(like: &[Number<'a>], mut registers: impl Iterator<Item = Reg<'a>>) -> Tuple<'a> {
    like.iter().map(|field| field.map(|_| registers.next().expect("there is a register for each"))).collect()
}

/// A register as it passes between threads: a word or an f64.
pub fn to_shared(register: Reg<'_>) -> Reg<'_> {
    if register.dtype() == Dtype::F64 { register } else { register.word() }
}

/// The inverse of [`to_shared`], for a register of the same type as `like`.
pub fn from_shared<'a>(shared: Reg<'a>, like: Reg<'a>) -> Reg<'a> {
    shared.read_as(like.dtype())
}
