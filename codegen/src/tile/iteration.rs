//! Sequential loops.

use serde::{Deserialize, Serialize};

use super::*;

/// Takes the steps of `span` one after another, and carries a state through them. Its dim has extent 1 in every tile,
/// unless it [is tiled](Self::is_tiled).
///
/// Steps may store to one element of a tensor that the kernel does not load, and then the later wins.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Iteration {
    /// It is not [`Range::Whole`] if a user's loop may end early.
    pub span: Span,
    /// [`Op::Result`]s: the state as a step begins.
    pub state: Vec<Id<Value>>,
    pub initial: Vec<Id<Value>>,
    /// One step. All but the last may end the loop.
    pub legs: Vec<Leg>,
    /// The state after the loop.
    pub results: Vec<Id<Value>>,
    /// The most steps that it and the iterations inside it may finish together, in one thread. More is an error, after
    /// which no iteration takes a step. Without one, it draws on that of the iteration around it.
    pub budget: Option<u32>,
    pub schedule: Option<Schedule>,
    /// Made by the planner: it walks a whole axis within its budget, in one leg whose body is the copies of its operands. A
    /// thread takes all the steps of a tile.
    pub is_tiled: bool,
}

/// A part of a step. The results of its statements last to the end of the step.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Leg {
    /// What runs first.
    pub body: Vec<Statement>,
    /// Whether the loop then ends. Only the last leg has none.
    pub ends: Option<Id<Value>>,
    /// What the loop ends with, or what the next step begins with.
    pub state: Vec<Id<Value>>,
}

impl Iteration {
    /// The budget of a kernel that gives none.
    pub const BUDGET: u32 = 1 << 20;
    /// The greatest budget. It is far below the steps of an endless loop's span.
    pub const MOST_BUDGET: u32 = 1 << 31;

    /// The conditions that end it early.
    pub fn exits(&self) -> impl Iterator<Item = Id<Value>> + Clone {
        self.legs.iter().filter_map(|leg| leg.ends)
    }
}

impl Statement {
    /// Whether it writes a tensor, itself or in its blocks.
    pub fn writes(&self) -> bool {
        !self.written().is_empty() || self.blocks().iter().any(|(_, block)| block.iter().any(Self::writes))
    }

    /// Whether it stores to `param`, itself or in its blocks.
    pub(crate) fn stores_to(&self, param: Id<Param>) -> bool {
        matches!(self, Self::Store { access, .. } if access.param == param)
            || self.blocks().iter().any(|(_, block)| block.iter().any(|own| own.stores_to(param)))
    }
}

impl Kernel {
    /// All of them, outer ones first.
    pub fn iterations(&self) -> Vec<&Iteration> {
        let mut found = Vec::new();
        walk(&self.body, &mut |statement, _| {
            if let Statement::Iterate(iteration) = statement {
                found.push(iteration);
            }
        });
        found
    }

    /// The loops of its iterations.
    pub fn sequential_loops(&self) -> LoopSet {
        self.iterations().iter().map(|iteration| iteration.span.over).collect()
    }

    /// Whether an iteration stores to `param`, so that its stores may meet.
    pub(crate) fn stores_in_turn(&self, param: Id<Param>) -> bool {
        let mut bodies = self.iterations().into_iter().flat_map(|own| &own.legs).flat_map(|leg| &leg.body);
        bodies.any(|statement| statement.stores_to(param))
    }
}
