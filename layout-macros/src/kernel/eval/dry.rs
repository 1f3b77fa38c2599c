//! Types from code that does not run.
//!
//! Evaluation drops the branch that a constant rules out, and types each step of an unrolled loop by itself. In Rust a
//! literal has one type, to which all the code has a say. So before a literal takes its default, a dry run is asked:
//! it takes both branches and one step of each range, and its errors are ignored.

use std::collections::HashMap;

use cosize_codegen::tile::Op;
use proc_macro2::Span;
use syn::Lit;

use super::ranges::Bounds;
use super::{Evaluator, Val};
use crate::kernel::infer::Ty;
use crate::kernel::tree::Tree;

#[derive(Default)]
pub(super) struct Literals {
    /// Whether this is the dry run.
    pub is_dry: bool,
    /// Whether a branch or the body of a loop was left out.
    pub has_dropped: bool,
    /// By place in the syntax tree, since the copies of a macro's argument have one span.
    types: Vec<(*const Lit, Ty)>,
}

impl<'a> Evaluator<'a> {
    pub(super) fn note_literal(&mut self, literal: &Lit, ty: Ty) {
        // Constants and built-in methods are evaluated from passing copies, and a generic helper differs by call.
        if !self.in_constant && !self.scope.built_in && self.scope.bounds.is_empty() {
            self.literals.types.push((literal, ty));
        }
    }

    /// Gives each literal that has no type the one that it gets when `evaluate` runs dry.
    pub fn adopt_dry_types(&mut self, evaluate: impl FnOnce(&mut Evaluator<'a>)) {
        if !self.literals.has_dropped {
            return;
        }
        let mut dry = Evaluator::new(self.library.clone(), Span::call_site());
        (dry.literals.is_dry, dry.closures) = (true, self.closures.clone());
        evaluate(&mut dry);
        let found = dry.literals.types.iter().map(|&(literal, ty)| (literal, dry.graph.types.resolve(ty)));
        let known: HashMap<_, _> = found.filter(|(_, ty)| matches!(ty, Ty::Known(_))).collect();
        for (literal, open) in &self.literals.types {
            if let Some(&ty) = known.get(literal) {
                self.graph.types.unify(&self.graph.kernel, *open, ty);
            }
        }
    }

    /// The one step of a dry loop, which is no constant.
    pub(super) fn dry_step(&mut self, bounds: Bounds) -> Val {
        Tree::Leaf(self.graph.unique(Op::Operand, self.graph.ty(bounds.start)))
    }
}
