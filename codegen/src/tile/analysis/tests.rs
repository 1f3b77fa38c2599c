//! The race proof on random affine accesses, against trying every pair of steps.

use fastrand::Rng;

use crate::arena::Id;
use crate::dtype::Dtype;
use crate::scalar::{Binary, Scalar};
use crate::tile::*;

const LOOPS: usize = 3;

type Step = [i128; LOOPS];

#[derive(Clone, Copy, Debug)]
enum Factor {
    Constant(i128),
    Extent(usize),
    Scalar,
    /// An element of a tensor, at the coordinate of this loop or at none.
    Data(Option<usize>),
}

/// Terms, each a factor times the coordinate of a loop or none.
type Sum = Vec<(Factor, Option<usize>)>;

#[derive(Debug)]
struct Case {
    lengths: [u64; LOOPS],
    scalar: i32,
    data: [i128; 6],
    /// In an i32 the coordinates are hidden by casts, so the proof is modulo 2^32.
    dtype: Dtype,
    /// The subscripts of two stores.
    stores: [Vec<Sum>; 2],
}

impl Case {
    fn new(random: &mut Rng) -> Self {
        let (rank, has_data) = (random.usize(1..=3), random.u32(..3) == 0);
        let factor = |random: &mut Rng| match random.u32(..12) {
            0 | 1 => Factor::Extent(random.usize(..LOOPS)),
            2 => Factor::Scalar,
            _ => Factor::Constant(random.choice([-7, -2, -1, 1, 1, 1, 2, 3, 4, 6, 12, 25]).unwrap()),
        };
        let mut first = vec![Sum::new(); rank];
        for over in (0..LOOPS).chain(random.bool().then(|| random.usize(..LOOPS))) {
            first[random.usize(..rank)].push((factor(random), Some(over)));
        }
        first[random.usize(..rank)].push((factor(random), None));
        if has_data {
            first[random.usize(..rank)]
                .push((Factor::Data(random.bool().then(|| random.usize(..LOOPS))), None));
        }
        let mut second = first.clone();
        for _ in 0..random.u32(1..=2) {
            let along = (random.u32(..3) == 0).then(|| random.usize(..LOOPS));
            second[random.usize(..rank)].push((factor(random), along));
        }
        Self {
            lengths: [(); LOOPS].map(|()| random.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5]).unwrap()),
            scalar: random.i32(-3..9),
            data: [(); 6].map(|()| random.i128(0..4)),
            dtype: if random.bool() { Dtype::I64 } else { Dtype::I32 },
            stores: [first, second],
        }
    }

    fn kernel(&self) -> Kernel {
        let mut kernel = Kernel::default();
        let (axes, wide) = (["A", "B", "C"].map(|name| kernel.axis(name)), kernel.axis("Y"));
        let scalar = kernel.param("scalar", Role::Scalar, Dtype::I32, Vec::new());
        let data = kernel.param("data", Role::In, Dtype::I32, vec![wide]);
        let y = kernel.param("y", Role::Out, Dtype::U32, vec![wide; self.stores[0].len()]);
        let loops = axes.map(|axis| {
            let dim = kernel.dims.push(Dim { name: kernel.axes[axis].name.to_lowercase() });
            kernel.new_loop(axis, dim)
        });
        let (coordinates, zero) = (kernel.coordinates(&loops), kernel.literal(0));
        let term = |kernel: &mut Kernel, (factor, along): (Factor, Option<usize>)| {
            let factor = match factor {
                Factor::Constant(number) => kernel.literal(Scalar::from_int(self.dtype, number)),
                Factor::Extent(at) => kernel.extent_of(axes[at]),
                Factor::Scalar => kernel.value(Op::Argument(scalar), Dtype::I32),
                Factor::Data(at) => kernel.load(Access::quiet(data, [at.map_or(zero, |at| coordinates[at])])),
            };
            let factor = kernel.convert(factor, self.dtype);
            along.map_or(factor, |at| {
                let coordinate = kernel.convert(coordinates[at], self.dtype);
                kernel.binary(Binary::Mul, factor, coordinate)
            })
        };
        let stores = self.stores.iter().map(|sums| {
            let subscripts = sums.iter().map(|sum| {
                let start = kernel.literal(Scalar::from_int(self.dtype, 0));
                let value = sum.iter().fold(start, |sum, &own| {
                    let own = term(&mut kernel, own);
                    kernel.binary(Binary::Add, sum, own)
                });
                Subscript { value, reports: true }
            });
            store(Access { param: y, subscripts: subscripts.collect(), guard: None }, zero)
        });
        kernel.body = nested(&loops, stores.collect());
        kernel
    }

    fn element(&self, store: usize, step: Step) -> Vec<i128> {
        let term = |&(factor, along): &(Factor, Option<usize>)| {
            let factor = match factor {
                Factor::Constant(number) => number,
                Factor::Extent(at) => self.lengths[at].into(),
                Factor::Scalar => self.scalar.into(),
                Factor::Data(at) => self.data[at.map_or(0, |at| step[at] as usize)],
            };
            factor * along.map_or(1, |at| step[at])
        };
        self.stores[store].iter().map(|sum| sum.iter().map(term).sum()).collect()
    }

    fn steps(&self) -> Vec<Step> {
        let [a, b, c] = self.lengths.map(i128::from);
        (0..a * b * c).map(|at| [at % a, at / a % b, at / (a * b)]).collect()
    }

    fn collides(&self, pair: [usize; 2]) -> bool {
        let [ours, theirs] =
            pair.map(|store| Vec::from_iter(self.steps().into_iter().map(|at| self.element(store, at))));
        let meets = |(at, element)| {
            theirs
                .iter()
                .enumerate()
                .any(|(other, own)| own == element && (at != other || pair[0] != pair[1]))
        };
        ours.iter().enumerate().any(meets)
    }
}

