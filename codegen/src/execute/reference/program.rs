//! Gives each value a place: just before the first statement that needs it.

use crate::arena::Id;
use crate::call::Call;
use crate::scalar::Scalar;
use crate::tile::{
    Access, Iteration, Kernel, Leg, Merge, Monoid, Op, Scan, Sequence, Span, Statement, Tally, Value,
};

pub(super) enum Step<'a> {
    Evaluate(Vec<Id<Value>>),
    For {
        span: &'a Span,
        body: Vec<Step<'a>>,
    },
    Reduce {
        monoid: Id<Monoid>,
        parts: Vec<(&'a Sequence, Vec<Step<'a>>)>,
        results: &'a [Id<Value>],
    },
    Scan {
        scan: &'a Scan,
        items: Vec<Step<'a>>,
        body: Vec<Step<'a>>,
    },
    Iterate {
        iteration: &'a Iteration,
        legs: Vec<Vec<Step<'a>>>,
    },
    Tally {
        tally: &'a Tally,
        /// What its key and items need at each step.
        items: Vec<Id<Value>>,
        body: Vec<Step<'a>>,
    },
    Store {
        access: &'a Access,
        value: Id<Value>,
    },
    /// A position in [`Program::merges`].
    Merge(usize),
    Copy {
        from: &'a [Id<Value>],
        to: &'a [Id<Value>],
    },
}

pub(super) struct Program<'a> {
    kernel: &'a Kernel,
    pub body: Vec<Step<'a>>,
    pub merges: Vec<&'a Merge>,
    /// By monoid: the values from its operands to its result.
    pub monoids: Vec<Vec<Id<Value>>>,
    /// By parameter: whether anything reads it.
    pub loaded: Vec<bool>,
}

/// By value: whether an enclosing block has computed it.
type Known = Vec<bool>;

/// What a value is before anything runs: final for a constant, and a placeholder for the rest.
pub(super) fn constant(call: &Call, scalars: &[u64], value: Id<Value>) -> Scalar {
    let dtype = call.kernel.dtype(value);
    match call.kernel.values[value].op {
        Op::Literal(scalar) => scalar.cast(dtype),
        Op::Lowest => Scalar::lowest(dtype),
        Op::Highest => Scalar::highest(dtype),
        Op::Argument(param) => Scalar::from_bits(dtype, scalars[param.index()]),
        Op::Extent(axis) => call.extent(axis).into(),
        _ => Scalar::from_bits(dtype, 0),
    }
}

impl<'a> Program<'a> {
    pub fn new(kernel: &'a Kernel) -> Self {
        let loaded = vec![false; kernel.params.len()];
        let mut program = Self { kernel, body: Vec::new(), merges: Vec::new(), monoids: Vec::new(), loaded };
        let mut known = vec![false; kernel.values.len()];
        for (_, monoid) in kernel.monoids.iter() {
            let values = program.missing(monoid.combined.iter().copied(), &mut known.clone());
            program.monoids.push(values);
        }
        program.body = program.block(&kernel.body, &mut known);
        program
    }

    /// What must be computed to have `roots`, operands first.
    fn missing(&mut self, roots: impl IntoIterator<Item = Id<Value>>, known: &mut Known) -> Vec<Id<Value>> {
        let mut values = self.kernel.closure(roots);
        values.retain(|&value| {
            let computed = match &self.kernel.values[value].op {
                Op::Load(access) => {
                    self.loaded[access.param.index()] = true;
                    true
                }
                op => !op.operands().is_empty(),
            };
            computed && !std::mem::replace(&mut known[value.index()], true)
        });
        values
    }

    fn items(&mut self, sequence: &'a Sequence, known: &mut Known) -> Vec<Step<'a>> {
        let mut steps = self.block(&sequence.body, known);
        steps.push(Step::Evaluate(self.missing(sequence.items.iter().copied(), known)));
        steps
    }

    fn leg(&mut self, Leg { body, ends, state }: &'a Leg, known: &mut Known) -> Vec<Step<'a>> {
        let mut steps = self.block(body, known);
        steps.push(Step::Evaluate(self.missing(ends.iter().chain(state).copied(), known)));
        steps
    }

    /// The values that a statement needs before any loop of its own starts.
    fn prerequisites(&self, statement: &Statement) -> Vec<Id<Value>> {
        let bounds = statement.blocks().into_iter().filter_map(|(span, _)| span.range.bounds()).flatten();
        match statement {
            Statement::Reduce { monoid, .. } | Statement::Tally(Tally { monoid, .. }) => {
                bounds.chain(self.kernel.monoids[*monoid].identity.clone()).collect()
            }
            Statement::Scan(scan) => bounds.chain(scan.start.clone()).collect(),
            Statement::Iterate(iteration) => bounds.chain(iteration.initial.clone()).collect(),
            _ => statement.operands().to_vec(),
        }
    }

    fn block(&mut self, body: &'a [Statement], known: &mut Known) -> Vec<Step<'a>> {
        let mut steps = Vec::new();
        for statement in body {
            steps.push(Step::Evaluate(self.missing(self.prerequisites(statement), known)));
            steps.push(match statement {
                Statement::For { span, body } => {
                    Step::For { span, body: self.block(body, &mut known.clone()) }
                }
                Statement::Reduce { monoid, parts, results, .. } => {
                    let parts =
                        parts.iter().map(|part| (part, self.items(part, &mut known.clone()))).collect();
                    Step::Reduce { monoid: *monoid, parts, results }
                }
                Statement::Scan(scan) => {
                    let known = &mut known.clone();
                    Step::Scan {
                        scan,
                        items: self.items(&scan.sequence, known),
                        body: self.block(&scan.body, known),
                    }
                }
                Statement::Iterate(iteration) => {
                    let known = &mut known.clone();
                    Step::Iterate {
                        iteration,
                        legs: iteration.legs.iter().map(|leg| self.leg(leg, known)).collect(),
                    }
                }
                Statement::Store { access, value, .. } => Step::Store { access, value: *value },
                Statement::Merge(merge) => {
                    self.merges.push(merge);
                    Step::Merge(self.merges.len() - 1)
                }
                Statement::Copy(copy) => Step::Copy { from: &copy.values, to: &copy.results },
                Statement::Tally(tally) => Step::Tally {
                    tally,
                    items: self.missing(statement.operands(), &mut known.clone()),
                    body: self.block(&tally.body, &mut known.clone()),
                },
                // It runs once, when all else has.
                Statement::Radix(_) => continue,
                Statement::Group | Statement::Sort(_) => unreachable!("it is a whole body"),
            });
        }
        steps
    }
}
