//! A seed names one run, whatever else has run and however it was asked for.

mod heap;
mod sources;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{hint, thread};

use sim_tests::rerun::{Report, Rerun, scenario};

const SEEDS: u64 = 12;

/// Prints what each source gave, and makes the rest of the run depend on it.
#[sim::test]
#[ignore = "run by the tests below"]
async fn subject() {
    let observed = sim::host("observer").cores(2).start().spawn(sources::observe()).await.unwrap();
    for (source, value) in observed {
        println!("seen {}/{source}={value}", sim::seed());
        let hash = value.bytes().fold(0u64, |hash, byte| (hash * 31 + u64::from(byte)) % 1_000_003);
        sim::sleep(Duration::from_nanos(hash)).await;
    }
    println!("seen {}/digest={:x}", sim::seed(), sim::digest());
    assert!(scenario() != "fail");
}

fn rerun(scenario: &str) -> Rerun {
    Rerun::new("subject", scenario).args(["--nocapture"])
}

fn sweep(jobs: &str) -> Rerun {
    rerun("").env("SIM_SEEDS", SEEDS.to_string()).env("SIM_JOBS", jobs)
}

/// The values by seed and source.
fn seen(report: Report) -> BTreeMap<String, String> {
    let pairs = report.after("seen ").into_iter().map(|line| line.split_once('=').unwrap());
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

#[track_caller]
fn assert_same(expected: &BTreeMap<String, String>, found: &BTreeMap<String, String>) {
    let differing: Vec<_> =
        expected.keys().filter(|&key| expected.get(key) != found.get(key)).collect();
    assert!(differing.is_empty() && !expected.is_empty(), "these differ: {differing:?}");
}

#[test]
fn a_seed_is_the_same_alone_and_in_a_sweep() {
    let alone = |seed: u64| seen(rerun("").env("SIM_SEED", seed.to_string()).passes());
    assert_same(&seen(sweep("1").passes()), &(0..SEEDS).flat_map(alone).collect());
}

#[test]
fn the_number_of_jobs_changes_nothing() {
    let expected = seen(sweep("1").passes());
    for jobs in ["2", "5", "12"] {
        assert_same(&expected, &seen(sweep(jobs).passes()));
    }
}

#[test]
fn a_busy_machine_changes_nothing() {
    let expected = seen(sweep("1").passes());
    let done = AtomicBool::new(false);
    let found = thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    hint::spin_loop();
                }
            });
        }
        let found = scope.spawn(|| seen(sweep("3").passes())).join();
        done.store(true, Relaxed);
        found.unwrap()
    });
    assert_same(&expected, &found);
}

#[test]
fn the_way_that_the_test_is_run_changes_nothing() {
    let expected = seen(sweep("1").passes());
    let captured = Rerun::new("subject", "").args(["--show-output", "--test-threads=1"]);
    for rerun in
        [captured, sweep("2").env("SIM_CHECK", "1"), sweep("2").env("PADDING", "x".repeat(9_000))]
    {
        assert_same(&expected, &seen(rerun.passes()));
    }
    let in_place = rerun("").env("SIM_SEED", "5").env("SIM_DEBUG", "1");
    assert_same(&seen(in_place.passes()), &expected);
}

#[test]
fn a_replay_sees_what_its_recording_saw() {
    let recorded = rerun("fail").env("SIM_SEED", "0").env("SIM_CPU", "measured").fails();
    let replayed = Rerun::paste(recorded.replay_line(), "fail").fails();
    assert_same(&seen(recorded), &seen(replayed));
}

#[test]
fn seeds_differ_in_all_that_is_random() {
    let seen = seen(sweep("2").passes());
    let random = ["digest", "select", "watch", "HashMap", "lazy static", "rand", "uuid", "ahash"];
    let by_address = ["small set", "heap order", "heap address", "stack address", "static address"];
    for source in random.into_iter().chain(by_address) {
        let values: BTreeSet<_> =
            (0..SEEDS).map(|seed| &seen[&format!("{seed}/{source}")]).collect();
        assert!(values.len() > 1, "{source} is always {values:?}");
    }
}
