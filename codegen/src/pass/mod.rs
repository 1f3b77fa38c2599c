//! A pass: a call that one dispatch carries out, with its bindings and its [`Spec`].

mod bindings;
mod scratch;
mod spec;

use num_integer::Integer;

use crate::call::Call;
use crate::error::{PlanError, within};
use crate::schedule::Distribution;
use crate::target::Target;
use crate::tile::{Range, Statement, nest, walk};
pub use bindings::{BufferRange, atomic_element};
pub use scratch::{Scratch, ScratchTuple, SharedBuffer};
pub use spec::*;

/// llvmpipe silently ends a thread's loops after 65,535 turns in all, and watchdogs end long threads elsewhere.
pub const TURN_LIMIT: u64 = 60_000;

pub fn grid_side(target: &Target) -> u64 {
    target.workgroups_per_axis.min(65_535).into()
}

/// How a call is to be dispatched.
#[derive(Clone, Copy)]
pub struct Manner {
    pub method: Method,
    /// The most loops that are spread over workgroups.
    pub parallel: usize,
}

impl Manner {
    pub const TILES: Self = Self::by(Method::Tiles);

    pub const fn by(method: Method) -> Self {
        Self { method, parallel: usize::MAX }
    }
}

impl Pass {
    /// Binds a call that has a schedule. One with no steps needs no pass.
    pub fn new(
        call: Call,
        job: &'static str,
        Manner { method, parallel }: Manner,
        target: &Target,
        scratch: &mut Scratch,
    ) -> Result<Option<Self>, PlanError> {
        let distribution = call.distribution();
        let (loops, body) = nest(&call.kernel.body, parallel);
        let workgroups = call.workgroups(&loops, &distribution);
        if workgroups == 0 {
            return Ok(None);
        }
        within("threads in a workgroup", distribution.threads().into(), target.threads.into())?;
        within("turns of one thread's loops", call.turns(body, &distribution), TURN_LIMIT)?;
        within("workgroups", workgroups, grid_side(target).pow(2))?;

        let bound = bindings::bind(&call, method, &distribution, target, scratch)?;
        let edges = edges(&call, &distribution);
        let (tensors, bindings) = (bound.tensors, bound.bindings);
        let mut kernel = call.kernel.clone();
        // An extent of one is a class of its own: it folds away divisions and tests.
        kernel
            .axes
            .ids()
            .filter(|&axis| call.length(axis) == 1)
            .for_each(|axis| kernel.axes[axis].fixed = Some(1));
        let spec = Spec { kernel, job, method, parallel: loops.len(), edges, tensors, bindings };
        Ok(Some(Self { call, spec, distribution, ranges: bound.ranges, workgroups }))
    }
}

/// A pass that has been bound.
pub struct Pass {
    pub call: Call,
    pub spec: Spec,
    pub distribution: Distribution,
    pub ranges: Vec<BufferRange>,
    pub workgroups: u64,
}

fn edges(call: &Call, distribution: &Distribution) -> Vec<Edge> {
    let mut layouts = vec![distribution.clone()];
    walk(&call.kernel.body, &mut |statement, _| {
        if let Statement::Restage(restage) = statement {
            layouts.push(call.distribute(&restage.to));
        }
    });
    let mut edges = vec![Edge::default(); call.kernel.loops.len()];
    for span in call.all_spans().into_iter().filter(|span| span.range.bounds().is_none()) {
        let (extent, tile) = (call.loop_extent(span.over) as u32, call.tile(span.over, distribution) as u32);
        let runs = layouts
            .iter()
            .fold(1, |runs, layout| layout.spread(call.kernel.loops[span.over].dim).run().lcm(&runs));
        edges[span.over.index()] = Edge {
            multiple: match extent {
                // Nothing is inside an empty axis, and only a mask keeps its loads inside the loop that never turns.
                0 => 0,
                _ if extent.is_multiple_of(tile) => tile,
                _ => extent.gcd(&runs),
            },
            single_tile: span.range == Range::Whole && (1..=tile).contains(&extent),
        };
    }
    edges
}
