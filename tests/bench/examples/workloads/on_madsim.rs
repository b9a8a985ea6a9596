//! Needs `--cfg madsim`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

pub use madsim::net::{TcpListener, TcpStream, UdpSocket};
pub use madsim::task::{spawn, yield_now};
pub use madsim::time::sleep;

use crate::{Cluster, LATENCY, Node};

pub fn run<F>(cluster: Cluster, program: fn(Node) -> F) -> u64
where
    F: Future<Output = u64> + Send + 'static,
{
    let mut config = madsim::Config::default();
    config.net.send_latency = LATENCY..LATENCY + Duration::from_nanos(1);
    let runtime = madsim::runtime::Runtime::with_seed_and_config(cluster.seed, config);
    let address = |index| IpAddr::V4(Ipv4Addr::from_bits(0x0a00_0001 + index as u32));
    let peers: Arc<[_]> = (0..cluster.hosts).map(address).collect();
    let tasks: Vec<_> = (0..cluster.hosts)
        .map(|index| {
            let node = runtime.create_node().ip(peers[index]).build();
            node.spawn(program(Node { index, peers: peers.clone() }))
        })
        .collect();
    runtime.block_on(async {
        let mut sum = 0;
        for task in tasks {
            sum += task.await.unwrap();
        }
        sum
    })
}

pub async fn send_to(socket: &UdpSocket, message: &[u8], to: SocketAddr) {
    socket.send_to(to, message).await.unwrap();
}

pub fn own_workload(_: &str) -> Option<u64> {
    None
}
