//! The crate in a browser. `program.test.mjs` calls these functions, and judges what they give.
#![cfg(target_family = "wasm")]

mod failures;
mod results;

use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = console)]
    fn error(message: String);
}

/// Without a hook, a panic has no message.
#[wasm_bindgen(start)]
fn start() {
    std::panic::set_hook(Box::new(|panic| error(panic.to_string())));
}

/// A value or an error, as text.
fn told<T: std::fmt::Debug>(result: cosize::Result<T>) -> String {
    result.map_or_else(|error| error.to_string(), |value| format!("{value:?}"))
}
