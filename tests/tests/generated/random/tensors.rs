//! The arguments of a random kernel, and the subscripts that reach them.

use cosize::{Dtype, OutOfRange};
use cosize_codegen::arena::Id;
use cosize_codegen::tile::*;
use fastrand::Rng;

use super::{DIMS, Generator, Kind, Scope};
use crate::case::{Argument, Data};

/// A subscript, and the axis that it is on.
pub(super) type Placed = (Id<Axis>, Subscript);

impl Generator {
    pub(super) fn axis(&mut self, extent: u32) -> Id<Axis> {
        self.extents.push(extent);
        self.kernel.axis(&format!("X{}", self.extents.len()))
    }

    pub(super) fn fixed_axis(&mut self, extent: u32) -> Id<Axis> {
        let axis = self.axis(extent);
        self.kernel.axes[axis].fixed = Some(extent);
        axis
    }

    pub(super) fn steps(&self, over: Id<Loop>) -> u32 {
        self.extents[self.kernel.loops[over].axis.index()]
    }

    /// Whether anything but its own coordinate may subscript `axis`, or be computed from that to subscript another.
    pub(super) fn may_subscript(&self, axis: Id<Axis>) -> bool {
        self.kind != Kind::Divisible || axis.index() > 0
    }

    /// Seldom, and once at most: whether to make an argument that is out of range, with one bad index.
    /// Every executor must then report the very same error. It varies with `loops`; the front end would guard it by
    /// any other loop that may take no step.
    pub(super) fn take_fault(&mut self, loops: &[Id<Loop>]) -> bool {
        self.rng.u8(..8) == 0 && self.ragged.iter().all(|over| loops.contains(over)) && self.claim_fault()
    }

    /// Whether the kernel has no bad index yet. From now on it has.
    pub(super) fn claim_fault(&mut self) -> bool {
        !std::mem::replace(&mut self.has_fault, true)
    }

    pub(super) fn dtype(&mut self) -> Dtype {
        if self.rng.bool() { Dtype::U32 } else { self.rng.choice(Dtype::ALL).unwrap() }
    }

    pub(super) fn param(
        &mut self,
        role: Role,
        dtype: Dtype,
        shape: Vec<Id<Axis>>,
        argument: Argument,
    ) -> Id<Param> {
        self.arguments.push(argument);
        self.kernel.param(&format!("t{}", self.arguments.len()), role, dtype, shape)
    }

    pub(super) fn data(
        &mut self,
        dtype: Dtype,
        shape: &[Id<Axis>],
        may_repeat: bool,
        element: impl Fn(&mut Rng) -> i128,
    ) -> Data {
        let extents: Vec<_> = shape.iter().map(|axis| self.extents[axis.index()] as usize).collect();
        loop {
            let data = Data::random(&mut self.rng, dtype, &extents, may_repeat, &element);
            // A nested mode cannot be cut everywhere.
            if self.kind != Kind::Divisible || data.layout.leaves().len() <= shape.len().max(1) {
                return data;
            }
        }
    }

    pub(super) fn tensor(&mut self, role: Role, dtype: Dtype, shape: Vec<Id<Axis>>) -> Id<Param> {
        let data = self.data(dtype, &shape, role == Role::In, |rng| rng.i128(0..100));
        let argument = if role == Role::In { Argument::Input(data) } else { Argument::Output(data) };
        self.param(role, dtype, shape, argument)
    }

    /// An element of a new tensor.
    pub(super) fn element(&mut self, role: Role, dtype: Dtype, subscripts: &[Placed]) -> Access {
        let (shape, subscripts) = subscripts.iter().copied().unzip();
        Access { param: self.tensor(role, dtype, shape), subscripts, guard: None }
    }

    /// A position on `into` from a new index argument, of any policy, that varies with `loops`.
    pub(super) fn index(&mut self, into: Id<Axis>, loops: &[Id<Loop>]) -> Placed {
        let (shape, subscripts) = self.coordinates(loops).into_iter().unzip();
        let param = self.index_argument(into, shape, |this| this.take_fault(loops));
        (
            into,
            Subscript { value: self.kernel.load(Access { param, subscripts, guard: None }), reports: false },
        )
    }

    /// A new index argument of any policy. If that makes a bad index an error, it has one if it `fails`.
    pub(super) fn index_argument(
        &mut self,
        into: Id<Axis>,
        shape: Vec<Id<Axis>>,
        fails: impl FnOnce(&mut Self) -> bool,
    ) -> Id<Param> {
        let (extent, non_negative) = (i128::from(self.extents[into.index()]), self.rng.u8(..3) == 0);
        let policies = [OutOfRange::Error, OutOfRange::Error, OutOfRange::Skip, OutOfRange::Clamp];
        let out_of_range = if extent == 0 { OutOfRange::Skip } else { self.rng.choice(policies).unwrap() };
        let least = if non_negative { 0 } else { -extent };
        let strays = match out_of_range {
            OutOfRange::Error if fails(self) => {
                vec![self.rng.choice([least - 1, extent]).unwrap()]
            }
            OutOfRange::Error => Vec::new(),
            _ => vec![least - 1, extent, i32::MIN.into(), i32::MAX.into()],
        };
        let data = self.data(Dtype::I32, &shape, true, |rng| match rng.choice(&strays) {
            Some(&stray) if extent == 0 || rng.u8(..8) == 0 => stray,
            _ => rng.i128(least..extent) / rng.i128(1..3),
        });
        let role = Role::Index { into, distinct: false, policy: IndexPolicy::default() };
        let argument = Argument::Index(data, IndexPolicy { non_negative, out_of_range });
        self.param(role, Dtype::U32, shape, argument)
    }

