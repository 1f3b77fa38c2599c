//! `layout!` and `layouts!`, and layout expressions inside other macros.
//!
//! The grammar and every rule belong to `cosize_layout::expr`. This module turns tokens into its text, its errors
//! into spans, and its values into Rust.

mod emit;
mod expr;
mod named;
mod source;

use proc_macro2::TokenStream;
use quote::ToTokens;

pub(crate) use expr::LayoutExpr;
pub(crate) use named::{define, layouts};

use crate::import::{self, Imports};

/// `layout!`.
pub(crate) fn layout(input: TokenStream) -> syn::Result<TokenStream> {
    let expr = LayoutExpr::new(input.clone(), true)?;
    if expr.names().next().is_some() {
        return Ok(import::gather("layout", expr.names().cloned(), input));
    }
    expand(&expr, &Imports::default())
}

/// `layout!`, once its names are known.
pub(crate) fn layout_with(input: TokenStream, imports: &Imports) -> syn::Result<TokenStream> {
    expand(&LayoutExpr::new(input, true)?, imports)
}

fn expand(expr: &LayoutExpr, imports: &Imports) -> syn::Result<TokenStream> {
    let emitter = emit::Emitter::new();
    Ok(match expr.stage(imports)? {
        Some(staged) => emitter.expression(&expr.complete(staged)?, expr),
        // That name's constant has the type of an error, about which the compiler says nothing more.
        None => expr.failed_name(imports).to_token_stream(),
    })
}
