//! Whether two steps can reach one element.
//!
//! Each pair of subscripts gives an equation in the coordinates of the two steps, and a linear one is a layout: its
//! extents are the loops' and its strides the coefficients. `one_to_one` shows that the steps agree on those loops.
//! Terms that only they decide then cancel, as `start[b]` does in `y[(b, start[b] + t)]`, which makes more equations
//! linear. What is left is solved together: by `one_to_one` for a store and itself, and by `locate` for two accesses.

use std::cell::RefCell;

use cosize_layout::{IntTuple, Layout, LayoutError, Leaf, OneToOne};
use rustc_hash::FxHashMap;

use super::places::{Map, Part, Position, paired};
use crate::arena::Id;
use crate::tile::*;

/// What is found of one of [`Places::pairs`].
pub enum Verdict {
    /// No two steps reach one element.
    Apart,
    /// Two do.
    Collision(Collision),
    /// The numbers that are given do not settle it.
    Open,
}

/// Two steps that reach one element.
pub struct Collision {
    /// For each access, the coordinate of each of its loops.
    pub steps: [Vec<(Id<Loop>, i128)>; 2],
    /// By axis, where it is known.
    pub element: Vec<Option<i128>>,
}

/// Why no launch can settle a pair.
pub struct Unproved {
    /// The first axis whose subscripts give no linear equation.
    pub axis: Option<usize>,
    /// The loops on which two steps may differ.
    pub loops: LoopSet,
}

/// Judges the pairs of one kernel, on one set of numbers.
pub struct Prover<'a> {
    kernel: &'a Kernel,
    places: &'a Places,
    /// By axis: how many steps a loop over it takes.
    lengths: &'a [u64],
    given: Given<'a>,
    factors: RefCell<FxHashMap<Id<Value>, Option<i128>>>,
}

/// `offset + Σ stride * coordinate`, where the first strides go with the first step and the second with the second.
/// It is zero if they reach one element.
#[derive(Clone, Default)]
struct Equation {
    offset: i128,
    strides: Vec<(Id<Loop>, [i128; 2])>,
}

/// One leaf of a layout: a coordinate of either step, of both, or the difference between the two.
struct Unknown {
    over: Id<Loop>,
    sides: [bool; 2],
    lowest: i128,
    extent: i128,
    stride: i128,
}

impl Places {
    /// The loops on which two steps that reach one element agree, given a test of whether one subscript shows that.
    fn agreed(
        &self,
        [a, b]: [&Place; 2],
        mut agreed: LoopSet,
        is_one_to_one: impl Fn(&Map, LoopSet) -> bool,
    ) -> LoopSet {
        let pairs = paired(&a.positions, &b.positions);
        let alike = pairs.iter().filter_map(|(_, pair)| pair.filter(|[a, b]| a.parts == b.parts));
        let mut open: Vec<_> = alike.map(|[a, b]| if a.wraps { a } else { b }).collect();
        while let Some(at) = open.iter().position(|map| is_one_to_one(map, agreed)) {
            agreed = agreed.union(
                self.with_implied(open.remove(at).parts.iter().filter_map(|part| part.along).collect()),
            );
        }
        agreed
    }

    /// Whether a launch has the numbers to settle `pair`.
    pub fn can_be_proved(&self, kernel: &Kernel, pair: [usize; 2]) -> Result<(), Unproved> {
        let [a, b] = pair.map(|at| &self.all()[at]);
        if a.rank != b.rank {
            return Err(Unproved { axis: None, loops: a.steps });
        }
        let is_linear = |maps: [&Map; 2], agreed| {
            uncancelled(maps, agreed)
                .flat_map(|(_, part)| &part.factors)
                .all(|&own| kernel.is_known_at_launch(own, true))
        };
        let agreed = self.agreed([a, b], LoopSet::default(), |map, agreed| is_linear([map; 2], agreed));
        let pairs = paired(&a.positions, &b.positions);
        let is_settled = match pair[0] == pair[1] {
            true => a.steps.without(agreed).is_empty(),
            false => pairs
                .iter()
                .filter_map(|(_, maps)| *maps)
                .any(|maps| maps[0].parts != maps[1].parts && is_linear(maps, agreed)),
        };
        let needs_more = pairs.iter().find(|(_, maps)| !maps.is_some_and(|maps| is_linear(maps, agreed)));
        if is_settled || self.are_in_turn([a, b], agreed) {
            Ok(())
        } else {
            Err(Unproved { axis: needs_more.map(|(axis, _)| *axis), loops: a.steps.without(agreed) })
        }
    }

