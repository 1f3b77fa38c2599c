//! Sharing out items that are sorted by bucket.
//!
//! The items are marked in the middle of even steps. A bucket of over two steps is *heavy*, and each mark inside it
//! takes an equal part of it. Any other bucket is one part.

use crate::arena::Id;
use crate::call::Call;
use crate::dtype::Dtype;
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
struct Extent<'b> {
    bounds: [Expr<'b>; 2],
    /// Its first mark, and the one after its last.
    marks: [Expr<'b>; 2],
    is_heavy: Expr<'b>,
}

impl Sorted {
    /// How many marks there are: none, if no bucket can be heavy.
    pub fn marks(self, call: &Call) -> u32 {
        let (items, step) = (call.extent(self.items), call.extent(self.step));
        if items > 2 * step { (items + (step - 1) / 2) / step } else { 0 }
    }

    /// The key at `place`, and the item that has it.
    pub fn entry<'b>(self, build: &'b Builder, place: Expr<'b>) -> [Expr<'b>; 2] {
        let entry = build.element(self.entries, place);
        if self.offsets.is_none() {
            [entry, place]
        } else {
            [entry, entry >> 32].map(|word| word.cast(Dtype::U32))
        }
    }

    /// The bucket that `mark` lies in. Among the items without a target, it is past the last.
    fn bucket_at<'b>(self, build: &'b Builder, mark: Expr<'b>) -> Expr<'b> {
        if self.offsets.is_none() {
            return build.value(0);
        }
        let step = build.extent(self.step);
        self.entry(build, mark * step + step / 2)[0] >> self.row_bits
    }

    /// A bucket that is past the last is empty.
    fn extent<'b>(self, build: &'b Builder, bucket: Expr<'b>) -> Extent<'b> {
        let bounds = match self.offsets {
            Some(offsets) => [bucket, bucket + 1].map(|position| build.element(offsets, position)),
            None => [build.value(0), build.extent(self.items)],
        };
        let step = build.extent(self.step);
        let after_mark = (step - 1) / 2;
        let marks = bounds.map(|bound| (bound + after_mark) / step);
        Extent { bounds, marks, is_heavy: (step * 2).lt(bounds[1] - bounds[0]) }
    }

    /// What workgroup `number` has: its bucket, whether it has it alone, and its items. The marks come first.
    pub fn part(self, build: &Builder, number: Id<Value>, marks: Id<Axis>) -> (Id<Value>, Id<Value>, Range) {
        let (number, marks) = (build.value(number), build.extent(marks));
        let is_own = marks.le(number);
        let bucket = is_own.select(number - marks, self.bucket_at(build, number));
        let Extent { bounds: [start, end], marks: [first, after], is_heavy } = self.extent(build, bucket);

        let share = (end - start).div_ceil(after - first);
        let part_start = start + (number - first) * share;
        let (start, end) =
            (is_own.select(start, part_start), is_own.select(end, (part_start + share).min(end)));
        let has_work = is_own.differs(is_heavy);
        (
            bucket.id,
            is_own.id,
            Range::Between { start: start.id, end: has_work.select(end, start).id, typical: 1 },
        )
    }

    /// The bucket that candidate `number` stands for, whether it is to add up that bucket's tables, and their marks.
    /// Candidates are the buckets, or if those are more, the even marks: each heavy bucket has a first of them.
    pub fn heavy_bucket(
        self,
        build: &Builder,
        number: Id<Value>,
        is_by_bucket: bool,
    ) -> (Id<Value>, Id<Value>, [Id<Value>; 2]) {
        let number = build.value(number);
        let mark = number * 2;
        let bucket = if is_by_bucket { number } else { self.bucket_at(build, mark) };
        let Extent { marks, is_heavy, .. } = self.extent(build, bucket);
        let applies = if is_by_bucket { is_heavy } else { is_heavy & (mark - marks[0]).lt(2) };
        (bucket.id, applies.id, marks.map(|mark| mark.id))
    }
}
