//! Results as they come: a line of a table or of JSON for each case.

use std::io::{IsTerminal, Write, stderr, stdout};

use anyhow::Result;
use serde_json::{Value, json};

use crate::case::Case;
use crate::measure::Measurement;
use crate::work::Work;

const CLEAR_LINE: &str = "\r\x1b[K";

pub fn list(cases: &[Case], json: bool) -> Result<()> {
    for case in cases {
        if json {
            let mut line = serde_json::to_value(case)?;
            line["title"] = case.title().into();
            line["bytes"] = case.bytes().into();
            line["index_count"] = case.op().map_or(0, Work::index_count).into();
            writeln!(stdout(), "{line}")?;
        } else {
            writeln!(stdout(), "{:<13} {:<8} {}", case.name, case.group, case.title())?;
        }
    }
    Ok(())
}

pub struct Printer {
    json: bool,
    adapter: String,
    /// GB/s, once row 1 has run.
    copy_bandwidth: Option<f64>,
}

impl Printer {
    pub fn new(json: bool, adapter: String) -> Result<Self> {
        if !json {
            writeln!(stdout(), "{adapter}")?;
            writeln!(
                stdout(),
                "case                 ms   GB/s  copy  first ms  gen ms  scratch MB  steady B"
            )?;
        }
        Ok(Self { json, adapter, copy_bandwidth: None })
    }

    /// Where standard error is no terminal, the results are the progress.
    pub fn progress(&self, case: &Case, number: usize, count: usize) {
        if stderr().is_terminal() {
            eprint!("{CLEAR_LINE}[{number}/{count}] {}", case.name);
        }
    }

    pub fn result(&mut self, case: &Case, result: &Result<Measurement>) -> Result<()> {
        if stderr().is_terminal() {
            eprint!("{CLEAR_LINE}");
        }
        let line = match (result, self.json) {
            (Ok(measurement), true) => self.tagged(case, serde_json::to_value(measurement)?),
            (Err(error), true) => self.tagged(case, json!({ "error": format!("{error:#}") })),
            (Ok(measurement), false) => self.row(case, measurement),
            (Err(error), false) => format!("{:<13} FAILED: {error:#}", case.name),
        };
        Ok(writeln!(stdout(), "{line}")?)
    }

    fn tagged(&self, case: &Case, mut line: Value) -> String {
        line["name"] = case.name.as_str().into();
        line["on"] = self.adapter.as_str().into();
        line.to_string()
    }

    fn row(&mut self, case: &Case, measurement: &Measurement) -> String {
        let Measurement { ms, first_launch_ms, generation_ms, scratch_bytes, steady_bytes, .. } =
            *measurement;
        let bandwidth = case.bytes() as f64 / ms / 1e6;
        if case.name == "1" {
            self.copy_bandwidth = Some(bandwidth);
        }
        let [share, first, generation, scratch, steady] = [
            self.copy_bandwidth.map(|copy| format!("{:.0}%", 100.0 * bandwidth / copy)),
            first_launch_ms.map(|ms| format!("{ms:.1}")),
            generation_ms.map(|ms| format!("{ms:.2}")),
            scratch_bytes.map(|bytes| format!("{:.2}", bytes as f64 / 1e6)),
            steady_bytes.map(|bytes| bytes.to_string()),
        ]
        .map(|cell| cell.unwrap_or("-".into()));
        let (name, title) = (&case.name, case.title());
        format!(
            "{name:<13} {ms:>9.4} {bandwidth:>6.1} {share:>5} {first:>9} {generation:>7} \
             {scratch:>11} {steady:>9}  {title}"
        )
    }
}
