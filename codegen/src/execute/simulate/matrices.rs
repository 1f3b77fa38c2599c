//! Cooperative matrices.

use super::Hazard;
use super::HazardKind;
use super::content::Content;
use super::workgroup::{Spot, Workgroup};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::lane::{Array, Block, Element, Matrix, MatrixOp, Space};
use crate::scalar::{Binary, Scalar};

impl Workgroup<'_> {
    pub(super) fn on_matrices(&mut self, op: MatrixOp, active: &[u32]) -> Result<(), Hazard> {
        self.all_together(active)?;
        (0..self.program.threads / self.subgroup_size).try_for_each(|subgroup| self.in_subgroup(op, subgroup))
    }

    fn in_subgroup(&mut self, op: MatrixOp, subgroup: u32) -> Result<(), Hazard> {
        // No thread knows which elements it moves, so these accesses race with those of every thread.
        let actor = self.program.threads + subgroup;
        let (matrix, contents) = match op {
            MatrixOp::Clear(matrix) => (
                matrix,
                vec![
                    Scalar::from_bits(Dtype::F32, 0).into();
                    self.program.matrices[matrix].side.pow(2) as usize
                ],
            ),
            MatrixOp::Load(matrix, block) => {
                let halves = self.elements(matrix, block, subgroup)?.into_iter().map(|(spot, lane)| {
                    let word = self.read(spot, lane / 2, actor)?;
                    Ok(word
                        .binary(Binary::Shr, Scalar::from(lane % 2 * 16).into())
                        .bitcast(Dtype::F16)
                        .cast(Dtype::F32))
                });
                (matrix, halves.collect::<Result<_, _>>()?)
            }
            MatrixOp::MultiplyAdd { total, left, right } => {
                let side = self.program.matrices[total].side as usize;
                let [old, left, right] = [total, left, right].map(|own| &self.matrices[&(own, subgroup)]);
                let add = |(at, &old): (usize, &Content)| {
                    let products = (0..side)
                        .map(|k| left[at / side * side + k].binary(Binary::Mul, right[k * side + at % side]));
                    products.fold(old, |sum, product| sum.binary(Binary::Add, product))
                };
                (total, old.iter().enumerate().map(add).collect())
            }
            MatrixOp::Store(matrix, block) => {
                let contents = self.matrices[&(matrix, subgroup)].clone();
                let mut elements = self.elements(matrix, block, subgroup)?.into_iter().zip(contents);
                return elements
                    .try_for_each(|((spot, lane), content)| self.write(spot, lane, actor, content));
            }
        };
        self.matrices.insert((matrix, subgroup), contents);
        Ok(())
    }

    /// The cell and the lane of each element, row by row.
    fn elements(&self, matrix: Id<Matrix>, block: Block, subgroup: u32) -> Result<Vec<(Spot, u32)>, Hazard> {
        let (side, leader) = (self.program.matrices[matrix].side, subgroup * self.subgroup_size);
        let (first, element) =
            (self.spot(block.first, leader)?, self.program.arrays[block.first.array].element);
        for thread in leader..leader + self.subgroup_size {
            if self.spot(block.first, thread)?.index != first.index {
                return Err(self.hazard(thread, HazardKind::Divergent));
            }
        }
        let Element { lanes, .. } = element;
        assert!(
            [first.index, block.pitch].iter().all(|cells| (cells * element.bytes()).is_multiple_of(16)),
            "the lines of a matrix begin at multiples of 16 bytes"
        );
        let is_whole = |own: &Array| !matches!(own.space, Space::Shared { length } if !(length * own.element.bytes()).is_multiple_of(16));
        assert!(
            self.program.arrays.iter().all(|(_, own)| is_whole(own)),
            "no array puts the next off a multiple of 16 bytes"
        );
        let place = |at: u32| {
            let (line, along) =
                if block.is_row_major { (at / side, at % side) } else { (at % side, at / side) };
            (Spot { index: first.index + line * block.pitch + along / lanes, ..first }, along % lanes)
        };
        Ok((0..side * side).map(place).collect())
    }
}
