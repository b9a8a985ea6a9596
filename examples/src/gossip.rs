//! A gossip cluster with a bug that only real compute can show.
//!
//! Every node sends heartbeats to its neighbours, and declares one dead when it has been silent
//! for too long. The heartbeats also spread the size of the cluster. The seed node keeps the token
//! ring up to date for clients, on the same core that sends its heartbeats.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{UdpSocket, lookup_host};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, interval};

const PORT: u16 = 7946;
const HEARTBEAT: Duration = Duration::from_millis(100);
const DEAD_AFTER: Duration = Duration::from_millis(350);
const TOKENS_PER_NODE: u32 = 192;
const SEED_NODE: u32 = 0;

/// How the seed node brings its ring up to date.
#[derive(Clone, Copy, Debug)]
pub enum Update {
    /// Starts over, and inserts every token in its place: quadratic in the size of the cluster.
    Rebuild,
    /// Inserts only the newcomers' tokens.
    Incremental,
}

/// One node's settings. Node `n` runs on the host `node-n`.
#[derive(Clone)]
pub struct Node {
    /// Nodes are numbered in the order in which they joined.
    pub number: u32,
    /// How many nodes it knows of when it starts.
    pub members: u32,
    /// The algorithm.
    pub update: Update,
    /// Gets the number of each neighbour that is declared dead.
    pub obituaries: mpsc::UnboundedSender<u32>,
}

impl Node {
    /// Runs the node.
    pub async fn run(self) -> io::Result<()> {
        let socket = Arc::new(UdpSocket::bind(("0.0.0.0", PORT)).await?);
        let (members, changes) = watch::channel(self.members);
        if self.number == SEED_NODE {
            tokio::spawn(maintain_ring(self.update, changes.clone()));
        }
        tokio::spawn(send_heartbeats(self.number, socket.clone(), changes));

        let mut last_heard = [None; 2];
        let (mut checks, mut message) = (interval(HEARTBEAT), [0; 8]);
        loop {
            tokio::select! {
                // A node that was stalled itself reads its mail before it accuses anyone.
                biased;
                received = socket.recv(&mut message) => {
                    received?;
                    let word = u64::from_be_bytes(message);
                    let (sender, known) = ((word >> 32) as u32, word as u32);
                    members.send_if_modified(|ours| std::mem::replace(ours, known.max(*ours)) < known);
                    if sender.abs_diff(self.number) == 1 {
                        last_heard[usize::from(sender > self.number)] = Some((sender, Instant::now()));
                    }
                }
                _ = checks.tick() => {
                    for heard in &mut last_heard {
                        if let Some((dead, _)) = heard.take_if(|(_, at)| at.elapsed() > DEAD_AFTER) {
                            let _ = self.obituaries.send(dead);
                        }
                    }
                }
            }
        }
    }
}

/// To both neighbours, and to one of a few distant nodes so that news travels fast.
async fn send_heartbeats(number: u32, socket: Arc<UdpSocket>, members: watch::Receiver<u32>) {
    let (mut beats, mut addresses) = (interval(HEARTBEAT), BTreeMap::new());
    for round in 0.. {
        beats.tick().await;
        let members = *members.borrow();
        let distant = (token(number, round % 3) % u64::from(members)) as u32;
        let message = (u64::from(number) << 32 | u64::from(members)).to_be_bytes();
        for peer in [number.wrapping_sub(1), number + 1, distant] {
            if peer < members && !addresses.contains_key(&peer) {
                let found = lookup_host((format!("node-{peer}"), PORT)).await.into_iter().flatten();
                addresses.extend(found.filter(SocketAddr::is_ipv4).map(|address| (peer, address)));
            }
            if let Some(address) = addresses.get(&peer) {
                let _ = socket.send_to(&message, address).await;
            }
        }
    }
}

async fn maintain_ring(update: Update, mut members: watch::Receiver<u32>) {
    let mut known = *members.borrow_and_update();
    let mut ring: Vec<_> = tokens(0..known).collect();
    ring.sort_unstable();
    while members.changed().await.is_ok() {
        if let Update::Rebuild = update {
            (ring, known) = (Vec::new(), 0);
        }
        let now = *members.borrow_and_update();
        for entry in tokens(known..now) {
            ring.insert(ring.partition_point(|other| *other < entry), entry);
        }
        known = now;
    }
}

fn tokens(nodes: std::ops::Range<u32>) -> impl Iterator<Item = (u64, u32)> {
    nodes.flat_map(|node| (0..TOKENS_PER_NODE).map(move |index| (token(node, index), node)))
}

fn token(node: u32, index: u32) -> u64 {
    let mixed = (u64::from(node) << 32 | u64::from(index)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(27)
}
