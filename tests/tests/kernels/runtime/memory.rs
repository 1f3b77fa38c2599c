//! Memory that is given back without a wait, and the smallest limits.

use cosize::ops::{self, Reduction};
use cosize::{Error, Gpu, Layout, Options, Result, Tensor, kernel, wgpu};
use cosize_tests::{buffer, open, own_device, refused, vector};

#[test]
fn a_loop_that_drops_its_tensors_holds_a_few_times_what_is_alive() -> Result<()> {
    const WORDS: usize = 1 << 20;
    type Make = fn(&Gpu) -> Result<Tensor<u32>>;
    let kinds: [(Make, u64); 3] = [
        (|gpu| Tensor::zeros(gpu, &[WORDS]), 2),
        // An upload has a staging buffer too.
        (|gpu| Tensor::from_slice(gpu, &vec![0; WORDS], &[WORDS]), 3),
        (|gpu| Tensor::wrap(gpu, &buffer(gpu, WORDS), 0, Layout::new(WORDS as i64, 1)?), 3),
    ];
    for (make, times) in kinds {
        let (gpu, device, _) = own_device(wgpu::Limits::default());
        let in_use = || device.generate_allocator_report().expect("the backend counts").total_allocated_bytes;
        let (before, mut state, mut peak) = (in_use(), make(&gpu)?, 0);
        ops::fill(&gpu, 7, &mut state)?;
        for _ in 0..24 {
            let mut next = make(&gpu)?;
            ops::copy(&gpu, &state, &mut next)?;
            peak = peak.max(in_use() - before);
            state = next;
        }
        assert!(peak < times * 8 * WORDS as u64 + (1 << 20), "{peak} bytes for two tensors of 4 MiB");
        assert_eq!(state.select(0, WORDS - 1)?.item()?, 7);
    }
    Ok(())
}

#[test]
fn the_least_binding_limit_runs_launches_and_keeps_their_errors() -> Result<()> {
    let gpu = open(Options::default().binding_limit(1024));
    let (table, indices) = (vector(&gpu, &[10, 20]), vector(&gpu, &[1, 5]));
    let mut outs: Vec<_> = (0..200).map(|_| Tensor::<i32>::zeros(&gpu, &[])).collect::<Result<_>>()?;
    for (launch, out) in outs.iter_mut().enumerate() {
        ops::gather(&gpu, &table, &indices.select(0, launch % 2)?, 0, out)?;
    }
    for [good, bad] in outs.as_chunks().0 {
        assert_eq!(good.item()?, 20);
        refused(bad.item(), &["index 5"]);
    }
    Ok(())
}

#[kernel]
fn add_three(a: In<i32, N>, b: In<i32, N>, c: In<i32, N>, out: Out<i32, N>) {
    for n in grid(N) {
        out[n] = a[n] + b[n] + c[n];
    }
}

#[test]
fn the_limit_on_buffers_of_all_kinds_counts_the_uniforms() -> Result<()> {
    let add = |limit| {
        let limits = wgpu::Limits {
            max_buffers_and_acceleration_structures_per_shader_stage: limit,
            ..Default::default()
        };
        let gpu = own_device(limits).0;
        let [a, b, c, mut out] = [1, 2, 4, 0].map(|value| vector(&gpu, &[value]));
        let mut total = Tensor::<i32>::zeros(&gpu, &[])?;
        add_three::launch(&gpu, &a, &b, &c, &mut out)?;
        ops::reduce(&gpu, &out, &[0], Reduction::Sum, &mut total).and_then(|()| total.item())
    };
    assert_eq!(add(6)?, 7);
    assert!(matches!(refused(add(5), &["5 storage bindings", "limit is 4"]), Error::Plan { .. }));
    Ok(())
}
