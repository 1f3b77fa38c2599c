//! The three gathers, and the indexing that each shares with its scatter.

use cosize::ops::{self, Gather};
use cosize::{Dtype, OutOfRange};
use cosize_tests::{Convert, Value, with_type};
use ndarray::{ArrayD, Dimension};

use super::stage::{RandomIndices, Stage, Values, for_each, pairs};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Slices,
    Elements,
    Tuples,
}

pub const FORMS: [Form; 3] = [Form::Slices, Form::Elements, Form::Tuples];

/// Random indices into a random table.
pub struct Indexing {
    pub table: Vec<usize>,
    /// For tuples, the number of batch axes.
    pub axis: usize,
    pub indices: RandomIndices,
    /// For each element of the output or the updates: its coordinates in the table.
    pub sources: ArrayD<Option<Vec<usize>>>,
}

impl Indexing {
    pub fn new(stage: &mut Stage, form: Form) -> Self {
        let table = stage.shape(1, 1500);
        let axis = stage.rng.usize(..table.len());
        stage.note("axis", axis);
        let length = if form == Form::Tuples { stage.rng.usize(1..=table.len() - axis) } else { 1 };
        let (outer, indexed, inner) = (&table[..axis], &table[axis..axis + length], &table[axis + length..]);
        let budget = 6000 / outer.iter().chain(inner).product::<usize>().clamp(1, 3000);
        let rank =
            if form == Form::Elements { 1 } else { stage.pick(&[0, 1, 1, 1, 2, 3]).min(9 - table.len()) };
        let middle = stage.extents(rank, budget);
        let mut items = [outer, &middle, inner].concat();
        let shape = match form {
            Form::Slices => middle,
            Form::Tuples => [outer, &middle, &[length]].concat(),
            Form::Elements => {
                let shortened = stage.rng.usize(..items.len());
                items[shortened] = items[shortened].saturating_sub(stage.pick(&[0, 0, 1]));
                items.clone()
            }
        };
        let indices = stage.indices(&shape, *indexed.iter().min().unwrap());
        let values = indices.placed.array();
        let sources = ArrayD::from_shape_fn(items, |at| {
            let (before, after) = at.slice().split_at(axis + rank);
            let tuple = indexed.iter().enumerate().map(|(component, &extent)| {
                let index = match form {
                    Form::Slices => values[&before[axis..]],
                    Form::Elements => values[at.slice()],
                    Form::Tuples => values[&[before, &[component]].concat()[..]],
                };
                indices.resolve(index, extent)
            });
            Some([&before[..axis], &tuple.collect::<Option<Vec<_>>>()?, after].concat())
        });
        Self { table, axis, indices, sources }
    }
}

#[test]
fn gathers() {
    for_each(pairs(&pairs(&FORMS, &Dtype::ALL), &[false, true]), |stage, ((form, dtype), may_fill)| {
        let Indexing { table, axis, indices, sources } = Indexing::new(stage, form);
        let fill = (may_fill && indices.out_of_range != OutOfRange::Clamp)
            .then(|| stage.value(dtype, Values::Plain));
        let data = match form {
            Form::Elements => stage.target(dtype, &table, Values::Special, false),
            _ => stage.input(dtype, &table, Values::Special),
        };
        let (out, gpu) = (stage.output(dtype, sources.shape()), &stage.gpu);
        let written = with_type!(dtype, |T| {
            let how = fill.map_or(Gather::new(axis), |fill| Gather::new(axis).fill(T::from_value(fill)));
            let data = data.upload::<T>(gpu);
            out.write(gpu, |out| {
                indices.with(gpu, &mut |indices| match form {
                    Form::Slices => ops::gather(gpu, &data, indices, how, out),
                    Form::Elements => ops::gather_elements(gpu, &data, indices, how, out),
                    Form::Tuples => ops::gather_nd(gpu, &data, indices, how, out),
                })
            })
        });
        let data = data.array();
        let expected =
            sources.map(|at| at.as_ref().map_or(fill.unwrap_or(Value::Int(0)), |at| data[&at[..]]));
        stage.check(&out, written, &expected, true);
    });
}
