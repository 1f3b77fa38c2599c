//! Lane IR: the program of one thread. This file is its specification.
//!
//! Registers hold a bool, u32, i32, f32 or f64, and are assigned once. Every thread of a workgroup reaches each
//! [`Instruction::Barrier`], subgroup operation and [`Expr::UniformLoad`] together, except that whole subgroups may
//! leave out an [`Expr::Shuffle`].
//!
//! A driver may fuse a float product into a sum. The builder keeps it from any other rewrite, in [`guard`].

mod bits;
mod branches;
mod builder;
mod guard;
mod matrix;
mod print;
mod prune;
mod reg;
mod shared;
mod simplify;
mod uniform;

use smallvec::{SmallVec, smallvec};

use crate::arena::{Arena, Id};
use crate::dtype::Dtype;
use crate::scalar::{Binary, Scalar, Unary};
pub use builder::{At, Builder, Moment};
pub use matrix::{Block, Matrix, MatrixOp, MatrixRole};
pub use reg::Reg;
pub use shared::Demand;
pub use uniform::{Half, Uniform};

/// A compute shader.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub threads: u32,
    pub arrays: Arena<Array>,
    /// The fields of the uniform buffer, with their names, in order. Each is a u32, or an f64.
    pub uniforms: Vec<(Uniform, String)>,
    pub variables: Arena<Variable>,
    pub matrices: Arena<Matrix>,
    pub registers: Arena<Register>,
    /// Each after those that it calls.
    pub functions: Arena<Function>,
    pub body: Vec<Instruction>,
}

/// Arithmetic that is written once. It has registers and variables of its own, and touches no memory.
#[derive(Clone, Debug)]
pub struct Function {
    pub name: &'static str,
    /// [`Expr::Parameter`]s.
    pub parameters: Vec<Id<Register>>,
    pub body: Vec<Instruction>,
    pub result: Id<Register>,
}

/// Memory that threads address.
#[derive(Clone, Debug)]
pub struct Array {
    pub name: String,
    pub space: Space,
    pub element: Element,
}

impl Array {
    pub fn pages(&self) -> u32 {
        if let Space::Storage { pages, .. } = self.space { pages } else { 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// The bindings of group 0, in order, one for each page.
    Storage {
        writable: bool,
        pages: u32,
    },
    Status,
    /// Not initialised.
    Shared {
        length: u32,
    },
    /// Each thread has its own. Not initialised.
    Private {
        length: u32,
    },
}

/// What one index of an [`Array`] addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Element {
    pub dtype: Dtype,
    /// 1, 2 or 4.
    pub lanes: u32,
    pub atomic: bool,
}

impl Element {
    /// What the operands of matrices lie in. It is stored as two words.
    pub const HALVES: Self = Self { dtype: Dtype::F16, lanes: 4, atomic: false };

    pub const fn atomic(dtype: Dtype) -> Self {
        Self { dtype, lanes: 1, atomic: true }
    }

    pub const fn bytes(self) -> u32 {
        self.dtype.size() * self.lanes
    }
}

/// One element of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cell {
    pub array: Id<Array>,
    pub page: Id<Register>,
    pub index: Id<Register>,
}

/// A thread's own mutable value. It is set before it is read.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub dtype: Dtype,
}

