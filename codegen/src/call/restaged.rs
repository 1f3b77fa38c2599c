//! Values that a restage hands to other threads, with the flags that must go along.

use rustc_hash::FxHashMap;

use super::exact::Flag;
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::tile::{Kernel, Op, Restage, Statement, Value, walk};

pub struct Restaged {
    /// By result.
    sent: FxHashMap<Id<Value>, Id<Value>>,
    /// A result, and a flag of its value as it is sent and received.
    flags: Vec<[Id<Value>; 3]>,
}

impl Restaged {
    pub fn new(body: &[Statement]) -> Self {
        let mut sent = FxHashMap::default();
        walk(body, &mut |statement, _| {
            if let Statement::Restage(Restage { values, results, .. }) = statement {
                sent.extend(results.iter().copied().zip(values.iter().copied()));
            }
        });
        Self { sent, flags: Vec::new() }
    }

    /// What was sent, if `value` is the result of a restage.
    pub fn sent(&self, value: Id<Value>) -> Option<Id<Value>> {
        self.sent.get(&value).copied()
    }

    /// `flag`, as the thread that receives `result` has it.
    pub fn carry(&mut self, kernel: &mut Kernel, result: Id<Value>, flag: Flag) -> Flag {
        let (flag, received) = (flag?, kernel.value(Op::Result, Dtype::Bool));
        self.flags.push([result, flag, received]);
        Some(received)
    }

    /// Adds the flags that belong to `restage`.
    pub fn complete(&self, restage: &mut Restage) {
        for &[result, flag, received] in &self.flags {
            if restage.results.contains(&result) {
                restage.values.push(flag);
                restage.results.push(received);
            }
        }
    }
}