    /// The scalar arguments in the subscripts of `pair`.
    pub fn scalars(&self, kernel: &Kernel, pair: [usize; 2]) -> impl Iterator<Item = Id<Param>> {
        let subscripts = pair.iter().flat_map(|&at| &self.all()[at].access.subscripts);
        kernel.closure(subscripts.map(|own| own.value)).into_iter().filter_map(|value| {
            match kernel.values[value].op {
                Op::Argument(param) => Some(param),
                _ => None,
            }
        })
    }
}

/// The parts of two subscripts, each with its side, less those that are equal at steps that agree on `agreed`.
fn uncancelled(maps: [&Map; 2], agreed: LoopSet) -> impl Iterator<Item = (usize, &Part)> {
    (0..2).flat_map(move |side| {
        let cancels = move |part: &Part| {
            part.decided_by.is_some_and(|loops| loops.without(agreed).is_empty())
                && maps[1 - side].parts.contains(part)
        };
        maps[side].parts.iter().filter(move |part| !cancels(part)).map(move |part| (side, part))
    })
}

impl<'a> Prover<'a> {
    /// Loops take `lengths` steps, by axis, and coefficients are worked out from what is `given`.
    pub fn new(kernel: &'a Kernel, places: &'a Places, lengths: &'a [u64], given: Given<'a>) -> Self {
        Self { kernel, places, lengths, given, factors: RefCell::default() }
    }

    /// Judges one of [`Places::pairs`], whatever the guards, and whether or not the element is in range.
    pub fn judge(&self, pair: [usize; 2]) -> Verdict {
        let ([a, b], is_alone) = (pair.map(|at| &self.places.all()[at]), pair[0] == pair[1]);
        let loops = a.steps.union(b.steps);
        if loops.iter().any(|over| self.length(over) == 0) {
            return Verdict::Apart;
        }
        if a.rank != b.rank {
            return Verdict::Open;
        }
        let single = a.steps.iter().filter(|&over| b.steps.contains(over) && self.length(over) == 1);
        let single = self.places.with_implied(single.collect());
        let agreed = self.places.agreed([a, b], single, |map, agreed| {
            let along: LoopSet = map.parts.iter().filter_map(|part| part.along).collect();
            let equation = self.equation([map; 2], agreed);
            equation.is_some_and(|own| self.repeat(&own, along.without(agreed)) == Some(None))
        });
        if (is_alone && loops.without(agreed).is_empty()) || self.places.are_in_turn([a, b], agreed) {
            return Verdict::Apart;
        }

        let pairs = paired(&a.positions, &b.positions);
        let equations: Vec<_> =
            pairs.iter().filter_map(|(_, maps)| self.equation((*maps)?, agreed)).collect();
        let solution = if is_alone {
            self.joined(&equations).and_then(|all| {
                let is_used = |over| all.stride(over) != [0; 2];
                let implied = self.places.implied(loops).iter().filter(|&over| !is_used(over)).collect();
                self.repeat(&all, loops.without(agreed).without(implied))
            })
        } else if equations.iter().any(|one| self.solve(one, agreed) == Some(None)) {
            return Verdict::Apart;
        } else {
            let found = self.joined(&equations).and_then(|all| self.solve(&all, agreed));
            let shared = a.steps.without(a.steps.without(b.steps)).without(agreed);
            found.map(|found| found.map(|steps| self.neighbours(&equations, shared, agreed).unwrap_or(steps)))
        };
        match solution {
            Some(None) => Verdict::Apart,
            Some(Some(steps)) if equations.len() == pairs.len() => {
                Verdict::Collision(self.collision([a, b], &steps))
            }
            _ => Verdict::Open,
        }
    }

    fn length(&self, over: Id<Loop>) -> i128 {
        self.lengths[self.kernel.loops[over].axis.index()].into()
    }

    /// The coefficient of a part's coordinate, or its value if it has none.
    fn number(&self, part: &Part) -> Option<i128> {
        part.factors.iter().try_fold(part.coefficient.into(), |product: i128, &factor| {
            let evaluate = || self.kernel.evaluate(factor, self.given).ok();
            product.checked_mul((*self.factors.borrow_mut().entry(factor).or_insert_with(evaluate))?)
        })
    }

