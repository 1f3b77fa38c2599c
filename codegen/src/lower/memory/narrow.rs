//! Stores of less than a word, whose other bits belong to other threads.

use crate::arena::Id;
use crate::dtype::Dtype;
use crate::lane::{Atomic, Reg};
use crate::lower::{Lowering, Number};
use crate::tile::Param;

impl<'a> Lowering<'a> {
    /// How far up its word the element at `address` lies, for a tensor whose accesses are narrower than a word.
    pub fn shift_in_word(&self, param: Id<Param>, address: Number<'a>) -> Option<Reg<'a>> {
        let dtype = self.kernel.stored(param);
        self.spec
            .is_narrow(param)
            .then(|| address.cast(Dtype::U32).reg() % (32 / dtype.bits()) * dtype.bits())
    }

    /// Replaces the element that lies `shift` bits up its word. Every running thread must call this.
    pub fn write_narrow(
        &self,
        param: Id<Param>,
        (address, shift): (Number<'a>, Reg<'a>),
        (value, happens): (Number<'a>, Reg<'a>),
    ) {
        let (builder, (array, index, _)) = (self.builder, self.locate(param, address));
        let (stored, bits) =
            (value.stored().next().expect("a number has a register"), self.kernel.stored(param).bits());
        let mut is_left = happens;
        if let Some(size) =
            self.workgroup.subgroup.filter(|_| self.is_converged() && address.dtype == Dtype::U32)
        {
            // Where neighbouring threads have all of a word, the first stores it, which is far faster than atomics.
            let (address, thread, count) = (address.reg(), self.workgroup.thread, 32 / bits);
            let (position, offered) = (address % count, address.or_else(happens, 0));
            let (mut word, mut is_whole) = (stored, happens & position.equals(0));
            for step in 1..count {
                let from = (thread + step) % size;
                is_whole = is_whole & builder.read_lane(offered, from).equals(address + step);
                word = word | builder.read_lane(stored, from) << (step * bits);
            }
            // No word begins at address 1.
            let written = builder.read_lane(address.or_else(is_whole, 1), (thread - position) % size);
            builder.when(is_whole, || builder.store(array, index, &[word]));
            is_left = happens & written.differs(address - position);
        }
        builder.when(is_left, || {
            builder.atomic(Atomic::And, array, index, !(shift.like(u32::MAX >> (32 - bits)) << shift));
            builder.atomic(Atomic::Or, array, index, stored << shift);
        });
    }
}
