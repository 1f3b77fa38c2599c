//! Merges that need no grouping: by atomics, or into bins that each thread has to itself.

use super::collective::{from_shared, rebuild, to_shared};
use super::fold::Accumulator;
use super::{Lowering, Number, Tuple};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::ir::{Builtin, Kernel, Merge, Param, Statement, walk};
use crate::lane::{Atomic, Element, Reg, Space};
use crate::scalar::{Binary, Unary};
use crate::target::Target;

/// The element that a merge's target is bound as, if atomics give the result that the merge asks for.
pub fn atomic_element(kernel: &Kernel, merge: &Merge, target: &Target) -> Option<Element> {
    use {Builtin::*, Dtype::*};
    let monoid = &kernel.monoids[merge.monoid];
    let stored = kernel.stored(merge.targets[0].param);
    let dtype = match (stored, monoid.builtin?) {
        (_, Last) => return None,
        _ if kernel.dtype(monoid.identity[0]) != stored => return None,
        (Bool, _) => U32,
        (U32 | I32, Sum | Min | Max | And | Or) => stored,
        (F32, Max) => U32,
        (F32, Min) => I32,
        (F32, Sum) if merge.unordered && target.float_atomics => F32,
        _ => return None,
    };
    Some(Element::atomic(dtype))
}

impl<'a> Lowering<'a> {
    pub(super) fn merge(&mut self, merge: &Merge) {
        let access = &merge.targets[0];
        self.prepare(access.operands().chain(merge.items.iter().copied()));
        self.builder.at_line(merge.location.line);
        for point in self.points(self.running()) {
            let (happens, item) = (self.writes(access, point), self.values(&merge.items, point));
            if self.bins.is_empty() {
                let address = self.place_of(access, point).address;
                let builtin =
                    self.kernel.monoids[merge.monoid].builtin.expect("only built-in monoids are atomic");
                self.builder.when(happens, || self.merge_atomically(builtin, access.param, address, item[0]));
            } else {
                let cell = self.value(access.subscripts[1].value, point).reg() * self.workgroup.threads
                    + self.workgroup.thread;
                let combine = self.combiner(merge.monoid);
                self.builder.when(happens, || self.set_bin(cell, &combine(&self.bin(cell, &item), &item)));
            }
        }
    }

    fn merge_atomically(&self, builtin: Builtin, param: Id<Param>, address: Number<'a>, item: Number<'a>) {
        let (builder, value) = (self.builder, item.reg());
        let (array, index, _) = self.locate(param, address);
        let element = builder.element(array).dtype;
        let atomic = |op, value: Reg<'a>| builder.atomic(op, array, index, value.bitcast(element));
        if let Some(shift) = self.shift_in_word(param, address) {
            // A bool: only the absorbing value changes anything.
            return match builtin {
                Builtin::Sum | Builtin::Max | Builtin::Or => {
                    builder.when(value, || _ = atomic(Atomic::Or, shift.like(1) << shift))
                }
                _ => builder.when(!value, || _ = atomic(Atomic::And, !(shift.like(0xff) << shift))),
            };
        }
        match builtin {
            Builtin::Min | Builtin::Max if item.dtype == Dtype::F32 => {
                self.merge_extreme(builtin, item, atomic)
            }
            Builtin::Sum => _ = atomic(Atomic::Add, value),
            Builtin::Min => _ = atomic(Atomic::Min, value),
            Builtin::Max => _ = atomic(Atomic::Max, value),
            Builtin::And => _ = atomic(Atomic::And, value),
            Builtin::Or => _ = atomic(Atomic::Or, value),
            Builtin::Product | Builtin::Last => unreachable!("{builtin:?} has no atomic"),
        }
    }

