//! Each workload runs at the coarsest tick that keeps its meaning.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub use tokio::task::{spawn, yield_now};
pub use tokio::time::sleep;
pub use turmoil::net::{TcpListener, TcpStream, UdpSocket};

use crate::{Cluster, LATENCY, Node};

pub fn run<F>(cluster: Cluster, program: fn(Node) -> F) -> u64
where
    F: Future<Output = u64> + Send + 'static,
{
    let mut sim = turmoil::Builder::new()
        .rng_seed(cluster.seed)
        .min_message_latency(LATENCY)
        .max_message_latency(LATENCY)
        .tick_duration(cluster.tick)
        .simulation_duration(Duration::from_secs(1 << 20))
        .build();
    let peers: Arc<[_]> = (0..cluster.hosts).map(|index| sim.lookup(format!("h{index}"))).collect();
    let sum = Rc::new(Cell::new(0));
    for index in 0..cluster.hosts {
        let (sum, node) = (sum.clone(), Node { index, peers: peers.clone() });
        sim.client(peers[index], async move {
            let operations = program(node).await;
            sum.set(sum.get() + operations);
            Ok(())
        });
    }
    sim.run().unwrap();
    sum.get()
}

pub async fn send_to(socket: &UdpSocket, message: &[u8], to: SocketAddr) {
    socket.send_to(message, to).await.unwrap();
}

pub fn own_workload(_: &str) -> Option<u64> {
    None
}
