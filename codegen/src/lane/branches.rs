//! Puts costly arithmetic that matters only under one of the kernel's own conditions in a branch on it.
//!
//! Lowering computes both sides of an `if` and selects, which keeps a thread's loads side by side. Those stay where
//! they are. What moves is arithmetic whose every use is on one side of a select, or inside a branch.

use rustc_hash::{FxHashMap, FxHashSet};

use super::*;

/// The operations that are worth a branch: work that a subgroup may skip, against points that no longer overlap.
const WORTH_A_BRANCH: u32 = 64;
/// The most conditions that are kept for one register.
const MOST_CONDITIONS: usize = 8;

/// A bool, and the value that it has.
type Condition = (Id<Register>, bool);
type Conditions = SmallVec<[Condition; 4]>;

struct Brancher<'a> {
    program: &'a mut Program,
    /// The bools that the kernel's source has. The rest, such as edge masks, nearly always hold.
    written: &'a FxHashSet<Id<Register>>,
    /// By function.
    costs: Vec<u32>,
}

pub fn branch(mut program: Program, written: &FxHashSet<Id<Register>>) -> Program {
    if written.is_empty() {
        return program;
    }
    let mut body = std::mem::take(&mut program.body);
    let mut brancher = Brancher { program: &mut program, written, costs: Vec::new() };
    for function in brancher.program.functions.ids() {
        // Its own branches are for rare arguments.
        let defined = brancher.program.functions[function].body.iter().filter_map(defined);
        brancher.costs.push(defined.map(|register| brancher.cost(register).unwrap_or(0)).sum());
    }
    brancher.block(&mut body, &[]);
    Program { body, ..program }
}

fn defined(instruction: &Instruction) -> Option<Id<Register>> {
    if let Instruction::Define(register) = instruction { Some(*register) } else { None }
}