    /// A different position on a new axis for each step of `over`.
    fn distinct(&mut self, over: Id<Loop>) -> Placed {
        let (steps, spare) = (self.steps(over), self.rng.u32(1..4));
        let (into, mut positions) = (self.axis(steps + spare), Vec::from_iter(0..steps + spare));
        self.rng.shuffle(&mut positions);
        positions.truncate(steps as usize);
        let role = Role::Index { into, distinct: true, policy: IndexPolicy::default() };
        let Loop { axis, coordinate, .. } = self.kernel.loops[over];
        let param = self.param(role, Dtype::U32, vec![axis], Argument::Distinct(positions, steps + spare));
        (into, Subscript { value: self.kernel.load(Access::quiet(param, [coordinate])), reports: false })
    }

    pub(super) fn coordinates(&self, loops: &[Id<Loop>]) -> Vec<Placed> {
        let subscript =
            |Loop { axis, coordinate, .. }: &Loop| (*axis, Subscript { value: *coordinate, reports: false });
        loops.iter().map(|&over| subscript(&self.kernel.loops[over])).collect()
    }

    /// Subscripts that tell the steps of `loops` apart.
    fn one_to_one(&mut self, loops: &[Id<Loop>]) -> Vec<Placed> {
        let (mut subscripts, mut loops) = (Vec::new(), loops.iter().copied().peekable());
        let affine = if self.kind == Kind::Stencil { 4 } else { 1 };
        while let Some(over) = loops.next() {
            let own = self.coordinates(&[over])[0];
            subscripts.push(match self.rng.u8(..10) {
                0 if self.may_subscript(own.0) => self.distinct(over),
                draw if draw <= affine && self.may_subscript(own.0) => {
                    let inner = loops.next_if(|_| self.rng.u8(..3) == 0);
                    self.spread(over, inner)
                }
                _ => own,
            });
        }
        subscripts
    }

    /// Some coordinates, and if `indexed`, an index from data among them.
    pub(super) fn subscripts(&mut self, scope: &Scope, indexed: bool) -> Vec<Placed> {
        let (direct, mut through): (Vec<_>, Vec<_>) =
            scope.loops.iter().partition(|_| self.rng.u8(..4) > u8::from(indexed));
        let mut subscripts = self.one_to_one(&direct);
        // A short axis, or else one that nothing else walks: the tensor must stay small.
        let into = Id::new(self.rng.usize(..DIMS));
        let is_walked = direct.iter().any(|&over| self.kernel.loops[over].axis == into);
        if indexed && self.may_subscript(into) && (self.extents[into.index()] < 40 || !is_walked) {
            through.extend(direct.first().filter(|_| self.rng.u8(..4) == 0));
            let index = self.index(into, &through);
            subscripts.insert(self.rng.usize(..=subscripts.len()), index);
        }
        subscripts
    }

    /// A new tensor with an element for each step of `scope`, which later statements may come back to.
    pub(super) fn assignable(&mut self, role: Role, scope: &Scope) -> Access {
        let (dtype, subscripts) = (self.dtype(), self.one_to_one(&scope.named()));
        let access = self.element(role, dtype, &subscripts);
        self.assigned.push(access.param);
        access
    }

    /// Often, an earlier tensor at the coordinates in scope. Whether that is a race is for the checker to say.
    pub(super) fn revisit(&mut self, scope: &Scope) -> Option<Access> {
        let param = *self.rng.choice(&self.assigned)?;
        (self.kind == Kind::Revisiting && self.rng.u8(..3) > 0).then_some(())?;
        let coordinates = self.coordinates(&scope.loops);
        let along = |axis: &Id<Axis>| Some(coordinates.iter().find(|own| own.0 == *axis)?.1);
        let subscripts = self.kernel.params[param].shape.iter().map(along).collect::<Option<_>>()?;
        self.revisits += 1;
        Some(Access { param, subscripts, guard: None })
    }

    /// Often, a tensor that an earlier statement merges into.
    pub(super) fn merged_again(&mut self, scope: &Scope) -> Option<Access> {
        let param = *self.rng.choice(&self.merged).filter(|_| self.rng.u8(..4) > 0)?;
        let (coordinates, mut subscripts) = (self.coordinates(&scope.loops), Vec::new());
        for axis in self.kernel.params[param].shape.clone() {
            let own = coordinates.iter().copied().find(|own| own.0 == axis);
            subscripts.push(own.unwrap_or_else(|| self.index(axis, &scope.loops)).1);
        }
        Some(Access { param, subscripts, guard: None })
    }
}
