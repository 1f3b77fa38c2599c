//! `#[schedule(Name, ..)]`: more schedules for one body.
//!
//! What a body evaluates to may depend on its schedule, so each is built as a kernel of its own.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Attribute, Error, ItemFn};

use super::options::{KernelOptions, NamedOptions};
use super::report::Site;
use super::{Built, Payload, build, syntax};

/// A variant of the kernel's enum `Schedule`.
pub struct Named {
    pub name: Ident,
    pub doc: String,
    pub bytes: Vec<u8>,
}

/// What a kernel is called in errors, accounts and timings. `tune` reads the schedule's name back from it.
pub fn label(kernel: &Ident, schedule: Option<&Ident>) -> String {
    let kernel = syntax::name(kernel);
    schedule.map(|schedule| format!("{kernel}[{schedule}]")).unwrap_or(kernel)
}

pub fn take_attributes(function: &mut ItemFn) -> Vec<Attribute> {
    function.attrs.extract_if(.., |attribute| attribute.path().is_ident("schedule")).collect()
}

/// Builds the body under each attribute. Their errors, and the names that they lack, join those of `default`.
pub(super) fn build_each(
    attributes: &[Attribute],
    payload: &Payload,
    function: &ItemFn,
    portable: bool,
    default: &mut Built,
) -> Vec<Named> {
    let mut named = Vec::new();
    for attribute in attributes {
        let parsed = NamedOptions::new(attribute).and_then(|new| check_name(&new.name, &named).map(|()| new));
        let Ok(NamedOptions { name, options }) = parsed.map_err(|error| default.report.add(error)) else {
            continue;
        };
        let options = options.map(|own| KernelOptions { portable: portable || own.portable, ..own });
        let built = build(payload, function, Some(&name), options, default.library.clone());
        let bytes = built.bytes();
        default.library = built.library;
        default.report.absorb(built.report, |error| attributed(error, &name, attribute));
        named.push(Named { name, doc: format!("`#[{}]`", attribute.meta.to_token_stream()), bytes });
    }
    named
}

fn check_name(name: &Ident, earlier: &[Named]) -> syn::Result<()> {
    let message = match &*syntax::name(name) {
        "Default" => {
            "`Default` is the schedule of `#[kernel(..)]` itself; write it there, or choose another name"
        }
        "ALL" => "`ALL` is the list of a kernel's schedules; choose another name",
        new if earlier.iter().any(|known| syntax::name(&known.name) == new) => {
            &format!("this kernel already has a schedule `{name}`")
        }
        _ => return Ok(()),
    };
    Err(Error::new(name.span(), message))
}

/// Says which schedule an error is about, unless its place does.
fn attributed(error: Error, name: &Ident, attribute: &Attribute) -> Error {
    let Site(first, last) = Site::of(error.to_compile_error());
    if covers(attribute.to_token_stream(), first) {
        error
    } else {
        crate::error_between(first, last, format_args!("under the schedule `{name}`, {error}"))
    }
}

fn covers(tokens: TokenStream, span: Span) -> bool {
    // Stable Rust compares spans in no other way.
    let is_it = |own: Span| format!("{own:?}") == format!("{span:?}");
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => {
            [group.span(), group.span_open(), group.span_close()].into_iter().any(is_it)
                || covers(group.stream(), span)
        }
        token => is_it(token.span()),
    })
}
