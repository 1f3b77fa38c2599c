//! Runs of equal neighbours, and distinct values.

use cosize_codegen::dtype::Dtype;

use super::compact::as_count;
use super::kernels::runs as kernels;
use super::order::{KEYS, KEYS_AND_POSITIONS, Order, SMALL_PAIRS, bits, ordinal_type};
use super::reduction::check_positions;
use super::reshape::{expect_apart, expect_shape, vector};
use crate::index::narrow;
use crate::launch::Arg;
use crate::tensor::AnyTensor;
use crate::{Distinct, Element, Gpu, Integer, Result, Tensor};

/// The most bytes that are written in any order. Past what the cache holds, each write would fetch a sector for itself.
const CACHED_BYTES: usize = 32 << 20;
/// More are first sorted into windows of 2 to this power of elements: fewer bits to sort by, against room in the cache.
const WINDOW_BITS: usize = 18;

/// What [`runs`] and [`unique`] write. Elements are compared as in a sort: all NaNs are equal, and so are the zeros.
///
/// The vectors with an entry for each run have one extent, and are filled as in [`compact`](super::compact).
#[must_use]
pub struct Runs<'a, T> {
    values: &'a Tensor<T>,
    count: &'a Tensor<u32>,
    extras: Extras<'a>,
}

#[derive(Default)]
struct Extras<'a> {
    firsts: Option<&'a AnyTensor>,
    lengths: Option<&'a AnyTensor>,
    inverse: Option<&'a AnyTensor>,
}

impl<'a, T: Element> Runs<'a, T> {
    /// The first element of each run, and how many runs there are.
    pub fn new(values: &'a mut Tensor<T>, count: &'a mut Tensor<u32>) -> Self {
        Self { values, count, extras: Extras::default() }
    }

    /// Also the row-major position in the input of each of those elements.
    pub fn firsts<I: Integer>(mut self, firsts: &'a mut Tensor<I>) -> Self {
        self.extras.firsts = Some(&firsts.any);
        self
    }

    /// Also how many elements each run has.
    pub fn lengths<I: Integer>(mut self, lengths: &'a mut Tensor<I>) -> Self {
        self.extras.lengths = Some(&lengths.any);
        self
    }

    /// Also the number of the run that each element is in, in the shape of the input.
    pub fn inverse<I: Integer>(mut self, inverse: &'a mut Tensor<I>) -> Self {
        self.extras.inverse = Some(&inverse.any);
        self
    }
}

/// Finds the runs of equal neighbours in `x`, in row-major order.
pub fn runs<T: Element>(gpu: &Gpu, x: &Tensor<T>, out: Runs<'_, T>) -> Result<()> {
    find(gpu, ("runs", false), &x.any, (&out.values.any, out.count), out.extras)
}

/// Finds the distinct elements of `x`, in rising order: the runs that a stable sort would leave.
pub fn unique<T: Element>(gpu: &Gpu, x: &Tensor<T>, out: Runs<'_, T>) -> Result<()> {
    find(gpu, ("unique", true), &x.any, (&out.values.any, out.count), out.extras)
}

