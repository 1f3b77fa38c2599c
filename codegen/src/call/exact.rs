//! Sums and products that do not wrap, as ordinary values of the IR.
//!
//! They are computed again in 64 bits. Where the intervals say that those may not be enough, sums also count their
//! carries, and a product past 2^62 is given up as overflow.

use rustc_hash::FxHashMap;

use super::copied::Copied;
use super::ranges::{Interval, Known, cast_holders};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::scalar::{Binary, Scalar, Unary};
use crate::tile::{Kernel, Op, Value};

/// A bool, where `None` is false.
pub type Flag = Option<Id<Value>>;

/// The integer `low as u64 + 2^64 * carries`.
#[derive(Clone, Copy)]
pub struct Exact {
    /// An i64.
    pub low: Id<Value>,
    /// An i32. Left out where `range` fits an i64 or a u64.
    carries: Option<Id<Value>>,
    range: Interval,
    /// Whether an overflow has made the rest meaningless.
    lost: Flag,
}

impl Kernel {
    pub(super) fn integer(&mut self, dtype: Dtype, value: i128) -> Id<Value> {
        self.literal(Scalar::from_int(dtype, value))
    }

    pub(super) fn either(&mut self, a: Flag, b: Flag) -> Flag {
        match (a, b) {
            (Some(a), Some(b)) if a != b => Some(self.binary(Binary::Or, a, b)),
            _ => a.or(b),
        }
    }

    pub(super) fn select_flag(&mut self, condition: Id<Value>, then: Flag, otherwise: Flag) -> Flag {
        if then == otherwise {
            return then;
        }
        let [then, otherwise] = [then, otherwise].map(|flag| flag.unwrap_or_else(|| self.literal(false)));
        Some(self.select(condition, then, otherwise))
    }
}

impl Exact {
    fn term(kernel: &mut Kernel, value: Id<Value>, range: Interval) -> Self {
        Self { low: kernel.convert(value, Dtype::I64), carries: None, range, lost: None }
    }

    fn carries(self, kernel: &mut Kernel) -> Id<Value> {
        match self.carries {
            Some(carries) => carries,
            None if self.range.low >= 0 => kernel.integer(Dtype::I32, 0),
            None => self.sign(kernel),
        }
    }

    /// The carries of a value that fits an i64.
    fn sign(self, kernel: &mut Kernel) -> Id<Value> {
        let count = kernel.literal(63);
        let sign = kernel.binary(Binary::Shr, self.low, count);
        kernel.convert(sign, Dtype::I32)
    }

    /// Whether this is not a value of `dtype`.
    pub fn misses(self, kernel: &mut Kernel, dtype: Dtype) -> Flag {
        if self.range.fits(dtype) {
            return self.lost;
        }
        let mut misses = self.lost;
        if dtype.size() < 8 {
            let narrow = kernel.convert(self.low, dtype);
            let back = kernel.convert(narrow, Dtype::I64);
            let differs = kernel.binary(Binary::Ne, back, self.low);
            misses = kernel.either(misses, Some(differs));
        }
        if dtype == Dtype::U64 || !self.range.fits(Dtype::I64) {
            let wanted = if dtype.is_signed() { self.sign(kernel) } else { kernel.integer(Dtype::I32, 0) };
            let carries = self.carries(kernel);
            let differs = kernel.binary(Binary::Ne, carries, wanted);
            misses = kernel.either(misses, Some(differs));
        }
        misses
    }

    /// The 64-bit type that is likeliest to hold it.
    pub fn holder(self) -> Dtype {
        if self.range.low >= 0 { Dtype::U64 } else { Dtype::I64 }
    }

    fn apply(self, kernel: &mut Kernel, op: Binary, other: Self) -> Self {
        let (low, range) = (kernel.binary(op, self.low, other.low), self.range.apply(op, other.range));
        let result = Self { low, carries: None, range, lost: kernel.either(self.lost, other.lost) };
        if is_narrow(range) {
            return result;
        }
        if op == Binary::Mul {
            let range = Interval::new(if range.low >= 0 { 0 } else { i64::MIN.into() }, i64::MAX.into());
            return Self { range, lost: self.product_overflows(kernel, other), ..result };
        }
        let [a, b, sum] = [self.low, other.low, low].map(|value| kernel.convert(value, Dtype::U64));
        let (less, more) = if op == Binary::Add { (sum, a) } else { (a, b) };
        let carry = kernel.binary(Binary::Lt, less, more);
        let terms = [self.carries(kernel), other.carries(kernel), kernel.convert(carry, Dtype::I32)];
        Self { carries: terms.into_iter().reduce(|a, b| kernel.binary(op, a, b)), ..result }
    }

