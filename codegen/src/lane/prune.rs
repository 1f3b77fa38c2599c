//! Removes the registers, variables and uniforms that no write depends on. A function that is not called is left empty.

use super::*;

pub fn prune(mut program: Program) -> Program {
    let mut assigned = vec![Vec::new(); program.variables.len()];
    let mut pending = roots(&program, &program.body, &mut assigned);
    let mut called = vec![false; program.functions.len()];
    let mut live =
        Live { registers: vec![false; program.registers.len()], variables: vec![false; assigned.len()] };
    let mut uniforms = Vec::new();
    while let Some(register) = pending.pop() {
        if std::mem::replace(&mut live.registers[register.index()], true) {
            continue;
        }
        let expr = program.registers[register].expr;
        pending.extend(expr.operands());
        match expr {
            Expr::Call(id, _) if !std::mem::replace(&mut called[id.index()], true) => {
                let function = &program.functions[id];
                pending.extend(roots(&program, &function.body, &mut assigned));
                pending.push(function.result);
            }
            Expr::Get(variable) => {
                live.variables[variable.index()] = true;
                pending.append(&mut assigned[variable.index()]);
            }
            Expr::Uniform(uniform) => uniforms.push(uniform),
            Expr::Constant(value) if !has_literal(value) => uniforms.push(Uniform::Zero),
            Expr::Opaque(_) => uniforms.push(Uniform::Zero),
            _ => {}
        }
    }

    live.retain(&mut program.body);
    program.functions.ids().for_each(|id| live.retain(&mut program.functions[id].body));
    program.uniforms.push((Uniform::Zero, "zero".into()));
    program.uniforms.retain(|(uniform, _)| uniforms.contains(uniform));
    // With the f64 fields first, no field needs padding.
    program.uniforms.sort_by_key(|(uniform, _)| uniform.dtype() != Dtype::F64);
    program
}

/// The registers that `body` needs whatever else is used. Notes what it assigns to each variable.
fn roots(program: &Program, body: &[Instruction], assigned: &mut [Vec<Id<Register>>]) -> Vec<Id<Register>> {
    let mut roots = Vec::new();
    visit(body, &mut |instruction| match instruction {
        Instruction::Define(register) => {
            if matches!(program.registers[*register].expr, Expr::Atomic { .. } | Expr::UniformLoad(_)) {
                roots.push(*register);
            }
        }
        Instruction::Set(variable, value) => assigned[variable.index()].push(*value),
        _ => roots.extend(instruction.operands(program)),
    });
    roots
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
            Instruction::If { body, .. } | Instruction::Loop { body, .. } | Instruction::Phase(body) => {
                self.retain(body);
                !body.is_empty()
            }
            _ => true,
        });
    }
}
