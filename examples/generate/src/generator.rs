//! One token after another.

use anyhow::{Result, ensure};
use cosize::ops::{Order, new};
use cosize::{Capture, Gpu, Tensor};
use futures_util::future::join;

use crate::Llama;
use crate::kernels::{NO_TOKEN, accumulate_odds, choose_best, draw};

/// How a word is drawn at random.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// What the logits are divided by. It is above 0.
    pub temperature: f32,
    /// How many of the likeliest words may be drawn.
    pub top_k: usize,
    /// Of those, the fewest are kept that have this share of their probability.
    pub top_p: f32,
    /// The same seed gives the same text.
    pub seed: u64,
}

/// A model, and the launches that give it its own last token.
pub struct Generator {
    /// The model.
    pub model: Llama,
    gpu: Gpu,
    sampling: Option<Sampling>,
    token: Tensor<u32>,
    step: Capture,
    /// The tokens that the model has seen.
    length: usize,
}

impl Sampling {
    /// Sets `token` from the model's logits, on the device.
    pub fn draw(self, gpu: &Gpu, model: &Llama, token: &mut Tensor<u32>) -> cosize::Result<()> {
        let kept = self.top_k.min(model.config.words);
        let (logits, words) = new::top_k(gpu, &model.logits, 0, kept, Order::Descending)?;
        let mut totals = Tensor::zeros(gpu, &[kept])?;
        accumulate_odds::launch(gpu, &logits, self.temperature, &mut totals)?;
        draw::launch(gpu, &totals, &words, self.top_p, self.seed, &model.pos, token)
    }
}

fn choose(
    gpu: &Gpu,
    model: &Llama,
    sampling: Option<Sampling>,
    token: &mut Tensor<u32>,
) -> cosize::Result<()> {
    match sampling {
        Some(sampling) => sampling.draw(gpu, model, token),
        None => choose_best::launch(gpu, &model.logits, token),
    }
}

impl Generator {
    /// Without `sampling` it takes the likeliest word. This compiles and allocates all that [`Self::step`] needs.
    pub fn new(gpu: &Gpu, mut model: Llama, sampling: Option<Sampling>) -> cosize::Result<Self> {
        let mut token = Tensor::zeros(gpu, &[])?;
        let step = gpu.capture(|gpu| {
            model.forward(gpu, &token.reshape(&[1])?)?;
            choose(gpu, &model, sampling, &mut token)
        })?;
        Ok(Self { model, gpu: gpu.clone(), sampling, token, step, length: 0 })
    }

    /// Empties the cache.
    pub fn clear(&mut self) -> cosize::Result<()> {
        self.length = 0;
        self.model.pos.write(&[0])
    }

    /// Begins a new text, and gives the token that follows it.
    pub fn start(&mut self, prompt: &[u32]) -> Result<u32> {
        let context = self.model.context;
        ensure!(
            (1..=context).contains(&prompt.len()),
            "a prompt has 1 to {context} tokens, not {}",
            prompt.len()
        );
        self.clear()?;
        let gpu = &self.gpu;
        self.model.forward(gpu, &Tensor::from_slice(gpu, prompt, &[prompt.len()])?)?;
        choose(gpu, &self.model, self.sampling, &mut self.token)?;
        self.length = prompt.len();
        chosen(self.token.item()?)
    }

    /// Appends the last token that was given, and gives the next.
    pub fn step(&mut self) -> Result<u32> {
        self.advance(1)?;
        chosen(self.token.item()?)
    }

    /// The same `count` times. The device works on each token while the one before it is read back, so the model is a
    /// token ahead until the last has been taken.
    pub fn steps(&mut self, count: usize) -> impl Iterator<Item = Result<u32>> {
        (0..count).map(move |made| {
            if made == 0 {
                self.advance(count)?;
            }
            let token = self.token.clone();
            let ahead = async {
                if made + 1 < count {
                    self.advance(1)?;
                }
                anyhow::Ok(self.gpu.submit()?)
            };
            // A read takes its place among the launches when it is first polled.
            let (read, started) = pollster::block_on(join(token.item_async(), ahead));
            started.and(chosen(read?))
        })
    }

    /// Queues a step, if the cache has `room` for that many.
    fn advance(&mut self, room: usize) -> Result<()> {
        let (length, context) = (self.length, self.model.context);
        ensure!(
            room <= context - length,
            "the cache holds {length} of {context} tokens, and not {room} more"
        );
        self.step.run(&self.gpu)?;
        self.length += 1;
        Ok(())
    }
}

fn chosen(token: u32) -> Result<u32> {
    ensure!(
        token != NO_TOKEN,
        "the logits are not finite: the weights are damaged, or this model overflows f16"
    );
    Ok(token)
}
