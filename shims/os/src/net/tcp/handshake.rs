//! Opening a connection, from both sides.

use std::net::SocketAddr;
use std::time::Duration;

use sim_kernel::{HostId, Time, clock};

use super::binding::{self, find_connection, find_listener};
use super::connection::{Connection, user_timeout};
use super::inbox::{Inbox, Offer, SharedInbox};
use super::segment::{Content, Endpoint, Line, Segment};
use super::sender::Sender;
use super::{ConnectCall, State, Tcp, TcpId, update};
use crate::fd::{Errno, Ready, Result};
use crate::net::Net;
use crate::net::interfaces::Target;
use crate::net::options::{self, Options};
use crate::net::ports::Claim;
use crate::net::protocol::Common;
use crate::net::wire::{Body, Packet, Wire};

const FIRST_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(120);
/// `net.ipv4.tcp_synack_retries`.
const SYN_ACK_RETRIES: u32 = 5;

pub struct Syn {
    from: TcpId,
    source: SocketAddr,
    pub destination: SocketAddr,
    offer: Offer,
}

pub struct Handshake {
    role: Role,
    tries: u32,
    began: Time,
    retry_at: Time,
}

enum Role {
    /// Connecting to a host, or to an address that no host has.
    Active(Option<HostId>),
    Passive {
        listener: TcpId,
        connection: Box<Connection>,
    },
}

impl Handshake {
    fn begin(role: Role) -> State {
        let began = clock::now();
        State::Opening(Self { role, tries: 0, began, retry_at: began + FIRST_TIMEOUT })
    }

    pub fn deadline(&self, options: &Options) -> Time {
        self.gives_up_at(options).map_or(self.retry_at, |at| at.min(self.retry_at))
    }

    /// The host that has called, if this end is the one that answers.
    pub fn caller(&self) -> Option<HostId> {
        match &self.role {
            Role::Active(_) => None,
            Role::Passive { connection, .. } => Some(connection.line.far.host),
        }
    }

    /// The peer has left the address that this is with.
    pub fn strand(&mut self) {
        match &mut self.role {
            Role::Active(target) => *target = None,
            Role::Passive { connection, .. } => connection.line.is_astray = true,
        }
    }

    fn gives_up_at(&self, options: &Options) -> Option<Time> {
        let limit = user_timeout(options).filter(|_| matches!(self.role, Role::Active(_)))?;
        Some(self.began + limit.max(FIRST_TIMEOUT))
    }
}

/// Sends the first SYN.
pub fn connect(net: &mut Net, id: TcpId, destination: SocketAddr) -> Result<()> {
    let socket = &net.tcp[id];
    let route = net.wire.addresses.route(socket.common.host, socket.scope(), destination)?;
    let target = match route.target {
        Target::Host(host) => {
            net.wire.links.check_route(socket.common.host, host)?;
            let (from, hops) = (socket.common.host, socket.common.options.hops(destination.ip()));
            if net.wire.links.hops_left(from, host, hops).is_none() {
                net.remarks.out_of_hops(from, host);
                return Err(Errno(libc::EHOSTUNREACH));
            }
            Some(host)
        }
        Target::Broadcast | Target::Multicast => return Err(Errno(libc::ENETUNREACH)),
        Target::Nobody => {
            net.remarks.led_nowhere(&socket.common, route.destination);
            None
        }
    };
    binding::bind_for(net, id, route.source, route.destination)?;
    update(net, id, |socket, wire| {
        socket.common.error = None;
        socket.inbox = Some(SharedInbox::default());
        if socket.binding.local == route.destination {
            // Its own SYN comes back to it, and it ends up talking to itself.
            let offer = socket.offer(socket.common.host, wire);
            let connection = socket.connection_to(socket.endpoint(), offer, wire);
            socket.establish(connection);
        } else {
            socket.state = Handshake::begin(Role::Active(target));
            socket.send_handshake(wire);
        }
    });
    Ok(())
}

