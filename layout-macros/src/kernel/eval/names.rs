//! What a name means.
//!
//! Two variables of one name are different if different macros wrote them. Stable Rust does not say so to a procedural
//! macro, except in a span's debug form. That gives the answer here, and wherever it mattered rustc is asked to confirm
//! it, on a shadow of the declarations. It also confirms the value of each `#[device] const`, which is found as a macro,
//! and so past a plain `const` that hides it.

use std::cell::RefCell;
use std::collections::BTreeMap;

use cosize_codegen::scalar::Scalar;
use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Expr, Path};

use super::{Binding, Evaluator, Variable};
use crate::kernel::graph::Node;
use crate::kernel::syntax;

/// Constants that fail to build if rustc takes a name for something else than the kernel did.
#[derive(Default)]
pub struct Shadows {
    variables: RefCell<BTreeMap<String, TokenStream>>,
    /// The scalar constants that the host has too, by path.
    pub constants: BTreeMap<String, (Path, Node)>,
}

impl Shadows {
    fn add(&self, declared: &[&Ident], used: &Ident, chosen: usize) {
        let contexts: Vec<_> = declared.iter().map(|ident| context(ident)).collect();
        let key = format!("{contexts:?} {:?} {used}", context(used).ok_or(used.span()));
        self.variables.borrow_mut().entry(key).or_insert_with(|| {
            let (numbers, name) = (0..declared.len(), syntax::name(used));
            let message = format!(
                "several macros declare a `{name}` here, and a kernel cannot tell which is meant; rename one"
            );
            let check = quote_spanned!(used.span()=> ::core::assert!(#used == #chosen, #message));
            quote! {
                #[allow(unused_variables, non_snake_case, clippy::all)]
                const _: () = { #(let #declared = #numbers;)* #check };
            }
        });
    }

    /// `values` has the kernel's constants, by position.
    pub fn into_tokens(self, values: &[Option<Scalar>]) -> TokenStream {
        let constants = self.constants.into_iter().filter_map(|(name, (path, node))| {
            let value = values[node.index()].filter(|value| !value.float().is_nan())?;
            let (bits, integer) = (value.float().to_bits(), value.int());
            let holds = match value.dtype().is_float() {
                true => quote!((#path as ::core::primitive::f64).to_bits() == #bits),
                false => quote!(#path as ::core::primitive::i128 == #integer),
            };
            let message = format!(
                "`{name}` is {value} in a kernel, but not to Rust; if a plain `const` hides it here, mark that one `#[device]`"
            );
            let check = quote_spanned!(path.segments.last()?.ident.span()=> ::core::assert!(#holds, #message));
            Some(quote!(#[allow(deprecated, trivial_numeric_casts, clippy::all)] const _: () = #check;))
        });
        self.variables.into_inner().into_values().chain(constants).collect()
    }
}

/// The number of the macro expansion that wrote `ident`, from a span that prints as `#7 bytes(..)`.
fn context(ident: &Ident) -> Option<u32> {
    format!("{:?}", ident.span()).strip_prefix('#')?.split(' ').next()?.parse().ok()
}

impl Evaluator<'_> {
    /// Declares a variable or a parameter.
    pub fn declare(&mut self, ident: &Ident, binding: Binding, mutable: bool) {
        let (name, local) = (syntax::name(ident), Some(ident.clone()));
        self.scope.variables.push(Variable {
            name,
            local,
            binding,
            mutable,
            is_captured: false,
            loops: self.loops.len(),
        });
    }

    /// Declares an axis or a constant, which every macro can name.
    pub fn declare_item(&mut self, name: String, binding: Binding) {
        let loops = self.loops.len();
        self.scope.variables.push(Variable {
            name,
            local: None,
            binding,
            mutable: false,
            is_captured: false,
            loops,
        });
    }

    /// The position in the scope of what `ident` names.
    pub(super) fn variable(&self, ident: &Ident) -> Option<usize> {
        let name = syntax::name(ident);
        let named = || self.scope.variables.iter().enumerate().filter(|(_, variable)| variable.name == name);
        let item = named().rfind(|(_, variable)| variable.local.is_none()).map(|(at, _)| at);
        let (places, locals): (Vec<usize>, Vec<&Ident>) = named()
            .filter(|&(at, _)| Some(at) > item && at >= self.scope.first_visible)
            .filter_map(|(at, variable)| Some((at, variable.local.as_ref()?)))
            .unzip();
        if places.len() + usize::from(item.is_some()) < 2 {
            return places.first().copied().or(item);
        }
        let (own, contexts) = (context(ident), Vec::from_iter(locals.iter().map(|local| context(local))));
        let matched = contexts.iter().rposition(|&context| context == own);
        if matched.is_none() && item.is_some() {
            return item;
        }
        // A name that Rust would not find is the innermost, so a macro may offer its caller a variable.
        let chosen = matched.unwrap_or(places.len() - 1);
        if contexts.iter().any(|context| context.is_none() || *context != contexts[0]) {
            self.shadows.add(&locals, ident, chosen);
        }
        Some(places[chosen])
    }

    /// What `expr` names, if it is a single name in scope.
    pub(super) fn binding(&self, expr: &Expr) -> Option<Binding> {
        Some(self.scope.variables[self.variable(syntax::as_ident(expr)?)?].binding.clone())
    }

    /// Runs `inside`, then forgets the names it declared.
    pub(super) fn scoped<T>(&mut self, inside: impl FnOnce(&mut Self) -> T) -> T {
        let declared = self.scope.variables.len();
        let result = inside(self);
        self.scope.variables.truncate(declared);
        result
    }
}
