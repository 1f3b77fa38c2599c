//! `layouts!`: named values, each a `const` and a definition that other macros can read.

use cosize_layout::Nested;
use cosize_layout::expr::{Staged, Value};
use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Ident, Path, Token, Visibility};

use super::LayoutExpr;
use super::emit::Emitter;
use crate::import::{self, Definition, Imports};

/// `#[attributes] pub NAME = expression`.
struct Named {
    attributes: Vec<Attribute>,
    visibility: Visibility,
    name: Ident,
    expression: TokenStream,
}

impl Parse for Named {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let (attributes, visibility, name) =
            (input.call(Attribute::parse_outer)?, input.parse()?, input.parse()?);
        input.parse::<Token![=]>()?;
        Ok(Self { attributes, visibility, name, expression: input.parse()? })
    }
}

impl ToTokens for Named {
    fn to_tokens(&self, stream: &mut TokenStream) {
        let Self { attributes, visibility, name, expression } = self;
        stream.extend(quote!(#(#attributes)* #visibility #name = #expression));
    }
}

impl Named {
    fn conditions(&self) -> Vec<&Attribute> {
        self.attributes.iter().filter(|attribute| attribute.path().is_ident("cfg")).collect()
    }

    fn parse_expression(&self) -> syn::Result<LayoutExpr> {
        if self.expression.is_empty() {
            return Err(syn::Error::new(self.name.span(), "expected a layout after `=`"));
        }
        let expr = LayoutExpr::new(self.expression.clone(), false)?;
        if let Some(path) = expr.names().find(|path| path.is_ident(&self.name)) {
            return Err(syn::Error::new_spanned(
                path,
                format!("`{}` is defined in terms of itself", self.name),
            ));
        }
        Ok(expr)
    }

    /// The items, and the definition that they export.
    fn expand(&self, imports: &Imports) -> (TokenStream, Definition) {
        let Self { attributes, visibility, name, .. } = self;
        let (constant, definition) =
            self.evaluate(imports).unwrap_or_else(|error| self.stub(&error.into_compile_error()));
        let export = import::export(visibility, name, &definition);
        (quote!(#(#attributes)* #[allow(dead_code)] #constant #export), definition)
    }

    fn evaluate(&self, imports: &Imports) -> syn::Result<(TokenStream, Definition)> {
        let (Self { visibility, name, .. }, expr) = (self, self.parse_expression()?);
        let Some(value) = expr.evaluate::<Value>(imports)? else {
            return Ok(self.stub(&expr.failed_name(imports).to_token_stream()));
        };
        let definition =
            Definition::new("layout", name, value.to_string().to_token_stream(), Imports::default());
        // Other macros see a bare shape as it is, but its constant is a layout.
        let constant = match value {
            Value::Tuple(Nested::Tuple(_)) => {
                expr.complete(Staged::Known(value.clone()))?.known().unwrap_or(value)
            }
            _ => value,
        };
        let ((rust_type, initializer), summary) =
            (Emitter::new().constant(&constant), format!("`{constant}`"));
        Ok((
            quote!(#[doc = ""] #[doc = #summary] #visibility const #name: #rust_type = #initializer;),
            definition,
        ))
    }

    /// A constant whose type is an error, so that the compiler says nothing about its uses.
    fn stub(&self, error_type: &TokenStream) -> (TokenStream, Definition) {
        let Self { visibility, name, .. } = self;
        let items = quote! {
            #visibility const #name: #name = loop {};
            #[allow(non_camel_case_types, dead_code)]
            #visibility type #name = #error_type;
        };
        (items, Definition::failed(name))
    }
}

/// `layouts!`. Each definition stands or fails alone.
pub(crate) fn layouts(input: TokenStream) -> TokenStream {
    let tokens: Vec<TokenTree> = input.into_iter().collect();
    let statements = tokens.split(|token| matches!(token, TokenTree::Punct(punct) if punct.as_char() == ';'));
    let (mut output, mut earlier) = (TokenStream::new(), Imports::default());
    for statement in statements.filter(|statement| !statement.is_empty()) {
        let named: Named = match syn::parse2(statement.iter().cloned().collect()) {
            Ok(named) => named,
            Err(error) => {
                output.extend(error.into_compile_error());
                continue;
            }
        };
        let names: Vec<Path> =
            named.parse_expression().map(|expr| expr.names().cloned().collect()).unwrap_or_default();
        let conditions = named.conditions();
        if conditions.is_empty() && names.iter().all(|path| earlier.get(path).is_some()) {
            let (items, definition) = named.expand(&earlier);
            earlier.0.push((named.name.into(), definition));
            output.extend(items);
        } else {
            let gather = import::gather("layouts", names, named.to_token_stream());
            output.extend(quote!(#(#conditions)* #gather));
        }
    }
    output
}

/// One definition of `layouts!`, once its names are known.
pub(crate) fn define(input: TokenStream, imports: &Imports) -> syn::Result<TokenStream> {
    Ok(syn::parse2::<Named>(input)?.expand(imports).0)
}
