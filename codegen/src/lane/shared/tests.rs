//! Programs of a few accesses, and the order of their accesses and barriers.

use super::*;

const WORD: Element = Element { dtype: Dtype::U32, lanes: 1, atomic: false };

struct Sketch {
    builder: Builder,
    out: Id<Array>,
}

impl Sketch {
    fn thread(&self) -> Reg<'_> {
        self.builder.input(Input::Thread)
    }

    fn array(&self, length: u32) -> Id<Array> {
        self.builder.array("shared", Space::Shared { length }, WORD)
    }

    fn write(&self, array: Id<Array>) {
        self.builder.phase(|| self.builder.store(array, self.thread(), &[self.thread()]));
    }

    fn read(&self, array: Id<Array>) {
        let lanes =
            self.builder.load_lanes(array, self.thread() ^ 1, self.builder.constant(true), Moment::Now);
        self.builder.store(self.out, self.thread(), &lanes);
    }

    fn repeat(&self, body: impl FnOnce(Reg<'_>)) {
        self.builder.repeat("turn", self.builder.input(Input::Workgroup), body);
    }
}

/// `W0` writes slot 0, `R0` reads it, `|` is a barrier, `[..]` a loop and `(..)` a branch.
fn outline(program: &Program, body: &[Instruction]) -> String {
    let word = |instruction: &Instruction| match (instruction, program.access(instruction)) {
        (Instruction::Barrier { .. }, _) => "|".into(),
        (Instruction::Loop { body, .. }, _) => format!("[{}]", outline(program, body)),
        (Instruction::If { body, .. }, _) => format!("({})", outline(program, body)),
        (_, Some((array, touch))) if array.index() > 0 => {
            format!("{}{}", ["R", "W", "A"][touch as usize], array.index() - 1)
        }
        _ => String::new(),
    };
    body.iter().map(word).collect()
}

#[track_caller]
fn check(expected: &str, bytes: u64, draw: impl FnOnce(&Sketch)) {
    let builder = Builder::new(true);
    let out = builder.array("out", Space::Storage { writable: true, pages: 1 }, WORD);
    let sketch = Sketch { builder, out };
    draw(&sketch);
    let program = sketch.builder.finish(32);
    assert_eq!((&*outline(&program, &program.body), program.shared_bytes()), (expected, bytes));
}

#[test]
fn arrays_that_follow_one_another_share_a_slot() {
    check("W0|R0|W0|R0", 4 * 64, |sketch| {
        for array in [sketch.array(32), sketch.array(64)] {
            sketch.write(array);
            sketch.read(array);
        }
    });
}

#[test]
fn arrays_that_live_together_share_a_barrier() {
    check("W1W0|R1R0", 4 * 96, |sketch| {
        let arrays = [sketch.array(32), sketch.array(64)];
        arrays.iter().for_each(|&array| sketch.write(array));
        arrays.iter().for_each(|&array| sketch.read(array));
    });
}

#[test]
fn an_array_from_outside_a_loop_lives_through_all_of_it() {
    check("W0|[R0|W1|R1]", 4 * 64, |sketch| {
        let kept = sketch.array(32);
        sketch.write(kept);
        sketch.repeat(|_| {
            sketch.read(kept);
            let passing = sketch.array(32);
            sketch.write(passing);
            sketch.read(passing);
        });
    });
}

#[test]
fn a_read_in_a_branch_that_some_threads_skip_waits_before_it() {
    check("W0|(R0)", 4 * 32, |sketch| {
        let array = sketch.array(32);
        sketch.write(array);
        sketch.builder.when(sketch.thread().lt(3), || sketch.read(array));
    });
}

#[test]
fn what_is_pending_at_a_break_is_pending_after_the_loop() {
    check("[|W0|R0]|R0", 4 * 32, |sketch| {
        let array = sketch.array(32);
        sketch.repeat(|turn| {
            sketch.write(array);
            sketch.builder.break_if(turn.equals(2));
            sketch.read(array);
        });
        sketch.read(array);
    });
}

#[test]
fn atomics_wait_for_plain_accesses_and_not_for_one_another() {
    check("W0|A0A0|R0", 4 * 32, |sketch| {
        let builder = &sketch.builder;
        let array = builder.array("counts", Space::Shared { length: 32 }, Element::atomic(Dtype::U32));
        sketch.write(array);
        for _ in 0..2 {
            builder.phase(|| builder.atomic(Atomic::Add, array, sketch.thread(), sketch.thread()));
        }
        sketch.read(array);
    });
}

#[test]
fn beside_matrices_each_array_is_whole_vectors() {
    let lengths = [false, true].map(|has_matrix| {
        let builder = Builder::new(true);
        let out = builder.array("out", Space::Storage { writable: true, pages: 1 }, WORD);
        let sketch = Sketch { builder, out };
        let array = sketch.array(5);
        sketch.write(array);
        sketch.read(array);
        if has_matrix {
            sketch.builder.matrix(Matrix { role: MatrixRole::Total, side: 16 }, MatrixOp::Clear);
        }
        sketch.builder.finish(32).arrays[array].space
    });
    assert_eq!(lengths, [5, 8].map(|length| Space::Shared { length }));
}
