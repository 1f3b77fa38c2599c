//! Runs ONNX operators through the public API: one JSON question a line in, one answer a line out.
//!
//! A question is `{"op","opset","attrs","inputs"}`. An answer is `{"outputs":[tensor, ..]}` or `{"error":"message"}`.

mod json;
mod operators;
mod order;

use std::io::{BufRead, Write};
use std::process::ExitCode;

use clap::Parser;
use cosize::{Gpu, Options};
use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Answers ONNX operator questions from standard input, on the adapter.
#[derive(Parser)]
struct Arguments {
    /// Run on the CPU executor
    #[arg(long, conflicts_with = "portable")]
    cpu: bool,
    /// Keep to WebGPU's default limits, with no optional feature but f64
    #[arg(long)]
    portable: bool,
}

fn run(arguments: &Arguments) -> Result<()> {
    let gpu = match arguments.cpu {
        true => Gpu::cpu(),
        false => Gpu::with_options(
            Options::default()
                .require_adapter(true)
                .portable(arguments.portable)
                .exact_plans(arguments.portable),
        )?,
    };
    let mut answers = std::io::stdout().lock();
    for line in std::io::stdin().lock().lines() {
        let line = line?;
        if line.trim().is_empty() {
            continue;
        }
        let question = serde_json::from_str(&line).map_err(|error| format!("syntax: {error}").into());
        let answer = match question.and_then(|question| operators::answer(&gpu, &question)) {
            Ok(outputs) => json!({ "outputs": outputs }),
            Err(error) => json!({ "error": error.to_string() }),
        };
        writeln!(answers, "{answer}")?;
    }
    Ok(())
}

fn main() -> ExitCode {
    run(&Arguments::parse()).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
