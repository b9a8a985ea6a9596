use std::thread;

use rusqlite::Connection;
use sim_tests::rerun::scenario;

use super::{FOLDER, Store, assert_loses_a_commit, record, survive_power_cuts};

impl Store for Connection {
    fn commit(&mut self, number: u64) {
        self.execute("INSERT INTO records VALUES (?, ?)", (number as i64, record(number))).unwrap();
    }

    fn records(&mut self) -> Vec<(u64, Vec<u8>)> {
        let verdict: String =
            self.query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
        assert_eq!(verdict, "ok");
        let mut query = self.prepare("SELECT * FROM records ORDER BY number").unwrap();
        let rows = query.query_map([], |row| Ok((row.get::<_, i64>(0)? as u64, row.get(1)?)));
        rows.unwrap().map(Result::unwrap).collect()
    }
}

fn open(pragmas: &str) -> Connection {
    let connection = Connection::open(format!("{FOLDER}/store.sqlite")).unwrap();
    connection.execute_batch(pragmas).unwrap();
    connection
        .execute("CREATE TABLE IF NOT EXISTS records (number INTEGER PRIMARY KEY, value)", [])
        .unwrap();
    connection
}

#[sim::test]
async fn keeps_every_acknowledged_commit_with_a_rollback_journal() {
    survive_power_cuts(|| open("PRAGMA synchronous = EXTRA")).await;
}

#[sim::test]
async fn keeps_every_acknowledged_commit_with_a_truncated_journal() {
    survive_power_cuts(|| open("PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL")).await;
}

#[sim::test]
async fn keeps_every_acknowledged_commit_with_a_write_ahead_log() {
    survive_power_cuts(|| {
        open(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;
             PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 8",
        )
    })
    .await;
}

/// Connections that take turns to write, each while the next reads on a thread of its own. They
/// share the log's index through a mapped file.
struct Pool([Connection; 3]);

impl Pool {
    fn open(synchronous: &str) -> Self {
        let pragmas = format!("PRAGMA journal_mode = WAL; PRAGMA synchronous = {synchronous}");
        Self([(); 3].map(|()| open(&pragmas)))
    }
}

impl Store for Pool {
    fn commit(&mut self, number: u64) {
        self.0.rotate_left(1);
        let [writer, reader, _] = &mut self.0;
        thread::scope(|scope| {
            scope.spawn(move || {
                let count = reader.query_row("SELECT count(*) FROM records", [], |row| row.get(0));
                assert!((number as i64..=number as i64 + 1).contains(&count.unwrap()));
            });
            writer.commit(number);
        });
        if number % 4 == 3 {
            writer.execute_batch("PRAGMA wal_checkpoint").unwrap();
        }
    }

    fn records(&mut self) -> Vec<(u64, Vec<u8>)> {
        self.0[0].records()
    }
}

#[sim::test(seeds = 4)]
async fn keeps_every_acknowledged_commit_with_a_pool() {
    survive_power_cuts(|| Pool::open("FULL")).await;
}

#[sim::test]
#[ignore = "fails on purpose, for the test below"]
async fn a_pool_without_syncs() {
    survive_power_cuts(|| Pool::open("OFF")).await;
}

#[test]
fn a_pool_loses_a_commit_without_syncs() {
    assert_loses_a_commit("engines::sqlite::a_pool_without_syncs", "");
}

#[sim::test]
#[ignore = "fails on purpose, for the tests below"]
async fn with_chosen_pragmas() {
    survive_power_cuts(|| open(&scenario())).await;
}

#[test]
fn loses_a_commit_without_syncs() {
    assert_loses_a_commit("engines::sqlite::with_chosen_pragmas", "PRAGMA synchronous = OFF");
}

/// It commits by deleting its journal, and only `EXTRA` syncs the directory afterwards.
#[test]
fn loses_the_last_commit_with_its_default_settings() {
    assert_loses_a_commit("engines::sqlite::with_chosen_pragmas", "");
}
