//! The elements of tensors, and the runs of segments.

use cosize_codegen::arena::Id;
use cosize_codegen::scalar::Binary;
use cosize_codegen::tile::{Access, Axis, Bound, Kernel, NO_INDEX, Op, Param, Role, Statement, Subscript};
use syn::spanned::Spanned;
use syn::{Expr, ExprIndex, ExprMethodCall};

use super::ranges::Bounds;
use super::stored::InTensor;
use super::{Binding, Evaluator};
use crate::kernel::forward::{Read, Stored};
use crate::kernel::graph::Node;
use crate::kernel::infer::{Need, Ty};
use crate::kernel::report::{Outcome, Reported, Site, all, counted};
use crate::kernel::syntax::{self, bare};
use crate::kernel::tree::{Shape, Tree};

/// Segments, and one of them.
pub(super) type Run = (Id<Param>, Node);

/// The axis that `op` is a position on: it is a coordinate, an index or a segment.
pub fn axis_of(kernel: &Kernel, op: &Op) -> Option<Id<Axis>> {
    match *op {
        Op::Coordinate(over) => Some(kernel.loops[over].axis),
        Op::Load(Access { param, .. }) => match kernel.params[param].role {
            Role::Index { into, .. } => Some(into),
            _ => None,
        },
        Op::SegmentOf { offsets, .. } => segment_axes(kernel, offsets).map(|(count, _)| count),
        _ => None,
    }
}

/// The axis of the segments and that of their items, if `param` is `Segments`.
pub(super) fn segment_axes(kernel: &Kernel, param: Id<Param>) -> Option<(Id<Axis>, Id<Axis>)> {
    match kernel.params[param].role {
        Role::Segments { count, items } => Some((count, items)),
        _ => None,
    }
}

