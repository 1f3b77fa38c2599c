//! Integer arithmetic, multiplied out. A subscript whose terms each have at most one coordinate is an affine map.

use smallvec::{SmallVec, smallvec};

use crate::arena::Id;
use crate::dtype::Dtype;
use crate::scalar::{Binary, Unary};
use crate::tile::*;

/// The most terms, and factors in one. Anything larger stays a factor by itself.
const MOST_TERMS: usize = 16;
const MOST_FACTORS: usize = 4;
/// The most values that are looked at for one polynomial, since shared operands are visited once for each use.
const MOST_VISITS: u32 = 256;

/// Which number a value stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// Its true value, as [`Subscript::reports`] defines it.
    True,
    /// Its low 32 bits, which is all of a position that is in range. Coefficients wrap as an i32 does.
    Low,
}

/// A constant times a product of values that cannot be taken further apart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term {
    /// In order. The constant term has none.
    pub factors: SmallVec<[Id<Value>; 2]>,
    /// Not zero.
    pub coefficient: i64,
}

/// A sum of terms, in order of their factors, so that equal polynomials compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Polynomial(SmallVec<[Term; 3]>);

impl Term {
    /// The loop whose coordinate is its only factor.
    pub fn only_loop(&self, kernel: &Kernel) -> Option<Id<Loop>> {
        match self.factors[..] {
            [factor] if let Op::Coordinate(over) = kernel.values[factor].op => Some(over),
            _ => None,
        }
    }

    /// The loop and the power of two, if its only factor is a coordinate modulo that, as a place in a block is.
    pub(crate) fn wrapped_loop(&self, kernel: &Kernel) -> Option<(Id<Loop>, u32)> {
        let [factor] = self.factors[..] else { return None };
        let Op::Binary(Binary::Rem, step, modulus) = kernel.values[factor].op else { return None };
        kernel.cast_coordinate(step).zip(kernel.constant_u32(modulus).filter(|own| own.is_power_of_two()))
    }
}

impl Kernel {
    fn constant_u32(&self, value: Id<Value>) -> Option<u32> {
        let polynomial = Polynomial::of(self, value, Reading::Low);
        (self.dtype(value) == Dtype::U32 && polynomial.varying().is_empty())
            .then(|| polynomial.offset() as u32)
    }

    /// The longest runs of steps of `over`, a power of two and aligned, in which `value` stays the same.
    pub(crate) fn grain(&self, value: Id<Value>, over: Id<Loop>, dependencies: &Dependencies) -> u32 {
        let divisor = |own: Id<Value>| match self.values[own].op {
            Op::Binary(Binary::Div, step, divisor) if self.cast_coordinate(step) == Some(over) => {
                self.constant_u32(divisor)
            }
            _ => None,
        };
        let (mut pending, mut seen, mut zeros) = (vec![value], Vec::new(), 31);
        while let Some(own) = pending.pop() {
            let operands = self.values[own].op.operands();
            match divisor(own) {
                _ if seen.contains(&own) || !dependencies.of(own).contains(over) => continue,
                Some(divisor) => zeros = zeros.min(divisor.trailing_zeros()),
                None if operands.is_empty() => return 1,
                None => pending.extend(operands),
            }
            seen.push(own);
        }
        1 << zeros
    }
}

impl Polynomial {
    /// What the integer `value` is.
    pub fn of(kernel: &Kernel, value: Id<Value>, reading: Reading) -> Self {
        Expansion { kernel, reading, visits: 0 }.expand(value)
    }

    /// A number.
    pub fn constant(coefficient: i64) -> Self {
        Self((coefficient != 0).then(|| Term { factors: SmallVec::new(), coefficient }).into_iter().collect())
    }

    /// The terms, the constant one first.
    pub fn terms(&self) -> &[Term] {
        &self.0
    }

    /// The constant term.
    pub fn offset(&self) -> i64 {
        self.0.first().filter(|term| term.factors.is_empty()).map_or(0, |term| term.coefficient)
    }

    /// The terms that have factors.
    pub fn varying(&self) -> &[Term] {
        &self.0[usize::from(self.offset() != 0)..]
    }

    /// `self + factor * other`, unless that is too large.
    pub fn plus(&self, factor: i64, other: &Self, reading: Reading) -> Option<Self> {
        let own = self.0.iter().map(|term| (term.factors.clone(), term.coefficient.into()));
        let scaled = |term: &Term| (term.factors.clone(), i128::from(term.coefficient) * i128::from(factor));
        Self::collect(own.chain(other.0.iter().map(scaled)), reading)
    }

