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

    /// The value that other macros see, and the value of the `const`. They differ for a bare shape.
    fn evaluate(&self, imports: &Imports) -> syn::Result<Option<[Value; 2]>> {
        let expr = self.parse_expression()?;
        let Some(value) = expr.evaluate::<Value>(imports)? else { return Ok(None) };
        let constant = match value {
            Value::Tuple(Nested::One(_)) => Some(value.clone()),
            _ => expr.complete(Staged::Known(value.clone()))?.known(),
        };
        Ok(constant.map(|constant| [value, constant]))
    }

    /// The items, and the definition that they export. After an error both are stand-ins.
    fn expand(&self, imports: &Imports) -> (TokenStream, Definition) {
        let Self { attributes, visibility, name, expression } = self;
        let printed = |value: &Value| value.to_string().to_token_stream();
        let (definition, constant, error) = match self.evaluate(imports) {
            Ok(Some([value, constant])) => {
                (Definition::new("layout", name, printed(&value), Imports::default()), constant, None)
            }
            failure => {
                let expr = LayoutExpr::new(expression.clone(), false)
                    .or_else(|_| LayoutExpr::new(quote!(1:0), false));
                let stand_in = expr.expect("1:0 is a layout").stand_in(imports);
                let definition = Definition { tokens: printed(&stand_in), ..Definition::failed(name) };
                (definition, stand_in, failure.err().map(syn::Error::into_compile_error))
            }
        };
        let (rust_type, initializer) = Emitter::new().constant(&constant);
        let (export, summary) = (import::export(visibility, name, &definition), format!("`{constant}`"));
        let items = quote! {
            #error
            #(#attributes)*
            #[doc = ""]
            #[doc = #summary]
            #[allow(dead_code)]
            #visibility const #name: #rust_type = #initializer;
            #export
        };
        (items, definition)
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
            let gather = import::gather("layouts", Imports::default(), names, named.to_token_stream());
            output.extend(quote!(#(#conditions)* #gather));
        }
    }
    output
}

/// One definition of `layouts!`, once its names are known.
pub(crate) fn define(input: TokenStream, imports: &Imports) -> syn::Result<TokenStream> {
    Ok(syn::parse2::<Named>(input)?.expand(imports).0)
}
