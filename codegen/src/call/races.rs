//! The proof, on a launch's own numbers, that no element is stored by one step and touched by another.

use std::sync::{Arc, Mutex, PoisonError};

use smallvec::SmallVec;

use super::{Call, CallError};
use crate::arena::Id;
use crate::tile::{Given, Kernel, Op, Param, Places, Prover, Range, Span, Statement, Value, Verdict, walk};

/// The part of the proof that waits for the values of scalar arguments.
#[derive(Debug)]
pub(crate) struct Pending {
    places: Places,
    pairs: Vec<[usize; 2]>,
    /// The scalar arguments in their subscripts.
    scalars: Vec<Id<Param>>,
    /// The values of those that passed last. Most launches repeat them.
    passed: Mutex<Option<Vec<u64>>>,
}

/// Whether each tensor that is assigned has one store, through the coordinates of all the loops around it, and no load.
/// Most kernels are like that, and for them the general proof would be a fifth of the cost of a new size.
fn is_plain(kernel: &Kernel) -> bool {
    let (mut stored, mut is_plain) = (SmallVec::<[_; 4]>::new(), true);
    walk(&kernel.body, &mut |statement, spans| {
        if let Statement::Store { access, .. } = statement {
            let is_named = |span: &&Span| {
                span.range == Range::Whole
                    && (0..access.subscripts.len())
                        .any(|mode| kernel.subscript_loop(access, mode) == Some(span.over))
            };
            is_plain &= spans.iter().all(is_named) && !stored.contains(&access.param);
            stored.push(access.param);
        }
    });
    let is_loaded =
        |(_, value): (_, &Value)| matches!(&value.op, Op::Load(access) if stored.contains(&access.param));
    is_plain && !kernel.values.iter().any(is_loaded)
}

/// Proves all that the extents decide.
pub(super) fn prove(kernel: &Kernel, extents: &[u64]) -> Result<Option<Arc<Pending>>, CallError> {
    if is_plain(kernel) {
        return Ok(None);
    }
    let places = Places::new(kernel);
    let prover = Prover::new(kernel, &places, extents, Given { extents: Some(extents), scalars: None });
    let (mut pairs, mut scalars) = (Vec::new(), Vec::new());
    for pair in places.pairs() {
        let Err(error) = judge(kernel, &places, &prover, pair) else { continue };
        let own: Vec<_> = places.scalars(kernel, pair).collect();
        if own.is_empty() {
            return Err(error);
        }
        pairs.push(pair);
        scalars.extend(own);
    }
    scalars.sort_unstable();
    scalars.dedup();
    Ok((!pairs.is_empty()).then(|| Arc::new(Pending { places, pairs, scalars, passed: Mutex::default() })))
}

fn judge(kernel: &Kernel, places: &Places, prover: &Prover<'_>, pair: [usize; 2]) -> Result<(), CallError> {
    let [later, earlier] = pair.map(|at| &places.all()[at]);
    let argument = || kernel.params[later.access.param].name.clone();
    match prover.judge(pair) {
        Verdict::Apart => Ok(()),
        Verdict::Collision(collision) => {
            Err(CallError::Race { argument: argument(), collision: collision.describe(kernel, places, pair) })
        }
        Verdict::Open => Err(CallError::MayRace {
            argument: argument(),
            lines: (earlier.location.line, later.location.line),
        }),
    }
}

impl Call {
    /// The scalar arguments whose values decide whether this call races.
    pub fn deciding_scalars(&self) -> &[Id<Param>] {
        self.pending.as_ref().map_or(&[], |pending| &pending.scalars)
    }

    /// Finishes the proof that no two steps meet in an element. No plan of this call may run without it.
    /// `scalars` holds the bits of each scalar argument, by parameter.
    pub fn check_scalars(&self, scalars: &[u64]) -> Result<(), CallError> {
        let Some(pending) = &self.pending else { return Ok(()) };
        let values = pending.scalars.iter().map(|param| scalars[param.index()]);
        let mut passed = pending.passed.lock().unwrap_or_else(PoisonError::into_inner);
        if passed.as_ref().is_some_and(|passed| passed.iter().copied().eq(values.clone())) {
            return Ok(());
        }
        let given = Given { extents: Some(&self.extents), scalars: Some(scalars) };
        let prover = Prover::new(&self.kernel, &pending.places, &self.extents, given);
        pending.pairs.iter().try_for_each(|&pair| judge(&self.kernel, &pending.places, &prover, pair))?;
        *passed = Some(values.collect());
        Ok(())
    }
}
