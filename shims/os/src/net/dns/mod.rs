//! The name server, for resolvers that speak DNS themselves.
//!
//! Like systemd's, it answers on each host's loopback. It knows what `getaddrinfo` knows, and is as
//! slow or as broken as the test has made that.

mod message;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use sim_kernel::{HostId, event};

use super::address::Family;
use super::interfaces::is_automatic;
use super::names::LookupError;
use super::options::DEFAULT_HOPS;
use super::udp::Datagram;
use super::wire::{Body, Packet};
use super::{Net, visit};
use message::{Code, Query, Record, Wanted};

/// `/etc/resolv.conf` names it.
pub const SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 0, 0, 53)), 53);

/// Answers a datagram that `host` has sent to [`SERVER`].
pub fn serve(net: &mut Net, host: HostId, request: Datagram) {
    let Some(query) = Query::parse(&request.payload) else { return };
    let delay = net.names.delay(host, &query.name);
    let reply = move |net: &mut Net| {
        let payload = query.reply(net.records(host, &query));
        let (destination, hops) = (request.source, DEFAULT_HOPS);
        let answer = Datagram { source: SERVER, destination, hops, payload, ..request };
        net.wire.hand_over(Packet { from: host, to: host, body: Body::Datagram(answer) });
    };
    if delay.is_zero() {
        reply(net);
    } else {
        event::schedule(delay, move || visit(reply));
    }
}

impl Net {
    fn records(&mut self, host: HostId, query: &Query) -> Result<Vec<Record>, Code> {
        if query.wanted == Wanted::Unsupported {
            return Err(Code::NotImplemented);
        }
        if let Some(ip) = query.reversed_address() {
            let name = self.name_of(ip).ok_or(Code::NoSuchName)?;
            return Ok(Vec::from_iter(
                (query.wanted == Wanted::Name).then_some(Record::Name(name)),
            ));
        }
        let family = if query.wanted == Wanted::V6 { Family::V6 } else { Family::V4 };
        let found = self.look_up(host, &query.name, Some(family)).map_err(|error| match error {
            LookupError::Unknown => Code::NoSuchName,
            LookupError::Unavailable => Code::ServerFailure,
        })?;
        // Resolvers ask for both families. As from `getaddrinfo`, a host is to have one address.
        let is_wanted = |ip: &IpAddr| match query.wanted {
            Wanted::V4 => true,
            Wanted::V6 => !is_automatic(*ip),
            _ => false,
        };
        Ok(found.into_iter().filter(is_wanted).map(Record::Address).collect())
    }
}
