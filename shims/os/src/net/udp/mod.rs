//! UDP.

mod calls;
mod delivery;
mod queue;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use sim_kernel::HostId;
use sim_kernel::slab::Key;

pub use delivery::{arrived, refused};
pub use queue::{Datagram, Payloads};

use self::queue::Queue;
use super::Net;
use super::address::Scope;
use super::dice::Dice;
use super::options;
use super::ports::{Claim, Ports};
use super::protocol::Common;
use super::wire::Wire;
use crate::fd::{Errno, Ready, Result};

pub type UdpId = Key<Udp>;

pub struct Udp {
    common: Common,
    /// The port is 0 until the socket is bound.
    local: SocketAddr,
    /// What `bind` named outlasts a connection.
    chose_ip: bool,
    chose_port: bool,
    remote: Option<SocketAddr>,
    queue: Queue,
    /// What others have refused of its own, under `IP_RECVERR`.
    refused: Option<Box<Queue>>,
    /// What its datagrams that wait for a slow link count against the send buffer.
    unsent: usize,
    groups: Vec<IpAddr>,
    dice: Dice,
}

/// How many sockets of each host have joined each multicast group.
#[derive(Default)]
pub struct Memberships(BTreeMap<IpAddr, BTreeMap<HostId, u32>>);

impl Memberships {
    fn join(&mut self, group: IpAddr, host: HostId) {
        *self.0.entry(group).or_default().entry(host).or_default() += 1;
    }

    fn leave(&mut self, group: IpAddr, host: HostId) {
        let Some(hosts) = self.0.get_mut(&group) else { return };
        if let Some(count) = hosts.remove(&host).filter(|&count| count > 1) {
            hosts.insert(host, count - 1);
        }
        if hosts.is_empty() {
            self.0.remove(&group);
        }
    }

    fn hosts(&self, group: IpAddr) -> impl Iterator<Item = HostId> {
        self.0.get(&group).into_iter().flat_map(|hosts| hosts.keys().copied())
    }

    fn has(&self, group: IpAddr, host: HostId) -> bool {
        self.0.get(&group).is_some_and(|hosts| hosts.contains_key(&host))
    }
}

pub fn open(net: &mut Net, common: Common) -> UdpId {
    let dice = net.wire.machine(common.host).dice.split();
    net.udp.insert(Udp {
        local: common.family.unbound(),
        common,
        chose_ip: false,
        chose_port: false,
        remote: None,
        queue: Queue::default(),
        refused: None,
        unsent: 0,
        groups: Vec::new(),
        dice,
    })
}

pub fn is_bound(net: &mut Net, host: HostId, port: u16) -> bool {
    net.wire.machine(host).udp_ports.on(port).next().is_some()
}

/// Takes the port of `local`, or a free one if that is 0.
fn bind(net: &mut Net, id: UdpId, mut local: SocketAddr) -> Result<()> {
    let socket = &net.udp[id];
    let (host, scope) = (socket.common.host, socket.common.scope(local.ip()));
    let machine = net.wire.machine(host);
    let excludes = |other: &Udp| {
        let both = |name| other.common.options.is_on(name) && socket.common.options.is_on(name);
        other.scope().overlaps(scope) && !both(options::REUSE_ADDRESS) && !both(options::REUSE_PORT)
    };
    let in_use = Errno(libc::EADDRINUSE);
    if local.port() == 0 {
        let is_free = |ports: &Ports<Udp>, port| ports.on(port).next().is_none();
        local.set_port(machine.udp_ports.ephemeral(&mut machine.dice, is_free).ok_or(in_use)?);
    } else if machine.udp_ports.on(local.port()).any(|other| excludes(&net.udp[other])) {
        return Err(in_use);
    }
    machine.udp_ports.claim(Claim { port: local.port(), remote_port: 0 }, id);
    net.udp[id].local = local;
    net.waiters.bound(host, local.port());
    Ok(())
}

impl Udp {
    fn scope(&self) -> Scope {
        self.common.scope(self.local.ip())
    }

    fn release_port(&mut self, id: UdpId, wire: &mut Wire) {
        let claim = Claim { port: self.local.port(), remote_port: 0 };
        wire.machine(self.common.host).udp_ports.release(claim, id);
        self.local.set_port(0);
    }

    /// Whether a `part` of the send buffer is taken: 1 for all of it, 2 for half.
    #[inline(always)]
    fn has_filled(&self, part: usize) -> bool {
        self.unsent > 0 && part * self.unsent >= self.common.options.buffer(options::SEND_BUFFER)
    }

    #[inline(always)]
    fn publish(&self, wire: &Wire, renewed: Ready) {
        let room = Ready::OUT.when(!self.has_filled(2));
        let level = self.common.level() | room | Ready::IN.when(!self.queue.is_empty());
        self.common.publish(wire, level | Ready::ERR.when(self.refused.is_some()), renewed);
    }
}
