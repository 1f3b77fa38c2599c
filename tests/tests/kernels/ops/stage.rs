//! Random cases: shapes, values, and views with guard values around them.

use cosize::ops::Reduction;
use cosize::{Dtype, Gpu, Indices, OutOfRange, Tensor};
use cosize_tests::{Convert, RandomView, Value, executors};
use fastrand::Rng;
use ndarray::{ArrayD, Dimension};

use super::oracle::{agree, round};

pub type Array = ArrayD<Value>;

/// Runs `case` for each item on the CPU executor, and again on the adapter or the portable profile, in turns.
pub fn for_each<Item: Copy + std::fmt::Debug>(
    items: impl IntoIterator<Item = Item>,
    case: impl Fn(&mut Stage, Item),
) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect("a number"));
    let (seed, rounds): (u64, u64) = (setting("COSIZE_SEED", 0), setting("COSIZE_ROUNDS", 1));
    let items: Vec<Item> = items.into_iter().collect();
    let gpus = match setting("COSIZE_SIMULATE", 0) {
        0 => executors(),
        size => [Gpu::cpu(), Gpu::simulate(size as u32).unwrap(), Gpu::simulate(1).unwrap()],
    };
    for seed in seed..seed + rounds {
        for (number, &item) in (0..).zip(&items) {
            for executor in [0, 1 + (number + seed) as usize % 2] {
                let (gpu, profile) = (&gpus[executor], if executor == 2 { ", portable" } else { "" });
                let mut stage = Stage::new(gpu.clone(), seed << 40 | (items.len() as u64) << 20 | number);
                stage.log = format!("seed {seed}, case {number}, {gpu}{profile}: {item:?}");
                case(&mut stage, item);
            }
        }
    }
}

/// Every pair.
pub fn pairs<A: Copy, B: Copy>(first: &[A], second: &[B]) -> Vec<(A, B)> {
    first.iter().flat_map(|&a| second.iter().map(move |&b| (a, b))).collect()
}

/// Which values a tensor is filled with.
#[derive(Clone, Copy, PartialEq)]
pub enum Values {
    /// Floats whose sums are exact, and any integers.
    Plain,
    /// With NaN, infinities and both zeros.
    Special,
    /// Factors whose products neither vanish nor overflow.
    Factors,
    /// Nearly all with every bit set, or none, so that and and or have something to find.
    Mostly(bool),
}

impl Values {
    pub fn suiting(reduction: Reduction) -> Self {
        match reduction {
            Reduction::Min | Reduction::Max | Reduction::LogSumExp => Self::Special,
            Reduction::Product => Self::Factors,
            Reduction::And | Reduction::All => Self::Mostly(true),
            Reduction::Or | Reduction::Any => Self::Mostly(false),
            _ => Self::Plain,
        }
    }
}

/// A buffer, and a view into it.
pub struct Placed {
    dtype: Dtype,
    buffer: Vec<Value>,
    view: RandomView,
    /// The place of each element in the buffer.
    places: ArrayD<usize>,
}

impl Placed {
    pub fn array(&self) -> Array {
        self.places.map(|&place| self.buffer[place])
    }

    pub fn shape(&self) -> &[usize] {
        self.places.shape()
    }

    /// The whole buffer, and the view.
    fn both<T: Convert>(&self, gpu: &Gpu) -> [Tensor<T>; 2] {
        assert_eq!(T::DTYPE, self.dtype);
        let data: Vec<T> = self.buffer.iter().map(|&value| T::from_value(value)).collect();
        let whole = Tensor::from_slice(gpu, &data, &[data.len()]).unwrap();
        let view = whole.with_layout(self.view.offset, self.view.layout()).unwrap();
        [whole, view]
    }

    pub fn upload<T: Convert>(&self, gpu: &Gpu) -> Tensor<T> {
        let [_, view] = self.both(gpu);
        view
    }

