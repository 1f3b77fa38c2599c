//! Monoids, as reductions, scans and merges take them.

use std::rc::Rc;

use cosize_codegen::arena::Id;
use cosize_codegen::dtype::Dtype;
use cosize_codegen::tile::{Bound, Builtin, Monoid, Op};
use syn::{Expr, ItemFn, Path};

use super::totals::Total;
use super::{Evaluator, Val};
use crate::kernel::definition::Definition;
use crate::kernel::graph::Node;
use crate::kernel::infer::{Need, Ty};
use crate::kernel::options::MonoidOptions;
use crate::kernel::report::{Outcome, Reported, Site, all, listed};
use crate::kernel::syntax;
use crate::kernel::tree::Tree;

pub const BUILTINS: [(&str, Builtin); 7] = [
    ("sum", Builtin::Sum),
    ("product", Builtin::Product),
    ("min", Builtin::Min),
    ("max", Builtin::Max),
    ("and", Builtin::And),
    ("or", Builtin::Or),
    ("last", Builtin::Last),
];

pub(super) enum Named<'e> {
    Builtin(Builtin, Site),
    User(Rc<Definition>, &'e Path),
}

/// A reduction or scan that is being built.
pub(super) struct Fold {
    pub monoid: Id<Monoid>,
    /// The fields so far, in the monoid's types.
    pub running: Vec<Node>,
    /// One item, whose type the total has.
    item: Val,
    /// For a sum or a product: which, and for each field the values so far that have its accumulator's type.
    working: Option<(Builtin, Vec<Vec<Node>>)>,
}

