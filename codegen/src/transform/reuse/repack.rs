//! A product is slow to move a tensor whose narrow rows do not begin on vectors, or which has no neighbours along the loops
//! of its tile, as a convolution's filters. Where it has work enough, such a tensor goes through scratch that lies better.

use cosize_layout::{Layout, Leaf};

use super::find::{Reuse, sources};
use crate::arena::Id;
use crate::call::{Bytes, COORDINATES, Call, View};
use crate::schedule::{VECTOR_BYTES, unit_mode};
use crate::tile::*;
use crate::transform::oversize::hazards::copy;
use crate::transform::{Part, Rewriter, Strategy, with};

/// How often each element must be used to pay for its copy, and the steps of a product that pay for a dispatch.
const LEAST_USES: u64 = 256;
const LEAST_STEPS: u64 = 1 << 26;
/// The fewest elements in a row that pay for its padding.
const LEAST_ROW: i64 = 32;

pub const REPACK: Strategy = Strategy {
    name: "repack a product's tensor",
    because: Some("its tiles cannot be moved in whole vectors"),
    find: |rewriter, part| {
        with(rewriter.badly_laid(part), |rewriter, (param, layout), Part { mut call, job, .. }| {
            let bytes = call
                .kernel
                .stored(param)
                .bytes_of(layout.cosize() as u64)
                .next_multiple_of(VECTOR_BYTES.into());
            let packed = View { buffer: rewriter.scratch.new_buffer(Bytes(bytes)), offset: 0, layout };
            let (mut moving, Param { role, shape, .. }) = (call.clone(), call.kernel.params[param].clone());
            let scratch =
                moving.add_tensor("packed", Role::InOut, call.kernel.stored(param), shape, packed.clone());
            call.operands[param.index()] = Some(packed.into());
            if role == Role::In {
                rewriter.then(copy(&moving, param, scratch, false), "repack");
                rewriter.then(call, job);
            } else {
                rewriter.then(call, job);
                rewriter.then(copy(&moving, scratch, param, false), "copy back");
            }
            Ok(())
        })
    },
};

impl Reuse {
    /// The mode along which a narrow output should lie, if its own rows are a part of a side. Each element of those would
    /// be stored by itself.
    fn better_rows(&self, param: Id<Param>) -> Option<usize> {
        let kernel = &self.call.kernel;
        let access =
            nest(&kernel.body).1.iter().flat_map(Statement::written).find(|own| own.param == param)?;
        let unit = unit_mode(&self.call.leaves(param))?;
        (kernel.stored(param).size() < 4 && kernel.subscript_loop(access, unit).is_none()).then_some(())?;
        let is_side = |over| over == self.rows || self.products.iter().any(|own| own.columns == over);
        (0..access.subscripts.len()).find(|&mode| kernel.subscript_loop(access, mode).is_some_and(is_side))
    }
}

