//! What the two ends of a connection say to each other.

use std::fmt;
use std::ops::Range;

use sim_kernel::{HostId, Time, clock};

use super::TcpId;
use super::inbox::Offer;
use crate::net::dice::Dice;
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
    /// With an empty range, a probe: it only asks for an acknowledgement.
    Data(Range<u64>),
    Ack(Ack),
    Reset,
    /// Not from the peer but from the wire: these positions did not arrive, or the answer to
    /// something did not.
    Lost(Range<u64>),
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::SynAck(_) => write!(f, "accept"),
            Self::Established => write!(f, "established"),
            Self::Data(range) if range.is_empty() => write!(f, "probe"),
            Self::Data(range) => write!(f, "data, length {}", range.end - range.start),
            Self::Ack(_) => write!(f, "ack"),
            Self::Reset => write!(f, "reset"),
            Self::Lost(_) => write!(f, "loss"),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Ack {
    pub arrival: Time,
    /// Every position before this one has been received.
    pub received: u64,
    /// No byte from this position on may be sent yet.
    pub window_end: u64,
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
        if matches!(self.content, Content::SynAck(_) | Content::Established | Content::Data(_)) {
            let reset = Self { from: self.to, to: self.from, content: Content::Reset };
            wire.send_from_kernel(Packet { from: to, to: from, body: Body::Segment(reset) });
        }
    }
}

/// Tells the end that would retransmit that `packet` is gone. Handshakes always have a timer.
pub fn notice_of_loss(packet: &Packet) -> Option<Packet> {
    let Body::Segment(segment) = &packet.body else { return None };
    let sender = Endpoint { host: packet.from, socket: segment.from };
    let receiver = Endpoint { host: packet.to, socket: segment.to };
    match &segment.content {
        Content::Data(range) => Some(receiver.packet(sender, Content::Lost(range.clone()))),
        Content::Ack(_) | Content::Reset => Some(sender.packet(receiver, Content::Lost(0..0))),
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
}

impl Line {
    pub fn new(near: Endpoint, far: Endpoint, dice: Dice) -> Self {
        Self { near, far, dice, last_arrival: Time::ZERO }
    }

    pub fn accepts(&self, segment: &Segment) -> bool {
        segment.from == self.far.socket
    }

    #[inline(always)]
    pub fn path(&self, wire: &Wire) -> Path {
        wire.path(self.near.host, self.far.host)
    }

    pub fn send(&mut self, content: Content, wire: &mut Wire) {
        self.send_along(&self.path(wire), content, wire);
    }

    /// Returns when the segment will have left.
    #[inline(always)]
    pub fn send_along(&mut self, path: &Path, content: Content, wire: &mut Wire) -> Time {
        let bytes = if let Content::Data(range) = &content { range.end - range.start } else { 0 };
        let packet = self.near.packet(self.far, content);
        if path.loses(&mut self.dice) {
            wire.lose(&packet);
            return clock::now();
        }
        let departure = wire.serialize(path, bytes as usize);
        self.last_arrival = self.last_arrival.max(departure + path.delay(&mut self.dice));
        wire.launch(packet, self.last_arrival);
        departure
    }

    #[inline(always)]
    pub fn acknowledge(&mut self, path: &Path, received: u64, window_end: u64, wire: &mut Wire) {
        let ack = Ack { arrival: clock::now() + path.delay(&mut self.dice), received, window_end };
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

/// What Linux's tuning would make of a window on `path`: twice what fits in a round trip.
#[inline]
pub fn tuned_window(path: &Path) -> u64 {
    const GIGABIT: u64 = 125_000_000;
    let rate = path.rate.map_or(GIGABIT, Into::into);
    let round_trip_micros = path.link.latency.0 / 1000 * 2;
    (rate.saturating_mul(round_trip_micros) / 500_000).clamp(128 << 10, 6 << 20)
}
