//! The three gathers, and the indexing that each shares with its scatter.

use cosize::ops::{self, Gather, Reduction, Scatter};
use cosize::{Dtype, OutOfRange, Result, Tensor, layout};
use cosize_tests::{Convert, Value, executors, refused, tabulate, with_type};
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
        let data = stage.input(dtype, &table, Values::Special);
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

/// The rows start at 0, 20, 2, 22, 4 and 24, and no layout has just the first three or five of those.
#[test]
fn indices_may_end_inside_a_nested_mode() -> Result<()> {
    for gpu in executors() {
        let whole = tabulate(&gpu, &[26], |at| at as i32);
        let mut table = whole.with_layout(0, layout!(((2, 3), 2) : ((20, 2), 1)))?;
        let ids = |ids: &[i32], shape: &[usize]| Tensor::from_slice(&gpu, ids, shape);
        let mut out = Tensor::zeros(&gpu, &[5, 1])?;
        ops::gather_elements(&gpu, &table, &ids(&[1, 0, -1, 1, -2], &[5, 1])?, 1, &mut out)?;
        assert_eq!(out.to_vec()?, [1, 20, 3, 23, 4]);

        let stray = ids(&[0, 1, 2, 0, 1], &[5, 1])?;
        ops::gather_elements(&gpu, &table, &stray, 1, &mut out)?;
        refused(out.to_vec(), &["index 2", "extent 2"]);
        ops::gather_elements(&gpu, &table, &stray, Gather::new(1).fill(-1), &mut out)?;
        assert_eq!(out.to_vec()?, [0, 21, -1, 22, 5]);

        let (updates, to) =
            (ids(&[100, 200, 300, 400, 500, 600], &[3, 2])?, ids(&[1, 1, 1, 0, 0, 0], &[3, 2])?);
        ops::scatter_elements(&gpu, &updates, &to, 1, Reduction::Sum, &mut table)?;
        assert_eq!(table.to_vec()?, [0, 301, 420, 321, 1102, 3, 22, 23, 4, 5, 24, 25]);
        ops::scatter_elements(&gpu, &updates, &to, 1, Scatter::ASSIGN, &mut table)?;
        assert_eq!(table.to_vec()?, [0, 200, 400, 300, 600, 3, 22, 23, 4, 5, 24, 25]);
    }
    Ok(())
}