impl Rewriter<'_> {
    /// Such a tensor, and the layout that it should have.
    fn badly_laid(&self, part @ Part { call, .. }: &Part) -> Option<(Id<Param>, Layout)> {
        let reuse = self.reuse(part)?;
        let (arranged, direct) = (&reuse.call, Dependencies::direct(&reuse.call.kernel));
        // Lowered limits lower this one too, so that small tests reach the strategy.
        let (least_steps, mut operands) = (LEAST_STEPS.min(self.target.longest_axis.into()), Vec::new());
        for product in &reuse.products {
            let all = sources(&arranged.kernel, reuse.part(product).1, &direct);
            let steps =
                arranged.steps_of(all.iter().fold(LoopSet::default(), |loops, own| loops.union(own.1)));
            let steps = steps.saturating_mul(reuse.operands(product).into());
            for (value, loops) in all.into_iter().filter(|_| steps >= least_steps) {
                let Op::Load(access) = &arranged.kernel.values[value].op else { continue };
                let side = if loops.contains(reuse.rows) { reuse.rows } else { product.columns };
                let is_reused = steps / LEAST_USES >= call.operand(access.param).view.layout.size() as u64;
                let mode_of =
                    |test: &dyn Fn(usize) -> bool| (0..access.subscripts.len()).find(|&mode| test(mode));
                let along_side = mode_of(&|mode| arranged.kernel.subscript_loop(access, mode) == Some(side));
                let along_blocks =
                    mode_of(&|mode| arranged.walks_blocks(access.subscripts[mode].value, product.depth));
                let (unit, is_narrow) =
                    (unit_mode(&call.leaves(access.param)), call.kernel.stored(access.param).size() < 4);
                let has_neighbours = |over| arranged.least_stride(access, over, &direct) == Some(1);
                // Threads along a side read whole words well enough one by one.
                let wanted = match along_blocks {
                    Some(_)
                        if unit == along_blocks
                            || (has_neighbours(side) && (unit == along_side || !is_narrow)) =>
                    {
                        None
                    }
                    Some(_) => along_blocks,
                    None => along_side.filter(|_| !has_neighbours(side) && !has_neighbours(product.depth)),
                };
                let is_input = call.kernel.params[access.param].role == Role::In;
                operands.extend((is_input && is_reused).then_some((access.param, wanted)));
            }
        }
        // The copy back assigns every element, so the kernel must too.
        let is_covered = |access: &&Access| {
            let loops = (0..access.subscripts.len()).map(|mode| call.kernel.subscript_loop(access, mode));
            let loops = loops.collect::<Option<LoopSet>>().map(|loops| loops.iter().count());
            call.kernel.params[access.param].role == Role::Out
                && access.guard.is_none()
                && loops == Some(access.subscripts.len())
        };
        let outputs = nest(&call.kernel.body).1.iter().flat_map(Statement::written).filter(is_covered);
        let outputs =
            outputs.filter(|own| call.operand(own.param).view.layout.size() as u64 >= least_steps >> 10);
        // Uses that disagree would repack a tensor for ever.
        let agreed =
            operands.iter().filter(|own| operands.iter().all(|other| other.0 != own.0 || other.1 == own.1));
        let mut all = agreed.copied().chain(outputs.map(|own| (own.param, reuse.better_rows(own.param))));
        all.find_map(|(param, unit)| Some((param, self.packed(call, param, unit)?)))
    }

    /// A layout with aligned rows along the mode `unit`. Without one the rows stay, and there is none if they are aligned.
    fn packed(&self, call: &Call, param: Id<Param>, unit: Option<usize>) -> Option<Layout> {
        let (view, modes, dtype) = (&call.operand(param).view, call.leaves(param), call.kernel.stored(param));
        (view.buffer != COORDINATES && call.kernel.params[param].inner.is_none()).then_some(())?;
        let leaves =
            modes.iter().map(|(leaves, _)| <[Leaf; 1]>::try_from(&leaves[..]).ok().map(|[leaf]| leaf));
        let (is_turned, unit) = (unit.is_some(), unit.or(unit_mode(&modes))?);
        let mut leaves = leaves.collect::<Option<Vec<_>>>().filter(|all| all[unit].extent >= LEAST_ROW)?;
        let others = leaves
            .iter()
            .enumerate()
            .filter(|&(mode, leaf)| mode != unit && leaf.extent > 1)
            .map(|own| own.1.stride);
        // Half a vector is nearly as good, and so are whole words one by one. A broadcast would grow.
        let width = i64::from(dtype.per_vector());
        let is_unaligned = dtype.size() < 4 && others.chain([view.offset]).any(|own| own % (width / 2) != 0);
        ((is_turned || is_unaligned) && leaves.iter().all(|leaf| leaf.stride != 0 || leaf.extent == 1))
            .then_some(())?;

        let (mut order, mut place) = (Vec::from_iter(0..leaves.len()), 1);
        order.sort_by_key(|&mode| (mode != unit, leaves[mode].stride.unsigned_abs()));
        for mode in order {
            leaves[mode].stride = place;
            place = (place * leaves[mode].extent + width - 1) / width * width;
        }
        (dtype.bytes_of(place as u64) <= self.target.binding_bytes)
            .then(|| Layout::from_leaves(leaves).ok())
            .flatten()
    }
}