    fn times(&self, other: &Self, reading: Reading) -> Option<Self> {
        let product = |a: &Term, b: &Term| {
            let mut factors: SmallVec<_> = a.factors.iter().chain(&b.factors).copied().collect();
            factors.sort_unstable();
            (factors, i128::from(a.coefficient) * i128::from(b.coefficient))
        };
        Self::collect(self.0.iter().flat_map(|a| other.0.iter().map(move |b| product(a, b))), reading)
    }

    fn collect(
        terms: impl Iterator<Item = (SmallVec<[Id<Value>; 2]>, i128)>,
        reading: Reading,
    ) -> Option<Self> {
        let mut terms: Vec<_> = terms.collect();
        terms.sort_unstable();
        let mut sum = SmallVec::new();
        for alike in terms.chunk_by(|a, b| a.0 == b.0) {
            let total = alike.iter().try_fold(0_i128, |total, term| total.checked_add(term.1))?;
            let coefficient =
                if reading == Reading::Low { (total as i32).into() } else { total.try_into().ok()? };
            sum.extend((coefficient != 0).then(|| Term { factors: alike[0].0.clone(), coefficient }));
        }
        let is_small =
            sum.len() <= MOST_TERMS && sum.iter().all(|term: &Term| term.factors.len() <= MOST_FACTORS);
        is_small.then_some(Self(sum))
    }
}

struct Expansion<'k> {
    kernel: &'k Kernel,
    reading: Reading,
    visits: u32,
}

impl Expansion<'_> {
    fn expand(&mut self, value: Id<Value>) -> Polynomial {
        self.visits += 1;
        let whole = || Polynomial(smallvec![Term { factors: smallvec![value], coefficient: 1 }]);
        (self.visits <= MOST_VISITS).then(|| self.arithmetic(value)).flatten().unwrap_or_else(whole)
    }

    fn arithmetic(&mut self, value: Id<Value>) -> Option<Polynomial> {
        let (kernel, reading, dtype) = (self.kernel, self.reading, self.kernel.dtype(value));
        let literal = |value: Id<Value>| match kernel.values[value].op {
            Op::Literal(scalar) => Some(scalar.cast(kernel.dtype(value)).int()),
            _ => None,
        };
        let constant = |number| Polynomial::collect(std::iter::once((SmallVec::new(), number)), reading);
        // A narrow type wraps below 32 bits.
        let is_read = |dtype: Dtype| dtype.is_integer() && (reading == Reading::True || dtype.size() >= 4);
        // What is true of a kernel when it is built must hold for every type that it is launched with.
        let is_generic = |value: Id<Value>| !matches!(kernel.values[value].ty, Type::Concrete(_));
        match kernel.values[value].op {
            _ if reading == Reading::True && is_generic(value) => None,
            Op::Cast(a) if reading == Reading::True && is_generic(a) => None,
            Op::Literal(_) => constant(literal(value)?),
            Op::Extent(axis) => constant(kernel.axes[axis].fixed?.into()),
            _ if !is_read(dtype) => None,
            Op::Binary(Binary::Add, a, b) => self.expand(a).plus(1, &self.expand(b), reading),
            Op::Binary(Binary::Sub, a, b) => self.expand(a).plus(-1, &self.expand(b), reading),
            Op::Binary(Binary::Mul, a, b) => self.expand(a).times(&self.expand(b), reading),
            Op::Binary(Binary::Shl, a, count) => {
                let count = literal(count).filter(|&count| count < dtype.bits().into())?;
                self.expand(a).times(&constant(1 << count)?, reading)
            }
            Op::Unary(Unary::Neg, a) => Polynomial::default().plus(-1, &self.expand(a), reading),
            Op::Cast(a) if reading == Reading::True => {
                let from = kernel.dtype(a);
                // Between a signed and an unsigned type a value may change.
                let keeps =
                    from == dtype || (from.bits() < dtype.bits() && (dtype.is_signed() || !from.is_signed()));
                (from.is_integer() && keeps).then(|| self.expand(a))
            }
            Op::Cast(a) | Op::Bitcast(a) if reading == Reading::Low && is_read(kernel.dtype(a)) => {
                Some(self.expand(a))
            }
            _ => None,
        }
    }
}
