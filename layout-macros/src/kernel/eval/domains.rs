//! What a run-time loop walks along: an axis, a segment, a range or its chunks.

use cosize_codegen::arena::Id;
use cosize_codegen::scalar::Binary;
use cosize_codegen::tile::{Axis, LocalArray, NO_INDEX, Op, Range, Span};
use quote::ToTokens;
use syn::{Expr, ExprCall, ExprMethodCall};

use super::access::segment_axes;
use super::ranges::{Bounds, Progression};
use super::{Binding, Evaluator, Val};
use crate::kernel::graph::Node;
use crate::kernel::infer::Ty;
use crate::kernel::report::{Outcome, Reported, Site, all, listed};
use crate::kernel::syntax::{self, bare};
use crate::kernel::tree::Tree;

/// A range whose steps run in parallel has fewer. So one whose end has wrapped below zero is an error, and no long wait.
const LONGEST_RANGE: u32 = 1 << 31;

const ALIGNED_CHUNKS: &str = "aligned_chunks";

#[derive(Clone)]
pub(super) struct Domain {
    pub axis: Id<Axis>,
    pub range: Range,
    pub reversed: bool,
    pub site: Site,
    pub items: Items,
}

/// What the loop's variable is.
#[derive(Clone, Copy)]
pub(super) enum Items {
    /// The coordinate, as a position on the axis.
    Positions,
    /// The coordinate, as a number.
    Numbers,
    Progression(Progression),
    /// The parts of `whole`, of this length: from its start, or else between the multiples of that.
    Chunks {
        whole: Bounds,
        length: Node,
        is_aligned: bool,
    },
}

impl Domain {
    pub fn new(axis: Id<Axis>, range: Range, items: Items, site: Site) -> Self {
        Self { axis, range, reversed: false, site, items }
    }
}

