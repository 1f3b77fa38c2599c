//! `#[stage]` and `#[restage]`: copies through shared memory, and the schedules that they give to statements.

use cosize_codegen::schedule::Distribution;
use cosize_codegen::tile::{Kernel, Location, Schedule, SharedCopy, Statement, walk};
use syn::Attribute;

use super::{Evaluator, Val};
use crate::kernel::options::{RestageOptions, StageOptions};
use crate::kernel::report::{Outcome, Report};
use crate::layout::LayoutExpr;

impl Evaluator<'_> {
    /// `value` as it is after an `attribute` of its `let`.
    pub(super) fn through_attribute(&mut self, attribute: &Attribute, value: Outcome<Val>) -> Outcome<Val> {
        if attribute.path().is_ident("stage") {
            let StageOptions { schedule, via } = self.parsed(attribute.parse_args())?;
            let schedule = self.schedule(&schedule, true);
            let location = self.at(attribute);
            self.copy((attribute, location), value, schedule, via)
        } else if attribute.path().is_ident("restage") {
            // Until `settle` knows the kernel's tile, the copy holds the layout that comes after it.
            let RestageOptions { to, via } = self.parsed(attribute.parse_args())?;
            let (to, location) = (self.library.layout(&to, &mut self.report), self.at(attribute));
            self.restages.push(location);
            self.copy(
                (attribute, location),
                value,
                to.map(|threads| Schedule { tile: Vec::new(), threads, location }),
                via,
            )
        } else {
            value
        }
    }

    fn copy(
        &mut self,
        (attribute, location): (&Attribute, Location),
        value: Outcome<Val>,
        schedule: Outcome<Schedule>,
        via: Option<LayoutExpr>,
    ) -> Outcome<Val> {
        let via = via.map(|via| self.library.staging(&via, &mut self.report)).transpose();
        let (value, schedule, via) = (value?, schedule?, via?);
        if self.in_helper() || value.leaves().is_empty() {
            let name = attribute.path().require_ident().expect("it was matched by name");
            return self.fail(
                attribute,
                format!("`#[{name}]` is for a `let` that has a value, in the kernel itself"),
            );
        }
        let staged = value.map(&mut |node| self.staged(node));
        let [sent, received, after] = [0, 1, 2].map(|part| staged.map(&mut |nodes| nodes[part]));
        let (values, results) = (sent.leaves(), received.leaves());
        self.block.push(Statement::Copy(SharedCopy { values, results, schedule, via, location }));
        Ok(after)
    }
}

/// Gives each statement after one of the `restages` its layout, and the kernel's tile the axes that only a stage names.
pub(super) fn settle(kernel: &mut Kernel, restages: &[Location], report: &mut Report) {
    let Some(mut whole) = kernel.schedule.clone() else { return };
    Restager { written: &whole, restages, report }.block(&mut kernel.body, None, false);
    if Distribution::new(&whole.tile, &whole.threads).is_err() {
        return;
    }
    walk(&kernel.body, &mut |statement, _| {
        for &(dim, extent) in statement.schedule().into_iter().flat_map(|own| &own.tile) {
            let is_new = whole.tile.iter().all(|(own, _)| *own != dim);
            if let Some(larger) = whole.with_whole(dim, extent).filter(|_| is_new) {
                whole = larger;
            }
        }
    });
    kernel.schedule = Some(whole);
}

struct Restager<'a> {
    written: &'a Schedule,
    restages: &'a [Location],
    report: &'a mut Report,
}

impl Restager<'_> {
    fn block(&mut self, body: &mut [Statement], mut in_force: Option<Schedule>, is_closure: bool) {
        for statement in body {
            if let Statement::Copy(copy) = statement
                && self.restages.contains(&copy.location)
            {
                if is_closure {
                    let message = "a reduction or scan has one layout, so its closure cannot restage; \
                                   write `#[stage(tile(..), threads = ..)]`";
                    self.report.error(self.report.site(copy.location), message);
                }
                let to = Schedule { tile: self.written.tile.clone(), ..copy.schedule.clone() };
                copy.schedule = in_force.replace(to).unwrap_or_else(|| self.written.clone());
                continue;
            }
            statement.reschedule(in_force.as_ref());
            // The closure of a scan is its first block.
            let has_closure = !matches!(statement, Statement::For { .. });
            for (position, block) in statement.blocks_mut().into_iter().enumerate() {
                self.block(block, in_force.clone(), has_closure && position == 0);
            }
        }
    }
}
