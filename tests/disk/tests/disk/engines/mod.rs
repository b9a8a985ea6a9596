//! Storage engines, unedited, under power cuts.

mod redb;
mod sqlite;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use sim_disk_tests::{on, sync};
use sim_kernel::Rng;

const ROUNDS: usize = 3;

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
    let db = sim::host("db").disk("/data").start();
    on(&db, move || drop(open())).await;
    on(&db, || sync("/data")).await;

    let acknowledged = Rc::new(Cell::new(0));
    for _ in 0..ROUNDS {
        let count = acknowledged.clone();
        db.spawn(async move {
            let mut store = open();
            for number in check(&mut store, count.get()).. {
                store.commit(number);
                count.set(number + 1);
            }
        });
        // Mostly among the commits, and now and then during recovery.
        let goal = acknowledged.get() + rng.below(4);
        while acknowledged.get() < goal {
            sim::sleep(Duration::from_micros(100)).await;
        }
        sim::sleep(rng.duration(Duration::ZERO..=Duration::from_millis(3))).await;
        db.power_cut();
        db.restart();
    }
    on(&db, move || check(&mut open(), acknowledged.get())).await;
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
