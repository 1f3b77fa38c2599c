//! A model's `config.json`.

use std::f64::consts::TAU;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

/// The sizes of a Llama model.
#[derive(Clone, Debug)]
pub struct Config {
    /// How many layers it has.
    pub layers: usize,
    /// The width of the residual stream.
    pub width: usize,
    /// The width inside a layer's MLP.
    pub hidden: usize,
    /// The heads of queries.
    pub heads: usize,
    /// The heads of keys and values.
    pub groups: usize,
    /// The width of a head.
    pub head_width: usize,
    /// The size of the vocabulary.
    pub words: usize,
    /// The longest text that it was trained for.
    pub positions: usize,
    /// What an RMS norm adds to the mean square.
    pub epsilon: f32,
    /// Whether the embedding also scores the words.
    pub is_tied: bool,
    /// The tokens that end a text.
    pub ends: Vec<u32>,
    rope: Rope,
}

#[derive(Deserialize)]
struct File {
    num_hidden_layers: u16,
    hidden_size: u32,
    intermediate_size: u32,
    num_attention_heads: u16,
    num_key_value_heads: Option<u16>,
    head_dim: Option<u16>,
    vocab_size: u32,
    max_position_embeddings: Option<u32>,
    rms_norm_eps: Option<f32>,
    tie_word_embeddings: Option<bool>,
    rope_theta: Option<f64>,
    #[serde(alias = "rope_parameters")]
    rope_scaling: Option<Rope>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Rope {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f64>,
    factor: f64,
    low_freq_factor: f64,
    high_freq_factor: f64,
    original_max_position_embeddings: f64,
}

impl Rope {
    fn kind(&self) -> &str {
        self.rope_type.as_deref().or(self.r#type.as_deref()).unwrap_or("default")
    }
}

impl Config {
    /// Reads the contents of a `config.json`, and refuses what the kernels do not compute.
    pub fn new(json: &Value) -> Result<Self> {
        let kind = &json["model_type"];
        ensure!(kind == "llama", "its `model_type` is {kind}, and only \"llama\" is supported");
        let plain = [
            ("hidden_act", Value::from("silu")),
            ("attention_bias", false.into()),
            ("mlp_bias", false.into()),
            ("rope_interleaved", false.into()),
            ("quantization_config", Value::Null),
        ];
        for (key, wanted) in plain {
            let found = &json[key];
            ensure!(
                found.is_null() || *found == wanted,
                "its `{key}` is {found}, and only {wanted} is supported"
            );
        }
        let file = File::deserialize(json)?;
        let mut rope = file.rope_scaling.unwrap_or_default();
        rope.rope_theta = rope.rope_theta.or(file.rope_theta);
        let kind = rope.kind();
        ensure!(
            matches!(kind, "default" | "llama3"),
            "its RoPE is {kind:?}, and only \"default\" and \"llama3\" are supported"
        );

        let (heads, width) = (usize::from(file.num_attention_heads), file.hidden_size as usize);
        let groups = file.num_key_value_heads.map_or(heads, usize::from);
        ensure!(
            heads > 0 && heads.is_multiple_of(groups),
            "{heads} heads cannot share {groups} heads of keys"
        );
        let head_width = file.head_dim.map_or(width / heads, usize::from);
        ensure!(
            head_width > 0 && head_width.is_multiple_of(2),
            "a head of width {head_width} cannot be rotated in pairs"
        );
        let ends = match &json["eos_token_id"] {
            Value::Null => Ok(Vec::new()),
            one @ Value::Number(_) => u32::deserialize(one).map(|end| vec![end]),
            several => Vec::deserialize(several),
        };
        Ok(Self {
            layers: file.num_hidden_layers.into(),
            width,
            hidden: file.intermediate_size as usize,
            heads,
            groups,
            head_width,
            words: file.vocab_size as usize,
            positions: file.max_position_embeddings.unwrap_or(2048) as usize,
            epsilon: file.rms_norm_eps.unwrap_or(1e-6),
            is_tied: file.tie_word_embeddings.unwrap_or(false),
            ends: ends.context("in `eos_token_id`")?,
            rope,
        })
    }

    /// The angle by which each position turns a pair of a head's elements further.
    pub(crate) fn frequency(&self, pair: usize) -> f64 {
        let rope = &self.rope;
        let plain = rope.rope_theta.unwrap_or(1e4).powf(-2.0 * pair as f64 / self.head_width as f64);
        if rope.kind() != "llama3" {
            return plain;
        }
        // Llama 3 slows the pairs that turned only a few times in the texts that it first saw.
        let turns = rope.original_max_position_embeddings * plain / TAU;
        let kept =
            ((turns - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor)).clamp(0.0, 1.0);
        plain * (kept + (1.0 - kept) / rope.factor)
    }
}
