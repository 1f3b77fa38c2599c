//! From tile IR and a schedule to one thread's program.
//!
//! A thread holds a few *points* of the tile. Each value is computed at each point, but only the coordinates that it
//! depends on tell points apart, so a value is computed once for all the points that agree on those.

mod arithmetic;
mod collective;
mod memory;
mod primitives;
mod values;
mod walk;

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::arena::Id;
use crate::lane::{Array, Builder, Input, Program, Reg, Space, Uniform, Variable};
use crate::pass::Spec;
use crate::schedule::{Distribution, MatrixProduct};
use crate::target::Target;
use crate::tile::*;
use arithmetic::Number;
use collective::Workgroup;
use memory::shared::SharedTensor;

/// One of a thread's values: a slot on each dim, numbered like the elements of the tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Point(u32);

/// The fields of a monoid's value.
type Tuple<'a> = Vec<Number<'a>>;

/// Where the results of a statement lie in shared memory.
enum Source<'a> {
    Copy(Box<memory::copy::Staged<'a>>),
    Bins(&'a Tally, Bins, SharedTensor<'a>),
    Table(primitives::table::Rows<'a>),
}

struct Lowering<'a> {
    builder: &'a Builder,
    spec: &'a Spec,
    kernel: &'a Kernel,
    target: &'a Target,
    dependencies: Dependencies,
    /// If it has statements with schedules of their own, whose equal totals the builder would not find.
    numbering: Option<Numbering>,
    /// By schedule and first equal value: what a reduction gave at each point.
    totals: FxHashMap<(usize, Id<Value>), memory::copy::Sent<'a>>,
    schedules: Schedules<'a>,
    /// By schedule.
    distributions: &'a [Distribution],
    /// That of the statement which is being lowered.
    schedule: usize,
    workgroup: Workgroup<'a>,
    /// The workgroup's number.
    number: Reg<'a>,
    /// By binding.
    arrays: Vec<Id<Array>>,
    /// By loop: where it is, if it is running.
    walks: Vec<Option<walk::Walk<'a>>>,
    /// That of the innermost loop that has several.
    turn: Option<walk::Turn<'a>>,
    /// How many of the open blocks, from the outermost, are known to run in every thread.
    converged: usize,
    /// While code stands for slots that only the running shader knows: their dim, and what they add to the coordinate.
    shift: Option<(Id<Dim>, Reg<'a>)>,
    /// For each running loop whose steps a thread takes one at a time.
    turning: FxHashMap<Id<Loop>, walk::Turning<'a>>,
    /// For the ranges from data whose statement is being lowered.
    in_range: Vec<(Id<Loop>, InRange)>,
    /// The values that are read from the arrays of running iterations.
    readings: FxHashMap<Id<Value>, Rc<walk::state::Reading<'a>>>,
    private_bytes: u32,
    /// Of the budget of the running iteration.
    turns_left: Option<Id<Variable>>,
    /// The last key is the first schedule that puts the value in the same threads.
    computed: FxHashMap<(Id<Value>, Point, usize), Number<'a>>,
    in_shared: FxHashMap<Id<Value>, Rc<Source<'a>>>,
    /// The positions that subscripts name.
    polynomials: FxHashMap<Id<Value>, Polynomial>,
    report: memory::report::Report<'a>,
    /// The loads that a stream has made ahead, while its step is visited.
    arrived: Vec<walk::stream::Request<'a, Reg<'a>>>,
    deferred: Vec<memory::prefetch::Prefetch<'a>>,
}

/// The program for `spec`, whose schedules give `distributions`.
pub fn lower(spec: &Spec, distributions: &[Distribution], target: &Target) -> Program {
    let (builder, kernel, threads) =
        (Builder::new(target.exact_floats), &spec.kernel, distributions[0].threads());
    let arrays = spec.bindings.iter().map(|binding| {
        builder.array(
            &binding.name,
            Space::Storage { writable: binding.writable, pages: binding.pages },
            binding.element,
        )
    });
    let schedules = Schedules::of(kernel);
    let has_table =
        matches!(kernel.primitive(), Some(Statement::Tally(Tally { totals: Totals::Table(_), .. })));
    let cooperates = has_table
        || matches!(kernel.primitive(), Some(Statement::Radix(_)))
        || folds_across_threads(kernel, &schedules, distributions, &kernel.body)
        || (target.subgroup_size().is_some() && stores_narrow(spec))
        || kernel.has(|own| matches!(MatrixProduct::of(kernel, own, distributions, target), Some(Ok(_))));
    // Trees have workgroup memory to themselves, unless a table or a copy may have taken all but their least.
    let spare_bytes = if has_table || kernel.has(|own| matches!(own, Statement::Copy(_))) {
        0
    } else {
        target.shared_bytes
    };
    let mut lowering = Lowering {
        builder: &builder,
        spec,
        kernel,
        target,
        numbering: numbering(kernel),
        totals: FxHashMap::default(),
        turn: None,
        converged: 0,
        shift: None,
        dependencies: Dependencies::new(kernel),
        arrays: arrays.collect(),
        workgroup: Workgroup::new(&builder, threads, target, cooperates, spare_bytes),
        number: builder.input(Input::Workgroup).named("workgroup"),
        schedules,
        distributions,
        schedule: 0,
        walks: vec![None; kernel.loops.len()],
        turning: FxHashMap::default(),
        in_range: Vec::new(),
        readings: FxHashMap::default(),
        private_bytes: 0,
        turns_left: None,
        computed: FxHashMap::default(),
        polynomials: FxHashMap::default(),
        report: memory::report::Report::default(),
        arrived: Vec::new(),
        deferred: Vec::new(),
        in_shared: FxHashMap::default(),
    };

    builder.return_if(lowering.number.ge(builder.uniform(Uniform::Workgroups, || "workgroups".into())));
    lowering.enter_parallel(&nest(&kernel.body).0, lowering.number);
    lowering.tiles();
    if has_open_loops(kernel) {
        lowering.report.look_for_cut(&builder);
    }
    lowering.report.finish(&builder);
    builder.finish(threads)
}

fn numbering(kernel: &Kernel) -> Option<Numbering> {
    kernel.has_own_schedules().then(|| Numbering::new(kernel))
}

/// Whether the planner knows no bound on a thread's turns.
fn has_open_loops(kernel: &Kernel) -> bool {
    let mut found = false;
    walk(&kernel.body, &mut |statement, _| {
        found |= matches!(statement, Statement::Iterate(own) if !own.is_tiled)
            || statement.blocks().iter().any(|(span, _)| matches!(span.range, Range::Data { .. }));
    });
    found
}

fn stores_narrow(spec: &Spec) -> bool {
    let mut found = false;
    walk(&spec.kernel.body, &mut |statement, _| {
        found |= matches!(statement, Statement::Store { access, .. } if spec.is_narrow(access.param));
    });
    found
}

fn folds_across_threads(
    kernel: &Kernel,
    schedules: &Schedules<'_>,
    distributions: &[Distribution],
    body: &[Statement],
) -> bool {
    let mut found = false;
    walk(body, &mut |statement, _| {
        let is_fold = matches!(statement, Statement::Reduce { .. } | Statement::Scan(_));
        let distribution = &distributions[schedules.number(statement)];
        let has_threads = |over: Id<Loop>| distribution.spread(kernel.loops[over].dim).threads() > 1;
        found |= is_fold && statement.blocks().iter().any(|(span, _)| has_threads(span.over));
    });
    found
}

impl<'a> Lowering<'a> {
    /// How often a workgroup asks for an earlier one's total before it works that out itself.
    fn patience(&self) -> u32 {
        self.target.patience.unwrap_or(1)
    }

    /// Runs the body on the workgroup's tile: its simpler version, if the tile is an interior one.
    fn tiles(&mut self) {
        let (builder, general) = (self.builder, self.spec);
        let body = |spec: &'a Spec| nest(&spec.kernel.body).1;
        let Some(interior) = &general.interior else { return self.block(body(general)) };
        let origins: Vec<_> = interior.bounds.iter().map(|(over, _)| self.origin(*over)).collect();
        let tests = interior
            .bounds
            .iter()
            .zip(&origins)
            .map(|((_, [first, steps]), &origin)| (origin - self.extent(*first)).lt(self.extent(*steps)));
        let is_interior = tests.fold(builder.constant(true), |all, test| all & test).named("interior");
        for (spec, applies) in [(&interior.spec, is_interior), (general, !is_interior)] {
            (self.spec, self.kernel, self.dependencies) =
                (spec, &spec.kernel, Dependencies::new(&spec.kernel));
            self.numbering = numbering(self.kernel);
            self.totals.clear();
            self.computed.clear();
            self.in_shared.clear();
            self.polynomials.clear();
            builder.when(applies, || {
                self.converged = builder.depth();
                for ((over, _), &origin) in interior.bounds.iter().zip(&origins) {
                    self.walks[over.index()] =
                        Some(walk::Walk::Tile { range: Range::Whole, origin: origin.copied("origin") });
                }
                self.block(body(spec));
            });
        }
    }

    fn distribution(&self) -> &'a Distribution {
        &self.distributions[self.schedule]
    }

    fn under<T>(&mut self, schedule: usize, body: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.schedule, schedule);
        let result = body(self);
        self.schedule = outer;
        result
    }

    fn block(&mut self, body: &'a [Statement]) {
        (0..body.len()).for_each(|position| self.enter(body, position));
    }

    /// Runs one statement of `block`, under its schedule.
    fn enter(&mut self, block: &'a [Statement], position: usize) {
        let (statement, outer) = (&block[position], self.in_range.len());
        self.in_range.extend(InRange::of(self.kernel, &self.dependencies, statement));
        self.under(self.schedules.number(statement), |lowering| lowering.statement(block, position));
        self.in_range.truncate(outer);
    }

    fn statement(&mut self, block: &'a [Statement], position: usize) {
        match &block[position] {
            Statement::For { span, body } => {
                let together = self.synchronises(body, LoopSet::of(span.over));
                self.run_loop(span, None, together, |lowering| lowering.block(body));
            }
            statement @ Statement::Reduce { .. } => self.reduce(statement),
            Statement::Scan(scan) => self.scan(scan),
            Statement::Iterate(iteration) if iteration.is_tiled => self.iterate_in_tiles(iteration),
            Statement::Iterate(iteration) => self.iterate(iteration),
            Statement::Store { access, .. } => {
                // Stores to one tensor may share vectors, so the last of them makes them all.
                let is_alike = |other: &&Statement| {
                    matches!(other, Statement::Store { access: own, .. } if own.param == access.param)
                        && self.schedules.number(other) == self.schedule
                };
                // A loop that may come back to their elements keeps its place among them.
                let goes_with = |other: &&Statement| {
                    other.blocks().is_empty()
                        || !other.stores_to(access.param)
                        || !self.kernel.stores_in_turn(access.param)
                };
                if !block[position + 1..].iter().take_while(goes_with).any(|later| is_alike(&later)) {
                    let stores: Vec<_> =
                        block[..=position].iter().rev().take_while(goes_with).filter(is_alike).collect();
                    self.store(stores.into_iter().rev());
                }
            }
            Statement::Merge(merge) => self.merge(merge),
            Statement::Copy(copy) => self.copy(copy),
            Statement::Tally(tally) => self.tally(tally),
            Statement::Radix(pass) => self.radix(*pass),
            Statement::Group | Statement::Sort(_) => unreachable!("the planner expands it into passes"),
        }
    }

    /// Whether `body`, inside the running loops and `entering`, needs all threads to run it together.
    fn synchronises(&self, body: &[Statement], entering: LoopSet) -> bool {
        let mut found = folds_across_threads(self.kernel, &self.schedules, self.distributions, body);
        walk(body, &mut |statement, spans| {
            let enclosing = spans.iter().map(|span| span.over).collect::<LoopSet>().union(entering);
            // Under another schedule, a thread has other rows, whose ranges may be longer.
            found |= self.schedules.number(statement) != self.schedule
                || match statement {
                    Statement::Copy(_) => true,
                    Statement::Store { access, .. } => {
                        self.store_waits(access, enclosing.union(self.running()))
                    }
                    _ => false,
                };
        });
        found
    }

    fn extent(&self, axis: Id<Axis>) -> Reg<'a> {
        let Axis { name, fixed, .. } = &self.kernel.axes[axis];
        fixed.map_or_else(
            || self.builder.uniform(Uniform::Extent(axis), || name.clone()),
            |fixed| self.builder.constant(fixed),
        )
    }
}
