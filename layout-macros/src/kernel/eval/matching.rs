//! `match`, on integers and bools, and on tuples and arrays of them.

use std::ops::RangeInclusive;

use cosize_codegen::dtype::Dtype;
use cosize_codegen::scalar::{Binary, Scalar};
use cosize_codegen::tile::{Bound, Type};
use syn::{Expr, ExprMatch, ExprPath, Pat, PatIdent, RangeLimits};

use super::{Evaluator, Val};
use crate::kernel::graph::Node;
use crate::kernel::infer::{Need, Ty};
use crate::kernel::report::{Outcome, all};
use crate::kernel::syntax;
use crate::kernel::tree::{Shape, Tree};

/// Scalars, each with the values that it must have.
type Case = Vec<(Node, RangeInclusive<i128>)>;

struct Arm<'e> {
    /// It is taken in any of these.
    cases: Vec<Case>,
    names: Vec<(&'e PatIdent, Val)>,
    guard: Option<&'e Expr>,
    syntax: &'e syn::Arm,
}

impl Evaluator<'_> {
    pub(super) fn matched(&mut self, expr: &ExprMatch) -> Outcome<Val> {
        let value = self.expr(&expr.expr)?;
        let arms = all(expr.arms.iter().map(|syntax| {
            let (pattern, guard) = match &syntax.pat {
                Pat::Guard(guarded) => (&*guarded.pat, Some(&*guarded.guard)),
                pattern => (pattern, None),
            };
            let mut names = Vec::new();
            Ok(Arm { cases: self.cases(pattern, &value, &mut names)?, names, guard, syntax })
        }))?;
        let mut sure =
            arms.iter().filter(|arm| arm.guard.is_none()).flat_map(|arm| &arm.cases).collect::<Vec<_>>();
        let mut scalars = value.leaves();
        scalars.retain(|scalar| sure.iter().any(|case| case.iter().any(|(own, _)| own == scalar)));
        if let Some(missed) = self.missed(&scalars, &mut sure)? {
            let witness = value.describe(&|leaf| match scalars.iter().position(|&own| own == leaf) {
                Some(at) if self.graph.ty(leaf) == Ty::BOOL => (missed[at] != 0).to_string(),
                Some(at) => missed[at].to_string(),
                None => "_".into(),
            });
            return self.fail(
                expr.match_token.span,
                format!("no arm matches `{witness}`; add one, such as `_ => ..`"),
            );
        }
        let last = arms.iter().rposition(|arm| arm.guard.is_none()).expect("some arm matches");
        self.first_arm(&arms[..=last])
    }

    /// The value of the first of `arms` that matches, or else of the last.
    fn first_arm(&mut self, arms: &[Arm]) -> Outcome<Val> {
        let (arm, rest) = arms.split_first().expect("there is an arm");
        let body = |this: &mut Self| this.with_names(arm, |this| this.expr(&arm.syntax.body));
        let Some(next) = rest.first() else { return body(self) };
        let span = arm.syntax.fat_arrow_token.spans[0];
        self.at(span);
        let mut condition = Ok(self.is_among(&arm.cases));
        if let Some(guard) = arm.guard {
            let holds =
                |this: &mut Self| this.with_names(arm, |this| this.typed(guard, Ty::BOOL).map(Tree::Leaf));
            let chosen = self.choose(
                condition,
                span,
                holds,
                |this| Ok(Tree::Leaf(this.graph.literal(false))),
                span.into(),
            );
            condition = chosen.and_then(|chosen| self.as_scalar(&chosen, guard));
        }
        let otherwise = |this: &mut Self| this.deeper(&next.syntax.pat, |this| this.first_arm(rest));
        self.choose(condition, span, body, otherwise, next.syntax.fat_arrow_token.spans[0].into())
    }

    fn with_names(&mut self, arm: &Arm, inside: impl FnOnce(&mut Self) -> Outcome<Val>) -> Outcome<Val> {
        self.scoped(|this| {
            for (name, value) in &arm.names {
                this.declare(&name.ident, super::Binding::Value(value.clone()), name.mutability.is_some());
            }
            inside(this)
        })
    }

    fn is_among(&mut self, cases: &[Case]) -> Node {
        let mut any = None;
        for case in cases {
            let mut every = None;
            for (scalar, values) in case {
                let (low, high, all) = (*values.start(), *values.end(), self.values_of(*scalar));
                let [first, last] =
                    [low, high].map(|bound| self.graph.integer(bound, self.graph.ty(*scalar)));
                let tests = [
                    (low == high).then_some((Binary::Eq, *scalar, first)),
                    (low != high && low != *all.start()).then_some((Binary::Le, first, *scalar)),
                    (low != high && high != *all.end()).then_some((Binary::Le, *scalar, last)),
                ];
                for (op, a, b) in tests.into_iter().flatten() {
                    let test = self.graph.binary(op, a, b);
                    every = Some(self.graph.and(every, test));
                }
            }
            let every = every.unwrap_or_else(|| self.graph.literal(true));
            any = Some(any.map_or(every, |any| self.graph.binary(Binary::Or, any, every)));
        }
        any.expect("a pattern has a case")
    }

    /// The values that `scalar` may have, in any type that it may yet be given.
    fn values_of(&self, scalar: Node) -> RangeInclusive<i128> {
        match self.graph.ty(scalar) {
            Ty::Known(Type::Concrete(dtype)) => Scalar::lowest(dtype).int()..=Scalar::highest(dtype).int(),
            _ => Scalar::lowest(Dtype::I64).int()..=Scalar::highest(Dtype::U64).int(),
        }
    }

    /// Values of `scalars` that none of `cases` has.
    fn missed(&mut self, scalars: &[Node], cases: &mut Vec<&Case>) -> Outcome<Option<Vec<i128>>> {
        self.spend(cases.len())?;
        let Some((&scalar, rest)) = scalars.split_first() else { return Ok(cases.is_empty().then(Vec::new)) };
        let all = self.values_of(scalar);
        let asked =
            |case: &Case| Vec::from_iter(case.iter().filter(|own| own.0 == scalar).map(|own| own.1.clone()));
        // A value that is missed has one like it just past the end of a case, or at the start of all.
        let mut tried: Vec<_> = cases.iter().flat_map(|case| asked(case)).map(|own| own.end() + 1).collect();
        tried.sort_unstable();
        tried.dedup();
        for value in tried.into_iter().filter(|value| all.contains(value)).chain([*all.start()]) {
            let mut left = cases.clone();
            left.retain(|case| asked(case).iter().all(|values| values.contains(&value)));
            if let Some(others) = self.missed(rest, &mut left)? {
                return Ok(Some([vec![value], others].concat()));
            }
        }
        Ok(None)
    }

    /// The cases in which `value` matches `pattern`. Adds the names that it binds.
    fn cases<'e>(
        &mut self,
        pattern: &'e Pat,
        value: &Val,
        names: &mut Vec<(&'e PatIdent, Val)>,
    ) -> Outcome<Vec<Case>> {
        let (low, high, is_closed) = match (pattern, value) {
            (Pat::Wild(_), _) => return Ok(vec![Case::new()]),
            (Pat::Paren(inner), _) => return self.cases(&inner.pat, value, names),
            (Pat::Ident(name), _)
                if name.by_ref.is_none() && !syntax::name(&name.ident).starts_with(char::is_uppercase) =>
            {
                names.push((name, value.clone()));
                return name
                    .subpat
                    .as_ref()
                    .map_or(Ok(vec![Case::new()]), |(_, inner)| self.cases(inner, value, names));
            }
            (Pat::Or(either), _) => {
                let known = names.len();
                let cases = all(either.cases.iter().map(|case| self.cases(case, value, names)))?;
                if names.len() > known {
                    return self.fail(
                        pattern,
                        "alternatives cannot bind a name; write `name @ (1 | 2)`, or an arm for each",
                    );
                }
                return Ok(cases.concat());
            }
            (Pat::Tuple(syn::PatTuple { elems, .. }), Tree::Group(Shape::Tuple, parts))
            | (Pat::Slice(syn::PatSlice { elems, .. }), Tree::Group(Shape::Array, parts)) => {
                let mut cases = vec![Case::new()];
                for (inner, part) in self.parts_of(pattern, elems, parts)? {
                    let own = self.cases(inner, part, names)?;
                    self.spend(cases.len() * own.len())?;
                    cases = cases
                        .iter()
                        .flat_map(|case| own.iter().map(move |own| [&case[..], own].concat()))
                        .collect();
                }
                return Ok(cases);
            }
            (Pat::Range(range), Tree::Leaf(_)) => {
                let [low, high] = [&range.start, &range.end].map(|bound| bound.as_deref().cloned());
                (low, high, matches!(range.limits, RangeLimits::Closed(_)))
            }
            (_, &Tree::Leaf(_)) if let Some(constant) = as_constant(pattern) => {
                (Some(constant.clone()), Some(constant), true)
            }
            _ => {
                let ty = self.describe_value(value);
                return self.fail(
                    pattern,
                    format!(
                        "this pattern does not fit `{ty}`; `match` takes integers, bools, tuples and arrays"
                    ),
                );
            }
        };
        let &Tree::Leaf(scalar) = value else { unreachable!("it was matched above") };
        self.need(self.graph.ty(scalar), Need::Meets(Bound::Bits), "this pattern", pattern)?;
        let [low, high] =
            [low, high].map(|bound| bound.map(|bound| self.pattern_constant(scalar, &bound)).transpose());
        let all = self.values_of(scalar);
        let values =
            low?.unwrap_or(*all.start())..=high?.map_or(*all.end(), |high| high - i128::from(!is_closed));
        if values.is_empty() {
            return self.fail(pattern, "this range is empty");
        }
        Ok(vec![vec![(scalar, values)]])
    }

    fn pattern_constant(&mut self, scalar: Node, written: &Expr) -> Outcome<i128> {
        // It is a passing copy, so its literals cannot be known by their place.
        let outer = std::mem::replace(&mut self.in_constant, true);
        let constant = self.typed(written, self.graph.ty(scalar));
        self.in_constant = outer;
        match self.decide(constant?, written) {
            Some(constant) => Ok(constant),
            None => self
                .fail(written, "a pattern is a constant; to compare with this, write `other if other == ..`"),
        }
    }
}

fn as_constant(pattern: &Pat) -> Option<Expr> {
    match pattern {
        Pat::Lit(literal) => Some(Expr::Lit(literal.clone())),
        Pat::Path(path) => Some(Expr::Path(path.clone())),
        Pat::Ident(name) => {
            Some(Expr::Path(ExprPath { attrs: Vec::new(), qself: None, path: name.ident.clone().into() }))
        }
        _ => None,
    }
}
