//! The built-in kernel that sorts rows, and the order of each element type.

use serde::{Deserialize, Serialize};

use super::*;

/// An order of keys. NaN is the greatest, and -0 ties with +0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct KeyOrder {
    pub dtype: Dtype,
    pub descending: bool,
}

/// What turns the bits of a key into its [ordinal](KeyOrder::ordinal).
#[derive(Clone, Copy, Debug)]
pub struct KeyMasks {
    /// A float's sign bit, or 0.
    pub sign: u64,
    /// The magnitudes above this one tie: they are the NaNs, or true.
    pub limit: u64,
    /// The bits that are inverted last.
    pub flip: u64,
}

impl KeyOrder {
    /// The bits of an ordinal.
    pub fn bits(self) -> u32 {
        if self.dtype == Dtype::Bool { 1 } else { self.dtype.bits() }
    }

    /// The masks for this type and direction.
    pub fn masks(self) -> KeyMasks {
        let (all, top) = (u64::MAX >> (64 - self.bits()), 1 << (self.bits() - 1));
        let flip = if self.descending { all } else { 0 };
        match self.dtype {
            Dtype::Bool => KeyMasks { sign: 0, limit: 0, flip },
            float if float.is_float() => KeyMasks { sign: top, limit: Scalar::highest(float).bits(), flip },
            signed if signed.is_signed() => KeyMasks { sign: 0, limit: all, flip: flip ^ top },
            _ => KeyMasks { sign: 0, limit: all, flip },
        }
    }

    /// An unsigned number that rises in this order, and is equal for keys that tie.
    pub fn ordinal(self, bits: u64) -> u64 {
        let KeyMasks { sign, limit, flip } = self.masks();
        let magnitude = bits & !sign;
        flip ^ match () {
            () if magnitude > limit => sign + limit + 1,
            () if magnitude != bits => sign - magnitude,
            () => sign + magnitude,
        }
    }
}

impl Dtype {
    /// The unsigned integer of this size. No part of `cosize`'s API.
    #[doc(hidden)]
    pub const fn unsigned(self) -> Self {
        [Self::U4, Self::U8, Self::U16, Self::U32, Self::U64][self.bits().ilog2() as usize - 2]
    }
}

/// What goes along with each key of a [`Sort`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Payload {
    Nothing,
    /// Where it was in its row.
    Position,
    Value,
}

/// A stable sort of each row of `keys: [R, N]`, of which the first `K <= N` entries are written. Elements keep their bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Sort {
    pub writes_keys: bool,
    pub payload: Payload,
    pub descending: bool,
    /// Whether the keys are u32s, of which those past an extent count as that extent, and whose low bits, as many as a
    /// second extent says, make no difference. Fewer bits take fewer passes.
    pub bounded: bool,
}

impl Sort {
    /// Its kernel, which is generic over the types of the keys and of the payload. The parameters are those of
    /// `keys`, `values`, `sorted_keys`, `sorted_values`, `bound` and `low_bits` that it needs.
    pub fn kernel(self) -> Kernel {
        let mut kernel =
            Kernel { name: "sort".into(), body: vec![Statement::Sort(self)], ..Kernel::default() };
        let [key, value] = ["T", "V"].map(|name| {
            Type::Generic(kernel.generics.push(Generic {
                name: name.into(),
                bound: Bound::Element,
                dtype: Dtype::U32,
            }))
        });
        let [rows, items, kept] = ["R", "N", "K"].map(|name| kernel.axis(name));
        let tensors = [
            (true, "keys", Role::In, key, items),
            (self.payload == Payload::Value, "values", Role::In, value, items),
            (self.writes_keys, "sorted_keys", Role::Out, key, kept),
            (self.payload != Payload::Nothing, "sorted_values", Role::Out, value, kept),
        ];
        for (_, name, role, ty, axis) in tensors.into_iter().filter(|tensor| tensor.0) {
            kernel.param(name, role, ty, vec![rows, axis]);
        }
        for name in ["bound", "low_bits"].into_iter().filter(|_| self.bounded) {
            let axis = kernel.axis(name);
            kernel.param(name, Role::Extent(axis), Dtype::U32, Vec::new());
        }
        kernel
    }

    /// The axes `R`, `N` and `K` of its kernel.
    pub(crate) fn axes() -> [Id<Axis>; 3] {
        [0, 1, 2].map(Id::new)
    }

    pub(crate) fn bound(self) -> Option<Id<Axis>> {
        self.bounded.then(|| Id::new(3))
    }

    pub(crate) fn low_bits(self) -> Option<Id<Axis>> {
        self.bounded.then(|| Id::new(4))
    }

    /// The tensors that its kernel reads, and those that it writes.
    pub(crate) fn entries(self) -> [Entries<Id<Param>>; 2] {
        let both = |first| Entries::Apart { keys: Id::new(first), order: Id::new(first + 1) };
        let (from, next) =
            if self.payload == Payload::Value { (both(0), 2) } else { (Entries::Keys(Id::new(0)), 1) };
        let to = match (self.writes_keys, self.payload) {
            (_, Payload::Nothing) => Entries::Keys(Id::new(next)),
            (true, _) => both(next),
            (false, _) => Entries::Order(Id::new(next)),
        };
        [from, to]
    }

    pub(crate) fn order(self, kernel: &Kernel) -> KeyOrder {
        KeyOrder { dtype: kernel.stored(Id::new(0)), descending: self.descending }
    }
}

impl Kernel {
    /// Whether one statement is its whole body, which the planner expands into passes.
    pub(crate) fn is_built_in(&self) -> bool {
        matches!(self.body[..], [Statement::Group | Statement::Sort(_)])
    }
}
