//! Merges by atomics.

use crate::arena::Id;
use crate::dtype::Dtype;
use crate::lane::{Atomic, Reg};
use crate::lower::{Lowering, Number};
use crate::scalar::{Binary, Unary};
use crate::tile::{Builtin, Merge, Param};

impl<'a> Lowering<'a> {
    pub fn merge(&mut self, merge: &Merge) {
        let access = &merge.targets[0];
        self.prepare(access.operands().chain(merge.items.iter().copied()));
        self.builder.at_line(merge.location.line);

        let builtin = self.kernel.monoids[merge.monoid].builtin.expect("only built-in monoids are atomic");
        for point in self.points(self.running()) {
            let (happens, item) = (self.writes(access, point), self.value(merge.items[0], point));
            let address = self.place_of(access, point).address;
            self.builder.when(happens, || self.merge_atomically(builtin, access.param, address, item));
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
}
