//! The chaos test of `examples/raft`, with openraft in place of that store's nodes.
//!
//! Nodes talk over TCP, take snapshots and purge their logs. Reads go through a read index.

mod machine;
mod network;
#[path = "../../../../examples/raft/tests/chaos/scenario.rs"]
mod scenario;
mod storage;

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use openraft::errors::{InitializeError, RaftError};
use openraft::{Config, EmptyNode, ReadPolicy, SnapshotPolicy};
use serde::{Deserialize, Serialize};
use sim_raft::NodeId;
use sim_raft::kv::{Op, Reply, Request, Value};
use sim_raft::wire::{self, CLIENT_PORT};
use tokio::net::UdpSocket;

use machine::{Applied, Machine};
use storage::Storage;

openraft::declare_raft_types!(Types: D = Command, R = Option<Value>, Node = EmptyNode);

type Raft = openraft::Raft<Types, Machine>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Command(Request);

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

#[sim::test]
async fn openraft_survives_chaos() {
    let config = Config {
        heartbeat_interval: 100,
        election_timeout_min: 250,
        election_timeout_max: 500,
        max_payload_entries: scenario::any(&[1, 2, 16]),
        snapshot_policy: SnapshotPolicy::LogsSinceLast(scenario::any(&[5, 30])),
        max_in_snapshot_log_to_keep: scenario::any(&[0, 10]),
        ..Config::default()
    };
    let (config, applied) = (Arc::new(config.validate().unwrap()), Applied::default());
    scenario::run(move |id, nodes| node(id, nodes, config.clone(), applied.clone())).await;
}

async fn node(id: NodeId, nodes: Vec<IpAddr>, config: Arc<Config>, applied: Applied) {
    let members: BTreeMap<_, _> = (0..nodes.len() as u64).map(|id| (id, EmptyNode {})).collect();
    let storage = Storage::open().await;
    let machine = Machine::new(storage.clone(), applied);
    let raft = Raft::new(id as u64, config, network::Peers(nodes), storage, machine.clone());
    let raft = raft.await.unwrap();
    match raft.initialize(members).await {
        Ok(()) | Err(RaftError::APIError(InitializeError::NotAllowed(_))) => {}
        Err(error) => panic!("{error}"),
    }
    tokio::spawn(network::serve(raft.clone()));
    // The commit index is not saved, so the state machine has fallen back to its last snapshot.
    raft.wait_for_recovery(None).await.unwrap();

    let socket = Arc::new(UdpSocket::bind((Ipv4Addr::UNSPECIFIED, CLIENT_PORT)).await.unwrap());
    loop {
        let (request, client) = wire::receive(&socket).await.unwrap();
        let (socket, raft, machine) = (socket.clone(), raft.clone(), machine.clone());
        tokio::spawn(async move {
            wire::send(&socket, client, &answer(&raft, &machine, request).await).await;
        });
    }
}

async fn answer(raft: &Raft, machine: &Machine, request: Request) -> Reply {
    let value = match request.op {
        Op::Get(key) => {
            alive(raft.ensure_linearizable(ReadPolicy::ReadIndex).await).map(|_| machine.get(key))
        }
        Op::Put(..) => alive(raft.client_write(Command(request)).await).and_then(|done| done.data),
    };
    match value {
        Some(value) => Reply::Done(request.number, value),
        None => {
            Reply::NotLeader(request.number, raft.current_leader().await.map(|id| id as NodeId))
        }
    }
}

/// openraft is never given a storage error, so it has no excuse for stopping.
fn alive<T, E>(result: Result<T, RaftError<Types, E>>) -> Option<T> {
    if let Err(RaftError::Fatal(fatal)) = &result {
        panic!("openraft has stopped: {fatal}");
    }
    result.ok()
}
