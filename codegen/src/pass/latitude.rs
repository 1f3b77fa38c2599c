//! How much of its sizes a pass's shader leaves open, so that it serves other sizes too.

use num_integer::Integer;

use super::{Edge, Pass, Spec, TensorClass};
use crate::arena::Id;
use crate::call::Call;
use crate::schedule::{Distribution, Interior, Tuning};
use crate::tile::{Kernel, Loop, LoopSet, Param, Range, Statement, edit_spans, nest, walk};

/// Each step of a stencil checks many subscripts, so it is small only with this fraction of [`Tuning::class_steps`].
const STENCIL: u64 = 32;

/// From the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Latitude {
    /// It is built for all that is known of the sizes.
    Exact,
    /// It tells fewer kinds of ragged edge apart.
    Large,
    /// It masks every loop and checks every subscript, and its vectors are the widest or none.
    Small,
    /// It also takes any number of turns through each loop.
    Class,
}

impl Latitude {
    pub fn of(call: &Call, tuning: &Tuning) -> Self {
        if tuning.class_steps == 0 {
            return Self::Exact;
        }
        let (steps, most) = (call.work(), tuning.class_steps);
        let is_stencil = || call.kernel.primitive().is_none() && Interior::of(call).is_some();
        match call.has_class_schedule {
            false if steps > most => Self::Large,
            _ if call.kernel.stages_operands() => Self::Large,
            _ if steps > most / STENCIL && is_stencil() => Self::Large,
            true => Self::Class,
            false => Self::Small,
        }
    }

    /// By loop.
    pub(super) fn edges(self, call: &Call, distributions: &[Distribution]) -> Vec<Edge> {
        let (kernel, grid) = (&call.kernel, nest(&call.kernel.body).0);
        let (mut edges, exact) = (vec![Edge::default(); kernel.loops.len()], exact_loops(kernel));
        let is_product = kernel.stages_operands();
        for span in call.all_spans().into_iter().filter(|span| span.range.bounds().is_none()) {
            let (over, own) = (span.over, &kernel.loops[span.over]);
            let (extent, tile) = (call.loop_extent(over) as u32, call.tile(over, &distributions[0]) as u32);
            let whole = call.divisible_length(own.axis) as u32;
            let runs = distributions.iter().fold(1, |runs, layout| layout.spread(own.dim).run().lcm(&runs));
            let latitude = if kernel.axes[own.axis].fixed.is_some() { Self::Exact } else { self };
            // Where it costs little, a ragged edge is one of whole runs or of single steps.
            let is_rough = if is_product { extent < tile } else { !exact.contains(over) };
            let multiple = match latitude {
                // Nothing is inside an empty axis, and only a mask keeps its loads inside the loop that never turns.
                _ if extent == 0 => 0,
                // A vector that may end early is slow to store.
                Self::Small | Self::Class
                    if exact.contains(over) && extent >= tile && whole.is_multiple_of(runs) =>
                {
                    runs
                }
                Self::Small | Self::Class => 1,
                _ if whole.is_multiple_of(tile) => tile,
                Self::Large if is_rough && !whole.is_multiple_of(runs) => 1,
                _ => whole.gcd(&runs),
            };
            let may_be_single = match latitude {
                Self::Exact => true,
                Self::Large => !(is_product && grid.contains(&over) && multiple == 1 && tile > 1),
                Self::Small => !grid.contains(&over),
                Self::Class => false,
            };
            let single_tile = may_be_single && span.range == Range::Whole && (1..=tile).contains(&extent);
            edges[over.index()] = Edge { multiple, single_tile };
        }
        edges
    }
}

/// The loops whose steps combine no floats, so that their masks cannot change how one rounds.
fn exact_loops(kernel: &Kernel) -> LoopSet {
    let (mut exact, mut others) = (Vec::new(), Vec::new());
    walk(&kernel.body, &mut |statement, _| {
        let is_exact = matches!(statement, Statement::For { .. } | Statement::Reduce { .. })
            && statement.results().iter().all(|&own| !kernel.dtype(own).is_float());
        let own = if is_exact { &mut exact } else { &mut others };
        own.extend(statement.blocks().iter().map(|(span, _)| span.over));
    });
    LoopSet::from_iter(exact).without(LoopSet::from_iter(others))
}

/// Takes the guesses at the lengths of ranges out of `body`. They have chosen its schedule, and do not change its code.
pub(super) fn forget_guesses(body: &mut [Statement]) {
    edit_spans(body, &mut |span| match &mut span.range {
        Range::Data { typical: Some(typical), .. } | Range::Between { typical, .. } => {
            *typical = 1.min(*typical)
        }
        _ => {}
    });
}

impl Edge {
    /// What suits any extent but 0.
    const OPEN: Self = Self { multiple: 1, single_tile: false };
}

impl Pass {
    /// A spec that serves this pass with the same bits, if the `known` ones show that an axis grows: one of them, or
    /// else one that all further sizes can share.
    pub fn shared_spec<'k>(&self, known: impl Iterator<Item = &'k Spec>) -> Option<Spec> {
        /// Two may be the fixed sizes of a program.
        const GROWING: usize = 2;
        let mut relatives = Vec::new();
        for (other, loops) in known.filter_map(|other| Some((other, self.differing_loops(other)?))) {
            if loops.iter().all(|over| other.edges[over.index()] == Edge::OPEN) {
                return Some(other.clone());
            }
            relatives.push(loops);
        }
        let is_growing = |own: &&Vec<_>| relatives.iter().filter(|other| other == own).count() >= GROWING;
        let (loops, mut open) = (relatives.iter().find(is_growing)?, self.spec.clone());
        loops.iter().for_each(|over| open.edges[over.index()] = Edge::OPEN);
        Some(open)
    }

    /// The loops whose edges differ in `other`, if those are exact loops over one axis, and all else suits this pass.
    fn differing_loops(&self, other: &Spec) -> Option<Vec<Id<Loop>>> {
        let Spec { kernel, job, edges, in_range, may_roll, interior, .. } = &self.spec;
        let is_like = (job, kernel, in_range, may_roll)
            == (&other.job, &other.kernel, &other.in_range, &other.may_roll);
        (is_like && interior.is_none() && other.interior.is_none() && self.can_be_bound_as(other))
            .then_some(())?;

        let (loops, exact) = (&kernel.loops, exact_loops(kernel));
        let differing =
            Vec::from_iter(loops.ids().filter(|over| edges[over.index()] != other.edges[over.index()]));
        let may_differ = |&over: &Id<Loop>| {
            exact.contains(over)
                && loops[over].axis == loops[differing[0]].axis
                && edges[over.index()].multiple > 0
        };
        differing.iter().all(may_differ).then_some(differing)
    }

    /// Whether `other` binds the same ranges, and only does without vectors that gain little.
    fn can_be_bound_as(&self, other: &Spec) -> bool {
        let suits = |param: Id<Param>| {
            let (own, theirs) = (&self.spec.tensors[param.index()], &other.tensors[param.index()]);
            let narrowed =
                own.as_ref().filter(|_| self.latitude >= Latitude::Small || self.call.is_minor_output(param));
            let narrowed = narrowed.map(|own| TensorClass {
                width: 1,
                vector_mode: 0,
                placements: Vec::new(),
                ..own.clone()
            });
            own == theirs || (narrowed.is_some() && narrowed == *theirs)
        };
        let places = |spec: &Spec| Vec::from_iter(spec.bindings.iter().map(|own| (own.writable, own.pages)));
        self.spec.kernel.params.ids().all(suits) && places(&self.spec) == places(other)
    }
}
