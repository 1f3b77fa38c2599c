//! The model against the reference, and the program on a real model.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use cosize::{Gpu, Options, Tensor, f16};
use cosize_generate::{Config, Generator, Llama, Sampling, reference};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

fn small() -> Value {
    json!({
        "model_type": "llama", "num_hidden_layers": 2, "hidden_size": 22, "intermediate_size": 37, "vocab_size": 11,
        "num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 16, "rope_theta": 100.0,
    })
}

fn random(name: &str, shape: &[usize]) -> Vec<f16> {
    let mut random = fastrand::Rng::with_seed(
        name.bytes().fold(0, |seed: u64, byte| seed.wrapping_mul(131) ^ u64::from(byte)),
    );
    let (least, spread) = if shape.len() == 1 { (0.5, 1.0) } else { (-0.4, 0.8) };
    (0..shape.iter().product()).map(|_| f16::from_f32(least + spread * random.f32())).collect()
}

fn expected(tokens: &[u32]) -> Result<Vec<f64>> {
    let weight = |name: &str, shape: &[usize]| random(name, shape).into_iter().map(f32::from).collect();
    Ok(reference::logits(&Config::new(&small())?, tokens, weight))
}

fn generator(gpu: &Gpu, context: usize, sampling: Option<Sampling>) -> Result<Generator> {
    let weight = |name: &str, shape: &[usize]| Tensor::from_slice(gpu, &random(name, shape), shape);
    Ok(Generator::new(gpu, Llama::new(gpu, Config::new(&small())?, context, weight)?, sampling)?)
}

fn adapter() -> Result<Gpu> {
    Ok(Gpu::with_options(Options::default().require_adapter(true))?)
}

#[track_caller]
fn check(generator: &Generator, text: &[u32], token: u32) -> Result<()> {
    let (found, expected) = (generator.model.logits.to_vec()?, expected(text)?);
    assert!(
        found.iter().zip(&expected).all(|(&a, b)| (f64::from(a) - b).abs() < 0.03),
        "{found:?} for {expected:?}"
    );
    assert!(found.iter().all(|&logit| logit <= found[token as usize]));
    Ok(())
}

#[test]
fn prompts_and_steps_give_the_logits_of_the_reference() -> Result<()> {
    // The long prompt takes two chunks.
    for (gpu, length) in [(Gpu::cpu(), 3), (adapter()?, 515)] {
        let mut generator = generator(&gpu, length + 4, None)?;
        let mut text: Vec<_> = (0..length as u32).map(|at| at * at % 11).collect();
        let mut token = generator.start(&text)?;
        check(&generator, &text, token)?;
        text.extend([token, generator.step()?]);
        text.extend(generator.steps(3).collect::<Result<Vec<_>>>()?);
        token = text.pop().unwrap();
        check(&generator, &text, token)?;
        assert!(generator.step().unwrap_err().to_string().contains("and not 1 more"));
        let token = generator.start(&[4])?;
        check(&generator, &[4], token)?;
    }
    Ok(())
}

/// Counts the launches that are planned. Only those compile.
struct Planned(Arc<AtomicUsize>);

impl<S: tracing::Subscriber> Layer<S> for Planned {
    fn on_new_span(&self, span: &tracing::span::Attributes, _: &tracing::Id, _: Context<S>) {
        self.0.fetch_add(matches!(span.metadata().name(), "plan" | "compile").into(), Ordering::Relaxed);
    }
}

#[test]
fn decoding_plans_nothing_and_allocates_nothing() -> Result<()> {
    let (gpu, planned) = (adapter()?, Arc::new(AtomicUsize::new(0)));
    let _counting =
        tracing::subscriber::set_default(tracing_subscriber::registry().with(Planned(planned.clone())));
    let mut generator = generator(&gpu, 514, None)?;
    generator.start(&[1])?;
    generator.step()?;
    let counts = || {
        let report =
            gpu.device().unwrap().generate_allocator_report().expect("the backend counts its memory");
        (planned.load(Ordering::Relaxed), report.total_allocated_bytes)
    };
    let before = counts();
    assert!(before.0 > 0);
    for position in 2..514 {
        generator.step()?;
        let now = counts();
        assert!(now.0 == before.0 && now.1 <= before.1, "{before:?} became {now:?} at position {position}");
    }
    Ok(())
}

#[test]
fn draws_follow_the_odds_of_the_words_that_are_kept() -> Result<()> {
    const DRAWS: u64 = 400;
    let mut odds: Vec<_> = expected(&[3])?.into_iter().map(|logit| (logit / 2.0).exp()).enumerate().collect();
    odds.sort_by(|a, b| b.1.total_cmp(&a.1));
    let total = |count: usize| odds[..count].iter().map(|(_, odds)| odds).sum::<f64>();
    let gpu = Gpu::cpu();
    // That share of the likeliest five is reached in the middle of the third.
    for (top_k, top_p, kept) in [(2, 1.0, 2), (5, ((total(2) + total(3)) / 2.0 / total(5)) as f32, 3)] {
        let (mut generator, mut counts) = (generator(&gpu, 1, None)?, [0; 11]);
        generator.start(&[3])?;
        let mut token = Tensor::zeros(&gpu, &[])?;
        for seed in (0..DRAWS).flat_map(|seed| [seed; 2]) {
            Sampling { temperature: 2.0, top_k, top_p, seed }.draw(&gpu, &generator.model, &mut token)?;
            counts[token.item()? as usize] += 1;
        }
        for (rank, &(word, odds)) in odds.iter().enumerate() {
            let (found, share) = (f64::from(counts[word]) / (2 * DRAWS) as f64, odds / total(kept));
            assert!(
                if rank < kept { (found - share).abs() < 0.08 } else { found == 0.0 },
                "{counts:?} for {share}"
            );
            assert_eq!(counts[word] % 2, 0, "a seed draws the same word each time");
        }
    }
    Ok(())
}

