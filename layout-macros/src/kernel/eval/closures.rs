//! Closures, which are inlined where they are called.

use std::collections::HashMap;
use std::rc::Rc;

use syn::{Expr, ExprClosure, ReturnType};

use super::jumps::Landing;
use super::{Binding, Evaluator, Val, Variable};
use crate::kernel::report::{Outcome, Site, all, counted};
use crate::kernel::syntax::bare;

/// One that has a name.
pub struct Closure {
    written: Rc<ExprClosure>,
    /// The variables as they were where it was written.
    captured: Vec<Variable>,
}

/// One copy of each closure that gets a name, so that its literals are known again by their place.
pub(super) type Copies = HashMap<*const ExprClosure, Rc<ExprClosure>>;

/// What `reduce` and `scan` take.
pub(super) enum Callee<'e> {
    Written(&'e ExprClosure),
    Named(Rc<Closure>),
}

impl Callee<'_> {
    pub fn syntax(&self) -> &ExprClosure {
        match self {
            Self::Written(closure) => closure,
            Self::Named(closure) => &closure.written,
        }
    }
}

impl Evaluator<'_> {
    pub(super) fn capture(&mut self, closure: &ExprClosure) -> Outcome<Binding> {
        if self.in_constant {
            return self
                .fail(closure.inputs_begin.span, "a constant has no closures; write a `#[device] fn`");
        }
        let written = self.closures.entry(closure).or_insert_with(|| Rc::new(closure.clone())).clone();
        let captured = self.scope.variables.iter().map(|own| Variable { is_captured: true, ..own.clone() });
        Ok(Binding::Closure(Rc::new(Closure { written, captured: captured.collect() })))
    }

    /// The closure that `expr` is or names.
    pub(super) fn callee<'e>(&self, expr: &'e Expr) -> Option<Callee<'e>> {
        match (bare(expr), self.binding(expr)) {
            (Expr::Closure(closure), _) => Some(Callee::Written(closure)),
            (_, Some(Binding::Closure(closure))) => Some(Callee::Named(closure)),
            _ => None,
        }
    }

    pub(super) fn call_closure(
        &mut self,
        callee: &Callee,
        arguments: Vec<Outcome<Val>>,
        site: Site,
    ) -> Outcome<Val> {
        let closure = callee.syntax();
        if closure.inputs.len() != arguments.len() {
            let (expected, given) = (counted(closure.inputs.len(), "argument"), arguments.len());
            return self.fail(site, format!("this closure takes {expected}, not {given}"));
        }
        let outer = match callee {
            Callee::Named(own) => Some(std::mem::replace(&mut self.scope.variables, own.captured.clone())),
            Callee::Written(_) => None,
        };
        let value = self.landing(Landing::Function, None, |this| {
            this.scoped(|this| {
                let bound =
                    all(closure.inputs.iter().zip(arguments).map(|(input, value)| this.bind(input, value)));
                bound.and(this.expr(&closure.body))
            })
        });
        if let Some(outer) = outer {
            self.scope.variables = outer;
        }
        self.jumps.has_left = false;
        let value = value?;
        if let ReturnType::Type(_, ty) = &closure.output {
            let expected = self.ty(ty)?;
            self.unify(&expected, &value, ty)?;
        }
        Ok(value)
    }
}