#[test]
fn the_proof_agrees_with_trying_every_pair_of_steps() {
    let (mut apart, mut collisions, mut beside_data) = (0, 0, 0);
    for seed in 0..4000 {
        let case = Case::new(&mut Rng::with_seed(seed));
        let has_data = case.stores[0].iter().flatten().any(|term| matches!(term.0, Factor::Data(_)));
        let (kernel, extents) = (case.kernel(), [&case.lengths[..], &[1000]].concat());
        let (places, scalars) = (Places::new(&kernel), [u64::from(case.scalar as u32)]);
        for pair in places.pairs() {
            // With fewer numbers it may be left open, but is never wrong.
            let givens = [(None, None), (Some(&extents[..]), None), (Some(&extents[..]), Some(&scalars[..]))];
            for given in givens.map(|(extents, scalars)| Given { extents, scalars }) {
                match Prover::new(&kernel, &places, &extents, given).judge(pair) {
                    Verdict::Apart => {
                        assert!(!case.collides(pair), "seed {seed}, {pair:?}: {case:?}");
                        apart += 1;
                        beside_data += usize::from(has_data && !case.steps().is_empty());
                    }
                    Verdict::Collision(Collision { steps, .. }) => {
                        let at = |side: usize, over| {
                            steps[side].iter().find(|own| own.0 == Id::new(over)).unwrap().1
                        };
                        let [a, b] = [0, 1].map(|side| std::array::from_fn(|over| at(side, over)));
                        let are_steps = case.steps().contains(&a) && case.steps().contains(&b);
                        assert!(are_steps && (a != b || pair[0] != pair[1]), "seed {seed}: {a:?}, {b:?}");
                        assert_eq!(
                            case.element(pair[0], a),
                            case.element(pair[1], b),
                            "seed {seed}: {case:?}"
                        );
                        collisions += 1;
                    }
                    Verdict::Open => {
                        assert!(has_data || given.scalars.is_none(), "seed {seed}, {pair:?}: {case:?}")
                    }
                }
            }
        }
    }
    assert!(apart > 5000 && collisions > 5000 && beside_data > 500, "{apart}, {collisions}, {beside_data}");
}
