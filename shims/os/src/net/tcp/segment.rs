//! What the two ends of a connection say to each other.

use std::cell::RefCell;
use std::fmt;
use std::ops::Range;
use std::rc::Weak;

use sim_kernel::{HostId, Time, clock};

use super::TcpId;
use super::inbox::{Inbox, Offer, Report};
use super::losses::Loss;
use crate::net::delay::Delay;
use crate::net::dice::Dice;
use crate::net::marks;
use crate::net::wire::{Body, Packet, Path, Wire};

pub struct Segment {
    pub from: TcpId,
    pub to: TcpId,
    pub content: Content,
}

/// Positions count the bytes of one direction from 0. Its FIN takes the position after the last.
pub enum Content {
    SynAck(Offer),
    /// The third step of the handshake.
    Established,
    Data(Data, Ack),
    Ack(Ack),
    Reset,
    /// Not from the peer but from the wire: these positions did not arrive, or the answer to
    /// something did not.
    Lost(Option<Loss>),
}

/// One or more packets that travel together.
pub struct Data {
    /// If it is empty, this is a probe: it only asks for an acknowledgement.
    pub range: Range<u64>,
    /// The number of the last of them.
    pub packet: u64,
    /// Whether the last position is the FIN.
    pub closes: bool,
    /// Where the bytes are, for a timeline to show.
    pub inbox: Weak<RefCell<Inbox>>,
}

impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let length = self.range.end - self.range.start - u64::from(self.closes);
        match (length, self.closes) {
            (0, false) => return write!(f, "probe"),
            (0, true) => return write!(f, "close"),
            (_, false) => write!(f, "data, {length} B")?,
            (_, true) => write!(f, "data, {length} B, close")?,
        }
        let Some(inbox) = self.inbox.upgrade() else { return Ok(()) };
        let Ok(inbox) = inbox.try_borrow() else { return Ok(()) };
        marks::contents(f, inbox.bytes_from(self.range.start).take(length as usize))
    }
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::SynAck(_) => write!(f, "accept"),
            Self::Established => write!(f, "established"),
            Self::Data(data, _) => data.fmt(f),
            Self::Ack(_) => write!(f, "ack"),
            Self::Reset => write!(f, "reset"),
            Self::Lost(_) => write!(f, "loss"),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Ack {
    pub arrival: Time,
    /// How long it travels.
    pub trip: Delay,
    pub report: Report,
}

impl Ack {
    /// Whether it says all that `other` does.
    #[inline]
    pub fn covers(&self, other: &Self) -> bool {
        let (own, other) = (self.report, other.report);
        own.received >= other.received
            && own.window_end >= other.window_end
            && own.packet >= other.packet
    }
}

/// An acknowledgement that is given to its receiver at once, to take in when it arrives.
#[derive(Clone, Copy)]
pub struct HandedAck {
    pub from: Endpoint,
    pub to: Endpoint,
    pub ack: Ack,
}

impl From<HandedAck> for Packet {
    fn from(HandedAck { from, to, ack }: HandedAck) -> Self {
        from.packet(to, Content::Ack(ack))
    }
}

impl Segment {
    /// Answers a segment that belongs to no connection. It came `from` one host `to` another.
    pub fn reject(&self, wire: &mut Wire, from: HostId, to: HostId) {
        if matches!(self.content, Content::SynAck(_) | Content::Established | Content::Data(..)) {
            self.reset(wire, from, to);
        }
    }

    /// The same, whatever it holds.
    pub fn reset(&self, wire: &mut Wire, from: HostId, to: HostId) {
        let reset = Self { from: self.to, to: self.from, content: Content::Reset };
        wire.send_from_kernel(Packet { from: to, to: from, body: Body::Segment(reset) });
    }
}

