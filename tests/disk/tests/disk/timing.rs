//! What the disk's work takes on virtual time.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, SystemTime};

use sim_disk_tests::{on, with_disk};

const MS: Duration = Duration::from_millis(1);

fn timed(work: impl FnOnce()) -> Duration {
    let start = sim::elapsed();
    work();
    sim::elapsed() - start
}

#[test]
fn a_request_takes_the_latency_and_its_share_of_the_bandwidth() {
    with_disk(0, async |db| {
        db.disk("/data").latency(2 * MS).bandwidth(1_000_000).sync_cost(30 * MS);
        on(&db, || {
            let mut file = File::create("/data/f").unwrap();
            assert_eq!(timed(|| file.write_all(&[1; 100_000]).unwrap()), 102 * MS);
            assert_eq!(timed(|| file.sync_all().unwrap()), 30 * MS);
            assert_eq!(timed(|| fs::rename("/data/f", "/data/g").unwrap()), 2 * MS);
            assert_eq!(timed(|| drop(fs::metadata("/data/g"))), Duration::ZERO);
        })
        .await;
    });
}

#[test]
fn requests_queue() {
    with_disk(0, async |db| {
        db.disk("/data").latency(Duration::ZERO).bandwidth(1_000_000).sync_cost(500 * MS);
        let write_and_sync = |name| {
            let mut file = File::create(format!("/data/{name}")).unwrap();
            file.write_all(&[1; 100_000]).unwrap();
            file.sync_all().unwrap();
            sim::elapsed()
        };
        let mut ends = on(&db, move || {
            let threads = ["a", "b"].map(|name| std::thread::spawn(move || write_and_sync(name)));
            threads.map(|thread| thread.join().unwrap())
        })
        .await;
        ends.sort();
        assert_eq!(ends, [700 * MS, 1200 * MS]);
    });
}

#[test]
fn a_stall_holds_up_the_disk_and_nothing_else() {
    with_disk(0, async |db| {
        let other = sim::host("other").disk("/data").start();
        db.disk("/data").latency(Duration::ZERO).stall(5000 * MS);
        let stalled = db.spawn(async { timed(|| fs::create_dir("/data/d").unwrap()) });
        on(&other, || fs::create_dir("/data/d").unwrap()).await;
        assert!(sim::elapsed() < MS);
        assert_eq!(stalled.await.unwrap(), 5000 * MS);
    });
}

#[test]
fn file_times_follow_the_virtual_clock() {
    with_disk(0, async |db| {
        on(&db, || {
            let created = SystemTime::now();
            let mut file = File::create("/data/f").unwrap();
            std::thread::sleep(60_000 * MS);
            let modified = SystemTime::now();
            file.write_all(b"x").unwrap();
            let metadata = file.metadata().unwrap();
            assert_eq!(
                (metadata.created().unwrap(), metadata.modified().unwrap()),
                (created, modified)
            );
            assert_eq!(fs::metadata("/data").unwrap().modified().unwrap(), created);
        })
        .await;
    });
}
