//! Workgroup memory: gives the shared arrays their room, and places the barriers between their uses.
//!
//! The lowering declares an array for each use, and writes it in [phases](Instruction::Phase). It never says where an
//! array lies, and never asks for a barrier.

mod barriers;
mod slots;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::*;
pub use slots::Demand;

/// What an instruction does to an element.
#[derive(Clone, Copy)]
enum Touch {
    Read,
    Write,
    Atomic,
}

/// `program` with one array for each slot, with its barriers, and without phases. `depths` has, by array, how many
/// blocks were open where it was declared: it keeps its contents through the loops inside those.
pub fn allocate(mut program: Program, depths: &[usize]) -> Program {
    if program.arrays.iter().any(|(_, array)| matches!(array.space, Space::Shared { .. })) {
        overlay(&mut program, depths);
    }
    let mut body = std::mem::take(&mut program.body);
    barriers::place(&program, &mut body);
    Program { body, ..program }
}

impl Program {
    /// The access that `instruction` makes itself.
    fn access(&self, instruction: &Instruction) -> Option<(Id<Array>, Touch)> {
        match *instruction {
            Instruction::Store { cell, .. } => Some((cell.array, Touch::Write)),
            Instruction::Matrix(MatrixOp::Store(_, block)) => Some((block.first.array, Touch::Write)),
            Instruction::Matrix(MatrixOp::Load(_, block)) => Some((block.first.array, Touch::Read)),
            Instruction::Define(register) => match self.registers[register].expr {
                Expr::Load { cell: Cell { array, .. }, .. } | Expr::UniformLoad(array) => {
                    Some((array, Touch::Read))
                }
                Expr::Atomic { cell, .. } => Some((cell.array, Touch::Atomic)),
                _ => None,
            },
            _ => None,
        }
    }
}

/// Replaces the shared arrays by their slots. One that is never used gets none.
fn overlay(program: &mut Program, depths: &[usize]) {
    let mut lifetimes = Lifetimes { program, depths, of: vec![None; depths.len()], now: 0 };
    lifetimes.block(&program.body, 0);
    let (mut arrays, mut moved) = (Arena::default(), vec![Id::new(0); depths.len()]);
    let (mut shared, mut demands) = (Vec::new(), Vec::new());
    for ((id, array), lifetime) in program.arrays.iter().zip(lifetimes.of) {
        match (array.space, lifetime) {
            (Space::Shared { length }, Some(lifetime)) => {
                shared.push(id);
                demands.push(Demand { element: array.element, length, lifetime });
            }
            (Space::Shared { .. }, None) => {}
            _ => moved[id.index()] = arrays.push(array.clone()),
        }
    }
    for slot in Demand::slots(&demands) {
        let name = program.arrays[shared[slot[0]]].name.clone();
        let demand @ &Demand { element, length, .. } = &demands[slot[0]];
        // A matrix must begin at a multiple of 16 bytes, but NVIDIA's driver aligns an array only for its element, and
        // lays arrays end to end in an order of its own.
        let length =
            if program.matrices.is_empty() { length } else { demand.bytes() as u32 / element.bytes() };
        let array = arrays.push(Array { name, space: Space::Shared { length }, element });
        slot.iter().for_each(|&user| moved[shared[user].index()] = array);
    }

    program.arrays = arrays;
    for register in program.registers.ids() {
        if let Expr::Load { cell: Cell { array, .. }, .. }
        | Expr::Atomic { cell: Cell { array, .. }, .. }
        | Expr::UniformLoad(array) = &mut program.registers[register].expr
        {
            *array = moved[array.index()];
        }
    }
    move_instructions(&mut program.body, &moved);
}

fn move_instructions(body: &mut [Instruction], moved: &[Id<Array>]) {
    for instruction in body {
        if let Instruction::Store { cell, .. }
        | Instruction::Matrix(
            MatrixOp::Load(_, Block { first: cell, .. }) | MatrixOp::Store(_, Block { first: cell, .. }),
        ) = instruction
        {
            cell.array = moved[cell.array.index()];
        }
        instruction.body_mut().into_iter().for_each(|body| move_instructions(body, moved));
    }
}

/// Time ticks at each instruction that is not in a phase. An array lives from the first to the last instruction that uses
/// it in the block that declared it, each with all that it encloses.
struct Lifetimes<'a> {
    program: &'a Program,
    depths: &'a [usize],
    /// By array.
    of: Vec<Option<Range<u32>>>,
    now: u32,
}

impl Lifetimes<'_> {
    /// Gives the arrays that `body` uses, and that were declared outside it.
    fn block(&mut self, body: &[Instruction], depth: usize) -> Vec<Id<Array>> {
        let mut outer = Vec::new();
        for instruction in body {
            let (start, mut used) = (self.now, Vec::new());
            if let Instruction::If { body, .. } | Instruction::Loop { body, .. } = instruction {
                used = self.block(body, depth + 1);
            } else {
                visit(std::slice::from_ref(instruction), &mut |own| {
                    used.extend(self.program.access(own).map(|(array, _)| array))
                });
            }
            self.now += 1;
            for array in used {
                let lifetime = self.of[array.index()].get_or_insert(start..start);
                *lifetime = lifetime.start.min(start)..self.now;
                if self.depths[array.index()] < depth && !outer.contains(&array) {
                    outer.push(array);
                }
            }
        }
        outer
    }
}
