//! Tile IR as text, close to the language and with the user's names. It is for reading: nothing parses it.
//!
//! A value is written in place, unless it has a name, several users or a long text. Then it gets a `let` before the
//! first statement that needs it. `x[i]` is an access that may be skipped, and `x[i!]` one that reports being out of range.

use std::fmt;

use rustc_hash::FxHashMap;

use super::*;

/// A longer expression gets a line of its own.
const LONGEST_INLINE: usize = 48;

/// What each value in scope is written as, and whether that needs brackets as an operand.
type Scope = FxHashMap<Id<Value>, (String, bool)>;

struct Printer<'a> {
    kernel: &'a Kernel,
    /// By parameter.
    params: Vec<String>,
    /// By value: how many values and statements use it.
    users: Vec<u32>,
    lines: Vec<String>,
    depth: usize,
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut users = vec![0; self.values.len()];
        let mut operands: Vec<_> =
            self.used_by(&self.body).into_iter().flat_map(|value| self.values[value].op.operands()).collect();
        walk(&self.body, &mut |statement, _| operands.extend(statement.operands()));
        operands.into_iter().for_each(|operand| users[operand.index()] += 1);
        let mut params: Vec<String> = Vec::new();
        for (_, param) in self.params.iter() {
            params.push(unique(&param.name, |name| params.iter().any(|own| own == name)));
        }
        let mut printer = Printer { kernel: self, params, users, lines: Vec::new(), depth: 0 };
        printer.block(&self.body, &mut Scope::default());
        f.write_str(&printer.lines.join("\n"))
    }
}

impl Kernel {
    /// `schedule` as an attribute takes it.
    pub(crate) fn describe(&self, schedule: &Schedule) -> String {
        let tile: Vec<_> = schedule
            .tile
            .iter()
            .map(|&(dim, extent)| format!("{} = {extent}", self.dims[dim].name))
            .collect();
        format!("tile({}), threads = {}", tile.join(", "), schedule.threads)
    }
}

fn unique(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (1_u32..).map(|number| format!("{name}_{number}"));
    [name.into()].into_iter().chain(numbered).find(|name| !is_taken(name)).expect("the numbers do not end")
}

fn tuple(texts: impl IntoIterator<Item = String>) -> String {
    match &texts.into_iter().collect::<Vec<_>>()[..] {
        [only] => only.clone(),
        texts => format!("({})", texts.join(", ")),
    }
}

fn texts(values: &[Id<Value>], scope: &Scope) -> String {
    tuple(values.iter().map(|value| scope[value].0.clone()))
}

impl Binary {
    /// The operator, for those that have one.
    pub(crate) fn symbol(self) -> Option<&'static str> {
        use Binary::*;
        let arithmetic = [(Add, "+"), (Sub, "-"), (Mul, "*"), (Div, "/"), (Rem, "%")];
        let bits = [(And, "&"), (Or, "|"), (Xor, "^"), (Shl, "<<"), (Shr, ">>")];
        let comparisons = [(Eq, "=="), (Ne, "!="), (Lt, "<"), (Le, "<=")];
        arithmetic.into_iter().chain(bits).chain(comparisons).find(|own| own.0 == self).map(|own| own.1)
    }
}

