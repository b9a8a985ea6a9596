use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, TableError};

use super::{Store, record, survive_power_cuts};

const RECORDS: TableDefinition<u64, &[u8]> = TableDefinition::new("records");

impl Store for Database {
    fn commit(&mut self, number: u64) {
        let transaction = self.begin_write().unwrap();
        transaction.open_table(RECORDS).unwrap().insert(number, &*record(number)).unwrap();
        transaction.commit().unwrap();
    }

    fn records(&mut self) -> Vec<(u64, Vec<u8>)> {
        let table = match self.begin_read().unwrap().open_table(RECORDS) {
            Err(TableError::TableDoesNotExist(_)) => return Vec::new(),
            table => table.unwrap(),
        };
        let rows = table.iter().unwrap().map(Result::unwrap);
        rows.map(|(number, value)| (number.value(), value.value().to_vec())).collect()
    }
}

#[sim::test(seeds = 4)]
async fn keeps_every_acknowledged_commit() {
    survive_power_cuts(|| Database::create("/data/store.redb").unwrap()).await;
}
