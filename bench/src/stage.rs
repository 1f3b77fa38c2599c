//! Where a case gets its tensors, and says what its outputs should hold.

use anyhow::Context;
use cosize::__private::placeholder;
use cosize::{Element, Gpu, Result, Tensor};
use rayon::prelude::*;

use crate::case::Case;
use crate::check::Checker;
use crate::data::Output;
use crate::pools::Pools;
use crate::reference::{Expected, Reference};
use crate::work::elements;

/// The launches that are timed as one.
pub type Launch = Box<dyn FnMut(&Gpu) -> Result<()>>;

type Check = Box<dyn FnOnce(&Gpu, &Checker) -> anyhow::Result<()>>;

pub struct Stage<'a> {
    pub gpu: &'a Gpu,
    /// Without them the launches are only planned, and tensors have no contents.
    pools: Option<&'a Pools>,
    checks: Vec<Check>,
}

impl<'a> Stage<'a> {
    pub fn new(gpu: &'a Gpu, pools: Option<&'a Pools>) -> Self {
        Self { gpu, pools, checks: Vec::new() }
    }

    fn tensor<T: Element>(
        &self,
        shape: &[usize],
        real: impl FnOnce(&Pools) -> Result<Tensor<T>>,
    ) -> Result<Tensor<T>> {
        self.pools.map_or_else(|| placeholder(self.gpu, shape), real)
    }

    /// An op's input.
    pub fn pooled<T: Element>(&self, case: &Case, shape: &[usize]) -> Result<Tensor<T>> {
        self.tensor(shape, |pools| pools.view(self.gpu, case, shape))
    }

    pub fn upload<T: Element>(&self, shape: &[usize], values: impl FnOnce() -> Vec<T>) -> Result<Tensor<T>> {
        self.tensor(shape, |_| Tensor::from_slice(self.gpu, &values(), shape))
    }

    /// A tensor with `at` of each row-major position.
    pub fn input<T: Element + Send>(
        &self,
        shape: &[usize],
        at: impl Fn(usize) -> T + Sync,
    ) -> Result<Tensor<T>> {
        self.upload(shape, || (0..elements(shape)).into_par_iter().map(&at).collect())
    }

    /// A tensor of zeros, which [`Self::check`] compares with what `reference` then makes.
    pub fn output<O: Output + Element, R: Fn(usize) -> Expected + Sync + 'static>(
        &mut self,
        name: &'static str,
        shape: &[usize],
        reference: impl FnOnce() -> R + 'static,
    ) -> Result<Tensor<O>> {
        let out = self.tensor(shape, |_| Tensor::zeros(self.gpu, shape))?;
        let checked = out.clone();
        self.checks.push(Box::new(move |gpu, checker| {
            let reference: Reference = Box::new(reference());
            checker.check(gpu, &checked, &reference).with_context(|| format!("in `{name}`"))
        }));
        Ok(out)
    }

    /// Checks every element of every output.
    pub fn check(self, checker: &Checker) -> anyhow::Result<()> {
        anyhow::ensure!(!self.checks.is_empty(), "the case has no output to check");
        self.checks.into_iter().try_for_each(|check| check(self.gpu, checker))
    }
}
