//! All that decides a shader's text. Extents and strides are not part of it, only their classes.

use crate::arena::Id;
use crate::dtype::Dtype;
use crate::lane::Element;
use crate::tile::{Axis, Kernel, Loop, Param, Subscript, Value};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spec {
    /// It has a schedule.
    pub kernel: Kernel,
    /// What this pass is for, if its launch has several.
    pub job: &'static str,
    /// By loop.
    pub edges: Vec<Edge>,
    /// By parameter; `None` for all that the pass does not address.
    pub tensors: Vec<Option<TensorClass>>,
    pub bindings: Vec<Binding>,
    /// The computed subscripts that are known to be in range, each with its axis.
    pub in_range: Vec<(Id<Value>, Id<Axis>)>,
    /// Whether a thread has turns to spare for [`MOST_ROLLED`](super::MOST_ROLLED) more in each of its own.
    pub may_roll: bool,
    /// What the tiles that are clear of every edge run instead.
    pub interior: Option<Box<InteriorTiles>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InteriorTiles {
    /// With the same schedule and bindings.
    pub spec: Spec,
    pub bounds: Vec<TileBounds>,
}

/// A loop, and the axes whose extents are the origin of its first interior tile, and the steps from there.
pub type TileBounds = (Id<Loop>, [Id<Axis>; 2]);

impl Spec {
    /// Whether the pass reaches this tensor in pieces of less than a word.
    pub fn is_narrow(&self, param: Id<Param>) -> bool {
        let class = self.tensors[param.index()].as_ref();
        class.is_some_and(|class| class.width * self.kernel.stored(param).bits() < 32)
    }
}

/// How a loop's extent meets the tile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Edge {
    /// A divisor of the extent: this many neighbours share a mask. If it is the tile's extent, there is no mask.
    pub multiple: u32,
    pub single_tile: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorClass {
    /// `None` for a coordinate tensor, whose elements are their own addresses.
    pub binding: Option<usize>,
    /// The elements in one access.
    pub width: u32,
    /// The mode that they are neighbours on.
    pub vector_mode: usize,
    /// What divides the offset and the strides that the shader is told, where that lets fields in one word share a load.
    pub grain: u32,
    /// The accesses that do not go along that mode, a vector at a time, by a loop's own coordinate.
    pub placements: Vec<Placement>,
    pub modes: Vec<Vec<LeafClass>>,
    /// For segment offsets: enough halvings to search them.
    pub search_steps: u32,
    /// u32 or u64: what holds every address in the binding.
    pub address: Dtype,
    /// For an index with a [`Window`](crate::call::Window), u32 or u64: what holds every position on the whole axis.
    pub window: Option<Dtype>,
}

/// Where an access lies in its tensor's vectors.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Placement {
    pub subscripts: Vec<Subscript>,
    /// Its lane, before its constants and the thread's slots are added. Without one the shader works the lane out.
    pub phase: Option<u32>,
}

/// What the shader knows of a leaf. The rest is read from the uniform buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LeafClass {
    pub extent: Option<u32>,
    pub stride: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Binding {
    pub name: String,
    pub element: Element,
    pub writable: bool,
    pub pages: u32,
}
