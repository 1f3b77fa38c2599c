//! Loops that run at run time and may carry state: `while`, `loop`, and `for` over a range or a segment.
//!
//! The variables that the body may assign to become the state. A `for` that turns out to change none, to have no
//! `break` and to give each step its own elements, runs in parallel.

use cosize_codegen::arena::Id;
use cosize_codegen::scalar::Unary;
use cosize_codegen::tile::{Dim, Iteration, Kernel, Leg, Loop, Op, Range, Role, Span, Statement, walk};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Attribute, Block, Expr, ExprForLoop, Label};

use super::domains::Domain;
use super::jumps::{Jump, Landing};
use super::{Binding, Evaluator, Val};
use crate::kernel::glance;
use crate::kernel::graph::{Node, is_arithmetic};
use crate::kernel::infer::Ty;
use crate::kernel::report::{Outcome, Reported, Site};
use crate::kernel::tree::Tree;

/// Such a loop, while its body is evaluated.
pub(super) struct Open {
    over: Id<Loop>,
    /// The variables that it may assign to, by position, as they were before it.
    carried: Vec<(usize, Val)>,
    /// Their scalars as a step begins.
    pub state: Vec<Node>,
    legs: Vec<Leg>,
}

impl Evaluator<'_> {
    /// `#[budget(turns)]`.
    pub fn budget(&mut self, attribute: &Attribute) -> Outcome<()> {
        let written: Expr = self.parsed(attribute.parse_args())?;
        let turns = self.scalar(&written)?;
        self.graph.types.unify(
            &self.graph.kernel,
            self.graph.ty(turns),
            Ty::of(cosize_codegen::dtype::Dtype::I64),
        );
        match self.decide(turns, &written).map(u32::try_from) {
            Some(Ok(turns @ 1..=Iteration::MOST_BUDGET)) => {
                self.budget = turns;
                Ok(())
            }
            _ => self
                .fail(&written, format!("a budget is a constant from 1 to {} turns", Iteration::MOST_BUDGET)),
        }
    }

    pub(super) fn may_be_sequential(&self, over: Id<Loop>) -> bool {
        self.open.iter().any(|open| open.over == over)
    }

    /// The state of `over`, if it has any.
    pub(super) fn state_of(&self, over: Id<Loop>) -> &[Node] {
        self.open.iter().find(|open| open.over == over).map_or(&[], |open| &open.state)
    }

    /// `while`, or without a condition `loop`.
    pub(super) fn while_loop(
        &mut self,
        site: Site,
        label: Option<&Label>,
        condition: Option<&Expr>,
        body: &Block,
    ) -> Outcome<Val> {
        let landing = if condition.is_some() { Landing::Loop } else { Landing::Endless };
        self.landing(landing, label, |this| {
            let (domain, own) = (this.endless(site), this.jumps.innermost());
            this.run_time_loop(Ok(domain), None, quote!(#condition; #body), |this, _| {
                if let Some(condition) = condition {
                    let ends =
                        this.typed(condition, Ty::BOOL).map(|holds| this.graph.unary(Unary::Not, holds));
                    let leave = |this: &mut Self| {
                        this.take_jump(own, Tree::unit(), site);
                        Ok(Tree::unit())
                    };
                    this.choose(ends, site.0, leave, |_| Ok(Tree::unit()), site)?;
                }
                if this.jumps.has_left { Ok(()) } else { this.step(label, |this| this.unit_block(body)) }
            })?;
            // Only a jump leaves a `loop`, and each has been taken again after it.
            this.jumps.has_left = condition.is_none();
            Ok(Tree::unit())
        })
    }

    pub(super) fn for_range(&mut self, each: &ExprForLoop, domain: Outcome<Domain>) -> Outcome<()> {
        self.run_time_loop(domain, Some(each), each.body.to_token_stream(), |this, item| {
            this.body(each, item)
        })
    }

    /// One step of a loop, which `continue` ends.
    pub(super) fn step(
        &mut self,
        label: Option<&Label>,
        body: impl FnOnce(&mut Self) -> Outcome<()>,
    ) -> Outcome<()> {
        self.landing(Landing::Step, label, |this| body(this).map(|()| Tree::unit())).map(drop)
    }

    fn run_time_loop(
        &mut self,
        domain: Outcome<Domain>,
        each: Option<&ExprForLoop>,
        tokens: TokenStream,
        step: impl FnOnce(&mut Self, Outcome<Val>) -> Outcome<()>,
    ) -> Outcome<()> {
        let domain = match domain {
            Ok(domain) if self.is_arithmetic_only() => self.fail(
                domain.site,
                "a monoid or a constant has only unrolled loops; write `for j in 0..4`, with an `if` inside",
            ),
            domain => domain,
        };
        let turn = syn::parse_quote!(turn);
        let (mut nest, item) = self.enter(domain.map(|own| vec![own]), each.map_or(&turn, |each| &each.pat));
        let Some(entered) = nest.pop() else {
            // Its body may have further errors, but no loop to assign across or to leave.
            return step(self, item).and(Err(Reported));
        };
        let (first, guards) = (self.jumps.pending.len(), self.guards.len());
        self.open_state(entered.span.over, tokens);
        let done = step(self, item);
        self.end_leg(None);
        self.guards.truncate(guards);
        self.jumps.has_left = false;

        let (open, exits) =
            (self.open.pop().expect("it was opened above"), self.jumps.pending.split_off(first));
        let (span, _) = self.leave(entered.clone());
        let mut iteration = self.iteration(span, open);
        let is_ordered =
            !iteration.state.is_empty() || !exits.is_empty() || each.is_none() || self.in_helper();
        if !is_ordered && has_own_elements(&self.graph.kernel, &iteration) {
            let (span, body) =
                (self.parallel(iteration.span, &entered.domain), iteration.legs.remove(0).body);
            self.block.push(Statement::For { span, body });
            return done;
        }
        let again = self.add_jumps_to_state(&mut iteration, exits);
        self.guard_iteration(&mut iteration);
        self.block.push(Statement::Iterate(iteration));
        for (target, condition, value, site) in again? {
            let jump = |this: &mut Self| {
                this.take_jump(target, value, site);
                Ok(Tree::unit())
            };
            self.choose(Ok(condition), site.0, jump, |_| Ok(Tree::unit()), site)?;
        }
        done
    }

    /// Makes state of the variables that `tokens` may assign to, inside the loop `over` that has just been entered.
    fn open_state(&mut self, over: Id<Loop>, tokens: TokenStream) {
        let (names, depth) = (glance::assigned(tokens), self.loops.len());
        let mut open = Open { over, carried: Vec::new(), state: Vec::new(), legs: Vec::new() };
        for at in 0..self.scope.variables.len() {
            let variable = self.scope.variables[at].clone();
            if let (Binding::Value(before), true) =
                (variable.binding, variable.mutable && variable.loops + 1 == depth)
                && names.contains(&variable.name)
            {
                let state = before.map(&mut |field| self.graph.unique(Op::Result, self.graph.ty(field)));
                self.name(&state, &variable.name);
                open.state.extend(state.leaves());
                open.carried.push((at, before));
                (self.scope.variables[at].binding, self.scope.variables[at].loops) =
                    (Binding::Value(state), depth);
            }
        }
        self.open.push(open);
    }

    /// Closes a leg of the innermost loop, with the state as it now is.
    pub(super) fn end_leg(&mut self, ends: Option<Node>) {
        let open = self.open.last_mut().expect("a jump leaves only loops that may be sequential");
        let fields = open.carried.iter().flat_map(|(at, before)| match &self.scope.variables[*at].binding {
            Binding::Value(now) => now.leaves(),
            _ => before.leaves(),
        });
        open.legs.push(Leg { body: std::mem::take(&mut self.block), ends, state: fields.collect() });
    }

    /// The loop, with only the state that changes. The variables get what it leaves in them.
    fn iteration(&mut self, span: Span, Open { carried, state, mut legs, .. }: Open) -> Iteration {
        let initial: Vec<_> = carried.iter().flat_map(|(_, before)| before.leaves()).collect();
        let changes = |field: usize| legs.iter().any(|leg| leg.state[field] != state[field]);
        let (changing, mut after): (Vec<_>, _) =
            ((0..state.len()).filter(|&field| changes(field)).collect(), initial.clone());
        for field in 0..state.len() {
            match changing.contains(&field) {
                true => after[field] = self.graph.unique(Op::Result, self.graph.ty(state[field])),
                false => self.graph.kernel.values[state[field]].op = Op::Cast(initial[field]),
            }
        }
        let mut fields = after.iter().copied();
        for (at, before) in carried {
            let value = before.refill(&mut fields);
            self.name(&value, &self.scope.variables[at].name.clone());
            (self.scope.variables[at].binding, self.scope.variables[at].loops) =
                (Binding::Value(value), self.loops.len());
        }
        let kept = |fields: &[Node]| changing.iter().map(|&field| fields[field]).collect();
        legs.iter_mut().for_each(|leg| leg.state = kept(&leg.state));
        Iteration {
            span,
            state: kept(&state),
            initial: kept(&initial),
            legs,
            results: kept(&after),
            budget: None,
            schedule: None,
            is_tiled: false,
        }
    }

    /// Adds state for whether each target was jumped to, and with what. `exits` has a jump for each leg that ends the
    /// loop. Gives the jumps to take again after it.
    fn add_jumps_to_state(
        &mut self,
        iteration: &mut Iteration,
        exits: Vec<Jump>,
    ) -> Outcome<Vec<(usize, Node, Val, Site)>> {
        let mut again: Vec<(usize, Node, Val, Site)> = Vec::new();
        for first in &exits {
            // A plain `break` lands right after the loop anyway.
            let is_plain = first.target == self.jumps.innermost() && self.jumps.is_plain_loop(first.target);
            if is_plain || again.iter().any(|(target, ..)| *target == first.target) {
                continue;
            }
            let (ty, taken) = (self.type_of(&first.value), self.graph.literal(true));
            let types = [vec![Ty::BOOL], ty.leaves()].concat();
            let [state, results] =
                [(); 2].map(|()| Vec::from_iter(types.iter().map(|&ty| self.graph.unique(Op::Result, ty))));
            for (position, leg) in iteration.legs.iter_mut().enumerate() {
                match exits.get(position).filter(|jump| jump.target == first.target) {
                    Some(Jump { value, site, .. }) => {
                        self.unify(&ty, value, *site)?;
                        leg.state.extend([taken].into_iter().chain(value.leaves()));
                    }
                    None => leg.state.extend(&state),
                }
            }
            again.push((
                first.target,
                results[0],
                first.value.refill(results[1..].iter().copied()),
                first.site,
            ));
            iteration.initial.extend(types.iter().map(|&ty| self.graph.integer(0, ty)));
            iteration.state.extend(state);
            iteration.results.extend(results);
        }
        Ok(again)
    }

    /// Keeps `iteration` from turning where the guards do not hold, and gives it a dim that no tile can name.
    fn guard_iteration(&mut self, iteration: &mut Iteration) {
        let Iteration { span: Span { over, range }, state, legs, .. } = iteration;
        match (self.guards.last(), &mut *range) {
            (Some(&guard), Range::Data { start, end, .. }) => *end = self.graph.select(guard, *end, *start),
            (Some(&guard), _) => {
                let ends = Some(self.graph.unary(Unary::Not, guard));
                legs.insert(0, Leg { body: Vec::new(), ends, state: state.clone() });
            }
            (None, _) => {}
        }
        let Loop { axis, dim, .. } = self.graph.kernel.loops[*over];
        if *range == Range::Whole && legs.len() > 1 {
            let (start, end) = (self.graph.literal(0), self.graph.node(Op::Extent(axis), Ty::U32));
            *range = Range::Data { start, end, typical: None };
        }
        let kernel = &mut self.graph.kernel;
        kernel.loops[*over].dim = kernel.dims.push(Dim { name: kernel.dims[dim].name.clone() });
        self.sequential_dims.push(kernel.loops[*over].dim);
    }
}

