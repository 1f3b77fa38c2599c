//! Whole programs, whose time is the host's as much as the device's.

mod bare;
pub mod llama;

use std::rc::Rc;

use anyhow::{Result, ensure};
use cosize::ops::{self, Attention, Reduction};
use cosize::{Gpu, Tensor, f16};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

pub use self::bare::bare_sum;
use crate::Arguments;
use crate::work::extents;

/// What is timed. It makes its own reads and waits.
pub type Run = Box<dyn FnMut(&Gpu) -> Result<()>>;

type SetUp = dyn Fn(&Gpu, &Arguments) -> Result<Run>;

/// A row at one size.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Program {
    #[serde(skip)]
    pub title: String,
    /// Those that any implementation must move.
    #[serde(skip)]
    pub bytes: usize,
    /// How many times one [`Run`] does the work.
    #[serde(skip)]
    pub repeats: u32,
    /// What the peers are asked to do: a `kind`, and its sizes by name.
    peer_work: Value,
    /// It checks the program's results too.
    #[serde(skip)]
    pub set_up: Rc<SetUp>,
}

impl Program {
    fn new(
        title: String,
        bytes: usize,
        peer_work: Value,
        set_up: impl Fn(&Gpu, &Arguments) -> Result<Run> + 'static,
    ) -> Self {
        Self { title, bytes, repeats: 1, peer_work, set_up: Rc::new(set_up) }
    }
}

pub fn new_tensor(length: usize) -> Program {
    let title = format!("a new tensor of {}, filled, then dropped", extents(&[length]));
    Program::new(title, 4 * length, json!({ "kind": "new_tensor", "length": length }), move |gpu, _| {
        for _ in 0..2 {
            let mut x = Tensor::zeros(gpu, &[length])?;
            ensure!(x.to_vec()?.iter().all(|&own| own == 0.0), "a new tensor is not zero");
            ops::fill(gpu, 1.0_f32, &mut x)?;
            ensure!(x.to_vec()?.iter().all(|&own| own == 1.0), "it was not filled");
        }
        Ok(Box::new(move |gpu| Ok(ops::fill(gpu, 1.0_f32, &mut Tensor::zeros(gpu, &[length])?)?)))
    })
}

/// The elements of a small sum. They are whole, so that it is exact.
fn addends(length: usize) -> Vec<f32> {
    (0..length).map(|at| (at * at % 17) as f32).collect()
}

/// `longest` must be more sizes than a device remembers launches, for each to be new.
pub fn sum_of_new_size(longest: usize) -> Program {
    let title = format!("a sum of a new size each time, up to {longest}");
    Program::new(title, 2 * longest, json!({ "kind": "sum_of_new_size" }), move |gpu, _| {
        let (values, sums) = (addends(longest), Tensor::<f32>::zeros(gpu, &[longest])?);
        let (x, mut sum) = (Tensor::from_slice(gpu, &values, &[longest])?, Tensor::<f32>::zeros(gpu, &[])?);
        for last in 0..longest {
            ops::reduce(gpu, &x.slice(0, ..=last)?, &[0], Reduction::Sum, &mut sums.select(0, last)?)?;
        }
        let expected = values.iter().scan(0.0_f32, |sum, own| {
            *sum += own;
            Some(*sum)
        });
        ensure!(sums.to_vec()?.into_iter().eq(expected), "a sum is wrong");
        let mut length = 0;
        Ok(Box::new(move |gpu| {
            length = length % longest + 1;
            Ok(ops::reduce(gpu, &x.slice(0, ..length)?, &[0], Reduction::Sum, &mut sum)?)
        }))
    })
}

/// One query for each of 32 heads, which share 8 heads of keys. Every class of lengths has been planned before it is timed.
pub fn attention_of_new_length(longest: usize) -> Program {
    let title = format!("attention of one query over a cache of a new length each time, up to {longest}");
    Program::new(title, 1024 * longest, json!({ "kind": "attention_of_new_length" }), move |gpu, _| {
        // With queries of zero, the result is the mean of the values so far.
        let values = addends(longest);
        let elements =
            Vec::from_iter((0..8 * longest * 64).map(|at| f16::from_f32(values[at / 64 % longest])));
        let cache = Tensor::from_slice(gpu, &elements, &[8, longest, 64])?;
        let (q, mut out) = (Tensor::zeros(gpu, &[32, 1, 64])?, Tensor::zeros(gpu, &[32, 1, 64])?);
        let attend = move |gpu: &Gpu, length: usize, out: &mut Tensor<f16>| {
            let seen = cache.slice(1, ..length)?;
            ops::attention(gpu, &q, &seen, &seen, Attention::default().causal(true), out)
        };
        for length in 1..=longest {
            attend(gpu, length, &mut out)?;
            let mean = values[..length].iter().sum::<f32>() / length as f32;
            let is_right = |own: &f16| (own.to_f32() - mean).abs() <= mean / 1000.0;
            ensure!(out.to_vec()?.iter().all(is_right), "the mean of {length} values is wrong");
        }
        let mut length = 0;
        Ok(Box::new(move |gpu| {
            // A stride that meets every length, so that each batch has short ones and long ones.
            length = (length + 1021) % longest;
            Ok(attend(gpu, length + 1, &mut out)?)
        }))
    })
}

pub fn sum_read_back(length: usize) -> Program {
    let title = format!("a sum of {length}, read back");
    Program::new(title, 4 * length, json!({ "kind": "sum_read_back", "length": length }), move |gpu, _| {
        let (values, mut sum) = (addends(length), Tensor::<f32>::zeros(gpu, &[])?);
        let (x, expected) = (Tensor::from_slice(gpu, &values, &[length])?, values.iter().sum::<f32>());
        Ok(Box::new(move |gpu| {
            ops::reduce(gpu, &x, &[0], Reduction::Sum, &mut sum)?;
            ensure!(sum.item()? == expected, "the sum is wrong");
            Ok(())
        }))
    })
}

pub fn upload(words: usize) -> Program {
    let title = format!("upload {} bytes", extents(&[4 * words]));
    Program::new(title, 4 * words, json!({ "kind": "upload", "length": words }), move |gpu, _| {
        let values: Vec<u32> = (0..words as u32).into_par_iter().collect();
        ensure!(Tensor::from_slice(gpu, &values, &[words])?.to_vec()? == values, "it came back changed");
        Ok(Box::new(move |gpu| Ok(Tensor::from_slice(gpu, &values, &[words]).map(drop)?)))
    })
}
