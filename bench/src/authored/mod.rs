//! Kernels as their authors write them. A row is its kernel, one function here, and a line in the catalog.

pub mod attention;
pub mod contractions;
pub mod images;
pub mod loops;
pub mod meshes;
pub mod particles;
pub mod products;
pub mod transformers;

use std::rc::Rc;

use cosize::Result;
use serde::Serialize;
use serde_json::Value;

use crate::stage::{Launch, Stage};

type SetUp = dyn Fn(&mut Stage) -> Result<Launch>;

/// A row at one size.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Authored {
    #[serde(skip)]
    pub title: String,
    /// Those that any implementation must move.
    #[serde(skip)]
    pub bytes: usize,
    /// What the peers are asked to do: a `kind`, and its sizes by name.
    peer_work: Value,
    #[serde(skip)]
    set_up: Rc<SetUp>,
}

impl Authored {
    pub fn new(
        title: String,
        bytes: usize,
        peer_work: Value,
        set_up: impl Fn(&mut Stage) -> Result<Launch> + 'static,
    ) -> Self {
        Self { title, bytes, peer_work, set_up: Rc::new(set_up) }
    }

    pub fn set_up(&self, stage: &mut Stage) -> Result<Launch> {
        (self.set_up)(stage)
    }
}
