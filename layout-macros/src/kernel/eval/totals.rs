//! The totals of `sum` and `product`. Each has its items' type, but a cast of it starts from the wide total.

use std::collections::{BTreeSet, HashMap};

use cosize_codegen::dtype::Dtype;
use cosize_codegen::tile::{Bound, Builtin, Kernel, Op, Type};

use super::Evaluator;
use crate::kernel::graph::Node;
use crate::kernel::infer::Ty;
use crate::kernel::report::{Report, Site};

/// One field of a total.
pub(super) struct Total {
    pub builtin: Builtin,
    /// Every value that has the type which the field is accumulated in. None of them is shared.
    pub working: Vec<Node>,
}

#[derive(Default)]
pub(super) struct Totals {
    all: Vec<Total>,
    /// For a narrowed total: its position in `all`, and the wide value.
    narrowed: HashMap<Node, (usize, Node)>,
    /// A narrowed total, and the cast that went round it.
    casts: Vec<(Node, Node, Site)>,
}

impl Evaluator<'_> {
    /// The value of `total`, which is `wide` before it is narrowed to `ty`.
    pub(super) fn narrow(&mut self, total: Total, wide: Node, ty: Ty) -> Node {
        let narrow = self.graph.unique(Op::Cast(wide), ty);
        self.totals.narrowed.insert(narrow, (self.totals.all.len(), wide));
        self.totals.all.push(total);
        narrow
    }

    /// What a copy sends for `value`, what it receives, and `value` after it. A total travels wide.
    pub(super) fn staged(&mut self, value: Node) -> [Node; 3] {
        let total = self.totals.narrowed.get(&value).copied();
        let sent = total.map_or(value, |(_, wide)| wide);
        let received = self.graph.unique(Op::Result, self.graph.ty(sent));
        let Some((total, _)) = total else { return [sent, received, received] };
        let narrow = self.graph.unique(Op::Cast(received), self.graph.ty(value));
        self.totals.all[total].working.push(received);
        self.totals.narrowed.insert(narrow, (total, received));
        [sent, received, narrow]
    }

    /// `value` and what it is chosen from, operands first.
    fn choices(&self, value: Node) -> BTreeSet<Node> {
        let (mut found, mut stack) = (BTreeSet::new(), vec![value]);
        while let Some(node) = stack.pop() {
            if let (true, &Op::Select { then, otherwise, .. }) = (found.insert(node), self.graph.op(node)) {
                stack.extend([then, otherwise]);
            }
        }
        found
    }

    /// Whether `value` is a total, or a choice that may give one. A helper sees only the type that it asks for.
    pub(super) fn holds_total(&self, value: Node) -> bool {
        let totals = &self.totals.narrowed;
        !totals.is_empty()
            && !self.in_helper()
            && self.choices(value).iter().any(|node| totals.contains_key(node))
    }

    /// `value as to`, without narrowing a total on the way. Gives the new values, of which that is the last.
    pub(super) fn cast_wide(&mut self, value: Node, to: Ty, site: Site) -> Vec<Node> {
        if !self.holds_total(value) {
            return vec![self.graph.unique(Op::Cast(value), to)];
        }
        let (choices, mut made) = (self.choices(value), HashMap::new());
        let cast = |node| {
            let wide = self.totals.narrowed.get(&node).map(|&(_, wide)| wide);
            let op = match *self.graph.op(node) {
                Op::Select { condition, then, otherwise } => {
                    Op::Select { condition, then: made[&then], otherwise: made[&otherwise] }
                }
                _ => Op::Cast(wide.unwrap_or(node)),
            };
            let cast = self.graph.unique(op, to);
            self.totals.casts.extend(wide.map(|_| (node, cast, site)));
            made.insert(node, cast);
            if let Some(wide) = wide {
                let values = &mut self.graph.kernel.values;
                values[wide].name = values[wide].name.take().or(values[node].name.clone());
            }
            cast
        };
        choices.into_iter().map(cast).collect()
    }

    /// A subscript, in the accumulator's type if it is a total.
    pub(super) fn unnarrowed(&mut self, subscript: Node, site: Site) -> Node {
        if !self.holds_total(subscript) {
            return subscript;
        }
        let wide = self.accumulator(self.graph.ty(subscript), site);
        self.cast_to(subscript, wide, site)
    }

    /// `value as to`, as the user means it.
    pub(super) fn cast_to(&mut self, value: Node, to: Ty, site: Site) -> Node {
        match self.holds_total(value) {
            true => self.cast_wide(value, to, site).pop().expect("there is a cast"),
            false => self.graph.node(Op::Cast(value), to),
        }
    }
}

impl Totals {
    /// Once types are known, makes each total wide enough for its casts, and refuses to count bools.
    pub fn settle(&self, kernel: &mut Kernel, report: &mut Report) {
        // Outer reductions first, which may widen the casts of their items.
        for &(narrow, cast, site) in self.casts.iter().rev() {
            let (total, from, to) =
                (&self.all[self.narrowed[&narrow].0], kernel.values[narrow].ty, kernel.values[cast].ty);
            let counts = total.builtin == Builtin::Sum && kernel.meets(to, Bound::Number);
            let reaches_further = kernel.meets(to, Bound::Float)
                || matches!(to, Type::WideTotal(_))
                || matches!(to, Type::Concrete(dtype) if dtype.size() == 8);
            let wide = match from {
                Type::Concrete(dtype) => dtype.wide_total().into(),
                Type::Generic(generic) | Type::Accumulator(generic) | Type::WideTotal(generic) => {
                    Type::WideTotal(generic)
                }
            };
            if reaches_further && !kernel.meets(from, Bound::Float) {
                total.working.iter().for_each(|&node| kernel.values[node].ty = wide);
            }
            match from {
                Type::Concrete(Dtype::Bool) if counts => {
                    let message = "a sum of `bool`s is their or, so this would be 0 or 1; to count them, cast each item, \
                                   as in `reduce(sum, N, |n| (x[n] > 0) as u32)`, and otherwise write `or`";
                    report.error(site, message);
                }
                // The launcher then takes no `bool` for it.
                Type::Generic(generic) | Type::Accumulator(generic) if counts => {
                    let bound = &mut kernel.generics[generic].bound;
                    *bound = match *bound {
                        Bound::Element => Bound::Number,
                        Bound::Bits => Bound::Integer,
                        other => other,
                    };
                }
                _ => {}
            }
        }
    }
}
