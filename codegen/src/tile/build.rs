//! Making tile IR, and asking simple questions of it.

use super::*;

impl From<Dtype> for Type {
    fn from(dtype: Dtype) -> Self {
        Self::Concrete(dtype)
    }
}

impl Type {
    /// The type that reductions of this one are kept in.
    pub fn accumulator(self) -> Self {
        match self {
            Self::Concrete(dtype) => Self::Concrete(dtype.accumulator()),
            Self::Generic(generic) | Self::Accumulator(generic) => Self::Accumulator(generic),
            Self::WideTotal(_) => self,
        }
    }
}

impl Bound {
    /// Whether `dtype` meets this bound.
    pub fn admits(self, dtype: Dtype) -> bool {
        match self {
            Self::Element => true,
            Self::Number => dtype != Dtype::Bool,
            Self::Float => dtype.is_float(),
            Self::Integer => dtype.is_integer(),
            Self::Bits => !dtype.is_float(),
        }
    }
}

impl Role {
    /// Whether the kernel may write the argument.
    pub fn is_writable(self) -> bool {
        matches!(self, Self::Out | Self::InOut)
    }
}

impl Access {
    /// An access without a guard, which is skipped silently where a position is out of range.
    pub fn quiet(param: Id<Param>, positions: impl IntoIterator<Item = Id<Value>>) -> Self {
        let subscripts = positions.into_iter().map(|value| Subscript { value, reports: false }).collect();
        Self { param, subscripts, guard: None }
    }
}

impl Span {
    /// Every step of a loop.
    pub fn whole(over: Id<Loop>) -> Self {
        Self { over, range: Range::Whole }
    }
}

impl Kernel {
    /// The kernel that groups `keys: [K]` by their position on the axis `N`, with `G = min(K, N)`.
    ///
    /// Its parameters are the extent `N`, then four u32 tensors, each dense. `keys` holds positions or [`NO_INDEX`].
    /// `order: [K]` lists the items by key, stably, those without one last. `offsets: [G + 1]` cuts that list
    /// into the groups that are not empty, followed by empty ones. `touched: [G]` is each group's key,
    /// or [`NO_INDEX`] for an empty one.
    pub fn group_by() -> Self {
        let mut kernel = Self { name: "group_by".into(), body: vec![Statement::Group], ..Self::default() };
        let [targets, items, bounds, groups] = ["N", "K", "G_ends", "G"].map(|name| kernel.axis(name));
        kernel.param("targets", Role::Extent(targets), Dtype::U32, Vec::new());
        kernel.param("keys", Role::In, Dtype::U32, vec![items]);
        for (name, axis) in [("order", items), ("offsets", bounds), ("touched", groups)] {
            kernel.param(name, Role::Out, Dtype::U32, vec![axis]);
        }
        kernel
    }

    /// The keys, order, offsets and touched targets of [`Self::group_by`].
    pub(crate) fn group_tensors() -> [Id<Param>; 4] {
        [1, 2, 3, 4].map(Id::new)
    }

    /// Its targets, items, group ends and groups.
    pub(crate) fn group_axes() -> [Id<Axis>; 4] {
        [0, 1, 2, 3].map(Id::new)
    }

