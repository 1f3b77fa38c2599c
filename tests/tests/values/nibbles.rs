//! 4-bit integers in tensors and structs, against bytes that are packed by hand.

use bytemuck::{Pod, Zeroable};
use cosize::{Error, Gpu, Options, Profile, Result, Tensor, device, f16, i4, i4x2, kernel, ops, u4, u4x2};
use cosize_tests::{RandomView, adapter, everywhere, open, refused, tabulate, vector};
use fastrand::Rng;

fn noise(seed: u64, count: usize) -> Vec<u8> {
    let mut rng = Rng::with_seed(seed);
    (0..count).map(|_| rng.u8(..)).collect()
}

fn half(bytes: &[u8], at: usize) -> u8 {
    if at.is_multiple_of(2) { bytes[at / 2] % 16 } else { bytes[at / 2] / 16 }
}

fn set_half(bytes: &mut [u8], at: usize, value: u8) {
    let other = half(bytes, at ^ 1);
    bytes[at / 2] = if at.is_multiple_of(2) { 16 * other + value } else { 16 * value + other };
}

fn signed(half: u8) -> i8 {
    half as i8 - if half > 7 { 16 } else { 0 }
}

fn numbers<T: cosize::Item + Into<i32>>(tensor: &Tensor<T>) -> Result<Vec<i32>> {
    Ok(tensor.to_vec()?.into_iter().map(Into::into).collect())
}

/// Where each element of a matrix lies, in row-major order.
fn places(view: &RandomView) -> Vec<usize> {
    let steps = view.steps();
    steps[0]
        .iter()
        .flat_map(|row| steps[1].iter().map(move |own| (view.offset + row + own) as usize))
        .collect()
}

/// The buffer as bytes, and the view of its halves.
fn viewed<T: cosize::Item>(gpu: &Gpu, bytes: &[u8], view: &RandomView) -> Result<(Tensor<u8>, Tensor<T>)> {
    let whole = vector(gpu, bytes);
    Ok((whole.clone(), whole.view_as()?.with_layout(view.offset, view.layout())?))
}

#[test]
fn the_first_of_a_byte_is_its_low_half() {
    assert_eq!((u4::new(16), i4::new(8), i4::new(-9), i4::new(-8)), (None, None, None, Some(i4::MIN)));
    let pair = i4x2::new(i4::MIN, i4::MAX);
    assert_eq!((pair.to_bits(), pair[0], pair[1]), (0x78, i4::MIN, i4::MAX));
    assert_eq!(format!("{:?}", u4x2::from_bits(0xf1)), "[1, 15]");
    everywhere(|gpu| {
        let x = Tensor::<i4>::from_bytes(gpu, &[0x21, 0x8f, 0x7e, 0xa3, 0x09], &[3, 3])?;
        assert_eq!(numbers(&x)?, [1, 2, -1, -8, -2, 7, 3, -6, -7]);
        assert_eq!(x.select(0, 1)?.to_string(), "[-8, -2,  7]");
        assert_eq!(x.view_as::<u4>()?.select(0, 1)?.select(0, 0)?.item()?.get(), 8);

        let values = tabulate(gpu, &[2, 4], |at| u4::new(2 * at as u8 + 1).unwrap());
        assert_eq!(values.view_as::<u8>()?.to_vec()?, [0x31, 0x75, 0xb9, 0xfd]);
        assert_eq!(numbers(&values.view_as::<u16>()?.scalars::<u4>()?)?, [1, 3, 5, 7, 9, 11, 13, 15]);
        let triples = vector(gpu, &[[i4::MIN, i4::MAX, i4::default()]; 2]);
        assert_eq!(triples.view_as::<u8>()?.to_vec()?, [0x78, 0x80, 0x07]);
        assert_eq!(triples.select(0, 1)?.item()?.map(i4::get), [-8, 7, 0]);

        refused(Tensor::<u4>::from_bytes(gpu, &[0; 9], &[3, 3]), &["takes 5 bytes", "has 9"]);
        refused(x.view_as::<u8>(), &["0.5 bytes", "no whole number"]);
        refused(values.slice(1, 1..3)?.view_as::<u8>(), &["at offset 1", "no whole number"]);
        refused(values.scalars::<u8>(), &["0.5 bytes", "u8"]);
        refused(values.with_layout(1, values.layout().clone()), &["outside a buffer of 8"]);
        Ok(())
    });
}

