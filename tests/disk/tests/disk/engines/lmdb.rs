use heed::byteorder::BigEndian;
use heed::types::{Bytes, U64};
use heed::{CommitOrAbort, Database, Env, EnvFlags, EnvOpenOptions};

use super::{FOLDER, Store, assert_loses_a_commit, record, survive_power_cuts};

fn records(env: &Env) -> Database<'_, U64<BigEndian>, Bytes> {
    let opened = env.open_databases_and_commit(env.read_txn().unwrap(), |opener, transaction| {
        opener.open_database(transaction, None).map(CommitOrAbort::<_, ()>::Commit)
    });
    opened.unwrap().unwrap_commit().unwrap()
}

impl Store for Env {
    fn commit(&mut self, number: u64) {
        let (records, mut transaction) = (records(self), self.write_txn().unwrap());
        records.put(&mut transaction, &number, &record(number)).unwrap();
        transaction.commit().unwrap();
    }

    fn records(&mut self) -> Vec<(u64, Vec<u8>)> {
        let (records, transaction) = (records(self), self.read_txn().unwrap());
        let rows = records.iter(&transaction).unwrap().map(Result::unwrap);
        rows.map(|(number, value)| (number, value.to_vec())).collect()
    }
}

fn open(flags: EnvFlags) -> Env {
    // SAFETY: nothing else changes the files while they are mapped.
    unsafe { EnvOpenOptions::new().map_size(16 << 20).flags(flags).open(FOLDER) }.unwrap()
}

#[sim::test(seeds = 4)]
async fn keeps_every_acknowledged_commit() {
    survive_power_cuts(|| open(EnvFlags::empty())).await;
}

#[sim::test(seeds = 4)]
async fn keeps_every_acknowledged_commit_with_a_writable_map() {
    survive_power_cuts(|| open(EnvFlags::WRITE_MAP)).await;
}

#[sim::test]
#[ignore = "fails on purpose, for the test below"]
async fn without_syncs() {
    survive_power_cuts(|| open(EnvFlags::NO_SYNC)).await;
}

#[test]
fn loses_a_commit_without_syncs() {
    assert_loses_a_commit("engines::lmdb::without_syncs", "");
}
