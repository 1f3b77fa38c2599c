//! What a case is. The peers and the report read these types as JSON.

use serde::Serialize;

use crate::authored::Authored;
use crate::programs::Program;
use crate::work::{Distribution, Work};

/// One thing to check and time.
#[derive(Clone, Serialize)]
pub struct Case {
    pub name: String,
    pub group: &'static str,
    #[serde(rename = "work")]
    pub task: Task,
    pub dtype: Dtype,
    /// How many elements into its buffer the input starts.
    pub offset: usize,
    pub indices: Distribution,
    pub goal: Goal,
}

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Task {
    /// Work that the case's type, offset and indices vary.
    Op(Work),
    /// Kernels and ops that bring their own inputs.
    Authored(Authored),
    Program(Program),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Dtype {
    F32,
    F16,
}

/// What a case's time is held against. `of` names another case.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Goal {
    /// The time over the fastest peer's. Without a target it is only reported.
    Peers {
        at_most: Option<f64>,
    },
    /// The time over PyTorch eager's.
    Eager {
        at_most: f64,
    },
    Bandwidth {
        of: String,
        at_least: f64,
    },
    Time {
        of: String,
        at_most: f64,
    },
    /// The time for each byte, which may differ by this factor either way.
    Linear {
        of: String,
        within: f64,
    },
    Milliseconds {
        at_most: f64,
    },
    /// It is there for another case to be held against.
    Baseline,
}

impl Goal {
    pub fn baseline(&self) -> Option<&str> {
        match self {
            Self::Bandwidth { of, .. } | Self::Time { of, .. } | Self::Linear { of, .. } => Some(of),
            Self::Peers { .. } | Self::Eager { .. } | Self::Milliseconds { .. } | Self::Baseline => None,
        }
    }
}

impl Case {
    /// With aligned f32 data and uniform indices.
    pub fn new(name: impl Into<String>, group: &'static str, task: Task, goal: Goal) -> Self {
        let (dtype, indices) = (Dtype::F32, Distribution::Uniform);
        Self { name: name.into(), group, task, dtype, offset: 0, indices, goal }
    }

    pub fn op(&self) -> Option<&Work> {
        if let Task::Op(work) = &self.task { Some(work) } else { None }
    }

    pub fn title(&self) -> String {
        match &self.task {
            Task::Op(work) => work.title(),
            Task::Authored(authored) => authored.title.clone(),
            Task::Program(program) => program.title.clone(),
        }
    }

    /// The bytes that any implementation must move. Bandwidth is these over the time.
    pub fn bytes(&self) -> usize {
        match &self.task {
            Task::Op(work) => {
                let (elements, indices) = work.traffic();
                elements * if self.dtype == Dtype::F16 { 2 } else { 4 } + indices * size_of::<i32>()
            }
            Task::Authored(authored) => authored.bytes,
            Task::Program(program) => program.bytes,
        }
    }
}
