use rusqlite::Connection;
use sim_tests::rerun::{Rerun, scenario};

use super::{Store, record, survive_power_cuts};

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
    let connection = Connection::open("/data/store.sqlite").unwrap();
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

#[sim::test]
#[ignore = "fails on purpose, for the tests below"]
async fn with_chosen_pragmas() {
    survive_power_cuts(|| open(&scenario())).await;
}

/// Sweeps until a commit is lost, and checks that the seed loses it again. SQLite keeps locks and
/// a random generator in statics, so each run needs a process of its own.
fn assert_loses_a_commit(pragmas: &str) {
    let fails = |name, value: String| {
        Rerun::new("engines::sqlite::with_chosen_pragmas", pragmas).env(name, value).fails()
    };
    let mut first = 0;
    loop {
        let sweep = fails("SIM_SEEDS", format!("{first}..100"));
        let seed: u64 = sweep.failure().split(' ').next().unwrap().parse().unwrap();
        if sweep.failure().contains("lost a commit") {
            return assert_eq!(fails("SIM_SEED", seed.to_string()).failure(), sweep.failure());
        }
        first = seed + 1;
    }
}

#[test]
fn loses_a_commit_without_syncs() {
    assert_loses_a_commit("PRAGMA synchronous = OFF");
}

/// It commits by deleting its journal, and only `EXTRA` syncs the directory afterwards.
#[test]
fn loses_the_last_commit_with_its_default_settings() {
    assert_loses_a_commit("");
}
