//! A write-ahead log under crashes and power cuts.
//!
//! To watch a sweep find the planted bugs:
//! `SIM_SEEDS=100 cargo test -p sim-examples --test wal -- --ignored`

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use sim_examples::wal::{Bug, Log};

#[sim::test]
async fn the_log_keeps_what_it_acknowledged() {
    append_under_faults(None).await;
}

#[sim::test]
#[ignore = "fails on purpose, on some seeds"]
async fn the_log_without_a_file_sync() {
    append_under_faults(Some(Bug::NoFileSync)).await;
}

#[sim::test]
#[ignore = "fails on purpose, on some seeds"]
async fn the_log_without_a_directory_sync() {
    append_under_faults(Some(Bug::NoDirectorySync)).await;
}

#[test]
fn a_hundred_seeds_find_each_bug() {
    for bug in [Bug::NoFileSync, Bug::NoDirectorySync] {
        let run = |seed| sim::Builder::new().seed(seed).run(|| append_under_faults(Some(bug)));
        let failure = (0..100).find_map(|seed| run(seed).err()).expect("the bug went unnoticed");
        assert!(failure.to_string().contains("acknowledged record"), "{failure}");
    }
}

async fn append_under_faults(bug: Option<Bug>) {
    let acknowledged = Rc::new(Cell::new(0));
    let shared = acknowledged.clone();
    let db = sim::host("db").disk("/data").boot(move || recover_and_append(bug, shared.clone()));

    for _ in 0..4 {
        sim::sleep(Duration::from_micros(rand::random_range(0..8000))).await;
        if rand::random_bool(0.75) {
            db.power_cut();
        }
        db.restart();
    }
    // One more record means that the last recovery has been checked too.
    let before = acknowledged.get();
    while acknowledged.get() == before {
        sim::sleep(Duration::from_millis(1)).await;
    }
}

async fn recover_and_append(bug: Option<Bug>, acknowledged: Rc<Cell<usize>>) -> io::Result<()> {
    let (mut log, records) = Log::open("/data", bug).await?;
    for number in 0..acknowledged.get() {
        assert!(records.get(number) == Some(&record(number)), "lost acknowledged record {number}");
    }
    for number in records.len().. {
        log.append(&record(number)).await?;
        acknowledged.set(number + 1);
    }
    Ok(())
}

/// Long enough to be torn.
fn record(number: usize) -> Vec<u8> {
    format!("record {number}; ").repeat(number % 5 * 20 + 1).into_bytes()
}