    /// Lets `op` write the view, and gives the whole buffer afterwards.
    pub fn write<T: Convert>(
        &self,
        gpu: &Gpu,
        op: impl FnOnce(&mut Tensor<T>) -> cosize::Result<()>,
    ) -> Written {
        let [whole, mut view] = self.both(gpu);
        op(&mut view)?;
        Ok(whole.to_vec()?.into_iter().map(T::value).collect())
    }
}

pub type Written = cosize::Result<Vec<Value>>;

/// Indices of a random type, with a random policy and values that it allows.
pub struct RandomIndices {
    pub placed: Placed,
    non_negative: bool,
    pub out_of_range: OutOfRange,
}

impl RandomIndices {
    /// The position that an index stands for.
    pub fn resolve(&self, index: Value, extent: usize) -> Option<usize> {
        let (Value::Int(index), extent) = (index, extent as i128) else { panic!("an index is an integer") };
        let position = if index < 0 && !self.non_negative { index + extent } else { index };
        let position =
            if self.out_of_range == OutOfRange::Clamp { position.clamp(0, extent - 1) } else { position };
        (0..extent).contains(&position).then_some(position as usize)
    }

    pub fn with<R>(&self, gpu: &Gpu, run: &mut dyn FnMut(Indices) -> R) -> R {
        let mut run =
            |indices: Indices| run(indices.non_negative(self.non_negative).out_of_range(self.out_of_range));
        match self.placed.dtype {
            Dtype::I32 => run((&self.placed.upload::<i32>(gpu)).into()),
            Dtype::U32 => run((&self.placed.upload::<u32>(gpu)).into()),
            _ => run((&self.placed.upload::<i64>(gpu)).into()),
        }
    }
}

/// One case on one executor.
pub struct Stage {
    pub gpu: Gpu,
    pub rng: Rng,
    /// What has been drawn, for the message of a failure.
    log: String,
}

impl Stage {
    pub fn new(gpu: Gpu, seed: u64) -> Self {
        Self { log: format!("seed {seed}, {gpu}"), gpu, rng: Rng::with_seed(seed) }
    }

    pub fn note<T: std::fmt::Debug>(&mut self, name: &str, value: T) -> T {
        self.log += &format!("\n  {name}: {value:?}");
        value
    }

    pub fn one_in(&mut self, chances: u32) -> bool {
        self.rng.u32(..chances) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// A shape of about `budget` elements at most, whose rank is at least `least` and at most 8.
    pub fn shape(&mut self, least: usize, budget: usize) -> Vec<usize> {
        let rank =
            if self.one_in(4) { self.rng.usize(least..=8) } else { self.rng.usize(least..=least.max(3)) };
        self.extents(rank, budget)
    }

    pub fn extents(&mut self, rank: usize, mut budget: usize) -> Vec<usize> {
        let mut shape = Vec::new();
        for left in (1..=rank).rev() {
            let most = if left > 3 { budget.min(3) } else { budget };
            let extent = match self.rng.u32(..4) {
                0 => self.rng.usize(1..=most),
                1 => 1 << self.rng.u32(..=most.ilog2()),
                _ => self.rng.usize(1..=most.min(12)),
            };
            budget /= extent;
            shape.push(if self.one_in(60) { 0 } else { extent });
        }
        self.rng.shuffle(&mut shape);
        shape
    }

    pub fn value(&mut self, dtype: Dtype, values: Values) -> Value {
        const SPECIAL: [f64; 7] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, 0.0, -0.0];
        let value = match values {
            Values::Mostly(set) if !self.one_in(20) => Value::Int(-i128::from(set)),
            _ if dtype == Dtype::Bool => Value::Int(self.rng.i128(0..2)),
            Values::Factors if dtype.is_float() => {
                Value::Float(if self.one_in(10) { self.pick(&[2.0, -0.5]) } else { self.pick(&[1.0, -1.0]) })
            }
            Values::Factors => Value::Int(self.pick(&[1, -1, 3, -5])),
            Values::Special if dtype.is_float() && self.one_in(30) => Value::Float(self.pick(&SPECIAL)),
            _ if dtype.is_float() => Value::Float(f64::from(self.rng.i32(-16..=16)) / 4.0),
            _ if self.one_in(3) => Value::Int(self.rng.i64(..).into()),
            _ => Value::Int(self.rng.i128(-4..=4)),
        };
        round(dtype, value)
    }

