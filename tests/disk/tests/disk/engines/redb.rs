use redb::{Database, Durability, ReadableDatabase, ReadableTable, TableDefinition, TableError};

use super::{FOLDER, Store, assert_loses_a_commit, record, survive_power_cuts};

const RECORDS: TableDefinition<u64, &[u8]> = TableDefinition::new("records");

struct Redb(Database, Durability);

impl Store for Redb {
    fn commit(&mut self, number: u64) {
        let mut transaction = self.0.begin_write().unwrap();
        transaction.set_durability(self.1).unwrap();
        transaction.open_table(RECORDS).unwrap().insert(number, &*record(number)).unwrap();
        transaction.commit().unwrap();
    }

    fn records(&mut self) -> Vec<(u64, Vec<u8>)> {
        let table = match self.0.begin_read().unwrap().open_table(RECORDS) {
            Err(TableError::TableDoesNotExist(_)) => return Vec::new(),
            table => table.unwrap(),
        };
        let rows = table.iter().unwrap().map(Result::unwrap);
        rows.map(|(number, value)| (number.value(), value.value().to_vec())).collect()
    }
}

fn open(durability: Durability) -> Redb {
    Redb(Database::create(format!("{FOLDER}/store.redb")).unwrap(), durability)
}

#[sim::test(cpu = "seeded")]
#[ignore = "fails on purpose, for the test below"]
async fn without_syncs() {
    survive_power_cuts(|| open(Durability::None)).await;
}

#[test]
fn loses_a_commit_without_syncs() {
    assert_loses_a_commit("engines::redb::without_syncs", "");
}

#[sim::test(seeds = 4)]
async fn keeps_every_acknowledged_commit() {
    survive_power_cuts(|| open(Durability::Immediate)).await;
}
