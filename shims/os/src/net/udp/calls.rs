//! The socket calls of UDP. Checks come in Linux's order, so that the errors are Linux's too.

use std::net::{IpAddr, Shutdown, SocketAddr};

use libc::{IPPROTO_IP, IPPROTO_IPV6};
use sim_kernel::HostId;

use super::{Datagram, UdpId, bind, delivery};
use crate::fd::{Closing, Errno, Ready, Result};
use crate::net::Net;
use crate::net::address::{Address, Family};
use crate::net::buffers::{Sink, Source};
use crate::net::interfaces::{Route, Target};
use crate::net::options::{self, Name, Value};
use crate::net::protocol::{Common, Outgoing, Protocol, Received};
use crate::net::wire::Path;

/// `UDP_MAX_SEGMENTS`.
const MOST_SEGMENTS: usize = 128;
/// No link has an MTU too small for a datagram of this size.
const ALWAYS_FITS: usize = 512;

impl Protocol for UdpId {
    fn common<'a>(&self, net: &'a mut Net) -> &'a mut Common {
        &mut net.udp[*self].common
    }

    fn bind(&self, net: &mut Net, address: &Address) -> Result<()> {
        let socket = &net.udp[*self];
        let local = socket.common.family.read(address)?;
        net.wire.addresses.check_bind(&socket.common, local.ip())?;
        if socket.local.port() != 0 {
            return Err(Errno::INVAL);
        }
        bind(net, *self, local)?;
        let socket = &mut net.udp[*self];
        (socket.chose_ip, socket.chose_port) = (!local.ip().is_unspecified(), local.port() != 0);
        Ok(())
    }

    fn connect(&self, net: &mut Net, address: &Address) -> Result<()> {
        if *address == Address::Unspecified {
            disconnect(net, *self);
            return Ok(());
        }
        bind_if_unbound(net, *self)?;
        let destination = read_destination(net.udp[*self].common.family, address)?;
        let route = route(net, *self, destination)?;
        let socket = &mut net.udp[*self];
        if socket.local.ip().is_unspecified() {
            socket.local.set_ip(route.source);
        }
        socket.remote = Some(route.destination);
        Ok(())
    }

    fn send(&self, net: &mut Net, data: Source<'_>, message: &Outgoing) -> Result<usize> {
        bind_if_unbound(net, *self)?;
        let route = route_message(net, *self, message)?;
        let largest = if route.source.is_ipv4() { 65_507 } else { 65_527 };
        if data.len() > largest {
            return Err(Errno(libc::EMSGSIZE));
        }
        let socket = &mut net.udp[*self];
        if let Err(errno) = socket.common.take_error() {
            socket.publish(&net.wire, Ready::NONE);
            return Err(errno);
        }
        if socket.common.shut_write {
            return Err(Errno(libc::EPIPE));
        }
        if socket.has_filled(1) {
            return Err(Errno::AGAIN);
        }
        let chosen = |name| socket.common.options.chosen(name);
        let class = if route.source.is_ipv4() { options::TOS } else { options::TRAFFIC_CLASS };
        let traffic_class = message.traffic_class.unwrap_or(chosen(class).unwrap_or(0) as u8);
        let hops = message.hops.unwrap_or(socket.common.options.hops(route.destination.ip()));
        let segment_size = message.segment_size.map(u32::from).or(chosen(options::SEGMENT_SIZE));
        let segment_size = segment_size.filter(|&size| size > 0);
        let size = segment_size.map_or(largest, |size| size as usize);
        if data.len() > size * MOST_SEGMENTS {
            return Err(Errno::INVAL);
        }
        let source = SocketAddr::new(route.source, socket.local.port());
        let first = data.len().min(size);
        if first > ALWAYS_FITS
            && (segment_size.is_some() || forbids_fragments(&socket.common, route.source))
        {
            let own = socket
                .common
                .options
                .chosen(options::MTU_V6)
                .filter(|&own| own > 0 && source.is_ipv6());
            let mut path = path(net, *self, &route);
            path.link.mtu = own.map_or(path.link.mtu, |own| own.min(path.link.mtu.into()) as u16);
            if delivery::fragments(&path, route.source, first) > 1 {
                return Err(Errno(libc::EMSGSIZE));
            }
        }
        let mut start = 0;
        loop {
            let payload = net.payloads.copy_of(data.skip(start).take(size));
            let destination = route.destination;
            let datagram = Datagram {
                sender: *self,
                source,
                destination,
                traffic_class,
                hops,
                fragments: 1,
                is_batched: start > 0,
                payload,
            };
            delivery::send(net, route.target, datagram);
            start += size;
            if start >= data.len() {
                return Ok(data.len());
            }
        }
    }

    fn receive(&self, net: &mut Net, into: &mut Sink<'_, '_>, peek: bool) -> Result<Received> {
        let socket = &mut net.udp[*self];
        let outcome = socket.common.take_error().and_then(|()| {
            let (received, [source, _]) = socket.queue.peek(into).ok_or(Errno::AGAIN)?;
            if !peek {
                socket.queue.pop(&mut net.payloads);
            }
            Ok(Received { from: Some(socket.common.family.show(source)), ..received })
        });
        socket.publish(&net.wire, Ready::NONE);
        outcome
    }

    fn receive_error(&self, net: &mut Net, into: &mut Sink<'_, '_>) -> Result<Received> {
        let socket = &mut net.udp[*self];
        let mut queue = socket.refused.take().ok_or(Errno::AGAIN)?;
        let (received, [_, refuser]) = queue.peek(into).ok_or(Errno::AGAIN)?;
        queue.pop(&mut net.payloads);
        socket.refused = Some(queue).filter(|queue| !queue.is_empty());
        socket.common.error = socket.refused.is_some().then_some(Errno(libc::ECONNREFUSED));
        socket.publish(&net.wire, Ready::ERR.when(socket.refused.is_some()));
        Ok(Received { from: Some(socket.common.family.show(refuser)), ..received })
    }

    fn shutdown(&self, net: &mut Net, how: Shutdown) -> Result<()> {
        let socket = &mut net.udp[*self];
        socket.common.shut(how);
        socket.publish(&net.wire, Ready::IN | Ready::OUT);
        socket.remote.map(drop).ok_or(Errno(libc::ENOTCONN))
    }

    fn local_address(&self, net: &Net) -> Address {
        let socket = &net.udp[*self];
        socket.common.family.show(socket.local)
    }

    fn peer_address(&self, net: &Net) -> Result<Address> {
        let socket = &net.udp[*self];
        let remote = socket.remote.filter(|remote| remote.port() != 0);
        Ok(socket.common.family.show(remote.ok_or(Errno(libc::ENOTCONN))?))
    }

    fn bytes_to_read(&self, net: &mut Net) -> Result<usize> {
        Ok(net.udp[*self].queue.next_size())
    }

    fn bytes_unsent(&self, net: &mut Net) -> usize {
        net.udp[*self].unsent
    }

    fn set_option(&self, net: &mut Net, name: Name, value: Value) -> Result<()> {
        let socket = &mut net.udp[*self];
        match value {
            Value::Group(group) => change_membership(net, *self, name, group),
            _ if name == options::V6_ONLY && socket.local.port() != 0 => Err(Errno::INVAL),
            Value::Int(0) if matches!(name, options::ERRORS | options::ERRORS_V6) => {
                socket.common.set_option(name, value).inspect(|()| socket.refused = None)
            }
            _ => socket.common.set_option(name, value),
        }
        .inspect(|()| self.refresh(net))
    }

    fn state_option(&self, net: &mut Net, name: Name) -> Option<Value> {
        if !matches!(name, (IPPROTO_IP, libc::IP_MTU) | options::MTU_V6) {
            return None;
        }
        let route = route(net, *self, net.udp[*self].remote?).ok()?;
        Some(Value::Int(path(net, *self, &route).link.mtu.into()))
    }

    fn refresh(&self, net: &mut Net) {
        net.udp[*self].publish(&net.wire, Ready::NONE);
    }

    fn close(&self, net: &mut Net, _: Closing) {
        let Some(mut socket) = net.udp.remove(*self) else { return };
        socket.release_port(*self, &mut net.wire);
        for group in socket.groups {
            net.groups.leave(group, socket.common.host);
        }
    }
}

