//! The three ways in which indices pick elements. A gather and its scatter share one.

use std::borrow::Cow;
use std::ops::Bound;

use cosize_layout::Layout;

use super::keys::{linearise_elements, linearise_tuples};
use super::reshape::{around, column, expect_shape, spliced, vector};
use crate::error::require;
use crate::index::narrow;
use crate::tensor::AnyTensor;
use crate::{Gpu, Indices, Result};

/// The operands of a gather or scatter, in a kernel's axes.
pub(super) struct Indexed<'a> {
    /// What is indexed: (outer, positions, inner).
    pub table: AnyTensor,
    /// Either (items), or (outer, items, inner).
    pub indices: Indices<'a>,
    /// A gather's output or a scatter's updates: (outer, items, inner).
    pub items: AnyTensor,
}

/// The operands as the user gave them.
pub(super) struct Operands<'a> {
    pub operation: &'static str,
    pub table: &'a AnyTensor,
    pub indices: Indices<'a>,
    pub items: &'a AnyTensor,
    /// The name of `items` in errors.
    pub items_name: &'static str,
}

impl Indexed<'_> {
    /// Whether each element has an index of its own, rather than each slice.
    pub fn is_elementwise(&self) -> bool {
        self.indices.tensor.layout.rank() > 1
    }

    /// The number of positions.
    pub fn extent(&self) -> usize {
        self.table.shape()[1]
    }

    /// The indices as (outer, items, inner).
    pub fn elementwise_indices(&self) -> Result<Indices<'_>> {
        if self.is_elementwise() {
            return Ok((&self.indices).into());
        }
        let upright =
            self.indices.tensor.with_modes(0, [self.indices.tensor.layout.mode(0)?, Layout::new(1, 0)?])?;
        Ok(Indices { distinct: false, ..self.indices.viewed(upright.broadcast(&self.items.shape())?) })
    }
}

impl<'a> Operands<'a> {
    fn expect_items(&self, shape: &[usize]) -> Result<()> {
        expect_shape(self.operation, self.items_name, self.items, shape)
    }

    /// The indices as a vector, which keeps their groups.
    fn index_vector(self) -> Result<Indices<'a>> {
        Ok(Indices { tensor: Cow::Owned(vector(&self.indices.tensor)?), ..self.indices })
    }

    /// Each index picks a whole slice on `axis`.
    pub fn slices(self, axis: usize) -> Result<Indexed<'a>> {
        self.table.extent(self.operation, axis)?;
        let shape = self.indices.tensor.shape();
        self.expect_items(&spliced(&self.table.shape(), axis..axis + 1, &shape))?;
        let [items, table] = around([(self.items, axis..axis + shape.len()), (self.table, axis..axis + 1)])?;
        Ok(Indexed { table, indices: self.index_vector()?, items })
    }

    /// Each index replaces its own coordinate on `axis`.
    pub fn elements(self, gpu: &Gpu, axis: usize) -> Result<Indexed<'a>> {
        self.table.extent(self.operation, axis)?;
        let (shape, table_shape) = (self.indices.tensor.shape(), self.table.shape());
        let others = || (0..table_shape.len()).filter(|&other| other != axis);
        require!(
            shape.len() == table_shape.len() && others().all(|other| shape[other] <= table_shape[other]),
            self.operation,
            "indices of shape {shape:?} must have the rank of shape {table_shape:?}, and no greater extent but on axis {axis}"
        );
        self.expect_items(&shape)?;
        let mut shortened = others().filter(|&other| shape[other] < table_shape[other]);
        let cut =
            |table: AnyTensor, other| table.slice(other, (Bound::Unbounded, Bound::Excluded(shape[other])));
        let Ok(table) = shortened.try_fold(self.table.clone(), cut) else {
            // The start of a nested mode need not be a layout, so the indices become positions in the whole table.
            let positions = narrow(self.operation, self.table.layout.size() as usize)?;
            let keys = linearise_elements(gpu, &self.indices, &table_shape, axis)?;
            let indices = Indices::settled(Cow::Owned(keys), positions);
            return Ok(Indexed { table: column(self.table)?, indices, items: column(self.items)? });
        };
        let [items, table, indices] =
            around([self.items, &table, &*self.indices.tensor].map(|tensor| (tensor, axis..axis + 1)))?;
        let indices = match others().all(|other| shape[other] == 1) {
            true => self.index_vector()?,
            false => self.indices.viewed(indices),
        };
        Ok(Indexed { table, indices, items })
    }

    /// Each tuple along the last axis of the indices picks a slice, within the first `batch` axes, which are shared.
    pub fn tuples(self, gpu: &Gpu, batch: usize) -> Result<Indexed<'a>> {
        let (shape, table_shape) = (self.indices.tensor.shape(), self.table.shape());
        let (&length, tuples) = shape.split_last().unwrap_or((&0, &[]));
        let indexed = batch.saturating_add(length);
        require!(
            length > 0 && indexed <= table_shape.len(),
            self.operation,
            "the last extent of indices of shape {shape:?} must be from 1 to the number of axes of shape \
             {table_shape:?} after its {batch} batch axes"
        );
        require!(
            tuples.get(..batch) == Some(&table_shape[..batch]),
            self.operation,
            "indices of shape {shape:?} must begin with the {batch} batch axes of shape {table_shape:?}"
        );
        self.expect_items(&spliced(&table_shape, 0..indexed, tuples))?;
        let [items, table] = around([(self.items, 0..tuples.len()), (self.table, 0..indexed)])?;
        if indexed == 1 {
            return Ok(Indexed { table, indices: self.index_vector()?, items });
        }
        let positions = narrow(self.operation, table.shape()[1])?;
        let keys = linearise_tuples(gpu, &self.indices, &table_shape[..indexed], batch)?;
        Ok(Indexed { table, indices: Indices::settled(Cow::Owned(keys), positions), items })
    }
}
