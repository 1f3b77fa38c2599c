//! The model of `cosize-generate`, with random weights.

use anyhow::{Result, ensure};
use cosize::{Gpu, Tensor, f16};
use cosize_generate::{Config, Generator, Llama, reference};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::Program;
use crate::Arguments;
use crate::data::{index, value};
use crate::work::elements;

/// The layers of the model that is checked. All layers but the last have the same launches, and the reference is slow.
const CHECKED_LAYERS: usize = 2;
/// The logits are about 1, and each kernel rounds its results to f16.
const TOLERANCE: f64 = 0.02;

/// The sizes of a model.
#[derive(Clone, Copy)]
pub struct Sizes {
    name: &'static str,
    layers: usize,
    width: usize,
    hidden: usize,
    /// Of queries, and of keys.
    heads: [usize; 2],
    words: usize,
}

impl Sizes {
    pub const SMALL: Self =
        Self { name: "135M", layers: 30, width: 576, hidden: 1536, heads: [9, 3], words: 49152 };
    pub const LARGE: Self =
        Self { name: "1B", layers: 16, width: 2048, hidden: 8192, heads: [32, 8], words: 128_256 };
    pub const TINY: Self =
        Self { name: "in miniature", layers: 3, width: 32, hidden: 48, heads: [2, 1], words: 100 };

    fn config(self, layers: usize) -> Result<Config> {
        Config::new(&json!({
            "model_type": "llama", "num_hidden_layers": layers, "hidden_size": self.width, "intermediate_size": self.hidden,
            "num_attention_heads": self.heads[0], "num_key_value_heads": self.heads[1], "vocab_size": self.words,
            "tie_word_embeddings": true, "rms_norm_eps": 1e-5,
        }))
    }

    /// Those of the weights.
    fn bytes(self) -> usize {
        let Self { layers, width, hidden, heads: [heads, groups], words, .. } = self;
        2 * width * (layers * (2 * (width + width / heads * groups) + 3 * hidden) + words)
    }

    fn work(self, kind: &str, tokens: usize) -> Value {
        let Self { layers, width, hidden, heads: [heads, groups], words, .. } = self;
        json!({
            "kind": kind, "layers": layers, "width": width, "hidden": hidden, "heads": heads, "groups": groups,
            "words": words, "tokens": tokens,
        })
    }

    fn generator(self, gpu: &Gpu, layers: usize, context: usize) -> Result<Generator> {
        let weight = |name: &str, shape: &[usize]| Tensor::from_slice(gpu, &weights(name, shape), shape);
        Ok(Generator::new(gpu, Llama::new(gpu, self.config(layers)?, context, weight)?, None)?)
    }

    /// A generator, once a shallower one has given the right logits for the text that `write` gives it.
    fn checked(
        self,
        gpu: &Gpu,
        context: usize,
        write: impl Fn(&mut Generator) -> Result<Vec<u32>>,
    ) -> Result<Generator> {
        let mut shallow = self.generator(gpu, CHECKED_LAYERS, context)?;
        let text = write(&mut shallow)?;
        let weight =
            |name: &str, shape: &[usize]| weights(name, shape).into_par_iter().map(f32::from).collect();
        let expected = reference::logits(&shallow.model.config, &text, weight);
        for (word, (found, expected)) in shallow.model.logits.to_vec()?.into_iter().zip(expected).enumerate()
        {
            ensure!(
                (f64::from(found) - expected).abs() <= TOLERANCE,
                "logit {word} is {found}, and not {expected}"
            );
        }
        self.generator(gpu, self.layers, context)
    }
}

/// Gains are near 1, and a matrix keeps the size of what it multiplies.
fn weights(name: &str, shape: &[usize]) -> Vec<f16> {
    let first = name.bytes().fold(0_u32, |hash, byte| hash.wrapping_mul(31) ^ u32::from(byte)) as usize;
    let (mean, scale) = if let [_, width] = *shape { (0.0, 2.0 / (width as f32).sqrt()) } else { (1.0, 0.2) };
    (0..elements(shape))
        .into_par_iter()
        .map(|at| f16::from_f32(mean + scale * value::<f32>(0, first + at)))
        .collect()
}

/// Explains or times the launches of a model with two layers, for `tokens` from this position, if that is asked for.
fn show(gpu: &Gpu, arguments: &Arguments, sizes: Sizes, position: usize, tokens: &[u32]) -> Result<()> {
    if arguments.explain || arguments.dispatches {
        let mut model = sizes.generator(gpu, CHECKED_LAYERS, 2 * position + tokens.len())?.model;
        let tokens = Tensor::from_slice(gpu, tokens, &[tokens.len()])?;
        model.pos.write(&[position as u32])?;
        let mut pass = |gpu: &Gpu| model.forward(gpu, &tokens);
        let explained = if arguments.explain { gpu.explain(&mut pass)? } else { String::new() };
        let timed = if arguments.dispatches { gpu.time(&mut pass)?.to_string() } else { String::new() };
        eprintln!("\nLlama {}, {} tokens:\n{explained}{timed}", sizes.name, tokens.len());
    }
    Ok(())
}

/// A token at each position of a text, each read back while the device works on the next.
pub fn decode(sizes: Sizes, tokens: usize) -> Program {
    let title = format!("Llama {}, f16: each of {tokens} tokens, read back", sizes.name);
    let write = move |generator: &mut Generator| {
        generator.clear()?;
        generator.steps(tokens).try_for_each(|token| token.map(drop))
    };
    let program = Program::new(title, sizes.bytes(), sizes.work("decode", tokens), move |gpu, arguments| {
        let mut generator = sizes.checked(gpu, tokens, |generator| {
            let mut text = vec![1, generator.start(&[1])?];
            text.extend(generator.steps(tokens - 1).collect::<Result<Vec<_>>>()?);
            text.pop();
            Ok(text)
        })?;
        show(gpu, arguments, sizes, tokens / 2, &[1])?;
        Ok(Box::new(move |_| write(&mut generator)))
    });
    Program { repeats: tokens as u32, ..program }
}

pub fn prompt(sizes: Sizes, tokens: usize) -> Program {
    let title = format!("Llama {}, f16: a prompt of {tokens}", sizes.name);
    Program::new(title, sizes.bytes(), sizes.work("prompt", tokens), move |gpu, arguments| {
        let text: Vec<_> = (0..tokens).map(|at| index(1, at, sizes.words) as u32).collect();
        let mut generator =
            sizes.checked(gpu, tokens, |generator| generator.start(&text).map(|_| text.clone()))?;
        show(gpu, arguments, sizes, 0, &text)?;
        Ok(Box::new(move |_| generator.start(&text).map(drop)))
    })
}