fn bind_if_unbound(net: &mut Net, id: UdpId) -> Result<()> {
    let local = net.udp[id].local;
    if local.port() == 0 { bind(net, id, local) } else { Ok(()) }
}

fn disconnect(net: &mut Net, id: UdpId) {
    let socket = &mut net.udp[id];
    socket.remote = None;
    if !socket.chose_ip {
        socket.local.set_ip(socket.common.family.unbound().ip());
    }
    if !socket.chose_port {
        socket.release_port(id, &mut net.wire);
    }
}

/// Unlike TCP, an IPv6 UDP socket also takes a plain IPv4 address.
fn read_destination(family: Family, address: &Address) -> Result<SocketAddr> {
    match address {
        Address::Inet(address @ SocketAddr::V4(_)) => Ok(*address),
        _ => family.read(address),
    }
}

#[inline(always)]
fn route(net: &Net, id: UdpId, destination: SocketAddr) -> Result<Route> {
    let socket = &net.udp[id];
    let route = net.wire.addresses.route(socket.common.host, socket.scope(), destination)?;
    if route.target == Target::Broadcast && !socket.common.options.is_on(options::BROADCAST) {
        return Err(Errno(libc::EACCES));
    }
    if let Target::Host(to) = route.target {
        net.wire.links.check_route(socket.common.host, to)?;
    }
    Ok(route)
}

