//! `for` over a constant range or an array, which is unrolled unless a loop does as well.

use proc_macro2::{Delimiter, TokenTree};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Expr, ExprForLoop, ExprMethodCall};

use super::ranges::Bounds;
use super::{Binding, Evaluator, Hosting, MAX_STEPS, Val};
use crate::kernel::glance;
use crate::kernel::report::{Outcome, Reported};
use crate::kernel::syntax::bare;
use crate::kernel::tree::{Shape, Tree};

/// The most steps that are unrolled if the loop may end early, and if nothing in it needs a constant step.
const MOST_UNROLLED: (i128, i128) = (16, 64);

const ITERABLES: &str =
    "a `for` loop is over `grid(M, N)`, a range, a segment `bags[b]`, `chunks(..)`, `scan(..)` or an array";

pub(super) const ADAPTERS: &str =
    "a range has `.rev()` and `.step_by(n)`; for anything else write `for j in 0..n`, and compute on `j`";

impl Evaluator<'_> {
    /// A `for` over the value of `source`.
    pub(super) fn for_items(
        &mut self,
        each: &ExprForLoop,
        source: &Expr,
        adapters: &[&ExprMethodCall],
    ) -> Outcome<()> {
        // In Rust an array is no iterator, a step is a `usize`, and only some ranges can be reversed after a step.
        let is_rust = |call: &&ExprMethodCall| {
            matches!(source, Expr::Range(_))
                && call.args.iter().all(|step| matches!(bare(step), Expr::Lit(_)))
        };
        let mut from_step = adapters.iter().skip_while(|call| call.method != "step_by");
        if !adapters.iter().all(is_rust) || from_step.any(|call| call.method == "rev") {
            self.restrict(Hosting::Nowhere);
        }
        let value = match (source, self.binding(source)) {
            (Expr::Range(range), _) => self.range(range).map(Bounds::value),
            (_, Some(Binding::Axis(_) | Binding::Tensor(_))) => self.fail(source, ITERABLES),
            _ => self.expr(source),
        };
        let items = match (value.as_ref().ok().and_then(Bounds::of), value) {
            (Some(bounds), _) if self.literals.is_dry => Ok(vec![self.dry_step(bounds)]),
            (Some(bounds), _) if !self.is_unrolled(each, bounds, adapters) => {
                let domain = self.range_domain(bounds, adapters, source);
                return self.for_range(each, domain);
            }
            (Some(bounds), _) => self.constant_items(bounds, source),
            (_, Ok(Tree::Group(Shape::Array, parts))) => Ok(parts.to_vec()),
            (_, value) => value.and_then(|_| self.fail(source, ITERABLES)),
        };
        let adapters = if self.literals.is_dry { &[] } else { adapters };
        let Ok(items) = adapters.iter().fold(items, |items, call| self.adapt(items?, call)) else {
            return self.body(each, Err(Reported));
        };
        self.literals.has_dropped |= items.is_empty();
        items
            .into_iter()
            .try_for_each(|item| if self.jumps.has_left { Ok(()) } else { self.body(each, Ok(item)) })
    }

    fn is_unrolled(&mut self, each: &ExprForLoop, bounds: Bounds, adapters: &[&ExprMethodCall]) -> bool {
        let [Some(start), Some(end)] = [bounds.start, bounds.end].map(|bound| self.graph.constant(bound))
        else {
            return false;
        };
        let mut steps = end.int() - start.int() + i128::from(bounds.inclusive);
        if steps > MAX_STEPS as i128 / 4 && !self.is_arithmetic_only() {
            return false;
        }
        for step in adapters.iter().filter(|call| call.method == "step_by").flat_map(|call| &call.args) {
            // It is evaluated again for its value, and then gives its errors.
            match self.scalar(step).map(|step| self.graph.constant(step)) {
                Ok(None) => return false,
                step => steps /= step.ok().flatten().map_or(1, |step| step.int().max(1)),
            }
        }
        if steps <= MOST_UNROLLED.0 || self.is_arithmetic_only() {
            return true;
        }
        let body = each.body.to_token_stream();
        let leaves = |_: Option<&_>, token: &_| matches!(token, TokenTree::Ident(word) if word == "break" || word == "return");
        !glance::any(body.clone(), &leaves)
            && (steps <= MOST_UNROLLED.1
                || glance::any(body, &|before, token| self.may_need_constant(before, token)))
    }

    /// Whether `token` may be an array, a write or a loop, for which an unrolled step is not just a constant input.
    fn may_need_constant(&self, before: Option<&TokenTree>, token: &TokenTree) -> bool {
        let binding = |token: Option<&TokenTree>| match token? {
            TokenTree::Ident(name) => Some(&self.scope.variables[self.variable(name)?].binding),
            _ => None,
        };
        match (token, binding(Some(token))) {
            (TokenTree::Group(group), _) if group.delimiter() == Delimiter::Bracket => {
                !matches!(binding(before), Some(&Binding::Tensor(param)) if !self.graph.kernel.params[param].role.is_writable())
            }
            (_, Some(Binding::Closure(_))) => true,
            (TokenTree::Ident(word), _) => ["grid", "reduce", "scan"].iter().any(|own| word == own),
            _ => false,
        }
    }

    fn constant_items(&mut self, bounds: Bounds, source: &Expr) -> Outcome<Vec<Val>> {
        let [first, end] =
            [bounds.start, bounds.end].map(|bound| self.decide(bound, source).expect("it is unrolled"));
        let steps = end - first + i128::from(bounds.inclusive);
        if steps > MAX_STEPS as i128 / 4 {
            return self.fail(
                source,
                format!("{steps} steps are too many to unroll, as a monoid or a constant must"),
            );
        }
        self.spend(steps.max(0) as usize)?;
        let span = if let Expr::Range(range) = source { range.limits.span() } else { source.span() };
        (first..first + steps)
            .map(|step| self.integer(step, self.graph.ty(bounds.start), span).map(Tree::Leaf))
            .collect()
    }

    fn adapt(&mut self, items: Vec<Val>, call: &ExprMethodCall) -> Outcome<Vec<Val>> {
        match (&*call.method.to_string(), call.args.len()) {
            ("rev", 0) => Ok(items.into_iter().rev().collect()),
            ("step_by", 1) => match usize::try_from(self.static_integer(&call.args[0], "a step")?.1) {
                Ok(step @ 1..) => Ok(items.into_iter().step_by(step).collect()),
                _ => self.fail(&call.args[0], "a step is at least 1"),
            },
            _ => self.fail(&call.method, ADAPTERS),
        }
    }
}
