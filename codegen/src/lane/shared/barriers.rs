//! A barrier goes before each instruction that could race with an access since the last one.
//!
//! Only a block that holds a phase is known to run in every thread, so any other counts as one instruction.

use crate::lane::{Expr, Instruction, Program, Space, visit};

const BARRIER: Instruction = Instruction::Barrier { storage: false };

/// By [`Touch`](super::Touch), a bit for each array. Arrays 128 apart share one, which can only add barriers.
#[derive(Clone, Copy, Default, PartialEq)]
struct Touches([u128; 3]);

impl Touches {
    fn union(self, other: Self) -> Self {
        Self([0, 1, 2].map(|touch| self.0[touch] | other.0[touch]))
    }

    /// Reads go with reads, and atomics with atomics.
    fn race_with(self, other: Self) -> bool {
        let ([read, written, updated], [other_read, other_written, other_updated]) = (self.0, other.0);
        let raced = read & (other_written | other_updated)
            | written & (other_read | other_written | other_updated)
            | updated & (other_read | other_written);
        raced != 0
    }
}

/// The accesses that no barrier has followed: where a block ends, and where it leaves its loop.
#[derive(Default)]
struct Pending {
    ending: Touches,
    leaving: Touches,
}

pub fn place(program: &Program, body: &mut Vec<Instruction>) {
    if has_phase(body) {
        Placer(program).block(body, Touches::default());
        flatten(body);
    }
}

fn has_phase(body: &[Instruction]) -> bool {
    body.iter().any(|own| matches!(own, Instruction::Phase(_)) || has_phase(own.body()))
}

fn flatten(body: &mut Vec<Instruction>) {
    for mut instruction in std::mem::take(body) {
        match instruction {
            Instruction::Phase(inside) => body.extend(inside),
            _ => {
                instruction.body_mut().into_iter().for_each(flatten);
                body.push(instruction);
            }
        }
    }
}

struct Placer<'a>(&'a Program);

impl Placer<'_> {
    fn synchronises(&self, instruction: &Instruction) -> bool {
        match *instruction {
            Instruction::Define(register) => matches!(self.0.registers[register].expr, Expr::UniformLoad(_)),
            Instruction::Barrier { storage } => !storage,
            _ => false,
        }
    }

    /// All that `instruction` does to shared memory, with what it encloses.
    fn touches(&self, instruction: &Instruction) -> Touches {
        let mut touches = Touches::default();
        visit(std::slice::from_ref(instruction), &mut |own| {
            if let Some((array, touch)) = self.0.access(own)
                && matches!(self.0.arrays[array].space, Space::Shared { .. })
                && !self.synchronises(own)
            {
                touches.0[touch as usize] |= 1 << (array.index() % 128);
            }
        });
        touches
    }

    /// What `body` may do before its first barrier.
    fn opening(&self, body: &[Instruction]) -> Touches {
        let before = body.iter().take_while(|own| !self.synchronises(own));
        let touches = before
            .map(|own| if has_phase(own.body()) { self.opening(own.body()) } else { self.touches(own) });
        touches.fold(Touches::default(), Touches::union)
    }

    fn block(&self, body: &mut Vec<Instruction>, entering: Touches) -> Pending {
        let (mut pending, mut leaving) = (entering, Touches::default());
        for mut instruction in std::mem::take(body) {
            let holds_phase = has_phase(instruction.body());
            // What must not race with the pending accesses, and what it adds to them.
            let (first, left) = match &mut instruction {
                Instruction::If { body, .. } if holds_phase => {
                    let inside = self.block(body, pending);
                    leaving = leaving.union(inside.leaving);
                    (Touches::default(), inside.ending)
                }
                // A barrier that only the first turn needs stands before the loop.
                Instruction::Loop { body, .. } if holds_phase => {
                    let left = self.turns(body);
                    (self.opening(body), left)
                }
                _ => (self.touches(&instruction), self.touches(&instruction)),
            };
            if pending.race_with(first) {
                body.push(BARRIER);
                pending = Touches::default();
            }
            pending = if self.synchronises(&instruction) { Touches::default() } else { pending.union(left) };
            if leaves_loop(&instruction) && !holds_phase {
                leaving = leaving.union(pending);
            }
            body.push(instruction);
        }
        Pending { ending: pending, leaving }
    }

    /// Makes each turn of a loop safe after the one before, and gives what is pending once the loop is left.
    fn turns(&self, body: &mut Vec<Instruction>) -> Touches {
        let mut entering = Touches::default();
        loop {
            let Pending { ending, leaving } = self.block(body, entering);
            if entering.union(ending) == entering {
                return ending.union(leaving);
            }
            entering = entering.union(ending);
        }
    }
}

fn leaves_loop(instruction: &Instruction) -> bool {
    match instruction {
        Instruction::If { body, .. } | Instruction::Phase(body) => body.iter().any(leaves_loop),
        _ => matches!(instruction, Instruction::BreakIf(_)),
    }
}
