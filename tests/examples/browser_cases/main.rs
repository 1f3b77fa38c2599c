//! Prints exports of every op as JSON, for `scripts/test-browser`. It needs no adapter.

mod answers;
#[expect(dead_code, reason = "no case is run here")]
#[path = "../../tests/generated/case.rs"]
mod case;
mod loops;
#[expect(dead_code, reason = "one kind of kernel is made here")]
#[path = "../../tests/generated/random/mod.rs"]
mod random;
#[path = "../../tests/generated/refusals.rs"]
mod refusals;
#[path = "../../tests/generated/schedules.rs"]
mod schedules;
mod shaders;

use cosize::{Element, Export, Gpu, Profile, Result, Tensor};
use serde_json::{Value, json};

const PROFILES: [Profile; 2] = [Profile::Portable, Profile::BrowserSubgroups];

/// The cases so far.
struct Cases {
    gpu: Gpu,
    list: Vec<Value>,
}

impl Cases {
    fn zeros<T: Element>(&self, shape: &[usize]) -> Tensor<T> {
        Tensor::zeros(&self.gpu, shape).expect("the host has room")
    }

    fn push(&mut self, name: &str, export: &Export, trial: Option<Value>) {
        let description: Value = serde_json::from_str(&export.to_json()).expect("an export is JSON");
        self.list.push(json!({ "name": name, "description": description, "trial": trial }));
    }
}

fn main() -> Result<()> {
    let mut cases = Cases { gpu: Gpu::cpu(), list: Vec::new() };
    shaders::add(&mut cases)?;
    loops::add(&mut cases)?;
    answers::add(&mut cases)?;
    println!("{}", Value::from(cases.list));
    Ok(())
}
