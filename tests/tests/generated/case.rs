//! A kernel in tile IR with its arguments on the host, ready to run on any executor.

use cosize::__private::{Arg, Definition};
use cosize::{Distinct, Dtype, Gpu, Indices, Layout, Result, Segments, Tensor};
use cosize_codegen::tile::{IndexPolicy, Kernel};
use cosize_tests::{Convert, RandomView, Value, with_type};
use fastrand::Rng;

/// A buffer's elements, and the view of them that the kernel gets.
pub struct Data {
    pub dtype: Dtype,
    pub elements: Vec<Value>,
    pub offset: i64,
    pub layout: Layout,
}

pub enum Argument {
    Extent(usize),
    Input(Data),
    Output(Data),
    /// Of i32.
    Index(Data, IndexPolicy),
    /// Positions, and the extent that they are below.
    Distinct(Vec<u32>, u32),
    Segments(Vec<u32>),
}

pub struct Case {
    definition: Definition,
    pub kernel: Kernel,
    pub arguments: Vec<Argument>,
    /// Whether a range may run off an axis. It may end there, so only the error is sure.
    pub overruns: bool,
}

/// An argument on a device.
trait Uploaded {
    fn arg(&self) -> Arg<'_>;

    /// The whole buffer, inside the view and out.
    fn read(&self) -> Result<Vec<Value>> {
        Ok(Vec::new())
    }
}

impl<T: Convert> Uploaded for [Tensor<T>; 2] {
    fn arg(&self) -> Arg<'_> {
        Arg::tensor(&self[1])
    }

    fn read(&self) -> Result<Vec<Value>> {
        // Index errors come with the view.
        self[1].to_vec()?;
        Ok(self[0].to_vec()?.into_iter().map(T::value).collect())
    }
}

impl Uploaded for Segments {
    fn arg(&self) -> Arg<'_> {
        Arg::segments(self)
    }
}

impl Uploaded for Distinct {
    fn arg(&self) -> Arg<'_> {
        Arg::distinct(self)
    }
}

impl Uploaded for usize {
    fn arg(&self) -> Arg<'_> {
        Arg::extent(*self)
    }
}

impl Data {
    /// A random view of `shape` over `element`s.
    pub fn random(
        rng: &mut Rng,
        dtype: Dtype,
        shape: &[usize],
        may_repeat: bool,
        mut element: impl FnMut(&mut Rng) -> i128,
    ) -> Self {
        let view = RandomView::new(rng, shape, may_repeat);
        let elements = (0..view.length).map(|_| Value::Int(element(rng))).collect();
        Self { dtype, elements, offset: view.offset, layout: view.layout() }
    }

    /// The buffer and the view.
    fn upload<T: Convert>(&self, gpu: &Gpu) -> Result<[Tensor<T>; 2]> {
        let elements: Vec<_> = self.elements.iter().map(|&value| T::from_value(value)).collect();
        let whole = Tensor::from_slice(gpu, &elements, &[elements.len()])?;
        Ok([whole.clone(), whole.with_layout(self.offset, self.layout.clone())?])
    }
}

impl Case {
    pub fn new(kernel: &Kernel, arguments: Vec<Argument>) -> Self {
        cosize_codegen::check::check(kernel).expect("the test's kernel is valid");
        Self {
            definition: Definition::new(kernel.to_bytes().leak()),
            kernel: kernel.clone(),
            arguments,
            overruns: false,
        }
    }

    fn launch(&self, gpu: &Gpu) -> Result<Vec<Box<dyn Uploaded>>> {
        let (mut uploaded, mut index_tensors) = (Vec::<Box<dyn Uploaded>>::new(), Vec::new());
        for argument in &self.arguments {
            uploaded.push(match argument {
                Argument::Extent(extent) => Box::new(*extent),
                Argument::Input(data) | Argument::Output(data) => {
                    with_type!(data.dtype, |T| Box::new(data.upload::<T>(gpu)?))
                }
                Argument::Segments(offsets) => Box::new(Segments::new(gpu, offsets)?),
                Argument::Distinct(positions, extent) => {
                    Box::new(Distinct::new(gpu, positions, *extent as usize)?)
                }
                Argument::Index(data, policy) => {
                    index_tensors.push((uploaded.len(), data.upload::<i32>(gpu)?, *policy));
                    Box::new(0)
                }
            });
        }
        let indices: Vec<_> = index_tensors
            .iter()
            .map(|(place, [_, view], policy)| {
                (
                    *place,
                    Indices::from(view).non_negative(policy.non_negative).out_of_range(policy.out_of_range),
                )
            })
            .collect();
        let mut args: Vec<_> = uploaded.iter().map(|argument| argument.arg()).collect();
        indices.iter().for_each(|(place, indices)| args[*place] = Arg::indices(indices));
        self.definition.launch(gpu, &[], &args)?;
        drop(args);
        Ok(uploaded)
    }

    /// The buffers of the outputs.
    pub fn run(&self, gpu: &Gpu) -> Result<Vec<Vec<Value>>> {
        let outputs = self
            .launch(gpu)?
            .into_iter()
            .zip(&self.arguments)
            .filter(|(_, argument)| matches!(argument, Argument::Output(_)));
        outputs.map(|(uploaded, _)| uploaded.read()).collect()
    }

    /// Launches it and reads nothing back, as under `export`.
    pub fn start(&self, gpu: &Gpu) -> Result<()> {
        self.launch(gpu).map(drop)
    }

    pub fn explain(&self, gpu: &Gpu) -> String {
        gpu.explain(|gpu| self.start(gpu)).unwrap_or_else(|error| error.to_string())
    }
}
