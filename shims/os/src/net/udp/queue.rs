//! Datagrams, and the queue in which they wait to be read.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use sim_kernel::{Time, clock};

use super::UdpId;
use crate::net::buffers::{Sink, Source};
use crate::net::protocol::{Arrival, Received};

/// How long a network card gathers packets before it hands them over together.
const BATCH: Duration = Duration::from_micros(200);
/// `UDP_GRO_CNT_MAX`.
const MOST_MERGED: usize = 64;
const LARGEST_MERGED: usize = 65_507;

#[derive(Clone)]
pub struct Datagram {
    pub sender: UdpId,
    pub source: SocketAddr,
    pub destination: SocketAddr,
    pub traffic_class: u8,
    /// Its time to live.
    pub hops: u8,
    /// The packets that it travelled in.
    pub fragments: u8,
    /// Whether it is handed over with the one before: it is a later part of one send, or has come
    /// through a network card.
    pub is_batched: bool,
    pub payload: Vec<u8>,
}

impl Datagram {
    /// Linux counts its own bookkeeping against the receive buffer, so that 256 small datagrams
    /// fill the default one.
    fn weight(&self) -> usize {
        self.payload.len().max(64) + 768 * usize::from(self.fragments)
    }

    /// What Linux allots to its packets when it sends them, and counts against the send buffer.
    pub(super) fn memory(&self) -> usize {
        let fragments = usize::from(self.fragments);
        let block = self.payload.len() / fragments + 380;
        fragments * (256 + if block <= 576 { 576 } else { block.next_power_of_two() })
    }
}

struct Queued {
    datagram: Datagram,
    time: Time,
    /// The size of the first of those that have been merged in it.
    segment_size: u16,
}

impl Queued {
    /// `UDP_GRO` merges a flow's packets of one size, of which the last may be shorter.
    fn can_take(&self, next: &Datagram) -> bool {
        let flow = |it: &Datagram| (it.source, it.destination, it.traffic_class, it.hops);
        let (size, held) = (usize::from(self.segment_size), self.datagram.payload.len());
        next.is_batched
            && clock::now() <= self.time + BATCH
            && flow(&self.datagram) == flow(next)
            && (self.datagram.fragments, next.fragments) == (1, 1)
            && (1..=size).contains(&next.payload.len())
            && held.is_multiple_of(size)
            && held + next.payload.len() <= LARGEST_MERGED.min(MOST_MERGED * size)
    }
}

#[derive(Default)]
pub struct Queue {
    waiting: VecDeque<Queued>,
    /// What they count against the receive buffer.
    weight: usize,
}

impl Queue {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// The size of what is read next.
    pub fn next_size(&self) -> usize {
        self.waiting.front().map_or(0, |first| first.datagram.payload.len())
    }

    /// Returns whether there was room.
    #[inline]
    pub fn push(&mut self, datagram: Datagram, capacity: usize, merges: bool) -> bool {
        if !self.is_empty() && self.weight + datagram.weight() > capacity {
            return false;
        }
        if merges
            && let Some(last) = self.waiting.back_mut().filter(|last| last.can_take(&datagram))
        {
            self.weight -= last.datagram.weight();
            last.datagram.payload.extend(datagram.payload);
            self.weight += last.datagram.weight();
            return true;
        }
        // A socket that keeps up never holds more than one, and there may be very many of them.
        if self.waiting.capacity() == 0 {
            self.waiting.reserve_exact(1);
        }
        self.weight += datagram.weight();
        let segment_size = datagram.payload.len() as u16;
        self.waiting.push_back(Queued { datagram, time: clock::now(), segment_size });
        true
    }

    /// Copies the first out, and gives its source and its destination too.
    #[inline]
    pub fn peek(&self, into: &mut Sink<'_, '_>) -> Option<(Received, [SocketAddr; 2])> {
        let &Queued { ref datagram, time, segment_size } = self.waiting.front()?;
        let &Datagram { source, destination, traffic_class, hops, .. } = datagram;
        let size = datagram.payload.len();
        let segment_size = (size > segment_size.into()).then_some(segment_size);
        let arrival =
            Arrival { destination: destination.ip(), time, traffic_class, hops, segment_size };
        let copied = into.put(&datagram.payload);
        let received = Received { size, arrival: Some(arrival), ..Received::bytes(copied) };
        Some((received, [source, destination]))
    }

    #[inline]
    pub fn pop(&mut self, payloads: &mut Payloads) {
        if let Some(Queued { datagram, .. }) = self.waiting.pop_front() {
            self.weight -= datagram.weight();
            payloads.keep(datagram.payload);
        }
    }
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
    fn keep(&mut self, mut payload: Vec<u8>) {
        if payload.capacity() <= Self::LARGEST_KEPT && self.0.len() < Self::MOST_KEPT {
            payload.clear();
            self.0.push(payload);
        }
    }
}
