//! One workgroup's run through a program.

use rustc_hash::FxHashMap;

use super::content::Content;
use super::memory::{Memory, Raced, Visit, Word};
use super::{Hazard, HazardKind};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::lane::{
    Array, Atomic, Cell, Element, Expr, Function, Input, Instruction, Matrix, Program, Register, Space,
};
use crate::plan::Dispatch;
use crate::scalar::{Binary, Scalar, Unary};

/// What a masked load gives. Taken as an address or a count, it is far out of range.
const RUBBISH: u64 = 0xdead_beef_dead_beef;

/// The result of one of a device's own functions, which are a bit short and have no denormals. It divides by one too.
fn rough(exact: Scalar) -> Scalar {
    let is_flushed = exact.dtype() == Dtype::F32 && (exact.float() as f32).is_subnormal();
    Scalar::from_bits(exact.dtype(), exact.bits() & if is_flushed { 1 << 31 } else { !1 })
}

/// A [`Cell`], as one thread finds it.
#[derive(Clone, Copy)]
pub(super) struct Spot {
    pub array: Id<Array>,
    pub page: u32,
    pub index: u32,
}

pub(super) struct Workgroup<'a> {
    dispatch: &'a Dispatch,
    pub program: &'a Program,
    uniforms: &'a [Scalar],
    buffers: &'a mut [Memory],
    status: &'a mut Memory,
    /// By array; empty for those that are bound.
    shared: Vec<Memory>,
    number: u32,
    pub subgroup_size: u32,
    /// By matrix and subgroup, row by row.
    pub matrices: FxHashMap<(Id<Matrix>, u32), Vec<Content>>,
    /// By register, then by lane, then by thread.
    registers: Vec<Vec<Content>>,
    /// By variable, then by thread.
    variables: Vec<Vec<Content>>,
    /// The barriers passed, for shared memory and for storage.
    phases: [u32; 2],
    line: u32,
}

pub fn run(
    dispatch: &Dispatch,
    uniforms: &[Scalar],
    buffers: &mut [Memory],
    status: &mut Memory,
    number: u32,
    subgroup_size: u32,
) -> Result<(), Hazard> {
    let program = &dispatch.shader.program;
    let shared = program.arrays.iter().map(|(_, array)| match array.space {
        Space::Shared { length } => Memory::unwritten((length * array.element.bytes() / 4) as usize),
        Space::Private { length } => {
            Memory::unwritten((program.threads * length * array.element.bytes() / 4) as usize)
        }
        _ => Memory::unwritten(0),
    });
    let variables = program
        .variables
        .iter()
        .map(|(_, variable)| vec![Content::unknown(variable.dtype, 0); program.threads as usize]);
    let mut workgroup = Workgroup {
        dispatch,
        program,
        uniforms,
        buffers,
        status,
        shared: shared.collect(),
        number,
        subgroup_size,
        matrices: FxHashMap::default(),
        registers: vec![Vec::new(); program.registers.len()],
        variables: variables.collect(),
        phases: [0; 2],
        line: 0,
    };
    workgroup.block(&program.body, &(0..program.threads).collect::<Vec<_>>()).map(drop)
}

