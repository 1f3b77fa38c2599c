//! Loops that threads leave apart, where a compiler may doubt that a barrier is uniform. These are compiled, and not run.

use cosize::{Dtype, Result};
use cosize_codegen::tile::Kernel;

use crate::{Cases, random, refusals};

pub fn add(cases: &mut Cases) -> Result<()> {
    const TRIED: usize = 48;
    let mut refused = 0;
    // These seeds give kernels with few tensors. No browser has f64.
    let kernels = (0..).step_by(4).map(|seed| (seed, random::case(seed, random::Kind::Looping)));
    let has_f64 = |kernel: &Kernel| kernel.values.ids().any(|value| kernel.dtype(value) == Dtype::F64);
    for (seed, case) in kernels.filter(|(_, case)| !has_f64(&case.kernel)).take(TRIED) {
        match cases.compiles(&format!("random loops {seed}"), |gpu| case.start(gpu)) {
            Err(cosize::Error::Plan { reason, .. }) if refusals::is_expected(&case, &reason) => refused += 1,
            other => other?,
        }
    }
    assert!(refused <= TRIED / 4, "{refused} of {TRIED} kernels were refused");

    #[cosize::kernel]
    fn most_common(x: In<[u8; 3], (R, K)>, y: Out<u32, R>) {
        for r in grid(R) {
            let (mut counts, mut most) = ([0_u32; 256], 0);
            for k in 0..K {
                let grey = (x[(r, k)] as [u32; 3]).sum() / 3;
                counts[grey] += 1;
                most = counts[grey].max(most);
            }
            y[r] = most;
        }
    }
    let (x, mut y) = (cosize::Tensor::zeros(&cases.gpu, &[70, 90])?, cases.zeros(&[70]));
    cases.compiles("a local array", |gpu| most_common::launch(gpu, &x, &mut y))
}
