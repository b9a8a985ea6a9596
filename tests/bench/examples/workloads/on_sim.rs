//! Under `cargo sim`, with the digest and the full TCP model. The build decides between `seeded`
//! and `counted`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

pub use tokio::net::{TcpListener, TcpStream, UdpSocket};
pub use tokio::task::{spawn, yield_now};
pub use tokio::time::sleep;
use tokio::time::timeout;

use crate::{Cluster, LATENCY, MS, Node};

pub fn run<F>(cluster: Cluster, program: fn(Node) -> F) -> u64
where
    F: Future<Output = u64> + Send + 'static,
{
    run_with(sim::Builder::new(), cluster, program)
}

fn run_with<F>(builder: sim::Builder, cluster: Cluster, program: fn(Node) -> F) -> u64
where
    F: Future<Output = u64> + Send + 'static,
{
    let builder = builder.seed(cluster.seed).time_limit(Duration::MAX);
    let run = builder.run(|| async {
        sim::net::all_links().latency(LATENCY);
        let hosts: Vec<_> =
            (0..cluster.hosts).map(|n| sim::host(&format!("h{n}")).start()).collect();
        let peers: Arc<[_]> = hosts.iter().map(sim::Host::ip).collect();
        let tasks: Vec<_> = (hosts.iter().enumerate())
            .map(|(index, host)| host.spawn(program(Node { index, peers: peers.clone() })))
            .collect();
        let mut sum = 0;
        for task in tasks {
            sum += task.await.unwrap();
        }
        sum
    });
    run.unwrap()
}

pub async fn send_to(socket: &UdpSocket, message: &[u8], to: SocketAddr) {
    socket.send_to(message, to).await.unwrap();
}

/// What the other simulators cannot run.
pub fn own_workload(name: &str) -> Option<u64> {
    let cluster = Cluster { seed: 0, hosts: 1, tick: MS };
    match name {
        "yield-measured" => {
            Some(run_with(sim::Builder::new().cpu(sim::Cpu::Measured), cluster, crate::yields))
        }
        "yield-ranked" => Some(run(Cluster { seed: 2, ..cluster }, crate::yields)),
        "thread-switch" => Some(run(cluster, thread_switches)),
        "timeouts-1m" => Some(run(cluster, |_| timeouts(1_000_000))),
        "timeouts-10m" => Some(run(cluster, |_| timeouts(10_000_000))),
        "restarts-1k" => Some(restarts(1_000)),
        "restarts-10k" => Some(restarts(10_000)),
        _ => None,
    }
}

async fn thread_switches(_: Node) -> u64 {
    const EACH: u64 = 1_000_000;
    let yields = || (0..EACH).map(|_| std::thread::yield_now()).count() as u64;
    let other = std::thread::spawn(yields);
    yields() + other.join().unwrap()
}

/// Each round sets a timer that is far off, and cancels it.
async fn timeouts(count: u64) -> u64 {
    let mut done = 0;
    while done < count {
        timeout(Duration::from_secs(100_000), sleep(MS)).await.unwrap();
        done += 1;
    }
    done
}

fn restarts(count: u64) -> u64 {
    let run = sim::Builder::new().run(|| async {
        let server = sim::host("server").boot(|| async {
            let listener = crate::listen().await;
            let _connection = listener.accept().await.unwrap();
            sleep(Duration::MAX).await;
        });
        for _ in 0..count {
            server.listening(crate::PORT).await;
            let _client = TcpStream::connect(("server", crate::PORT)).await.unwrap();
            sleep(100 * MS).await;
            server.restart();
        }
        count
    });
    run.unwrap()
}