impl Brancher<'_> {
    /// That of a register which may be computed anywhere.
    fn cost(&self, register: Id<Register>) -> Option<u32> {
        match self.program.registers[register].expr {
            Expr::Call(function, _) => Some(self.costs[function.index()]),
            Expr::Unary(Unary::Native(_), _) | Expr::Binary(Binary::Div | Binary::Rem, ..) => Some(4),
            Expr::Bitcast(_) => Some(0),
            other => other.is_arithmetic().then_some(1),
        }
    }

    /// `known`, and the written conditions that follow from `condition`.
    fn with(&self, mut known: Conditions, condition: Condition) -> Conditions {
        let mut pending: Conditions = smallvec![condition];
        for _ in 0..4 * MOST_CONDITIONS {
            let Some(own @ (register, holds)) = pending.pop() else { break };
            if self.written.contains(&register) && !known.contains(&own) && known.len() < MOST_CONDITIONS {
                known.push(own);
            }
            match (self.program.registers[register].expr, holds) {
                (Expr::Unary(Unary::Not, a), _) => pending.push((a, !holds)),
                (Expr::Binary(Binary::And, a, b), true) | (Expr::Binary(Binary::Or, a, b), false) => {
                    pending.extend([(a, holds), (b, holds)])
                }
                _ => {}
            }
        }
        known
    }

    /// For each register that `body` uses, the conditions that hold wherever it does.
    fn needs(&self, body: &[Instruction]) -> FxHashMap<Id<Register>, Conditions> {
        let mut needs = FxHashMap::default();
        let need = |needs: &mut FxHashMap<_, Conditions>, register, when: &Conditions| {
            needs.entry(register).or_insert_with(|| when.clone()).retain(|own| when.contains(own));
        };
        for instruction in body.iter().rev() {
            let own = defined(instruction).filter(|&register| self.cost(register).is_some());
            let when = own.and_then(|register| needs.get(&register).cloned()).unwrap_or_default();
            if let Some(Expr::Select { condition, then, otherwise }) =
                own.map(|own| self.program.registers[own].expr)
            {
                need(&mut needs, condition, &when);
                need(&mut needs, then, &self.with(when.clone(), (condition, true)));
                need(&mut needs, otherwise, &self.with(when, (condition, false)));
                continue;
            }
            instruction
                .operands(self.program)
                .into_iter()
                .for_each(|operand| need(&mut needs, operand, &when));
            let inside = match instruction {
                Instruction::If { condition, .. } => self.with(Conditions::new(), (*condition, true)),
                _ => Conditions::new(),
            };
            visit(instruction.body(), &mut |inner| {
                inner
                    .operands(self.program)
                    .into_iter()
                    .for_each(|operand| need(&mut needs, operand, &inside));
            });
        }
        needs
    }

    /// `tested` holds, or has had its branch, around `body`.
    fn block(&mut self, body: &mut Vec<Instruction>, tested: &[Condition]) {
        let mut tested = tested.to_vec();
        while let Some((condition, members)) = self.costliest(body, &tested) {
            tested.push(condition);
            self.sink(body, condition, members);
        }
        // What a phase defines outlasts it.
        for instruction in body.iter_mut().filter(|own| !matches!(own, Instruction::Phase(_))) {
            instruction.body_mut().into_iter().for_each(|inner| self.block(inner, &tested));
        }
    }

    /// The condition that has most work in `body` to itself, with that work, if it is worth a branch.
    fn costliest(
        &self,
        body: &[Instruction],
        tested: &[Condition],
    ) -> Option<(Condition, FxHashSet<Id<Register>>)> {
        let movable = || body.iter().filter_map(defined).filter_map(|own| Some((own, self.cost(own)?)));
        (movable().map(|(_, cost)| cost).sum::<u32>() >= WORTH_A_BRANCH).then_some(())?;
        let (needs, mut totals) = (self.needs(body), FxHashMap::<Condition, u32>::default());
        for (register, cost) in movable() {
            for condition in needs.get(&register).into_iter().flatten().filter(|own| !tested.contains(own)) {
                *totals.entry(*condition).or_default() += cost;
            }
        }
        let (condition, total) = totals.into_iter().max_by_key(|&(condition, total)| (total, condition))?;
        let is_member = |own: &_| needs.get(own).is_some_and(|when| when.contains(&condition));
        (total >= WORTH_A_BRANCH)
            .then(|| (condition, movable().map(|(own, _)| own).filter(is_member).collect()))
    }

    /// Holds `members` back until something else uses one, by when `condition` is known.
    fn sink(&mut self, body: &mut Vec<Instruction>, condition: Condition, members: FxHashSet<Id<Register>>) {
        let mut last_use = FxHashMap::default();
        let uses = Vec::from_iter(body.iter().enumerate().map(|(at, instruction)| {
            let mut used = Vec::new();
            visit(std::slice::from_ref(instruction), &mut |own| used.extend(own.operands(self.program)));
            used.retain(|own| members.contains(own));
            last_use.extend(used.iter().map(|&own| (own, at)));
            used
        }));
        let mut held = Vec::new();
        for (at, instruction) in std::mem::take(body).into_iter().enumerate() {
            if let Some(member) = defined(&instruction).filter(|own| members.contains(own)) {
                held.push(member);
                continue;
            }
            if uses[at].iter().any(|own| held.contains(own)) {
                self.emit(body, condition, &std::mem::take(&mut held), |own| last_use[&own] >= at);
            }
            body.push(instruction);
        }
    }

    /// Computes `registers`: if they are worth a branch, only where `condition` holds. Elsewhere they are any number.
    fn emit(
        &mut self,
        body: &mut Vec<Instruction>,
        (mut condition, holds): Condition,
        registers: &[Id<Register>],
        is_used_later: impl Fn(Id<Register>) -> bool,
    ) {
        if registers.iter().filter_map(|&own| self.cost(own)).sum::<u32>() < WORTH_A_BRANCH {
            return body.extend(registers.iter().copied().map(Instruction::Define));
        }
        let program = &mut *self.program;
        let line = program.registers[condition].line;
        let define = |program: &mut Program, body: &mut Vec<_>, expr, dtype| {
            let register = program.registers.push(Register { expr, dtype, name: None, line });
            body.push(Instruction::Define(register));
            register
        };
        if !holds {
            condition = define(program, body, Expr::Unary(Unary::Not, condition), Dtype::Bool);
        }
        let (mut inside, mut after, mut copies) = (Vec::new(), Vec::new(), FxHashMap::default());
        for &register in registers {
            let mut copy = program.registers[register].clone();
            copy.expr.edit_arithmetic(|operand| *operand = copies.get(operand).copied().unwrap_or(*operand));
            let (name, dtype) = (copy.name.clone().unwrap_or_else(|| "result".into()), copy.dtype);
            let copy = program.registers.push(copy);
            copies.insert(register, copy);
            inside.push(Instruction::Define(copy));
            if is_used_later(register) {
                let variable = program.variables.push(Variable { name, dtype });
                let any = define(program, body, Expr::Constant(Scalar::from(1_u32).cast(dtype)), dtype);
                body.push(Instruction::Set(variable, any));
                inside.push(Instruction::Set(variable, copy));
                program.registers[register].expr = Expr::Get(variable);
                after.push(Instruction::Define(register));
            }
        }
        body.push(Instruction::If { condition, body: inside });
        body.append(&mut after);
    }
}

impl Expr {
    fn edit_arithmetic(&mut self, edit: impl FnMut(&mut Id<Register>)) {
        let operands: SmallVec<[_; 3]> = match self {
            Self::Unary(_, a)
            | Self::Convert(a)
            | Self::Bitcast(a)
            | Self::UnpackHalf(a, _)
            | Self::Opaque(a) => smallvec![a],
            Self::Binary(_, a, b) => smallvec![a, b],
            Self::Select { condition, then, otherwise } => smallvec![condition, then, otherwise],
            Self::PackHalves(low, high) => [low].into_iter().chain(high).collect(),
            Self::Fma(operands) => operands.iter_mut().collect(),
            Self::Call(_, arguments) => arguments.iter_mut().flatten().collect(),
            _ => unreachable!("only arithmetic is moved"),
        };
        operands.into_iter().for_each(edit);
    }
}
