//! A type-checking partial evaluator from Rust syntax to tile IR.
//!
//! It runs the body once on symbolic scalars. Helpers are inlined, static loops unrolled, tuples, arrays and
//! structs taken apart, and conditions turned into selects and guards.

mod access;
mod arrays;
mod block;
mod call;
mod closures;
mod constants;
mod decisions;
mod demands;
mod derived;
mod domains;
mod dry;
mod expr;
mod jumps;
mod loops;
mod matching;
mod merge;
mod methods;
mod monoid;
mod names;
mod pattern;
mod place;
mod ranges;
mod sequential;
mod staging;
mod stored;
mod totals;
mod types;
mod unroll;

use std::collections::HashMap;
use std::fmt::Display;
use std::rc::Rc;

use cosize_codegen::arena::Id;
use cosize_codegen::tile::{Axis, Bound, Dim, Iteration, Kernel, Location, Loop, Param, Statement};
use proc_macro2::{Ident, Span};

pub use self::access::axis_of;
use self::closures::Closure;
use self::decisions::Decision;
use self::demands::Obligation;
use self::dry::Literals;
use self::jumps::Jumps;
pub use self::monoid::BUILTINS;
use self::names::Shadows;
use self::totals::Totals;
pub use self::types::{as_pair, is_primitive};
use super::definition::{Definition, Uses};
use super::forward::{self, Read, Stored};
use super::graph::{Graph, Node};
use super::infer::Ty;
use super::library::Library;
use super::report::{Outcome, Report, Reported, Site};
use super::tree::{Shape, Tree};
use super::{tidy, untyped};

/// The most expressions and scalars that are evaluated for one item, with every loop unrolled and helper inlined.
pub const MAX_STEPS: usize = 1 << 18;

/// The most scalars and groups in one tuple, array or struct.
pub const MAX_AGGREGATE: usize = 1024;

/// The deepest nesting of expressions, through helpers too.
pub const MAX_DEPTH: usize = 256;

pub type Val = Tree<Node>;

/// What a name stands for.
#[derive(Clone)]
pub enum Binding {
    Value(Val),
    Tensor(Id<Param>),
    Axis(Id<Axis>),
    /// `bags[b]`.
    Run {
        offsets: Id<Param>,
        segment: Node,
    },
    Closure(Rc<Closure>),
    /// A local `const` that has not been evaluated yet, and how many of the scope's names it can see.
    Constant(Rc<syn::ItemConst>, usize),
    /// One that is being evaluated.
    Unfinished,
    /// Its definition had an error.
    Broken,
}

#[derive(Clone)]
struct Variable {
    name: String,
    /// Its declaration, unless it is an axis or a constant.
    local: Option<Ident>,
    binding: Binding,
    mutable: bool,
    /// Whether this is a closure's copy of it.
    is_captured: bool,
    /// How many run-time loops are around its declaration.
    loops: usize,
}

/// The names that the code being evaluated can see.
#[derive(Default)]
struct Scope {
    variables: Vec<Variable>,
    /// A `const` sees no variable from outside it: none before this one.
    first_visible: usize,
    types: Vec<(String, Ty)>,
    /// For each of `types`, in an inlined item.
    bounds: Vec<Bound>,
    /// What an inlined item's paths mean. The item being expanded asks the library instead.
    uses: Option<Rc<Uses>>,
    /// The call in the item being expanded that led here.
    caller: Option<Location>,
    /// Whether this is the body of a built-in method, whose names are not the user's.
    built_in: bool,
}

/// How far the code evaluated so far is also ordinary Rust with the same meaning.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hosting {
    Anywhere,
    /// It may mix `usize` and `u32`, which are one type in a kernel.
    ConstantsOnly,
    Nowhere,
}

pub struct Evaluator<'a> {
    pub graph: Graph,
    pub report: Report,
    pub library: Library<'a>,
    /// Whether nothing has been skipped for an error or a missing name.
    pub is_complete: bool,
    pub hosting: Hosting,
    /// Of the tensors whose elements are arrays or structs.
    pub element_types: HashMap<Id<Param>, Tree<Ty>>,
    scope: Scope,
    /// The statements of the innermost run-time loop so far.
    block: Vec<Statement>,
    /// The enclosing run-time loops.
    loops: Vec<Id<Loop>>,
    /// For each of those whose range comes from data, whether it has any step.
    filled: Vec<Option<Node>>,
    /// Those of them that may turn out to be sequential.
    open: Vec<sequential::Open>,
    /// The dims of the loops that have.
    pub sequential_dims: Vec<Id<Dim>>,
    budget: u32,
    /// For each enclosing `if`, and each jump that has been passed, the condition under which it and all before it hold.
    guards: Vec<Node>,
    jumps: Jumps,
    closures: closures::Copies,
    /// The copies that change the layout of what follows.
    restages: Vec<Location>,
    stores: Vec<Stored>,
    reads: Vec<Read>,
    obligations: Vec<Obligation>,
    /// Pairs of an open type and its accumulator.
    accumulators: Vec<(Ty, Ty, Site)>,
    decisions: Vec<Decision>,
    literals: Literals,
    totals: Totals,
    shadows: Shadows,
    in_constant: bool,
    in_monoid: bool,
    /// Whether the target of a merge is being evaluated.
    is_merging: bool,
    steps: usize,
    depth: usize,
}