impl Evaluator<'_> {
    pub(super) fn named_monoid<'e>(&mut self, expr: &'e Expr) -> Outcome<Named<'e>> {
        let builtins = || listed(BUILTINS.map(|(name, _)| name));
        let Some(path) = syntax::as_path(expr) else {
            return self.fail(expr, format!("expected a `#[monoid]` function, or one of {}", builtins()));
        };
        if let Some(&(_, builtin)) = BUILTINS.iter().find(|(name, _)| path.is_ident(name)) {
            return Ok(Named::Builtin(builtin, expr.into()));
        }
        let definition = self.definition(path)?;
        if definition.monoid.is_none() {
            let message = format!(
                "`{}` is not a monoid; mark it `#[monoid(identity = ..)]`, or use one of {}",
                definition.name(),
                builtins()
            );
            return self.fail(expr, message);
        }
        Ok(Named::User(definition, path))
    }

    /// The type that `builtin` combines values of `ty` in.
    pub(super) fn working_type(&mut self, builtin: Builtin, ty: Ty, site: Site) -> Outcome<Ty> {
        match builtin {
            Builtin::Sum | Builtin::Product => Ok(self.accumulator(ty, site)),
            Builtin::And | Builtin::Or => {
                self.need(ty, Need::Meets(Bound::Bits), "this monoid", site).map(|()| ty)
            }
            _ => Ok(ty),
        }
    }

    /// `builtin`, on each field by itself.
    pub(super) fn builtin_monoid(&mut self, builtin: Builtin, types: &[Ty]) -> Id<Monoid> {
        // Its values are made in the kernel; the monoids of single fields are only a step on the way.
        let kept = std::mem::take(&mut self.graph.kernel.monoids);
        let mut whole: Option<Monoid> = None;
        for &ty in types {
            let field = self.graph.kernel.builtin_monoid(builtin, Dtype::U32.into());
            let field = self.graph.kernel.monoids[field].clone();
            [field.identity[0], field.left[0], field.right[0], field.combined[0]]
                .into_iter()
                .for_each(|node| self.graph.set_type(node, ty));
            match &mut whole {
                None => whole = Some(field),
                Some(whole) => {
                    whole.builtin = None;
                    whole.identity.extend(field.identity);
                    whole.left.extend(field.left);
                    whole.right.extend(field.right);
                    whole.combined.extend(field.combined);
                }
            }
        }
        self.graph.kernel.monoids = kept;
        self.graph.kernel.monoids.push(whole.expect("an item has a scalar"))
    }

    /// The monoid that a user's function makes for items like `item`.
    pub(super) fn user_monoid(
        &mut self,
        definition: &Definition,
        path: &Path,
        item: &Val,
        site: &Expr,
    ) -> Outcome<Id<Monoid>> {
        let (syn::Item::Fn(function), Some(options)) = (&definition.item, &definition.monoid) else {
            return Err(Reported);
        };
        let scope = self.instantiate(definition, path)?;
        // A monoid is a function of its operands alone.
        let guards = std::mem::take(&mut self.guards);
        let monoid = self.inside(scope, |this| {
            let ty = this.monoid_type(function)?;
            this.unify(&ty, item, site)?;
            this.evaluate_monoid(function, options, &ty)
        });
        self.guards = guards;
        Ok(self.graph.kernel.monoids.push(monoid?))
    }

    pub fn monoid_type(&mut self, function: &ItemFn) -> Outcome<Tree<Ty>> {
        match &function.sig.output {
            syn::ReturnType::Type(_, ty) if function.sig.inputs.len() == 2 => self.ty(ty),
            _ => self.fail(
                &function.sig,
                "a monoid takes two values of one type and returns that type, as in `fn(a: f32, b: f32) -> f32`",
            ),
        }
    }

    pub fn evaluate_monoid(
        &mut self,
        function: &ItemFn,
        options: &MonoidOptions,
        ty: &Tree<Ty>,
    ) -> Outcome<Monoid> {
        // The identity stands in the attribute, so it does not decide whether the function is ordinary Rust.
        let hosting = self.hosting;
        let identity = self
            .expr(&options.identity)
            .and_then(|identity| self.unify(ty, &identity, &options.identity).map(|()| identity));
        self.hosting = hosting;
        let [left, right] = [(); 2].map(|()| ty.map(&mut |ty| self.graph.unique(Op::Operand, ty)));
        let operands = [&left, &right]
            .into_iter()
            .zip(&function.sig.inputs)
            .map(|(value, input)| (value.clone(), input.into()));
        let outer = std::mem::replace(&mut self.in_monoid, true);
        let combined = self.run_function(function, operands.collect());
        self.in_monoid = outer;
        Ok(Monoid {
            name: syntax::name(&function.sig.ident),
            builtin: None,
            commutative: options.commutative,
            identity: identity?.leaves(),
            left: left.leaves(),
            right: right.leaves(),
            combined: combined?.leaves(),
        })
    }

    pub(super) fn fields(&mut self, item: &Val, site: &Expr) -> Outcome<Vec<Node>> {
        match item.leaves() {
            fields if fields.is_empty() => {
                self.fail(site, "this has no value to combine; if it ends in `;`, leave that out")
            }
            fields => Ok(fields),
        }
    }

    /// Starts to combine values like `item`.
    pub(super) fn fold(&mut self, named: &Named, item: Val, site: &Expr) -> Outcome<Fold> {
        let fields = self.fields(&item, site)?;
        match *named {
            Named::User(ref definition, path) => {
                let monoid = self.user_monoid(definition, path, &item, site)?;
                let mut running = fields;
                // Under a false condition the items mean nothing, and must not cause an index error.
                if let Some(&guard) = self.guards.last().filter(|_| self.graph.kernel.monoid_reports(monoid))
                {
                    for (field, identity) in
                        running.iter_mut().zip(self.graph.kernel.monoids[monoid].identity.clone())
                    {
                        *field = self.graph.select(guard, *field, identity);
                    }
                }
                Ok(Fold { monoid, running, item, working: None })
            }
            Named::Builtin(Builtin::Last, at) => {
                self.fail(at, cosize_codegen::check::Problem::LastOutsideMerge)
            }
            Named::Builtin(builtin, at) => {
                let types =
                    all(fields.iter().map(|&field| self.working_type(builtin, self.graph.ty(field), at)))?;
                self.at(at);
                let monoid = self.builtin_monoid(builtin, &types);
                if !matches!(builtin, Builtin::Sum | Builtin::Product) {
                    return Ok(Fold { monoid, running: fields, item, working: None });
                }
                let working: Vec<_> =
                    fields.iter().zip(types).map(|(&field, ty)| self.cast_wide(field, ty, at)).collect();
                let running = working.iter().filter_map(|casts| casts.last().copied()).collect();
                Ok(Fold { monoid, running, item, working: Some((builtin, working)) })
            }
        }
    }

    /// Gives the fields so far as the items of a loop, and carries on with that loop's results.
    pub(super) fn restart(&mut self, fold: &mut Fold) -> Vec<Node> {
        let results: Vec<_> =
            fold.running.iter().map(|&field| self.graph.unique(Op::Result, self.graph.ty(field))).collect();
        if let Some((_, working)) = &mut fold.working {
            working.iter_mut().zip(&results).for_each(|(working, &result)| working.push(result));
        }
        std::mem::replace(&mut fold.running, results)
    }

    pub(super) fn total(&mut self, fold: &Fold) -> Val {
        let Some((builtin, working)) = &fold.working else {
            return fold.item.refill(fold.running.iter().copied());
        };
        let Monoid { identity, left, right, combined, .. } = self.graph.kernel.monoids[fold.monoid].clone();
        fold.item.refill(fold.item.leaves().into_iter().enumerate().map(|(at, item)| {
            let (wide, own) = (fold.running[at], [identity[at], left[at], right[at], combined[at]]);
            let total = Total { builtin: *builtin, working: [&working[at][..], &own].concat() };
            self.narrow(total, wide, self.graph.ty(item))
        }))
    }
}