fn find(
    gpu: &Gpu,
    (operation, sorts): (&'static str, bool),
    x: &AnyTensor,
    (values, count): (&AnyTensor, &Tensor<u32>),
    Extras { firsts, lengths, inverse }: Extras<'_>,
) -> Result<()> {
    let (count, room, items) =
        (as_count(operation, count)?, values.extent(operation, 0)?, x.layout.size() as usize);
    narrow(operation, items)?;
    expect_shape(operation, "values", values, &[room])?;
    let extras = [
        ("firsts", firsts, &[room][..], items),
        ("lengths", lengths, &[room], items + 1),
        ("inverse", inverse, &x.shape(), room.min(items)),
    ];
    for (name, tensor, shape, end) in extras {
        if let Some(tensor) = tensor {
            expect_shape(operation, name, tensor, shape)?;
            check_positions(operation, end, tensor.dtype)?;
        }
    }
    let given = extras.iter().filter_map(|&(name, tensor, ..)| Some((name, tensor?)));
    expect_apart(
        operation,
        &Vec::from_iter([("x", x), ("values", values), ("count", &count)].into_iter().chain(given)),
    )?;

    let has_origins = sorts && (firsts.is_some() || inverse.is_some());
    let origins = AnyTensor::temporary(gpu, Dtype::U32, &[if has_origins { items } else { 0 }])?;
    let keys = if sorts { sorted(gpu, x, has_origins.then_some(&origins))? } else { vector(x)? };
    let (keys, values, starts) = (bits(&keys), bits(values), AnyTensor::temporary(gpu, Dtype::U32, &[room])?);
    let inverse = inverse.map(vector).transpose()?;
    let numbers = match &inverse {
        Some(inverse) if !sorts => inverse.clone(),
        _ => AnyTensor::temporary(gpu, Dtype::U32, &[if inverse.is_some() { items } else { 0 }])?,
    };
    let outputs = [&values, &starts, &count, &numbers].map(Arg::any);
    let args = [&[Arg::any(&keys)], &Order::Ascending.masks(x.dtype)[..], &outputs].concat();
    kernels::runs::__KERNEL.launch(gpu, &[keys.dtype, ordinal_type(x.dtype), numbers.dtype], &args)?;

    if let Some(firsts) = firsts {
        kernels::run_firsts::__KERNEL.launch(
            gpu,
            &[firsts.dtype],
            &[&starts, &count, &origins, firsts].map(Arg::any),
        )?;
    }
    if let Some(lengths) = lengths {
        let args = [Arg::any(&starts), Arg::any(&count), Arg::scalar(items as u32), Arg::any(lengths)];
        kernels::run_lengths::__KERNEL.launch(gpu, &[lengths.dtype], &args)?;
    }
    inverse.filter(|_| sorts).map_or(Ok(()), |inverse| unsort(gpu, [origins, numbers], &inverse))
}

/// Given `entries`, which are origins and numbers, puts each number at its origin in `inverse`.
fn unsort(gpu: &Gpu, mut entries: [AnyTensor; 2], inverse: &AnyTensor) -> Result<()> {
    let items = inverse.shape()[0];
    if items * inverse.dtype.size() as usize > CACHED_BYTES {
        let words = || AnyTensor::temporary(gpu, Dtype::U32, &[items]);
        let near = [words()?, words()?];
        let rows = entries.iter().chain(&near).map(|tensor| tensor.broadcast(&[1, items]));
        let rows = rows.collect::<Result<Vec<_>>>()?;
        SMALL_PAIRS.run_coarsely(gpu, items - 1, WINDOW_BITS, &rows.iter().collect::<Vec<_>>())?;
        entries = near;
    }
    let [origins, numbers] = entries;
    let origins = Distinct { positions: Tensor::typed(origins), target: items as u32, all_present: true };
    let args = [Arg::any(&numbers), Arg::distinct(&origins), Arg::any(inverse)];
    kernels::unsort::__KERNEL.launch(gpu, &[inverse.dtype], &args)
}

/// The elements of `x`, as a sorted vector.
fn sorted(gpu: &Gpu, x: &AnyTensor, origins: Option<&AnyTensor>) -> Result<AnyTensor> {
    let items = x.layout.size() as usize;
    let (keys, sorted) = (vector(x)?, AnyTensor::temporary(gpu, x.dtype, &[items])?);
    let rows = [&keys, &sorted].into_iter().chain(origins).map(|tensor| tensor.broadcast(&[1, items]));
    let (rows, sorter) =
        (rows.collect::<Result<Vec<_>>>()?, if origins.is_some() { &KEYS_AND_POSITIONS } else { &KEYS });
    sorter.run(gpu, Order::Ascending, &rows.iter().collect::<Vec<_>>()).map(|()| sorted)
}
