//! Which seeds run, and whose output is shown.

use std::hint::black_box;

use sim_tests::rerun::{Report, Rerun, scenario};

#[sim::test]
#[ignore = "run by the tests below"]
async fn subject() {
    let seed = sim::seed();
    println!("ran {seed}");
    eprint!("ended {seed}");
    if scenario() == "fail" && seed >= 3 {
        if seed == 3 {
            // The lowest failure comes in last.
            black_box((0..3_000_000u64).map(black_box).sum::<u64>());
        }
        panic!("planted");
    }
}

#[sim::test(seed = 7)]
#[ignore = "run by the tests below"]
async fn pinned() {
    println!("ran {}", sim::seed());
}

#[sim::test(seeds = 3, seed = 7)]
#[ignore = "run by the tests below"]
async fn offset() {
    println!("ran {}", sim::seed());
}

fn rerun(name: &str) -> Rerun {
    Rerun::new(&format!("seeds::{name}"), "").args(["--show-output"])
}

fn seeds(report: Report) -> Vec<u64> {
    report.after("ran ").iter().map(|seed| seed.parse().unwrap()).collect()
}

#[test]
fn the_options_choose_the_seeds() {
    assert_eq!(seeds(rerun("subject").passes()), Vec::from_iter(0..16));
    assert_eq!(seeds(rerun("pinned").passes()), [7]);
    assert_eq!(seeds(rerun("offset").passes()), [7, 8, 9]);
}

#[test]
fn the_variables_override_the_options() {
    let with = |name, value| seeds(rerun("offset").env(name, value).passes());
    assert_eq!(with("SIM_SEED", "18446744073709551615"), [u64::MAX]);
    assert_eq!(with("SIM_SEEDS", "2"), [0, 1]);
    assert_eq!(with("SIM_SEEDS", "500..503"), [500, 501, 502]);
}

#[test]
fn output_is_captured_unless_asked_for() {
    Rerun::new("seeds::subject", "").passes().lacks("ran 0");
    let live = Rerun::new("seeds::subject", "").args(["--nocapture", "--test-threads=1"]);
    live.env("SIM_JOBS", "4").passes().has("ran 0\nended 0\nran 1\nended 1\nran 2\n");
}

#[test]
fn the_lowest_failing_seed_is_reported_with_its_output_only() {
    for jobs in ["1", "2", "7"] {
        let report = Rerun::new("seeds::subject", "fail").env("SIM_JOBS", jobs).fails();
        assert!(report.replay_line().starts_with("SIM_SEED=3 "));
        assert_eq!(seeds(report), [3]);
    }
}

#[test]
fn the_capture_of_nextest_gets_the_failing_seed_only() {
    let rerun = Rerun::new("seeds::subject", "fail").args(["--nocapture"]).env("NEXTEST", "1");
    assert_eq!(seeds(rerun.fails()), [3]);
}

#[test]
fn an_ignored_test_is_ignored() {
    let binary = std::env::current_exe().unwrap();
    Rerun::program(binary, "fail").args(["seeds::subject"]).passes().has("1 ignored");
}

#[test]
fn a_bad_value_is_named_and_nothing_runs() {
    for name in ["SIM_SEED", "SIM_SEEDS", "SIM_JOBS", "SIM_CPU", "SIM_CHECK", "SIM_WATCHDOG"] {
        let report = rerun("subject").env(name, "lots").fails();
        report.has(&format!("{name}=\"lots\" is not valid: expected ")).lacks("ran ");
    }
}

#[test]
fn a_bad_value_does_not_pass_for_the_panic_that_a_test_expects() {
    let rerun = Rerun::new("attribute::inner", "").env("SIM_SEED", "from the inner test");
    rerun.fails().has("SIM_SEED=\"from the inner test\" is not valid");
}
