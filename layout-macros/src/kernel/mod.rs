//! The front end of the kernel language: from tokens to checked tile IR, and a typed launcher.
//!
//! `signature` and `eval` build the IR, `tidy` finishes it, `cosize_codegen::check` judges it, and `launcher` wraps
//! it. An item that uses names from elsewhere is evaluated once to find them, and again when `import` has them.
//! `named` does all this again for each `#[schedule]`.

mod definition;
mod device;
mod eval;
mod forward;
#[cfg(test)]
mod fuzz;
mod glance;
mod graph;
mod infer;
mod launcher;
mod library;
mod named;
mod options;
mod report;
mod signature;
mod syntax;
mod tidy;
mod tree;
mod untyped;

use cosize_codegen::check::{self, CheckError, Problem};
use cosize_codegen::tile::{Kernel, Schedule};
use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::quote;
use syn::{Error, ItemFn, Signature};

pub(crate) use self::device::{device, monoid};
use self::eval::Evaluator;
use self::library::Library;
use self::options::{KernelOptions, ScheduleOptions};
use self::report::{Outcome, Report, all, listed};
use self::signature::Input;
use crate::import::Imports;

/// An attribute's arguments and its item, in one stream that can wait for imports.
pub(crate) fn payload(options: TokenStream, item: TokenStream) -> TokenStream {
    let [options, item] = [options, item].map(syntax::keep_precedence);
    quote!({ #options } #item)
}

struct Payload {
    options: TokenStream,
    item: TokenStream,
}

impl Payload {
    fn new(tokens: TokenStream) -> syn::Result<Self> {
        syntax::check_nesting(tokens.clone())?;
        let mut tokens = tokens.into_iter();
        let options = match tokens.next() {
            Some(TokenTree::Group(options)) => options.stream(),
            _ => TokenStream::new(),
        };
        Ok(Self { options, item: tokens.collect() })
    }

    fn report_stray_attributes(&self, report: &mut Report) {
        let is_function = self
            .item
            .clone()
            .into_iter()
            .any(|token| matches!(token, TokenTree::Ident(word) if word == "fn"));
        let body = self.item.clone().into_iter().last().filter(|_| is_function);
        for error in syntax::stray_attributes(body.into_iter().collect()) {
            report.add(error);
        }
    }
}

/// A kernel as far as it could be built.
struct Built<'a> {
    kernel: Kernel,
    inputs: Vec<Input>,
    report: Report,
    library: Library<'a>,
    /// Whether it is whole, and has passed every check.
    is_sound: bool,
}

impl Built<'_> {
    /// What the runtime is handed. After an error it is nothing.
    fn bytes(&self) -> Vec<u8> {
        if self.is_sound { self.kernel.to_bytes() } else { Vec::new() }
    }
}

/// `#[kernel]`.
pub(crate) fn kernel(tokens: TokenStream, imports: &Imports) -> syn::Result<TokenStream> {
    let payload = Payload::new(tokens.clone())?;
    let mut function: ItemFn = match syn::parse2(payload.item.clone())? {
        syn::Item::Fn(function) => function,
        other => return Err(Error::new_spanned(other, "`#[kernel]` is for a function")),
    };
    let attributes = named::take_attributes(&mut function);
    let options = syn::parse2::<KernelOptions>(payload.options.clone());
    let portable = options.as_ref().is_ok_and(|options| options.portable);
    let mut default = build(&payload, &function, None, options, Library::new(imports, None));
    let named = named::build_each(&attributes, &payload, &function, portable, &mut default);
    if let Some(request) = default.library.request("kernel", &tokens) {
        return Ok(request);
    }
    let module = launcher::module(&function, &default.kernel, &default.inputs, &default.bytes(), &named);
    Ok([default.report.to_compile_errors(), module].into_iter().collect())
}

