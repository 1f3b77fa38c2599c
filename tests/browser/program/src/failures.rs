//! Work that fails, or that the page makes fail. Each function gives what its calls said.

use cosize::{Gpu, Options, Tensor, kernel, ops};
use wasm_bindgen::prelude::*;

use crate::told;

type Said = Result<Vec<String>, JsError>;

/// The page knows it by its name.
#[kernel]
fn fragile(out: Out<u32, N>) {
    for n in grid(N) {
        out[n] = 7;
    }
}

/// What the device does afterwards.
async fn recovery(gpu: &Gpu) -> cosize::Result<Vec<u32>> {
    let mut x = Tensor::zeros(gpu, &[3])?;
    let count = gpu.capture(|gpu| ops::iota(gpu, 0, &mut x.slice(0, ..2)?))?;
    x.write(&[9, 9, 2])?;
    count.run(gpu)?;
    x.to_vec_async().await
}

#[wasm_bindgen]
pub async fn blocking_calls() -> Said {
    let gpu = Gpu::new_async().await?;
    let mut x = Tensor::<u32>::zeros(&gpu, &[1])?;
    let mut encoder = gpu.device().unwrap().create_command_encoder(&Default::default());
    let recorded = gpu.record(&mut encoder, |gpu| fragile::launch(gpu, &mut x))?;
    Ok(vec![
        told(Gpu::new()),
        told(Gpu::with_options(Options::default())),
        told(x.to_vec()),
        told(x.item()),
        told(x.check()),
        told(gpu.wait()),
        told(recorded.wait()),
        told(gpu.time(|gpu| fragile::launch(gpu, &mut x))),
        told(gpu.tune(|gpu| fragile::launch(gpu, &mut x))),
        x.to_string(),
    ])
}

/// The CPU executor never waits, so it may use the blocking calls.
#[wasm_bindgen]
pub fn on_the_cpu() -> Result<Vec<u32>, JsError> {
    let gpu = Gpu::cpu();
    let mut x = Tensor::zeros(&gpu, &[2])?;
    fragile::launch(&gpu, &mut x)?;
    Ok(x.to_vec()?)
}

/// Makes a tensor of 1,000 words, fills it with `fragile`, and copies two of them in a later batch.
#[wasm_bindgen]
pub async fn fill_and_copy(injected_checks: bool) -> Said {
    let gpu = Gpu::with_options_async(Options::default().injected_checks(injected_checks)).await?;
    let (mut x, mut copy) = (Tensor::<u32>::zeros(&gpu, &[1000])?, Tensor::zeros(&gpu, &[2])?);
    fragile::launch(&gpu, &mut x)?;
    gpu.submit()?;
    ops::copy(&gpu, &x.slice(0, ..2)?, &mut copy)?;
    Ok(vec![
        told(copy.to_vec_async().await),
        told(x.check_async().await),
        told(fragile::launch(&gpu, &mut x).map(|()| "launched")),
        told(gpu.wait_async().await),
        told(recovery(&gpu).await),
    ])
}

/// Reads a tensor of 1,000 words that no launch has used.
#[wasm_bindgen]
pub async fn upload_and_read() -> Said {
    let gpu = Gpu::new_async().await?;
    let x = Tensor::from_slice(&gpu, &[7_u32; 1000], &[1000])?;
    Ok(vec![told(x.check_async().await), told(x.select(0, 0)?.item_async().await)])
}

/// Launches `fragile`, and only waits.
#[wasm_bindgen]
pub async fn launch_and_wait() -> Said {
    let gpu = Gpu::new_async().await?;
    fragile::launch(&gpu, &mut Tensor::zeros(&gpu, &[2])?)?;
    Ok(vec![told(gpu.wait_async().await), told(gpu.wait_async().await)])
}

/// Records `fragile`, and reads its result straight after the submission.
#[wasm_bindgen]
pub async fn record_and_read() -> Said {
    let gpu = Gpu::new_async().await?;
    let mut x = Tensor::<u32>::zeros(&gpu, &[2])?;
    let mut encoder = gpu.device().unwrap().create_command_encoder(&Default::default());
    let recorded = gpu.record(&mut encoder, |gpu| fragile::launch(gpu, &mut x))?;
    let early = told(recorded.wait_async().await);
    gpu.queue().unwrap().submit([encoder.finish()]);
    Ok(vec![early, told(x.to_vec_async().await), told(recorded.wait_async().await)])
}

/// Scans twice with the same size of scratch.
#[wasm_bindgen]
pub async fn scan_twice(length: usize) -> Said {
    let gpu = Gpu::new_async().await?;
    let (ones, mut sums) =
        (Tensor::from_slice(&gpu, &vec![1_u32; length], &[length])?, Tensor::<u32>::zeros(&gpu, &[length])?);
    let mut said = Vec::new();
    for _ in 0..2 {
        ops::scan(&gpu, &ones, 0, ops::Reduction::Sum, &mut sums)?;
        said.push(told(sums.select(0, length - 1)?.item_async().await));
    }
    Ok(said)
}

#[wasm_bindgen]
pub async fn lose_the_device() -> Said {
    let gpu = Gpu::new_async().await?;
    let mut x = Tensor::<u32>::zeros(&gpu, &[2])?;
    fragile::launch(&gpu, &mut x)?;
    gpu.device().unwrap().destroy();
    let said = told(x.to_vec_async().await);
    drop((x, gpu));
    Ok(vec![said, told(recovery(&Gpu::new_async().await?).await)])
}
