//! A loop that takes too many turns is an error: never a hang, and never a short count.

use cosize::{Error, Tensor, kernel};
use cosize_tests::{adapter, vector};

use super::*;

#[kernel]
#[budget(3000)]
#[schedule(Several, tile(n = 8), threads = (4, 2) : (2, 1))]
fn count_to(ends: In<u32, N>, y: Out<u32, N>) {
    for n in grid(N) {
        let mut count = 0;
        while count != ends[n] {
            count += 2;
        }
        y[n] = count;
    }
}

#[test]
fn a_loop_may_take_its_whole_budget_and_no_more() {
    everywhere(|gpu| {
        for schedule in count_to::Schedule::ALL {
            let mut y = Tensor::zeros(gpu, &[3])?;
            for endless in [6002, 1] {
                schedule.launch(gpu, &vector(gpu, &[0, endless, 4]), &mut y)?;
                let error = y.to_vec().unwrap_err();
                assert!(matches!(error, Error::TooManyTurns { budget: Some(3000), .. }), "{error}");
                assert!(
                    error.to_string().contains("the loop on line 14 ran out of its budget of 3000 turns"),
                    "{error}"
                );
            }
            schedule.launch(gpu, &vector(gpu, &[0, 6000, 4]), &mut y)?;
            assert_eq!(y.to_vec()?, [0, 6000, 4]);
        }
        Ok(())
    });
}

#[test]
fn nested_loops_share_a_budget() {
    #[kernel]
    #[budget(100)]
    fn square(side: u32, y: Out<u32, ()>) {
        let mut count = 0;
        for _ in 0..side {
            for _ in 0..side {
                count += 1;
            }
        }
        y[()] = count;
    }
    everywhere(|gpu| {
        let mut y = Tensor::zeros(gpu, &[])?;
        for side in [10, u32::MAX] {
            square::launch(gpu, side, &mut y)?;
            assert!(matches!(y.item(), Err(Error::TooManyTurns { .. })));
        }
        square::launch(gpu, 9, &mut y)?;
        assert_eq!(y.item()?, 81);
        Ok(())
    });
}

#[kernel]
fn hash_chain(turns: u32, y: Out<u32, N>) {
    for n in grid(N) {
        let (mut own, mut turn) = (n, 0_u64);
        while turn != turns as u64 * 3 % (1 << 32) {
            (own, turn) = (own * 31 + 7, turn + 3);
        }
        y[n] = own;
    }
}

#[test]
fn a_device_that_cuts_loops_short_gives_an_error_and_no_wrong_answer() -> Result<()> {
    let gpu = adapter();
    for turns in [60_000, 65_400, 65_500, 65_535, 65_536, 200_000] {
        let mut y = Tensor::zeros(&gpu, &[2])?;
        hash_chain::launch(&gpu, turns, &mut y)?;
        let expected = [0, 1].map(|n| (0..turns).fold(n, |own: u32, _| own.wrapping_mul(31).wrapping_add(7)));
        match y.to_vec() {
            Ok(actual) => assert_eq!(actual, expected, "{turns} turns"),
            Err(error) => {
                assert!(turns > 60_000 && matches!(error, Error::TooManyTurns { line: None, .. }), "{error}")
            }
        }
    }
    Ok(())
}

#[test]
fn an_endless_loop_in_every_thread_ends_soon() -> Result<()> {
    for gpu in [adapter(), Gpu::cpu()] {
        let mut y = Tensor::zeros(&gpu, &[1 << 18])?;
        hash_chain::launch(&gpu, 1 << 31, &mut y)?;
        assert!(matches!(y.check(), Err(Error::TooManyTurns { .. })));
    }
    Ok(())
}

#[test]
fn a_loop_under_a_false_condition_takes_no_turn() {
    #[kernel]
    #[budget(10)]
    fn guarded(x: In<u32, N>, y: Out<u32, N>) {
        for n in grid(N) {
            let mut own = x[n];
            if own % 2 == 0 {
                while own != 0 {
                    own -= 2;
                }
            }
            if own > 1000 {
                for step in 0..N * 100 {
                    own += step;
                }
            }
            y[n] = own;
        }
    }
    everywhere(|gpu| {
        let mut y = Tensor::zeros(gpu, &[3])?;
        guarded::launch(gpu, &vector(gpu, &[5, 20, 999]), &mut y)?;
        assert_eq!(y.to_vec()?, [5, 0, 999]);
        Ok(())
    });
}
