//! Probes under the harness.

use sim::{always, buggify, sometimes};
use sim_tests::rerun::{Rerun, scenario};

#[expect(dead_code, reason = "a sweep must know of it all the same")]
fn never_called<T>() {
    sometimes!(size_of::<T>() > 0, "in dead code");
}

#[sim::test]
#[ignore = "run by the tests below"]
async fn subject_one() {
    sometimes!(sim::seed() == 9, "in one seed");
    sometimes!(sim::seed() > 1000);
    for _ in 0..20 {
        let (_harmless, _idle, fatal) = (buggify!(), buggify!(), buggify!());
        always!(!fatal || scenario() != "fragile");
    }
}

#[sim::test]
#[ignore = "run by the tests below"]
async fn subject_two() {
    let host = sim::host("a").start();
    host.spawn(async { sometimes!(true, "in the other test") }).await.unwrap();
}

fn rerun(scenario: &str) -> Rerun {
    Rerun::new("sweeps::subject_one", scenario)
}

#[test]
fn the_tests_of_a_binary_together_report_what_never_held() {
    let report = rerun("").args(["sweeps::subject_two"]).passes();
    report.has("3 of 5 `sometimes!` never held in 32 runs");
    report.has(r#"sweeps.rs:8:5: "in dead code" (never reached)"#);
    report.has(r#""sim::seed() > 1000" (always false)"#);
    report.lacks("in one seed").lacks("in the other test");
}

#[test]
fn one_seed_is_no_sweep() {
    rerun("").env("SIM_SEED", "3").passes().lacks("sometimes!");
}

#[test]
fn a_failure_is_shrunk_to_the_buggify_that_it_needs() {
    let report = rerun("fragile").fails();
    let named = report.after("buggify! at ");
    assert!(matches!(named[..], [place] if place.ends_with("sweeps.rs:17:66")), "{}", report.0);
    Rerun::paste(report.replay_line(), "fragile").fails().has("always! failed at ");
}
