//! The arguments' elements in host buffers.

use std::ops::Range;

use cosize_layout::Layout;

use crate::arena::Id;
use crate::call::{COORDINATES, Call};
use crate::dtype::Dtype;
use crate::scalar::Scalar;
use crate::tile::Param;

pub(super) struct Memory<'a, 'b> {
    buffers: &'a mut [&'b mut [u8]],
    /// By parameter.
    places: Vec<Place>,
}

struct Place {
    buffer: usize,
    origin: i64,
    dtype: Dtype,
    modes: Vec<Layout>,
}

/// The bytes that hold an element, and the bits before it in the first.
fn locate(dtype: Dtype, element: i64) -> (Range<usize>, u64) {
    let bit = element as u64 * u64::from(dtype.bits());
    let first = (bit / 8) as usize;
    (first..first + dtype.size() as usize, bit % 8)
}

fn mask(dtype: Dtype) -> u64 {
    u64::MAX >> (64 - dtype.bits())
}

impl<'a, 'b> Memory<'a, 'b> {
    pub fn new(call: &Call, buffers: &'a mut [&'b mut [u8]]) -> Self {
        let places = call.kernel.params.ids().zip(&call.operands).map(|(param, operand)| {
            let view = operand.as_ref().map(|operand| &operand.view);
            Place {
                buffer: view.map_or(0, |view| view.buffer),
                origin: view.map_or(0, |view| view.offset),
                dtype: call.kernel.stored(param),
                modes: view.iter().flat_map(|view| view.layout.modes()).collect(),
            }
        });
        Self { buffers, places: places.collect() }
    }

    /// The element at coordinate zero.
    pub fn origin(&self, param: Id<Param>) -> i64 {
        self.places[param.index()].origin
    }

    /// How far a position inside an axis is from its first.
    pub fn step(&self, param: Id<Param>, axis: usize, position: i64) -> i64 {
        let mode = &self.places[param.index()].modes[axis];
        match mode.leaves() {
            [leaf] => position * leaf.stride,
            _ => mode.at(position).expect("the position is inside the mode"),
        }
    }

    pub fn read(&self, param: Id<Param>, element: i64) -> Scalar {
        let Place { buffer, dtype, .. } = self.places[param.index()];
        if buffer == COORDINATES {
            return Scalar::from_int(dtype, element.into());
        }
        let (bytes, shift) = locate(dtype, element);
        let bits =
            self.buffers[buffer][bytes].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        Scalar::from_bits(dtype, bits >> shift & mask(dtype))
    }

    pub fn write(&mut self, param: Id<Param>, element: i64, value: Scalar) {
        let Place { buffer, dtype, .. } = self.places[param.index()];
        let (bytes, shift) = locate(dtype, element);
        let bytes = &mut self.buffers[buffer][bytes];
        let bits = u64::from(bytes[0]) & !(mask(dtype) << shift) | value.bits() << shift;
        bytes.copy_from_slice(&bits.to_le_bytes()[..bytes.len()]);
    }

    fn element(&self, param: Id<Param>, positions: &[u32]) -> i64 {
        let steps =
            positions.iter().enumerate().map(|(axis, &position)| self.step(param, axis, position.into()));
        self.origin(param) + steps.sum::<i64>()
    }

    /// An element of a u32 tensor.
    pub fn word(&self, param: Id<Param>, positions: &[u32]) -> u32 {
        self.read(param, self.element(param, positions)).bits() as u32
    }

    /// Replaces an element of a u32 tensor.
    pub fn set_word(&mut self, param: Id<Param>, positions: &[u32], word: u32) {
        self.write(param, self.element(param, positions), word.into());
    }
}
