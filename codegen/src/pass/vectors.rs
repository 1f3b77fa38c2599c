//! Whether a tensor can be moved in vectors of some width, and where in them each access lies.
//!
//! A thread's address is a part that differs between threads, plus a constant for each of its accesses and slots. Where
//! the first part has one phase, the constants decide which accesses share a vector.

use num_integer::Integer;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Placement;
use crate::arena::Id;
use crate::call::Call;
use crate::schedule::Distribution;
use crate::tile::*;

/// An access that is made under this fraction as often as the commonest may take a whole vector for one element.
const RARE: u64 = 8;

/// The accesses of one version of a pass.
pub struct Accesses<'a> {
    call: &'a Call,
    pub uses: Vec<Use<'a>>,
    dependencies: Dependencies,
    distributions: &'a [Distribution],
    /// The loops that hardly ever run.
    seldom: LoopSet,
}

/// What accesses must have in common to share a vector.
#[derive(PartialEq)]
struct Family {
    is_store: bool,
    schedule: usize,
    /// By mode, all but the constant.
    terms: Vec<Vec<Term>>,
}

/// The lanes in use of each vector that a thread touches.
#[derive(Default)]
struct Coverage {
    families: Vec<Family>,
    lanes: FxHashMap<(usize, SmallVec<[i64; 4]>), u32>,
}

impl<'a> Accesses<'a> {
    pub fn new(call: &'a Call, distributions: &'a [Distribution]) -> Self {
        let seldom = call
            .all_spans()
            .into_iter()
            .filter(|span| matches!(span.range, Range::Data { typical: Some(0), .. }));
        let (uses, dependencies) = (call.kernel.uses(), Dependencies::new(&call.kernel));
        Self { call, uses, dependencies, distributions, seldom: seldom.map(|span| span.over).collect() }
    }

