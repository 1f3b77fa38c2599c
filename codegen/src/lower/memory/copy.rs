//! Handing a tile's values to other threads, through shared memory.

use cosize_layout::Leaf;

use super::layout;
use super::prefetch::Prefetch;
use super::shared::SharedTensor;
use crate::arena::Id;
use crate::lane::Reg;
use crate::lower::collective::{from_shared, rebuild, to_shared};
use crate::lower::{Lowering, Point, Source, Tuple};
use crate::schedule::{Packing, Staging};
use crate::tile::{Dim, Loop, SharedCopy};

/// A copy's tile, in shared memory.
pub struct Staged<'a> {
    pub copy: &'a SharedCopy,
    staging: Staging,
    tensor: SharedTensor<'a>,
    /// A tuple of its types.
    like: Tuple<'a>,
}

/// What a thread has for a copy, at each of its points.
pub type Sent<'a> = Vec<(Point, Tuple<'a>)>;

impl<'a> Lowering<'a> {
    /// The cell that has what `copy` gives at `point`, which begins a vector.
    fn staged_cell(&self, copy: &SharedCopy, staging: &Staging, point: Point) -> Reg<'a> {
        let (tile, loops) = (&copy.schedule.tile, self.dependencies.of(copy.results[0]));
        let on_dims = |coordinate: &dyn Fn(Id<Dim>) -> Reg<'a>| -> Vec<_> {
            let varies = |dim| loops.iter().any(|over| self.kernel.loops[over].dim == dim);
            tile.iter()
                .map(|&(dim, _)| if varies(dim) { coordinate(dim) } else { self.builder.constant(0) })
                .collect()
        };
        let thread = on_dims(&|dim| self.thread_coordinate(dim));
        let own = on_dims(&|dim| {
            self.builder.constant(self.distribution().spread(dim).offset(self.slot(point, dim)))
        });
        let lanes = if let Packing::Neighbours(_, lanes) = staging.packing { lanes } else { 1 };
        let (via, leaves) = (&staging.layout, staging.layout.layout.leaves());
        // With a stride for each dim, a thread's cells are constants apart.
        if via.swizzle.0 == 0 && leaves.iter().map(|leaf| leaf.extent).eq(tile.iter().map(|own| own.1.into()))
        {
            let cell = |coordinates: &[Reg<'a>]| {
                let terms = coordinates.iter().zip(leaves).map(|(&own, leaf)| own * leaf.stride as u32);
                terms.fold(self.builder.constant(0), |sum, term| sum + term) / lanes
            };
            return cell(&thread).named("staged") + cell(&own);
        }
        let index = |coordinates: &[Reg<'a>]| {
            let digits = tile.iter().zip(coordinates).rev();
            digits.fold(self.builder.constant(0), |index, (&(_, extent), &own)| index * extent + own)
        };
        let cell = |index| layout::swizzled(via.swizzle, layout::at(&via.layout, &[index])) / lanes;
        // In powers of two, the thread and the value own different bits, and every step is linear in xor.
        let is_power = |leaf: &Leaf| {
            leaf.extent == 1 || (leaf.extent.count_ones() == 1 && leaf.stride.count_ones() == 1)
        };
        if leaves.iter().all(is_power) {
            let [first, step] = [cell(index(&thread)).named("staged"), cell(index(&own))];
            // A device adds a constant to an address for nothing.
            if via.swizzle.0 == 0 { first + step } else { first ^ step }
        } else {
            cell(index(&thread) + index(&own))
        }
    }

    /// The `count` points along `dim` whose aligned vector `point` is in.
    pub fn neighbours(&self, point: Point, dim: Id<Dim>, count: u32) -> impl Iterator<Item = Point> + use<> {
        let place = self.place(dim);
        let first = point.0 - self.slot(point, dim) % count * place;
        (0..count).map(move |lane| Point(first + lane * place))
    }

    /// The points that share an access with `point`.
    fn packed_with(&self, staging: &Staging, point: Point) -> Vec<Point> {
        match staging.packing {
            Packing::Neighbours(dim, lanes) => self.neighbours(point, dim, lanes).collect(),
            _ => vec![point],
        }
    }

    /// The steps of `over` that one access to the results of `copy` gives.
    pub fn neighbours_read(&self, copy: &SharedCopy, over: Id<Loop>) -> u32 {
        match Staging::of(self.kernel, copy, self.distributions).packing {
            Packing::Neighbours(dim, lanes) if dim == self.kernel.loops[over].dim => lanes,
            _ => 1,
        }
    }

    /// Puts `sent` in a new tensor.
    fn write_copy(&self, copy: &SharedCopy, staging: &Staging, sent: &Sent<'a>) -> SharedTensor<'a> {
        let (builder, loops) = (self.builder, self.dependencies.of(copy.results[0]));
        let fields: Vec<_> = sent[0].1.iter().map(|field| field.dtype).collect();
        let tensor = SharedTensor::new(builder, staging.tensor(&fields));
        let vectors = sent.iter().filter_map(|(point, tuple)| {
            let points = Some(self.packed_with(staging, *point)).filter(|points| points[0] == *point)?;
            let lanes: Vec<_> = match staging.packing {
                Packing::Tuple(_) => tuple
                    .iter()
                    .flat_map(|field| field.registers())
                    .map(|own| vec![to_shared(own).into()])
                    .collect(),
                _ => points.iter().map(|&own| sent_at(sent, own).clone()).collect(),
            };
            Some((self.staged_cell(copy, staging, *point), lanes))
        });
        let vectors: Vec<_> = vectors.collect();
        let write = || vectors.iter().for_each(|(cell, lanes)| tensor.set_lanes(*cell, lanes));
        builder.phase(|| builder.when(self.elected(loops), write));
        tensor
    }

    /// What the access that has `point` gives, at each of its points.
    pub fn read_copy(&self, Staged { copy, staging, tensor, like }: &Staged<'a>, point: Point) -> Sent<'a> {
        let points = self.packed_with(staging, point);
        let lanes = tensor.get_all(self.staged_cell(copy, staging, points[0]));
        if let Packing::Tuple(_) = staging.packing {
            let registers = lanes.iter().zip(like.iter().flat_map(|field| field.registers()));
            return vec![(
                point,
                rebuild(like, registers.map(|(word, like)| from_shared(word[0].reg(), like))),
            )];
        }
        points.into_iter().zip(lanes).collect()
    }

    /// Computes this thread's part of `copy`.
    pub fn sent(&mut self, copy: &'a SharedCopy) -> (Sent<'a>, Option<Prefetch<'a>>) {
        let (prefetch, points) = (self.receive(copy), self.points(self.dependencies.of(copy.results[0])));
        self.prepare(copy.values.iter().copied());
        let sent = points.into_iter().map(|point| (point, self.values(&copy.values, point))).collect();
        self.arrived.clear();
        self.builder.at_line(copy.location.line);
        (sent, prefetch)
    }

    pub fn copy(&mut self, copy: &'a SharedCopy) {
        let (sent, prefetch) = self.sent(copy);
        self.hand_over(copy, &sent);
        self.prefetch(prefetch);
    }

    /// Where a thread reads more than it sent, the results stay in shared memory until they are used. Otherwise they
    /// are read at once, and so can pass through the same memory one register after another.
    pub fn hand_over(&mut self, copy: &'a SharedCopy, sent: &Sent<'a>) {
        let (staging, like) = (Staging::of(self.kernel, copy, self.distributions), sent[0].1.clone());
        if staging.is_reused() {
            let tensor = self.write_copy(copy, &staging, sent);
            let staged = Box::new(Staged { copy, staging, tensor, like });
            return self.leave_in_shared(&copy.results, Source::Copy(staged));
        }

        let (loops, mut received) = (self.dependencies.of(copy.results[0]), Vec::new());
        for &reader in &staging.readers {
            let points = self.under(reader, |lowering| lowering.points(loops));
            received.extend(points.into_iter().map(|point| (reader, point, Vec::new())));
        }
        let registers = |tuple: &Tuple<'a>| Vec::from_iter(tuple.iter().flat_map(|field| field.registers()));
        for register in 0..registers(&like).len() {
            let column =
                sent.iter().map(|(point, own)| (*point, vec![registers(own)[register].into()])).collect();
            let tensor = self.write_copy(copy, &staging, &column);
            for (reader, point, registers) in &mut received {
                let cell = self.under(*reader, |lowering| lowering.staged_cell(copy, &staging, *point));
                registers.push(tensor.get(cell)[0].reg());
            }
        }
        for (reader, point, registers) in received {
            let tuple = rebuild(&like, registers.into_iter());
            self.under(reader, |lowering| lowering.define_tuple(&copy.results, point, tuple));
        }
    }
}

pub fn sent_at<'s, 'a>(sent: &'s Sent<'a>, point: Point) -> &'s Tuple<'a> {
    &sent.iter().find(|(own, _)| *own == point).expect("a thread holds whole vectors").1
}
