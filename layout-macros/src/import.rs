//! Names from elsewhere.
//!
//! A procedural macro cannot read a `const` or a function. So whatever defines one also [`export`]s a hidden
//! `macro_rules!` under the same name, which `use` carries along with it. A macro that needs definitions expands to
//! [`gather`]: a call of the first such macro, which calls `__resume!` back with its definition appended, and so on
//! until [`resume`] has them all and hands them to a continuation.
//!
//! A path means something only where it is written. So a definition that uses other names gathers them before it is
//! exported, and carries them with it as its own [`Definition::imports`].

use std::hash::{DefaultHasher, Hash, Hasher};

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Ident, Path, Visibility, braced, bracketed};

/// The path of the `cosize` crate, under whatever name the user's manifest gives it.
pub(crate) fn crate_path() -> TokenStream {
    let name = match crate_name("cosize") {
        Ok(FoundCrate::Name(name)) => name,
        // The crate calls itself `cosize`, as do its examples, its doctests and builds that have no manifest.
        Ok(FoundCrate::Itself) | Err(_) => "cosize".into(),
    };
    let name = Ident::new(&name, Span::call_site());
    quote!(::#name)
}

/// What a name stands for.
#[derive(Clone)]
pub(crate) struct Definition {
    /// What sort of thing it is, such as `layout`.
    pub(crate) kind: Ident,
    /// The same for two definitions only if they are one, whichever paths led to them.
    pub(crate) id: Ident,
    /// The definition itself, in whatever form its kind uses.
    pub(crate) tokens: TokenStream,
    /// The definitions of the names in `tokens`.
    pub(crate) imports: Imports,
}

impl Definition {
    /// A definition of `name`, made by the macro call that is being expanded.
    pub(crate) fn new(kind: &str, name: &Ident, tokens: TokenStream, imports: Imports) -> Self {
        // Exported macros share the crate's root. The debug form of a span differs for every expansion.
        let mut hasher = DefaultHasher::new();
        (format!("{:?}", Span::call_site()), tokens.to_string(), std::env::var("CARGO_CRATE_NAME").ok())
            .hash(&mut hasher);
        let id =
            format_ident!("__cosize_{}_{:016x}", name.unraw(), hasher.finish(), span = Span::call_site());
        Self { kind: Ident::new(kind, Span::call_site()), id, tokens, imports }
    }

    /// Stands in for a definition whose error has been reported, so that its users report nothing more.
    pub(crate) fn failed(name: &Ident) -> Self {
        Self::new("failed", name, TokenStream::new(), Imports::default())
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.kind == "failed"
    }
}

impl ToTokens for Definition {
    fn to_tokens(&self, stream: &mut TokenStream) {
        let Self { kind, id, tokens, imports } = self;
        stream.extend(quote!(#kind #id { #tokens } #imports));
    }
}

impl Parse for Definition {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let (kind, id, tokens) = (input.parse()?, input.parse()?, in_braces(input)?);
        Ok(Self { kind, id, tokens, imports: input.parse()? })
    }
}

/// Definitions, each under the path that asked for it.
#[derive(Clone, Default)]
pub(crate) struct Imports(pub(crate) Vec<(Path, Definition)>);

impl Imports {
    pub(crate) fn get(&self, path: &Path) -> Option<&Definition> {
        self.0.iter().find(|(known, _)| same_path(known, path)).map(|(_, definition)| definition)
    }
}

impl ToTokens for Imports {
    fn to_tokens(&self, stream: &mut TokenStream) {
        let (paths, definitions): (Vec<_>, Vec<_>) =
            self.0.iter().map(|(path, definition)| (path, definition)).unzip();
        stream.extend(quote!([#({ #paths } #definitions)*]));
    }
}

impl Parse for Imports {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let content;
        bracketed!(content in input);
        let mut imports = Vec::new();
        while !content.is_empty() {
            imports.push((syn::parse2(in_braces(&content)?)?, content.parse()?));
        }
        Ok(Self(imports))
    }
}

fn in_braces(input: ParseStream) -> syn::Result<TokenStream> {
    let content;
    braced!(content in input);
    content.parse()
}

fn same_path(a: &Path, b: &Path) -> bool {
    a.leading_colon.is_some() == b.leading_colon.is_some()
        && a.segments.iter().map(|segment| &segment.ident).eq(b.segments.iter().map(|segment| &segment.ident))
}

/// The items that make `definition` available to [`gather`] wherever `name` is visible.
pub(crate) fn export(visibility: &Visibility, name: &Ident, definition: &Definition) -> TokenStream {
    let id = &definition.id;
    let across_crates = matches!(visibility, Visibility::Public(_)).then(|| quote!(#[macro_export]));
    quote! {
        #[doc(hidden)]
        #[allow(unused_macros, non_local_definitions, clippy::crate_in_macro_def)]
        #across_crates
        macro_rules! #id {
            ({ $($resume:tt)* } $($state:tt)*) => { $($resume)*! { $($state)* #definition } };
        }
        #[doc(hidden)]
        #[allow(unused_imports)]
        #visibility use #id as #name;
    }
}

/// A request for definitions, on its way through their macros.
struct Request {
    continuation: Ident,
    payload: TokenStream,
    found: Imports,
    wanted: Vec<Path>,
}

impl Request {
    fn ask(&self) -> TokenStream {
        let (Self { continuation, payload, found, wanted }, cosize) = (self, crate_path());
        let state = quote!(#continuation { #payload } #found #({ #wanted })*);
        match wanted.first() {
            Some(path) => {
                let span = path.segments.last().map_or_else(Span::call_site, |segment| segment.ident.span());
                quote_spanned!(span=> #path! { { #cosize::__resume } #state })
            }
            None => quote!(#cosize::__resume! { #state }),
        }
    }
}

impl Parse for Request {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let (continuation, payload) = (input.parse()?, in_braces(input)?);
        let (mut found, mut wanted) = (input.parse::<Imports>()?, Vec::new());
        while input.peek(syn::token::Brace) {
            wanted.push(syn::parse2(in_braces(input)?)?);
        }
        if !wanted.is_empty() {
            found.0.push((wanted.remove(0), input.parse()?));
        }
        Ok(Self { continuation, payload, found, wanted })
    }
}

/// A macro call, valid as an item or an expression, that looks up `paths` and then expands to what the
/// `continuation` of that name makes of `payload` and those definitions, after the ones already `found`.
/// `lib.rs` lists the continuations.
pub(crate) fn gather(
    continuation: &str,
    found: Imports,
    paths: impl IntoIterator<Item = Path>,
    payload: TokenStream,
) -> TokenStream {
    let mut wanted: Vec<Path> = Vec::new();
    for path in paths {
        if !wanted.iter().any(|known| same_path(known, &path)) {
            wanted.push(path);
        }
    }
    Request { continuation: Ident::new(continuation, Span::call_site()), payload, found, wanted }.ask()
}

/// Expands a payload, given the definitions that were gathered for it.
pub(crate) type Continuation = fn(TokenStream, &Imports) -> syn::Result<TokenStream>;

/// Takes one more definition, then asks for the next or continues.
pub(crate) fn resume(input: TokenStream, continuations: &[(&str, Continuation)]) -> syn::Result<TokenStream> {
    let request: Request = syn::parse2(input)?;
    if !request.wanted.is_empty() {
        return Ok(request.ask());
    }
    match continuations.iter().find(|(name, _)| request.continuation == name) {
        Some((_, continuation)) => continuation(request.payload, &request.found),
        None => Err(syn::Error::new(request.continuation.span(), "this macro is internal to cosize")),
    }
}
