//! A transpose that reads along rows, writes along columns, and crosses over in swizzled shared memory.
//!
//! Three kernels differ only in the layout of that memory. Their bank conflicts change, and their answers do not.

#[path = "common/harness.rs"]
mod harness;

use cosize::{Tensor, kernel, layouts};
use harness::{compare, noise};

const ROWS: usize = 300;
const COLUMNS: usize = 516;

layouts! {
    // From (thread, value) to the column-major index in a 32 x 32 tile. Each thread has four neighbours.
    ALONG_ROW = ((8, 32), 4) : ((128, 1), 32);
    ALONG_COLUMN = ((8, 32), 4) : ((4, 32), 1);

    PLAIN = (32, 32) : (32, 1);
    SWIZZLED = swizzle(5, 0, 5, PLAIN);
}

macro_rules! transpose {
    ($name:ident, via = $staging:ident) => {
        #[kernel(tile(m = 32, n = 32), threads = ALONG_ROW)]
        fn $name<T: Element>(x: In<T, (M, N)>, y: Out<T, (N, M)>) {
            for (m, n) in grid(M, N) {
                #[restage(to = ALONG_COLUMN, via = $staging)]
                let value = x[(m, n)];
                y[(n, m)] = value;
            }
        }
    };
}

transpose!(plain, via = PLAIN);
transpose!(swizzled, via = SWIZZLED);
transpose!(searched, via = auto);

fn main() -> std::process::ExitCode {
    harness::run(|gpu| {
        let data = noise(ROWS * COLUMNS, 1);
        let x = Tensor::from_slice(gpu, &data, &[ROWS, COLUMNS])?;
        let expected: Vec<_> =
            (0..data.len()).map(|at| f64::from(data[at % ROWS * COLUMNS + at / ROWS])).collect();

        let names = ["plain", "swizzled", "searched"];
        let launches = [plain::launch, swizzled::launch, searched::launch];
        for (name, launch) in names.into_iter().zip(launches) {
            let mut y = Tensor::zeros(gpu, &[COLUMNS, ROWS])?;
            launch(gpu, &x, &mut y)?;
            compare(name, &y.to_vec()?, &expected, 0.0)?;
            let account = gpu.explain(|gpu| launch(gpu, &x, &mut y))?;
            account
                .lines()
                .filter(|line| line.contains("conflict"))
                .for_each(|line| println!("  {}", line.trim()));
        }
        Ok(())
    })
}
