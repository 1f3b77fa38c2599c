//! `cosize`, the layout calculator.

mod eval;
mod explain;
mod failure;
mod show;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use cosize_layout::expr::Function;

use failure::Failure;

/// A calculator for CuTe layouts.
#[derive(Parser)]
#[command(name = "cosize", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "Examples:
  cosize eval 'zipped_divide((6,20):(20,1), <3,5>)'
  cosize explain 'compose((4,6,8):(2,3,5), 6:3)'
  cosize show '((4,2),4):((8,4),1)' --tile 8x4
  cosize show 'Sw<3,2,3> o (8,32):(32,1)' --banks --vector 4";

#[derive(Subcommand)]
enum Command {
    /// Print the value of an expression, or answer each line of standard input with one line
    Eval {
        /// For example 'compose((6,2):(8,2), (4,3):(3,1))'
        #[arg(allow_hyphen_values = true)]
        expression: Option<String>,
    },
    /// Show each step of an expression, and why it holds or fails
    Explain {
        /// For example 'logical_divide((4,2,3):(2,1,8), 4:2)'
        #[arg(allow_hyphen_values = true)]
        expression: String,
    },
    /// Draw a layout's offsets, which thread holds each element, or its banks
    Show(show::Options),
    /// List the functions
    Functions,
}

fn run(command: &Command, out: &mut impl Write) -> Result<(), Failure> {
    match command {
        Command::Eval { expression: Some(text) } => match eval::evaluate(text) {
            Ok(value) => writeln!(out, "{value}")?,
            Err(failure) => {
                // A program that reads the answer gets the same line as for standard input.
                if !io::stdout().is_terminal() {
                    writeln!(out, "error: {failure}")?;
                }
                return Err(failure);
            }
        },
        Command::Eval { expression: None } => eval::answer_lines(io::stdin().lock(), out)?,
        Command::Explain { expression } => explain::explain(expression, out)?,
        Command::Show(options) => show::show(options, out)?,
        Command::Functions => {
            let width = Function::all().iter().map(|function| function.signature().len()).max().unwrap_or(0);
            for function in Function::all() {
                writeln!(out, "{:width$}  {}", function.signature(), function.summary())?;
            }
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(&Arguments::parse().command, &mut anstream::stdout().lock()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(failure) => {
            anstream::eprintln!("{}", failure.report());
            ExitCode::FAILURE
        }
    }
}
