//! Where an access goes: its view's layout after its subscripts, where those are affine in the loops.

use cosize_layout::{Layout, Leaf};
use num_integer::Integer;
use smallvec::{SmallVec, smallvec};

use crate::arena::Id;
use crate::call::{BadIndex, COORDINATES, Call};
use crate::dtype::Dtype;
use crate::scalar::{Binary, Scalar};
use crate::tile::*;

/// The bytes in the widest access.
pub const VECTOR_BYTES: u32 = 16;

impl Dtype {
    /// The elements in the widest access.
    pub(crate) fn per_vector(self) -> u32 {
        8 * VECTOR_BYTES / self.bits()
    }
}

/// A polynomial whose numbers the extents give.
#[derive(Clone, Default)]
pub struct Linear {
    pub offset: i128,
    /// What one step of each loop adds. A loop may come twice.
    pub steps: SmallVec<[(Id<Loop>, i128); 2]>,
}

impl Linear {
    pub fn constant(offset: i128) -> Self {
        Self { offset, steps: SmallVec::new() }
    }
}

impl Kernel {
    /// The position that `subscript` names, wherever that is in range.
    pub(crate) fn position(&self, subscript: Subscript) -> Polynomial {
        Polynomial::of(self, self.short_of_overflow(subscript), Reading::Low)
    }

    /// The value of `subscript`, wherever that does not overflow.
    pub(crate) fn short_of_overflow(&self, subscript: Subscript) -> Id<Value> {
        let is_overflow = |value: Id<Value>| matches!(self.values[value].op, Op::Literal(scalar) if scalar.int() == BadIndex::OVERFLOW);
        match self.values[subscript.value].op {
            Op::Select { then, otherwise, .. } if is_overflow(then) && self.dtype(then).size() == 8 => {
                otherwise
            }
            _ => subscript.value,
        }
    }
}

/// The leaves of a mode, as few as can be, and how many of the first ones the kernel fixes.
pub type ModeLeaves = (SmallVec<[Leaf; 1]>, usize);

impl Call {
    /// Of each mode of a tensor.
    pub(crate) fn leaves(&self, param: Id<Param>) -> SmallVec<[ModeLeaves; 4]> {
        (0..self.kernel.params[param].shape.len()).map(|mode| self.mode_leaves(param, mode)).collect()
    }

    pub(crate) fn mode_leaves(&self, param: Id<Param>, position: usize) -> ModeLeaves {
        let (layout, Param { inner, shape, .. }) =
            (&self.operand(param).view.layout, &self.kernel.params[param]);
        // Most views have one leaf for each mode, and a launch at a new size asks for each several times.
        if inner.is_none() && layout.leaves().len() == shape.len() && layout.size() > 0 {
            let leaf = layout.leaves()[position];
            return (smallvec![if leaf.extent > 1 { leaf } else { Leaf::new(1, 0) }], 0);
        }
        let mode = layout.mode(position).expect("a view has a mode for each axis");
        if layout.size() == 0 {
            return (smallvec![Leaf::new(mode.size(), 0)], 0);
        }
        let wanted = inner.as_ref().and_then(|inner| {
            if layout.rank() == 1 { Some(inner.clone()) } else { inner.mode(position).ok() }
        });
        let wanted = wanted.iter().flat_map(|mode| mode.leaves()).filter(|leaf| leaf.extent > 1);
        let mut leaves: SmallVec<_> = mode.leaves().iter().copied().filter(|leaf| leaf.extent > 1).collect();
        let fixed = wanted.zip(&leaves).take_while(|(wanted, own)| wanted == own).count();
        let rest = Layout::from_leaves(leaves.drain(fixed..)).expect("a part of a layout is one").coalesce();
        leaves.extend(rest.leaves().iter().copied().filter(|leaf| leaf.extent > 1 || fixed == 0));
        (leaves, fixed)
    }

    /// The modes whose stride the shader is built for: those that lie densely, as in `(N, Fixed<3>)`, from a stride of 1
    /// up to the first axis that is not fixed.
    pub(crate) fn dense_modes(&self, param: Id<Param>, modes: &[ModeLeaves]) -> SmallVec<[usize; 2]> {
        let with_stride = |stride| {
            modes.iter().position(
                |(leaves, _)| matches!(leaves[..], [leaf] if leaf.stride == stride && leaf.extent > 1),
            )
        };
        let next = |&mode: &usize| {
            let extent = self.kernel.axes[self.kernel.params[param].shape[mode]].fixed?;
            with_stride(modes[mode].0[0].stride.checked_mul(extent.into())?)
        };
        std::iter::successors(with_stride(1), next).collect()
    }

