//! What a user reads of a race, and replaying it.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use sim_tests::rerun::{Rerun, scenario};

use crate::work;

const RACY_LINE: u32 = line!() + 3;
fn add(count: &AtomicU32) {
    let seen = count.load(SeqCst);
    count.store(seen + 1, SeqCst);
}

#[sim::test(seeds = 200, cores = 4)]
#[ignore = "a subject"]
async fn subject() {
    let (scenario, count) = (scenario(), Arc::new(AtomicU32::new(0)));
    let tasks = (0..3).map(|_| {
        let (count, scenario) = (count.clone(), scenario.clone());
        tokio::spawn(async move {
            for round in 0..10 {
                if scenario == "logs" {
                    println!("round {round}");
                } else if scenario == "works" {
                    work(2);
                }
                add(&count);
                tokio::task::yield_now().await;
            }
        })
    });
    for task in Vec::from_iter(tasks) {
        task.await.unwrap();
    }
    assert!(matches!(&*scenario, "" | "works") || count.load(SeqCst) == 30, "an update was lost");
}

#[sim::test(seeds = 1)]
#[ignore = "a subject"]
async fn spinner() {
    let count = AtomicU32::new(scenario().len() as u32);
    sim::host("other").boot(|| async {
        loop {
            sim::sleep(crate::ms(1)).await;
        }
    });
    std::thread::spawn(move || while count.load(SeqCst) > 0 {}).join().unwrap();
}

#[test]
fn the_watchdog_ends_a_spin_while_others_go_on() {
    let run = Rerun::new("reports::spinner", "for ever").env("SIM_WATCHDOG", "1s");
    run.fails().has("the watchdog stopped the run");
}

#[test]
fn a_race_shrinks_to_one_switch_and_names_its_line() {
    let report = Rerun::new("reports::subject", "fails").fails();
    let [switch] = report.after("switch of threads")[..] else { panic!("{}", report.0) };
    assert!(
        switch.contains(" on test at ") && switch.contains(&format!("reports.rs:{RACY_LINE}:")),
        "{switch}"
    );

    let file = report.replay_line().split(' ').next().unwrap().strip_prefix("SIM_REPLAY=").unwrap();
    let replay = Rerun::new("reports::subject", "fails").env("SIM_REPLAY", file).fails();
    assert_eq!(replay.failure().lines().next(), report.failure().lines().next());
    assert_eq!(replay.after("switch of threads"), [switch]);
}

#[test]
fn a_log_line_leaves_the_race_where_it_was() {
    let run = |scenario| Rerun::new("reports::subject", scenario).env("SIM_SHRINK", "off").fails();
    assert_eq!(run("fails").failure(), run("logs").failure());
}

#[test]
fn switches_and_work_replay_exactly() {
    for (scenario, cpu, seeds) in
        [("", "counted", "40"), ("works", "counted", "4"), ("works", "measured", "4")]
    {
        let run = Rerun::new("reports::subject", scenario).env("SIM_CHECK", "1");
        run.env("SIM_CPU", cpu).env("SIM_SEEDS", seeds).passes();
    }
}
