//! A cluster, some clients and chaos. It knows nothing of how the nodes work.

use std::net::IpAddr;
use std::time::Duration;

use rand::seq::IndexedRandom;
use sim::history::{History, Model};
use sim_raft::kv::{Key, Op, Value};
use sim_raft::{Client, NodeId};

const CLIENTS: u64 = 3;
const KEYS: Key = 2;
const CHAOS: Duration = Duration::from_secs(8);
const RECOVERY: Duration = Duration::from_secs(60);

/// What one key should behave like.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Register(Value);

impl Model for Register {
    type Op = Op;
    type Answer = Value;

    fn apply(&mut self, op: &Op) -> Value {
        if let Op::Put(_, value) = *op {
            self.0 = value;
        }
        self.0
    }

    fn key(&(Op::Get(key) | Op::Put(key, _)): &Op) -> impl Ord {
        key
    }
}

/// Calls `node` on each host at every boot, with its place among the cluster's addresses and a
/// disk at `/data`. Fails unless the cluster recovers and the clients' history is linearizable.
pub async fn run<F>(node: impl Fn(NodeId, Vec<IpAddr>) -> F + Clone + 'static)
where
    F: Future<Output = ()> + 'static,
{
    let addresses: Vec<_> = (1..=any(&[3, 3, 5])).map(|n| IpAddr::from([10, 99, 0, n])).collect();
    let boot = |id: NodeId| {
        let (node, all) = (node.clone(), addresses.clone());
        let host = sim::host(&format!("n{id}")).address(all[id]).disk("/data");
        host.boot(move || node(id, all.clone()))
    };
    let hosts: Vec<_> = (0..addresses.len()).map(boot).collect();
    let latency = Duration::from_millis(any(&[1, 5, 15]));
    sim::net::all_links().latency(latency).jitter(latency * 2).duplicate(0.01);

    let chaos = sim::chaos(&hosts).pace(Duration::from_millis(any(&[200, 400, 1000])));
    let history = History::new(Register(0));
    let start =
        |n| sim::host(&format!("c{n}")).start().spawn(work(n, addresses.clone(), history.clone()));
    let clients: Vec<_> = (0..CLIENTS).map(start).collect();
    sim::sleep(CHAOS).await;
    chaos.stop();
    sim::set_buggify(false);

    for client in clients {
        tokio::select! {
            done = client => done.unwrap(),
            () = sim::sleep(RECOVERY) => panic!("the cluster did not recover"),
        }
    }
    history.check();
}

/// One of `choices`. As all randomness does, it follows from the seed.
pub fn any<T: Copy>(choices: &[T]) -> T {
    *choices.choose(&mut rand::rng()).unwrap()
}

/// Reads and writes for as long as chaos lasts, and then reads every key.
async fn work(number: u64, nodes: Vec<IpAddr>, history: History<Register>) {
    let mut client = Client::new(nodes).await.unwrap();
    let mut last_reads = (0..KEYS).map(Op::Get);
    for unique in (number + 1) * 1_000_000.. {
        let key = rand::random_range(0..KEYS);
        let usual = (sim::elapsed() < CHAOS).then(|| any(&[Op::Get(key), Op::Put(key, unique)]));
        let Some(op) = usual.or_else(|| last_reads.next()) else { return };
        if rand::random_ratio(1, 4) {
            client.forget_leader();
        }
        let call = history.begin(op);
        call.end(client.call(op).await.unwrap());
        sim::sleep(Duration::from_millis(rand::random_range(0..100))).await;
    }
}
