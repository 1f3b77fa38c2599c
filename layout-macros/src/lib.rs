//! The macros of cosize. Use them through the `cosize` crate.

mod import;
#[cfg(feature = "kernel")]
mod kernel;
mod layout;

use proc_macro::TokenStream;
use proc_macro2::Span;

/// What a macro goes on with once the definitions of its names are gathered.
const CONTINUATIONS: &[(&str, import::Continuation)] = &[
    ("layout", layout::layout_with),
    ("layouts", layout::define),
    #[cfg(feature = "kernel")]
    ("kernel", kernel::kernel),
    #[cfg(feature = "kernel")]
    ("device", kernel::device),
    #[cfg(feature = "kernel")]
    ("monoid", kernel::monoid),
];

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

/// Turns a function in the kernel language into a module with `launch`, `record` and `explain`.
///
/// `#[kernel(tile(r = 8, c = 128), threads = LAYOUT)]` gives the schedule, which is otherwise chosen at launch.
/// `#[kernel(portable)]` makes anything past WebGPU's default limits a build error. `docs/language.md` is the
/// reference.
///
/// Each `#[schedule(Name, tile(..), threads = ..)]` below this attribute adds a schedule for the same body. The module
/// then has an enum `Schedule`, with those three functions as methods.
#[cfg(feature = "kernel")]
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(kernel::kernel(kernel::payload(options.into(), item.into()), &Default::default()))
}

/// Makes a function, a struct or a constant usable in kernels, in any module or crate that can `use` it.
///
/// A struct stays an ordinary Rust item. So does a function or a constant that is also ordinary Rust.
#[cfg(feature = "kernel")]
#[proc_macro_attribute]
pub fn device(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(kernel::device(kernel::payload(options.into(), item.into()), &Default::default()))
}

/// Makes an associative function of two values a monoid for `reduce`, `scan` and `.merge`.
///
/// Write `#[monoid(identity = ..)]`, or `#[monoid(commutative, identity = ..)]` if the operands may swap. The function
/// is also a [`macro@device`] function.
#[cfg(feature = "kernel")]
#[proc_macro_attribute]
pub fn monoid(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(kernel::monoid(kernel::payload(options.into(), item.into()), &Default::default()))
}

#[doc(hidden)]
#[proc_macro]
pub fn __resume(input: TokenStream) -> TokenStream {
    finish(import::resume(input.into(), CONTINUATIONS))
}

/// An error on the tokens from `first` to `last`. Stable Rust cannot join spans, but an error covers what it is given.
fn error_between(first: Span, last: Span, message: impl std::fmt::Display) -> syn::Error {
    let [first, last] = [first, last].map(|span| syn::Ident::new("_", span));
    syn::Error::new_spanned(quote::quote!(#first #last), message)
}

fn finish(expansion: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}
