//! A scan in one pass, whose workgroups each have one tile and learn the rest from the [`Links`] of those before.
//!
//! The tiles of a row form groups, of one for each thread. A tile's link has its own total, except that the last of a
//! group has the total of the row so far. So what precedes a tile is one fixed tree of links, whoever finishes first.
//!
//! No workgroup depends on another's progress. One that gets no answer in time does the missing tile's work itself,
//! by the same instructions, and then comes back to its own.

use super::fold::Accumulator;
use super::{choose, rebuild};
use crate::lane::{Moment, Reg};
use crate::lower::walk::Walk;
use crate::lower::{Lowering, Point, Tuple};
use crate::tile::{Links, LoopSet, NO_INDEX, Scan};

/// The bits of a total in one word of its link. The bit above says that they are there.
const HALF: u32 = 16;

/// The links of the workgroup's row.
#[derive(Clone, Copy)]
struct Chain<'a> {
    links: Links,
    /// The workgroup that has the row's first tile.
    first: Reg<'a>,
}

impl<'a> Lowering<'a> {
    pub(super) fn scan_in_chain(&mut self, scan: &'a Scan, links: Links) {
        let (builder, span, group) = (self.builder, &scan.sequence.span, self.workgroup.threads);
        let (identity, length) = (self.identity(scan.monoid), self.spread(span.over).extent());
        let at = |tile: Reg<'a>| Walk::Tile { range: span.range, origin: tile * length };
        let own = self.coordinate(links.tile, Point(0));
        let (chain, points) =
            (Chain { links, first: self.number - own }, self.points(LoopSet::of(span.over)));

        let kept = |name| Accumulator::new(builder, name, &identity);
        let (before, prefixes) = (kept("before"), Vec::from_iter(points.iter().map(|_| kept("prefix"))));
        let (start, next) = (self.values(&scan.start, Point(0)), builder.variable("next", own));
        // It ends sooner: each attempt fills a link, or turns to an earlier one that is missing.
        builder.repeat_breakable("attempt", builder.constant(u32::MAX), |_| {
            let tile = builder.get(next).named("tile");
            let (is_last, mut total) = ((tile % group).equals(group - 1), Tuple::new());
            let within = self.walking(span.over, at(tile), |lowering| {
                let row = (&[Point(0)][..], LoopSet::default());
                lowering.scan_tile(scan, row, vec![identity.clone()], |lowering, totals| {
                    total.clone_from(&totals[0]);
                    lowering.set_link(chain, tile, !is_last, &total);
                })
            });
            prefixes.iter().zip(&within).for_each(|(kept, prefix)| kept.set(prefix));

            let (earlier, missing) = self.follow_links(scan, chain, tile, is_last | tile.equals(own), &start);
            let so_far = self.combiner(scan.monoid)(&earlier, &total);
            self.set_link(chain, tile, is_last & missing.equals(NO_INDEX), &so_far);
            before.set(&earlier);
            let missing = self.workgroup.uniform(missing).named("missing");
            let is_known = missing.equals(NO_INDEX);
            builder.break_if(is_known & tile.equals(own));
            builder.set(next, ((tile + 1) | (group - 1)).min(own).or_else(is_known, missing));
            builder.storage_barrier();
        });

        self.walking(span.over, at(own), |lowering| {
            for (&point, prefix) in points.iter().zip(&prefixes) {
                let whole = lowering.combiner(scan.monoid)(&before.get(), &prefix.get());
                lowering.define_tuple(&scan.results, point, whole);
            }
            lowering.block(&scan.body);
        });
    }

    fn set_link(&self, chain: Chain<'a>, tile: Reg<'a>, is_due: Reg<'a>, total: &Tuple<'a>) {
        let (builder, thread) = (self.builder, self.workgroup.thread);
        let words = total.iter().flat_map(|field| field.registers()).map(Reg::word);
        builder.when(is_due & thread.equals(0), || {
            for (half, number) in words.flat_map(|word| [word % (1 << HALF), word >> HALF]).zip(0_u32..) {
                let (array, at) = self.word_at(chain.links.words, [chain.first + tile, tile.like(number)]);
                builder.store(array, at, &[half | 1 << HALF]);
            }
        });
    }

    /// What precedes `tile`, if that `is_wanted`, and the first tile whose link it lacks, or [`NO_INDEX`].
    fn follow_links(
        &mut self,
        scan: &'a Scan,
        chain: Chain<'a>,
        tile: Reg<'a>,
        is_wanted: Reg<'a>,
        start: &Tuple<'a>,
    ) -> (Tuple<'a>, Reg<'a>) {
        let (thread, group, identity) =
            (self.workgroup.thread, self.workgroup.threads, self.identity(scan.monoid));
        let after = tile - tile % group + thread;
        let asks = is_wanted & after.le(tile) & after.differs(0);
        let (told, has_come) = self.await_link(chain, after - 1, asks, &identity);
        let mut own = choose(after.equals(0), start, &choose(has_come, &told, &identity));
        own.push((after - 1).or_else(asks & !has_come, NO_INDEX).into());

        let (combine, fields) = (self.combiner(scan.monoid), identity.len());
        let join = |a: &Tuple<'a>, b: &Tuple<'a>| {
            let mut both = combine(&a[..fields].to_vec(), &b[..fields].to_vec());
            both.push(a[fields].reg().min(b[fields].reg()).into());
            both
        };
        let mut all = self.workgroup.reduce(&self.workgroup.whole(), vec![own], true, &join).remove(0);
        let missing = all.remove(fields).reg();
        (all, missing)
    }

    /// The tuple, with the types of `like`, in the link of `tile`, and whether it has come in time.
    fn await_link(
        &self,
        chain: Chain<'a>,
        tile: Reg<'a>,
        asks: Reg<'a>,
        like: &Tuple<'a>,
    ) -> (Tuple<'a>, Reg<'a>) {
        let (builder, registers) = (self.builder, || like.iter().flat_map(|field| field.registers()));
        let halves = Vec::from_iter(
            registers().flat_map(|_| [0; 2]).map(|none| builder.variable("link", tile.like(none))),
        );
        let are_there =
            |halves: &[Reg<'a>]| halves[1..].iter().fold(halves[0], |all, &half| all & half).ge(1 << HALF);
        builder.repeat_breakable("look", tile.like(self.patience()).or_else(asks, 0), |_| {
            let found = Vec::from_iter((0..halves.len() as u32).map(|number| {
                let (array, at) = self.word_at(chain.links.words, [chain.first + tile, tile.like(number)]);
                builder.load_lanes(array, at, builder.constant(true), Moment::Now)[0]
            }));
            halves.iter().zip(&found).for_each(|(&half, &found)| builder.set(half, found));
            builder.break_if(are_there(&found));
        });
        let halves = Vec::from_iter(halves.into_iter().map(|half| builder.get(half)));
        let words = halves.chunks(2).map(|pair| (pair[0] % (1 << HALF)) | (pair[1] << HALF));
        (
            rebuild(like, words.zip(registers()).map(|(word, like)| word.read_as(like.dtype()))),
            are_there(&halves),
        )
    }
}
