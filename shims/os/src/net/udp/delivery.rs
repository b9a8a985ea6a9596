//! A datagram's way from its sender to the queues of its receivers.

use std::net::IpAddr;

use sim_kernel::{HostId, Time, event, host};

use super::{Datagram, Udp, UdpId};
use crate::fd::{Errno, Ready};
use crate::net::dice::Dice;
use crate::net::interfaces::{Target, is_broadcast};
use crate::net::remarks::Remarks;
use crate::net::wire::{Body, Packet, Path, Wire};
use crate::net::{Net, dns, options, visit};

/// A bottleneck with this much waiting drops datagrams.
const LONGEST_BACKLOG: u64 = 1 << 20;

/// A datagram that waits for a slow link, in the send buffer of its socket.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Unsent {
    leaves: Time,
    weight: usize,
}

#[inline(always)]
pub fn send(net: &mut Net, target: Target, datagram: Datagram) {
    let id = datagram.sender;
    let Udp { common, dice, .. } = &mut net.udp[id];
    let unsent = match target {
        Target::Host(to) => carry(&mut net.wire, &mut net.remarks, common.host, to, datagram, dice),
        Target::Nobody => return net.remarks.led_nowhere(common, datagram.destination),
        Target::Broadcast | Target::Multicast => send_to_many(net, &datagram),
    };
    if let Some(unsent) = unsent {
        hold(net, id, unsent);
    }
}

#[inline(never)]
fn hold(net: &mut Net, id: UdpId, Unsent { leaves, weight }: Unsent) {
    net.udp[id].unsent += weight;
    net.udp[id].publish(&net.wire, Ready::NONE);
    let leave = move |net: &mut Net| {
        let Some(socket) = net.udp.get_mut(id) else { return };
        socket.unsent -= weight;
        socket.publish(&net.wire, Ready::NONE);
    };
    event::schedule_at(leaves, move || visit(leave));
}

#[inline(never)]
fn send_to_many(net: &mut Net, datagram: &Datagram) -> Option<Unsent> {
    let Udp { common, dice, .. } = &mut net.udp[datagram.sender];
    let (from, ip) = (common.host, datagram.destination.ip());
    let hosts: Vec<HostId> = if ip.is_multicast() {
        let name = if ip.is_ipv4() { options::MULTICAST_LOOP } else { options::MULTICAST_LOOP_V6 };
        let loops = !common.options.is_off(name);
        net.groups.hosts(ip).filter(|&host| loops || host != from).collect()
    } else if ip.is_loopback() {
        vec![from]
    } else {
        let is_bound = |&host: &HostId| {
            net.wire.machine(host).udp_ports.on(datagram.destination.port()).next().is_some()
        };
        (0..host::count()).map(HostId::from_index).filter(is_bound).collect()
    };
    let carry = |to| carry(&mut net.wire, &mut net.remarks, from, to, datagram.clone(), dice);
    hosts.into_iter().filter_map(carry).max()
}

#[inline(always)]
fn carry(
    wire: &mut Wire,
    remarks: &mut Remarks,
    from: HostId,
    to: HostId,
    mut datagram: Datagram,
    dice: &mut Dice,
) -> Option<Unsent> {
    let packet = |datagram| Packet { from, to, body: Body::Datagram(datagram) };
    let hops_left = wire.links.hops_left(from, to, datagram.hops);
    let is_held_back = |left| left < datagram.hops && is_broadcast(datagram.destination.ip());
    let Some(hops) = hops_left.filter(|&left| !is_held_back(left)) else {
        remarks.out_of_hops(from, to);
        return None;
    };
    let path = wire.path(from, to);
    (datagram.hops, datagram.is_batched) = (hops, datagram.is_batched || from != to);
    datagram.fragments = fragments(&path, datagram.destination.ip(), datagram.payload.len());
    let is_lost = (0..datagram.fragments).any(|_| path.loses(dice));
    if is_lost || path.rate.is_some() && wire.backlog(&path) > LONGEST_BACKLOG {
        wire.lose(&packet(datagram));
        return None;
    }
    let departure = wire.serialize(&path, datagram.payload.len());
    let leaves = path.rate.and_then(|_| wire.clear_at(&path));
    let unsent = leaves.map(|leaves| Unsent { leaves, weight: datagram.memory() });
    if dice.happens(path.link.duplicate) {
        wire.launch(packet(datagram.clone()), departure + path.delay(dice));
    }
    wire.launch(packet(datagram), departure + path.delay(dice));
    unsent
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
        None => refuse(net, from, host, datagram),
    }
}

#[cold]
fn refuse(net: &mut Net, from: HostId, host: HostId, mut datagram: Datagram) {
    /// What fits in an ICMP message of 576 bytes, and in one of 1,280.
    const QUOTED: [usize; 2] = [520, 1184];
    let port = datagram.destination.port();
    let is_local = |id: UdpId| net.udp[id].local.ip().is_loopback();
    if from != host && net.wire.machine(host).udp_ports.on(port).any(is_local) {
        net.remarks.only_on_loopback(host, port);
    }
    datagram.payload.truncate(QUOTED[usize::from(datagram.destination.is_ipv6())]);
    datagram.fragments = 1;
    net.wire.send_from_kernel(Packet {
        from: host,
        to: from,
        body: Body::Refusal(Box::new(datagram)),
    });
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

/// ICMP's "port unreachable" has brought `datagram` back. A socket hears of that if it is connected,
/// or has asked for errors.
pub fn refused(net: &mut Net, datagram: Datagram) {
    let Some(socket) = net.udp.get_mut(datagram.sender) else { return };
    let (options, destination) = (&socket.common.options, datagram.destination);
    let asks =
        options.is_on(if destination.is_ipv4() { options::ERRORS } else { options::ERRORS_V6 });
    if socket.remote.map_or(asks, |remote| remote == destination) {
        if asks {
            let capacity = options.buffer(options::RECEIVE_BUFFER);
            socket.refused.get_or_insert_default().push(datagram, capacity, false);
        }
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
        let options = &self.common.options;
        let (capacity, merges) =
            (options.buffer(options::RECEIVE_BUFFER), options.is_on(options::MERGE));
        if self.queue.push(datagram, capacity, merges) {
            self.publish(wire, Ready::IN);
        }
    }
}