impl<'a> Evaluator<'a> {
    pub fn new(library: Library<'a>, name: Span) -> Self {
        Self {
            graph: Graph::default(),
            report: Report::new(name),
            library,
            is_complete: true,
            hosting: Hosting::Anywhere,
            element_types: HashMap::new(),
            scope: Scope::default(),
            block: Vec::new(),
            loops: Vec::new(),
            filled: Vec::new(),
            open: Vec::new(),
            sequential_dims: Vec::new(),
            budget: Iteration::BUDGET,
            guards: Vec::new(),
            jumps: Jumps::default(),
            closures: closures::Copies::new(),
            restages: Vec::new(),
            stores: Vec::new(),
            reads: Vec::new(),
            obligations: Vec::new(),
            accumulators: Vec::new(),
            decisions: Vec::new(),
            literals: Literals::default(),
            totals: Totals::default(),
            shadows: Shadows::default(),
            in_constant: false,
            in_monoid: false,
            is_merging: false,
            steps: 0,
            depth: 0,
        }
    }

    /// Settles the remaining types. If `complete` is false, some code was skipped and its constraints are missing.
    pub fn finish(mut self, complete: bool) -> (Kernel, Report, Library<'a>) {
        let untyped = self.settle_types(complete);
        let mut kernel = self.graph.into_kernel();
        kernel.body = self.block;
        sequential::give_budgets(&mut kernel.body, self.budget);
        staging::settle(&mut kernel, &self.restages, &mut self.report);
        self.totals.settle(&mut kernel, &mut self.report);
        let constants = tidy::constants(&kernel, None);
        if complete {
            decisions::verify(&kernel, &constants, &self.decisions, &mut self.report);
            self.report.defer(self.shadows.into_tokens(&constants));
        }
        tidy::fold_constants(&mut kernel, &constants);
        if complete {
            untyped::remove(&mut kernel, &untyped, &mut self.report);
        }
        forward::resolve(&mut kernel, &self.stores, &self.reads);
        tidy::compact(&mut kernel);
        (kernel, self.report, self.library)
    }

    pub fn fail<T>(&mut self, site: impl Into<Site>, message: impl Display) -> Outcome<T> {
        Err(self.report.error(site, message))
    }

    pub fn parsed<T>(&mut self, result: syn::Result<T>) -> Outcome<T> {
        result.map_err(|error| self.report.add(error))
    }

    /// Says where the values made next come from.
    pub fn at(&mut self, site: impl Into<Site>) -> Location {
        self.graph.here = self.scope.caller.unwrap_or_else(|| self.report.locate(site));
        self.graph.here
    }

    /// Whether this is a `#[device]` or `#[monoid]` item, where it is written or inlined.
    fn in_helper(&self) -> bool {
        self.scope.uses.is_some() || self.library.is_defining()
    }

    /// Whether the code being evaluated must come to values alone, with no statement.
    fn is_arithmetic_only(&self) -> bool {
        self.in_constant || self.in_monoid
    }

    /// The kernel's own body.
    pub fn kernel_body(&mut self, body: &syn::Block) -> Outcome<()> {
        let value = self
            .landing(jumps::Landing::Function, None, |this| this.unit_block(body).map(|()| Tree::unit()))?;
        self.discard(&value, &body.stmts.last())
    }

    fn restrict(&mut self, hosting: Hosting) {
        self.hosting = self.hosting.max(hosting);
    }

    /// Notes a construct that Rust does not evaluate in a `const`.
    fn not_constant(&mut self) {
        if self.in_constant {
            self.restrict(Hosting::Nowhere);
        }
    }

    fn spend(&mut self, steps: usize) -> Outcome<()> {
        let had_room = self.steps <= MAX_STEPS;
        self.steps = self.steps.saturating_add(steps);
        match self.steps <= MAX_STEPS {
            true => Ok(()),
            false if had_room => self.fail(
                self.report.site(Location::default()),
                format!(
                    "unrolling this takes more than {MAX_STEPS} steps; for a long loop write `grid`, `reduce` or `while`"
                ),
            ),
            false => Err(Reported),
        }
    }

    /// Runs one level of recursion over the user's syntax.
    fn deeper<T>(
        &mut self,
        site: &impl quote::ToTokens,
        inside: impl FnOnce(&mut Self) -> Outcome<T>,
    ) -> Outcome<T> {
        self.spend(1)?;
        if self.depth == MAX_DEPTH {
            self.steps = usize::MAX;
            return self.fail(
                site,
                format!("expressions and helpers nest more than {MAX_DEPTH} deep; split this with `let`"),
            );
        }
        self.depth += 1;
        let result = inside(self);
        self.depth -= 1;
        result
    }

    fn group<T: Copy>(&mut self, shape: Shape, parts: Vec<Tree<T>>, site: Span) -> Outcome<Tree<T>> {
        let size = parts.iter().map(Tree::size).sum();
        self.fits_aggregate(size, site)?;
        Ok(Tree::Group(shape, parts.into()))
    }

    fn fits_aggregate(&mut self, size: usize, site: Span) -> Outcome<()> {
        if size > MAX_AGGREGATE {
            let message =
                format!("this has {size} parts, and a value is limited to {MAX_AGGREGATE}; use a tensor");
            return self.fail(site, message);
        }
        self.spend(size)
    }

    /// The `#[device]` or `#[monoid]` item at `path`.
    fn definition(&mut self, path: &syn::Path) -> Outcome<Rc<Definition>> {
        match self.scope.uses.as_ref().map(|uses| uses.get(&super::syntax::path_name(path)).cloned()) {
            Some(Some(definition)) => Ok(definition),
            // Its own expansion fetched the names of the code that it reached.
            Some(None) => self.fail(
                path,
                "this name is only reached for some arguments; use it outside the constant `if` too",
            ),
            None => self.library.definition(path, &mut self.report),
        }
    }
}
