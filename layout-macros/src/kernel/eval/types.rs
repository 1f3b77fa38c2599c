//! Types as the user writes them.

use std::rc::Rc;

use cosize_codegen::dtype::Dtype;
use cosize_codegen::tile::{Bound, Generic, Type};
use syn::spanned::Spanned;
use syn::{Expr, GenericArgument, GenericParam, Generics, Ident, Item, Path, TypeParamBound, WherePredicate};

use super::{Evaluator, Hosting};
use crate::kernel::definition::Definition;
use crate::kernel::infer::Ty;
use crate::kernel::report::{Outcome, Site, all};
use crate::kernel::syntax::{self, bare, bare_type};
use crate::kernel::tree::{Shape, Tree};

const BOUNDS: [(&str, Bound); 5] = [
    ("Element", Bound::Element),
    ("Number", Bound::Number),
    ("Float", Bound::Float),
    ("Integer", Bound::Integer),
    ("Bits", Bound::Bits),
];

/// The types that hold two 4-bit integers in a byte on the host. In a kernel they are arrays.
const PAIRS: [(&str, Dtype); 2] = [("u4x2", Dtype::U4), ("i4x2", Dtype::I4)];

/// Whether Rust itself has the type.
pub fn is_primitive(dtype: Dtype) -> bool {
    !matches!(dtype, Dtype::F16 | Dtype::Bf16 | Dtype::U4 | Dtype::I4)
}

/// The name of `ty` and what it holds, if it is one of the [`PAIRS`].
pub fn as_pair(ty: &syn::Type) -> Option<(&'static str, Dtype)> {
    let syn::Type::Path(path) = bare_type(ty) else { return None };
    PAIRS.into_iter().find(|(name, _)| syntax::last_name(&path.path) == *name)
}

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
        if !is_primitive(dtype) {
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
            pair if let Some((_, half)) = as_pair(pair) => {
                this.restrict(Hosting::Nowhere);
                Ok(Tree::Group(Shape::Array, [0; 2].map(|_| Tree::Leaf(Ty::of(half))).into()))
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
        if names.len() == 1 && syntax::is_one_letter(&last) {
            let message =
                format!("there is no type parameter `{last}`; declare it, or give the struct a longer name");
            return self.fail(path, message);
        }
        if last.starts_with(char::is_lowercase) || matches!(&*last, "Option" | "Vec" | "String" | "Self") {
            let known = "bool, u4, i4, u8, i8, u16, i16, u32, i32, u64, i64, f16, bf16, f32, f64";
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
}
