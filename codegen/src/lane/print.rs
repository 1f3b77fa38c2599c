//! Lane IR as text, an instruction to a line. Constants stand in place, and a register is its name and its number.

use std::fmt::{self, Formatter};

use super::{Block, Cell, Expr, Instruction, MatrixOp, Program, Register};
use crate::arena::Id;

impl fmt::Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (_, array) in self.arrays.iter() {
            let atomic = if array.element.atomic { "atomic " } else { "" };
            let (dtype, lanes) = (array.element.dtype, array.element.lanes);
            writeln!(f, "array {}: {atomic}{dtype} x {lanes} in {:?}", array.name, array.space)?;
        }
        for (_, function) in self.functions.iter() {
            writeln!(f, "fn {}({}) {{", function.name, self.list(function.parameters.iter().copied()))?;
            self.block(f, &function.body, 1)?;
            writeln!(f, "    {}\n}}", self.register(function.result))?;
        }
        writeln!(f, "threads {} {{", self.threads)?;
        self.block(f, &self.body, 1)?;
        writeln!(f, "}}")
    }
}

impl Program {
    fn register(&self, register: Id<Register>) -> String {
        match &self.registers[register] {
            Register { expr: Expr::Constant(scalar), .. } => scalar.to_string(),
            Register { expr: Expr::Input(input), .. } => format!("{input:?}"),
            Register { expr: Expr::Uniform(uniform), .. }
                if let Some((_, name)) = self.uniforms.iter().find(|own| own.0 == *uniform) =>
            {
                format!("uniforms.{name}")
            }
            Register { name, .. } => format!("{}{register:?}", name.as_deref().unwrap_or_default()),
        }
    }

    fn list(&self, registers: impl IntoIterator<Item = Id<Register>>) -> String {
        registers.into_iter().map(|register| self.register(register)).collect::<Vec<_>>().join(", ")
    }

    fn cell(&self, Cell { array, page, index }: Cell) -> String {
        let array = &self.arrays[array];
        format!(
            "{}[{}]",
            array.name,
            self.list((array.pages() > 1).then_some(page).into_iter().chain([index]))
        )
    }

    fn expression(&self, register: Id<Register>) -> String {
        let expr = self.registers[register].expr;
        let operation = match expr {
            Expr::Constant(_) | Expr::Input(_) | Expr::Uniform(_) => return self.register(register),
            Expr::Binary(op, a, b) if let Some(symbol) = op.symbol() => {
                return format!("{} {symbol} {}", self.register(a), self.register(b));
            }
            Expr::Load { cell, mask } => return format!("{} if {}", self.cell(cell), self.register(mask)),
            Expr::Atomic { op, cell, value } => {
                return format!("atomic {op:?}({}, {})", self.cell(cell), self.register(value));
            }
            Expr::Get(variable) => return format!("{}{variable:?}", self.variables[variable].name),
            Expr::UniformLoad(array) => return format!("UniformLoad({})", self.arrays[array].name),
            Expr::Unary(op, _) => format!("{op:?}"),
            Expr::Binary(op, ..) => format!("{op:?}"),
            Expr::Call(function, _) => self.functions[function].name.into(),
            Expr::Lane(_, lane) => format!("Lane{lane}"),
            Expr::UnpackHalf(_, half) => format!("UnpackHalf{half}"),
            Expr::Shuffle { flip, .. } => format!("Shuffle{flip}"),
            // The rest are no more than their name and their operands.
            _ => format!("{expr:?}").chars().take_while(char::is_ascii_alphabetic).collect(),
        };
        format!("{operation}({})", self.list(expr.operands()))
    }

    fn on_matrices(&self, op: MatrixOp) -> String {
        let place = |Block { first, pitch, is_row_major }| {
            format!(
                "{} {pitch} apart from {}",
                if is_row_major { "rows" } else { "columns" },
                self.cell(first)
            )
        };
        match op {
            MatrixOp::Clear(matrix) => format!("matrix{matrix:?} = 0"),
            MatrixOp::Load(matrix, block) => format!("matrix{matrix:?} = {}", place(block)),
            MatrixOp::MultiplyAdd { total, left, right } => {
                format!("matrix{total:?} += matrix{left:?} * matrix{right:?}")
            }
            MatrixOp::Store(matrix, block) => format!("{} = matrix{matrix:?}", place(block)),
        }
    }

    fn block(&self, f: &mut Formatter<'_>, body: &[Instruction], depth: usize) -> fmt::Result {
        let indent = "    ".repeat(depth);
        for instruction in body {
            let operands = self.list(instruction.operands(self));
            let text = match instruction {
                Instruction::Define(id) => {
                    format!(
                        "{}: {} = {}",
                        self.register(*id),
                        self.registers[*id].dtype,
                        self.expression(*id)
                    )
                }
                Instruction::Set(variable, _) => {
                    format!("set {}{variable:?} = {operands}", self.variables[*variable].name)
                }
                Instruction::Store { cell, values, .. } => {
                    format!("{} = {}", self.cell(*cell), self.list(values.iter().copied()))
                }
                Instruction::Barrier { storage } => {
                    format!("barrier {}", if *storage { "storage" } else { "shared" })
                }
                Instruction::Phase(_) => "phase {".into(),
                Instruction::If { .. } => format!("if {operands} {{"),
                Instruction::Loop { counter, .. } => {
                    format!("for {} in 0..{operands} {{", self.register(*counter))
                }
                Instruction::Matrix(op) => self.on_matrices(*op),
                Instruction::ReturnIf(_) => format!("return if {operands}"),
                Instruction::BreakIf(_) => format!("break if {operands}"),
            };
            writeln!(f, "{indent}{text}")?;
            if text.ends_with('{') {
                self.block(f, instruction.body(), depth + 1)?;
                writeln!(f, "{indent}}}")?;
            }
        }
        Ok(())
    }
}