/// Tells the end that would retransmit that `packet` is gone. Handshakes always have a timer.
pub fn notice_of_loss(packet: &Packet) -> Option<Packet> {
    let Body::Segment(segment) = &packet.body else { return None };
    let sender = Endpoint { host: packet.from, socket: segment.from };
    let receiver = Endpoint { host: packet.to, socket: segment.to };
    match &segment.content {
        Content::Data(Data { range, packet, .. }, _) => {
            let loss = (!range.is_empty()).then(|| Loss { range: range.clone(), packet: *packet });
            Some(receiver.packet(sender, Content::Lost(loss)))
        }
        Content::Ack(_) | Content::Reset => Some(sender.packet(receiver, Content::Lost(None))),
        Content::SynAck(_) | Content::Established | Content::Lost(_) => None,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Endpoint {
    pub host: HostId,
    pub socket: TcpId,
}

impl Endpoint {
    pub fn packet(self, to: Self, content: Content) -> Packet {
        let segment = Segment { from: self.socket, to: to.socket, content };
        Packet { from: self.host, to: to.host, body: Body::Segment(segment) }
    }
}

/// One end's way to the other.
#[derive(Clone, Copy)]
pub struct Line {
    near: Endpoint,
    pub far: Endpoint,
    dice: Dice,
    /// Jitter does not reorder a connection's segments: the reader could not tell anyway.
    last_arrival: Time,
    /// The far host no longer has the address that this end knows it by.
    pub is_astray: bool,
}

impl Line {
    pub fn new(near: Endpoint, far: Endpoint, dice: Dice) -> Self {
        Self { near, far, dice, last_arrival: Time::ZERO, is_astray: false }
    }

    pub fn accepts(&self, segment: &Segment) -> bool {
        segment.from == self.far.socket
    }

    #[inline(always)]
    pub fn path(&self, wire: &Wire) -> Path {
        let mut path = wire.path(self.near.host, self.far.host);
        path.link.partitioned |= self.is_astray;
        path
    }

    pub fn send(&mut self, content: Content, wire: &mut Wire) {
        let (path, packet) = (self.path(wire), self.near.packet(self.far, content));
        let arrival = self.last_arrival.max(clock::now() + path.delay(&mut self.dice));
        if path.loses(&mut self.dice) {
            wire.lose(&packet);
        } else {
            self.last_arrival = arrival;
            wire.launch(packet, arrival);
        }
    }

    /// Returns when the data will have left, and how long from now it takes to arrive.
    #[inline(always)]
    pub fn send_data(
        &mut self,
        path: &Path,
        data: Data,
        report: Report,
        now: Time,
        wire: &mut Wire,
    ) -> (Time, Delay) {
        let is_lost = path.loses(&mut self.dice);
        let bytes = (data.range.end - data.range.start) as usize;
        let departure = if is_lost { now } else { wire.serialize(path, bytes) };
        let arrival = self.last_arrival.max(departure + path.delay(&mut self.dice));
        let trip = Delay(arrival.as_nanos().saturating_sub(now.as_nanos()));
        let packet = self.near.packet(self.far, Content::Data(data, Ack { arrival, trip, report }));
        if is_lost {
            wire.lose(&packet);
        } else {
            self.last_arrival = arrival;
            wire.launch(packet, arrival);
        }
        (departure, trip)
    }

    /// Has an acknowledgement leave at `departure`.
    #[inline(always)]
    pub fn acknowledge(&mut self, report: Report, departure: Time, wire: &mut Wire) {
        let path = self.path(wire);
        let trip = path.delay(&mut self.dice);
        let ack = Ack { arrival: departure + trip, trip, report };
        let handed = HandedAck { from: self.near, to: self.far, ack };
        if path.loses(&mut self.dice) {
            wire.lose(&handed.into());
        } else if path.link.held {
            wire.launch(handed.into(), ack.arrival);
        } else {
            debug_assert!(wire.ack.is_none(), "a call acknowledges at most once");
            wire.ack = Some(handed);
        }
    }
}
