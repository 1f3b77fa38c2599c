//! naga translates the shaders of every op for Metal and DirectX 12. Their own compilers are not run.

#[path = "../examples/browser_cases/shaders.rs"]
mod shaders;

use std::collections::BTreeMap;
use std::error::Error;

use cosize::{Element, Gpu, Profile, Result, Tensor};
use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

/// What a device offers.
#[derive(Clone, Copy)]
enum Offer {
    /// WebGPU's defaults, as with FXC.
    Least,
    /// Subgroups of 32 and float atomics, as on Apple's GPUs.
    Most,
}

const PROFILES: [Offer; 2] = [Offer::Least, Offer::Most];

/// A `Gpu` whose `export` also gives native shaders.
struct Planner(Gpu);

impl std::ops::Deref for Planner {
    type Target = Gpu;

    fn deref(&self) -> &Gpu {
        &self.0
    }
}

impl Planner {
    fn export(&self, offer: Offer, launches: impl FnOnce(&Gpu) -> Result<()>) -> Result<Vec<String>> {
        Ok(match offer {
            Offer::Least => self.0.export(Profile::Portable, launches)?.wgsl().map(String::from).collect(),
            Offer::Most => {
                let plans = cosize::__private::plans(&self.0, launches)?;
                plans.iter().flat_map(|plan| &plan.dispatches).map(|step| step.shader.wgsl.clone()).collect()
            }
        })
    }
}

struct Cases {
    gpu: Planner,
    /// From each shader to the first case that has it.
    shaders: BTreeMap<String, String>,
}

impl Cases {
    fn zeros<T: Element>(&self, shape: &[usize]) -> Tensor<T> {
        Tensor::zeros(&self.gpu, shape).expect("the host has room")
    }

    fn push(&mut self, name: &str, shaders: &[String], _trial: Option<()>) {
        for wgsl in shaders {
            self.shaders.entry(wgsl.clone()).or_insert_with(|| name.into());
        }
    }
}

fn translate(wgsl: &str) -> Result<(), Box<dyn Error>> {
    let module = naga::front::wgsl::parse_str(wgsl)?;
    // DirectX 12 has no float atomics, so it is never given such a shader.
    let is_for_directx = !wgsl.contains("atomic<f32>");
    let mut capabilities: Capabilities = msl::supported_capabilities();
    if is_for_directx {
        capabilities &= hlsl::supported_capabilities();
    }
    let info: ModuleInfo = Validator::new(ValidationFlags::all(), capabilities).validate(&module)?;

    let options = msl::Options { lang_version: (3, 0), ..Default::default() };
    let (_, translation) = msl::write_string(&module, &info, &options, &Default::default())?;
    translation.entry_point_names.into_iter().try_for_each(|name| name.map(drop))?;

    if is_for_directx {
        let shader_model =
            if wgsl.contains("subgroup") { hlsl::ShaderModel::V6_0 } else { hlsl::ShaderModel::V5_1 };
        let options = hlsl::Options { shader_model, ..Default::default() };
        let reflection =
            hlsl::Writer::new(String::new(), &options, &Default::default()).write(&module, &info, None)?;
        reflection.entry_point_names.into_iter().try_for_each(|name| name.map(drop))?;
    }
    Ok(())
}

#[test]
fn every_op_translates_to_msl_and_hlsl() -> Result<()> {
    let mut cases = Cases { gpu: Planner(Gpu::simulate(32)?), shaders: BTreeMap::new() };
    shaders::add(&mut cases)?;
    for needle in ["subgroupShuffleXor", "subgroupBallot", "atomic<f32>"] {
        assert!(cases.shaders.keys().any(|wgsl| wgsl.contains(needle)), "no shader has {needle}");
    }
    println!("{} shaders", cases.shaders.len());
    cosize_codegen::threads::side_by_side(cases.shaders.into_iter().collect(), |(wgsl, name)| {
        translate(&wgsl).unwrap_or_else(|error| panic!("{name}: {error:?}\n{wgsl}"));
    });
    Ok(())
}

#[test]
fn a_shader_that_metal_cannot_run_is_refused() {
    let shader = |ty: &str| {
        format!(
            "enable wgpu_f64; @group(0) @binding(0) var<storage, read_write> x: {ty};
            @compute @workgroup_size(1) fn main() {{ x *= x; }}"
        )
    };
    translate(&shader("f32")).unwrap();
    assert!(translate(&shader("f64")).is_err());
}
