//! A datagram's way from its sender to the queues of its receivers.

use std::net::{IpAddr, SocketAddr};

use sim_kernel::{HostId, host};

use super::{Udp, UdpId};
use crate::fd::{Errno, Ready};
use crate::net::buffers::Source;
use crate::net::dice::Dice;
use crate::net::interfaces::{Target, is_broadcast};
use crate::net::wire::{Body, Packet, Path, Wire};
use crate::net::{Net, dns, options};

/// A bottleneck with this much waiting drops datagrams.
const LONGEST_BACKLOG: u64 = 1 << 20;

#[derive(Clone)]
pub struct Datagram {
    pub sender: UdpId,
    pub source: SocketAddr,
    pub destination: SocketAddr,
    pub traffic_class: u8,
    /// The packets that it travelled in.
    pub fragments: u8,
    pub payload: Vec<u8>,
}

/// The buffers of datagrams that have been read. The allocator is slow to pass a block from one
/// host to another, since it takes them for different threads.
#[derive(Default)]
pub struct Payloads(Vec<Vec<u8>>);

impl Payloads {
    const LARGEST_KEPT: usize = 2048;
    const MOST_KEPT: usize = 1024;

    #[inline]
    pub fn copy_of(&mut self, data: Source<'_>) -> Vec<u8> {
        let mut payload = self.0.pop().unwrap_or_default();
        payload.reserve_exact(data.len());
        data.for_each(|piece| payload.extend_from_slice(piece));
        payload
    }

    #[inline]
    pub fn keep(&mut self, mut payload: Vec<u8>) {
        if payload.capacity() <= Self::LARGEST_KEPT && self.0.len() < Self::MOST_KEPT {
            payload.clear();
            self.0.push(payload);
        }
    }
}

impl Datagram {
    /// Linux counts its own bookkeeping against the receive buffer, so that 256 small datagrams
    /// fill the default one.
    pub fn weight(&self) -> usize {
        self.payload.len().max(64) + 768 * usize::from(self.fragments)
    }
}

/// ICMP's "port unreachable".
pub struct Refusal {
    sender: UdpId,
    destination: SocketAddr,
}

#[inline(always)]
pub fn send(net: &mut Net, target: Target, datagram: Datagram) {
    let Target::Host(to) = target else { return send_to_many(net, target, &datagram) };
    let socket = &mut net.udp[datagram.sender];
    carry(&mut net.wire, socket.common.host, to, datagram, &mut socket.dice);
}

#[inline(never)]
fn send_to_many(net: &mut Net, target: Target, datagram: &Datagram) {
    let socket = &mut net.udp[datagram.sender];
    let from = socket.common.host;
    let ip = datagram.destination.ip();
    let hosts: Vec<HostId> = match target {
        Target::Host(to) => vec![to],
        Target::Nobody => return net.remarks.unknown_address(from, datagram.destination),
        Target::Broadcast if ip.is_loopback() => vec![from],
        Target::Broadcast => {
            let is_bound = |&host: &HostId| {
                net.wire.machine(host).udp_ports.on(datagram.destination.port()).next().is_some()
            };
            (0..host::count()).map(HostId::from_index).filter(is_bound).collect()
        }
        Target::Multicast => {
            let name =
                if ip.is_ipv4() { options::MULTICAST_LOOP } else { options::MULTICAST_LOOP_V6 };
            let loops = !socket.common.options.is_off(name);
            net.groups.hosts(ip).filter(|&host| loops || host != from).collect()
        }
    };
    for to in hosts {
        carry(&mut net.wire, from, to, datagram.clone(), &mut socket.dice);
    }
}

#[inline(always)]
fn carry(wire: &mut Wire, from: HostId, to: HostId, mut datagram: Datagram, dice: &mut Dice) {
    let packet = |datagram| Packet { from, to, body: Body::Datagram(datagram) };
    let path = wire.path(from, to);
    datagram.fragments = fragments(&path, datagram.destination.ip(), datagram.payload.len());
    let is_lost = (0..datagram.fragments).any(|_| path.loses(dice));
    if is_lost || path.rate.is_some() && wire.backlog(&path) > LONGEST_BACKLOG {
        return wire.lose(&packet(datagram));
    }
    let departure = wire.serialize(&path, datagram.payload.len());
    if dice.happens(path.link.duplicate) {
        wire.launch(packet(datagram.clone()), departure + path.delay(dice));
    }
    wire.launch(packet(datagram), departure + path.delay(dice));
}

