//! Removes the registers, variables and uniforms that no write depends on.

use super::*;

pub fn prune(mut program: Program) -> Program {
    let mut pending = Vec::new();
    let mut assigned = vec![Vec::new(); program.variables.len()];
    program.visit(|instruction| match instruction {
        Instruction::Define(register) => {
            if matches!(program.registers[*register].expr, Expr::Atomic { .. } | Expr::UniformLoad(_)) {
                pending.push(*register);
            }
        }
        Instruction::Set(variable, value) => assigned[variable.index()].push(*value),
        _ => pending.extend(instruction.operands(&program)),
    });

    let mut live =
        Live { registers: vec![false; program.registers.len()], variables: vec![false; assigned.len()] };
    let mut uniforms = Vec::new();
    while let Some(register) = pending.pop() {
        if std::mem::replace(&mut live.registers[register.index()], true) {
            continue;
        }
        match program.registers[register].expr {
            Expr::Get(variable) => {
                live.variables[variable.index()] = true;
                pending.append(&mut assigned[variable.index()]);
            }
            Expr::Uniform(uniform) => uniforms.push(uniform),
            Expr::Constant(value) if !has_literal(value) => uniforms.push(Uniform::Zero),
            expr => pending.extend(expr.operands()),
        }
    }

    live.retain(&mut program.body);
    program.uniforms.push((Uniform::Zero, "zero".into()));
    program.uniforms.retain(|(uniform, _)| uniforms.contains(uniform));
    // With the f64 fields first, no field needs padding.
    program.uniforms.sort_by_key(|(uniform, _)| uniform.dtype() != Dtype::F64);
    program
}

struct Live {
    registers: Vec<bool>,
    variables: Vec<bool>,
}

impl Live {
    fn retain(&self, body: &mut Vec<Instruction>) {
        body.retain_mut(|instruction| match instruction {
            Instruction::Define(register) => self.registers[register.index()],
            Instruction::Set(variable, _) => self.variables[variable.index()],
            Instruction::If { body, .. } | Instruction::Loop { body, .. } => {
                self.retain(body);
                !body.is_empty()
            }
            _ => true,
        });
    }
}
