//! Reporting an index that is out of range.

use std::cell::{OnceCell, RefCell};

use crate::arena::Id;
use crate::call::{BadIndex, Indexed};
use crate::dtype::Dtype;
use crate::lane::{Atomic, Builder, Element, Reg, Space, Uniform, Variable};
use crate::lower::Number;

/// A thread remembers a bad index and reports it as it ends, so that no branch stands between its loads.
#[derive(Default)]
pub struct Report<'a> {
    words: OnceCell<[Id<Variable>; BadIndex::WORDS]>,
    noted: RefCell<Vec<Reg<'a>>>,
}

impl<'a> Report<'a> {
    pub fn note(&self, is_bad: Reg<'a>, of: Indexed, index: Number<'a>) {
        if is_bad.known() == Some(false.into()) || self.noted.borrow().contains(&is_bad) {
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

    pub fn finish(self, builder: &Builder) {
        let Some([site, index @ ..]) = self.words.into_inner() else { return };
        let status = builder.array("status", Space::Status, Element::atomic(Dtype::U32));
        let (first, site) = (builder.uniform(Uniform::Status, || "status_word".into()), builder.get(site));
        builder.when(site.differs(0), || {
            // Whoever sets the lowest bit first writes the whole report.
            builder.when(builder.atomic(Atomic::Or, status, first, site.like(1)).equals(0), || {
                builder.atomic(Atomic::Or, status, first, site);
                for (variable, next) in index.into_iter().zip(1_u32..) {
                    builder.store(status, first + next, &[builder.get(variable)]);
                }
            });
        });
    }
}
