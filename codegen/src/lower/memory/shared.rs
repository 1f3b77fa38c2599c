//! Reading and writing a tensor in workgroup memory. Writes go in a [phase](Builder::phase).

use super::layout;
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::lane::{Array, Atomic, Builder, Moment, Reg, Space};
use crate::lower::collective::{Workgroup, from_shared, rebuild, to_shared};
use crate::lower::{Number, Tuple};
use crate::scalar::Scalar;
use crate::schedule::Shared;
use crate::tile::SharedLayout;

#[derive(Clone)]
pub struct SharedTensor<'a> {
    builder: &'a Builder,
    pub layout: SharedLayout,
    pub lanes: u32,
    /// A tuple of its types.
    like: Tuple<'a>,
    /// For each register of that, its array and where in it the register's cells begin.
    places: Vec<(Id<Array>, u32)>,
}

impl<'a> SharedTensor<'a> {
    /// Its contents are unspecified, and are lost when the block that is being built ends.
    pub fn new(builder: &'a Builder, shared: Shared) -> Self {
        let mut arrays: Vec<_> = shared
            .arrays()
            .map(|own| (builder.array(shared.name, Space::Shared { length: own.length }, own.element), 0_u32))
            .collect();
        let cells = shared.layout.cells();
        let place = |dtype: Dtype| {
            let own = arrays.iter_mut().find(|(array, _)| builder.element(*array).dtype == dtype);
            let (array, next) = own.expect("each register has an array");
            (*array, std::mem::replace(next, next.saturating_add(cells)))
        };
        let places = shared.registers().map(place).collect();
        let like = shared.fields.iter().map(|&field| Number::constant(builder, Scalar::from_bits(field, 0)));
        Self { builder, like: like.collect(), places, lanes: shared.lanes, layout: shared.layout }
    }

    /// The cell at a coordinate for each mode, or at one index for all.
    pub fn cell(&self, coordinates: &[Reg<'a>]) -> Reg<'a> {
        layout::swizzled(self.layout.swizzle, layout::at(&self.layout.layout, coordinates))
    }

    /// The tuple in each lane of `cell`. Where `mask` is false they are unspecified.
    pub fn get_lanes(&self, cell: Reg<'a>, mask: Reg<'a>, moment: Moment) -> Vec<Tuple<'a>> {
        let load = |&(array, start): &(_, u32)| self.builder.load_lanes(array, cell + start, mask, moment);
        let loaded: Vec<_> = self.places.iter().map(load).collect();
        let tuple = |lane: usize| {
            let registers = loaded.iter().zip(self.like.iter().flat_map(|field| field.registers()));
            rebuild(&self.like, registers.map(|(lanes, like)| from_shared(lanes[lane], like)))
        };
        (0..self.lanes as usize).map(tuple).collect()
    }

    pub fn set_lanes(&self, cell: Reg<'a>, tuples: &[Tuple<'a>]) {
        let registers = |tuple: &Tuple<'a>| tuple.iter().flat_map(|field| field.registers()).collect();
        let lanes: Vec<Vec<_>> = tuples.iter().map(registers).collect();
        for (register, &(array, start)) in self.places.iter().enumerate() {
            let values: Vec<_> = lanes.iter().map(|lane| to_shared(lane[register])).collect();
            self.builder.store(array, cell + start, &values);
        }
    }

    pub fn get_all(&self, cell: Reg<'a>) -> Vec<Tuple<'a>> {
        self.get_lanes(cell, self.builder.constant(true), Moment::Now)
    }

    pub fn get(&self, cell: Reg<'a>) -> Tuple<'a> {
        self.get_all(cell).swap_remove(0)
    }

    pub fn set(&self, cell: Reg<'a>, tuple: &Tuple<'a>) {
        self.set_lanes(cell, std::slice::from_ref(tuple));
    }

    /// Gives every lane of every cell this `tuple`, in a phase of its own.
    pub fn fill(&self, workgroup: &Workgroup<'a>, tuple: &Tuple<'a>) {
        let lanes = vec![tuple.clone(); self.lanes as usize];
        self.builder
            .phase(|| workgroup.share_out("cell", self.layout.cells(), |cell| self.set_lanes(cell, &lanes)));
    }
}

/// For a tensor of u32s.
impl<'a> SharedTensor<'a> {
    pub fn word(&self, cell: Reg<'a>) -> Reg<'a> {
        self.get(cell)[0].reg()
    }

    pub fn set_word(&self, cell: Reg<'a>, word: Reg<'a>) {
        self.set(cell, &vec![word.into()]);
    }

    pub fn clear(&self, workgroup: &Workgroup<'a>) {
        self.fill(workgroup, &self.like);
    }

    /// Gives the old word.
    pub fn update(&self, op: Atomic, cell: Reg<'a>, word: Reg<'a>) -> Reg<'a> {
        self.builder.atomic(op, self.places[0].0, cell, word)
    }

    /// The first word, in a form that shader compilers know to be uniform.
    pub fn uniform_word(&self) -> Reg<'a> {
        self.builder.uniform_load(self.places[0].0)
    }
}