    /// The greatest or least f32, from integer atomics on its bits, with no loop.
    ///
    /// Call a sign *strong* if it beats the other: plus for max, minus for min. As the binding's integers, strong
    /// floats lie below weak ones; among the strong the greatest integer wins, and among the weak the least. So a
    /// weak value needs one `atomicMin`. A strong one needs an `atomicMax`, which a weak occupant survives: then it
    /// is pushed out by `atomicMin`, and whatever that displaced is offered again. NaN is made strong.
    fn merge_extreme(&self, builtin: Builtin, item: Number<'a>, atomic: impl Fn(Atomic, Reg<'a>) -> Reg<'a>) {
        let builder = self.builder;
        let (op, strong_sign) =
            if builtin == Builtin::Max { (Binary::Maximum, 0) } else { (Binary::Minimum, 1) };
        let is_strong = |bits: Reg<'a>| (bits.word() >> 31).equals(strong_sign);
        let winner = |a: Reg<'a>, b: Reg<'a>| {
            let [a, b] = [a, b].map(|bits| Number::from(bits.bitcast(Dtype::F32)));
            let best = a.binary(op, b);
            best.reg().word().unless(best.unary(Unary::IsNan).reg(), 0x7fc0_0000 | strong_sign << 31)
        };
        let offered = winner(item.reg(), item.reg());
        for (op, applies) in [(Atomic::Max, is_strong(offered)), (Atomic::Min, !is_strong(offered))] {
            builder.when(applies, || {
                let occupant = atomic(op, offered);
                let best = winner(offered, occupant);
                builder.when(is_strong(best) & !is_strong(occupant), || {
                    atomic(Atomic::Max, winner(best, atomic(Atomic::Min, best)));
                });
            });
        }
    }

    fn bin(&self, cell: Reg<'a>, like: &Tuple<'a>) -> Tuple<'a> {
        let registers = like.iter().flat_map(|field| field.registers()).zip(&self.bins);
        rebuild(like, registers.map(|(like, &array)| from_shared(self.builder.load(array, cell), like)))
    }

    fn set_bin(&self, cell: Reg<'a>, tuple: &Tuple<'a>) {
        for (register, &array) in tuple.iter().flat_map(|field| field.registers()).zip(&self.bins) {
            self.builder.store(array, cell, &[to_shared(register)]);
        }
    }

    /// Runs `body`, whose one merge goes to `bins` bins for each thread, and stores the workgroup's totals.
    ///
    /// A thread's cells are all in one bank, so no pattern of indices causes a conflict, or changes the order.
    pub(super) fn through_bins(&mut self, body: &'a [Statement], bins: u32, workgroup: Reg<'a>) {
        let mut merges = Vec::new();
        walk(body, &mut |statement, _| {
            merges.extend(if let Statement::Merge(merge) = statement { Some(merge) } else { None })
        });
        let Merge { monoid, targets, .. } = merges[0];
        let (builder, thread, threads) = (self.builder, self.workgroup.thread, self.workgroup.threads);
        let identity = self.identity(*monoid);
        let array = |like: Reg<'a>| {
            builder.array(
                "bins",
                Space::Shared { length: bins * threads },
                Element::plain(to_shared(like).dtype()),
            )
        };
        self.bins = identity.iter().flat_map(|field| field.registers()).map(array).collect();

        builder.repeat("bin", builder.constant(bins), |bin| self.set_bin(bin * threads + thread, &identity));
        self.block(body);
        builder.barrier();
        let (combine, used) =
            (self.combiner(*monoid), self.extent(self.kernel.params[targets[0].param].shape[1]));
        builder.repeat("round", builder.constant(bins.div_ceil(threads)), |round| {
            let bin = (round * threads + thread).named("bin");
            builder.when(bin.lt(used), || {
                let total = Accumulator::new(builder, "total", &identity);
                // Each thread starts at its own column, so that they read different banks.
                builder.repeat("column", builder.constant(threads), |column| {
                    total.set(&combine(
                        &total.get(),
                        &self.bin(bin * threads + (column + thread) % threads, &identity),
                    ));
                });
                for (target, field) in targets.iter().zip(total.get()) {
                    let stored = field.cast(self.kernel.stored(target.param));
                    self.write_at(target.param, &[workgroup, bin], builder.constant(true), stored);
                }
            });
        });
    }
}
