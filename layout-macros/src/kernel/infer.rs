//! Scalar types that are not known yet: those of literals, and the type arguments of helpers.

use cosize_codegen::dtype::Dtype;
use cosize_codegen::tile::{Bound, Kernel, Type};

/// A scalar type, or a variable that stands for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    Known(Type),
    Open(usize),
}

impl Ty {
    pub const BOOL: Self = Self::of(Dtype::Bool);
    pub const U32: Self = Self::of(Dtype::U32);

    pub const fn of(dtype: Dtype) -> Self {
        Self::Known(Type::Concrete(dtype))
    }
}

/// What a variable is known to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Any,
    /// An integer type, or any generic type.
    IntegerLiteral,
    FloatLiteral,
    /// An integer literal in an inlined generic helper, where it may stand for any type.
    GenericLiteral,
}

#[derive(Clone, Copy)]
enum Slot {
    Free(Kind),
    Same(Ty),
}

/// What an operation asks of a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Meets(Bound),
    /// Generic numbers pass, and wrap where they are unsigned.
    Signed,
    Unsigned,
}

impl Need {
    pub fn is_met(self, kernel: &Kernel, ty: Type) -> bool {
        match (self, ty) {
            (Self::Meets(bound), _) => kernel.meets(ty, bound),
            (Self::Signed, Type::Concrete(dtype)) => dtype.is_signed() || dtype.is_float(),
            (Self::Signed, _) => kernel.meets(ty, Bound::Number),
            (Self::Unsigned, _) => {
                matches!(ty, Type::Concrete(dtype) if dtype.is_integer() && !dtype.is_signed())
            }
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Meets(Bound::Element) => "a scalar",
            Self::Meets(Bound::Number) => "a number",
            Self::Meets(Bound::Float) => "a float",
            Self::Meets(Bound::Integer) => "an integer",
            Self::Meets(Bound::Bits) => "an integer or a bool",
            Self::Signed => "a signed number",
            Self::Unsigned => "an unsigned integer",
        }
    }
}

#[derive(Default)]
pub struct Inference {
    slots: Vec<Slot>,
}

impl Inference {
    pub fn fresh(&mut self, kind: Kind) -> Ty {
        self.slots.push(Slot::Free(kind));
        Ty::Open(self.slots.len() - 1)
    }

    pub fn resolve(&self, mut ty: Ty) -> Ty {
        while let Ty::Open(variable) = ty
            && let Slot::Same(other) = self.slots[variable]
        {
            ty = other;
        }
        ty
    }

    /// What is known of `ty`, if it is still open.
    pub fn kind(&self, ty: Ty) -> Option<Kind> {
        let Ty::Open(variable) = self.resolve(ty) else { return None };
        let Slot::Free(kind) = self.slots[variable] else { return None };
        Some(kind)
    }

    /// Makes the types equal, if they can be.
    pub fn unify(&mut self, kernel: &Kernel, a: Ty, b: Ty) -> bool {
        match (self.resolve(a), self.resolve(b)) {
            (a, b) if a == b => true,
            (Ty::Known(_), Ty::Known(_)) => false,
            (open @ Ty::Open(variable), Ty::Known(known)) | (Ty::Known(known), open @ Ty::Open(variable)) => {
                let fits = match self.kind(open) {
                    Some(Kind::IntegerLiteral) => {
                        !matches!(known, Type::Concrete(dtype) if !dtype.is_integer())
                    }
                    Some(Kind::FloatLiteral) => kernel.meets(known, Bound::Float),
                    _ => true,
                };
                if fits {
                    self.slots[variable] = Slot::Same(Ty::Known(known));
                }
                fits
            }
            (Ty::Open(a), Ty::Open(b)) => {
                let kind = match [a, b].map(|variable| self.kind(Ty::Open(variable))) {
                    [Some(Kind::Any), Some(kind)] | [Some(kind), Some(Kind::Any)] => kind,
                    [Some(Kind::GenericLiteral), Some(kind)] | [Some(kind), Some(Kind::GenericLiteral)] => {
                        kind
                    }
                    [Some(a), Some(b)] if a == b => a,
                    _ => return false,
                };
                // Pointing at the older one keeps chains short in unrolled loops.
                self.slots[a.min(b)] = Slot::Free(kind);
                self.slots[a.max(b)] = Slot::Same(Ty::Open(a.min(b)));
                true
            }
        }
    }

    /// Settles `ty` now: as i32 or f64, where nothing has said otherwise.
    pub fn force(&mut self, ty: Ty) -> Type {
        match self.resolve(ty) {
            Ty::Known(known) => known,
            Ty::Open(variable) => {
                let dtype = if self.kind(ty) == Some(Kind::FloatLiteral) { Dtype::F64 } else { Dtype::I32 };
                self.slots[variable] = Slot::Same(Ty::of(dtype));
                dtype.into()
            }
        }
    }

    pub fn describe(&self, kernel: &Kernel, ty: Ty) -> String {
        match (self.resolve(ty), self.kind(ty)) {
            (Ty::Known(Type::Concrete(dtype)), _) => dtype.name().into(),
            (Ty::Known(Type::Generic(generic)), _) => kernel.generics[generic].name.clone(),
            (Ty::Known(Type::Accumulator(generic) | Type::WideTotal(generic)), _) => {
                format!("{}::Acc", kernel.generics[generic].name)
            }
            (_, Some(Kind::IntegerLiteral | Kind::GenericLiteral)) => "{integer}".into(),
            (_, Some(Kind::FloatLiteral)) => "{float}".into(),
            _ => "_".into(),
        }
    }
}
