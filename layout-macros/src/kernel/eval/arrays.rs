//! Arithmetic on whole arrays, element by element.

use cosize_codegen::scalar::Binary;
use cosize_codegen::tile::Bound;
use proc_macro2::{Ident, Span};
use syn::{ExprCast, ExprMethodCall, parse_quote};

use super::call::Argument;
use super::closures::Callee;
use super::{Evaluator, Hosting, Val};
use crate::kernel::graph::Node;
use crate::kernel::infer::Need;
use crate::kernel::report::{Outcome, Site, all};
use crate::kernel::tree::{Shape, Tree};

impl Evaluator<'_> {
    /// `apply` on each element of `operands`. They are arrays of one shape, and scalars that serve every element.
    pub(super) fn element_wise(
        &mut self,
        operands: &[Argument],
        mut apply: impl FnMut(&mut Self, &[Node]) -> Outcome<Node>,
    ) -> Outcome<Val> {
        let arrays: Vec<_> = operands.iter().filter(|(value, _)| matches!(value, Tree::Group(..))).collect();
        let shape = &arrays.first().map_or(&operands[0], |first| first).0;
        for (value, site) in &arrays {
            self.restrict(Hosting::Nowhere);
            if value.any_shape(&|shape| *shape != Shape::Array) {
                return self.fail(
                    *site,
                    format!("expected a scalar or an array, found `{}`", self.describe_value(value)),
                );
            }
            if !value.is_congruent(shape) {
                let [wanted, found] = [shape, value].map(|own| self.describe_value(own));
                return self.fail(
                    *site,
                    format!("`{wanted}` goes with a scalar or an array of its shape, not with `{found}`"),
                );
            }
        }
        let leaves: Vec<_> = operands.iter().map(|(value, _)| value.leaves()).collect();
        let count = shape.leaves().len();
        self.spend(count)?;
        let results =
            (0..count).map(|at| apply(self, &Vec::from_iter(leaves.iter().map(|own| own[at % own.len()]))));
        Ok(shape.refill(results.collect::<Outcome<Vec<_>>>()?))
    }

    /// `array as [T; N]`.
    pub(super) fn cast_array(&mut self, cast: &ExprCast) -> Outcome<Val> {
        let (value, to) = (self.expr(&cast.expr), self.ty(&cast.ty));
        let (value, to) = (value?, to?);
        if !value.is_congruent(&to) {
            let (from, to) = (self.describe_value(&value), self.describe(&to));
            return self.fail(
                &cast.ty,
                format!("`as` converts each element, so it cannot make `{from}` into `{to}`"),
            );
        }
        let mut types = to.leaves().into_iter();
        self.element_wise(&[(value, Site::of(&cast.expr))], |this, own| {
            this.cast_scalar(own[0], types.next().expect("they have one shape"), cast)
        })
    }

    pub(super) fn array_method(&mut self, parts: &[Val], call: &ExprMethodCall) -> Outcome<Val> {
        let (name, site) = (&call.method, Site::of(&call.receiver));
        if name == "map" {
            return self.map(parts, call);
        }
        let arguments = self.arguments(&call.args)?;
        let operands = [&[(Tree::Group(Shape::Array, parts.into()), site)], &arguments[..]].concat();
        match &*name.to_string() {
            "len" if arguments.is_empty() => {
                self.restrict(Hosting::ConstantsOnly);
                Ok(Tree::Leaf(self.graph.literal(parts.len() as u32)))
            }
            own @ ("min" | "max") if arguments.is_empty() => {
                self.fail(name, format!("`{own}` compares each element with its argument; for one result, write `reduce({own}, {}, |j| array[j])`", parts.len()))
            }
            own @ ("sum" | "dot") => {
                self.expect_count(usize::from(own == "dot"), arguments.len(), name)?;
                let terms = self.element_wise(&operands, |this, own| {
                    this.need(
                        this.graph.ty(own[0]),
                        Need::Meets(Bound::Number),
                        format_args!("`{name}`"),
                        name.span(),
                    )?;
                    let [a, b] = *own else { return Ok(own[0]) };
                    this.expect(this.graph.ty(a), b, arguments[0].1)?;
                    this.at(name.span());
                    Ok(this.graph.binary(Binary::Mul, a, b))
                })?;
                match terms
                    .leaves()
                    .into_iter()
                    .reduce(|total, term| self.graph.binary(Binary::Add, total, term))
                {
                    Some(total) if matches!(parts[0], Tree::Leaf(_)) => Ok(Tree::Leaf(total)),
                    _ => self.fail(name, format!("`{name}` is for an array of one or more scalars")),
                }
            }
            _ => self.element_wise(&operands, |this, own| {
                let each =
                    own[1..].iter().zip(&arguments).map(|(&value, (_, site))| (Tree::Leaf(value), *site));
                this.method_as_term(name, own[0], &each.collect::<Vec<_>>())
            }),
        }
    }

    fn map(&mut self, parts: &[Val], call: &ExprMethodCall) -> Outcome<Val> {
        let [function] = call.args.iter().collect::<Vec<_>>()[..] else {
            return self.fail(&call.method, "`map` takes a closure or a function, as in `.map(|x| x * x)`");
        };
        let (site, item) = (Site::of(function), Ident::new("item", Span::mixed_site()));
        let calling = parse_quote!(|#item| (#function)(#item));
        let callee = self.callee(function).unwrap_or(Callee::Written(&calling));
        let mapped = parts.iter().map(|part| self.call_closure(&callee, vec![Ok(part.clone())], site));
        let mapped = mapped.collect::<Outcome<Vec<_>>>()?;
        if let Some(ty) = mapped.first().map(|first| self.type_of(first)) {
            all(mapped.iter().map(|part| self.unify(&ty, part, site)))?;
        }
        self.group(Shape::Array, mapped, call.method.span())
    }
}
