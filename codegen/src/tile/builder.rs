//! Arithmetic for derived kernels, written with operators.

use std::cell::RefCell;
use std::ops;

use super::*;

/// Adds values to a kernel.
pub struct Builder(RefCell<Kernel>);

/// A value of the kernel that is being built.
#[derive(Clone, Copy)]
pub struct Expr<'b> {
    builder: &'b Builder,
    pub id: Id<Value>,
}

/// A value, or a u32 that becomes a constant.
pub trait IntoValue {
    fn into_value(self, builder: &Builder) -> Id<Value>;
}

impl IntoValue for Id<Value> {
    fn into_value(self, _: &Builder) -> Id<Value> {
        self
    }
}

impl IntoValue for Expr<'_> {
    fn into_value(self, _: &Builder) -> Id<Value> {
        self.id
    }
}

impl IntoValue for u32 {
    fn into_value(self, builder: &Builder) -> Id<Value> {
        builder.add(|kernel| kernel.literal(self)).id
    }
}

impl Kernel {
    pub(crate) fn build<T>(&mut self, values: impl FnOnce(&Builder) -> T) -> T {
        let builder = Builder(RefCell::new(std::mem::take(self)));
        let built = values(&builder);
        *self = builder.0.into_inner();
        built
    }
}

impl Builder {
    fn add(&self, value: impl FnOnce(&mut Kernel) -> Id<Value>) -> Expr<'_> {
        Expr { builder: self, id: value(&mut self.0.borrow_mut()) }
    }

    pub fn value(&self, value: impl IntoValue) -> Expr<'_> {
        Expr { builder: self, id: value.into_value(self) }
    }

    pub fn coordinate(&self, over: Id<Loop>) -> Expr<'_> {
        self.add(|kernel| kernel.loops[over].coordinate)
    }

    pub fn extent(&self, axis: Id<Axis>) -> Expr<'_> {
        self.add(|kernel| kernel.extent_of(axis))
    }

    pub fn load(&self, access: Access) -> Expr<'_> {
        self.add(|kernel| kernel.load(access))
    }

    /// An element of a vector, or 0 past its end.
    pub fn element(&self, vector: Id<Param>, position: impl IntoValue) -> Expr<'_> {
        self.load(Access::quiet(vector, [position.into_value(self)]))
    }

    pub fn segment_of(&self, offsets: Id<Param>, item: Expr<'_>) -> Expr<'_> {
        self.add(|kernel| kernel.value(Op::SegmentOf { offsets, item: item.id }, Dtype::U32))
    }
}

impl Expr<'_> {
    fn binary(self, op: Binary, other: impl IntoValue) -> Self {
        let other = other.into_value(self.builder);
        self.builder.add(|kernel| kernel.binary(op, self.id, other))
    }

    /// `then` where this holds, and `otherwise` elsewhere.
    pub fn select(self, then: impl IntoValue, otherwise: impl IntoValue) -> Self {
        let (then, otherwise) = (then.into_value(self.builder), otherwise.into_value(self.builder));
        self.builder.add(|kernel| kernel.select(self.id, then, otherwise))
    }

    pub fn cast(self, dtype: Dtype) -> Self {
        self.builder.add(|kernel| kernel.convert(self.id, dtype))
    }

    /// The quotient, rounded up. The sum of the two must fit 32 bits.
    pub fn div_ceil(self, divisor: Self) -> Self {
        (self + (divisor - 1)) / divisor
    }
}

impl ops::Not for Expr<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.builder.add(|kernel| kernel.value(Op::Unary(Unary::Not, self.id), kernel.values[self.id].ty))
    }
}

macro_rules! binary {
    (operators: $($trait:ident $operator:ident $op:ident,)+ ; methods: $($method:ident $named:ident,)+) => {
        $(impl<T: IntoValue> ops::$trait<T> for Expr<'_> {
            type Output = Self;

            fn $operator(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        })+

        impl Expr<'_> {
            $(pub fn $method(self, other: impl IntoValue) -> Self {
                self.binary(Binary::$named, other)
            })+
        }
    };
}

binary! {
    operators: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem,
        BitAnd bitand And, BitOr bitor Or, Shl shl Shl, Shr shr Shr, ;
    methods: equals Eq, differs Ne, lt Lt, le Le, min Min, max Max,
}
