//! Prints one register's expression.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::{Printer, Verb};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::lane::{Expr, Input, Register, Uniform, has_literal};
use crate::scalar::{Binary, Native, Scalar, Unary};

/// How a register is written where it is used.
#[derive(Clone)]
pub struct Text {
    pub code: String,
    /// Whether it can be an operator's operand without brackets.
    atom: bool,
}

impl Text {
    pub fn atom(code: String) -> Self {
        Self { code, atom: true }
    }

    fn compound(code: String) -> Self {
        Self { code, atom: false }
    }
}

/// An input's expression, and the built-in values that it reads, with their types.
pub fn input(input: Input) -> (&'static str, &'static [(&'static str, &'static str)]) {
    match input {
        Input::Thread => ("local_invocation_index", &[("local_invocation_index", "u32")]),
        Input::ThreadBySubgroup => (
            "subgroup_id * subgroup_size + subgroup_invocation_id",
            &[("subgroup_id", "u32"), ("subgroup_size", "u32"), ("subgroup_invocation_id", "u32")],
        ),
        Input::Workgroup => (
            "workgroup_id.x + num_workgroups.x * workgroup_id.y",
            &[("workgroup_id", "vec3<u32>"), ("num_workgroups", "vec3<u32>")],
        ),
    }
}

impl Printer<'_> {
    fn text(&self, id: Id<Register>) -> &Text {
        self.registers[id.index()].as_ref().expect("a register is defined before it is used")
    }

    /// A register where any expression may stand.
    pub(super) fn whole(&self, id: Id<Register>) -> &str {
        &self.text(id).code
    }

    /// A register next to an operator.
    pub(super) fn operand(&self, id: Id<Register>) -> Cow<'_, str> {
        let Text { code, atom } = self.text(id);
        if *atom { code.into() } else { ["(", code, ")"].concat().into() }
    }

    fn call(&self, function: &str, arguments: &[Id<Register>]) -> Text {
        let arguments: SmallVec<[_; 3]> = arguments.iter().map(|&argument| self.whole(argument)).collect();
        Text::atom([function, "(", &arguments.join(", "), ")"].concat())
    }

    pub(super) fn expression(&self, register: &Register) -> Text {
        let dtype = register.dtype;
        let code = match register.expr {
            Expr::Constant(value) => return self.constant(value),
            Expr::Input(which) => return Text::compound(input(which).0.into()),
            Expr::Unary(op, a) => return self.unary(op, a),
            Expr::Binary(op, a, b) => return self.binary(op, a, b),
            Expr::Select { condition, then, otherwise } => {
                return self.call("select", &[otherwise, then, condition]);
            }
            Expr::Fma(operands) => return self.call("fma", &operands),
            Expr::Call(function, _) => {
                let arguments: SmallVec<[_; 3]> = register.expr.operands().collect();
                return self.call(&self.functions[function.index()], &arguments);
            }
            Expr::Opaque(a) => self.opaque(a),
            Expr::Convert(a) => return self.call(dtype.name(), &[a]),
            Expr::Bitcast(a) => return self.call(&format!("bitcast<{dtype}>"), &[a]),
            Expr::Uniform(uniform) => self.uniform(uniform),
            Expr::UnpackHalf(a, half) => {
                format!("unpack2x16float({}).{}", self.whole(a), ['x', 'y'][half as usize])
            }
            Expr::PackHalves(low, high) => {
                format!(
                    "pack2x16float(vec2({}, {}))",
                    self.whole(low),
                    high.map_or("0f", |high| self.whole(high))
                )
            }
            Expr::Load { cell, mask } => {
                let is_masked = self.program.registers[mask].expr != Expr::Constant(true.into());
                self.access(Verb::Load, cell, is_masked.then_some(mask), "")
            }
            Expr::Lane(vector, lane) => {
                format!("{}.{}", self.operand(vector), ['x', 'y', 'z', 'w'][lane as usize])
            }
            Expr::UniformLoad(array) => format!("workgroupUniformLoad(&{}[0])", self.arrays[array.index()]),
            Expr::Shuffle { value, flip } => format!("subgroupShuffleXor({}, {flip}u)", self.whole(value)),
            Expr::FromLane { value, lane } => return self.call("subgroupShuffle", &[value, lane]),
            Expr::Ballot(condition) => format!("subgroupBallot({}).x", self.whole(condition)),
            Expr::Atomic { op, cell, value } => self.access(Verb::Atomic(op), cell, None, self.whole(value)),
            Expr::Get(variable) => {
                self.variables[variable.index()].clone().expect("a variable is set before it is read")
            }
            Expr::Counter | Expr::Parameter => unreachable!("a loop or a function defines it"),
        };
        Text::atom(code)
    }

    fn uniform(&self, uniform: Uniform) -> String {
        let field = self.program.uniforms.iter().position(|(own, _)| *own == uniform);
        let name = &self.uniforms[field.expect("a uniform in use is declared")];
        if self.has_read_uniforms { name.clone() } else { format!("launch.{name}") }
    }

    fn opaque(&self, a: Id<Register>) -> String {
        let (value, zero) = (self.whole(a), self.uniform(Uniform::Zero));
        match self.program.registers[a].dtype {
            // Its bits cannot be read. Each value has a condition of its own, since selects that share one are merged.
            Dtype::F64 => format!("select(f64({zero}), {value}, {zero} != {}u)", a.index() + 1),
            Dtype::U32 => format!("({} + {zero})", self.operand(a)),
            // A second xor would undo the first.
            _ => format!("bitcast<f32>(bitcast<u32>({value}) + {zero})"),
        }
    }

    fn constant(&self, value: Scalar) -> Text {
        if !has_literal(value) {
            let code = format!(
                "bitcast<f32>({:#x}u ^ {})",
                value.cast(Dtype::F32).bits(),
                self.uniform(Uniform::Zero)
            );
            return Text::atom(if value.dtype() == Dtype::F64 { format!("f64({code})") } else { code });
        }
        let code = match value.dtype() {
            Dtype::U32 if value.bits() >= 0xffff && !value.bits().is_power_of_two() => {
                format!("{:#x}u", value.bits())
            }
            Dtype::U32 => format!("{value}u"),
            Dtype::I32 => format!("i32({value})"),
            Dtype::F32 => format!("{:?}f", value.float() as f32),
            Dtype::F64 => format!("{:?}lf", value.float()),
            _ => value.to_string(),
        };
        Text { atom: !code.starts_with('-'), code }
    }

    fn unary(&self, op: Unary, a: Id<Register>) -> Text {
        let prefix = |sign: char| Text::compound(format!("{sign}{}", self.operand(a)));
        let function = match op {
            Unary::Neg => return prefix('-'),
            Unary::Not => {
                return prefix(if self.program.registers[a].dtype == Dtype::Bool { '!' } else { '~' });
            }
            Unary::Abs => "abs",
            Unary::CountOnes => "countOneBits",
            Unary::LeadingZeros => "countLeadingZeros",
            Unary::TrailingZeros => "countTrailingZeros",
            Unary::Floor => "floor",
            Unary::Ceil => "ceil",
            Unary::Trunc => "trunc",
            Unary::Native(Native::Sqrt) => "sqrt",
            Unary::Native(Native::Rsqrt) => "inverseSqrt",
            Unary::Native(Native::Exp) => "exp",
            Unary::Native(Native::Exp2) => "exp2",
            Unary::Native(Native::Ln) => "log",
            Unary::Native(Native::Log2) => "log2",
            Unary::Native(Native::Sin) => "sin",
            Unary::Native(Native::Cos) => "cos",
            Unary::Native(Native::Tanh) => "tanh",
            _ => unreachable!("{op:?} is built from other operations"),
        };
        self.call(function, &[a])
    }

    fn binary(&self, op: Binary, a: Id<Register>, b: Id<Register>) -> Text {
        let dtype = self.program.registers[a].dtype;
        let sign = match op {
            Binary::Min => return self.call("min", &[a, b]),
            Binary::Max => return self.call("max", &[a, b]),
            // `!=` is false for NaN on some drivers.
            Binary::Ne if dtype.is_float() => {
                return Text::compound(format!("!({})", self.binary(Binary::Eq, a, b).code));
            }
            Binary::Add
                if dtype == Dtype::U32
                    && let Expr::Constant(step) = self.program.registers[b].expr
                    && (step.bits() as i32) < 0 =>
            {
                let back = self.constant((step.bits() as u32).wrapping_neg().into());
                return Text::compound(format!("{} - {}", self.operand(a), back.code));
            }
            Binary::Xor if dtype == Dtype::Bool => "!=",
            Binary::Add => "+",
            Binary::Sub => "-",
            Binary::Mul => "*",
            Binary::Div => "/",
            Binary::Rem => "%",
            Binary::And => "&",
            Binary::Or => "|",
            Binary::Xor => "^",
            Binary::Shl => "<<",
            Binary::Shr => ">>",
            Binary::Eq => "==",
            Binary::Ne => "!=",
            Binary::Lt => "<",
            Binary::Le => "<=",
            _ => unreachable!("{op:?} is built from other operations"),
        };
        Text::compound([&self.operand(a), sign, &self.operand(b)].join(" "))
    }
}
