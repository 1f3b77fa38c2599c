//! `break`, `continue` and `return`.
//!
//! A jump notes its condition, its value and the variables as they are. What follows runs under the opposite condition,
//! and where the jump lands, a select takes what it noted. One that leaves a sequential loop also ends that loop.

use cosize_codegen::scalar::Unary;
use proc_macro2::Span;
use syn::{Expr, Label, Lifetime};

use super::{Binding, Evaluator, Val};
use crate::kernel::graph::Node;
use crate::kernel::report::{Outcome, Reported, Site};
use crate::kernel::tree::Tree;

/// What ends at a place that can be jumped to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Landing {
    /// One step of a loop.
    Step,
    /// A `for` or a `while`.
    Loop,
    /// A `loop`, whose `break` may have a value.
    Endless,
    /// A block with a label.
    Block,
    /// A helper, a closure or the kernel.
    Function,
}

struct Target {
    landing: Landing,
    label: Option<String>,
    /// How many variables and run-time loops there are around it.
    variables: usize,
    loops: usize,
}

pub(super) struct Jump {
    /// A position among the targets.
    pub target: usize,
    pub condition: Node,
    pub value: Val,
    pub site: Site,
    variables: Vec<(usize, Binding)>,
}

#[derive(Default)]
pub(super) struct Jumps {
    targets: Vec<Target>,
    /// Those that have not landed.
    pub pending: Vec<Jump>,
    /// Whether the code so far has always jumped, so that what follows is never reached.
    pub has_left: bool,
}

impl Jumps {
    /// The position of the innermost target.
    pub fn innermost(&self) -> usize {
        self.targets.len() - 1
    }

    /// Whether `target` is a loop, and a jump to it brings nothing along.
    pub fn is_plain_loop(&self, target: usize) -> bool {
        self.targets[target].landing == Landing::Loop
    }
}