    /// Whether a tensor's offset, and the strides that its shader is told, are whole vectors.
    pub(crate) fn lies_on_vectors(&self, param: Id<Param>) -> bool {
        let modes = self.leaves(param);
        let dense = self.dense_modes(param, &modes);
        let told = modes.iter().enumerate().filter(|(mode, _)| !dense.contains(mode));
        let leaves = told
            .flat_map(|(_, (leaves, fixed))| &leaves[*fixed..])
            .filter(|leaf| leaf.extent > 1 && leaf.stride != 1);
        let multiples = leaves.fold(self.operand(param).view.offset, |bits, leaf| bits | leaf.stride);
        multiples % i64::from(self.kernel.stored(param).per_vector()) == 0
    }

    /// The value of an integer that is made of extents and constants.
    fn evaluate(&self, value: Id<Value>, depth: u32) -> Option<Scalar> {
        let (dtype, of) = (self.kernel.dtype(value), |operand| self.evaluate(operand, depth.checked_sub(1)?));
        match self.kernel.values[value].op {
            _ if !dtype.is_integer() => None,
            Op::Literal(scalar) => Some(scalar.cast(dtype)),
            Op::Extent(axis) => u32::try_from(self.length(axis)).ok().map(Scalar::from),
            Op::Cast(a) => Some(of(a)?.cast(dtype)),
            Op::Unary(op, a) => Some(of(a)?.unary(op)),
            Op::Binary(op, a, b) => Some(of(a)?.binary(op, of(b)?)),
            _ => None,
        }
    }

    /// The subscripts that change within a thread's loops, and that a quotient or a remainder keeps in range, each with
    /// its axis.
    pub(crate) fn divided_subscripts(&self) -> Vec<(Id<Value>, Id<Axis>)> {
        let (kernel, mut found) = (&self.kernel, Vec::new());
        let (grid, dependencies) = (LoopSet::from_iter(nest(&kernel.body).0), Dependencies::new(kernel));
        let divides =
            |own: &Id<Value>| matches!(kernel.values[*own].op, Op::Binary(Binary::Div | Binary::Rem, ..));
        for Use { access, .. } in kernel.uses() {
            for own in
                access.subscripts.iter().map(|own| own.value).zip(kernel.params[access.param].shape.clone())
            {
                let is_kept = !dependencies.of(own.0).without(grid).is_empty() && self.stays_on(own.0, own.1);
                found.extend(
                    (is_kept && !found.contains(&own) && kernel.closure([own.0]).iter().any(divides))
                        .then_some(own),
                );
            }
        }
        found
    }

    /// Whether the extents keep `value` a position on `axis` at every step.
    pub(crate) fn stays_on(&self, value: Id<Value>, axis: Id<Axis>) -> bool {
        const DEPTH: u32 = 12;
        self.greatest(value, DEPTH).is_some_and(|most| u64::from(most) < self.length(axis))
    }

    /// The most that a u32 can be at any step, if the extents say so and nothing wraps.
    fn greatest(&self, value: Id<Value>, depth: u32) -> Option<u32> {
        let of = |operand| self.greatest(operand, depth.checked_sub(1)?);
        let divisor =
            |operand| self.evaluate(operand, depth).map(|own| own.bits() as u32).filter(|&own| own > 0);
        match self.kernel.values[value].op {
            _ if self.kernel.dtype(value) != Dtype::U32 => None,
            Op::Coordinate(over) => self.loop_extent(over).checked_sub(1)?.try_into().ok(),
            Op::Cast(a) | Op::Bitcast(a) => of(a),
            Op::Binary(Binary::Add, a, b) => of(a)?.checked_add(of(b)?),
            Op::Binary(Binary::Mul, a, b) => of(a)?.checked_mul(of(b)?),
            Op::Binary(Binary::Div, a, b) => Some(of(a)? / divisor(b)?),
            Op::Binary(Binary::Rem, _, b) => Some(divisor(b)? - 1),
            _ => self.evaluate(value, depth).map(|own| own.bits() as u32),
        }
    }

    /// A term as a number, or as a number times a loop's coordinate, if the extents make it that.
    pub(crate) fn linear_term(&self, term: &Term) -> Option<(Option<Id<Loop>>, i128)> {
        const DEPTH: u32 = 6;
        let (mut along, mut number) = (None, i128::from(term.coefficient));
        for &factor in &term.factors {
            match self.kernel.values[factor].op {
                Op::Coordinate(over) if along.is_none() => along = Some(over),
                _ => number = number.checked_mul(self.evaluate(factor, DEPTH)?.int())?,
            }
        }
        i64::try_from(number).is_ok().then_some((along, number))
    }

    pub(crate) fn linear(&self, polynomial: &Polynomial) -> Option<Linear> {
        polynomial.terms().iter().try_fold(Linear::default(), |mut linear, term| {
            match self.linear_term(term)? {
                (Some(over), step) => linear.steps.push((over, step)),
                (None, number) => linear.offset += number,
            }
            Some(linear)
        })
    }