    fn place(
        &mut self,
        dtype: Dtype,
        shape: &[usize],
        may_repeat: bool,
        mut value: impl FnMut(&mut Self) -> Value,
    ) -> Placed {
        let view = RandomView::new(&mut self.rng, shape, may_repeat);
        let (buffer, steps) = ((0..view.length).map(|_| value(self)).collect(), view.steps());
        let places = ArrayD::from_shape_fn(shape, |at| {
            (view.offset + at.slice().iter().zip(&steps).map(|(&at, steps)| steps[at]).sum::<i64>()) as usize
        });
        self.log += &format!("\n  {dtype} {} at {}", view.layout(), view.offset);
        Placed { dtype, buffer, view, places }
    }

    pub fn input(&mut self, dtype: Dtype, shape: &[usize], values: Values) -> Placed {
        self.place(dtype, shape, true, |stage| stage.value(dtype, values))
    }

    /// A one-to-one view with old contents.
    pub fn target(&mut self, dtype: Dtype, shape: &[usize], values: Values) -> Placed {
        self.place(dtype, shape, false, |stage| stage.value(dtype, values))
    }

    /// A view to write, in a buffer full of a marker. A bool has no spare value, so its marker is random.
    pub fn output(&mut self, dtype: Dtype, shape: &[usize]) -> Placed {
        self.place(dtype, shape, false, |stage| match dtype {
            Dtype::Bool => stage.value(dtype, Values::Plain),
            _ => round(dtype, Value::Int(-77)),
        })
    }

    /// Indices that are good, or that their policy forgives, on any axis of at least this extent.
    pub fn indices(&mut self, shape: &[usize], extent: usize) -> RandomIndices {
        let (dtype, non_negative) = (self.pick(&[Dtype::I32, Dtype::U32, Dtype::I64]), self.one_in(3));
        let policies = [OutOfRange::Error, OutOfRange::Error, OutOfRange::Skip, OutOfRange::Clamp];
        let out_of_range = if extent == 0 { OutOfRange::Skip } else { self.pick(&policies) };
        self.note("policy", (non_negative, out_of_range));
        let (extent, skewed) = (extent as i128, self.one_in(3));
        let lowest = if non_negative || dtype == Dtype::U32 { 0 } else { -extent };
        let placed = self.place(dtype, shape, true, |stage| {
            let index = match out_of_range {
                OutOfRange::Skip | OutOfRange::Clamp if extent == 0 || stage.one_in(6) => {
                    stage.pick(&[-1, extent, -extent - 1, 1 << 30, 1 << 32, -(1 << 32), i64::MIN.into()])
                }
                _ if skewed && !stage.one_in(4) => extent / 2,
                _ => stage.rng.i128(lowest..extent),
            };
            round(dtype, Value::Int(index))
        });
        RandomIndices { placed, non_negative, out_of_range }
    }

    /// Checks that the view holds `expected`, rounded to its type, and that the rest of its buffer is untouched.
    #[track_caller]
    pub fn check(&self, out: &Placed, written: Written, expected: &Array, exact: bool) {
        let found = written.unwrap_or_else(|error| panic!("{error}\n{}", self.log));
        assert_eq!(out.shape(), expected.shape(), "{}", self.log);
        let mut wanted: Vec<_> = out.buffer.iter().map(|&guard| (guard, None)).collect();
        for (at, &place) in out.places.indexed_iter() {
            wanted[place] = (round(out.dtype, expected[&at]), Some(at));
        }
        for (place, (found, (wanted, at))) in found.into_iter().zip(wanted).enumerate() {
            let at = at.as_ref().map(Dimension::slice);
            assert!(
                agree(out.dtype, found, wanted, exact || at.is_none()),
                "element {place} of the buffer, at {at:?} in the view, is {found:?} and not {wanted:?}\n{}",
                self.log
            );
        }
    }
}
