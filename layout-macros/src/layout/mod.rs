//! `layout!` and `layouts!`, and layout expressions inside other macros.
//!
//! The grammar and every rule belong to `cosize_layout::expr`. This module turns tokens into its text, its errors
//! into spans, and its values into Rust.

mod emit;
mod expr;
mod named;
mod source;

use proc_macro2::TokenStream;
use quote::quote;

pub(crate) use expr::LayoutExpr;
pub(crate) use named::{define, layouts};

use crate::import::{self, Imports};

/// `layout!`.
pub(crate) fn layout(input: TokenStream) -> syn::Result<TokenStream> {
    let expr = LayoutExpr::new(input.clone(), true)?;
    if expr.names().next().is_some() {
        return Ok(import::gather("layout", Imports::default(), expr.names().cloned(), input));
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
        // A name has failed, and its error stops the build.
        None => {
            let (stand_in, cosize) = (emitter.constant(&expr.stand_in(imports)).1, import::crate_path());
            if expr.has_run_time_values() {
                quote!(#cosize::layout::Result::<_>::Ok(#stand_in))
            } else {
                stand_in
            }
        }
    })
}
