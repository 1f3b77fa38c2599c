//! A layout expression among Rust tokens.

use cosize_layout::LayoutError;
use cosize_layout::expr::{Expr, ExprError, Staged, Value};
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::Path;
use syn::parse::{Parse, ParseStream};

use super::source::{Input, Source, length_to_comma};
use crate::import::{Definition, Imports};

/// An expression of the algebra. [`Parse`] reads a static one up to the next comma outside any brackets; every
/// path in it is a name to [`gather`](crate::import::gather).
#[derive(Clone)]
pub(crate) struct LayoutExpr {
    tokens: TokenStream,
    source: Source,
    expr: Expr,
}

impl Parse for LayoutExpr {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let ahead: Vec<TokenTree> = input.fork().parse::<TokenStream>()?.into_iter().collect();
        let tokens =
            (0..length_to_comma(&ahead)).map(|_| input.parse::<TokenTree>()).collect::<syn::Result<_>>()?;
        Self::new(tokens, false)
    }
}

impl ToTokens for LayoutExpr {
    fn to_tokens(&self, stream: &mut TokenStream) {
        self.tokens.to_tokens(stream);
    }
}

impl LayoutExpr {
    pub(super) fn new(tokens: TokenStream, allows_run_time: bool) -> syn::Result<Self> {
        let source = Source::new(tokens.clone(), allows_run_time)?;
        let expr = Expr::parse(&source.text).map_err(|error| source.error(&error.span, &error))?;
        Ok(Self { tokens, source, expr })
    }

    /// The paths whose definitions [`LayoutExpr::evaluate`] needs.
    pub(crate) fn names(&self) -> impl Iterator<Item = &Path> {
        self.source
            .inputs
            .iter()
            .filter_map(|input| if let Input::Name(path) = input { Some(path) } else { None })
    }

    /// The value as a `Layout`, a `SwizzledLayout`, an `i64` or anything else that a [`Value`] converts to. It is
    /// `None` if it uses a definition that has failed, whose error is already reported.
    pub(crate) fn evaluate<T>(&self, imports: &Imports) -> syn::Result<Option<T>>
    where
        T: TryFrom<Value, Error: std::fmt::Display>,
    {
        let value = self.stage(imports)?.and_then(Staged::known);
        value.map(T::try_from).transpose().map_err(|error| syn::Error::new_spanned(self, error))
    }

    pub(super) fn stage(&self, imports: &Imports) -> syn::Result<Option<Staged>> {
        let inputs = self.source.inputs.iter().enumerate().map(|(position, input)| match input {
            Input::RunTime(_, is_integer) => Ok(Some(Staged::Input(position, *is_integer))),
            Input::Name(path) => Ok(value_of(path, imports.get(path))?.map(Staged::Known)),
        });
        let Some(inputs) = inputs.collect::<syn::Result<Option<Vec<Staged>>>>()? else { return Ok(None) };
        self.expr.stage(&inputs).map(Some).map_err(|error| self.located(&error))
    }

    /// Turns a bare shape into its layout.
    pub(super) fn complete(&self, staged: Staged) -> syn::Result<Staged> {
        self.expr.complete(staged).map_err(|error| self.located(&error))
    }

    /// The Rust expression behind a [`Staged::Input`].
    pub(super) fn run_time_value(&self, input: usize) -> TokenStream {
        match &self.source.inputs[input] {
            Input::RunTime(tokens, _) => tokens.clone(),
            Input::Name(path) => path.to_token_stream(),
        }
    }

    /// A value of the right type for an expression that has failed, so that its uses cause no more errors.
    pub(super) fn stand_in(&self, imports: &Imports) -> Value {
        let inputs = self.source.inputs.iter().enumerate().map(|(position, input)| match input {
            Input::Name(path) if let Some(value) = imports.get(path).and_then(printed_value) => {
                Staged::Known(value)
            }
            Input::Name(_) => Staged::Input(position, false),
            Input::RunTime(_, is_integer) => Staged::Input(position, *is_integer),
        });
        self.expr.stand_in(&inputs.collect::<Vec<_>>())
    }

    pub(super) fn has_run_time_values(&self) -> bool {
        self.source.inputs.iter().any(|input| matches!(input, Input::RunTime(..)))
    }

    fn located(&self, error: &ExprError) -> syn::Error {
        let shows_samples = error.is_sampled && !matches!(error.error, LayoutError::NegativeExtent { .. });
        let note =
            if shows_samples { " (run-time extents are shown as 1, and run-time strides as 0)" } else { "" };
        self.source.error(&error.span, format_args!("{error}{note}"))
    }
}

/// `layouts!` exports a value as the text that it prints.
fn printed_value(definition: &Definition) -> Option<Value> {
    syn::parse2::<syn::LitStr>(definition.tokens.clone()).ok()?.value().parse().ok()
}

/// The value of a named layout, or of an exported `const` whose expression the algebra can read.
fn value_of(path: &Path, definition: Option<&Definition>) -> syn::Result<Option<Value>> {
    let unusable =
        || syn::Error::new_spanned(path, "this name is not a layout, a tiler, a swizzle or a number");
    let definition = definition.ok_or_else(unusable)?;
    if definition.has_failed() {
        return Ok(None);
    }
    if let Some(value) = printed_value(definition) {
        return Ok(Some(value));
    }
    let constant = syn::parse2::<syn::ItemConst>(definition.tokens.clone()).map_err(|_| unusable())?;
    let value = LayoutExpr::new(constant.expr.to_token_stream(), false)
        .and_then(|expr| expr.evaluate(&definition.imports));
    value.map_err(|_| {
        let message = "a constant in a layout must be made of integers, other such constants and `+ - * / %`";
        syn::Error::new_spanned(path, message)
    })
}
