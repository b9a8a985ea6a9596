//! What the test and chaos do to connections from outside.

use std::net::IpAddr;

use super::segment::Content;
use super::{State, update};
use crate::net::Net;
use crate::net::links::Group;

/// Resets both ends of each connection between two sorted groups, as a firewall might.
pub fn reset_connections(net: &mut Net, a: &Group, b: &Group) {
    for id in net.wire.tcp_sockets() {
        let far = match &net.tcp[id].state {
            State::Open(connection) => Some(connection.line.far.host),
            State::Opening(handshake) => handshake.caller(),
            _ => None,
        };
        let (near, Some(far)) = (net.tcp[id].common.host, far) else { continue };
        if [[near, far], [far, near]].into_iter().any(|link| net.wire.links.leads(a, b, link)) {
            update(net, id, |socket, wire| match socket.state {
                State::Opening(_) => socket.end(None, wire),
                _ => socket.hear(Content::Reset, wire),
            });
        }
    }
}

/// Has what is sent to the addresses that are `gone` vanish from now on.
pub fn strand(net: &mut Net, gone: &[IpAddr]) {
    for id in net.wire.tcp_sockets() {
        let socket = &mut net.tcp[id];
        match &mut socket.state {
            _ if socket.remote.is_none_or(|remote| !gone.contains(&remote.ip())) => {}
            State::Opening(handshake) => handshake.strand(),
            State::Open(connection) => connection.line.is_astray = true,
            _ => {}
        }
    }
}