    /// Whether the factors have more than 63 bits between them.
    fn product_overflows(self, kernel: &mut Kernel, other: Self) -> Flag {
        let [a, b] = [self, other].map(|factor| {
            let is_signed = factor.range.low < 0;
            let size = if is_signed {
                kernel.value(Op::Unary(Unary::Abs, factor.low), Dtype::I64)
            } else {
                factor.low
            };
            let zeros = kernel.value(Op::Unary(Unary::LeadingZeros, size), Dtype::I64);
            (kernel.convert(zeros, Dtype::U32), factor.misses(kernel, factor.holder()))
        });
        let (zeros, enough) = (kernel.binary(Binary::Add, a.0, b.0), kernel.literal(65));
        let (is_long, misses) = (kernel.binary(Binary::Lt, zeros, enough), kernel.either(a.1, b.1));
        kernel.either(misses, Some(is_long))
    }

    fn shifted(self, kernel: &mut Kernel, count: Id<Value>, counts: Interval, dtype: Dtype) -> Self {
        let (one, last) = (kernel.integer(Dtype::I64, 1), kernel.literal(dtype.bits() - 1));
        let lost = (counts.high >= dtype.bits().into()).then(|| kernel.binary(Binary::Lt, last, count));
        let low = kernel.binary(Binary::Shl, one, count);
        self.apply(kernel, Binary::Mul, Self { low, carries: None, range: counts.factors(dtype), lost })
    }

    fn select(self, kernel: &mut Kernel, condition: Id<Value>, otherwise: Self) -> Self {
        let range = self.range.hull(otherwise.range);
        let carries = (!is_narrow(range)).then(|| {
            let [then, otherwise] = [self, otherwise].map(|side| side.carries(kernel));
            kernel.select(condition, then, otherwise)
        });
        let lost = kernel.select_flag(condition, self.lost, otherwise.lost);
        Self { low: kernel.select(condition, self.low, otherwise.low), carries, range, lost }
    }
}

fn is_narrow(range: Interval) -> bool {
    range.fits(Dtype::I64) || range.fits(Dtype::U64)
}

/// The exact values that have been made so far.
pub struct Exacts<'a> {
    known: &'a [Known],
    made: FxHashMap<Id<Value>, Exact>,
    pub copied: Copied,
}

impl<'a> Exacts<'a> {
    pub fn new(known: &'a [Known], copied: Copied) -> Self {
        Self { known, made: FxHashMap::default(), copied }
    }

    /// What `root` would be if its outermost sums and products did not wrap.
    pub fn of(&mut self, kernel: &mut Kernel, root: Id<Value>) -> Exact {
        // A stack of our own, because unrolled loops make long chains.
        let mut stack = vec![root];
        while let Some(&value) = stack.last() {
            if self.made.contains_key(&value) {
                stack.pop();
                continue;
            }
            match self.make(kernel, value) {
                Ok(exact) => drop(self.made.insert(value, exact)),
                Err(operand) => stack.push(operand),
            }
        }
        self.made[&root]
    }

    /// Fails with an operand that must be made first.
    fn make(&mut self, kernel: &mut Kernel, value: Id<Value>) -> Result<Exact, Id<Value>> {
        let (known, dtype) = (self.known[value.index()], kernel.dtype(value));
        let of = |operand| self.made.get(&operand).copied().ok_or(operand);
        Ok(match kernel.values[value].op {
            _ if !known.may_overflow() => Exact::term(kernel, value, known.held),
            Op::Binary(Binary::Shl, a, count) => {
                of(a)?.shifted(kernel, count, self.known[count.index()].held, dtype)
            }
            Op::Binary(op, a, b) => of(a)?.apply(kernel, op, of(b)?),
            Op::Unary(_, a) => {
                let (a, zero) = (of(a)?, kernel.literal(0));
                Exact::term(kernel, zero, Interval::point(0)).apply(kernel, Binary::Sub, a)
            }
            Op::Select { condition, then, otherwise } => of(then)?.select(kernel, condition, of(otherwise)?),
            Op::Cast(a) if kernel.dtype(a) == dtype => of(a)?,
            Op::Cast(a) => {
                let [own, other] = cast_holders(kernel.dtype(a), dtype).expect("a mask does not overflow");
                let a = of(a)?;
                let mut lost = a.misses(kernel, own);
                if other != own {
                    lost = lost.zip(a.misses(kernel, other)).map(|(a, b)| kernel.binary(Binary::And, a, b));
                }
                Exact { lost, ..Exact::term(kernel, value, known.held) }
            }
            _ => {
                let sent = self.copied.sent(value).expect("nothing else overflows");
                let overflows = of(sent)?.misses(kernel, dtype);
                Exact {
                    lost: self.copied.received(kernel, value, overflows),
                    ..Exact::term(kernel, value, known.held)
                }
            }
        })
    }
}
