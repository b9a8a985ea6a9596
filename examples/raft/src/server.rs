//! A node's sockets, timer and disk.

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;

use tokio::net::UdpSocket;
use tokio::time::sleep_until;

use crate::node::{Config, Event, Node};
use crate::storage::Storage;
use crate::wire::{self, CLIENT_PORT, PEER_PORT};

/// Runs a node until its disk fails, and tells `watch` what it does.
pub async fn serve(config: Config, mut watch: impl FnMut(Event)) -> io::Result<Infallible> {
    let (mut storage, log) = Storage::open(&config.folder, config.bug).await?;
    let peers = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, PEER_PORT)).await?;
    let clients = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, CLIENT_PORT)).await?;
    let mut node = Node::new(config.clone(), log);
    watch(Event::Saved(node.entries()));
    loop {
        tokio::select! {
            received = wire::receive(&peers) => node.on_message(received?.0),
            received = wire::receive(&clients) => {
                let (request, from) = received?;
                node.on_request(request, from);
            }
            () = sleep_until(node.deadline()) => node.on_deadline(),
        }
        // Nothing leaves the node until what it depends on is safe.
        let output = node.take_output();
        storage.save(&output.changes).await?;
        if !output.changes.is_empty() {
            watch(Event::Saved(node.entries()));
        }
        for event in output.events {
            watch(event);
        }
        for (to, message) in output.messages {
            wire::send(&peers, (config.nodes[to], PEER_PORT), &message).await;
        }
        for (to, reply) in output.replies {
            wire::send(&clients, to, &reply).await;
        }
    }
}
