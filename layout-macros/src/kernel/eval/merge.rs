//! Merges into tensors.

use cosize_codegen::tile::{Access, Builtin, Merge, Range, Statement};
use syn::{Expr, ExprMethodCall, parse_quote};

use super::domains::{Domain, Items};
use super::monoid::Named;
use super::place::{Place, Step};
use super::stored::InTensor;
use super::{Evaluator, Val};
use crate::kernel::graph::Node;
use crate::kernel::infer::Ty;
use crate::kernel::report::{Outcome, Site, all, counted};
use crate::kernel::syntax;
use crate::kernel::tree::{Shape, Tree};

impl Evaluator<'_> {
    pub(super) fn merge(&mut self, call: &ExprMethodCall) -> Outcome<()> {
        let [monoid, source] = call.args.iter().collect::<Vec<_>>()[..] else {
            return self.fail(
                &call.method,
                format!("write `.{}(monoid, value)`, as in `out[to[e]].merge(sum, x[e])`", call.method),
            );
        };
        let places = all(syntax::members(&call.receiver).into_iter().map(|target| self.merge_target(target)));
        let (named, item) = (self.named_monoid(monoid), self.expr(source));
        self.merge_into(&places?, &named?, &item?, call)
    }

    fn merge_target(&mut self, target: &Expr) -> Outcome<InTensor> {
        let outer = std::mem::replace(&mut self.is_merging, true);
        let place = self.place(target);
        self.is_merging = outer;
        match place? {
            Place::Stored(place) => Ok(place),
            _ => {
                self.fail(target, "a merge goes into a tensor's element, as in `out[to[e]].merge(sum, x[e])`")
            }
        }
    }

    fn merge_into(
        &mut self,
        places: &[InTensor],
        named: &Named,
        item: &Val,
        call: &ExprMethodCall,
    ) -> Outcome<()> {
        if let ([place], Named::Builtin(..), Tree::Group(Shape::Array, parts)) = (places, named, item)
            && parts.len() > 1
            && self.stored_type_of(place).is_congruent(item)
        {
            return self.merge_array(place, named, (item, parts.len()), call);
        }
        let source = &call.args[1];
        let (fields, targets) = (self.fields(item, source)?, self.merged_scalars(places, call)?);
        if fields.len() != targets.len() {
            let (ty, count) = (self.describe_value(item), counted(fields.len(), "target"));
            let message =
                format!("`{ty}` needs {count}, one for each scalar, as in `(best[i], arg[i]).merge(..)`");
            return self.fail(&call.receiver, message);
        }
        let location = self.at(Site(Site::of(&call.receiver).0, call.method.span()));
        let unordered = call.method == "merge_unordered";
        let merge = |monoid, targets, items| {
            Statement::Merge(Merge { monoid, targets, items, unordered, location, schedule: None })
        };
        match *named {
            Named::User(ref definition, path) => {
                let monoid = self.user_monoid(definition, path, item, source)?;
                all(targets
                    .iter()
                    .zip(&fields)
                    .map(|(target, &field)| self.expect_update(target, field, true, source)))?;
                self.block.push(merge(monoid, targets, fields));
            }
            Named::Builtin(builtin, at) => {
                for (target, field) in targets.into_iter().zip(fields) {
                    let ty =
                        self.working_type(builtin, Ty::Known(self.graph.kernel.params[target.param].ty), at)?;
                    let widens = matches!(builtin, Builtin::Sum | Builtin::Product);
                    self.expect_update(&target, field, widens, source)?;
                    let (item, monoid) = (self.graph.convert(field, ty), self.builtin_monoid(builtin, &[ty]));
                    self.block.push(merge(monoid, vec![target], vec![item]));
                }
            }
        }
        Ok(())
    }

    /// As a loop over the array, since a merge for each element would sort the indices each time.
    fn merge_array(
        &mut self,
        place: &InTensor,
        named: &Named,
        (array, length): (&Val, usize),
        call: &ExprMethodCall,
    ) -> Outcome<()> {
        let domain =
            Domain::new(self.axis_of_extent(length as u32), Range::Whole, Items::Positions, place.site);
        let (mut nest, coordinate) = self.enter(Ok(vec![domain]), &parse_quote!(element));
        let (coordinate, receiver) = (coordinate?.leaves()[0], &call.receiver);
        let done = self
            .stored_item(place.clone(), length, coordinate, &parse_quote!((#receiver)[element]))
            .and_then(|own| {
                let item = self.inner(array, Step::Chosen(coordinate))?;
                self.merge_into(&[own], named, &item, call)
            });
        let (span, body) = self.leave(nest.remove(0));
        self.block.push(Statement::For { span, body });
        done
    }

    /// The scalars of `places`, each of which must have its tensor's type.
    fn merged_scalars(&mut self, places: &[InTensor], call: &ExprMethodCall) -> Outcome<Vec<Access>> {
        let mut targets = Vec::new();
        for place in places {
            for (ty, mut units) in self.stored_type_of(place).leaves().into_iter().zip(self.accesses(place)) {
                if ty != Ty::Known(self.graph.kernel.params[units[0].param].ty) {
                    let message = "this is part of a struct that mixes types, so it cannot be merged into; give it a tensor of its own";
                    return self.fail(&call.receiver, message);
                }
                targets.push(units.remove(0));
            }
        }
        Ok(targets)
    }

    /// An update has its target's type or, if it `may_widen`, that type's accumulator.
    fn expect_update(&mut self, target: &Access, update: Node, may_widen: bool, site: &Expr) -> Outcome<()> {
        let stored = self.graph.kernel.params[target.param].ty;
        if may_widen && self.graph.ty(update) == Ty::Known(stored.accumulator()) {
            return Ok(());
        }
        self.expect(Ty::Known(stored), update, site)
    }
}