impl Workgroup<'_> {
    pub fn hazard(&self, thread: u32, kind: HazardKind) -> Hazard {
        Hazard {
            pass: self.dispatch.shader.label.clone(),
            line: self.line,
            workgroup: self.number,
            thread,
            kind,
        }
    }

    fn content(&self, register: Id<Register>, thread: u32) -> Content {
        self.registers[register.index()][thread as usize]
    }

    /// A value that decides an address or a branch.
    fn decisive(&self, register: Id<Register>, thread: u32) -> Result<u32, Hazard> {
        let known = self
            .content(register, thread)
            .known()
            .map_err(|read_at| self.hazard(thread, HazardKind::Uninitialised { read_at }));
        Ok(known?.bits() as u32)
    }

    pub fn spot(&self, Cell { array, page, index }: Cell, thread: u32) -> Result<Spot, Hazard> {
        Ok(Spot { array, page: self.decisive(page, thread)?, index: self.decisive(index, thread)? })
    }

    fn those_with(
        &self,
        active: &[u32],
        register: Id<Register>,
        test: impl Fn(u32) -> bool,
    ) -> Result<Vec<u32>, Hazard> {
        let chosen =
            active.iter().map(|&thread| Ok(test(self.decisive(register, thread)?).then_some(thread)));
        chosen.filter_map(Result::transpose).collect()
    }

    /// A branch that only computes is like a select: where its condition is unknown, so is what it sets. Gives the threads
    /// that are left to take it or not.
    fn set_aside_undecided(
        &mut self,
        active: &[u32],
        condition: Id<Register>,
        body: &[Instruction],
    ) -> Vec<u32> {
        let (program, mut decided, mut assigned) = (self.program, active.to_vec(), Vec::new());
        let is_undecided = |thread: &mut u32| self.content(condition, *thread).known().is_err();
        let undecided = Vec::from_iter(decided.extract_if(.., is_undecided));
        let mut only_computes = true;
        crate::lane::visit(if undecided.is_empty() { &[] } else { body }, &mut |instruction| {
            match *instruction {
                Instruction::Set(variable, _) => assigned.push(variable),
                Instruction::Define(own) => {
                    let expr = program.registers[own].expr;
                    only_computes &= expr.is_arithmetic() || matches!(expr, Expr::Get(_) | Expr::Constant(_));
                }
                Instruction::If { .. } => {}
                _ => only_computes = false,
            }
        });
        for (&variable, &thread) in
            assigned.iter().flat_map(|own| undecided.iter().map(move |thread| (own, thread)))
        {
            let read_at = self.content(condition, thread).read_at;
            self.variables[variable.index()][thread as usize] =
                Content::unknown(program.variables[variable].dtype, read_at);
        }
        if only_computes { decided } else { active.to_vec() }
    }

    pub fn all_together(&self, active: &[u32]) -> Result<(), Hazard> {
        if active.len() == self.program.threads as usize {
            return Ok(());
        }
        match (0..self.program.threads).find(|thread| active.binary_search(thread).is_err()) {
            Some(absent) => Err(self.hazard(absent, HazardKind::Divergent)),
            None => Ok(()),
        }
    }

    /// Runs `body` in the `active` threads, which are in order. Gives those that left it early.
    fn block(&mut self, body: &[Instruction], entering: &[u32]) -> Result<Vec<u32>, Hazard> {
        let (mut staying, mut gone) = (entering.to_vec(), Vec::new());
        for instruction in body {
            let (active, before) = (&staying[..], gone.len());
            if active.is_empty() {
                break;
            }
            match instruction {
                Instruction::Define(register) => self.define(*register, active)?,
                Instruction::Set(variable, value) => active.iter().for_each(|&thread| {
                    self.variables[variable.index()][thread as usize] = self.content(*value, thread)
                }),
                Instruction::Store { cell, values, line } => {
                    self.line = *line;
                    for &thread in active {
                        for (lane, &value) in (0..).zip(values) {
                            self.write(self.spot(*cell, thread)?, lane, thread, self.content(value, thread))?;
                        }
                    }
                }
                Instruction::Matrix(op) => self.on_matrices(*op, active)?,
                Instruction::Phase(_) => unreachable!("barriers have replaced the phases"),
                Instruction::Barrier { storage } => {
                    self.all_together(active)?;
                    self.phases[usize::from(*storage)] += 1;
                }
                Instruction::If { condition, body } => {
                    let decided = self.set_aside_undecided(active, *condition, body);
                    gone.extend(
                        self.block(body, &self.those_with(&decided, *condition, |holds| holds != 0)?)?,
                    )
                }
                Instruction::Loop { counter, count, body } => {
                    let mut turning = active.to_vec();
                    for turn in 0.. {
                        turning = self.those_with(&turning, *count, |count| turn < count)?;
                        if turning.is_empty() {
                            break;
                        }
                        self.registers[counter.index()] =
                            vec![Scalar::from(turn).into(); self.program.threads as usize];
                        let left = self.block(body, &turning)?;
                        turning.retain(|thread| !left.contains(thread));
                    }
                }
                Instruction::BreakIf(condition) => {
                    gone.extend(self.those_with(active, *condition, |holds| holds != 0)?)
                }
                Instruction::ReturnIf(condition) => {
                    gone.extend(self.those_with(active, *condition, |holds| holds != 0)?);
                    if !gone.is_empty() {
                        self.all_together(&gone)?;
                    }
                }
            }
            if gone.len() > before {
                staying.retain(|thread| !gone[before..].contains(thread));
            }
        }
        Ok(gone)
    }

    fn define(&mut self, id: Id<Register>, active: &[u32]) -> Result<(), Hazard> {
        let Register { expr, dtype, line, .. } = self.program.registers[id];
        let threads = self.program.threads;
        self.line = line;
        if let Expr::Call(function, _) = expr {
            return self.call(id, &self.program.functions[function], active);
        }
        let lanes = if let Expr::Load { cell, .. } = expr {
            self.program.arrays[cell.array].element.lanes
        } else {
            1
        };
        let is_uniform_load = matches!(expr, Expr::UniformLoad(_));
        if is_uniform_load {
            self.block(&[Instruction::Barrier { storage: false }], active)?;
        }
        let mut contents = std::mem::take(&mut self.registers[id.index()]);
        contents.resize((threads * lanes) as usize, Content::unknown(dtype, line));
        for (lane, &thread) in (0..lanes).flat_map(|lane| active.iter().map(move |thread| (lane, thread))) {
            contents[(lane * threads + thread) as usize] =
                self.evaluate(expr, dtype, thread, lane, active)?;
        }
        self.registers[id.index()] = contents;
        self.phases[0] += u32::from(is_uniform_load);
        Ok(())
    }

    /// A function may branch on its arguments, so a thread with an unknown one stays out, and gets an unknown result.
    fn call(&mut self, id: Id<Register>, function: &Function, active: &[u32]) -> Result<(), Hazard> {
        let Register { expr, dtype, line, .. } = self.program.registers[id];
        let mut results = vec![Content::unknown(dtype, line); self.program.threads as usize];
        let mut entering = Vec::new();
        for &thread in active {
            match expr.operands().find_map(|argument| self.content(argument, thread).known().err()) {
                Some(read_at) => results[thread as usize].read_at = read_at,
                None => entering.push(thread),
            }
        }
        for (parameter, argument) in function.parameters.iter().zip(expr.operands()) {
            self.registers[parameter.index()] = self.registers[argument.index()].clone();
        }
        self.block(&function.body, &entering)?;
        entering
            .into_iter()
            .for_each(|thread| results[thread as usize] = self.content(function.result, thread));
        self.registers[id.index()] = results;
        Ok(())
    }

    fn evaluate(
        &mut self,
        expr: Expr,
        dtype: Dtype,
        thread: u32,
        lane: u32,
        active: &[u32],
    ) -> Result<Content, Hazard> {
        let (get, first_lane) =
            (|register| self.content(register, thread), thread - thread % self.subgroup_size);
        let unknown = |read_at| Content::unknown(dtype, read_at);
        Ok(match expr {
            Expr::Constant(value) => value.into(),
            Expr::Input(Input::Workgroup) => Scalar::from(self.number).into(),
            Expr::Input(_) => Scalar::from(thread).into(),
            Expr::Uniform(uniform) => Content::from(
                self.uniforms[self
                    .program
                    .uniforms
                    .iter()
                    .position(|(own, _)| *own == uniform)
                    .expect("a uniform in use is declared")],
            ),
            Expr::Unary(op @ Unary::Native(_), a) => get(a).mixed(|a| rough(a.unary(op))),
            Expr::Unary(op, a) => get(a).mixed(|a| a.unary(op)),
            Expr::Binary(Binary::Div, a, b) if dtype == Dtype::F32 => {
                let reciprocal = get(b).mixed(|b| rough(Scalar::from_float(dtype, b.float().recip())));
                get(a).binary(Binary::Mul, reciprocal)
            }
            Expr::Binary(op @ (Binary::Min | Binary::Max), a, b)
                if dtype == Dtype::F32 && [a, b].iter().all(|&own| get(own).value.float() == 0.0) =>
            {
                get(a).binary(if op == Binary::Min { Binary::Minimum } else { Binary::Maximum }, get(b))
            }
            Expr::Fma([a, b, c]) => (|| Ok(get(a).known()?.mul_add(get(b).known()?, get(c).known()?)))()
                .map_or_else(unknown, Content::from),
            Expr::Opaque(a) => get(a),
            Expr::Binary(op, a, b) => get(a).binary(op, get(b)),
            Expr::Select { condition, then, otherwise } => get(condition)
                .known()
                .map_or_else(unknown, |holds| get(if holds.bits() == 1 { then } else { otherwise })),
            Expr::Convert(a) => get(a).cast(dtype),
            Expr::Bitcast(a) => get(a).bitcast(dtype),
            Expr::UnpackHalf(a, half) => {
                get(a).binary(Binary::Shr, Scalar::from(16 * half).into()).bitcast(Dtype::F16).cast(dtype)
            }
            Expr::PackHalves(low, high) => {
                let half = |register| get(register).cast(Dtype::F16).bitcast(dtype);
                let shifted = |high| half(high).binary(Binary::Shl, Scalar::from(16).into());
                high.map_or(half(low), |high| half(low).binary(Binary::Or, shifted(high)))
            }
            Expr::Lane(vector, lane) => {
                self.registers[vector.index()][(lane * self.program.threads + thread) as usize]
            }
            Expr::Get(variable) => self.variables[variable.index()][thread as usize],
            Expr::Load { cell, mask } => match get(mask).known() {
                Ok(mask) if mask.bits() == 0 => Scalar::from_bits(dtype, RUBBISH).into(),
                // Under an unknown mask the load may happen, so it must be safe, and its result is unknown.
                mask => {
                    let loaded = self.read(self.spot(cell, thread)?, lane, thread)?;
                    mask.map_or_else(unknown, |_| loaded)
                }
            },
            Expr::UniformLoad(array) => self.read(Spot { array, page: 0, index: 0 }, 0, thread)?,
            Expr::Shuffle { flip, .. }
                if flip >= self.subgroup_size || active.binary_search(&(thread ^ flip)).is_err() =>
            {
                return Err(self.hazard(thread, HazardKind::Divergent));
            }
            Expr::Shuffle { value, flip } => self.content(value, thread ^ flip),
            Expr::FromLane { value, lane } => {
                self.all_together(active)?;
                // Any lane can be read, so an unknown one only makes the result unknown.
                get(lane).known().map_or_else(unknown, |lane| {
                    self.content(value, first_lane + lane.bits() as u32 % self.subgroup_size)
                })
            }
            Expr::Ballot(condition) => {
                self.all_together(active)?;
                let votes = (0..self.subgroup_size.min(32)).map(|lane| {
                    Ok((self.content(condition, first_lane + lane).known()?.bits() as u32) << lane)
                });
                votes.sum::<Result<u32, u32>>().map_or_else(unknown, |votes| Scalar::from(votes).into())
            }
            Expr::Atomic { op, cell, value } => {
                let (spot, value) = (self.spot(cell, thread)?, get(value));
                let op = match op {
                    Atomic::Add => Binary::Add,
                    Atomic::Min => Binary::Min,
                    Atomic::Max => Binary::Max,
                    Atomic::And => Binary::And,
                    Atomic::Or => Binary::Or,
                };
                let old = self.read(spot, 0, thread)?;
                self.write(spot, 0, thread, old.binary(op, value))?;
                old
            }
            Expr::Counter | Expr::Parameter | Expr::Call(..) => {
                unreachable!("a loop or a function defines it")
            }
        })
    }

    /// Runs `touch` on the memory of `array` for each word of one lane of an element.
    fn visit(
        &mut self,
        Spot { array: id, page, index }: Spot,
        lane: u32,
        thread: u32,
        mut touch: impl FnMut(&mut Memory, usize, u32, Visit) -> Result<(), Raced>,
    ) -> Result<(), Hazard> {
        let Array { name, space, element } = &self.program.arrays[id];
        let (memory, start, words) = match space {
            // The bindings are the first arrays.
            Space::Storage { pages, .. } if page >= *pages => {
                return Err(self.hazard(
                    thread,
                    HazardKind::OutOfRange { array: format!("{name}, page {page}"), index, length: 0 },
                ));
            }
            Space::Storage { .. } => {
                let earlier = self.program.arrays.iter().take(id.index()).map(|(_, array)| array.pages());
                let range = self.dispatch.ranges[(earlier.sum::<u32>() + page) as usize];
                (&mut self.buffers[range.buffer], range.start.0 as usize / 4, Some(range.size.0 as usize / 4))
            }
            Space::Status => (&mut *self.status, 0, None),
            Space::Shared { .. } => (&mut self.shared[id.index()], 0, None),
            Space::Private { length } => {
                let words = (length * element.bytes() / 4) as usize;
                (&mut self.shared[id.index()], thread as usize * words, Some(words))
            }
        };
        let (element_words, lane_words) = (element.bytes() as usize / 4, element.dtype.size().div_ceil(4));
        let length = words.unwrap_or(memory.len()) / element_words;
        if index as usize >= length {
            return Err(self.hazard(thread, HazardKind::OutOfRange { array: name.clone(), index, length }));
        }
        let phase = self.phases[usize::from(!matches!(space, Space::Shared { .. }))];
        let visit = Visit { workgroup: self.number, thread, phase, atomic: element.atomic, line: self.line };
        let first = start + index as usize * element_words + (lane * lane_words) as usize;
        let touched = (0..lane_words).try_for_each(|half| touch(memory, first + half as usize, half, visit));
        touched.map_err(|Raced(other_line)| {
            self.hazard(thread, HazardKind::Race { array: name.clone(), index, other_line })
        })
    }

    pub fn read(&mut self, spot: Spot, lane: u32, thread: u32) -> Result<Content, Hazard> {
        let (mut bits, mut unknown) = (0, 0);
        self.visit(spot, lane, thread, |memory, word, half, visit| {
            let word = memory.read(word, visit)?;
            bits |= u64::from(word.bits) << (32 * half);
            unknown |= u64::from(word.unknown) << (32 * half);
            Ok(())
        })?;
        let element = self.program.arrays[spot.array].element;
        let value =
            Scalar::from_bits(if element == Element::HALVES { Dtype::U32 } else { element.dtype }, bits);
        Ok(Content { value, unknown, read_at: self.line })
    }

    pub fn write(&mut self, spot: Spot, lane: u32, thread: u32, content: Content) -> Result<(), Hazard> {
        let mut is_visible = false;
        self.visit(spot, lane, thread, |memory, word, half, visit| {
            is_visible = memory.is_visible;
            let [bits, unknown] =
                [content.value.bits(), content.unknown].map(|bits| (bits >> (32 * half)) as u32);
            memory.write(word, Word { bits, unknown }, visit)
        })?;
        match content.known() {
            Err(read_at) if is_visible => Err(self.hazard(thread, HazardKind::Uninitialised { read_at })),
            _ => Ok(()),
        }
    }
}
