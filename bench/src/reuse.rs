//! The cases whose operands are reused: rows P1 to P11, and the shapes around the first two.

use fastrand::Rng;
use half::f16;

use crate::authored::{Authored, attention, contractions, products};
use crate::case::{Case, Goal, Task};
use crate::random::{extent, log_uniform};

/// The most that a product's time may be of the fastest peer's, in f32 and in f16.
const TARGETS: [f64; 2] = [1.25, 2.9];
/// The share of its speed that a product keeps when its operands lie otherwise.
const KEPT_SPEED: f64 = 0.7;
const RANDOM_SHAPES: usize = 20;

fn product(is_half: bool, shape: [usize; 3], transposed: [bool; 2]) -> Authored {
    if is_half {
        products::product::<f16>(shape, transposed)
    } else {
        products::product::<f32>(shape, transposed)
    }
}

/// With sizes divided by about `divisor`.
pub fn cases(divisor: usize, seed: u64) -> Vec<Case> {
    let side = |extent: usize| (extent / divisor.isqrt()).max(1);
    let case = |name: String, group, authored, goal| Case::new(name, group, Task::Authored(authored), goal);
    let cube = [side(4096); 3];
    let rows = [
        (TARGETS[0], product(false, cube, [false; 2])),
        (TARGETS[1], product(true, cube, [false; 2])),
        (1.75, products::linear_layer([2048, 3072, 768].map(side))),
        (0.45, products::gathered_product([(1 << 20) / divisor, 128, 128])),
        (3.0, products::experts(8, [8192, 2048, 1024].map(side))),
        (1.4, contractions::convolution(side(32), side(128).max(16), side(56).max(7))),
        (1.0, contractions::nearest_centre((1 << 20) / divisor, 256, 64)),
        (1.6, contractions::quantised_matvec(side(14336), side(128))),
        (1.05, attention::causal(side(512), 1, side(4096))),
        (0.12, attention::paged(side(64), 8, side(4096))),
        (5.0, attention::causal(side(64), side(2048), side(2048))),
    ];
    let rows = (1..).zip(rows).map(|(number, (target, row))| {
        case(format!("P{number}"), "products", row, Goal::Peers { at_most: Some(target) })
    });
    let mut cases = Vec::from_iter(rows);

    for (name, is_half) in [("P1", false), ("P2", true)] {
        let orders = [("TN", [true, false]), ("NT", [false, true]), ("TT", [true; 2])]
            .map(|(suffix, order)| (suffix, cube, order));
        for (suffix, shape, transposed) in
            orders.into_iter().chain([("odd", cube.map(|own| own - 1), [false; 2])])
        {
            let goal = Goal::Time { of: name.into(), at_most: KEPT_SPEED.recip() };
            cases.push(case(
                format!("{name}-{suffix}"),
                "layouts",
                product(is_half, shape, transposed),
                goal,
            ));
        }
        let mut larger = name.to_owned();
        for rows in
            [2048, 1025, 512, 200, 128, 65, 64, 17, 16, 3, 2, 1].into_iter().filter(|&rows| rows < cube[0])
        {
            let own = format!("{name}-rows{rows}");
            let goal = Goal::Time { of: std::mem::replace(&mut larger, own.clone()), at_most: 1.0 };
            cases.push(case(own, "batches", product(is_half, [rows, cube[1], cube[2]], [false, true]), goal));
        }
    }

    let rng = &mut Rng::with_seed(seed);
    for number in 1..=RANDOM_SHAPES {
        let shape = [(); 3].map(|()| log_uniform(rng, [256.0, 8192.0])).map(|about| side(extent(rng, about)));
        let (is_half, transposed) = (number % 2 == 0, [rng.bool(), rng.bool()]);
        let goal = Goal::Eager { at_most: 1.5 * TARGETS[usize::from(is_half)] };
        cases.push(case(format!("shape-{number}"), "shapes", product(is_half, shape, transposed), goal));
    }
    cases
}
