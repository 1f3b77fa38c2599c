//! The operands of a call, read as the types that the algebra takes.

use alloc::vec::Vec;

use super::Value;
use crate::{Access, ComposedLayout, IntTuple, Layout, LayoutError, Result};

pub(super) struct Operands<'a>(pub(super) &'a [Value]);

impl Operands<'_> {
    /// The parser has checked the number of operands.
    pub(super) fn get<T: TryFrom<Value, Error = LayoutError>>(&self, position: usize) -> Result<T> {
        self.0[position].clone().try_into().map_err(|error| at(position, error))
    }

    pub(super) fn get_or<T: TryFrom<Value, Error = LayoutError>>(
        &self,
        position: usize,
        default: T,
    ) -> Result<T> {
        if position < self.0.len() { self.get(position) } else { Ok(default) }
    }

    pub(super) fn all<T: TryFrom<Value, Error = LayoutError>>(&self) -> Result<Vec<T>> {
        (0..self.0.len()).map(|position| self.get(position)).collect()
    }

    pub(super) fn layout(&self, position: usize) -> Result<Layout> {
        self.get(position)
    }

    /// A layout with the shape of the first operand, whatever kind of layout that is.
    pub(super) fn domain(&self) -> Result<Layout> {
        match &self.0[0] {
            Value::Coords(coords) => Ok(coords.axes()[0].layout.clone()),
            _ => self.get(0).map(|whole: ComposedLayout| whole.inner().layout.clone()),
        }
    }

    /// The numbers from `position` on, whether they come one by one or in a tuple.
    pub(super) fn numbers(&self, position: usize) -> Result<Vec<i64>> {
        let tuples =
            (position..self.0.len()).map(|position| self.get(position)).collect::<Result<Vec<IntTuple>>>()?;
        Ok(tuples.iter().flat_map(IntTuple::values).copied().collect())
    }

    /// The numbers from `position` on, as positions of modes.
    pub(super) fn modes(&self, position: usize) -> Result<Vec<usize>> {
        self.numbers(position)?.into_iter().map(mode_number).collect()
    }

    /// One shape, or its modes one by one.
    pub(super) fn shape(&self) -> Result<IntTuple> {
        if self.0.len() == 1 { self.get(0) } else { self.all::<IntTuple>().map(IntTuple::from_iter) }
    }

    /// `element_bytes, vector, lanes` from `position` on. Each may be left out.
    pub(super) fn access(&self, position: usize) -> Result<Access> {
        let access = Access::new(self.get_or(position, 4)?);
        Ok(access
            .with_vector(self.get_or(position + 1, access.vector)?)
            .with_lanes(self.get_or(position + 2, access.lanes)?))
    }
}

pub(super) fn mode_number(mode: i64) -> Result<usize> {
    mode.try_into().map_err(|_| LayoutError::invalid("a mode's number", mode, "at least 0"))
}

/// Says which operand a conversion failed on.
pub(super) fn at(operand: usize, mut error: LayoutError) -> LayoutError {
    if let LayoutError::WrongOperand { position, .. } = &mut error {
        *position = operand;
    }
    error
}
