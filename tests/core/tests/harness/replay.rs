//! Recording and replaying `measured` runs.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use sim_tests::rerun::{Report, Rerun, Scratch, scenario};

#[sim::test(cpu = "measured", seed = 3)]
#[ignore = "run by the tests below"]
async fn subject() {
    let scenario = scenario();
    let rounds: u64 = if scenario == "slower" { 200_000 } else { 2_000 };
    let db = sim::host("db").cores(2).start();
    let job = || {
        db.spawn(async move {
            for _ in 0..5 {
                black_box((0..rounds).map(black_box).sum::<u64>());
                sim::yield_now().await;
            }
        })
    };
    for job in [job(), job(), job()] {
        job.await.unwrap();
    }
    if scenario == "edited" {
        sim::sleep(Duration::from_millis(1)).await;
    }
    assert!(scenario.is_empty(), "planted at {:?}", sim::elapsed());
}

fn rerun(scenario: &str) -> Rerun {
    Rerun::new("replay::subject", scenario)
}

/// A failing run, and its file, moved to `scratch`.
fn record(scratch: &Scratch) -> (Report, PathBuf) {
    let report = rerun("fail").fails();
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
fn changed_code_is_told_the_step_at_which_it_departs() {
    let scratch = Scratch::new();
    let (_, path) = record(&scratch);
    let report = rerun("edited").env("SIM_REPLAY", path).fails();
    report.has("the replay departs from the record at step ");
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
        (scratch.write("newer", changed(8, 2)), "it has format 2"),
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
