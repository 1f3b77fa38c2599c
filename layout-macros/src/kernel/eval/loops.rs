//! Entering run-time loops, and those whose steps are parallel: grids, reductions and scans.

use cosize_codegen::arena::Id;
use cosize_codegen::scalar::Binary;
use cosize_codegen::tile::{Axis, Dim, LoopSet, Range, Scan, Sequence, Span, Statement};
use syn::punctuated::Punctuated;
use syn::{Expr, ExprCall, ExprForLoop, ExprMethodCall, Pat, Token};

use super::closures::Callee;
use super::domains::{Domain, as_chunks};
use super::jumps::Landing;
use super::{Binding, Evaluator, Val};
use crate::kernel::graph::Node;
use crate::kernel::report::{Outcome, Reported, Site};
use crate::kernel::syntax::{self, bare};
use crate::kernel::tree::{Shape, Tree};

/// A loop that has been entered.
#[derive(Clone)]
pub(super) struct Entered {
    pub span: Span,
    pub domain: Domain,
    /// The statements of the block around it.
    outer: Vec<Statement>,
}

impl Evaluator<'_> {
    pub(super) fn for_loop(&mut self, each: &ExprForLoop) -> Outcome<Val> {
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
        self.landing(Landing::Loop, each.label.as_ref(), |this| {
            let only_reverses = adapters.iter().all(|call| call.method == "rev" && call.args.is_empty());
            match called {
                Some((name, call)) if name == "scan" => this.scan(each, call, &adapters),
                Some((name, call)) if name == "grid" => this.grid(each, call, &adapters),
                _ if as_chunks(source).is_some() || (only_reverses && this.is_run(source)) => {
                    let domain = match adapters.iter().find(|_| !only_reverses) {
                        Some(call) => this.fail(&call.method, "chunks have `.rev()`"),
                        None => this.domain(source),
                    };
                    this.for_range(
                        each,
                        domain.map(|own| Domain { reversed: adapters.len() % 2 == 1, ..own }),
                    )
                }
                _ => this.for_items(each, source, &adapters),
            }
            .map(|()| Tree::unit())
        })
    }

    fn grid(&mut self, each: &ExprForLoop, call: &ExprCall, adapters: &[&ExprMethodCall]) -> Outcome<()> {
        let domains = self.domains(call.args.iter());
        let domains = match adapters.first() {
            Some(call) => self.fail(
                &call.method,
                "the steps of this loop have no order; compute on its coordinate, or write a range, as in `(0..N).rev()`",
            ),
            None => domains,
        };
        let (nest, coordinates) = self.enter(domains, &each.pat);
        let done = self.body(each, coordinates);
        for entered in nest.into_iter().rev() {
            let (span, body) = self.leave_parallel(entered);
            self.block.push(Statement::For { span, body });
        }
        done
    }

    pub(super) fn body(&mut self, each: &ExprForLoop, item: Outcome<Val>) -> Outcome<()> {
        self.step(each.label.as_ref(), |this| {
            this.scoped(|this| this.bind(&each.pat, item).and(this.unit_block(&each.body)))
        })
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
            .find(|&dim| kernel.dims[dim].name == name && !self.sequential_dims.contains(&dim))
            .unwrap_or_else(|| kernel.dims.push(Dim { name }))
    }

    /// Opens a loop over each domain, named by `pattern`. Gives them, outermost first, and their variables.
    pub(super) fn enter(
        &mut self,
        domains: Outcome<Vec<Domain>>,
        pattern: &Pat,
    ) -> (Vec<Entered>, Outcome<Val>) {
        let Ok(domains) = domains else { return (Vec::new(), Err(Reported)) };
        if self.graph.kernel.loops.len() + domains.len() > LoopSet::LIMIT {
            let message = format!(
                "a kernel is limited to {} loops, with static loops unrolled; split it in two",
                LoopSet::LIMIT
            );
            let refused = self.fail(domains[0].site, message);
            self.steps = usize::MAX;
            return (Vec::new(), refused);
        }
        let names = variable_names(pattern);
        let mut nest = Vec::new();
        let mut coordinates = Vec::new();
        for (at, domain) in domains.iter().enumerate() {
            let name = names.get(at).cloned().flatten().filter(|_| names.len() == domains.len());
            let dim = self.dim(name.unwrap_or_else(|| match &self.graph.kernel.axes[domain.axis] {
                Axis { name, computed: None, .. } => name.to_lowercase(),
                _ => "step".into(),
            }));
            let location = self.at(domain.site);
            let kernel = &mut self.graph.kernel;
            let over = kernel.new_loop(domain.axis, dim);
            let coordinate = kernel.loops[over].coordinate;
            (kernel.loops[over].location, kernel.values[coordinate].location) = (location, location);
            kernel.loops[over].reversed = domain.reversed;
            coordinates.push(self.item_of(domain, coordinate));
            self.loops.push(over);
            let is_endless =
                matches!(domain.range, Range::Data { end, .. } if self.graph.constant(end).is_some());
            let bounds = domain.range.bounds().filter(|_| !is_endless);
            self.filled.push(bounds.map(|[start, end]| self.graph.binary(Binary::Lt, start, end)));
            let (span, outer) = (Span { over, range: domain.range }, std::mem::take(&mut self.block));
            nest.push(Entered { span, domain: domain.clone(), outer });
        }
        (
            nest,
            Ok(if coordinates.len() == 1 {
                coordinates.remove(0)
            } else {
                Tree::Group(Shape::Tuple, coordinates.into())
            }),
        )
    }

    /// Closes the innermost loop, and gives its statements.
    pub(super) fn leave(&mut self, Entered { span, outer, .. }: Entered) -> (Span, Vec<Statement>) {
        self.loops.pop();
        self.filled.pop();
        (span, std::mem::replace(&mut self.block, outer))
    }

    fn leave_parallel(&mut self, entered: Entered) -> (Span, Vec<Statement>) {
        let (domain, (span, body)) = (entered.domain.clone(), self.leave(entered));
        (self.parallel(span, &domain), body)
    }

    /// The guard of a check on `operands`. What does not vary with a loop is computed outside it, but must not fail if
    /// that loop has no steps.
    pub(super) fn guard_for(&mut self, operands: &[Node]) -> Option<Node> {
        let mut guard = self.guards.last().copied();
        for (over, is_filled) in self.loops.clone().into_iter().zip(self.filled.clone()) {
            let coordinate = self.graph.kernel.loops[over].coordinate;
            let is_step = |node| node == coordinate || self.state_of(over).contains(&node);
            if let Some(is_filled) = is_filled
                && !self.graph.reaches(operands.iter().copied().chain(guard), coordinate, is_step)
            {
                guard = Some(self.graph.and(guard, is_filled));
            }
        }
        guard
    }

    /// The monoid, the axes and the closure of `reduce` or `scan`.
    fn sequence_arguments<'e>(
        &mut self,
        name: &str,
        call: &'e ExprCall,
    ) -> Outcome<(&'e Expr, &'e Expr, Callee<'e>)> {
        let arguments: &Punctuated<Expr, Token![,]> = &call.args;
        match (
            &arguments.iter().map(bare).collect::<Vec<_>>()[..],
            arguments.last().and_then(|last| self.callee(last)),
        ) {
            (&[monoid, over, _], Some(callee)) if callee.syntax().inputs.len() == 1 => {
                Ok((monoid, over, callee))
            }
            (&[_, _, _], Some(callee)) => self.fail(
                &callee.syntax().inputs,
                "this closure takes one argument: `|c|`, or `|(m, n)|` for several axes",
            ),
            (&[_, _, last], _) if matches!(self.binding(last), Some(Binding::Broken)) => Err(Reported),
            _ => self.fail(
                call,
                format!("write `{name}(monoid, axis, |coordinate| value)`, as in `{name}(sum, C, |c| x[c])`"),
            ),
        }
    }

    pub(super) fn reduce(&mut self, call: &ExprCall) -> Outcome<Val> {
        let (monoid, over, callee) = self.sequence_arguments("reduce", call)?;
        let closure = callee.syntax();
        let named = self.named_monoid(monoid);
        let domains = self.domains(syntax::members(over));
        let (nest, coordinates) = self.enter(domains, &closure.inputs[0]);
        let item = self.call_closure(&callee, vec![coordinates], Site::of(over));
        let mut state = named.and_then(|named| self.fold(&named, item?, &closure.body));
        for entered in nest.into_iter().rev() {
            let (span, body) = self.leave_parallel(entered);
            if let Ok(fold) = &mut state {
                let items = self.restart(fold);
                // A range from data is empty where the guard is false.
                let guard = self.guards.last().copied().filter(|_| !matches!(span.range, Range::Data { .. }));
                let parts = vec![Sequence { span, body, items, guard }];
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
        let Ok(((exclusive, reversed), (monoid, over, callee))) = parsed else {
            return self.body(each, Err(Reported));
        };
        let closure = callee.syntax();
        let named = self.named_monoid(monoid);
        let domains = match self.domains(syntax::members(over)) {
            Ok(domains) if domains.len() != 1 => self.fail(
                over,
                "a scan is along one axis, range or segment; flatten the views before the launch",
            ),
            domains => domains,
        };
        // Both the closure and the loop name the coordinate. The loop's name is the dim's.
        let named_by =
            syntax::subpatterns(&each.pat).into_iter().next().filter(|first| matches!(first, Pat::Ident(_)));
        let (mut nest, coordinate) = self.enter(domains, named_by.unwrap_or(&closure.inputs[0]));
        let item = self.call_closure(&callee, vec![coordinate.clone()], Site::of(over));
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
        let (span, body) = self.leave_parallel(entered);
        let (fold, items) = (state?, items?);
        self.graph.kernel.loops[span.over].reversed = reversed;
        let start = self.graph.kernel.monoids[fold.monoid].identity.clone();
        let sequence = Sequence::new(span, before, items);
        self.block.push(Statement::Scan(Scan {
            schedule: None,
            monoid: fold.monoid,
            sequence,
            exclusive,
            start,
            results: fold.running,
            body,
            links: None,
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