    /// How far one step of each loop moves `access`, for those that move it evenly.
    pub(crate) fn strides(&self, access: &Access) -> Vec<(Id<Loop>, i64)> {
        let mut strides: Vec<(Id<Loop>, i64)> = Vec::new();
        if self.operand(access.param).view.buffer == COORDINATES {
            return strides;
        }
        for (&subscript, (leaves, _)) in access.subscripts.iter().zip(self.leaves(access.param)) {
            for term in self.kernel.position(subscript).varying().iter().filter(|_| leaves[0].extent > 1) {
                let Some((Some(over), step)) = self.linear_term(term) else { continue };
                let stride = (step as i64).saturating_mul(leaves[0].stride);
                match strides.iter_mut().find(|(own, _)| *own == over) {
                    Some((_, sum)) => *sum = sum.saturating_add(stride),
                    None => strides.push((over, stride)),
                }
            }
        }
        strides.retain(|&(_, stride)| stride != 0);
        strides.sort_unstable();
        strides
    }

    /// Whether each step of `over` is a whole number of a thread's runs from the start of its axis.
    pub(crate) fn is_aligned(&self, over: Id<Loop>) -> bool {
        let mut spans = self.all_spans().into_iter().filter(|span| span.over == over);
        !self.kernel.loops[over].reversed && spans.all(|span| span.range.bounds().is_none())
    }

    /// The loop whose own coordinate takes `usage` along a unit stride, and the widest vector along it: what divides
    /// the view's offset and its other strides.
    pub(crate) fn plain_vector(
        &self,
        usage: &Use<'_>,
        dependencies: &Dependencies,
    ) -> Option<(Id<Loop>, u32)> {
        let (access, modes) = (usage.access, self.leaves(usage.access.param));
        let mode = unit_mode(&modes)?;
        let (over, own) = (self.kernel.subscript_loop(access, mode)?, &modes[mode].0);
        let others = access.subscripts.iter().enumerate().filter(|(other, _)| *other != mode);
        if !self.is_aligned(over) || dependencies.of_all(others.map(|(_, own)| own.value)).contains(over) {
            return None;
        }
        let strides = modes
            .iter()
            .flat_map(|(leaves, _)| leaves)
            .filter(|leaf| !std::ptr::eq(*leaf, &own[0]) && leaf.extent > 1);
        // The end of the last leaf is an edge, which masks deal with. The end of an inner one is not.
        let inner_extent = if own.len() > 1 { own[0].extent } else { 0 };
        let most = i64::from(self.kernel.stored(access.param).per_vector());
        let offset = self.operand(access.param).view.offset;
        let multiples = strides.fold(most | inner_extent | offset, |bits, leaf| bits | leaf.stride);
        Some((over, 1 << multiples.trailing_zeros()))
    }

    /// How far into a vector of `width` the address of `access` lies, apart from its constants and from what a thread's
    /// own slots add, if that is the same in every thread. A loop starts a thread at a multiple of its `granule`.
    pub(crate) fn phase(
        &self,
        access: &Access,
        width: u32,
        granule: impl Fn(Id<Loop>) -> u32,
    ) -> Option<u32> {
        let (modes, width) = (self.leaves(access.param), i128::from(width));
        let dense = self.dense_modes(access.param, &modes);
        (i128::from(self.operand(access.param).view.offset) % width == 0).then_some(())?;
        let mut phase = 0;
        for (mode, (leaves, _)) in modes.iter().enumerate() {
            if leaves.iter().all(|leaf| leaf.extent == 1 || i128::from(leaf.stride) % width == 0) {
                continue;
            }
            let stride = dense.contains(&mode).then_some(i128::from(leaves[0].stride) % width)?;
            for term in self.kernel.position(access.subscripts[mode]).varying() {
                let multiple = match (term.only_loop(&self.kernel), self.linear_term(term)) {
                    (Some(over), _) => i128::from(term.coefficient) * i128::from(granule(over)),
                    _ if let Some((over, modulus)) = term.wrapped_loop(&self.kernel) => {
                        i128::from(term.coefficient) * i128::from(granule(over).max(1).gcd(&modulus))
                    }
                    (_, Some((None, number))) => {
                        phase += stride * number;
                        continue;
                    }
                    (_, Some((_, step))) => step,
                    (_, None) => term.coefficient.into(),
                };
                (stride * multiple % width == 0).then_some(())?;
            }
        }
        Some(phase.rem_euclid(width) as u32)
    }
}

/// The mode along which elements are neighbours.
pub fn unit_mode(modes: &[ModeLeaves]) -> Option<usize> {
    modes.iter().position(|(leaves, _)| leaves[0].stride == 1 && leaves[0].extent > 1)
}
