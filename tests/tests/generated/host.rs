//! A case bound without the runtime, so that it can be planned for a device with any limits.

use cosize::{Dtype, Layout};
use cosize_codegen::call::{self, BadIndex, Bytes, Call, IndexArgument, Signature, View};
use cosize_codegen::execute::{reference, simulate};
use cosize_codegen::plan::Plan;
use cosize_codegen::scalar::Scalar;
use cosize_codegen::tile::IndexPolicy;
use cosize_tests::Value;

use crate::case::{Argument, Case, Data};

/// The buffers of a launch, and the bad index that it has met.
#[derive(Clone, Default)]
pub struct Host {
    pub buffers: Vec<Vec<u8>>,
    pub bad_index: Option<BadIndex>,
    overruns: bool,
}

impl Host {
    pub fn bind(case: &Case) -> (Call, Self) {
        let mut host = Self { overruns: case.overruns, ..Self::default() };
        let arguments = case.arguments.iter().map(|argument| host.argument(argument)).collect();
        let buffers = host.buffers.iter().map(|bytes| Bytes(bytes.len() as u64)).collect();
        let signature = Signature { arguments, buffers, ..Signature::default() };
        (Call::new(&case.kernel, &signature).expect("the arguments fit the kernel"), host)
    }

    fn argument(&mut self, argument: &Argument) -> call::Argument {
        let index = |dtype, view, policy, target: Option<u32>| {
            let distinct = target.is_some();
            call::Argument::Index(IndexArgument { dtype, view, policy, target, distinct, groups: None })
        };
        match argument {
            Argument::Extent(extent) => call::Argument::Extent(*extent as u64),
            Argument::Input(data) | Argument::Output(data) => {
                call::Argument::Tensor(data.dtype, self.view(data))
            }
            Argument::Index(data, policy) => index(data.dtype, self.view(data), *policy, None),
            Argument::Distinct(positions, extent) => {
                index(Dtype::U32, self.words(positions), IndexPolicy::default(), Some(*extent))
            }
            // With no longest run known, as for segments that were made on the device.
            Argument::Segments(offsets) => call::Argument::Segments {
                holds_all: true,
                view: self.words(offsets),
                items: offsets[offsets.len() - 1],
                longest: None,
            },
        }
    }

    fn words(&mut self, words: &[u32]) -> View {
        let elements = words.iter().map(|&word| Value::Int(word.into())).collect();
        let layout = Layout::row_major(&[words.len() as i64]).unwrap();
        self.view(&Data { dtype: Dtype::U32, elements, offset: 0, layout })
    }

    fn view(&mut self, data: &Data) -> View {
        let (mut bytes, width) = (Vec::new(), data.dtype.bits() as usize);
        for (at, element) in data.elements.iter().enumerate() {
            let bits = Scalar::from_float(Dtype::F64, element.float()).cast(data.dtype).bits();
            match at * width % 8 {
                0 => bytes.extend(&bits.to_le_bytes()[..width.div_ceil(8)]),
                shift => bytes[at / 2] |= (bits as u8) << shift,
            }
        }
        bytes.resize(bytes.len().max(1).next_multiple_of(16), 0);
        self.buffers.push(bytes);
        View { buffer: self.buffers.len() - 1, offset: data.offset, layout: data.layout.clone() }
    }

    fn slices(&mut self) -> Vec<&mut [u8]> {
        self.buffers.iter_mut().map(|bytes| &mut bytes[..]).collect()
    }

    pub fn interpret(&mut self, call: &Call) {
        let bad_index = reference::run(call, &[], &mut self.slices()).unwrap();
        self.bad_index = self.bad_index.or(bad_index);
    }

    pub fn simulate(&mut self, plan: &Plan, subgroup_size: u32) -> Result<(), simulate::Hazard> {
        let bad_index = simulate::run(plan, &[], &mut self.slices(), subgroup_size)?;
        self.bad_index = self.bad_index.or(bad_index);
        Ok(())
    }

    /// How the error and the first `count` buffers differ from those of `expected`, if they do.
    pub fn difference(&self, expected: &Self, count: usize) -> Option<String> {
        if self.bad_index != expected.bad_index {
            return Some(format!("the error is {:?}, not {:?}", self.bad_index, expected.bad_index));
        }
        (!self.overruns || self.bad_index.is_none()).then_some(())?;
        let buffer = (0..count).find(|&buffer| self.buffers[buffer] != expected.buffers[buffer])?;
        let byte = self.buffers[buffer].iter().zip(&expected.buffers[buffer]).position(|(a, b)| a != b)?;
        Some(format!("buffer {buffer} differs from byte {byte}"))
    }
}
