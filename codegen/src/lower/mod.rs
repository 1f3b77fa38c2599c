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

use rustc_hash::FxHashMap;

use crate::arena::Id;
use crate::lane::{Array, Builder, Input, Program, Reg, Space, Uniform};
use crate::pass::{Method, Spec};
use crate::schedule::Distribution;
use crate::target::Target;
use crate::tile::{
    Axis, Dependencies, Kernel, Loop, LoopSet, Polynomial, Range, Statement, Value, nest, walk,
};
use arithmetic::Number;
use collective::Workgroup;
pub use memory::restage::{staging_for, staging_pattern};

/// The number of one of a thread's values: a slot on each dim of the tile, the first dim fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Point(u32);

/// The fields of a monoid's value.
type Tuple<'a> = Vec<Number<'a>>;

struct Lowering<'a> {
    builder: &'a Builder,
    spec: &'a Spec,
    kernel: &'a Kernel,
    page_bytes: u64,
    dependencies: Dependencies,
    /// The layout in force, which a restage changes.
    distribution: Distribution,
    workgroup: Workgroup<'a>,
    /// By binding.
    arrays: Vec<Id<Array>>,
    /// By loop: where it is, if it is running.
    walks: Vec<Option<walk::Walk<'a>>>,
    computed: FxHashMap<(Id<Value>, Point), Number<'a>>,
    /// The positions that subscripts name.
    polynomials: FxHashMap<Id<Value>, Polynomial>,
    report: memory::report::Report<'a>,
    /// The loads that a stream has made ahead, while its step is visited.
    arrived: Vec<walk::stream::Request<'a, Reg<'a>>>,
    /// For [`Method::Table`], once it is full.
    table: Option<primitives::table::Cells<'a>>,
}

/// The program for `spec`, whose schedule gives `distribution`.
pub fn lower(spec: &Spec, distribution: Distribution, target: &Target) -> Program {
    let (builder, kernel, threads) =
        (Builder::new(target.exact_floats), &spec.kernel, distribution.threads());
    let arrays = spec.bindings.iter().map(|binding| {
        builder.array(
            &binding.name,
            Space::Storage { writable: binding.writable, pages: binding.pages },
            binding.element,
        )
    });
    let cooperates =
        matches!(spec.method, Method::CountDigits(_) | Method::MoveByDigit(..) | Method::Table(_))
            || folds_across_threads(kernel, &distribution, &kernel.body)
            || (target.subgroup_size().is_some() && stores_narrow(spec));
    // A table takes all but a register for each thread.
    let spare_bytes = if matches!(spec.method, Method::Table(_)) { 0 } else { target.shared_bytes };
    let mut lowering = Lowering {
        builder: &builder,
        spec,
        kernel,
        page_bytes: target.page_bytes(),
        dependencies: Dependencies::new(kernel),
        arrays: arrays.collect(),
        workgroup: Workgroup::new(&builder, threads, target, cooperates, spare_bytes),
        distribution,
        walks: vec![None; kernel.loops.len()],
        computed: FxHashMap::default(),
        polynomials: FxHashMap::default(),
        report: memory::report::Report::default(),
        arrived: Vec::new(),
        table: None,
    };

    let number = builder.input(Input::Workgroup).named("workgroup");
    builder.return_if(number.ge(builder.uniform(Uniform::Workgroups, || "workgroups".into())));
    let (parallel, body) = nest(&kernel.body, spec.parallel);
    lowering.enter_parallel(&parallel, number);
    match spec.method {
        Method::Tiles => lowering.tiles(),
        Method::Bins(bins) => lowering.through_bins(body, bins, number),
        Method::Table(table) => lowering.through_table(body, table),
        Method::CountDigits(pass) => lowering.count_digits(pass, body, number),
        Method::MoveByDigit(pass, to) => lowering.move_by_digit(pass, to, number),
    }
    lowering.report.finish(&builder);
    builder.finish(threads)
}

fn stores_narrow(spec: &Spec) -> bool {
    let mut found = false;
    walk(&spec.kernel.body, &mut |statement, _| {
        found |= matches!(statement, Statement::Store { access, .. } if spec.is_narrow(access.param));
    });
    found
}

fn folds_across_threads(kernel: &Kernel, distribution: &Distribution, body: &[Statement]) -> bool {
    let mut found = false;
    walk(body, &mut |statement, _| {
        let is_fold = matches!(statement, Statement::Reduce { .. } | Statement::Scan(_));
        let has_threads = |over: Id<Loop>| distribution.spread(kernel.loops[over].dim).threads() > 1;
        found |= is_fold && statement.blocks().iter().any(|(span, _)| has_threads(span.over));
    });
    found
}

impl<'a> Lowering<'a> {
    /// Runs the body on the workgroup's tile: its simpler version, if the tile is an interior one.
    fn tiles(&mut self) {
        let (builder, general) = (self.builder, self.spec);
        let body = |spec: &'a Spec| nest(&spec.kernel.body, spec.parallel).1;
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
            self.computed.clear();
            self.polynomials.clear();
            builder.when(applies, || {
                for ((over, _), &origin) in interior.bounds.iter().zip(&origins) {
                    self.walks[over.index()] =
                        Some(walk::Walk::Tile { range: Range::Whole, origin: origin.copied("origin") });
                }
                self.block(body(spec));
            });
        }
    }

    fn block(&mut self, body: &'a [Statement]) {
        for (position, statement) in body.iter().enumerate() {
            match statement {
                Statement::For { span, body } => {
                    let together = self.synchronises(body, LoopSet::of(span.over));
                    self.run_loop(span, together, |lowering| lowering.block(body));
                }
                Statement::Reduce { monoid, parts, results } => self.reduce(*monoid, parts, results),
                Statement::Scan(scan) => self.scan(scan),
                Statement::Store { access, .. } => {
                    // Stores to one tensor may share vectors, so the last of them makes them all.
                    let is_alike = |other: &&Statement| matches!(other, Statement::Store { access: own, .. } if own.param == access.param);
                    let mut later = body[position + 1..]
                        .iter()
                        .take_while(|other| !matches!(other, Statement::Restage(_)));
                    if !later.any(|other| is_alike(&other)) {
                        self.store(body[..=position].iter().filter(is_alike));
                    }
                }
                Statement::Merge(merge) => self.merge(merge),
                Statement::Restage(restage) => return self.restage(restage, &body[position + 1..]),
                Statement::Group => unreachable!("the planner expands a grouping into passes"),
            }
        }
    }

    /// Whether `body`, inside the running loops and `entering`, needs all threads to run it together.
    fn synchronises(&self, body: &[Statement], entering: LoopSet) -> bool {
        let mut found = folds_across_threads(self.kernel, &self.distribution, body);
        walk(body, &mut |statement, spans| {
            let enclosing = spans.iter().map(|span| span.over).collect::<LoopSet>().union(entering);
            found |= match statement {
                Statement::Restage(_) => true,
                Statement::Store { access, .. } => self.store_waits(access, enclosing.union(self.running())),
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
