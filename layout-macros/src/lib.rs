//! The macros of cosize. Use them through the `cosize` crate.

mod import;
mod layout;

use proc_macro::TokenStream;

/// What a macro goes on with once the definitions of its names are gathered.
const CONTINUATIONS: &[(&str, import::Continuation)] =
    &[("layout", layout::layout_with), ("layouts", layout::define)];

/// A layout in CuTe's notation, or any expression of the algebra, checked at build time.
///
/// With only literals and names from [`layouts!`], the result is a constant. With Rust values among the extents,
/// strides or operands it is a `Result`, and what the static part already rules out is still a build error.
///
/// An upper-case name in the place of a layout must come from [`layouts!`]. Braces make anything a Rust value:
/// `layout!(coalesce({ MY_CONST }))`.
#[proc_macro]
pub fn layout(input: TokenStream) -> TokenStream {
    finish(layout::layout(input.into()))
}

/// Named layouts, tilers, swizzles and numbers: `pub NAME = expression;`.
///
/// Each is a `const`, and also a name for [`layout!`], `layouts!` and kernels in any module or crate that can
/// `use` it.
#[proc_macro]
pub fn layouts(input: TokenStream) -> TokenStream {
    layout::layouts(input.into()).into()
}

#[doc(hidden)]
#[proc_macro]
pub fn __resume(input: TokenStream) -> TokenStream {
    finish(import::resume(input.into(), CONTINUATIONS))
}

fn finish(expansion: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}
