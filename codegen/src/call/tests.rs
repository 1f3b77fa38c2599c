//! Random subscripts, spelt out and evaluated, against their true values.

use fastrand::Rng;

use super::copied::Copied;
use super::ranges::{Interval, analyse};
use super::subscripts::spell_out;
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::scalar::{Binary, Scalar, Unary};
use crate::tile::*;

struct Case {
    random: Rng,
    kernel: Kernel,
    /// By parameter.
    arguments: Vec<Scalar>,
    /// Whether a product is past 2^62, and so may count as overflow.
    is_huge: bool,
}

impl Case {
    fn dtype(&mut self) -> Dtype {
        let integers: Vec<_> = Dtype::ALL.into_iter().filter(|dtype| dtype.is_integer()).collect();
        self.random.choice(integers).unwrap()
    }

    /// Near zero, or near a power of two.
    fn scalar(&mut self, dtype: Dtype) -> Scalar {
        let base = if self.random.bool() { 2 } else { 1 << self.random.u32(..=dtype.bits()) };
        Scalar::from_int(dtype, base + self.random.i128(-2..3))
    }

    fn held(&self, root: Id<Value>) -> Scalar {
        let mut all = vec![Scalar::from(0); self.kernel.values.len()];
        for value in self.kernel.closure([root]) {
            let of = |operand: Id<Value>| all[operand.index()];
            all[value.index()] = match self.kernel.values[value].op {
                Op::Literal(scalar) => scalar,
                Op::Argument(param) => self.arguments[param.index()],
                Op::Unary(op, a) => of(a).unary(op),
                Op::Binary(op, a, b) => of(a).binary(op, of(b)),
                Op::Select { condition, then, otherwise } => {
                    of(if of(condition).int() != 0 { then } else { otherwise })
                }
                Op::Cast(a) => of(a).cast(self.kernel.dtype(value)),
                ref op => unreachable!("no case has {op:?}"),
            };
        }
        all[root.index()]
    }

    /// A value, and its true value unless that is lost.
    fn expression(&mut self, dtype: Dtype, depth: u32) -> (Id<Value>, Option<i128>) {
        use Binary::*;
        let term = |case: &Self, value| (value, Some(case.held(value).int()));
        if depth == 0 || self.random.u32(..5) == 0 {
            let scalar = self.scalar(dtype);
            let op = if self.random.bool() {
                Op::Literal(scalar)
            } else {
                self.arguments.push(scalar);
                Op::Argument(self.kernel.param("a", Role::Scalar, dtype, Vec::new()))
            };
            return (self.kernel.value(op, dtype), Some(scalar.int()));
        }
        let choice = self.random.u32(..12);
        let from = if choice == 0 { self.dtype() } else { dtype };
        let (a, x) = self.expression(from, depth - 1);
        let (b, y) = self.expression(if choice < 3 { Dtype::U32 } else { dtype }, depth - 1);
        let op = match choice {
            0 => {
                let cast = self.kernel.value(Op::Cast(a), dtype);
                let holds = |own| x.is_some_and(|x| Interval::point(x).fits(own));
                let keeps = from.bits() > dtype.bits()
                    || holds(from)
                    || (from.bits() == dtype.bits() && holds(dtype));
                return if from == dtype { (cast, x) } else { (cast, term(self, cast).1.filter(|_| keeps)) };
            }
            1 => Shl,
            2 => Shr,
            3 => return (self.kernel.value(Op::Unary(Unary::Neg, a), dtype), x.map(|x| -x)),
            4 => {
                let condition = self.kernel.binary(Lt, a, b);
                return (
                    self.kernel.select(condition, a, b),
                    if self.held(condition).int() != 0 { x } else { y },
                );
            }
            5 | 6 => self.random.choice([Div, Rem, And, Or, Xor, Min, Max]).unwrap(),
            _ => self.random.choice([Add, Sub, Mul]).unwrap(),
        };
        let value = self.kernel.binary(op, a, b);
        let factor = match op {
            Add => return (value, x.zip(y).map(|(x, y)| x + y)),
            Sub => return (value, x.zip(y).map(|(x, y)| x - y)),
            Mul => y,
            Shl => {
                Some(self.held(b).int()).filter(|&count| count < dtype.bits().into()).map(|count| 1 << count)
            }
            _ => return term(self, value),
        };
        let product = x.zip(factor).map(|(x, y)| x.saturating_mul(y).clamp(-1 << 120, 1 << 120));
        self.is_huge |= [x, factor, product].into_iter().flatten().any(|own| own.abs() >= 1 << 62);
        (value, product)
    }
}

#[test]
fn a_subscript_is_in_range_exactly_when_its_true_value_is() {
    let (mut found, mut caught) = (0, 0);
    for seed in 0..30_000 {
        let mut case = Case {
            random: Rng::with_seed(seed),
            kernel: Kernel::default(),
            arguments: Vec::new(),
            is_huge: false,
        };
        let (dtype, extent) = (case.dtype(), case.random.choice([5, 300, 70_000, u32::MAX.into()]).unwrap());
        let (value, exact) = case.expression(dtype, 1 + seed as u32 % 3);
        let wrapped = case.held(value).int();
        assert!(
            Interval::point(wrapped).is_within(
                analyse(&case.kernel, &[], &Copied::new(&[]), value.index() + 1)[value.index()].held
            ),
            "seed {seed}"
        );

        let axis = case.kernel.axis("N");
        let param = case.kernel.param("x", Role::In, Dtype::F32, vec![axis]);
        let load = case.kernel.load(Access {
            param,
            subscripts: vec![Subscript { value, reports: true }],
            guard: None,
        });
        spell_out(&mut case.kernel, &[extent]);
        let Op::Load(access) = &case.kernel.values[load].op else { unreachable!("it stays a load") };
        let is_inside = |position: &i128| (0..extent.into()).contains(position);
        let position = Some(case.held(access.subscripts[0].value).int()).filter(is_inside);
        let expected = exact.filter(is_inside).filter(|&exact| exact == wrapped);
        assert!(
            position == expected || (position.is_none() && case.is_huge),
            "seed {seed}: {position:?}, not {expected:?}"
        );
        found += usize::from(position.is_some());
        caught += usize::from(position.is_none() && is_inside(&wrapped));
    }
    assert!(found > 3000 && caught > 1000, "only {found} were in range, and {caught} wrapped into it");
}
