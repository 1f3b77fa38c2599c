//! The model as it is published, in f64 on the host, for the tests and the benchmark to check against.

use crate::Config;

fn normalised(x: &[f64], gain: &[f32], epsilon: f32) -> Vec<f64> {
    let rms = (x.iter().map(|x| x * x).sum::<f64>() / x.len() as f64 + f64::from(epsilon)).sqrt();
    x.iter().zip(gain).map(|(x, &gain)| x / rms * f64::from(gain)).collect()
}

/// Each of `rows` times a matrix, on all cores.
fn times(rows: &[Vec<f64>], matrix: &[f32]) -> Vec<Vec<f64>> {
    let dot = |x: &[f64], w: &[f32]| {
        // Several totals, so that no addition waits for the one before it.
        let mut totals = [0.0; 8];
        for (x, w) in x.chunks(8).zip(w.chunks(8)) {
            totals.iter_mut().zip(x).zip(w).for_each(|((total, x), &w)| *total += x * f64::from(w));
        }
        totals.iter().sum()
    };
    let product = |x: &Vec<f64>| matrix.chunks(x.len()).map(|w| dot(x, w)).collect();
    let share = rows.len().div_ceil(std::thread::available_parallelism().map_or(1, usize::from));
    std::thread::scope(|scope| {
        let parts: Vec<_> = rows
            .chunks(share)
            .map(|rows| scope.spawn(move || rows.iter().map(product).collect::<Vec<_>>()))
            .collect();
        parts.into_iter().flat_map(|part| part.join().expect("arithmetic does not panic")).collect()
    })
}

fn rotate(config: &Config, rows: &mut [Vec<f64>]) {
    for (position, row) in rows.iter_mut().enumerate() {
        for head in row.chunks_mut(config.head_width) {
            let (low, high) = head.split_at_mut(config.head_width / 2);
            for (pair, (a, b)) in low.iter_mut().zip(high).enumerate() {
                let (sin, cos) = (position as f64 * config.frequency(pair)).sin_cos();
                (*a, *b) = (*a * cos - *b * sin, *a * sin + *b * cos);
            }
        }
    }
}

/// One token's queries, on all the `keys` and `values` that it may see.
fn attend(config: &Config, queries: &[f64], keys: &[Vec<f64>], values: &[Vec<f64>]) -> Vec<f64> {
    let (width, mut mixed) = (config.head_width, vec![0.0; queries.len()]);
    for (head, (query, mixed)) in queries.chunks(width).zip(mixed.chunks_mut(width)).enumerate() {
        let first = head / (config.heads / config.groups) * width;
        let dot = |key: &Vec<f64>| query.iter().zip(&key[first..]).map(|(q, k)| q * k).sum::<f64>();
        let odds: Vec<_> = keys.iter().map(|key| (dot(key) / (width as f64).sqrt()).exp()).collect();
        let total: f64 = odds.iter().sum();
        for (odds, value) in odds.iter().zip(values) {
            mixed.iter_mut().zip(&value[first..]).for_each(|(mixed, value)| *mixed += odds / total * value);
        }
    }
    mixed
}

/// The logits that follow `tokens`. `weight` gives the elements of a tensor from its name and its shape.
pub fn logits(config: &Config, tokens: &[u32], weight: impl Fn(&str, &[usize]) -> Vec<f32>) -> Vec<f64> {
    let &Config { width, hidden, heads, groups, head_width, words, epsilon, .. } = config;
    let table = weight("model.embed_tokens.weight", &[words, width]);
    let row =
        |&token: &u32| table[token as usize * width..][..width].iter().copied().map(f64::from).collect();
    let mut x: Vec<Vec<f64>> = tokens.iter().map(row).collect();
    let norm =
        |x: &[Vec<f64>], gain: Vec<f32>| x.iter().map(|x| normalised(x, &gain, epsilon)).collect::<Vec<_>>();
    let add = |x: &mut [Vec<f64>], y: Vec<Vec<f64>>| {
        x.iter_mut().flatten().zip(y.into_iter().flatten()).for_each(|(x, y)| *x += y);
    };
    for layer in 0..config.layers {
        let weight =
            |name: &str, shape: &[usize]| weight(&format!("model.layers.{layer}.{name}.weight"), shape);
        let input = norm(&x, weight("input_layernorm", &[width]));
        let [mut q, mut k, v] = [("q", heads), ("k", groups), ("v", groups)].map(|(name, heads)| {
            times(&input, &weight(&format!("self_attn.{name}_proj"), &[heads * head_width, width]))
        });
        rotate(config, &mut q);
        rotate(config, &mut k);
        let mixed: Vec<_> = (0..x.len()).map(|t| attend(config, &q[t], &k[..=t], &v)).collect();
        add(&mut x, times(&mixed, &weight("self_attn.o_proj", &[width, heads * head_width])));

        let input = norm(&x, weight("post_attention_layernorm", &[width]));
        let [mut h, up] =
            ["mlp.gate_proj", "mlp.up_proj"].map(|name| times(&input, &weight(name, &[hidden, width])));
        h.iter_mut().flatten().zip(up.iter().flatten()).for_each(|(g, up)| *g *= up / (1.0 + (-*g).exp()));
        add(&mut x, times(&h, &weight("mlp.down_proj", &[width, hidden])));
    }
    let last = norm(&x[x.len() - 1..], weight("model.norm.weight", &[width]));
    times(&last, &if config.is_tied { table } else { weight("lm_head.weight", &[words, width]) }).remove(0)
}
