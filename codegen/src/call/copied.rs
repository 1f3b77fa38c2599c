//! Values that a copy hands to other threads, with the flags that must go along.

use rustc_hash::FxHashMap;

use super::exact::Flag;
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::tile::{Kernel, Op, SharedCopy, Statement, Value, walk};

pub struct Copied {
    /// By result.
    sent: FxHashMap<Id<Value>, Id<Value>>,
    /// A result, and a flag of its value as it is sent and received.
    flags: Vec<[Id<Value>; 3]>,
}

impl Copied {
    pub fn new(body: &[Statement]) -> Self {
        let mut sent = FxHashMap::default();
        walk(body, &mut |statement, _| {
            if let Statement::Copy(SharedCopy { values, results, .. }) = statement {
                sent.extend(results.iter().copied().zip(values.iter().copied()));
            }
        });
        Self { sent, flags: Vec::new() }
    }

    /// What was sent, if `value` is the result of a copy.
    pub fn sent(&self, value: Id<Value>) -> Option<Id<Value>> {
        self.sent.get(&value).copied()
    }

    /// `flag`, as the thread that receives `result` has it.
    pub fn received(&mut self, kernel: &mut Kernel, result: Id<Value>, flag: Flag) -> Flag {
        let (flag, received) = (flag?, kernel.value(Op::Result, Dtype::Bool));
        self.flags.push([result, flag, received]);
        Some(received)
    }

    /// Adds the flags that belong to `copy`.
    pub fn complete(&self, copy: &mut SharedCopy) {
        for &[result, flag, received] in &self.flags {
            if copy.results.contains(&result) {
                copy.values.push(flag);
                copy.results.push(received);
            }
        }
    }
}
