//! Tests that pass only if the attribute does its work.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;
use std::{env, num, thread};

use sim_tests::rerun::Rerun;

const MINUTE: Duration = Duration::from_secs(60);

#[sim::test]
async fn each_seed_has_fresh_statics() {
    static RUNS: AtomicU32 = AtomicU32::new(0);
    assert_eq!(RUNS.fetch_add(1, Relaxed), 0);
}

#[sim::test]
async fn the_variables_are_hidden_from_the_run() {
    assert_eq!(env::vars_os().find(|(name, _)| name.to_string_lossy().starts_with("SIM_")), None);
}

#[sim::test(cpu = "free", time_limit = "2h", cores = 2, seeds = 1)]
async fn options_reach_the_run() {
    let job = || sim::spawn(async { sim::cpu::spend(90 * MINUTE) });
    for job in [job(), job()] {
        job.await.unwrap();
    }
    assert_eq!(sim::elapsed(), 90 * MINUTE);
}

#[sim::test(seeds = 1)]
async fn a_test_may_return_ok() -> Result<(), num::ParseIntError> {
    assert_eq!("7".parse::<u8>()?, 7);
    Ok(())
}

#[sim::test]
#[should_panic(expected = "seed 5 is unlucky")]
async fn should_panic_sees_the_lowest_failing_seed() {
    assert!(sim::seed() < 5, "seed {} is unlucky", sim::seed());
}

#[should_panic(expected = "time limit")]
#[sim::test(time_limit = "1m")]
async fn should_panic_may_come_first() {
    sim::sleep(2 * MINUTE).await;
}

macro_rules! generate {
    ($($name:ident: $minutes:literal, $limit:literal;)*) => {$(
        #[sim::test(seeds = 2, cpu = "free", time_limit = $limit)]
        async fn $name() {
            sim::sleep($minutes * MINUTE).await;
            assert_eq!(sim::elapsed(), $minutes * MINUTE);
        }
    )*};
}

generate! {
    a_macro_may_write_the_test: 1, "2m";
    r#async: 100_000, "off";
    größe: 3, "4m";
}

/// As the attributes that add a timeout do.
#[test]
#[should_panic(expected = "from the inner test")]
fn a_wrapper_may_move_the_test_to_another_thread() {
    let wrapped = thread::Builder::new().name(thread::current().name().unwrap().into());
    std::panic::resume_unwind(wrapped.spawn(inner).unwrap().join().unwrap_err());
}

#[test]
#[should_panic(expected = "from the inner test")]
fn one_test_may_call_several() {
    each_seed_has_fresh_statics();
    inner();
}

#[sim::test(seeds = 1)]
#[should_panic(expected = "from the inner test")]
async fn inner() {
    panic!("from the inner test");
}

static MODE: AtomicU32 = AtomicU32::new(0);

#[sim::test(seeds = 1)]
async fn by_mode() {
    assert!(MODE.load(Relaxed) < 2, "mode 2 has run");
}

#[test]
#[ignore = "run by the test below"]
fn tries_each_mode() {
    for mode in 0..3 {
        MODE.store(mode, Relaxed);
        by_mode();
    }
}

#[test]
fn what_a_wrapper_sets_up_reaches_each_of_its_calls() {
    Rerun::new("attribute::tries_each_mode", "").fails().has("mode 2 has run");
}

#[test]
#[ignore = "run by the test below"]
fn on_a_named_thread() {
    thread::Builder::new().name("big-stack".into()).spawn(inner).unwrap().join().unwrap();
}

#[test]
fn the_replay_line_names_a_test_and_not_a_thread() {
    let report = Rerun::new("attribute::on_a_named_thread", "").fails();
    assert!(report.replay_line().contains("--exact attribute::inner"));
}
