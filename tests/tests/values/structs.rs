//! Structs as parameters and as elements.

use bytemuck::{Pod, Zeroable};
use cosize::{Tensor, device, f16, kernel};
use cosize_tests::{everywhere, tabulate, vector};

#[device]
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
struct Particle {
    position: [f32; 3],
    id: u32,
    velocity: [f32; 3],
    charge: i32,
}

#[device]
struct World {
    gravity: [f32; 3],
    step: (f32, bool),
    r#type: i64,
}

#[kernel]
fn fall(particles: InOut<Particle, N>, world: World) {
    for n in grid(N) {
        particles[n].velocity += world.gravity * world.step.0;
        let own = particles[n];
        particles[n] = Particle {
            position: own.position + own.velocity,
            charge: own.charge * world.r#type as i32,
            ..own
        };
        if world.step.1 {
            particles[n].id += 1;
        }
    }
}

#[test]
fn fields_are_read_and_written_in_place() {
    // As a float, an id is a denormal, and a negative charge is a NaN.
    let particle = |at: usize| Particle {
        position: [at as f32, 1.0, 2.0],
        id: at as u32,
        velocity: [0.5; 3],
        charge: -(at as i32),
    };
    everywhere(|gpu| {
        let all = tabulate(gpu, &[75], particle);
        fall::launch(
            gpu,
            &mut all.step(0, 2)?,
            World { gravity: [0.0, -8.0, 2.0], step: (0.25, true), r#type: 3 },
        )?;
        let moved = |at: usize| Particle {
            position: [at as f32 + 0.5, -0.5, 3.0],
            id: at as u32 + 1,
            velocity: [0.5, -1.5, 1.0],
            charge: -3 * at as i32,
        };
        assert_eq!(
            all.to_vec()?,
            Vec::from_iter((0..75).map(|at| if at % 2 == 0 { moved(at) } else { particle(at) }))
        );
        Ok(())
    });
}

#[test]
fn fields_of_several_sizes_lie_as_bytemuck_has_them() {
    #[device]
    #[repr(C)]
    #[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
    struct Block {
        scale: f16,
        codes: [i8; 6],
    }

    #[device]
    #[repr(C)]
    #[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
    struct Record {
        stamp: i64,
        blocks: [Block; 2],
        total: f32,
        marks: [u16; 2],
    }

    #[kernel]
    fn total(x: In<Record, N>, y: Out<Record, N>) {
        for n in grid(N) {
            let total =
                reduce(sum, (2, 6), |(b, c)| x[n].blocks[b].scale as f32 * x[n].blocks[b].codes[c] as f32);
            y[n] = Record { stamp: x[n].stamp - 1, total, ..x[n] };
        }
    }
    let record = |at: usize, stamp: i64, total| Record {
        stamp: stamp - ((at as i64) << 33),
        blocks: [0.5, 2.0]
            .map(|scale| Block { scale: f16::from_f32(scale), codes: [at as i8, -1, -2, 3, -128, 127] }),
        total,
        marks: [at as u16, 65535],
    };
    everywhere(|gpu| {
        let mut y = Tensor::zeros(gpu, &[21])?;
        total::launch(gpu, &tabulate(gpu, &[21], |at| record(at, 0, 0.0)), &mut y)?;
        assert_eq!(y.to_vec()?, Vec::from_iter((0..21).map(|at| record(at, -1, 2.5 * (at as f32 - 1.0)))));
        Ok(())
    });
}

mod nested {
    use super::*;

    #[device]
    #[repr(C)]
    #[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
    pub(super) struct Range(pub f32, pub f32);

    #[kernel]
    pub(super) fn widen<T: Float>(
        x: In<T, N>,
        ids: In<Index<G>, N>,
        limits: [Range; 2],
        ranges: InOut<Range, G>,
    ) {
        for n in grid(N) {
            let value = (x[n] as f32).clamp(limits[n % 2].0, limits[n % 2].1);
            ranges[ids[n]].merge(max, Range(-value, value));
        }
    }
}

#[test]
fn a_struct_of_one_type_is_merged_into() {
    use nested::Range;
    everywhere(|gpu| {
        let (x, ids) = (vector(gpu, &[5.0_f32, -9.0, 2.0, 4.0]), vector(gpu, &[1, 0, 1, 0]));
        let mut ranges = vector(gpu, &[Range(-99.0, -99.0); 2]);
        nested::widen::launch(gpu, &x, &ids, [Range(0.0, 3.0), Range(-7.0, 7.0)], &mut ranges)?;
        assert_eq!(ranges.to_vec()?, [Range(7.0, 4.0), Range(-2.0, 3.0)]);
        Ok(())
    });
}
