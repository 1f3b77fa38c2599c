//! A sum of products on cooperative matrices.

use rustc_hash::FxHashMap;

use crate::arena::Id;
use crate::lane::{Array, At, Block, Element, Matrix, MatrixOp, MatrixRole, Moment, Reg, Space};
use crate::lower::memory::copy::{Sent, sent_at};
use crate::lower::{Lowering, Point, Tuple};
use crate::schedule::{MatrixOperand, MatrixProduct};
use crate::tile::{Loop, Sequence};

/// A thread's cells of an operand, each with its words.
type Cells<'a> = Vec<(Reg<'a>, Vec<Reg<'a>>)>;

/// One of a subgroup's matrices of totals.
struct Total {
    field: usize,
    /// Its first row and column, apart from what the subgroup's number adds.
    corner: [u32; 2],
    matrix: Id<Matrix>,
}

impl<'a> Lowering<'a> {
    pub(super) fn reduce_on_matrices(
        &mut self,
        product: &MatrixProduct<'a>,
        part: &'a Sequence,
        rows: &[Point],
    ) -> Vec<Tuple<'a>> {
        let (builder, side, over) = (self.builder, product.side, part.span.over);
        let corners @ [down, across] = &product.parts.each_ref().map(|own| {
            Vec::from_iter(
                own.origins.iter().flat_map(|&origin| (origin..origin + own.extent).step_by(side as usize)),
            )
        });
        let mut totals = Vec::new();
        for field in 0..product.operands.len() {
            for corner in down.iter().flat_map(|&row| across.iter().map(move |&column| [row, column])) {
                let matrix = builder.matrix(Matrix { role: MatrixRole::Total, side }, MatrixOp::Clear);
                totals.push(Total { field, corner, matrix });
            }
        }
        let guard = part.guard.filter(|_| !self.spec.edges[over.index()].single_tile);
        self.run_loop(&part.span, guard, true, |lowering| {
            let steps = Vec::from_iter((0..lowering.spread(over).extent()).step_by(side as usize));
            let (mut arrays, mut loaded) = (FxHashMap::default(), FxHashMap::default());
            let mut prefetches = lowering.stage(&part.body, |lowering, copy, sent| {
                let Some((axis, operand)) = product.operand(copy) else {
                    return lowering.hand_over(copy, &sent);
                };
                let (staged, cells) = (copy.results[0], lowering.lines(operand, over, &sent));
                // One that no turn of a loop changes is staged before it, and its matrices stay in registers.
                let home =
                    builder.depth_of(&Vec::from_iter(cells.iter().flat_map(|own| own.1.iter().copied())));
                let stays = home < builder.depth() && product.may_keep(axis, operand);
                builder.at_depth(if stays { home } else { builder.depth() }, || {
                    let array = *arrays.entry(staged).or_insert(lowering.write_lines(operand, &cells));
                    for &corner in corners[axis].iter().filter(|_| stays) {
                        for at in steps.iter().map(|&step| [corner, step]) {
                            loaded.insert(
                                (staged, at),
                                lowering.load_matrix(product, axis, operand, array, at),
                            );
                        }
                    }
                });
            });
            for step in steps {
                for &Total { field, corner, matrix: total } in &totals {
                    let [left, right] = [0, 1].map(|axis| {
                        let (operand, at) = (product.operands[field][axis], [corner[axis], step]);
                        let staged = operand.copy.results[0];
                        *loaded.entry((staged, at)).or_insert_with(|| {
                            lowering.load_matrix(product, axis, operand, arrays[&staged], at)
                        })
                    });
                    lowering.prefetch_in(over, &mut prefetches);
                    builder.on_matrices(MatrixOp::MultiplyAdd { total, left, right });
                }
            }
        });
        self.share_totals(product, &totals, rows)
    }

    /// What this thread has `sent` of an operand, with zeros past the edge of the loop `over`.
    fn lines(&mut self, operand: MatrixOperand<'a>, over: Id<Loop>, sent: &Sent<'a>) -> Cells<'a> {
        let (lanes, [along, across]) = (Element::HALVES.lanes, operand.dims);
        let first =
            self.thread_coordinate(across) * (operand.pitch / lanes) + self.thread_coordinate(along) / lanes;
        let mut cells = Vec::new();
        for &(point, _) in sent {
            let [within, line] =
                operand.dims.map(|dim| self.distribution().spread(dim).offset(self.slot(point, dim)));
            if !within.is_multiple_of(lanes) {
                continue;
            }
            let points = Vec::from_iter(self.neighbours(point, along, lanes));
            let words = points.as_chunks().0.iter().map(|pair: &[Point; 2]| {
                let [low, high] = pair.map(|own| sent_at(sent, own)[0].reg());
                let (word, [has_low, has_high]) =
                    (low | high << 16, pair.map(|own| self.is_inside(over, own)));
                match has_low == has_high {
                    true => word.or_else(has_low, 0),
                    false => {
                        word & word.like(u32::MAX).or_else(has_high, word.like(0xffff).or_else(has_low, 0))
                    }
                }
            });
            cells.push((
                first.named("staged") + (line * operand.pitch + within) / lanes,
                Vec::from_iter(words),
            ));
        }
        cells
    }

    fn write_lines(&self, operand: MatrixOperand<'a>, cells: &Cells<'a>) -> Id<Array> {
        let builder = self.builder;
        let array = builder.array("staged", Space::Shared { length: operand.cells() }, Element::HALVES);
        let write = || cells.iter().for_each(|(cell, words)| builder.store(array, *cell, words));
        builder.phase(|| builder.when(self.elected(self.dependencies.of(operand.copy.results[0])), write));
        array
    }

    /// The block of an operand that begins at this position on `axis` of the totals, and at this reduced step.
    fn load_matrix(
        &self,
        product: &MatrixProduct<'a>,
        axis: usize,
        operand: MatrixOperand<'a>,
        array: Id<Array>,
        [position, step]: [u32; 2],
    ) -> Id<Matrix> {
        let (lanes, is_along_steps) =
            (Element::HALVES.lanes, operand.dims[1] == self.kernel.loops[product.loops[axis]].dim);
        let [by_position, by_step] = if is_along_steps { [operand.pitch, 1] } else { [1, operand.pitch] };
        let subgroup =
            (self.workgroup.coordinate(&product.parts[axis].subgroups) * by_position / lanes).named("block");
        let first = At::from(subgroup + (position * by_position + step * by_step) / lanes).cell(array);
        let block =
            Block { first, pitch: operand.pitch / lanes, is_row_major: is_along_steps == (axis == 0) };
        let role = [MatrixRole::Left, MatrixRole::Right][axis];
        self.builder.matrix(Matrix { role, side: product.side }, |matrix| MatrixOp::Load(matrix, block))
    }

    /// Gives each thread its `rows` of the `totals`, a few patches at a time.
    fn share_totals(&self, product: &MatrixProduct<'a>, totals: &[Total], rows: &[Point]) -> Vec<Tuple<'a>> {
        let (builder, [down, across], pitch) = (self.builder, &product.parts, product.parts[1].extent);
        let ((element, length), extents) = (product.totals(), [down.extent, across.extent]);
        let (lanes, patch_cells) = (element.lanes, down.extent * pitch / element.lanes);
        let own = (self.workgroup.thread / product.subgroup * (product.round() * patch_cells)).named("patch");
        let lane = own
            + self.workgroup.coordinate(&down.lanes) * (pitch / lanes)
            + self.workgroup.coordinate(&across.lanes) / lanes;
        let patch_of = |corner: [u32; 2]| [0, 1].map(|axis| corner[axis] / extents[axis] * extents[axis]);
        let patches = Vec::from_iter(
            down.origins.iter().flat_map(|&row| across.origins.iter().map(move |&column| [row, column])),
        );
        let position = |row: Point| {
            product.loops.map(|over| self.spread(over).offset(self.slot(row, self.kernel.loops[over].dim)))
        };

        let mut received = vec![Vec::new(); rows.len()];
        for field in 0..product.operands.len() {
            for round in patches.chunks(product.round() as usize) {
                let array = builder.array("totals", Space::Shared { length }, element);
                let cell = |at @ [row, column]: [u32; 2]| {
                    let patch = round.iter().position(|&own| own == patch_of(at))? as u32;
                    Some(patch * patch_cells + (row % down.extent * pitch + column % across.extent) / lanes)
                };
                builder.phase(|| {
                    for total in totals.iter().filter(|total| total.field == field) {
                        let Some(cell) = cell(total.corner) else { continue };
                        let block = Block {
                            first: At::from(own + cell).cell(array),
                            pitch: pitch / lanes,
                            is_row_major: true,
                        };
                        builder.on_matrices(MatrixOp::Store(total.matrix, block));
                    }
                });
                let mut vectors = FxHashMap::<u32, Vec<Reg<'a>>>::default();
                for (tuple, at) in received.iter_mut().zip(rows.iter().map(|&row| position(row))) {
                    let Some(cell) = cell(at) else { continue };
                    let read = || {
                        builder.load_lanes(
                            array,
                            lane.named("held") + cell,
                            builder.constant(true),
                            Moment::Now,
                        )
                    };
                    tuple.push(vectors.entry(cell).or_insert_with(read)[(at[1] % lanes) as usize].into());
                }
            }
        }
        received
    }
}