#[kernel]
fn mix(x: In<i4, (R, C)>, by: i4, y: InOut<u4, (R, C)>) {
    for (r, c) in grid(R, C) {
        if x[(r, c)] != by {
            y[(r, c)] = (y[(r, c)] as i32 + 3 * x[(r, c)] as i32) as u4;
        }
    }
}

fn random_views(gpu: &Gpu, seeds: std::ops::Range<u64>) -> Result<()> {
    for seed in seeds {
        let rng = &mut Rng::with_seed(seed);
        let shape = [rng.usize(1..40), rng.choice([1, 3, 8, 13, 32, 64, 77]).unwrap()];
        let [from, to] = [true, false].map(|may_repeat| RandomView::new(rng, &shape, may_repeat));
        let (source, mut target) =
            (noise(seed, from.length.div_ceil(2)), noise(!seed, to.length.div_ceil(2)));
        let (x, (whole, mut y)) = (viewed::<i4>(gpu, &source, &from)?.1, viewed::<u4>(gpu, &target, &to)?);
        let values = Vec::from_iter(places(&from).into_iter().map(|at| i32::from(signed(half(&source, at)))));
        assert_eq!(numbers(&x)?, values, "seed {seed}");

        mix::launch(gpu, &x, i4::new(-3).unwrap(), &mut y)?;
        for (at, &value) in places(&to).into_iter().zip(&values).filter(|own| *own.1 != -3) {
            let new = (i32::from(half(&target, at)) + 3 * value).rem_euclid(16);
            set_half(&mut target, at, new as u8);
        }
        assert_eq!(whole.to_vec()?, target, "seed {seed}");

        let new = Vec::from_iter(values.iter().map(|_| u4::new(rng.u8(..16)).unwrap()));
        y.write(&new)?;
        places(&to).into_iter().zip(new).for_each(|(at, value)| set_half(&mut target, at, value.get()));
        assert_eq!(whole.to_vec()?, target, "seed {seed}");
    }
    Ok(())
}

#[test]
fn any_view_is_read_and_written_and_its_neighbours_stay() -> Result<()> {
    everywhere(|gpu| random_views(gpu, 0..8));
    random_views(&open(Options::default().binding_limit(1024)), 8..16)
}

#[test]
fn halves_of_one_byte_are_apart_in_launches_and_in_errors() {
    #[kernel]
    fn swap(even: InOut<u4, N>, odd: InOut<u4, N>) {
        for n in grid(N) {
            (even[n], odd[n]) = (odd[n], even[n]);
        }
    }
    everywhere(|gpu| {
        let bytes = noise(0, 301);
        let whole = vector(gpu, &bytes);
        let all = whole.view_as::<u4>()?;
        let (mut even, mut odd) = (all.step(0, 2)?, all.slice(0, 1..)?.step(0, 2)?);
        swap::launch(gpu, &mut even, &mut odd)?;
        assert_eq!(whole.to_vec()?, Vec::from_iter(bytes.iter().map(|byte| byte.rotate_left(4))));

        let (mut first, second) = (all.slice(0, ..3)?, all.slice(0, 3..6)?);
        refused(ops::cast(gpu, &whole.slice(0, 1..4)?, &mut first), &["overlap"]);
        ops::gather(gpu, &second, &vector(gpu, &[0, 1, 3]), 0, &mut first)?;
        assert!(matches!(first.check(), Err(Error::IndexOutOfRange { .. })));
        second.check()
    });
}