    /// The accesses to `param` that do not run along a vector by a loop's own coordinate, and whether vectors of `width`
    /// pay. `None` if they cannot be had: where the buffer `is_written`, every vector must be one thread's alone.
    pub fn place(&self, param: Id<Param>, width: u32, is_written: bool) -> Option<(Vec<Placement>, bool)> {
        let (call, uses) = (self.call, || self.uses.iter().filter(|usage| usage.access.param == param));
        let steps = |usage: &Use<'_>| match usage.loops.common(self.seldom).is_empty() {
            true => call.steps(&usage.loops.iter().collect::<Vec<_>>()),
            false => 0,
        };
        let (mut placements, mut coverage) = (Vec::<Placement>::new(), Coverage::default());
        let (mut has_plain, mut pays) = (false, true);
        for usage in uses() {
            let distribution = &self.distributions[usage.schedule];
            let spread = |over: Id<Loop>| distribution.spread(call.kernel.loops[over].dim);
            let plain = call.plain_vector(usage, &self.dependencies);
            if plain.is_some_and(|(over, widest)| width <= widest && spread(over).run().is_multiple_of(width))
            {
                has_plain = true;
                continue;
            }
            let granule = |over| match spread(over) {
                _ if !call.is_aligned(over) => 1,
                own if own.threads() == 1 && call.loop_extent(over) <= own.extent().into() => 0,
                own => own.run(),
            };
            let phase = call.phase(usage.access, width, granule);
            // One list of placements serves every schedule.
            if (is_written && (phase.is_none() || self.ends_inside_vector(usage, width)))
                || uses().any(|other| {
                    other.schedule != usage.schedule
                        && (is_written || other.access.subscripts == usage.access.subscripts)
                })
            {
                return None;
            }
            let is_rare = uses().any(|other| steps(other) / RARE >= steps(usage));
            match phase {
                Some(phase) if is_written || !is_rare => {
                    self.cover(usage, distribution, width, phase, &mut coverage)
                }
                _ => pays &= is_rare,
            }
            let placement = Placement { subscripts: usage.access.subscripts.clone(), phase };
            if !placements.contains(&placement) {
                placements.push(placement);
            }
        }
        let vectors = coverage.lanes.len() as u32;
        let used: u32 = coverage.lanes.values().map(|lanes| lanes.count_ones()).sum();
        pays &= used >= vectors * (width / 2).max(2) || (has_plain && vectors <= 2 * used);
        (!is_written || used == vectors * width).then_some((placements, pays))
    }

    /// Whether the edge of a loop may leave a part of a vector to other steps.
    fn ends_inside_vector(&self, usage: &Use<'_>, width: u32) -> bool {
        self.call.strides(usage.access).into_iter().any(|(over, stride)| {
            i128::from(self.call.divisible_length(self.call.kernel.loops[over].axis)) * i128::from(stride)
                % i128::from(width)
                != 0
        })
    }

    fn cover(
        &self,
        usage: &Use<'a>,
        distribution: &Distribution,
        width: u32,
        phase: u32,
        coverage: &mut Coverage,
    ) {
        let (call, kernel, access) = (self.call, &self.call.kernel, usage.access);
        let positions: Vec<_> = access.subscripts.iter().map(|&own| kernel.position(own)).collect();
        let terms = positions.iter().map(|position| position.varying().to_vec()).collect();
        let family =
            Family { is_store: matches!(usage.kind, UseKind::Store), schedule: usage.schedule, terms };
        let family = coverage.families.iter().position(|own| *own == family).unwrap_or_else(|| {
            coverage.families.push(family);
            coverage.families.len() - 1
        });
        let modes = call.leaves(access.param);
        let dense = call.dense_modes(access.param, &modes);
        let loops: Vec<_> =
            self.dependencies.of_all(access.subscripts.iter().map(|own| own.value)).iter().collect();
        let spread = |over: Id<Loop>| distribution.spread(kernel.loops[over].dim);
        let granule = |over: Id<Loop>| if call.is_aligned(over) { spread(over).run() } else { 1 };
        // For each loop that an uneven term varies with, the runs of slots that stay in one place or move evenly.
        let mut uneven = Vec::new();
        for term in
            positions.iter().flat_map(Polynomial::varying).filter(|own| own.only_loop(kernel).is_none())
        {
            for (&factor, &over) in
                term.factors.iter().flat_map(|own| loops.iter().map(move |over| (own, over)))
            {
                let grain = match term.wrapped_loop(kernel) {
                    Some((own, modulus)) if own == over => modulus,
                    _ => kernel.grain(factor, over, &self.dependencies),
                };
                let varies = self.dependencies.of(factor).contains(over);
                uneven.extend(varies.then(|| (over, i64::from(grain.gcd(&granule(over))))));
            }
        }
        for point in 0..loops.iter().map(|&over| spread(over).values()).product() {
            let offset = |over: Id<Loop>| {
                let before = loops.iter().take_while(|&&own| own != over).map(|&own| spread(own).values());
                let offset =
                    i64::from(spread(over).offset(point / before.product::<u32>() % spread(over).values()));
                if kernel.loops[over].reversed { -offset } else { offset }
            };
            let (mut key, mut inner): (SmallVec<_>, _) =
                (uneven.iter().map(|&(over, grain)| offset(over) / grain).collect(), i64::from(phase));
            for (mode, position) in positions.iter().enumerate() {
                let moved = position.varying().iter().filter_map(|term| {
                    let within =
                        |(over, modulus): (_, u32)| offset(over) % i64::from(granule(over).gcd(&modulus));
                    Some(
                        term.coefficient
                            * term.only_loop(kernel).map(offset).or(term.wrapped_loop(kernel).map(within))?,
                    )
                });
                let constant = position.offset() + moved.sum::<i64>();
                match dense.contains(&mode) {
                    true => inner = inner.wrapping_add(constant.wrapping_mul(modes[mode].0[0].stride)),
                    false => key.push(constant),
                }
            }
            key.push(inner.div_euclid(width.into()));
            *coverage.lanes.entry((family, key)).or_default() |= 1 << inner.rem_euclid(width.into());
        }
    }
}
