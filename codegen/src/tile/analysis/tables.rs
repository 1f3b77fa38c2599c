//! Large local arrays that are subscripted at run time.
//!
//! The IR has only their elements. A read is a chain of selects over all of them, and an assignment is a select for
//! each, so every other analysis sees plain scalars. This finds both again, for lowering to keep such an array in memory.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::arena::Id;
use crate::dtype::Dtype;
use crate::scalar::{Binary, Scalar};
use crate::tile::*;

/// The shortest array that is kept in memory: a select for each element, against a wait for the cache.
const LEAST_LENGTH: usize = 16;
/// The most elements that may differ from the rest, as those at constant subscripts do.
const MOST_STRAYS: usize = 4;
/// The most versions of an array that are followed.
const MOST_VERSIONS: usize = 128;

/// An assignment to one element.
#[derive(Clone, PartialEq)]
pub struct Update {
    /// Bools, and the values that they must have.
    pub conditions: Vec<(Id<Value>, bool)>,
    pub at: Element,
    pub value: Id<Value>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    Fixed(u32),
    /// A u32, which may be past the end.
    At(Id<Value>),
}

/// Fields of an iteration's state that are one array.
pub struct Table {
    pub fields: Vec<usize>,
    /// By leg: what makes its state from that of the step's beginning.
    pub updates: Vec<Vec<Update>>,
    pub lookups: Vec<Lookup>,
}

/// A `value` that is the element at `position` after `updates`, or 0 past the end.
#[derive(Clone)]
pub struct Lookup {
    pub value: Id<Value>,
    pub position: Id<Value>,
    pub updates: Vec<Update>,
}

/// The elements of an array, without those that a later assignment replaces.
type Version = Vec<Option<Id<Value>>>;

/// How an element was made.
#[derive(Clone, Copy, PartialEq)]
enum Made {
    Assigned { position: Id<Value>, value: Id<Value> },
    Chosen(Id<Value>),
}

/// Follows versions of an array back to the one whose elements `is_first` knows.
struct History<'a, F> {
    kernel: &'a Kernel,
    is_first: F,
    known: FxHashMap<Version, Option<Vec<Update>>>,
}

impl Kernel {
    /// If `monoid` is one built-in operation on each element of a large array, and `items` differ from its identity in one
    /// element, as a histogram's do: that operation, and that element.
    pub(crate) fn as_sparse(&self, monoid: Id<Monoid>, items: &[Id<Value>]) -> Option<(Binary, Update)> {
        let Monoid { identity, commutative, .. } = &self.monoids[monoid];
        (*commutative && identity.len() >= LEAST_LENGTH).then_some(())?;
        let ops = self.by_field(monoid).filter(|ops| ops.iter().all(|&op| op == ops[0]))?;
        let first = self
            .constant_of(identity[0])
            .filter(|&first| identity.iter().all(|&own| self.constant_of(own) == Some(first)))?;
        let updates = History::new(self, |_, value| self.constant_of(value) == Some(first)).updates(items)?;
        <[_; 1]>::try_from(updates).ok().map(|[update]| (ops[0], update))
    }

    /// If `monoid` is one operation on each field by itself, those operations.
    pub(crate) fn by_field(&self, monoid: Id<Monoid>) -> Option<Vec<Binary>> {
        let Monoid { left, right, combined, .. } = &self.monoids[monoid];
        let fields = combined.iter().enumerate().map(|(field, &value)| match self.values[value].op {
            Op::Binary(op, a, b) if [a, b] == [left[field], right[field]] => Some(op),
            _ => None,
        });
        fields.collect()
    }

    /// The value of a constant that is written out.
    fn constant_of(&self, value: Id<Value>) -> Option<Scalar> {
        let dtype = self.dtype(value);
        match self.values[value].op {
            Op::Literal(scalar) => Some(scalar.cast(dtype)),
            Op::Cast(inner) => Some(self.constant_of(inner)?.cast(dtype)),
            Op::Lowest => Some(Scalar::lowest(dtype)),
            Op::Highest => Some(Scalar::highest(dtype)),
            _ => None,
        }
    }

    /// `value` as a select: its condition and both sides.
    fn as_select(&self, value: Id<Value>) -> Option<[Id<Value>; 3]> {
        match self.values[value].op {
            Op::Select { condition, then, otherwise } => Some([condition, then, otherwise]),
            // A generic type may be its own accumulator.
            Op::Cast(inner) if self.dtype(inner) == self.dtype(value) => self.as_select(inner),
            _ => None,
        }
    }

    /// The position that `condition` compares with a constant, and that constant.
    fn as_element_test(&self, condition: Id<Value>) -> Option<(Id<Value>, usize)> {
        let Op::Binary(Binary::Eq, position, at) = self.values[condition].op else { return None };
        let Op::Literal(at) = self.values[at].op else { return None };
        (self.values[position].ty == Dtype::U32.into()).then_some((position, at.bits() as usize))
    }

    /// The position and the elements, if `value` reads an array of this `length`.
    fn as_lookup(&self, mut value: Id<Value>, length: usize) -> Option<(Id<Value>, Vec<Id<Value>>)> {
        let (position, mut elements) = (self.as_element_test(self.as_select(value)?[0])?.0, Vec::new());
        for at in (0..length).rev() {
            let [condition, element, rest] = self.as_select(value)?;
            (self.as_element_test(condition)? == (position, at)).then_some(())?;
            elements.push(element);
            value = rest;
        }
        elements.reverse();
        (self.constant_of(value)?.bits() == 0).then_some((position, elements))
    }

