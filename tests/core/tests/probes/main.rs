//! `buggify!`, `always!` and `sometimes!`.

// Production code that forbids it can still have probes.
#![forbid(unsafe_code)]

mod histories;
mod sweeps;

use std::collections::BTreeSet;

use sim::{Builder, always, buggify, sometimes};

fn count(probe: fn() -> bool) -> usize {
    (0..1000).filter(|_| probe()).count()
}

fn run<T>(seed: u64, body: impl FnOnce() -> T) -> Result<T, sim::Failure> {
    Builder::new().seed(seed).run(|| async { body() })
}

#[test]
fn outside_a_simulation_nothing_is_even_evaluated() {
    run(0, || ()).unwrap();
    let trap = || -> bool { panic!("evaluated") };
    always!(trap(), "{}", trap());
    sometimes!(trap(), "evaluated outside");
    assert_eq!(count(|| buggify!(1.0)), 0);
}

#[test]
fn each_seed_switches_on_some_buggifies_and_those_fire_at_their_rate() {
    let counts = |seed| run(seed, || (count(|| buggify!()), count(|| buggify!(0.9)))).unwrap();
    let mut mixes = BTreeSet::new();
    for seed in 0..40 {
        let (usual, often) = counts(seed);
        assert!(matches!((usual, often), (0 | 180..320, 0 | 850..950)), "{usual}, {often}");
        assert_eq!(counts(seed), (usual, often));
        mixes.insert((usual > 0, often > 0));
    }
    assert_eq!(mixes.len(), 4);
}

#[test]
fn buggify_can_be_switched_off_and_on() {
    let phase = |on| {
        sim::set_buggify(on);
        count(|| buggify!(1.0))
    };
    let seen: BTreeSet<_> =
        (0..16).map(|seed| run(seed, || [true, false, true].map(phase)).unwrap()).collect();
    assert_eq!(seen, [[0, 0, 0], [1000, 0, 1000]].into());
}

#[test]
fn a_probability_out_of_range_fails_the_run() {
    let failure = run(0, || buggify!(25.0)).unwrap_err().to_string();
    assert!(failure.contains("main.rs:") && failure.contains("needs 0 to 1, not 25"), "{failure}");
}

#[test]
fn a_broken_always_fails_the_run_and_cannot_be_caught() {
    let balance = -3;
    run(0, || always!(balance < 0)).unwrap();
    let bare = run(0, || always!(balance >= 0)).unwrap_err().to_string();
    assert!(bare.contains("main.rs:") && bare.contains(": balance >= 0\n  on host"), "{bare}");
    let check = || always!(balance >= 0, "overdrawn by {}", -balance);
    let caught = run(0, || std::panic::catch_unwind(check).is_ok()).unwrap_err().to_string();
    assert!(caught.contains("overdrawn by 3"), "{caught}");
}
