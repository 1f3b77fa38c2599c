//! Patterns, which give values their names.

use cosize_codegen::tile::Op;
use syn::punctuated::Punctuated;
use syn::{Pat, Path, Token};

use super::{Binding, Evaluator, Val};
use crate::kernel::report::{Outcome, all, counted};
use crate::kernel::syntax;
use crate::kernel::tree::{Shape, Tree};

impl Evaluator<'_> {
    /// Declares the names of `pattern`, even on failure, so that their uses raise no further error.
    pub fn bind(&mut self, pattern: &Pat, value: Outcome<Val>) -> Outcome<()> {
        let bound = value.and_then(|value| self.destructure(pattern, value));
        if bound.is_err() {
            self.declare_broken(pattern);
        }
        bound
    }

    fn declare_broken(&mut self, pattern: &Pat) {
        if let Pat::Ident(pattern) = pattern {
            self.declare(&pattern.ident, Binding::Broken, true);
        }
        syntax::subpatterns(pattern).into_iter().for_each(|part| self.declare_broken(part));
    }

    fn destructure(&mut self, pattern: &Pat, value: Val) -> Outcome<()> {
        match (pattern, &value) {
            (Pat::Wild(_), _) => Ok(()),
            (Pat::Paren(inner), _) => self.destructure(&inner.pat, value),
            (Pat::Ident(pattern), _) if pattern.by_ref.is_none() && pattern.subpat.is_none() => {
                self.name(&value, &syntax::name(&pattern.ident));
                self.declare(&pattern.ident, Binding::Value(value), pattern.mutability.is_some());
                Ok(())
            }
            (Pat::Type(typed), _) => {
                if !matches!(syntax::bare_type(&typed.ty), syn::Type::Infer(_)) {
                    let ty = self.ty(&typed.ty)?;
                    self.unify(&ty, &value, &typed.ty)?;
                }
                self.destructure(&typed.pat, value)
            }
            (Pat::Tuple(tuple), Tree::Group(Shape::Tuple, parts)) => self.each(pattern, &tuple.elems, parts),
            (Pat::Slice(slice), Tree::Group(Shape::Array, parts)) => self.each(pattern, &slice.elems, parts),
            (Pat::TupleStruct(tuple), Tree::Group(Shape::Struct(_), parts)) => {
                self.expect_struct(&tuple.path, &value)?;
                self.each(pattern, &tuple.elems, parts)
            }
            (Pat::Struct(fields), Tree::Group(Shape::Struct(_), parts)) => {
                self.expect_struct(&fields.path, &value)?;
                all(fields.fields.iter().map(|field| {
                    let position = self.field_position(&self.type_of(&value), &field.member)?;
                    self.destructure(&field.pat, parts[position].clone())
                }))
                .map(drop)
            }
            (Pat::Tuple(_) | Pat::Slice(_) | Pat::TupleStruct(_) | Pat::Struct(_), _) => {
                self.fail(pattern, format!("this pattern does not fit `{}`", self.describe_value(&value)))
            }
            _ => self.fail(pattern, "a kernel's patterns are names, `_`, tuples, arrays and structs"),
        }
    }

    fn expect_struct(&mut self, path: &Path, value: &Val) -> Outcome<()> {
        let (_, ty) = self.struct_type(path)?;
        self.unify(&ty, value, path)
    }

    fn each(&mut self, whole: &Pat, patterns: &Punctuated<Pat, Token![,]>, parts: &[Val]) -> Outcome<()> {
        let pairs = self.parts_of(whole, patterns, parts)?;
        all(pairs.into_iter().map(|(pattern, part)| self.destructure(pattern, part.clone()))).map(drop)
    }

    /// Each of `patterns` with its part, where `..` passes over some.
    pub(super) fn parts_of<'p, 'v>(
        &mut self,
        whole: &Pat,
        patterns: &'p Punctuated<Pat, Token![,]>,
        parts: &'v [Val],
    ) -> Outcome<Vec<(&'p Pat, &'v Val)>> {
        let rest = patterns.iter().position(|pattern| matches!(pattern, Pat::Rest(_)));
        let named = patterns.len() - usize::from(rest.is_some());
        if named > parts.len() || (rest.is_none() && named < parts.len()) {
            return self.fail(
                whole,
                format!("this pattern has {}, but the value has {}", counted(named, "part"), parts.len()),
            );
        }
        let pairs = patterns.iter().enumerate().filter(|(at, _)| Some(*at) != rest).map(|(at, pattern)| {
            (
                pattern,
                &parts
                    [if rest.is_some_and(|rest| at > rest) { at + parts.len() - patterns.len() } else { at }],
            )
        });
        Ok(pairs.collect())
    }

    /// Gives the user's name to the scalars of `value` that have none yet.
    pub(super) fn name(&mut self, value: &Val, name: &str) {
        if self.scope.built_in || self.spend(1).is_err() {
            return;
        }
        match value {
            Tree::Leaf(node) => {
                let value = &mut self.graph.kernel.values[*node];
                if value.name.is_none()
                    && !matches!(value.op, Op::Literal(_) | Op::Lowest | Op::Highest | Op::Extent(_))
                {
                    value.name = Some(name.into());
                }
            }
            Tree::Group(shape, parts) => {
                let fields = match shape {
                    Shape::Struct(definition) => definition.field_names(),
                    _ => (0..parts.len()).map(|position| position.to_string()).collect(),
                };
                parts
                    .iter()
                    .zip(fields)
                    .for_each(|(part, field)| self.name(part, &format!("{name}_{field}")));
            }
        }
    }
}