/// Builds the kernel under one schedule. The default one has no `name`.
fn build<'a>(
    payload: &Payload,
    function: &ItemFn,
    name: Option<&Ident>,
    options: syn::Result<KernelOptions>,
    library: Library<'a>,
) -> Built<'a> {
    let mut evaluator = Evaluator::new(library, function.sig.ident.span());
    evaluator.graph.kernel.name = named::label(&function.sig.ident, name);
    payload.report_stray_attributes(&mut evaluator.report);
    let options = evaluator.parsed(options);
    let (inputs, evaluated) = evaluator.kernel(function);
    if evaluated.is_ok() {
        evaluator.adopt_dry_types(|dry| drop(dry.kernel(function)));
    }
    let scheduled = match &options {
        Ok(KernelOptions { schedule: Some(schedule), .. }) => evaluator
            .schedule(schedule, evaluated.is_ok())
            .map(|schedule| evaluator.graph.kernel.schedule = Some(schedule)),
        other => other.as_ref().map(drop).map_err(|reported| *reported),
    };
    let is_complete = evaluator.is_complete && evaluated.is_ok();
    let (kernel, mut report, library) = evaluator.finish(is_complete);
    let is_whole = is_complete && scheduled.is_ok() && report.is_clean();

    // What is left of a kernel with errors is checked too, except for rules that the missing parts could change.
    let stands_alone = |error: &CheckError| {
        use Problem::*;
        is_whole
            || !matches!(
                *error.problem,
                Malformed(_) | ReadsOutput { .. } | UnboundAxis { .. } | CopyNeedsSchedule | TooMany { .. }
            )
    };
    for error in check::check(&kernel).err().into_iter().flatten().filter(stands_alone) {
        report.error(report.site(error.location), error);
    }
    if is_whole && report.is_clean() {
        let portable = options.is_ok_and(|options| options.portable);
        if let Err(error) = cosize_codegen::plan::rehearse(&kernel, portable) {
            report.error(name.unwrap_or(&function.sig.ident).span(), error);
        }
    }
    Built { is_sound: is_whole && report.is_clean(), kernel, inputs, report, library }
}

impl Evaluator<'_> {
    fn plain_function(&mut self, signature: &Signature) -> Outcome<()> {
        let is_plain = signature.asyncness.is_none()
            && signature.abi.is_none()
            && matches!(signature.safety, syn::Safety::Default);
        if is_plain && signature.variadic.is_none() {
            Ok(())
        } else {
            self.fail(&signature.ident, "write a plain `fn`")
        }
    }

    fn kernel(&mut self, function: &ItemFn) -> (Vec<Input>, Outcome<()>) {
        let signature = &function.sig;
        let _ = self.plain_function(signature);
        if let syn::ReturnType::Type(_, ty) = &signature.output {
            self.report.error(ty, "a kernel returns nothing; add a parameter such as `total: Out<f32, ()>`, and assign `total[()]`");
        }
        let generics = self.declare_generics(&signature.generics);
        let Ok(written) = self.typed_inputs(function) else { return (Vec::new(), Err(report::Reported)) };
        let inputs = self.parameters(&written);
        // A parameter with an error may have been the one to name an axis, so the body could not be judged.
        if generics.is_err() || inputs.iter().any(|input| input.params.is_none()) {
            return (inputs, Err(report::Reported));
        }
        let budgets = function.attrs.iter().filter(|attribute| attribute.path().is_ident("budget"));
        let budgets = all(budgets.map(|attribute| self.budget(attribute)));
        (inputs, budgets.and(self.kernel_body(&function.block)))
    }

    /// `has_loops` says that every loop variable that it may name is known.
    fn schedule(&mut self, options: &ScheduleOptions, has_loops: bool) -> Outcome<Schedule> {
        let threads = self.library.layout(&options.threads, &mut self.report);
        let tile = all(options.tile.iter().map(|(name, expr)| {
            let extent: i64 = self.library.layout(expr, &mut self.report)?;
            let Ok(extent @ 1..) = u32::try_from(extent) else {
                return self.fail(expr, format!("a tile's extent is from 1 to {}, not {extent}", u32::MAX));
            };
            let dims = &self.graph.kernel.dims;
            let is_used = |&dim: &_| self.graph.kernel.loops.iter().any(|(_, over)| over.dim == dim);
            let named = dims.ids().filter(is_used).filter(|&dim| dims[dim].name == syntax::name(name));
            match named.min_by_key(|dim| self.sequential_dims.contains(dim)) {
                Some(dim) if self.sequential_dims.contains(&dim) => {
                    self.fail(name, format!("the steps over `{name}` run in turn, in one thread; leave it out of the tile"))
                }
                Some(dim) => Ok((dim, extent)),
                None if !has_loops => Err(report::Reported),
                None => {
                    let parallel = dims.ids().filter(is_used).filter(|dim| !self.sequential_dims.contains(dim));
                    let known = listed(parallel.map(|dim| &dims[dim].name));
                    self.fail(name, format!("no loop has the variable `{name}`; a tile's axes are named after those, here {known}"))
                }
            }
        }));
        let location = self.at(&options.threads);
        Ok(Schedule { tile: tile?, threads: threads?, location })
    }
}
