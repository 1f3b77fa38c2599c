//! Scratch tensors, which carry values from one pass of a launch to the next.

use cosize_layout::Layout;

use crate::arena::Id;
use crate::call::{Bytes, Call, View};
use crate::dtype::Dtype;
use crate::error::PlanError;
use crate::schedule::VECTOR_BYTES;
use crate::tile::{Access, Axis, Kernel, Op, Param, Role, Statement, Type, Value, store};

/// Scratch buffers that several tensors share, so that they share a binding: one for words and one for f64s.
#[derive(Default)]
pub struct SharedBuffer([Option<usize>; 2]);

/// From this many, neighbouring fields of one type share a tensor. Each tensor costs the shader an offset and strides.
const SHARING_FIELDS: usize = 9;

/// Where the fields of a tuple lie.
pub struct ScratchTuple(Vec<Field>);

struct Field {
    param: Id<Param>,
    ty: Type,
    /// Its first subscript, if it shares the tensor.
    plane: Option<u32>,
}

/// The buffers of a plan: the call's own, and then those that are added for it.
pub struct Scratch {
    pub buffers: Vec<Bytes>,
    /// The most that tensors which share a buffer may take.
    pub binding_bytes: u64,
}

impl Scratch {
    pub(crate) fn new_buffer(&mut self, size: Bytes) -> usize {
        self.buffers.push(size);
        self.buffers.len() - 1
    }

    /// A row-major view.
    pub(crate) fn dense(
        &mut self,
        call: &Call,
        dtype: Dtype,
        shape: &[Id<Axis>],
        shared: &mut SharedBuffer,
    ) -> Result<View, PlanError> {
        Ok(self.view(call.row_major(shape)?, dtype, shared))
    }

    /// Two words for each position of `shape`, which has under 2^32. Unlike other scratch, they may be more than that.
    pub(crate) fn pairs(&mut self, call: &Call, shape: &[Id<Axis>], shared: &mut SharedBuffer) -> View {
        let extents: Vec<i64> = shape.iter().map(|&axis| call.extent(axis).into()).chain([2]).collect();
        let layout = Layout::row_major(&extents).expect("33 bits fit a layout");
        self.view(layout, Dtype::U32, shared)
    }

    pub(crate) fn view(&mut self, layout: Layout, dtype: Dtype, shared: &mut SharedBuffer) -> View {
        let bytes = dtype.bytes_of(layout.size() as u64).max(1).next_multiple_of(VECTOR_BYTES.into());
        let slot = &mut shared.0[usize::from(dtype == Dtype::F64)];
        let has_room = |buffer: &usize| self.buffers[*buffer].0 + bytes <= self.binding_bytes;
        let buffer = *slot.insert(slot.filter(has_room).unwrap_or_else(|| self.new_buffer(Bytes(0))));
        let offset = dtype.count_in(self.buffers[buffer].0);
        self.buffers[buffer].0 += bytes;
        View { buffer, offset: offset as i64, layout }
    }

    pub(crate) fn tensor(
        &mut self,
        call: &mut Call,
        name: &str,
        dtype: Dtype,
        shape: &[Id<Axis>],
        shared: &mut SharedBuffer,
    ) -> Result<Id<Param>, PlanError> {
        let view = self.dense(call, dtype, shape, shared)?;
        Ok(call.add_tensor(name, Role::InOut, dtype, shape.to_vec(), view))
    }

    /// Room for a tuple with the types of `like` at each position of `shape`.
    pub(crate) fn tuple(
        &mut self,
        call: &mut Call,
        name: &str,
        like: &[Id<Value>],
        shape: &[Id<Axis>],
        shared: &mut SharedBuffer,
    ) -> Result<ScratchTuple, PlanError> {
        // Whole words, which need no atomics.
        let stored = |&value: &Id<Value>| match call.kernel.dtype(value).accumulator() {
            Dtype::Bool => (Dtype::U32, call.kernel.values[value].ty),
            dtype => (dtype, call.kernel.values[value].ty),
        };
        let (types, mut fields) = (Vec::from_iter(like.iter().map(stored)), Vec::new());
        for run in types.chunk_by(|a, b| a.0 == b.0) {
            let planes = (run.len() >= SHARING_FIELDS).then(|| call.add_axis("fields", run.len() as u32));
            let (shape, mut last) = (Vec::from_iter(planes.into_iter().chain(shape.iter().copied())), None);
            for (plane, &(dtype, ty)) in (0..).zip(run) {
                let param =
                    planes.and(last).map_or_else(|| self.tensor(call, name, dtype, &shape, shared), Ok)?;
                fields.push(Field { param: *last.insert(param), ty, plane: planes.map(|_| plane) });
            }
            planes.into_iter().for_each(|axis| call.kernel.axes[axis].fixed = Some(run.len() as u32));
        }
        Ok(ScratchTuple(fields))
    }
}

impl Field {
    fn access(&self, kernel: &mut Kernel, positions: &[Id<Value>]) -> Access {
        let plane = self.plane.map(|plane| kernel.value(Op::Literal(plane.into()), Dtype::U32));
        Access::quiet(self.param, plane.into_iter().chain(positions.iter().copied()))
    }
}

impl ScratchTuple {
    pub fn store(
        &self,
        kernel: &mut Kernel,
        positions: &[Id<Value>],
        values: &[Id<Value>],
    ) -> Vec<Statement> {
        let stores = self.0.iter().zip(values).map(|(field, &value)| {
            let value = kernel.convert(value, kernel.params[field.param].ty);
            store(field.access(kernel, positions), value)
        });
        stores.collect()
    }

    pub fn load(&self, kernel: &mut Kernel, positions: &[Id<Value>]) -> Vec<Id<Value>> {
        let loads = self.0.iter().map(|field| {
            let access = field.access(kernel, positions);
            let value = kernel.load(access);
            kernel.convert(value, field.ty)
        });
        loads.collect()
    }
}
