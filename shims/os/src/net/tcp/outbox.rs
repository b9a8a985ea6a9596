//! The send buffer, and the rules that keep a short segment in it: Nagle's algorithm and the cork.

use std::cell::RefCell;
use std::rc::Weak;

use sim_kernel::Time;

use super::inbox::Inbox;
use super::timer::SHORTEST_TIMEOUT;
use crate::net::buffers::Source;
use crate::net::options::{self, Options};

/// The largest size in `net.ipv4.tcp_wmem`.
const LARGEST: u64 = 4 << 20;

/// The bytes themselves wait in the peer's inbox. `acknowledged <= sent <= end()`.
pub struct Outbox {
    pub peer_inbox: Weak<RefCell<Inbox>>,
    pub written: u64,
    /// Whether a FIN follows what was written.
    pub is_finished: bool,
    pub sent: u64,
    pub acknowledged: u64,
    capacity: u64,
    /// `SO_SNDBUF` ends the tuning.
    is_fixed: bool,
    /// `TCP_NOTSENT_LOWAT`.
    most_unsent: u64,
    no_delay: bool,
    is_corked: bool,
    /// Whether the last write had `MSG_MORE`.
    expects_more: bool,
    /// What lies before this position waits for nothing.
    pushed: u64,
    /// The end of the last short segment that was sent.
    short_end: u64,
    uncorks_at: Option<Time>,
}

impl Outbox {
    pub fn new(peer_inbox: Weak<RefCell<Inbox>>) -> Self {
        Self {
            peer_inbox,
            written: 0,
            is_finished: false,
            sent: 0,
            acknowledged: 0,
            capacity: 0,
            is_fixed: false,
            most_unsent: u64::MAX,
            no_delay: false,
            is_corked: false,
            expects_more: false,
            pushed: 0,
            short_end: 0,
            uncorks_at: None,
        }
    }

    pub fn configure(&mut self, options: &Options) {
        if let Some(size) = options.chosen(options::SEND_BUFFER) {
            (self.capacity, self.is_fixed) = (size.into(), true);
        }
        let most_unsent = options.chosen(options::NOT_SENT_LOW_WATER).filter(|&most| most > 0);
        self.most_unsent = most_unsent.map_or(u64::MAX, u64::from);
        self.no_delay = options.is_on(options::NO_DELAY);
        self.is_corked = options.is_on(options::CORK);
        self.expects_more = false;
    }

    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    /// Makes room for twice a `window` of packets, at the memory that Linux allots to each.
    pub fn grow(&mut self, window: u64, segment_size: u64) {
        let packet = (segment_size + 576).next_power_of_two() + 256;
        let wanted = (2 * window * packet).next_multiple_of(segment_size).min(LARGEST);
        if !self.is_fixed {
            self.capacity = self.capacity.max(wanted);
        }
    }

    /// Takes as much of `data` as there is room for.
    #[inline]
    pub fn write(&mut self, data: Source<'_>, expects_more: bool) -> usize {
        let is_open = self.unsent() < self.most_unsent;
        let room = if is_open { self.capacity.saturating_sub(self.buffered()) } else { 0 };
        // Linux looks at the low-water mark only before each buffer of 64 KiB.
        let data = data.take(room.min(self.most_unsent.max(64 << 10)) as usize);
        if let Some(inbox) = self.peer_inbox.upgrade() {
            inbox.borrow_mut().append(data);
        }
        self.written += data.len() as u64;
        self.expects_more = expects_more;
        data.len()
    }

    pub fn finish(&mut self) {
        self.is_finished = true;
        if let Some(inbox) = self.peer_inbox.upgrade() {
            inbox.borrow_mut().seal(self.written);
        }
    }

    #[inline(always)]
    pub fn end(&self) -> u64 {
        self.written + u64::from(self.is_finished)
    }

    #[inline(always)]
    pub fn buffered(&self) -> u64 {
        self.written.saturating_sub(self.acknowledged)
    }

    #[inline(always)]
    pub fn unsent(&self) -> u64 {
        self.written.saturating_sub(self.sent)
    }

    /// Like Linux, calls itself writable only once a third of the buffer is free.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        3 * self.buffered() <= 2 * self.capacity && 2 * self.unsent() < self.most_unsent
    }

    /// Whether the peer has acknowledged everything, the FIN too if there is one.
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.acknowledged == self.end()
    }

    /// Lets what has been written so far leave, however short.
    pub fn push(&mut self) {
        self.pushed = self.written;
    }

    /// Where sending would end if no window were in the way.
    #[inline]
    pub fn sendable_end(&self, segment_size: u64) -> u64 {
        // As in Linux, only a short segment that is unacknowledged holds up another.
        let is_nagled = !self.no_delay && self.short_end > self.acknowledged;
        let is_held = is_nagled || self.is_corked || self.expects_more;
        if is_held && !self.is_finished && self.written > self.pushed {
            self.written - self.unsent() % segment_size
        } else {
            self.end()
        }
    }

    #[inline]
    pub fn advance(&mut self, end: u64, is_short: bool) {
        (self.sent, self.uncorks_at) = (end, None);
        if is_short {
            self.short_end = end;
        }
    }

    /// A cork holds for 200 ms after everything else has been acknowledged. Returns when that
    /// ends, and pushes if it has.
    #[inline]
    pub fn time_cork(&mut self, now: Time) -> Option<Time> {
        let is_corked = (self.is_corked || self.expects_more) && self.written > self.pushed;
        if !is_corked || self.acknowledged < self.sent || self.sent >= self.written {
            return None;
        }
        if *self.uncorks_at.get_or_insert(now + SHORTEST_TIMEOUT) <= now {
            self.push();
            self.uncorks_at = None;
        }
        self.uncorks_at
    }
}
