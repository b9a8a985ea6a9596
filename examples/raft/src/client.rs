//! A client that keeps asking until some leader answers.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use tokio::net::UdpSocket;
use tokio::time::{sleep, timeout};

use crate::NodeId;
use crate::kv::{Op, Reply, Request, Value};
use crate::wire::{self, CLIENT_PORT};

const PATIENCE: Duration = Duration::from_millis(200);
const BACK_OFF: Duration = Duration::from_millis(20);

/// One session with a cluster.
pub struct Client {
    socket: UdpSocket,
    nodes: Vec<IpAddr>,
    leader: Option<NodeId>,
    id: u64,
    requests: u64,
}

impl Client {
    /// A client of the cluster at `nodes`.
    pub async fn new(nodes: Vec<IpAddr>) -> io::Result<Client> {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?;
        Ok(Client { socket, nodes, leader: None, id: rand::random(), requests: 0 })
    }

    /// Starts the next call at any node, as a new client would.
    pub fn forget_leader(&mut self) {
        self.leader = None;
    }

    /// Has `op` carried out, exactly once.
    pub async fn call(&mut self, op: Op) -> io::Result<Value> {
        self.requests += 1;
        let request = Request { client: self.id, number: self.requests, op };
        loop {
            let any = || rand::random_range(0..self.nodes.len());
            let node = self.leader.take().unwrap_or_else(any);
            wire::send(&self.socket, (self.nodes[node], CLIENT_PORT), &request).await;
            let Ok(reply) = timeout(PATIENCE, self.reply()).await else { continue };
            match reply? {
                Reply::Done(_, value) => {
                    self.leader = Some(node);
                    return Ok(value);
                }
                Reply::NotLeader(_, leader) => {
                    self.leader = leader;
                    sleep(BACK_OFF).await;
                }
            }
        }
    }

    async fn reply(&self) -> io::Result<Reply> {
        loop {
            let (reply, _) = wire::receive(&self.socket).await?;
            let (Reply::Done(number, _) | Reply::NotLeader(number, _)) = reply;
            if number == self.requests {
                return Ok(reply);
            }
        }
    }
}
