//! A cluster, some clients and chaos. It knows nothing of how the nodes work.

use std::cell::Cell;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use rand::seq::IndexedRandom;
use sim_raft::kv::{Key, Op};
use sim_raft::{Client, NodeId};

use crate::linearizability::{self, Call};

const CLIENTS: u64 = 3;
const KEYS: Key = 2;
const CHAOS: Duration = Duration::from_secs(8);
const RECOVERY: Duration = Duration::from_secs(60);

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
    let clock = Rc::new(Cell::new(0));
    let start =
        |n| sim::host(&format!("c{n}")).start().spawn(work(n, addresses.clone(), clock.clone()));
    let clients: Vec<_> = (0..CLIENTS).map(start).collect();
    sim::sleep(CHAOS).await;
    chaos.stop();
    sim::set_buggify(false);

    let mut history = Vec::new();
    for client in clients {
        tokio::select! {
            calls = client => history.push(calls.unwrap()),
            () = sim::sleep(RECOVERY) => panic!("the cluster did not recover"),
        }
    }
    if let Err(evidence) = linearizability::check(&history) {
        panic!("the history is not linearizable\n{evidence}");
    }
}

/// One of `choices`. As all randomness does, it follows from the seed.
pub fn any<T: Copy>(choices: &[T]) -> T {
    *choices.choose(&mut rand::rng()).unwrap()
}

/// Reads and writes for as long as chaos lasts, and then reads every key.
async fn work(number: u64, nodes: Vec<IpAddr>, clock: Rc<Cell<u64>>) -> Vec<Call> {
    let mut client = Client::new(nodes).await.unwrap();
    let tick = || clock.replace(clock.get() + 1);
    let mut last_reads = (0..KEYS).map(Op::Get);
    let mut calls = Vec::new();
    loop {
        let key = rand::random_range(0..KEYS);
        let unique = (number + 1) * 1_000_000 + calls.len() as u64;
        let usual = (sim::elapsed() < CHAOS).then(|| any(&[Op::Get(key), Op::Put(key, unique)]));
        let Some(op) = usual.or_else(|| last_reads.next()) else { return calls };
        if rand::random_ratio(1, 4) {
            client.forget_leader();
        }
        let began = tick();
        let answer = client.call(op).await.unwrap();
        calls.push(Call { op, answer, began, ended: tick() });
        sim::sleep(Duration::from_millis(rand::random_range(0..100))).await;
    }
}
