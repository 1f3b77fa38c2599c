//! Applies the strategies until every call is a pass.

use crate::call::{Bytes, Call};
use crate::error::{PlanError, within};
use crate::pass::{Manner, Pass, Scratch};
use crate::schedule::Tuning;
use crate::target::Target;
use crate::transform::{FITS, Part, Rewriter, STRATEGIES, Stage, Strategy, TOO_MANY_BINDINGS};

/// Past this many passes, halving further is taken to be getting nowhere.
const MOST_PASSES: u64 = 1 << 14;

struct Driver<'a> {
    target: &'a Target,
    tuning: &'a Tuning,
    scratch: Scratch,
    passes: Vec<Pass>,
}

/// The passes that carry out `call`, in order, and the scratch buffers that they need.
pub fn passes(call: Call, target: &Target, tuning: &Tuning) -> Result<(Vec<Pass>, Vec<Bytes>), PlanError> {
    let (own, buffers) = (call.buffers.len(), call.buffers.clone());
    let scratch = Scratch { buffers, binding_bytes: target.binding_bytes };
    let mut driver = Driver { target, tuning, scratch, passes: Vec::new() };
    driver.plan(Part { call, job: "", stage: Stage::Whole })?;
    Ok((driver.passes, driver.scratch.buffers.split_off(own)))
}

impl Driver<'_> {
    fn rewriter(&mut self) -> Rewriter<'_> {
        Rewriter { target: self.target, tuning: self.tuning, scratch: &mut self.scratch, parts: Vec::new() }
    }

    fn plan(&mut self, part: Part) -> Result<(), PlanError> {
        let manner = match part.stage {
            Stage::Whole => return self.plan_whole(part),
            Stage::Ready(manner) => manner,
            Stage::Fitting | Stage::Piece => match self.strategy_for(&part) {
                Some(strategy) => return self.apply(strategy, part),
                None => Manner::TILES,
            },
        };
        self.passes.extend(Pass::new(part.call, part.job, manner, self.target, &mut self.scratch)?);
        Ok(())
    }

    fn strategy_for(&mut self, part: &Part) -> Option<&'static Strategy> {
        let rewriter = self.rewriter();
        STRATEGIES.iter().find(|strategy| (strategy.applies)(&rewriter, part))
    }

    fn apply(&mut self, strategy: &Strategy, part: Part) -> Result<(), PlanError> {
        let mut rewriter = self.rewriter();
        (strategy.rewrite)(&mut rewriter, part)?;
        rewriter.parts.into_iter().try_for_each(|part| self.plan(part))
    }

    /// Plans a call that may be too large. If its views take too many bindings, that is undone and it is halved.
    fn plan_whole(&mut self, part: Part) -> Result<(), PlanError> {
        let (buffers, passes) = (self.scratch.buffers.len(), self.passes.len());
        let is_size =
            |error: &_| matches!(error, PlanError::BindingTooLarge { .. } | PlanError::AxisTooLong { .. });
        within("dispatches", passes as u64, MOST_PASSES)?;
        let strategy = self.strategy_for(&part).expect("a whole call is at least tried as it is");
        let error = match self.apply(strategy, part.clone()) {
            Err(error) if is_size(&error) => error,
            planned => return planned,
        };
        // The user knows the whole call's sizes, not those of a part.
        if let Some(error) = self.rewriter().oversize_error(&part.call) {
            return Err(error);
        }
        if strategy.name != FITS.name || !(TOO_MANY_BINDINGS.applies)(&self.rewriter(), &part) {
            return Err(error);
        }
        self.scratch.buffers.truncate(buffers);
        self.passes.truncate(passes);
        self.apply(&TOO_MANY_BINDINGS, part).map_err(|inner| if is_size(&inner) { error } else { inner })
    }
}