/// The packets that a datagram of `size` bytes takes on `path`, in the family of `ip`.
#[inline]
pub fn fragments(path: &Path, ip: IpAddr, size: usize) -> u8 {
    const UDP_HEADER: usize = 8;
    const IPV6_FRAGMENT_HEADER: usize = 8;
    let (room, size) = (path.room(ip), size + UDP_HEADER);
    if size <= room {
        return 1;
    }
    let room = if ip.is_ipv4() { room } else { room - IPV6_FRAGMENT_HEADER };
    size.div_ceil(room - room % 8) as u8
}

pub fn arrived(net: &mut Net, from: HostId, host: HostId, datagram: Datagram) {
    let ip = datagram.destination.ip();
    if ip.is_multicast() || is_broadcast(ip) {
        return arrived_for_all(net, host, &datagram);
    }
    let receiver = find_receiver(net, host, &datagram);
    // A host's own name server gets these only if it has bound that very address.
    if datagram.destination == dns::SERVER
        && receiver.is_none_or(|id| net.udp[id].local != dns::SERVER)
    {
        return dns::serve(net, host, datagram);
    }
    match receiver {
        Some(id) => net.udp[id].enqueue(datagram, &net.wire),
        None => refuse(net, from, host, &datagram),
    }
}

#[cold]
fn refuse(net: &mut Net, from: HostId, host: HostId, datagram: &Datagram) {
    let port = datagram.destination.port();
    let is_local = |id: UdpId| net.udp[id].local.ip().is_loopback();
    if from != host && net.wire.machine(host).udp_ports.on(port).any(is_local) {
        net.remarks.only_on_loopback(host, port);
    }
    let refusal = Refusal { sender: datagram.sender, destination: datagram.destination };
    net.wire.send_from_kernel(Packet { from: host, to: from, body: Body::Refusal(refusal) });
}

#[inline(never)]
fn arrived_for_all(net: &mut Net, host: HostId, datagram: &Datagram) {
    let ip = datagram.destination.ip();
    if ip.is_multicast() && !net.groups.has(ip, host) {
        return;
    }
    let all_groups = if ip.is_ipv4() { options::MULTICAST_ALL } else { options::MULTICAST_ALL_V6 };
    let ports = &net.wire.machine(host).udp_ports;
    for id in ports.on(datagram.destination.port()).collect::<Vec<_>>() {
        let socket = &mut net.udp[id];
        let is_choosy = ip.is_multicast() && socket.common.options.is_off(all_groups);
        if socket.takes(datagram) && (!is_choosy || socket.groups.contains(&ip)) {
            socket.enqueue(datagram.clone(), &net.wire);
        }
    }
}

/// The socket that fits best. Among equals with `SO_REUSEPORT`, a source always gets the same one.
fn find_receiver(net: &mut Net, host: HostId, datagram: &Datagram) -> Option<UdpId> {
    let (ports, port) = (&net.wire.machine(host).udp_ports, datagram.destination.port());
    if let Some(only) = ports.alone_on(port) {
        return net.udp[only].takes(datagram).then_some(only);
    }
    let takers = ports.on(port).filter(|&id| net.udp[id].takes(datagram));
    let rank = |id: &UdpId| (net.udp[*id].remote.is_some(), net.udp[*id].scope().rank());
    let last = takers.clone().max_by_key(rank)?;
    if !net.udp[last].common.options.is_on(options::REUSE_PORT) {
        return Some(last);
    }
    let mut best = takers.filter(|id| rank(id) == rank(&last));
    let count = best.clone().count();
    best.nth(usize::from(datagram.source.port()) % count)
}

/// Only a connected socket hears of it.
pub fn refused(net: &mut Net, refusal: Refusal) {
    if let Some(socket) = net.udp.get_mut(refusal.sender)
        && socket.remote == Some(refusal.destination)
    {
        socket.common.error = Some(Errno(libc::ECONNREFUSED));
        socket.publish(&net.wire, Ready::ERR);
    }
}

impl Udp {
    fn takes(&self, datagram: &Datagram) -> bool {
        self.scope().covers(datagram.destination.ip())
            && self.remote.is_none_or(|remote| remote == datagram.source)
    }

    fn enqueue(&mut self, datagram: Datagram, wire: &Wire) {
        let capacity = self.common.options.buffer(options::RECEIVE_BUFFER);
        if !self.queue.is_empty() && self.queued_bytes + datagram.weight() > capacity {
            return;
        }
        self.queued_bytes += datagram.weight();
        // A socket that keeps up never holds more than one, and there may be very many of them.
        if self.queue.capacity() == 0 {
            self.queue.reserve_exact(1);
        }
        self.queue.push_back(datagram);
        self.publish(wire, Ready::IN);
    }
}