impl Evaluator<'_> {
    pub(super) fn axis_name(&self, axis: Id<Axis>) -> String {
        self.graph.kernel.axes[axis].name.clone()
    }

    /// The element or the row that `index` names, if it subscripts a tensor.
    pub(super) fn element(&mut self, index: &ExprIndex) -> Option<Outcome<InTensor>> {
        let param = match self.binding(&index.expr)? {
            Binding::Tensor(param) => param,
            Binding::Broken => return Some(self.expr(&index.index).and(Err(Reported))),
            _ => return None,
        };
        let site = Site(index.expr.span(), index.bracket_token.span.close());
        if segment_axes(&self.graph.kernel, param).is_some() {
            return None;
        }
        Some(self.subscripts(param, &index.index).map(|subscripts| self.in_tensor(param, subscripts, site)))
    }

    pub(super) fn access(&mut self, param: Id<Param>, subscripts: Vec<Subscript>) -> Access {
        let may_fail = matches!(self.graph.kernel.params[param].role, Role::Index { .. })
            || subscripts.iter().any(|subscript| subscript.reports);
        let values: Vec<_> = subscripts.iter().map(|subscript| subscript.value).collect();
        let guard = if may_fail { self.guard_for(&values) } else { self.guards.last().copied() };
        Access { param, subscripts, guard }
    }

    fn subscripts(&mut self, param: Id<Param>, written: &Expr) -> Outcome<Vec<Subscript>> {
        let positions = match self.expr(written)? {
            Tree::Group(Shape::Tuple, parts) => parts.to_vec(),
            single => vec![single],
        };
        let (name, shape) = (self.graph.kernel.params[param].name.clone(), self.declared_axes(param));
        let row = shape.get(positions.len()..).and_then(|rest| {
            rest.iter().try_fold(1_usize, |size, &axis| {
                Some(size.saturating_mul(self.graph.kernel.axes[axis].fixed? as usize))
            })
        });
        let Some(row) = row else {
            let axes: Vec<_> = shape.iter().map(|&axis| self.axis_name(axis)).collect();
            let (axes, given) = (axes.join(", "), positions.len());
            return self.fail(
                written,
                format!(
                    "`{name}` has the shape ({axes}), so it takes {}, not {given}{}",
                    counted(shape.len(), "subscript"),
                    if given < shape.len() { "; a row is an array only along `Fixed` axes" } else { "" },
                ),
            );
        };
        if positions.len() < shape.len() {
            let each = self.element_types.get(&param).map_or(1, Tree::size);
            self.fits_aggregate(row.saturating_mul(each), written.span())?;
        }
        let sites = syntax::members(written);
        all(positions.iter().zip(shape).enumerate().map(|(at, (position, axis))| {
            let site = sites.get(at).filter(|_| sites.len() == positions.len()).unwrap_or(&written);
            let position = self.as_scalar(position, site)?;
            self.subscript(&name, axis, position, site)
        }))
    }

    pub(super) fn subscript(
        &mut self,
        tensor: &str,
        axis: Id<Axis>,
        value: Node,
        site: &Expr,
    ) -> Outcome<Subscript> {
        if let Some(own) = axis_of(&self.graph.kernel, self.graph.op(value)) {
            if own == axis {
                return Ok(Subscript { value, reports: false });
            }
            // No tensor has a computed axis, so nothing else can be meant.
            if self.graph.kernel.axes[own].computed.is_some() {
                return Ok(Subscript { value: self.graph.node(Op::Cast(value), Ty::U32), reports: true });
            }
            let (own, axis) = (self.axis_name(own), self.axis_name(axis));
            let name = syntax::as_ident(site).map_or("..".into(), ToString::to_string);
            let message = format!(
                "this is a position on `{own}`, but that axis of `{tensor}` is `{axis}`; \
                 if it is meant, write `{name} as u32`, which is checked when the kernel runs"
            );
            return self.fail(site, message);
        }
        self.need(self.graph.ty(value), Need::Meets(Bound::Integer), "a subscript", site)?;
        let Some(constant) = self.graph.constant(value).and_then(|_| self.decide_subscript(value, site))
        else {
            let value = self.unnarrowed(value, self.report.site(self.graph.here));
            return Ok(Subscript { value, reports: true });
        };
        let fixed = self.graph.kernel.axes[axis].fixed;
        match u32::try_from(constant) {
            Ok(at) if at < fixed.unwrap_or(u32::MAX) => {
                Ok(Subscript { value: self.graph.literal(at), reports: fixed.is_none() })
            }
            _ => self.fail(
                site,
                format!("{constant} is out of range for the axis `{}` of `{tensor}`", self.axis_name(axis)),
            ),
        }
    }

    /// The element as the program has left it so far.
    pub(super) fn load(&mut self, access: &Access, site: Site) -> Outcome<Node> {
        self.at(site);
        self.spend(self.stores.len() / 16)?;
        // The checker refuses a read of what a loop that has ended may have written.
        let earlier = self.stores.iter().enumerate().filter(|(_, stored)| {
            stored.access.param == access.param && stored.inside.is_none_or(|over| self.loops.contains(&over))
        });
        let holds = |stored: &Stored| stored.access.guard.filter(|guard| !self.guards.contains(guard));
        let earlier: Vec<_> = earlier.map(|(at, stored)| (at, holds(stored))).collect();
        let old = self.original(access);
        if earlier.is_empty() {
            return Ok(old);
        }
        let node = self.graph.unique(Op::Cast(old), self.graph.ty(old));
        self.reads.push(Read { node, access: access.clone(), earlier });
        Ok(node)
    }

    fn original(&mut self, access: &Access) -> Node {
        let param = &self.graph.kernel.params[access.param];
        let ty = if matches!(param.role, Role::Index { .. }) { Ty::U32 } else { Ty::Known(param.ty) };
        // The same load under fewer conditions serves as well.
        let mut weaker = std::iter::once(None).chain(self.guards.iter().copied().map(Some));
        let found =
            weaker.find_map(|guard| self.graph.find(Op::Load(Access { guard, ..access.clone() }), ty));
        found.unwrap_or_else(|| self.graph.node(Op::Load(access.clone()), ty))
    }

    pub(super) fn store(&mut self, access: Access, site: Site, value: Node) {
        let location = self.at(site);
        if self.graph.kernel.params[access.param].role.is_writable() {
            self.stores.push(Stored { access: access.clone(), value, inside: self.loops.last().copied() });
        }
        self.block.push(Statement::Store { access, value, location, schedule: None });
    }

    /// Whether `expr` names a segment.
    pub(super) fn is_run(&self, expr: &Expr) -> bool {
        let is_segments = |binding| matches!(binding, Some(Binding::Tensor(own)) if segment_axes(&self.graph.kernel, own).is_some());
        matches!(self.binding(expr), Some(Binding::Run { .. }))
            || matches!(bare(expr), Expr::Index(index) if is_segments(self.binding(&index.expr)))
    }

    /// The segment that `expr` names, if it is `bags[b]` or a name for that.
    pub(super) fn run(&mut self, expr: &Expr) -> Option<Outcome<Run>> {
        if let Some(Binding::Run { offsets, segment }) = self.binding(expr) {
            return Some(Ok((offsets, segment)));
        }
        let Expr::Index(index) = bare(expr) else { return None };
        let Binding::Tensor(offsets) = self.binding(&index.expr)? else { return None };
        let (count, _) = segment_axes(&self.graph.kernel, offsets)?;
        let name = self.graph.kernel.params[offsets].name.clone();
        let segment =
            self.scalar(&index.index).and_then(|segment| self.subscript(&name, count, segment, &index.index));
        Some(segment.map(|segment| (offsets, segment.value)))
    }

    /// The first item of a segment and the one after its last. Both are 0 for an absent segment.
    pub(super) fn run_bounds(&mut self, (offsets, segment): Run, site: Site) -> Bounds {
        self.at(site);
        let (count, items) = segment_axes(&self.graph.kernel, offsets).expect("a run is of segments");
        let is_position = axis_of(&self.graph.kernel, self.graph.op(segment)) == Some(count);
        let may_be_absent = is_position && !matches!(self.graph.op(segment), Op::Coordinate(_));
        let guard = may_be_absent.then(|| self.with(segment, Binary::Ne, NO_INDEX));
        let next = self.with(segment, Binary::Add, 1);
        let [start, end] = [segment, next].map(|value| {
            let access = match is_position {
                true => Access { guard, ..Access::quiet(offsets, [value]) },
                false => self.access(offsets, vec![Subscript { value, reports: true }]),
            };
            self.graph.node(Op::Load(access), Ty::U32)
        });
        Bounds { start, end, inclusive: false, axis: Some(items) }
    }

    pub(super) fn tensor_method(&mut self, param: Id<Param>, call: &ExprMethodCall) -> Outcome<Node> {
        if segment_axes(&self.graph.kernel, param).is_none() {
            let message =
                "a whole tensor has no methods; subscript it, and for an extent write the axis's name";
            return self.fail(&call.method, message);
        }
        if call.method != "of" || call.args.len() != 1 {
            return self.fail(
                &call.method,
                "the one method of segments is `.of(k)`, the segment that holds item `k`",
            );
        }
        let item = self.typed(&call.args[0], Ty::U32)?;
        self.at(call.method.span());
        Ok(self.graph.node(Op::SegmentOf { offsets: param, item }, Ty::U32))
    }
}
