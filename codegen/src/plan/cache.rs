//! Generating the shaders of passes, and keeping them.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, MutexGuard, PoisonError};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Planner, Shader, explain};
use crate::error::{PlanError, within};
use crate::lane::Space;
use crate::pass::{Latitude, Pass, Spec};
use crate::threads::side_by_side;
use crate::{lower, wgsl};

/// How many shaders a planner keeps.
const KEPT_SHADERS: usize = 1024;

impl Planner {
    /// Spares `pass` a shader of its own, if one for other sizes will do.
    fn share_shader(&self, pass: &mut Pass) {
        let shaders = self.shaders();
        if pass.latitude > Latitude::Exact
            && !shaders.contains_key(&pass.spec)
            && let Some(shared) = pass.shared_spec(shaders.keys())
        {
            pass.spec = shared;
        }
    }

    /// The shader of each pass. Those that are new are made side by side.
    pub(super) fn shaders_for(&self, passes: &mut [Pass]) -> Result<Vec<Arc<Shader>>, PlanError> {
        passes.iter_mut().for_each(|pass| self.share_shader(pass));
        let mut seen = FxHashSet::default();
        let is_new = |&pass: &&Pass| !self.shaders().contains_key(&pass.spec);
        let mut new: Vec<_> = passes.iter().filter(is_new).filter(|pass| seen.insert(&pass.spec)).collect();
        // The longest shaders start first.
        new.sort_by_key(|pass| pass.spec.kernel.primitive().is_none());
        // A failure comes again below, where it is reported.
        side_by_side(new, |pass| _ = self.shader(pass));
        passes.iter().map(|pass| self.shader(pass)).collect()
    }

    fn shaders(&self) -> MutexGuard<'_, FxHashMap<Spec, Arc<Shader>>> {
        self.shaders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn shader(&self, Pass { spec, distributions, .. }: &Pass) -> Result<Arc<Shader>, PlanError> {
        static GENERATED: AtomicU64 = AtomicU64::new(0);
        if let Some(shader) = self.shaders().get(spec) {
            return Ok(shader.clone());
        }

        let program = lower::lower(spec, distributions, self.target());
        let reports = program.arrays.iter().any(|(_, array)| array.space == Space::Status);
        let uniform_bytes: u32 = program.uniforms.iter().map(|(uniform, _)| uniform.dtype().size()).sum();
        within("bytes of workgroup memory", program.shared_bytes(), self.target().shared_bytes.into())?;
        within(
            "bytes of extents, strides and scalars",
            uniform_bytes.into(),
            4 * Shader::UNIFORM_WORDS as u64,
        )?;
        if program.uses_f64() && !self.target().f64 {
            return Err(PlanError::MissingFeature { feature: "SHADER_F64" });
        }

        let label = if spec.job.is_empty() {
            spec.kernel.name.clone()
        } else {
            format!("{}: {}", spec.kernel.name, spec.job)
        };
        let schedule = explain::schedule(&spec.kernel);
        let shader = Arc::new(Shader {
            id: GENERATED.fetch_add(1, Ordering::Relaxed),
            wgsl: wgsl::print(&program, &[&label, &schedule], self.target()),
            label,
            schedule,
            writable: spec
                .bindings
                .iter()
                .flat_map(|binding| vec![binding.writable; binding.pages as usize])
                .collect(),
            reports,
            program,
        });
        let mut shaders = self.shaders();
        if shaders.len() >= KEPT_SHADERS {
            shaders.clear();
        }
        Ok(shaders.entry(spec.clone()).or_insert(shader).clone())
    }
}
