//! The counter-based generator.

use cosize::{Tensor, kernel, random};
use cosize_tests::{everywhere, vector};

/// The counters, keys and results for Philox4x32-10 in Random123's `kat_vectors`, by D. E. Shaw Research.
const PUBLISHED: [([u32; 4], [u32; 2], [u32; 4]); 3] = [
    ([0; 4], [0; 2], [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]),
    ([u32::MAX; 4], [u32::MAX; 2], [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]),
    (
        [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344],
        [0xa409_3822, 0x299f_31d0],
        [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1],
    ),
];

#[test]
fn philox_gives_its_published_vectors() {
    #[kernel]
    fn generate(counters: In<[u32; 4], N>, keys: In<[u32; 2], N>, words: Out<[u32; 4], N>) {
        for n in grid(N) {
            words[n] = random::philox(counters[n], keys[n]);
        }
    }
    assert_eq!(PUBLISHED.map(|(counter, key, _)| random::philox(counter, key)), PUBLISHED.map(|own| own.2));
    everywhere(|gpu| {
        let mut words = Tensor::zeros(gpu, &[3])?;
        generate::launch(
            gpu,
            &vector(gpu, &PUBLISHED.map(|own| own.0)),
            &vector(gpu, &PUBLISHED.map(|own| own.1)),
            &mut words,
        )?;
        assert_eq!(words.to_vec()?, PUBLISHED.map(|own| own.2));
        Ok(())
    });
}

#[test]
fn draws_have_their_moments() -> cosize::Result<()> {
    #[kernel]
    fn moments(seed: u64, draws: Extent<N>, means: Out<[f32; 6], ()>) {
        means[()] = reduce(sum, N, |n| {
            let words = random::bits(seed, n as u64);
            let (u, [a, b]) = (random::uniform(words[0]), random::normal(words[1], words[2]));
            [u, u * u, a, b * b, a * b, a.powi(4)]
        }) / N as f32;
    }
    let gpu = cosize_tests::adapter();
    let mut means = Tensor::zeros(&gpu, &[])?;
    moments::launch(&gpu, 1 << 40, 1 << 18, &mut means)?;
    // Each with its variance. A mean may be four of its standard deviations off.
    let expected =
        [(0.5, 1.0 / 12.0), (1.0 / 3.0, 4.0 / 45.0), (0.0, 1.0), (1.0, 2.0), (0.0, 1.0), (3.0, 96.0)];
    for (found, (mean, variance)) in means.item()?.into_iter().zip::<[(f32, f32); 6]>(expected) {
        assert!((found - mean).abs() < 4.0 * variance.sqrt() / 512.0, "{found} is not {mean}");
    }
    assert!(random::uniform(u32::MAX) < 1.0 && random::normal(u32::MAX, 0)[0].is_finite());
    Ok(())
}
