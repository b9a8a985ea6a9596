//! Which TCP sockets may share a port.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use sim_kernel::{HostId, clock};

use super::{State, Tcp, TcpId, update};
use crate::fd::{Errno, Result};
use crate::net::Net;
use crate::net::address::{Family, Scope};
use crate::net::options;
use crate::net::ports::{Claim, Ports};
use crate::net::wire::Wire;

pub struct Binding {
    /// What `getsockname` shows, even after the port has been given back.
    pub local: SocketAddr,
    pub claim: Option<Claim>,
    /// What `bind` named outlasts a connection.
    pub chose_ip: bool,
    pub chose_port: bool,
    /// Only ports that `connect` picked are shared, by connections to different places.
    by_connect: bool,
}

impl Binding {
    pub fn none(family: Family) -> Self {
        let local = family.unbound();
        Self { local, claim: None, chose_ip: false, chose_port: false, by_connect: false }
    }
}

impl Tcp {
    pub(super) fn scope(&self) -> Scope {
        self.common.scope(self.binding.local.ip())
    }

    pub(super) fn claim_port(&mut self, local: SocketAddr, wire: &mut Wire) {
        self.release_port(wire);
        let remote_port = self.remote.map_or(0, |remote| remote.port());
        let claim = Claim { port: local.port(), remote_port };
        wire.machine(self.common.host).tcp_ports.claim(claim, self.id);
        (self.binding.local, self.binding.claim) = (local, Some(claim));
    }

    pub(super) fn release_port(&mut self, wire: &mut Wire) {
        if let Some(claim) = self.binding.claim.take() {
            wire.machine(self.common.host).tcp_ports.release(claim, self.id);
        }
    }

    /// Whether `newcomer` is kept from binding this socket's port within `scope`.
    fn excludes(&self, newcomer: &Self, scope: Scope) -> bool {
        let both = |name| self.common.options.is_on(name) && newcomer.common.options.is_on(name);
        let may_share = both(options::REUSE_PORT)
            || both(options::REUSE_ADDRESS) && !matches!(self.state, State::Listening(_));
        self.id != newcomer.id && self.scope().overlaps(scope) && !may_share
    }

    fn joins(&self, local: SocketAddr, remote: SocketAddr) -> bool {
        self.binding.local == local
            && self.remote == Some(remote)
            && !matches!(self.state, State::Closed)
    }

    /// Linux's default `tcp_tw_reuse` allows this on loopback only.
    fn yields_to_connect(&self) -> bool {
        matches!(self.state, State::TimeWait { since, .. }
            if self.binding.local.ip().is_loopback()
                && clock::now() - since >= Duration::from_secs(1))
    }
}

/// Takes the port of `local`, or a free one if that is 0.
pub fn bind(net: &mut Net, id: TcpId, mut local: SocketAddr) -> Result<()> {
    let socket = &net.tcp[id];
    let scope = socket.common.scope(local.ip());
    let machine = net.wire.machine(socket.common.host);
    let in_use = Errno(libc::EADDRINUSE);
    if local.port() == 0 {
        let is_free = |ports: &Ports<Tcp>, port| ports.on(port).next().is_none();
        local.set_port(machine.tcp_ports.ephemeral(&mut machine.dice, is_free).ok_or(in_use)?);
    } else if machine.tcp_ports.on(local.port()).any(|other| net.tcp[other].excludes(socket, scope))
    {
        return Err(in_use);
    }
    let socket = &mut net.tcp[id];
    socket.binding.by_connect = false;
    socket.claim_port(local, &mut net.wire);
    Ok(())
}

/// Gives a socket that is about to connect a local address that no connection to `remote` has.
pub fn bind_for(net: &mut Net, id: TcpId, source: IpAddr, remote: SocketAddr) -> Result<()> {
    let socket = &net.tcp[id];
    let (host, bound) = (socket.common.host, socket.binding.claim.map(|claim| claim.port));
    let machine = net.wire.machine(host);
    let can_share = |other: &Tcp, port| {
        other.binding.by_connect
            && (!other.joins((source, port).into(), remote) || other.yields_to_connect())
    };
    let is_usable = |ports: &Ports<Tcp>, port| {
        remote != (source, port).into() && ports.on(port).all(|id| can_share(&net.tcp[id], port))
    };
    let unavailable = Errno(libc::EADDRNOTAVAIL);
    let port = bound.or_else(|| machine.tcp_ports.ephemeral(&mut machine.dice, is_usable));
    let local = SocketAddr::new(source, port.ok_or(unavailable)?);
    if let Some(twin) = find_connection(net, host, local, remote) {
        if !matches!(net.tcp[twin].state, State::TimeWait { .. }) {
            return Err(unavailable);
        }
        update(net, twin, |twin, wire| twin.end(None, wire));
    }
    let socket = &mut net.tcp[id];
    socket.remote = Some(remote);
    socket.binding.by_connect = bound.is_none();
    socket.claim_port(local, &mut net.wire);
    Ok(())
}

pub fn find_connection(
    net: &mut Net,
    host: HostId,
    local: SocketAddr,
    remote: SocketAddr,
) -> Option<TcpId> {
    let claim = Claim { port: local.port(), remote_port: remote.port() };
    net.wire.machine(host).tcp_ports.with(claim).find(|&id| net.tcp[id].joins(local, remote))
}

/// The listener for `local`. With `SO_REUSEPORT` there may be several, and the seed picks.
pub fn find_listener(net: &mut Net, host: HostId, local: SocketAddr) -> Option<TcpId> {
    let machine = net.wire.machine(host);
    let on_port = machine.tcp_ports.with(Claim { port: local.port(), remote_port: 0 });
    let listeners = on_port.map(|id| &net.tcp[id]).filter(|socket| {
        matches!(socket.state, State::Listening(_)) && socket.scope().covers(local.ip())
    });
    let rank = listeners.clone().map(|socket| socket.scope().rank()).max()?;
    let mut best = listeners.filter(|socket| socket.scope().rank() == rank);
    let pick = machine.dice.below(best.clone().count() as u64);
    best.nth(pick as usize).map(|socket| socket.id)
}