impl Evaluator<'_> {
    /// Runs `inside`, at whose end jumps to `landing` arrive.
    pub(super) fn landing(
        &mut self,
        landing: Landing,
        label: Option<&Label>,
        inside: impl FnOnce(&mut Self) -> Outcome<Val>,
    ) -> Outcome<Val> {
        let variables = if landing == Landing::Function { 0 } else { self.scope.variables.len() };
        let label = label.map(|label| label.name.ident.to_string());
        let (own, first, guards) = (self.jumps.targets.len(), self.jumps.pending.len(), self.guards.len());
        self.jumps.targets.push(Target { landing, label, variables, loops: self.loops.len() });
        let value = inside(self);
        self.jumps.targets.pop();
        self.guards.truncate(guards);
        let mut arrivals: Vec<_> =
            self.jumps.pending.extract_if(first.., |jump| jump.target == own).collect();
        self.pass_jumps(first);

        let mut value = match arrivals.pop_if(|_| std::mem::take(&mut self.jumps.has_left)) {
            Some(last) => {
                last.variables
                    .into_iter()
                    .for_each(|(at, binding)| self.scope.variables[at].binding = binding);
                value.and(Ok(last.value))
            }
            None => value,
        }?;
        for Jump { condition, value: own, site, variables, .. } in arrivals.into_iter().rev() {
            self.unify(&self.type_of(&value), &own, site)?;
            self.select_variables(condition, variables)?;
            value = self.select(condition, &own, &value)?;
        }
        Ok(value)
    }

    /// Guards what follows by none of the pending jumps from `first` on having been taken.
    pub(super) fn pass_jumps(&mut self, first: usize) {
        for position in first..self.jumps.pending.len() {
            let stays = self.graph.unary(Unary::Not, self.jumps.pending[position].condition);
            let guard = self.graph.and(self.guards.last().copied(), stays);
            self.guards.push(guard);
        }
    }

    /// `keyword` is `break`, `continue` or `return`.
    pub(super) fn jump(
        &mut self,
        keyword: &str,
        span: Span,
        label: Option<&Lifetime>,
        value: Option<&Expr>,
    ) -> Outcome<Val> {
        self.not_constant();
        let given = value.map_or(Ok(Tree::unit()), |value| self.expr(value));
        let target = self.target(keyword, span, label, value.is_some());
        match (given, target) {
            (Ok(given), Ok(target)) if !self.jumps.has_left => {
                self.at(span);
                self.take_jump(target, given, value.map_or(span.into(), Site::of));
                Ok(Tree::unit())
            }
            (given, target) => {
                self.jumps.has_left = true;
                target.and(given)
            }
        }
    }

    fn target(
        &mut self,
        keyword: &str,
        span: Span,
        label: Option<&Lifetime>,
        has_value: bool,
    ) -> Outcome<usize> {
        let targets = &self.jumps.targets;
        let function = targets.iter().rposition(|target| target.landing == Landing::Function);
        let is_meant = |&position: &usize| {
            let Target { landing, label: own, .. } = &targets[position];
            let suits = match keyword {
                "continue" => *landing == Landing::Step,
                _ => {
                    matches!(landing, Landing::Loop | Landing::Endless)
                        || (*landing == Landing::Block && label.is_some())
                }
            };
            suits && label.is_none_or(|label| own.as_ref().is_some_and(|own| label.ident == own))
        };
        let found = match keyword {
            "return" => function,
            _ => (function.map_or(0, |function| function + 1)..targets.len()).rfind(is_meant),
        };
        let Some(position) = found else {
            let what = label.map_or("loop".into(), |label| format!("loop `{label}`"));
            let what = if keyword == "return" { "function" } else { &what };
            return self.fail(span, format!("this `{keyword}` is in no {what}"));
        };
        let Target { landing, loops, .. } = targets[position];
        if has_value && landing == Landing::Loop {
            return self
                .fail(span, "only the `break` of a `loop` has a value; assign to a `let mut` instead");
        }
        if let Some(&over) = self.loops[loops..].iter().find(|&&over| !self.may_be_sequential(over)) {
            let name = &self.graph.kernel.dims[self.graph.kernel.loops[over].dim].name;
            let message = format!(
                "the steps over `{name}` run in parallel, so `{keyword}` cannot end the others; to end this one, write \
                 `continue`, and for steps in turn, `for {name} in 0..N`"
            );
            return self.fail(span, message);
        }
        Ok(position)
    }

    /// Jumps, where the guards hold.
    pub(super) fn take_jump(&mut self, target: usize, value: Val, site: Site) {
        let Target { variables, loops, .. } = self.jumps.targets[target];
        let condition = self.guards.last().copied().unwrap_or_else(|| self.graph.literal(true));
        let mut variables = self.mutable_variables(variables);
        if loops < self.loops.len() {
            self.end_leg(Some(condition));
            variables.clear();
        }
        self.jumps.pending.push(Jump { target, condition, value, site, variables });
        self.jumps.has_left = true;
    }

    /// Those among the first `count` variables, by position.
    pub(super) fn mutable_variables(&self, count: usize) -> Vec<(usize, Binding)> {
        let mutable =
            self.scope.variables[..count].iter().enumerate().filter(|(_, variable)| variable.mutable);
        mutable.map(|(at, variable)| (at, variable.binding.clone())).collect()
    }

    /// Gives each of these variables the value here where `condition` holds.
    pub(super) fn select_variables(
        &mut self,
        condition: Node,
        then: Vec<(usize, Binding)>,
    ) -> Result<(), Reported> {
        for (at, binding) in then {
            self.scope.variables[at].binding = match (binding, self.scope.variables[at].binding.clone()) {
                (Binding::Value(then), Binding::Value(otherwise)) => {
                    let merged = self.select(condition, &then, &otherwise)?;
                    self.name(&merged, &self.scope.variables[at].name.clone());
                    Binding::Value(merged)
                }
                _ => Binding::Broken,
            };
        }
        Ok(())
    }
}
