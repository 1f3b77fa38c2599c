//! Costs other than a launch's time: generating code, and allocating memory.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cosize::Gpu;
use tracing::Subscriber;
use tracing::span::Id;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::{LookupSpan, Registry};

/// The name and the length of each span that has ended.
#[derive(Clone, Default)]
struct Spans(Arc<Mutex<Vec<(&'static str, Duration)>>>);

impl Spans {
    fn total(&self, name: &str) -> Duration {
        self.0.lock().unwrap().iter().filter(|span| span.0 == name).map(|span| span.1).sum()
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Spans {
    fn on_enter(&self, id: &Id, context: Context<S>) {
        if let Some(span) = context.span(id) {
            span.extensions_mut().replace(Instant::now());
        }
    }

    fn on_exit(&self, id: &Id, context: Context<S>) {
        if let Some(span) = context.span(id)
            && let Some(start) = span.extensions().get::<Instant>()
        {
            self.0.lock().unwrap().push((span.name(), start.elapsed()));
        }
    }
}

/// How long `prepare` takes, and how much of that is generation: cosize's `plan` spans less their `compile` spans.
pub fn first_launch(prepare: impl FnOnce() -> cosize::Result<()>) -> Result<(Duration, Duration)> {
    let spans = Spans::default();
    let whole = tracing::subscriber::with_default(Registry::default().with(spans.clone()), || {
        let start = Instant::now();
        prepare().map(|()| start.elapsed())
    })?;
    let generation = spans.total("plan").saturating_sub(spans.total("compile"));
    ensure!(!generation.is_zero(), "cosize traced no `plan` span, so generation cannot be timed");
    Ok((whole, generation))
}

/// The device memory that `launches` allocate, by wgpu's own account. They are not yet submitted when it is read,
/// so what they would soon free counts too.
pub fn allocated(gpu: &Gpu, launches: impl FnOnce() -> cosize::Result<()>) -> Result<Option<u64>> {
    let in_use = || Some(gpu.device()?.generate_allocator_report()?.total_allocated_bytes);
    gpu.wait()?;
    let before = in_use();
    launches()?;
    Ok(before.zip(in_use()).map(|(before, after)| after.saturating_sub(before)))
}