#[test]
fn casts_and_arithmetic_have_the_meaning_of_rusts_integers() {
    #[kernel]
    fn narrow(x: In<f32, N>, floats: Out<[i4; 3], N>, pairs: Out<u4x2, N>, total: Out<i32, ()>) {
        for n in grid(N) {
            let own = x[n] as i4;
            floats[n] = [own, own + i4::MAX, own >> 1];
            pairs[n] = [x[n] as u4, x[n] as i32 as u4];
        }
        total[()] = reduce(sum, N, |n| x[n] as i4) as i32;
    }
    let inputs = [-300.0, -8.9, -7.5, -0.5, 0.0, 1.9, 7.0, 8.0, 15.5, 16.0, 35.0, f32::NAN, f32::INFINITY];
    let clamped = inputs.map(|x| (x as i8).clamp(-8, 7));
    everywhere(|gpu| {
        let (mut floats, mut pairs) = (Tensor::zeros(gpu, &[13])?, Tensor::zeros(gpu, &[13])?);
        let mut total = Tensor::zeros(gpu, &[])?;
        narrow::launch(gpu, &vector(gpu, &inputs), &mut floats, &mut pairs, &mut total)?;
        assert_eq!(
            Vec::from_iter(floats.to_vec()?.into_iter().map(|own| own.map(i4::get))),
            clamped.map(|own| [own, signed((own + 7).rem_euclid(16) as u8), own >> 1])
        );
        let bytes = inputs.map(|x| (x as u8).min(15) + 16 * (x as i32).rem_euclid(16) as u8);
        assert_eq!(pairs.to_vec()?, bytes.map(u4x2::from_bits));
        assert_eq!(total.item()?, clamped.into_iter().map(i32::from).sum::<i32>());
        Ok(())
    });
}

#[device]
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Q4_0 {
    d: f16,
    qs: [u4x2; 16],
}

/// Blocks as a GGUF file has them, and their weights.
fn blocks(count: usize) -> (Vec<u8>, Vec<f32>) {
    let (mut file, mut weights) = (noise(1, 18 * count), Vec::new());
    for (at, block) in file.chunks_mut(18).enumerate() {
        let scale = [0.5, -1.25, 2.0][at % 3];
        block[..2].copy_from_slice(&f16::from_f32(scale).to_le_bytes());
        let quanta = block[2..].iter().map(|byte| byte % 16).chain(block[2..].iter().map(|byte| byte / 16));
        weights.extend(quanta.map(|own| scale * (f32::from(own) - 8.0)));
    }
    (file, weights)
}

#[test]
fn blocks_are_written_as_they_lie_in_the_file() {
    #[kernel]
    fn quantise(x: In<f32, (B, Fixed<32>)>, scales: In<f16, B>, w: Out<Q4_0, B>) {
        for b in grid(B) {
            w[b].d = scales[b];
            for j in 0..16 {
                w[b].qs[j] = ([x[(b, j)], x[(b, j + 16)]] / scales[b] as f32 + 8.5) as [u4; 2];
            }
        }
    }
    #[kernel]
    fn unpack(block: Q4_0, y: Out<f32, N>) {
        for n in grid(N) {
            y[n] = block.d as f32 * (block.qs[n % 16][n / 16] as f32 - 8.0);
        }
    }
    let (file, weights) = blocks(37);
    everywhere(|gpu| {
        let (x, mut w) = (Tensor::from_slice(gpu, &weights, &[37, 32])?, Tensor::<Q4_0>::zeros(gpu, &[37])?);
        let scales = tabulate(gpu, &[37], |at| f16::from_le_bytes([file[18 * at], file[18 * at + 1]]));
        quantise::launch(gpu, &x, &scales, &mut w)?;
        assert_eq!(w.view_as::<u8>()?.to_vec()?, file);
        let mut y = Tensor::zeros(gpu, &[32])?;
        unpack::launch(gpu, w.select(0, 1)?.item()?, &mut y)?;
        assert_eq!(y.to_vec()?, weights[32..64]);
        Ok(())
    });
}

#[kernel]
fn linear_by_weights(x: In<f16, (M, K)>, w: In<Q4_0, (N, B)>, y: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        y[(m, n)] = reduce(sum, K, |k| {
            let weight = w[(n, k / 32)].d as f32 * (w[(n, k / 32)].qs[k % 16][k / 16 % 2] as f32 - 8.0);
            x[(m, k)] as f32 * weight as f16 as f32
        });
    }
}

#[kernel]
fn linear_by_blocks(x: In<f16, (M, B, Fixed<32>)>, w: In<Q4_0, (N, B)>, y: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        y[(m, n)] = reduce(sum, B, |b| {
            let (block, mut total) = (w[(n, b)], 0.0);
            for j in 0..16 {
                let [low, high] = block.qs[j] as [f32; 2] - 8.0;
                total += low * x[(m, b, j)] as f32 + high * x[(m, b, j + 16)] as f32;
            }
            block.d as f32 * total
        });
    }
}

