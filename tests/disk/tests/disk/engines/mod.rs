//! Storage engines, unedited, under power cuts, on a host that has no disk mounted.

mod lmdb;
mod redb;
mod sqlite;

use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use sim_disk_tests::sync;
use sim_kernel::Rng;
use sim_tests::rerun::Rerun;

const ROUNDS: usize = 3;
const FOLDER: &str = "/var/lib/store";

/// A table of numbered records.
trait Store: 'static {
    /// Adds record `number`, durably.
    fn commit(&mut self, number: u64);
    /// All of them, in order.
    fn records(&mut self) -> Vec<(u64, Vec<u8>)>;
}

/// Some fit in a sector, and some take several pages.
fn record(number: u64) -> Vec<u8> {
    vec![number as u8 | 1; [40, 700, 9000][number as usize % 3]]
}

/// Cuts the power at random moments while `open`'s store recovers and commits, and checks that it
/// never forgets or damages a record that it has acknowledged.
async fn survive_power_cuts<S: Store>(open: fn() -> S) {
    let mut rng = Rng::stream("test", 0);
    // How many there are, once the store has been made.
    let acknowledged = Rc::new(Cell::new(None));
    let is_last_boot = Rc::new(Cell::new(false));
    let (count, is_last) = (acknowledged.clone(), is_last_boot.clone());
    let db = sim::host("db").boot(move || {
        let (count, is_last) = (count.clone(), is_last.clone());
        async move {
            if count.get().is_none() {
                create(open);
                count.set(Some(0));
            }
            let mut store = open();
            let found = check(&mut store, count.get().unwrap());
            if is_last.replace(false) {
                return;
            }
            for number in found.. {
                store.commit(number);
                count.set(Some(number + 1));
            }
        }
    });
    for round in 1..=ROUNDS {
        // Mostly among the commits, and now and then during recovery.
        let goal = Some(acknowledged.get().unwrap_or(0) + rng.below(4));
        while acknowledged.get() < goal {
            sim::sleep(Duration::from_micros(100)).await;
        }
        sim::sleep(rng.duration(Duration::ZERO..=Duration::from_millis(3))).await;
        db.power_cut();
        is_last_boot.set(round == ROUNDS);
        db.restart();
    }
    while is_last_boot.get() {
        sim::sleep(Duration::from_millis(1)).await;
    }
}

/// Neither redb nor LMDB syncs the names of the files that it makes.
fn create<S: Store>(open: fn() -> S) {
    fs::create_dir_all(FOLDER).unwrap();
    drop(open());
    fs::read_dir(FOLDER).unwrap().for_each(|entry| sync(entry.unwrap().path()));
    Path::new(FOLDER).ancestors().for_each(sync);
}

/// Sweeps `subject` until it loses a commit, and checks that the seed loses it again, and that the
/// report says why.
fn assert_loses_a_commit(subject: &str, scenario: &str) {
    let fails = |name, value: String| Rerun::new(subject, scenario).env(name, value).fails();
    let mut first = 0;
    loop {
        let sweep = fails("SIM_SEEDS", format!("{first}..100"));
        let seed: u64 = sweep.failure().split(' ').next().unwrap().parse().unwrap();
        if sweep.failure().contains("lost a commit") {
            sweep.has("for lack of an fsync of the");
            return assert_eq!(fails("SIM_SEED", seed.to_string()).failure(), sweep.failure());
        }
        first = seed + 1;
    }
}

/// Returns how many records there are.
fn check(store: &mut impl Store, acknowledged: u64) -> u64 {
    let records = store.records();
    let found = records.len() as u64;
    assert!(found >= acknowledged, "lost a commit: {found} of {acknowledged} are left");
    for (expected, (number, value)) in (0..).zip(records) {
        assert!(number == expected && value == record(number), "record {expected} is damaged");
    }
    found
}
