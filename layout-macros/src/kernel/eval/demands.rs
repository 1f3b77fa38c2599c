//! The demands that operations make of types, met at once or when inference has settled them.

use std::collections::HashSet;

use cosize_codegen::scalar::Scalar;
use cosize_codegen::tile::{Bound, Type};

use super::{Evaluator, Val};
use crate::kernel::graph::Node;
use crate::kernel::infer::{Kind, Need, Ty};
use crate::kernel::report::{Outcome, Reported, Site};
use crate::kernel::tree::Tree;

/// What must hold of a type once it is known.
pub struct Obligation {
    ty: Ty,
    site: Site,
    demand: Demand,
}

pub enum Demand {
    Need(Need, String),
    HoldsInteger(i128),
    HoldsFloat(f64),
    /// Something else has decided it.
    Inferred,
}

impl Evaluator<'_> {
    /// A type that other code must decide.
    pub(super) fn inferred(&mut self, site: Site) -> Ty {
        let ty = self.graph.types.fresh(Kind::Any);
        self.obligations.push(Obligation { ty, site, demand: Demand::Inferred });
        ty
    }

    pub(super) fn accumulator(&mut self, of: Ty, site: Site) -> Ty {
        let of = self.graph.types.resolve(of);
        if let Ty::Known(known) = of {
            return Ty::Known(known.accumulator());
        }
        let kind = self.graph.types.kind(of).unwrap_or(Kind::Any);
        let accumulator = self.graph.types.fresh(kind);
        self.accumulators.push((of, accumulator, site));
        accumulator
    }

    /// Gives each accumulator whose type has become known its own type.
    fn propagate(&mut self) -> Outcome<()> {
        let is_known = |this: &Self, of: Ty| matches!(this.graph.types.resolve(of), Ty::Known(_));
        self.spend(self.accumulators.len() / 16)?;
        while let Some(ready) = self.accumulators.iter().position(|&(of, ..)| is_known(self, of)) {
            let (of, accumulator, site) = self.accumulators.remove(ready);
            let actual = self.accumulator(of, site);
            if !self.graph.types.unify(&self.graph.kernel, accumulator, actual) {
                return self.mismatch(&Tree::Leaf(accumulator), &Tree::Leaf(actual), site);
            }
        }
        Ok(())
    }

    pub(super) fn type_of(&self, value: &Val) -> Tree<Ty> {
        value.map(&mut |node| self.graph.ty(node))
    }

    pub fn describe(&self, ty: &Tree<Ty>) -> String {
        ty.describe(&|leaf| self.graph.types.describe(&self.graph.kernel, leaf))
    }

    pub(super) fn describe_value(&self, value: &Val) -> String {
        self.describe(&self.type_of(value))
    }

    fn mismatch<T>(&mut self, expected: &Tree<Ty>, found: &Tree<Ty>, site: impl Into<Site>) -> Outcome<T> {
        let (wanted, given) = (self.describe(expected), self.describe(found));
        let advice = match (expected, found) {
            (Tree::Leaf(_), Tree::Leaf(_)) if wanted == "bool" => "; compare it, as in `x != 0`".into(),
            (Tree::Leaf(_), Tree::Leaf(_)) if wanted == "{integer}" || given == "{integer}" => {
                "; a float literal has a point, as in `2.0`".into()
            }
            (Tree::Leaf(_), Tree::Leaf(_)) if wanted == "{float}" => "; convert it with `as f32`".into(),
            (Tree::Leaf(_), Tree::Leaf(_)) => format!("; convert it with `as {wanted}`"),
            _ => String::new(),
        };
        self.fail(site, format!("expected `{wanted}`, found `{given}`{advice}"))
    }

    pub fn unify(&mut self, expected: &Tree<Ty>, found: &Val, site: impl Into<Site>) -> Outcome<()> {
        let found = self.type_of(found);
        self.spend(found.size())?;
        let graph = &mut self.graph;
        let mut pairs = expected.leaves().into_iter().zip(found.leaves());
        if expected.is_congruent(&found) && pairs.all(|(a, b)| graph.types.unify(&graph.kernel, a, b)) {
            return self.propagate();
        }
        self.mismatch(expected, &found, site)
    }

    pub(super) fn expect(&mut self, expected: Ty, found: Node, site: impl Into<Site>) -> Outcome<()> {
        if self.graph.types.resolve(expected) == self.graph.ty(found) {
            return Ok(());
        }
        self.unify(&Tree::Leaf(expected), &Tree::Leaf(found), site)
    }

    /// Says that `what` works only on some types.
    pub(super) fn need(
        &mut self,
        ty: Ty,
        need: Need,
        what: impl ToString,
        site: impl Into<Site>,
    ) -> Outcome<()> {
        match self.graph.types.resolve(ty) {
            // An inlined item was checked where it is written, for every type that it admits.
            _ if need == Need::Meets(Bound::Element) || self.scope.uses.is_some() => Ok(()),
            Ty::Known(known) if need.is_met(&self.graph.kernel, known) => Ok(()),
            _ => self.demand(ty, Demand::Need(need, what.to_string()), site.into()),
        }
    }

    /// Checks `demand` now, or once `ty` is known.
    pub(super) fn demand(&mut self, ty: Ty, demand: Demand, site: Site) -> Outcome<()> {
        let Ty::Known(known) = self.graph.types.resolve(ty) else {
            self.obligations.push(Obligation { ty, site, demand });
            return Ok(());
        };
        let name = self.describe(&Tree::Leaf(ty));
        let message = match (demand, known) {
            (Demand::Need(need, what), _) if !need.is_met(&self.graph.kernel, known) => {
                let advice = match (need, known) {
                    (Need::Meets(bound), Type::Generic(generic) | Type::Accumulator(generic)) => {
                        format!(
                            "bound it with `{}: {bound:?}`, or convert",
                            self.graph.kernel.generics[generic].name
                        )
                    }
                    _ => "convert".into(),
                };
                format!("{what} needs {}, but this is `{name}`; {advice} it with `as`", need.describe())
            }
            (Demand::HoldsInteger(value), Type::Concrete(dtype))
                if dtype.is_integer() && Scalar::from_int(dtype, value).int() != value =>
            {
                format!("{value} is out of range for `{name}`")
            }
            (Demand::HoldsFloat(value), Type::Concrete(dtype))
                if Scalar::from_float(dtype, value).float().is_infinite() =>
            {
                format!("this literal is out of range for `{name}`; for infinity, write `{name}::INFINITY`")
            }
            _ => return Ok(()),
        };
        self.fail(site, message)
    }

    /// Gives the open types their defaults, and checks what was waiting for them. Gives the floats that took the default.
    pub(super) fn settle_types(&mut self, complete: bool) -> HashSet<Node> {
        // A dry run may have settled more types.
        let _ = self.propagate();
        // A float that is known only through its accumulator has that type.
        for (of, accumulator, _) in self.accumulators.clone() {
            if self.graph.types.kind(of) == Some(Kind::FloatLiteral) {
                self.graph.types.unify(&self.graph.kernel, of, accumulator);
            }
        }
        let untyped = self.graph.untyped_floats();
        self.force_types(complete);
        untyped
    }

    fn force_types(&mut self, complete: bool) {
        while let Some(&(of, ..)) = self.accumulators.first().filter(|_| complete) {
            self.graph.types.force(of);
            if let Err(Reported) = self.propagate() {
                return;
            }
        }
        for Obligation { ty, site, demand } in std::mem::take(&mut self.obligations) {
            let kind = self.graph.types.kind(ty);
            if complete && kind == Some(Kind::Any) {
                self.report.error(site, "nothing decides this type; write it out");
                return;
            }
            if complete || kind.is_none() {
                self.graph.types.force(ty);
                let _ = self.demand(ty, demand, site);
            }
        }
    }
}
