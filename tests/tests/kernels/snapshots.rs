//! The generated WGSL, for people to read. `cargo insta review` accepts a change.

use cosize::ops::{self, Reduction, Scatter};
use cosize::{Gpu, Result, Segments, Tensor, kernel};
use cosize_tests::executors;

/// What a device with subgroups of 32 would run.
fn explained(launches: impl FnOnce(&Gpu) -> Result<()>) -> String {
    Gpu::simulate(32).unwrap().explain(launches).unwrap()
}

/// One body under each of these schedules.
macro_rules! scale_rows {
    ($($name:ident($($schedule:tt)+))+) => {$(
        #[kernel($($schedule)+)]
        fn $name(x: In<f32, (R, C)>, gain: In<f32, R>, y: Out<f32, (R, C)>) {
            for (r, c) in grid(R, C) {
                y[(r, c)] = gain[r] * x[(r, c)];
            }
        }
    )+};
}

scale_rows! {
    by_fours(tile(r = 8, c = 32), threads = ((8, 8), 4) : ((32, 1), 8))
    by_twos(tile(r = 2, c = 64), threads = ((32, 2), 2) : ((4, 1), 2))
    down_columns(tile(r = 15, c = 3), threads = ((5, 3), 3) : ((1, 15), 5))
}

#[test]
fn a_layout_changes_addresses_and_vector_width_but_no_answer() -> Result<()> {
    type Launch = fn(&Gpu, &Tensor<f32>, &Tensor<f32>, &mut Tensor<f32>) -> Result<()>;
    const SHAPE: [usize; 2] = [19, 44];
    let (x, gain): (Vec<_>, Vec<_>) =
        ((0..19 * 44_u16).map(f32::from).collect(), (0..19_u16).map(f32::from).collect());
    let expected: Vec<_> = x.iter().enumerate().map(|(position, x)| gain[position / 44] * x).collect();
    let run = |gpu: &Gpu, launch: Launch| {
        let mut y = Tensor::from_slice(gpu, &[f32::NAN; 19 * 44], &SHAPE)?;
        launch(gpu, &Tensor::from_slice(gpu, &x, &SHAPE)?, &Tensor::from_slice(gpu, &gain, &[19])?, &mut y)
            .map(|()| y)
    };
    let kernels: [(_, Launch, _); 3] = [
        ("by_fours", by_fours::launch, "vec4<u32>"),
        ("by_twos", by_twos::launch, "vec2<u32>"),
        ("down_columns", down_columns::launch, "u32"),
    ];
    for (name, launch, element) in kernels {
        for gpu in executors() {
            assert_eq!(run(&gpu, launch)?.to_vec()?, expected, "{name} on {gpu}");
        }
        let text = explained(|gpu| run(gpu, launch).map(drop));
        assert!(text.contains(&format!("y_0: array<{element}>")), "{text}");
        snapshot(name, &text);
    }
    Ok(())
}

fn snapshot(name: &str, text: &str) {
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
}

#[test]
fn ops_read_well() {
    let zeros = |gpu: &Gpu, shape: &[usize]| Tensor::<f32>::zeros(gpu, shape);
    let indices = |gpu: &Gpu, count| Tensor::<i32>::zeros(gpu, &[count]);
    snapshot(
        "gather_rows",
        &explained(|gpu| {
            ops::gather(gpu, &zeros(gpu, &[100, 128])?, &indices(gpu, 50)?, 0, &mut zeros(gpu, &[50, 128])?)
        }),
    );
    snapshot(
        "sum_rows",
        &explained(|gpu| {
            ops::reduce(gpu, &zeros(gpu, &[3, 2048])?, &[1], Reduction::Sum, &mut zeros(gpu, &[3])?)
        }),
    );
    snapshot(
        "transpose",
        &explained(|gpu| ops::copy(gpu, &zeros(gpu, &[32, 32])?.transpose(), &mut zeros(gpu, &[32, 32])?)),
    );
    let unordered = Scatter::new(Reduction::Sum).unordered(true);
    snapshot(
        "scatter_unordered",
        &explained(|gpu| {
            ops::scatter(gpu, &zeros(gpu, &[9])?, &indices(gpu, 9)?, 0, unordered, &mut zeros(gpu, &[999])?)
        }),
    );
    snapshot(
        "embedding_bag",
        &explained(|gpu| {
            let (table, bags) = (zeros(gpu, &[100, 128])?, Segments::new(gpu, &[0, 1, 4])?);
            ops::embedding_bag(
                gpu,
                &table,
                &indices(gpu, 4)?,
                &bags,
                Reduction::Sum,
                &mut zeros(gpu, &[2, 128])?,
            )
        }),
    );
}
