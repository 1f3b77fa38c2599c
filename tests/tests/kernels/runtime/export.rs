//! The description of exported launches. `scripts/test-browser` runs such descriptions.

use cosize::ops::{self, Reduction};
use cosize::{Error, Export, Gpu, Profile, Result, Tensor, kernel};
use cosize_tests::{executors, refused, vector};
use serde_json::{Value, json};

#[kernel]
fn scaled(table: In<f32, V>, ids: In<Index<V>, K>, scale: f32, out: Out<f32, K>) {
    for k in grid(K) {
        out[k] = scale * table[ids[k]];
    }
}

fn parsed(export: &Export) -> Value {
    serde_json::from_str(&export.to_json()).unwrap()
}

fn find<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    let found = list.as_array().unwrap().iter().find(|item| item[key] == value);
    found.unwrap_or_else(|| panic!("no {key} is {value} in {list}"))
}

#[test]
fn an_export_runs_nothing_and_is_the_same_on_every_device() -> Result<()> {
    let mut descriptions = Vec::new();
    for gpu in executors() {
        let table = vector(&gpu, &[1.0; 100]).slice(0, 70..)?;
        let (ids, mut out) = (vector(&gpu, &[1, 0, 1]), vector(&gpu, &[7.0; 3]));
        let mut export = gpu.export(Profile::Portable, |gpu| {
            [2.5, 4.0].into_iter().try_for_each(|scale| scaled::launch(gpu, &table, &ids, scale, &mut out))
        })?;
        export.name("the \"table\"", &table)?;
        assert_eq!(out.to_vec()?, [7.0; 3]);
        descriptions.push(parsed(&export));
    }
    assert!(descriptions.iter().all(|description| *description == descriptions[0]));

    let Value::Object(description) = &descriptions[0] else { panic!("a description is an object") };
    assert_eq!((&description["version"], &description["profile"]), (&json!(1), &json!("portable")));
    assert_eq!(
        description["tensors"],
        json!([{ "name": "the \"table\"", "buffer": 0, "type": "f32", "shape": [30], "offset": 70, "layout": "(30):(1)" }])
    );
    assert_eq!(description["buffers"][0], json!({ "label": "scaled.table", "bytes": 400, "role": "tensor" }));
    assert_eq!(description["shaders"].as_array().unwrap().len(), 1);
    for (position, scale) in [2.5_f32, 4.0].into_iter().enumerate() {
        let bindings = &description["dispatches"][position]["bindings"];
        let buffer =
            |name| &description["buffers"][find(bindings, "name", name)["buffer"].as_u64().unwrap() as usize];
        assert_eq!(find(bindings, "name", "table")["offset"], 256);
        assert_eq!(
            (&buffer("out")["label"], &buffer("status")["role"]),
            (&json!("scaled.out"), &json!("status"))
        );
        assert_eq!(
            *find(&buffer("launch")["fields"], "name", "scale"),
            json!({ "name": "scale", "value": scale.to_bits(), "argument": true })
        );
    }
    Ok(())
}

#[test]
fn only_the_subgroup_profile_asks_for_subgroups() -> Result<()> {
    let gpu = Gpu::cpu();
    let (x, mut sums) = (Tensor::<f32>::zeros(&gpu, &[64, 1024])?, Tensor::<f32>::zeros(&gpu, &[64])?);
    for (profile, features) in [(Profile::Portable, &[][..]), (Profile::BrowserSubgroups, &["subgroups"])] {
        let export = gpu.export(profile, |gpu| ops::reduce(gpu, &x, &[1], Reduction::Sum, &mut sums))?;
        assert_eq!(parsed(&export)["features"], json!(features));
        assert_eq!(export.wgsl().any(|wgsl| wgsl.contains("enable subgroups;")), !features.is_empty());
    }
    Ok(())
}

#[test]
fn what_a_host_could_not_follow_is_refused() -> Result<()> {
    let gpu = Gpu::cpu();
    let (mut doubles, mut large) = (vector(&gpu, &[1.0_f64; 2]), Tensor::<u8>::zeros(&gpu, &[257 << 20])?);
    refused(gpu.export(Profile::Portable, |gpu| ops::iota(gpu, 0, &mut doubles)), &["SHADER_F64"]);
    refused(gpu.export(Profile::Portable, |gpu| ops::fill(gpu, 1, &mut large)), &["269484032", "268435456"]);

    let (ids, mut groups) = (vector(&gpu, &[1, 0]), None);
    let mut export =
        gpu.export(Profile::Portable, |gpu| ops::group_by(gpu, &ids, 2).map(|made| groups = Some(made)))?;
    let groups = groups.unwrap();
    export.name("ids", &ids)?.name("order", groups.order().positions())?;
    refused(export.name("ids", groups.keys()), &["\"ids\" is taken"]);
    refused(export.name("other", &doubles), &["no exported launch", "other"]);
    let later = gpu.export(Profile::Portable, |gpu| ops::copy(gpu, groups.keys(), &mut vector(gpu, &[0; 2])));
    assert_eq!(later.unwrap_err(), Error::NotComputed);
    Ok(())
}
