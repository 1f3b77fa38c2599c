//! Loops: over grids and segments, reductions, scans, and the static ones that are unrolled.

use cosize_codegen::arena::Id;
use cosize_codegen::tile::{Axis, Dim, Loop, LoopSet, Op, Param, Range, Scan, Sequence, Span, Statement};
use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprClosure, ExprForLoop, ExprMethodCall, ExprRange, Pat, RangeLimits, Token};

use super::access::segment_axes;
use super::{Binding, Evaluator, Hosting, MAX_STEPS, Val};
use crate::kernel::graph::Node;
use crate::kernel::infer::Ty;
use crate::kernel::report::{Outcome, Reported, Site, all, listed};
use crate::kernel::syntax::{self, bare};
use crate::kernel::tree::{Shape, Tree};

/// What a run-time loop walks along.
struct Domain {
    axis: Id<Axis>,
    run: Option<(Id<Param>, Id<Loop>)>,
    site: Site,
}

/// Loops that have been entered, outermost first, each with the statements of the block around it.
type Nest = Vec<(Span, Vec<Statement>)>;

const ITERABLES: &str =
    "a `for` loop is over `grid(M, N)`, a segment `bags[b]`, `scan(..)`, a constant range or an array";

impl Evaluator<'_> {
    pub(super) fn for_loop(&mut self, each: &ExprForLoop) -> Outcome<()> {
        self.not_constant();
        let mut adapters = Vec::new();
        let mut source = bare(&each.expr);
        while let Expr::MethodCall(call) = source {
            adapters.insert(0, call);
            source = bare(&call.receiver);
        }
        let called = match source {
            Expr::Call(call) => syntax::as_path(&call.func).map(|path| (syntax::last_name(path), call)),
            _ => None,
        };
        let domains = match (called, self.run(source).is_some()) {
            (Some((name, call)), _) if name == "scan" => return self.scan(each, call, &adapters),
            (Some((name, call)), _) if name == "grid" => self.domains(call.args.iter()),
            (_, true) => self.domains([source]),
            _ => return self.unroll(each, source, &adapters),
        };
        let domains = match adapters.first() {
            Some(call) => self.fail(
                &call.method,
                "the steps of this loop have no order; compute on its coordinate instead",
            ),
            None => domains,
        };
        let (nest, coordinates) = self.enter(domains, &each.pat);
        let done = self.body(each, coordinates);
        for entered in nest.into_iter().rev() {
            let (span, body) = self.leave(entered);
            self.block.push(Statement::For { span, body });
        }
        done
    }

    fn body(&mut self, each: &ExprForLoop, item: Outcome<Val>) -> Outcome<()> {
        self.scoped(|this| this.bind(&each.pat, item).and(this.unit_block(&each.body)))
    }

    /// The axis with a constant extent.
    pub fn fixed_axis(&mut self, written: &Expr) -> Outcome<Id<Axis>> {
        let node = self.extent(written)?;
        self.constant_axis(node, written)
    }

    fn extent(&mut self, written: &Expr) -> Outcome<Node> {
        let node = self.scalar(written)?;
        // Nothing else would give a bare literal a type that holds every extent.
        self.graph.types.unify(&self.graph.kernel, self.graph.ty(node), Ty::U32);
        Ok(node)
    }

    /// The axis of a loop whose extent is a constant, or is computed from other extents.
    fn loop_axis(&mut self, written: &Expr) -> Outcome<Id<Axis>> {
        let node = self.extent(written)?;
        if self.graph.constant(node).is_some() {
            return self.constant_axis(node, written);
        }
        if !self.graph.kernel.is_known_at_launch(node, false) {
            let message = "an extent is an axis, a constant, or integer arithmetic on those; to pass one, add a \
                           parameter `Extent<N>`, and to stop early, use an `if`";
            return self.fail(written, message);
        }
        self.expect(Ty::U32, node, written)?;
        if let &Op::Extent(axis) = self.graph.op(node) {
            return Ok(axis);
        }
        let name = bare(written).to_token_stream().to_string();
        Ok(self.graph.kernel.axes.push(Axis { name, fixed: None, computed: Some(node) }))
    }

    /// Equal constants are one axis.
    fn constant_axis(&mut self, node: Node, written: &Expr) -> Outcome<Id<Axis>> {
        let Some(Ok(extent)) = self.decide(node, written).map(u32::try_from) else {
            return self.fail(
                written,
                "an extent is an axis, or a constant that fits a u32; to stop early, use an `if`",
            );
        };
        let axes = &mut self.graph.kernel.axes;
        let found = axes.ids().find(|&axis| axes[axis].fixed == Some(extent));
        Ok(found.unwrap_or_else(|| {
            axes.push(Axis { name: extent.to_string(), fixed: Some(extent), computed: None })
        }))
    }

    fn domains<'e>(&mut self, written: impl IntoIterator<Item = &'e Expr>) -> Outcome<Vec<Domain>> {
        all(written.into_iter().map(|expr| self.domain(expr)))
    }

    fn domain(&mut self, expr: &Expr) -> Outcome<Domain> {
        let site = Site::of(expr);
        if self.in_helper() {
            return self.fail(site, "a helper works on values, and has no axes; write `for j in 0..4`, or move this loop into the kernel");
        }
        if let Some(run) = self.run(expr) {
            let (offsets, segment) = run?;
            let (count, axis) = segment_axes(&self.graph.kernel, offsets).expect("a run is of segments");
            let &Op::Coordinate(over) = self.graph.op(segment) else {
                let count = self.axis_name(count);
                return self.fail(
                    site,
                    format!("a loop over a segment needs the coordinate of `for b in grid({count})`"),
                );
            };
            return Ok(Domain { axis, run: Some((offsets, over)), site });
        }
        let axis = match (self.binding(expr), bare(expr)) {
            (Some(Binding::Axis(axis)), _) => axis,
            (Some(Binding::Broken), _) => return Err(Reported),
            (_, Expr::Index(index)) if matches!(self.binding(&index.expr), Some(Binding::Broken)) => {
                return Err(Reported);
            }
            (Some(Binding::Value(_)), _) => self.loop_axis(expr)?,
            (_, other) if may_be_constant(other) => self.loop_axis(expr)?,
            _ => {
                let axes = self
                    .scope
                    .variables
                    .iter()
                    .filter(|variable| matches!(variable.binding, Binding::Axis(_)));
                let axes = listed(axes.map(|axis| &axis.name));
                return self.fail(
                    site,
                    format!("expected an axis, a constant or a segment; the kernel's axes are {axes}, and a constant \
                     of one letter is written in braces, as in `{{ K }}`"),
                );
            }
        };
        Ok(Domain { axis, run: None, site })
    }

    /// The dim of a loop whose variable is `name`. One that shadows an enclosing loop's gets a number.
    fn dim(&mut self, name: String) -> Id<Dim> {
        let kernel = &mut self.graph.kernel;
        let is_open =
            |name: &String| self.loops.iter().any(|&over| kernel.dims[kernel.loops[over].dim].name == *name);
        let mut names = std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}_{number}")));
        let name = names.find(|name| !is_open(name)).expect("names do not run out");
        kernel
            .dims
            .ids()
            .find(|&dim| kernel.dims[dim].name == name)
            .unwrap_or_else(|| kernel.dims.push(Dim { name }))
    }

    /// Opens a loop over each domain, named by `pattern`. Gives the coordinates.
    fn enter(&mut self, domains: Outcome<Vec<Domain>>, pattern: &Pat) -> (Nest, Outcome<Val>) {
        let Ok(domains) = domains else { return (Nest::new(), Err(Reported)) };
        if self.graph.kernel.loops.len() + domains.len() > LoopSet::LIMIT {
            let message = format!(
                "a kernel is limited to {} loops, with static loops unrolled; split it in two",
                LoopSet::LIMIT
            );
            let refused = self.fail(domains[0].site, message);
            self.steps = usize::MAX;
            return (Nest::new(), refused);
        }
        let names = variable_names(pattern);
        let mut nest = Nest::new();
        let mut coordinates = Vec::new();
        for (at, domain) in domains.iter().enumerate() {
            let name = names.get(at).cloned().flatten().filter(|_| names.len() == domains.len());
            let dim = self.dim(name.unwrap_or_else(|| match &self.graph.kernel.axes[domain.axis] {
                Axis { name, computed: None, .. } => name.to_lowercase(),
                _ => "step".into(),
            }));
            let location = self.at(domain.site);
            let kernel = &mut self.graph.kernel;
            let range =
                domain.run.map_or(Range::Whole, |(offsets, segment)| kernel.segment(offsets, segment));
            let over = kernel.new_loop(domain.axis, dim);
            let coordinate = kernel.loops[over].coordinate;
            (kernel.loops[over].location, kernel.values[coordinate].location) = (location, location);
            coordinates.push(coordinate);
            self.loops.push(over);
            nest.push((Span { over, range }, std::mem::take(&mut self.block)));
        }
        (nest, Ok(Tree::of_leaves(&coordinates)))
    }

    /// Closes the innermost loop, and gives its statements.
    fn leave(&mut self, (span, outer): (Span, Vec<Statement>)) -> (Span, Vec<Statement>) {
        self.loops.pop();
        (span, std::mem::replace(&mut self.block, outer))
    }

    /// The monoid, the axes and the closure of `reduce` or `scan`.
    fn sequence_arguments<'e>(
        &mut self,
        name: &str,
        call: &'e ExprCall,
    ) -> Outcome<(&'e Expr, &'e Expr, &'e ExprClosure)> {
        let arguments: &Punctuated<Expr, Token![,]> = &call.args;
        match arguments.iter().map(bare).collect::<Vec<_>>()[..] {
            [monoid, over, Expr::Closure(closure)] if closure.inputs.len() == 1 => {
                Ok((monoid, over, closure))
            }
            [_, _, Expr::Closure(closure)] => self.fail(
                &closure.inputs,
                "this closure takes one argument: `|c|`, or `|(m, n)|` for several axes",
            ),
            _ => self.fail(
                call,
                format!("write `{name}(monoid, axis, |coordinate| value)`, as in `{name}(sum, C, |c| x[c])`"),
            ),
        }
    }

    fn closure(&mut self, closure: &ExprClosure, argument: Outcome<Val>) -> Outcome<Val> {
        let value =
            self.scoped(|this| this.bind(&closure.inputs[0], argument).and(this.expr(&closure.body)))?;
        if let syn::ReturnType::Type(_, ty) = &closure.output {
            let expected = self.ty(ty)?;
            self.unify(&expected, &value, ty)?;
        }
        Ok(value)
    }

    pub(super) fn reduce(&mut self, call: &ExprCall) -> Outcome<Val> {
        let (monoid, over, closure) = self.sequence_arguments("reduce", call)?;
        let named = self.named_monoid(monoid);
        let domains = self.domains(syntax::members(over));
        let (nest, coordinates) = self.enter(domains, &closure.inputs[0]);
        let item = self.closure(closure, coordinates);
        let mut state = named.and_then(|named| self.fold(&named, item?, &closure.body));
        for entered in nest.into_iter().rev() {
            let (span, body) = self.leave(entered);
            if let Ok(fold) = &mut state {
                let items = self.restart(fold);
                let parts = vec![Sequence { span, body, items }];
                self.block.push(Statement::Reduce {
                    monoid: fold.monoid,
                    parts,
                    results: fold.running.clone(),
                    schedule: None,
                });
            }
        }
        Ok(self.total(&state?))
    }

    fn scan(&mut self, each: &ExprForLoop, call: &ExprCall, adapters: &[&ExprMethodCall]) -> Outcome<()> {
        let parsed = self
            .scan_options(adapters)
            .and_then(|options| Ok((options, self.sequence_arguments("scan", call)?)));
        let Ok(((exclusive, reversed), (monoid, over, closure))) = parsed else {
            return self.body(each, Err(Reported));
        };
        let named = self.named_monoid(monoid);
        let domains = match self.domains(syntax::members(over)) {
            Ok(domains) if domains.len() != 1 || domains[0].run.is_some() => self.fail(
                over,
                "a scan is along one whole axis; to restart at segments, carry a flag in a `#[monoid]`",
            ),
            domains => domains,
        };
        // Both the closure and the loop name the coordinate. The loop's name is the dim's.
        let named_by =
            syntax::subpatterns(&each.pat).into_iter().next().filter(|first| matches!(first, Pat::Ident(_)));
        let (mut nest, coordinate) = self.enter(domains, named_by.unwrap_or(&closure.inputs[0]));
        let item = self.closure(closure, coordinate.clone());
        let mut state = named.and_then(|named| self.fold(&named, item?, &closure.body));
        let before = std::mem::take(&mut self.block);
        let items = state.as_mut().map(|fold| self.restart(fold)).map_err(|_| Reported);
        let total = state.as_ref().map(|fold| self.total(fold)).map_err(|_| Reported);
        let pair =
            coordinate.and_then(|coordinate| Ok(Tree::Group(Shape::Tuple, [coordinate, total?].into())));
        let done = self.body(each, pair);

        let Some(entered) = nest.pop() else {
            self.block = before;
            return Err(Reported);
        };
        let (span, body) = self.leave(entered);
        let (fold, items) = (state?, items?);
        self.graph.kernel.loops[span.over].reversed = reversed;
        let start = self.graph.kernel.monoids[fold.monoid].identity.clone();
        let sequence = Sequence { span, body: before, items };
        self.block.push(Statement::Scan(Scan {
            schedule: None,
            monoid: fold.monoid,
            sequence,
            exclusive,
            start,
            results: fold.running,
            body,
        }));
        done
    }

    /// Whether a scan is exclusive, and whether it is reversed.
    fn scan_options(&mut self, adapters: &[&ExprMethodCall]) -> Outcome<(bool, bool)> {
        let (mut exclusive, mut reversed) = (false, false);
        for call in adapters {
            match &*call.method.to_string() {
                "exclusive" if call.args.is_empty() => exclusive = true,
                "rev" if call.args.is_empty() => reversed = !reversed,
                _ => return self.fail(&call.method, "a scan has `.exclusive()` and `.rev()`"),
            }
        }
        Ok((exclusive, reversed))
    }

    fn unroll(&mut self, each: &ExprForLoop, source: &Expr, adapters: &[&ExprMethodCall]) -> Outcome<()> {
        let items = match source {
            Expr::Range(range) if self.literals.is_dry => {
                let step = self.dry_step(range);
                return self.body(each, step);
            }
            Expr::Range(range) => self.range(range),
            _ if matches!(self.binding(source), Some(Binding::Axis(_) | Binding::Tensor(_))) => {
                self.fail(source, ITERABLES)
            }
            _ => self.expr(source).and_then(|array| match array {
                Tree::Group(Shape::Array, parts) => Ok(parts.to_vec()),
                _ => self.fail(source, ITERABLES),
            }),
        };
        // In Rust an array is no iterator, a step is a `usize`, and only some ranges can be reversed after a step.
        let is_rust = |call: &&ExprMethodCall| {
            matches!(source, Expr::Range(_))
                && call.args.iter().all(|step| matches!(bare(step), Expr::Lit(_)))
        };
        let mut from_step = adapters.iter().skip_while(|call| call.method != "step_by");
        if !adapters.iter().all(is_rust) || from_step.any(|call| call.method == "rev") {
            self.restrict(Hosting::Nowhere);
        }
        match adapters.iter().fold(items, |items, call| self.adapt(items?, call)) {
            Ok(items) => {
                self.literals.has_dropped |= items.is_empty();
                items.into_iter().try_for_each(|item| self.body(each, Ok(item)))
            }
            Err(Reported) => self.body(each, Err(Reported)),
        }
    }

    fn range(&mut self, range: &ExprRange) -> Outcome<Vec<Val>> {
        let (Some(start), Some(end)) = (&range.start, &range.end) else {
            return self.fail(range, "a static loop needs both ends, as in `0..4`");
        };
        if let Some(Binding::Axis(axis)) = self.binding(end) {
            let axis = self.axis_name(axis);
            return self.fail(
                range,
                format!(
                    "`{axis}` is known only at launch; write `grid({axis})`, or `reduce` to combine its steps"
                ),
            );
        }
        let [first, last] =
            [start, end].map(|bound| self.static_integer(bound, "the bound of a static loop"));
        let ((ty, first), (end_ty, last)) = (first?, last?);
        let bound = self.graph.integer(last, end_ty);
        self.expect(ty, bound, end)?;
        let last = last - i128::from(matches!(range.limits, RangeLimits::HalfOpen(_)));
        if last - first >= MAX_STEPS as i128 / 4 {
            let steps = last - first + 1;
            return self.fail(
                range,
                format!("{steps} steps are too many to unroll; write `grid({steps})`, or `reduce`"),
            );
        }
        self.spend((last - first + 1).max(0) as usize)?;
        let span = range.limits.span();
        (first..=last).map(|step| self.integer(step, ty, span).map(Tree::Leaf)).collect()
    }

    fn adapt(&mut self, items: Vec<Val>, call: &ExprMethodCall) -> Outcome<Vec<Val>> {
        match (&*call.method.to_string(), call.args.len()) {
            ("rev", 0) => Ok(items.into_iter().rev().collect()),
            ("step_by", 1) => match usize::try_from(self.static_integer(&call.args[0], "a step")?.1) {
                Ok(step @ 1..) => Ok(items.into_iter().step_by(step).collect()),
                _ => self.fail(&call.args[0], "a step is at least 1"),
            },
            _ => self.fail(&call.method, "a static loop has `.rev()` and `.step_by(n)`; write `for j in 0..4`, and subscript the array"),
        }
    }
}

/// Whether an extent that is nothing in scope is worth evaluating. One letter is more likely a wrong axis.
fn may_be_constant(extent: &Expr) -> bool {
    match syntax::as_ident(extent).map(syntax::name) {
        Some(name) => name.starts_with(char::is_uppercase) && !syntax::is_one_letter(&name),
        None => !matches!(extent, Expr::Range(_)),
    }
}

/// The name that `pattern` gives each coordinate, if any.
fn variable_names(pattern: &Pat) -> Vec<Option<String>> {
    match pattern {
        Pat::Ident(pattern) => vec![Some(syntax::name(&pattern.ident))],
        Pat::Tuple(_) | Pat::Paren(_) | Pat::Type(_) => {
            syntax::subpatterns(pattern).into_iter().flat_map(variable_names).collect()
        }
        _ => vec![None],
    }
}
