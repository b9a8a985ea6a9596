use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use sim::{Builder, Cpu};

const UNIFORM: [u64; 2] = [0, 1];
const PRIORITIES: u64 = 2;
const STARVATION: u64 = 3;

fn seeds(strategy: u64) -> impl Iterator<Item = u64> {
    (0..25).map(move |round| 4 * round + strategy)
}

/// The order in which `tasks` tasks take `turns` turns each.
fn turns(seed: u64, tasks: usize, turns: usize) -> Vec<usize> {
    let run = Builder::new().seed(seed).cpu(Cpu::Free).run(|| async {
        let order = Rc::new(RefCell::new(Vec::new()));
        let spawn = |task| {
            let order = order.clone();
            sim::spawn(async move {
                for _ in 0..turns {
                    order.borrow_mut().push(task);
                    sim::yield_now().await;
                }
            })
        };
        for handle in (0..tasks).map(spawn).collect::<Vec<_>>() {
            handle.await.unwrap();
        }
        order.take()
    });
    run.unwrap()
}

fn longest_streak(order: &[usize]) -> usize {
    order.chunk_by(|a, b| a == b).map(<[_]>::len).max().unwrap()
}

#[test]
fn priorities_let_one_task_get_far_ahead() {
    let far_ahead = |&seed: &u64| longest_streak(&turns(seed, 4, 50)[..100]) == 50;
    assert_eq!(UNIFORM.into_iter().flat_map(seeds).filter(far_ahead).count(), 0);
    assert!(seeds(PRIORITIES).filter(far_ahead).count() >= 5);
}

#[test]
fn priorities_change_in_mid_run() {
    let interrupted = |&seed: &u64| turns(seed, 2, 50).chunk_by(|a, b| a == b).count() > 2;
    assert!((5..25).contains(&seeds(PRIORITIES).filter(interrupted).count()));
}

#[test]
fn a_starved_task_goes_after_others_that_interleave() {
    let starved = |&seed: &u64| {
        let order = turns(seed, 4, 30);
        let (others, last) = order.split_at(90);
        longest_streak(last) == 30 && longest_streak(others) < 30
    };
    assert_eq!(UNIFORM.into_iter().flat_map(seeds).filter(starved).count(), 0);
    assert!(seeds(STARVATION).filter(starved).count() >= 5);
}

#[test]
fn every_strategy_replays() {
    for seed in 0..8 {
        assert_eq!(turns(seed, 100, 5), turns(seed, 100, 5));
    }
}

#[test]
fn spinners_never_shut_out_what_they_wait_for() {
    for (seed, cpu) in (0..16).flat_map(|seed| [(seed, Cpu::Free), (seed, Cpu::Seeded)]) {
        let run = Builder::new().seed(seed).cpu(cpu).run(|| async {
            let done = Rc::new(Cell::new(false));
            let spin = || {
                let done = done.clone();
                sim::spawn(async move {
                    while !done.get() {
                        sim::yield_now().await;
                    }
                })
            };
            let spinners = [spin(), spin()];
            sim::spawn(async move { done.set(true) });
            for spinner in spinners {
                spinner.await.unwrap();
            }
            sim::elapsed()
        });
        assert!(run.unwrap() < Duration::from_millis(25), "seed {seed}");
    }
}

#[test]
fn no_strategy_leaves_a_core_idle() {
    for seed in 0..16 {
        let run = Builder::new().seed(seed).cpu(Cpu::Free).run(|| async {
            let host = sim::host("busy").cores(3).start();
            let job = |_| host.spawn(async { sim::cpu::spend(Duration::from_micros(100)) });
            for job in (0..30).map(job).collect::<Vec<_>>() {
                job.await.unwrap();
            }
            sim::elapsed()
        });
        assert_eq!(run.unwrap(), Duration::from_millis(1), "seed {seed}");
    }
}
