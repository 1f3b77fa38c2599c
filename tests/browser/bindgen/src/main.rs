//! Makes a JavaScript module of a wasm program: `cosize-bindgen PROGRAM.wasm FOLDER`.

use anyhow::{Result, bail};
use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [program, folder] = &arguments[..] else { bail!("usage: cosize-bindgen PROGRAM.wasm FOLDER") };
    Bindgen::new()
        .input_path(program)
        .web(true)?
        .typescript(true)
        .omit_default_module_path(false)
        .generate(folder)
}
