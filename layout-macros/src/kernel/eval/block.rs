//! Blocks, `let` and conditions.

use cosize_codegen::scalar::{Binary, Unary};
use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{BinOp, Block, Expr, ExprBinary, ExprIf, Local, Pat, Stmt};

use super::expr::MACROS;
use super::{Binding, Evaluator, Val};
use crate::kernel::graph::Node;
use crate::kernel::infer::Ty;
use crate::kernel::report::{Outcome, Reported, Site, all};
use crate::kernel::syntax::bare;
use crate::kernel::tree::Tree;

impl Evaluator<'_> {
    pub fn block(&mut self, block: &Block) -> Outcome<Val> {
        let last = block.stmts.len().saturating_sub(1);
        let statements = block.stmts.iter().enumerate();
        let mut values = self.scoped(|this| {
            let constants = this.local_constants(block);
            let reached = statements
                .map_while(|(at, own)| (!this.jumps.has_left).then(|| this.statement(own, at == last)));
            constants.and(all(reached))
        })?;
        Ok(values.pop().unwrap_or_else(Tree::unit))
    }

    /// A block whose value nothing takes.
    pub fn unit_block(&mut self, block: &Block) -> Outcome<()> {
        let value = self.block(block)?;
        self.discard(&value, &block.stmts.last())
    }

    pub(super) fn discard(&mut self, value: &Val, site: &impl quote::ToTokens) -> Outcome<()> {
        if value.is_unit() || self.jumps.has_left {
            return Ok(());
        }
        let ty = self.describe_value(value);
        self.fail(
            site,
            format!("this `{ty}` is not used; bind it with `let`, or assign it, as in `out[i] = ..`"),
        )
    }

    fn statement(&mut self, statement: &Stmt, is_last: bool) -> Outcome<Val> {
        match statement {
            Stmt::Expr(expr, None) if is_last => return self.expr(expr),
            Stmt::Expr(Expr::Verbatim(tokens), _) if tokens.is_empty() => {}
            Stmt::Expr(expr, _) => {
                let value = self.expr(expr)?;
                self.discard(&value, expr)?
            }
            Stmt::Local(local) => self.local(local)?,
            Stmt::Item(syn::Item::Const(_)) => {}
            Stmt::Item(item) => {
                return self.fail(item, "move this item outside, and mark a function or struct `#[device]`");
            }
            Stmt::Macro(call) => return self.fail(&call.mac.path, MACROS),
        }
        Ok(Tree::unit())
    }

    fn local(&mut self, local: &Local) -> Outcome<()> {
        let value = match &local.init {
            None => self.fail(local, "give this a value here, as in `let x = if c { a } else { b };`"),
            Some(init) if init.diverge.is_some() => {
                self.fail(local, "a kernel has no `let .. else`; write `if`")
            }
            Some(init) => {
                if let (Pat::Ident(pattern), Expr::Closure(closure)) = (&local.pat, bare(&init.expr)) {
                    let binding = self.capture(closure);
                    self.declare(&pattern.ident, binding.clone().unwrap_or(Binding::Broken), false);
                    return binding.map(drop);
                }
                if let Pat::Ident(pattern @ syn::PatIdent { mutability: None, .. }) = &local.pat
                    && let Some(run) = self.run(&init.expr)
                {
                    let binding =
                        run.map_or(Binding::Broken, |(offsets, segment)| Binding::Run { offsets, segment });
                    self.declare(&pattern.ident, binding, false);
                    return run.map(drop);
                }
                self.expr(&init.expr)
            }
        };
        if self.jumps.has_left {
            return value.map(drop);
        }
        let value =
            local.attrs.iter().fold(value, |value, attribute| self.through_attribute(attribute, value));
        self.bind(&local.pat, value)
    }

    pub(super) fn branch(&mut self, branch: &ExprIf) -> Outcome<Val> {
        let condition = self.typed(&branch.cond, Ty::BOOL);
        let span = branch.if_token.span;
        let Some((else_token, otherwise)) = &branch.else_branch else {
            let then = |this: &mut Self| match this.block(&branch.then_branch)? {
                value if value.is_unit() || this.jumps.has_left => Ok(value),
                _ => this.fail(span, "an `if` that has a value needs an `else`"),
            };
            return self.choose(condition, span, then, |_| Ok(Tree::unit()), span.into());
        };
        let site = Site(else_token.span, else_token.span);
        self.choose(
            condition,
            span,
            |this| this.block(&branch.then_branch),
            |this| this.expr(otherwise),
            site,
        )
    }

    /// `&&` and `||`, whose right side is guarded by the left.
    pub(super) fn short_circuit(&mut self, binary: &ExprBinary) -> Outcome<Node> {
        let is_and = matches!(binary.op, BinOp::And(_));
        let span = binary.op.span();
        let left = self.typed(&binary.left, Ty::BOOL);
        let mut right = None;
        let evaluate = |this: &mut Self| {
            let value = this.expr(&binary.right)?;
            if !this.jumps.has_left {
                let node = this.as_scalar(&value, &binary.right)?;
                right = Some(this.expect(Ty::BOOL, node, &binary.right).map(|()| node)?);
            }
            Ok(Tree::unit())
        };
        let goes_on = left.map(|left| if is_and { left } else { self.graph.unary(Unary::Not, left) });
        self.choose(goes_on, span, evaluate, |_| Ok(Tree::unit()), span.into())?;
        let left = left?;
        let Some(right) = right else { return Ok(left) };
        self.at(span);
        Ok(match self.decide(right, span) {
            _ if self.graph.constant(left).is_some() => right,
            Some(truth) if (truth != 0) == is_and => left,
            Some(_) => right,
            None => self.graph.binary(if is_and { Binary::And } else { Binary::Or }, left, right),
        })
    }

    /// Runs both arms under their guards, and selects between their values and between what they assigned.
    pub(super) fn choose(
        &mut self,
        condition: Outcome<Node>,
        span: Span,
        then: impl FnOnce(&mut Self) -> Outcome<Val>,
        otherwise: impl FnOnce(&mut Self) -> Outcome<Val>,
        mismatch: Site,
    ) -> Outcome<Val> {
        let Ok(condition) = condition else {
            let _ = (then(self), std::mem::take(&mut self.jumps.has_left), otherwise(self));
            self.jumps.has_left = false;
            return Err(Reported);
        };
        if let (false, Some(truth)) = (self.literals.is_dry, self.decide(condition, span)) {
            self.literals.has_dropped |= !self.scope.built_in;
            return if truth != 0 { then(self) } else { otherwise(self) };
        }
        let location = self.at(span);
        let negated = self.graph.unary(Unary::Not, condition);
        let (mut assigned, passed) =
            (self.mutable_variables(self.scope.variables.len()), self.jumps.pending.len());

        let (first, first_leaves) = self.guarded(condition, then);
        for (at, binding) in &mut assigned {
            std::mem::swap(binding, &mut self.scope.variables[*at].binding);
        }
        let (second, second_leaves) = self.guarded(negated, otherwise);

        self.graph.here = location;
        self.pass_jumps(passed);
        self.jumps.has_left = first_leaves && second_leaves;
        if first_leaves {
            return first.and(second);
        }
        if second_leaves {
            assigned.into_iter().for_each(|(at, binding)| self.scope.variables[at].binding = binding);
            return second.and(first);
        }
        self.select_variables(condition, assigned)?;
        let (first, second) = (first?, second?);
        self.unify(&self.type_of(&first), &second, mismatch)?;
        self.select(condition, &first, &second)
    }

    /// Also says whether `inside` always jumps.
    fn guarded<T>(&mut self, condition: Node, inside: impl FnOnce(&mut Self) -> T) -> (T, bool) {
        let (guard, outer) = (self.graph.and(self.guards.last().copied(), condition), self.guards.len());
        self.guards.push(guard);
        let result = inside(self);
        self.guards.truncate(outer);
        (result, std::mem::take(&mut self.jumps.has_left))
    }

    /// Chooses between two values of one type.
    pub(super) fn select(&mut self, condition: Node, then: &Val, otherwise: &Val) -> Outcome<Val> {
        if let (Tree::Group(_, a), Tree::Group(_, b)) = (then, otherwise)
            && std::rc::Rc::ptr_eq(a, b)
        {
            return Ok(then.clone());
        }
        self.spend(then.size())?;
        let pairs = then.leaves().into_iter().zip(otherwise.leaves());
        Ok(then.refill(pairs.map(|(then, otherwise)| self.graph.select(condition, then, otherwise))))
    }
}