    /// The form in which the macro hands a kernel to the runtime.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("the IR has no type that postcard refuses")
    }

    /// The inverse of [`Self::to_bytes`]. The result has not been checked.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }

    /// What `ty` stands for.
    pub fn resolve(&self, ty: Type) -> Dtype {
        match ty {
            Type::Concrete(dtype) => dtype,
            Type::Generic(generic) => self.generics[generic].dtype,
            Type::Accumulator(generic) => self.generics[generic].dtype.accumulator(),
            Type::WideTotal(generic) => self.generics[generic].dtype.wide_total(),
        }
    }

    /// The type of a value.
    pub fn dtype(&self, value: Id<Value>) -> Dtype {
        self.resolve(self.values[value].ty)
    }

    /// The stored type of an argument.
    pub fn stored(&self, param: Id<Param>) -> Dtype {
        self.resolve(self.params[param].ty)
    }

    /// The loop whose own coordinate is subscript `position` of `access`, on that loop's own axis.
    pub fn subscript_loop(&self, access: &Access, position: usize) -> Option<Id<Loop>> {
        match self.values[access.subscripts[position].value].op {
            Op::Coordinate(over) if self.loops[over].axis == self.params[access.param].shape[position] => {
                Some(over)
            }
            _ => None,
        }
    }

    /// Adds an axis whose extent is known at launch.
    pub fn axis(&mut self, name: &str) -> Id<Axis> {
        self.axes.push(Axis { name: name.into(), fixed: None, computed: None })
    }

    /// Adds a parameter.
    pub fn param(&mut self, name: &str, role: Role, ty: impl Into<Type>, shape: Vec<Id<Axis>>) -> Id<Param> {
        let location = Location::default();
        self.params.push(Param { name: name.into(), role, ty: ty.into(), shape, inner: None, location })
    }

    /// Adds a loop and its coordinate.
    pub fn new_loop(&mut self, axis: Id<Axis>, dim: Id<Dim>) -> Id<Loop> {
        let coordinate = self.value(Op::Coordinate(Id::new(self.loops.len())), Dtype::U32);
        self.values[coordinate].name = Some(self.dims[dim].name.clone());
        self.loops.push(Loop { axis, dim, coordinate, reversed: false, location: Location::default() })
    }

    /// Adds a value.
    pub fn value(&mut self, op: Op, ty: impl Into<Type>) -> Id<Value> {
        self.values.push(Value { op, ty: ty.into(), name: None, location: Location::default() })
    }

    /// Adds a constant.
    pub fn literal(&mut self, scalar: impl Into<Scalar>) -> Id<Value> {
        let scalar = scalar.into();
        self.value(Op::Literal(scalar), scalar.dtype())
    }

    /// Adds `a op b`.
    pub fn binary(&mut self, op: Binary, a: Id<Value>, b: Id<Value>) -> Id<Value> {
        let ty = if op.is_comparison() { Dtype::Bool.into() } else { self.values[a].ty };
        self.value(Op::Binary(op, a, b), ty)
    }

    /// Adds `if condition { then } else { otherwise }`.
    pub fn select(&mut self, condition: Id<Value>, then: Id<Value>, otherwise: Id<Value>) -> Id<Value> {
        self.value(Op::Select { condition, then, otherwise }, self.values[then].ty)
    }

    /// The guard that also needs `condition`.
    pub(crate) fn both(&mut self, guard: Option<Id<Value>>, condition: Id<Value>) -> Option<Id<Value>> {
        Some(guard.map_or(condition, |guard| self.binary(Binary::And, guard, condition)))
    }

    /// `value` as `ty`: itself, if it has that type.
    pub fn convert(&mut self, value: Id<Value>, ty: impl Into<Type>) -> Id<Value> {
        let ty = ty.into();
        if self.values[value].ty == ty { value } else { self.value(Op::Cast(value), ty) }
    }

    /// Adds a load.
    pub fn load(&mut self, access: Access) -> Id<Value> {
        let param = &self.params[access.param];
        let ty = if matches!(param.role, Role::Index { .. }) { Dtype::U32.into() } else { param.ty };
        self.value(Op::Load(access), ty)
    }

    /// The first item of a segment, and the one after its last.
    pub fn segment_bounds(&mut self, offsets: Id<Param>, segment: Id<Value>) -> [Id<Value>; 2] {
        let one = self.literal(1);
        let next = self.binary(Binary::Add, segment, one);
        [segment, next].map(|position| self.load(Access::quiet(offsets, [position])))
    }

    /// The run of `offsets` that the loop `segment` is at.
    pub fn segment(&mut self, offsets: Id<Param>, segment: Id<Loop>) -> Range {
        let [start, end] = self.segment_bounds(offsets, self.loops[segment].coordinate);
        Range::Segment { offsets, segment, start, end }
    }

    /// Adds a built-in monoid on `ty`.
    pub fn builtin_monoid(&mut self, builtin: Builtin, ty: Type) -> Id<Monoid> {
        let (zero, one) = (Op::Literal(0.into()), Op::Literal(1.into()));
        let (name, identity, op) = match builtin {
            Builtin::Sum => ("sum", zero, Some(Binary::Add)),
            Builtin::Product => ("product", one, Some(Binary::Mul)),
            Builtin::Min => ("min", Op::Highest, Some(Binary::Minimum)),
            Builtin::Max => ("max", Op::Lowest, Some(Binary::Maximum)),
            Builtin::And => ("and", Op::Literal(Scalar::from_int(Dtype::I64, -1)), Some(Binary::And)),
            Builtin::Or => ("or", zero, Some(Binary::Or)),
            Builtin::Last => ("last", zero, None),
        };
        let [identity, left, right] = [identity, Op::Operand, Op::Operand].map(|op| self.value(op, ty));
        let combined = op.map_or(right, |op| self.binary(op, left, right));
        self.monoids.push(Monoid {
            name: name.into(),
            builtin: Some(builtin),
            commutative: op.is_some(),
            identity: vec![identity],
            left: vec![left],
            right: vec![right],
            combined: vec![combined],
        })
    }
}