#[derive(Clone, Debug)]
pub struct Register {
    pub expr: Expr,
    pub dtype: Dtype,
    pub name: Option<String>,
    /// The line of the kernel's source that it serves.
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    Constant(Scalar),
    Input(Input),
    Uniform(Uniform),
    /// Only what WGSL has: no `IsNan`, and of the inexact float functions the `Native` ones: on f64, the roots.
    Unary(Unary, Id<Register>),
    /// Only what WGSL has: no `Minimum` or `Maximum`, no integer divisor of zero, no shift past 31.
    /// A float quotient is the device's own.
    Binary(Binary, Id<Register>, Id<Register>),
    /// A float product and a sum, which round once where [`Builder::fuses`] holds.
    Fma([Id<Register>; 3]),
    /// The same float or u32, of which a shader compiler knows nothing.
    Opaque(Id<Register>),
    Call(Id<Function>, [Option<Id<Register>>; 3]),
    Parameter,
    Select {
        condition: Id<Register>,
        then: Id<Register>,
        otherwise: Id<Register>,
    },
    /// To the register's type. A float that does not fit an integer type gives an unspecified value.
    Convert(Id<Register>),
    Bitcast(Id<Register>),
    /// The f16 in the low (0) or high (1) half of a u32, as an f32.
    UnpackHalf(Id<Register>, u32),
    /// One or two f32s as the f16s in a u32, the first lowest. Only where [`Builder::has_exact_floats`].
    PackHalves(Id<Register>, Option<Id<Register>>),
    /// An element, which may be a vector. Where the mask is false, nothing is addressed and the value is unspecified.
    Load {
        cell: Cell,
        mask: Id<Register>,
    },
    /// One lane of a loaded vector.
    Lane(Id<Register>, u32),
    /// A barrier, a load of element 0 that is known to agree across the workgroup, and another barrier.
    UniformLoad(Id<Array>),
    /// The value in the thread whose number differs from this one's in the bits `flip`, within the subgroup.
    Shuffle {
        value: Id<Register>,
        flip: u32,
    },
    /// The value in this lane of the subgroup.
    FromLane {
        value: Id<Register>,
        lane: Id<Register>,
    },
    /// A bit for each of the subgroup's first 32 threads, set where the condition holds.
    Ballot(Id<Register>),
    /// Updates an element and gives its old value.
    Atomic {
        op: Atomic,
        cell: Cell,
        value: Id<Register>,
    },
    Get(Id<Variable>),
    /// Counts the turns of an [`Instruction::Loop`].
    Counter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// The thread's number in its workgroup.
    Thread,
    /// A numbering in which each subgroup's threads follow one another, for programs that shuffle.
    ThreadBySubgroup,
    /// The workgroup's number, x fastest.
    Workgroup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    Add,
    Min,
    Max,
    And,
    Or,
}

#[derive(Clone, Debug)]
pub enum Instruction {
    Define(Id<Register>),
    Set(Id<Variable>, Id<Register>),
    /// `values` has one register for each lane of the element.
    Store {
        cell: Cell,
        values: Vec<Id<Register>>,
        line: u32,
    },
    Matrix(MatrixOp),
    /// Every thread comes here, and no two of them race in shared memory inside. It is no scope, and holds no other.
    /// All writes to shared memory are in one until [`shared`] has placed the barriers. Then there is none.
    Phase(Vec<Instruction>),
    /// Orders the workgroup's accesses to shared memory, or to storage.
    Barrier {
        storage: bool,
    },
    If {
        condition: Id<Register>,
        body: Vec<Instruction>,
    },
    Loop {
        counter: Id<Register>,
        count: Id<Register>,
        body: Vec<Instruction>,
    },
    /// Ends the whole workgroup, whose threads agree on the condition.
    ReturnIf(Id<Register>),
    /// Ends the innermost loop, in the threads where the condition holds.
    BreakIf(Id<Register>),
}

/// Whether a shader can be trusted with `value` as a literal. WGSL has none for NaN or an infinity, and drivers that
/// can see one, or a zero, fold it as if it were ordinary. Those are put together with [`Uniform::Zero`].
pub fn has_literal(value: Scalar) -> bool {
    match value.dtype() {
        Dtype::F32 => (value.float() as f32).is_normal(),
        Dtype::F64 => value.float().is_finite() && value.float() != 0.0,
        _ => true,
    }
}

impl Expr {
    /// Whether it is computed from its operands and nothing else.
    pub fn is_arithmetic(self) -> bool {
        use Expr::*;
        matches!(
            self,
            Unary(..)
                | Binary(..)
                | Fma(_)
                | Opaque(_)
                | Call(..)
                | Select { .. }
                | Convert(_)
                | Bitcast(_)
                | UnpackHalf(..)
                | PackHalves(..)
        )
    }