/// Whether each store in a loop has a subscript that goes along it, so that its steps may be proved apart.
fn has_own_elements(kernel: &Kernel, iteration: &Iteration) -> bool {
    let (coordinate, mut all) = (kernel.loops[iteration.span.over].coordinate, true);
    walk(&iteration.legs[0].body, &mut |statement, _| {
        let Statement::Store { access, .. } = statement else { return };
        let (mut pending, mut seen) =
            (Vec::from_iter(access.subscripts.iter().map(|own| own.value)), Vec::new());
        while let Some(value) = pending.pop() {
            match &kernel.values[value].op {
                _ if value < coordinate || seen.contains(&value) => continue,
                Op::Load(index)
                    if matches!(kernel.params[index.param].role, Role::Index { distinct: true, .. }) =>
                {
                    pending.extend(index.subscripts.iter().map(|own| own.value))
                }
                Op::Select { .. } => {}
                op if is_arithmetic(op) || matches!(op, Op::Bitcast(_)) => pending.extend(op.operands()),
                _ => {}
            }
            seen.push(value);
        }
        // A store that is the same at every step is a mistake, which the race proof explains.
        all &= seen.contains(&coordinate) || !kernel.closure(access.operands()).contains(&coordinate);
    });
    all && !kernel.loops[iteration.span.over].reversed
}

/// Gives `budget` to each iteration that is in no other.
pub(super) fn give_budgets(body: &mut [Statement], budget: u32) {
    for statement in body {
        match statement {
            Statement::Iterate(iteration) => iteration.budget = Some(budget),
            _ => statement.blocks_mut().into_iter().for_each(|block| give_budgets(block, budget)),
        }
    }
}
