//! TCP, as far as a program can observe it.
//!
//! The two ends talk only through packets, so each fault has the effect it would have. Three
//! short cuts keep a healthy stream at one event a write:
//!
//! - Bytes are copied once, straight into the receiver's inbox. A segment names a range of them,
//!   and its arrival makes that range readable.
//! - An acknowledgement is handed to the sender at once, stamped with its time of arrival. It
//!   becomes an event only if the sender is waiting for it. That goes for a delayed one too.
//! - The retransmission timer runs only once the wire has reported a loss, with few exceptions.

mod binding;
mod calls;
mod congestion;
mod connection;
mod delayed_ack;
mod faults;
mod handshake;
mod inbox;
mod info;
mod losses;
mod outbox;
mod segment;
mod sender;
mod timer;
mod window;

use std::collections::VecDeque;
use std::net::{Shutdown, SocketAddr};
use std::time::Duration;

use sim_kernel::event::{self, EventId};
use sim_kernel::slab::Key;
use sim_kernel::{HostId, Time, clock};

pub use calls::{begin_linger, is_flushed, receive, send};
pub use faults::{reset_connections, strand};
pub use handshake::{Syn, syn_arrived};
pub use segment::{HandedAck, Segment, notice_of_loss};

use super::dice::Dice;
use super::ports::Claim;
use super::protocol::Common;
use super::wire::Wire;
use super::{Net, visit};
use crate::fd::{Errno, Ready};
use binding::Binding;
use connection::Connection;
use handshake::Handshake;
use inbox::SharedInbox;
use segment::{Content, Endpoint, Line};

/// How long TIME_WAIT lasts, and how long an orphan waits for its peer's FIN.
const LINGERING: Duration = Duration::from_secs(60);

pub type TcpId = Key<Tcp>;

pub struct Tcp {
    id: TcpId,
    common: Common,
    state: State,
    binding: Binding,
    remote: Option<SocketAddr>,
    connect_call: ConnectCall,
    /// What was received can still be read after the connection has ended.
    inbox: Option<SharedInbox>,
    /// Whether a listener holds it for `accept`.
    is_queued: bool,
    dice: Dice,
    alarm: Option<(Time, EventId)>,
    /// Events to announce again at the end of this update.
    renewed: Ready,
}

enum State {
    Closed,
    Listening(Listener),
    /// SYN_SENT or SYN_RECEIVED.
    Opening(Handshake),
    /// ESTABLISHED, and the states from there to the last FIN and its acknowledgement.
    Open(Box<Connection>),
    TimeWait {
        line: Line,
        since: Time,
    },
}

struct Listener {
    backlog: usize,
    queue: VecDeque<TcpId>,
}

impl Listener {
    /// Linux lets one more wait than it was asked to.
    fn is_full(&self) -> bool {
        self.queue.len() > self.backlog
    }
}

/// How far `connect` has told its caller that it got.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ConnectCall {
    NotMade,
    InProgress,
    Succeeded,
    /// It failed, and the socket was shut down before `connect` could say so.
    Abandoned,
}

pub fn open(net: &mut Net, common: Common) -> TcpId {
    let dice = net.wire.machine(common.host).dice.split();
    net.tcp.insert_with(|id| Tcp::new(id, common, dice))
}

pub fn is_listening(net: &mut Net, host: HostId, port: u16) -> bool {
    let mut sockets = net.wire.machine(host).tcp_ports.with(Claim { port, remote_port: 0 });
    sockets.any(|id| matches!(net.tcp[id].state, State::Listening(_)))
}

/// Drops, without a word to anyone, the sockets of `host` that no descriptor refers to.
pub fn forget_host(net: &mut Net, host: HostId) {
    for id in net.wire.machine(host).tcp_ports.all().collect::<Vec<_>>() {
        if net.tcp[id].common.readiness.is_none() {
            remove(net, id);
        } else {
            // Its last descriptor has gone, but the power went while `close` was lingering.
            update(net, id, |socket, wire| {
                socket.end(None, wire);
                socket.release_port(wire);
            });
        }
    }
}

pub fn segment_arrived(net: &mut Net, from: HostId, to: HostId, segment: Segment) {
    let Some(socket) = net.tcp.get_mut(segment.to) else {
        return match segment.content {
            Content::Ack(_) => segment.reset(&mut net.wire, from, to),
            _ => segment.reject(&mut net.wire, from, to),
        };
    };
    match &mut socket.state {
        State::Opening(_) => handshake::segment_arrived(net, from, to, segment),
        State::Open(connection) if connection.line.accepts(&segment) => {
            update(net, segment.to, |socket, wire| socket.hear(segment.content, wire));
        }
        State::TimeWait { line, .. } if line.accepts(&segment) => {
            update(net, segment.to, |socket, wire| socket.hear_in_time_wait(segment.content, wire));
        }
        _ => segment.reject(&mut net.wire, from, to),
    }
}

/// The one way to change a socket: brings it up to the present, runs `f`, and acts on the result.
#[inline(always)]
fn update<R>(net: &mut Net, id: TcpId, f: impl FnOnce(&mut Tcp, &mut Wire) -> R) -> R {
    let (socket, wire) = (&mut net.tcp[id], &mut net.wire);
    socket.absorb_acknowledgements();
    let result = f(socket, wire);
    socket.settle(wire);
    if matches!(socket.state, State::Closed) && socket.is_orphan() {
        remove(net, id);
    }
    if net.wire.ack.is_some() {
        hand_ack(net);
    }
    result
}

