//! `#[device]` and `#[monoid]`: check an item where it is written, and export it for kernels.

use cosize_codegen::tile::{Op, Type};
use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Error, Item, ItemFn, parse_quote};

use super::definition::heading;
use super::eval::{BUILTINS, Evaluator, Hosting};
use super::infer::Ty;
use super::library::Library;
use super::options::MonoidOptions;
use super::report::{Outcome, Reported, all};
use super::{Payload, glance, syntax};
use crate::import::{self, Definition, Imports};

/// `#[device]`.
pub fn device(payload: TokenStream, imports: &Imports) -> syn::Result<TokenStream> {
    expand("device", payload, imports)
}

/// `#[monoid]`.
pub fn monoid(payload: TokenStream, imports: &Imports) -> syn::Result<TokenStream> {
    expand("monoid", payload, imports)
}

fn expand(kind: &str, tokens: TokenStream, imports: &Imports) -> syn::Result<TokenStream> {
    let payload = Payload::new(tokens.clone())?;
    let item: Item = syn::parse2(payload.item.clone())?;
    let (
        Some((name, _)),
        Item::Fn(ItemFn { vis, .. })
        | Item::Struct(syn::ItemStruct { vis, .. })
        | Item::Const(syn::ItemConst { vis, .. }),
    ) = (heading(&item), &item)
    else {
        return Err(Error::new_spanned(
            &item,
            "`#[device]` is for a function, a struct or a constant, and `#[monoid]` for a function",
        ));
    };

    let mut evaluator = Evaluator::new(Library::new(imports, Some(syntax::name(name))), name.span());
    payload.report_stray_attributes(&mut evaluator.report);
    let checked = evaluator.device_item(kind, &payload.options, &item, name);
    let hosting = evaluator.hosting;
    let (_, report, library) = evaluator.finish(checked.is_ok());
    if let Some(request) = library.request(kind, &tokens) {
        return Ok(request);
    }

    let is_sound = checked.is_ok() && report.is_clean();
    let definition = if is_sound {
        let options = &payload.options;
        let marker = (kind == "monoid").then(|| quote!(#[monoid(#options)]));
        Definition::new(kind, name, quote!(#marker #item), imports.clone())
    } else {
        Definition::failed(name)
    };
    let export = import::export(vis, name, &definition);
    let host = on_host(&item, hosting, is_sound).map(|item| quote!(#[allow(dead_code, unused_parens)] #item));
    let element = as_element(&item);
    Ok([report.to_compile_errors(), quote!(#host #element #export)].into_iter().collect())
}

/// Lets tensors hold a struct whose fields lie in order, if it turns out to be `Pod`.
fn as_element(item: &Item) -> Option<TokenStream> {
    let Item::Struct(item) = item else { return None };
    let orders = |_: Option<&_>, token: &_| matches!(token, TokenTree::Ident(word) if word == "C" || word == "transparent");
    let mut reprs = item.attrs.iter().filter(|attribute| attribute.path().is_ident("repr"));
    reprs.find(|repr| glance::any(repr.to_token_stream(), &orders))?;
    let (cosize, name, mut generics) = (import::crate_path(), &item.ident, item.generics.clone());
    // Without the lifetime, rustc would refuse a bound that does not hold.
    generics.make_where_clause().predicates.push(parse_quote!(for<'any> Self: #cosize::__private::Plain));
    let (declared, applied, bounds) = generics.split_for_impl();
    Some(quote!(impl #declared #cosize::__private::Struct for #name #applied #bounds {}))
}

/// The item as ordinary Rust, where it is that. After an error a function keeps its signature for its callers.
fn on_host(item: &Item, hosting: Hosting, is_sound: bool) -> Option<TokenStream> {
    match (item, hosting) {
        (Item::Struct(_), _) => Some(item.to_token_stream()),
        (Item::Const(_), Hosting::Anywhere | Hosting::ConstantsOnly) | (Item::Fn(_), Hosting::Anywhere)
            if is_sound =>
        {
            Some(item.to_token_stream())
        }
        (Item::Fn(function), Hosting::Anywhere) => {
            let stub = ItemFn { block: parse_quote!({ ::core::unreachable!() }), ..function.clone() };
            Some(quote!(#[allow(unused)] #stub))
        }
        _ => None,
    }
}

impl Evaluator<'_> {
    fn device_item(&mut self, kind: &str, options: &TokenStream, item: &Item, name: &Ident) -> Outcome<()> {
        let reserved = match item {
            Item::Fn(_) if kind == "monoid" => BUILTINS.iter().any(|(builtin, _)| name == builtin),
            Item::Fn(_) => syntax::RESERVED_CALLS.iter().any(|call| name == call),
            _ => name == "NO_INDEX",
        };
        if reserved {
            return self.fail(name, format!("`{name}` is part of the kernel language; choose another name"));
        }
        if kind == "device" && !options.is_empty() {
            return self.fail(options, "`#[device]` takes no arguments");
        }
        self.declare_generics(heading(item).ok_or(Reported)?.1)
            .inspect_err(|_| self.hosting = Hosting::Nowhere)?;
        match item {
            Item::Fn(function) if kind == "monoid" => {
                let options: MonoidOptions = self.parsed(syn::parse2(options.clone()))?;
                self.signature_types(function)?;
                let ty = self.monoid_type(function)?;
                self.evaluate_monoid(function, &options, &ty).map(drop)
            }
            Item::Fn(function) => {
                let types = self.signature_types(function)?;
                let unknowns = types
                    .iter()
                    .map(|ty| (ty.map(&mut |ty| self.graph.unique(Op::Operand, ty)), name.into()));
                let unknowns = unknowns.collect();
                self.run_function(function, unknowns).map(drop)
            }
            _ if kind == "monoid" => {
                self.fail(name, "`#[monoid]` is for a function; mark its struct `#[device]`")
            }
            Item::Struct(item) => all(item.fields.iter().map(|field| self.field(item, &field.ty))).map(drop),
            Item::Const(item) => {
                self.constant_item(item)?;
                // The host's `usize` is wider, so it would not overflow there.
                if self.hosting == Hosting::ConstantsOnly {
                    self.forbid_overflow();
                }
                Ok(())
            }
            _ => Err(Reported),
        }
    }

    fn field(&mut self, item: &syn::ItemStruct, ty: &syn::Type) -> Outcome<()> {
        let is_pod = |_: Option<&_>, token: &_| matches!(token, TokenTree::Ident(word) if word == "Pod");
        let mut derives = item.attrs.iter().filter(|attribute| attribute.path().is_ident("derive"));
        match self.plain_scalar(syntax::innermost_type(ty)) {
            Some(Ty::Known(Type::Concrete(half)))
                if half.bits() == 4 && derives.any(|own| glance::any(own.to_token_stream(), &is_pod)) =>
            {
                let message = format!(
                    "Rust gives each `{half}` a byte, so a tensor's struct holds them in pairs; \
                     for 32 of them write `[{half}x2; 16]`"
                );
                self.fail(ty, message)
            }
            _ => self.ty(ty).map(drop),
        }
    }

    /// The types of the inputs. If the signature has an error, Rust is not shown it again.
    fn signature_types(&mut self, function: &ItemFn) -> Outcome<Vec<super::tree::Tree<Ty>>> {
        let plain = self.plain_function(&function.sig);
        let inputs =
            self.typed_inputs(function).and_then(|inputs| all(inputs.iter().map(|input| self.ty(&input.ty))));
        let output = match &function.sig.output {
            syn::ReturnType::Type(_, ty) => self.ty(ty).map(drop),
            syn::ReturnType::Default => Ok(()),
        };
        plain.and(output).and(inputs).inspect_err(|_| self.hosting = Hosting::Nowhere)
    }
}