    /// The test of the last assignment at run time that `element` may have had.
    fn last_test(&self, element: Id<Value>) -> Option<(Id<Value>, usize)> {
        let (mut pending, mut seen) = (vec![element], FxHashSet::default());
        while let Some(value) = pending.pop().filter(|_| seen.len() < MOST_VERSIONS) {
            if let Some([condition, then, otherwise]) = self.as_select(value).filter(|_| seen.insert(value)) {
                match self.as_element_test(condition) {
                    Some(test) if matches!(self.values[test.0].op, Op::Position { .. } | Op::Cast(_)) => {
                        return Some(test);
                    }
                    _ => pending.extend([otherwise, then]),
                }
            }
        }
        None
    }
}

impl<'a, F: Fn(usize, Id<Value>) -> bool> History<'a, F> {
    fn new(kernel: &'a Kernel, is_first: F) -> Self {
        Self { kernel, is_first, known: FxHashMap::default() }
    }

    /// What makes these `elements` from the first version, in order.
    fn updates(&mut self, elements: &[Id<Value>]) -> Option<Vec<Update>> {
        self.follow(elements.iter().copied().map(Some).collect())
    }

    fn follow(&mut self, version: Version) -> Option<Vec<Update>> {
        if let Some(known) = self.known.get(&version) {
            return known.clone();
        }
        (self.known.len() < MOST_VERSIONS).then_some(())?;
        self.known.insert(version.clone(), None);
        let updates = self.step_back(&version).filter(|updates| updates.len() <= MOST_VERSIONS);
        self.known.insert(version, updates.clone());
        updates
    }

    fn made(&self, at: usize, element: Id<Value>) -> Option<Made> {
        let [condition, value, _] =
            self.kernel.as_select(element).filter(|_| !(self.is_first)(at, element))?;
        Some(match self.kernel.as_element_test(condition) {
            Some((position, own)) if own == at => Made::Assigned { position, value },
            _ => Made::Chosen(condition),
        })
    }

    fn step_back(&mut self, version: &Version) -> Option<Vec<Update>> {
        let elements = || version.iter().enumerate().filter_map(|(at, own)| Some((at, (*own)?)));
        let fixed = |(at, value)| Update { conditions: Vec::new(), at: Element::Fixed(at as u32), value };
        let changed = Vec::from_iter(elements().filter(|&(at, own)| !(self.is_first)(at, own)));
        if changed.len() <= MOST_STRAYS {
            return Some(changed.into_iter().map(fixed).collect());
        }
        let strays =
            |usual| Vec::from_iter(elements().filter(|&(at, own)| self.made(at, own) != Some(usual)));
        let mut candidates = changed[..=MOST_STRAYS].iter().filter_map(|&(at, own)| self.made(at, own));
        let (usual, strays) = candidates
            .find_map(|usual| Some((usual, strays(usual))).filter(|own| own.1.len() <= MOST_STRAYS))?;
        let [then, otherwise] = [1, 2].map(|side| {
            let is_kept = |at| strays.iter().all(|&(stray, _)| stray != at);
            let sides = version
                .iter()
                .enumerate()
                .map(|(at, own)| Some(self.kernel.as_select(own.filter(|_| is_kept(at))?)?[side]));
            sides.collect::<Version>()
        });
        let mut updates = self.follow(otherwise)?;
        match usual {
            Made::Assigned { position, value } => {
                updates.push(Update { conditions: Vec::new(), at: Element::At(position), value })
            }
            Made::Chosen(condition) => {
                let mut then = self.follow(then)?;
                let shared = then.iter().zip(&updates).take_while(|(a, b)| a == b).count();
                updates[shared..].iter_mut().for_each(|update| update.conditions.push((condition, false)));
                then[shared..].iter_mut().for_each(|update| update.conditions.push((condition, true)));
                updates.extend(then.drain(shared..));
            }
        }
        updates.extend(strays.into_iter().map(fixed));
        Some(updates)
    }
}

impl Table {
    /// Those in the state of `iteration`. No two share a field.
    pub fn all(kernel: &Kernel, iteration: &Iteration) -> Vec<Self> {
        let Iteration { state, legs, .. } = iteration;
        // By position and occurrence: the elements of an array of structs lie in turns.
        let (mut arrays, mut counts) = (BTreeMap::<_, Vec<usize>>::new(), FxHashMap::default());
        for field in (0..state.len()).filter(|_| state.len() >= LEAST_LENGTH) {
            if let Some((position, at)) = legs.iter().rev().find_map(|leg| kernel.last_test(leg.state[field]))
            {
                let occurrence = counts.entry((position, at)).and_modify(|count| *count += 1).or_insert(0);
                arrays.entry((position, *occurrence)).or_default().push(field);
            }
        }
        let is_array = |fields: &Vec<usize>| {
            fields.len() >= LEAST_LENGTH
                && fields.iter().all(|&own| kernel.dtype(state[own]) == kernel.dtype(state[fields[0]]))
        };
        arrays
            .into_values()
            .filter(is_array)
            .filter_map(|fields| Self::new(kernel, iteration, fields))
            .collect()
    }

    fn new(kernel: &Kernel, iteration: &Iteration, fields: Vec<usize>) -> Option<Self> {
        let mut history = History::new(kernel, |at: usize, value| value == iteration.state[fields[at]]);
        let updates = iteration
            .legs
            .iter()
            .map(|leg| history.updates(&Vec::from_iter(fields.iter().map(|&own| leg.state[own]))));
        let updates = updates.collect::<Option<_>>()?;
        let lookups =
            kernel.used_by(&[Statement::Iterate(iteration.clone())]).into_iter().filter_map(|value| {
                let (position, elements) = kernel.as_lookup(value, fields.len())?;
                Some(Lookup { value, position, updates: history.updates(&elements)? })
            });
        let lookups = lookups.collect();
        Some(Self { fields, updates, lookups })
    }
}
