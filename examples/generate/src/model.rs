//! The weights, the cache, and the launches of one pass.

use cosize::ops;
use cosize::{Error, Gpu, Tensor, f16};

use crate::Config;
use crate::kernels::*;

/// The tokens that go through the layers at once. More take more memory, and are hardly faster.
const CHUNK: usize = 512;

/// A model on a device, with the keys and values of the text so far.
pub struct Llama {
    /// Its sizes.
    pub config: Config,
    /// The most tokens that the cache holds.
    pub context: usize,
    /// How many it holds now. Only the device knows, so that every step has the same launches.
    pub pos: Tensor<u32>,
    /// For each word, after the last token.
    pub logits: Tensor<f32>,
    embedding: Tensor<f16>,
    layers: Vec<Layer>,
    gain: Tensor<f16>,
    head: Tensor<f16>,
    /// The cosine and the sine for each position and pair.
    turns: Tensor<f32>,
    /// For each token of a chunk: its residual, its queries, what those attend to, and its hidden layer.
    activations: [Tensor<f16>; 4],
    /// The last token's residual, normalised.
    last: Tensor<f16>,
}

struct Layer {
    qkv: Tensor<f16>,
    out: Tensor<f16>,
    gate: Tensor<f16>,
    up: Tensor<f16>,
    down: Tensor<f16>,
    /// As `project_and_rotate` writes it. The next two are views of it.
    cache: Tensor<f16>,
    keys: Tensor<f16>,
    values: Tensor<f16>,
}

impl Layer {
    fn new<E: From<Error>>(
        gpu: &Gpu,
        config: &Config,
        context: usize,
        mut weight: impl FnMut(&str, &[usize]) -> Result<Tensor<f16>, E>,
    ) -> Result<Self, E> {
        let &Config { width, hidden, heads, groups, head_width, .. } = config;
        let (pairs, all_heads) = (head_width / 2, heads + 2 * groups);
        let qkv = Tensor::zeros(gpu, &[all_heads, pairs, 2, width])?;
        for (name, first, count) in [("q", 0, heads), ("k", heads, groups), ("v", heads + groups, groups)] {
            let w = weight(&format!("self_attn.{name}_proj"), &[count * head_width, width])?;
            // An element is rotated with its partner in the other half of its head. Here those become neighbours.
            let paired = match name {
                "v" => w.reshape(&[count, pairs, 2, width])?,
                _ => w.reshape(&[count, 2, pairs, width])?.permute(&[0, 2, 1, 3])?,
            };
            ops::copy(gpu, &paired, &mut qkv.slice(0, first..first + count)?)?;
        }
        let mut rows = qkv.reshape(&[all_heads * head_width, width])?;
        absorb::launch(gpu, &weight("input_layernorm", &[width])?, &mut rows)?;

        let (mut gate, mut up) =
            (weight("mlp.gate_proj", &[hidden, width])?, weight("mlp.up_proj", &[hidden, width])?);
        let gain = weight("post_attention_layernorm", &[width])?;
        absorb::launch(gpu, &gain, &mut gate)?;
        absorb::launch(gpu, &gain, &mut up)?;

        let cache = Tensor::zeros(gpu, &[context, 2, groups, head_width])?;
        Ok(Self {
            qkv: qkv.reshape(&[all_heads * pairs, 2, width])?,
            out: weight("self_attn.o_proj", &[width, heads * head_width])?,
            gate,
            up,
            down: weight("mlp.down_proj", &[width, hidden])?,
            keys: cache.select(1, 0)?,
            values: cache.select(1, 1)?,
            cache: cache.reshape(&[context, groups * head_width, 2])?,
        })
    }
}

