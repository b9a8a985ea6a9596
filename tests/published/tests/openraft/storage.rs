//! The vote, the log and the snapshot, in one file that each change replaces.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::ops::RangeBounds;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, SnapshotOf, VoteOf};
use openraft::{LogState, RaftLogReader, Snapshot};
use serde::{Deserialize, Serialize};
use sim_raft::kv::Store;
use tokio::sync::{mpsc, oneshot};

use crate::Types;

#[derive(Default, Serialize, Deserialize)]
pub struct Saved {
    vote: Option<VoteOf<Types>>,
    purged: Option<LogIdOf<Types>>,
    log: BTreeMap<u64, EntryOf<Types>>,
    pub snapshot: Option<State>,
}

/// What the state machine holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct State {
    pub meta: SnapshotMetaOf<Types>,
    pub store: Store,
}

impl State {
    pub fn into_snapshot(self) -> SnapshotOf<Types, Store> {
        Snapshot { meta: self.meta, snapshot: self.store }
    }
}

/// What to do once the changes so far are on the disk.
type Then = Box<dyn FnOnce() + Send>;

#[derive(Clone)]
pub struct Storage {
    saved: Arc<Mutex<Saved>>,
    writer: mpsc::UnboundedSender<Then>,
}

impl Storage {
    pub async fn open() -> Storage {
        let saved = match tokio::fs::read("/data/state").await {
            Err(error) if error.kind() == ErrorKind::NotFound => Saved::default(),
            read => postcard::from_bytes(&or_restart(read).await).unwrap(),
        };
        let (writer, requests) = mpsc::unbounded_channel();
        let storage = Storage { saved: Arc::new(Mutex::new(saved)), writer };
        tokio::spawn(write(storage.saved.clone(), requests));
        // The last process may have died between its rename and its sync.
        storage.change(|_| ()).await;
        storage
    }

    pub fn saved(&self) -> MutexGuard<'_, Saved> {
        self.saved.lock().unwrap()
    }

    /// Returns once the change is on the disk.
    pub async fn change(&self, change: impl FnOnce(&mut Saved)) {
        change(&mut self.saved());
        let (done, is_done) = oneshot::channel();
        self.flush(|| _ = done.send(()));
        is_done.await.unwrap();
    }

    fn flush(&self, then: impl FnOnce() + Send + 'static) {
        self.writer.send(Box::new(then)).unwrap();
    }
}

async fn write(saved: Arc<Mutex<Saved>>, mut requests: mpsc::UnboundedReceiver<Then>) {
    let mut batch = Vec::new();
    while requests.recv_many(&mut batch, usize::MAX).await > 0 {
        let bytes = postcard::to_stdvec(&*saved.lock().unwrap()).unwrap();
        or_restart(tokio::task::spawn_blocking(move || replace(&bytes)).await.unwrap()).await;
        batch.drain(..).for_each(|then| then());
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
        Ok(self.saved().log.range(range).map(|(_, entry)| entry.clone()).collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.saved().vote)
    }
}

impl RaftLogStorage<Types> for Storage {
    type LogReader = Storage;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let saved = self.saved();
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
        self.saved().log.extend(entries);
        self.flush(|| flushed.io_completed(Ok(())));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        let last = last.map(|id| id.index);
        sim::sometimes!(true, "a log is truncated");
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
