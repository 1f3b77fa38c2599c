//! Arrays in a thread's own memory.

use crate::arena::Id;
use crate::dtype::Dtype;
use crate::lane::{Array, Builder, Element, Moment, Reg, Space};
use crate::lower::collective::{from_shared, rebuild, to_shared};
use crate::lower::{Lowering, Number, Point};
use crate::tile::tables::{self, Lookup, Update};

/// The bytes of such arrays that WebGPU promises a shader.
const MOST_BYTES: u32 = 8192;

#[derive(Clone)]
pub struct PrivateArray<'a> {
    builder: &'a Builder,
    like: Number<'a>,
    length: u32,
    /// One for each register of an element.
    arrays: Vec<Id<Array>>,
}

/// An [`Update`] at one point.
#[derive(Clone, Copy)]
pub struct Assignment<'a> {
    pub happens: Reg<'a>,
    pub position: Reg<'a>,
    pub value: Number<'a>,
}

impl<'a> PrivateArray<'a> {
    pub fn new(builder: &'a Builder, name: &str, elements: &[Number<'a>]) -> Self {
        let (like, length) = (elements[0], elements.len() as u32);
        let arrays = like.registers().map(|register| {
            let element = Element { dtype: to_shared(register).dtype(), lanes: 1, atomic: false };
            builder.array(name, Space::Private { length }, element)
        });
        let array = Self { builder, like, length, arrays: arrays.collect() };
        if elements.iter().all(|own| own.registers().eq(like.registers())) {
            builder.repeat("element", builder.constant(length), |position| array.store(position, like));
        } else {
            (0_u32..)
                .zip(elements)
                .for_each(|(position, &value)| array.store(builder.constant(position), value));
        }
        array
    }

    fn store(&self, position: Reg<'a>, value: Number<'a>) {
        for (&array, register) in self.arrays.iter().zip(value.registers()) {
            self.builder.store(array, position, &[to_shared(register)]);
        }
    }

    /// Past the end it is unspecified.
    pub fn get(&self, position: Reg<'a>) -> Number<'a> {
        let registers = self.arrays.iter().zip(self.like.registers()).map(|(&array, like)| {
            from_shared(
                self.builder.load_lanes(array, position, position.lt(self.length), Moment::Now)[0],
                like,
            )
        });
        rebuild(&[self.like], registers)[0]
    }

    pub fn elements(&self) -> Vec<Number<'a>> {
        (0..self.length).map(|position| self.get(self.builder.constant(position))).collect()
    }

    pub fn set(&self, Assignment { happens, position, value }: Assignment<'a>) {
        self.builder.when(happens & position.lt(self.length), || self.store(position, value));
    }
}

impl<'a> Lowering<'a> {
    /// Takes room for `count` elements of `dtype`, if there is that much.
    pub fn reserve_private(&mut self, count: usize, dtype: Dtype) -> bool {
        let bytes = self.private_bytes as usize + count * dtype.size().max(4) as usize;
        let fits = bytes <= MOST_BYTES as usize && !self.kernel.has_own_schedules();
        self.private_bytes = if fits { bytes as u32 } else { self.private_bytes };
        fits
    }

    pub fn assignment(&mut self, Update { conditions, at, value }: &Update, point: Point) -> Assignment<'a> {
        let happens = conditions.iter().fold(self.builder.constant(true), |all, &(condition, holds)| {
            let own = self.value(condition, point).reg();
            all & if holds { own } else { !own }
        });
        let position = match *at {
            tables::Element::Fixed(at) => self.builder.constant(at),
            tables::Element::At(position) => self.value(position, point).reg(),
        };
        Assignment { happens, position, value: self.value(*value, point) }
    }

    /// `array` is as the step began, since its updates are made when a leg ends.
    pub fn look_up(&mut self, lookup: &Lookup, array: &PrivateArray<'a>, point: Point) -> Number<'a> {
        let position = self.value(lookup.position, point).reg();
        let found = lookup.updates.iter().fold(array.get(position), |found, update| {
            let own = self.assignment(update, point);
            own.value.select(own.happens & own.position.equals(position), found)
        });
        found.select(position.lt(array.length), found.like(0))
    }
}