pub fn syn_arrived(net: &mut Net, from: HostId, host: HostId, syn: Syn) {
    let client = Endpoint { host: from, socket: syn.from };
    if let Some(twin) = find_connection(net, host, syn.destination, syn.source)
        && update(net, twin, |twin, wire| twin.absorb_syn(client, wire))
    {
        return;
    }
    let Some(listener) = find_listener(net, host, syn.destination) else {
        let port = syn.destination.port();
        let mut bound = net.wire.machine(host).tcp_ports.with(Claim { port, remote_port: 0 });
        if from != host && bound.any(|id| net.tcp[id].binding.local.ip().is_loopback()) {
            net.remarks.only_on_loopback(host, port);
        }
        drop(bound);
        if syn.destination.ip().is_loopback() {
            net.remarks.refused_on_loopback(host, syn.destination);
        }
        let nobody = Endpoint { host, socket: TcpId::MAX };
        return net.wire.send_from_kernel(nobody.packet(client, Content::Reset));
    };
    if has_room(net, listener) == Some(true) {
        answer(net, listener, client, syn);
    }
}

/// Makes the socket that `accept` will return, and sends its SYN-ACK.
fn answer(net: &mut Net, listener: TcpId, client: Endpoint, syn: Syn) {
    let parent = &mut net.tcp[listener];
    let Common { host, family, kind, shut_read, shut_write, .. } = parent.common;
    let options = parent.common.options.clone();
    let common = Common { options, shut_read, shut_write, ..Common::detached(host, family, kind) };
    let dice = parent.dice.split();
    let id = net.tcp.insert_with(|id| Tcp::new(id, common, dice));
    let socket = &mut net.tcp[id];
    socket.remote = Some(syn.source);
    socket.connect_call = ConnectCall::Succeeded;
    socket.inbox = Some(SharedInbox::default());
    update(net, id, |socket, wire| {
        socket.claim_port(syn.destination, wire);
        let connection = socket.connection_to(client, syn.offer, wire);
        socket.state = Handshake::begin(Role::Passive { listener, connection });
        socket.send_handshake(wire);
    });
}

/// A segment for a socket that is still opening.
pub fn segment_arrived(net: &mut Net, from: HostId, host: HostId, segment: Segment) {
    let id = segment.to;
    let State::Opening(handshake) = &net.tcp[id].state else { return };
    let deferral = net.tcp[id].common.options.tcp(options::DEFER_ACCEPT);
    let is_deferred = clock::now() < handshake.began + Duration::from_secs(deferral.into())
        && handshake.tries < SYN_ACK_RETRIES;
    match (&handshake.role, &segment.content) {
        (_, Content::Reset) => {
            update(net, id, |socket, wire| socket.end(Some(Errno(libc::ECONNREFUSED)), wire));
        }
        (Role::Active(_), _) => {
            let Content::SynAck(offer) = segment.content else { return };
            update(net, id, |socket, wire| {
                let server = Endpoint { host: from, socket: segment.from };
                let mut connection = socket.connection_to(server, offer, wire);
                connection.line.send(Content::Established, wire);
                socket.state = State::Open(connection);
            });
        }
        (Role::Passive { .. }, Content::Established) if is_deferred => {}
        (&Role::Passive { listener, .. }, Content::Established | Content::Data(..)) => {
            complete(net, listener, from, host, segment);
        }
        (Role::Passive { .. }, _) => {}
    }
}

/// The client has spoken: queues the connection for `accept`, if the listener can take it.
fn complete(net: &mut Net, listener: TcpId, from: HostId, host: HostId, segment: Segment) {
    let id = segment.to;
    match has_room(net, listener) {
        None => {
            segment.reject(&mut net.wire, from, host);
            update(net, id, |socket, wire| socket.end(None, wire));
        }
        Some(false) => net.wire.lose(&Packet { from, to: host, body: Body::Segment(segment) }),
        Some(true) => {
            update(net, id, |socket, wire| {
                if let State::Opening(Handshake {
                    role: Role::Passive { connection, .. }, ..
                }) = std::mem::replace(&mut socket.state, State::Closed)
                {
                    socket.establish(connection);
                }
                socket.is_queued = true;
                socket.hear(segment.content, wire);
            });
            update(net, listener, |socket, _| {
                if let State::Listening(listener) = &mut socket.state {
                    listener.queue.push_back(id);
                }
                socket.renewed |= Ready::IN;
            });
        }
    }
}