    /// What it takes for two subscripts to be equal, if that is linear.
    fn equation(&self, maps: [&Map; 2], agreed: LoopSet) -> Option<Equation> {
        let mut equation = Equation::default();
        for (side, part) in uncancelled(maps, agreed) {
            equation.add(part.along, side, self.number(part)?.checked_mul([1, -1][side])?)?;
        }
        if maps.iter().any(|map| map.wraps) {
            let strides = equation.strides.iter_mut().flat_map(|(_, strides)| strides);
            strides.chain([&mut equation.offset]).for_each(|number| *number = (*number as i32).into());
            // Below 2^32, only zero is a multiple of it.
            (self.reach(&equation)? < 1 << 32).then_some(())?;
        }
        Some(equation)
    }

    /// How far from zero the sum can be.
    fn reach(&self, equation: &Equation) -> Option<i128> {
        equation.strides.iter().try_fold(equation.offset.checked_abs()?, |reach, &(over, [a, b])| {
            let most = a.checked_abs()?.max(b.checked_abs()?).max(a.checked_add(b)?.checked_abs()?);
            reach.checked_add(most.checked_mul(self.length(over) - 1)?)
        })
    }

    /// One equation that holds exactly if all do: each is a digit of it, with a radix above its reach.
    fn joined(&self, equations: &[Equation]) -> Option<Equation> {
        let (mut all, mut weight) = (Equation::default(), 1_i128);
        for equation in equations {
            all.add(None, 0, equation.offset.checked_mul(weight)?)?;
            for &(over, strides) in &equation.strides {
                (0..2).try_for_each(|side| all.add(Some(over), side, strides[side].checked_mul(weight)?))?;
            }
            weight = weight.checked_mul(self.reach(equation)?.checked_add(1)?)?;
        }
        Some(all)
    }

    /// Two steps that differ in `loops` alone, at which the two alike sides of `equation` are equal.
    fn repeat(&self, equation: &Equation, loops: LoopSet) -> Found {
        let leaves = loops.iter().map(|over| (self.length(over), equation.stride(over)[0]));
        // One leaf needs no layout, and so may be of any size.
        if leaves.clone().count() == 1 && leaves.clone().all(|(_, stride)| stride != 0) {
            return Some(None);
        }
        match layout(leaves)?.one_to_one() {
            OneToOne::Proved => Some(None),
            OneToOne::Collision { first, second, .. } => {
                Some(Some([second, first].map(|step| loops.iter().zip(digits(&step)).collect())))
            }
            OneToOne::Unknown => None,
        }
    }

    /// Any two steps that agree on `agreed`, at which `equation` holds.
    fn solve(&self, equation: &Equation, agreed: LoopSet) -> Found {
        let mut unknowns = Vec::new();
        for &(over, [a, b]) in &equation.strides {
            let extent = self.length(over);
            let unknown = |sides, stride| Unknown { over, sides, lowest: 0, extent, stride };
            match a.checked_add(b)? {
                sum if agreed.contains(over) => unknowns.push(unknown([true; 2], sum)),
                0 => unknowns.push(Unknown {
                    lowest: 1 - extent,
                    extent: 2 * extent - 1,
                    ..unknown([false; 2], a)
                }),
                _ => unknowns.extend([unknown([true, false], a), unknown([false, true], b)]),
            }
        }
        unknowns.retain(|unknown| unknown.stride != 0);
        let start = unknowns
            .iter()
            .try_fold(equation.offset, |sum, own| sum.checked_add(own.lowest.checked_mul(own.stride)?))?;
        let layout = layout(unknowns.iter().map(|unknown| (unknown.extent, unknown.stride)))?;
        // No layout reaches past an i64.
        let Ok(offset) = i64::try_from(start.checked_neg()?) else { return Some(None) };
        let found = match layout.locate(offset) {
            Ok(found) => found,
            Err(error) => return matches!(error, LayoutError::NoSuchOffset { .. }).then_some(None),
        };
        let mut steps = [Vec::new(), Vec::new()];
        for (Unknown { over, sides, lowest, .. }, digit) in unknowns.into_iter().zip(digits(&found)) {
            for side in (0..2).filter(|&side| sides[side] || sides == [false; 2]) {
                let difference = (lowest + digit) * [1, -1][side];
                steps[side].push((over, if sides[side] { digit } else { difference.max(0) }));
            }
        }
        Some(Some(steps))
    }

    /// Steps that solve `equations` and lie close together on one of `loops`. The first solution that is found may be one
    /// step twice, which shows a race less well.
    fn neighbours(&self, equations: &[Equation], loops: LoopSet, agreed: LoopSet) -> Option<Steps> {
        let mut gaps = loops.iter().flat_map(|over| [1, -1, 2, -2].map(|offset| (over, offset)));
        gaps.find_map(|(over, offset)| {
            let gap = Equation { offset, strides: vec![(over, [1, -1])] };
            self.solve(&self.joined(&[equations, &[gap]].concat())?, agreed)?
        })
    }

