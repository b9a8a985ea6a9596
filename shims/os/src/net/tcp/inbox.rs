//! The receiving half of a connection.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::rc::{Rc, Weak};

use super::window::Window;
use crate::net::buffers::{Sink, Source};
use crate::net::dice::Dice;

pub type SharedInbox = Rc<RefCell<Inbox>>;

/// What each end tells the other in the handshake.
pub struct Offer {
    pub inbox: Weak<RefCell<Inbox>>,
    pub window_end: u64,
    pub largest_segment: u64,
}

/// What a receiver tells its sender.
#[derive(Clone, Copy)]
pub struct Report {
    /// Every position before this one has been received.
    pub received: u64,
    /// No byte from this position on may be sent yet.
    pub window_end: u64,
    /// The highest number of a packet that has arrived.
    pub packet: u64,
}

/// Holds every byte that the peer has written and this end has not read, arrived or not.
///
/// `read <= received`, and the bytes between the two are the ones that can be read.
#[derive(Default)]
pub struct Inbox {
    bytes: VecDeque<u8>,
    read: u64,
    received: u64,
    /// Ranges that arrived after a gap, as start and end.
    early: BTreeMap<u64, u64>,
    /// The position of the FIN, once the peer has one to send.
    fin: Option<u64>,
    /// The highest number of a packet that has arrived.
    packet: u64,
    pub window: Window,
    advertised_end: u64,
    /// A peek or `FIONREAD` has shown the bytes up to here, so a read must not stop short of them.
    promised: u64,
    reads: u32,
    is_discarded: bool,
}

impl Inbox {
    pub fn offer(shared: &SharedInbox, largest_segment: u64) -> Offer {
        let mut inbox = shared.borrow_mut();
        // The window of a SYN has 16 bits.
        inbox.advertised_end = inbox.window.size().min(u16::MAX.into());
        Offer { inbox: Rc::downgrade(shared), window_end: inbox.advertised_end, largest_segment }
    }

    /// For the peer: takes what it writes.
    #[inline]
    pub fn append(&mut self, data: Source<'_>) {
        if !self.is_discarded {
            data.for_each(|piece| self.bytes.extend(piece));
        }
    }

    /// The bytes from `position` on, unless that one has been read.
    pub fn bytes_from(&self, position: u64) -> impl Iterator<Item = u8> {
        let skipped = position.checked_sub(self.read).map_or(usize::MAX, |ahead| ahead as usize);
        self.bytes.iter().skip(skipped).copied()
    }

    /// For the peer: there will be no more.
    pub fn seal(&mut self, length: u64) {
        self.fin = Some(length);
    }

    #[inline(always)]
    pub fn readable(&self) -> usize {
        (self.data_before(self.received) - self.read) as usize
    }

    /// Whether the FIN has arrived, and everything before it.
    pub fn is_complete(&self) -> bool {
        self.fin.is_some_and(|fin| self.received > fin)
    }

    pub fn has_new_data(&self, range: &Range<u64>) -> bool {
        self.data_before(range.end) > self.received.max(range.start)
    }

    /// Whether `range` is data that follows what has arrived, with nothing waiting beyond it.
    #[inline]
    pub fn is_next(&self, range: &Range<u64>) -> bool {
        range.start == self.received
            && self.data_before(range.end) == range.end
            && self.early.is_empty()
    }

    /// Returns whether there is more to read now.
    #[inline]
    pub fn arrive(&mut self, range: Range<u64>, packet: u64) -> bool {
        self.packet = self.packet.max(packet);
        if range.is_empty() || range.end <= self.received {
            return false;
        }
        if range.start > self.received {
            let end = self.early.entry(range.start).or_default();
            *end = range.end.max(*end);
            return false;
        }
        self.received = range.end;
        while let Some(early) = self.early.first_entry().filter(|e| *e.key() <= self.received) {
            self.received = self.received.max(early.remove());
        }
        true
    }

    /// What an acknowledgement would say. The end of the window never moves back.
    #[inline]
    pub fn report(&self) -> Report {
        let window_end = self.advertised_end.max(self.read + self.window.size());
        Report { received: self.received, window_end, packet: self.packet }
    }

    /// The report, for a caller who sends it.
    #[inline]
    pub fn advertise(&mut self) -> Report {
        let report = self.report();
        self.advertised_end = report.window_end;
        report
    }

    /// Whether reading has doubled a window that was half closed, which is worth telling the peer.
    #[inline]
    pub fn should_advertise(&self) -> bool {
        let known = self.advertised_end.saturating_sub(self.received);
        let free = self.window.size().saturating_sub(self.readable() as u64);
        free >= (2 * known).max(self.window.size() / 16) && !self.is_complete()
    }

    pub fn promise(&mut self) -> usize {
        self.promised = self.data_before(self.received);
        self.readable()
    }

    pub fn peek(&mut self, into: &mut Sink<'_, '_>) -> usize {
        let count = self.promise().min(into.room());
        self.copy(count, into);
        count
    }

    /// With `dice`, the read may stop short, as if the rest were a moment behind.
    #[inline]
    pub fn read(&mut self, into: &mut Sink<'_, '_>, dice: Option<&mut Dice>) -> usize {
        let mut count = self.readable().min(into.room());
        if let Some(dice) = dice {
            count = self.split(count, dice);
        }
        self.copy(count, into);
        // Starting over keeps a stream that is read as it comes in the same few cache lines.
        if count == self.bytes.len() {
            self.bytes.clear();
        } else {
            self.bytes.drain(..count);
        }
        self.read += count as u64;
        count
    }

    /// Gives back the memory of a connection that nobody will read from again.
    pub fn discard(&mut self) {
        (self.bytes, self.is_discarded) = (VecDeque::new(), true);
    }

    /// A connection's first reads are split most often. Those are where protocols shake hands,
    /// and a long transfer should not pay much for it.
    fn split(&mut self, count: usize, dice: &mut Dice) -> usize {
        self.reads = self.reads.saturating_add(1);
        let least = self.promised.saturating_sub(self.read).max(1);
        let rarity = if self.reads <= 16 { 4 } else { 32 };
        if count as u64 > least && dice.one_in(rarity) {
            (least + dice.below(count as u64 - least)) as usize
        } else {
            count
        }
    }

    #[inline]
    fn copy(&self, count: usize, into: &mut Sink<'_, '_>) {
        let (front, back) = self.bytes.as_slices();
        let from_front = into.put(&front[..count.min(front.len())]);
        if from_front < count {
            into.put(&back[..count - from_front]);
        }
    }

    fn data_before(&self, position: u64) -> u64 {
        self.fin.map_or(position, |fin| position.min(fin))
    }
}