/// `None` if `listener` no longer listens.
fn has_room(net: &Net, listener: TcpId) -> Option<bool> {
    match &net.tcp.get(listener)?.state {
        State::Listening(listener) => Some(!listener.is_full()),
        _ => None,
    }
}

impl Tcp {
    fn connection_to(&mut self, peer: Endpoint, offer: Offer, wire: &Wire) -> Box<Connection> {
        let line = Line::new(self.endpoint(), peer, self.dice.split());
        let (there, back) = (line.path(wire), wire.path(peer.host, self.common.host));
        let (size, options) = (self.largest_segment(peer.host, wire), &self.common.options);
        let round_trip = there.link.latency + back.link.latency;
        Connection::new(line, Sender::new(offer, size, round_trip, options))
    }

    /// What one packet to `peer` holds beside its headers, which have the timestamp option.
    fn largest_segment(&self, peer: HostId, wire: &Wire) -> u64 {
        const HEADER: u64 = 20;
        const TIMESTAMPS: u64 = 12;
        let room = wire.path(self.common.host, peer).room(self.binding.local.ip()) as u64 - HEADER;
        let chosen = self.common.options.chosen(options::MAX_SEGMENT);
        chosen.map_or(room, |chosen| room.min(chosen.into())) - TIMESTAMPS
    }

    fn offer(&self, peer: HostId, wire: &Wire) -> Offer {
        let inbox = self.inbox.as_ref().expect("it was made before the handshake");
        inbox.borrow_mut().window.configure(&self.common.options);
        Inbox::offer(inbox, self.largest_segment(peer, wire))
    }

    /// Leaves SYN_RECEIVED, where a shutdown from before takes effect.
    fn establish(&mut self, connection: Box<Connection>) {
        self.state = State::Open(connection);
        if self.common.shut_write {
            self.finish();
        }
    }

    /// A SYN has come for this socket's pair of addresses. Returns whether that settles it: if
    /// not, the client has forgotten this connection and wants a new one.
    fn absorb_syn(&mut self, client: Endpoint, wire: &mut Wire) -> bool {
        match &self.state {
            State::Opening(Handshake { role: Role::Passive { connection, .. }, .. })
                if connection.line.far == client =>
            {
                self.send_handshake(wire);
                return true;
            }
            State::Open(connection) if connection.line.far == client => return true,
            State::Open(_) => self.end(Some(Errno(libc::ECONNRESET)), wire),
            State::Opening(Handshake { role: Role::Active(_), .. }) => {}
            _ => self.end(None, wire),
        }
        false
    }

    fn send_handshake(&mut self, wire: &mut Wire) {
        let (State::Opening(handshake), Some(destination)) = (&self.state, self.remote) else {
            return;
        };
        let to = match &handshake.role {
            Role::Active(None) => return,
            Role::Active(Some(to)) => *to,
            Role::Passive { connection, .. } => connection.line.far.host,
        };
        let offer = self.offer(to, wire);
        if let State::Opening(Handshake { role: Role::Passive { connection, .. }, .. }) =
            &mut self.state
        {
            return connection.line.send(Content::SynAck(offer), wire);
        }
        let syn = Syn { from: self.id, source: self.binding.local, destination, offer };
        let packet = Packet { from: self.common.host, to, body: Body::Syn(Box::new(syn)) };
        wire.send(packet, &mut self.dice);
    }

    /// Waits 1 s, then twice as long each time. Six retries come to 127 s.
    pub(super) fn retry_handshake(&mut self, wire: &mut Wire) {
        let State::Opening(handshake) = &mut self.state else { return };
        let options = &self.common.options;
        let retries = match handshake.role {
            Role::Active(_) => options.tcp(options::SYN_COUNT),
            Role::Passive { .. } => SYN_ACK_RETRIES,
        };
        let is_late = handshake.gives_up_at(options).is_some_and(|at| at <= clock::now());
        if is_late || handshake.tries >= retries {
            return self.end(Some(Errno(libc::ETIMEDOUT)), wire);
        }
        handshake.tries += 1;
        let timeout = FIRST_TIMEOUT * (1 << handshake.tries.min(7));
        handshake.retry_at = clock::now() + timeout.min(LONGEST_TIMEOUT);
        self.send_handshake(wire);
    }
}
