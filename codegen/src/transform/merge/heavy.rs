//! Sharing out items that are sorted by bucket.
//!
//! The items are marked in the middle of even steps. A bucket of over two steps is *heavy*, and each mark inside it
//! takes an equal part of it. Any other bucket is one part.

use crate::arena::Id;
use crate::call::Call;
use crate::dtype::Dtype;
use crate::scalar::Binary;
use crate::tile::*;

/// The sorted items.
#[derive(Clone, Copy)]
pub struct Sorted {
    /// Keys, each with its position as the high word. With one bucket nothing is sorted, and it has only the keys.
    pub entries: Id<Param>,
    /// Where each bucket begins, and the last one ends, if there are several.
    pub offsets: Option<Id<Param>>,
    pub items: Id<Axis>,
    pub step: Id<Axis>,
    pub row_bits: u32,
}

/// A bucket's share of the sorted items.
struct Extent {
    bounds: [Id<Value>; 2],
    /// Its first mark, and the one after its last.
    marks: [Id<Value>; 2],
    is_heavy: Id<Value>,
}

impl Sorted {
    /// How many marks there are: none, if no bucket can be heavy.
    pub fn marks(self, call: &Call) -> u32 {
        let (items, step) = (call.extent(self.items), call.extent(self.step));
        if items > 2 * step { (items + (step - 1) / 2) / step } else { 0 }
    }

    /// The key at `place`, and the item that has it.
    pub fn entry(self, kernel: &mut Kernel, place: Id<Value>) -> (Id<Value>, Id<Value>) {
        let entry = kernel.load(Access::quiet(self.entries, [place]));
        if self.offsets.is_none() {
            return (entry, place);
        }
        let item = kernel.with(entry, Binary::Shr, 32);
        [entry, item].map(|word| kernel.convert(word, Dtype::U32)).into()
    }

    /// The bucket that `mark` lies in. Among the items without a target, it is past the last.
    fn bucket_at(self, kernel: &mut Kernel, mark: Id<Value>) -> Id<Value> {
        if self.offsets.is_none() {
            return kernel.literal(0);
        }
        let step = kernel.extent_of(self.step);
        let (before, half) = (kernel.binary(Binary::Mul, mark, step), kernel.with(step, Binary::Div, 2));
        let place = kernel.binary(Binary::Add, before, half);
        let key = self.entry(kernel, place).0;
        kernel.with(key, Binary::Shr, self.row_bits)
    }

    /// A bucket that is past the last is empty.
    fn extent(self, kernel: &mut Kernel, bucket: Id<Value>) -> Extent {
        let bounds = match self.offsets {
            Some(offsets) => kernel.segment_bounds(offsets, bucket),
            None => [kernel.literal(0), kernel.extent_of(self.items)],
        };
        let step = kernel.extent_of(self.step);
        let (length, most) =
            (kernel.binary(Binary::Sub, bounds[1], bounds[0]), kernel.with(step, Binary::Mul, 2));
        let less = kernel.with(step, Binary::Sub, 1);
        let after_mark = kernel.with(less, Binary::Div, 2);
        let marks_before = |bound| {
            let shifted = kernel.binary(Binary::Add, bound, after_mark);
            kernel.binary(Binary::Div, shifted, step)
        };
        Extent { bounds, marks: bounds.map(marks_before), is_heavy: kernel.binary(Binary::Lt, most, length) }
    }

    /// What workgroup `number` has: its bucket, whether it has it alone, and its items. The marks come first.
    pub fn part(
        self,
        kernel: &mut Kernel,
        number: Id<Value>,
        marks: Id<Axis>,
    ) -> (Id<Value>, Id<Value>, Range) {
        let marks = kernel.extent_of(marks);
        let (is_own, own) =
            (kernel.binary(Binary::Le, marks, number), kernel.binary(Binary::Sub, number, marks));
        let marked = self.bucket_at(kernel, number);
        let bucket = kernel.select(is_own, own, marked);
        let Extent { bounds: [start, end], marks: [first, after], is_heavy } = self.extent(kernel, bucket);

        let [length, parts, rank] =
            [(end, start), (after, first), (number, first)].map(|(a, b)| kernel.binary(Binary::Sub, a, b));
        let share = kernel.div_ceil(length, parts);
        let before = kernel.binary(Binary::Mul, rank, share);
        let part_start = kernel.binary(Binary::Add, start, before);
        let part_end = kernel.binary(Binary::Add, part_start, share);
        let part_end = kernel.binary(Binary::Min, part_end, end);
        let [start, end] =
            [(start, part_start), (end, part_end)].map(|(own, part)| kernel.select(is_own, own, part));
        let has_work = kernel.binary(Binary::Ne, is_own, is_heavy);
        (bucket, is_own, Range::Between { start, end: kernel.select(has_work, end, start), typical: 1 })
    }

    /// The bucket that candidate `number` stands for, whether it is to add up that bucket's tables, and their marks.
    /// Candidates are the buckets, or if those are more, the even marks: each heavy bucket has a first of them.
    pub fn heavy_bucket(
        self,
        kernel: &mut Kernel,
        number: Id<Value>,
        is_by_bucket: bool,
    ) -> (Id<Value>, Id<Value>, [Id<Value>; 2]) {
        let mark = kernel.with(number, Binary::Mul, 2);
        let bucket = if is_by_bucket { number } else { self.bucket_at(kernel, mark) };
        let Extent { marks, mut is_heavy, .. } = self.extent(kernel, bucket);
        if !is_by_bucket {
            let rank = kernel.binary(Binary::Sub, mark, marks[0]);
            let is_first = kernel.with(rank, Binary::Lt, 2);
            is_heavy = kernel.binary(Binary::And, is_heavy, is_first);
        }
        (bucket, is_heavy, marks)
    }
}
