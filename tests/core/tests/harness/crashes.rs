//! Runs that end their process, or never end.

use std::hint::{black_box, spin_loop};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{self, Stdio};
use std::time::Duration;
use std::{fs, thread};

use sim_tests::rerun::{Rerun, scenario};

#[sim::test(seeds = 4)]
#[ignore = "run by the tests below"]
async fn subject() {
    let db = sim::host("db").start();
    let misbehaviour = db.spawn(async {
        sim::sleep(Duration::from_secs(1)).await;
        if sim::seed() >= 2 {
            println!("last words");
            misbehave().await;
        }
    });
    misbehaviour.await.unwrap();
}

async fn misbehave() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("the second panic");
        }
    }
    match scenario().as_str() {
        // As glibc does when it finds its heap corrupt. The program's own ends only its host.
        "abort" => sim_kernel::outside(|| process::abort()),
        "overflow" => _ = recurse(0),
        // SAFETY: there is none. The fault is what is being tested.
        "fault" => unsafe { std::ptr::without_provenance_mut::<u8>(8).write_volatile(1) },
        "double panic" => {
            let _bomb = Bomb;
            panic!("the first panic")
        }
        "spin" => loop {
            spin_loop();
        },
        "yield" => loop {
            sim::yield_now().await;
        },
        _ => {}
    }
}

fn recurse(depth: u64) -> u64 {
    let frame = black_box([depth; 32]);
    if frame[0] == u64::MAX { 0 } else { recurse(depth + 1) + black_box(frame)[1] }
}

fn rerun(scenario: &str) -> Rerun {
    Rerun::new("crashes::subject", scenario)
}

#[test]
fn a_crash_is_reported_with_its_seed_host_and_task() {
    for (scenario, expected) in [
        ("abort", "the process aborted (SIGABRT)"),
        ("overflow", "the stack overflowed"),
        ("fault", "a segmentation fault (SIGSEGV)"),
    ] {
        let report = rerun(scenario).fails();
        report.has(&format!("seed 2 failed: {expected}\n  on host \"db\", in task "));
        report.has("last words").has(&format!("spawned at {}:16:", file!()));
        assert!(report.replay_line().starts_with("SIM_SEED=2 "));
    }
}

#[test]
fn the_panic_that_led_to_an_abort_is_shown() {
    rerun("double panic").fails().has("first panicked at").has("the first panic");
}

#[test]
fn a_measured_crash_replays_to_the_nanosecond() {
    for scenario in ["abort", "overflow"] {
        let first = rerun(scenario).env("SIM_CPU", "measured").fails();
        let again = Rerun::paste(first.replay_line(), scenario).fails();
        assert!(first.replay_line().starts_with("SIM_REPLAY="));
        assert_eq!(again.failure(), first.failure());
    }
}

/// A seed of its own, since so short a watchdog could stop a sound one on a busy machine.
fn watched(scenario: &str) -> Rerun {
    rerun(scenario).env("SIM_SEED", "2").env("SIM_WATCHDOG", "800ms")
}

#[test]
fn the_watchdog_stops_code_that_never_yields() {
    let report = watched("spin").fails();
    report.has("seed 2 failed: the watchdog stopped the run: code ran without yielding for 800ms");
    report.has("on host \"db\", in task ").has("last words");
}

#[test]
fn the_watchdog_stops_a_clock_that_never_moves() {
    let report = watched("yield").env("SIM_CPU", "free").fails();
    report.has("virtual time stood still").has("on host \"db\", in task ");
}

fn children(pid: u32) -> Vec<u32> {
    let parent_of = |pid: &u32| {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        stat.rsplit_once(')')?.1.split(' ').nth(2)?.parse::<u32>().ok()
    };
    let all = fs::read_dir("/proc").unwrap().flatten();
    let all = all.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    all.filter(|child| parent_of(child) == Some(pid)).collect()
}

#[test]
fn no_process_outlives_a_killed_test() {
    let mut rerun = rerun("spin").env("SIM_SEED", "2").args(["--nocapture"]);
    let mut launcher = rerun.0.env("SIM_WATCHDOG", "off").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(launcher.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("last words")));
    let mut family = children(launcher.id());
    family.extend(children(family[0]));
    assert_eq!(family.len(), 2);

    launcher.kill().unwrap();
    launcher.wait().unwrap();
    // A process that has ended has no executable, even if nobody reaps it.
    let is_running = |pid: &u32| Path::new(&format!("/proc/{pid}/exe")).exists();
    let all_ended = (0..6_000).any(|_| {
        thread::sleep(Duration::from_millis(10));
        !family.iter().any(is_running)
    });
    assert!(all_ended);
}