    pub fn operands(self) -> impl Iterator<Item = Id<Register>> {
        let operands = match self {
            Self::Unary(_, a)
            | Self::Convert(a)
            | Self::Bitcast(a)
            | Self::UnpackHalf(a, _)
            | Self::Opaque(a)
            | Self::Lane(a, _) => [Some(a), None, None],
            Self::Shuffle { value, .. } | Self::Ballot(value) => [Some(value), None, None],
            Self::Binary(_, a, b) | Self::FromLane { value: a, lane: b } => [Some(a), Some(b), None],
            Self::Load { cell, mask: a } | Self::Atomic { cell, value: a, .. } => {
                [Some(cell.page), Some(cell.index), Some(a)]
            }
            Self::Select { condition, then, otherwise } => [Some(condition), Some(then), Some(otherwise)],
            Self::PackHalves(low, high) => [Some(low), high, None],
            Self::Fma(operands) => operands.map(Some),
            Self::Call(_, arguments) => arguments,
            _ => [None; 3],
        };
        operands.into_iter().flatten()
    }
}

impl Instruction {
    /// The registers that this instruction reads itself, leaving out its body.
    pub fn operands(&self, program: &Program) -> SmallVec<[Id<Register>; 6]> {
        match self {
            Self::Define(register) => program.registers[*register].expr.operands().collect(),
            Self::Store { cell, values, .. } => {
                values.iter().copied().chain([cell.page, cell.index]).collect()
            }
            Self::Set(_, a)
            | Self::If { condition: a, .. }
            | Self::Loop { count: a, .. }
            | Self::ReturnIf(a)
            | Self::BreakIf(a) => {
                smallvec![*a]
            }
            Self::Matrix(op) => op.cell().iter().flat_map(|cell| [cell.page, cell.index]).collect(),
            Self::Phase(_) | Self::Barrier { .. } => SmallVec::new(),
        }
    }

    pub fn body(&self) -> &[Instruction] {
        match self {
            Self::If { body, .. } | Self::Loop { body, .. } | Self::Phase(body) => body,
            _ => &[],
        }
    }

    fn body_mut(&mut self) -> Option<&mut Vec<Instruction>> {
        match self {
            Self::If { body, .. } | Self::Loop { body, .. } | Self::Phase(body) => Some(body),
            _ => None,
        }
    }
}

/// Visits every instruction of `body`, outer ones first.
pub fn visit(body: &[Instruction], visitor: &mut impl FnMut(&Instruction)) {
    for instruction in body {
        visitor(instruction);
        visit(instruction.body(), visitor);
    }
}

impl Program {
    /// Visits every instruction, outer ones first, and then those of the functions.
    pub fn visit(&self, mut visitor: impl FnMut(&Instruction)) {
        visit(&self.body, &mut visitor);
        self.functions.iter().for_each(|(_, function)| visit(&function.body, &mut visitor));
    }

    /// Whether the program defines a register for which `test` holds.
    pub fn defines(&self, test: impl Fn(&Register) -> bool) -> bool {
        let mut found = false;
        self.visit(|instruction| {
            found |= matches!(instruction, Instruction::Define(id) if test(&self.registers[*id]))
        });
        found
    }

    pub fn uses_f64(&self) -> bool {
        self.arrays.iter().any(|(_, array)| array.element.dtype == Dtype::F64)
            || self.defines(|register| register.dtype == Dtype::F64)
    }

    /// The workgroup memory that it takes.
    pub fn shared_bytes(&self) -> u64 {
        let bytes = self.arrays.iter().map(|(_, &Array { space, element, .. })| match space {
            Space::Shared { length } => Demand { element, length, lifetime: 0..1 }.bytes(),
            _ => 0,
        });
        bytes.sum()
    }
}
