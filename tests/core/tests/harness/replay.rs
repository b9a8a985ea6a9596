//! Recording and replaying `measured` runs.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs};

use sim_tests::rerun::{Report, Rerun, Scratch, scenario};

#[sim::test(cpu = "measured", seed = 3)]
#[ignore = "run by the tests below"]
async fn subject() {
    let scenario = scenario();
    let rounds: u64 = if scenario == "slower" { 200_000 } else { 2_000 };
    let is_logging = scenario == "logging";
    let db = sim::host("db").cores(2).start();
    let job = || {
        db.spawn(async move {
            for _ in 0..5 {
                black_box((0..rounds).map(black_box).sum::<u64>());
                if is_logging {
                    println!("{:?}", [Instant::now(), Instant::now()]);
                }
                sim::yield_now().await;
            }
        })
    };
    if scenario == "quiet" || is_logging {
        // One at a time, so that which step comes next does not hang on the real costs.
        for _ in 0..3 {
            job().await.unwrap();
        }
    } else {
        for job in [job(), job(), job()] {
            job.await.unwrap();
        }
    }
    if scenario == "edited" || scenario == "fixed" {
        // Longer than any recorded cost, or it would be over before it was polled.
        sim::sleep(Duration::from_secs(10)).await;
    }
    assert!(scenario.is_empty() || scenario == "fixed", "planted at {:?}", sim::elapsed());
}

fn rerun(scenario: &str) -> Rerun {
    Rerun::new("replay::subject", scenario)
}

/// A failing run, and its file, moved to `scratch`.
fn record(scratch: &Scratch) -> (Report, PathBuf) {
    record_scenario(scratch, "fail")
}

fn record_scenario(scratch: &Scratch, scenario: &str) -> (Report, PathBuf) {
    let report = rerun(scenario).fails();
    let variable = report.replay_line().split(" --exact").next().unwrap();
    let path = Rerun::paste(&format!("set -- {variable}; printf %s \"$1\""), "").passes().0;
    let path = Path::new(path.strip_prefix("SIM_REPLAY=").unwrap());
    assert!(path.is_absolute());
    let moved = scratch.write("from ci.replay", fs::read(path).unwrap());
    fs::remove_file(path).unwrap();
    (report, moved)
}

#[test]
fn a_replay_reads_its_costs_and_not_the_stopwatch() {
    let scratch = Scratch::new();
    let (recorded, path) = record(&scratch);
    let replayed = rerun("slower").env("SIM_REPLAY", &path).env("SIM_CPU", "free").fails();
    assert_eq!(replayed.failure(), recorded.failure());
    let pasted = Rerun::paste(replayed.replay_line(), "fail").fails();
    assert_eq!(pasted.failure(), recorded.failure());
}

#[test]
fn a_relative_path_is_taken_from_where_it_was_typed() {
    let scratch = Scratch::new();
    let (recorded, _) = record(&scratch);
    let rerun = rerun("fail").env("PWD", scratch.path("")).env("SIM_REPLAY", "from ci.replay");
    assert_eq!(rerun.fails().failure(), recorded.failure());
}

#[test]
fn more_logging_fails_with_the_same_costs() {
    let scratch = Scratch::new();
    let (recorded, path) = record_scenario(&scratch, "quiet");
    let logged = rerun("logging").env("SIM_REPLAY", path).fails();
    // Each of the 30 readings of the clock has a modelled cost of its own.
    let nanos = |report: &Report| {
        let time = report.after("planted at ")[0];
        let (number, unit) = time.split_at(time.find(char::is_alphabetic).unwrap());
        number.parse::<f64>().unwrap() * if unit == "ms" { 1e6 } else { 1e3 }
    };
    assert!((nanos(&logged) - nanos(&recorded)).abs() < 2e3, "{}{}", logged.0, recorded.0);
}

#[test]
fn changed_code_goes_on_and_is_told_the_step_at_which_it_departs() {
    let scratch = Scratch::new();
    let (_, path) = record(&scratch);
    let report = rerun("edited").env("SIM_REPLAY", &path).fails();
    assert!(report.failure().lines().next().unwrap().contains("planted at"), "{}", report.0);
    report.has("The replay departs from the record at step ");
    assert_eq!(Rerun::paste(report.replay_line(), "edited").fails().failure(), report.failure());
    let fixed = rerun("fixed").env("SIM_REPLAY", &path).passes();
    fixed.has("departs from the record at step ").has("It then passed, which proves little");
}

#[test]
fn other_tests_run_as_usual_and_say_so() {
    let scratch = Scratch::new();
    let (_, path) = record(&scratch);
    let suite = Rerun::program(env::current_exe().unwrap(), "").env("SIM_REPLAY", &path);
    let report = suite.args(["attribute::should_panic"]).passes();
    assert_eq!(report.has("2 passed").after("is a recording of \"replay::subject\"").len(), 1);

    let by_name = Rerun::new("attribute::größe", "").env("SIM_REPLAY", &path).fails();
    by_name.has("it is a recording of \"replay::subject\"").has("not of \"attribute::größe\"");
}

#[test]
fn a_bad_file_is_refused_with_its_path_and_the_cause() {
    let scratch = Scratch::new();
    let good = fs::read(record(&scratch).1).unwrap();
    let changed = |at: usize, byte| [&good[..at], &[byte], &good[at + 1..]].concat();
    let huge = scratch.write("huge", &good);
    fs::File::options().write(true).open(&huge).unwrap().set_len(1 << 36).unwrap();
    for (path, cause) in [
        (scratch.path("missing"), "No such file"),
        (scratch.path(""), "it is not a regular file"),
        (scratch.write("text", "SIM_SEED=3"), "it is not a replay file"),
        (scratch.write("short", &good[..good.len() - 1]), "it is truncated"),
        (scratch.write("corrupt", changed(40, !good[40])), "it is corrupt"),
        (scratch.write("newer", changed(8, 3)), "it has format 3"),
        (huge, "it is too large"),
    ] {
        let report = rerun("").env("SIM_REPLAY", &path).fails();
        report.has(&format!("cannot replay {path:?} (SIM_REPLAY): {cause}"));
    }
}

#[test]
fn measuring_an_unoptimised_build_is_warned_of_once() {
    let suite = Rerun::program(env::current_exe().unwrap(), "").env("SIM_CPU", "measured");
    let report = suite.args(["attribute::each_seed", "attribute::a_test_may"]).passes();
    let warnings = report.has("2 passed").after("is timing an unoptimised build").len();
    assert_eq!(warnings, usize::from(cfg!(debug_assertions)));
}

#[sim::test(seed = 0)]
#[ignore = "run by the test below"]
async fn configured() {
    let [mode, absent, token] = ["MODE", "ABSENT", "API_TOKEN"].map(|name| env::var(name).ok());
    assert!(mode.is_none(), "{mode:?} {absent:?} {:?}", token.map(|token| token.len()));
}

#[test]
fn the_line_repeats_the_variables_that_the_run_read() {
    let rerun = Rerun::new("replay::configured", "").env("MODE", "it's $on").env("UNREAD", "1");
    let found = rerun.env("API_TOKEN", "hunter2").fails();
    let pasted = Rerun::paste(found.lacks("hunter2").lacks("UNREAD").replay_line(), "");
    let pasted = pasted.env("ABSENT", "1").env("API_TOKEN", "hunter2").fails();
    assert_eq!(pasted.has(r#"Some("it's $on") None Some(7)"#).failure(), found.failure());
}
