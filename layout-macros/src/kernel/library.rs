//! The names that an item takes from elsewhere. Evaluation finds out which they are.

use std::collections::HashMap;
use std::fmt::Display;
use std::rc::Rc;

use cosize_codegen::tile::SharedLayout;
use cosize_layout::SwizzledLayout;
use cosize_layout::expr::Value;
use proc_macro2::TokenStream;
use syn::{Item, Path};

use super::definition::{Definition, heading};
use super::report::{Outcome, Report, Reported};
use super::syntax;
use crate::import::{self, Imports};
use crate::layout::LayoutExpr;

#[derive(Clone)]
pub struct Library<'a> {
    imports: &'a Imports,
    /// The name of the helper, struct or constant that is being expanded.
    defining: Option<String>,
    /// By id.
    parsed: HashMap<String, Rc<Definition>>,
    missing: Vec<Path>,
}

impl<'a> Library<'a> {
    pub fn new(imports: &'a Imports, defining: Option<String>) -> Self {
        Self { imports, defining, parsed: HashMap::new(), missing: Vec::new() }
    }

    pub fn is_defining(&self) -> bool {
        self.defining.is_some()
    }

    /// If some names were missing, the macro call that fetches them and then expands `payload` again.
    pub fn request(&self, continuation: &str, payload: &TokenStream) -> Option<TokenStream> {
        let gather =
            || import::gather(continuation, self.imports.clone(), self.missing.clone(), payload.clone());
        (!self.missing.is_empty()).then(gather)
    }

    fn import(&mut self, path: &Path) -> Outcome<&'a import::Definition> {
        let found = self.imports.get(path);
        if found.is_none() {
            let mut path = path.clone();
            path.segments.iter_mut().for_each(|segment| segment.arguments = syn::PathArguments::None);
            self.missing.push(path);
        }
        found.filter(|found| !found.has_failed()).ok_or(Reported)
    }

    pub fn definition(&mut self, path: &Path, report: &mut Report) -> Outcome<Rc<Definition>> {
        let written = syntax::path_name(path);
        if self.defining.as_deref() == Some(written.strip_prefix("self::").unwrap_or(&written)) {
            let message = format!(
                "`{written}` is inlined, so it cannot use itself; write a static loop, as in `for j in 0..4`"
            );
            return Err(report.error(path, message));
        }
        let found = self.import(path)?;
        self.parse(found)
            .ok_or_else(|| report.error(path, format!("`{written}` is a layout, not a `#[device]` item")))
    }

    fn parse(&mut self, found: &import::Definition) -> Option<Rc<Definition>> {
        let id = found.id.to_string();
        if let Some(known) = self.parsed.get(&id) {
            return Some(known.clone());
        }
        let item = syn::parse2(found.tokens.clone()).ok().filter(|item| heading(item).is_some())?;
        let monoid = match &item {
            Item::Fn(function) if found.kind == "monoid" => Some(function.attrs.first()?.parse_args().ok()?),
            _ => None,
        };
        let uses = found
            .imports
            .0
            .iter()
            .filter_map(|(path, used)| Some((syntax::path_name(path), self.parse(used)?)));
        let definition = Rc::new(Definition { id: id.clone(), item, monoid, uses: Rc::new(uses.collect()) });
        self.parsed.insert(id, definition.clone());
        Some(definition)
    }

    /// The value of a layout expression.
    pub fn layout<T: TryFrom<Value, Error: Display>>(
        &mut self,
        expr: &LayoutExpr,
        report: &mut Report,
    ) -> Outcome<T> {
        super::report::all(expr.names().map(|name| self.import(name)))?;
        expr.evaluate(self.imports).map_err(|error| report.add(error))?.ok_or(Reported)
    }

    pub fn staging(&mut self, expr: &LayoutExpr, report: &mut Report) -> Outcome<SharedLayout> {
        let SwizzledLayout { swizzle, offset, layout } = self.layout(expr, report)?;
        if offset != 0 {
            return Err(
                report.error(expr, format!("`via` starts at offset {offset}; shared memory starts at 0"))
            );
        }
        Ok(SharedLayout { layout, swizzle: (swizzle.bits(), swizzle.base(), swizzle.shift()) })
    }
}