#[kernel]
fn linear_of_plain(x: In<f16, (M, K)>, w: In<i4, (K, N)>, y: Out<f32, (M, N)>) {
    for (m, n) in grid(M, N) {
        y[(m, n)] = reduce(sum, K, |k| x[(m, k)] as f32 * w[(k, n)] as f32);
    }
}

#[test]
fn quantised_weights_are_operands_of_tiled_products() -> Result<()> {
    let [rows, columns, depth] = [19, 67, 96];
    let (file, weights) = blocks(columns * depth / 32);
    let input = |at: usize| (at * 7 % 11) as f32 - 5.0;
    let product = |weight: &dyn Fn(usize, usize) -> f32| {
        let total = |at| (0..depth).map(|k| input(at / columns * depth + k) * weight(at % columns, k)).sum();
        (0..rows * columns).map(total).collect::<Vec<f32>>()
    };
    for gpu in &[adapter(), Gpu::simulate(8)?] {
        let x = tabulate(gpu, &[rows, depth], |at| f16::from_f32(input(at)));
        let w = Tensor::<Q4_0>::from_bytes(gpu, &file, &[columns, depth / 32])?;
        let plain = Tensor::<i4>::from_bytes(gpu, &file[..depth * columns / 2], &[depth, columns])?;
        let in_blocks = x.reshape(&[rows, depth / 32, 32])?;
        let check = |launch: &dyn Fn(&Gpu, &mut Tensor<f32>) -> Result<()>, expected| {
            let mut y = tabulate(gpu, &[rows, columns], |_| 0.125);
            launch(gpu, &mut y)?;
            assert_eq!(y.to_vec()?, product(expected));
            let account = gpu.explain(|gpu| launch(gpu, &mut y))?;
            assert!(account.contains("written under"), "{account}");
            Ok::<_, Error>(())
        };
        let (weight, nibble) =
            (|n, k| weights[n * depth + k], |n, k| f32::from(signed(half(&file, k * columns + n))));
        check(&|gpu, y| linear_by_weights::launch(gpu, &x, &w, y), &weight)?;
        check(&|gpu, y| linear_by_blocks::launch(gpu, &in_blocks, &w, y), &weight)?;
        check(&|gpu, y| linear_of_plain::launch(gpu, &x, &plain, y), &nibble)?;
    }
    Ok(())
}

#[test]
fn the_weights_of_a_block_share_their_loads() -> Result<()> {
    let gpu = &Gpu::simulate(32)?;
    let w = Tensor::<Q4_0>::zeros(gpu, &[14336, 128])?;
    for rows in [1, 16, 512] {
        let (x, y) = (Tensor::zeros(gpu, &[rows, 4096])?, Tensor::zeros(gpu, &[rows, 14336])?);
        // A thread has 32 weights, which a tile asks for in two places. One by one, each would take five loads.
        let loads = linear_by_weights::explain(gpu, &x, &w, &y)?.matches("= w_0[").count();
        assert!((1..=36).contains(&loads), "{rows} rows: {loads} loads");
    }
    Ok(())
}

#[test]
fn only_an_export_that_names_them_has_the_second_version() -> Result<()> {
    let gpu = Gpu::cpu();
    let (x, mut y) = (Tensor::<u4>::zeros(&gpu, &[41])?.slice(0, 1..)?, Tensor::<f32>::zeros(&gpu, &[40])?);
    let mut export = gpu.export(Profile::Portable, |gpu| ops::cast(gpu, &x, &mut y))?;
    let parsed = |json: String| serde_json::from_str::<serde_json::Value>(&json).unwrap();
    assert_eq!(parsed(export.name("y", &y)?.to_json())["version"], 1);
    let description = parsed(export.name("x", &x)?.to_json());
    assert_eq!(description["version"], 2);
    assert_eq!(
        (&description["tensors"][1]["type"], &description["tensors"][1]["offset"]),
        (&"u4".into(), &1.into())
    );
    Ok(())
}
