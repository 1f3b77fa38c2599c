//! Handing a tile's values to other threads, through shared memory.

use cosize_layout::Leaf;

use super::shared::SharedTensor;
use crate::arena::Id;
use crate::lane::Reg;
use crate::lower::collective::rebuild;
use crate::lower::{Lowering, Point, Source, Tuple};
use crate::schedule::{Shared, Staging};
use crate::tile::{Dim, SharedCopy};

impl<'a> Lowering<'a> {
    /// The cell of `tensor` that has what `copy` gives at `point`.
    fn staged(&self, copy: &SharedCopy, tensor: &SharedTensor<'a>, point: Point) -> Reg<'a> {
        let (tile, loops) = (&copy.schedule.tile, self.dependencies.of(copy.results[0]));
        let index = |coordinate: &dyn Fn(Id<Dim>) -> Reg<'a>| {
            tile.iter().rev().fold(self.builder.constant(0), |index, &(dim, extent)| {
                let varies = loops.iter().any(|over| self.kernel.loops[over].dim == dim);
                if varies { index * extent + coordinate(dim) } else { index * extent }
            })
        };
        let thread = index(&|dim| self.thread_coordinate(dim));
        let own = index(&|dim| {
            self.builder.constant(self.distribution().spread(dim).offset(self.slot(point, dim)))
        });
        // In powers of two, the thread and the value own different bits, and every step is linear in xor.
        let is_power = |leaf: &Leaf| {
            leaf.extent == 1 || (leaf.extent.count_ones() == 1 && leaf.stride.count_ones() == 1)
        };
        if tensor.layout.layout.leaves().iter().all(is_power) {
            tensor.cell(&[thread]).named("staged") ^ tensor.cell(&[own])
        } else {
            tensor.cell(&[thread + own])
        }
    }

    /// Puts `sent`, a tuple for each of the thread's points, in a new tensor.
    fn write_copy(&self, copy: &SharedCopy, staging: &Staging, sent: &[Tuple<'a>]) -> SharedTensor<'a> {
        let (builder, loops) = (self.builder, self.dependencies.of(copy.results[0]));
        let fields: Vec<_> = sent[0].iter().map(|field| field.dtype).collect();
        let tensor = SharedTensor::new(builder, Shared::new("staged", staging.layout.clone(), &fields));
        let cells: Vec<_> =
            self.points(loops).into_iter().map(|point| self.staged(copy, &tensor, point)).collect();
        let write = || cells.iter().zip(sent).for_each(|(&cell, tuple)| tensor.set(cell, tuple));
        builder.phase(|| builder.when(self.elected(loops), write));
        tensor
    }

    pub fn read_copy(&self, copy: &SharedCopy, tensor: &SharedTensor<'a>, point: Point) -> Tuple<'a> {
        tensor.get(self.staged(copy, tensor, point))
    }

    /// Where a thread reads more than it sent, the results stay in shared memory until they are used. Otherwise they
    /// are read at once, and so can pass through the same memory one register after another.
    pub fn copy(&mut self, copy: &'a SharedCopy) {
        let staging = Staging::of(self.kernel, copy, self.distributions);
        let loops = self.dependencies.of(copy.results[0]);
        self.prepare(copy.values.iter().copied());
        let sent: Vec<_> =
            self.points(loops).into_iter().map(|point| self.values(&copy.values, point)).collect();
        self.builder.at_line(copy.location.line);

        let points_of = |&reader: &usize| self.under(reader, |lowering| lowering.points(loops));
        let points: Vec<_> = staging.readers.iter().map(points_of).collect();
        if points.iter().map(Vec::len).sum::<usize>() > sent.len() {
            let tensor = self.write_copy(copy, &staging, &sent);
            return self.leave_in_shared(&copy.results, Source::Copy(copy, tensor));
        }

        let registers = |tuple: &Tuple<'a>| tuple.iter().flat_map(|field| field.registers()).collect();
        let registers: Vec<Vec<_>> = sent.iter().map(registers).collect();
        let wanted = staging.readers.iter().zip(points);
        let wanted =
            wanted.flat_map(|(&reader, points)| points.into_iter().map(move |point| (reader, point)));
        let mut received: Vec<_> = wanted.map(|wanted| (wanted, Vec::new())).collect();
        for register in 0..registers[0].len() {
            let column: Vec<_> = registers.iter().map(|own| vec![own[register].into()]).collect();
            let tensor = self.write_copy(copy, &staging, &column);
            for ((reader, point), registers) in &mut received {
                registers
                    .push(self.under(*reader, |lowering| lowering.read_copy(copy, &tensor, *point))[0].reg());
            }
        }
        for ((reader, point), registers) in received {
            let tuple = rebuild(&sent[0], registers.into_iter());
            self.under(reader, |lowering| lowering.define_tuple(&copy.results, point, tuple));
        }
    }
}