/// An acknowledgement that nothing waits for is only filed.
fn hand_ack(net: &mut Net) {
    let Some(handed) = net.wire.ack.take() else { return };
    match net.tcp.get_mut(handed.to.socket).map(|socket| &mut socket.state) {
        Some(State::Open(open)) if open.line.far == handed.from && !open.awaits_acks() => {
            open.sender.expect(handed.ack);
        }
        Some(_) => net.wire.hand_over(handed.into()),
        // It draws a reset. Linux announces no more room once it has the peer's FIN, though.
        None => {
            if net.tcp.get(handed.from.socket).is_some_and(|from| !from.has_peers_fin()) {
                let arrival = handed.ack.arrival;
                net.wire.launch(handed.into(), arrival);
            }
        }
    }
}

#[inline(always)]
fn earlier(one: Option<Time>, other: Option<Time>) -> Option<Time> {
    one.zip(other).map(|(one, other)| one.min(other)).or(one).or(other)
}

fn remove(net: &mut Net, id: TcpId) {
    let Some(mut socket) = net.tcp.remove(id) else { return };
    socket.release_port(&mut net.wire);
    if let Some((_, alarm)) = socket.alarm {
        event::cancel(alarm);
    }
}

impl Tcp {
    fn new(id: TcpId, common: Common, dice: Dice) -> Self {
        Self {
            id,
            binding: Binding::none(common.family),
            common,
            state: State::Closed,
            remote: None,
            connect_call: ConnectCall::NotMade,
            inbox: None,
            is_queued: false,
            dice,
            alarm: None,
            renewed: Ready::NONE,
        }
    }

    /// Acts on a change: sends, tells the watchers, and sets the alarm.
    fn settle(&mut self, wire: &mut Wire) {
        self.advance(wire);
        let renewed = std::mem::take(&mut self.renewed);
        self.common.publish(wire, self.level(), renewed);
        self.set_alarm();
    }

    fn endpoint(&self) -> Endpoint {
        Endpoint { host: self.common.host, socket: self.id }
    }

    /// Whether no program will ever see it again.
    fn is_orphan(&self) -> bool {
        self.common.readiness.is_none() && !self.is_queued
    }

    #[inline(always)]
    fn readable(&self) -> usize {
        self.inbox.as_ref().map_or(0, |inbox| inbox.borrow().readable())
    }

    #[inline(always)]
    fn level(&self) -> Ready {
        let state = match &self.state {
            State::Listening(listener) => return Ready::IN.when(!listener.queue.is_empty()),
            State::Opening(_) => Ready::NONE,
            State::Open(open) => {
                Ready::OUT.when(self.common.shut_write || open.sender.outbox.has_room())
            }
            State::Closed | State::TimeWait { .. } => Ready::OUT | Ready::HUP,
        };
        self.common.level().union(state).union(Ready::IN.when(self.readable() > 0))
    }

    /// Ends the connection here, telling the peer nothing.
    fn end(&mut self, error: Option<Errno>, wire: &mut Wire) {
        self.state = State::Closed;
        self.common.error = error.or(self.common.error);
        self.common.shut(Shutdown::Both);
        self.renewed |= Ready::IN | Ready::OUT;
        if !self.binding.chose_port {
            self.release_port(wire);
        }
    }

    /// Ends the connection, and resets the peer.
    fn abort(&mut self, error: Option<Errno>, wire: &mut Wire) {
        if let State::Open(connection) = &mut self.state {
            connection.line.send(Content::Reset, wire);
        }
        self.end(error, wire);
    }

    fn deadline(&self) -> Option<Time> {
        match &self.state {
            State::Closed | State::Listening(_) => None,
            State::Opening(handshake) => Some(handshake.deadline(&self.common.options)),
            State::Open(connection) => connection.deadline(&self.common.options),
            State::TimeWait { since, .. } => Some(*since + LINGERING),
        }
    }

    #[inline]
    fn set_alarm(&mut self) {
        let is_calm =
            matches!(&self.state, State::Open(open) if open.is_calm(&self.common.options));
        if !is_calm || self.alarm.is_some() {
            self.move_alarm();
        }
    }

    /// An alarm that turns out to be early is left to ring: that is cheaper than moving it.
    #[inline(never)]
    fn move_alarm(&mut self) {
        let deadline = self.deadline();
        if let Some((at, alarm)) = self.alarm {
            if deadline.is_some_and(|deadline| at <= deadline) {
                return;
            }
            event::cancel(alarm);
        }
        let id = self.id;
        self.alarm = deadline.map(|deadline| {
            let at = deadline.max(clock::now());
            (at, event::schedule_at(at, move || visit(|net| update(net, id, Self::ring))))
        });
    }

    fn ring(&mut self, wire: &mut Wire) {
        self.alarm = None;
        if self.deadline().is_none_or(|deadline| deadline > clock::now()) {
            return;
        }
        match self.state {
            State::Opening(_) => self.retry_handshake(wire),
            State::Open(_) => self.run_timers(wire),
            State::TimeWait { .. } => self.end(None, wire),
            State::Closed | State::Listening(_) => {}
        }
    }
}