impl Printer<'_> {
    fn line(&mut self, text: impl fmt::Display) {
        self.lines.push(format!("{}{text}", "    ".repeat(self.depth)));
    }

    /// Brings `value` into `scope` under a name.
    fn name(&self, value: Id<Value>, fallback: &str, scope: &mut Scope) -> String {
        let is_taken =
            |name: &str| scope.values().any(|own| own.0 == name) || self.params.iter().any(|own| own == name);
        let name = unique(self.kernel.values[value].name.as_deref().unwrap_or(fallback), is_taken);
        scope.insert(value, (name.clone(), false));
        name
    }

    fn names(&self, values: &[Id<Value>], fallback: &str, scope: &mut Scope) -> String {
        tuple(values.iter().map(|&value| self.name(value, fallback, scope)))
    }

    /// Brings `roots` into `scope`, with a `let` for each value under them that needs one.
    fn compute(&mut self, roots: impl IntoIterator<Item = Id<Value>>, scope: &mut Scope) {
        for value in self.kernel.closure(roots) {
            if scope.contains_key(&value) {
                continue;
            }
            // An operand is missing only in a cycle, which the verifier's error must still be able to show.
            for operand in self.kernel.values[value].op.operands() {
                scope.entry(operand).or_insert_with(|| (format!("undefined({operand:?})"), false));
            }
            let (Value { op, name, .. }, text) = (&self.kernel.values[value], self.expression(value, scope));
            let is_word = text.0.chars().all(|own| own.is_alphanumeric() || "_.-".contains(own));
            let is_worth_a_line =
                name.is_some() || self.users[value.index()] > 1 || text.0.len() > LONGEST_INLINE;
            if is_worth_a_line && !is_word && !op.operands().is_empty() {
                let name = self.name(value, "v", scope);
                self.line(format_args!("let {name} = {}", text.0));
            } else {
                scope.insert(value, text);
            }
        }
    }

    fn expression(&self, value: Id<Value>, scope: &Scope) -> (String, bool) {
        let (kernel, dtype) = (self.kernel, self.kernel.dtype(value));
        let operand = |value| match &scope[&value] {
            (text, true) => format!("({text})"),
            (text, false) => text.clone(),
        };
        let op = &kernel.values[value].op;
        let call = |name: String| {
            let operands: Vec<_> = op.operands().iter().map(|operand| &*scope[operand].0).collect();
            (format!("{}({})", name.to_lowercase(), operands.join(", ")), false)
        };
        match *op {
            Op::Literal(scalar) => (scalar.cast(dtype).to_string(), false),
            Op::Lowest => (Scalar::lowest(dtype).to_string(), false),
            Op::Highest => (Scalar::highest(dtype).to_string(), false),
            Op::Argument(param) => (self.params[param.index()].clone(), false),
            Op::Extent(axis) => (kernel.axes[axis].name.clone(), false),
            Op::Unary(op, _) => call(format!("{op:?}")),
            Op::Binary(op, a, b) => match op.symbol() {
                Some(symbol) => (format!("{} {symbol} {}", operand(a), operand(b)), true),
                None => call(format!("{op:?}")),
            },
            Op::MulAdd(_) => call("mul_add".into()),
            Op::Select { .. } => call("select".into()),
            Op::Cast(a) if kernel.dtype(a) == dtype => scope[&a].clone(),
            Op::Cast(a) => (format!("{} as {dtype}", operand(a)), true),
            Op::Bitcast(_) => call(format!("bitcast<{dtype}>")),
            Op::Load(ref access) => {
                (self.element(access, scope) + &guard(access, scope), access.guard.is_some())
            }
            Op::SegmentOf { offsets, .. } => call(format!("{}.segment_of", self.params[offsets.index()])),
            Op::Position { array, .. } => call(format!("{}.position", kernel.arrays[array].name)),
            // Only IR that is malformed has one of these out of scope.
            Op::Coordinate(_) | Op::Operand | Op::Result => (format!("undefined({value:?})"), false),
        }
    }

    fn element(&self, access: &Access, scope: &Scope) -> String {
        let subscripts = access
            .subscripts
            .iter()
            .map(|own| scope[&own.value].0.clone() + if own.reports { "!" } else { "" });
        format!("{}[{}]", self.params[access.param.index()], subscripts.collect::<Vec<_>>().join(", "))
    }

    /// Opens a loop, and gives the scope inside it.
    fn open(&mut self, lead: &str, span: &Span, scope: &Scope) -> Scope {
        let (kernel, mut inside) = (self.kernel, scope.clone());
        let Loop { axis, dim, coordinate, reversed, .. } = kernel.loops[span.over];
        let axis = &kernel.axes[axis].name;
        let range = match span.range {
            Range::Whole => axis.clone(),
            Range::Data { start, end, .. } => format!("{}..{}", scope[&start].0, scope[&end].0),
            Range::Segment { start, end, .. } | Range::Between { start, end, .. } => {
                format!("{axis}[{}..{}]", scope[&start].0, scope[&end].0)
            }
            Range::Chunk { chunk, .. } => {
                format!("{axis}.chunk({})", kernel.dims[kernel.loops[chunk].dim].name)
            }
        };
        let name = self.name(coordinate, &kernel.dims[dim].name, &mut inside);
        self.line(format_args!("{lead} {name} in {range}{} {{", if reversed { ".rev()" } else { "" }));
        self.depth += 1;
        inside
    }

    fn close(&mut self) {
        self.depth -= 1;
        self.line("}");
    }

    fn items(&mut self, sequence: &Sequence, scope: &mut Scope) -> String {
        self.block(&sequence.body, scope);
        self.compute(sequence.items.iter().copied(), scope);
        texts(&sequence.items, scope)
    }

    fn block(&mut self, body: &[Statement], scope: &mut Scope) {
        for statement in body {
            self.compute(
                statement.blocks().iter().filter_map(|(span, _)| span.range.bounds()).flatten(),
                scope,
            );
            if statement.blocks().is_empty() {
                self.compute(statement.operands(), scope);
            }
            if let Some(schedule) = statement.schedule() {
                self.line(format_args!("#[{}]", self.kernel.describe(schedule)));
            }
            self.statement(statement, scope);
        }
    }

    fn iteration(
        &mut self,
        Iteration { span, state, initial, legs, results, .. }: &Iteration,
        scope: &mut Scope,
    ) {
        self.compute(initial.iter().copied(), scope);
        let (from, names) = (texts(initial, scope), self.names(results, "last", scope));
        let mut inside = self.open(&format!("let {names} = iterate"), span, scope);
        let names = self.names(state, "state", &mut inside);
        self.line(format_args!("let {names} = state from {from}"));
        for Leg { body, ends, state } in legs {
            self.block(body, &mut inside);
            self.compute(ends.iter().chain(state).copied(), &mut inside);
            match ends {
                Some(ends) => {
                    self.line(format_args!("break {} if {}", texts(state, &inside), inside[ends].0))
                }
                None => self.line(texts(state, &inside)),
            }
        }
        self.close();
    }

    fn statement(&mut self, statement: &Statement, scope: &mut Scope) {
        let monoids = &self.kernel.monoids;
        match statement {
            Statement::For { span, body } => {
                let mut inside = self.open("for", span, scope);
                self.block(body, &mut inside);
                self.close();
            }
            Statement::Reduce { monoid, parts, results, .. } => {
                let names = self.names(results, "total", scope);
                let mut lead = format!("let {names} = reduce({})", monoids[*monoid].name);
                for part in parts {
                    if let Some(guard) = part.guard {
                        self.compute([guard], scope);
                        lead += &format!(" if {}", texts(&[guard], scope));
                    }
                    let mut inside =
                        self.open(&std::mem::replace(&mut lead, "then".into()), &part.span, scope);
                    let items = self.items(part, &mut inside);
                    self.line(items);
                    self.close();
                }
            }
            Statement::Scan(scan) => {
                self.compute(scan.start.iter().copied(), scope);
                let mut inside = self.open("for", &scan.sequence.span, scope);
                let items = self.items(&scan.sequence, &mut inside);
                let (names, start) =
                    (self.names(&scan.results, "so_far", &mut inside), texts(&scan.start, scope));
                let kind = if scan.exclusive { "exclusive_scan" } else { "scan" };
                let or_link = if scan.links.is_some() { ", or from the chunk before" } else { "" };
                self.line(format_args!(
                    "let {names} = {kind}({}, {items}) from {start}{or_link}",
                    monoids[scan.monoid].name
                ));
                self.block(&scan.body, &mut inside);
                self.close();
            }
            Statement::Iterate(iteration) => self.iteration(iteration, scope),
            Statement::Store { access, value, .. } => {
                self.line(format!(
                    "{} = {}{}",
                    self.element(access, scope),
                    scope[value].0,
                    guard(access, scope)
                ));
            }
            Statement::Merge(Merge { monoid, targets, items, unordered, .. }) => {
                let elements = tuple(targets.iter().map(|target| self.element(target, scope)));
                let (verb, items) =
                    (if *unordered { "merge_unordered" } else { "merge" }, texts(items, scope));
                self.line(format!(
                    "{elements}.{verb}({}, {items}){}",
                    monoids[*monoid].name,
                    guard(&targets[0], scope)
                ));
            }
            Statement::Copy(SharedCopy { values, results, .. }) => {
                let (values, names) = (texts(values, scope), self.names(results, "staged", scope));
                self.line(format_args!("let {names} = through_shared({values})"));
            }
            Statement::Tally(tally) => {
                let kind = if let Totals::Bins(_) = tally.totals { "bins" } else { "table" };
                let lead = format!("let {kind} = tally({})", monoids[tally.monoid].name);
                let mut inside = self.open(&lead, &tally.span, scope);
                self.compute(statement.operands(), &mut inside);
                self.line(format_args!("{} => {}", inside[&tally.key].0, texts(&tally.items, &inside)));
                self.close();
                let mut inside = self.open("for", &tally.rows, scope);
                let names = self.names(&tally.results, "total", &mut inside);
                let row = &inside[&self.kernel.loops[tally.rows.over].coordinate].0;
                self.line(format_args!("let {names} = {kind}[{row}]"));
                self.block(&tally.body, &mut inside);
                self.close();
            }
            Statement::Radix(pass) => {
                let names = |written: bool| {
                    let tensors = pass.tensors().into_iter().filter(|own| own.1 == written);
                    tuple(tensors.map(|(param, ..)| self.params[param.index()].clone()))
                };
                let verb = if pass.to.is_some() { "move by" } else { "count" };
                self.line(format!(
                    "{} = {verb} digit of {} in {}",
                    names(true),
                    pass.tile.radix,
                    names(false)
                ));
            }
            Statement::Group => self.line("group"),
            Statement::Sort(_) => self.line("sort"),
        }
    }
}

fn guard(access: &Access, scope: &Scope) -> String {
    access.guard.map(|guard| format!(" if {}", scope[&guard].0)).unwrap_or_default()
}