    /// Fills in the loops that `steps` leave at zero, and the element.
    fn collision(&self, places: [&Place; 2], steps: &Steps) -> Collision {
        let at = |side: usize, over| steps[side].iter().find(|own| own.0 == over).map_or(0, |own| own.1);
        let value = |map: &Map| {
            let sum = map.parts.iter().try_fold(0_i128, |sum, part| {
                sum.checked_add(self.number(part)?.checked_mul(part.along.map_or(1, |over| at(0, over)))?)
            })?;
            Some(if map.wraps { (sum as u32).into() } else { sum })
        };
        let element = places[0].positions.iter().map(|position| match position {
            Position::Map(map) => value(map),
            Position::Distinct(..) => None,
        });
        let steps = [0, 1].map(|side| places[side].steps.iter().map(|over| (over, at(side, over))).collect());
        Collision { steps, element: element.collect() }
    }
}

/// The coordinates of two steps. A loop that is left out is at zero.
type Steps = [Vec<(Id<Loop>, i128)>; 2];

/// `None` if a search is too large, and otherwise what it found.
type Found = Option<Option<Steps>>;

impl Equation {
    fn stride(&self, over: Id<Loop>) -> [i128; 2] {
        self.strides.iter().find(|own| own.0 == over).map_or([0; 2], |own| own.1)
    }

    fn add(&mut self, along: Option<Id<Loop>>, side: usize, number: i128) -> Option<()> {
        let sum = match along {
            None => &mut self.offset,
            Some(over) => {
                let at = self.strides.iter().position(|own| own.0 == over).unwrap_or_else(|| {
                    self.strides.push((over, [0; 2]));
                    self.strides.len() - 1
                });
                &mut self.strides[at].1[side]
            }
        };
        *sum = sum.checked_add(number)?;
        Some(())
    }
}

/// The flat layout of these extents and strides, if an i64 holds it.
fn layout(leaves: impl Iterator<Item = (i128, i128)>) -> Option<Layout> {
    let leaves =
        leaves.map(|(extent, stride)| Some(Leaf::new(extent.try_into().ok()?, stride.try_into().ok()?)));
    Layout::from_leaves(leaves.collect::<Option<Vec<_>>>()?).ok()
}

fn digits(coordinate: &IntTuple) -> Vec<i128> {
    coordinate.values().into_iter().map(|&digit| digit.into()).collect()
}

impl Collision {
    /// Says what happens, given the pair that was judged.
    pub fn describe(&self, kernel: &Kernel, places: &Places, pair: [usize; 2]) -> String {
        let element: Vec<_> =
            self.element.iter().map(|position| position.map_or("_".into(), |at| at.to_string())).collect();
        let element =
            if let [only] = &element[..] { only.clone() } else { format!("({})", element.join(", ")) };
        let [later, earlier] = [0, 1].map(|side| {
            let Place { is_store, location, .. } = places.all()[pair[side]];
            let name = |over: Id<Loop>| &kernel.dims[kernel.loops[over].dim].name;
            let mut step = Vec::from_iter(self.steps[side].iter().map(|&(over, at)| {
                // The variable of a range is computed from the number of its step.
                match &kernel.axes[kernel.loops[over].axis].name {
                    range if range.contains("..") => {
                        format!("step {at} of {} in {}", name(over), range.replace(' ', ""))
                    }
                    _ => format!("{} = {at}", name(over)),
                }
            }));
            // A read that does not vary with a loop around it is made for each of that loop's steps.
            let [own, other] = [side, 1 - side].map(|side| places.all()[pair[side]].steps);
            if !is_store && !own.is_empty() && own.without(other).is_empty() {
                step.extend(other.without(own).iter().map(|over| format!("any {}", name(over))));
            }
            let step = if step.is_empty() { String::new() } else { format!(" at {}", step.join(", ")) };
            format!("{}{step} (line {})", if is_store { "written" } else { "read" }, location.line)
        });
        let tensor = &kernel.params[places.all()[pair[0]].access.param].name;
        let fault = match self.steps[0] == self.steps[1] {
            true => "through two different subscripts, by which other steps may meet too",
            false
                if pair
                    .iter()
                    .any(|&at| places.all()[at].is_store && places.all()[at].access.guard.is_some()) =>
            {
                "which would race, for the proof does not look at conditions"
            }
            false => "which would race",
        };
        format!("`{tensor}[{element}]` is {earlier} and {later}, {fault}")
    }
}
