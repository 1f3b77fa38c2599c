//! Errors on the user's tokens, and the way back from a [`Location`] to those tokens.

use std::collections::HashSet;
use std::fmt::Display;

use cosize_codegen::tile::Location;
use proc_macro2::{Span, TokenStream};
use quote::ToTokens;

/// The reason has been recorded, so whatever depends on the failed part stays quiet.
#[derive(Clone, Copy, Debug)]
pub struct Reported;

pub type Outcome<T> = Result<T, Reported>;

/// Gathers outcomes without stopping at the first failure, so that each reports.
pub fn all<T>(outcomes: impl IntoIterator<Item = Outcome<T>>) -> Outcome<Vec<T>> {
    let outcomes: Vec<_> = outcomes.into_iter().collect();
    outcomes.into_iter().collect()
}

/// A run of tokens. Stable Rust cannot join spans, so both ends are kept.
#[derive(Clone, Copy)]
pub struct Site(pub Span, pub Span);

impl Site {
    /// Prints `tokens`, so it is for errors and not for every expression.
    pub fn of(tokens: impl ToTokens) -> Self {
        let mut spans = tokens.into_token_stream().into_iter().map(|token| token.span());
        let first = spans.next().unwrap_or_else(Span::call_site);
        Self(first, spans.last().unwrap_or(first))
    }
}

impl From<Span> for Site {
    fn from(span: Span) -> Self {
        Self(span, span)
    }
}

impl<T: ToTokens> From<&T> for Site {
    fn from(tokens: &T) -> Self {
        Self::of(tokens)
    }
}

pub struct Report {
    errors: Vec<syn::Error>,
    /// Unrolled code repeats its mistakes.
    seen: HashSet<String>,
    sites: Vec<Site>,
    /// Items that are errors only if rustc finds them so.
    deferred: TokenStream,
}

impl Report {
    /// `whole` is where an error goes that has no place of its own.
    pub fn new(whole: Span) -> Self {
        Self {
            errors: Vec::new(),
            seen: HashSet::new(),
            sites: vec![whole.into()],
            deferred: TokenStream::new(),
        }
    }

    pub fn add(&mut self, error: syn::Error) -> Reported {
        let fresh = error.into_iter().filter(|error| self.seen.insert(identity(error)));
        self.errors.extend(fresh);
        Reported
    }

    pub fn error(&mut self, site: impl Into<Site>, message: impl Display) -> Reported {
        let Site(first, last) = site.into();
        self.add(crate::error_between(first, last, message))
    }

    /// Takes in the errors that are new in `other`, a report on the same tokens, as `reword` puts them.
    pub fn absorb(&mut self, other: Report, reword: impl Fn(syn::Error) -> syn::Error) {
        let fresh = other.errors.into_iter().filter(|error| self.seen.insert(identity(error)));
        self.errors.extend(fresh.map(reword));
    }

    pub fn defer(&mut self, items: TokenStream) {
        self.deferred.extend(items);
    }

    pub fn locate(&mut self, site: impl Into<Site>) -> Location {
        let site = site.into();
        self.sites.push(site);
        Location { token: self.sites.len() as u32 - 1, line: line(site.0) }
    }

    pub fn site(&self, location: Location) -> Site {
        self.sites[location.token as usize]
    }

    pub fn is_clean(&self) -> bool {
        self.errors.is_empty()
    }

    pub fn to_compile_errors(&self) -> TokenStream {
        self.errors.iter().map(syn::Error::to_compile_error).chain([self.deferred.clone()]).collect()
    }
}

fn identity(error: &syn::Error) -> String {
    format!("{:?}{error}", error.span())
}

fn line(span: Span) -> u32 {
    if proc_macro::is_available() { span.unwrap().line() as u32 } else { 0 }
}

/// "1 argument" or "2 arguments".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "`a`, `b`, `c`", or "none".
pub fn listed(names: impl IntoIterator<Item = impl Display>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
