//! Deriving one call from another.

use cosize_layout::Layout;

use super::{Call, View};
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::error::{PlanError, extent};
use crate::tile::*;

impl Call {
    /// A call with nothing in it yet, for passes that are the same for every kernel.
    pub(crate) fn named(name: &str) -> Self {
        let kernel = Kernel { name: name.into(), ..Kernel::default() };
        Self {
            kernel,
            extents: Vec::new(),
            operands: Vec::new(),
            buffers: Vec::new(),
            pending: None,
            has_class_schedule: false,
            rounding: None,
        }
    }

    /// The same arguments, with another body and no schedule.
    pub(crate) fn with_body(&self, body: Vec<Statement>) -> Self {
        let mut call = self.clone();
        (call.kernel.body, call.kernel.schedule, call.has_class_schedule) = (body, None, false);
        call
    }

    pub(crate) fn add_axis(&mut self, name: &str, extent: u32) -> Id<Axis> {
        self.extents.push(extent.into());
        self.kernel.axis(name)
    }

    /// A loop with a dim of its own.
    pub(crate) fn add_loop(&mut self, name: &str, axis: Id<Axis>) -> Id<Loop> {
        let dim = self.kernel.dims.push(Dim { name: name.into() });
        self.kernel.new_loop(axis, dim)
    }

    pub(crate) fn add_tensor(
        &mut self,
        name: &str,
        role: Role,
        dtype: Dtype,
        shape: Vec<Id<Axis>>,
        view: View,
    ) -> Id<Param> {
        self.operands.push(Some(view.into()));
        self.kernel.param(name, role, dtype, shape)
    }

    pub(crate) fn row_major(&self, shape: &[Id<Axis>]) -> Result<Layout, PlanError> {
        let extents: Vec<i64> = shape.iter().map(|&axis| self.length(axis) as i64).collect();
        extent(
            extents.iter().fold(1, |size: u64, &extent| size.saturating_mul(extent as u64)),
            "elements of scratch",
        )?;
        Ok(Layout::row_major(&extents).expect("the size fits 32 bits"))
    }

    /// A loop with as many steps as all of `loops` have together.
    pub(crate) fn add_product_loop(&mut self, loops: &[Id<Loop>]) -> Result<Id<Loop>, PlanError> {
        self.rely_on_extents(loops.iter().any(|&over| self.is_rounded(self.kernel.loops[over].axis)));
        let axis =
            self.add_axis("items", extent(self.steps(loops), "updates in one merge that is not atomic")?);
        Ok(self.add_loop("item", axis))
    }

    /// One loop that takes the steps of all of `loops`, in row-major order.
    pub(crate) fn flatten(&mut self, loops: &[Id<Loop>]) -> Result<Id<Loop>, PlanError> {
        // A loop of one step would only cost a division, and the others their vectors.
        let (single, loops): (Vec<_>, Vec<_>) = loops.iter().partition(|&&over| self.loop_extent(over) == 1);
        for coordinate in self.kernel.coordinates(&single) {
            self.kernel.values[coordinate].op = Op::Literal(0.into());
        }
        let loops = &loops[..];
        if let &[only] = loops
            && !self.kernel.loops[only].reversed
        {
            return Ok(only);
        }
        let flat = self.add_product_loop(loops)?;
        self.kernel.substitute_steps(loops, self.kernel.loops[flat].coordinate);
        Ok(flat)
    }
}