impl Evaluator<'_> {
    /// The axis with a constant extent.
    pub fn fixed_axis(&mut self, written: &Expr) -> Outcome<Id<Axis>> {
        let node = self.scalar(written)?;
        self.constant_axis(node, written)
    }

    /// Nothing else would give a bare literal a type that holds every extent.
    fn as_extent(&mut self, node: Node) {
        self.graph.types.unify(&self.graph.kernel, self.graph.ty(node), Ty::U32);
    }

    /// The axis of a loop whose extent is a constant, or is computed from other extents.
    fn loop_axis(&mut self, node: Node, written: &Expr) -> Outcome<Id<Axis>> {
        self.as_extent(node);
        if self.graph.constant(node).is_some() {
            return self.constant_axis(node, written);
        }
        if !self.graph.kernel.is_known_at_launch(node, false) {
            let message = "an extent is an axis, a constant, or integer arithmetic on those; to pass one, add a \
                           parameter `Extent<N>`, and for a length from a scalar or from data, write a range, `0..n`";
            return self.fail(written, message);
        }
        self.expect(Ty::U32, node, written)?;
        if let &Op::Extent(axis) = self.graph.op(node) {
            return Ok(axis);
        }
        let name = bare(written).to_token_stream().to_string();
        Ok(self.graph.kernel.axes.push(Axis { name, fixed: None, computed: Some(node) }))
    }

    fn constant_axis(&mut self, node: Node, written: &Expr) -> Outcome<Id<Axis>> {
        self.as_extent(node);
        let Some(Ok(extent)) = self.decide(node, written).map(u32::try_from) else {
            return self.fail(written, "an extent is an axis, or a constant that fits a u32");
        };
        Ok(self.axis_of_extent(extent))
    }

    /// Equal constants are one axis.
    pub(super) fn axis_of_extent(&mut self, extent: u32) -> Id<Axis> {
        let axes = &mut self.graph.kernel.axes;
        let found = axes.ids().find(|&axis| axes[axis].fixed == Some(extent));
        found.unwrap_or_else(|| {
            axes.push(Axis { name: extent.to_string(), fixed: Some(extent), computed: None })
        })
    }

    pub(super) fn domains<'e>(
        &mut self,
        written: impl IntoIterator<Item = &'e Expr>,
    ) -> Outcome<Vec<Domain>> {
        all(written.into_iter().map(|expr| self.domain(expr)))
    }

    pub(super) fn domain(&mut self, expr: &Expr) -> Outcome<Domain> {
        let site = Site::of(expr);
        if self.in_helper() {
            return self.fail(site, "a helper works on values, and has no axes; write `for j in 0..n`, or move this loop into the kernel");
        }
        if let Some(call) = as_chunks(expr) {
            return self.chunks(call, expr);
        }
        if let Some(run) = self.run(expr) {
            let run @ (offsets, segment) = run?;
            let (count, axis) = segment_axes(&self.graph.kernel, offsets).expect("a run is of segments");
            return match *self.graph.op(segment) {
                Op::Coordinate(over) if self.graph.kernel.loops[over].axis == count => {
                    Ok(Domain::new(axis, self.graph.kernel.segment(offsets, over), Items::Positions, site))
                }
                _ => {
                    let bounds = self.run_bounds(run, site);
                    self.range_domain(bounds, &[], expr)
                }
            };
        }
        let axis = match (self.binding(expr), bare(expr)) {
            (Some(Binding::Axis(axis)), _) => axis,
            (Some(Binding::Broken), _) => return Err(Reported),
            (_, Expr::Index(index)) if matches!(self.binding(&index.expr), Some(Binding::Broken)) => {
                return Err(Reported);
            }
            (binding, other) if matches!(binding, Some(Binding::Value(_))) || may_be_constant(other) => {
                let value = self.expr(expr)?;
                if let Some(bounds) = Bounds::of(&value) {
                    return self.range_domain(bounds, &[], expr);
                }
                let extent = self.as_scalar(&value, expr)?;
                self.loop_axis(extent, expr)?
            }
            _ => {
                let axes = self
                    .scope
                    .variables
                    .iter()
                    .filter(|variable| matches!(variable.binding, Binding::Axis(_)));
                let axes = listed(axes.map(|axis| &axis.name));
                return self.fail(
                    site,
                    format!("expected an axis, a constant, a range or a segment; the kernel's axes are {axes}, and a constant \
                     of one letter is written in braces, as in `{{ K }}`"),
                );
            }
        };
        Ok(Domain::new(axis, Range::Whole, Items::Positions, site))
    }

    /// The items of `bounds`, after the `adapters`.
    pub(super) fn range_domain(
        &mut self,
        bounds: Bounds,
        adapters: &[&ExprMethodCall],
        written: &Expr,
    ) -> Outcome<Domain> {
        let (Bounds { start, end, inclusive, axis }, site) = (bounds, Site::of(written));
        self.at(site);
        let is_plain = adapters.is_empty() && !inclusive && self.graph.ty(start) == Ty::U32;
        let is_known = |this: &Self, bound| this.graph.kernel.is_known_at_launch(bound, false);
        let from_zero = self.graph.constant(start).is_some_and(|start| start.bits() == 0);
        let range = Range::Data { start, end, typical: None };
        Ok(match (is_plain, axis, self.graph.op(end)) {
            (true, Some(axis), _) => Domain::new(axis, range, Items::Positions, site),
            (true, _, &Op::Extent(axis)) if from_zero => {
                Domain::new(axis, Range::Whole, Items::Numbers, site)
            }
            (true, ..) if !is_known(self, start) || !is_known(self, end) => {
                Domain::new(self.open_axis(written), range, Items::Numbers, site)
            }
            _ => {
                let items = self.progression(bounds);
                let items = adapters.iter().try_fold(items, |items, call| self.adapted(items, call))?;
                let count = self.count(items);
                self.counted(count, Items::Progression(items), written)?
            }
        })
    }

    /// `count` steps.
    fn counted(&mut self, count: Node, items: Items, written: &Expr) -> Outcome<Domain> {
        let site = Site::of(written);
        if self.graph.kernel.is_known_at_launch(count, false) {
            return Ok(Domain::new(self.loop_axis(count, written)?, Range::Whole, items, site));
        }
        let range = Range::Data { start: self.graph.literal(0), end: count, typical: None };
        Ok(Domain::new(self.open_axis(written), range, items, site))
    }

    /// That of `loop` and `while`.
    pub(super) fn endless(&mut self, site: Site) -> Domain {
        let [start, end] = [0, Range::ENDLESS].map(|bound| self.graph.literal(bound));
        let axis =
            self.graph.kernel.axes.push(Axis { name: "turns".into(), fixed: None, computed: Some(end) });
        Domain::new(axis, Range::Data { start, end, typical: None }, Items::Numbers, site)
    }

    fn open_axis(&mut self, written: &Expr) -> Id<Axis> {
        let (name, computed) =
            (bare(written).to_token_stream().to_string(), Some(self.graph.literal(Range::ENDLESS)));
        self.graph.kernel.axes.push(Axis { name, fixed: None, computed })
    }

    /// `chunks(range, length)` or `aligned_chunks(range, length)`.
    fn chunks(&mut self, call: &ExprCall, written: &Expr) -> Outcome<Domain> {
        let [whole, length] = call.args.iter().collect::<Vec<_>>()[..] else {
            let name = call.func.to_token_stream();
            return self.fail(call, format!("write `{name}(range, length)`, as in `{name}(0..n, 64)`"));
        };
        let (value, size) = (self.expr(whole), self.typed(length, Ty::U32));
        let (value, size) = (value?, size?);
        let mut bounds = match (Bounds::of(&value), self.binding(whole)) {
            (Some(bounds), _) => bounds,
            (_, binding) => {
                let axis = if let Some(Binding::Axis(axis)) = binding { Some(axis) } else { None };
                Bounds {
                    start: self.graph.literal(0),
                    end: self.as_scalar(&value, whole)?,
                    inclusive: false,
                    axis,
                }
            }
        };
        self.expect(Ty::U32, bounds.end, whole)?;
        if self.decide(size, length).is_none_or(|size| size == 0) {
            return self.fail(length, "the length of a chunk is a constant, at least 1");
        }
        if std::mem::take(&mut bounds.inclusive) {
            bounds.end = self.with(bounds.end, Binary::Add, 1);
        }
        let is_aligned = syntax::as_path(&call.func).is_some_and(|name| name.is_ident(ALIGNED_CHUNKS));
        let chunks = Items::Chunks { whole: bounds, length: size, is_aligned };
        if is_aligned {
            let last = self.with(bounds.end, Binary::Sub, 1);
            let [start, last] = [bounds.start, last].map(|own| self.graph.binary(Binary::Div, own, size));
            let (is_filled, end) = (self.is_filled(bounds), self.with(last, Binary::Add, 1));
            let none = self.graph.literal(0);
            let range = Range::Data { start, end: self.graph.select(is_filled, end, none), typical: None };
            return Ok(Domain::new(self.open_axis(written), range, chunks, Site::of(written)));
        }
        let items = self.progression(bounds);
        let step = syn::parse_quote!(whole.step_by(#length));
        let starts = self.adapted(items, &step)?;
        let count = self.count(starts);
        self.counted(count, chunks, written)
    }

    /// The loop's variable, at this `coordinate`.
    pub(super) fn item_of(&mut self, domain: &Domain, coordinate: Node) -> Val {
        Tree::Leaf(match domain.items {
            Items::Positions => coordinate,
            Items::Numbers => self.graph.node(Op::Cast(coordinate), Ty::U32),
            Items::Progression(items) => self.item(items, coordinate),
            Items::Chunks { whole, length, is_aligned } => {
                let before = self.graph.binary(Binary::Mul, coordinate, length);
                let base =
                    if is_aligned { before } else { self.graph.binary(Binary::Add, whole.start, before) };
                let start = if is_aligned { self.graph.binary(Binary::Max, base, whole.start) } else { base };
                let left = self.graph.binary(Binary::Sub, whole.end, base);
                let own = self.graph.binary(Binary::Min, length, left);
                return Bounds { start, end: self.graph.binary(Binary::Add, base, own), ..whole }.value();
            }
        })
    }

    /// `span`, for steps that run in parallel. A range from data is empty where the guards do not hold.
    pub(super) fn parallel(&mut self, mut span: Span, domain: &Domain) -> Span {
        let Range::Data { start, end, .. } = &mut span.range else { return span };
        self.at(domain.site);
        let mut guard = self.guards.last().copied();
        if let Axis { name, computed: Some(_), .. } = &self.graph.kernel.axes[domain.axis]
            && self
                .graph
                .kernel
                .chunk_length(*start, *end)
                .is_none_or(|length| length >= LONGEST_RANGE.into())
        {
            let array = LocalArray { name: format!("({name}).len()"), length: LONGEST_RANGE };
            let array = self.graph.kernel.arrays.push(array);
            let (is_filled, length) =
                (self.graph.binary(Binary::Lt, *start, *end), self.graph.binary(Binary::Sub, *end, *start));
            let (subscript, outer) = (self.wrapping(length), self.guard_for(&[length]));
            let position = Op::Position { array, subscript, guard: Some(self.graph.and(outer, is_filled)) };
            let length = self.graph.node(position, Ty::U32);
            guard = Some(self.with(length, Binary::Ne, NO_INDEX));
        }
        *end = guard.map_or(*end, |guard| self.graph.select(guard, *end, *start));
        span
    }
}

pub(super) fn as_chunks(expr: &Expr) -> Option<&ExprCall> {
    let Expr::Call(call) = bare(expr) else { return None };
    let name = syntax::as_path(&call.func)?;
    (name.is_ident("chunks") || name.is_ident(ALIGNED_CHUNKS)).then_some(call)
}

/// Whether an extent that is nothing in scope is worth evaluating. One letter is more likely a wrong axis.
fn may_be_constant(extent: &Expr) -> bool {
    match syntax::as_ident(extent).map(syntax::name) {
        Some(name) => name.starts_with(char::is_uppercase) && !syntax::is_one_letter(&name),
        None => true,
    }
}
