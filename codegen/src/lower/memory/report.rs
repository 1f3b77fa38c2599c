//! Reporting an index that is out of range, or a loop that takes too many turns.

use std::cell::{OnceCell, RefCell};

use crate::arena::Id;
use crate::call::{BadIndex, Indexed};
use crate::dtype::Dtype;
use crate::lane::{Array, Atomic, Builder, Element, Moment, Reg, Space, Uniform, Variable};
use crate::lower::Number;
use crate::tile::Loop;

/// A thread remembers a bad index and reports it as it ends, so that no branch stands between its loads.
#[derive(Default)]
pub struct Report<'a> {
    /// While loads are made ahead of their turn.
    pub is_muted: bool,
    words: OnceCell<[Id<Variable>; BadIndex::WORDS]>,
    noted: RefCell<Vec<Reg<'a>>>,
    /// The site of a loop that has run out of turns, or 0.
    run_out: OnceCell<Id<Variable>>,
    status: OnceCell<Id<Array>>,
}

impl<'a> Report<'a> {
    pub fn note(&self, is_bad: Reg<'a>, of: Indexed, index: Number<'a>) {
        if self.is_muted || is_bad.known() == Some(false.into()) || self.noted.borrow().contains(&is_bad) {
            return;
        }
        self.noted.borrow_mut().push(is_bad);
        let builder = is_bad.builder();
        let declare =
            || ["bad_site", "bad_low", "bad_high"].map(|name| builder.variable(name, builder.constant(0)));
        let variables = *self.words.get_or_init(|| builder.beside(&[], declare));
        // A narrow index leaves the high word alone: its site says so.
        let wide = if index.dtype.size() == 8 {
            index
        } else {
            index.cast(if index.dtype.is_signed() { Dtype::I32 } else { Dtype::U32 })
        };
        let site = builder.constant(BadIndex::site(of, wide.dtype));
        let words: Vec<_> = [site].into_iter().chain(wide.stored()).collect();
        builder.beside(&[&words[..], &[is_bad]].concat(), || {
            for (variable, word) in variables.into_iter().zip(&words) {
                builder.set(variable, word.or_else(is_bad, builder.get(variable)));
            }
        });
    }

    fn run_out(&self, builder: &Builder) -> Id<Variable> {
        *self.run_out.get_or_init(|| builder.beside(&[], || builder.variable("run_out", builder.constant(0))))
    }

    /// The status buffer, and the launch's first word in it.
    fn status(&self, builder: &'a Builder) -> (Id<Array>, Reg<'a>) {
        let array =
            self.status.get_or_init(|| builder.array("status", Space::Status, Element::atomic(Dtype::U32)));
        (*array, builder.uniform(Uniform::Status, || "status_word".into()))
    }

    pub fn has_run_out(&self, builder: &'a Builder) -> Reg<'a> {
        builder.get(self.run_out(builder)).differs(0)
    }

    /// Keeps the first loop that has run out, since those around it then do too.
    pub fn note_run_out(&self, has_run_out: Reg<'a>, over: Option<Id<Loop>>) {
        let builder = has_run_out.builder();
        let (known, site) =
            (builder.get(self.run_out(builder)), BadIndex::site(Indexed::Turns(over), Dtype::U32));
        builder.set(self.run_out(builder), known.unless(has_run_out & known.equals(0), site));
    }

    /// Takes on another thread's report, so that an endless loop does not spend its budget in every thread.
    pub fn look_for_run_out(&self, builder: &'a Builder) {
        let (status, first) = self.status(builder);
        let site = builder.load_lanes(status, first, builder.constant(true), Moment::Now)[0];
        builder.when(site.ge(BadIndex::RUN_OUT), || builder.set(self.run_out(builder), site));
    }

    /// Once llvmpipe has cut a thread's loop short, it gives every later one a single turn. So this one takes two.
    pub fn look_for_cut(&self, builder: &'a Builder) {
        let turns = builder.variable("probe", builder.constant(0));
        builder
            .repeat("turn", builder.constant(2_u32).opaque(), |_| builder.set(turns, builder.get(turns) + 1));
        self.note_run_out(builder.get(turns).differs(2), None);
    }

    pub fn finish(&self, builder: &'a Builder) {
        if let Some(&run_out) = self.run_out.get() {
            let ((status, first), site) = (self.status(builder), builder.get(run_out));
            builder.when(site.differs(0), || _ = builder.atomic(Atomic::Max, status, first, site));
        }
        let Some(&[site, ref index @ ..]) = self.words.get() else { return };
        let ((status, first), site) = (self.status(builder), builder.get(site));
        builder.when(site.differs(0), || {
            // Whoever sets the lowest bit first writes the whole report.
            builder.when(builder.atomic(Atomic::Or, status, first, site.like(1)).equals(0), || {
                builder.atomic(Atomic::Max, status, first, site);
                for (&variable, next) in index.iter().zip(1_u32..) {
                    builder.store(status, first + next, &[builder.get(variable)]);
                }
            });
        });
    }
}
