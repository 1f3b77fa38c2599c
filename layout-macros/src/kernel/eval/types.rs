//! Types as the user writes them, and the demands that operations make of types.

use std::rc::Rc;

use cosize_codegen::dtype::Dtype;
use cosize_codegen::ir::{Bound, Generic, Type};
use cosize_codegen::scalar::Scalar;
use syn::spanned::Spanned;
use syn::{Expr, GenericArgument, GenericParam, Generics, Ident, Item, Path, TypeParamBound, WherePredicate};

use super::{Evaluator, Hosting, Val};
use crate::kernel::definition::Definition;
use crate::kernel::graph::Node;
use crate::kernel::infer::{Kind, Need, Ty};
use crate::kernel::report::{Outcome, Reported, Site, all};
use crate::kernel::syntax::{self, bare, bare_type};
use crate::kernel::tree::{Shape, Tree};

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

const BOUNDS: [(&str, Bound); 5] = [
    ("Element", Bound::Element),
    ("Number", Bound::Number),
    ("Float", Bound::Float),
    ("Integer", Bound::Integer),
    ("Bits", Bound::Bits),
];

impl Evaluator<'_> {
    /// The type parameters of an item, each with the one bound that its bounds amount to.
    pub fn bounds<'g>(&mut self, generics: &'g Generics) -> Outcome<Vec<(&'g Ident, Bound)>> {
        let mut params = all(generics.params.iter().map(|param| match param {
            GenericParam::Type(param) => Ok((&param.ident, param.bounds.iter().collect::<Vec<_>>())),
            _ => self.fail(param, "only types can be generic here; for a size, write a `#[device] const`"),
        }))?;
        for predicate in generics.where_clause.iter().flat_map(|clause| &clause.predicates) {
            if let WherePredicate::Type(predicate) = predicate
                && let syn::Type::Path(bounded) = bare_type(&predicate.bounded_ty)
                && let Some((_, bounds)) = params.iter_mut().find(|(ident, _)| bounded.path.is_ident(*ident))
            {
                bounds.extend(&predicate.bounds);
            } else {
                return self.fail(predicate, "only a type parameter can be bounded here, as in `T: Float`");
            }
        }
        all(params.into_iter().map(|(ident, written)| {
            let bounds = all(written.into_iter().map(|bound| self.bound(bound)))?;
            let admits = |dtype: Dtype| bounds.iter().all(|bound| bound.admits(dtype));
            match BOUNDS
                .iter()
                .find(|(_, bound)| Dtype::ALL.into_iter().all(|dtype| bound.admits(dtype) == admits(dtype)))
            {
                Some(&(_, bound)) => Ok((ident, bound)),
                None => self.fail(ident, format!("no type meets all the bounds of `{ident}`")),
            }
        }))
    }

    fn bound(&mut self, bound: &TypeParamBound) -> Outcome<Bound> {
        let name = match bound {
            TypeParamBound::Trait(bound) => syntax::last_name(&bound.path),
            _ => String::new(),
        };
        match BOUNDS.iter().find(|(known, _)| *known == name) {
            Some(&(_, bound)) => Ok(bound),
            None if name == "Copy" || name == "Clone" => Ok(Bound::Element),
            None => self.fail(
                bound,
                "the bounds of a kernel's types are `Element`, `Number`, `Float`, `Integer` and `Bits`",
            ),
        }
    }

    /// Declares the type parameters of the item being expanded.
    pub fn declare_generics(&mut self, generics: &Generics) -> Outcome<()> {
        let bounds = self.bounds(generics);
        let mut outcome = bounds.as_ref().map(drop).map_err(|reported| *reported);
        // After an error they are declared all the same, so that the stub has the right signature.
        for (at, syn::TypeParam { ident, .. }) in generics.type_params().enumerate() {
            let (name, bound) =
                (syntax::name(ident), bounds.as_ref().map_or(Bound::Element, |bounds| bounds[at].1));
            if self.named_type(&name).is_some() {
                outcome = self.fail(ident, format!("there is already a type called `{name}`"));
            }
            let dtype = if bound.admits(Dtype::F32) { Dtype::F32 } else { Dtype::I32 };
            let generic = self.graph.kernel.generics.push(Generic { name: name.clone(), bound, dtype });
            self.scope.types.push((name, Ty::Known(Type::Generic(generic))));
            self.restrict(Hosting::Nowhere);
        }
        outcome
    }

    fn named_type(&mut self, name: &str) -> Option<Ty> {
        if let Some((_, ty)) = self.scope.types.iter().find(|(own, _)| own == name) {
            return Some(*ty);
        }
        if name == "usize" {
            self.restrict(Hosting::ConstantsOnly);
            return Some(Ty::U32);
        }
        let dtype = Dtype::ALL.into_iter().find(|dtype| dtype.name() == name)?;
        if matches!(dtype, Dtype::F16 | Dtype::Bf16) {
            self.restrict(Hosting::Nowhere);
        }
        Some(Ty::of(dtype))
    }

    /// The scalar type with this path, such as `f32`, `half::f16` or `T::Acc`.
    pub(super) fn scalar_named(&mut self, segments: &[String], site: Site) -> Option<Ty> {
        match segments {
            [name] => self.named_type(name),
            [of @ .., last] if last == "Acc" => {
                self.restrict(Hosting::Nowhere);
                self.scalar_named(of, site).map(|of| self.accumulator(of, site))
            }
            [.., last] if Dtype::ALL.iter().any(|dtype| dtype.name() == last) => self.named_type(last),
            _ => None,
        }
    }

    pub fn ty(&mut self, ty: &syn::Type) -> Outcome<Tree<Ty>> {
        self.deeper(ty, |this| match bare_type(ty) {
            syn::Type::Infer(infer) => Ok(Tree::Leaf(this.inferred(infer.underscore_token.span.into()))),
            syn::Type::Tuple(tuple) => {
                let parts = all(tuple.elems.iter().map(|part| this.ty(part)))?;
                this.group(Shape::Tuple, parts, tuple.paren_token.span.join())
            }
            syn::Type::Array(array) => {
                let part = this.ty(&array.elem);
                this.repeat(part, &array.len)
            }
            syn::Type::Path(path) if path.qself.is_none() => this.type_at(&path.path),
            _ => this.fail(
                ty,
                "a kernel's values are scalars, tuples, arrays and `#[device]` structs, passed by value",
            ),
        })
    }

    fn type_at(&mut self, path: &Path) -> Outcome<Tree<Ty>> {
        let names = syntax::segment_names(path);
        if let Some(scalar) = self.scalar_named(&names, path.segments[0].ident.span().into()) {
            return Ok(Tree::Leaf(scalar));
        }
        let last = syntax::last_name(path);
        if matches!(&*last, "In" | "Out" | "InOut" | "Segments" | "Extent" | "Index" | "Distinct") {
            return self.fail(
                path,
                format!("`{last}` is for a kernel's own parameters; pass a helper the elements it needs"),
            );
        }
        let is_parameter = last.len() == 1 && names.len() == 1;
        if is_parameter
            || last.starts_with(char::is_lowercase)
            || matches!(&*last, "Option" | "Vec" | "String" | "Self")
        {
            let known = "bool, u8, i8, u16, i16, u32, i32, u64, i64, f16, bf16, f32, f64";
            return self.fail(
                path,
                format!("`{last}` is not a type here; use {known}, or declare a type parameter"),
            );
        }
        self.struct_type(path).map(|(_, ty)| ty)
    }

    pub(super) fn struct_type(&mut self, path: &Path) -> Outcome<(Rc<Definition>, Tree<Ty>)> {
        let definition = self.definition(path)?;
        let Item::Struct(item) = &definition.item else {
            return self.fail(path, format!("`{}` is not a struct", definition.name()));
        };
        let scope = self.instantiate(&definition, path)?;
        let fields = self.inside(scope, |this| all(item.fields.iter().map(|field| this.ty(&field.ty))))?;
        let ty = self.group(Shape::Struct(definition.clone()), fields, item.ident.span())?;
        Ok((definition, ty))
    }

    /// The type that `ty` names, if that needs no import.
    pub fn plain_scalar(&mut self, ty: &syn::Type) -> Option<Ty> {
        let syn::Type::Path(path) = bare_type(ty) else { return None };
        let names = syntax::segment_names(&path.path);
        let is_plain = path.qself.is_none() && names != ["usize"] && syntax::arguments(&path.path).is_empty();
        self.scalar_named(&names, ty.into()).filter(|_| is_plain)
    }

    pub fn scalar_type(&mut self, ty: &syn::Type) -> Outcome<Ty> {
        match self.ty(ty)? {
            Tree::Leaf(scalar) => Ok(scalar),
            _ => self.fail(ty, "expected a scalar type, such as `f32` or a type parameter"),
        }
    }

    pub(super) fn type_argument(&mut self, argument: &GenericArgument) -> Outcome<Ty> {
        match argument {
            GenericArgument::Type(ty) => self.scalar_type(ty),
            _ => self.fail(argument, "expected a scalar type"),
        }
    }

    /// `[part; length]`, of values or of types.
    pub(super) fn repeat<T: Copy>(&mut self, part: Outcome<Tree<T>>, length: &Expr) -> Outcome<Tree<T>> {
        if !matches!(bare(length), Expr::Lit(_)) {
            self.restrict(Hosting::ConstantsOnly);
        }
        let count = self.static_integer(length, "the length of an array")?.1;
        let part = part?;
        let Ok(count) = usize::try_from(count) else {
            return self.fail(length, format!("an array cannot have {count} elements"));
        };
        self.fits_aggregate(count.saturating_mul(part.size()), length.span())?;
        Ok(Tree::Group(Shape::Array, vec![part; count].into()))
    }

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

    pub(super) fn describe(&self, ty: &Tree<Ty>) -> String {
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

    /// Gives the open types their defaults, and checks what was waiting for them.
    pub(super) fn settle_types(&mut self, complete: bool) {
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