impl Llama {
    /// `weight` makes a new tensor from its name in a checkpoint and its shape.
    pub fn new<E: From<Error>>(
        gpu: &Gpu,
        config: Config,
        context: usize,
        mut weight: impl FnMut(&str, &[usize]) -> Result<Tensor<f16>, E>,
    ) -> Result<Self, E> {
        let (table, pairs) = ([config.words, config.width], config.head_width / 2);
        let embedding = weight("model.embed_tokens.weight", &table)?;
        let layers = (0..config.layers).map(|layer| {
            Layer::new(gpu, &config, context, |name, shape| {
                weight(&format!("model.layers.{layer}.{name}.weight"), shape)
            })
        });
        let layers = layers.collect::<Result<_, E>>()?;
        let angles = (0..context * pairs).map(|at| (at / pairs) as f64 * config.frequency(at % pairs));
        let turns: Vec<_> = angles.flat_map(|angle| [angle.cos() as f32, angle.sin() as f32]).collect();
        let rows = |width| Tensor::zeros(gpu, &[CHUNK.min(context), width]);
        let queries = config.heads * config.head_width;
        Ok(Self {
            activations: [rows(config.width)?, rows(queries)?, rows(queries)?, rows(config.hidden)?],
            last: Tensor::zeros(gpu, &[config.width])?,
            context,
            pos: Tensor::zeros(gpu, &[])?,
            logits: Tensor::zeros(gpu, &[config.words])?,
            layers,
            gain: weight("model.norm.weight", &[config.width])?,
            head: if config.is_tied { embedding.clone() } else { weight("lm_head.weight", &table)? },
            embedding,
            turns: Tensor::from_slice(gpu, &turns, &[context, pairs, 2])?,
            config,
        })
    }

    /// Appends a vector of tokens to the text, and scores the words that may follow.
    pub fn forward(&mut self, gpu: &Gpu, tokens: &Tensor<u32>) -> cosize::Result<()> {
        for start in (0..tokens.len()).step_by(CHUNK) {
            self.append(gpu, &tokens.slice(0, start..tokens.len().min(start + CHUNK))?)?;
        }
        score_words::launch(gpu, &self.last, &self.head, &mut self.logits)
    }

    fn append(&mut self, gpu: &Gpu, tokens: &Tensor<u32>) -> cosize::Result<()> {
        let Self { config, pos, turns, layers, activations, .. } = self;
        let &mut Config { heads, groups, head_width, epsilon, .. } = config;
        let (count, turned) = (tokens.len(), ((heads + groups) * head_width / 2) as u32);
        let [mut x, q] = [activations[0].slice(0, ..count)?, activations[1].slice(0, ..count)?];
        let mut q_pairs = q.reshape(&[count, heads * head_width / 2, 2])?;
        let last_layer = layers.len().saturating_sub(1);

        ops::gather(gpu, &self.embedding, tokens, 0, &mut x)?;
        let mut first = 0;
        for (number, Layer { qkv, out, gate, up, down, cache, keys, values }) in layers.iter_mut().enumerate()
        {
            project_and_rotate::launch(gpu, &x, qkv, turns, pos, turned, epsilon, &mut q_pairs, cache)?;
            // Past the last keys and values, only the last token matters.
            if number == last_layer && count > 1 {
                first = count - 1;
                advance::launch(gpu, first as u32, pos)?;
            }
            let [x, q, mixed, h] = activations.each_ref().map(|room| room.slice(0, first..count));
            let (mut x, mixed, mut h) = (x?, mixed?, h?);
            let by_head = [count - first, groups, heads / groups, head_width];
            attend::launch(gpu, &q?.reshape(&by_head)?, keys, values, pos, &mut mixed.reshape(&by_head)?)?;
            project_and_add::launch(gpu, &mixed, out, &mut x)?;
            project_and_gate::launch(gpu, &x, gate, up, epsilon, &mut h)?;
            project_and_add::launch(gpu, &h, down, &mut x)?;
        }
        normalise::launch(gpu, &x.select(0, count - 1)?, &self.gain, epsilon, &mut self.last)?;
        advance::launch(gpu, (count - first) as u32, pos)
    }
}