/// A packet for many hosts, or for none, takes an ordinary link.
fn path(net: &Net, id: UdpId, route: &Route) -> Path {
    let to = if let Target::Host(host) = route.target { host } else { HostId::SHARED };
    net.wire.path(net.udp[id].common.host, to)
}

fn forbids_fragments(socket: &Common, source: IpAddr) -> bool {
    let name = if source.is_ipv4() { options::MTU_DISCOVERY } else { options::MTU_DISCOVERY_V6 };
    let mode = socket.options.chosen(name).map(u32::cast_signed);
    matches!(mode, Some(libc::IP_PMTUDISC_DO | libc::IP_PMTUDISC_PROBE))
        || source.is_ipv6() && socket.options.is_on(options::DONT_FRAGMENT_V6)
}

fn route_message(net: &Net, id: UdpId, message: &Outgoing) -> Result<Route> {
    let socket = &net.udp[id];
    let destination = match &message.to {
        Some(address) => read_destination(socket.common.family, address)?,
        None => socket.remote.ok_or(Errno(libc::EDESTADDRREQ))?,
    };
    if message.to.is_some() && destination.port() == 0 {
        return Err(Errno::INVAL);
    }
    let mut route = route(net, id, destination)?;
    if let Some(source) = message.source.map(|ip| ip.to_canonical())
        && !source.is_unspecified()
    {
        let is_own = net.wire.addresses.is_own(socket.common.host, source);
        if !is_own || source.is_ipv4() != destination.is_ipv4() {
            return Err(Errno::INVAL);
        }
        route.source = source;
    }
    Ok(route)
}

fn change_membership(net: &mut Net, id: UdpId, name: Name, group: IpAddr) -> Result<()> {
    let socket = &mut net.udp[id];
    if group.is_ipv6() && socket.common.family == Family::V4 {
        return Err(Errno(libc::ENOPROTOOPT));
    }
    let joins = matches!(
        name,
        (IPPROTO_IP, libc::IP_ADD_MEMBERSHIP) | (IPPROTO_IPV6, libc::IPV6_ADD_MEMBERSHIP)
    );
    match (joins, socket.groups.iter().position(|&joined| joined == group)) {
        (true, _) if !group.is_multicast() => return Err(Errno::INVAL),
        (true, Some(_)) => return Err(Errno(libc::EADDRINUSE)),
        (false, None) => return Err(Errno(libc::EADDRNOTAVAIL)),
        (true, None) => {
            socket.groups.push(group);
            net.groups.join(group, socket.common.host);
        }
        (false, Some(at)) => net.groups.leave(socket.groups.remove(at), socket.common.host),
    }
    Ok(())
}
