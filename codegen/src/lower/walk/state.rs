//! What a sequential loop carries: variables, and large arrays in private memory.

use std::rc::Rc;

use crate::lane::Reg;
use crate::lower::collective::fold::Accumulator;
use crate::lower::memory::private::{Assignment, PrivateArray};
use crate::lower::{Lowering, Number, Point, Tuple};
use crate::tile::tables::{Lookup, Table};
use crate::tile::{Iteration, LoopSet};

pub struct State<'a> {
    iteration: &'a Iteration,
    tables: Vec<Table>,
    /// For each point that it varies with.
    pub held: Vec<Held<'a>>,
}

pub struct Held<'a> {
    pub point: Point,
    /// By field, for those in no table.
    variables: Vec<Option<Accumulator<'a>>>,
    /// By table.
    arrays: Vec<PrivateArray<'a>>,
}

/// A read of a table, with the loops that the table varies with and its array at each of their points.
pub struct Reading<'a>(pub Lookup, pub LoopSet, pub Vec<(Point, PrivateArray<'a>)>);

/// What a leg leaves in the state at one point.
pub struct Change<'a> {
    variables: Vec<(usize, Number<'a>)>,
    elements: Vec<(usize, Assignment<'a>)>,
}

/// Unrolling may show the state to be anything, and hiding it once costs less than at each use.
fn hidden(value: Number<'_>) -> Number<'_> {
    value.map(|own| if own.dtype().is_float() { own.opaque() } else { own })
}

/// What a variable is set to. Where an `fma` need not be hidden, anything else is hidden now, and not as it is read.
fn settled(value: Number<'_>) -> Number<'_> {
    if hides_early(value) && !value.reg().is_whole() { hidden(value) } else { value }
}

fn hides_early(value: Number<'_>) -> bool {
    value.dtype.is_float() && value.reg().builder().has_exact_floats()
}

impl<'a> State<'a> {
    /// The fields as a step begins.
    pub fn beginning(&self, held: &Held<'a>) -> Tuple<'a> {
        let fields = self.fields(held).into_iter().zip(&held.variables);
        fields
            .map(
                |(field, variable)| {
                    if variable.is_some() && hides_early(field) { field } else { hidden(field) }
                },
            )
            .collect()
    }

    fn fields(&self, held: &Held<'a>) -> Tuple<'a> {
        let mut fields =
            Vec::from_iter(held.variables.iter().map(|own| own.as_ref().map(|own| own.get()[0])));
        for (table, array) in self.tables.iter().zip(&held.arrays) {
            table.fields.iter().zip(array.elements()).for_each(|(&field, value)| fields[field] = Some(value));
        }
        fields.into_iter().flatten().collect()
    }
}

impl<'a> Held<'a> {
    /// Makes `change`, where it `is_due`.
    pub fn apply(&self, change: &Change<'a>, is_due: Reg<'a>) {
        for &(field, value) in &change.variables {
            let variable = self.variables[field].as_ref().expect("it is in no table");
            variable.set(&vec![value.or_else(is_due, variable.get()[0])]);
        }
        for &(table, own) in &change.elements {
            self.arrays[table].set(Assignment { happens: own.happens & is_due, ..own });
        }
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn initial_state(&mut self, iteration: &'a Iteration) -> State<'a> {
        let (kernel, Iteration { state, initial, results, .. }) = (self.kernel, iteration);
        self.prepare(initial.iter().copied());
        let loops = self.dependencies.of_all(results.iter().copied());
        let (points, mut tables) = (self.points(loops), Table::all(kernel, iteration));
        tables.retain(|own| {
            self.reserve_private(own.fields.len() * points.len(), kernel.dtype(state[own.fields[0]]))
        });
        let name = |field: usize| kernel.values[state[field]].name.as_deref().unwrap_or("state");
        let held = Vec::from_iter(points.into_iter().map(|point| {
            let values = self.values(initial, point);
            let variables = values.iter().enumerate().map(|(field, &value)| {
                let is_alone = tables.iter().all(|table| !table.fields.contains(&field));
                is_alone.then(|| Accumulator::new(self.builder, name(field), &vec![settled(value)]))
            });
            let arrays = tables.iter().map(|Table { fields, .. }| {
                PrivateArray::new(
                    self.builder,
                    name(fields[0]),
                    &Vec::from_iter(fields.iter().map(|&own| values[own])),
                )
            });
            Held { point, variables: variables.collect(), arrays: arrays.collect() }
        }));
        for (number, table) in tables.iter().enumerate() {
            let arrays = || held.iter().map(|own| (own.point, own.arrays[number].clone())).collect();
            let readings =
                table.lookups.iter().map(|own| (own.value, Rc::new(Reading(own.clone(), loops, arrays()))));
            self.readings.extend(readings);
        }
        State { iteration, tables, held }
    }

    /// Defines the results of the loop, which has ended.
    pub(super) fn final_state(&mut self, state: &State<'a>) {
        state
            .tables
            .iter()
            .flat_map(|table| &table.lookups)
            .for_each(|own| _ = self.readings.remove(&own.value));
        for held in &state.held {
            self.define_tuple(&state.iteration.results, held.point, state.fields(held));
        }
    }

    /// For each point of `state`. They are all worked out before any is made.
    pub(super) fn changes(&mut self, state: &State<'a>, leg: usize) -> Vec<Change<'a>> {
        let (old, new) = (&state.iteration.state, &state.iteration.legs[leg].state);
        let change = |held: &Held<'a>| {
            let changed =
                (0..old.len()).filter(|&field| held.variables[field].is_some() && new[field] != old[field]);
            let variables =
                changed.map(|field| (field, settled(self.value(new[field], held.point)))).collect();
            let updates = state
                .tables
                .iter()
                .enumerate()
                .flat_map(|(number, table)| table.updates[leg].iter().map(move |own| (number, own)));
            Change {
                variables,
                elements: updates.map(|(number, own)| (number, self.assignment(own, held.point))).collect(),
            }
        };
        state.held.iter().map(change).collect()
    }

    pub fn read_table(&mut self, Reading(lookup, loops, arrays): &Reading<'a>, point: Point) -> Number<'a> {
        let own = self.project(point, *loops);
        self.look_up(
            lookup,
            &arrays.iter().find(|(at, _)| *at == own).expect("each point has an array").1,
            point,
        )
    }
}
