//! Runs one workload on the simulator that the features choose, and prints how many operations
//! it did. Each workload is written once, against the few names that `world` provides.

#[cfg_attr(feature = "sim", path = "on_sim.rs")]
#[cfg_attr(feature = "madsim", path = "on_madsim.rs")]
#[cfg_attr(feature = "turmoil", path = "on_turmoil.rs")]
mod world;

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use world::{TcpListener, TcpStream, UdpSocket, sleep, spawn, yield_now};

const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
/// The latency of every link.
const LATENCY: Duration = MS;
const PORT: u16 = 7000;

/// Each host runs the workload's future, and the results are summed.
#[derive(Clone, Copy)]
struct Cluster {
    seed: u64,
    hosts: usize,
    /// The coarsest tick that keeps the workload's meaning, for simulators that have one.
    #[allow(dead_code)]
    tick: Duration,
}

#[derive(Clone)]
struct Node {
    index: usize,
    peers: Arc<[IpAddr]>,
}

fn main() {
    let name = std::env::args().nth(1).expect("usage: workloads <name>");
    let cluster = |hosts, tick| Cluster { seed: 0, hosts, tick };
    let operations = match name.as_str() {
        "yield" => world::run(cluster(1, MS), yields),
        "spawn" => world::run(cluster(1, MS), spawns),
        "sleep" => world::run(cluster(1, SECOND), sleeps),
        "ping-pong" => world::run(cluster(2, MS), |node| ping_pong(node, 500_000)),
        "bulk" => world::run(cluster(2, MS), bulk),
        "gossip-1k" => world::run(cluster(1_000, 10 * MS), gossip),
        "gossip-10k" => world::run(cluster(10_000, 10 * MS), gossip),
        "gossip-100k" => world::run(cluster(100_000, 10 * MS), gossip),
        "heartbeat" => world::run(cluster(5, 250 * MS), heartbeats),
        "seeds" => seeds(10_000),
        "seeds-100k" => seeds(100_000),
        other => world::own_workload(other).expect("no such workload"),
    };
    println!("{operations}");
}

fn seeds(count: u64) -> u64 {
    let run = |seed| world::run(Cluster { seed, hosts: 3, tick: MS }, |node| ping_pong(node, 1));
    (0..count).map(run).sum()
}

/// Workloads bring their own random numbers, so that every simulator does the same work.
fn next_random(state: &mut u64) -> u64 {
    *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
    *state >> 33
}

async fn sum_of_tasks<F>(count: u64, task: fn(u64) -> F) -> u64
where
    F: Future<Output = u64> + Send + 'static,
{
    let tasks: Vec<_> = (0..count).map(|number| spawn(task(number))).collect();
    let mut sum = 0;
    for task in tasks {
        sum += task.await.unwrap();
    }
    sum
}

async fn yields(_: Node) -> u64 {
    let task = |_| async {
        let mut done = 0;
        while done < 50_000 {
            yield_now().await;
            done += 1;
        }
        done
    };
    sum_of_tasks(100, task).await
}

async fn spawns(_: Node) -> u64 {
    sum_of_tasks(200_000, |_| async { 1 }).await
}

async fn sleeps(_: Node) -> u64 {
    let task = |mut random| async move {
        let mut done = 0;
        while done < 100 {
            sleep(MS * (1 + next_random(&mut random) % 1000) as u32).await;
            done += 1;
        }
        done
    };
    sum_of_tasks(10_000, task).await
}

async fn listen() -> TcpListener {
    TcpListener::bind(("0.0.0.0", PORT)).await.unwrap()
}

async fn connect(node: &Node) -> TcpStream {
    sleep(MS).await;
    TcpStream::connect((node.peers[0], PORT)).await.unwrap()
}

/// Host 0 echoes for each of the others in turn.
async fn ping_pong(node: Node, rounds: u64) -> u64 {
    let mut message = [0; 64];
    if node.index == 0 {
        let listener = listen().await;
        for _ in 1..node.peers.len() {
            let (mut stream, _) = listener.accept().await.unwrap();
            for _ in 0..rounds {
                stream.read_exact(&mut message).await.unwrap();
                stream.write_all(&message).await.unwrap();
                stream.flush().await.unwrap();
            }
            stream.read_u8().await.unwrap_err();
        }
        return 0;
    }
    let mut stream = connect(&node).await;
    for _ in 0..rounds {
        stream.write_all(&message).await.unwrap();
        stream.flush().await.unwrap();
        stream.read_exact(&mut message).await.unwrap();
    }
    rounds
}

async fn bulk(node: Node) -> u64 {
    const TOTAL: u64 = 1 << 30;
    let mut chunk = vec![1; 16 << 10];
    if node.index == 0 {
        let (mut stream, _) = listen().await.accept().await.unwrap();
        let mut received = 0;
        while received < TOTAL {
            received += stream.read(&mut chunk).await.unwrap() as u64;
        }
        return received;
    }
    let mut stream = connect(&node).await;
    for _ in 0..TOTAL / chunk.len() as u64 {
        stream.write_all(&chunk).await.unwrap();
        stream.flush().await.unwrap();
    }
    stream.read_u8().await.unwrap_err();
    0
}

/// Sends `rounds` datagrams, `period` apart, and counts those that arrive.
async fn chatter(
    node: Node,
    rounds: u64,
    period: Duration,
    to: fn(&Node, &mut u64) -> usize,
) -> u64 {
    let socket = Arc::new(UdpSocket::bind(("0.0.0.0", PORT)).await.unwrap());
    let received = Arc::new(AtomicU64::new(0));
    let (inbox, count) = (socket.clone(), received.clone());
    // A `timeout` around this would slow madsim down, which sets a new timer at each poll of one.
    spawn(async move {
        let mut message = [0; 64];
        while inbox.recv_from(&mut message).await.is_ok() {
            count.fetch_add(1, Relaxed);
        }
    });
    let end = spawn(sleep(period * rounds as u32 * 9 / 8 + SECOND));
    let mut random = node.index as u64;
    sleep(MS * (1 + next_random(&mut random) % 100) as u32).await;
    for _ in 0..rounds {
        let peer = node.peers[to(&node, &mut random) % node.peers.len()];
        world::send_to(&socket, &[0; 64], (peer, PORT).into()).await;
        sleep(period).await;
    }
    end.await.unwrap();
    received.load(Relaxed)
}

async fn gossip(node: Node) -> u64 {
    let any_other = |node: &Node, random: &mut u64| {
        node.index + 1 + next_random(random) as usize % (node.peers.len() - 1)
    };
    chatter(node, 100, 100 * MS, any_other).await
}

async fn heartbeats(node: Node) -> u64 {
    chatter(node, 24 * 3600, SECOND, |node, _| node.index + 1).await
}
