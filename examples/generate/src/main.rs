//! The command line.

mod files;

use std::io::{ErrorKind, IsTerminal, Write, stdout};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Parser;
use cosize::ops::new;
use cosize::{Gpu, Tensor, bf16, f16};
use cosize_generate::{Config, Generator, Llama, Sampling};
use safetensors::{Dtype, SafeTensors};
use tokenizers::{DecodeOptions, EncodeOptions};

use crate::files::Files;

/// Continues a text with a Llama model. It takes the likeliest words, unless --top-k, --top-p or --temperature is given.
#[derive(Parser)]
struct Arguments {
    /// The text, as it is: no chat template is applied.
    #[arg(long, allow_hyphen_values = true)]
    prompt: String,
    /// The most tokens to add. The model may end the text sooner.
    #[arg(long, default_value_t = 128)]
    tokens: usize,
    /// A folder with config.json, tokenizer.json and model.safetensors, or a name on the Hugging Face Hub.
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: PathBuf,
    /// Draws from this many of the likeliest words.
    #[arg(long)]
    top_k: Option<NonZeroUsize>,
    /// Draws from the fewest words that have this share of the probability, which is above 0 and at most 1.
    #[arg(long)]
    top_p: Option<f32>,
    /// Divides the logits before a draw. 0 takes the likeliest word.
    #[arg(long)]
    temperature: Option<f32>,
    /// The same seed draws the same text.
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl Arguments {
    fn sampling(&self) -> Result<Option<Sampling>> {
        let is_wanted = self.top_k.is_some() || self.top_p.is_some() || self.temperature.is_some();
        let (top_p, temperature) = (self.top_p.unwrap_or(1.0), self.temperature.unwrap_or(1.0));
        ensure!(top_p > 0.0 && top_p <= 1.0, "--top-p is {top_p}, but must be above 0 and at most 1");
        ensure!(
            (0.0..f32::INFINITY).contains(&temperature),
            "--temperature is {temperature}, but must be 0 or more"
        );
        let top_k = self.top_k.map_or(usize::MAX, usize::from);
        // A device may take a subnormal number for 0.
        Ok((is_wanted && temperature.is_normal()).then_some(Sampling {
            temperature,
            top_k,
            top_p,
            seed: self.seed,
        }))
    }
}

fn weight(gpu: &Gpu, file: &SafeTensors, name: &str, shape: &[usize]) -> Result<Tensor<f16>> {
    let stored = file.tensor(name)?;
    ensure!(
        stored.shape() == shape,
        "`{name}` has the shape {:?}, where config.json implies {shape:?}",
        stored.shape()
    );
    Ok(match stored.dtype() {
        Dtype::F16 => Tensor::from_bytes(gpu, stored.data(), shape)?,
        Dtype::BF16 => new::cast(gpu, &Tensor::<bf16>::from_bytes(gpu, stored.data(), shape)?)?,
        Dtype::F32 => new::cast(gpu, &Tensor::<f32>::from_bytes(gpu, stored.data(), shape)?)?,
        other => bail!("`{name}` is {other}, and only F16, BF16 and F32 are supported"),
    })
}

fn run(arguments: &Arguments) -> Result<()> {
    let (sampling, files) = (arguments.sampling()?, Files::new(&arguments.model)?);
    let config = files.read_text("config.json", |text| Config::new(&serde_json::from_str(text)?))?;
    let tokenizer = files
        .read_text("tokenizer.json", |text| tokenizers::from_str(text).map_err(|error| anyhow!(error)))?;
    let encoded = tokenizer.encode(arguments.prompt.as_str(), &EncodeOptions::default()).wait();
    let prompt = encoded.map_err(|error| anyhow!(error))?[0].ids().to_vec();
    let (given, wanted, most) = (prompt.len(), arguments.tokens, config.positions);
    ensure!(given > 0, "the prompt is empty");
    let context = given.saturating_add(wanted);
    ensure!(
        context <= most,
        "the prompt has {given} tokens, and {wanted} more would pass the model's limit of {most}"
    );
    if let Some(token) = prompt.iter().find(|&&token| token as usize >= config.words) {
        bail!("tokenizer.json gives the token {token}, but the model has only {} words", config.words);
    }

    let (gpu, ends) = (Gpu::new()?, config.ends.clone());
    let model = files.read("model.safetensors", |bytes| {
        let file = SafeTensors::deserialize(&bytes).context("it is truncated or damaged")?;
        Llama::new(&gpu, config, context, |name, shape| weight(&gpu, &file, name, shape))
    })?;
    let mut generator = Generator::new(&gpu, model, sampling)?;
    let (mut text, mut out) =
        (tokenizer.decode_stream(prompt.clone(), DecodeOptions::default()), stdout().lock());
    let (start, mut times) = (Instant::now(), Vec::new());
    let first = generator.start(&prompt);
    for token in [first].into_iter().chain(generator.steps(wanted.saturating_sub(1))).take(wanted) {
        let token = token?;
        times.push(start.elapsed());
        if ends.contains(&token) {
            break;
        }
        let piece = text.step(&[token]).map_err(|error| anyhow!(error))?.unwrap_or_default();
        out.write_all(piece.as_bytes()).and_then(|()| out.flush())?;
    }
    writeln!(out)?;
    if let (Some(first), Some(last)) = (times.first(), times.last()) {
        let (steps, gap) = (times.len() - 1, if out.is_terminal() { "\n" } else { "" });
        let rate = if steps > 0 {
            steps as f64 / (*last - *first).as_secs_f64()
        } else {
            first.as_secs_f64().recip()
        };
        eprintln!("{gap}{rate:.1} tokens a second on {gpu}, after {first:.2?} for a prompt of {given}");
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        // Whatever reads the text has had enough.
        Err(error)
            if error.chain().count() == 1
                && error
                    .downcast_ref()
                    .is_some_and(|error: &std::io::Error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