/// Runs the program, and gives its standard output, or if it fails its standard error.
fn run(arguments: &[&str], variables: &[(&str, &str)]) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cosize-generate"));
    let output = command.args(arguments).envs(variables.iter().copied()).output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!output.status.success() || error.contains("tokens a second"), "{error}");
    if output.status.success() { Ok(out) } else { Err(error) }
}

#[track_caller]
fn refused(result: Result<String, String>, words: &[&str]) {
    let error = result.unwrap_err();
    assert!(
        error.lines().count() == 1 && words.iter().all(|word| error.contains(word)),
        "{words:?} in {error}"
    );
}

/// Saves the small model, whose words are the letters from `a`, with `change` applied to each weight.
fn save(folder: &Path, change: fn(f16) -> f16) -> Result<()> {
    let shapes = std::cell::RefCell::new(Vec::new());
    reference::logits(&Config::new(&small())?, &[0], |name, shape| {
        let bytes: Vec<u8> =
            random(name, shape).into_iter().flat_map(|own| change(own).to_f32().to_le_bytes()).collect();
        shapes.borrow_mut().push((name.to_owned(), shape.to_vec(), bytes));
        vec![0.0; shape.iter().product()]
    });
    let shapes = shapes.into_inner();
    let views = shapes
        .iter()
        .map(|(name, shape, bytes)| (name, TensorView::new(Dtype::F32, shape.clone(), bytes).unwrap()));
    fs::write(folder.join("model.safetensors"), safetensors::serialize(views, None)?)?;
    fs::write(folder.join("config.json"), format!("\u{feff}{}", small()))?;
    let vocab: serde_json::Map<_, _> =
        ('a'..='k').zip(0..).map(|(word, id)| (word.into(), id.into())).collect();
    let tokenizer = json!({
        "version": "1.0", "added_tokens": [], "decoder": { "type": "Fuse" },
        "model": { "type": "BPE", "vocab": vocab, "merges": [] },
    });
    Ok(fs::write(folder.join("tokenizer.json"), tokenizer.to_string())?)
}

#[test]
fn a_folder_is_a_model_and_each_fault_in_it_is_one_error() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (folder, model) = (folder.path(), folder.path().to_str().unwrap());
    let with = |more: &[&str]| run(&[&["--model", model, "--prompt", "dab"], more].concat(), &[]);
    refused(with(&[]), &["config.json", "No such file"]);
    save(folder, |weight| weight)?;
    let best = expected(&[3, 0, 1])?.into_iter().zip('a'..).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1;
    assert_eq!(with(&["--tokens", "1"]), Ok(format!("{best}\n")));
    let drawn =
        ["1", "1", "2"].map(|seed| with(&["--tokens", "30", "--top-p", "0.9", "--seed", seed]).unwrap());
    assert!(drawn[0] == drawn[1] && drawn[0] != drawn[2] && drawn[0].len() == 31, "{drawn:?}");

    refused(with(&["--tokens", "2046"]), &["3 tokens", "limit of 2048"]);
    refused(with(&["--top-p", "1.5"]), &["1.5"]);
    refused(run(&["--model", model, "--prompt", ""], &[]), &["empty"]);
    refused(run(&["--model", "./nowhere", "--prompt", "a"], &[]), &["neither a folder"]);
    for (key, value, word) in [("model_type", json!("gpt2"), "gpt2"), ("hidden_size", json!(24), "[11, 24]")]
    {
        let mut config = small();
        config[key] = value;
        fs::write(folder.join("config.json"), config.to_string())?;
        refused(with(&[]), &[word]);
    }
    save(folder, |weight| weight * f16::MAX)?;
    refused(with(&[]), &["not finite"]);
    fs::File::options().write(true).open(folder.join("model.safetensors"))?.set_len(9000)?;
    refused(with(&[]), &["model.safetensors", "truncated"]);
    Ok(())
}

#[test]
fn a_download_that_fails_is_not_kept() -> Result<()> {
    let (hub, cache) = (TcpListener::bind("127.0.0.1:0")?, tempfile::tempdir()?);
    let (address, cache) = (format!("http://{}", hub.local_addr()?), cache.path().to_str().unwrap());
    std::thread::spawn(move || {
        for answer in ["200 OK\r\nContent-Length: 99\r\n\r\n{", "404 Not Found\r\nContent-Length: 0\r\n\r\n"]
        {
            let (mut stream, _) = hub.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.1 {answer}").unwrap();
        }
    });
    let variables =
        [("HF_ENDPOINT", &*address), ("XDG_CACHE_HOME", cache), ("NO_PROXY", "*"), ("HF_TOKEN", "none")];
    let fetch = || run(&["--model", "nobody/nothing", "--prompt", "a"], &variables);
    refused(fetch(), &["config.json cannot be fetched"]);
    refused(fetch(), &["nobody/nothing", "404"]);
    Ok(())
}

#[test]
fn the_real_model_knows_the_capital_of_france() {
    let prompt = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n";
    assert_eq!(
        run(&["--prompt", prompt, "--tokens", "7"], &[]).as_deref(),
        Ok("The capital of France is Paris.\n")
    );
}
