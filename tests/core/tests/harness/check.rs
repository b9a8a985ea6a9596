//! `SIM_CHECK`.

use std::io::Write;
use std::time::Duration;
use std::{env, fs};

use sim_tests::rerun::{Rerun, Scratch, scenario};

/// Counts its calls in a real file, which is state that no seed decides.
fn leak() -> u64 {
    let path = env::var("COUNTER").unwrap();
    let mut file = fs::File::options().create(true).append(true).open(path).unwrap();
    file.write_all(b".").unwrap();
    file.metadata().unwrap().len()
}

#[sim::test(seeds = 3)]
#[ignore = "run by the tests below"]
async fn subject() {
    let counter = env::var("COUNTER").unwrap_or_default();
    let db = sim::host("db").env("COUNTER", counter).share_files(env::temp_dir()).start();
    let job = db.spawn(async {
        sim::sleep(Duration::from_secs(1)).await;
        println!("at {:?}", sim::elapsed());
        match scenario().as_str() {
            "work" => sim::cpu::spend(Duration::from_millis(leak())),
            "print" => println!("leaked {}", leak()),
            "verdict" => assert!(leak() == 1),
            "fail" => panic!("planted"),
            "caught" => assert!(std::panic::catch_unwind(|| panic!("caught")).is_err()),
            _ => {}
        }
    });
    job.await.unwrap();
}

fn checked(scenario: &str, scratch: &Scratch) -> Rerun {
    let rerun = Rerun::new("check::subject", scenario).env("COUNTER", scratch.path("counter"));
    rerun.env("SIM_CHECK", "1").env("SIM_JOBS", "1")
}

#[test]
fn a_deterministic_test_passes_and_prints_once() {
    for cpu in ["seeded", "free", "measured"] {
        let rerun = checked("", &Scratch::new()).env("SIM_CPU", cpu).args(["--nocapture"]);
        assert_eq!(rerun.passes().after("at 1").len(), 3);
    }
}

#[test]
fn a_caught_panic_is_no_difference() {
    checked("caught", &Scratch::new()).passes();
}

#[test]
fn a_deterministic_failure_is_an_ordinary_one() {
    checked("fail", &Scratch::new()).fails().has("planted").lacks("two runs");
}

#[test]
fn the_first_step_that_differs_is_named() {
    for cpu in ["seeded", "measured"] {
        let report = checked("work", &Scratch::new()).env("SIM_CPU", cpu).fails();
        report.has("two runs of this seed first differ at step 3\n");
        let place = format!("on host \"db\", in task 2 spawned at {}:22:", file!());
        report.has(&format!("first run:  {place}")).has(&format!("second run: {place}"));
        assert!(report.replay_line().contains(" SIM_CHECK=1 "));
    }
}

#[test]
fn a_difference_in_output_alone_is_found() {
    let report = checked("print", &Scratch::new()).fails();
    report.has("line 2 of their output\n  first run:  \"leaked 1\"\n  second run: \"leaked 2\"");
}

#[test]
fn a_difference_in_the_result_is_found() {
    checked("verdict", &Scratch::new()).fails().has("SIM_CHECK: two runs of this seed");
}

#[sim::test(seeds = 1)]
#[should_panic(expected = "planted")]
#[ignore = "run by the test below"]
async fn expected() {
    let counter = env::var("COUNTER").unwrap_or_default();
    let db = sim::host("db").env("COUNTER", counter).share_files(env::temp_dir()).start();
    db.spawn(async { println!("leaked {}", leak()) }).await.unwrap();
    panic!("planted");
}

#[test]
fn an_expected_panic_does_not_hide_a_difference() {
    let scratch = Scratch::new();
    let rerun = Rerun::new("check::expected", "").env("COUNTER", scratch.path("counter"));
    rerun.env("SIM_CHECK", "1").fails().has("two runs of this seed");
}
