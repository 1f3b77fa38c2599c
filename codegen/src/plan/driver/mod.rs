//! Applies the strategies until every call is a pass.

#[cfg(test)]
mod tests;

use super::scratch::overlay;
use super::{Derivation, Outcome};
use crate::call::{Bytes, Call};
use crate::check::verify;
use crate::error::{PlanError, within};
use crate::pass::{Latitude, Pass, Scratch};
use crate::schedule::Tuning;
use crate::target::Target;
use crate::tile::Statement;
use crate::transform::{
    Aims, FITS, FOR_NEARBY_SIZES, Part, Rewrite, Rewriter, STRATEGIES, Stage, Strategy, TOO_MANY_BINDINGS,
};

/// Past this many passes, halving further is taken to be getting nowhere.
const MOST_PASSES: u64 = 1 << 14;

/// What every call of a planner is planned with.
#[derive(Clone, Debug)]
pub struct Settings {
    pub target: Target,
    pub tuning: Tuning,
    /// Whether each call that a strategy makes is checked.
    pub verifies: bool,
}

/// The passes that carry out a call, in order.
pub struct Passes {
    pub passes: Vec<Pass>,
    pub scratch: Vec<Bytes>,
    /// The scratch buffers as the calls name them, before they are overlaid.
    pub named: Vec<Bytes>,
    pub derivation: Derivation,
    /// Why the plan that met every one of its [`Aims`] was refused, if it was.
    pub setback: Option<PlanError>,
}

struct Driver<'a> {
    settings: &'a Settings,
    aims: Aims<'a>,
    scratch: Scratch,
    passes: Vec<Pass>,
}

/// Whether `call` is a large merge or sort. Its many short passes are fitted to its long ones, and share no shaders.
fn is_long_chain(call: &Call, tuning: &Tuning) -> bool {
    let is_long = |work| tuning.class_steps > 0 && work > tuning.class_steps / 8;
    match call.kernel.is_built_in() {
        true => is_long(call.largest_argument()),
        false => call.kernel.has(|own| matches!(own, Statement::Merge(_))) && is_long(call.work()),
    }
}

/// Plans `call`. Its aims are given up one by one, rather than refuse it.
pub fn passes(call: &Call, settings: &Settings) -> Result<Passes, PlanError> {
    let exact = Settings { tuning: Tuning::default(), ..settings.clone() };
    // A written schedule runs as `tune` timed it.
    let is_exact = call.kernel.schedule.is_some() || is_long_chain(call, &settings.tuning);
    let settings = if is_exact { &exact } else { settings };
    let (mut aims, mut setback) = (Aims::of(call), None);
    loop {
        let scratch = Scratch { buffers: call.buffers.clone(), binding_bytes: settings.target.binding_bytes };
        let mut driver = Driver { settings, aims, scratch, passes: Vec::new() };
        match driver.plan(Part { call: call.clone(), job: "", stage: Stage::Whole }) {
            Ok(derivation) => {
                let (mut passes, first) = (driver.passes, call.buffers.len());
                let named = driver.scratch.buffers.split_off(first);
                let scratch = overlay(&mut passes, first, &named, &settings.target);
                return Ok(Passes { passes, scratch, named, derivation, setback });
            }
            Err(error @ PlanError::Internal { .. }) => return Err(error),
            Err(error) if call.rounding.is_some() => return Err(error),
            Err(error) => {
                aims = aims.lowered().ok_or_else(|| error.clone())?;
                setback.get_or_insert(error);
            }
        }
    }
}

impl Driver<'_> {
    fn rewriter(&mut self) -> Rewriter<'_> {
        let Settings { target, tuning, .. } = self.settings;
        Rewriter::new(target, tuning, self.aims, &mut self.scratch)
    }

    fn plan(&mut self, part: Part) -> Result<Derivation, PlanError> {
        let buffers = self.scratch.buffers.len();
        let outcome = match part.stage {
            Stage::Whole => self.plan_whole(&part),
            Stage::Ready => self.dispatch(&part),
            Stage::Fitting | Stage::Piece => match self.strategy_for(&part) {
                Some((strategy, rewrite)) => self.apply(strategy, rewrite, &part),
                None => self.dispatch(&part),
            },
        }?;
        Ok(Derivation { call: part.call, buffers, outcome })
    }

    fn dispatch(&mut self, part: &Part) -> Result<Outcome, PlanError> {
        let Settings { target, tuning, .. } = self.settings;
        let latitude = Latitude::of(&part.call, tuning);
        let pass = Pass::new(part.call.clone(), part.job, latitude, target, &mut self.scratch)?;
        let outcome = if pass.is_some() { Outcome::Dispatched(self.passes.len()) } else { Outcome::Empty };
        self.passes.extend(pass);
        Ok(outcome)
    }

    fn strategy_for(&mut self, part: &Part) -> Option<(&'static Strategy, Rewrite)> {
        let rewriter = self.rewriter();
        STRATEGIES.iter().find_map(|strategy| Some((strategy, (strategy.find)(&rewriter, part)?)))
    }

    fn apply(&mut self, strategy: &Strategy, rewrite: Rewrite, part: &Part) -> Result<Outcome, PlanError> {
        if part.call.rounding.is_some() && FOR_NEARBY_SIZES.iter().all(|own| own.name != strategy.name) {
            return Err(PlanError::Arrangement("it needs its exact sizes"));
        }
        let mut rewriter = self.rewriter();
        rewrite(&mut rewriter, part.clone())?;
        let parts = rewriter.parts;
        for Part { call, .. } in parts.iter().filter(|_| self.settings.verifies) {
            verify(call, &self.scratch.buffers).map_err(|problem| PlanError::Internal {
                strategy: strategy.name,
                problem: format!("{problem}, in\n{}", call.kernel),
            })?;
        }
        let parts = parts.into_iter().map(|part| self.plan(part)).collect::<Result<_, _>>()?;
        Ok(Outcome::Rewritten { strategy: strategy.name, because: strategy.because, parts })
    }

    /// Plans a call that may be too large. If its views take too many bindings, that is undone and it is halved.
    fn plan_whole(&mut self, part: &Part) -> Result<Outcome, PlanError> {
        let (buffers, passes) = (self.scratch.buffers.len(), self.passes.len());
        let is_size =
            |error: &_| matches!(error, PlanError::BindingTooLarge { .. } | PlanError::AxisTooLong { .. });
        within("dispatches", passes as u64, MOST_PASSES)?;
        let (strategy, rewrite) = self.strategy_for(part).expect("a whole call is at least tried as it is");
        let error = match self.apply(strategy, rewrite, part) {
            Err(error) if is_size(&error) => error,
            planned => return planned,
        };
        // The user knows the whole call's sizes, not those of a part.
        if let Some(error) = self.rewriter().oversize_error(&part.call) {
            return Err(error);
        }
        let Some(halve) =
            (TOO_MANY_BINDINGS.find)(&self.rewriter(), part).filter(|_| strategy.name == FITS.name)
        else {
            return Err(error);
        };
        self.scratch.buffers.truncate(buffers);
        self.passes.truncate(passes);
        self.apply(&TOO_MANY_BINDINGS, halve, part)
            .map_err(|inner| if is_size(&inner) { error } else { inner })
    }
}
