//! The vote, the log and the snapshot, in one file that each change replaces.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogState, RaftLogReader};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::Types;
use crate::machine::State;

#[derive(Default, Serialize, Deserialize)]
pub struct Saved {
    vote: Option<VoteOf<Types>>,
    purged: Option<LogIdOf<Types>>,
    log: BTreeMap<u64, EntryOf<Types>>,
    pub snapshot: Option<State>,
}

#[derive(Clone)]
pub struct Storage(pub Arc<Mutex<Saved>>);

impl Storage {
    pub async fn open() -> Storage {
        let saved = match tokio::fs::read("/data/state").await {
            Err(error) if error.kind() == ErrorKind::NotFound => Saved::default(),
            read => postcard::from_bytes(&or_restart(read).await).unwrap(),
        };
        let storage = Storage(Arc::new(Mutex::new(saved)));
        // The last process may have died between its rename and its sync.
        storage.change(|_| ()).await;
        storage
    }

    pub async fn change(&self, change: impl FnOnce(&mut Saved)) {
        let mut saved = self.0.lock().await;
        change(&mut saved);
        let bytes = postcard::to_stdvec(&*saved).unwrap();
        or_restart(tokio::task::spawn_blocking(move || replace(&bytes)).await.unwrap()).await;
    }
}

fn replace(bytes: &[u8]) -> io::Result<()> {
    let mut file = File::create("/data/state.new")?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename("/data/state.new", "/data/state")?;
    File::open("/data")?.sync_all()
}

async fn or_restart<T>(result: io::Result<T>) -> T {
    if result.is_err() {
        sim::sleep(Duration::from_millis(50)).await;
        sim::Host::current().restart();
    }
    result.unwrap()
}

impl RaftLogReader<Types> for Storage {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        Ok(self.0.lock().await.log.range(range).map(|(_, entry)| entry.clone()).collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.0.lock().await.vote)
    }
}

impl RaftLogStorage<Types> for Storage {
    type LogReader = Storage;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let saved = self.0.lock().await;
        let last = saved.log.values().next_back().map(|entry| entry.log_id);
        Ok(LogState { last_purged_log_id: saved.purged, last_log_id: last.or(saved.purged) })
    }

    async fn get_log_reader(&mut self) -> Storage {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.change(|saved| saved.vote = Some(*vote)).await;
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>, IntoIter: Send> + Send,
    {
        let entries = entries.into_iter().map(|entry| (entry.log_id.index, entry));
        self.change(|saved| saved.log.extend(entries)).await;
        flushed.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        let last = last.map(|id| id.index);
        self.change(|saved| saved.log.retain(|&index, _| Some(index) <= last)).await;
        Ok(())
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        let purge = |saved: &mut Saved| {
            saved.purged = Some(last);
            saved.log.retain(|&index, _| index > last.index);
        };
        self.change(purge).await;
        Ok(())
    }
}
