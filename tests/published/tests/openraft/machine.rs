//! The state machine. It lives in memory, and starts from the last snapshot.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{
    EntryOf, LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf,
};
use openraft::{EntryPayload, RaftSnapshotBuilder, StoredMembership};
use sim_raft::kv::{Key, Store, Value};

use crate::storage::{Saved, State, Storage};
use crate::{Command, Types};

/// What the first node to get there applied at each index, for the others to agree with.
pub type Applied = Arc<Mutex<BTreeMap<u64, EntryOf<Types>>>>;

#[derive(Clone)]
pub struct Machine {
    state: Arc<Mutex<State>>,
    storage: Storage,
    applied: Applied,
}

impl Machine {
    pub fn new(storage: Storage, applied: Applied) -> Machine {
        let state = storage.saved().snapshot.clone().unwrap_or_default();
        Machine { state: Arc::new(Mutex::new(state)), storage, applied }
    }

    pub fn get(&self, key: Key) -> Value {
        self.state.lock().unwrap().store.get(key)
    }

    fn apply_one(&self, entry: EntryOf<Types>) -> Option<Value> {
        let mut applied = self.applied.lock().unwrap();
        let agreed = applied.entry(entry.log_id.index).or_insert_with(|| entry.clone());
        sim::always!(*agreed == entry, "different entries were applied\n  {agreed}\n  {entry}");

        let State { meta, store } = &mut *self.state.lock().unwrap();
        meta.last_log_id = Some(entry.log_id);
        match entry.payload {
            EntryPayload::Blank => None,
            EntryPayload::Normal(Command(request)) => store.apply(request, None),
            EntryPayload::Membership(members) => {
                meta.last_membership = StoredMembership::new(meta.last_log_id, members);
                None
            }
        }
    }

    /// One that was being built may have been overtaken by one that was installed.
    async fn save_snapshot(&self, state: State) {
        let keep_newer = |saved: &mut Saved| {
            let old = saved.snapshot.as_ref().and_then(|old| old.meta.last_log_id);
            if old <= state.meta.last_log_id {
                saved.snapshot = Some(state);
            }
        };
        self.storage.change(keep_newer).await;
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = Store;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Store>> {
        let state = self.state.lock().unwrap().clone();
        self.save_snapshot(state.clone()).await;
        Ok(state.into_snapshot())
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Store;
    type SnapshotBuilder = Machine;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        let meta = self.state.lock().unwrap().meta.clone();
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let answer = self.apply_one(entry);
            responder.into_iter().for_each(|responder| responder.send(answer));
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Machine {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        store: Store,
    ) -> io::Result<()> {
        sim::sometimes!(true, "a snapshot is installed");
        let state = State { meta: meta.clone(), store };
        self.save_snapshot(state.clone()).await;
        *self.state.lock().unwrap() = state;
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Store>>> {
        Ok(self.storage.saved().snapshot.clone().map(State::into_snapshot))
    }
}
